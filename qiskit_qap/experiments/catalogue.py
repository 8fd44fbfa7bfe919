"""The paper's figure and tables, and the experiments that go beyond them.

Published values are from Ye, Yan and Yan, "Towards Quantum Machine Learning for Constrained Combinatorial
Optimization: a Quantum QAP Solver", ICML 2023.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, TypeVar

from qiskit_qap.experiments.data import DistortedPoints, RandomTours
from qiskit_qap.experiments.keypoints import HousePairs, WillowPairs, read_house
from qiskit_qap.experiments.methods import (
    DiagonalOnly,
    FlippedReadout,
    OnePass,
    Sampled,
    Trained,
    trained_ngm,
)
from qiskit_qap.experiments.training import OnTourLength, Supervised
from qiskit_qap.models import ConstrainedQAOA, MatchingQNN, PenalisedQAOA, QapQNN
from qiskit_qap.solvers import MeanField, Metropolis, NoisyHungarian, UniformShots
from qiskit_qap.solvers.matchers import import_pygmtools

T = TypeVar("T")

_SHOTS = 1024
# Unscaled, the nine couplings of a vertex rotate its qubit too far. The factor was tuned on other seeds than
# those of the published results.
MATCHING_INPUT_SCALE = 0.4
_FOR_MATCHING = partial(QapQNN, input_scale=MATCHING_INPUT_SCALE)


@dataclass(frozen=True)
class DataColumn:
    """One data set of a table.

    Attributes:
        label: Its heading.
        source: Its ``make(seed)`` gives the data.
        axis: For a curve, what varies from column to column. Each axis gets its own panel.
        level: This column's position on that axis.
    """

    label: str
    source: Any
    axis: str | None = None
    level: float | None = None


@dataclass(frozen=True)
class MethodRow:
    """One method of a table.

    Attributes:
        label: Its heading.
        method: As a study takes it, or a list with one for each column, and ``None`` for an empty cell.
        tests: A costly method answers only the first so many test problems.
        paper: The published value for each column, if any.
        tilted: Whether the method sees each tour as a ``TiltedTSP``.
    """

    label: str
    method: Any
    tests: int | None = None
    paper: Sequence[float] = ()
    tilted: bool = False


@dataclass(frozen=True)
class Experiment:
    """Rows against columns. ``metric`` names the figure that its table and its plot show."""

    title: str
    metric: Literal["gap", "accuracy"]
    columns: Sequence[DataColumn]
    rows: Sequence[MethodRow]


# Without noise in their first step, these controls give one answer, as one pass of a circuit does.
_HUNGARIAN = MethodRow("Control: Hungarian on h", Sampled(NoisyHungarian(0.0), 1))
_MEAN_FIELD = MethodRow("Control: mean field, one answer", Sampled(MeanField(0.0), 1))
_METROPOLIS = MethodRow("Control: one Metropolis sweep", Sampled(Metropolis(0.0), 1))
_UNIFORM = MethodRow("Control: a random answer", Sampled(UniformShots(), 16, "each"))
_DIAGONAL = MethodRow("Control: positions only", DiagonalOnly())
_OPTIMUM = MethodRow("Exact optimum of K", {"method": "exact", "shots": 1})


@dataclass(frozen=True)
class Setting:
    """How much work to do, and where the real keypoints are."""

    full: bool = False
    house: Any = None
    willow: Any = None

    def pick(self, quick: T, full: T) -> T:
        """The value for this setting."""
        return full if self.full else quick

    def points(self, **options: Any) -> DistortedPoints:
        """The paper's graph matching."""
        return DistortedPoints(**options, **self.pick({"training": 32, "test": 10}, {}))

    def tours(self, cities: int) -> DataColumn:
        """The paper's TSP."""
        return DataColumn(
            f"TSP-{cities}", RandomTours(cities=cities, **self.pick({"training": 800, "test": 200}, {}))
        )

    def on_four_cities(self, **model: Any) -> Trained:
        """The paper's model and loss."""
        return Trained(
            Supervised(steps=self.pick(150, 400), restarts=self.pick(1, 4), model=partial(QapQNN, **model))
        )

    def on_four_nodes(self) -> Supervised:
        """The paper's model and loss, on true matchings."""
        steps = self.pick(30, 150)
        return Supervised(steps=steps, batch_size=8, on_truth=True, model=_FOR_MATCHING)


