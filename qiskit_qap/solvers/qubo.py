"""The usual way to put an assignment problem on an annealer: one QUBO, with penalties for the constraints."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from qiskit_qap.circuits.decoding import decode_nearest
from qiskit_qap.problems import QAP, Proposals, normalise
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import Result, SolveCall, WorkDone
from qiskit_qap.solvers.shots import distinct
from qiskit_qap.support import Bits, Indices, RunError

_DEFAULT_READS = 100
# The penalty's weight, as a share of what one pair can typically gain. A weight that rules out every invalid
# state would hide the objective: the mean read of an annealer is then several times as far from the best.
_PENALTY = 0.8
# Beyond this size, building the n^4 / 2 couplings and annealing them once would overrun a short time limit.
_LARGEST_WITH_A_TIME_LIMIT = 40


def penalty_qubo(call: SolveCall) -> Result:
    """The best of a dimod sampler's reads, each repaired to a nearest permutation."""
    problem, options, work = call.problem, dict(call.backend_options), WorkDone()
    if call.time_limit and problem.size > _LARGEST_WITH_A_TIME_LIMIT:
        raise ValueError(f"The method qubo keeps a time limit only up to size {_LARGEST_WITH_A_TIME_LIMIT}.")
    given = options.pop("sampler", None)
    sampler, name = _as_sampler(given)
    parameters = set(sampler.parameters or ())
    if unknown := sorted(options.keys() - parameters):
        raise ValueError(f"{name} does not take the option {unknown[0]}.")
    wanted = options.pop("num_reads", None) or call.shots
    # A sampler that was given may charge for its reads, so a time limit alone does not add any.
    open_ended = call.time_limit and given is None and wanted is None
    budget = SearchBudget(None if open_ended else wanted or _DEFAULT_READS, call.time_limit, call.clock)

    def attempts() -> Iterator[tuple[Indices, int]]:
        model = _as_model(problem)
        best: list[Indices] = []
        # Under a time limit the first call takes one read, which shows how many the later calls can afford.
        reads = 1 if call.time_limit and "num_reads" in parameters else wanted or _DEFAULT_READS
        while True:
            offered = {"num_reads": (reads := budget.allow(reads)), "seed": int(call.rng.integers(2**31))}
            taken = {key: offered[key] for key in parameters.intersection(offered)}
            found = decode_nearest(_read(sampler, name, model, taken | options)[None], seed=call.rng)
            work.add(Proposals.all_kept(found))
            best = [max([*best, *distinct(found[0])], key=call.merit)]
            yield best[0], reads
            reads *= 4

    return call.run_until_spent(budget, attempts(), f"penalty QUBO on {name} (no circuit)", work)


def _as_sampler(given: Any) -> tuple[Any, str]:
    """A sampler that takes couplings between any two variables, and the name of the one that was given."""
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
    """The binary quadratic model of the normalised problem, whose small terms need only a small penalty."""
    h, W = (array[0] for array in normalise(problem))
    gain = (np.abs(h) + 2 * np.sqrt(problem.size * (W**2).mean(axis=1))).max()
    np.fill_diagonal(W, h)
    return QAP(W, "max").to_bqm(penalty=_PENALTY * gain or 1.0)


def _read(sampler: Any, name: str, model: Any, options: dict[str, Any]) -> Bits:
    """Call the sampler once, and return its bits as ``[read, vertex]``."""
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
