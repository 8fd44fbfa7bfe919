"""Flag synthesis: the cheap circuit for a constraint layer whose state is among the partial matchings.

Flag i says that item i is placed, and flag n + a that place a is taken. A vertex may then turn only together
with its two flags, between 000 and 111. That rotation is the product of four commuting ones: XXX by a quarter
of the angle, and XYY, YXY and YYX by minus a quarter. It treats its three qubits alike.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache
from math import pi

import numpy as np
from qiskit.circuit import Gate, ParameterExpression, QuantumCircuit
from qiskit.quantum_info import Operator

from transpile_passes.layers import Angle, ConstrainedRX

VERTEX = "qap_vertex"

# Recipes for a vertex's rotation. Their Clifford gates turn each of the four terms in turn into a Z on one
# qubit, where an RZ applies it, and they do so with the fewest CZ gates. Each word is a gate's name and its
# qubits. The names + and - stand for an RZ by plus or minus a quarter of the angle.
# This one is for three qubits that are all coupled.
TRIANGLE = (
    "h0 cz01 h1 sx2 cz12 sx1 +1 h0 h1 cz01 h2 +2 h2 cz02 h2 +2 h1 +1 sx1 h2 cz12 sx0 h1 cz01 "
    "sxdg0 s1 z2 sxdg2"
)
# These are for the line 0 - 1 - 2, and each is the shallowest of those with the fewest CZ gates. A recipe
# also permutes the qubits, which may save a SWAP: qubit k ends with the state of qubit key[k].
LINES = {
    (0, 1, 2): "h0 cz01 h1 sx2 cz12 sx1 +1 h2 +2 h2 cz12 h0 h1 cz01 h1 +1 cz12 sx1 h2 +2 h2 cz12 sx0 h1 "
    "cz01 sxdg0 s1 sx2 z2",
    (0, 2, 1): "h2 cz12 h0 sx1 cz01 sx0 +0 sx0 h1 +1 cz01 sx1 h2 cz12 sx1 -1 cz01 h1 cz12 sx0 +0 sx0 cz01 "
    "sx1 sx2 cz12 z0 h0 sxdg2 s2",
    (1, 0, 2): "h0 cz01 h1 sx2 cz12 h0 cz01 sx1 +1 h2 +2 h2 cz12 h1 cz01 h1 +1 cz12 sx1 h2 +2 h2 cz12 sx0 "
    "h1 cz01 sxdg0 s1 sx2 z2",
    (1, 2, 0): "h0 cz01 h1 sx2 cz12 sx0 sx1 +1 cz01 h0 +0 h1 cz01 h2 +2 cz12 h0 h1 +1 h1 cz01 sx1 h2 cz12 "
    "h0 sx1 cz01 z0 h0 sdg1 sx1 sxdg2 z2",
    (2, 0, 1): "h0 h1 cz01 sx1 h2 cz12 h0 sx1 cz01 h0 -0 h1 -1 h1 cz01 sx2 -2 cz12 h0 h1 -1 cz01 sx1 sx2 "
    "cz12 sx0 h1 cz01 h0 s0 h2",
    (2, 1, 0): "h0 cz01 h1 sx2 cz12 sx0 sx1 +1 cz01 h0 +0 h1 cz01 h2 +2 cz12 h0 h1 +1 cz01 sx1 h2 cz12 sx0 "
    "h1 cz01 h0 sx2",
}


def layer(
    n: int, rotations: ConstrainedRX, recipe: str | None, start: Collection[int] | None = None
) -> QuantumCircuit:
    """The layer on n*n vertices in a partial matching and their 2n flags.

    Args:
        n: The problem size.
        rotations: The order and the angles. A vertex whose angle is the number 0 takes no gate.
        recipe: For each vertex, as in :func:`append_vertex`.
        start: For a circuit's first layer, whose flags are still zero: the vertices of a matching with the
            same items and places as the state. The vertices outside those lines take only 2 to 5 CX.
    """
    circuit = QuantumCircuit(n * n + 2 * n)
    taken = {flag for vertex in start or () for flag in _flags(n, vertex)}
    for flag in sorted(taken):
        circuit.x(flag)
    may_be_set = set(taken)
    for vertex, angle in zip(rotations.order, rotations.angles(), strict=True):
        item, place = _flags(n, vertex)
        if vanishes(angle):
            continue
        if start is None or {item, place} <= taken:
            append_vertex(circuit, recipe, angle, (item, vertex, place))
        else:
            _prepare_unless(circuit, angle, [flag for flag in (item, place) if flag in may_be_set], vertex)
            circuit.cx(vertex, [place, item])
        may_be_set |= {item, place}
    return circuit


def vanishes(angle: Angle) -> bool:
    """Whether the angle is the number 0, but for rounding."""
    return not isinstance(angle, ParameterExpression) and abs(angle) < 1e-13


def clear(circuit: QuantumCircuit, n: int) -> None:
    """Return the flags to zero. Each is the parity of its line."""
    for vertex in range(n * n):
        circuit.cx(vertex, _flags(n, vertex))


def _flags(n: int, vertex: int) -> tuple[int, int]:
    """The qubits of the flags of a vertex's item and of its place."""
    return n * n + vertex % n, n * n + n + vertex // n


def append_vertex(circuit: QuantumCircuit, recipe: str | None, angle: Angle, qubits: Sequence[int]) -> None:
    """Append the rotation between 000 and 111 by one of the recipes, or as one gate for the router."""
    if recipe is None:
        circuit.append(Gate(VERTEX, 3, [angle]), qubits, copy=False)
        return
    _append_words(circuit, recipe, angle, qubits)
    circuit.global_phase -= _phase(recipe)


def _append_words(circuit: QuantumCircuit, recipe: str, angle: Angle, qubits: Sequence[int]) -> None:
    quarters = {"+": angle / 4, "-": -angle / 4}
    for word in recipe.split():
        name = word.rstrip("012")
        operands = [qubits[int(digit)] for digit in word[len(name) :]]
        if name in quarters:
            circuit.rz(quarters[name], *operands)
        else:
            getattr(circuit, name)(*operands)


@cache
def _phase(recipe: str) -> float:
    """The global phase that a recipe's Clifford gates add."""
    circuit = QuantumCircuit(3)
    _append_words(circuit, recipe, 0.0, range(3))
    return float(np.angle(Operator(circuit).data[0, 0]))


def _prepare_unless(circuit: QuantumCircuit, angle: Angle, blockers: Sequence[int], qubit: int) -> None:
    """RX on a qubit that is at zero, unless one of up to two ``blockers`` is 1.

    This is the Gray code of a controlled rotation without its last CX, which a known input does not need.
    """
    share, offset = angle / 2 ** len(blockers), pi / 2
    for blocker in (*blockers, *blockers[:-1]):
        circuit.ry(share + offset, qubit)
        circuit.cx(blocker, qubit)
        offset = 0.0
    circuit.ry(share - pi / 2 if blockers else angle, qubit)
    circuit.sdg(qubit)
