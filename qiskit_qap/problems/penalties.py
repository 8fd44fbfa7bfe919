"""Finite stand-ins for forbidden entries, and for the large numbers with which people mark them.

A finite entry is a penalty if a wide gap parts it from the ordinary entries, and an answer can plausibly do
without it. The long roads between two clusters of cities are therefore no penalties. All arrays here are
costs: lower is better, and ``inf`` is forbidden.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import isqrt
from typing import Any, Literal

import numpy as np

from qiskit_qap.problems.conversions import conflicts
from qiskit_qap.support import Bits, Floats

#: "finite" replaces only ``inf``. "bounded" also shrinks the penalties that would drown the other terms of a
#: sum. "softened" clips all penalties to just above the ordinary entries, for a circuit.
Treatment = Literal["finite", "bounded", "softened"]

# A penalty is at least this many times any ordinary entry.
_GAP = 5
# A softened penalty lies above the ordinary entries by a share of their range: the first if penalties are
# rare, and the second if nearly all entries are penalties. Tuned on random problems of size 6.
_SOFT_MARGINS = (0.15, 0.85)
# A bounded penalty stays as it is up to this many times what any answer could gain by it.
_HEADROOM = 1e3
# If most entries lie above a gap, those below may be mere rounding noise. The upper ones then count as
# penalties only from this value on, which is the least that people write for one.
_LARGE_NUMBER = 999
# About so many entries of a large matrix are looked at first.
_SAMPLE = 2**16


@dataclass(frozen=True)
class _Term:
    """An array of costs, of which an answer pays a few with weights.

    Attributes:
        low: The lowest entry.
        top: The highest entry that is no penalty.
        high: The highest entry.
        span: The range of the ordinary entries, or what the problem's other term makes of it.
        weight: The sum of the weights.
        lightest: The smallest weight.
    """

    costs: Floats
    low: float
    top: float
    high: float
    span: float
    weight: float
    lightest: float = 1.0

    @property
    def softened(self) -> Floats:
        if self.top == self.high:
            return self.costs.copy()
        margin = np.interp(np.mean(self.costs > self.top), (0, 1), _SOFT_MARGINS)
        return np.minimum(self.costs, self.top + margin * self.span)


def treat_tour(distances: Floats, treatment: Treatment) -> Floats | None:
    """The stand-in for a tour's distances, or None if they need none."""
    roads = _off_diagonal(distances)
    term = _term(distances, roads, lambda top: _connected(distances, top), weight=len(distances))
    return treated[0] if (treated := _treat([term], treatment)) else None


def treat_layout(flow: Floats, distance: Floats, linear: Floats, treatment: Treatment) -> list[Floats] | None:
    """The stand-ins for ``distance`` and ``linear``, or None if they need none.

    Both square matrices have a zero diagonal. The smaller is not padded.
    """
    n, used = len(linear), np.abs(flow[flow != 0])
    idle_pairs, pairs = n * (n - 1) - len(used), _off_diagonal(distance)
    idle_items = n - np.count_nonzero(flow.any(axis=0) | flow.any(axis=1))

    def avoidable(top: float) -> bool:
        if np.count_nonzero(pairs > top) > idle_pairs or flow.min() < 0 or not _stands_out(pairs, top):
            return False
        # A place that is closed to all can take an item without flows.
        usable = (np.minimum(distance, distance.T) <= top).sum(axis=1) > 1
        return bool((~usable).sum() <= idle_items) and _connected(distance[np.ix_(usable, usable)], top)

    heaviest, lightest = (used.max(), used.min()) if used.size else (1.0, 1.0)
    roads = _term(
        distance, pairs, avoidable, used.sum(), lightest, least=_unavoidable_size(linear) / heaviest
    )
    spread = 2 * roads.span * np.sqrt((used**2).sum() / n) if used.size and roads.top > roads.low else 0.0
    return _treat([roads, _linear_term(linear, spread)], treatment)


