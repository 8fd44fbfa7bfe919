"""QuAnt beyond exhaustive search, with its default settings, beside its baselines and classical methods.

    python benchmarks/quant_large.py rules       # Sudoku, Latin squares and rosters from examples
    python benchmarks/quant_large.py signal      # a noisy signal of 40 bits
    python benchmarks/quant_large.py matching    # 12 and 20 turned points, by one model
    python benchmarks/quant_large.py chip        # a learned QUBO of 64 bits on the mock QPU
    python benchmarks/quant_large.py scaling     # ten times the couplings

Each part prints its figures over the seeds 0, 1 and 2. Times are processor seconds on one thread.
"""

import multiprocessing
import resource
import time

import numpy as np
import psutil
from quant_parts import run
from scipy.optimize import linear_sum_assignment

from qiskit_qap import QAP, quant, solve
from qiskit_qap.quant.annealing import Annealer, mock_qpu


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def models(task, examples, seed):
    """QuAnt, Diag and Pure, each with the seconds that its training took."""
    for variant in "qubo", "diag":
        model = quant.QuAnt(task, variant=variant, seed=seed)
        yield model, (seconds := timed(quant.train, model, examples, progress=False, seed=seed)[1])
    # Pure has Diag's network and loss, so it would train to the same weights.
    pure = quant.QuAnt(task, variant="pure")
    pure.load_state_dict(model.state_dict())
    yield pure, seconds


def all_different(values, *groupings):
    """``[bit, bit]``: the pairs that give one value to two fields of a group, or two values to one field."""
    together = np.any([groups[:, None] == groups for groups in groupings], axis=0)
    same_value = np.kron(together, np.eye(values, dtype=bool))
    return same_value ^ np.kron(np.eye(len(together)), np.ones((values, values))).astype(bool)


