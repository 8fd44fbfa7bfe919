"""Many QUBOs in each call to a sampler that has a hardware graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dimod
import numpy as np
from dwave.system import ParallelEmbeddingComposite

from qiskit_qap.quant.annealing.hardware import find_chip, has_chip, nested
from qiskit_qap.quant.annealing.layout import Layout
from qiskit_qap.quant.annealing.samplers import CallReads, SamplerSolver
from qiskit_qap.quant.annealing.tiling import find_tiles, given_tiles
from qiskit_qap.quant.arrays import Mask, check_positive
from qiskit_qap.quant.solver import DEFAULT_READS
from qiskit_qap.support import Floats


class Annealer(SamplerSolver):
    """Tiles a batch of QUBOs over a chip, in as many calls as it takes.

    A mask that the chip has natively takes one qubit for each bit. Any other is embedded with chains, which
    are read by majority vote.

    Args:
        sampler: A structured sampler, such as ``DWaveSampler()`` or :func:`mock_qpu`, bare or inside Ocean's
            composites. A ``ParallelEmbeddingComposite`` supplies the tiles.
        reads: The anneals in each call.
        chain_strength: As a multiple of the root of a bit's summed squared couplings, averaged over the QUBO.
        parameters: Further arguments of the sampler's ``sample`` method, such as ``annealing_time``.
        name: What reports call it. The default is the chip's name.

    Attributes:
        calls: How many problems the sampler has been sent. Each spin-reversal transform is one.
        chains: How many chains of two or more qubits have been read, counting each read.
        broken_chains: How many of them disagreed within themselves.

    Raises:
        ValueError: If the sampler has no hardware graph, or the chain strength is not positive.
    """

    def __init__(
        self,
        sampler: dimod.Sampler,
        *,
        reads: int = DEFAULT_READS,
        chain_strength: float = 1.0,
        parameters: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        self._embeddings = None
        if isinstance(sampler, ParallelEmbeddingComposite):
            # The composite is unwrapped: it would drop QUBOs beyond its tiles, and scale all tiles alike.
            self._embeddings, sampler = sampler.embeddings, sampler.child
        if not has_chip(sampler):
            raise ValueError(f"{type(sampler).__name__} has no hardware graph. Use it without Annealer.")
        self.chain_strength = check_positive("chain_strength", chain_strength)
        name = name or (nested(sampler)[-1].properties or {}).get("chip_id")
        super().__init__(sampler, reads=reads, parameters=parameters, name=name)
        self._chip = find_chip(sampler)
        self.chains = self.broken_chains = 0
        self._layouts: dict[bytes, Layout] = {}

    def layout(self, mask: Mask) -> Layout:
        """Find where QUBOs go on the chip.

        Args:
            mask: ``[bits, bits]``, their couplings.

        Returns:
            The layout. Its ``tiles`` list each bit's qubits.
        """
        mask = mask | mask.T | np.eye(len(mask), dtype=bool)
        if (key := mask.tobytes()) not in self._layouts:
            graph, given = self._chip.graph, self._embeddings
            tiles = find_tiles(mask, graph) if given is None else given_tiles(given, mask, graph)
            self._layouts[key] = Layout(tiles, mask, self._chip)
        return self._layouts[key]

    def qpu_calls(self, mask: Mask, batches: Iterable[int]) -> int:
        tiles = len(self.layout(mask).tiles)
        return sum(
            times * self._submissions(mask, min(tiles, size - start))
            for size, times in Counter(batches).items()
            for start in range(0, size, tiles)
        )

    @property
    def usage(self) -> dict[str, Any]:
        counts = {"qpu_calls": self.calls, "chains": self.chains, "broken_chains": self.broken_chains}
        return super().usage | counts

    def _calls(self, qubos: Floats, mask: Mask | None, rng: np.random.Generator) -> Iterator[CallReads]:
        mask = _covering_mask(qubos, mask)
        layout = self.layout(mask)
        # The layout does the scaling, and some solvers allow their extended J range only without auto_scale.
        unscaled = {"auto_scale": False} if self._chip.faithful else {}
        for group in np.split(qubos, range(len(layout.tiles), len(qubos), len(layout.tiles))):
            reads = self._sample(layout.embed(group, self.chain_strength), rng, **unscaled)
            states, broken = layout.unembed(reads, len(group))
            occurrences, chains = self.sampleset.record.num_occurrences, layout.chains[: len(group)]
            self.calls += self._submissions(mask, len(group))
            self.chains += int(chains.sum() * occurrences.sum())
            self.broken_chains += int(broken.sum(axis=0) @ occurrences)
            yield CallReads(group, states, {"chain_break_fraction": broken / len(mask)})


def _covering_mask(qubos: Floats, mask: Mask | None) -> Mask:
    used = np.triu((qubos + qubos.transpose(0, 2, 1)).any(axis=0), 1)
    if mask is None:
        return used
    mask = np.asarray(mask, dtype=bool)
    if mask.shape != used.shape or (used & ~(mask | mask.T)).any():
        raise ValueError("The QUBOs have couplings outside the mask.")
    return mask
