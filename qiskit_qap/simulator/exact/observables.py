"""Observables on the states of a basis: sums of products of Paulis and of projectors onto their eigenstates.

A projector is never multiplied out into more than a few Paulis, so a term costs what the basis's states cost.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp
from scipy.sparse import csr_array

from qiskit_qap.simulator.exact.basis import Basis
from qiskit_qap.simulator.exact.labels import Labels, find, pack, words_for
from qiskit_qap.simulator.kernels import paulis as kernels
from qiskit_qap.support import Floats, Indices
from transpile_passes.meaning import has_few_paulis

States = NDArray[np.complexfloating[Any, Any]]

#: The complex state, and the weights and partners of one group of terms.
COPIES_FOR_OBSERVABLES = 4
# Groups are kept between calls up to this size in all, and beyond it worked out anew for each use.
_KEPT_BYTES = 1 << 27
# What one group takes for each state, and what its projection adds.
_GROUP_BYTES, _PROJECTION_BYTES = 16, 32
_NO_PARTNERS = np.empty(0, dtype=np.intp)
_HERMITIAN = 1e-12


def as_observable(given: Any) -> SparseObservable:
    """Any observable that a PUB may hold, with all its terms. Qiskit's own coercion drops those below 1e-8.

    Raises:
        TypeError: If it is no observable.
        ValueError: Unless it is Hermitian and finite.
    """
    if isinstance(given, Mapping):
        terms = [(SparseObservable(key) * factor)[0] for key, factor in given.items() if factor]
        given = SparseObservable.from_terms(terms, SparseObservable(next(iter(given), "")).num_qubits)
    if not isinstance(given, str | Pauli | SparsePauliOp | SparseObservable):
        raise TypeError(f"Invalid observable type: {type(given)}")
    observable = SparseObservable(given)
    if observable.coeffs[:].imag.any():
        observable = observable.simplify(tol=0)
    coeffs = observable.coeffs[:]
    if not np.abs(coeffs.imag).max(initial=0) <= _HERMITIAN * np.abs(coeffs).max(initial=0) < np.inf:
        raise ValueError("An observable must be Hermitian, with finite coefficients.")
    return observable


def check_width(observable: Any, width: int) -> None:
    if observable.num_qubits != width:
        raise ValueError(f"An observable has {observable.num_qubits} qubits, and the circuit has {width}.")


def term_of_letters(observable: SparseObservable) -> Indices:
    """The term to which each of the observable's ``bit_terms`` belongs."""
    return np.repeat(np.arange(observable.num_terms), np.diff(observable.boundaries[:]).astype(np.intp))


class _Group(NamedTuple):
    """The kernels' arguments for one group of terms, as ``kernels/paulis.py`` defines them."""

    partners: Indices
    flips: int
    weights: Floats


