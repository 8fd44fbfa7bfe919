"""The networks inside QuAnt: the MLP, and the two that scale to hundreds of bits.

Those two define an energy by the *cost* of each bit, which is what setting it adds to the energy while the
other fields keep their values, and by the *couplings*, each the energy of two set bits. Training needs only
the costs, so it writes no matrix for each instance. Energies are minus the logarithms of probabilities.
"""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from qiskit_qap.quant.arrays import Mask, States
from qiskit_qap.quant.encodings import Encoding, OneHot
from qiskit_qap.quant.losses import softmax_loss

# A rule that follows from other rules is learned only if those are hidden now and then.
_HIDDEN_SHARE = 0.4
# Adam moves a weight by about its rate in a step. These factors let the usual rate reach an energy of 5.
_COUPLING_GAIN, _COST_GAIN = 20, 3
# The weight of the L1 penalty, and the size below which a coupling is dropped, in units of sampling noise.
_SPARSITY, _SIGNIFICANCE = 0.4, 4
# With few examples that size would exceed all couplings, so it is at most this share of the largest.
_HIGHEST_CUT = 0.4
# A higher penalty for a broken one-hot field makes the annealer freeze before it has met the rules.
_MARGIN_SHARE = 0.6
# Below this share of all pairs, adding up the couplings one by one beats a product of dense matrices.
_SPARSE = 0.03
# An energy that rules a bit out.
_IMPOSSIBLE = 1e3


class MLP(nn.Module):
    """Linear layers with ReLU between them. From five layers on, the third reads the input again."""

    def __init__(self, inputs: int, outputs: int, *, layers: int, width: int) -> None:
        super().__init__()
        self.skip = 2 if layers >= 5 else None
        sizes = itertools.pairwise([inputs, *[width] * (layers - 1), outputs])
        self.layers = nn.ModuleList(
            nn.Linear(before + (inputs if index == self.skip else 0), after)
            for index, (before, after) in enumerate(sizes)
        )

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """The output of every layer. The last has no activation."""
        outputs = [inputs]
        for index, layer in enumerate(self.layers):
            output = layer(torch.cat([outputs[-1], inputs], dim=1) if index == self.skip else outputs[-1])
            outputs.append(output.relu() if index < len(self.layers) - 1 else output)
        return outputs[1:]


