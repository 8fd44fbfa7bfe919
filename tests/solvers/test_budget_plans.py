"""Whatever the budget and however the service bills, a search ends cooled and within the budget."""

import math
from types import SimpleNamespace

import pytest

from qiskit_qap import CompactQNN, solve
from qiskit_qap.problems import Workload, random_problems
from qiskit_qap.runtime import get_backend
from qiskit_qap.runtime.driver import Driver
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.limits import billed_seconds
from qiskit_qap.runtime.ibm.pacing import plan_rounds
from qiskit_qap.runtime.ibm.pricing import Request, jobs_for, shot_seconds
from qiskit_qap.runtime.ibm.record import Attempt
from qiskit_qap.runtime.options import Options
from qiskit_qap.solvers.search.decomposition import Annealing
from tests.runtime.stand_in import Client, Clock, connect

LATE = 120


@pytest.mark.parametrize(
    ("seconds", "overhead", "partial"),
    [(10, 4, None), (10, 1.7, 1), (23, 4, 0.5), (45, 1.7, None), (600, 4, 1)],
)
def test_a_search_against_the_service(tmp_path, monkeypatch, seconds, overhead, partial):
    clock, temperatures, temperature = Clock(monkeypatch), [], Annealing._temperature
    monkeypatch.setattr(
        Annealing, "_temperature", lambda self: temperatures.append(temperature(self)) or temperatures[-1]
    )
    client = Client(
        tmp_path,
        ["done", "too many"],
        overhead=overhead,
        late=LATE,
        partial=partial,
        clock=clock,
        simulate=False,
    )
    options = {"qpu_seconds": seconds, "job_record": tmp_path / "record", "subproblem_size": 3, "shots": 64}
    result = solve(
        random_problems("flow-distance", 12, 1, seed=0)[0], backend=connect(client), seed=0, **options
    )
    assert result.stopped == "finished" and client.refusals and result.rounds == len(client.jobs) > 1
    assert temperatures[0] > 0 == temperatures[result.rounds - 1]
    assert min(0.7 * seconds, 40) <= client.charge <= min(seconds, 120)


def spend(driver, work, seconds, overhead, partial, clock):
    """Run a plan against the budget alone, without circuits. Return each job's bill and the rounds left."""
    account, bills, rounds = QpuBudget(), [], []
    driver.options = Options(qpu_seconds=seconds)
    for width, rounds_left in plan_rounds(work, lambda size: driver, account, None):
        rounds.append(rounds_left)
        jobs = jobs_for([Request(driver, driver.tiling(width, work.shots))])
        for job, limit in zip(jobs, account.time_limits(jobs, seconds), strict=True):
            bills.append(math.ceil(overhead + 1.01 * shot_seconds(job)))
            assert bills[-1] <= limit

            def metrics(bill=bills[-1], due=clock.now + LATE):
                status, share = ("pending", partial) if clock.now < due else ("completed", 1)
                return {"usage": {"status": status, "qpu_charge_time_seconds": int(share * bill)}}

            account.count(
                attempt := Attempt(0, limit, state="done", estimate=billed_seconds(shot_seconds(job)))
            )
            account.settle(attempt, SimpleNamespace(metrics=metrics, done=lambda: True))
            clock.sleep(12)
    return bills, rounds[-1]


@pytest.fixture(scope="module")
def driver():
    return Driver(CompactQNN.pretrained().ansatz(3), get_backend("fake_guadalupe"), Options())


@pytest.mark.parametrize("overhead", [1.7, 4])
def test_every_budget_from_10_to_600_seconds(driver, monkeypatch, overhead):
    clock = Clock(monkeypatch)
    for seconds in range(10, 601):
        # The searches would like to take far more, and the partial usage is whole, half or missing.
        work = Workload("", 3, 64, 1, subproblems=50_000, rounds=4 + seconds % 5, extra=())
        bills, rounds_left = spend(driver, work, seconds, overhead, seconds % 3 / 2, clock)
        assert rounds_left == 1 and len(bills) > 1 and 0.7 * seconds <= sum(bills) <= seconds, seconds
