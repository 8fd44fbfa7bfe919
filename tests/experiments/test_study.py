import json
import math
import os
import shutil
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from qiskit_qap import QAP, CompactQNN, MatchingQNN, fit, read_problem, solve
from qiskit_qap.experiments import record as record_module
from qiskit_qap.experiments import study
from qiskit_qap.problems import Proposals, all_objectives, random_problems
from qiskit_qap.runtime import TrajectoryBackend, bit_phase_flip
from qiskit_qap.solvers import MeanField, NoisyHungarian, UniformShots
from qiskit_qap.support import RunError
from tests.experiments import sweep
from tests.runtime.stand_in import Client, connect

SMALL = random_problems("flow-distance", 4, 6, seed=0)


def run(problems, methods, **options):
    return study(problems, methods, progress=False, **options)


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.drop(columns="seconds"), second.drop(columns="seconds"))


@dataclass
class Repeats:
    """Proposes one permutation, and then the listed order."""

    first: tuple = (1, 0, 2, 3)
    name, sizes = "repeats", range(1, 9)

    def propose(self, problems, *, shots, seed=None):
        return Proposals.all_kept(np.tile([self.first] + [range(4)] * (shots - 1), (len(problems), 1, 1)))


def test_rows_hold_what_a_plain_loop_finds():
    rows = run(SMALL, {"mine": Repeats(), "best": "exact"}, seeds=[3, 5], shots=3)
    assert rows.method.tolist() == ["mine"] * 12 + ["best"] * 12
    assert rows[["seed", "problem"]][:12].values.tolist() == [[s, k] for s in (3, 5) for k in range(6)]
    for row, problem, optimum in zip(
        rows.itertuples(), SMALL, all_objectives(SMALL).min(axis=1), strict=False
    ):
        shots = np.array([problem.objective(each) for each in [(1, 0, 2, 3), range(4), range(4)]])
        assert (row.objective, row.gap) == pytest.approx((shots.min(), shots.min() / optimum - 1))
        assert (row.shots, row.optimal_shots) == (3, np.isclose(shots, optimum).sum())
    assert rows.solved[12:].all()


def test_a_function_is_called_once_for_the_arguments_that_it_names():
    calls = []

    def make(seed, temperature):
        calls.append((seed, temperature))
        return NoisyHungarian(temperature) if temperature else None

    grid = {"temperature": [0, 0.5], "shots": [1, 8]}
    rows = run(SMALL, {"mine": make, "faq": "faq"}, grid=grid, seeds=2)
    assert sorted(calls) == [(0, 0), (0, 0.5), (1, 0), (1, 0.5)]
    mine, faq = (rows[rows.method == label] for label in ("mine", "faq"))
    assert set(mine.temperature) == {0.5} and (mine.shots == mine.grid_shots).all()
    assert len(faq) == 48 and faq.seconds.nunique() == 12


def test_a_model_that_a_function_trains_in_place_keeps_each_seeds_weights():
    shared = MatchingQNN(blocks=2)

    def make(seed, model=shared):
        model.weights = np.random.default_rng(seed).normal(size=len(model.weights))
        return model

    assert_same(
        run(SMALL, {"a": make}, seeds=2),
        run(SMALL, {"a": lambda seed: make(seed, MatchingQNN(blocks=2))}, seeds=2),
    )


def test_problems_may_depend_on_the_seed_and_the_grid():
    rows = run(
        lambda seed, n: random_problems("tsp", n, 2, seed=seed), ["exact"], grid={"n": [3, 4]}, seeds=2
    )
    assert rows["size"].tolist() == [3] * 4 + [4] * 4
    assert rows.problem[:4].tolist() == ["0/0", "0/1", "1/0", "1/1"] and rows.optimum.nunique() == 8


def test_options_reach_the_methods_that_take_them():
    problems = [*random_problems("flow-distance", 12, 1, seed=0), SMALL[0]]
    methods = {"grid": "uniform", "own": {"method": "uniform", "subproblems": 7}, "none": "faq"}
    rows = run(problems, methods, grid={"subproblems": [20]}, shots=2)
    assert rows.shots.tolist() == [40, 2, 14, 2, 0, 0] and rows["size"].tolist() == [12, 4] * 3


