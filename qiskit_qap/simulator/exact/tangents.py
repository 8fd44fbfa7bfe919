"""Jacobians on the full basis in forward mode: ``d<P>/dw = 2 Re <state|P|tangent>``.

A parameter's tangent is the state's derivative by it. Forward mode takes one tangent through the rest of the
circuit for each parameter, where the adjoint method takes two states through all of it for each output. The
paper's model has about as many weights as outputs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qiskit_qap.simulator.exact.full_basis import FullBasis, FullWorkspace
from qiskit_qap.simulator.kernels.vectors import Array
from qiskit_qap.simulator.memory import aligned
from qiskit_qap.support import Floats, Indices

# The times of a backward pass, of a pass that feeds a tangent, and of reading a result, in forward passes.
_UNDO, _FEED, _READ = 2.3, 4.5, 6.0
# The Python calls for one tangent take as long as a pass over this many amplitudes.
_CALLS = 1 << 18


class _Route(NamedTuple):
    """The state takes the passes ``lead``, both states those ``fed``, and the tangent the ``rest``."""

    operand: int
    rates: Callable[[Floats], Floats]
    restarts: bool
    lead: Array
    fed: Array
    rest: Array


class Tangents:
    """For the operands of the parameters from ``start`` on, which must not enter the phase tables.

    Attributes:
        adjoint_sweeps: How many sweeps of the adjoint method take as long as this Jacobian.
    """

    def __init__(self, basis: FullBasis, start: int) -> None:
        self._basis, self._angles = basis, basis.program.angles
        operands, firsts, stops = self._angles.spans(basis.passes.uses, start)
        # The state moves on from one operand to the next, unless it has passed that one's first gate.
        reached = np.append(0, stops)[:-1]
        origins = reached * (reached <= firsts)
        self._spans = np.column_stack([operands, origins, firsts, stops]).tolist()

        # Each control among the rows halves a pass's time.
        shares = 0.5 ** np.bitwise_count(basis.passes.records["mask"])
        ahead = np.append(np.cumsum(shares[::-1])[::-1], 0)
        fixed = _READ + _CALLS / 2**basis.width
        routes = ahead[origins] + (_FEED - 1) * (ahead[firsts] - ahead[stops]) + fixed
        self.adjoint_sweeps = routes.sum() / (_UNDO * ahead[firsts].max(initial=0) + fixed)

    @cached_property
    def _routes(self) -> list[_Route]:
        passes = self._basis.passes.records
        return [
            _Route(
                operand,
                self._angles.derivative(operand),
                not origin,
                passes[origin:first],
                passes[first:stop],
                passes[stop:],
            )
            for operand, origin, first, stop in self._spans
        ]

    def gradients(
        self, workspace: FullWorkspace, operands: Floats, upstream: Floats, located: Indices | None
    ) -> Floats:
        """``[operand, instance, k]`` for ``upstream[instance, k, output]``, given the final state."""
        final = aligned(workspace.state.shape, workspace.state.dtype)
        workspace.save(final.ravel())
        jacobian = np.zeros((len(upstream), upstream.shape[-1], len(operands)))
        for route in self._routes:
            if route.restarts:
                workspace.restart()
            workspace.run(route.lead, workspace.state)
            workspace.feed_tangent(route.fed, route.rates(operands))
            workspace.run(route.rest, workspace.adjoint)
            overlaps = workspace.overlaps(final, workspace.adjoint, located)
            jacobian[..., route.operand] = 2 * overlaps[:, : upstream.shape[-1]]
        return (upstream @ jacobian).transpose(2, 0, 1)
