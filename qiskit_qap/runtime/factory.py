"""The one place that picks how a backend is run."""

from __future__ import annotations

from itertools import count, takewhile
from typing import TYPE_CHECKING, Any

from qiskit_qap.runtime.backends import Kind, kind_of
from qiskit_qap.runtime.executor import Executor, Template
from qiskit_qap.runtime.options import Options
from qiskit_qap.support import Seed, check_count

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

    from qiskit_qap.runtime.runner import Runner

# The most qubits at which one circuit still takes seconds, not minutes.
_SIMULATOR_QUBITS = 25
_AER_QUBITS = 20
_SHOT_BY_SHOT_QUBITS = 15
# The largest sizes for a circuit that stays within the partial matchings.
_SIMULATOR_MATCHING_SIZE = 8
# Beyond this, today's error rates leave next to no shot intact.
_DEVICE_SIZE = 4


def make_executor(
    template: Template, backend: BackendV2 | None = None, *, seed: Seed = None, **options: Any
) -> Executor:
    """Prepare ``template`` for ``backend``. The circuit is compiled here, once.

    Args:
        template: The parameterised circuit.
        backend: ``None`` for the built-in exact simulator, or a Qiskit backend.
        seed: For shots and for SPSA's directions. By default the backend's ``seed_simulator``.
        options: The fields of :class:`qiskit_qap.runtime.options.Options`, such as ``shots``.

    Raises:
        ValueError: If the circuit does not fit the backend, or its noise model would have no effect.
        MemoryError: If a simulator could not hold the state.
    """
    settings = Options.from_keywords(options)
    if backend is None:
        from qiskit_qap.runtime.on_simulator import SimulatorExecutor

        return SimulatorExecutor(template, settings, seed)
    from qiskit_qap.runtime.on_backend import BackendExecutor

    runner = _make_runner(template, backend, settings)
    seed = getattr(backend.options, "seed_simulator", None) if seed is None else seed
    return BackendExecutor(template, runner, settings, seed)


def _make_runner(template: Template, backend: BackendV2, options: Options) -> Runner:
    kind = kind_of(backend)
    if kind in (Kind.AER, Kind.FAKE):
        from qiskit_qap.runtime.aer.runner import AerRunner

        return AerRunner(template, backend, options)
    if kind is Kind.IBM:
        from qiskit_qap.runtime.ibm.runner import IBMRunner

        return IBMRunner(template, backend, options)
    if kind is Kind.TRAJECTORIES:
        from qiskit_qap.runtime.on_trajectories import TrajectoryRunner

        return TrajectoryRunner(template, backend, options)
    from qiskit_qap.runtime.runner import DeviceRunner

    return DeviceRunner(template, backend, options)


def max_size(backend: BackendV2 | None, *, matching: bool = False, qubits_per_vertex: int = 1) -> int:
    """The largest n that ``backend`` can usefully run, which is the size that ``solve`` cuts a problem to.

    It is advice: :func:`make_executor` takes any circuit that fits.

    Args:
        backend: ``None`` for the built-in simulator, or a Qiskit backend.
        matching: Whether the circuit stays within the partial matchings, as MatchingQNN's does.
        qubits_per_vertex: The paper's m.

    >>> max_size(None, matching=True), max_size(None)
    (8, 5)
    """
    check_count("qubits_per_vertex", qubits_per_vertex)

    def largest(qubits: int, *, flags: bool = False) -> int:
        fitting = takewhile(lambda n: n * n * qubits_per_vertex + 2 * n * flags <= qubits, count(1))
        return max(fitting, default=0)

    if backend is None:
        return _SIMULATOR_MATCHING_SIZE if matching else largest(_SIMULATOR_QUBITS)
    kind = kind_of(backend)
    fitting = largest(backend.num_qubits) if backend.num_qubits else _DEVICE_SIZE
    if kind is Kind.AER:
        from qiskit_qap.simulator.noise_models import has_gate_noise

        if not has_gate_noise(backend.options.noise_model):
            return min(fitting, largest(_AER_QUBITS))
    if kind in (Kind.AER, Kind.FAKE) or (kind is Kind.TRAJECTORIES and not matching):
        return min(fitting, largest(_SHOT_BY_SHOT_QUBITS, flags=matching))
    return min(fitting, _DEVICE_SIZE)
