"""A turn on the full basis: ``a[b] <- cos(t_b) a[b] - i sin(t_b) a[b ^ flips]``.

That is RX, RXX and their kin under any controls, and a phase where ``flips`` is 0. The angle depends on the
basis state b, so one pass does all gates that flip the same qubits and read only a few others. It is in the
lane of b, and in the pass's slot for what the row of b reads at the ``selectors``.

A flip, which is X under any controls, has ``a[b] <- cos(t_b)^2 a[b] + sin(t_b)^2 a[b ^ flips]``. Each gate
adds a quarter turn to ``t_b``, so the two amplitudes change places if an odd number of gates act on them.

Rows that miss ``mask`` and ``value`` are skipped. If the turn joins two rows, the mask admits one.
"""

from qiskit_qap.simulator.kernels.amplitudes import (
    add_gradient,
    feed,
    next_within,
    run_phase,
    run_rx,
    run_turn,
)
from qiskit_qap.simulator.kernels.records import FLIP, Backward, Pass
from qiskit_qap.simulator.kernels.vectors import (
    LANES,
    Array,
    Vec,
    count_ones,
    exchange_lanes,
    inline,
    kernel,
    lanes_above,
    load,
    splat,
    store,
)


@inline
def _packed(number: int, mask: int) -> int:
    """The bits of ``number`` under ``mask``, moved together."""
    packed, bit = 0, 1
    while number & mask:
        packed += bit * (number & mask & -mask > 0)
        mask, bit = mask & mask - 1, 2 * bit
    return packed


@inline
def _run_counted(
    step: Pass, cosines: Array, sines: Array, state: Array, back: Backward | None, row: int
) -> None:
    """The slots' angles rise evenly with the count, so the first two can take all gradients."""
    plain = weighted = splat(state, 0.0)
    for _ in range(1 << count_ones(step.block)):
        count = count_ones(row & step.selectors)
        slot = step.first_slot + count
        gradient = run_phase(state, back, row, load(cosines, slot), load(sines, slot))
        plain, weighted, row = plain + gradient, weighted + gradient * count, next_within(row, step.block)
    add_gradient(back, step.first_slot, plain - weighted)
    add_gradient(back, step.first_slot + 1, weighted)


@inline
def _mix(state: Array, k: int, free: int, flips: int, stays: Vec, moves: Vec, lanes: int) -> None:
    """In the lanes where ``moves`` is 1, exchange each vector's number with its partner's."""
    for _ in range(1 << count_ones(free)):
        x, y = load(state, k), exchange_lanes(load(state, k ^ flips), lanes)
        store(state, k, stays * x + moves * y)
        if flips:
            store(state, k ^ flips, exchange_lanes(stays * y + moves * x, lanes))
        k = next_within(k, free)


@inline
def _flip(state: Array, k: int, free: int, flips: int, stays: Vec, moves: Vec, lanes: int) -> None:
    """Flip the vectors whose numbers differ from k in the ``free`` bits alone, with their partners."""
    if not lanes and not lanes_above(stays, 0.5):
        for _ in range(1 << count_ones(free)):
            x, y = load(state, k), load(state, k ^ flips)
            store(state, k, y)
            store(state, k ^ flips, x)
            k = next_within(k, free)
    elif flips or lanes & lanes - 1:
        _mix(state, k, free, flips, stays, moves, lanes)
    # Written as a constant, a lane's mask compiles to one shuffle, which saves a third of the pass's time.
    elif lanes == 1:
        _mix(state, k, free, 0, stays, moves, 1)
    elif lanes == 2:
        _mix(state, k, free, 0, stays, moves, 2)
    elif lanes == 4:
        _mix(state, k, free, 0, stays, moves, 4)
    else:
        _mix(state, k, free, 0, stays, moves, 8)


@inline
def _run(
    step: Pass, cosines: Array, sines: Array, state: Array, back: Backward | None, row: int, lanes: int
) -> None:
    rows, varied = step.flips // LANES, step.block & step.selectors
    free = step.block & ~step.selectors & ~step.mask
    packed, packed_varied = _packed(row, step.selectors), _packed(varied, step.selectors)
    for _ in range(1 << count_ones(varied)):
        slot = step.first_slot + packed
        cos, sin, gradient = load(cosines, slot), load(sines, slot), splat(state, 0.0)
        if step.kind != FLIP:
            for _ in range(1 << count_ones(free)):
                if rows:
                    gradient += run_rx(state, back, row, row ^ rows, cos, sin, lanes)
                else:
                    gradient += run_turn(state, back, 2 * row, 2 * row + 1, cos, sin, lanes)
                row = next_within(row, free)
            add_gradient(back, slot, gradient)
        elif lanes_above(sin, 0.5):
            _flip(state, 2 * row, 2 * free + step.imaginary, 2 * rows, cos, sin, lanes)
            if back is not None:
                _flip(back.adjoint, 2 * row, 2 * free + step.imaginary, 2 * rows, cos, sin, lanes)
        row, packed = next_within(row, varied), next_within(packed, packed_varied)


@kernel
def run(step: Pass, cosines: Array, sines: Array, state: Array, back: Backward | None, row: int) -> None:
    if (row ^ step.value) & step.mask & ~step.block:
        return
    if step.counted:
        _run_counted(step, cosines, sines, state, back, row)
    elif step.flips % LANES:
        _run(step, cosines, sines, state, back, row | step.value, step.flips % LANES)
    else:
        _run(step, cosines, sines, state, back, row | step.value, 0)


@kernel
def feed_tangent(step: Pass, rates: Array, state: Array, tangent: Array) -> None:
    row, (rows, lanes) = step.value, divmod(step.flips, LANES)
    free = len(state) // 2 - 1 & ~step.selectors & ~step.mask
    for packed in range(1 << count_ones(step.selectors)):
        rate = load(rates, step.first_slot + (count_ones(packed) if step.counted else packed))
        for _ in range(1 << count_ones(free)):
            feed(tangent, row, rate, state, row ^ rows, lanes)
            if rows:
                feed(tangent, row ^ rows, exchange_lanes(rate, lanes), state, row, lanes)
            row = next_within(row, free)
        row = next_within(row, step.selectors)
