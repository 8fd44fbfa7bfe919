"""The one class that joins an ansatz to a backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from math import sqrt
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.circuits.readout import Output
from qiskit_qap.problems import Workload
from qiskit_qap.runtime.backends import driver_type
from qiskit_qap.runtime.confusion import average_tiles, inverse_confusion
from qiskit_qap.runtime.driver import SMALLER_WORK, Driver, Runs
from qiskit_qap.runtime.gradients import Gradient, choose_gradient
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.pacing import plan_rounds
from qiskit_qap.runtime.ibm.pricing import Request, jobs_for, shot_seconds
from qiskit_qap.runtime.options import DEFAULT_SHOTS, Options
from qiskit_qap.runtime.tiling import Shots
from qiskit_qap.support import Bits, Floats, Seed, announce_wait, check_count

if TYPE_CHECKING:
    from qiskit.circuit import QuantumCircuit
    from qiskit.providers import BackendV2


class Executor:
    """Runs one ansatz for many problems. The circuit is compiled here, once.

    All outputs come from the same shots, and none is discarded.

    Args:
        ansatz: The circuit and its readout, from ``model.ansatz(n)``.
        backend: ``None`` for the built-in exact simulator, or a Qiskit backend.
        seed: For shots and for random gradients. By default the backend's ``seed_simulator``.
        options: The fields of :class:`qiskit_qap.runtime.options.Options`, such as ``shots``.

    Raises:
        ValueError: If the circuit does not fit the backend, or its noise model would have no effect.
        MemoryError: If a simulator could not hold the state.
    """

    def __init__(
        self, ansatz: Ansatz, backend: BackendV2 | None = None, *, seed: Seed = None, **options: Any
    ) -> None:
        self.ansatz, self.backend, self.options = ansatz, backend, Options.from_keywords(options)
        own_seed = getattr(getattr(backend, "options", None), "seed_simulator", None)
        self.rng = np.random.default_rng(own_seed if seed is None else seed)
        # A simulated device keeps to a budget only if the user gives one.
        self._has_budget = "qpu_seconds" in options
        self._outcomes_of = cache(ansatz.readout.outcomes)
        self._compile()

    @property
    def circuit(self) -> QuantumCircuit:
        """One copy of the circuit that a backend runs. Each varying angle is a parameter of its own."""
        return self._driver.circuit

    @property
    def tiles(self) -> list[QuantumCircuit]:
        """The copies that a large request runs side by side, from :attr:`circuit` on. See :term:`tile`."""
        return [tile.circuit for tile in self._driver.tiles()]

    def tiled_circuit(self, features: Floats, weights: ArrayLike) -> QuantumCircuit:
        """Bind the full-width circuit that a device gets, for instance to run it on a simulator.

        Args:
            features: ``[row, input]``, with a row for each of :attr:`tiles`, or for the first few.
            weights: ``[weight]`` or ``[row, weight]``.

        Returns:
            The circuit. Its classical bits are one tile's after another's.

        Raises:
            ValueError: If there are more rows than tiles, or the backend is no device.
        """
        runs = Runs(self._values(features, weights))
        tiling = self._driver.tiling(len(runs), 1, tiles=len(runs))
        if tiling.circuits > 1 or not self._driver.is_device:
            raise ValueError(f"This needs a device with a tile for each of the {len(runs)} rows.")
        circuit, angles = self._driver.pub(runs, tiling)
        return circuit.assign_parameters(angles[0])

    def outputs(
        self,
        features: Floats,
        weights: ArrayLike,
        output: Output = "marginals",
        *,
        shots: int | None = None,
        seed: Seed = None,
    ) -> Floats:
        """Run the circuit for each row.

        Args:
            features: ``[row, input]``.
            weights: ``[weight]`` or ``[row, weight]``.
            output: ``"marginals"`` in vertex order, or ``"permutations"`` for the probability of each.
            shots: Replaces the executor's own for this call.
            seed: Likewise.

        Returns:
            ``[row, output]``.

        Raises:
            ValueError: If the features or the weights have another shape, or are not finite.
            RunError: If a device's job fails, or its budget is spent.
        """
        runs = Runs(self._values(features, weights))
        driver, shots = self._driver_for(output), self._shots if shots is None else shots
        self._announce_runs(driver, len(runs), shots)
        tiles = self._tiles_for_outputs(len(runs), shots)
        observed = self._observe(driver, tiles, shots, seed, runs, self._outcomes_of(output)).sum(axis=0)
        return self.ansatz.readout.outputs(observed, features, output)

    def gradient(
        self,
        features: Floats,
        weights: ArrayLike,
        upstream: Floats,
        output: Output = "marginals",
        *,
        inputs: bool = False,
    ) -> Floats:
        """Differentiate ``sum(upstream * outputs)`` for each row.

        Args:
            features: ``[row, input]``.
            weights: ``[weight]`` or ``[row, weight]``.
            upstream: ``[row, output]``, or ``[row, k, output]`` for k sums. Identity matrices give the
                Jacobian.
            output: As in :meth:`outputs`.
            inputs: Whether to differentiate over the inputs too.

        Returns:
            ``[row, parameter]`` or ``[row, k, parameter]``, over the weights, after any inputs.

        Raises:
            ValueError: If the features or the weights have another shape, or are not finite.
            RunError: If a device's job fails, or its budget is spent.
        """
        values, start = self._values(features, weights), self._first_wanted(inputs)
        sums = np.asarray(upstream, dtype=np.float64).reshape(len(values), -1, np.shape(upstream)[-1])
        sums = self.ansatz.readout.pull_back(sums, features, output)
        self._announce_gradient(*sums.shape[:2], output, start)
        method = self._method(len(values), output, start)
        gradients = method.gradient(values, sums, self._outcomes_of(output), start)
        return gradients.reshape(*np.shape(upstream)[:-1], values.shape[1] - start)

    def sample(self, features: Floats, weights: ArrayLike, *, shots: int, seed: Seed = None) -> Bits:
        """Measure the circuit for each row.

        Args:
            features: ``[row, input]``.
            weights: ``[weight]`` or ``[row, weight]``.
            shots: For each row.
            seed: Replaces the executor's own for this call.

        Returns:
            Independent shots, as ``[row, shot, bit]``: the readout's qubits, then any :term:`flags <flag>`
            of the compiler.

        Raises:
            ValueError: If the features or the weights have another shape, or are not finite.
            RunError: If a device's job fails, or its budget is spent.
        """
        return self.sample_tiles(features, weights, shots=shots, seed=seed).bits

    def sample_tiles(self, features: Floats, weights: ArrayLike, *, shots: int, seed: Seed = None) -> Shots:
        """As :meth:`sample`, with the tile of each shot.

        :meta private:
        """
        return self.sample_together([(self, features, weights, shots)], seed)[0][0]

    def readout_errors(self, shots: Shots) -> Floats:
        """``[tile, bit, true value, value read]`` for the qubits that gave these shots.

        :meta private:
        """
        return np.array([self._driver.readout_errors(qubits) for qubits in shots.qubits])

    def cost(self, *, gradient: bool, inputs: bool = False, output: Output = "marginals") -> tuple[int, int]:
        """Count what one row takes.

        Args:
            gradient: Whether its gradient counts, besides its outputs.
            inputs: Whether that is over the inputs too.
            output: As in :meth:`outputs`.

        Returns:
            The circuits and the shots. Exact outputs take no shots.
        """
        self._refresh()
        start = self._first_wanted(inputs)
        circuits = 1 + (self._method(1, output, start).circuits(start) if gradient else 0)
        return circuits, circuits * (self._shots or 0)

    def seconds(
        self,
        rows: int,
        *,
        gradient: bool,
        inputs: bool = False,
        output: Output = "marginals",
        shots: int | None = None,
    ) -> float:
        """Estimate how long a simulator takes.

        Args:
            rows: How many are run.
            gradient: Whether each is also differentiated once.
            inputs: Whether that is over the inputs too.
            output: As in :meth:`outputs`.
            shots: Take so many, as :meth:`sample` does, in place of the outputs.

        Returns:
            A rough number of seconds.
        """
        self._refresh()
        backward = self._gradient_seconds(rows, 1, output, self._first_wanted(inputs)) if gradient else 0.0
        driver = self._driver if shots else self._driver_for(output)
        return driver.seconds(rows, shots or self._shots) + backward

    @property
    def faster_way(self) -> str:
        """What to do instead of a long wait for this backend.

        :meta private:
        """
        return self._driver.faster_way

    def usage(self, circuits: int, shots: int, *, dry_run: bool = False) -> float | None:
        """Estimate the QPU time of one request, in whole seconds as IBM bills it.

        Args:
            circuits: Its rows.
            shots: For each.
            dry_run: Ask IBM, which runs such a job on its mock of the device, free of charge. It checks
                the job as it would a real one. Not every plan offers this.

        Returns:
            The seconds, or ``None`` unless the backend is or imitates a device.

        Raises:
            ValueError: If a dry run is asked of any backend but a real IBM device.
            RunError: If the dry run is refused or fails.
        """
        if not (dry_run or self._driver.is_device):
            return None
        tiling = self._driver.tiling(check_count("circuits", circuits), check_count("shots", shots))
        return self._driver.dry_run(tiling) if dry_run else self._price([Request(self._driver, tiling)])

    @staticmethod
    def sample_together(
        asked: Sequence[tuple[Executor, Floats, ArrayLike, int]], seed: Seed
    ) -> list[tuple[Shots, float | None]]:
        """Measure several executors' circuits on one device, in shared jobs.

        Each is given with its features, weights and shots. It gets its shots, and on a device its share of
        the QPU time.

        :meta private:
        """
        first, requests = asked[0][0], []
        for executor, features, weights, shots in asked:
            runs, driver = Runs(executor._values(features, weights)), executor._driver
            executor._announce_runs(driver, len(runs), check_count("shots", shots))
            requests.append((Request(driver, driver.tiling(len(runs), shots)), runs))
        taken, priced = first._run(requests, seed), [request for request, _ in requests]
        if not first._driver.is_device:
            return [(shots, None) for shots in taken]
        price, total = first._price(priced), shot_seconds(priced)
        return [(shots, price * (each.seconds / total)) for shots, each in zip(taken, priced, strict=True)]

    def plan_rounds(
        self, work: Workload, executor_for: Callable[[int], Executor]
    ) -> Iterator[tuple[int, int]]:
        """The rounds of a search whose sub-problems this executor runs.

        :meta private:
        """
        record = self._driver.plan_record(repr(work))
        budget = QpuBudget.of(self._driver.backend) if record or self._has_budget else None
        return plan_rounds(work, lambda size: executor_for(size)._driver, budget, record)

    def released_subproblems(self, first_round: Callable[[int], Any], *search: Any) -> int | None:
        """As a real device's driver gives them. ``first_round`` gives features and weights.

        :meta private:
        """
        driver: Any = self._driver
        return driver.released_subproblems(lambda count: Runs(self._values(*first_round(count))), *search)

    def _price(self, requests: Sequence[Request]) -> float:
        return float(sum(QpuBudget.of(self._driver.backend).prices(jobs_for(requests))))

    def _compile(self) -> None:
        self._driver = driver = driver_type(self.backend)(self.ansatz, self.backend, self.options)
        if self.options.correct_readout:
            inverse_confusion(driver.confusion)  # Refuse a qubit that cannot be corrected before any job.
        if self.options.tiles != "auto":
            driver.tiles()  # Likewise for more tiles than the chip holds.
        self._shots = self.options.shots or (None if driver.rounding else DEFAULT_SHOTS)
        self._methods: dict[tuple[Output, int, int], Gradient] = {}

    def _refresh(self) -> None:
        if self._driver.is_stale():
            self._compile()

    def _values(self, features: Floats, weights: ArrayLike) -> Floats:
        self._refresh()
        return self.ansatz.values(features, weights)

    def _driver_for(self, output: Output) -> Driver:
        """Any output but the marginals counts whole bit strings, and so needs independent shots."""
        return self._driver.for_averages if output == "marginals" else self._driver

    def _first_wanted(self, inputs: bool) -> int:
        """The first parameter that a gradient covers. The inputs come before the weights."""
        return 0 if inputs else len(self.ansatz.inputs)

    def _tiles_for_outputs(self, rows: int, shots: int | None) -> int:
        """The tiles over which each row's shots are spread. Its gradient follows the same tiles."""
        # Where Aer draws all shots from one density matrix, each further tile would take as long again.
        if shots is None or (self._driver.rounding and self.options.tiles == "auto"):
            return 1
        # Differences and shifts run about two more circuits for each weight, which makes more tiles pay.
        circuits = 1 if self.options.gradient in (None, "adjoint") else 1 + 2 * len(self.ansatz.weights)
        return self._driver.tiles_for(rows * circuits * check_count("shots", shots))

    def _method(self, rows: int, output: Output, start: int) -> Gradient:
        tiles = self._tiles_for_outputs(rows, self._shots)
        if (key := (output, start, tiles)) not in self._methods:
            # An observation's error: at most that of a fair coin's mean, or without shots only rounding.
            noise = 0.5 / sqrt(self._shots) if self._shots else self._driver.rounding or 0.0
            driver = self._driver.for_averages
            observe = partial(self._observe, driver, tiles, self._shots, None)
            counts = driver.tiling(1, self._shots or 1, tiles=tiles, even=True).shots_by_tile
            shares = dict(zip(driver.tiles(len(counts)), np.divide(counts, sum(counts)), strict=True))
            outcomes = self._outcomes_of(output)
            self._methods[key] = choose_gradient(shares, observe, noise, self.rng, outcomes, start)
        return self._methods[key]

    def _gradient_seconds(self, rows: int, sums: int, output: Output, start: int) -> float:
        method = self._method(rows, output, start)
        on_backend = self._driver.for_averages.seconds(rows * method.circuits(start), self._shots)
        return on_backend + method.gradient_seconds(rows, sums, start)

    def _announce_runs(self, driver: Driver, circuits: int, shots: int | None) -> None:
        announce_wait("Running these circuits", driver.seconds(circuits, shots), self.faster_way)

    def _announce_gradient(self, rows: int, sums: int, output: Output, start: int) -> None:
        if not self._method(rows, output, start).circuits(start):
            faster = "use QapConnector, which needs no Jacobian" if sums > 1 else SMALLER_WORK
        elif self.options.gradient:
            faster = f"use gradient='adjoint', or {self.faster_way}"
        else:
            faster = f"use gradient='spsa', or {self.faster_way}"
        announce_wait("This gradient", self._gradient_seconds(rows, sums, output, start), faster)

    def _charge(self, requests: Sequence[tuple[Request, Runs]], seed: Seed) -> np.random.Generator:
        """Take the requests from the budget, and return their source of random numbers."""
        rng = self.rng if seed is None else np.random.default_rng(seed)
        if self._has_budget:
            self._driver.charge(requests, rng)
        return rng

    def _run(self, requests: Sequence[tuple[Request, Runs]], seed: Seed) -> list[Shots]:
        return self._driver.sample_together(requests, self._charge(requests, seed))

    def _observe(
        self, driver: Driver, tiles: int, shots: int | None, seed: Seed, runs: Runs, outcomes: Bits | None
    ) -> Floats:
        """``[tile, row, observation]``: terms whose sum over the tiles is the mean over the shots."""
        correct, width = self.options.correct_readout, self.ansatz.readout.width
        if shots is None:
            if self._has_budget:
                # Where a simulated device gives exact probabilities, the real one takes the default shots.
                tiling = driver.tiling(len(runs), DEFAULT_SHOTS, even=True)
                self._charge([(Request(driver, tiling), runs)], seed)
            return driver.observe(runs, outcomes, misread=not correct)[None]
        tiling = driver.tiling(len(runs), shots, tiles=tiles, even=True)
        (taken,) = self._run([(Request(driver, tiling), runs)], seed)
        inverses = [
            inverse_confusion(driver.readout_errors(q[:width])) if correct else None for q in taken.qubits
        ]
        return average_tiles(taken, width, outcomes, inverses)