def test_a_grid_moves_a_model_to_each_backend_and_leaves_the_control():
    backends = {error: TrajectoryBackend(bit_phase_flip(error)) for error in (0.0, 0.5)}
    rows = run(
        SMALL,
        {"model": CompactQNN.pretrained(), "control": "mean-field"},
        grid={"backend": backends},
        shots=256,
    )
    shares = rows.groupby(["method", "backend"]).optimal_shots.mean()
    assert shares["model", 0.0] > 2 * shares["model", 0.5] and shares["control"].nunique() == 1


def test_a_grid_adds_options_to_a_model_that_is_on_a_backend():
    model, backend = MatchingQNN.pretrained(), TrajectoryBackend(bit_phase_flip(0.1))
    problems, grid = random_problems("lawler", 3, 4, seed=0), {"correct_readout": [False, True]}
    rows = run(problems, {"mine": model.on(backend)}, grid=grid)
    assert rows.seconds.nunique() == 2
    assert_same(rows, run(problems, {"mine": {"model": model, "backend": backend}}, grid=grid))
    assert run(problems, [model.on(backend, correct_readout=False)], grid=grid).seconds.nunique() == 1


@pytest.mark.parametrize("key", ["cell", "position"])
def test_a_grid_may_have_any_key(key):
    problems = [*random_problems("tsp", 5, 1, seed=0), *SMALL[:2]]
    rows = run(problems, [lambda **point: "uniform"], grid={key: [7, 3]})
    assert rows[[key, "problem"]].values.tolist() == [[value, k] for value in (7, 3) for k in range(3)]


def test_a_series_gives_optima_by_their_labels():
    rows = run({"a": SMALL[0], "b": SMALL[1]}, ["uniform"], optima=pd.Series({"b": 2.0, "a": 1.0}))
    assert rows.optimum.tolist() == [1, 2]


def test_optima_come_from_an_argument_or_from_a_file(tmp_path):
    file = Path(shutil.copy("examples/clinic.dat", tmp_path))
    assert run([file], ["faq"]).gap.isna().all()
    (best := solve(read_problem(file), method="tabu", seed=0)).save(tmp_path / "clinic.sln")
    row = run([file], ["faq"]).iloc[0]
    assert (row.problem, row.optimum, row.gap) == (str(file), 9410, pytest.approx(row.objective / 9410 - 1))
    beaten = run({"clinic": file}, ["tabu"], optima={"clinic": 2 * best.objective}).iloc[0]
    assert (beaten.problem, beaten.gap, beaten.solved) == ("clinic", -0.5, 1)


def test_a_search_can_end_at_the_optimum():
    options = {"optima": [9410], "subproblems": 10**7, "until_optimum": True}
    rows = run(["examples/clinic.dat"], ["mean-field", {"method": "tabu", "time_limit": 3600}], **options)
    assert rows.solved.all() and rows.shots[0] < 16 * 10**7


def test_a_failing_method_loses_no_other_row(tmp_path):
    problems = [*random_problems("tsp", 4, 2, seed=0), SMALL[0]]
    methods = {"broken": lambda: 1 / 0, "tours": "nearest-insertion", "good": "uniform"}
    with pytest.warns(UserWarning) as caught:
        rows = run(problems, methods, record=tmp_path)
    assert [str(each.message)[:28] for each in caught] == [
        "broken failed in 3 rows, fir",
        "tours failed in 1 rows, firs",
    ]
    assert rows.objective.notna().tolist() == rows.error.isna().tolist() == [0, 0, 0, 1, 1, 0, 1, 1, 1]
    assert rows.error[0] == "ZeroDivisionError: division by zero" and math.isnan(rows.solved[5])
    with pytest.raises(ZeroDivisionError):
        run(problems, methods, errors="raise")


@pytest.mark.parametrize("workers", [nullcontext, ThreadPoolExecutor])
def test_ctrl_c_in_a_search_stops_the_study_and_records_nothing(tmp_path, workers):
    def interrupt(progress):
        raise KeyboardInterrupt

    method = {"method": "uniform", "callback": interrupt}
    with workers() as executor, pytest.raises(KeyboardInterrupt):
        run(random_problems("tsp", 12, 1, seed=0), {"search": method}, record=tmp_path, executor=executor)
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["magic"]}, "Unknown method"),
        ({"methods": []}, "at least one method"),
        ({"methods": [MeanField]}, "not the class"),
        ({"methods": {"f": lambda depth: "exact"}}, "can name only seed, data"),
        ({"grid": {"blokcs": [1]}}, "'blokcs' is no option"),
        ({"grid": {"shots": 4}}, "needs a list"),
        ({"grid": {"seed": [1]}}, "cannot have the key"),
        ({"seeds": []}, "needs a list"),
        ({"optima": [1.0]}, "each of the 6"),
        ({"optima": {"other": 1.0}}, "label of no problem"),
        ({"problems": [np.eye(4)]}, "QAP or TSP"),
    ],
)
def test_mistakes_are_named_before_any_work(options, message):
    with pytest.raises(ValueError, match=message):
        run(**{"problems": SMALL, "methods": ["exact"]} | options)


