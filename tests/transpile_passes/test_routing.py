import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import IfElseOp
from qiskit.circuit.library import CXGate, CZGate, ECRGate
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector
from qiskit.transpiler import CouplingMap, InvalidLayoutError, Layout, QubitProperties
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeBoston, FakeMiami

from qiskit_qap.circuits import ConstraintGate, CostGate
from tests.transpile_passes.helpers import (
    BASIS,
    assert_runs_on,
    assert_same_distribution,
    assert_same_state,
    device,
    line,
    matching_circuit,
    measured,
    paper_circuit,
    random_device,
    two_qubit_gates,
)
from transpile_passes.metrics import circuit_metrics
from transpile_passes.preset import generate_qap_pass_manager
from transpile_passes.routing import planning, route_cache
from transpile_passes.routing.planning import plan_route

SABRE = {"layout_method": "sabre", "routing_method": "sabre"}


def compile_for(target, circuit, *, ours=True, **options):
    """Compile, and check which router did it."""
    manager = generate_qap_pass_manager(target, **{"optimization_level": 1, **options})
    compiled = manager.run(circuit)
    assert bool(manager.property_set["qap_routed"]) == ours
    assert_runs_on(compiled, target)
    return compiled


def pairs_used(circuit):
    gates = [gate for gate in circuit.data if len(gate.qubits) == 2]
    return {frozenset(circuit.find_bit(qubit).index for qubit in gate.qubits) for gate in gates}


@pytest.mark.parametrize("build", [matching_circuit, paper_circuit])
@pytest.mark.parametrize(("seed", "gate"), list(enumerate([CZGate, ECRGate, CXGate, ECRGate])))
def test_random_devices_give_the_logical_distribution_and_spare_dead_couplers(build, seed, gate):
    target, dead = random_device(15 + 3 * seed, seed, gate=gate)
    circuit = build(3, seed=seed)
    compiled = compile_for(target, measured(circuit), seed_transpiler=seed, optimization_level=seed % 3)
    assert_same_distribution(compiled, circuit)
    assert not pairs_used(compiled) & dead
    assert circuit_metrics(compiled).qubits == (15 if build is matching_circuit else 10)


@pytest.mark.parametrize("level", range(4))
@pytest.mark.parametrize("build", [matching_circuit, paper_circuit])
def test_layout_says_where_the_state_ends(build, level):
    circuit = build(2, seed=level)
    assert_same_state(compile_for(random_device(11, level)[0], circuit, optimization_level=level), circuit)


def test_observables_follow_the_layout():
    circuit = matching_circuit(2)
    compiled = compile_for(line(9), circuit)
    observable = SparsePauliOp(["ZIIZ", "IXYI", "IIIY"], [1, 2, 3])
    found = Statevector(compiled).expectation_value(observable.apply_layout(compiled.layout))
    assert found == pytest.approx(Statevector(circuit).expectation_value(observable))


def test_flags_follow_the_data_in_the_layout():
    compiled = compile_for(line(10), measured(matching_circuit(2)), measure_flags=True)
    reads = {compiled.find_bit(g.clbits[0]).index: g.qubits[0] for g in compiled.get_instructions("measure")}
    places = compiled.layout.final_index_layout(filter_ancillas=False)[:8]
    assert [compiled.find_bit(reads[bit]).index for bit in range(8)] == places


@pytest.mark.parametrize("seed", range(12))
def test_layers_mixed_with_any_gates_and_barriers(seed):
    rng = np.random.default_rng(seed)
    circuit = QuantumCircuit(8, global_phase=0.3)
    for _ in range(2):
        circuit.compose(random_circuit(6, 3, seed=rng.integers(1000)), range(6), inplace=True)
        for _ in range(12):
            a, b = rng.choice(6, 2, replace=False).tolist()
            [circuit.cx, circuit.cz][rng.integers(2)](a, b)
            [circuit.rz, circuit.rx][rng.integers(2)](rng.normal(), a)
            circuit.rzz(rng.normal(), b, (b + 1) % 6)
        circuit.barrier(rng.choice(8, 4, replace=False).tolist())
        circuit.compose(paper_circuit(2, 1, seed), rng.choice(6, 4, replace=False), inplace=True)
        circuit.ry(0.4, 7)
    target = random_device(9, seed, rzz=seed % 3 == 0)[0]
    layout = rng.permutation(9)[:8].tolist() if seed % 2 else None
    compiled = compile_for(target, circuit, initial_layout=layout)
    assert compiled.count_ops()["barrier"] == 2
    assert_same_state(compiled, circuit)


