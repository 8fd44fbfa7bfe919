"""TSPLIB's problem files (G. Reinelt, TSPLIB 95), with the library's own rounding of distances."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from qiskit_qap.problems.files.text import Line, check_amount, parse_count, parse_numbers, quote
from qiskit_qap.problems.metrics import Metric, check_city_count, euclidean, pairwise, squared_distance
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Floats

_KEYWORD = re.compile(r"(?P<section>\w+_SECTION)\s*:?(?P<rest>.*)|(?P<key>[A-Z]\w*)\s*:(?P<value>.*)", re.I)
_READ_SECTIONS = {"NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION"}
_CITIES_TO_JUDGE_BY = 100
_LARGEST_ROUNDING_ERROR = 0.3


@dataclass
class Parts:
    """A file's ``KEY: value`` entries, and the lines of each section. ``ended`` says that it has an EOF."""

    entries: dict[str, str] = field(default_factory=dict)
    sections: dict[str, list[Line]] = field(default_factory=dict)
    ended: bool = False

    def word(self, key: str, default: str = "") -> str:
        """The first word of an entry. A remark may follow it."""
        words = self.entries.get(key, "").upper().split() or default.split()
        if not words:
            raise ValueError(f"The file has no {key}. A TSPLIB file needs it.")
        return words[0]

    def section(self, name: str) -> list[Line]:
        """The lines of a section that must be there."""
        if name not in self.sections:
            raise ValueError(f"The file has no {name}.")
        return self.sections[name]


def is_tsplib(lines: Sequence[Line]) -> bool:
    """Whether the file opens with a keyword."""
    return _KEYWORD.fullmatch(lines[0][1]) is not None


def split_parts(lines: Sequence[Line]) -> Parts:
    """Sort the lines of a problem or tour file into entries and sections."""
    parts, section = Parts(), None
    for position, (number, line) in enumerate(lines, 1):
        match = _KEYWORD.fullmatch(line)
        if line.upper() == "EOF":
            parts.ended = True
            if any(later.upper() != "EOF" for _, later in lines[position:]):
                raise ValueError(f"Line {number}: more text follows EOF.")
        elif match and match["section"]:
            section = parts.sections.setdefault(match["section"].upper(), [])
            section += [(number, match["rest"])] if match["rest"] else []
        elif match:
            parts.entries[match["key"].upper()], section = match["value"], None
        elif section is None:
            raise ValueError(f"Line {number}: expected 'KEY: value' or a section, not {quote(line)}.")
        else:
            section.append((number, line))
    return parts


def parse_tsplib(lines: Sequence[Line]) -> TSP:
    """A symmetric or asymmetric problem, whose cities are named by their numbers in the file."""
    parts = split_parts(lines)
    if (kind := parts.word("TYPE", "TSP")) not in ("TSP", "ATSP"):
        raise ValueError(f"TYPE {quote(kind)} is not supported. A problem must be a TSP or an ATSP.")
    if refused := sorted(set(parts.sections) - _READ_SECTIONS):
        feature = refused[0].removesuffix("_SECTION").replace("_", " ").lower()
        raise ValueError(
            f"{refused[0]} is not supported, and an answer that ignored the {feature} would mislead."
        )
    cities = parse_count("DIMENSION", parts.word("DIMENSION"))
    check_city_count(cities)
    weight_type = parts.word("EDGE_WEIGHT_TYPE")
    if weight_type == "EXPLICIT":
        return TSP(_explicit_distances(parts, cities), names=range(1, cities + 1))
    if weight_type not in _METRICS:
        raise ValueError(
            f"EDGE_WEIGHT_TYPE {quote(weight_type)} is not supported. Use EXPLICIT, {', '.join(_METRICS)}."
        )
    numbers, points = _nodes(parts, cities, 3 if "3D" in weight_type else 2)
    geographic = weight_type == "GEO"
    points = _degrees(points) if geographic else points
    exact, rounding = _METRICS[weight_type]
    _check_rounding(weight_type, points)
    distances = pairwise(points, lambda first, second: rounding(exact(first, second)))
    return TSP(distances, names=numbers, coordinates=points, geographic=geographic)


