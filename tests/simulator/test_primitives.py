"""The two primitives, against Qiskit's reference ones and inside Qiskit's own programs."""

import copy
import pickle

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, QAOAAnsatz, qaoa_ansatz, real_amplitudes
from qiskit.circuit.random import random_circuit
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit.quantum_info import PauliList, SparseObservable, SparsePauliOp, Statevector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from scipy.optimize import minimize

from qiskit_qap import MatchingQNN, QapEstimator, QapEstimatorGradient, QapSampler
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime import get_backend
from qiskit_qap.simulator import Simulator
from tests.simulator.circuits import matching_layers, random_mixer, random_values

# Qiskit's own matrix of a PauliEvolutionGate warns.
pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")

SHAPES = [
    ((), ()),
    ((3,), ()),
    ((), (4,)),
    ((18,), (18,)),
    ((3, 1), (2,)),
    ((2,), (3, 1)),
    ((2, 1, 3), (2, 1)),
]


def parameterised(seed):
    if seed % 2:
        return random_mixer(seed)
    circuit = random_circuit(2 + seed % 5, 4, max_operands=2, seed=seed)
    for k, parameter in enumerate(ParameterVector("p", 3)):
        (circuit.rx, circuit.ry, circuit.rz)[k](parameter, k % circuit.num_qubits)
    return circuit.compose(random_circuit(circuit.num_qubits, 2, seed=seed + 1))


def estimate(estimator, *pub):
    return estimator.run([pub]).result()[0].data.evs


@pytest.mark.parametrize("seed", range(2 * len(SHAPES)))
def test_the_estimator_agrees_with_the_reference(seed):
    circuit, rng = parameterised(seed), np.random.default_rng(seed)
    of_values, of_observables = SHAPES[seed % len(SHAPES)]
    observables = np.empty(of_observables, dtype=object)
    for index in np.ndindex(of_observables):
        z, x = rng.random((2, 30, circuit.num_qubits)) < 0.3
        x[:25] = False
        observables[index] = SparsePauliOp(PauliList.from_symplectic(z, x), rng.normal(size=30))
    pub = circuit, observables.tolist(), rng.normal(size=(*of_values, circuit.num_parameters))
    ours, theirs = (each.run([pub]).result()[0] for each in (QapEstimator(), StatevectorEstimator()))
    assert ours.data.shape == theirs.data.shape == ours.data.evs.shape and ours.metadata == theirs.metadata
    np.testing.assert_allclose(ours.data.evs, theirs.data.evs, atol=1e-9)
    np.testing.assert_array_equal(ours.data.stds, theirs.data.stds)


@pytest.mark.parametrize("seed", range(len(SHAPES)))
def test_the_sampler_agrees_with_the_reference(seed):
    circuit, rng, shots = parameterised(seed), np.random.default_rng(seed), 4000
    values = rng.normal(size=(*SHAPES[seed][0], circuit.num_parameters))
    measured, read = circuit.copy(), rng.permutation(min(circuit.num_qubits, 5))[:3].tolist()
    measured.add_register(first := ClassicalRegister(11, "first"), second := ClassicalRegister(1, "second"))
    measured.measure(read, [first[9], first[0], first[4]][: len(read)])
    measured.measure(read[0], second[0])
    ours = QapSampler(seed=seed).run([(measured, values)], shots=shots).result()[0]
    theirs = StatevectorSampler().run([(measured, values, 1)]).result()[0]
    assert ours.data.shape == theirs.data.shape and list(ours.data) == list(theirs.data)
    assert ours.data.first.num_bits == 11 and ours.metadata["shots"] == ours.data.first.num_shots == shots
    last = tuple(size - 1 for size in ours.data.shape)
    bits = ours.data.first[last].to_bool_array(order="little")
    assert bits.sum() == bits[:, [9, 0, 4]].sum()
    np.testing.assert_array_equal(ours.data.second[last].to_bool_array()[:, 0], bits[:, 9])
    expected = shots * Statevector(circuit.assign_parameters(values[last])).probabilities(read)
    counts = np.bincount(bits[:, [9, 0, 4]] @ [1, 2, 4], minlength=len(expected))
    assert np.all(np.abs(counts - expected) <= 5 * np.sqrt(expected) + 1e-6)


