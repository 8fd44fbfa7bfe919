"""Arithmetic on rows of amplitudes, which the full and the reachable basis share.

- A phase: ``a <- exp(-i t) a``.
- RX on a pair: ``(a, b) <- (a cos(t/2) - i b sin(t/2), b cos(t/2) - i a sin(t/2))``.
- A diagonal: ``a[row] <- exp(-i sum_k t_k table_k[row]) a[row]``, over three tables.
"""

from qiskit_qap.simulator.kernels.records import TABLES_PER_DIAGONAL, Backward, Pass
from qiskit_qap.simulator.kernels.vectors import (
    Array,
    Vec,
    add_to,
    cos_sin,
    exchange_lanes,
    inline,
    kernel,
    load,
    splat,
    store,
)


@inline
def real_overlap(left: Array, right: Array, row: int) -> Vec:
    """The real part of ``conj(left[row]) * right[row]``."""
    return load(left, 2 * row) * load(right, 2 * row) + load(left, 2 * row + 1) * load(right, 2 * row + 1)


@inline
def probability(state: Array, row: int) -> Vec:
    return real_overlap(state, state, row)


@inline
def overlap(adjoint: Array, left: int, state: Array, right: int) -> Vec:
    """The imaginary part of ``conj(adjoint[left]) * state[right]``."""
    forward = load(adjoint, 2 * left) * load(state, 2 * right + 1)
    return forward - load(adjoint, 2 * left + 1) * load(state, 2 * right)


@inline
def scale(state: Array, row: int, factor: Vec, out: Array) -> None:
    """``out[row] = factor * state[row]``, for a real factor."""
    store(out, 2 * row, factor * load(state, 2 * row))
    store(out, 2 * row + 1, factor * load(state, 2 * row + 1))


@inline
def _turn(state: Array, first: int, second: int, cos: Vec, sin: Vec, lanes: int) -> tuple[Vec, Vec]:
    """Multiply ``state[first] + i state[second]`` by ``cos - i sin``, and return those two as they were.

    The lanes of the second are exchanged by the mask ``lanes`` while this lasts.
    """
    real, imaginary = load(state, first), exchange_lanes(load(state, second), lanes)
    store(state, first, cos * real + sin * imaginary)
    store(state, second, exchange_lanes(cos * imaginary - sin * real, lanes))
    return real, imaginary


@inline
def shift_phase(state: Array, row: int, cos: Vec, sin: Vec) -> None:
    """Multiply a row by ``cos - i sin``."""
    _turn(state, 2 * row, 2 * row + 1, cos, sin, 0)


@inline
def run_turn(
    state: Array, back: Backward | None, first: int, second: int, cos: Vec, sin: Vec, lanes: int
) -> Vec:
    """Turn two vectors, or turn them back in both states and return ``Im conj(adjoint) state``."""
    if back is None:
        _turn(state, first, second, cos, sin, lanes)
        return splat(state, 0.0)
    x = _turn(state, first, second, cos, -1.0 * sin, lanes)
    y = _turn(back.adjoint, first, second, cos, -1.0 * sin, lanes)
    return y[0] * x[1] - y[1] * x[0]


@inline
def run_phase(state: Array, back: Backward | None, row: int, cos: Vec, sin: Vec) -> Vec:
    """A phase on one row, for the cosine and sine of t. Backward, it returns half of the gradient by t."""
    return run_turn(state, back, 2 * row, 2 * row + 1, cos, sin, 0)


@inline
def run_rx(state: Array, back: Backward | None, low: int, high: int, cos: Vec, sin: Vec, lanes: int) -> Vec:
    """RX on two rows, for the cosine and sine of t/2. Backward, it returns the gradient by t.

    RX turns each row's real part with the other's imaginary part, as a phase turns a row's own two parts.
    """
    gradient = run_turn(state, back, 2 * low, 2 * high + 1, cos, sin, lanes)
    return gradient - run_turn(state, back, 2 * low + 1, 2 * high, cos, -1.0 * sin, lanes)


@inline
def next_within(number: int, free: int) -> int:
    """Count up in the ``free`` bits alone. After the last number comes the first again."""
    return number & ~free | (number | ~free) + 1 & free


@inline
def add_gradient(back: Backward | None, angle: int, gradient: Vec) -> None:
    if back is not None:
        add_to(back.gradients, angle, gradient)


@inline
def feed(tangent: Array, row: int, rate: Vec, state: Array, source: int, lanes: int) -> None:
    """``tangent[row] += -i rate state[source]``, with the source's lanes exchanged by the mask ``lanes``."""
    add_to(tangent, 2 * row, rate * exchange_lanes(load(state, 2 * source + 1), lanes))
    add_to(tangent, 2 * row + 1, -1.0 * rate * exchange_lanes(load(state, 2 * source), lanes))


@inline
def diagonal_terms(step: Pass, angles: Array, rows: int) -> tuple[Array, Array]:
    """Where a diagonal's three tables of so many rows begin, and their three angles."""
    tables, own = step.tables, step.angles
    factors = load(angles, own[0]), load(angles, own[1]), load(angles, own[2])
    return (tables[0] * rows, tables[1] * rows, tables[2] * rows), factors


@inline
def diagonal_phase(tables: Array, offsets: Array, factors: Array, row: int) -> Vec:
    phase = factors[0] * load(tables, offsets[0] + row) + factors[1] * load(tables, offsets[1] + row)
    return phase + factors[2] * load(tables, offsets[2] + row)


@kernel
def run_diagonal(
    step: Pass,
    angles: Array,
    tables: Array,
    state: Array,
    back: Backward | None,
    start: int,
    stop: int,
    scale: Vec,
) -> None:
    """Its gradients are multiplied by ``scale``."""
    offsets, factors = diagonal_terms(step, angles, len(state) // 2)
    if back is not None:
        for row in range(start, stop if len(back.table_gradients) else start):
            gradient = 2.0 * overlap(back.adjoint, row, state, row) * scale
            for k in range(TABLES_PER_DIAGONAL):
                add_to(back.table_gradients, offsets[k] + row, gradient * factors[k])
    first = second = third = splat(state, 0.0)
    for row in range(start, stop):
        cos, sin = cos_sin(diagonal_phase(tables, offsets, factors, row))
        gradient = run_phase(state, back, row, cos, sin)
        first += gradient * load(tables, offsets[0] + row)
        second += gradient * load(tables, offsets[1] + row)
        third += gradient * load(tables, offsets[2] + row)
    for k, gradient in enumerate((first, second, third)):
        add_gradient(back, step.angles[k], 2.0 * gradient * scale)


@kernel
def draw(amplitudes: Array, thresholds: Array, drawn: Array) -> None:
    """Find the basis states at which the cumulative probability passes the ascending ``thresholds``.

    ``amplitudes`` is ``[instance, row, column, real or imaginary]``.
    """
    _, rows, columns, _ = amplitudes.shape
    shots = thresholds.shape[1]
    for instance in range(len(thresholds)):
        shot, cumulative, likeliest, largest = 0, 0.0, 0, 0.0
        for row in range(rows):
            for column in range(columns):
                real, imaginary = amplitudes[instance, row, column, 0], amplitudes[instance, row, column, 1]
                weight = real * real + imaginary * imaginary
                cumulative += weight
                if weight > largest:
                    likeliest, largest = row * columns + column, weight
                while shot < shots and thresholds[instance, shot] < cumulative:
                    drawn[instance, shot] = row * columns + column
                    shot += 1
        # Rounding may leave the sum of all probabilities just short of the last thresholds.
        for rest in range(shot, shots):
            drawn[instance, rest] = likeliest
