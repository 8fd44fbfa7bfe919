"""The options that choose where a command runs its circuits."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_aer.noise import NoiseModel

_option = partial(typer.Option, rich_help_panel="Backend")

BackendOption = Annotated[
    str | None,
    _option(
        "--backend",
        metavar="NAME",
        help="Where circuits run. By default the built-in simulator, without noise. aer: Qiskit Aer. "
        "fake_boston, or another device's name: its calibrated noise on Aer. trajectory_boston: a faster "
        "approximation of that. ibm_NAME: a real device, through your saved account.",
    ),
]
NoiseOption = Annotated[
    str | None,
    _option(
        "--noise",
        metavar="[KIND:]P",
        help="Noise on Aer, or far faster with --backend trajectory. P or readout:P is a bit-phase flip "
        "before each measurement, gates:P the same after each gate, and depolarising:P "
        "depolarises after each gate.",
    ),
]
CorrectReadoutOption = Annotated[
    bool,
    _option(
        "--correct-readout",
        help="Undo the backend's known readout errors.",
        metavar="",
    ),
]
QpuSecondsOption = Annotated[
    float | None,
    _option(
        "--qpu-seconds",
        min=0,
        metavar="SECONDS",
        help="The budget of QPU time (default 60). The run stops before it would exceed it, on a simulated "
        "device only if you give one.",
    ),
]
JobRecordOption = Annotated[
    Path | None,
    _option(
        "--job-record",
        metavar="FOLDER",
        help="Where a real device's jobs and results are kept (default qiskit-qap-jobs). "
        "The same command resumes from there.",
    ),
]
TimeoutOption = Annotated[
    float | None,
    _option(
        "--timeout",
        metavar="SECONDS",
        help="How long to wait for a real device's jobs. They stay queued, and the same command resumes.",
    ),
]
DecouplingOption = Annotated[
    Literal["XX", "XpXm", "XY4", "off"] | None,
    _option(
        "--dynamical-decoupling",
        help="The pulses that protect a real device's waiting qubits (default XX).",
    ),
]
TwirlingOption = Annotated[
    bool,
    _option("--twirling", help="Twirl a real device's gates and measurements.", metavar=""),
]
SamplerOption = Annotated[
    list[str] | None,
    _option(
        "--sampler-option",
        metavar="NAME=VALUE",
        help="Any other option of IBM's sampler, as in execution.rep_delay=0.0005. It may be repeated.",
    ),
]
LayoutOption = Annotated[
    str | None,
    _option(
        "--initial-layout",
        metavar="Q,Q,...",
        help="The device's qubit for each qubit of the circuit. By default the compiler picks them.",
    ),
]
TilesOption = Annotated[
    str | None,
    _option(
        "--tiles",
        metavar="N",
        help="Copies of the circuit that run side by side on a device. By default, auto: as many as shorten "
        "the job and are well calibrated.",
    ),
]
TileGapOption = Annotated[
    int | None,
    _option("--tile-gap", min=0, metavar="N", help="Idle qubits between two tiles, at least (default 1)."),
]
FractionalOption = Annotated[
    bool,
    _option(
        "--fractional-gates",
        help="Use the device's RX and RZZ gates of any angle.",
        metavar="",
    ),
]


def resolve_backend(
    name: str | None,
    noise: str | None = None,
    correct_readout: bool = False,
    qpu_seconds: float | None = None,
    job_record: Path | None = None,
    timeout: float | None = None,
    decoupling: str | None = None,
    twirling: bool = False,
    sampler_option: list[str] | None = None,
    layout: str | None = None,
    fractional_gates: bool = False,
    tiles: str | None = None,
    tile_gap: int | None = None,
) -> tuple[BackendV2 | None, dict[str, Any]]:
    """The backend that the options name, and the keywords for ``model.on`` or ``QapNetwork``.

    Without a name the backend is ``None``, the built-in simulator, or Aer if there is noise.
    """
    given = {
        "correct_readout": correct_readout or None,
        "qpu_seconds": qpu_seconds,
        "job_record": job_record,
        "timeout": timeout,
        "dynamical_decoupling": False if decoupling == "off" else decoupling,
        "twirling": twirling or None,
        "sampler_options": _parse_sampler_options(sampler_option) if sampler_option else None,
        "initial_layout": None if layout is None else _parse_layout(layout),
        "tiles": int(tiles) if tiles and tiles.isdecimal() else tiles,
        "tile_gap": tile_gap,
    }
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if name is None and (fractional_gates or options.keys() & {"initial_layout", "tiles", "tile_gap"}):
        raise ValueError(
            "--initial-layout, --fractional-gates, --tiles and --tile-gap need a device. "
            "Name one with --backend."
        )
    if name is None and noise is None:
        return None, options
    from qiskit_qap.runtime import get_backend, traits_of

    noise_model = None if noise is None else _parse_noise(noise)
    backend = get_backend(name or "aer", noise_model=noise_model, fractional_gates=fractional_gates)
    if traits_of(backend).paid:
        _show_jobs()
    return backend, options


def _parse_layout(text: str) -> list[int]:
    try:
        return [int(qubit) for qubit in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError(f"--initial-layout takes qubit numbers, as in 12,13,14,11, not {text!r}.") from None


def _parse_sampler_options(texts: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for text in texts:
        path, equals, value = text.partition("=")
        group, _, name = path.rpartition(".")
        branch = options.setdefault(group, {}) if group else options
        if not equals or not isinstance(branch, dict):
            raise ValueError(f"--sampler-option takes NAME=VALUE, as in twirling.group=pauli, not {text!r}.")
        # Numbers, true, false and lists are written as in JSON, and anything else is text.
        with suppress(ValueError):
            value = json.loads(value)
        branch[name] = value
    return options


def _parse_noise(text: str) -> NoiseModel:
    from qiskit_qap.runtime import bit_phase_flip, depolarising

    kind, _, number = text.lower().rpartition(":")
    try:
        p = float(number)
    except ValueError:
        raise ValueError(f"--noise takes a probability, as in 0.02 or gates:0.001, not {text!r}.") from None
    if kind in ("", "readout"):
        return bit_phase_flip(p)
    if kind == "gates":
        return bit_phase_flip(p, at="gates")
    if kind in ("depolarising", "depolarizing"):
        return depolarising(p)
    raise ValueError(f"Unknown kind of noise {kind!r}. Use readout, gates or depolarising.")


def _show_jobs() -> None:
    import logging

    from rich.logging import RichHandler

    from qiskit_qap.cli.console import stderr

    logger = logging.getLogger("qiskit_qap.runtime")
    logger.setLevel(logging.INFO)
    logger.handlers = [RichHandler(console=stderr, show_level=False, show_path=False)]
