"""Figures of problems, answers, circuits and training runs. They need the extra ``plot``.

Each function returns a matplotlib figure, which a notebook shows and a script passes to
:func:`save_figure` or shows with ``matplotlib.pyplot.show``. Most can draw into your own ``ax`` instead.
"""

from importlib.util import find_spec

if missing := [name for name in ("matplotlib", "pylatexenc") if find_spec(name) is None]:
    raise ModuleNotFoundError(
        f"Plots need {' and '.join(missing)}. In the project's folder, run: pip install '.[plot]'",
        name=missing[0],
    )

from qiskit_qap.plots.chips import plot_chip_layout
from qiskit_qap.plots.circuits import plot_circuit, plot_gate_counts
from qiskit_qap.plots.curves import plot_noise_sweep, plot_summary, plot_training
from qiskit_qap.plots.figures import save_figure
from qiskit_qap.plots.grids import plot_marginals, plot_qubo
from qiskit_qap.plots.solutions import plot_matching, plot_solution, plot_tour

__all__ = [
    "plot_chip_layout",
    "plot_circuit",
    "plot_gate_counts",
    "plot_marginals",
    "plot_matching",
    "plot_noise_sweep",
    "plot_qubo",
    "plot_solution",
    "plot_summary",
    "plot_tour",
    "plot_training",
    "save_figure",
]
