import json
from pathlib import Path

import numpy as np
import pytest
from qiskit import qasm3, qpy

from qiskit_qap import MatchingQNN, QapQNN, read_problem
from qiskit_qap.runtime import get_backend
from tests.transpile_passes.helpers import assert_runs_on, assert_same_distribution, distribution

EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = ("--optimization-level", 1, "--backend", "fake_guadalupe")


@pytest.fixture
def small(tmp_path):
    """A problem of size 3 whose couplings survive normalisation."""
    path = tmp_path / "small.dat"
    np.savetxt(path, np.random.default_rng(0).integers(1, 9, (6, 3)), fmt="%d", header="3", comments="")
    return path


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
    assert_same_distribution(circuit, MatchingQNN.pretrained(shallow=True).bind(read_problem(small)))


def test_openqasm_keeps_the_distribution(cli, small, tmp_path):
    result = cli("compile", small, *QUICK, "--no-stock", "-o", tmp_path / "circuit.qasm")
    assert "whole problem" in result.out and "Estimated fidelity" in result.out and "Stock" not in result.out
    circuit = qasm3.load(tmp_path / "circuit.qasm")
    assert_same_distribution(circuit, MatchingQNN.pretrained(shallow=True).bind(read_problem(small)))


def test_openqasm_keeps_the_parameters(cli, small, tmp_path):
    cli("compile", EXAMPLES / "clinic.dat", *QUICK, "--no-stock", "-o", tmp_path / "piece.qasm")
    model, problem = MatchingQNN.pretrained(shallow=True), read_problem(small)
    circuit = qasm3.load(tmp_path / "piece.qasm").assign_parameters(model.encode([problem])[0])
    assert_same_distribution(circuit, model.bind(problem))


def test_large_problem_gets_the_circuit_for_its_subproblems(cli, small, tmp_path):
    result = cli("compile", EXAMPLES / "clinic.dat", *QUICK, "--no-stock", "-o", tmp_path / "piece.qpy")
    assert "Not the whole problem, of size 12" in result.out and "sub-problem of size 3" in result.out
    model, problem = MatchingQNN.pretrained(shallow=True), read_problem(small)
    circuit = load_qpy(tmp_path / "piece.qpy")
    assert [parameter.name for parameter in circuit.parameters] == [f"x{index:02}" for index in range(27)]
    assert_same_distribution(circuit.assign_parameters(model.encode([problem])[0]), model.bind(problem))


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
        (("--backend", "fake_manila"), "needs 9 qubits, and the device has 5"),
        (("--backend", "fake_bostn"), "boston"),
        (("--out", "circuit.txt"), ".qpy or .qasm"),
        (("--model", "missing.json"), "missing.json"),
    ],
)
def test_mistakes_name_their_cause(cli, small, options, cause):
    result = cli("compile", small, *options)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err