def _figure_7(setting: Setting) -> Experiment:
    levels = {
        "noise": setting.pick((0.05, 0.15), (0.05, 0.1, 0.15, 0.2)),
        "scaling": setting.pick((0.2, 0.4), (0.1, 0.2, 0.3, 0.4)),
    }
    columns = [
        DataColumn(f"{axis} {level}", setting.points(**{axis: level}), axis, level)
        for axis in levels
        for level in levels[axis]
    ]
    rows = [
        MethodRow("QAP-QNN", Trained(setting.on_four_nodes())),
        *_matcher_rows("rrwm", "ipfp", "sm"),
        MethodRow("NGM", partial(trained_ngm, steps=setting.pick(40, 200))),
        _OPTIMUM,
        _DIAGONAL,
        _MEAN_FIELD,
    ]
    return Experiment("Figure 7: matching four nodes", "accuracy", columns, rows)


def _matcher_rows(*names: str) -> list[MethodRow]:
    import_pygmtools()  # If it is missing, say so before any training.
    return [MethodRow(name.upper(), name) for name in names]


def _table_1(setting: Setting) -> Experiment:
    columns = [
        DataColumn(f"scaling {scaling}, noise {noise}", setting.points(nodes=3, scaling=scaling, noise=noise))
        for scaling, noise in ((0.4, 0.0), (0.3, 0.1), (0.2, 0.2), (0.1, 0.3))
    ]
    narrow = Supervised(steps=setting.pick(100, 300), restarts=setting.pick(1, 2), model=_FOR_MATCHING)
    wide = Supervised(steps=setting.pick(10, 60), batch_size=4, model=partial(_FOR_MATCHING, m=2))
    rows = [
        MethodRow("QAP-QNN, m = 1", Trained(narrow), paper=(0.0, 0.03153, 0.03481, 0.0027)),
        MethodRow(
            "QAP-QNN, m = 2", Trained(wide), setting.pick(20, 200), paper=(0.0, 0.02879, 0.00521, 0.00045)
        ),
        *_qaoa_rows(
            setting.pick(20, 100), (0.04211, 0.1321, 0.04307, 0.06325), (0.03419, 0.04236, 0.05941, 0.02729)
        ),
        _DIAGONAL,
        _MEAN_FIELD,
        _METROPOLIS,
        _UNIFORM,
    ]
    return Experiment("Table 1: matching three nodes", "gap", columns, rows)


def _table_2(setting: Setting) -> Experiment:
    published = [
        setting.on_four_cities(),
        Trained(Supervised(steps=setting.pick(15, 800), restarts=setting.pick(1, 4))),
    ]
    on_length = [
        Trained(OnTourLength(candidates=setting.pick(1, 4), steps=300)),
        Trained(OnTourLength(candidates=setting.pick(3, 24), steps=200, refining_steps=setting.pick(0, 300))),
    ]
    on_tilted_length = OnTourLength(
        candidates=setting.pick(2, 6),
        steps=150,
        refining_steps=setting.pick(50, 300),
        refining_rate=0.04,
        refining_sharpness=10.0,
    )
    insertions = {"nearest": (0.0, 0.0198), "random": (0.0, 0.0), "farthest": (0.0, 0.0063)}
    rows = [
        MethodRow("QAP-QNN", published, paper=(0.0076, 0.063)),
        MethodRow("QAP-QNN, trained on tour length", on_length),
        MethodRow("QAP-QNN, tilted K", [None, published[1]], tilted=True),
        MethodRow(
            "QAP-QNN, tilted K, trained on tour length", [None, Trained(on_tilted_length)], tilted=True
        ),
        MethodRow("MatchingQNN, one pass", OnePass(MatchingQNN.pretrained())),
        *_qaoa_rows(setting.pick(4, 30), (0.0647, 0.114), (0.0253, 0.0858)),
        MethodRow("Exact", _OPTIMUM.method, paper=(0.0, 0.0)),
        *(
            MethodRow(f"{rule.capitalize()} insertion", f"{rule}-insertion", paper=paper)
            for rule, paper in insertions.items()
        ),
        MethodRow("SciPy's FAQ", "faq", setting.pick(10, 30)),
        MethodRow("SciPy's 2-opt", "2-opt", setting.pick(10, 30)),
        _HUNGARIAN,
        _MEAN_FIELD,
        _METROPOLIS,
        _UNIFORM,
    ]
    return Experiment("Table 2: tours", "gap", [setting.tours(4), setting.tours(5)], rows)