class Observable:
    """One observable on one basis. It leaves out what leads outside the basis, where the state is 0.

    Terms form a group G if they flip the same qubits, are all real or all imaginary, and have the same
    projectors onto eigenstates of X and Y. Those projectors are ``V^dagger V``, where V takes the overlap
    with the eigenstates. So the group adds ``<V state|G|V state>``, with G on the other qubits.
    """

    def __init__(self, basis: Basis, observable: SparseObservable) -> None:
        self._basis, self.keep = basis, False
        if has_few_paulis(observable):
            observable = observable.as_paulis()
        letters = np.zeros((observable.num_terms, observable.num_qubits), dtype=np.uint8)
        letters[term_of_letters(observable), observable.indices[:]] = observable.bit_terms[:]
        # The documented bits of a BitTerm: its Pauli's Z and X, and a projector's eigenvalue, -1 or +1.
        words = words_for(observable.num_qubits)
        z, x, negative, positive = (pack(letters & bit > 0, words) for bit in (1, 2, 4, 8))
        projected = negative | positive
        self._masks = z & ~projected, projected & ~x, negative & ~x
        # Y is iXZ.
        ys = np.bitwise_count(x & z & ~projected).sum(axis=1, keepdims=True, dtype=np.uint64)
        self._factors = observable.coeffs[:].real * (-1.0) ** (ys[:, 0] // 2)
        self.bound = np.abs(self._factors).sum()
        keys = np.hstack([x & ~projected, x & projected, x & projected & z, x & negative, ys % 2])
        self._keys, self._group_of = np.unique(keys, axis=0, return_inverse=True)
        self.nbytes = (
            (_GROUP_BYTES + _PROJECTION_BYTES * (x & projected).any()) * basis.size * len(self._keys)
        )
        self._groups: dict[int, tuple[csr_array | None, _Group]] = {}

    def expectations(self, states: States) -> Floats:
        """``[instance]``."""
        total = np.zeros(len(states))
        for unit, projection, group in self._each_group():
            total += (unit * kernels.expectations(_apply(projection, states), *group)).real
        return total

    def add_images(self, states: States, factors: Floats, out: States) -> None:
        """Add the observable times each state, times the instance's factor."""
        for unit, projection, group in self._each_group():
            images = out if projection is None else np.zeros_like(out)
            kernels.add_images(_apply(projection, states), *group, unit * factors, images)
            if projection is not None:
                out += images @ projection.conj()

    def _each_group(self) -> Iterator[tuple[complex, csr_array | None, _Group]]:
        for number, key in enumerate(self._keys):
            group = self._groups.get(number) or self._group(
                self._group_of == number, *key[:-1].reshape(4, -1)
            )
            if self.keep:
                self._groups[number] = group
            yield (1j if key[-1] else 1 + 0j), *group

    def _group(
        self, terms: NDArray[np.bool_], flips: Labels, projected: Labels, along_y: Labels, negative: Labels
    ) -> tuple[csr_array | None, _Group]:
        basis, factors = self._basis, self._factors[terms]
        signs, tested, ones = (mask[terms] for mask in self._masks)
        weights = np.zeros(basis.size)
        if basis.name == "full" and len(signs) > 2 * basis.program.width and not tested.any():
            np.add.at(weights, signs[:, 0], factors)
            kernels.walsh_transform(weights)
        else:
            kernels.add_diagonals(basis.labels, signs, tested, ones, factors, weights)
        if projected.any():
            # States that differ only on the projected qubits add up in the row of one of them.
            rest = basis.labels & ~projected
            count = np.bitwise_count
            quarter_turns = (2 * count(basis.labels & negative) + 3 * count(basis.labels & along_y)).sum(1)
            overlaps = 1j ** (quarter_turns % 4) * 0.5 ** (count(projected).sum() / 2)
            projection = csr_array((overlaps, (find(rest, rest), np.arange(basis.size))), (basis.size,) * 2)
            return projection, _Group(find(rest, rest ^ flips), 0, weights)
        if basis.name == "full" or not flips.any():
            return None, _Group(_NO_PARTNERS, int(flips[0]), weights)
        return None, _Group(basis.find(basis.labels ^ flips), 0, weights)


def _apply(projection: csr_array | None, states: States) -> States:
    return states if projection is None else np.ascontiguousarray(states @ projection.T, states.dtype)


def images(observables: list[Observable], weights: Floats, states: States) -> States:
    """The states times the sum of the observables, weighted by ``weights[instance, observable]``."""
    total = np.zeros_like(states)
    for k in np.flatnonzero(weights.any(axis=0)):
        observables[k].add_images(states, weights[:, k], total)
    return total


class Observables:
    """The observables that a basis has met, so that a loop over angles prepares each only once."""

    def __init__(self, basis: Basis) -> None:
        self._basis = basis
        self._known: dict[tuple[bytes, ...], Observable] = {}

    def prepare(self, observables: Iterable[Any]) -> list[Observable]:
        """Raises ``ValueError`` unless each observable is Hermitian and as wide as the circuit."""
        known, self._known, room, width = self._known, {}, _KEPT_BYTES, self._basis.program.width
        prepared = []
        for given in observables:
            # A label that is one letter too long begins with a Pauli's sign, and not with a projector.
            signed = isinstance(given, str) and re.fullmatch(f"[+-][IXYZ]{{{width}}}", given)
            observable = as_observable(Pauli(given) if signed else given)
            check_width(observable, width)
            arrays = observable.coeffs, observable.bit_terms, observable.indices, observable.boundaries
            key = tuple(array[:].tobytes() for array in arrays)
            each = known.get(key) or Observable(self._basis, observable)
            room -= each.nbytes
            each.keep = room >= 0
            if each.keep:
                self._known[key] = each
            prepared.append(each)
        return prepared
