"""The gradients of a batch's weighted sums of outputs, by whichever method is faster."""

from __future__ import annotations

from typing import Any

import numpy as np

from qiskit_qap.simulator.exact.full_basis import FullBasis
from qiskit_qap.simulator.exact.observables import COPIES_FOR_OBSERVABLES, Observable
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
        weights, operands = weights / sizes, self._angles.operands(values)
        tangents = self._forward_mode(start, sweeps) if sums is None and count > 1 else None
        if tangents:
            try:
                plan = self._runner.plan(operands, adjoint=True, start=start, copies=1)
            except MemoryError:
                # The adjoint method holds one state fewer.
                tangents = None
        if not tangents:
            values, operands = values.repeat(repeats, axis=0), operands.repeat(repeats, axis=1)
            weights, copies = _deal_out(weights, repeats), 0 if sums is None else 1 + COPIES_FOR_OBSERVABLES
            plan = self._runner.plan(operands, adjoint=True, start=start, copies=copies)
        gradients = np.empty((*operands.shape, weights.shape[1]))

        def differentiate(workspace: Any, rows: slice, k: int) -> None:
            if tangents:
                gradients[:, rows] = tangents.gradients(workspace, operands[:, rows], weights[rows], located)
                return
            if sums is not None:
                workspace.observe(sums, weights[rows, k])
            elif located is None:
                workspace.observe_marginals(weights[rows, k])
            else:
                workspace.observe_outcomes(located, weights[rows, k])
            gradients[:, rows, k] = self._angles.operand_gradients(operands[:, rows], workspace.unwind())

        self._runner.backward(operands, plan, 1 if tangents else weights.shape[1], differentiate)
        each = np.repeat(values, weights.shape[1], axis=0)
        found = self._angles.parameter_gradients(each, gradients.reshape(len(gradients), -1))
        return found.reshape(rows, len(each) // rows, values.shape[1])[:, :count, start:] * sizes

    def _forward_mode(self, start: int, adjoint_sweeps: float) -> Tangents | None:
        """The tangents, if forward mode applies and is faster than so many adjoint sweeps."""
        basis = self._runner.basis
        if not isinstance(basis, FullBasis) or start <= basis.program.last_parameter_in_tables:
            return None
        if basis.program.evolutions:
            return None
        if start not in self._tangents:
            # This refuses a circuit that is too wide for either method, before its passes are listed.
            self._runner.check_memory(gradient=False)
            self._tangents[start] = Tangents(basis, start)
        return self._tangents[start] if self._tangents[start].adjoint_sweeps < adjoint_sweeps else None


def _deal_out(weights: Floats, repeats: int) -> Floats:
    """``[row, k, output]`` with each row split into ``repeats`` rows, and filled up with zeros."""
    rows, sums, outputs = weights.shape
    if sums % repeats:
        weights = np.pad(weights, ((0, 0), (0, -sums % repeats), (0, 0)))
    return weights.reshape(rows * repeats, -(-sums // repeats), outputs)
