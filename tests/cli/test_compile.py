import json
from pathlib import Path

import numpy as np
import pytest
from qiskit import qasm3, qpy
from qiskit.quantum_info import Statevector

from qiskit_qap import CompactQNN, QapQNN, read_problem
from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.runtime import get_backend
from tests.runtime.stand_in import MOCK, NAME, Client, make_service
from tests.transpile_passes.helpers import assert_runs_on, distribution
from transpile_passes.metrics import circuit_metrics

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = ("--optimization-level", 1, "--backend", "fake_guadalupe")


@pytest.fixture
def small(tmp_path):
    """A problem of size 4."""
    path = tmp_path / "small.dat"
    np.savetxt(path, np.random.default_rng(0).integers(1, 9, (8, 4)), fmt="%d", header="4", comments="")
    return path


def assert_same_distribution(compiled, unmeasured):
    """On the qubits, which come before the flags."""
    expected = Statevector(unmeasured).probabilities()
    np.testing.assert_allclose(distribution(compiled).reshape(-1, len(expected)).sum(0), expected, atol=1e-7)


def load_qpy(path):
    with path.open("rb") as file:
        return qpy.load(file)[0]


def test_report_describes_the_written_circuit_and_beats_stock(cli, small, tmp_path):
    result = cli("compile", small, *QUICK, "--json", "--out", tmp_path / "new" / "circuit.qpy")
    assert result.code == 0
    report, circuit = json.loads(result.out), load_qpy(tmp_path / "new" / "circuit.qpy")
    assert (report["whole_problem"], report["qubits"], report["depth"]) == (True, 15, circuit.depth())
    assert report["two_qubit_gates"] == circuit.count_ops()["cx"] < report["stock"]["two_qubit_gates"] / 2
    assert report["fidelity"] > report["stock"]["fidelity"]
    assert report["duration"] < report["stock"]["duration"]
    assert_runs_on(circuit, get_backend("fake_guadalupe").target)
    assert_same_distribution(circuit, CompactQNN.pretrained().bind(read_problem(small)))


def test_openqasm_keeps_the_distribution(cli, small, tmp_path):
    result = cli("compile", small, *QUICK, "--no-stock", "-o", tmp_path / "circuit.qasm")
    assert "whole problem" in result.out and "Estimated fidelity" in result.out and "Stock" not in result.out
    circuit = qasm3.load(tmp_path / "circuit.qasm")
    assert_same_distribution(circuit, CompactQNN.pretrained().bind(read_problem(small)))


def test_openqasm_keeps_the_parameters(cli, small, tmp_path):
    cli("compile", EXAMPLES / "clinic.dat", *QUICK, "--no-stock", "-o", tmp_path / "piece.qasm")
    model, problem = CompactQNN.pretrained(), read_problem(small)
    circuit = qasm3.load(tmp_path / "piece.qasm").assign_parameters(model.encode([problem])[0, :-8])
    assert_same_distribution(circuit, model.bind(problem))


def test_large_problem_gets_the_circuit_for_its_subproblems(cli, small, tmp_path):
    result = cli("compile", EXAMPLES / "clinic.dat", *QUICK, "--no-stock", "-o", tmp_path / "piece.qpy")
    assert "Not the whole problem, of size 12" in result.out and "sub-problem of size 4" in result.out
    model, problem = CompactQNN.pretrained(), read_problem(small)
    circuit = load_qpy(tmp_path / "piece.qpy")
    assert [parameter.name for parameter in circuit.parameters] == [f"x{index:02}" for index in range(45)]
    assert_same_distribution(circuit.assign_parameters(model.encode([problem])[0, :-8]), model.bind(problem))


@pytest.mark.parametrize(("backend", "size"), [("fake_boston", 4), ("trajectory_boston", 5)])
def test_the_price_is_that_of_the_circuit_that_solve_runs(cli, backend, size):
    report = json.loads(
        cli(
            "compile", EXAMPLES / "clinic.dat", "--backend", backend, "--tiles", 1, "--no-stock", "--json"
        ).out
    )
    device = get_backend(backend)
    run = circuit_metrics(CompactQNN.pretrained().on(device).executor(size).circuit, device)
    assert (report["circuit_size"], report["two_qubit_gates"]) == (size, run.two_qubit_gates)
    assert (report["duration"], report["fidelity"]) == pytest.approx((run.duration, run.fidelity))


