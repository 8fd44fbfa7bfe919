"""The options of an executor."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from qiskit_qap.support import check_count

DEFAULT_SHOTS = 1024
DEFAULT_QPU_SECONDS = 60.0
DEFAULT_JOB_RECORD = "qiskit-qap-jobs"
GRADIENTS = ("adjoint", "shift", "central", "spsa")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a circuit is run. Each backend reads those that concern it, so one program serves them all.

    Attributes:
        shots: The shots behind each output. ``None`` gives exact probabilities where the backend has them,
            and 1,024 shots elsewhere.
        gradient: ``"adjoint"``, ``"shift"``, ``"central"`` or ``"spsa"``. The first takes the backward pass
            from our simulator, under the backend's noise. It is the default unless the circuit is too large,
            or it would be approximate where the backend is exact. Then the default is whichever of the next
            two needs fewer circuits.
        step: The step of ``"central"`` and ``"spsa"``, in units of the parameters. By default it is scaled
            to the shot noise and to how far each parameter turns the circuit's gates.
        directions: The random directions that ``"spsa"`` averages.
        correct_readout: Undo the backend's known readout errors in the outputs. In shots, repair a single
            wrong bit that the flag qubits pin down. CompactQNN always does, and then also trusts each bit
            only as far as its qubit's readout deserves.
        flags: Whether the compiler may add flag qubits. By default it may, except on Aer without gate noise.
        optimization_level: The compiler's effort, from 0 to 3. By default the compiler's own.
        precision: The built-in simulator's precision.
        threads: The threads of the built-in simulator and of trajectories.
        device: Where the built-in simulator runs: ``"cpu"`` or ``"cuda"``.
        qpu_seconds: The budget of QPU time. A simulated device enforces it only if you give it.
        job_record: The folder that records a real device's jobs and their results.
        timeout: The seconds to wait for a real device's job. By default there is no limit.
        initial_layout: The device's qubit for each of the circuit's. A smaller circuit takes the first few.
        pass_manager: Compiles the measured circuit for a backend, in place of our compiler.
        tiles: How many :term:`tiles <tile>`, copies of the circuit, run side by side on a device. ``"auto"``
            takes as many as shorten the job and are well calibrated, or one if you give an ``initial_layout``
            or a ``pass_manager``.
        tile_gap: The idle qubits between two tiles, at least.
        dynamical_decoupling: Pulses on a real device's waiting qubits: ``"XX"`` by default, ``"XpXm"``,
            ``"XY4"``, or ``False`` for none. ``TrajectoryBackend`` adds them only if asked.
        twirling: Whether a real device twirls its gates and measurements. By default it does not.
        sampler_options: Any other option of IBM's sampler, as a dict or as its ``SamplerOptions``.

    Raises:
        ValueError: If an option is out of range, or a ``pass_manager`` comes with options of our compiler.
    """

    shots: int | None = None
    gradient: Literal["adjoint", "shift", "central", "spsa"] | None = None
    step: float | None = None
    directions: int = 4
    correct_readout: bool = False
    flags: bool | None = None
    optimization_level: int | None = None
    precision: Any = None
    threads: int | None = None
    device: str = "cpu"
    qpu_seconds: float = DEFAULT_QPU_SECONDS
    job_record: str | os.PathLike[str] = DEFAULT_JOB_RECORD
    timeout: float | None = None
    initial_layout: Sequence[int] | None = None
    pass_manager: Any = None
    tiles: int | Literal["auto"] = "auto"
    tile_gap: int = 1
    dynamical_decoupling: bool | Literal["XX", "XpXm", "XY4"] | None = None
    twirling: bool | None = None
    sampler_options: Any = None

    def __post_init__(self) -> None:
        check_count("directions", self.directions)
        if self.shots is not None:
            check_count("shots", self.shots)
        if isinstance(self.tiles, str) and self.tiles != "auto":
            raise ValueError(f"tiles must be 'auto' or a number, not {self.tiles!r}.")
        if self.tiles != "auto":
            object.__setattr__(self, "tiles", check_count("tiles", self.tiles))
        object.__setattr__(self, "tile_gap", check_count("tile_gap", self.tile_gap, minimum=0))
        if self.gradient not in (None, *GRADIENTS):
            raise ValueError(f"gradient must be one of {', '.join(GRADIENTS)}, not {self.gradient!r}.")
        if self.optimization_level not in (None, 0, 1, 2, 3):
            raise ValueError(f"optimization_level must be 0, 1, 2 or 3, not {self.optimization_level!r}.")
        for name, value in (("step", self.step), ("timeout", self.timeout)):
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be a positive number, not {value!r}.")
        if not self.qpu_seconds >= 0:
            raise ValueError(f"qpu_seconds must be 0 or more, not {self.qpu_seconds!r}.")
        if (pulses := self.dynamical_decoupling) not in (None, False, True, "XX", "XpXm", "XY4"):
            raise ValueError(f"dynamical_decoupling must be False, XX, XpXm or XY4, not {pulses!r}.")
        if self.twirling not in (None, False, True):
            raise ValueError(f"twirling must be True or False, not {self.twirling!r}.")
        if self.initial_layout is not None:
            object.__setattr__(self, "initial_layout", _qubit_numbers(self.initial_layout))
        if self.pass_manager is not None:
            self._check_pass_manager()

    def _check_pass_manager(self) -> None:
        if not hasattr(self.pass_manager, "to_flow_controller"):
            raise ValueError(f"pass_manager must be a Qiskit pass manager, not {self.pass_manager!r}.")
        for name in ("flags", "optimization_level", "initial_layout"):
            if getattr(self, name) is not None:
                raise ValueError(f"A pass_manager replaces the compiler, so give {name} to it instead.")
        if self.tiles not in ("auto", 1):
            raise ValueError("A pass_manager places one circuit, so it cannot be given more tiles.")

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Options:
        """The options with these names, or an error that lists the known ones.

        :meta private:
        """
        known = [field.name for field in fields(cls)]
        if unknown := sorted(keywords.keys() - known):
            raise ValueError(f"Unknown option {', '.join(unknown)}. The options are {', '.join(known)}.")
        return cls(**keywords)


def _qubit_numbers(layout: Any) -> tuple[int, ...]:
    qubits = np.asarray(layout)
    if qubits.ndim != 1 or qubits.dtype.kind not in "iu" or len(set(qubits[qubits >= 0])) < len(qubits):
        raise ValueError(f"initial_layout must be a list of distinct qubit numbers, not {layout!r}.")
    return tuple(qubits.tolist())
