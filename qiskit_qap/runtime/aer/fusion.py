"""Fewer, larger instructions for Aer, which takes about as long over a diagonal of 8 qubits as over one RZZ.

Aer's own fusion would turn the same gates into dense matrices, which is slower for these circuits.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cache

import numpy as np
from qiskit.circuit import Instruction, QuantumCircuit
from qiskit.circuit.library import UnitaryGate, XGate

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.support import Floats

# The qubits are taken in groups of this size, and each merged diagonal acts on two groups.
_GROUP = 4
_FLIP = XGate().to_matrix()


def fuse(circuit: QuantumCircuit) -> QuantumCircuit:
    """A bound circuit of plain gates, with each run of one-qubit gates and each run of RZZ gates merged.

    It is the same unitary, so it must not be used where errors are attached to gates.
    """
    fused = circuit.copy_empty_like()
    # What is still to be emitted: first the RZZ angles, and then a matrix on each qubit.
    couplings: dict[tuple[int, ...], float] = defaultdict(float)
    coupled: set[int] = set()
    turns: dict[int, np.ndarray] = {}

    def emit_couplings() -> None:
        _append_couplings(fused, couplings)
        couplings.clear()
        coupled.clear()

    for instruction, qubits in operations(circuit):
        if len(qubits) == 1 and instruction.is_standard_gate():
            earlier = turns.get(qubits[0])
            turns[qubits[0]] = instruction.matrix if earlier is None else instruction.matrix @ earlier
            continue
        is_coupling = instruction.name == "rzz"
        if not coupled.isdisjoint(turns.keys() & qubits if is_coupling else qubits):
            emit_couplings()
        for qubit in turns.keys() & qubits:
            _append_turn(fused, qubit, turns.pop(qubit))
        if is_coupling:
            couplings[tuple(sorted(qubits))] += instruction.params[0]
            coupled.update(qubits)
        else:
            fused.append(instruction, copy=False)
    emit_couplings()
    for qubit, matrix in turns.items():
        _append_turn(fused, qubit, matrix)
    return fused


def _append_turn(circuit: QuantumCircuit, qubit: int, matrix: np.ndarray) -> None:
    gate = XGate() if (matrix == _FLIP).all() else UnitaryGate(matrix, check_input=False, num_qubits=1)
    circuit.append(gate, [qubit], copy=False)


def _append_couplings(circuit: QuantumCircuit, couplings: dict[tuple[int, ...], float]) -> None:
    spans: dict[frozenset[int], list[tuple[int, ...]]] = {}
    # Pairs within one group come last, and join any diagonal that spans it.
    for pair in sorted(couplings, key=lambda pair: pair[0] // _GROUP == pair[1] // _GROUP):
        groups = frozenset(qubit // _GROUP for qubit in pair)
        spans.setdefault(next((span for span in spans if groups <= span), groups), []).append(pair)
    for pairs in spans.values():
        qubits, positions = np.unique(pairs, return_inverse=True)
        parities = _spins(len(qubits))[positions.reshape(-1, 2)].prod(axis=1)
        phases = np.exp(-0.5j * (np.array([couplings[pair] for pair in pairs]) @ parities))
        circuit.append(Instruction("diagonal", len(qubits), 0, phases.tolist()), qubits.tolist(), copy=False)


@cache
def _spins(width: int) -> Floats:
    """``[qubit, basis state]``: the value of Z."""
    return 1.0 - 2 * (np.arange(1 << width) >> np.arange(width)[:, None] & 1)
