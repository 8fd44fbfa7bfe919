"""To and from the ``OptimizationProblem`` of qiskit-addon-opt-mapper, the extra ``opt-mapper``."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.problems.conversions import conflicts
from qiskit_qap.problems.qap import QAP, Sense, check_lawler_size, weigh
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Floats, Indices

if TYPE_CHECKING:
    from qiskit_addon_opt_mapper import OptimizationProblem

_NO_GRID = "The constraints do not give each variable one item and one place"


@dataclass(frozen=True)
class ConvertedProblem:
    """What :func:`from_optimization_problem` returns.

    Attributes:
        problem: What to solve. It has the original's objective, and is a :class:`TSP` if that is a tour's.
        variables: ``[item, place]``, the index of each pair's variable, or -1 if it has none. For a tour,
            ``[city, position]``.
    """

    problem: QAP
    variables: Indices

    def interpret(self, assignment: ArrayLike) -> Indices:
        """Translate an answer back.

        Args:
            assignment: Of ``problem``, such as ``result.assignment``.

        Returns:
            The values of the original's variables, for its ``objective.evaluate`` and for an application's
            ``interpret``.

        Raises:
            ValueError: It is no assignment of ``problem``.
        """
        problem = self.problem
        if isinstance(problem, TSP):
            places = problem.tour(assignment).argsort()
        else:
            places = problem.trim(problem.complete(assignment))
        chosen = self.variables[places >= 0, places[places >= 0]]
        return np.bincount(chosen[chosen >= 0], minlength=self.variables.max() + 1)


class _Choice(NamedTuple):
    """A constraint that at most one of some variables is 1, or ``exactly`` one."""

    name: str
    members: list[int]
    exactly: bool


def to_optimization_problem(problem: QAP) -> OptimizationProblem:
    """The problem as binary variables and linear constraints.

    Args:
        problem: Any problem up to size 80.

    Returns:
        A problem with the same objective over the variables ``x_{item}_{place}``, item by item. A tour has
        ``x_{city}_{position}`` for all its cities, as that package's ``Tsp`` has. What is forbidden becomes a
        constraint.

    Raises:
        ModuleNotFoundError: The extra is not installed.
        MemoryError: The problem is too large for its K.
    """
    try:
        from qiskit_addon_opt_mapper import OptimizationProblem
    except ModuleNotFoundError as error:
        advice = "In the project's folder, run: pip install '.[opt-mapper]'"
        raise ModuleNotFoundError(f"This needs {error.name}. {advice}", name=error.name) from error

    if isinstance(problem, TSP):
        K = _round_trip(problem.distances)
    else:
        by_places = problem.K.reshape((problem.size,) * 4).transpose(1, 0, 3, 2)
        K = by_places[: problem.items, : problem.places, : problem.items, : problem.places]
    items, places = K.shape[:2]
    grid = np.arange(items * places).reshape(items, places)
    linear = np.einsum("iaia->ia", K).ravel()
    couplings = np.where(conflicts(items, places), 0, K).reshape(grid.size, grid.size)
    couplings = np.triu(couplings + couplings.T)

    converted = OptimizationProblem(type(problem).__name__)
    for item, place in np.ndindex(items, places):
        converted.binary_var(f"x_{item}_{place}")
    for kind, lines in (("item", grid), ("place", grid.T)):
        sense = "==" if len(lines) == min(items, places) and not problem.partial else "<="
        for number, line in enumerate(lines.tolist()):
            converted.linear_constraint(dict.fromkeys(line, 1), sense, 1, f"{kind}_{number}")
    for forbidden in itertools.chain(*(np.argwhere(np.isinf(each)).tolist() for each in (linear, couplings))):
        converted.linear_constraint(dict.fromkeys(forbidden, 1), "<=", len(forbidden) - 1)
    finite = (np.where(np.isinf(each), 0, each) for each in (linear, couplings))
    (converted.maximize if problem.sense == "max" else converted.minimize)(0, *finite)
    return converted


def from_optimization_problem(original: Any) -> ConvertedProblem:
    """Recognise an assignment problem by its constraints, whatever the names and the order of its variables.

    Args:
        original: An ``OptimizationProblem``, or an application such as ``Tsp``. Its variables must be binary,
            and its objective at most quadratic. Each variable must lie in one sum for its item and one for
            its place, each ``== 1`` or ``<= 1``. Further constraints may fix a variable, or be ``<= 1``.

    Returns:
        The problem, and the way back to the original's variables.

    Raises:
        ValueError: It is no assignment problem. The message names what is in the way.
        MemoryError: It is too large for its K.
    """
    if hasattr(original, "to_optimization_problem"):
        original = original.to_optimization_problem()
    if not hasattr(original, "linear_constraints"):
        raise ValueError(f"Expected an OptimizationProblem or an application, not {type(original).__name__}.")
    objective = original.objective
    if original.quadratic_constraints or original.higher_order_constraints or objective.higher_order:
        raise ValueError("An assignment problem has linear constraints, and at most a quadratic objective.")
    choices, banned = _read_constraints(original)
    items, places, others = _find_grid(choices, original.variables)
    variables = _lay_out(items, places)
    check_lawler_size(max(variables.shape))

    sense: Sense = "max" if objective.sense.name == "MAXIMIZE" else "min"
    forbidden = np.inf if sense == "min" else -np.inf
    # A pair without a variable has the index -1, which reads this added row and column of zeros.
    values = np.pad(objective.quadratic.to_array() + np.diag(objective.linear.to_array()), (0, 1))
    for choice in others:
        if choice.exactly:
            banned += _rivals(choice, [line for line in (*items, *places) if line.exactly])
        for pair in itertools.combinations(choice.members, 2):
            values[pair] = forbidden
    values[banned, banned] = forbidden
    K = values[np.ix_(variables.ravel(), variables.ravel())].reshape(variables.shape * 2)
    own = np.einsum("iaia->ia", K)
    own[:, : len(places)][variables[:, : len(places)] < 0] = forbidden
    if sense == "min" and (variables >= 0).all() and (tour := _as_tour(K, objective.constant, variables)):
        return tour
    own += objective.constant / len(items)
    side = variables.size
    return ConvertedProblem(
        QAP(K.transpose(1, 0, 3, 2).reshape(side, side), sense, items=len(items)), variables
    )


def _read_constraints(original: Any) -> tuple[list[_Choice], list[int]]:
    """The choices, and the variables that must be 0."""
    choices, banned = [], []
    for index, variable in enumerate(original.variables):
        is_whole = variable.vartype.name in ("BINARY", "INTEGER")
        if not is_whole or not 0 <= variable.lowerbound <= variable.upperbound <= 1:
            raise ValueError(f"The variable {variable.name!r} is not binary.")
        banned += [index] if variable.upperbound < 1 else []
        choices += [_Choice(variable.name, [index], True)] if variable.lowerbound > 0 else []
    for constraint in original.linear_constraints:
        terms = {index: weight for index, weight in constraint.linear.to_dict().items() if weight}
        weights, sense = set(terms.values()), constraint.sense.name
        weight = weights.pop() if len(weights) == 1 else np.nan
        if sense not in ("EQ", "LE" if weight > 0 else "GE") or constraint.rhs / weight not in (0, 1):
            raise ValueError(
                f"The constraint {constraint.name!r} is no sum of variables that is 0, 1 or at most 1."
            )
        if constraint.rhs:
            choices.append(_Choice(constraint.name, list(terms), sense == "EQ"))
        else:
            banned += terms
    return choices, banned


def _find_grid(choices: Sequence[_Choice], variables: Sequence[Any]) -> tuple[list[_Choice], ...]:
    """The items, the places and the other choices. A variable's largest two are its item and its place."""
    homes: list[list[int]] = [[] for _ in variables]
    lines: list[_Choice] = []
    others = []
    for choice in sorted(
        choices, key=lambda choice: (not choice.exactly or len(choice.members) < 2, -len(choice.members))
    ):
        held = [home for member in choice.members for home in homes[member]]
        if all(len(homes[member]) < 2 for member in choice.members) and len(set(held)) == len(held):
            for member in choice.members:
                homes[member].append(len(lines))
            lines.append(choice)
        else:
            others.append(choice)
    for variable, own in zip(variables, homes, strict=True):
        if len(own) < 2:
            raise ValueError(f"{_NO_GRID}: {variable.name!r} lies in {len(own)} such sums.")
    is_item: dict[int, bool] = {}
    # Sums that must be 1 come first, so each connected part starts from an item if it can.
    for start in sorted(range(len(lines)), key=lambda line: not lines[line].exactly):
        waiting = [] if start in is_item else [(start, True)]
        while waiting:
            line, side = waiting.pop()
            if line not in is_item:
                is_item[line] = side
                waiting += [
                    (other, not side) for m in lines[line].members for other in homes[m] if other != line
                ]
            elif is_item[line] != side:
                raise ValueError(f"{_NO_GRID}: {lines[line].name!r} would be both.")
    items, places = ([each for k, each in enumerate(lines) if is_item[k] == side] for side in (True, False))
    if not items:
        raise ValueError("The problem has no variables.")
    return (
        sorted(items, key=lambda each: min(each.members)),
        sorted(places, key=lambda each: min(each.members)),
        others,
    )


