"""The gradients of a batch's weighted sums of outputs, by whichever method is faster."""

from __future__ import annotations

from typing import Any

import numpy as np

from qiskit_qap.simulator.exact.basis import Workspace
from qiskit_qap.simulator.exact.full_basis import FullBasis
from qiskit_qap.simulator.exact.observables import COPIES_FOR_OBSERVABLES, Observable, images
from qiskit_qap.simulator.exact.runner import Runner
from qiskit_qap.simulator.exact.tangents import Tangents
from qiskit_qap.support import Floats, Indices


class Gradients:
    """The outputs are the ``located`` outcomes, the observables ``sums``, or else the marginals."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._angles = runner, runner.basis.program.angles
        self._tangents: dict[int, Tangents] = {}

    def of_sums(
        self,
        values: Floats,
        weights: Floats,
        located: Indices | None,
        sums: list[Observable] | None,
        start: int,
    ) -> Floats:
        """``[row, k, parameter]`` from ``start`` on, for ``weights[row, k, output]``."""
        rows, count, _ = weights.shape
        repeats, sweeps = self._runner.repeats(rows, count)
        # Each sum is scaled to about 1, since an RY near a half turn makes the adjoint huge for a moment.
        bounds = np.abs(weights) * (1 if sums is None else [each.bound for each in sums])
        sizes = np.ldexp(0.5, np.frexp(bounds.max(axis=2, keepdims=True, initial=0))[1])
        weights, gradients = weights / sizes, None
        if sums is None and count > 1:
            gradients = self._by_tangents(values, weights, located, start, sweeps)
        if gradients is None:
            values = np.repeat(values, repeats, axis=0)
            gradients = self._by_adjoints(values, _deal_out(weights, repeats), located, sums, start)
        each = np.repeat(values, gradients.shape[-1], axis=0)
        found = self._angles.parameter_gradients(each, gradients.reshape(len(gradients), -1))
        return found.reshape(rows, len(each) // rows, values.shape[1])[:, :count, start:] * sizes

    def _by_adjoints(
        self,
        values: Floats,
        weights: Floats,
        located: Indices | None,
        sums: list[Observable] | None,
        start: int,
    ) -> Floats:
        """``[operand, row, k]``."""
        operands = self._angles.operands(values)
        copies = 0 if sums is None else 1 + COPIES_FOR_OBSERVABLES
        plan = self._runner.plan(operands, adjoint=True, start=start, copies=copies)
        gradients = np.empty((*operands.shape, weights.shape[1]))

        def unwind(workspace: Workspace, rows: slice, k: int) -> None:
            if sums is not None:
                workspace.observe_images(images(sums, weights[rows, k], workspace.states()))
            elif located is None:
                workspace.observe_marginals(weights[rows, k])
            else:
                workspace.observe_outcomes(located, weights[rows, k])
            gradients[:, rows, k] = self._angles.operand_gradients(operands[:, rows], workspace.unwind())

        self._runner.backward(operands, plan, weights.shape[1], unwind)
        return gradients

    def _by_tangents(
        self, values: Floats, weights: Floats, located: Indices | None, start: int, adjoint_sweeps: float
    ) -> Floats | None:
        """``[operand, row, k]``, or ``None`` if forward mode does not apply, is slower, or does not fit."""
        basis = self._runner.basis
        if not isinstance(basis, FullBasis) or start <= basis.program.last_parameter_in_tables:
            return None
        if start not in self._tangents:
            # This refuses a circuit that is too wide for either method, before its passes are listed.
            self._runner.plan(self._angles.operands(values), adjoint=True, start=start)
            self._tangents[start] = Tangents(basis, start)
        tangents = self._tangents[start]
        if tangents.adjoint_sweeps >= adjoint_sweeps:
            return None
        operands = self._angles.operands(values)
        try:
            plan = self._runner.plan(operands, adjoint=True, start=start, copies=1)
        except MemoryError:
            return None
        gradients = np.empty((*operands.shape, weights.shape[1]))

        def forward_mode(workspace: Any, rows: slice, _: int) -> None:
            gradients[:, rows] = tangents.gradients(workspace, operands[:, rows], weights[rows], located)

        self._runner.backward(operands, plan, 1, forward_mode)
        return gradients


def _deal_out(weights: Floats, repeats: int) -> Floats:
    """``[row, k, output]`` with each row split into ``repeats`` rows, and filled up with zeros."""
    rows, sums, outputs = weights.shape
    if sums % repeats:
        weights = np.pad(weights, ((0, 0), (0, -sums % repeats), (0, 0)))
    return weights.reshape(rows * repeats, -(-sums // repeats), outputs)