class ScalableNetwork(nn.Module, ABC):
    """Writes QUBOs, and is trained by the pseudo-likelihood.

    Attributes:
        values: The bits of a one-hot field, or else 1.
        floor: The lowest cost that each bit had where an example sets it. One number may serve all bits.
        ceiling: Likewise the highest.
        margin: The least energy by which an example's state lies below those with a broken one-hot field.
    """

    floor: Tensor
    ceiling: Tensor
    margin: Tensor

    def __init__(self, encoding: Encoding, distinct_bits: int) -> None:
        """``distinct_bits`` is the length of ``floor`` and ``ceiling``: 1 if all bits are treated alike."""
        super().__init__()
        self.values = encoding.field if isinstance(encoding, OneHot) else 1
        self.floor, self.ceiling = (nn.Buffer(torch.zeros(distinct_bits)) for _ in range(2))
        self.margin = nn.Buffer(torch.tensor(2.0))

    @abstractmethod
    def costs(self, inputs: Tensor, states: Tensor) -> Tensor:
        """The cost of each bit ``[batch, bits]``, where the other fields are as in ``states``."""

    @abstractmethod
    def couplings(self, inputs: Tensor) -> Tensor:
        """``[batch, bits, bits]``, or one matrix for all instances."""

    def forward(self, inputs: Tensor, encoding: Encoding) -> Tensor:
        """The QUBOs ``[batch, bits, bits]``, with the penalties that keep one-hot fields valid."""
        costs = self.costs(inputs, inputs.new_zeros(len(inputs), encoding.bits))
        couplings = self.couplings(inputs)
        if isinstance(encoding, OneHot):
            # The reward outweighs the cost of setting a field's first bit, and the penalty that of a second.
            reward = self.ceiling.expand(encoding.bits).view(-1, encoding.field).amax(1) + self.margin
            penalty = reward - self.floor.expand(encoding.bits).view(-1, encoding.field).amin(1) + self.margin
            costs = costs - reward.repeat_interleave(encoding.field)
            couplings = couplings + penalty.repeat_interleave(encoding.field) * torch.tensor(encoding.rivals)
        return couplings / 2 + costs.diag_embed()

    def loss(self, inputs: Tensor, truth: States, examples: int) -> Tensor:
        """Minus the pseudo-likelihood of a batch, from a training set of so many ``examples``."""
        states = torch.from_numpy(truth).to(inputs)
        if self.values == 1:
            # Given all the others, each bit has a QUBO of its own.
            qubos = self.costs(inputs, states).view(-1, 1, 1)
            return softmax_loss(qubos, truth.reshape(-1, 1), 1, 1.0) * truth.shape[1]
        visible = torch.rand(len(truth), truth.shape[1] // self.values) > _HIDDEN_SHARE
        costs = self.costs(inputs, states * visible.repeat_interleave(self.values, dim=1))
        return softmax_loss(costs, truth, self.values, 1.0, one_hot=True)

    @torch.no_grad()
    def calibrate(self, inputs: Tensor, truth: Tensor, batch_size: int) -> None:
        """Measure the costs of the examples' set bits, from which the penalties follow."""
        costs = torch.cat([*map(self.costs, inputs.split(batch_size), truth.to(inputs).split(batch_size))])
        self.floor = costs.where(truth, torch.inf).view(-1, len(self.floor)).amin(0)
        self.ceiling = costs.where(truth, -torch.inf).view(-1, len(self.floor)).amax(0)

    def _from_cheapest(self, costs: Tensor, values: int) -> Tensor:
        """Shift each one-hot field's lowest cost to 0, so that one small penalty suits all instances."""
        fields = costs.view(len(costs), -1, values)
        return costs if values == 1 else (fields - fields.amin(2, keepdim=True)).flatten(1)


class SharedCouplings(ScalableNetwork):
    """The couplings are plain weights, one for each pair of bits in the mask and in different fields.

    An instance sets the costs, through a linear map plus an MLP. With no ``inputs``, it is instead the code
    of the known fields, which are fixed in the QUBO.

    Attributes:
        kept: Which couplings have not been dropped.
        pruned: Whether the weak ones have been dropped.
        unseen: Which join two bits that no example sets together, although chance would have.
    """

    pairs: Tensor
    kept: Tensor
    pruned: Tensor
    unseen: Tensor

    def __init__(self, encoding: Encoding, mask: Mask, inputs: int, *, layers: int, width: int) -> None:
        super().__init__(encoding, encoding.bits)
        pairs = np.array(mask.nonzero())
        pairs = pairs[:, np.less(*pairs // self.values)]
        self.pairs = nn.Buffer(torch.from_numpy(pairs).contiguous(), persistent=False)
        self.weights = nn.Parameter(torch.zeros(pairs.shape[1]))
        self.bias = nn.Parameter(torch.zeros(encoding.bits))
        self.kept = nn.Buffer(self.weights == 0)
        self.unseen, self.pruned = nn.Buffer(~self.kept), nn.Buffer(torch.tensor(False))
        self.maps = nn.ModuleList(
            MLP(inputs, encoding.bits, layers=depth, width=width) for depth in sorted({1, layers}) if inputs
        )

    @property
    def strengths(self) -> Tensor:
        """The energy of each pair of set bits."""
        return _COUPLING_GAIN * self.weights * self.kept

    def costs(self, inputs: Tensor, states: Tensor) -> Tensor:
        own = _COUPLING_GAIN * self.bias + _COST_GAIN * sum(each(inputs)[-1] for each in self.maps)
        # Plain bits are centred, so that a coupling does not also push its two bits one way.
        pull = self._pull(states - (self.values == 1) / 2, self.strengths)
        return self._from_cheapest(own.expand_as(states), self.values) + pull

    def couplings(self, inputs: Tensor) -> Tensor:
        return self.matrix(self.strengths)

    def matrix(self, entries: Tensor) -> Tensor:
        """The symmetric matrix with an entry for each coupling."""
        upper = entries.new_zeros(2 * self.bias.shape).index_put(tuple(self.pairs), entries)
        return upper + upper.T

    def forward(self, inputs: Tensor, encoding: Encoding) -> Tensor:
        qubos = super().forward(inputs, encoding)
        if self.maps:
            return qubos
        # A known bit's couplings move into the costs of the others, and its own cost holds it in place.
        free = inputs.view(len(inputs), -1, self.values).sum(2).repeat_interleave(self.values, dim=1) == 0
        costs = self._pull(inputs, self.strengths).where(free, 2 * self.margin * (1 - 2 * inputs))
        return qubos * (free[:, None] & free[:, :, None]) + costs.diag_embed()

    def loss(self, inputs: Tensor, truth: States, examples: int) -> Tensor:
        size = self.strengths.abs().sum() * ~self.pruned
        size = size + sum(each.abs().sum() for each in self.maps.parameters() if each.ndim == 2) * _COST_GAIN
        return super().loss(inputs, truth, examples) + _SPARSITY / max(self.values, 2) / examples**0.5 * size

    @torch.no_grad()
    def prune(self, truth: Tensor) -> None:
        """Drop the couplings that chance could explain in the examples' codes ``truth``."""
        if self.pruned or not len(sizes := self.strengths.abs()):
            return
        x = truth.float()
        expected = x.sum(0)[self.pairs].prod(0) / len(x)
        self.unseen = ((x.T @ x)[tuple(self.pairs)] == 0) & (expected > 1)
        cut = _SIGNIFICANCE * max(self.values, 2) / len(x) ** 0.5
        # With few examples a rule may still be weak, and to drop it would let wrong answers through.
        self.kept = self.unseen | (sizes > (_HIGHEST_CUT * sizes.max()).clamp(max=cut))
        self.weights.mul_(self.kept)
        self.pruned.fill_(True)

    def regrow(self) -> None:
        """Let the dropped couplings learn again."""
        self.kept.fill_(True)
        self.pruned.fill_(False)

    @torch.no_grad()
    def calibrate(self, inputs: Tensor, truth: Tensor, batch_size: int) -> None:
        super().calibrate(inputs, truth, batch_size)
        typical = self.strengths[self.kept].abs().median().nan_to_num()
        self.margin = (_MARGIN_SHARE * typical).clamp(min=_MARGIN_SHARE)

    @torch.no_grad()
    def broken_fields(self, state: States) -> list[int]:
        """The fields of a code ``[1, bits]`` whose value costs clearly more there than in any example."""
        x = torch.from_numpy(state).to(self.bias)
        excess = self.costs(x, x) + self._pull(x, _IMPOSSIBLE * self.unseen.to(x)) - self.ceiling
        return (excess[x > 0] > self.margin).nonzero()[:, 0].tolist()

    def _pull(self, states: Tensor, strengths: Tensor) -> Tensor:
        """For each bit, the sum of its couplings to the set bits."""
        if len(strengths) > _SPARSE * len(self.bias) ** 2:
            return states @ self.matrix(strengths)
        # Each bit is a bag of its neighbours, whose states are added up with the couplings as weights.
        bits, order = self.pairs.flatten().sort()
        neighbours = self.pairs.flip(0).flatten()[order]
        starts = torch.searchsorted(bits, torch.arange(len(self.bias)))
        return nn.functional.embedding_bag(
            neighbours,
            states.T.contiguous(),
            starts,
            mode="sum",
            per_sample_weights=strengths.repeat(2)[order],
        ).T.contiguous()


class PairCouplings(ScalableNetwork):
    """For graph matching: one small MLP writes each coupling, and another each cost, at any size.

    An instance is its affinities between 0 and 1, ``[bit, bit]`` in one row, where the bit of item i at place
    a is ``i * n + a``.
    """

    def __init__(self, encoding: Encoding, coupled: bool, *, layers: int, width: int) -> None:
        super().__init__(encoding, 1)
        self.of_bit, self.of_pair = (MLP(inputs, 1, layers=layers, width=width) for inputs in (10, 2))
        self.coupled = coupled

    def costs(self, inputs: Tensor, states: Tensor) -> Tensor:
        n = math.isqrt(states.shape[1])
        grid = inputs.view(-1, n * n, n, n)
        # How well the other items can be placed, and the other places filled, if this bit is set.
        best = grid.amax(3), grid.amax(2)
        features = [each.mean(2) for each in (*best, *map(_logarithm, best))]
        own = torch.stack([*features, inputs[:, :: n * n + 1]], dim=2).view(-1, n, n, 5)
        own = (own - own.mean((1, 2), keepdim=True)) / (own.std((1, 2), keepdim=True) + 1e-3)
        rivals = own.mean(1, keepdim=True) + own.mean(2, keepdim=True)
        costs = self.of_bit(torch.cat([own, rivals], dim=3).view(-1, 10))[-1].view_as(states)
        # Only the couplings to the set bits are written, which is one in n.
        rows, bits = states.nonzero().T
        same_place = bits[:, None] % n == torch.arange(n * n) % n
        terms = self._write(grid[rows, bits].flatten(1), bits, n)
        taken = same_place & (bits[:, None] != torch.arange(n * n)) & self.coupled
        return self._from_cheapest(costs, n).index_add(0, rows, terms + _IMPOSSIBLE * taken)

    def couplings(self, inputs: Tensor) -> Tensor:
        bits = math.isqrt(inputs.shape[1])
        rows = torch.arange(bits)
        return torch.stack([self._write(each.view(bits, bits), rows, math.isqrt(bits)) for each in inputs])

    def _write(self, affinities: Tensor, bits: Tensor, n: int) -> Tensor:
        """The couplings of these bits to all. A perfect fit costs 0, and their sum does not grow with n."""
        entries = torch.cat([affinities.flatten(), affinities.new_ones(1)])
        energies = self.of_pair(torch.stack([entries, _logarithm(entries)], dim=1))[-1][:, 0]
        others = torch.arange(n * n)
        apart = (bits[:, None] // n != others // n) & (bits[:, None] % n != others % n) & self.coupled
        return (energies[:-1] - energies[-1]).view_as(affinities) * apart * (10 / n)


def _logarithm(affinities: Tensor) -> Tensor:
    return affinities.clamp(min=1e-6).log() / 10
