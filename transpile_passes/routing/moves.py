"""The router's state, and the two kinds of move that change it.

A state says where each qubit is, which of its gates have run, and when each site is free again. With C
couplers, the move m is

    m < C:                          a SWAP on coupler m
    m = C + 6 * qubit + order:      the constraint layer's three-qubit rotation (a *vertex*) with this qubit
                                    in the middle, which leaves its three qubits in that one of six orders.

After each move, every two-qubit gate whose qubits are neighbours and ready runs. Running k gates on the
coupler (a, b) adds k * price[a, b] to the state's price, and sets both clocks to
max(clock[a], clock[b]) + k * ticks[a, b].
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qiskit_qap.support.jit import jit
from transpile_passes.routing.agenda import Agenda, Integers
from transpile_passes.routing.outline import SWAP_COST
from transpile_passes.synthesis.flags import LINES

State = Integers

# The router's kernels are inlined, since passing their dozen arrays would take longer than their work.
inner_kernel = jit(forceinline=True, error_model="numpy")

# A state is one array, so that copying it is one loop. Its rows are:
#   SITE[qubit]      the site that holds the qubit
#   HOLDER[site]     the qubit on the site
#   SLOT[qubit]      the slot in which the qubit last ran a gate
#   DONE[qubit]      a bit for each gate of that slot that has run
#   UNMERGED[qubit]  the bits of DONE whose gates no SWAP has merged with
#   CLOCK[site]      the time at which the site is free again
#   TAIL[qubit]      the time that the qubit is expected to need from then on
#   TOTALS           figures for the whole route
SITE, HOLDER, SLOT, DONE, UNMERGED, CLOCK, TAIL, TOTALS = range(8)
# The entries of a state's row TOTALS are:
#   HEAD      the first step that has not run
#   SPENT     the two-qubit gates so far
#   PROGRESS  the two-qubit gates so far that belong to the circuit, and not to SWAPs
#   PAID      the summed price of all gates
#   LOGGED    the length of the route's log
HEAD, SPENT, PROGRESS, PAID, LOGGED = range(5)

# A row of a route's log holds a step and a move. For a SWAP the step is the gate that it merges with, or else
# one of these kinds, which say whether its qubits are still in the state 0.
PLAIN, FIRST_ZERO, SECOND_ZERO, BOTH_ZERO = -1, -2, -3, -4
LOG_STEP, LOG_MOVE = range(2)
NO_MOVE = -1

ORDERS = np.array(list(LINES))
# For each order of a vertex's outputs, where its CZ gates act: 0 for the first two qubits of the line, 1 for
# the last two, and -1 as padding.
_GATES = np.array(
    [([int(w[2]) for w in recipe.split() if w[:2] == "cz"] + [-1])[:8] for recipe in LINES.values()]
)
# The price of a gate on an average coupler.
GATE_PRICE = 256


class Patch(NamedTuple):
    """The connected part of a device that a circuit runs on. Its qubits are called sites."""

    couplers: Integers  # [coupler, end]
    degree: Integers  # [site]
    neighbours: Integers  # [site, k]
    links: Integers  # [site, k]: the coupler to that neighbour
    distance: Integers  # [site, site]
    price: Integers  # [site, site]: the price of one gate on their coupler
    ticks: Integers  # [site, site]: the time of that gate


@inner_kernel
def unsigned(value: int) -> int:
    """The same index, in a form that LLVM knows is not negative. Numba then omits the code for wrapping."""
    return value & 0xFFFF_FFFF


@inner_kernel
def open_slot(agenda: Agenda, state: State, qubit: int) -> int:
    """The slot of the qubit's next gate."""
    slot = unsigned(state[SLOT, qubit])
    return slot + (state[DONE, qubit] == agenda.full[slot])


@inner_kernel
def is_done(agenda: Agenda, state: State, step: int) -> bool:
    qubit, slot = unsigned(agenda.qubits[step, 0]), agenda.slots[step, 0]
    reached = state[SLOT, qubit]
    return (reached > slot) | ((reached == slot) & (state[DONE, qubit] & agenda.bits[step, 0] != 0))


