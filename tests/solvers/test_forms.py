"""Sparse matchings and point sets against their dense K."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist

from qiskit_qap import QAP, read_problem, solve
from qiskit_qap.problems import Proposals, all_objectives, brute_force, normalise, permutations
from qiskit_qap.problems.pinning import Remainder
from qiskit_qap.solvers.search.assignments import AssignmentSearch
from qiskit_qap.support import RunError

FORMS = ["dd", "sparse", "sparse partial", "dense", "dense partial", "points"]
SHAPES = [(3, 4), (4, 3), (4, 4)]


def make(form, items, places, rng, folder, *, forbid=True):
    """A problem, and its K as ``[place, item, place, item]`` from code of this test's own."""
    side = items * places
    if form == "points":
        first, second = rng.random((items, 2)), rng.random((places, 3))
        K = np.zeros((places, items) * 2)
        for (i, j), (a, b) in itertools.product(
            *(itertools.permutations(range(n), 2) for n in (items, places))
        ):
            misfit = np.linalg.norm(first[i] - first[j]) - np.linalg.norm(second[a] - second[b])
            K[a, i, b, j] = np.exp(-((misfit / 0.3) ** 2))
        return QAP.from_points(first, second, bandwidth=0.3), K
    sense = "min" if form == "dd" else rng.choice(["min", "max"])
    worst = np.inf if sense == "min" else -np.inf
    K = rng.normal(size=(side, side)) * (rng.random((side, side)) < (0.05 if form == "sparse" else 0.4))
    if forbid:
        K[*rng.integers(side, size=(2, 2))] = worst
    if form == "dd":
        listed = rng.permutation(side)[: 2 * side // 3]
        entries = K[np.ix_(listed, listed)]
        lines = [f"a {k} {v % items} {v // items} -0.5" for k, v in enumerate(listed)]
        lines += [f"e {u} {v} {entries[u, v]}" for u, v in np.argwhere(entries)]
        header = f"p {items} {places} {len(listed)} {np.count_nonzero(entries)}"
        (folder / "a.dd").write_text("\n".join([header, *rng.permutation(lines)]))
        K = np.diag(np.full(side, np.inf))
        K[np.ix_(listed, listed)] = entries - 0.5 * np.eye(len(listed))
        problem = read_problem(folder / "a.dd")
    else:
        given = sparse.csc_matrix(K) if "sparse" in form else K
        problem = QAP(given, sense, items=items, partial="partial" in form)
    return problem, K.reshape((places, items) * 2)


def score(K, assignment):
    pairs = [(place, item) for item, place in enumerate(assignment) if place >= 0]
    return sum(K[*first, *second] for first in pairs for second in pairs)


def all_assignments(problem):
    for places in itertools.product(range(-1, problem.places), repeat=problem.items):
        taken = [place for place in places if place >= 0]
        is_full = len(taken) == min(problem.items, problem.places)
        if len(set(taken)) == len(taken) and (problem.partial or is_full):
            yield np.array(places)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_form_has_the_objectives_and_the_features_of_its_dense_K(form, shape, tmp_path):
    problem, K = make(form, *shape, np.random.default_rng(shape), tmp_path)
    dense, bounded = QAP(problem.K, problem.sense), problem.bounded()
    allowed, forbidden = [], []
    for assignment in all_assignments(problem):
        expected = score(K, assignment)
        assert problem.objective(assignment) == pytest.approx(expected)
        assert dense.objective(problem.complete(assignment)) == pytest.approx(expected)
        (allowed if np.isfinite(expected) else forbidden).append(problem.sign * bounded.objective(assignment))
        assert np.isinf(expected) or bounded.objective(assignment) == pytest.approx(expected)
    assert -np.inf < min(forbidden, default=0) and max(forbidden, default=-np.inf) < min(allowed)
    assert np.isfinite(problem.softened().K).all()
    np.testing.assert_allclose(normalise(problem)[1], normalise(dense)[1], atol=1e-12)

    best = problem.trim(brute_force(problem)[0][0])
    state = {(item, place): int(best[item] == place) for item, place in np.ndindex(shape)}
    assert problem.to_bqm().energy(state) == pytest.approx(-problem.sign * score(K, best))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(5, 7), (7, 5), (6, 6)])
def test_a_subproblem_prices_each_arrangement_as_the_dense_K_does(form, shape, tmp_path):
    rng = np.random.default_rng(shape)
    problem, K = make(form, *shape, rng, tmp_path, forbid=False)
    search, moves = AssignmentSearch(problem.bounded(), 4, rng), 0
    search.start(1)
    for _ in range(15):
        batch = search.pose(np.array([1e12]))
        states = np.tile(search.chains.places[0], (24, 1))
        states[:, search.items[0]] = search.slots[0][permutations(4)]
        expected = [-problem.sign * score(K, problem.trim(search.assignment(state))) for state in states]
        assert search.chains.cost[0] == pytest.approx(expected[0])
        costs = all_objectives(batch)[0] - search.stay_penalty * (permutations(4)[:, 0] == 0)
        np.testing.assert_allclose(costs - costs[0], np.subtract(expected, expected[0]), atol=1e-9)
        moves += search.apply(Proposals.all_kept(rng.permutation(4)[None, None]))
    assert moves > 3


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", SHAPES)
def test_pins_leave_the_objectives_of_the_dense_K(form, shape, tmp_path):
    rng = np.random.default_rng(shape)
    problem, K = make(form, *shape, rng, tmp_path)
    assignments = list(all_assignments(problem))
    for assignment in rng.permutation(assignments)[:6]:
        fixed = dict(enumerate(assignment[:2]))
        if np.isinf(score(K, assignment[:2])):
            with pytest.raises(ValueError, match="forbidden"):
                Remainder(problem, fixed)
            continue
        best = max(
            problem.sign * score(K, each) for each in assignments if (each[:2] == assignment[:2]).all()
        )
        if np.isinf(best):
            with pytest.raises(RunError):
                solve(problem, method="exact", fixed=fixed)
        else:
            assert problem.sign * solve(problem, method="exact", fixed=fixed).objective == pytest.approx(best)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(3, 9), (5, 5), (6, 4)])
