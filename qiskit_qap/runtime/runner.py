"""The small interface behind which backends differ."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from qiskit.primitives import BackendSamplerV2

from qiskit_qap.runtime.executor import Template
from qiskit_qap.runtime.options import Options
from qiskit_qap.runtime.program import Program, compile_for, lift
from qiskit_qap.runtime.readout import symmetric_confusion
from qiskit_qap.simulator.trajectories.rates import error_rate
from qiskit_qap.support import Bits, Floats

if TYPE_CHECKING:
    from qiskit.primitives import SamplerPubResult
    from qiskit.primitives.containers import SamplerPubLike
    from qiskit.providers import BackendV2


@dataclass(frozen=True)
class Request:
    """Circuits to run: rows of the template's ``values``, or one row under many ``offsets`` to its angles."""

    values: Floats
    offsets: Floats | None = None

    def __len__(self) -> int:
        return len(self.values if self.offsets is None else self.offsets)

    def __getitem__(self, rows: slice) -> Request:
        if self.offsets is None:
            return Request(self.values[rows])
        return Request(self.values, self.offsets[rows])

    def split(self, rows: int) -> list[Request]:
        """Parts of at most ``rows`` circuits, and at least one."""
        rows = max(rows, 1)
        return [self[start : start + rows] for start in range(0, len(self), rows)]

    def angles(self, program: Program) -> Floats:
        """``[circuit, angle]``."""
        angles = program.angles(self.values)
        return angles if self.offsets is None else angles + self.offsets


class Runner(ABC):
    """One template, compiled for one backend.

    Attributes:
        program: The compiled circuit.
        confusion: The vertices' readout errors, as ``[vertex, true bit, bit read]``.
        rounding: The error of :meth:`expectations`, or ``None`` if the backend can only sample.
    """

    program: Program
    confusion: Floats
    rounding: float | None = None

    @abstractmethod
    def sample(self, request: Request, shots: int, rng: np.random.Generator) -> Bits:
        """``[circuit, shot, classical bit]``."""

    def expectations(self, request: Request, outcomes: Bits | None, *, misread: bool) -> Floats:
        """The exact outputs ``[circuit, output]``, with the readout errors if ``misread``."""
        raise NotImplementedError

    def refreshed(self) -> Runner:
        """This runner, or a new one if the backend has been changed since."""
        return self


class DeviceRunner(Runner):
    """Any Qiskit backend, through Qiskit's generic V2 sampler."""

    def __init__(self, template: Template, backend: BackendV2, options: Options) -> None:
        self.backend = backend
        self.program = lift(compile_for(template, backend.target, options), template.parameters)
        read = self.program.measured[: template.size**2]
        self.confusion = symmetric_confusion(
            error_rate(backend.target, "measure", (qubit,)) for qubit in read
        )

    def sample(self, request: Request, shots: int, rng: np.random.Generator) -> Bits:
        seed = {"seed_simulator": draw_seed(rng)} if hasattr(self.backend.options, "seed_simulator") else {}
        sampler = BackendSamplerV2(backend=self.backend, options=seed)
        return read_bits(
            sampler.run([make_pub(self.program, request)], shots=shots).result()[0], self.program
        )


def make_pub(program: Program, request: Request) -> SamplerPubLike:
    """One PUB for all of the request's circuits."""
    return program.circuit, request.angles(program)


def read_bits(result: SamplerPubResult, program: Program) -> Bits:
    """``[circuit, shot, classical bit]``."""
    registers = [result.data[register.name] for register in program.circuit.cregs]
    return np.concatenate([register.to_bool_array(order="little") for register in registers], axis=-1)


def draw_seed(rng: np.random.Generator) -> int:
    """A simulator's seed. Aer seeds each noisy shot with the next number, so seeds must lie far apart."""
    return int(rng.integers(1 << 62))
