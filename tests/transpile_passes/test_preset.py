import io
import subprocess
import sys

import numpy as np
import pytest
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import Parameter
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Statevector
from qiskit.transpiler import (
    CouplingMap,
    QubitProperties,
    StagedPassManager,
    Target,
    generate_preset_pass_manager,
)
from qiskit.transpiler.exceptions import CircuitTooWideForTarget
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error

from qiskit_qap.models import MatchingQNN, QapQNN
from tests.transpile_passes.helpers import (
    BASIS,
    assert_runs_on,
    assert_same_distribution,
    assert_same_state,
    line,
    matching_circuit,
    measured,
    paper_circuit,
    random_device,
)
from transpile_passes.metrics import circuit_metrics
from transpile_passes.preset import generate_qap_pass_manager
from transpile_passes.synthesis.rotations import MCRXGate


def through_qpy(circuit):
    file = io.BytesIO()
    qpy.dump(circuit, file)
    file.seek(0)
    return qpy.load(file)[0]


@pytest.mark.parametrize(
    ("model", "n"), [(MatchingQNN(blocks=3), 3), (QapQNN(blocks=2), 3), (QapQNN(2, m=2), 2)]
)
def test_template_compiles_once_and_binds_many_times(model, n):
    template = model.circuit(n)
    manager = generate_qap_pass_manager(random_device(16, 1)[0], optimization_level=1)
    assert isinstance(manager, StagedPassManager)
    compiled = manager.run(measured(template))
    assert isinstance(compiled.global_phase, float)
    for numbers in np.random.default_rng(0).normal(size=(2, template.num_parameters)):
        values = dict(zip(template.parameters, numbers, strict=True))
        assert_same_distribution(compiled.assign_parameters(values), template.assign_parameters(values))


@pytest.mark.parametrize("circuit", [MatchingQNN(blocks=2).circuit(3), paper_circuit(3, blocks=1)])
def test_circuit_from_qpy_compiles_to_the_same_counts(circuit):
    manager = generate_qap_pass_manager(random_device(16, 1)[0], optimization_level=1)
    compiled = manager.run(measured(circuit))
    assert manager.run(through_qpy(measured(circuit))).count_ops() == compiled.count_ops()
    assert through_qpy(compiled).layout.final_index_layout() == compiled.layout.final_index_layout()


def test_mcrx_gate_keeps_its_open_controls_through_qpy():
    circuit, theta = QuantumCircuit(6), Parameter("theta")
    circuit.h(range(4))
    circuit.append(MCRXGate(theta, 4, ctrl_state=6), range(5))
    compiled = generate_qap_pass_manager(basis_gates=BASIS).run(through_qpy(circuit))
    assert compiled.count_ops()["cx"] == 14
    assert_same_state(compiled.assign_parameters([0.7]), circuit.assign_parameters([0.7]))


def test_a_list_of_circuits():
    circuits = [matching_circuit(2), paper_circuit(2)]
    results = generate_qap_pass_manager(line(8)).run(circuits, num_processes=1)
    for compiled, circuit in zip(results, circuits, strict=True):
        assert_same_state(compiled, circuit)


def test_scheduling_and_loose_constraints():
    circuit, target = matching_circuit(2), line(8)
    manager = generate_qap_pass_manager(basis_gates=BASIS, coupling_map=[[k, k + 1] for k in range(8)])
    assert_same_state(manager.run(circuit), circuit)
    assert_same_state(generate_qap_pass_manager(coupling_map=CouplingMap.from_ring(8)).run(circuit), circuit)
    scheduled = generate_qap_pass_manager(target, scheduling_method="alap").run(measured(circuit))
    assert circuit_metrics(scheduled, target).duration == pytest.approx(scheduled.estimate_duration(target))


@pytest.mark.parametrize("device", [line(8), Target.from_configuration(BASIS, num_qubits=8)])
def test_small_device_gives_both_widths(device):
    with pytest.raises(
        CircuitTooWideForTarget, match=r"^The circuit needs 9 qubits, and the device has 8\.$"
    ) as stop:
        generate_qap_pass_manager(device).run(matching_circuit(3))
    assert isinstance(stop.value, ValueError)


@pytest.mark.parametrize("options", [{"backend": "fake_boston"}, {"optimization_level": 4}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        generate_qap_pass_manager(**options)


def noise_on(instruction, qubits):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.01, qubits), instruction)
    return noise


