"""The basis of reachable states, and the whole state, against ``Statevector``."""

import tracemalloc
from math import factorial

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector, library
from qiskit.quantum_info import SparsePauliOp, Statevector, random_pauli_list

from qiskit_qap.circuits import ConstraintGate
from qiskit_qap.simulator import Simulator, memory
from qiskit_qap.simulator.exact.lowering import lower
from qiskit_qap.simulator.exact.state_count import least_reached
from tests.oracles import central_differences
from tests.simulator.circuits import (
    exchange_ansatz,
    matching_layers,
    mixed_gates,
    paper_layers,
    random_mixer,
    random_values,
    xy_ansatz,
)
from tests.transpile_passes.gates import disguised, library_gates, standard_gates

# Qiskit's own matrix of a PauliEvolutionGate warns.
pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")


def whole_state(simulator, values):
    states = simulator.states()
    vector = np.zeros(2 ** states.shape[1], dtype=complex)
    vector[states @ (1 << np.arange(states.shape[1]))] = simulator.statevector([values])[0]
    return vector


def assert_exact(circuit, basis=None):
    values = random_values(circuit, 1)[0]
    simulator = Simulator(circuit, precision="double")
    expected = Statevector(circuit.assign_parameters(values)).data
    np.testing.assert_allclose(whole_state(simulator, values), expected, atol=1e-9)
    assert basis in (None, simulator.basis)
    return simulator


@pytest.mark.parametrize("seed", range(20))
def test_random_mixers_give_the_state_of_qiskit(seed):
    circuit = random_mixer(seed)
    assert_exact(circuit, "reachable")
    dense = QuantumCircuit(circuit.num_qubits)
    dense.h(dense.qubits)
    assert_exact(dense.compose(circuit), "full")


@pytest.mark.parametrize("seed", range(5))
def test_every_output_and_its_gradient_follow_statevector(seed):
    circuit, rng = random_mixer(100 + seed), np.random.default_rng(seed)
    width, values = circuit.num_qubits, random_values(circuit, 18, seed)
    prefixes = np.arange(16)[:, None] >> np.arange(4) & 1
    observables = [SparsePauliOp(random_pauli_list(width, 9, seed=seed, phase=False), rng.normal(size=9))]
    observables += [
        SparsePauliOp.from_sparse_list([(pair, [0, 1], 1), ("Z", [2], 2)], width) for pair in ("XX", "XY")
    ]

    def outputs(row):
        state = Statevector(circuit.assign_parameters(row))
        marginals = [state.probabilities([qubit])[1] for qubit in range(width)]
        return (
            marginals,
            state.probabilities(range(4)),
            [state.expectation_value(each).real for each in observables],
        )

    simulator = Simulator(circuit, precision="double")
    calls = (
        (simulator.marginals, {}),
        (simulator.probabilities, {"outcomes": prefixes}),
        (simulator.expectations, {"observables": observables}),
    )
    for (call, options), expected in zip(calls, outputs(values[17]), strict=True):
        np.testing.assert_allclose(call(values, **options)[17], expected, atol=1e-10)
        upstream = rng.normal(size=(18, len(expected)))
        gradients = central_differences(lambda row: call([row], **options)[0] @ upstream[17], values[17])  # noqa: B023
        np.testing.assert_allclose(simulator.gradient(values, upstream, **options)[17], gradients, atol=1e-6)
        single = Simulator(circuit).gradient(values, upstream, **options)
        np.testing.assert_allclose(single[17], gradients, atol=5e-4)


@pytest.mark.parametrize(
    "build", [lambda: paper_layers(2), lambda: matching_layers(3, True), lambda: mixed_gates(11)]
)
def test_layers_and_their_inverses_keep_the_global_phase(build):
    circuit = build()
    basis = assert_exact(circuit).basis
    assert_exact(circuit.compose(circuit.inverse()), basis)


def test_every_gate_keeps_its_global_phase_also_under_controls():
    rng = np.random.default_rng(0)
    gates = standard_gates(rng) + library_gates(rng)
    for gate in gates + [disguised(gate, rng) for gate in gates]:
        circuit = QuantumCircuit(gate.num_qubits + 2)
        circuit.ry(1.0, range(0, circuit.num_qubits, 2))
        circuit.rxx(0.7, 0, 1)
        circuit.append(gate, rng.permutation(circuit.num_qubits)[: gate.num_qubits].tolist())
        assert_exact(circuit)


