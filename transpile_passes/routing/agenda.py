"""A circuit's gates as arrays for the router's kernels, the most urgent first.

A *step* is one gate to route, and a *slot* is a run of gates that commute on one qubit: see ``outline``.
Steps are sorted by ``before - 4 (span + after)``, where ``span`` is the time that a step is expected to take,
and ``before`` and ``after`` are the times of the longest chains of gates that must precede and follow it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transpile_passes.routing.outline import RoutingStep

Integers = NDArray[np.int64]

# Time is counted in whole ticks. A two-qubit gate on an average coupler takes this many.
TICKS = 20
# The ticks that a gate is expected to take once its share of the SWAPs is added.
_ROUTED_TICKS = 27
# In a step's urgency, the time that must follow it weighs this much more than the time that must precede it.
_DEADLINE_WEIGHT = 4


class Agenda(NamedTuple):
    """The steps in order of urgency, with one numbering for the slots of all qubits."""

    source: Integers  # [step]: its position in the outline
    qubits: Integers  # [step, operand], padded with -1
    slots: Integers  # [step, operand]
    bits: Integers  # [step, operand]: the step's bit in that slot
    cost: Integers  # [step]: its two-qubit gates
    swap_cost: Integers  # [step]: the gates that a SWAP of the same pair adds when it merges with the step
    span: Integers  # [step]: the time that it is expected to take
    after: Integers  # [step]: the time that is expected from its end to the circuit's
    first_slot: Integers  # [qubit]
    full: Integers  # [slot]: the bits of all its steps, or -1 in the empty slot that follows a qubit's last
    members: Integers  # [slot, bit]: its steps, by falling ``after``, padded with -1
    lone: Integers  # [slot]: its only step, if that is a three-qubit gate or part of a barrier, or else -1
    partner: Integers  # [slot, other qubit]: the two-qubit gate between them, or -1


def pack(steps: Sequence[RoutingStep], labels: dict[int, int], width: int) -> Agenda:
    """The arrays for these steps, on ``width`` qubits renamed by ``labels``."""
    span = np.array([step.cost * _ROUTED_TICKS for step in steps], np.int64)
    before, after = _lead_times(steps, -1), _lead_times(steps[::-1], 1)[::-1]
    source = np.argsort(before - _DEADLINE_WEIGHT * (after + span), kind="stable")
    steps, span, after = [steps[row] for row in source], span[source], after[source]

    qubits = np.full((len(steps), 3), -1, np.int64)
    slots = np.zeros((len(steps), 3), np.int64)
    for row, step in enumerate(steps):
        qubits[row, : len(step.qubits)] = [labels[qubit] for qubit in step.qubits]
        slots[row, : len(step.qubits)] = step.slots
    counts = np.ones(width, np.int64)
    np.maximum.at(counts, qubits[qubits >= 0], slots[qubits >= 0] + 2)
    first_slot = np.cumsum(counts) - counts
    slots += first_slot[qubits]

    bits = np.zeros((len(steps), 3), np.int64)
    full = np.zeros(counts.sum(), np.int64)
    members = np.full((counts.sum(), np.bincount(slots[qubits >= 0]).max()), -1, np.int64)
    lone = np.full(counts.sum(), -1, np.int64)
    partner = np.full((counts.sum(), width), -1, np.int64)
    for row in np.argsort(-after, kind="stable"):
        step = steps[row]
        for operand, slot in enumerate(slots[row, : len(step.qubits)]):
            members[slot, int(full[slot]).bit_length()] = row
            bits[row, operand] = full[slot] + 1
            full[slot] |= bits[row, operand]
            if len(step.qubits) == 2 and step.cost:
                partner[slot, qubits[row, 1 - operand]] = row
            else:
                lone[slot] = row
    full[full == 0] = -1
    cost = np.array([step.cost for step in steps], np.int64)
    swap_cost = np.array([step.swap_cost for step in steps], np.int64)
    return Agenda(
        source, qubits, slots, bits, cost, swap_cost, span, after, first_slot, full, members, lone, partner
    )


def _lead_times(steps: Sequence[RoutingStep], side: int) -> Integers:
    """For each step, the time of the gates before it (``side`` -1) or after it (``side`` 1).

    ``steps`` must be in an order in which those gates come first.
    """
    members: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    ends: dict[tuple[int, int], int] = {}

    def end_of(slot: tuple[int, int]) -> int:
        # The gates of a slot commute, but its qubit takes them one at a time.
        if slot not in ends:
            ends[slot] = 0
            for lead, span in sorted(members[slot]):
                ends[slot] = max(ends[slot], lead) + span
        return ends[slot]

    leads = []
    for step in steps:
        places = list(zip(step.qubits, step.slots, strict=True))
        leads.append(max(end_of((qubit, slot + side)) for qubit, slot in places))
        for place in places:
            members[place].append((leads[-1], step.cost * _ROUTED_TICKS))
    return np.array(leads, np.int64)
