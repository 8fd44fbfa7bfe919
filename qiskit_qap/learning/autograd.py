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
        # As a decorator, torch.compiler.disable would load the compiler on import, which takes a second.
        run = torch.compiler.disable(function) if torch.compiler.is_compiling() else function
        return run(*arguments, **keywords)

    return cast(_Function, call)


def with_gradient(outputs: Any, pullback: Pullback, *inputs: torch.Tensor) -> torch.Tensor:
    """An array that was computed from the ``inputs``, as a tensor of the first one's type and device."""
    return _Outputs.apply(outputs, pullback, *inputs)


class _Outputs(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, outputs: Any, pullback: Pullback, *inputs: torch.Tensor) -> torch.Tensor:
        ctx.pullback = pullback
        ctx.save_for_backward(*inputs)
        return torch.as_tensor(outputs).to(inputs[0], copy=True)

    @staticmethod
    @never_compiled
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[Any, ...]:
        return None, None, *_Gradients.apply(ctx.pullback, upstream, *ctx.saved_tensors)


class _Gradients(torch.autograd.Function):
    """Ties the gradients to the inputs, so that differentiating them again reaches a refusal.

    Torch's ``once_differentiable`` leaves them unconnected, and a Hessian then comes out as 0.
    """

    @staticmethod
    def forward(ctx: Any, pullback: Pullback, upstream: torch.Tensor, *inputs: torch.Tensor) -> Any:
        return tuple(
            None if gradient is None else torch.as_tensor(gradient).to(each).reshape(each.shape)
            for gradient, each in zip(pullback(upstream), inputs, strict=True)
        )

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> Any:
        raise NotImplementedError(NO_SECOND_DERIVATIVE)
