import subprocess
import sys

import dimod
import numpy as np
import pytest
import torch

from qiskit_qap import QAP, load_model, solve
from qiskit_qap.problems import brute_force, random_problems, stack
from qiskit_qap.quant import GraphMatching, QuAnt, Registration2D, Rotation3D, exhaustive_search

TEST = GraphMatching(4).generate(300, seed=99)


def test_the_published_network_is_the_posters():
    model = QuAnt(GraphMatching(4), preset="published", seed=0)
    shapes = [tuple(layer.weight.shape) for layer in model.mlp.layers]
    assert shapes == [(78, 256), (78, 78), (78, 78 + 256), (78, 78), (64, 78)]
    inputs = model.task.inputs(TEST.instances[:3])
    hidden = inputs
    for index, layer in enumerate(model.mlp.layers):
        hidden = np.hstack([hidden, inputs]) if index == 2 else hidden
        B = hidden @ layer.weight.detach().numpy().T + layer.bias.detach().numpy()
        hidden = np.maximum(B, 0)
    B = B.reshape(3, 8, 8)
    k44 = np.kron([[0, 1], [1, 0]], np.ones((4, 4))) + np.eye(8)
    np.testing.assert_allclose(model.qubos(TEST.instances[:3]), np.sin(k44 * (B + B.mT)), atol=1e-6)


def test_three_layers_have_no_skip_connection():
    model = QuAnt(Registration2D(), preset="published", layers=3, width=32)
    assert [tuple(layer.weight.shape) for layer in model.mlp.layers] == [(32, 441), (32, 32), (81, 32)]


def test_diag_has_no_couplings_and_pure_no_qubo():
    qubos = QuAnt(GraphMatching(4), variant="diag", seed=0).qubos(TEST.instances[:3])
    np.testing.assert_array_equal(qubos != 0, np.tile(np.eye(8), (3, 1, 1)))
    with pytest.raises(ValueError, match="writes no QUBO"):
        QuAnt(GraphMatching(4), variant="pure").qubos(TEST.instances[:3])


def test_building_a_model_leaves_torchs_random_numbers_alone():
    before = torch.get_rng_state()
    first, second = (QuAnt(Rotation3D(), seed=3) for _ in range(2))
    assert torch.equal(before, torch.get_rng_state())
    assert all(map(torch.equal, first.parameters(), second.parameters()))


def test_the_matcher_comes_close_to_brute_force_by_its_unconstrained_minimum(matcher):
    direct = (brute_force(TEST.instances)[0] == TEST.answers).all(axis=1).mean()
    assert matcher.evaluate(TEST) > direct - 0.04
    minima = exhaustive_search(matcher.qubos(TEST.instances))[0][:, 0]
    assert (minima == matcher.task.encoding.encode(TEST.answers)).all(axis=1).mean() > direct - 0.06


def test_the_exported_bqm_has_the_qubos_energies(matcher):
    qubo = matcher.qubos(TEST.instances[:1])[0]
    record = dimod.ExactSolver().sample(matcher.to_bqm(TEST.instances[0])).record
    np.testing.assert_allclose(record.energy, [x @ qubo @ x for x in record.sample], atol=1e-9)


@pytest.mark.parametrize("sampler", ["simulated", "mock-qpu", dimod.ExactSolver()])
def test_one_argument_swaps_the_solver(matcher, sampler):
    problems = TEST.instances[:30]
    np.testing.assert_array_equal(
        matcher.predict(problems, sampler=sampler, seed=0), matcher.predict(problems)
    )


def test_solve_takes_a_saved_matcher_at_any_sense_scale_and_offset(matcher, tmp_path):
    matcher.save(tmp_path / "matcher.safetensors")
    model = load_model(tmp_path / "matcher.safetensors")
    clean = GraphMatching(4).generate(10, noise=0, seed=5)
    for K, answer in zip(clean.instances.K, clean.answers, strict=True):
        for problem in (QAP(K, "min"), QAP(1e9 * (5 - K), "max"), QAP(1e-9 * K.T, "min")):
            result = solve(problem, model=model, seed=0)
            assert list(result.assignment) == answer.tolist()
    assert (result.method, result.circuits) == ("QuAnt (exhaustive search)", 0)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_smaller_problems_are_padded(matcher, size):
    problems = stack([QAP(K) for K in np.random.default_rng(0).random((100, size**2, size**2))])
    proposed = matcher.propose(problems, shots=1).assignments[:, 0]
    assert (np.sort(proposed) == np.arange(size)).all()
    assert (proposed == brute_force(problems)[0]).all(axis=1).mean() > 0.75


def test_a_larger_problem_is_solved_in_parts(matcher):
    problem = random_problems("flow-distance", 8, 1, seed=0)[0]
    result = solve(problem, model=matcher, subproblems=500, seed=0)
    assert result.objective <= 1.05 * brute_force(problem)[1][0]


def test_an_untrained_model_gets_no_help_from_the_shots():
    proposals = QuAnt(GraphMatching(4), seed=0).propose(TEST.instances, shots=4096)
    assert proposals.assignments.shape == (300, 1, 4)
    assert (proposals.assignments[:, 0] == TEST.answers).all(axis=1).mean() < 0.2


def test_a_rotation_model_says_that_it_is_no_matcher():
    with pytest.raises(ValueError, match="rotation-3d cannot solve"):
        solve(TEST.instances[0], model=QuAnt(Rotation3D()))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preset": "paper"}, "default, published"),
        ({"variant": "direct"}, "qubo, diag, pure"),
        ({"mask": "king"}, "chimera"),
        ({"mask": np.eye(3)}, r"\(8, 8\)"),
        ({"sampler": "neal"}, "mock-qpu"),
        ({"layers": 0}, "layers"),
    ],
)
def test_unknown_options_name_the_choices(options, cause):
    with pytest.raises(ValueError, match=cause):
        QuAnt(GraphMatching(4), **options)


def test_importing_quant_loads_neither_qiskit_nor_ocean():
    code = "import sys, qiskit_qap.quant; sys.exit(bool({'qiskit', 'dimod', 'dwave'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