def test_no_gate_crosses_a_barrier():
    circuit = matching_circuit(2, blocks=1)
    circuit.barrier(label="half")
    circuit.compose(matching_circuit(2, blocks=2, seed=1), inplace=True)
    compiled = compile_for(line(4), circuit)
    cut = [gate.name for gate in compiled.data].index("barrier")
    first_half = QuantumCircuit.from_instructions(compiled.data[:cut], qubits=compiled.qubits)
    places = [compiled.find_bit(qubit).index for qubit in compiled.data[cut].qubits]
    expected = Statevector(matching_circuit(2, blocks=1)).probabilities()
    np.testing.assert_allclose(Statevector(first_half).probabilities(places), expected, atol=1e-9)


def test_unitary_is_kept_if_qubits_may_start_anywhere():
    circuit = matching_circuit(2).compose(paper_circuit(2))
    compiled = compile_for(line(4), circuit, qubits_initially_zero=False)
    assert Operator.from_circuit(compiled) == Operator(circuit)


@pytest.mark.parametrize("form", [list, np.array, "layout", "dict"])
def test_initial_layout_names_only_the_data_qubits(form):
    circuit, places = matching_circuit(2), [9, 2, 5, 3]
    mapping = dict(zip(circuit.qubits, places, strict=True))
    layout = Layout(mapping) if form == "layout" else mapping if form == "dict" else form(places)
    compiled = compile_for(line(14), circuit, initial_layout=layout)
    assert compiled.layout.initial_index_layout(filter_ancillas=True) == places
    assert "qap_flag" in {register.name for register in compiled.layout.initial_layout.get_registers()}
    assert_same_state(compiled, circuit)


@pytest.mark.parametrize("layout", [[0, 1, 2], [0, 1, 2, 2]])
def test_bad_initial_layout_is_refused(layout):
    with pytest.raises(InvalidLayoutError):
        generate_qap_pass_manager(line(9), initial_layout=layout).run(matching_circuit(2))


@pytest.mark.parametrize("size", [9, 10, 14])
def test_device_too_narrow_for_flags(size):
    circuit = matching_circuit(3, blocks=2)
    compiled = compile_for(line(size), measured(circuit), measure_flags=True)
    assert compiled.num_clbits == 9
    assert_same_distribution(compiled, circuit)


def test_poor_couplers_are_used_only_if_the_circuit_needs_them():
    target = line(12)
    for pair in ((3, 4), (4, 3)):
        target["cz"][pair].error = 0.2
    poor = frozenset((3, 4))
    assert poor not in pairs_used(compile_for(target, matching_circuit(2)))
    assert poor in pairs_used(compile_for(target, paper_circuit(3, blocks=1)))


def test_sabre_takes_a_circuit_that_must_cross_a_dead_coupler():
    target = device([(0, 1), (2, 3)], dead=[(1, 2)])
    circuit = matching_circuit(2)
    assert_same_state(compile_for(target, circuit, ours=False), circuit)


def test_sabre_takes_control_flow():
    target = line(9)
    target.add_instruction(IfElseOp, name="if_else")
    circuit = QuantumCircuit(5, 5)
    circuit.append(ConstraintGate(2, np.pi), range(4))
    circuit.measure(range(4), range(4))
    with circuit.if_test((0, 1)):
        circuit.x(4)
    circuit.measure(4, 4)
    compiled = compile_for(target, circuit, ours=False)
    assert AerSimulator().run(compiled, shots=8).result().get_counts() == {"11001": 8}


def test_measurement_between_layers():
    circuit = QuantumCircuit(4, 5)
    circuit.append(ConstraintGate(2, np.pi), range(4))
    circuit.measure(0, 4)
    circuit.append(ConstraintGate(2, 0, w=np.pi, h=[1, 0, 0, 0]), range(4))
    circuit.measure(range(4), range(4))
    compiled = compile_for(line(8), circuit)
    assert AerSimulator().run(compiled, shots=8).result().get_counts() == {"11000": 8}


def test_complete_coupling_map_gets_the_six_gate_vertex():
    manager = generate_qap_pass_manager(basis_gates=BASIS, coupling_map=CouplingMap.from_full(15))
    assert two_qubit_gates(manager.run(measured(matching_circuit(3)))) == 34 + 2 * 54 + 2 * 36


def test_couplings_that_are_zero_cost_nothing():
    circuit = QuantumCircuit(9)
    circuit.append(CostGate(3, 1, 1, 1, h=[1] * 9, couplings=[1e-17] * 17 + [0.5]), range(9))
    assert two_qubit_gates(compile_for(line(9), circuit)) == 2


@pytest.mark.parametrize("level", range(4))
def test_fractional_rzz_is_used_within_its_range(level):
    circuit = paper_circuit(2, blocks=3, seed=level)
    compiled = compile_for(line(6, rzz=True), circuit, optimization_level=level)
    angles = [gate.params[0] for gate in compiled.get_instructions("rzz")]
    assert angles and all(0 <= angle <= np.pi / 2 for angle in angles)
    assert two_qubit_gates(compiled) < two_qubit_gates(
        compile_for(line(6), circuit, optimization_level=level)
    )
    assert_same_state(compiled, circuit)


