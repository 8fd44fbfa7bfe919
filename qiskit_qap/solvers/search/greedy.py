"""Greedy constructions, from which the search starts on large problems, whatever its proposer."""

from __future__ import annotations

import numpy as np

from qiskit_qap.solvers.search.assignment_kernels import Costs
from qiskit_qap.support import Floats, Indices

#: Up to this size, a search soon overtakes a greedy start, and gains from beginning in many places.
LARGEST_RANDOM_START = 100

# A greedy tour considers only the roads to so many of each city's nearest others.
_NEIGHBOURS = 12
# A greedy assignment prices an item's place exactly against only so many of its strongest partners.
_PARTNERS = 64


def greedy_tour(distances: Floats, near: Indices, symmetric: bool) -> Indices:
    """Take the shortest roads that fit together into paths, then go from each path to the nearest other."""
    paths = _greedy_paths(distances, near[:, :_NEIGHBOURS], symmetric)
    ways = paths + [path[::-1] for path in paths] if symmetric else paths
    entries, waiting = np.array([way[0] for way in ways]), np.arange(len(ways))
    tour, choice = [], 0
    while True:
        tour += ways[choice]
        waiting = waiting[waiting % len(paths) != choice % len(paths)]
        if not len(waiting):
            return np.array(tour)
        choice = waiting[distances[tour[-1], entries[waiting]].argmin()]


def _greedy_paths(distances: Floats, near: Indices, symmetric: bool) -> list[list[int]]:
    """Paths that cover all cities, from the shortest roads that neither branch nor close a loop."""
    n = len(near)
    order = np.argsort(np.take_along_axis(distances, near, axis=1), axis=None, kind="stable")
    roads: list[list[int]] = [[] for _ in range(n)]
    # A city takes two roads. If their direction matters, one leads out and one leads in.
    leaving = [2 if symmetric else 1] * n
    arriving, far_end = leaving if symmetric else leaving.copy(), list(range(n))
    for a, b in zip((order // near.shape[1]).tolist(), near.ravel()[order].tolist(), strict=True):
        if leaving[a] and arriving[b] and far_end[a] != b:
            leaving[a] -= 1
            arriving[b] -= 1
            roads[a].append(b)
            roads[b].append(a)
            first, last = far_end[a], far_end[b]
            far_end[first], far_end[last] = last, first
    paths = []
    for first in range(n):
        if arriving[first] and not (symmetric and far_end[first] < first):
            paths.append(path := [first])
            while path[-1] != far_end[first]:
                path.append(next(city for city in roads[path[-1]] if city not in path[-2:]))
    return paths


def greedy_assignment(costs: Costs) -> Indices:
    """Take the item that is most tied to those placed so far, and give it its cheapest free place."""
    n = len(costs.flow)
    linear = costs.linear.reshape(-1, n)
    both_ways = costs.flow + costs.flow.T
    strength = np.abs(costs.flow) + np.abs(costs.flow.T)
    remoteness = (costs.distance.mean(axis=0) + costs.distance.mean(axis=1)) / 2
    # An item's pull is its flow with the placed items. A trace of its total flow breaks ties.
    pull = 1e-6 * strength.sum(axis=1)
    places, taken = np.full(n, -1), np.zeros(n, dtype=bool)
    for _ in range(n):
        item = pull.argmax()
        placed = np.flatnonzero((places >= 0) & (strength[item] > 0))
        partners = placed[np.argsort(-strength[item, placed], kind="stable")[:_PARTNERS]]
        # Each item that is not among the partners counts as if it were at an average place.
        cost = linear[min(item, costs.items)] + remoteness * (
            both_ways[item].sum() - both_ways[item, partners].sum()
        )
        cost += costs.flow[item, partners] @ costs.distance_back[places[partners]]
        cost += costs.flow[partners, item] @ costs.distance[places[partners]]
        places[item] = np.where(taken, np.inf, cost).argmin()
        taken[places[item]], pull[item] = True, -np.inf
        pull += strength[item]
    return places
