"""Solving with a proposer: in one piece where the problem fits, and by decomposition where it does not."""

from __future__ import annotations

import numpy as np

from qiskit_qap.problems import QAP, TSP, HasTraits, ProblemBatch, Proposer, Traits, normalise, stack
from qiskit_qap.solvers.result import Result, SolveCall, WorkDone
from qiskit_qap.solvers.shots import ShotSource, distinct
from qiskit_qap.support import Indices, RunError

# The default size of a sub-problem. Size 6 takes the simulator ten times as long, and gains too little.
_SUBPROBLEM_SIZE = 5
_SHOTS_FOR_A_SUBPROBLEM = 16
_SHOTS_FOR_A_WHOLE_PROBLEM, _SHOTS_FOR_A_WHOLE_PROBLEM_ON_A_BACKEND = 4096, 256


def solve_by_sampling(proposer: Proposer, call: SolveCall) -> Result:
    """The best assignment that ``proposer`` leads to."""
    problem, size = call.problem, piece_size(proposer, call.problem.size, call.subproblem_size)
    traits, work = proposer.traits if isinstance(proposer, HasTraits) else Traits(), WorkDone()
    method = proposer.name + (", decoded from marginals" if call.decode else "")
    if size < problem.size:
        shots = _SHOTS_FOR_A_SUBPROBLEM
    else:
        shots = _SHOTS_FOR_A_WHOLE_PROBLEM if traits.fast else _SHOTS_FOR_A_WHOLE_PROBLEM_ON_A_BACKEND
    source = ShotSource(proposer, traits, call, size, call.shots or shots, work)
    if size == problem.size:
        assignment = _solve_whole(source, problem)
    else:
        from qiskit_qap.solvers.search.decomposition import Annealing

        search = Annealing(source)
        assignment = search.run()
        if call.subproblems is None and "qpu_seconds" in work.stopped:
            work.stopped += (
                f" Give subproblems={search.budget.steps} too, since its default depends on qpu_seconds."
            )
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
    if wanted is not None:
        if min(wanted, whole) not in sizes:
            raise ValueError(f"subproblem_size is {wanted}, but {takes}.")
        return min(wanted, whole)
    if whole in sizes:
        return whole
    size = min((size for size in sizes if size < whole), key=lambda size: abs(size - _SUBPROBLEM_SIZE))
    if size < 2:
        raise ValueError(f"Sub-problems need at least 2 items, but {takes}.")
    return size


def _solve_whole(source: ShotSource, problem: QAP) -> Indices:
    """The best of the proposer's candidates for the problem itself."""
    source.announce_simulation(1)
    n, whole = problem.size, stack(problem)
    items, places = _canonical_order(whole)
    if isinstance(problem, TSP):
        # The places of a tour are its positions, whose order has a meaning.
        places = np.arange(n)
    vertices = (places[:, None] * n + items).ravel()
    reordered = np.ix_(vertices, vertices)
    batch = ProblemBatch(whole.K[0][reordered][None], whole.signs, whole.true_K[0][reordered][None])
    proposals = source.draw(batch)
    assignment = np.arange(n)
    if proposals.kept.any():
        candidates = distinct(proposals.assignments[proposals.kept])
        assignment[items] = places[candidates[(problem.sign * batch.objectives(candidates[None])).argmax()]]
    return assignment


def _canonical_order(whole: ProblemBatch) -> list[Indices]:
    """Orders of the items and of the places that do not depend on how the input lists them, ties aside.

    A circuit's constraint gates do not commute, so its output depends on the order.
    """
    (h,), (W,) = normalise(whole)
    weight = (h**2 + h**3 + (W**2).sum(axis=1)).reshape(whole.size, -1)
    return [np.argsort(-weight.sum(axis=axis).round(9), kind="stable") for axis in (0, 1)]