def test_a_record_gives_the_same_rows_and_grows(tmp_path):
    first = run(SMALL, ["uniform", "faq"], record=tmp_path)
    again = run(SMALL, ["uniform", "faq"], record=tmp_path)
    pd.testing.assert_frame_equal(first, again)
    assert (first.attrs["reused"], again.attrs["reused"]) == (0, 12)
    more = run(SMALL, ["uniform", "faq", "exact"], seeds=2, record=tmp_path)
    assert more.attrs["reused"] == 12
    assert_same(more, run(SMALL, ["uniform", "faq", "exact"], seeds=2))


def nudged():
    model = MatchingQNN(blocks=2)
    model.weights = model.weights + 1e-4
    return model


def on_noise(error, **options):
    return MatchingQNN(blocks=2).on(TrajectoryBackend(bit_phase_flip(error)), **options)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda: "uniform", lambda: "hungarian"),
        (lambda: "faq", lambda: "2-opt"),
        (lambda: MeanField(0.4), lambda: MeanField(0.4001)),
        (lambda: {"method": "uniform", "shots": 4}, lambda: {"method": "uniform", "shots": 5}),
        (lambda: MatchingQNN(blocks=2), nudged),
        (lambda: on_noise(0.01), lambda: on_noise(0.0101)),
        (lambda: on_noise(0.01), lambda: on_noise(0.01, correct_readout=True)),
    ],
)
def test_a_changed_method_is_measured_again_and_the_old_rows_stay(before, after, tmp_path):
    reused = [
        run(SMALL[:2], {"mine": make}, record=tmp_path).attrs["reused"] for make in (before, after, before)
    ]
    assert reused == [0, 0, 2]


def test_changed_code_problems_or_installation_are_measured_again(tmp_path, monkeypatch):
    def reused(problems=SMALL):
        return run(problems, {"mine": Repeats()}, record=tmp_path).attrs["reused"]

    assert (reused(), reused()) == (0, 6)
    assert reused([*SMALL[:-1], QAP(SMALL[-1].K + np.eye(16), "min")]) == 0
    monkeypatch.setattr(Repeats, "propose", UniformShots.propose)
    assert (reused(), reused()) == (0, 6)
    monkeypatch.setattr(record_module, "INSTALLATION", "an upgrade")
    assert reused() == 0


def test_a_sparse_problem_with_other_couplings_is_measured_again(tmp_path):
    def rows(coupling):
        problem = QAP(sparse.coo_array(([coupling], ([0], [3])), shape=(4, 4)))
        return run([problem], ["exact"], optima=[9.0], record=tmp_path)

    found = [(each.objective[0], each.attrs["reused"]) for each in map(rows, (1.0, 2.0, 1.0))]
    assert found == [(1, 0), (2, 0), (1, 1)]


def test_a_record_keeps_no_text_of_a_method(tmp_path):
    (method := Repeats()).token = "a secret"
    run(SMALL, [method], record=tmp_path)
    assert [b"secret" in file.read_bytes() for file in tmp_path.rglob("*.json")] == [False]


