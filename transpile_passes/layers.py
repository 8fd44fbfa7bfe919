"""The table of layers: all that the compiler, the simulator, the gates and the plots know of each.

The pair (item i, place a) is vertex ``a*n + i``, and a layer acts on one qubit per vertex. A layer is fully
described by its name, width and params, because QPY returns it as a plain ``Gate``.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from math import isqrt
from typing import Any

ENCODING = "qap_encoding"
CONSTRAINT = "qap_constraint"
PERCEPTRON = "qap_perceptron"
COST = "qap_cost"
EXCHANGE = "qap_exchange"

# As in Qiskit, a layer's inverse has the layer's name with this ending, and the same params.
_INVERTED = "_dg"
CONSTRAINTS = (CONSTRAINT, CONSTRAINT + _INVERTED)

# A float or a Qiskit parameter expression.
Angle = Any
Pair = tuple[int, int]


def layer_size(width: int) -> int:
    """The problem size n of a layer on ``width`` qubits."""
    n = isqrt(width)
    if n < 1 or n * n != width:
        raise ValueError(f"A QAP layer acts on n*n qubits, and {width} is not a positive square.")
    return n


@cache
def conflicts(n: int, vertex: int) -> tuple[int, ...]:
    """List the vertices that share the item or the place of one.

    Args:
        n: The problem size.
        vertex: ``a*n + i`` for item i at place a.

    Returns:
        The 2(n-1) others, in ascending order.
    """
    return tuple(u for u in range(n * n) if (u % n == vertex % n) != (u // n == vertex // n))


@cache
def vertex_pairs(n: int) -> tuple[Pair, ...]:
    """All pairs u < v, in the order of the encoding layer's params."""
    return tuple(combinations(range(n * n), 2))


