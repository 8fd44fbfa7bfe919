"""The .dd files of the graph-matching benchmarks, after the dual decomposition of Torresani et al. (2008)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from qiskit_qap.problems.files.text import Line, check_amount, parse_numbers, quote
from qiskit_qap.problems.qap import QAP, Sense, forbidding_value
from qiskit_qap.problems.sparse import SparseQAP
from qiskit_qap.support import Floats, Indices

_FORMS = {"p": "p items places pairs couplings", "a": "a id item place cost", "e": "e id id cost"}
# Comments, and the points' positions and neighbours, none of which changes the objective.
_IGNORED = ("c", "i0", "i1", "n0", "n1")


def parse_dd(lines: Sequence[Line], *, sense: Sense = "min") -> QAP:
    """A matching in which only the listed pairs are allowed, and any item may stay unmatched at no cost."""
    parts: dict[str, list[Line]] = {kind: [] for kind in _FORMS}
    for number, line in lines:
        kind, *words = line.split()
        if kind in _FORMS and len(words) == _FORMS[kind].count(" "):
            parts[kind].append((number, line[1:]))
        elif kind in _FORMS:
            raise ValueError(f"Line {number}: expected '{_FORMS[kind]}', not {quote(line)}.")
        elif kind not in _IGNORED and not line.startswith(("#", "//")):
            raise ValueError(
                f"Line {number}: a line of one matching starts with p, a or e, unlike {quote(line)}."
            )
    if len(parts["p"]) != 1:
        raise ValueError(f"Expected one line '{_FORMS['p']}', but found {len(parts['p'])}.")
    counts = _indices(parts["p"], parse_numbers(parts["p"])[None], [2**31] * 4)
    items, places, pair_count, coupling_count = counts[:, 0].tolist()
    if not items or not places:
        raise ValueError("A matching needs at least one item and one place.")
    check_amount(len(parts["a"]), pair_count, "lines that start with a")
    check_amount(len(parts["e"]), coupling_count, "lines that start with e")

    pairs, couplings = (
        parse_numbers(parts[kind], infinite=True).reshape(-1, width) for kind, width in (("a", 4), ("e", 3))
    )
    ids, item, place = _indices(parts["a"], pairs[:, :3], [pair_count, items, places])
    for what, values in (("id", ids), ("pair", place * items + item)):
        for position in np.setdiff1d(np.arange(pair_count), np.unique(values, return_index=True)[1])[:1]:
            raise ValueError(f"Line {parts['a'][position][0]} repeats the {what} of an earlier line.")
    # The costs of the pairs themselves are the diagonal.
    ends = np.hstack([[ids, ids], _indices(parts["e"], couplings[:, :2], [pair_count] * 2)])
    entries = scipy.sparse.coo_array((np.append(pairs[:, 3], couplings[:, 2]), ends), shape=(pair_count,) * 2)
    vertices = (place * items + item)[ids.argsort()]
    return SparseQAP.from_lists((items, places), sense, vertices, entries, forbidding_value(sense), True)


def _indices(lines: Sequence[Line], values: Floats, limits: Sequence[int]) -> Indices:
    """The columns of ``values``, if they are whole numbers from 0 to below their ``limits``."""
    for row, column in np.argwhere((values < 0) | (values >= limits) | (values != np.floor(values)))[:1]:
        raise ValueError(
            f"Line {lines[row][0]}: expected a whole number from 0 to {limits[column] - 1:,}, "
            f"not {values[row, column]:g}."
        )
    return values.astype(np.intp).T
