"""Each vector kernel against the formula that its module states, worked out with dense matrices."""

from functools import reduce

import numpy as np
import pytest

from qiskit_qap.simulator.kernels import (
    amplitudes,
    full_sweeps,
    full_tables,
    paulis,
    reachable_sweeps,
    records,
)
from qiskit_qap.simulator.kernels.records import Backward, Pass, as_records
from qiskit_qap.simulator.kernels.vectors import LANES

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


def turn(flips, terms, **fields):
    """A term is a slot, an angle, and the bits that a basis state must have. Its lanes go into the slot."""
    generators = {}
    for _, k, mask, value in terms:
        own = where(mask, value) @ np.eye(SIZE)[STATES ^ flips]
        generators[k] = generators.get(k, 0) + (own + own.T if flips >= LANES else own)
    listed = [(slot, k, mask % LANES, value, 1) for slot, k, mask, value in terms]
    return Pass(records.TURN, flips=flips, **fields), listed, generators


HALVES = [(slot, k, 0, 0, 0.5) for slot, k in enumerate((3, 1, 2))]
COUNTS = np.diag(np.bitwise_count(STATES & 0b10110001))
DIAGONAL = {1: np.diag(TABLES[1]), 3: np.diag(TABLES[0])}
# Each pass, the terms of its slots, and the generator by which it changes with each of its angles.
PASSES = {
    "RY on lanes": (
        Pass(records.RY_ON_LANES),
        [(q, q + 1, 1 << q, one << q, one - 0.5) for q in range(4) for one in (0, 1)],
        ry(range(4), (1, 2, 3, 4)),
    ),
    "RY on rows": (Pass(records.RY_ON_ROWS, target=5), HALVES, ry((5, 6, 7), (3, 1, 2))),
    "RY in rounds": (Pass(records.RY_ON_ROWS, target=4, batched=1), HALVES, ry((4, 5, 6), (3, 1, 2))),
    "RY summed": (
        Pass(records.RY_ON_ROWS, target=4, summed=1),
        [(slot, 5, 0, 0, 0.5) for slot in range(3)],
        {5: sum(ry((4, 5, 6), range(3)).values())},
    ),
    "counted phases": (
        Pass(records.TURN, selectors=0b1011, counted=1),
        [term for count in range(4) for term in ((count, 2, 0, 0, count), (count, 2, 1, 1, 1))],
        {2: COUNTS},
    ),
    "phases": turn(
        0, [(0, 4, 0xD6, 0x82), (3, 1, 0xD0, 0xD0), (2, 1, 0xD1, 0xC1)], mask=8, value=8, selectors=5
    ),
    **{f"flip of {flips}": turn(flips, [(0, 2, 0x80, 0x80)], mask=8, value=8) for flips in (1, 6, 8, 15)},
    **{
        f"flip of {flips}": turn(flips, [(0, 2, 0x51, 0x01), (1, 3, 0x50, 0x10)], mask=4, selectors=1)
        for flips in (0x40, 0x50, 0x43, 0x6C)
    },
    "diagonal": (Pass(records.DIAGONAL, (1, 3), (1, 0), reached=SIZE), [], DIAGONAL),
    "repeated": (Pass(records.REPEATED, (1, 3), (1, 0)), [], DIAGONAL),
}
LISTED = {
    "RX": (
        Pass(records.RX, (2,), target=2, mask=0x88, value=0x80),
        {2: where(0x88, 0x80) @ on(2, [[0, 0.5], [0.5, 0]])},
    ),
    "phase": (Pass(records.PHASE, (4,), mask=0b100110, value=0b100010), {4: where(0b100110, 0b100010)}),
    "diagonal": PASSES["diagonal"][::2],
}


def unitary(generators):
    energies, vectors = np.linalg.eigh(sum(ANGLES[k] * each for k, each in generators.items()))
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


