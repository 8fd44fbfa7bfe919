"""The usual way to put an assignment problem on an annealer: one QUBO, with penalties for the constraints."""

from __future__ import annotations

from typing import Any

import numpy as np

from qiskit_qap.circuits.decoding import decode_nearest
from qiskit_qap.problems import QAP, Proposals, normalise
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import Progress, Result, SolveCall, WorkDone
from qiskit_qap.solvers.shots import distinct
from qiskit_qap.support import Bits, RunError

_DEFAULT_READS = 100
# The penalty, as a share of what one pair can typically gain. One that no state can outweigh would hide the
# objective: simulated annealing's mean read is then several times as far from the optimum.
_PENALTY = 0.8
# Its n^4 / 2 couplings take longer beyond this to build and anneal once than a time limit may be overrun.
_LARGEST_WITH_A_TIME_LIMIT = 40


def penalty_qubo(call: SolveCall) -> Result:
    """The best of a dimod sampler's reads, each repaired to a nearest permutation."""
    call.refuse_sampling_options("The method qubo", but="shots")
    problem, options, work = call.problem, dict(call.backend_options), WorkDone()
    if call.time_limit and problem.size > _LARGEST_WITH_A_TIME_LIMIT:
        raise ValueError(f"The method qubo keeps a time limit only up to size {_LARGEST_WITH_A_TIME_LIMIT}.")
    given = options.pop("sampler", None)
    sampler, name = _as_sampler(given)
    if unknown := sorted(options.keys() - set(sampler.parameters or ())):
        raise ValueError(f"{name} does not take the option {unknown[0]}.")
    wanted = options.pop("num_reads", None) or call.shots
    # A sampler that was given may charge for its reads, so a time limit alone does not add any.
    open_ended = call.time_limit and given is None and wanted is None
    budget = SearchBudget(None if open_ended else wanted or _DEFAULT_READS, call.time_limit, call.clock)
    in_portions = call.time_limit and "num_reads" in (sampler.parameters or ())
    model, reads = _as_model(problem), 1 if in_portions else wanted or _DEFAULT_READS
    best = None
    with work.keeping_best(has_answer=lambda: best is not None):
        while budget.fraction < 1:
            offered = {"num_reads": (reads := budget.allow(reads)), "seed": int(call.rng.integers(2**31))}
            taken = {key: value for key, value in offered.items() if key in (sampler.parameters or ())}
            found = decode_nearest(_read(sampler, name, model, taken | options)[None], seed=call.rng)
            work.add(Proposals(found, np.ones(found.shape[:2], dtype=bool)))
            candidates = [*([] if best is None else [best]), *distinct(found[0])]
            best = max(candidates, key=lambda assignment: problem.sign * problem.objective(assignment))
            budget.spend(reads)
            call.report(Progress(budget.fraction, problem.objective(best), budget.used))
            reads *= 4
        work.stopped = budget.ending
    assert best is not None
    return Result(
        problem=problem, assignment=best, method=f"penalty QUBO on {name} (no circuit)", **vars(work)
    )


def _as_sampler(given: Any) -> tuple[Any, str]:
    """One that takes any couplings, and its name."""
    import dimod

    if given is None:
        from dwave.samplers import SimulatedAnnealingSampler

        given = SimulatedAnnealingSampler()
    if not isinstance(given, dimod.Sampler):
        raise ValueError(f"sampler must be an instance of dimod.Sampler, not {given!r}.")
    if isinstance(given, dimod.Structured):
        from dwave.system import LazyFixedEmbeddingComposite

        return LazyFixedEmbeddingComposite(given), type(given).__name__
    return given, type(given).__name__


def _as_model(problem: QAP) -> Any:
    """From the normalised problem, whose terms are as small as they can be beside the penalty."""
    h, W = (array[0] for array in normalise(problem))
    gain = (np.abs(h) + 2 * np.sqrt(problem.size * (W**2).mean(axis=1))).max()
    np.fill_diagonal(W, h)
    return QAP(W, "max").to_bqm(penalty=_PENALTY * gain or 1.0)


def _read(sampler: Any, name: str, model: Any, options: dict[str, Any]) -> Bits:
    """``[read, vertex]``."""
    try:
        samples = sampler.sample(model, **options)
        # A remote sampler's failure shows only when its result is read.
        record = samples.record
    except Exception as error:
        raise RunError(f"{name} failed with {type(error).__name__}: {error}") from error
    if not len(record):
        raise RunError(f"{name} returned no sample.")
    by_vertex = sorted(model.variables, key=lambda pair: pair[::-1])
    return record.sample[:, [samples.variables.index(pair) for pair in by_vertex]] > 0
