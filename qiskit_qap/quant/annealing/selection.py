"""The samplers that have a short name."""

from __future__ import annotations

from collections.abc import Iterable

import dimod
from dwave.samplers import SimulatedAnnealingSampler
from dwave.system import ParallelEmbeddingComposite

from qiskit_qap.quant.annealing.annealer import Annealer
from qiskit_qap.quant.annealing.hardware import has_chip
from qiskit_qap.quant.annealing.samplers import SamplerSolver
from qiskit_qap.support import RunError

_FULL_CHIPS = {"chimera": [16, 16, 4], "pegasus": [16], "zephyr": [12, 4]}
# Ocean derives a schedule from the weakest coefficient, and then spends most sweeps frozen. QuAnt's QUBOs are
# scaled to about 1, so a fixed short schedule does as well.
_SCHEDULE = {"num_sweeps": 64, "beta_range": (0.3, 30.0)}


def wrap_sampler(sampler: str | dimod.Sampler, reads: int) -> SamplerSolver:
    """The solver for a sampler, or for ``"simulated"``, ``"mock-qpu"`` or ``"qpu"``.

    :meta private:
    """
    if isinstance(sampler, dimod.Sampler):
        tiled = has_chip(sampler) or isinstance(sampler, ParallelEmbeddingComposite)
        return (Annealer if tiled else SamplerSolver)(sampler, reads=reads)
    if sampler == "simulated":
        annealing = SimulatedAnnealingSampler()
        return SamplerSolver(annealing, reads=reads, parameters=_SCHEDULE, name="simulated annealing")
    if sampler == "mock-qpu":
        return Annealer(mock_qpu(), reads=reads)
    if sampler == "qpu":
        return Annealer(connect_qpu(), reads=reads)
    raise ValueError(
        f"Unknown sampler {sampler!r}. Choose exact, simulated, mock-qpu or qpu, or pass a dimod.Sampler."
    )


def mock_qpu(topology: str = "pegasus", *, missing: Iterable[int] = (), seed: int = 0) -> dimod.Sampler:
    """Ocean's ``MockDWaveSampler`` with a full-size chip.

    It has a QPU's graph and ranges, but its samples come from classical simulated annealing.

    Args:
        topology: ``"chimera"``, ``"pegasus"`` or ``"zephyr"``.
        missing: Qubits that do not work.
        seed: Every call starts from it, so equal problems get equal samples.

    Returns:
        The sampler.

    Raises:
        ValueError: If the topology is unknown.
    """
    from dwave.system.testing import MockDWaveSampler

    if topology not in _FULL_CHIPS:
        raise ValueError(f"Unknown topology {topology!r}. Choose from {', '.join(_FULL_CHIPS)}.")
    return MockDWaveSampler(
        topology_type=topology,
        topology_shape=_FULL_CHIPS[topology],
        broken_nodes=set(missing),
        properties={"chip_id": f"mock QPU, {topology}"},
        substitute_sampler=SimulatedAnnealingSampler(),  # The mock's own default only descends.
        substitute_kwargs={**_SCHEDULE, "seed": seed % 2**31},
    )


def connect_qpu() -> dimod.Sampler:
    """Connect to the QPU that your Ocean configuration selects.

    Returns:
        Its ``DWaveSampler``.

    Raises:
        ValueError: If the configuration cannot be read, or has no token.
        RunError: If no QPU can be reached.
    """
    from dwave.cloud.config import load_config
    from dwave.cloud.config.exceptions import ConfigFileError
    from dwave.system import DWaveSampler

    try:
        token = load_config().get("token")
    except ConfigFileError as error:
        raise ValueError(f"The D-Wave configuration cannot be read: {error}") from error
    if not token:
        raise ValueError(
            "No D-Wave credentials were found. Get an API token from your Leap account, then run "
            "`dwave config create` or set DWAVE_API_TOKEN. The sampler mock-qpu works without an account."
        )
    try:
        return DWaveSampler()
    except Exception as error:
        raise RunError(
            f"Could not reach a D-Wave QPU ({type(error).__name__}: {error}). `dwave ping` tests the account."
        ) from error
