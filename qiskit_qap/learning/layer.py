"""A torch layer from affinities to soft matchings."""

from __future__ import annotations

from math import isqrt
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from qiskit_qap.circuits.sinkhorn import in_some_matching
from qiskit_qap.learning.autograd import never_compiled, with_gradient
from qiskit_qap.learning.connector import network_outputs
from qiskit_qap.learning.losses import FLOOR, check_sizes, sinkhorn
from qiskit_qap.learning.network import QapNetwork
from qiskit_qap.models import CircuitModel
from qiskit_qap.problems import QAP, stack
from qiskit_qap.runtime.backends import HeldBackend
from qiskit_qap.runtime.options import Options
from qiskit_qap.support import Indices, Seed

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

# A negative affinity of this many times any other's size forbids its pair. A merely poor one must stay
# possible, or a network that is confidently wrong could not learn.
_FORBIDDING = 100


class QapLayer(torch.nn.Module):
    """A circuit model in the place of a pygmtools solver, with gradients to K and to its weights.

    The model encodes each K as ``solve`` would, and Sinkhorn balances the circuit's marginals.

    Args:
        model: Any circuit model. It stays as it is: to keep what the layer has learned, assign
            ``model.weights = layer.weight``.
        backend: ``None`` for the built-in exact simulator, or a Qiskit backend.
        seed: For the shots.
        options: For the :class:`qiskit_qap.runtime.Executor`, such as ``shots`` and ``gradient``.

    Raises:
        ValueError: If ``model`` is no circuit model, or an option is unknown.

    >>> from qiskit_qap import MatchingQNN
    >>> K = torch.diag(torch.tensor([0.0, 0, 0, 1, 1, 0]))[None]  # item 0 likes place 2, item 1 place 1
    >>> QapLayer(MatchingQNN.pretrained())(K, n1=[2], n2=[3]).argmax(dim=2)
    tensor([[2, 1]])
    """

    def __init__(
        self, model: CircuitModel, backend: BackendV2 | None = None, *, seed: Seed = None, **options: Any
    ) -> None:
        super().__init__()
        if not isinstance(model, CircuitModel):
            raise ValueError(f"Expected a circuit model, such as MatchingQNN.pretrained(), not {model!r}.")
        Options.from_keywords(options)
        self.model, self.weight = model, torch.nn.Parameter(torch.tensor(model.weights))
        self._backend = HeldBackend(backend, options)
        self._rng = None if seed is None else np.random.default_rng(seed)
        self._networks: dict[tuple[int, bool], QapNetwork] = {}

    @never_compiled
    def forward(
        self,
        K: torch.Tensor,
        n1: ArrayLike | None = None,
        n2: ArrayLike | None = None,
        n1max: int | None = None,
        n2max: int | None = None,
    ) -> torch.Tensor:
        """The soft matchings that favour a high ``vec(X)^T K vec(X)``.

        Args:
            K: ``[batch, n1max * n2max, n1max * n2max]``, or one such matrix. Item i at place a has the index
                ``a * n1max + i``, as from ``pygmtools.utils.build_aff_mat``. ``-inf`` forbids an entry.
            n1: The items of each problem. Without any size, the problems are square and fill K.
            n2: The places of each problem.
            n1max: The items that K is padded to. By default the most that a problem has.
            n2max: The same for the places.

        Returns:
            ``[batch, n1max, n2max]`` in K's type, with zeros as padding. Each line of a problem's shorter
            side sums to 1, and a pair with ``-inf`` on K's diagonal gets exactly 0.

        Raises:
            ValueError: If K does not fit the sizes, holds NaN, allows no matching, or is too large for the
                model.
        """
        K = torch.as_tensor(K)
        if K.ndim == 2:
            return self.forward(K[None], n1, n2, n1max, n2max)[0]
        if K.ndim != 3 or K.shape[1] != K.shape[2] or not K.numel():
            raise ValueError(f"K must have the shape [batch, n1 * n2, n1 * n2], not {tuple(K.shape)}.")
        items, places, height, width = _sizes(K, n1, n2, n1max, n2max)
        sizes, side = np.maximum(items, places), max(height, width)
        line = np.arange(side)
        real = torch.from_numpy((line[:, None] < items[:, None, None]) & (line < places[:, None, None]))
        padded = torch.nn.functional.pad(
            K.cpu().double().reshape(len(K), width, height, width, height),
            (0, side - height, 0, side - width) * 2,
        )
        padded = padded.where(real.mT[..., None, None] & real.mT[:, None, None], 0)
        soft = padded.new_zeros(len(K), side, side)
        for n in np.unique(sizes).tolist():
            rows = np.flatnonzero(sizes == n)
            soft[rows, :n, :n] = self._match(padded[rows, :n, :n, :n, :n], rows, K.dtype == torch.float64)
        return (real * soft)[:, :height, :width].to(K.device, K.dtype if K.is_floating_point() else None)

    def _match(self, K: torch.Tensor, numbers: Indices, double: bool) -> torch.Tensor:
        """``[problem, item, place]`` from ``K[problem, place, item, place, item]`` of one size."""
        n, model = K.shape[1], self.model
        K = K.reshape(len(K), n * n, n * n)
        problems = stack(map(QAP, K.numpy(force=True)))
        # The circuit sees a forbidden pair only as a poor one, so its marginal is masked afterwards.
        scale = np.abs(problems.K).max(axis=(1, 2))[:, None]
        allowed = (problems.true_K.diagonal(0, 1, 2) >= -_FORBIDDING * scale).reshape(-1, n, n)
        if not allowed.all() and len(wrong := numbers[~in_some_matching(allowed).any(axis=(1, 2))]):
            raise ValueError(f"The forbidden pairs of problem {wrong[0]} leave no matching.")
        if (n, double) not in self._networks:
            options = {"precision": "double" if double else None, "seed": self._rng, **self._backend.options}
            self._networks[n, double] = QapNetwork(model, n, self._backend.get(), **options)
        features = with_gradient(
            model.encode(problems),
            lambda upstream: [model.encode_gradient(problems, upstream.numpy(force=True))],
            K,
        )
        marginals = network_outputs(self._networks[n, double], features, self.weight.cpu().double())
        return sinkhorn(((marginals.clamp(min=0) + FLOOR).reshape(-1, n, n) * torch.from_numpy(allowed)).mT)


def _sizes(
    K: torch.Tensor, n1: ArrayLike | None, n2: ArrayLike | None, n1max: int | None, n2max: int | None
) -> tuple[Indices, Indices, int, int]:
    """Each problem's items and places, and those that K is padded to."""
    pairs = K.shape[1]
    height, width = (
        int(largest or (0 if sizes is None else check_sizes(name, sizes, [len(K)], pairs).max()))
        for name, sizes, largest in (("n1", n1, n1max), ("n2", n2, n2max))
    )
    height = height or (pairs // width if width else isqrt(pairs))
    width = width or pairs // height
    if height * width != pairs or (height != width and all(each is None for each in (n1, n2, n1max, n2max))):
        raise ValueError(
            f"K has {pairs} rows, which must be n1max * n2max. Pass n1 and n2 for rectangular problems, and "
            "n1max and n2max if K is padded beyond the largest."
        )
    return check_sizes("n1", n1, [len(K)], height), check_sizes("n2", n2, [len(K)], width), height, width
