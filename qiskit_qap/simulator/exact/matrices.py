"""Gates that are given by a matrix, a state or a Hamiltonian, as rotations between pairs of basis states.

Only states that the matrix connects are paired, so a gate that keeps a constraint reaches nothing outside it.
"""

from __future__ import annotations

import cmath
from collections.abc import Iterable
from functools import lru_cache
from math import atan2, cos, pi, sin
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Gate, Operation
from qiskit.circuit.library import (
    DiagonalGate,
    HamiltonianGate,
    PauliEvolutionGate,
    StatePreparation,
    UnitaryGate,
)
from qiskit.quantum_info import PauliList, SparsePauliOp

from qiskit_qap.simulator.angles import Sum, constant, scaled
from qiskit_qap.simulator.exact.writer import MOST_SIGN_QUBITS, Qubits, StepWriter
from transpile_passes.meaning import evolved_operator

Matrix = NDArray[np.complex128]

# The widest gates that are read by their matrix, which on k qubits takes up to 4^k / 2 rotations. The second
# limit is for gates other than a UnitaryGate: wider ones usually have a shorter definition.
_MATRIX_QUBITS, _OTHER_GATE_QUBITS = 8, 4
_NEGLIGIBLE = 1e-13


class _Givens(NamedTuple):
    """A ``phase`` on the state ``emptied``, then RX by ``angle`` between it and the state ``kept``."""

    kept: int
    emptied: int
    phase: float
    angle: float


def write_matrix_gate(out: StepWriter, gate: Operation, qubits: Qubits) -> bool:
    """Write a diagonal, a matrix, a sparse state or a Hamiltonian's evolution. False if it is none."""
    kind = getattr(gate, "base_class", None)
    if kind is DiagonalGate:
        _write_phases(out, map(constant, np.angle(np.array(gate.params, dtype=complex))), qubits)
        return True
    if kind is HamiltonianGate and len(qubits) <= _MATRIX_QUBITS:
        hamiltonian, time = gate.params
        _write_spectrum(out, np.asarray(hamiltonian, dtype=complex), out.product(1, time), qubits)
        return True
    if kind is StatePreparation:
        return (
            gate.name != "state_preparation_dg" and out.untouched(qubits) and _write_state(out, gate, qubits)
        )
    widest = _MATRIX_QUBITS if kind is UnitaryGate else _OTHER_GATE_QUBITS
    if not (isinstance(gate, Gate) and hasattr(gate, "__array__") and 1 < len(qubits) <= widest):
        return False
    if gate.is_parameterized():
        return False
    matrix = np.array(gate.to_matrix(), dtype=complex)
    # Qiskit's definition of a UnitaryGate rounds weak interactions away, and can be off by 1e-5.
    if kind is not UnitaryGate and not _is_sparse(matrix):
        return False
    rotations = _reduce(matrix)
    _write_phases(out, map(constant, np.angle(matrix.diagonal())), qubits)
    _undo(out, rotations, qubits)
    return True


def write_evolution(out: StepWriter, gate: PauliEvolutionGate, qubits: Qubits) -> bool:
    """Write the exact evolution. False if its terms commute, and are so wide that its definition serves."""
    operator, time = evolved_operator(gate), out.product(1, gate.time)
    if operator is None:
        return False
    paulis, weights = operator.paulis, operator.coeffs.real
    x, z = paulis.x, paulis.z
    support = x | z
    groups = []
    for wires in _components(support.T @ support) if x.any() else [np.arange(len(qubits))]:
        terms = np.flatnonzero(support[:, wires].any(axis=1))
        flipping = terms[x[terms].any(axis=1)]
        commute = not len(flipping) or len(paulis[terms].commutes_with_all(paulis[flipping])) == len(terms)
        by_terms = commute and z[flipping].sum(axis=1).max(initial=0) <= MOST_SIGN_QUBITS
        groups.append((wires, terms, by_terms, commute))
    if all(commute for *_, commute in groups) and any(
        not by_terms and len(wires) > _MATRIX_QUBITS for wires, _, by_terms, _ in groups
    ):
        return False
    out.phase(scaled(time, -weights[~support.any(axis=1)].sum()))
    for wires, terms, by_terms, _ in groups:
        if not by_terms:
            part = SparsePauliOp(
                PauliList.from_symplectic(z[terms][:, wires], x[terms][:, wires]), weights[terms]
            )
            own = [qubits[wire] for wire in wires]
            if len(own) > _MATRIX_QUBITS:
                out.evolution(time, part, own)
            else:
                _write_spectrum(out, part.to_matrix(), time, own)
            continue
        for term in sorted(terms, key=lambda term: x[term].tobytes()):
            out.pauli(
                scaled(time, 2 * weights[term]),
                *([qubits[q] for q in on[term].nonzero()[0]] for on in (x, z)),
            )
    return True