@inner_kernel
def is_ready(agenda: Agenda, state: State, step: int) -> bool:
    for operand in range(3):
        qubit = agenda.qubits[step, operand]
        if qubit >= 0 and open_slot(agenda, state, qubit) != agenda.slots[step, operand]:
            return False
    return not is_done(agenda, state, step)


@inner_kernel
def ready_gate(agenda: Agenda, state: State, qubit: int, other: int) -> int:
    """The two-qubit gate that could run now if these qubits were neighbours, or -1."""
    step = agenda.partner[open_slot(agenda, state, qubit), other]
    return step if step >= 0 and is_ready(agenda, state, step) else -1


@inner_kernel
def swap_kind(agenda: Agenda, state: State, first: int, second: int, zeroed: bool) -> tuple[int, int]:
    """The cheapest way to swap two qubits, and its cost."""
    # A gate that has run can still be put off until now, if all that ran since commutes with it.
    step = agenda.partner[state[SLOT, first], second]
    if step >= 0 and step == agenda.partner[state[SLOT, second], first]:
        unmerged = state[UNMERGED, agenda.qubits[step, 0]] & agenda.bits[step, 0]
        if unmerged and agenda.swap_cost[step] < SWAP_COST:
            return step, agenda.swap_cost[step]
    first_zero, second_zero = zeroed and state[DONE, first] == 0, zeroed and state[DONE, second] == 0
    if first_zero and second_zero:
        # Swapping two zeros takes no gate. It counts as one, since the beam advances by the gates spent.
        return BOTH_ZERO, 1
    if first_zero or second_zero:
        return (FIRST_ZERO if first_zero else SECOND_ZERO), 2
    return PLAIN, SWAP_COST


@inner_kernel
def vertex_ends(agenda: Agenda, step: int, middle: int) -> tuple[int, int]:
    a, b, c = agenda.qubits[step, 0], agenda.qubits[step, 1], agenda.qubits[step, 2]
    return (b if a == middle else a), (b if c == middle else c)


@inner_kernel
def excess(patch: Patch, a: int, b: int, c: int) -> int:
    """The SWAPs that would make neighbours of two sites, or a line of three. For two, ``c`` is ``b``."""
    ab, ac, bc = patch.distance[a, b], patch.distance[a, c], patch.distance[b, c]
    return ab + ac + bc - max(ab, ac, bc) - 2 + (b == c)


@inner_kernel
def step_sites(agenda: Agenda, sites: Integers, step: int) -> tuple[int, int, int]:
    a, b, c = agenda.qubits[step, 0], agenda.qubits[step, 1], agenda.qubits[step, 2]
    return (
        unsigned(sites[unsigned(a)]),
        unsigned(sites[unsigned(b)]),
        unsigned(sites[unsigned(c if c >= 0 else b)]),
    )


@inner_kernel
def _log(state: State, log: Integers, step: int, move: int) -> None:
    if len(log):
        log[state[TOTALS, LOGGED], LOG_STEP], log[state[TOTALS, LOGGED], LOG_MOVE] = step, move
    state[TOTALS, LOGGED] += 1


@inner_kernel
def update_tail(agenda: Agenda, state: State, qubit: int) -> None:
    """Estimate the time that the qubit still needs, if it takes the rest of its slot in order of urgency."""
    slot = open_slot(agenda, state, qubit)
    done = state[DONE, qubit] if slot == state[SLOT, qubit] else 0
    busy = tail = 0
    for bit in range(agenda.members.shape[1]):
        step = agenda.members[slot, bit]
        if step < 0:
            break
        if done >> bit & 1 == 0:
            busy += agenda.span[step]
            tail = max(tail, busy + agenda.after[step])
    state[TAIL, qubit] = tail


@inner_kernel
def _complete(agenda: Agenda, state: State, step: int) -> None:
    for operand in range(3):
        qubit = agenda.qubits[step, operand]
        if qubit >= 0:
            if state[SLOT, qubit] != agenda.slots[step, operand]:
                state[SLOT, qubit] += 1
                state[DONE, qubit] = state[UNMERGED, qubit] = 0
            state[DONE, qubit] |= agenda.bits[step, operand]
            state[UNMERGED, qubit] |= agenda.bits[step, operand]
            update_tail(agenda, state, qubit)
    state[TOTALS, PROGRESS] += agenda.cost[step]


