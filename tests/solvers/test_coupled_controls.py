from itertools import combinations

import numpy as np
import pytest

from qiskit_qap import QAP, solve
from qiskit_qap.problems import brute_force, normalise, permutations, random_problems
from qiskit_qap.solvers import MeanField, Metropolis, NoisyHungarian, assess

FAMILIES = ("tsp", "flow-distance", "lawler", "matching")


def indicators(n):
    """``[permutation, vertex]``."""
    return np.array([np.eye(n)[places].T.ravel() for places in permutations(n)])


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_a_cold_mean_field_takes_the_best_permutation_in_the_field_of_the_best_for_h(family):
    problems, x = random_problems(family, 5, 20, seed=1), indicators(5)
    found = MeanField(0.0, coupling=0.7).propose(problems, shots=1).assignments[:, 0]
    for h, W, places in zip(*normalise(problems), found, strict=True):
        field = h + 1.4 * W @ x[(x @ h).argmax()]
        assert places.tolist() == permutations(5)[(x @ field).argmax()].tolist()


@pytest.mark.parametrize("family", FAMILIES)
def test_cold_sweeps_never_worsen_their_start_and_end_where_no_exchange_helps(family):
    problems = random_problems(family, 5, 6, seed=2)
    starts = NoisyHungarian(0.4).propose(problems, shots=5, seed=3).assignments
    ends = Metropolis(sweeps=20).propose(problems, shots=5, seed=3).assignments
    for problem, its_starts, its_ends in zip(problems, starts, ends, strict=True):
        for start, end in zip(its_starts, its_ends, strict=True):
            rivals = [
                start,
                *(np.where(end == a, b, np.where(end == b, a, end)) for a, b in combinations(end, 2)),
            ]
            merits = [problem.sign * problem.objective(each) for each in (end, *rivals)]
            assert merits[0] >= max(merits) - 1e-9


def test_warm_sweeps_reach_the_boltzmann_distribution():
    problems, x = random_problems("lawler", 3, 1, seed=4), indicators(3)
    (h,), (W,) = normalise(problems)
    weights = np.exp((x @ h + np.vecdot(x @ W, x)) / 0.5)
    shots = Metropolis(sweeps=30, sweep_temperature=0.5).propose(problems, shots=8000, seed=0).assignments[0]
    shares = (shots[:, None] == permutations(3)).all(axis=2).mean(axis=0)
    np.testing.assert_allclose(shares, weights / weights.sum(), atol=0.02)


def test_seeing_the_couplings_gives_more_optimal_shots():
    problems = random_problems("lawler", 5, 100, seed=5)
    controls = NoisyHungarian(), MeanField(), Metropolis()
    shares = [assess(problems, each.propose(problems, shots=32, seed=0)).optimal for each in controls]
    assert shares[0] < shares[1] < shares[2]


@pytest.mark.parametrize("method", ["mean-field", "metropolis"])
@pytest.mark.parametrize("n", [1, 2, 5, 9])
def test_they_solve_whole_problems_and_search_larger_ones(method, n):
    problem = QAP(np.random.default_rng(n).normal(size=(n * n, n * n)))
    result = solve(problem, method=method, shots=256 if n < 9 else 16, seed=0)
    assert result.objective == pytest.approx(brute_force(problem)[1][0])
    assert (result.circuits, bool(result.subproblems)) == (0, n == 9)


@pytest.mark.parametrize("control", [Metropolis(sweeps=1.5), Metropolis(sweep_temperature=-1)])
def test_bad_settings_are_refused(control):
    with pytest.raises(ValueError, match=r"sweeps|scale"):
        control.propose(random_problems("tsp", 3, 1, seed=0), shots=1)


@pytest.mark.parametrize("bad", [NoisyHungarian(5.0), MeanField(5.0, 0.0), Metropolis(5.0, 1, 5.0)])
def test_tuning_on_some_problems_helps_on_others(bad):
    validation, test = (random_problems("lawler", 5, 60, seed=seed) for seed in (6, 7))
    tuned = bad.tuned(validation, shots=4)
    before, after = (assess(test, each.propose(test, shots=4, seed=0)).solved for each in (bad, tuned))
    assert after > before + 0.15
    assert tuned == bad.tuned(validation, shots=4)


def test_one_shot_wants_a_colder_control_than_many():
    problems = random_problems("lawler", 4, 100, seed=8)
    few, many = (NoisyHungarian().tuned(problems, shots=shots).temperature for shots in (1, 32))
    assert few <= 0.05 < 0.2 <= many


def test_tuning_keeps_the_number_of_sweeps_and_refuses_bad_input():
    problems = random_problems("tsp", 3, 2, seed=0)
    assert Metropolis(sweeps=3).tuned(problems).sweeps == 3
    with pytest.raises(ValueError, match="shots"):
        MeanField().tuned(problems, shots=0)
    with pytest.raises(ValueError, match="size"):
        MeanField().tuned([*problems, *random_problems("tsp", 4, 1, seed=0)])
    with pytest.raises(ValueError, match="size"):
        MeanField().tuned(random_problems("tsp", 13, 1, seed=0))