def test_one_route_serves_all_angles_and_a_seed_repeats_it(monkeypatch, tmp_path):
    target = random_device(17, 5)[0]
    plan_route.cache_clear()
    first = compile_for(target, matching_circuit(3, seed=1))
    compile_for(random_device(17, 5)[0], matching_circuit(3, seed=2))
    assert (plan_route.cache_info().misses, plan_route.cache_info().hits) == (1, 1)
    plan_route.cache_clear()
    monkeypatch.setenv("QISKIT_QAP_CACHE", str(tmp_path))
    assert compile_for(target, matching_circuit(3, seed=1)) == first
    assert compile_for(target, matching_circuit(3, seed=1), seed_transpiler=1) != first


@pytest.fixture
def compile_anew(monkeypatch, tmp_path):
    """Compiles as a new process would, with a cache folder of its own, and says whether it had to search."""
    monkeypatch.setenv("QISKIT_QAP_CACHE", str(tmp_path / "cache"))
    searches, search = [], planning._search
    monkeypatch.setattr(planning, "_search", lambda *question: searches.append(1) or search(*question))

    def run(**options):
        plan_route.cache_clear()
        searches.clear()
        return compile_for(line(8, **options), matching_circuit(2)), bool(searches)

    return run


def test_a_route_is_kept_on_disk_until_the_calibration_changes(compile_anew, monkeypatch, tmp_path):
    first, searched = compile_anew()
    assert searched
    assert compile_anew() == (first, False)
    monkeypatch.setattr(route_cache, "_KEPT", 1)
    assert compile_anew(seed=1)[1]
    assert len(list(tmp_path.rglob("*.json"))) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:-9],
        lambda text: "[]",
        lambda text: text.replace("[0,", "[1,", 1),
        lambda text: text.replace('"version":1', '"version":2'),
    ],
)
def test_a_damaged_route_is_found_again(compile_anew, tmp_path, damage):
    first, _ = compile_anew()
    (file,) = tmp_path.rglob("*.json")
    file.write_text(damage(file.read_text()))
    assert compile_anew() == (first, True)
    assert compile_anew() == (first, False)


def test_a_cache_that_cannot_be_written_only_costs_time(compile_anew, tmp_path):
    (tmp_path / "cache").write_text("a file, where the folder should be")
    assert_same_state(compile_anew()[0], matching_circuit(2))


def test_short_lived_qubits_are_left_out():
    target = line(12)
    for poor in ({0, 1, 2}, {9, 10, 11}):
        lives = [2e-5 if qubit in poor else 3e-4 for qubit in range(12)]
        target.qubit_properties = [QubitProperties(t1=life, t2=life) for life in lives]
        assert not set().union(*pairs_used(compile_for(target, matching_circuit(2)))) & poor


@pytest.mark.parametrize("routing", ["qap", None, "sabre"])
@pytest.mark.parametrize("layout", ["qap", None, "trivial"])
@pytest.mark.parametrize("init", ["qap", None])
def test_transpile_selects_any_of_the_stages_by_name(init, layout, routing):
    target, circuit = random_device(10, 3)[0], QuantumCircuit(6)
    circuit.compose(matching_circuit(2), range(4), inplace=True)
    circuit.cx(0, 4)
    circuit.swap(4, 5)
    methods = {"init_method": init, "layout_method": layout, "routing_method": routing}
    compiled = transpile(circuit, target=target, seed_transpiler=0, **methods)
    assert_runs_on(compiled, target)
    assert_same_state(compiled, circuit)
    if init == layout == routing:
        assert (compiled == generate_qap_pass_manager(target).run(circuit)) == (init == "qap")


@pytest.mark.parametrize(
    ("backend", "n", "limit", "seconds"),
    [(FakeBoston, 3, 510, 18.5e-6), (FakeBoston, 4, 1378, 34.2e-6), (FakeMiami, 3, 380, 30e-6)],
)
def test_fewer_gates_less_time_and_less_error_than_sabre_on_ibm_devices(backend, n, limit, seconds):
    target, circuit = backend().target, matching_circuit(n)
    compiled = compile_for(target, measured(circuit), optimization_level=2)
    ours = circuit_metrics(compiled, target)
    sabre = circuit_metrics(compile_for(target, measured(circuit), ours=False, **SABRE), target)
    assert ours.two_qubit_gates <= limit
    assert ours.duration <= seconds < sabre.duration
    assert ours.two_qubit_error < sabre.two_qubit_error
    if n == 3:
        assert_same_distribution(compiled, circuit)