@pytest.mark.parametrize(
    ("options", "qubits", "is_native"),
    [
        ({}, 9, True),
        ({"noise_model": noise_on("measure", 1)}, 9, True),
        ({"method": "density_matrix"}, 9, False),
        ({"method": "matrix_product_state"}, 9, False),
        ({"noise_model": noise_on("cx", 2)}, 15, False),
    ],
)
def test_aer_gets_flags_only_under_gate_noise(options, qubits, is_native):
    circuit = matching_circuit(3, blocks=2)
    compiled = generate_qap_pass_manager(AerSimulator(**options)).run(measured(circuit))
    assert (compiled.num_qubits, "mcrx" in compiled.count_ops()) == (qubits, is_native)
    assert_same_distribution(compiled, circuit)


def test_aer_binds_controlled_rotations_at_run_time():
    template = QapQNN(1, m=2).circuit(2)
    values = dict(zip(template.parameters, np.random.default_rng(0).normal(size=99), strict=False))
    compiled = generate_qap_pass_manager(AerSimulator()).run(template)
    compiled.save_probabilities()
    binds = [{parameter: [value] for parameter, value in values.items()}]
    found = AerSimulator().run(compiled, parameter_binds=binds).result().data()["probabilities"]
    np.testing.assert_allclose(
        found, Statevector(template.assign_parameters(values)).probabilities(), atol=1e-9
    )


def test_unrelated_circuit_compiles_as_in_qiskit():
    target, circuit = random_device(9, 2)[0], random_circuit(6, 5, seed=1, measure=True)
    compiled = generate_qap_pass_manager(target).run(circuit)
    assert compiled == generate_preset_pass_manager(target=target, seed_transpiler=0).run(circuit)
    assert_runs_on(compiled, target)


def test_plain_transpile_loads_only_the_entry_points():
    script = """
import sys
from qiskit import QuantumCircuit, transpile
transpile(QuantumCircuit(2), basis_gates=["u", "cx"], coupling_map=[[0, 1]])
print(*sorted(name for name in sys.modules if name.startswith(("transpile_passes", "numba", "qiskit_qap"))))
from transpile_passes.preset import generate_qap_pass_manager
generate_qap_pass_manager(basis_gates=["u", "cx"], coupling_map=[[0, 1], [1, 2]]).run(QuantumCircuit(2))
print("numba" in sys.modules)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.split() == ["transpile_passes", "transpile_passes.plugins", "False"]


def test_metrics_of_a_small_circuit():
    target, circuit = line(4), QuantumCircuit(4, 1)
    circuit.sx(0)
    circuit.cz(0, 1)
    circuit.cz(1, 2)
    circuit.barrier()
    circuit.measure(0, 0)
    errors = [target[name][qubits].error for name, qubits in [("cz", (0, 1)), ("cz", (1, 2)), ("sx", (0,))]]
    errors.append(target["measure"][0,].error)
    metrics = circuit_metrics(circuit, target)
    assert (metrics.qubits, metrics.two_qubit_gates, metrics.depth, metrics.two_qubit_depth) == (3, 2, 4, 2)
    assert metrics.duration == pytest.approx(2e-7)
    assert metrics.two_qubit_error == pytest.approx(sum(errors[:2]))
    assert metrics.fidelity == pytest.approx(np.prod(1 - np.array(errors)))


@pytest.mark.parametrize("scheduled", [False, True])
def test_fidelity_counts_the_waits_after_a_qubits_first_gate(scheduled):
    target, circuit = line(3), QuantumCircuit(3)
    circuit.cz(0, 1)
    if scheduled:
        circuit.delay(30, 2, unit="ns")
        circuit.delay(100, 0, unit="ns")
    circuit.sx(1)
    circuit.cz(1, 2)
    circuit.cz(0, 1)
    without = circuit_metrics(circuit, target).fidelity
    target.qubit_properties = [QubitProperties(t1=2e-5, t2=1e-5)] * 3
    # Only qubit 0 waits between its gates, for 100 ns.
    survival = (1 + np.exp(-1e-7 / 2e-5) + 2 * np.exp(-1e-7 / 1e-5)) / 4
    assert circuit_metrics(circuit, target).fidelity == pytest.approx(without * survival, rel=1e-4)
