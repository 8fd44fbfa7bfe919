"""The paper's figure and tables, and the experiments that go beyond them.

Published values are from Ye, Yan and Yan, "Towards Quantum Machine Learning for Constrained Combinatorial
Optimization: a Quantum QAP Solver", ICML 2023.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from qiskit_qap.experiments.data import DistortedPoints, RandomTours
from qiskit_qap.experiments.keypoints import HousePairs, WillowPairs, read_house
from qiskit_qap.experiments.methods import (
    DiagonalOnly,
    FlippedReadout,
    OnePass,
    Optimum,
    Pretrained,
    RandomAnswers,
    Sampled,
    Solved,
    Tilted,
    TrainedNGM,
)
from qiskit_qap.experiments.table import DataColumn, Experiment, MethodRow
from qiskit_qap.experiments.training import OnTourLength, Supervised
from qiskit_qap.models import ConstrainedQAOA, MatchingQNN, PenalisedQAOA
from qiskit_qap.solvers import NoisyHungarian
from qiskit_qap.solvers.matchers import import_pygmtools

T = TypeVar("T")

_SHOTS = 1024
# Unscaled, the nine couplings of a vertex rotate its qubit too far. The factor was tuned on other seeds than
# those of the published results.
MATCHING_INPUT_SCALE = 0.4

_HUNGARIAN = MethodRow("Control: Hungarian on h", Sampled(NoisyHungarian(0.0), 1))
_UNIFORM = MethodRow("Control: a random answer", Sampled(RandomAnswers(), 16, "each"))
_DIAGONAL = MethodRow("Control: positions only", DiagonalOnly())
_OPTIMUM = MethodRow("Exact optimum of K", Optimum())


@dataclass(frozen=True)
class Setting:
    """How much work to do, and where the real keypoints are."""

    full: bool = False
    house: Path | None = None
    willow: Path | None = None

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

    def on_four_cities(self, **model: Any) -> OnePass:
        """The paper's model and loss."""
        return OnePass(Supervised(steps=self.pick(150, 400), restarts=self.pick(1, 4), **model))

    def on_four_nodes(self) -> Supervised:
        """The paper's model and loss, on true matchings."""
        steps = self.pick(30, 150)
        return Supervised(steps=steps, batch_size=8, on_truth=True, input_scale=MATCHING_INPUT_SCALE)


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
        MethodRow("QAP-QNN", OnePass(setting.on_four_nodes())),
        *_matcher_rows("rrwm", "ipfp", "sm"),
        MethodRow("NGM", TrainedNGM(setting.pick(40, 200))),
        _OPTIMUM,
        _DIAGONAL,
    ]
    return Experiment("Figure 7: matching four nodes", "accuracy", columns, rows)


def _matcher_rows(*names: str) -> list[MethodRow]:
    import_pygmtools()  # If it is missing, say so before any training.
    return [MethodRow(name.upper(), Solved(name)) for name in names]


def _table_1(setting: Setting) -> Experiment:
    columns = [
        DataColumn(f"scaling {scaling}, noise {noise}", setting.points(nodes=3, scaling=scaling, noise=noise))
        for scaling, noise in ((0.4, 0.0), (0.3, 0.1), (0.2, 0.2), (0.1, 0.3))
    ]
    narrow = Supervised(
        steps=setting.pick(100, 300), restarts=setting.pick(1, 2), input_scale=MATCHING_INPUT_SCALE
    )
    wide = replace(narrow, m=2, steps=setting.pick(10, 60), batch_size=4, restarts=1)
    rows = [
        MethodRow("QAP-QNN, m = 1", OnePass(narrow), paper=(0.0, 0.03153, 0.03481, 0.0027)),
        MethodRow(
            "QAP-QNN, m = 2", OnePass(wide), setting.pick(20, 200), paper=(0.0, 0.02879, 0.00521, 0.00045)
        ),
        *_qaoa_rows(
            setting.pick(20, 100), (0.04211, 0.1321, 0.04307, 0.06325), (0.03419, 0.04236, 0.05941, 0.02729)
        ),
        _DIAGONAL,
        _UNIFORM,
    ]
    return Experiment("Table 1: matching three nodes", "gap", columns, rows)


