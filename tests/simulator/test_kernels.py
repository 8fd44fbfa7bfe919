"""Each vector kernel against the formula that its module states, worked out with dense matrices."""

from functools import reduce

import numpy as np
import pytest

from qiskit_qap.simulator.kernels import amplitudes, full_sweeps, full_tables, reachable_sweeps, records
from qiskit_qap.simulator.kernels.records import Backward, Pass, as_records
from qiskit_qap.simulator.kernels.vectors import LANES, PIECES

pytestmark = pytest.mark.usefixtures("vector_width")

WIDTH, SIZE = 8, 256
STATES = np.arange(SIZE)
BITS = STATES[:, None] >> np.arange(WIDTH) & 1
RNG = np.random.default_rng(0)
ANGLES, RATES = np.append(0, RNG.uniform(-2, 2, 5)), np.append(0, RNG.normal(size=5))
TABLES = RNG.normal(size=(2, SIZE))
STATE, ADJOINT = RNG.normal(size=(2, SIZE, 2)) @ [1, 1j] / 16
FORM = np.triu(RNG.integers(6, size=(WIDTH, WIDTH)))
MEMBERS = np.array([[own.sum(), *np.argsort(-own, kind="stable")] for own in BITS], dtype=np.uint8)


def on(qubit, matrix):
    return reduce(np.kron, [np.eye(SIZE >> qubit + 1), matrix, np.eye(1 << qubit)])


def where(mask, value):
    return np.diag(STATES & mask == value)


def ry(qubits, angles):
    return {k: on(qubit, [[0, -0.5j], [0.5j, 0]]) for qubit, k in zip(qubits, angles, strict=True)}


def rx(target, mask, value):
    step = Pass(records.RX, (2,), target=target, mask=mask, value=value)
    return step, {2: where(mask, value) @ on(target, [[0, 0.5], [0.5, 0]])}


def flip(target, mask, value):
    return Pass(records.FLIP, target=target, mask=mask, value=value), {}


COUNTS = np.diag(np.bitwise_count(STATES & 0b10110101))
DIAGONAL = {1: np.diag(TABLES[1]), 3: np.diag(TABLES[0])}
# Each pass, and the generator by which it changes with each of its angles.
PASSES = {
    "RY on lanes": (Pass(records.RY_ON_LANES, (1, 2, 3, 4)), ry(range(4), (1, 2, 3, 4))),
    "RY on rows": (Pass(records.RY_ON_ROWS, (3, 1, 2), target=7), ry((5, 6, 7), (3, 1, 2))),
    "RY in rounds": (Pass(records.RY_ON_ROWS, (3, 1, 2), target=6, rounds=PIECES), ry((4, 5, 6), (3, 1, 2))),
    "RY summed": (
        Pass(records.RY_ON_ROWS, (5, 5, 5), target=6, summed=1),
        {5: sum(ry((4, 5, 6), range(3)).values())},
    ),
    "RZ layer": (
        Pass(records.RZ_LAYER, (1, 2), mask=0b10110101),
        {1: ANGLES[2] * COUNTS, 2: ANGLES[1] * COUNTS},
    ),
    **{
        f"RX on {target}": rx(target, 0b10001000 >> (target == 3), 0b10000000 >> (target == 3))
        for target in range(6)
    },
    "phase": (Pass(records.PHASE, (4,), mask=0b100110, value=0b100010), {4: where(0b100110, 0b100010)}),
    **{f"flip of {target}": flip(target, 0b1000100, 0b100) for target in (0, 3, 5)},
    "diagonal": (Pass(records.DIAGONAL, (1, 3), (1, 0), reached=SIZE), DIAGONAL),
    "repeated": (Pass(records.REPEATED, (1, 3), (1, 0)), DIAGONAL),
}


def unitary(step, generators):
    if step.kind == records.FLIP:
        return np.eye(SIZE)[STATES ^ (STATES & step.mask == step.value) << step.target]
    # An RZ layer's angle is the product of its two, so both generators hold all of it.
    exponent = sum(ANGLES[k] * each for k, each in generators.items()) / (1 + (step.kind == records.RZ_LAYER))
    energies, vectors = np.linalg.eigh(exponent)
    return vectors * np.exp(-1j * energies) @ vectors.conj().T


def gradients_of(generators):
    return [2 * np.vdot(ADJOINT, generators.get(k, 0 * COUNTS) @ STATE).imag for k in range(1, len(ANGLES))]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, atol=2e-5, rtol=0)


def in_lanes(numbers, lanes=(LANES,), dtype=np.float32):
    """The same number in every lane of a row."""
    return np.multiply.outer(numbers, np.ones(lanes)).astype(dtype)


def packed(state):
    return (
        np.stack([state.real, state.imag])
        .reshape(2, -1, LANES)
        .swapaxes(0, 1)
        .astype("f4")
        .reshape(-1, LANES)
    )


