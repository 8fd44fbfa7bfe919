"""A circuit model on a backend: it runs the model's circuit, and decodes the shots into assignments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_qap.circuits.decoding import decode_marginals
from qiskit_qap.problems import Problems, Proposals, Traits, Workload, stack
from qiskit_qap.runtime import Executor, traits_of
from qiskit_qap.runtime.backends import HeldBackend
from qiskit_qap.runtime.tiling import Shots
from qiskit_qap.support import Floats, Seed

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

    from qiskit_qap.models.circuit_model import CircuitModel

#: What a result calls the built-in simulator.
EXACT = "the exact simulator"
# Marginals that differ by no more than this differ only by rounding.
_EQUAL_MARGINALS = 1e-9


class CircuitProposer:
    """What ``model.on(backend)`` returns. It compiles once for each size, and follows the model's weights.

    Args:
        model: The circuit model.
        backend: A Qiskit backend, or ``None`` for the built-in simulator.
        **options: For each :class:`~qiskit_qap.runtime.Executor`.
    """

    def __init__(self, model: CircuitModel, backend: BackendV2 | None, **options: Any) -> None:
        self.model, self._held = model, HeldBackend(backend, options)
        self._executors: dict[int, Executor] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_executors": {}}

    @property
    def backend(self) -> BackendV2 | None:
        """Where it runs. A pickle keeps a real device's name, and not the account's token."""
        return self._held.get()

    @property
    def name(self) -> str:
        """What a result reports as its method."""
        return self.model.name_on(EXACT if self.backend is None else self.backend.name)

    @property
    def traits(self) -> Traits:
        """What the backend is good for."""
        return traits_of(self.backend)

    @property
    def sizes(self) -> range:
        """The problem sizes that ``solve`` may give it."""
        size = self.model.size
        return range(1, self.model.largest_size(self.traits) + 1) if size is None else range(size, size + 1)

    def executor(self, n: int) -> Executor:
        """Compile the model's circuit, unless that is done.

        Args:
            n: The problem size.

        Returns:
            What runs it on the backend.

        Raises:
            ValueError: If the circuit does not fit the backend, or an option is unknown.
        """
        if n not in self._executors:
            self._executors[n] = Executor(self.model.ansatz(n), self.backend, **self._held.options)
        return self._executors[n]

    def marginals(self, problems: Problems) -> Floats:
        """Find the :term:`marginals`: exact ones where the backend has them, or else from shots.

        Args:
            problems: Problems of one size.

        Returns:
            ``[problem, item, place]``.

        Raises:
            ValueError: If the model or the backend does not take this size.
            RunError: If a device's job fails, or its budget is spent.
        """
        n, features, weights = self._prepare(problems, None)
        return self.executor(n).outputs(features, weights).reshape(-1, n, n).swapaxes(1, 2)

    def propose(self, problems: Problems, *, shots: int, seed: Seed = None) -> Proposals:
        """Measure each problem's circuit, and decode the shots.

        Args:
            problems: Problems of one size.
            shots: For each problem.
            seed: For simulated shots, and for ties in their repair.

        Returns:
            An assignment for each shot, and whether it is kept.

        Raises:
            ValueError: If the model or the backend does not take this size.
            RunError: If a device's job fails, or its budget is spent.
        """
        return self.propose_together([(problems, shots)], seed=seed)[0]

    def decode_marginals(
        self, problems: Problems, *, shots: int | None = None, seed: Seed = None
    ) -> Proposals:
        """Round the :term:`marginals` to an assignment, by Sinkhorn and the Hungarian method.

        Args:
            problems: Problems of one size.
            shots: Estimate the marginals from so many. By default they are those of :meth:`marginals`.
            seed: For simulated shots.

        Returns:
            One assignment for each problem. It is not kept if all marginals are equal.

        Raises:
            ValueError: If the model or the backend does not take this size.
            RunError: If a device's job fails, or its budget is spent.
        """
        n, features, weights = self._prepare(problems, seed)
        executor, count = self.executor(n), len(features)
        marginals = executor.outputs(features, weights, shots=shots, seed=seed)
        shots = shots or executor.cost(gradient=False)[1]
        # Equal marginals favour no assignment, so the decoder's pick would not be the circuit's.
        kept = (np.ptp(marginals, axis=1, keepdims=True) > _EQUAL_MARGINALS) | (n == 1)
        usage = executor.usage(count, shots) if shots else None
        circuits = count * self.model.circuits_per_problem
        return Proposals(decode_marginals(marginals)[:, None], kept, circuits, count * shots, None, usage)

    def simulation_time(self, size: int, problems: int, shots: int) -> tuple[float, str]:
        """For :class:`~qiskit_qap.problems.RunsOnBackend`.

        :meta private:
        """
        executor = self.executor(size)
        return executor.seconds(problems, gradient=False, shots=shots), executor.faster_way

    def propose_together(
        self, batches: Sequence[tuple[Problems, int]], *, seed: Seed = None
    ) -> list[Proposals]:
        """For :class:`~qiskit_qap.problems.SharesJobs`.

        :meta private:
        """
        rng, asked = np.random.default_rng(seed), []
        for problems, shots in batches:
            n, features, weights = self._prepare(problems, rng)
            asked.append((self.executor(n), features, weights, shots))
        answers = zip(asked, Executor.sample_together(asked, rng), strict=True)
        return [
            self._proposals(executor, features, *answer, rng) for (executor, features, *_), answer in answers
        ]

    def plan_rounds(self, workload: Workload) -> Iterator[tuple[int, int]]:
        """For :class:`~qiskit_qap.problems.SharesJobs`.

        :meta private:
        """
        own = replace(workload, identity=f"{workload.identity} {self.name} {self.model.weights.tolist()}")
        return self.executor(workload.size).plan_rounds(own, self.executor)

    def released_subproblems(
        self, size: int, first_round: Callable[[int], tuple[Problems, Seed]], *search: Any
    ) -> int | None:
        """With how many sub-problems a search on a real device repeats the jobs of an earlier release.

        :meta private:
        """
        return self.executor(size).released_subproblems(
            lambda count: self._prepare(*first_round(count))[1:], *search
        )

    def _proposals(
        self, executor: Executor, features: Floats, taken: Shots, seconds: float | None, seed: Seed
    ) -> Proposals:
        readout, bits, (count, shots) = executor.ansatz.readout, taken.bits, taken.tiles.shape
        if executor.options.correct_readout:
            decoded = readout.decode_corrected(
                bits, features, seed, executor.readout_errors(taken), taken.tiles
            )
        else:
            decoded = readout.decode(bits, features, seed, repair=False)
        where = () if seconds is None else (taken.tiles, taken.qubits)
        circuits = count * self.model.circuits_per_problem
        return Proposals(*decoded, circuits, count * shots, bits, seconds, readout.flags_agree(bits), *where)

    def _prepare(self, problems: Problems, seed: Seed) -> tuple[int, Floats, Floats]:
        batch = stack(problems)
        return batch.size, self.model.encode(batch), self.model.weights_for(batch, seed)
