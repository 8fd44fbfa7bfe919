"""From the values of a circuit's parameters to the angles of its steps, and back for gradients.

Each angle is a sum of terms ``factor * operands[a] * operands[b]``. The operands are the number 1, the
parameters, and any parameter expressions that are not linear.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Parameter, ParameterExpression

from qiskit_qap.simulator.kernels import products
from qiskit_qap.support import Floats
from transpile_passes.layers import Angle

# factor * operands[a] * operands[b], as (a, b, factor). Operand 0 is the number 1.
Term = tuple[int, int, float]
Sum = tuple[Term, ...]
# A sum of operands, each with its factor.
_Linear = tuple[tuple[int, float], ...]

ZERO = 0
# Like terms have cancelled if their sum is below this share of the largest.
_CANCELLED = 1e-14
# What Qiskit raises when an expression that still has parameters, or a pole, is taken for a number.
_NOT_A_NUMBER = (TypeError, RuntimeError, ZeroDivisionError)


def constant(value: float) -> Sum:
    return ((0, 0, float(value)),) if value else ()


def scaled(angle: Sum, factor: float) -> Sum:
    return tuple((a, b, float(factor * own)) for a, b, own in angle) if factor else ()


def simplified(angle: Sum) -> Sum:
    """The same sum with like terms added up, and without those that cancel."""
    if len(angle) < 2:
        return angle
    factors: dict[tuple[int, int], list[float]] = defaultdict(list)
    for a, b, factor in angle:
        factors[a, b].append(factor)
    sums = ((*operands, sum(each), max(map(abs, each))) for operands, each in factors.items())
    return tuple((a, b, total) for a, b, total, largest in sums if not abs(total) < _CANCELLED * largest)


def value_of(angle: Sum) -> float | None:
    """The angle as a number, or ``None`` if it depends on a parameter."""
    return None if any(a or b for a, b, _ in angle) else sum(factor for _, _, factor in angle)


class AngleCollector:
    """Numbers the distinct angles of a circuit. Angle ``ZERO`` is always 0."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._parameters = list(parameters)
        self._expressions: list[ParameterExpression] = []
        self._linear: dict[ParameterExpression, _Linear] = {
            p: ((k + 1, 1.0),) for k, p in enumerate(parameters)
        }
        self._angles: dict[Sum, int] = {(): ZERO}

    def product(self, factor: float, first: Angle, second: Angle = 1.0) -> Sum:
        """``factor * first * second``, without the cost of building a Qiskit expression."""
        left, right = self._operands(first), self._operands(second)
        return tuple([(a, b, factor * x * y) for a, x in left for b, y in right])

    def expanded(self, expression: ParameterExpression) -> Sum:
        """The expression as a sum. A quadratic one, as compiled layers have, needs no SymPy."""
        terms = []
        try:
            for parameter in expression.parameters:
                a, derivative = self._linear[parameter][0][0], self._as_linear(expression.gradient(parameter))
                # A product of two parameters shows in the derivatives by both, so each counts half.
                terms += [(min(a, b), max(a, b), factor / 2 if b else factor) for b, factor in derivative]
            return simplified(constant(_at_zero(expression)) + tuple(sorted(terms)))
        except _NOT_A_NUMBER:
            return self.product(1.0, expression)

    def number(self, angle: Sum) -> int:
        return self._angles.setdefault(angle, len(self._angles))

    def finish(self, *last: Sum) -> AngleMap:
        """The map that evaluates the numbered angles, with the angles ``last`` after them."""
        return AngleMap([*self._angles, *last], self._parameters, self._expressions)

    def _operands(self, value: Angle) -> _Linear:
        if not isinstance(value, ParameterExpression):
            return ((0, float(value)),) if value else ()
        if not isinstance(value, Parameter):
            # An expression such as a - a - 1 is a number, and Qiskit cannot hash it if that is negative.
            with suppress(TypeError):
                return self._operands(float(value.numeric(strict=False)))
        linear = self._linear.get(value)
        if linear is None:
            linear = self._linear[value] = self._split(value)
        return linear

    def _split(self, expression: ParameterExpression) -> _Linear:
        """A linear expression as a sum of parameters, and any other as a new operand."""
        try:
            return self._as_linear(expression)
        except _NOT_A_NUMBER:
            self._expressions.append(expression)
            return ((len(self._parameters) + len(self._expressions), 1.0),)

    def _as_linear(self, value: Angle) -> _Linear:
        used = value.parameters if isinstance(value, ParameterExpression) else ()
        terms = [(self._linear[parameter][0][0], float(value.gradient(parameter))) for parameter in used]
        return tuple(sorted(term for term in [(0, _at_zero(value)), *terms] if term[1]))


