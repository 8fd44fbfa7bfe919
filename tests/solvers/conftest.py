from types import SimpleNamespace

import pytest
from numba.core import event

from qiskit_qap.solvers import budget, solving


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a test moves it."""
    time = SimpleNamespace(now=0.0, monotonic=lambda: time.now)
    monkeypatch.setattr(budget, "time", time)
    monkeypatch.setattr(solving, "time", time)
    monkeypatch.setattr(event, "timer", time.monotonic)
    return time