@cache
def compatible_pairs(n: int) -> tuple[Pair, ...]:
    """List the pairs of vertices that do not :term:`conflict`.

    Args:
        n: The problem size.

    Returns:
        The pairs u < v row by row, which is the order of a cost layer's couplings.
    """
    return tuple((u, v) for u, v in vertex_pairs(n) if u % n != v % n and u // n != v // n)


@cache
def exchange_moves(n: int) -> tuple[tuple[int, int, int, int], ...]:
    """The four vertices of each exchange in an exchange layer.

    For neighbouring places a, b on a ring and items i < j, they are i at a, j at b, j at a, and i at b.
    """
    ring = [(a, (a + 1) % n) for a in range(n if n > 2 else n - 1)]
    items = list(combinations(range(n), 2))
    return tuple((a * n + i, b * n + j, a * n + j, b * n + i) for a, b in ring for i, j in items)


# A layer is a sequence of the parts below. Each keeps its factor and its entries apart, since their products
# would be thousands of parameter expressions, which the simulator does not need.
@dataclass(frozen=True)
class Energy:
    r"""The phase :math:`\exp(-i \sum_t f_t \sum_{u, v} W^t_{uv} x_u x_v)` on the bits, up to a global phase.

    Attributes:
        terms: Each factor f with its symmetric W, as ``{(u, v): entry}`` with each pair in one order only.
    """

    terms: Sequence[tuple[Angle, Mapping[Pair, Angle]]]

    def inverse(self) -> Energy:
        """Undo the phase.

        Returns:
            The same terms with opposite factors.
        """
        return Energy([(-factor, entries) for factor, entries in self.terms])


@dataclass(frozen=True)
class Ising:
    """RZZ by ``factor * entries[u, v]`` on each pair, or RZ where u is v."""

    factor: Angle
    entries: Mapping[Pair, Angle]

    def inverse(self) -> Ising:
        return Ising(-self.factor, self.entries)


@dataclass(frozen=True)
class RYRotations:
    """RY by ``factor * entries[v]`` on each vertex."""

    factor: Angle
    entries: Sequence[Angle]

    def inverse(self) -> RYRotations:
        return RYRotations(-self.factor, self.entries)


@dataclass(frozen=True)
class ConstrainedRX:
    """RX by ``beta + w * h[v]`` on each vertex in ``order``, where all that conflict with it are 0."""

    order: range
    beta: Angle
    w: Angle = 0.0
    h: Sequence[Angle] = ()

    def angles(self) -> list[Angle]:
        """The angles, in that order."""
        return [self.beta + self.w * self.h[vertex] if self.h else self.beta for vertex in self.order]

    def inverse(self) -> ConstrainedRX:
        return ConstrainedRX(self.order[::-1], -self.beta, -self.w, self.h)


@dataclass(frozen=True)
class Exchanges:
    """For each move of four vertices in turn, RX by ``angle`` between their bits 1100 and 0011."""

    angle: Angle
    moves: Sequence[tuple[int, int, int, int]]

    def inverse(self) -> Exchanges:
        return Exchanges(-self.angle, self.moves[::-1])


LayerPart = Energy | Ising | RYRotations | ConstrainedRX | Exchanges


@dataclass(frozen=True)
class Layer:
    """One kind of layer gate.

    Attributes:
        name: The gate's name, which starts with ``qap_``.
        label: What a drawing calls it.
        weights: How many of the first params are weights. The rest describe the problem.
        counts: From the size n to the numbers of params that the layer takes.
        parts: From n and the params to what the layer does, in order.
    """

    name: str
    label: str
    weights: int
    counts: Callable[[int], Sequence[int]]
    parts: Callable[[int, Sequence[Angle]], Sequence[LayerPart]]

    def inverse(self) -> Layer:
        """Undo the layer.

        Returns:
            The record of the layer that does so, given the same params.
        """
        return replace(
            self,
            name=inverse_name(self.name),
            label=f"{self.label}†",
            parts=lambda n, params: [part.inverse() for part in reversed(self.parts(n, params))],
        )


def inverse_name(name: str) -> str:
    """The name of the layer that undoes this one."""
    return name.removesuffix(_INVERTED) if name.endswith(_INVERTED) else name + _INVERTED


def _encoding(n: int, params: Sequence[Angle]) -> list[LayerPart]:
    scale, diagonal, couplings = params[0], params[1 : 1 + n * n], params[1 + n * n :]
    return [RYRotations(scale, diagonal), Ising(scale, dict(zip(vertex_pairs(n), couplings, strict=True)))]


def _constraint(n: int, params: Sequence[Angle]) -> list[LayerPart]:
    return [ConstrainedRX(range(n * n), params[0], params[1] if len(params) > 1 else 0.0, params[2:])]


def _perceptron(n: int, params: Sequence[Angle]) -> list[LayerPart]:
    return [Ising(params[0], _diagonal([1.0] * n * n)), RYRotations(params[1], [1.0] * n * n)]


def _cost(n: int, params: Sequence[Angle]) -> list[LayerPart]:
    gamma, eta, mu = params[:3]
    h, couplings = params[3 : 3 + n * n], dict(zip(compatible_pairs(n), params[3 + n * n :], strict=True))
    return [Energy([(gamma, couplings), (eta, _diagonal(h)), (mu, _diagonal([1.0] * n * n))])]


def _diagonal(entries: Sequence[Angle]) -> dict[Pair, Angle]:
    return {(vertex, vertex): entry for vertex, entry in enumerate(entries)}


def _exchange(n: int, params: Sequence[Angle]) -> list[LayerPart]:
    return [Exchanges(params[0], exchange_moves(n))]


_BUILT_IN = (
    Layer(ENCODING, "Encoding", 1, lambda n: [1 + n * n + len(vertex_pairs(n))], _encoding),
    Layer(CONSTRAINT, "Constraint", 2, lambda n: [1, 2 + n * n], _constraint),
    Layer(PERCEPTRON, "Perceptron", 2, lambda n: [2], _perceptron),
    Layer(COST, "Cost", 3, lambda n: [3 + n * n + len(compatible_pairs(n))], _cost),
    Layer(EXCHANGE, "Exchange", 1, lambda n: [1], _exchange),
)
LAYERS = {each.name: each for layer in _BUILT_IN for each in (layer, layer.inverse())}


def add_layer(layer: Layer) -> None:
    """Make a layer and its inverse known to the compiler, the simulator and the plots in this process.

    Args:
        layer: Its record. It replaces one of the same name that was added before.

    Raises:
        ValueError: If the name is a built-in layer's or an inverse's, or does not start with ``qap_``.
    """
    taken = {*(each.name for each in _BUILT_IN), "qap_mcrx", "qap_vertex"}
    if not layer.name.startswith("qap_") or layer.name.endswith(_INVERTED) or layer.name in taken:
        raise ValueError(f"A layer needs a new name that starts with qap_, without _dg. Got {layer.name!r}.")
    LAYERS.update({each.name: each for each in (layer, layer.inverse())})


def check_params(name: str, n: int, params: Sequence[Angle]) -> None:
    """Raise unless a layer of this name and size takes this many params."""
    if name not in LAYERS:
        raise ValueError(f"There is no layer named {name}. Call add_layer first, in every process.")
    if len(params) not in (allowed := LAYERS[name].counts(n)):
        expected = " or ".join(map(str, allowed))
        raise ValueError(f"{name} on {n * n} qubits takes {expected} params, not {len(params)}.")


def parts(gate: Any) -> Sequence[LayerPart]:
    """What a layer does. The gate, or its node in a DAG, needs only a name, a width and params."""
    n = layer_size(gate.num_qubits)
    check_params(gate.name, n, gate.params)
    return LAYERS[gate.name].parts(n, gate.params)


def is_diagonal(gate: Any) -> bool:
    """Whether a layer changes nothing but phases."""
    return all(isinstance(part, Energy | Ising) for part in parts(gate))


def constrained_rx(gate: Any) -> ConstrainedRX:
    """The one part of a constraint layer."""
    (part,) = parts(gate)
    assert isinstance(part, ConstrainedRX)
    return part
