"""Solving with a proposer: in one piece where the problem fits, and by decomposition where it does not."""

from __future__ import annotations

import numpy as np

from qiskit_qap.problems import QAP, TSP, ProblemBatch, Proposer, Traits, normalise, stack
from qiskit_qap.solvers.planning import announce_simulation, plan_search
from qiskit_qap.solvers.result import Result, SolveCall, WorkDone
from qiskit_qap.solvers.shots import ShotSource, distinct
from qiskit_qap.support import Indices, RunError

# The next size takes the simulator ten times as long, which costs more than it gains.
_SUBPROBLEM_SIZE = 5
_SHOTS_FOR_A_SUBPROBLEM = 16
_SHOTS_FOR_A_WHOLE_PROBLEM, _SHOTS_FOR_A_WHOLE_PROBLEM_ON_A_BACKEND = 4096, 256


def solve_by_sampling(proposer: Proposer, call: SolveCall) -> Result:
    """The best assignment that ``proposer`` leads to."""
    problem, size = call.problem, piece_size(proposer, call.problem.size, call.subproblem_size)
    method = proposer.name
    if call.decode == "marginals":
        if not hasattr(proposer, "decode_marginals"):
            raise ValueError(f"decode='marginals' needs a circuit model, unlike {proposer.name}.")
        method += ", decoded from marginals"
    traits, work = getattr(proposer, "traits", Traits()), WorkDone()
    if size == problem.size:
        shots = call.shots or (
            _SHOTS_FOR_A_WHOLE_PROBLEM if traits.fast else _SHOTS_FOR_A_WHOLE_PROBLEM_ON_A_BACKEND
        )
        announce_simulation(proposer, call, size, 1, shots)
        assignment = _solve_whole(ShotSource(proposer, call, shots, work, traits), problem, work)
    else:
        from qiskit_qap.solvers.search.decomposition import Annealing

        work.subproblem_size, shots = size, call.shots or _SHOTS_FOR_A_SUBPROBLEM
        budget, rounds = plan_search(proposer, traits, call, size, shots)
        search = Annealing(ShotSource(proposer, call, shots, work, traits), call, size, budget, rounds)
        assignment = search.run(work)
        if call.subproblems is None and "qpu_seconds" in work.stopped:
            work.stopped += f" Give subproblems={budget.steps} too, since its default depends on qpu_seconds."
        if not work.moves:
            method = f"{search.start_name}, on which {method} did not improve"
    if not work.kept:
        raise RunError(
            f"All {work.proposed:,} shots of {proposer.name} were discarded as errors, so there is no "
            "answer. Take more shots, or use a smaller size or a less noisy backend."
        )
    return Result(problem=problem, assignment=assignment, method=method, **vars(work))


def piece_size(proposer: Proposer, whole: int, wanted: int | None = None) -> int:
    """The size of the problems that the proposer will get, for a problem of size ``whole``."""
    sizes = proposer.sizes
    if not sizes:
        raise ValueError(f"{proposer.name} takes no size of problem: the backend is too small.")
    takes = f"{proposer.name} takes " + (
        f"only size {sizes[0]}" if len(sizes) == 1 else f"sizes up to {sizes[-1]}"
    )
    if whole < sizes[0]:
        raise ValueError(
            f"The problem has size {whole}, but the smallest that {proposer.name} takes is {sizes[0]}."
        )
    if wanted is not None and min(wanted, whole) not in sizes:
        raise ValueError(f"subproblem_size is {wanted}, but {takes}.")
    if wanted is not None:
        return min(wanted, whole)
    if whole in sizes:
        return whole
    size = min((size for size in sizes if size < whole), key=lambda size: abs(size - _SUBPROBLEM_SIZE))
    if size < 2:
        raise ValueError(f"Sub-problems need at least 2 items, but {takes}.")
    return size


def _solve_whole(source: ShotSource, problem: QAP, work: WorkDone) -> Indices:
    n = problem.size
    items, places = _label_free_order(problem)
    vertices = (places[:, None] * n + items).ravel()
    whole, reordered = stack(problem), np.ix_(vertices, vertices)
    batch = ProblemBatch(whole.K[0][reordered][None], whole.signs, whole.true_K[0][reordered][None])
    proposals = source.draw(batch)
    work.stopped = "time limit" if source.cut_short else "finished"
    assignment = np.arange(n)
    if work.kept:
        candidates = distinct(proposals.assignments[proposals.kept])
        assignment[items] = places[candidates[(problem.sign * batch.objectives(candidates[None])).argmax()]]
    return assignment


def _label_free_order(problem: QAP) -> tuple[Indices, Indices]:
    """Orders of the items and the places that do not depend on how the input lists them, ties aside.

    A circuit's constraint gates do not commute, so its output depends on the order. The places of a tour are
    its positions, whose order has a meaning.
    """
    n = problem.size
    h, W = normalise(problem)
    weight = (h[0] ** 2 + h[0] ** 3 + (W[0] ** 2).sum(axis=1)).reshape(n, n)
    items, places = (np.argsort(-weight.sum(axis=axis).round(9), kind="stable") for axis in (0, 1))
    return items, np.arange(n) if isinstance(problem, TSP) else places
