"""The samplers that have a short name."""

from __future__ import annotations

from collections.abc import Iterable

import dimod
from dwave.samplers import SimulatedAnnealingSampler
from dwave.system import ParallelEmbeddingComposite

from qiskit_qap.quant.annealing.annealer import Annealer
from qiskit_qap.quant.annealing.hardware import has_chip
from qiskit_qap.quant.annealing.samplers import SHORT_SCHEDULE, SamplerSolver, SimulatedAnnealing
from qiskit_qap.quant.solver import EXACT_BITS
from qiskit_qap.support import RunError

_FULL_CHIPS = {"chimera": [16, 16, 4], "pegasus": [16], "zephyr": [12, 4]}


def wrap_sampler(
    sampler: str | dimod.Sampler, reads: int, bits: int = 0, topology: str = "pegasus", seed: int = 0
) -> SamplerSolver:
    """The solver for a sampler, or for ``"simulated"``, ``"mock-qpu"`` or ``"qpu"``.

    :meta private:
    """
    if isinstance(sampler, dimod.Sampler):
        tiled = has_chip(sampler) or isinstance(sampler, ParallelEmbeddingComposite)
        return (Annealer if tiled else SamplerSolver)(sampler, reads=reads)
    if sampler == "simulated":
        return SimulatedAnnealing(SimulatedAnnealingSampler(), reads=reads, name="simulated annealing")
    if sampler == "mock-qpu":
        return Annealer(mock_qpu(topology, sweeps=64 if bits <= EXACT_BITS else 640, seed=seed), reads=reads)
    if sampler == "qpu":
        return Annealer(connect_qpu(), reads=reads)
    raise ValueError(
        f"Unknown sampler {sampler!r}. Choose auto, exact, simulated, mock-qpu or qpu, "
        "or pass a dimod.Sampler."
    )


def mock_qpu(
    topology: str = "pegasus", *, missing: Iterable[int] = (), sweeps: int = 64, seed: int = 0
) -> dimod.Sampler:
    """Ocean's ``MockDWaveSampler`` with a full-size chip.

    It has a QPU's graph and ranges, but its samples come from classical simulated annealing.

    Args:
        topology: ``"chimera"``, ``"pegasus"`` or ``"zephyr"``.
        missing: Qubits that do not work.
        sweeps: Of each anneal. A QUBO of 64 bits with chains needs about 640.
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
        substitute_kwargs={**SHORT_SCHEDULE, "num_sweeps": sweeps, "seed": seed % 2**31},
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
