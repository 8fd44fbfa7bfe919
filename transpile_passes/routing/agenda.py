"""A circuit's steps as arrays for the kernels, the most urgent first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transpile_passes.routing.outline import RoutingStep

Integers = NDArray[np.int64]

# The time of a gate on an average coupler.
TICKS = 20
# What a gate is expected to take with its share of SWAPs.
_ROUTED_TICKS = 27
# How much more the time that must follow a step counts for its urgency than the time that must precede it.
_DEADLINE_WEIGHT = 4


class Agenda(NamedTuple):
    """The steps in order of urgency, with the slots of all qubits numbered through."""

    source: Integers  # [step]: its position in the outline
    qubits: Integers  # [step, operand], padded with -1
    slots: Integers  # [step, operand]
    bits: Integers  # [step, operand]: the step's bit in that slot
    cost: Integers  # [step]
    swap_cost: Integers  # [step]
    span: Integers  # [step]: the time that it is expected to take
    after: Integers  # [step]: the time that is expected from its end to the circuit's
    first_slot: Integers  # [qubit]
    full: Integers  # [slot]: all its bits, or -1 in the empty slot that ends each qubit
    members: Integers  # [slot, bit]: its steps, by falling ``after``, padded with -1
    lone: Integers  # [slot]: its step, if that is a vertex or part of a barrier, or else -1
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
    """The time that the slots on one ``side`` of each step take. Those must come first in ``steps``."""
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
