"""``summarise``: a study's means with their standard errors, and what follows from its shots."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import gammaln

from qiskit_qap.experiments.studies import COLUMNS
from qiskit_qap.support import check_count

# Time to solution is the time after which an optimum is still missing with this chance.
_MISS = 0.01


def summarise(
    rows: pd.DataFrame,
    against: str | None = None,
    *,
    by: Iterable[str] | None = None,
    within: int | Iterable[int] = (1, 16),
) -> pd.DataFrame:
    """Condense the rows of a study to one for each point and method.

    A standard error counts both the choice of the problems and that of the seeds. The rows of one problem, or
    of one seed, are not taken for independent.

    Args:
        rows: What :func:`study` returned, or a part of it.
        against: A method's label. Each mean then gets its paired difference from that method's, on the same
            point, seed and problem.
        by: The columns to keep apart, beside the method. By default those of the grid.
        within: The numbers of shots for which to give the chance of an optimum.

    Returns:
        A table with the index ``by`` and ``method``. :ref:`The guide <summary-columns>` lists the columns.
        Those that would be empty are left out.

    Raises:
        ValueError: If ``against`` or ``by`` is not in the rows, or the rows to pair are not unique.

    >>> from qiskit_qap.experiments import study
    >>> from qiskit_qap.problems import random_problems
    >>> rows = study(random_problems("tsp", 5, 50, seed=0), ["mean-field", "uniform"], progress=False)
    >>> lead = summarise(rows, against="uniform").loc["mean-field"]
    >>> bool(lead.gap_diff < -3 * lead.gap_diff_se)
    True
    """
    if missing := set(COLUMNS) - set(rows):
        raise ValueError(f"These are not the rows of a study: they have no column {missing.pop()!r}.")
    # A grid's columns follow the method. Other new columns count only where they tell joined studies apart.
    grid = [name for name in rows.loc[:, "method":"seed"] if name not in COLUMNS]
    if rows.duplicated([*grid, "method", "seed", "problem"]).any():
        grid = [name for name in rows if name not in COLUMNS]
    keys = [*(grid if by is None else [by] if isinstance(by, str) else by), "method"]
    if unknown := set(keys) - set(rows):
        raise ValueError(f"The rows have no column {unknown.pop()!r}.")
    pair = [*grid, "seed", "problem"]
    figures = rows[["objective", "gap", "solved", "accuracy"]].copy()
    for k in within if isinstance(within, Iterable) else [within]:
        figures[f"chance_{k}"] = _chance(rows.shots, rows.optimal_shots, check_count("within", k))
    if against is not None:
        theirs = pd.concat([rows[pair], figures], axis=1)[rows.method == against]
        if theirs.empty or theirs.duplicated(pair).any():
            raise ValueError(
                f"against must be a method with one row for each point, seed and problem, unlike {against!r}."
            )
        differences = figures - rows[pair].merge(theirs, "left", pair)[list(figures)].to_numpy()
        figures = pd.concat([figures, differences.add_suffix("_diff")], axis=1)

    def grouped(values: pd.DataFrame | pd.Series, *more: str) -> pd.api.typing.DataFrameGroupBy:
        return values.groupby(
            [rows[name] for name in dict.fromkeys([*keys, *more])], sort=False, dropna=False
        )

    def regrouped(means: pd.DataFrame | pd.Series) -> pd.api.typing.DataFrameGroupBy:
        return means.groupby(level=keys, sort=False, dropna=False)

    # Clustered by seed and by problem (Cameron, Gelbach and Miller, 2011), and never below either alone.
    by_seed, by_problem = (
        regrouped(grouped(figures, name).mean()).sem() ** 2 for name in ("seed", "problem")
    )
    means, both = grouped(figures).mean(), by_seed + by_problem - grouped(figures).sem() ** 2
    summary = pd.DataFrame({"rows": grouped(rows).size(), "failed": grouped(rows.objective.isna()).sum()})
    for name in figures:
        summary[name], summary[f"{name}_se"] = (
            means[name],
            np.sqrt(np.fmax(np.fmax(by_seed[name], by_problem[name]), both[name])),
        )

    # A try is a shot, or a whole run of a search or a classical method.
    tries = rows.shots.where(rows.optimal_shots.notna(), 1)
    each = {
        "hit": rows.optimal_shots.fillna(rows.solved) / tries,
        "tts": rows.seconds / tries,
        "qpu_tts": rows.qpu_seconds / tries,
    }
    problems = grouped(pd.DataFrame(each), *grid, "problem").mean()
    with np.errstate(divide="ignore"):
        needed = np.maximum(1, -np.log(_MISS) / np.abs(np.log1p(-problems.pop("hit"))))
    summary = pd.concat(
        [
            summary,
            grouped(rows[["seconds", "qpu_seconds"]]).mean(),
            regrouped(problems.mul(needed, axis=0)).median(),
        ],
        axis=1,
    )
    return summary.dropna(axis=1, how="all")


def _chance(shots: pd.Series, optimal: pd.Series, k: int) -> pd.Series:
    """The chance that k of a row's shots, taken at random, hold an optimum. It estimates without bias."""
    others = shots - optimal
    # The logarithm of C(others, k) / C(shots, k). It is NaN if there are fewer than k shots.
    miss = gammaln(others + 1) - gammaln(others - k + 1) - (gammaln(shots + 1) - gammaln(shots - k + 1))
    return 1 - np.exp(miss)
