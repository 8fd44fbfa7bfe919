"""Runs independent tasks, here or on a user's executor, so that none can lose the results of the others."""

from __future__ import annotations

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, as_completed
from contextlib import suppress
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import Any

import cloudpickle
from threadpoolctl import threadpool_limits

from qiskit_qap.support.conventions import RunError

#: The folder in which the running task's trainings keep their checkpoints, if there is one.
CHECKPOINT_FOLDER: ContextVar[Path | None] = ContextVar("checkpoint_folder", default=None)
_ON_A_WORKER = ContextVar("on_a_worker", default=False)
_IMPORTING_PROCESS = os.getpid()

NO_DEVICE_ON_WORKERS = (
    "A real device cannot be used with executor=, since each worker would spend a budget of its own."
)


def refuse_on_a_worker() -> None:
    """Raise if a task on an executor is about to use a real device."""
    if _ON_A_WORKER.get():
        raise RunError(NO_DEVICE_ON_WORKERS)


def describe(error: BaseException) -> str:
    """The error as text, which is the same wherever its task ran."""
    return str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"


def run_tasks(
    tasks: Mapping[Any, Callable[[], Any]], executor: Executor | None, checkpoints: Path | None
) -> Generator[tuple[Any, Any]]:
    """Each task's key with its result or its exception, in the order in which they end."""
    if executor is None:
        for key, task in tasks.items():
            try:
                result = copy_context().run(_call, task, checkpoints)
            except Exception as error:
                result = error
            yield key, result
        return

    def submit(pool: Executor, key: Any) -> Future[bytes]:
        # Unlike pickle, cloudpickle sends lambdas and the functions of a notebook.
        return pool.submit(_work, cloudpickle.dumps((left[key], checkpoints)))

    left, keys = dict(tasks), {}
    try:
        with suppress(BrokenExecutor):
            for key in tasks:
                keys[submit(executor, key)] = key
        for future in as_completed(keys):
            if not isinstance(future.exception(), BrokenExecutor):
                del left[keys[future]]
                yield keys[future], future.exception() or pickle.loads(future.result())
    finally:
        for future in keys:
            future.cancel()
    if left:
        warnings.warn("A worker died and broke the executor. One new process does the rest.", stacklevel=2)
    # A task that kills its process when it runs alone is the only one that fails.
    while left:
        with ProcessPoolExecutor(1) as alone:
            for key in list(left):
                future = submit(alone, key)
                del left[key]
                yield key, future.exception() or pickle.loads(future.result())
                if isinstance(future.exception(), BrokenExecutor):
                    break


def _call(task: Callable[[], Any], checkpoints: Path | None, on_a_worker: bool = False) -> Any:
    CHECKPOINT_FOLDER.set(checkpoints)
    _ON_A_WORKER.set(on_a_worker)
    return task()


def _keep_to_one_thread() -> None:
    """A forked process inherits its parent's thread pools without their threads, and would wait for ever."""
    threadpool_limits(1)
    os.environ["QISKIT_IN_PARALLEL"] = "TRUE"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


def _work(payload: bytes) -> bytes:
    if os.getpid() != _IMPORTING_PROCESS:
        _keep_to_one_thread()
    try:
        task, checkpoints = pickle.loads(payload)
        return cloudpickle.dumps(copy_context().run(_call, task, checkpoints, on_a_worker=True))
    except Exception as error:
        # Not every exception survives pickling, and one that does not breaks a pool of processes.
        raise RunError(describe(error)) from error
