"""The layer gates. Each acts on n*n qubits, and qubit ``a*n + i`` stands for item i at place a."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from numbers import Integral

from transpile_passes import layers
from transpile_passes.definitions import define_layer
from transpile_passes.exporting import FormulaGate
from transpile_passes.layers import Angle


class LayerGate(FormulaGate):
    """Any layer of the table: a built-in one, an inverse, or one from :func:`add_layer`.

    Args:
        name: The name in its record.
        n: The problem size.
        params: Numbers or parameter expressions, as many as the record asks for.
        label: For drawings.

    Raises:
        ValueError: If the name is unknown, or the params do not fit the size or are not finite.
    """

    def __init__(self, name: str, n: int, params: Sequence[Angle], label: str | None = None) -> None:
        if not isinstance(n, Integral) or n < 1:
            raise ValueError(f"The size n of {name} must be a positive integer, not {n!r}.")
        layers.check_params(name, n, params)
        super().__init__(name, int(n * n), list(params), label=label)
        if not all(math.isfinite(param) for param in self.params if isinstance(param, float)):
            raise ValueError(f"{name} got an angle that is NaN or infinite.")

    def _define(self) -> None:
        self.definition = define_layer(self)

    def inverse(self, annotated: bool = False) -> LayerGate:
        """Undo the layer.

        Args:
            annotated: Ignored, since the inverse is a layer too.

        Returns:
            A layer with the same params, which keeps every fast path.
        """
        return LayerGate(layers.inverse_name(self.name), layers.layer_size(self.num_qubits), self.params)


class EncodingGate(LayerGate):
    r"""The encoding layer of :term:`the paper`. The RY gates act first.

    .. math:: \prod_{u<v} R_{ZZ}(s K_{uv}) \prod_v R_Y(s K_{vv})

    Qubit ``a*n + i`` is item i at place a. The params are ``[scale, *entries]``.

    Args:
        n: The problem size.
        entries: The diagonal of the symmetric :term:`K <Lawler matrix>`, then its entries u < v row by row.
        scale: The factor :math:`s`.
        label: For drawings.

    Raises:
        ValueError: If the entries do not fit the size, or are not finite.
    """

    def __init__(
        self, n: int, entries: Iterable[Angle], *, scale: Angle = 1.0, label: str | None = None
    ) -> None:
        super().__init__(layers.ENCODING, n, [scale, *entries], label)


class ConstraintGate(LayerGate):
    r"""The constraint layer of :term:`the paper`, which takes a :term:`partial matching` only to others.

    .. math:: \prod_v \exp(-\frac{i}{2} (\beta + w h_v) X_v \prod_{u \sim v} (1 - x_u))

    That is an RX on each vertex v in ascending order, controlled on all 2(n-1) vertices u that share its item
    or its place being 0. Qubit ``a*n + i`` is item i at place a. The params are ``[beta, w, *h]``, or
    ``[beta]`` without a field.

    Args:
        n: The problem size.
        beta: The angle that all vertices share.
        w: The weight of the field.
        h: The field on each vertex.
        label: For drawings.

    Raises:
        ValueError: If only one of ``w`` and ``h`` is given, h does not fit the size, or an angle is not
            finite.

    >>> ConstraintGate(3, 0.5).num_qubits
    9
    """

    def __init__(
        self,
        n: int,
        beta: Angle,
        *,
        w: Angle | None = None,
        h: Iterable[Angle] | None = None,
        label: str | None = None,
    ) -> None:
        if (w is None) != (h is None):
            raise ValueError("Give both w and h, or neither.")
        super().__init__(layers.CONSTRAINT, n, [beta] if h is None else [beta, w, *h], label)


class PerceptronGate(LayerGate):
    r"""The perceptron layer of :term:`the paper`, :math:`\prod_v R_Y(\theta) R_Z(\phi)`: RZ acts first.

    It treats all n*n qubits alike. The params are ``[phi, theta]``.

    Args:
        n: The problem size.
        phi: The angle of RZ.
        theta: The angle of RY.
        label: For drawings.

    Raises:
        ValueError: If an angle is not finite.
    """

    def __init__(self, n: int, phi: Angle, theta: Angle, *, label: str | None = None) -> None:
        super().__init__(layers.PERCEPTRON, n, [phi, theta], label)


class CostGate(LayerGate):
    r"""A phase for the objective in its :term:`normal form`. Up to a global phase it is

    .. math:: \exp(-i [\gamma \sum_{u \ne v} W_{uv} x_u x_v + \eta \sum_v h_v x_v + \mu \sum_v x_v])

    Qubit ``a*n + i`` is item i at place a. The params are ``[gamma, eta, mu, *h, *couplings]``.

    Args:
        n: The problem size.
        gamma: The weight of the couplings.
        eta: The weight of the field.
        mu: The weight of the number of vertices.
        h: The field on each vertex.
        couplings: The symmetric W on the :func:`~transpile_passes.layers.compatible_pairs`. Elsewhere it is
            0.
        label: For drawings.

    Raises:
        ValueError: If h or the couplings do not fit the size, or a number is not finite.
    """

    def __init__(
        self,
        n: int,
        gamma: Angle,
        eta: Angle,
        mu: Angle,
        *,
        h: Iterable[Angle],
        couplings: Iterable[Angle],
        label: str | None = None,
    ) -> None:
        super().__init__(layers.COST, n, [gamma, eta, mu, *h, *couplings], label)


class ExchangeGate(LayerGate):
    r"""A mixer that keeps every permutation a permutation (Hadfield et al., arXiv:1709.03489).

    For each pair of neighbouring places a, b on a ring, and each pair of items i < j in turn, it applies
    :math:`R_X(\beta)` between "i at a and j at b" and "j at a and i at b". On the permutations that is
    :math:`\prod_{a, b} e^{-i \beta S_{ab} / 2}`, where :math:`S_{ab}` exchanges the items of the two places.

    Qubit ``a*n + i`` is item i at place a. The places pair as (0, 1), (1, 2) and so on to (n - 1, 0), and two
    places pair only once. The params are ``[beta]``.

    Args:
        n: The problem size.
        beta: The angle.
        label: For drawings.

    Raises:
        ValueError: If the angle is not finite.
    """

    def __init__(self, n: int, beta: Angle, *, label: str | None = None) -> None:
        super().__init__(layers.EXCHANGE, n, [beta], label)