def _check_rounding(weight_type: str, points: Floats) -> None:
    """Judge by a sample of cities and their nearest neighbours, since tours consist of such roads."""
    metric, rounding = _METRICS[weight_type]
    exact = metric(points[:: 1 + len(points) // _CITIES_TO_JUDGE_BY, None], points[None])
    nearest = exact.min(axis=1, where=exact > 1e-6 * exact.max(), initial=exact.max())
    blurred = np.abs(rounding(nearest) - nearest).sum() > _LARGEST_ROUNDING_ERROR * nearest.sum()
    farthest = rounding(exact).max()
    # All tours through three cities are equally long.
    if len(points) > 3 and exact.any() and (blurred or (farthest <= 1 and (rounding(exact) != exact).any())):
        effect = "makes all distances 0" if not farthest else "destroys the distances between neighbours"
        raise ValueError(
            f"TSPLIB's rounding to whole numbers ({weight_type}) {effect}: they are about "
            f"{np.median(nearest):.2g} apart. Multiply the coordinates by 1,000 or more, or save them as a "
            "table (.csv), whose distances are not rounded."
        )


def _nodes(parts: Parts, cities: int, dimensions: int) -> tuple[range, Floats]:
    """The nodes' numbers and their coordinates, in the order of those numbers."""
    lines = parts.section("NODE_COORD_SECTION")
    check_amount(len(lines), cities, "lines in NODE_COORD_SECTION", may_be_cut=not parts.ended)
    for number, line in lines:
        if len(line.split()) != 1 + dimensions:
            raise ValueError(
                f"Line {number}: expected a node and {dimensions} coordinates, not {quote(line)}."
            )
    rows = parse_numbers(lines).reshape(cities, -1)
    rows = rows[rows[:, 0].argsort()]
    numbers = range(cities) if rows[0, 0] == 0 else range(1, cities + 1)
    if (missing := np.setdiff1d(numbers, rows[:, 0])).size:
        raise ValueError(f"NODE_COORD_SECTION lacks node {missing[0]}.")
    return numbers, rows[:, 1:]


def _explicit_distances(parts: Parts, cities: int) -> Floats:
    layout = parts.word("EDGE_WEIGHT_FORMAT")
    triangle = re.fullmatch("(UPPER|LOWER)(_DIAG)?_(ROW|COL)", layout)
    if not triangle and layout != "FULL_MATRIX":
        raise ValueError(f"EDGE_WEIGHT_FORMAT {quote(layout)} is not a matrix layout of TSPLIB.")
    weights = parse_numbers(parts.section("EDGE_WEIGHT_SECTION"), infinite=True)
    what = f"weights for {cities:,} cities as {layout}"
    if not triangle:
        check_amount(len(weights), cities**2, what, may_be_cut=not parts.ended)
        return weights.reshape(cities, cities)
    half, diagonal, order = triangle.groups()
    check_amount(
        len(weights), cities * (cities + 1 if diagonal else cities - 1) // 2, what, may_be_cut=not parts.ended
    )
    lower = np.tri(cities, k=0 if diagonal else -1, dtype=bool)
    # In a symmetric matrix, one triangle by columns is the other by rows.
    listed = lower if (half == "LOWER") == (order == "ROW") else lower.T
    distances = np.zeros((cities, cities))
    distances[listed] = distances.T[listed] = weights
    return distances


def _nearest(values: Floats) -> Floats:
    """TSPLIB rounds halves up, and NumPy to even."""
    return np.floor(values + 0.5)


def _degrees(values: Floats) -> Floats:
    """From degrees and minutes, written DDD.MM. The published optima rest on truncating, not rounding."""
    return np.trunc(values) + 5 * (values - np.trunc(values)) / 3


def _geographic(first: Floats, second: Floats) -> Floats:
    """Kilometres, with the library's own values of pi and of the Earth's radius."""
    first, second = 3.141592 * first / 180, 3.141592 * second / 180
    q1, q2 = np.cos(first[..., 1] - second[..., 1]), np.cos(first[..., 0] - second[..., 0])
    q3 = np.cos(first[..., 0] + second[..., 0])
    return 6378.388 * np.arccos(np.clip(0.5 * ((1 + q1) * q2 - (1 - q1) * q3), -1, 1))


_NORMS: dict[str, Metric] = {
    "EUC": euclidean,
    "MAN": lambda first, second: np.abs(first - second).sum(axis=-1),
    "MAX": lambda first, second: np.abs(first - second).max(axis=-1),
}
#: The exact distance, and how the library rounds it.
_METRICS: dict[str, tuple[Metric, Callable[[Floats], Floats]]] = {
    **{f"{name}_{dimensions}D": (norm, _nearest) for name, norm in _NORMS.items() for dimensions in (2, 3)},
    "CEIL_2D": (euclidean, np.ceil),
    "ATT": (lambda first, second: np.sqrt(squared_distance(first, second) / 10), np.ceil),
    "GEO": (_geographic, lambda kilometres: np.floor(kilometres + 1)),
}
