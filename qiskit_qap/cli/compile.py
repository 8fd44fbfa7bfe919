"""``qiskit-qap compile``."""

from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from qiskit_qap.cli.backend_options import (
    FractionalOption,
    LayoutOption,
    TileGapOption,
    TilesOption,
    resolve_backend,
)
from qiskit_qap.cli.console import JsonOption, SeedOption, print_json, stderr, stdout
from qiskit_qap.cli.outputs import ForceOption, check_output
from qiskit_qap.cli.plot_option import check_plot, plot_option, write_plot
from qiskit_qap.cli.problem_options import (
    ColumnsOption,
    DecimalOption,
    DistancesOption,
    EncodingOption,
    NegativeOption,
    ProblemArgument,
    SenseOption,
)
from qiskit_qap.support import write_atomically

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from qiskit.circuit import Parameter

    from qiskit_qap.models import CircuitModel
    from qiskit_qap.problems import QAP

_FORMATS = (".qpy", ".qasm")
_ROWS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "qubits": ("Qubits", "{:,}".format),
    "two_qubit_gates": ("Two-qubit gates", "{:,}".format),
    "depth": ("Depth", "{:,}".format),
    "two_qubit_depth": ("Two-qubit depth", "{:,}".format),
    "duration": ("Duration", lambda seconds: f"{seconds * 1e6:,.1f} us"),
    "fidelity": ("Estimated fidelity", "{:.2g}".format),
}

ModelOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A model file, instead of the one that solve uses.")
]
DeviceOption = Annotated[
    str,
    typer.Option(
        "--backend",
        metavar="NAME",
        help="fake_NAME, trajectory_NAME or ibm_NAME, as for solve. It takes no QPU time.",
    ),
]
SizeOption = Annotated[
    int | None,
    typer.Option(min=2, metavar="N", help="Compile the circuit for sub-problems of this many items."),
]
LevelOption = Annotated[
    int, typer.Option(min=0, max=3, metavar="N", help="How widely to search for a route.")
]
StockOption = Annotated[
    bool, typer.Option(help="Also compile with stock Qiskit, which takes longer.", metavar="")
]
DryRunOption = Annotated[
    tuple[int, int] | None,
    typer.Option(
        metavar="CIRCUITS SHOTS",
        help="Have IBM check and price a job of so many circuits and shots for each, free of charge.",
    ),
]
OutOption = Annotated[
    Path | None,
    typer.Option(
        "--out", "--output", "-o", metavar="FILE", help="Write the circuit as .qpy or .qasm (OpenQASM 3)."
    ),
]