@pytest.mark.parametrize("flips", [1, 2, 4, 6, 8, 0x20, 0x40, 0x43, 0x68])
def test_a_flip_exchanges_the_amplitudes_on_which_an_odd_number_of_gates_act(flips):
    """One gate has no control, and the other reads the highest qubit."""
    pivot, odd = (1 << flips.bit_length() >> 1) // LANES, STATES < 0x80
    step = Pass(records.FLIP, flips=flips, mask=pivot, selectors=8, stop_slot=2, live=15, region=15, block=15)
    angles, passes = in_lanes([np.pi / 2, np.pi]), as_records([step])
    numbers = full_sweeps.Numbers(angles, angles[:0], angles[:0], 0 * angles, 0 * angles, in_lanes([0] * 3))
    full_sweeps.fill_turns(passes, numbers)
    state, back = packed(STATE), Backward(packed(ADJOINT), angles[:0], np.zeros(angles.shape))
    full_sweeps.run(passes, numbers, (0, 0, 1), state, back)
    assert_close(
        [unpacked(state), unpacked(back.adjoint)], np.stack([STATE, ADJOINT])[:, STATES ^ flips * odd]
    )
    full_sweeps.run(passes, numbers, (0, 0, 1), state, None)
    assert np.array_equal(state, packed(STATE))


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_on_the_full_basis_forward_backward_and_in_forward_mode(name):
    step, terms, generators = PASSES[name]
    first, slots = len(ANGLES), 1 + max((term[0] for term in terms), default=-1)
    passes = as_records(
        [step._replace(first_slot=first, stop_slot=first + slots, live=15, region=15, block=15)]
    )
    terms = np.array([(0, first + slot, *rest) for slot, *rest in terms], dtype=records.TERM)
    angles, rates = (in_lanes(np.append(each, np.zeros(slots))) for each in (ANGLES, RATES))
    for each in (angles, rates):
        full_sweeps.spread(terms, each)
    tables = TABLES.astype("f4").reshape(-1, LANES)
    numbers = full_sweeps.Numbers(angles, tables, packed(STATE), 0 * angles, 0 * angles, 0 * angles[:3])
    full_sweeps.fill_turns(passes, numbers)
    matrix, cosines, place = unitary(generators), numbers.scales[-1, 0], (0, 0, 1)

    state = packed(cosines * STATE)
    full_sweeps.run(passes, numbers, place, state, None)
    assert_close(unpacked(state), matrix @ STATE)

    state, back = packed(STATE), Backward(packed(ADJOINT), tables[:0], np.zeros(angles.shape))
    full_sweeps.run(passes, numbers, place, state, back)
    assert_close(
        [unpacked(cosines * state), unpacked(cosines * back.adjoint)], [STATE, ADJOINT] @ matrix.conj()
    )
    if step.kind == records.REPEATED:
        return
    full_sweeps.collect(terms, numbers.scales, back.gradients)
    assert_close(back.gradients[1:first].sum(axis=1), gradients_of(generators))

    state, tangent = packed(cosines * STATE), packed(cosines * ADJOINT)
    full_sweeps.feed_tangent(passes, numbers, place, rates, state, tangent)
    fed = sum(-1j * RATES[k] * each @ matrix @ STATE for k, each in generators.items())
    assert_close(unpacked(tangent), matrix @ ADJOINT + fed)


def test_terms_add_their_images_in_one_pass():
    terms, factors, weights = np.array([[0x53, 6], [0x1C, 1], [0, 9]]), RNG.normal(size=(6, LANES)), TABLES[0]
    state, out = packed(STATE).astype(float), packed(ADJOINT).astype(float)
    rows, lanes = np.divmod(positions := np.arange(state.size), LANES)
    image = weights.reshape(-1, LANES).repeat(2, axis=0).ravel() * state.ravel()
    for t, (flips, signs) in enumerate(terms):
        image += factors[2 * t + np.bitwise_count(rows & signs) % 2, lanes] * state.ravel()[positions ^ flips]
    found = paulis.apply_terms(terms, factors, weights.reshape(-1, LANES), state, np.array([0.5]), out)
    assert_close(found, image @ state.ravel())
    assert_close(out.ravel(), packed(ADJOINT).ravel() + 0.5 * image)


@pytest.mark.parametrize("lanes", [(), (LANES,)])
@pytest.mark.parametrize("name", LISTED)
def test_a_pass_on_listed_states_forward_and_backward(name, lanes):
    step, generators = LISTED[name]
    matrix, rows = unitary(generators), STATES[STATES & step.mask == step.value]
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
