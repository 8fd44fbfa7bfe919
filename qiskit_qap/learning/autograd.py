"""How work that is done outside torch joins its autograd, and stays out of ``torch.compile``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import torch

#: From the gradient over the outputs to that over each input, which is ``None`` where it is not needed.
Pullback = Callable[[torch.Tensor], Sequence[Any]]
_Function = TypeVar("_Function", bound=Callable[..., Any])

NO_SECOND_DERIVATIVE = "Circuits and Sinkhorn's normalisation have a gradient, but no second derivative."


def never_compiled(function: _Function) -> _Function:
    """Let ``torch.compile`` break its graph around the function, since it cannot trace Qiskit or Numba."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not torch.compiler.is_compiling():
            return function(*arguments, **keywords)
        # As a decorator, `disable` would load the compiler on import, which takes a second. The lambda hides
        # the arguments, for each new shape of which the compiler would trace this function again.
        return torch.compiler.disable(lambda: function(*arguments, **keywords))()

    return cast(_Function, call)


def with_gradient(outputs: Any, pullback: Pullback, *inputs: torch.Tensor) -> torch.Tensor:
    """An array that was computed from the ``inputs``, as a tensor of the first one's type and device."""
    return _Outputs.apply(outputs, pullback, *inputs)


class _Outputs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, outputs: Any, pullback: Pullback, *inputs: torch.Tensor) -> torch.Tensor:
        ctx.pullback = pullback
        ctx.save_for_backward(*inputs)
        return _like(outputs, inputs[0])

    @staticmethod
    @never_compiled
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[Any, ...]:
        # Gradients are enabled here only under create_graph=True.
        run = _Gradients.apply if torch.is_grad_enabled() else _gradients
        return None, None, *run(ctx.pullback, upstream, *ctx.saved_tensors)


def _gradients(pullback: Pullback, upstream: torch.Tensor, *inputs: torch.Tensor) -> tuple[Any, ...]:
    return tuple(
        None if gradient is None else _like(gradient.reshape(each.shape), each)
        for gradient, each in zip(pullback(upstream), inputs, strict=True)
    )


def _like(array: Any, tensor: torch.Tensor) -> torch.Tensor:
    return torch.asarray(array, dtype=tensor.dtype, device=tensor.device, copy=True)


class _Gradients(torch.autograd.Function):
    """Ties the gradients to the inputs, so that differentiating them again reaches a refusal.

    Torch's ``once_differentiable`` leaves them unconnected, and a Hessian then comes out as 0.
    """

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        return _gradients(*arguments)

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> Any:
        raise NotImplementedError(NO_SECOND_DERIVATIVE)