def run(
    file: ProblemArgument,
    distances: DistancesOption = None,
    sense: SenseOption = None,
    decimal: DecimalOption = None,
    columns: ColumnsOption = None,
    encoding: EncodingOption = "utf-8",
    negative: NegativeOption = None,
    model: ModelOption = None,
    backend: DeviceOption = "fake_boston",
    subproblem_size: SizeOption = None,
    optimization_level: LevelOption = 2,
    layout: LayoutOption = None,
    fractional_gates: FractionalOption = False,
    tiles: TilesOption = None,
    tile_gap: TileGapOption = None,
    stock: StockOption = True,
    dry_run: DryRunOption = None,
    out: OutOption = None,
    plot: Annotated[Path | None, plot_option("the tiles on the chip")] = None,
    force: ForceOption = False,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Compile the circuit that solve would run on a device, and compare its cost with stock Qiskit's."""
    from qiskit_qap.circuits.ansatz import measured
    from qiskit_qap.circuits.instructions import active_qubits
    from qiskit_qap.models.files import default_model, load_circuit_model
    from qiskit_qap.problems import read_problem
    from qiskit_qap.runtime import traits_of
    from qiskit_qap.runtime.compilation import compile_for
    from qiskit_qap.runtime.options import Options
    from qiskit_qap.runtime.tiles import further_tiles, side_by_side
    from qiskit_qap.solvers.sampling import piece_size
    from transpile_passes.metrics import circuit_metrics
    from transpile_passes.passes import FoldRzzAngles
    from transpile_passes.stock import transpile_as_stock

    if out is not None:
        if out.suffix.lower() not in _FORMATS:
            raise ValueError(f"Cannot tell the format of {out}. End its name in .qpy or .qasm.")
        check_output(out, "circuit", (file, distances, model), force=force)
    check_plot(plot, file, distances, model, out=out, force=force)
    problem = read_problem(
        file,
        distances=distances,
        sense=sense,
        decimal=decimal,
        columns=columns,
        encoding=encoding,
        negative=negative,
    )
    device, keywords = resolve_backend(
        backend, layout=layout, fractional_gates=fractional_gates, tiles=tiles, tile_gap=tile_gap
    )
    keywords["optimization_level"] = optimization_level
    options = Options(**keywords)
    if device is None or not traits_of(device).gate_noise:
        raise ValueError("Aer runs the layers without compiling them. Name a device, such as fake_boston.")
    network = default_model(traits_of(device)) if model is None else load_circuit_model(model)
    size = min(subproblem_size or piece_size(network.on(device), problem.size), problem.size)
    ansatz, values = network.ansatz(size), _known_values(network, problem, size)

    with stderr.status("Compiling") as status:
        price = None
        if dry_run:
            status.update("Waiting for IBM's dry run")
            executor = network.on(device, **keywords).executor(size)
            seconds = executor.usage(*dry_run, dry_run=True)
            price = {"circuits": dry_run[0], "shots": dry_run[1], "qpu_seconds": seconds}
        # As solve does, compile first: numbers would let gates vanish that its circuit keeps.
        routed = [compile_for(ansatz, device.target, options, seed=seed)]
        routed += further_tiles(ansatz, device.target, options, routed, seed=seed)
        for tile in routed:
            tile.global_phase = 0
            tile.assign_parameters(values, inplace=True, strict=False)
        copies = [*map(FoldRzzAngles(), routed)] if fractional_gates else routed
        compiled = copies[0]
        if out is not None:
            written = compiled if options.tiles == "auto" else side_by_side(copies)
            write_atomically(out, _serialise(written, out.suffix.lower()))
        status.update("Compiling with stock Qiskit")
        circuit = measured(ansatz.circuit, ansatz.readout).assign_parameters(values, strict=False)
        baseline = transpile_as_stock(circuit, backend=device, seed=seed) if stock else None
    report = {
        "model": repr(network),
        "backend": device.name,
        "size": problem.size,
        "circuit_size": size,
        "whole_problem": size == problem.size,
        "parameters": compiled.num_parameters,
        **asdict(circuit_metrics(compiled, device)),
        "tiles": [{**asdict(circuit_metrics(tile, device)), "patch": active_qubits(tile)} for tile in copies],
        "stock": None if baseline is None else asdict(circuit_metrics(baseline, device)),
        "dry_run": price,
        "file": None if out is None else str(out),
    }
    if json:
        print_json(report)
    else:
        _print_report(report)
    write_plot(plot, lambda plots: plots.plot_chip_layout(side_by_side(routed), device))


def _known_values(model: CircuitModel, problem: QAP, size: int) -> dict[Parameter, Any]:
    """The model's weights, and the problem's features or, for sub-problems, a parameter for each."""
    from qiskit.circuit import Parameter

    ansatz = model.ansatz(size)
    # OpenQASM has no parameter vectors, and Qiskit orders lone parameters by name: x10 would precede x2.
    digits = len(str(len(ansatz.inputs)))
    names = (Parameter(f"x{index:0{digits}}") for index in range(len(ansatz.inputs)))
    if size < problem.size:
        return dict(zip(ansatz.parameters, (*names, *model.weights), strict=True))
    values = *model.encode([problem])[0], *model.weights_for(problem).ravel()
    return dict(zip(ansatz.parameters, values, strict=True))


def _serialise(circuit: QuantumCircuit, suffix: str) -> bytes:
    from qiskit import qasm3, qpy

    if suffix == ".qasm":
        return qasm3.dumps(circuit).encode()
    content = io.BytesIO()
    qpy.dump(circuit, content)
    return content.getvalue()


def _print_report(report: dict[str, Any]) -> None:
    stdout.print(f"{report['model']} on {report['backend']}")
    if report["whole_problem"]:
        stdout.print(f"The whole problem, of size {report['size']}, in one circuit.")
    else:
        stdout.print(f"Not the whole problem, of size {report['size']}.")
        stdout.print(
            f"This circuit serves every sub-problem of size {report['circuit_size']}, "
            f"through {report['parameters']} parameters."
        )
    columns = {"qiskit-qap": report, "Stock Qiskit": report["stock"]}
    columns = {title: figures for title, figures in columns.items() if figures}
    table = Table("", box=None, pad_edge=False)
    for title in columns:
        table.add_column(title, justify="right")
    for key, (label, show) in _ROWS.items():
        if report[key] is not None:
            table.add_row(label, *(show(figures[key]) for figures in columns.values()))
    stdout.print(table)
    if len(tiles := report["tiles"]) > 1:
        stdout.print(f"Up to {len(tiles)} tiles run side by side.")
        table = Table("Tile", "Two-qubit gates", "Estimated fidelity", "Qubits", box=None, pad_edge=False)
        for number, tile in enumerate(tiles):
            fidelity = "" if tile["fidelity"] is None else f"{tile['fidelity']:.2g}"
            table.add_row(
                str(number), f"{tile['two_qubit_gates']:,}", fidelity, " ".join(map(str, tile["patch"]))
            )
        stdout.print(table)
    else:
        stdout.print("It runs as one tile.")
    if price := report["dry_run"]:
        stdout.print(
            "IBM prices {circuits:,} circuits of {shots:,} shots at {qpu_seconds:g} s.".format(**price)
        )
    if report["file"]:
        stdout.print(f"Wrote {report['file']}", soft_wrap=True)
