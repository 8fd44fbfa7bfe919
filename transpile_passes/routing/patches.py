"""Choose the part of a device that a circuit runs on.

A patch is compact, made of good couplers and long-lived qubits, and no larger than the circuit. Spare qubits
would save next to nothing, and each would double the memory of a simulation.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from statistics import median

import numpy as np
from scipy.sparse.csgraph import shortest_path

from transpile_passes.routing.agenda import TICKS, Integers
from transpile_passes.routing.annealing import Floats, Lattice, anneal_patch
from transpile_passes.routing.device import Device
from transpile_passes.routing.moves import GATE_PRICE, Patch

# Couplers this many times worse than the median are left out, unless the circuit needs them to fit.
_CUT = 6.0
# The share of a gate's price that depends on its coupler's error, in choosing a patch and in the beam search.
# The second must be small, or else useless SWAPs on the best coupler would look like a bargain.
_PATCH_ERROR_SHARE, _SEARCH_ERROR_SHARE = 0.7, 0.1
# While one gate of a routed circuit runs, about this many qubits wait.
_WAITING_QUBITS = 4.0
# A cap on the price of one qubit's wait during one gate, in gate errors. A higher price would make the search
# add gates without making the circuit any shorter.
_HIGHEST_WAITING_PRICE = 0.3


def usable_errors(device: Device, anchors: Collection[int], taken: Collection[int], room: int) -> Floats:
    """Errors by pair of qubits, on an island that holds ``anchors`` and ``room`` qubits not ``taken``.

    They are in units of the device's median error, and zero where there is no usable coupler.
    """
    typical = median(error for _, _, error in device.couplers)
    cut = _CUT * typical
    while True:
        island = device.island(anchors, cut=cut)
        if cut > 1 or (island and len(island.difference(taken)) >= room):
            break
        cut *= 2
    errors = np.zeros((device.size, device.size))
    for a, b, error in device.couplers:
        if a in island and error <= cut:
            errors[a, b] = errors[b, a] = error / typical
    return errors


def best_patch(device: Device, errors: Floats, size: int, gates: int, rng: np.random.Generator) -> list[int]:
    """Good qubits for a circuit of this size and about this many two-qubit gates."""
    degree, neighbours = _adjacency(errors)
    typical = median(error for _, _, error in device.couplers)
    waiting = _WAITING_QUBITS * _waiting_prices(device)
    usual = np.median(waiting)
    losses = (errors + usual * _relative_times(device)) / (1 + usual)
    prices = _prices(np.take_along_axis(losses, neighbours, axis=1), _PATCH_ERROR_SHARE)
    qubit_prices = np.array(device.readout) / (typical * gates) + (waiting - usual) / size
    lattice = Lattice(degree, neighbours, prices, _PATCH_ERROR_SHARE * qubit_prices / (1 + usual))
    scratch = np.zeros((2, device.size), np.int64)
    found = []
    for centre in rng.choice(np.flatnonzero(degree), np.clip(500_000 // size**3, 3, 16)):
        members = np.argsort(shortest_path(errors, indices=centre), kind="stable")[:size].copy()
        inside = np.isin(np.arange(device.size), members)
        cost = anneal_patch(lattice, members, inside, scratch, rng.random((300 * size, 4)))
        found.append((cost, sorted(members.tolist())))
    return min(found)[1]


def patch_around(errors: Floats, anchors: Collection[int], taken: Collection[int], room: int) -> list[int]:
    """``anchors``, the qubits that join them, and the nearest others until ``room`` are not ``taken``."""
    distance, previous = shortest_path(errors, return_predecessors=True)
    members = [min(anchors)]
    while missing := sorted(set(anchors).difference(members)):
        block = distance[members][:, missing]
        source, nearest = np.unravel_index(block.argmin(), block.shape)
        qubit = missing[nearest]
        while qubit not in members:
            members.append(qubit)
            qubit = int(previous[members[source], qubit])
    while len(set(members).difference(taken)) < room:
        frontier = np.setdiff1d(np.flatnonzero(errors[members].any(axis=0)), members)
        members.append(int(frontier[distance[members][:, frontier].sum(axis=0).argmin()]))
    return sorted(members)


def build_patch(device: Device, errors: Floats, members: Sequence[int], bystanders: int) -> Patch:
    """The arrays for ``members``, followed by isolated sites for qubits that meet others only in barriers."""
    errors = np.pad(errors[np.ix_(members, members)], (0, bystanders))
    times = np.pad(_relative_times(device)[np.ix_(members, members)], (0, bystanders))
    degree, neighbours = _adjacency(errors)
    couplers = np.ascontiguousarray(np.argwhere(np.triu(errors)))
    numbers = np.zeros(errors.shape, np.int64)
    numbers[couplers[:, 0], couplers[:, 1]] = np.arange(len(couplers))
    links = np.take_along_axis(numbers + numbers.T, neighbours, axis=1)
    distance = np.minimum(shortest_path(errors, unweighted=True), len(errors)).astype(np.int64, order="C")
    price = np.rint(GATE_PRICE * _prices(errors / errors[errors > 0].mean(), _SEARCH_ERROR_SHARE))
    ticks = np.ceil(TICKS * times / np.median(times[errors > 0]))
    return Patch(
        couplers, degree, neighbours, links, distance, price.astype(np.int64), ticks.astype(np.int64)
    )


def tick_price(device: Device, members: Sequence[int]) -> float:
    """The decay of all ``members`` in one tick, in the units of a gate's price."""
    return (
        GATE_PRICE
        / TICKS
        * len(members)
        * min(float(_waiting_prices(device)[members].mean()), _HIGHEST_WAITING_PRICE)
    )


def _waiting_prices(device: Device) -> Floats:
    """Each qubit's decay during a typical gate, in units of that gate's error."""
    return np.array(device.decay) * median(device.seconds) / median(error for _, _, error in device.couplers)


def _relative_times(device: Device) -> Floats:
    times = np.zeros((device.size, device.size))
    for (a, b, _), seconds in zip(device.couplers, device.seconds, strict=True):
        times[a, b] = times[b, a] = seconds
    return times / median(device.seconds)


def _prices(relative_errors: Floats, share: float) -> Floats:
    return 1 + share * (relative_errors - 1)


def _adjacency(errors: Floats) -> tuple[Integers, Integers]:
    degree = np.count_nonzero(errors, axis=1)
    return degree, np.argsort(errors == 0, axis=1, kind="stable")[:, : degree.max()].copy()