def treat_lawler(K: Floats, treatment: Treatment) -> Floats | None:
    """The stand-in for ``K[place, item, place, item]``, or None if it needs none."""
    n = len(K)
    linear, apart = np.einsum("aiai->ai", K), ~conflicts(n, n)
    couplings = np.where(apart, K, 0)

    def avoidable(top: float) -> bool:
        allowed, same = apart & (top >= K), np.eye(n, dtype=bool)
        has_room = all((allowed.any(axis=axes) | same).all() for axes in ((0, 2), (1, 3)))
        return has_room and _stands_out(couplings, top)

    rows = couplings.reshape(n * n, -1)
    pairs = _term(couplings, rows, avoidable, weight=n * (n - 1), least=_unavoidable_size(linear))
    sample = _sample(rows)
    spread = 4 * np.sqrt(n) * sample.std(where=sample <= pairs.top)
    treated = _treat([pairs, _linear_term(linear, spread)], treatment)
    if treated is None and np.isfinite(K).all():
        return None
    couplings, linear = treated or (couplings, linear)
    np.einsum("aiai->ai", couplings)[:] = linear
    return couplings


def treat_sparse(own: Floats, couplings: Floats, items: int, treatment: Treatment) -> list[Floats] | None:
    """The stand-ins for a sparse K's entries off and on its diagonal, or None if they need none."""

    def term(costs: Floats, weight: int, least: float) -> _Term:
        entries = np.append(costs, 0)
        return _term(costs, entries, lambda top: _stands_out(entries, top), weight, least=least)

    pairs = term(couplings, min(items**2, len(couplings)), -own.min(initial=0))
    return _treat([pairs, term(own, items, pairs.top - pairs.low)], treatment)