def _at_zero(value: Angle) -> float:
    if isinstance(value, ParameterExpression):
        value = value.bind(dict.fromkeys(value.parameters, 0.0))
    return float(value)


class AngleMap:
    """Evaluates the angles. The operands are 1, the parameters, then the circuit's parameter expressions.

    Attributes:
        terms: Each term's angle and its two operands.
        factors: Each term's factor.
        has_expressions: Whether any operand is a non-linear expression.
    """

    def __init__(
        self,
        angles: Sequence[Sum],
        parameters: Sequence[Parameter],
        expressions: Sequence[ParameterExpression],
    ) -> None:
        self.count = len(angles)
        self._parameter_count = len(parameters)
        terms = [(number, *term) for number, angle in enumerate(angles) for term in angle]
        self.terms = np.array([term[:3] for term in terms], dtype=np.intp).reshape(-1, 3)
        self.factors = np.array([term[3] for term in terms], dtype=np.float64)
        self.has_expressions = bool(expressions)
        self._expressions = _Expressions(expressions, parameters)

    def operands(self, values: Floats) -> Floats:
        """``[operand, row]`` from ``values[row, parameter]``."""
        operands = np.vstack([np.ones(len(values)), values.T, *self._expressions.evaluate(values)])
        if not (np.isfinite(operands).all() and np.isfinite(self.factors).all()):
            raise ValueError("A parameter value or an angle of the circuit is NaN or infinite.")
        return operands

    def evaluate(self, operands: Floats) -> Floats:
        """The angles ``[angle, row]`` from ``operands[operand, row]``."""
        return self._add_up(self.terms, self.factors, operands)

    def bounds(self, operands: Floats) -> Floats:
        """For each angle, a magnitude that it exceeds in no row."""
        largest = np.abs(operands).max(axis=1, keepdims=True)
        return self._add_up(self.terms, np.abs(self.factors), largest)[:, 0]

    def operand_gradients(self, operands: Floats, angle_gradients: Floats) -> Floats:
        """``[operand, row]`` from the gradient ``[angle, row]``, by the chain rule."""
        gradient = np.zeros(operands.shape)
        operands, angle_gradients = np.ascontiguousarray(operands), np.ascontiguousarray(angle_gradients)
        products.add_operand_gradients(self.terms, self.factors, operands, angle_gradients, gradient)
        return gradient

    def parameter_gradients(self, values: Floats, operand_gradients: Floats) -> Floats:
        """``[row, parameter]`` from the gradient ``[operand, row]``, by the chain rule."""
        direct = operand_gradients[1 : 1 + self._parameter_count]
        for expression, parameter, derivative in self._expressions.differentiate(values):
            direct[parameter] += derivative * operand_gradients[1 + self._parameter_count + expression]
        return direct.T

    def last_parameter(self, angles: NDArray[np.intp] | list[int]) -> int:
        """The highest position of a parameter on which these angles depend, or -1."""
        return int(self._last_parameters[angles].max(initial=-1))

    def derivative(self, operand: int) -> Callable[[Floats], Floats]:
        """The function that gives the angles' derivatives by this operand, as :meth:`evaluate` gives them."""
        own, sides = np.nonzero(self.terms[:, 1:] == operand)
        terms = np.column_stack([self.terms[own, 0], self.terms[own, 2 - sides], np.zeros_like(own)])
        return partial(self._add_up, terms, self.factors[own])

    def spans(self, uses: NDArray[np.intp], start: int) -> tuple[NDArray[np.intp], ...]:
        """The operands from parameter ``start`` on, by first use, where ``uses`` pairs steps with angles.

        The second array holds the first step that uses each operand, and the third the step after its last.
        """
        steps, angles = uses
        never = steps.max(initial=0)
        firsts, stops = np.full(self.count, never), np.zeros(self.count, dtype=np.intp)
        np.minimum.at(firsts, angles, steps)
        np.maximum.at(stops, angles, steps + 1)
        first, stop = np.full(len(self._last_of_operands), never), np.zeros_like(self._last_of_operands)
        np.minimum.at(first, self.terms[:, 1:], firsts[self.terms[:, :1]])
        np.maximum.at(stop, self.terms[:, 1:], stops[self.terms[:, :1]])
        (used,) = np.nonzero((stop > 0) & (self._last_of_operands >= start))
        used = used[np.argsort(first[used], kind="stable")]
        return used, first[used], stop[used]

    def dependence(self, start: int) -> NDArray[np.intp]:
        """A number for each angle, shared if the derivatives from parameter ``start`` on are equal."""
        wanted = self._last_of_terms >= start
        sums: list[Sum] = [()] * self.count
        for (angle, a, b), factor in zip(self.terms[wanted].tolist(), self.factors[wanted], strict=True):
            sums[angle] += ((a, b, factor),)
        numbers: dict[Sum, int] = {}
        return np.array([numbers.setdefault(each, len(numbers)) for each in sums])

    @cached_property
    def constants(self) -> Floats:
        """The value of each angle that depends on no parameter."""
        return self.evaluate(np.eye(len(self._last_of_operands), 1))[:, 0]

    @cached_property
    def _last_of_operands(self) -> NDArray[np.intp]:
        return np.array([-1, *range(self._parameter_count), *self._expressions.last_parameters])

    @cached_property
    def _last_of_terms(self) -> NDArray[np.intp]:
        return self._last_of_operands[self.terms[:, 1:]].max(axis=1)

    @cached_property
    def _last_parameters(self) -> NDArray[np.intp]:
        last = np.full(self.count, -1)
        np.maximum.at(last, self.terms[:, 0], self._last_of_terms)
        return last

    def _add_up(self, terms: NDArray[np.intp], factors: Floats, operands: Floats) -> Floats:
        angles = np.zeros((self.count, operands.shape[1]))
        products.add_products(terms, factors, np.ascontiguousarray(operands), angles)
        return angles


