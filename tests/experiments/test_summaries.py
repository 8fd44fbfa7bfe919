from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from qiskit_qap.experiments import summarise
from qiskit_qap.experiments.studies import COLUMNS


def table(method="a", seed=0, **columns):
    rows = pd.DataFrame({"method": method, **columns, "seed": seed})
    return rows.reindex(columns=[*dict.fromkeys([*rows, *COLUMNS])]).fillna(
        {"problem": rows.index.to_series()}
    )


def test_one_seed_has_the_textbook_error_and_pairs_cancel_what_the_problems_share():
    gaps = np.array([0.1, 0.5, 0.3, 0.9])
    rows = pd.concat([table("a", gap=gaps), table("b", gap=gaps + np.array([0.01, 0.02, 0.03, 0.02]))[::-1]])
    summary = summarise(rows, against="a")
    assert summary.loc["a", ["gap", "gap_se"]].tolist() == pytest.approx([0.45, gaps.std(ddof=1) / 2])
    assert summary.loc["b", ["gap_diff", "gap_diff_se"]].tolist() == pytest.approx(
        [0.02, (2 / 3) ** 0.5 / 200]
    )


@pytest.mark.parametrize(("by_seed", "by_problem"), [(0, 0), (1, 0), (0, 2), (1, 2)])
def test_the_error_is_the_spread_of_the_mean_over_repeated_studies(by_seed, by_problem):
    rng, (repeat, seed, problem) = np.random.default_rng(0), np.indices((200, 8, 30)).reshape(3, -1)
    gaps = (
        rng.normal(0, by_seed, (200, 8, 1))
        + rng.normal(0, by_problem, (200, 1, 30))
        + rng.normal(size=(200, 8, 30))
    )
    summary = summarise(table(repeat=repeat, seed=seed, problem=problem, gap=gaps.ravel()))
    true = np.sqrt(by_seed**2 / 8 + by_problem**2 / 30 + 1 / 240)
    assert 0.95 < np.sqrt((summary.gap_se**2).mean()) / true < 1.2


@pytest.mark.parametrize("optimal", [0, 1, 3, 6])
def test_the_chance_is_that_of_every_choice_of_shots(optimal):
    summary = summarise(table(shots=[6], optimal_shots=[optimal]), within=[1, 4, 6, 7]).iloc[0]
    for k in (1, 4, 6):
        assert summary[f"chance_{k}"] == pytest.approx(
            np.mean([min(c) < optimal for c in combinations(range(6), k)])
        )
    assert "chance_7" not in summary


def test_time_to_solution_counts_shots_or_whole_runs():
    shots = table(
        "shots", problem=[0, 1, 2], shots=10, optimal_shots=[0, 5, 10], seconds=1.0, qpu_seconds=2.0
    )
    runs = table("runs", problem=0, seed=[0, 1], shots=500, solved=[0, 1], seconds=3.0)
    summary, tries = summarise(pd.concat([shots, runs])), np.log(0.01) / np.log(0.5)
    assert summary.tts.tolist() == pytest.approx([0.1 * tries, 3 * tries])
    assert summary.qpu_tts["shots"] == pytest.approx(0.2 * tries)


def test_a_grid_is_kept_apart_even_where_it_holds_none():
    rows = pd.concat(
        [
            table(name, backend=[None, "x"], problem=0, objective=each)
            for name, each in {"a": [1, 2], "b": [4, None]}.items()
        ]
    )
    summary = summarise(rows, against="a")
    assert summary.index.names == ["backend", "method"] and summary.failed.tolist() == [0, 0, 0, 1]
    assert summary.objective_diff.tolist()[:3] == [0, 0, 3]
    assert summarise(rows, by=[]).objective.tolist() == [1.5, 4]
    assert summarise(rows.assign(mine=range(4)), against="a").equals(summary)
    with pytest.raises(ValueError, match="unlike 'c'"):
        summarise(rows, against="c")


@pytest.mark.parametrize("grid", [{}, {"depth": 2}, {"backend": "$x"}])
def test_the_plot_has_error_bars(grid):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from qiskit_qap.plots import plot_summary

    figure = plot_summary(summarise(table(gap=[0.1, 0.3], **grid)))
    figure.draw_without_rendering()
    (bar,) = figure.axes[0].containers[0].lines[2][0].get_segments()
    pyplot.close(figure)
    assert bar[:, 1 if grid else 0] == pytest.approx([0.1, 0.3])