def _is_sparse(array: Matrix) -> bool:
    return bool(2 * np.count_nonzero(np.abs(array) > _NEGLIGIBLE) <= array.size)


def _components(linked: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    from scipy.sparse.csgraph import connected_components  # Slow to import, and seldom needed.

    count, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label) for label in range(count)]


def _write_state(out: StepWriter, gate: Operation, qubits: Qubits) -> bool:
    """Prepare the state from all zeros. A label, a number or a dense vector is left to the definition."""
    if len(gate.params) != 2 ** len(qubits) or not _is_sparse(column := np.array(gate.params, dtype=complex)):
        return False
    first = int(np.argmax(np.abs(column) > _NEGLIGIBLE))
    rotations = _reduce(column[first:, None])
    for qubit in _pattern(first, qubits)[0]:
        out.flip(qubit)
    out.phase(constant(np.angle(column[first])))
    _undo(out, [each._replace(kept=first, emptied=first + each.emptied) for each in rotations], qubits)
    return True


def _write_spectrum(out: StepWriter, hamiltonian: Matrix, time: Sum, qubits: Qubits) -> None:
    """``exp(-i time H)``: into the eigenbasis, a phase for each eigenvalue, and back."""
    energies, rotations = _diagonalise(hamiltonian.tobytes(), len(hamiltonian))
    for rotation in rotations:
        out.phase(constant(rotation.phase), *_pattern(rotation.emptied, qubits))
        _write_rx(out, rotation.kept, rotation.emptied, rotation.angle, qubits)
    _write_phases(out, (scaled(time, -energy) for energy in energies), qubits)
    _undo(out, rotations, qubits)


@lru_cache(maxsize=16)
def _diagonalise(entries: bytes, size: int) -> tuple[NDArray[np.float64], list[_Givens]]:
    hamiltonian = np.frombuffer(entries, dtype=complex).reshape(size, size)
    energies, vectors = np.zeros(size), np.zeros((size, size), dtype=complex)
    # Block by block, since eigenvectors of equal energy could otherwise mix unconnected states.
    for block in _components(np.abs(hamiltonian) > _NEGLIGIBLE * np.abs(hamiltonian).max()):
        energies[block], vectors[np.ix_(block, block)] = np.linalg.eigh(hamiltonian[np.ix_(block, block)])
    return energies, _reduce(vectors)


def _reduce(matrix: Matrix) -> list[_Givens]:
    """The rotations that make orthonormal columns diagonal. They are applied to ``matrix``."""
    rotations = []
    for kept in range(matrix.shape[1]):
        for emptied in kept + 1 + np.flatnonzero(np.abs(matrix[kept + 1 :, kept]) > _NEGLIGIBLE):
            a, b = matrix[kept, kept], matrix[emptied, kept]
            phase = cmath.phase(a) + pi / 2 - cmath.phase(b)
            half = atan2(abs(b), abs(a)) if abs(a) > _NEGLIGIBLE else pi / 2
            stay, move, shift = cos(half), -1j * sin(half), cmath.exp(1j * phase)
            upper, lower = matrix[kept], matrix[emptied] * shift
            matrix[kept], matrix[emptied] = stay * upper + move * lower, stay * lower + move * upper
            rotations.append(_Givens(kept, int(emptied), phase, 2 * half))
    return rotations


def _undo(out: StepWriter, rotations: list[_Givens], qubits: Qubits) -> None:
    """Write the inverse of the rotations."""
    for rotation in reversed(rotations):
        _write_rx(out, rotation.kept, rotation.emptied, -rotation.angle, qubits)
        out.phase(constant(-rotation.phase), *_pattern(rotation.emptied, qubits))


def _write_rx(out: StepWriter, first: int, second: int, angle: float, qubits: Qubits) -> None:
    """Write RX between two basis states of the gate."""
    *partners, target = _pattern(first ^ second, qubits)[0]
    ones, zeros = _pattern(min(first, second), qubits)
    zeros.remove(target)
    out.rx(target, constant(angle), ones, zeros, partners)


def _write_phases(out: StepWriter, angles: Iterable[Sum], qubits: Qubits) -> None:
    for state, angle in enumerate(angles):
        out.phase(angle, *_pattern(state, qubits))


def _pattern(state: int, qubits: Qubits) -> tuple[list[int], list[int]]:
    """The qubits that read 1 in a basis state of the gate, and those that read 0."""
    ones = [qubit for k, qubit in enumerate(qubits) if state >> k & 1]
    return ones, [qubit for k, qubit in enumerate(qubits) if not state >> k & 1]