def _qaoa_rows(tests: int, penalised: tuple[float, ...], constrained: tuple[float, ...]) -> list[MethodRow]:
    return [
        row
        for qaoa, paper in ((PenalisedQAOA(), penalised), (ConstrainedQAOA(), constrained))
        for row in (
            MethodRow(f"{qaoa.label}, mean shot", Sampled(qaoa, _SHOTS, "each"), tests, paper),
            MethodRow(f"{qaoa.label}, commonest shot", Sampled(qaoa, _SHOTS, "commonest"), tests),
        )
    ]


def _table_3(setting: Setting) -> Experiment:
    rows = [
        MethodRow("No constraint layer", setting.on_four_cities(constraint=False), paper=(0.0246,)),
        MethodRow("Encoding only once", setting.on_four_cities(repeat_encoding=False), paper=(0.1256,)),
        MethodRow("The whole model", setting.on_four_cities(), paper=(0.0076,)),
        _MEAN_FIELD,
        _UNIFORM,
    ]
    return Experiment("Table 3: the model without one of its parts", "gap", [setting.tours(4)], rows)


def _table_4(setting: Setting) -> Experiment:
    paper = {2: 0.0732, 4: 0.0421, 6: 0.0076, 8: 0.0044, 10: 0.0101}
    rows = [
        MethodRow(f"{t} blocks", setting.on_four_cities(blocks=t), paper=(gap,)) for t, gap in paper.items()
    ]
    return Experiment(
        "Table 4: the number of blocks", "gap", [setting.tours(4)], [*rows, _MEAN_FIELD, _UNIFORM]
    )


def _table_5(setting: Setting) -> Experiment:
    paper = {0.0: 0.845, 0.01: 0.832, 0.02: 0.813, 0.03: 0.801, 0.04: 0.797, 0.05: 0.78}
    source, recipe = setting.points(noise=0.15), setting.on_four_nodes()
    columns = [DataColumn(f"p = {error:g}", source, "bit-phase flip probability", error) for error in paper]

    def flipped(shots: int, *, on_aer: bool, in_training: bool = False) -> list[Trained]:
        return [
            Trained(
                replace(recipe, readout_error=p if in_training else None),
                partial(FlippedReadout, p, shots, on_aer),
            )
            for p in paper
        ]

    rows = [
        MethodRow(
            "Aer, 1,024 shots", flipped(_SHOTS, on_aer=True), setting.pick(5, 50), tuple(paper.values())
        ),
        MethodRow("Built-in simulator, as for Aer", flipped(_SHOTS, on_aer=False), setting.pick(5, 50)),
        MethodRow("Built-in simulator, 1,024 shots", flipped(_SHOTS, on_aer=False)),
        MethodRow("The same, trained under the noise", flipped(_SHOTS, on_aer=False, in_training=True)),
        MethodRow("Built-in simulator, 16 shots", flipped(16, on_aer=False)),
        MethodRow("Exact marginals", [Trained(recipe)] + [None] * 5),
        _DIAGONAL,
        _MEAN_FIELD,
    ]
    return Experiment("Table 5: readout errors", "accuracy", columns, rows)


