"""A device's couplers, error rates and times, as a value that can key a cache."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median

import rustworkx
from qiskit.transpiler import CouplingMap, Target

from transpile_passes.metrics import decay_rate

# Providers report a broken gate with an error of 1. From this error on, a gate destroys the state.
_DEAD = 0.5
_ONE_QUBIT_PULSES = {"sx", "u", "u3", "r", "rx"}
# The gate error, gate time and decay rate of a device that reports none. They are about those of IBM's.
_ERROR, _SECONDS, _DECAY = 1e-3, 1e-7, 1.5e3


@dataclass(frozen=True)
class Device:
    """What layout and routing need to know of a target.

    Attributes:
        couplers: Each working pair of qubits, and the error of one gate there with its one-qubit gates.
        seconds: The duration of that gate, with one one-qubit gate, for each of the couplers.
        decay: The errors that each qubit gathers in a second of waiting.
        readout: The readout error of each qubit.
        native_rzz: Whether RZZ is a single gate.
    """

    couplers: tuple[tuple[int, int, float], ...]
    seconds: tuple[float, ...]
    decay: tuple[float, ...]
    readout: tuple[float, ...]
    native_rzz: bool

    @classmethod
    def read(cls, constraints: Target | CouplingMap) -> Device | None:
        """The device, or ``None`` if any two of its qubits can interact."""
        target = constraints if isinstance(constraints, Target) else Target()
        coupling = constraints.build_coupling_map() if isinstance(constraints, Target) else constraints
        if coupling is None:
            return None
        size = max(coupling.size(), target.num_qubits or 0)
        pairs = sorted({(min(edge), max(edge)) for edge in coupling.get_edges()})
        single = [_least(target, "error", _ONE_QUBIT_PULSES, (qubit,)) for qubit in range(size)]
        pulse_seconds = [_least(target, "duration", _ONE_QUBIT_PULSES, (qubit,)) for qubit in range(size)]
        errors = [_least(target, "error", None, (a, b), (b, a)) for a, b in pairs]
        typical = median([error for error in errors if 0 < error < _DEAD] or [_ERROR])
        couplers = [
            (a, b, (e or typical) + single[a] + single[b]) for (a, b), e in zip(pairs, errors, strict=True)
        ]
        couplers = [coupler for coupler in couplers if coupler[2] < _DEAD]
        gates = _filled([_least(target, "duration", None, (a, b), (b, a)) for a, b, _ in couplers], _SECONDS)
        seconds = tuple(
            gate + max(pulse_seconds[a], pulse_seconds[b])
            for gate, (a, b, _) in zip(gates, couplers, strict=True)
        )
        usual_decay = _DECAY * typical / _ERROR * _SECONDS / median(seconds or [_SECONDS])
        return cls(
            tuple(couplers),
            seconds,
            _filled([decay_rate(target, qubit) for qubit in range(size)], usual_decay),
            tuple(_least(target, "error", {"measure"}, (qubit,)) for qubit in range(size)),
            "rzz" in target.operation_names,
        )

    @property
    def size(self) -> int:
        """The number of qubits, working or not."""
        return len(self.readout)

    @property
    def is_complete(self) -> bool:
        """Whether all pairs of qubits are coupled."""
        return 2 * len(self.couplers) == self.size * (self.size - 1)

    def island(self, holding: Collection[int] = (), *, cut: float = _DEAD) -> set[int]:
        """The most qubits that couplers with errors up to ``cut`` join to each other and to ``holding``."""
        graph = rustworkx.PyGraph()
        graph.add_nodes_from(range(self.size))
        graph.add_edges_from([coupler for coupler in self.couplers if coupler[2] <= cut])
        islands = [island for island in rustworkx.connected_components(graph) if island.issuperset(holding)]
        return max(islands, key=len, default=set())


def _least(target: Target, figure: str, names: Collection[str] | None, *sites: tuple[int, ...]) -> float:
    """The lowest error or duration on ``sites`` among the named gates, or among all. It is 0 if unknown."""
    gates = (target[name].get(site) for name in target if names is None or name in names for site in sites)
    known = (getattr(gate, figure, None) for gate in gates)
    return float(min((value for value in known if value is not None), default=0.0))


def _filled(values: Sequence[float], fallback: float) -> tuple[float, ...]:
    """With each missing value replaced by the median of the others."""
    typical = median([value for value in values if value] or [fallback])
    return tuple(value or typical for value in values)
