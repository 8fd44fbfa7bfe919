"""Pauli observables on the states of a basis."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit.quantum_info import SparseObservable, SparsePauliOp

from qiskit_qap.simulator.exact.basis import Basis
from qiskit_qap.simulator.exact.labels import pack, words_for
from qiskit_qap.simulator.kernels import paulis as kernels
from qiskit_qap.support import Floats, Indices

States = NDArray[np.complexfloating[Any, Any]]

#: The complex state, and the weights and partners of one group of terms.
COPIES_FOR_OBSERVABLES = 4
# Groups are kept between calls up to this size in all, and beyond it worked out anew for each use.
_KEPT_BYTES = 1 << 27
# What one group takes for each state.
_GROUP_BYTES = 16
_NO_PARTNERS = np.empty(0, dtype=np.intp)
_HERMITIAN = 1e-12


class _Group(NamedTuple):
    """The kernels' arguments for the terms that flip the same qubits and are all real or all imaginary."""

    partners: Indices
    flips: int
    weights: Floats


class PauliSum:
    """One observable on one basis. It leaves out what leads outside the basis, where the state is 0."""

    def __init__(self, basis: Basis, operator: SparsePauliOp) -> None:
        self._basis, self.keep = basis, False
        words, paulis = words_for(basis.program.width), operator.paulis
        flips, self._signs = pack(paulis.x, words), pack(paulis.z, words)
        # Y is iXZ.
        ys = (paulis.x & paulis.z).sum(axis=1)
        self._factors = operator.coeffs.real * (-1.0) ** (ys // 2)
        self.bound = np.abs(self._factors).sum()
        keys = np.column_stack([flips, (ys % 2).astype(np.uint64)])
        self._keys, self._group_of = np.unique(keys, axis=0, return_inverse=True)
        self.nbytes = _GROUP_BYTES * basis.size * len(self._keys)
        self._groups: dict[int, _Group] = {}

    def expectations(self, states: States) -> Floats:
        """``[instance]``."""
        total = np.zeros(len(states))
        for unit, group in self._each_group():
            total += (unit * kernels.expectations(states, *group)).real
        return total

    def add_images(self, states: States, factors: Floats, out: States) -> None:
        """Add the observable times each state, times the instance's factor."""
        for unit, group in self._each_group():
            kernels.add_images(states, *group, unit * factors, out)

    def _each_group(self) -> Iterator[tuple[complex, _Group]]:
        for number, key in enumerate(self._keys):
            group = self._groups.get(number) or self._group(key[:-1], self._group_of == number)
            if self.keep:
                self._groups[number] = group
            yield (1j if key[-1] else 1 + 0j), group

    def _group(self, flips: NDArray[np.uint64], terms: NDArray[np.bool_]) -> _Group:
        basis, signs, factors = self._basis, self._signs[terms], self._factors[terms]
        weights = np.zeros(basis.size)
        if basis.name == "full" and len(signs) > 2 * basis.program.width:
            np.add.at(weights, signs[:, 0], factors)
            kernels.walsh_transform(weights)
        else:
            kernels.add_signs(basis.labels, signs, factors, weights)
        if basis.name == "full" or not flips.any():
            return _Group(_NO_PARTNERS, int(flips[0]), weights)
        return _Group(basis.find(basis.labels ^ flips), 0, weights)


def images(sums: list[PauliSum], weights: Floats, states: States) -> States:
    """The states times the sum of the observables, weighted by ``weights[instance, observable]``."""
    total = np.zeros_like(states)
    for k in np.flatnonzero(weights.any(axis=0)):
        sums[k].add_images(states, weights[:, k], total)
    return total


class PauliSums:
    """The observables that a basis has met, so that a loop over angles prepares each only once."""

    def __init__(self, basis: Basis) -> None:
        self._basis = basis
        self._known: dict[tuple[bytes, ...], PauliSum] = {}

    def prepare(self, observables: Any) -> list[PauliSum]:
        """Raises ``ValueError`` unless each observable is Hermitian and as wide as the circuit."""
        known, self._known, room = self._known, {}, _KEPT_BYTES
        sums = []
        for observable in observables:
            operator = self._checked(observable)
            key = operator.paulis.x.tobytes(), operator.paulis.z.tobytes(), operator.coeffs.tobytes()
            each = known.get(key) or PauliSum(self._basis, operator)
            room -= each.nbytes
            each.keep = room >= 0
            if each.keep:
                self._known[key] = each
            sums.append(each)
        return sums

    def _checked(self, observable: Any) -> SparsePauliOp:
        convert = (
            SparsePauliOp.from_sparse_observable
            if isinstance(observable, SparseObservable)
            else SparsePauliOp
        )
        operator, width = convert(observable), self._basis.program.width
        if operator.num_qubits != width:
            raise ValueError(f"An observable has {operator.num_qubits} qubits, and the circuit has {width}.")
        if operator.coeffs.imag.any():
            operator = operator.simplify(atol=0)
        if not np.abs(operator.coeffs.imag).max() <= _HERMITIAN * np.abs(operator.coeffs).max() < np.inf:
            raise ValueError("An observable must be Hermitian, with finite coefficients.")
        return operator