def test_fractional_gates_are_written_within_their_range_on_the_chosen_qubits(cli, tmp_path):
    (problem := tmp_path / "three.dat").write_text("3\n0 5 1\n2 0 7\n9 3 0\n0 4 1\n8 0 2\n3 6 0\n")
    options = "--backend", "fake_fractional", "--fractional-gates", "--initial-layout", "1,2,3,4"
    assert cli("compile", problem, *options, "--subproblem-size", 3, "-o", tmp_path / "c.qpy").code == 0
    circuit = load_qpy(tmp_path / "c.qpy")
    angles = [gate.params[0] for gate in circuit.get_instructions("rzz")]
    assert min(angles) >= 0 and max(angles) <= np.pi / 2 and {1, 2, 3, 4} <= set(active_qubits(circuit))
    assert_same_distribution(circuit, CompactQNN.pretrained().bind(read_problem(problem)))


def test_model_with_two_qubits_for_each_vertex(cli, tmp_path):
    model, problem = QapQNN(blocks=1, m=2), tmp_path / "pair.dat"
    model.save(tmp_path / "model.json")
    problem.write_text("2\n0 1\n2 0\n0 3\n1 0\n")
    result = cli("compile", problem, *QUICK, "--model", tmp_path / "model.json", "-o", tmp_path / "c.qpy")
    assert "Stock Qiskit" in result.out
    ones = distribution(load_qpy(tmp_path / "c.qpy")) @ (np.arange(16)[:, None] >> np.arange(4) & 1)
    np.testing.assert_allclose(ones, model.marginals([read_problem(problem)])[0].T.ravel(), atol=1e-5)


def test_aer_is_refused_since_its_gate_counts_would_mislead(cli, small):
    run = cli("compile", small, "--backend", "aer")
    assert (run.code, "Name a device" in run.err) == (2, True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--backend", "fake_manila", "--subproblem-size", 4), "9 qubits, and the backend has 5"),
        (("--backend", "fake_bostn"), "boston"),
        (("--out", "circuit.txt"), ".qpy or .qasm"),
        (("--model", "missing.json"), "missing.json"),
        ((*QUICK, "--dry-run", 1, 1), "Only a real IBM device"),
    ],
)
def test_mistakes_name_their_cause(cli, small, options, cause):
    result = cli("compile", small, *options)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


def test_a_dry_run_gives_the_price_of_the_service_and_costs_nothing(cli, small, tmp_path, monkeypatch):
    client = Client(tmp_path / "service", seconds=17)
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: make_service(client))
    options = "--backend", NAME, "--optimization-level", 0, "--no-stock", "--dry-run", 3, 1000
    assert "3 circuits of 1,000 shots at 17 s" in cli("compile", small, *options).out
    (job,) = client.jobs
    assert (job["backend"], client.work(job)["executions"], client.charge) == (MOCK, 3000, 0)


def test_tiles_are_reported_and_written_if_asked_for(cli, small, tmp_path):
    options = "--backend", "fake_kolkata", "--subproblem-size", 3, "--optimization-level", 0, "--no-stock"
    result = cli("compile", small, *options, "--tiles", 2, "--json", "-o", tmp_path / "two.qasm")
    report, circuit = json.loads(result.out), qasm3.load(tmp_path / "two.qasm")
    first, second = report["tiles"]
    assert active_qubits(circuit) == sorted(first["patch"] + second["patch"])
    assert circuit.count_ops()["cx"] == first["two_qubit_gates"] + second["two_qubit_gates"]
    assert (circuit.num_clbits, circuit.num_parameters) == (16, 2 * report["parameters"])
    assert "Up to 2 tiles" in cli("compile", small, *options).out
    assert "one tile" in cli("compile", small, *options, "--tile-gap", 12).out
    for tiles, message in ((9, "holds only 2"), ("many", "tiles must be")):
        refused = cli("compile", small, *options, "--tiles", tiles)
        assert refused.code == 2 and message in refused.err
