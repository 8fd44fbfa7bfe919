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

from qiskit_qap.simulator.exact.labels import Labels, find, pack, words_for
from qiskit_qap.simulator.kernels import paulis as kernels
from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES, Array
from qiskit_qap.support import Bits, Floats, Indices
from transpile_passes.meaning import has_few_paulis

States = NDArray[np.complexfloating[Any, Any]]

#: The complex state, and the weights and partners of one group of terms.
COPIES_FOR_OBSERVABLES = 4
# Groups are kept between calls up to this size in all, and beyond it worked out anew for each use.
_KEPT_BYTES = 1 << 27
# What one group takes for each state, and what its projection adds.
_GROUP_BYTES, _PROJECTION_BYTES = 16, 32
# On the full basis, a group of up to this many terms is faster term by term than through its weights.
_FEW_TERMS = 8
_NO_PARTNERS, _NO_DIAGONAL = np.empty(0, dtype=np.intp), np.empty((0, LANES))
_HERMITIAN, _CANCELLED = 1e-12, 1e-15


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
    """One observable on ``size`` basis states, which have the ``labels`` or else are the full basis.

    It leaves out what leads outside the basis, where the state is 0.

    Terms form a group G if they flip the same qubits, are all real or all imaginary, and have the same
    projectors onto eigenstates of X and Y. Those projectors are ``V^dagger V``, where V takes the overlap
    with the eigenstates. So the group adds ``<V state|G|V state>``, with G on the other qubits.
    """

    def __init__(self, observable: SparseObservable, size: int, labels: Labels | None) -> None:
        self._size, self._labels, self.keep = size, labels, True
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
        self._keys, self._group_of, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        few = (counts[self._group_of] <= _FEW_TERMS) & ~projected.any(axis=1) & (labels is None)
        # The lowest bit of a position tells the parts apart in a complex array, and a higher one in rows.
        masks = np.column_stack([x[few, 0], z[few, 0]]).astype(np.intp)
        self._terms = [_terms(masks, ys[few] % 2 > 0, self._factors[few], bit) for bit in (0, LANE_BITS)]
        self._group_of[few] = -1
        self._numbers = np.unique(self._group_of[~few])
        self.fits_vectors = labels is None and not self._keys[self._numbers].any()
        self.nbytes = (
            (_GROUP_BYTES + _PROJECTION_BYTES * bool((x & projected).any())) * size * len(self._numbers)
        )
        self._groups: dict[int, tuple[csr_array | None, _Group]] = {}

    def apply(self, states: States, scales: Floats | None = None, out: States | None = None) -> Floats:
        """Return each instance's expectation. Add the observable times its state and scale to any ``out``."""
        if scales is None or out is None:
            scales, out = np.zeros(len(states)), states[:0]
        sums = np.zeros(len(states))
        if len(self._terms[0][0]):
            real, added = (each.view(each.real.dtype).reshape(-1, LANES) for each in (states, out))
            sums += kernels.apply_terms(*self._terms[0], _NO_DIAGONAL, real, scales.copy(), added)
        for unit, projection, group in self._each_group():
            own, images = states, out
            if projection is not None:
                own, images = np.ascontiguousarray(states @ projection.T, states.dtype), np.zeros_like(out)
            sums += (unit * kernels.apply_group(*group, own, unit * scales, images)).real
            if projection is not None:
                out += images @ projection.conj()
        return sums

    def apply_to_vectors(self, state: Array, scales: Floats, out: Array) -> Floats:
        """As :meth:`apply`, on the arrays of a workspace with one instance, if it ``fits_vectors``."""
        diagonal = next((group.weights for *_, group in self._each_group()), _NO_DIAGONAL)
        return kernels.apply_terms(*self._terms[1], diagonal.reshape(-1, LANES), state, scales.copy(), out)

    def reached(self) -> Iterator[Labels]:
        """For each group, the states outside the basis to which it leads. Projectors must be onto 0 or 1."""
        for key, (_, _, (partners, _, weights)) in zip(self._keys, self._each_group(), strict=True):
            if len(partners) and self._labels is not None:
                leaving = (partners < 0) & (np.abs(weights) > _CANCELLED * self.bound)
                yield self._labels[leaving] ^ key[: self._labels.shape[1]]

    def _each_group(self) -> Iterator[tuple[complex, csr_array | None, _Group]]:
        for number in self._numbers:
            key = self._keys[number]
            group = self._groups.get(number) or self._group(
                self._group_of == number, *key[:-1].reshape(4, -1)
            )
            if self.keep:
                self._groups[number] = group
            yield (1j if key[-1] else 1 + 0j), *group

    def _group(
        self, terms: NDArray[np.bool_], flips: Labels, projected: Labels, along_y: Labels, negative: Labels
    ) -> tuple[csr_array | None, _Group]:
        size, full, factors = self._size, self._labels is None, self._factors[terms]
        labels = np.arange(size, dtype=np.uint64)[:, None] if self._labels is None else self._labels
        signs, tested, ones = (mask[terms] for mask in self._masks)
        weights = np.zeros(size)
        if full and len(signs) > 2 * size.bit_length() and not tested.any():
            np.add.at(weights, signs[:, 0], factors)
            kernels.walsh_transform(weights)
        else:
            kernels.add_diagonals(labels, signs, tested, ones, factors, weights)
        if projected.any():
            # States that differ only on the projected qubits add up in the row of one of them.
            rest = labels & ~projected
            count = np.bitwise_count
            quarter_turns = (2 * count(labels & negative) + 3 * count(labels & along_y)).sum(1)
            overlaps = 1j ** (quarter_turns % 4) * 0.5 ** (count(projected).sum() / 2)
            projection = csr_array((overlaps, (find(rest, rest), np.arange(size))), (size,) * 2)
            return projection, _Group(find(rest, rest ^ flips), 0, weights)
        if full or not flips.any():
            return None, _Group(_NO_PARTNERS, int(flips[0]), weights)
        return None, _Group(find(labels, labels ^ flips), 0, weights)


def _terms(masks: Indices, imaginary: Bits, factors: Floats, part_bit: int) -> tuple[Indices, Floats]:
    """The first arguments of ``apply_terms``. An imaginary term also exchanges the parts, and negates one."""
    masks = masks + (masks >> part_bit << part_bit) + (imaginary << part_bit)
    lanes = factors[:, None] * (-1.0) ** np.bitwise_count(masks[:, 1:] & np.arange(LANES))
    return masks >> [0, LANE_BITS], np.hstack([lanes, -lanes]).reshape(-1, LANES)


def images(observables: list[Observable], weights: Floats, states: States) -> States:
    """The states times the sum of the observables, weighted by ``weights[instance, observable]``."""
    total = np.zeros(states.shape, states.dtype)
    for k in np.flatnonzero(weights.any(axis=0)):
        observables[k].apply(states, weights[:, k], total)
    return total


class Observables:
    """The observables that a basis has met, so that a loop over angles prepares each only once."""

    def __init__(self, basis: Any) -> None:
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
            each = known.get(key) or self._basis.observable(observable)
            room -= each.nbytes
            each.keep = room >= 0
            if each.keep:
                self._known[key] = each
            prepared.append(each)
        return prepared