def test_a_controlled_layer_is_exact():
    circuit = QuantumCircuit(5)
    circuit.h(circuit.qubits)
    for layers in (paper_layers(2), matching_layers(2)):
        for instruction in layers.assign_parameters(random_values(layers, 1)[0]).data:
            circuit.append(instruction.operation.control(1, ctrl_state=0, annotated=True), [2, 0, 1, 3, 4])
    assert_exact(circuit)


def test_a_start_by_x_gates_stays_among_the_matchings():
    def build(n):
        circuit = QuantumCircuit(n * n)
        circuit.x([(n + 1) * item for item in range(n)])
        circuit.append(ConstraintGate(n, 0.5), circuit.qubits)
        return circuit

    assert_exact(build(3), "matchings")
    simulator = Simulator(build(6))
    assert simulator.amplitudes == 13_327
    assert simulator.marginals([[]])[0, 0] == pytest.approx(np.cos(0.25) ** 2, abs=1e-6)


def w_state(n, how):
    circuit, amplitudes = QuantumCircuit(n), np.isin(np.arange(2**n), 2 ** np.arange(n)) / np.sqrt(n)
    if how != "cascade":
        getattr(circuit, how)(amplitudes * np.exp(1j * np.arange(2**n)))
        return circuit
    circuit.x(0)
    for qubit in range(n - 1):
        circuit.cry(2 * np.arccos((n - qubit) ** -0.5), qubit, qubit + 1)
        circuit.cx(qubit + 1, qubit)
    return circuit


@pytest.mark.parametrize("how", ["cascade", "prepare_state", "initialize"])
def test_a_w_state_and_an_exact_xy_ring_reach_one_state_for_each_choice(how):
    n, (beta,) = 4, ParameterVector("beta", 1)
    terms = [
        (pair, [n * i + a, n * i + (a + 1) % n], 1)
        for i in range(2)
        for a in range(n)
        for pair in ("XX", "YY")
    ]
    circuit = w_state(n, how).tensor(w_state(n, how))
    circuit.rzz(0.4, 0, 5)
    circuit.append(
        library.PauliEvolutionGate(SparsePauliOp.from_sparse_list(terms, 2 * n), beta), circuit.qubits
    )
    assert assert_exact(circuit).amplitudes == n**2


@pytest.mark.parametrize(("build", "n", "count"), [(xy_ansatz, 6, 6**6), (exchange_ansatz, 7, factorial(7))])
def test_wide_mixers_reach_exactly_their_feasible_states(build, n, count):
    circuit = build(n, blocks=5)
    simulator, values = Simulator(circuit), random_values(circuit, 5) / 4
    assert simulator.amplitudes == count
    assert (simulator.states().reshape(-1, n, n).sum(axis=1) == 1).all()
    marginals = simulator.marginals(values)
    np.testing.assert_allclose(simulator.probabilities(values) @ simulator.states(), marginals, atol=1e-5)
    upstream = np.random.default_rng(0).normal(size=marginals.shape)
    alone = simulator.gradient(values[:1], upstream[:1])
    np.testing.assert_allclose(alone, simulator.gradient(values, upstream)[:1], atol=1e-4)
    assert count / 8 < least_reached(lower(circuit, circuit.parameters), count) <= count


def test_qubits_beyond_one_word_behave_like_the_first():
    small = random_mixer(3)
    wires = np.random.default_rng(0).permutation(300)[: small.num_qubits].tolist()
    wide, values = QuantumCircuit(300).compose(small, wires), random_values(small, 2)
    np.testing.assert_allclose(
        Simulator(wide).marginals(values)[:, wires], Simulator(small).marginals(values), atol=1e-6
    )
    observable = SparsePauliOp.from_sparse_list([("XYZ", [0, 1, 2], 1), ("ZZ", [3, 4], 1)], small.num_qubits)
    np.testing.assert_allclose(
        Simulator(wide).expectations(values, [observable.apply_layout(wires, 300)]),
        Simulator(small).expectations(values, [observable]),
        atol=1e-6,
    )


@pytest.mark.parametrize("build", [xy_ansatz, exchange_ansatz])
def test_a_basis_too_large_for_memory_is_refused_before_it_is_built(build, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**32)
    circuit = build(12, blocks=7, costs=False)
    Simulator(build(3, blocks=1, costs=False))
    tracemalloc.start()
    with pytest.raises(MemoryError, match=r"or more states that these 144 qubits reach needs .* 4 GiB is"):
        Simulator(circuit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26


def test_bad_observables_are_refused():
    simulator = Simulator(QuantumCircuit(2))
    for observable, message in (("Z", "has 1 qubits"), (SparsePauliOp("ZZ", 1j), "Hermitian")):
        with pytest.raises(ValueError, match=message):
            simulator.expectations([[]], [observable])
