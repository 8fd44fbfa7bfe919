"""The options of IBM's sampler, and which of all options decide how a shot is taken."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import deepcopy
from math import ceil
from typing import Any

from qiskit.circuit import Instruction
from qiskit.transpiler import Layout, Target
from qiskit_ibm_runtime.options_models import SamplerOptions

from qiskit_qap.runtime.options import Options
from qiskit_qap.support.behaviour import digest
from transpile_passes.stages import has_fractional_rzz

# Decoupling skips a qubit that is still 0, which cannot dephase, and which pulses would only let decay.
_DECOUPLING = {"enable": True, "skip_reset_qubits": True}
_SHAPE_SHOTS = {"dynamical_decoupling", "twirling", "execution", "experimental"}


def sampler_options(options: Options) -> SamplerOptions:
    """A copy of ``options.sampler_options``, with our defaults and the two shorthands applied.

    Raises:
        ValueError: If IBM's client does not know an option, or it would not give ``shots`` bit strings.
    """
    chosen = SamplerOptions.model_validate(deepcopy(options.sampler_options) or {})
    decoupling, twirling = chosen.dynamical_decoupling, chosen.twirling
    decoupling.update(
        **{key: on for key, on in _DECOUPLING.items() if key not in decoupling.model_fields_set}
    )
    if options.dynamical_decoupling is not None:
        decoupling.enable = bool(options.dynamical_decoupling)
    if isinstance(options.dynamical_decoupling, str):
        decoupling.sequence_type = options.dynamical_decoupling
    if options.twirling is not None:
        twirling.enable_gates = twirling.enable_measure = options.twirling
    twirling.update(enable_gates=bool(twirling.enable_gates), enable_measure=bool(twirling.enable_measure))
    if chosen.execution.meas_type != "classified":
        raise ValueError(f"Shots must be bits, so meas_type cannot be {chosen.execution.meas_type!r}.")
    if "default_shots" in chosen.model_fields_set:
        raise ValueError("The sampler's default_shots would have no effect. Use the option shots.")
    if "auto" not in (twirling.num_randomizations, twirling.shots_per_randomization):
        raise ValueError("Give num_randomizations or shots_per_randomization: the other follows from shots.")
    return chosen


def randomisations(shots: int, chosen: SamplerOptions) -> tuple[int, int]:
    """How many twirled copies of a circuit share ``shots``, and the shots of each.

    IBM's client would take at least 64 shots for each copy, and round up. Of the numbers from its own down to
    half of that, we take the one that comes closest to ``shots``, which for round numbers is exact.
    """
    twirling = chosen.twirling
    if not (twirling.enable_gates or twirling.enable_measure):
        return 1, shots
    if (each := twirling.shots_per_randomization) != "auto":
        return ceil(shots / each), each
    if (copies := twirling.num_randomizations) == "auto":
        most = min(max(shots // 64, 1), 32)
        copies = min(range(most, (most - 1) // 2, -1), key=lambda count: -shots % count)
    return copies, ceil(shots / copies)


def shot_settings(options: Options, target: Target) -> dict[str, Any]:
    """The choices that change the shots, where they differ from the defaults. No calibration enters them."""
    chosen, usual = (
        dict(_flatten(sampler_options(each).model_dump(mode="json", include=_SHAPE_SHOTS)))
        for each in (options, Options())
    )
    compilation = {
        "optimization_level": options.optimization_level,
        "initial_layout": options.initial_layout and list(options.initial_layout),
        "pass_manager": options.pass_manager
        and digest(_describe_passes(options.pass_manager.to_flow_controller()))[:16],
        "tiles": None if options.tiles == "auto" else options.tiles,
        "tile_gap": None if options.tile_gap == Options.tile_gap else options.tile_gap,
        "fractional_gates": has_fractional_rzz(target) or None,
    }
    return {name: value for name, value in (chosen | compilation).items() if value != usual.get(name)}


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _describe_passes(task: Any) -> list[Any]:
    """Each pass by its name and its plain settings, which stay the same through a device's calibrations.

    A pass manager's output changes with each calibration, so judging it by its output would pay for a request
    twice. Qiskit has no public way to read a pass's settings, and this is the one place that reads its
    attributes. Stored job records hold the digest of this description, so it must not change.
    """
    if hasattr(task, "tasks"):
        return [_describe_passes(inner) for inner in task.tasks]
    settings = {name: _plain(value) for name, value in sorted(vars(task).items()) if name != "_hash"}
    if type(task).__module__.startswith("transpile_passes."):
        # The whole numbers of our own passes, seeds aside, count usable qubits, which a calibration changes.
        settings = {
            name: value for name, value in settings.items() if type(value) is not int or "seed" in name
        }
    return [type(task).__name__, settings]


def _plain(value: Any) -> Any:
    if isinstance(value, Layout):
        return sorted((physical, repr(qubit)) for physical, qubit in value.get_physical_bits().items())
    if isinstance(value, Instruction):
        return [value.name, *map(str, value.params)]
    if isinstance(value, list | tuple):
        # Lists of gate names are often made from sets, whose order differs between processes.
        return sorted(value) if all(isinstance(item, str) for item in value) else list(map(_plain, value))
    return value if isinstance(value, int | float | str) else None
