"""Find a layout and a route. Neither depends on the angles, so one serves all problems of a size."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from transpile_passes.routing import patches
from transpile_passes.routing.agenda import Agenda, Integers, pack
from transpile_passes.routing.annealing import anneal_start
from transpile_passes.routing.beam import BeamSearch
from transpile_passes.routing.device import Device
from transpile_passes.routing.moves import Patch
from transpile_passes.routing.outline import RoutingStep
from transpile_passes.routing.route_cache import remembered

# The beam's width at each optimisation level.
_WIDTHS = (8, 80, 1000, 3000)
# To bound the time, the beam narrows once gates times qubits pass this. CompactQNN at n = 5 is just below it.
_FULL_WIDTH_WORK = 7000
_STARTS = 8


class Route(NamedTuple):
    """A layout, and the moves that run a circuit from it.

    Attributes:
        layout: The physical qubit of each of the circuit's qubits, and then of the ancillas.
        qubits: For each qubit index that the moves use, its position in ``layout``.
        couplers: For each coupler index that the moves use, its two physical qubits.
        log: The step and the move of each event.
    """

    layout: list[int]
    qubits: list[int]
    couplers: list[list[int]]
    log: list[list[int]]


@lru_cache(maxsize=32)
def plan_route(*question: Any) -> Route:
    """The result of :func:`_search` for these arguments, from memory or from the disk if it is there."""
    return Route(*remembered(question, lambda: _search(*question)))


def _search(
    steps: tuple[RoutingStep, ...],
    device: Device,
    fixed: tuple[int, ...],
    zeroed: bool,
    level: int,
    seed: int,
) -> Route:
    """The best route found. The circuit's first qubits start on the physical qubits in ``fixed``."""
    rng = np.random.default_rng(seed)
    active = sorted({qubit for step in steps if step.cost for qubit in step.qubits})
    anchors = [fixed[qubit] for qubit in active if qubit < len(fixed)]
    free = active[len(anchors) :]
    gates = sum(step.cost for step in steps)
    errors = patches.usable_errors(device, anchors, fixed, len(free))
    if fixed:
        members = patches.patch_around(errors, anchors, fixed, len(free))
    else:
        # Routing roughly doubles the gates.
        members = patches.best_patch(device, errors, len(active), 2 * gates, rng)

    layout = _first_layout(device, fixed, free, members)
    qubits = [layout.index(member) for member in members]
    bystanders = sorted({qubit for step in steps for qubit in step.qubits}.difference(qubits))
    qubits += bystanders
    labels = {qubit: label for label, qubit in enumerate(qubits)}
    agenda, patch = (
        pack(steps, labels, len(qubits)),
        patches.build_patch(device, errors, members, len(bystanders)),
    )

    starts = _starts(agenda, patch, [labels[qubit] for qubit in free], rng)
    width = max(_WIDTHS[0], int(_WIDTHS[level] * min(1, _FULL_WIDTH_WORK / (gates * len(qubits))) ** 0.7))
    search = BeamSearch(
        agenda, patch, width=width, zeroed=zeroed, tick_price=patches.tick_price(device, members)
    )
    start, log = search.run(starts)
    for qubit in free:
        layout[qubit] = members[start[labels[qubit]]]
    couplers = [[members[a], members[b]] for a, b in patch.couplers]
    return Route(layout, qubits, couplers, log.tolist())


def _first_layout(
    device: Device, fixed: Sequence[int], free: Sequence[int], members: Sequence[int]
) -> list[int]:
    """Put the free qubits in the patch, and those with no gate to route where the readout is best."""
    placed = dict(enumerate(fixed))
    placed.update(zip(free, (member for member in members if member not in fixed), strict=False))
    working = device.island()
    others = set(range(device.size)).difference(placed.values())
    spare = iter(sorted(others, key=lambda qubit: (qubit not in working, device.readout[qubit], qubit)))
    return [placed[qubit] if qubit in placed else next(spare) for qubit in range(device.size)]


def _starts(agenda: Agenda, patch: Patch, free: Sequence[int], rng: np.random.Generator) -> list[Integers]:
    size = len(patch.degree)
    starts = [np.arange(size) for _ in range(_STARTS if free else 1)]
    weights = np.exp(-np.arange(len(agenda.cost))[: 6 * size] / (2 * size)) * (agenda.cost[: 6 * size] > 0)
    for sites in starts if free else ():
        sites[free] = rng.permutation(free)
        anneal_start(agenda, patch, sites, np.array(free), weights, rng.random((150 * len(free), 3)))
    return starts