@inner_kernel
def _pay(patch: Patch, state: State, here: int, there: int, gates: int, timed: int) -> None:
    """Count ``gates`` on a coupler, and the time of ``timed`` gates."""
    state[TOTALS, SPENT] += gates
    state[TOTALS, PAID] += gates * patch.price[here, there]
    if timed:
        end = max(state[CLOCK, here], state[CLOCK, there]) + timed * patch.ticks[here, there]
        state[CLOCK, here] = state[CLOCK, there] = end


@inner_kernel
def _put(state: State, qubit: int, site: int) -> None:
    state[SITE, qubit], state[HOLDER, site] = site, qubit


@inner_kernel
def _next_gate(agenda: Agenda, patch: Patch, state: State, qubit: int) -> int:
    step = agenda.lone[open_slot(agenda, state, qubit)]
    if step >= 0:
        return step if agenda.cost[step] == 0 and is_ready(agenda, state, step) else -1
    site = unsigned(state[SITE, qubit])
    for k in range(patch.degree[site]):
        step = ready_gate(agenda, state, qubit, unsigned(state[HOLDER, unsigned(patch.neighbours[site, k])]))
        if step >= 0:
            break
    return step


@inner_kernel
def run_gates(agenda: Agenda, patch: Patch, state: State, woken: Integers, count: int, log: Integers) -> None:
    """Run all two-qubit gates that can run, starting from the first ``count`` qubits in ``woken``."""
    while count:
        qubit = unsigned(woken[count - 1])
        step = _next_gate(agenda, patch, state, qubit)
        if step < 0:
            count -= 1
            continue
        other = agenda.qubits[step, 0] + agenda.qubits[step, 1] - qubit
        _complete(agenda, state, step)
        _pay(patch, state, state[SITE, qubit], state[SITE, other], agenda.cost[step], agenda.cost[step])
        _log(state, log, step, NO_MOVE)
        woken[count] = other
        count += 1
    while state[TOTALS, HEAD] < len(agenda.cost) and is_done(agenda, state, state[TOTALS, HEAD]):
        state[TOTALS, HEAD] += 1


@inner_kernel
def _run_vertex(agenda: Agenda, patch: Patch, state: State, move: int, line: Integers, log: Integers) -> None:
    middle, order = divmod(move - len(patch.couplers), len(ORDERS))
    step = agenda.lone[open_slot(agenda, state, middle)]
    left, right = vertex_ends(agenda, step, middle)
    line[0], line[1], line[2] = left, middle, right
    sites = (state[SITE, left], state[SITE, middle], state[SITE, right])
    for k in range(3):
        _put(state, line[ORDERS[order, k]], sites[k])
    _complete(agenda, state, step)
    for k in range(_GATES.shape[1]):
        end = _GATES[order, k]
        if end >= 0:
            _pay(patch, state, sites[end], sites[end + 1], 1, 1)
    _log(state, log, step, move)


@inner_kernel
def make_move(
    agenda: Agenda,
    patch: Patch,
    state: State,
    move: int,
    zeroed: bool,
    woken: Integers,
    log: Integers,
) -> None:
    """Change ``state`` in place. ``woken`` is scratch space, and ``log`` may be empty."""
    if move < len(patch.couplers):
        here, there = unsigned(patch.couplers[move, 0]), unsigned(patch.couplers[move, 1])
        first, second = unsigned(state[HOLDER, here]), unsigned(state[HOLDER, there])
        kind, cost = swap_kind(agenda, state, first, second, zeroed)
        timed = 0 if kind == BOTH_ZERO else cost
        if kind >= 0:
            state[UNMERGED, agenda.qubits[kind, 0]] &= ~agenda.bits[kind, 0]
            # If either qubit has done anything since the merged gate, that gate's time is needed again.
            timed += agenda.cost[kind] * (state[CLOCK, here] != state[CLOCK, there])
        _put(state, first, there)
        _put(state, second, here)
        _pay(patch, state, here, there, cost, timed)
        _log(state, log, kind, move)
        woken[0], woken[1] = first, second
        count = 2
    else:
        _run_vertex(agenda, patch, state, move, woken, log)
        count = 3
    run_gates(agenda, patch, state, woken, count, log)
