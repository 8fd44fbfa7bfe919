"""Simulated annealing for the patch of a device that a circuit runs on, and for where its qubits start.

A patch P of physical qubits minimises

    log(sum of distance(p, q) over p, q in P) + log(mean price of P's couplers + sum of qubit_prices over P),

since the SWAPs of a route grow with the distances, and the errors with the SWAPs times their price. A start
minimises the weighted sum, over the first gates, of the SWAPs that would bring each gate's qubits together.

Callers draw the random numbers, so that a NumPy generator's seed decides the result.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transpile_passes.routing.agenda import Agenda, Integers
from transpile_passes.routing.moves import Patch, excess, inner_kernel, step_sites

Floats = NDArray[np.float64]


class Lattice(NamedTuple):
    """A whole device, with prices in units of one gate on a typical coupler."""

    degree: Integers  # [qubit]
    neighbours: Integers  # [qubit, k]
    prices: Floats  # [qubit, k]: the price of a gate with that neighbour
    qubit_prices: (
        Floats  # [qubit]: the price of its measurement and its decay, divided by the circuit's gates
    )


@inner_kernel
def _accepts(rise: float, temperature: float, draws: Floats, turn: int) -> bool:
    """Metropolis's rule, at a temperature that falls to zero by the last turn."""
    return rise < -temperature * (1 - turn / len(draws)) * math.log(1 - draws[turn, -1])


@inner_kernel
def _patch_cost(lattice: Lattice, members: Integers, inside: NDArray[np.bool_], scratch: Integers) -> float:
    """The log of the mean distance times the mean price, or infinity if the members are not connected."""
    depth, frontier = scratch[0], scratch[1]
    hops, ends, price, of_qubits = 0, 0, 0.0, 0.0
    for source in members:
        of_qubits += lattice.qubit_prices[source]
        for k in range(lattice.degree[source]):
            if inside[lattice.neighbours[source, k]]:
                price += lattice.prices[source, k]
                ends += 1
        for member in members:
            depth[member] = -1
        depth[source], frontier[0], reached = 0, source, 1
        for position in range(len(members)):
            if position == reached:
                return math.inf
            qubit = frontier[position]
            hops += depth[qubit]
            for k in range(lattice.degree[qubit]):
                other = lattice.neighbours[qubit, k]
                if inside[other] and depth[other] < 0:
                    depth[other], frontier[reached] = depth[qubit] + 1, other
                    reached += 1
    return math.log(hops * (price / ends + of_qubits))


@inner_kernel
def anneal_patch(
    lattice: Lattice, members: Integers, inside: NDArray[np.bool_], scratch: Integers, draws: Floats
) -> float:
    """Trade members for neighbours of the patch, in place, and return its cost. Each turn takes 4 draws."""
    size = len(members)
    cost = _patch_cost(lattice, members, inside, scratch)
    for turn in range(len(draws)):
        leaving, anchor = int(draws[turn, 0] * size), members[int(draws[turn, 1] * size)]
        old, new = members[leaving], lattice.neighbours[anchor, int(draws[turn, 2] * lattice.degree[anchor])]
        if not inside[new]:
            members[leaving], inside[old], inside[new] = new, False, True
            trial = _patch_cost(lattice, members, inside, scratch)
            if _accepts(trial - cost, 0.25 / size, draws, turn):
                cost = trial
            else:
                members[leaving], inside[old], inside[new] = old, True, False
    return cost


@inner_kernel
def _start_cost(agenda: Agenda, patch: Patch, sites: Integers, weights: Floats) -> float:
    total = 0.0
    for step in range(len(weights)):
        a, b, c = step_sites(agenda, sites, step)
        total += weights[step] * excess(patch, a, b, c)
    return total


@inner_kernel
def anneal_start(
    agenda: Agenda, patch: Patch, sites: Integers, free: Integers, weights: Floats, draws: Floats
) -> None:
    """Exchange the sites of ``free`` qubits, in place, to shorten the first steps. A turn takes 3 draws."""
    cost = _start_cost(agenda, patch, sites, weights)
    for turn in range(len(draws)):
        a, b = free[int(draws[turn, 0] * len(free))], free[int(draws[turn, 1] * len(free))]
        sites[a], sites[b] = sites[b], sites[a]
        trial = _start_cost(agenda, patch, sites, weights)
        if _accepts(trial - cost, 1.0, draws, turn):
            cost = trial
        else:
            sites[a], sites[b] = sites[b], sites[a]