@pytest.mark.parametrize(("change", "message"), [({"version": 2}, "Upgrade"), ({"columns": {}}, "damaged")])
def test_a_file_that_cannot_be_read_is_named_and_left_alone(change, message, tmp_path):
    run(SMALL, ["uniform"], record=tmp_path)
    (file,) = tmp_path.rglob("*.json")
    file.write_text(text := json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        run(SMALL, ["uniform"], record=tmp_path)
    assert file.read_text() == text


def test_a_record_trains_no_model_twice_unless_its_training_changes(tmp_path, monkeypatch):
    steps = []

    def make(seed, rate):
        model = MatchingQNN(blocks=2)
        fit(model, SMALL, steps=3, learning_rate=rate, seed=seed, progress=False, on_step=steps.append)
        return model

    def rows(rate):
        return run(SMALL, {"mine": lambda seed: make(seed, rate)}, record=tmp_path)

    assert [(rows(rate).attrs["reused"], len(steps)) for rate in (0.1, 0.1, 0.11)] == [(0, 3), (6, 3), (0, 6)]


def test_a_real_device_is_refused_on_workers(tmp_path):
    device = connect(client := Client(tmp_path / "service"))
    with ThreadPoolExecutor(1) as executor:
        for method in ({"backend": device}, MatchingQNN(blocks=1).on(device), lambda: {"backend": device}):
            with pytest.raises(ValueError, match="real device"):
                run(SMALL, {"mine": method}, executor=executor)
        with pytest.raises(ValueError, match="real device"):
            run(SMALL, ["model"], grid={"backend": [device]}, executor=executor)

        def train():
            fit(
                MatchingQNN(blocks=1),
                SMALL,
                backend=connect(Client(tmp_path / "service")),
                steps=1,
                job_record=tmp_path,
            )

        with pytest.raises(RunError, match="real device"):
            run(SMALL, [train], executor=executor, errors="raise")
    assert not client.jobs


def test_a_real_device_keeps_one_budget_and_a_record_spends_nothing_twice(tmp_path):
    client, problems = Client(tmp_path / "service", seconds=3), random_problems("lawler", 2, 3, seed=0)

    def rows(budget):
        on_device = MatchingQNN(blocks=1).on(
            connect(client), qpu_seconds=budget, job_record=tmp_path / "jobs"
        )
        return run(problems, {"device": on_device}, seeds=3, record=tmp_path / "record")

    with pytest.warns(UserWarning, match="device failed"):
        done = rows(5).error.isna().sum()
    assert done and client.charge <= 5
    finished = rows(60)
    assert finished.attrs["reused"] == done and finished.error.isna().all() and len(client.jobs) == 3


def test_a_method_that_cannot_be_sent_is_refused():
    lock = threading.Lock()
    with ThreadPoolExecutor(1) as executor, pytest.raises(ValueError, match="'mine' cannot be sent"):
        run(SMALL, {"mine": lambda: lock and "exact"}, executor=executor)


@pytest.fixture(scope="module")
def in_one_process():
    return sweep.run()


@pytest.mark.posix
def test_two_processes_give_the_same_rows_even_if_one_is_killed(in_one_process, tmp_path):
    with ProcessPoolExecutor(2, get_context("fork")) as executor:
        assert_same(sweep.run(executor=executor, record=tmp_path / "record"), in_one_process)
        with pytest.warns(UserWarning, match="A worker died"):
            assert_same(sweep.run(tmp_path / "killed", executor=executor), in_one_process)
    assert sweep.run(record=tmp_path / "record").attrs["reused"] == len(in_one_process)


@pytest.mark.posix
def test_a_method_that_always_kills_its_worker_fails_alone():
    methods = {"deadly": lambda: os.kill(os.getpid(), signal.SIGKILL), "good": lambda: "uniform"}
    with ProcessPoolExecutor(2) as executor, pytest.warns(UserWarning):
        rows = run(SMALL, methods, executor=executor)
    assert rows.error.notna().tolist() == [True] * 6 + [False] * 6


@pytest.mark.posix
def test_a_dask_cluster_gives_the_same_rows_even_if_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**options, local_directory=tmp_path) as cluster,
        cluster.get_client() as client,
    ):
        # Without training, the new processes need not import torch.
        rows = sweep.run(tmp_path / "killed", trains=False, executor=client)
    assert_same(rows, sweep.run(trains=False))
    assert (tmp_path / "killed").exists()


@pytest.mark.posix
def test_a_killed_study_resumes_to_the_same_rows(in_one_process, tmp_path):
    options = {"record": tmp_path, "progress": sweep.die_after_five_parts}
    # A fork of this process would wait for ever for torch's threads, which it does not inherit.
    (killed := get_context("spawn").Process(target=sweep.run, kwargs=options)).start()
    killed.join()
    rows = sweep.run(record=tmp_path)
    assert killed.exitcode == -signal.SIGKILL and 0 < rows.attrs["reused"] < len(rows)
    assert_same(rows, in_one_process)
