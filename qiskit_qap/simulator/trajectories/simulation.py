"""A compiled circuit as Pauli rotations, with every Clifford gate moved to its end.

That undoes routing and synthesis, so the state is as sparse as the logical circuit's. It is exact for any
circuit: one that is not sparse only takes more time and memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import pi
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit

from qiskit_qap.circuits.instructions import active_qubits, operations
from qiskit_qap.simulator.memory import available_bytes
from qiskit_qap.simulator.trajectories import kernels
from qiskit_qap.simulator.trajectories.frame import Frame, Pauli
from qiskit_qap.simulator.trajectories.ordering import group_steps
from qiskit_qap.simulator.trajectories.rates import PauliNoise, Rates
from qiskit_qap.support import Bits, Floats

_MAX_QUBITS = 64
_BYTES_PER_AMPLITUDE = 72
# Between these, Python can answer Ctrl-C.
_SHOTS_PER_CALL = 64
_ROTATIONS = {"rx": "X", "ry": "Y", "rz": "Z", "rzz": "ZZ"}
# Each as quarter turns about Paulis, up to a global phase.
_CLIFFORDS = {
    "id": (),
    "delay": (),
    "x": (("X", 2),),
    "sx": (("X", 1),),
    "cz": (("ZI", 1), ("IZ", 1), ("ZZ", -1)),
    "cx": (("ZI", 1), ("IX", 1), ("ZX", -1)),
    "ecr": (("ZX", 1), ("XI", 2)),
}


@dataclass(frozen=True)
class _Step:
    """A rotation by ``constant`` plus the parameter in ``column``, or a measurement into ``clbit``."""

    axis: Pauli
    constant: float = 1.0
    column: int = -1
    clbit: int = -1


class Trajectories:
    """Draws noisy shots of a compiled circuit, whose angles are numbers or bare parameters.

    Args:
        circuit: In the device's gates.
        noise: The device's errors.
        resting: The parameters' values when the logical circuit's angles are 0. The compiler may have merged
            quarter turns into them, which belong to the Clifford gates.
    """

    def __init__(self, circuit: QuantumCircuit, noise: PauliNoise, resting: Sequence[float] = ()) -> None:
        qubits = active_qubits(circuit)
        if len(qubits) > _MAX_QUBITS:
            raise ValueError(f"Trajectories run on up to {_MAX_QUBITS} qubits, not {len(qubits)}.")
        self._clbits = circuit.num_clbits
        self._frame = Frame(qubits)
        self._parameters = {p: (column, resting[column]) for column, p in enumerate(circuit.parameters)}
        self._timeline: list[_Step] = []
        self._faults: list[tuple[int, int, int, float]] = []
        self._read(circuit, noise)
        self._steps, self._errors = _pack_steps(self._timeline), _pack_errors(self._faults)
        self._state = kernels.make_state(1 << 10)

    def sample(self, angles: Floats, shots: int, rng: np.random.Generator) -> Bits:
        """``[row, shot, classical bit]`` for ``angles`` of shape ``[row, parameter]``."""
        columns = np.array([step.column for step in self._timeline], dtype=np.intp)
        turns = np.pad(angles, ((0, 0), (0, 1)))[:, columns] + [step.constant for step in self._timeline]
        bits = np.zeros((len(angles), shots, self._clbits), dtype=np.bool_)
        for row, row_bits in zip(np.ascontiguousarray(turns), bits, strict=True):
            done = 0
            while done < shots:
                done += self._run_some(row, row_bits[done : done + _SHOTS_PER_CALL], rng)
        return bits

    def _run_some(self, turns: Floats, bits: Bits, rng: np.random.Generator) -> int:
        signs, draws = np.empty(len(turns)), np.empty(self._clbits)
        done = kernels.run_shots(self._steps, self._errors, turns, rng, self._state, signs, draws, bits)
        if done == len(bits):
            return done
        # The same errors again, since drawing new ones would favour shots with few.
        while not kernels.run_shot(self._steps, turns, signs, draws, self._state, bits[done]):
            capacity = 4 * len(self._state.keys)
            if capacity * _BYTES_PER_AMPLITUDE > available_bytes():
                raise MemoryError(
                    f"A trajectory outgrew {capacity // 8:,} amplitudes: the state is not sparse."
                )
            self._state = kernels.make_state(capacity)
        return done + 1

    def _read(self, circuit: QuantumCircuit, noise: PauliNoise) -> None:
        for instruction, qubits in operations(circuit):
            name = instruction.name
            if name not in (*_ROTATIONS, *_CLIFFORDS, "measure"):
                raise ValueError(f"Trajectories cannot run the instruction {name}.")
            if not noise.target.instruction_supported(name, qubits):
                raise ValueError(
                    f"The device has no {name} on the qubits {qubits}. Compile the circuit first."
                )
        for (instruction, qubits), waits in zip(operations(circuit), noise.waits(circuit), strict=True):
            name = instruction.name
            if name in _ROTATIONS:
                self._rotate(_ROTATIONS[name], qubits, instruction.params[0])
            for letters, quarters in _CLIFFORDS.get(name, ()):
                self._frame.turn(letters, qubits, quarters)
            self._add_faults(noise.of_instruction(name, qubits), qubits)
            if name == "measure":
                clbit = circuit.find_bit(instruction.clbits[0]).index
                self._timeline.append(_Step(self._frame.pull_back("Z", qubits), clbit=clbit))
            for qubit, seconds in waits.items():
                self._add_faults(noise.of_wait(qubit, seconds), (qubit,))

    def _rotate(self, letters: str, qubits: tuple[int, ...], angle: Any) -> None:
        column, resting = self._parameters[angle] if isinstance(angle, Parameter) else (-1, float(angle))
        quarters = round(resting / (pi / 2))
        constant = (resting if column < 0 else 0.0) - quarters * pi / 2
        if column >= 0 or abs(constant) > 1e-9:
            self._timeline.append(_Step(self._frame.pull_back(letters, qubits), constant, column))
        self._frame.turn(letters, qubits, quarters)

    def _add_faults(self, rates: Rates, qubits: tuple[int, ...]) -> None:
        for letters, rate in rates:
            pauli = self._frame.pull_back(letters, qubits)
            self._faults.append((pauli.x, pauli.z, len(self._timeline), rate))


def _pack_steps(timeline: Sequence[_Step]) -> kernels.Steps:
    groups = group_steps([step.axis for step in timeline], [step.clbit >= 0 for step in timeline])
    return kernels.Steps(
        x=np.array([step.axis.x for step in timeline], dtype=np.uint64),
        z=np.array([step.axis.z for step in timeline], dtype=np.uint64),
        power=np.array([step.axis.power for step in timeline], dtype=np.intp),
        clbit=np.array([step.clbit for step in timeline], dtype=np.intp),
        order=np.array([index for group in groups for index in group], dtype=np.intp),
        starts=np.cumsum([0, *map(len, groups)], dtype=np.intp),
    )


def _pack_errors(faults: Sequence[tuple[int, int, int, float]]) -> kernels.Errors:
    x, z, before, rates = zip(*faults, strict=True) if faults else ((),) * 4
    return kernels.Errors(
        np.array(x, dtype=np.uint64),
        np.array(z, dtype=np.uint64),
        np.array(before, dtype=np.intp),
        np.cumsum(rates, dtype=np.float64),
    )