def _table_2(setting: Setting) -> Experiment:
    published = {
        "TSP-4": setting.on_four_cities(),
        "TSP-5": OnePass(Supervised(steps=setting.pick(15, 800), restarts=setting.pick(1, 4))),
    }
    on_length = {
        "TSP-4": OnePass(OnTourLength(candidates=setting.pick(1, 4), steps=300)),
        "TSP-5": OnePass(
            OnTourLength(candidates=setting.pick(3, 24), steps=200, refining_steps=setting.pick(0, 300))
        ),
    }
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
        MethodRow("QAP-QNN, tilted K", {"TSP-5": Tilted(published["TSP-5"])}),
        MethodRow("QAP-QNN, tilted K, trained on tour length", {"TSP-5": Tilted(OnePass(on_tilted_length))}),
        MethodRow("MatchingQNN, one pass", Pretrained()),
        *_qaoa_rows(setting.pick(4, 30), (0.0647, 0.114), (0.0253, 0.0858)),
        MethodRow("Exact", Optimum(), paper=(0.0, 0.0)),
        *(
            MethodRow(f"{rule.capitalize()} insertion", Solved(f"{rule}-insertion"), paper=paper)
            for rule, paper in insertions.items()
        ),
        MethodRow("SciPy's FAQ", Solved("faq"), setting.pick(10, 30)),
        MethodRow("SciPy's 2-opt", Solved("2-opt"), setting.pick(10, 30)),
        _HUNGARIAN,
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
        _UNIFORM,
    ]
    return Experiment("Table 3: the model without one of its parts", "gap", [setting.tours(4)], rows)


def _table_4(setting: Setting) -> Experiment:
    paper = {2: 0.0732, 4: 0.0421, 6: 0.0076, 8: 0.0044, 10: 0.0101}
    rows = [
        MethodRow(f"{t} blocks", setting.on_four_cities(blocks=t), paper=(gap,)) for t, gap in paper.items()
    ]
    return Experiment("Table 4: the number of blocks", "gap", [setting.tours(4)], [*rows, _UNIFORM])


def _table_5(setting: Setting) -> Experiment:
    paper = {0.0: 0.845, 0.01: 0.832, 0.02: 0.813, 0.03: 0.801, 0.04: 0.797, 0.05: 0.78}
    source, recipe = setting.points(noise=0.15), setting.on_four_nodes()
    columns = [DataColumn(f"p = {error:g}", source, "bit-phase flip probability", error) for error in paper]

    def flipped(shots: int, *, on_aer: bool, in_training: bool = False) -> dict[str, FlippedReadout]:
        return {
            column.label: FlippedReadout(
                replace(recipe, readout_error=p if in_training else None), p, shots, on_aer
            )
            for column, p in zip(columns, paper, strict=True)
        }

    rows = [
        MethodRow(
            "Aer, 1,024 shots", flipped(_SHOTS, on_aer=True), setting.pick(5, 50), tuple(paper.values())
        ),
        MethodRow("Built-in simulator, as for Aer", flipped(_SHOTS, on_aer=False), setting.pick(5, 50)),
        MethodRow("Built-in simulator, 1,024 shots", flipped(_SHOTS, on_aer=False)),
        MethodRow("The same, trained under the noise", flipped(_SHOTS, on_aer=False, in_training=True)),
        MethodRow("Built-in simulator, 16 shots", flipped(16, on_aer=False)),
        MethodRow("Exact marginals", {columns[0].label: OnePass(recipe)}),
        _DIAGONAL,
    ]
    return Experiment("Table 5: readout errors", "accuracy", columns, rows)


def _bandwidth(setting: Setting) -> Experiment:
    columns = [
        DataColumn(f"bandwidth {width}", setting.points(noise=0.15, bandwidth=width), "bandwidth", width)
        for width in setting.pick((0.01, 0.5), (0.01, 0.1, 0.5))
    ]
    rows = [
        MethodRow("QAP-QNN", OnePass(setting.on_four_nodes())),
        *_matcher_rows("rrwm"),
        _OPTIMUM,
        _DIAGONAL,
    ]
    return Experiment("The affinity's bandwidth, at noise 0.15", "accuracy", columns, rows)


def _matching_qnn(setting: Setting) -> Experiment:
    columns = [setting.tours(cities) for cities in range(5, setting.pick(8, 9))]
    tests = setting.pick(50, 200)
    rows = [
        MethodRow("MatchingQNN, one pass", Pretrained(), tests),
        replace(_HUNGARIAN, tests=tests),
        MethodRow("MatchingQNN, best of 64 shots", Sampled(MatchingQNN.pretrained(), 64), tests),
        MethodRow("Control: best of 64 noisy Hungarians", Sampled(NoisyHungarian(0.2), 64), tests),
        MethodRow("Control: best of 64 random tours", Sampled(RandomAnswers(), 64), tests),
        MethodRow("Farthest insertion", Solved("farthest-insertion"), tests),
    ]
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

    def by_size(in_one_circuit: Any, searched: Any = None) -> dict[str, Any]:
        return {c.label: in_one_circuit for c in small} | {c.label: searched for c in large if searched}

    budget = setting.pick(4_000, 10_000)
    rows = [
        MethodRow("MatchingQNN, one pass", by_size(Pretrained())),
        MethodRow(
            "MatchingQNN, shots", by_size(Sampled(MatchingQNN.pretrained(), 16), Solved("model", budget))
        ),
        *_matcher_rows("rrwm", "ipfp", "sm"),
        replace(_OPTIMUM, method=by_size(Optimum())),
        _HUNGARIAN,
        MethodRow("Control: uniform shots", by_size(Sampled(RandomAnswers(), 16), Solved("uniform", budget))),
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
