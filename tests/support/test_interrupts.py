"""Ctrl-C at each call of a step in turn. A failure kills or hangs Python, so it gets its own process."""

import signal
import subprocess
import sys

import pytest

from qiskit_qap.support.interrupts import ctrl_c_postponed

PROGRAM = """
import gc, itertools, signal, sys
import numpy as np
from qiskit_qap.simulator import threads
from qiskit_qap.support.jit import jit

@jit()
def draw(rng: np.random.Generator) -> float:
    return rng.random()

def kernel(rng=np.random.default_rng(0)):
    draw(rng)

def new_threads():
    threads.share_out(range(4), lambda thread, task: None, 2)

def interrupt_once_due(frame, event, argument):
    if event in ("call", "c_return") and next(calls) == due:
        sent.append(due)
        signal.raise_signal(signal.SIGINT)

step, sent, caught = globals()[sys.argv[1]], [], []
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.disable()  # Python drops an exception that falls into a finaliser.
step()
for due in range(400):
    calls = itertools.count()
    threads._pool.cache_clear()
    try:
        sys.setprofile(interrupt_once_due)
        step()
        sys.setprofile(None)
    except KeyboardInterrupt:
        caught.append(due)
assert len(sent) > 10 and caught == sent, set(sent) - set(caught)
"""


@pytest.mark.parametrize("step", ["kernel", "new_threads"])
def test_ctrl_c_at_any_moment_is_a_keyboard_interrupt_and_python_exits(step, tmp_path):
    (script := tmp_path / "interrupted.py").write_text(PROGRAM)
    ended = subprocess.run([sys.executable, script, step], capture_output=True, text=True, timeout=120)
    assert ended.returncode == 0, ended.stderr


def test_a_programs_own_handler_gets_the_signal_after_the_block():
    events = []
    before = signal.signal(signal.SIGINT, handler := lambda number, frame: events.append("handled"))
    try:
        with ctrl_c_postponed():
            signal.raise_signal(signal.SIGINT)
            events.append("finished")
        assert (events, signal.getsignal(signal.SIGINT)) == (["finished", "handled"], handler)
    finally:
        signal.signal(signal.SIGINT, before)