def test_the_search_and_tabu_search_find_the_optimum_from_any_start(form, shape, tmp_path):
    problem, K = make(form, *shape, np.random.default_rng(shape), tmp_path)
    merits = {tuple(each): problem.sign * score(K, each) for each in all_assignments(problem)}
    for start in (None, min(merits, key=merits.get)):
        for method, options in (("uniform", {"subproblem_size": 4}), ("tabu", {})):
            result = solve(problem, method=method, start=start, seed=0, **options)
            assert problem.sign * result.objective == pytest.approx(max(merits.values()))


def planted(items, places, rng):
    """A sparse K in which the true pairs are coupled along a ring, among as strong couplings at random."""
    truth = rng.permutation(places)[:items]
    true = truth * items + np.arange(items)
    decoys = (rng.integers(places, size=(8, items)) * items + np.arange(items)).ravel()
    ends = np.hstack([[true, np.roll(true, 1)], [true, np.roll(true, 2)], rng.choice(decoys, (2, 4 * items))])
    return sparse.coo_array((np.ones(ends.shape[1]), ends), shape=(items * places,) * 2), truth


@pytest.mark.parametrize("partial", [False, True])
def test_a_large_sparse_K_is_solved_with_or_without_pins(partial):
    K, truth = planted(200, 300, np.random.default_rng(0))
    problem = QAP(K, items=200, partial=partial)
    for fixed in (None, dict(enumerate(truth[:150]))):
        assert solve(problem, fixed=fixed, subproblems=50, seed=0).assignment.tolist() == truth.tolist()
    for build in (lambda: problem.K, problem.to_bqm, problem.to_ising, lambda: solve(problem, method="qubo")):
        with pytest.raises(MemoryError, match="only up to size 80"):
            build()


@pytest.mark.parametrize(("items", "places"), [(120, 120), (40, 130), (130, 100)])
def test_turned_points_are_matched_from_one_start_by_every_method(items, places):
    rng = np.random.default_rng(items)
    points, order = rng.random((max(items, places), 2)), rng.permutation(places)
    turned = (points[order] + rng.normal(0, 1e-4, (places, 2))) @ [[0.6, 0.8], [0.8, -0.6]] + 5
    problem = QAP.from_points(points[:items], turned)
    truth = np.append(order.argsort(), np.full(items, -1))[:items]
    results = [solve(problem, method=name, subproblems=50, seed=1) for name in ("model", "uniform")]
    results += [solve(problem, method="tabu", time_limit=1, seed=1)]
    results += [solve(problem, fixed=dict(enumerate(truth[:20])), subproblems=50, seed=1)]
    for result in results:
        assert result.assignment.tolist() == truth.tolist()
        assert result.start_objective == pytest.approx(problem.objective(truth))


def test_the_real_matching_file_reaches_its_best_known_objective(data):
    problem = read_problem(data / "matching" / "qap_000.dd.gz")
    assert solve(problem, subproblems=100, seed=0).objective == pytest.approx(-94.17718)


@pytest.mark.parametrize("pairs", [0, 46])
def test_a_dd_file_of_46_points_is_read_and_solved(pairs, tmp_path):
    lines = [f"p 46 46 {pairs} {max(pairs - 1, 0)}", *(f"a {k} {k} {45 - k} -1" for k in range(pairs))]
    (tmp_path / "a.dd").write_text("\n".join([*lines, *(f"e {k} {k + 1} -0.5" for k in range(pairs - 1))]))
    problem = read_problem(tmp_path / "a.dd")
    assert problem.items == 46
    assert solve(problem, subproblems=50, seed=0).objective == (-68.5 if pairs else 0)


def test_input_beyond_the_limits_or_with_a_nan_is_refused(tmp_path):
    (tmp_path / "a.dd").write_text("p 2000000000 3 1 0\na 0 0 0 1\n")
    with pytest.raises(ValueError, match="10,000 items"):
        read_problem(tmp_path / "a.dd")
    with pytest.raises(MemoryError, match="5,000 points"):
        QAP.from_points(np.zeros((3, 2)), np.zeros((10**6, 2)))
    with pytest.raises(ValueError, match="NaN"):
        QAP(sparse.diags_array([1, np.nan, 1, 1]))
    with pytest.raises(ValueError, match="square"):
        QAP(sparse.eye_array(4, 9))


@pytest.mark.parametrize(("strays", "scale", "is_narrow"), [(30, 1, True), (0, 1.08, False)])
def test_the_default_bandwidth_bears_stray_points_or_another_scale(strays, scale, is_narrow):
    rng = np.random.default_rng(7)
    first, order = rng.random((100, 2)), rng.permutation(100)
    second = np.vstack([scale * first[: 100 - strays], rng.random((strays, 2))])
    problem = QAP.from_points(first, (second + rng.normal(0, 0.004, second.shape))[order, ::-1])
    right = solve(problem, method="mean-field", subproblems=200, seed=0).assignment == order.argsort()
    assert right[: 100 - strays].mean() > (0.95 if is_narrow else 0.85)
    assert (problem.bandwidth != pytest.approx(pdist(first).mean() / 5)) == is_narrow
    assert QAP.from_points(first[:32], first[:32]).bandwidth == pytest.approx(pdist(first[:32]).mean() / 5)