def test_a_seed_repeats_a_job_and_its_rows_and_pubs_are_independent():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a"), 0)
    circuit.measure_all()
    sampler, pubs = QapSampler(seed=1), [(circuit, [[1.5], [1.5]])] * 2
    first, again = ([each.data.meas.array for each in sampler.run(pubs).result()] for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(np.reshape(first, (4, 1024)), axis=0)) == 4


def test_the_pretrained_model_runs_at_49_qubits():
    model, (problem,) = MatchingQNN.pretrained(), random_problems("matching", 7, 1, seed=0)
    circuit, marginals = model.bind(problem), model.on(None).marginals([problem])[0].T.ravel()
    observables = [SparseObservable.from_sparse_list([("1", [qubit], 1)], 49) for qubit in range(49)]
    np.testing.assert_allclose(estimate(QapEstimator(), circuit, observables), marginals, atol=1e-4)
    circuit.measure_all()
    bits = QapSampler(seed=0).run([circuit], shots=4000).result()[0].data.meas.to_bool_array(order="little")
    np.testing.assert_allclose(bits.mean(axis=0), marginals, atol=0.04)


def test_a_circuit_compiled_for_a_large_device_runs_on_its_active_qubits():
    circuit = real_amplitudes(4, reps=1)
    values, observable = random_values(circuit, 2), SparsePauliOp(["ZXIZ", "YYII"], [1.0, 0.5])
    compiled = transpile(circuit, get_backend("fake_boston"), optimization_level=1, seed_transpiler=0)
    idle = max(set(range(156)) - set(compiled.layout.final_index_layout()))
    on_idle = SparsePauliOp.from_sparse_list([("Z", [idle], 2), ("X", [idle], 3)], 156)
    found = estimate(QapEstimator(), compiled, observable.apply_layout(compiled.layout) + on_idle, values)
    np.testing.assert_allclose(found, estimate(StatevectorEstimator(), circuit, observable, values) + 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("build", [QAOAAnsatz, qaoa_ansatz])
def test_qaoa_on_the_ising_form_has_the_energies_of_the_reference(build):
    operator, _ = random_problems("flow-distance", 3, 1, seed=0)[0].to_ising()
    circuit, estimator = build(operator, reps=2), QapEstimator()
    values = random_values(circuit, 2) / np.abs(operator.coeffs).max()
    expected = estimate(StatevectorEstimator(), circuit, operator, values)
    np.testing.assert_allclose(estimate(estimator, circuit, operator, values), expected, rtol=1e-9)
    tuned = minimize(
        lambda x: estimate(estimator, circuit, operator, x),
        values[0],
        method="COBYLA",
        options={"maxiter": 30},
    )
    assert tuned.fun < expected[0]


def test_the_networks_of_qiskit_machine_learning_take_both():
    circuit = matching_layers(2)
    inputs, weights = circuit.parameters[:-8], circuit.parameters[-8:]
    x, w = random_values(circuit, 2)[:, :-8], random_values(circuit, 1, seed=1)[0, -8:]
    shared = {"circuit": circuit, "input_params": inputs, "weight_params": weights}
    observables = [SparsePauliOp("ZIIZ"), SparsePauliOp(["IIIY", "XIIX"], [0.5, 2.0])]
    options = {"observables": observables, "default_precision": 0, "input_gradients": True, **shared}
    reference = EstimatorQNN(estimator=StatevectorEstimator(), **options)
    shifted = EstimatorQNN(estimator=QapEstimator(), **options)
    swept = EstimatorQNN(estimator=QapEstimator(), gradient=QapEstimatorGradient(), **options)
    np.testing.assert_allclose(shifted.forward(x, w), reference.forward(x, w), atol=1e-10)
    for ours, theirs in zip(swept.backward(x, w), shifted.backward(x, w), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    swept.input_gradients = False
    np.testing.assert_allclose(swept.backward(x, w)[1], theirs, atol=1e-9)
    sampled = SamplerQNN(sampler=QapSampler(default_shots=20_000, seed=0), **shared)
    expected = [Statevector(circuit.assign_parameters([*row, *w])).probabilities() for row in x]
    np.testing.assert_allclose(sampled.forward(x, w), expected, atol=0.015)
    assert sampled.backward(x[:1], w)[1].shape == (1, 16, 8)


def test_a_circuit_that_was_changed_in_place_is_read_again():
    inner, estimator, operator = QuantumCircuit(1), QapEstimator(), SparsePauliOp("Y", 0.1)
    circuit = QuantumCircuit(1)
    circuit.append(inner.to_gate(), [0])
    circuit.append(PauliEvolutionGate(operator, 1.0), [0])
    circuit.ry(0.0, 0)

    def replace_angle():
        circuit.data[2] = circuit.data[2].replace(params=[1e-9])

    def scale_operator():
        circuit.data[1].operation.operator.coeffs[0] = 0.2

    changes = [lambda: None, replace_angle, lambda: circuit.ry(0.3, 0), scale_operator]
    changes.append(lambda: circuit.data[0].operation.definition.ry(0.5, 0))
    for change, angle in zip(changes, np.cumsum([0.2, 1e-9, 0.3, 0.2, 0.5]), strict=True):
        change()
        assert estimate(estimator, circuit, "X") == pytest.approx(np.sin(angle), abs=1e-12)
    assert estimate(pickle.loads(pickle.dumps(estimator)), circuit, "X") == pytest.approx(np.sin(angle))


def test_a_precision_adds_noise_of_that_size():
    data = QapEstimator(seed=0).run([(QuantumCircuit(1), ["Z"] * 400)], precision=0.1).result()[0].data
    assert data.evs.std() == pytest.approx(0.1, rel=0.15) and (data.stds == 0.1).all()


def test_what_cannot_run_is_named():
    circuit = QuantumCircuit(1, 1)
    circuit.measure(0, 0)
    with pytest.raises(ValueError, match="no measurements"):
        estimate(QapEstimator(), circuit, "Z")
    circuit.x(0)
    with pytest.raises(ValueError, match="'x': it follows a measurement"):
        QapSampler().run([circuit])
    with pytest.warns(UserWarning, match="no classical register"):
        assert not QapSampler().run([QuantumCircuit(1)]).result()[0].data.keys()
    with pytest.raises(ValueError, match="no qubits"):
        QapSampler().run([QuantumCircuit(ClassicalRegister(1))])


def test_a_reset_runs_on_a_qubit_that_no_gate_has_changed():
    circuit = QuantumCircuit(3)
    circuit.reset(range(3))
    circuit.x(1)
    circuit.cz(1, 2)
    circuit.reset(2)
    measured = circuit.measure_all(inplace=False)
    assert QapSampler(seed=0).run([measured], shots=4).result()[0].data.meas.get_counts() == {"010": 4}
    assert estimate(QapEstimator(), circuit, "010") == pytest.approx(1)
    np.testing.assert_allclose(Simulator(circuit).marginals([[]]), [[0, 1, 0]])
    circuit.h(0)
    circuit.reset(0)
    with pytest.raises(ValueError, match="'reset': it is not unitary on a qubit that a gate has changed"):
        estimate(QapEstimator(), circuit, "010")


def test_a_used_simulator_with_expressions_can_be_pickled_and_copied():
    circuit, a = QuantumCircuit(1), Parameter("a")
    circuit.rx(a.sin() + abs(a), 0)
    simulator, angle = Simulator(circuit, precision="double"), np.sin(-2) + 2
    simulator.gradient([[-2]], [[1]], observables=["Z"])
    for twin in (pickle.loads(pickle.dumps(simulator)), copy.deepcopy(simulator)):
        assert twin.expectations([[-2]], ["Z"]) == pytest.approx(np.cos(angle))
        assert twin.gradient([[-2]], [[1]], observables=["Z"]) == pytest.approx(
            np.sin(angle) * (1 - np.cos(-2))
        )