def _bandwidth(setting: Setting) -> Experiment:
    columns = [
        DataColumn(f"bandwidth {width}", setting.points(noise=0.15, bandwidth=width), "bandwidth", width)
        for width in setting.pick((0.01, 0.5), (0.01, 0.1, 0.5))
    ]
    rows = [
        MethodRow("QAP-QNN", Trained(setting.on_four_nodes())),
        *_matcher_rows("rrwm"),
        _OPTIMUM,
        _DIAGONAL,
        _MEAN_FIELD,
    ]
    return Experiment("The affinity's bandwidth, at noise 0.15", "accuracy", columns, rows)


def _matching_qnn(setting: Setting) -> Experiment:
    columns = [setting.tours(cities) for cities in range(5, setting.pick(8, 9))]
    drawn: dict[str, Any] = {
        "noisy Hungarians": NoisyHungarian(),
        "mean fields": MeanField(),
        "Metropolis sweeps": Metropolis(),
        "random tours": UniformShots(),
    }
    rows = [
        MethodRow("MatchingQNN, one pass", OnePass(MatchingQNN.pretrained())),
        _HUNGARIAN,
        _MEAN_FIELD,
        _METROPOLIS,
        MethodRow("MatchingQNN, best of 64 shots", Sampled(MatchingQNN.pretrained(), 64)),
        *(MethodRow(f"Control: best of 64 {name}", Sampled(each, 64)) for name, each in drawn.items()),
        MethodRow("Farthest insertion", "farthest-insertion"),
    ]
    rows = [replace(row, tests=setting.pick(50, 200)) for row in rows]
    return Experiment("The pretrained MatchingQNN on tours", "gap", columns, rows)


def _keypoints(setting: Setting) -> Experiment:
    if not (setting.house or setting.willow):
        raise ValueError(
            "The keypoints are not shipped. Name the CMU house folder, the Willow file, or both."
        )
    small, large = [], []
    if setting.house:
        frames, pairs = read_house(setting.house), setting.pick(30, 200)
        small += [
            DataColumn(f"House, {k} points", HousePairs(frames=frames, points=k, pairs=pairs)) for k in (4, 6)
        ]
        whole = HousePairs(frames=frames, points=frames.shape[1], pairs=setting.pick(1, 4))
        large += [DataColumn("House, all points", whole)]
    if setting.willow:
        small += [DataColumn("Willow", WillowPairs(setting.willow))]

    def in_one_circuit(method: Any) -> list[Any]:
        return [method] * len(small) + [None] * len(large)

    drawn = {
        "MatchingQNN, shots": "model",
        "Control: mean-field shots": "mean-field",
        "Control: Metropolis shots": "metropolis",
        "Control: uniform shots": "uniform",
    }
    rows = [
        MethodRow("MatchingQNN, one pass", in_one_circuit(OnePass(MatchingQNN.pretrained()))),
        _HUNGARIAN,
        _MEAN_FIELD,
        *(
            MethodRow(label, {"method": name, "subproblems": setting.pick(4_000, 10_000)})
            for label, name in drawn.items()
        ),
        *_matcher_rows("rrwm", "ipfp", "sm"),
        replace(_OPTIMUM, method=in_one_circuit(_OPTIMUM.method)),
    ]
    return Experiment("Real keypoints", "accuracy", small + large, rows)


EXPERIMENTS: dict[str, Callable[[Setting], Experiment]] = {
    "figure7": _figure_7,
    "table1": _table_1,
    "table2": _table_2,
    "table3": _table_3,
    "table4": _table_4,
    "table5": _table_5,
    "bandwidth": _bandwidth,
    "matching-qnn": _matching_qnn,
    "keypoints": _keypoints,
}
