"""Arithmetic on rows of amplitudes, shared by both bases."""

from qiskit_qap.simulator.kernels.vectors import (
    Array,
    Vec,
    add_to,
    cos_sin,
    inline,
    kernel,
    load,
    splat,
    store,
)


@inline
def real_overlap(left: Array, right: Array, row: int) -> Vec:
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
    store(out, 2 * row, factor * load(state, 2 * row))
    store(out, 2 * row + 1, factor * load(state, 2 * row + 1))


@inline
def shift_phase(state: Array, row: int, cos: Vec, sin: Vec) -> None:
    """Multiply by ``cos - i sin``."""
    real, imaginary = load(state, 2 * row), load(state, 2 * row + 1)
    store(state, 2 * row, cos * real + sin * imaginary)
    store(state, 2 * row + 1, cos * imaginary - sin * real)


@inline
def feed(tangent: Array, row: int, rate: Vec, real: Vec, imaginary: Vec) -> None:
    """Add ``-i rate`` times an amplitude."""
    add_to(tangent, 2 * row, rate * imaginary)
    add_to(tangent, 2 * row + 1, -1.0 * rate * real)


@inline
def feed_from(tangent: Array, row: int, rate: Vec, state: Array, source: int) -> None:
    feed(tangent, row, rate, load(state, 2 * source), load(state, 2 * source + 1))


@inline
def _turn_pair(state: Array, real: int, imaginary: int, cos: Vec, sin: Vec) -> tuple[Vec, Vec]:
    """RX mixes one amplitude's real part with the other's imaginary part. It returns what they were."""
    a, b = load(state, real), load(state, imaginary)
    store(state, real, cos * a + sin * b)
    store(state, imaginary, cos * b - sin * a)
    return a, b


@inline
def rotate_x(state: Array, low: int, high: int, cos: Vec, sin: Vec) -> None:
    _turn_pair(state, 2 * low, 2 * high + 1, cos, sin)
    _turn_pair(state, 2 * high, 2 * low + 1, cos, sin)


@inline
def _undo_pair(state: Array, adjoint: Array, real: int, imaginary: int, cos: Vec, sin: Vec) -> Vec:
    x, y = _turn_pair(state, real, imaginary, cos, sin), _turn_pair(adjoint, real, imaginary, cos, sin)
    return y[0] * x[1] - y[1] * x[0]


@inline
def undo_rotate_x(state: Array, adjoint: Array, low: int, high: int, cos: Vec, sin: Vec) -> Vec:
    """Rotate both states, and return the slope."""
    slope = _undo_pair(state, adjoint, 2 * low, 2 * high + 1, cos, sin)
    return slope + _undo_pair(state, adjoint, 2 * high, 2 * low + 1, cos, sin)


@inline
def diagonal_operands(step: Array, angles: Array, rows: int) -> tuple[Array, Array]:
    factors = load(angles, step[4]), load(angles, step[5]), load(angles, step[6])
    return (step[1] * rows, step[2] * rows, step[3] * rows), factors


@inline
def diagonal_phase(tables: Array, offsets: Array, factors: Array, row: int) -> Vec:
    phase = factors[0] * load(tables, offsets[0] + row) + factors[1] * load(tables, offsets[1] + row)
    return phase + factors[2] * load(tables, offsets[2] + row)


@kernel
def apply_diagonal(step: Array, angles: Array, tables: Array, state: Array, start: int, stop: int) -> None:
    """Multiply by ``exp(-i phase)``, where the phase is a weighted sum of three tables."""
    offsets, factors = diagonal_operands(step, angles, len(state) // 2)
    for row in range(start, stop):
        cos, sin = cos_sin(diagonal_phase(tables, offsets, factors, row))
        shift_phase(state, row, cos, sin)


@kernel
def undo_diagonal(
    step: Array,
    angles: Array,
    tables: Array,
    state: Array,
    adjoint: Array,
    table_slopes: Array,
    slopes: Array,
    start: int,
    stop: int,
) -> None:
    """The tables get slopes too, unless ``table_slopes`` is empty."""
    offsets, factors = diagonal_operands(step, angles, len(state) // 2)
    if len(table_slopes):
        for row in range(start, stop):
            slope = 2.0 * overlap(adjoint, row, state, row)
            add_to(table_slopes, offsets[0] + row, slope * factors[0])
            add_to(table_slopes, offsets[1] + row, slope * factors[1])
            add_to(table_slopes, offsets[2] + row, slope * factors[2])
    first = second = third = splat(state, 0.0)
    for row in range(start, stop):
        slope = 2.0 * overlap(adjoint, row, state, row)
        first += slope * load(tables, offsets[0] + row)
        second += slope * load(tables, offsets[1] + row)
        third += slope * load(tables, offsets[2] + row)
        cos, sin = cos_sin(0.0 - diagonal_phase(tables, offsets, factors, row))
        shift_phase(state, row, cos, sin)
        shift_phase(adjoint, row, cos, sin)
    for k, slope in enumerate((first, second, third)):
        add_to(slopes, step[4 + k], slope)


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
                chance_ = real * real + imaginary * imaginary
                cumulative += chance_
                if chance_ > largest:
                    likeliest, largest = row * columns + column, chance_
                while shot < shots and thresholds[instance, shot] < cumulative:
                    drawn[instance, shot] = row * columns + column
                    shot += 1
        # Rounding may leave the total just short of 1.
        for rest in range(shot, shots):
            drawn[instance, rest] = likeliest
