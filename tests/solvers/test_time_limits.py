from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
from numba.core.compiler_lock import global_compiler_lock

from qiskit_qap import TSP, read_problem, solve
from qiskit_qap.problems import brute_force, random_problems
from qiskit_qap.solvers import NoisyHungarian, UniformShots

CASES = Path(__file__).parent / "cases"


class Slow:
    """Takes the given seconds for each problem and for each shot."""

    name, sizes = "slow", range(1, 6)

    def __init__(self, clock, *, a_problem=0.0, a_shot=0.0):
        self.clock, self.a_problem, self.a_shot = clock, a_problem, a_shot

    def propose(self, problems, *, shots, seed=None):
        self.clock.now += len(problems) * (self.a_problem + shots * self.a_shot)
        return UniformShots().propose(problems, shots=shots, seed=seed)

    def decode_marginals(self, problems, *, shots, seed=None):
        self.clock.now += len(problems) * shots * self.a_shot
        return UniformShots().propose(problems, shots=1, seed=seed)


def test_compiling_does_not_use_up_the_limit(clock):
    class Compiling(NoisyHungarian):
        def propose(self, problems, *, shots, seed=None):
            if not clock.now:
                with global_compiler_lock:
                    clock.now += 30
            clock.now += len(problems) / 1000
            return super().propose(problems, shots=shots, seed=seed)

    result = solve(read_problem(CASES / "ring40.csv"), model=Compiling(), time_limit=3, seed=0)
    assert result.objective == pytest.approx(627.67, abs=0.01)
    assert (result.seconds, result.counted_seconds) == pytest.approx((33, 3), abs=0.5)


@pytest.mark.parametrize("subproblems", [None, 10**6])
@pytest.mark.parametrize("seconds", [0.01, 0.3, 1.5])
def test_a_limit_holds_for_slow_subproblems(clock, seconds, subproblems):
    problem, model = random_problems("tsp", 12, 1, seed=0)[0], Slow(clock, a_problem=seconds)
    result = solve(problem, model=model, subproblems=subproblems, time_limit=5, seed=0)
    assert result.stopped == "time limit"
    assert 4 < result.seconds < 6


@pytest.mark.parametrize("decode", ["shots", "marginals"])
@pytest.mark.parametrize("size", [4, 12])
def test_a_limit_holds_for_very_many_shots(clock, size, decode):
    problem, model = random_problems("lawler", size, 1, seed=0)[0], Slow(clock, a_shot=2e-5)
    result = solve(problem, model=model, shots=10**12, decode=decode, time_limit=3, seed=0)
    assert result.stopped == "time limit"
    assert 1 < result.seconds < 4


@pytest.mark.parametrize(("method", "proposed"), [("model", 100_000), ("exact", 24)])
def test_shots_that_fit_the_limit_are_all_taken(clock, method, proposed):
    problem = random_problems("lawler", 4, 1, seed=0)[0]
    result = solve(problem, method=method, shots=100_000, time_limit=3, seed=0)
    assert (result.proposed, result.stopped) == (proposed, "finished")
    assert result.objective == pytest.approx(brute_force(problem)[1][0])


def test_faq_gets_the_iterations_that_fit_or_says_what_it_needs(clock, monkeypatch):
    def timed(A, B, method, options):
        iterations = options.get("maxiter", 30)
        clock.now += (iterations + 1) * (len(A) / 400) ** 3
        return scipy.optimize.OptimizeResult(col_ind=np.arange(len(A)), nit=iterations)

    monkeypatch.setattr(scipy.optimize, "quadratic_assignment", timed)
    problem = TSP.from_coordinates(np.random.default_rng(0).random((500, 2)))
    assert 17 < solve(problem, method="faq", time_limit=20).seconds < 22
    with pytest.raises(ValueError, match="time limit of about 4 s"):
        solve(problem, method="faq", time_limit=0.1)