def _lay_out(items: Sequence[_Choice], places: Sequence[_Choice]) -> Indices:
    """``[item, place]``. If items may stay out, places without variables follow to take them."""
    all_placed = all(item.exactly for item in items)
    if all_placed and (
        len(items) > len(places) or (len(items) < len(places) and all(p.exactly for p in places))
    ):
        raise ValueError(f"No answer meets the constraints of {len(items)} items on {len(places)} places.")
    if not (all_placed and len(items) == len(places)):
        for choice in (*places, *(() if all_placed else items)):
            if choice.exactly:
                raise ValueError(f"The sum {choice.name!r} must be 1, while others of its kind may be 0.")
    place_of = {member: place for place, choice in enumerate(places) for member in choice.members}
    variables = np.full((len(items), len(places) + (0 if all_placed else len(items))), -1)
    for row, item in zip(variables, items, strict=True):
        row[[place_of[member] for member in item.members]] = item.members
    return variables


def _rivals(choice: _Choice, equalities: Sequence[_Choice]) -> list[int]:
    """The variables that must be 0 if one of the choice's is to be 1."""
    for line in equalities:
        if set(choice.members) <= set(line.members):
            return [member for member in line.members if member not in choice.members]
    raise ValueError(f"{_NO_GRID}: {choice.name!r} is one equality too many.")


def _round_trip(distances: Floats) -> Floats:
    """``K[city, position, city, position]`` of a tour that may start anywhere."""
    check_lawler_size(len(distances))
    following = np.roll(np.eye(len(distances)), 1, axis=1)
    return weigh(distances[:, None, :, None], following[None, :, None, :])


def _as_tour(K: Floats, constant: float, variables: Indices) -> ConvertedProblem | None:
    """The problem as a TSP, which is searched far better, if only neighbouring positions interact."""
    n = len(K)
    if n < 3 or K.shape[1] != n or np.einsum("iaia->ia", K).any():
        return None
    both_ways = np.where(conflicts(n, n), 0, K + K.transpose(2, 3, 0, 1))
    for couplings, grid in ((both_ways, variables), (both_ways.transpose(1, 0, 3, 2), variables.T)):
        one_way = _round_trip(couplings[:, 0, :, 1])
        if np.array_equal(couplings, one_way + one_way.transpose(2, 3, 0, 1)):
            return ConvertedProblem(TSP(couplings[:, 0, :, 1] + constant / n), grid)
    return None