def unpacked(vectors):
    return (vectors[::2] + 1j * vectors[1::2]).ravel()


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_on_the_full_basis_forward_backward_and_in_forward_mode(name):
    step, generators = PASSES[name]
    passes, matrix = as_records([step._replace(stop_turn=15)]), unitary(step, generators)
    tables = TABLES.astype("f4").reshape(-1, LANES)
    numbers = full_sweeps.Numbers(in_lanes(ANGLES), tables, packed(STATE), in_lanes(np.zeros(18)))
    full_sweeps.fill_turns(passes, numbers)
    sweeps, whole = np.array([[0, 1]]), np.array([[0, SIZE // LANES]])

    state = packed(STATE)
    full_sweeps.run(passes, sweeps, whole, numbers, state, None)
    assert_close(unpacked(state), matrix @ STATE)

    state, back = packed(STATE), Backward(packed(ADJOINT), tables[:0], np.zeros((len(ANGLES), LANES)))
    full_sweeps.run(passes, sweeps, whole, numbers, state, back)
    assert_close([unpacked(state), unpacked(back.adjoint)], [STATE, ADJOINT] @ matrix.conj())
    if step.kind == records.REPEATED:
        return
    assert_close(back.gradients[1:].sum(axis=1), gradients_of(generators))

    state, tangent = packed(STATE), packed(ADJOINT)
    full_sweeps.feed_tangent(passes, sweeps, whole, numbers, in_lanes(RATES), state, tangent)
    fed = sum(-1j * RATES[k] * each @ matrix @ STATE for k, each in generators.items())
    assert_close(unpacked(tangent), matrix @ ADJOINT + fed)


@pytest.mark.parametrize("lanes", [(), (LANES,)])
@pytest.mark.parametrize("name", ["RX on 2", "phase", "diagonal"])
def test_a_pass_on_listed_states_forward_and_backward(name, lanes):
    step, generators = PASSES[name]
    matrix, rows = unitary(step, generators), STATES[STATES & step.mask == step.value]
    if step.kind == records.RX:
        rows = rows[rows >> step.target & 1 == 0, None] + [0, 1 << step.target]
    ranges = np.array([[0, 1]]), np.array([0, SIZE]), np.array([[0, rows.size]])
    schedule = reachable_sweeps.Schedule(as_records([step]), *ranges, rows.astype(np.uint32).ravel())
    numbers = in_lanes(ANGLES, lanes), in_lanes(TABLES.ravel(), lanes)

    state = in_lanes(STATE.view(float), lanes)
    reachable_sweeps.run(schedule, *numbers, state, None)
    assert_close(state, in_lanes((matrix @ STATE).view(float), lanes))

    state = in_lanes(STATE.view(float), lanes)
    back = Backward(in_lanes(ADJOINT.view(float), lanes), 0 * numbers[1], in_lanes(0 * ANGLES, lanes, float))
    reachable_sweeps.run(schedule, *numbers, state, back)
    assert_close([state, back.adjoint], in_lanes(([STATE, ADJOINT] @ matrix.conj()).view(float), lanes))
    assert_close(back.gradients[1:], in_lanes(gradients_of(generators), lanes))
    by_entry = np.outer(ANGLES[[3, 1]], 2 * (ADJOINT.conj() * STATE).imag) * (step.kind == records.DIAGONAL)
    assert_close(back.table_gradients, in_lanes(by_entry.ravel(), lanes))


# table = TERMS @ angles, and its transpose takes the table's gradients to the angles'.
TERMS = np.einsum("bu,bv,uvk->bk", BITS, BITS, np.triu(np.ones((WIDTH, WIDTH)))[..., None] * np.eye(6)[FORM])
WEIGHTS = RNG.normal(size=WIDTH)


def test_functions_of_the_bits_on_the_full_basis():
    table, gradients = in_lanes(np.zeros(SIZE // LANES)), np.zeros((len(ANGLES), LANES))
    full_tables.fill_table(FORM, in_lanes(ANGLES), table)
    assert_close(table.ravel(), TERMS @ ANGLES)
    full_tables.unfill_table(FORM, TABLES[0].astype("f4").reshape(-1, LANES), gradients)
    np.testing.assert_allclose(gradients.sum(axis=1), TABLES[0] @ TERMS, rtol=1e-4)
    marginals, adjoint = np.zeros((WIDTH, LANES)), packed(ADJOINT)
    full_tables.fill_marginals(packed(STATE), adjoint, marginals)
    assert_close(marginals.sum(axis=1), (STATE.conj() * ADJOINT).real @ BITS)
    full_tables.observe(in_lanes(WEIGHTS, dtype=float), packed(STATE), adjoint)
    assert_close(unpacked(adjoint), BITS @ WEIGHTS * STATE)


@pytest.mark.parametrize("lanes", [(), (LANES,)])
def test_functions_of_the_bits_on_listed_states(lanes):
    table, gradients = in_lanes(np.zeros(SIZE), lanes), in_lanes(0 * ANGLES, lanes, float)
    reachable_sweeps.fill_table(FORM, True, MEMBERS, in_lanes(ANGLES, lanes), table)
    assert_close(table, in_lanes(TERMS @ ANGLES, lanes))
    reachable_sweeps.unfill_table(FORM, True, MEMBERS, in_lanes(TABLES[0], lanes), gradients)
    np.testing.assert_allclose(gradients, in_lanes(TABLES[0] @ TERMS, lanes), rtol=1e-4)
    state, marginals = in_lanes(STATE.view(float), lanes), in_lanes(0 * WEIGHTS, lanes, float)
    reachable_sweeps.add_marginals(MEMBERS, state, marginals)
    assert_close(marginals, in_lanes(np.abs(STATE) ** 2 @ BITS, lanes))
    reachable_sweeps.observe(MEMBERS, in_lanes(WEIGHTS, lanes), state, adjoint := 0 * state)
    assert_close(adjoint, in_lanes((BITS @ WEIGHTS * STATE).view(float), lanes))


def test_shots_are_drawn_where_the_cumulative_probability_passes_each_threshold():
    state, thresholds = STATE / np.linalg.norm(STATE), np.append(np.linspace(0, 0.999, 50), 1.1)
    drawn = np.empty((1, len(thresholds)), dtype=np.intp)
    amplitudes.draw(state.view(float).reshape(1, -1, LANES, 2), thresholds[None], drawn)
    expected = np.searchsorted(np.cumsum(np.abs(state) ** 2), thresholds[:-1])
    assert drawn[0].tolist() == [*expected, np.abs(state).argmax()]