def sudoku(box):
    rows, columns = np.divmod(np.arange(box**4), box**2)
    return all_different(box**2, rows, columns, rows // box * box + columns // box), box**2


def roster():
    """Five people share five shifts for 14 days. Nobody follows a night by work, or a late by an early."""
    banned = np.zeros((5, 5))
    banned[2, :3] = banned[1, 0] = 1
    next_day = np.kron(np.eye(70, k=5), banned) > 0
    return all_different(5, np.arange(70) // 5) | next_day | next_day.T, 5


def backtrack(banned, allowed, rng, tries):
    """A labelling from the ``allowed[field, value]`` without a ``banned`` pair, or else None."""
    counts = allowed.sum(axis=1)
    closed = allowed & ~banned[(allowed & (counts == 1)[:, None]).ravel()].any(axis=0).reshape(allowed.shape)
    if not counts.all() or next(tries, None) is None:
        return None
    if (closed != allowed).any():
        return backtrack(banned, closed, rng, tries)
    if counts.max() == 1:
        return allowed.argmax(axis=1)
    field = np.where(counts > 1, counts, np.inf).argmin()
    for value in rng.permutation(np.flatnonzero(allowed[field])):
        closed[field] = np.arange(allowed.shape[1]) == value
        if (found := backtrack(banned, closed, rng, tries)) is not None:
            return found


def puzzles(banned, values, seed, count=100):
    """The task, 1,000 examples, other instances with 4/9 of the fields known, and a test of answers."""
    task, rng, grids = quant.Completion(len(banned) // values, values), np.random.default_rng(seed), []
    while len(grids) < 1000 + count:
        grid = backtrack(banned, np.ones((task.fields, values), dtype=bool), rng, iter(range(500)))
        grids += [] if grid is None else [grid]
    hinted = task.examples(grids, known=task.fields * 4 // 9, seed=rng)
    examples, test = hinted.split(count / len(grids), seed=rng)
    partial = np.array(test.instances)

    def valid(answers):
        codes = task.encoding.encode(answers) > 0
        keeps_hints = ((partial < 0) | (partial == answers)).all(axis=1)
        return 100 * np.mean(keeps_hints & ~(codes @ banned & codes).any(axis=1))

    return task, examples, partial, valid


def returned(model, partial, **options):
    """The answers. A refused one becomes all zeros, which is invalid."""
    try:
        return model.predict(partial, **options)
    except quant.AnswerRefused as refusal:
        return refusal.answers.filled(0)


def backtracked(task, examples, partial, rng):
    """The completions that avoid every pair of values that no example has. A failure gives all zeros."""
    codes = task.encoding.encode(examples.answers).astype(float)
    unseen, allowed = codes.T @ codes == 0, (partial[:, :, None] < 0) | task.features(partial)
    found = (backtrack(unseen, each, rng, iter(range(20_000))) for each in allowed)
    return [0 * partial[0] if each is None else each for each in found]


def rules(seed):
    latin = all_different(7, *np.divmod(np.arange(49), 7)), 7
    for name, rule_set in {"Sudoku": sudoku(3), "Latin squares": latin, "Rosters": roster()}.items():
        task, examples, partial, valid = puzzles(*rule_set, seed)
        for model, seconds in models(task, examples, seed):
            # Diag's fields are independent, so more reads would find nothing new.
            sampler = quant.as_solver("simulated", reads=5) if model.variant == "diag" else None
            answers, solving = timed(returned, model, partial, sampler=sampler, seed=seed)
            figures = {"valid": valid(answers), "refused": (~answers.any(axis=1)).sum()}
            yield f"{name}, {model.name}", figures | {"training": seconds, "100 answers": solving}
        answers, solving = timed(backtracked, task, examples, partial, np.random.default_rng(seed))
        yield f"{name}, backtracking", {"valid": valid(answers), "100 answers": solving}


def rated(right):
    return {"right": 100 * right.mean(), "wholly right": 100 * right.all(axis=1).mean()}


def signal(seed):
    """Each bit differs from the last with the chance 0.1, and is seen with Gaussian noise of 0.6."""
    rng = np.random.default_rng(seed)
    bits = (rng.random((5000, 40)) < np.r_[0.5, [0.1] * 39]).cumsum(axis=1) % 2
    seen = rng.normal(bits, 0.6)
    task = quant.CustomTask(40, quant.BitString(40))
    for model, seconds in models(task, quant.Examples(seen[:4000], bits[:4000]), seed):
        yield model.name, rated(model.predict(seen[4000:], seed=seed) == bits[4000:]) | {"training": seconds}
    # With the true model, maxima give the minimum of the hand-written QUBO, and sums the likeliest bits.
    evidence, steps = -((seen[4000:, :, None] - [0, 1]) ** 2) / 0.72, np.log([[0.9, 0.1], [0.1, 0.9]])
    for name, combine in {"Hand-written QUBO": np.maximum, "Forward-backward": np.logaddexp}.items():
        before, after = np.zeros((2, *evidence.shape))
        for messages, own in (before, evidence), (after[:, ::-1], evidence[:, ::-1]):
            for at in range(39):
                messages[:, at + 1] = combine.reduce((messages + own)[:, at, None] + steps, axis=2)
        yield name, rated((before + evidence + after).argmax(axis=2) == bits[4000:])


def turned_points(count, size, rng):
    """Points in the unit square as complex numbers, their turned, noisy and shuffled copies, and the QAPs."""
    points, answers = rng.random((count, size, 2)) @ [1, 1j], rng.random((count, size)).argsort()
    turned = points * np.exp(2j * np.pi * rng.random((count, 1)))
    copies = turned + rng.normal(0, 0.04, (count, size, 2)) @ [1, 1j]
    pairs = np.stack([points, np.take_along_axis(copies, answers.argsort(), 1)], axis=1)
    return pairs, quant.Examples([as_problem(pair) for pair in pairs], answers)


def as_problem(pair, bandwidth=None):
    return QAP.from_points(*np.stack([pair.real, pair.imag], axis=2), bandwidth=bandwidth)


def best_turn(pair):
    """The least-squares matching of the centred points, over 360 angles."""
    points, copy = pair - pair.mean(axis=1, keepdims=True)
    costs = abs(np.exp(1j * np.radians(range(360)))[:, None, None] * points[:, None] - copy) ** 2
    return linear_sum_assignment(min(costs, key=lambda cost: cost[linear_sum_assignment(cost)].sum()))[1]


def matching(seed):
    rng = np.random.default_rng(seed)
    trained = list(models(quant.GraphMatching(12), turned_points(200, 12, rng)[1], seed))
    for size in 12, 20:
        pairs, test = turned_points(100, size, rng)
        found = {model.name: model.predict(test.instances, seed=seed) for model, _ in trained}
        # Twenty of the hand-written QUBO's longer anneals take about as long as QuAnt's hundred.
        for method, shots, bandwidth in (
            ("qubo", 20, None),
            ("rrwm", None, None),
            ("tabu", None, None),
            ("tabu", None, 0.15),
        ):
            results = (
                solve(as_problem(pair, bandwidth), method=method, shots=shots, seed=seed) for pair in pairs
            )
            found[f"{method}, bandwidth {bandwidth}"] = [result.assignment for result in results]
        for name, answers in (found | {"best turn": list(map(best_turn, pairs))}).items():
            yield f"{size} points, {name}", {"right": 100 * np.mean(answers == test.answers)}
    yield from ((model.name, {"training": seconds}) for model, seconds in trained)


def chip(seed):
    task, examples, partial, valid = puzzles(*sudoku(2), seed, count=36)
    model = next(models(task, examples, seed))[0]
    for topology in "pegasus", "zephyr":
        annealer = Annealer(mock_qpu(topology, sweeps=640, seed=seed))
        chains = [len(chain) for tile in annealer.layout(model.coupled).tiles for chain in tile]
        figures = {
            "valid": valid(returned(model, partial, sampler=annealer)),
            "couplings": np.triu(model.coupled, 1).sum(),
            "mean chain": np.mean(chains),
            "longest": max(chains),
            "calls": annealer.calls,
            "broken": 100 * annealer.broken_chains / annealer.chains,
        }
        yield topology, figures


def cost_of_training(fields, reach):
    """100 steps on random labellings of 10 values, with couplings between bits up to ``reach`` apart."""
    task, bits = quant.Completion(fields, 10), np.arange(10 * fields, dtype=np.int16)
    examples = task.examples(np.random.default_rng(0).integers(10, size=(256, fields)), seed=0)
    model = quant.QuAnt(task, mask=abs(bits[:, None] - bits) <= reach)
    before = psutil.Process().memory_info().rss
    seconds = timed(quant.train, model, examples, steps=100, progress=False)[1]
    added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before
    return {"couplings": len(model.scalable.weights), "training": seconds, "MB": added / 1e6}


def scaling(seed):
    cost_of_training(2, 20)  # This loads the libraries, and each fork repeats it to map their pages.
    for fields, reach in (50, 500), (158, 1580), (40, 15), (400, 15):
        with multiprocessing.get_context("fork").Pool(1, cost_of_training, (2, 20)) as fork:
            yield f"{10 * fields} bits, reach {reach}", fork.apply(cost_of_training, (fields, reach))


if __name__ == "__main__":
    run(__doc__, rules, signal, matching, chip, scaling)