class _Expressions:
    """Parameter expressions and their derivatives as NumPy functions: Qiskit binds one row at a time."""

    def __init__(self, expressions: Sequence[ParameterExpression], parameters: Sequence[Parameter]) -> None:
        position = {parameter: k for k, parameter in enumerate(parameters)}
        arguments = [sorted(expression.parameters, key=position.__getitem__) for expression in expressions]
        self._positions = [[position[parameter] for parameter in used] for used in arguments]
        self.last_parameters = [positions[-1] for positions in self._positions]
        # Expressions of one shape, such as weight times feature, share their functions.
        shapes = [
            _anonymise(expression, used) for expression, used in zip(expressions, arguments, strict=True)
        ]
        compiled = {shape: _compile(*shape) for shape in set(shapes)}
        self._functions = [compiled[shape] for shape in shapes]
        self._source = expressions, parameters

    def __reduce__(self) -> tuple[Any, ...]:
        """SymPy's generated functions cannot be pickled, so a copy generates them again."""
        return _Expressions, self._source

    def evaluate(self, values: Floats) -> Iterable[Floats]:
        for (function, _), positions in zip(self._functions, self._positions, strict=True):
            with np.errstate(all="ignore"):
                result = function(*values.T[positions])
            yield np.broadcast_to(result, len(values))

    def differentiate(self, values: Floats) -> Iterable[tuple[int, int, Floats]]:
        for k, ((_, derivatives), positions) in enumerate(zip(self._functions, self._positions, strict=True)):
            for position, derivative in zip(positions, derivatives(*values.T[positions]), strict=True):
                yield k, position, derivative


def _anonymise(expression: ParameterExpression, used: Sequence[Parameter]) -> tuple[Any, int]:
    renamed = expression.subs({old: Parameter(f"_argument{k}") for k, old in enumerate(used)})
    return renamed.sympify(), len(used)


def _compile(formula: Any, count: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    import sympy  # Slow to import, and the built-in models have no expressions.

    symbols = [sympy.Symbol(f"_argument{k}", real=True) for k in range(count)]
    formula = sympy.sympify(formula).subs({sympy.Symbol(symbol.name): symbol for symbol in symbols})
    # SymPy's own derivatives of sign and abs hold a delta function, or stay unevaluated.
    sign = type("flat_sign", (sympy.Function,), {"fdiff": lambda *_: sympy.S.Zero})
    formula = formula.replace(sympy.sign, sign).replace(sympy.Abs, lambda x: x * sign(x))
    generate = partial(sympy.lambdify, symbols, modules=[{"flat_sign": np.sign}, "numpy"])
    return generate(formula), generate([formula.diff(symbol) for symbol in symbols])
