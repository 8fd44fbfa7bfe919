"""The files that commands write. Each is checked before the work, and replaces only its own kind."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import typer

from qiskit_qap.support import check_writable, exclusively

OutputKind = Literal["circuit model", "QuAnt model", "solution", "circuit", "plot", "table of rows"]

ForceOption = Annotated[
    bool,
    typer.Option("--force", help="Let an output overwrite an input, or a file of another kind.", metavar=""),
]

# What the first and last bytes of our own files hold. By suffix, cities and routes are both .csv.
_SIGNATURES: dict[OutputKind, bytes] = {
    "circuit model": rb'\A\s*\{.*"format":\s*"qiskit-qap/model"',
    "QuAnt model": rb'\A.{4}\0{4}\{.*"format":\s*"qiskit-qap/quant-model"',
    "solution": rb"""(?x) \A(\xef\xbb\xbf)? (
        \s*\{.*"format":\s*"qiskit-qap/solution" | (stop,city|item,place)\r?\n
        | \d+[ ]\S+\r?\n[\d ]+\s*\Z | ([^\n]*\n){0,8}TYPE\s*:\s*TOUR\b )""",
    "circuit": rb"\A(QISKIT|OPENQASM 3)",
    "table of rows": rb"\Amethod,seed,problem,size,objective,",
    "plot": rb"\A(\x89PNG|%PDF|<\?xml).*Matplotlib v",
}
_BYTES_AT_EACH_END = 2**17


def check_output(path: Path, kind: OutputKind, inputs: Iterable[Path | None], *, force: bool) -> None:
    """Raise if ``path`` cannot be written or, without ``force``, is an input or a file of another kind."""
    check_writable(path)
    if force or not path.exists():
        return
    advice = "Name another file to write, or replace it with --force."
    if any(source and source.exists() and source.samefile(path) for source in inputs):
        raise ValueError(f"{path} is an input of this command. {advice}")
    if (ends := _ends(path)) and not re.match(_SIGNATURES[kind], ends, re.DOTALL):
        raise ValueError(f"{path} exists, and is no {kind} that qiskit-qap wrote. {advice}")


def claim_training_output(
    context: typer.Context, out: Path, kind: OutputKind, inputs: Iterable[Path | None], *, force: bool
) -> Path:
    """Check ``out``, keep other trainings from it until the command ends, and name its checkpoint."""
    check_output(out, kind, inputs, force=force)
    checkpoint = out.with_name(f"{out.name}.checkpoint")
    check_writable(checkpoint)
    # Of the processes of torchrun, only the first writes.
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("RANK") == "0":
        context.with_resource(exclusively(out))
    return checkpoint


def _ends(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(_BYTES_AT_EACH_END)
        file.seek(max(len(head), path.stat().st_size - _BYTES_AT_EACH_END))
        return head + file.read()