def may_need_treating(K: Floats, signs: Floats) -> Bits:
    """False for each ``K[problem]`` whose entries have no gap, so that :func:`treat_lawler` would give None.

    On small problems this takes a tenth of the time. ``signs`` are -1 where K holds costs, and else 1.
    """
    n, suspects = isqrt(K.shape[1]), np.ones(len(K), dtype=bool)
    if (at_once := _SAMPLE // K[0].size) < 2:
        return suspects
    apart = ~conflicts(n, n).ravel()
    for part in (slice(first, first + at_once) for first in range(0, len(K), at_once)):
        finite = np.asarray(np.isfinite(K[part]).all(axis=(1, 2)))
        costs = np.where(finite[:, None, None], K[part], 0) * -signs[part, None, None]
        linear = costs.diagonal(0, 1, 2)
        coupling_gaps = _gaps(
            costs.reshape(len(costs), -1) * apart, _unavoidable_size(linear.reshape(-1, n, n))[:, None]
        )
        suspects[part] = ~finite | coupling_gaps.any(axis=1) | _has_linear_gap(linear)
    return suspects


def layouts_may_need_treating(K: Floats, signs: Floats, flows: Floats, distances: Floats) -> Bits:
    """False for each unpadded layout for which :func:`treat_layout` gives None, with either matrix first."""
    apart, costs = ~np.eye(flows.shape[1], dtype=bool), -signs[:, None]
    suspects = ~np.isfinite(flows + distances).all(axis=(1, 2))
    linear = K.diagonal(0, 1, 2)
    suspects |= ~np.isfinite(linear).all(axis=1) | _has_linear_gap(costs * linear)
    for roads, weights in permutations((flows[:, apart], distances[:, apart])):
        # An answer avoids a road only with a pair that has no weight.
        avoidable = np.arange(roads.shape[1] - 1, 0, -1) <= (weights == 0).sum(axis=1, keepdims=True)
        suspects |= (_gaps(costs * roads, 0.0) & avoidable).any(axis=1)
    return suspects


def _has_linear_gap(linear: Floats) -> Bits:
    """An answer takes n of a row's entries, so a gap among the lowest n marks no penalty."""
    return np.asarray(_gaps(linear, 0.0)[:, isqrt(linear.shape[1]) - 1 :].any(axis=1))


def _gaps(rows: Floats, least: Floats | float) -> Bits:
    """Which of each row's sorted entries have a gap above them, on a scale of at least ``least``."""
    rows = np.sort(rows)
    below = rows[:, :-1]
    with np.errstate(over="ignore", invalid="ignore"):
        return rows[:, 1:] > below + (_GAP - 1) * np.maximum(
            np.abs(below), np.maximum(np.abs(rows[:, :1]), least)
        )


def _linear_term(linear: Floats, spread: float) -> _Term:
    """A linear term may hold only penalties, so its scale is the ``spread`` of an item's couplings."""
    return _term(linear, linear, lambda top: _has_assignment(linear <= top), len(linear), least=spread)


def _term(
    costs: Floats,
    entries: Floats,
    avoidable: Callable[[float], bool],
    weight: float,
    lightest: float = 1.0,
    *,
    least: float = 0.0,
) -> _Term:
    """Find the lowest gap above which the ``entries`` are avoidable, on a scale of at least ``least``."""
    low, high = (float(entries.min()), float(entries.max())) if entries.size else (0.0, 0.0)
    top = low = low if low < np.inf else 0.0
    while top < high:
        scale = max(abs(low), abs(top), least)
        reach = top + (_GAP - 1) * scale
        # A sample spares most passes over a large matrix.
        steps = (_highest(part, reach) for part in (_sample(entries), entries))
        if reach >= high:
            top = high
        elif (step := next((step for step in steps if step > top), top)) > top:
            top = step
        elif (above := float(entries[entries > top].min())) == np.inf or (scale and avoidable(top)):
            break
        else:
            top = above
    return _Term(costs, low, top, high, max(top - low, least) or abs(top) or 1.0, weight, lightest)


def _treat(terms: Sequence[_Term], treatment: Treatment) -> list[Floats] | None:
    if all(term.top == term.high for term in terms):
        return None
    if treatment == "softened":
        return [term.softened for term in terms]
    gain = sum(term.weight * term.span for term in terms)
    limits = [
        abs(term.top) + _HEADROOM * gain / term.lightest if treatment == "bounded" else np.inf
        for term in terms
    ]
    if all(term.high <= limit and term.high < np.inf for term, limit in zip(terms, limits, strict=True)):
        return None
    arrays = [_shrink(term.costs, limit) for term, limit in zip(terms, limits, strict=True)]
    tops = [
        max(_highest(array, np.finfo(float).max), term.top) for array, term in zip(arrays, terms, strict=True)
    ]
    gain = sum(term.weight * max(top - term.low, term.span) for term, top in zip(terms, tops, strict=True))
    for array, term, top in zip(arrays, terms, tops, strict=True):
        array[array == np.inf] = top + 1.01 * gain / term.lightest
    return arrays


def _shrink(costs: Floats, limit: float) -> Floats:
    """Beyond ``limit`` the costs grow by their logarithm, which keeps their order."""
    shrunk, beyond = costs.copy(), costs > limit
    shrunk[beyond] = limit * (1 + np.log(costs[beyond] / limit))
    return shrunk


def _highest(entries: Floats, limit: float) -> float:
    return float(entries.max(where=entries <= limit, initial=-np.inf))


def _sample(rows: Floats) -> Floats:
    return rows[:: 1 + rows.size // _SAMPLE]


def _off_diagonal(matrix: Floats) -> Floats:
    """The entries off the diagonal, as a view, since a copy may take 800 MB."""
    return matrix.ravel()[:-1].reshape(len(matrix) - 1, len(matrix) + 1)[:, 1:]


def _unavoidable_size(linear: Floats) -> Any:
    """A size of the linear term that no answer avoids, and that is therefore no penalty's."""
    best = np.concatenate([linear.min(axis=-2), linear.min(axis=-1)], axis=-1)
    return np.abs(best).max(axis=-1, where=best < np.inf, initial=0)


def _stands_out(entries: Floats, top: float) -> bool:
    """Whether the entries above ``top`` are the minority, or are large numbers in their own right."""
    above = entries[entries > top]
    return bool(2 * len(above) <= np.count_nonzero(entries) or above.min() >= _LARGE_NUMBER)


def _connected(distances: Floats, top: float) -> bool:
    """Whether roads up to ``top`` lead from everywhere to everywhere. SciPy would copy the matrix."""
    for roads in (distances, distances.T):
        unseen, waiting = np.arange(len(roads)) > 0, [0]
        while waiting and unseen.any():
            found = np.flatnonzero(unseen & (roads[waiting.pop()] <= top))
            unseen[found] = False
            waiting += found.tolist()
        if unseen.any():
            return False
    return True


def _has_assignment(allowed: Bits) -> bool:
    from scipy.optimize import linear_sum_assignment

    return bool(allowed[linear_sum_assignment(~allowed)].all())
