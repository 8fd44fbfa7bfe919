"""Graph matching at real sizes: the default solve beside its start, the controls, tabu search and pylibmgm.

    pip install pylibmgm
    OMP_NUM_THREADS=1 python benchmarks/matching.py DATA/matching/qap_000.dd.gz small large points strays

Times include reading the file or building the problem, but not the imports. Objectives and times are means.
"""

import gzip
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import show_row
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from qiskit_qap import QAP, read_problem, solve

# The count of files, and their items, places, candidates for an item, and couplings.
GENERATED = {"small": (10, 30, 40, 15, 6_000), "large": (3, 500, 1_000, 20, 140_000)}
METHODS = ("model", "mean-field", "uniform", "tabu")


def generated_file(items, places, candidates, couplings, rng):
    """Points in space, bent, jittered and hidden among others. Each is coupled to its five nearest."""
    spacing = items ** (-1 / 3)
    first = rng.random((items, 3)) / spacing
    bend = rng.uniform(0.3, 1) * np.sin(2 * spacing * first @ rng.normal(size=(3, 3)))
    moved = first + bend + rng.normal(0, rng.uniform(0.1, 0.3), first.shape)
    second = rng.permutation(np.vstack([moved, rng.random((places - items, 3)) / spacing]))
    reach, near = KDTree(second).query(first, candidates)
    neighbours = np.c_[np.arange(items).repeat(5), KDTree(first).query(first, range(2, 7))[1].ravel()]
    i, j = np.unique(np.sort(neighbours), axis=0).T
    shifts = second[near] - first[:, None]
    misfits = np.linalg.norm(shifts[i, :, None] - shifts[j, None], axis=-1)
    misfits[near[i, :, None] == near[j, None]] = np.inf
    edge, a, b = kept = np.unravel_index(misfits.argsort(axis=None)[:couplings], misfits.shape)
    pairs = zip(near.ravel(), -np.exp(-reach.ravel()), strict=True)
    edges = zip(
        i[edge] * candidates + a, j[edge] * candidates + b, -np.exp(-2 * misfits[kept] ** 2), strict=True
    )
    lines = [f"p {items} {places} {near.size} {couplings}"]
    lines += [f"a {k} {k // candidates} {place} {cost:.6f}" for k, (place, cost) in enumerate(pairs)]
    return "\n".join(lines + [f"e {u} {v} {cost:.6f}" for u, v, cost in edges]).encode()


def timed(make_problem, method, **options):
    began = time.perf_counter()
    return solve(make_problem(), method=method, seed=0, **options), time.perf_counter() - began


def compare_on_file(content):
    """``[method, (objective, seconds)]``, with pylibmgm first."""
    import pylibmgm.solver

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "matching.dd").write_bytes(content)
        began = time.perf_counter()
        objective = pylibmgm.solver.solve_gm(pylibmgm.io.parse_dd_file_gm(path)).evaluate()
        rows, read = [(objective, time.perf_counter() - began)], partial(read_problem, path)
        runs = [timed(read, "uniform", subproblems=1), *(timed(read, method) for method in METHODS)]
        runs += [timed(read, method, start=np.full(read().items, -1)) for method in METHODS[:2]]
    rows += [(result.objective, seconds) for result, seconds in runs]
    rows[1] = (runs[0][0].start_objective, runs[0][1])
    return rows


def show_files(contents):
    results = np.array([compare_on_file(content) for content in contents])
    names = ["pylibmgm", "start alone", *METHODS, *(f"{method}, from no match" for method in METHODS[:2])]
    for name, (objectives, seconds) in zip(names, results.transpose(1, 2, 0), strict=True):
        as_good = f"{(objectives <= results[:, 0, 0] + 1e-6).sum()} of {len(results)}"
        show_row(name, f"{objectives.mean():.3f}", as_good, f"{seconds.mean():.2f}")


def show_points(rng, count=1_000):
    first, order = rng.random((count, 2)), rng.permutation(count)
    second = (first[order] + rng.normal(0, 0.05 / count**0.5, first.shape)) @ np.linalg.qr(
        rng.random((2, 2))
    )[0]
    for method in METHODS:
        result, seconds = timed(partial(QAP.from_points, first, second), method)
        right = f"{(result.assignment == order.argsort()).mean():.1%} right"
        show_row(method, f"{result.objective:.2f} from {result.start_objective:.2f}", right, f"{seconds:.2f}")


def show_strays(rng, count=300, sets=5):
    """The share of right partners under the default bandwidth, and under a wide and a narrow fixed one."""
    show_row("Copy", "Default", "A fifth of the mean distance", "Half the spacing", heading=True)
    for strays, scale in ((0, 1), (0.1, 1), (0.3, 1), (0.5, 1), (0, 1.05)):
        right, paired = [], round(count * (1 - strays))
        for _ in range(sets):
            first, order = rng.random((count, 2)), rng.permutation(count)
            second = scale * first + rng.normal(0, 0.05 / count**0.5, first.shape)
            second[paired:] = rng.random((count - paired, 2))
            second = second[order] @ np.linalg.qr(rng.random((2, 2)))[0]
            spacing = np.median(KDTree(first).query(first, [2])[0])
            for bandwidth in (None, pdist(first).mean() / 5, spacing / 2):
                result = solve(QAP.from_points(first, second, bandwidth=bandwidth), subproblems=500, seed=0)
                right.append((result.assignment == order.argsort())[:paired].mean())
        means = np.reshape(right, (sets, -1)).mean(axis=0)
        show_row(f"{strays:.0%} strays, scale {scale}", *(f"{mean:.1%}" for mean in means))


def main():
    for method in METHODS:
        timed(partial(QAP.from_points, *np.random.default_rng(0).random((2, 9, 2))), method)
    timed(partial(QAP, np.eye(25), partial=True), "uniform")
    for name in sys.argv[1:]:
        rng = np.random.default_rng(100)
        if name == "strays":
            show_strays(rng)
            continue
        show_row(name, "Objective", "As good as pylibmgm", "Seconds", heading=True)
        if name == "points":
            show_points(rng)
        elif name in GENERATED:
            show_files(generated_file(*GENERATED[name][1:], rng) for _ in range(GENERATED[name][0]))
        else:
            show_files([gzip.decompress(Path(name).read_bytes())])
        print(
            f"Peak memory so far: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB on Linux"
        )


if __name__ == "__main__":
    main()
