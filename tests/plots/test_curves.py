import numpy as np
import pandas as pd
import pytest

from qiskit_qap.learning import FitResult, Validation
from qiskit_qap.plots import plot_noise_sweep, plot_summary, plot_training


def curves(figure):
    return {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines}


def test_the_kept_restart_stands_out(legible):
    history = [
        Validation(0, 0, 5.0, None, None),
        Validation(0, 10, 4.0, None, 4.5),
        Validation(1, 0, 6.0, None, None),
        Validation(1, 10, 2.0, None, 3.0),
    ]
    figure = plot_training(FitResult(np.zeros(1), history[3], history, 0, 0), controls={"chance": 9})
    assert curves(figure) == {
        "other restarts": [[0, 5], [10, 4]],
        "training": [[10, 3]],
        "validation": [[0, 6], [10, 2]],
        "weights kept": [[10, 2]],
        "chance": [[0, 9], [1, 9]],
    }
    assert figure.axes[0].get_ylim()[1] > 9
    assert {"Step", "Loss", "chance"} <= set(legible(figure))


def test_a_long_series_is_averaged():
    drawn = curves(plot_training({"long": np.tile([1, 3], 200), "short": [4, 2]}))
    assert drawn["long"] == [[step + 0.5, 2] for step in range(1, 400, 2)]
    assert drawn["short"] == [[1, 4], [2, 2]]


def test_a_sweep_is_sorted_by_level(legible):
    figure = plot_noise_sweep([0.002, 0, 0.001], {"model": [0.3, 0.9, 0.6]}, controls={"uniform": 0.1})
    assert curves(figure)["model"] == [[0, 0.9], [0.001, 0.6], [0.002, 0.3]]
    assert {"Error probability", "model", "uniform"} <= set(legible(figure))


def test_bad_series_are_named():
    with pytest.raises(ValueError, match="2 levels, but model has 3"):
        plot_noise_sweep([0, 1], {"model": [1, 2, 3]})
    with pytest.raises(ValueError, match="row of numbers"):
        plot_training([])


def test_equal_curves_of_a_summary_are_drawn_side_by_side():
    index = pd.MultiIndex.from_product([[1, 2], ["a", "b"]], names=["depth", "method"])
    ax = plot_summary(pd.DataFrame({"gap": 0.5, "gap_se": 0.1}, index)).axes[0]
    first, second = (each.lines[0].get_transform().transform((1, 0.5)) for each in ax.containers)
    assert second[0] - first[0] > 5 and second[1] == first[1]
    assert ax.get_xlim()[0] < 1 < 2 < ax.get_xlim()[1]
