"""The GPU kernels on torch's own CUDA tensors. Only each parameter's bound leaves the device."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numba import cuda

from qiskit_qap.circuits.readout import Output, Readout
from qiskit_qap.learning.autograd import with_gradient
from qiskit_qap.runtime import Executor
from qiskit_qap.simulator.exact.basis import Plan
from qiskit_qap.simulator.exact.gpu_basis import GpuBasis, GpuWorkspace, list_outcomes
from qiskit_qap.simulator.exact.runner import Runner
from qiskit_qap.simulator.exact.simulator import basis_for
from qiskit_qap.support import Bits


def tensor_simulator(executor: Executor, output: Output, device: torch.device) -> TensorSimulator | None:
    """What gives the executor's outputs on ``device``, or ``None`` if any part of them needs the host."""
    ansatz, options = executor.ansatz, executor.options
    exact = executor.backend is None and not options.shots and options.gradient not in ("central", "spsa")
    if not exact or type(ansatz.readout).outputs is not Readout.outputs:
        return None
    if device.type == "cuda" and device.index != cuda.get_current_device().id:
        return None
    runner = Runner(basis_for(ansatz.circuit, ansatz.parameters, "cuda"), options.precision, threads=1)
    if runner.basis.program.angles.has_expressions:
        return None
    return TensorSimulator(runner, ansatz.readout.outcomes(output), device)


class TensorSimulator:
    """Observes a circuit whose angles are sums of products of its parameters, which torch differentiates.

    It gives the probabilities of the ``outcomes``, or for ``None`` the marginals of all qubits.
    """

    def __init__(self, runner: Runner, outcomes: Bits | None, device: torch.device) -> None:
        assert isinstance(runner.basis, GpuBasis)
        self._runner, self._basis, self._angles = runner, runner.basis, runner.basis.program.angles
        self._terms = torch.as_tensor(self._angles.terms.T.copy(), device=device)
        self._factors = torch.as_tensor(self._angles.factors, device=device)
        self._outcomes = None if outcomes is None else list_outcomes(self._basis.locate(outcomes))
        self._columns = self._basis.program.width if outcomes is None else len(outcomes)

    def __call__(self, values: torch.Tensor, start: int | None) -> torch.Tensor:
        """``[row, observation]`` for ``values[row, parameter]``, with any gradient from ``start`` on."""
        operands = torch.nn.functional.pad(values.double(), (1, 0), value=1)
        target, first, second = self._terms
        products = self._factors * operands[:, first] * operands[:, second]
        angles = operands.new_zeros(len(values), self._angles.count).index_add(1, target, products)
        bounds = self._angles.operands(values.abs().amax(dim=0, keepdim=True).numpy(force=True))
        bounds = np.broadcast_to(bounds, operands.shape[::-1])
        plan = self._runner.plan(bounds, adjoint=start is not None, start=start or 0)
        rounded = angles.detach().to(getattr(torch, plan.dtype.__name__))
        sums, kept = self.forward(rounded, plan)

        def pullback(upstream: torch.Tensor) -> list[torch.Tensor]:
            nonlocal kept
            # The sweep uses the states up, so a second backward pass starts over.
            states, kept = kept, None
            return [self.backward(rounded, upstream, plan, states)]

        return with_gradient(sums.clamp(max=1), pullback, angles)

    def forward(self, angles: torch.Tensor, plan: Plan) -> tuple[torch.Tensor, GpuWorkspace | None]:
        """The observations, and the workspace if it still holds the final states of all rows."""
        whole = plan.adjoint and len(angles) <= plan.instances
        workspace = self._basis.workspace(replace(plan, adjoint=whole), 1)
        sums = angles.new_zeros(len(angles), self._columns, dtype=torch.float64)
        for own_angles, own_sums in _groups(plan.instances, angles, sums):
            workspace.prepare_on_device(own_angles)
            workspace.evolve()
            workspace.read_on_device(self._outcomes, own_sums)
        cuda.synchronize()
        return sums, workspace if whole else None

    def backward(
        self, angles: torch.Tensor, upstream: torch.Tensor, plan: Plan, kept: GpuWorkspace | None
    ) -> torch.Tensor:
        workspace = kept or self._basis.workspace(plan, 1)
        weights, gradients = upstream.to(angles).contiguous(), torch.zeros_like(angles, dtype=torch.float64)
        for own_angles, own_weights, own_gradients in _groups(plan.instances, angles, weights, gradients):
            if not kept:
                workspace.prepare_on_device(own_angles)
                workspace.evolve()
            workspace.observe_on_device(self._outcomes, own_weights)
            workspace.unwind_on_device(own_gradients)
        cuda.synchronize()
        return gradients


def _groups(rows: int, *tensors: torch.Tensor) -> list[list[Any]]:
    """Numba's views of each group of rows. Under its interpreter, the device's memory is the host's."""
    if tensors[0].is_cuda:
        # Torch may work on another stream than the kernels.
        torch.cuda.current_stream(tensors[0].device).synchronize()
    groups = zip(*(tensor.detach().split(rows) for tensor in tensors), strict=True)
    return [
        [cuda.as_cuda_array(part) if part.is_cuda else part.numpy() for part in group] for group in groups
    ]
