import multiprocessing
import threading

import pytest

from qiskit_qap.simulator.threads import share_out


def run_together(work, threads):
    share_out(range(threads), lambda _, task: work(task), threads)


def meet(threads):
    """It returns only if all of them run at the same time."""
    barrier, met = threading.Barrier(threads, timeout=10), []
    run_together(lambda thread: (barrier.wait(), met.append(thread)), threads)
    assert sorted(met) == list(range(threads))


def test_threads_run_at_once_also_when_they_ask_for_more():
    meet(2)
    meet(40)
    run_together(lambda thread: meet(3), 3)


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_is_raised_once_the_other_threads_are_done(failing):
    started, failed, done = threading.Barrier(3, timeout=10), threading.Event(), []

    def work(thread, task):
        started.wait()
        if thread == failing:
            failed.set()
            raise KeyError
        failed.wait(10)
        done.append(thread)

    with pytest.raises(KeyError):
        share_out(range(3), work, 3)
    assert len(done) == 2


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_threads_of_its_own():
    meet(3)
    child = multiprocessing.get_context("fork").Process(target=meet, args=(3,), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
