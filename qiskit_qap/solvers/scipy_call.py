"""``scipy.optimize.quadratic_assignment``, answered by ``solve``."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from qiskit_qap.problems import QAP
from qiskit_qap.solvers.solving import solve

_SCIPYS_METHODS = ("faq", "2opt")
_SCIPYS_OPTIONS = (
    "maximize",
    "partial_match",
    "partial_guess",
    "rng",
    "P0",
    "shuffle_input",
    "maxiter",
    "tol",
)


def quadratic_assignment(
    A: ArrayLike, B: ArrayLike, method: str = "model", options: Mapping[str, Any] | None = None
) -> optimize.OptimizeResult:
    """Find the permutation p for which ``sum A[i, j] * B[p[i], p[j]]`` is smallest, with SciPy's arguments.

    Args:
        A: A square matrix, such as flows or a graph's adjacency matrix.
        B: One of the same size, such as distances.
        method: Any method of :func:`solve`, by default the circuit. ``"faq"`` and ``"2opt"`` call SciPy.
        options: SciPy's ``maximize``, ``partial_match`` and ``rng``, and any option of :func:`solve`. A
            ``partial_guess``, or a matrix ``P0``, becomes the start. ``maxiter``, ``tol`` and
            ``shuffle_input`` steer FAQ alone, so the other methods check them and do not use them.

    Returns:
        SciPy's result: ``col_ind`` is p, ``fun`` its objective, and ``nit`` the sub-problems, steps or starts
        that it took. Unless SciPy itself ran, ``result`` holds the :class:`Result` of :func:`solve`.

    Raises:
        ValueError: If a matrix, a pair or an option is wrong.
        RunError: As for :func:`solve`.

    Example:
        >>> found = quadratic_assignment([[0, 9, 1], [9, 0, 2], [0, 0, 0]], [[0, 5, 4], [5, 0, 1], [3, 1, 0]])
        >>> found.col_ind.tolist(), found.fun
        ([1, 2, 0], 29.0)
    """
    scipys, method = dict(options or {}), method.lower()
    if method in _SCIPYS_METHODS:
        return optimize.quadratic_assignment(A, B, method, scipys)
    # With a backend or a sampler, solve takes keywords that its signature does not list, and checks them.
    listed, takes_more = inspect.signature(solve).parameters, "backend" in scipys or method == "qubo"
    names = [name for name in scipys if name not in _SCIPYS_OPTIONS and (takes_more or name in listed)]
    ours, guess = {name: scipys.pop(name) for name in names}, scipys.pop("partial_guess", None)
    # On matrices of zeros SciPy only checks the call, and gives the errors and warnings that programs expect.
    checked = optimize.quadratic_assignment(np.zeros(np.shape(A)), np.zeros(np.shape(B)), "faq", scipys)
    if not (n := len(checked.col_ind)):
        return checked

    fixed = _pairs(scipys.get("partial_match"))
    problem = QAP.from_flow_distance(
        np.atleast_2d(A), np.atleast_2d(B), sense="max" if scipys.get("maximize") else "min"
    )
    if guess is not None or not isinstance(scipys.get("P0", ""), str):
        ours["start"] = _start(n, fixed, _pairs(guess), scipys.get("P0", ""))
    # Without rng, SciPy follows the global seed, which programs set to make their runs repeatable.
    seed = np.random.randint(2**31) if scipys.get("rng") in (None, np.random) else scipys["rng"]  # noqa: NPY002
    result = solve(problem, method=method, **{"fixed": fixed, "seed": seed, **ours})
    nit = result.subproblems or result.moves or result.starts or min(result.proposed, 1)
    return optimize.OptimizeResult(col_ind=result.assignment, fun=result.objective, nit=nit, result=result)


def _pairs(rows: ArrayLike | None) -> dict[int, int]:
    return dict([] if rows is None else np.atleast_2d(rows).astype(int).tolist())


def _start(n: int, fixed: dict[int, int], guess: dict[int, int], P0: Any) -> np.ndarray:
    """The permutation with the fixed pairs that follows the guess, and then ``P0``, most closely."""
    scores = np.zeros((n, n))
    if not isinstance(P0, str):
        scores[np.ix_(np.setdiff1d(range(n), list(fixed)), np.setdiff1d(range(n), list(fixed.values())))] = P0
    if not all(0 <= index < n for pair in guess.items() for index in pair):
        raise ValueError(f"partial_guess must hold indices from 0 to {n - 1}.")
    # A pair of the guess outweighs all of P0, and a fixed pair the whole guess.
    for weight, pairs in ((n + 1, guess), ((n + 2) ** 2, fixed)):
        scores[list(pairs), list(pairs.values())] = weight
    return optimize.linear_sum_assignment(scores, maximize=True)[1]
