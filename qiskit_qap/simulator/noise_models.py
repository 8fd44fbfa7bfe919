"""Reading and trimming a ``NoiseModel``.

Aer has no public way to get a model's errors back as objects, and ``to_dict`` takes seconds for a device and
leaves out the relaxation during delays. So this module, and no other, uses the model's private attributes.
``tests/simulator/test_noise_models.py`` fails if Aer changes them.
"""

from __future__ import annotations

import copy
from collections.abc import Collection, Iterator, Sequence
from operator import is_
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel, ReadoutError
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors

from qiskit_qap.simulator.trajectories.rates import Qubits, restricted_target
from qiskit_qap.support import Floats

_STANDARD = get_standard_gate_name_mapping()
# With RZ and any one of these gates, Qiskit can make every one-qubit gate.
_TILTING = frozenset({"sx", "sxdg", "rx", "r", "h", "u", "u2", "u3"})
_NO_GATES = ("measure", "reset", "delay")


def gate_errors(model: NoiseModel | None) -> Iterator[tuple[str, Qubits | None, Any]]:
    """Each error on anything but ``measure``: the instruction, the qubits (``None`` for all), the error."""
    if model is None:
        return
    for name, error in model._default_quantum_errors.items():
        if name != "measure":
            yield name, None, error
    for name, errors in model._local_quantum_errors.items():
        if name != "measure":
            yield from ((name, qubits, error) for qubits, error in errors.items())


def has_gate_noise(model: NoiseModel | None) -> bool:
    """Whether errors strike before the measurements, which makes Aer simulate each shot anew."""
    return model is not None and (bool(model._custom_noise_passes) or any(True for _ in gate_errors(model)))


def instructions_for(model: NoiseModel) -> list[str]:
    """The noisy gates, and ideal ones only where those do not suffice: a compiler would prefer them."""
    noisy = {name for name, _, _ in gate_errors(model)} - set(_NO_GATES)
    if unknown := sorted(noisy - _STANDARD.keys()):
        raise ValueError(
            f"The noise model has errors on {', '.join(unknown)}, which compilation removes. "
            "Attach them to Qiskit's standard gates, such as sx and cz."
        )
    basis = noisy | {"rz"} | (set() if noisy & _TILTING else {"sx"})
    if not any(_STANDARD[name].num_qubits == 2 and name != "swap" for name in noisy):
        basis.add("cz" if "cz" in model.basis_gates else "cx")
    return [*sorted(basis), *_NO_GATES]


def comes_from_a_device(model: NoiseModel) -> bool:
    """Whether ``NoiseModel.from_backend`` made it, which alone adds a pass for relaxation during delays."""
    return bool(model._custom_noise_passes)


def joint_readout_errors(model: NoiseModel) -> list[Qubits]:
    """The groups of qubits that share a readout error."""
    return [qubits for qubits in model._local_readout_errors if len(qubits) > 1]


def contents(model: NoiseModel | None) -> list[Any]:
    """Every error. Editing the model replaces or adds some of these objects."""
    if model is None:
        return []
    local = [error for errors in model._local_quantum_errors.values() for error in errors.values()]
    readout = [model._default_readout_error, *model._local_readout_errors.values()]
    return [*model._default_quantum_errors.values(), *local, *readout, *model._custom_noise_passes]


def replaced(now: list[Any], before: list[Any]) -> bool:
    """Whether two lists such as :func:`contents` differ in any object."""
    return len(now) != len(before) or not all(map(is_, now, before))


class MeasurementErrors(NamedTuple):
    """What goes wrong when a qubit is measured. Aer applies an error on ``measure`` just before it.

    Attributes:
        flips: What that error does to the qubit, as ``[bit before, bit after]``.
        misreads: The readout error, as ``[bit after, bit read]``. It leaves the qubit as it is.
        coherent: Whether the error also turns the qubit, which ``flips`` cannot describe.
    """

    flips: Floats
    misreads: Floats
    coherent: bool

    @property
    def confusion(self) -> Floats:
        """``[true bit, bit read]``."""
        return self.flips @ self.misreads


def measurement_errors(model: NoiseModel, qubit: int) -> MeasurementErrors:
    """The errors of a qubit's measurement: its own, or else those for all qubits."""
    readout = model._local_readout_errors.get((qubit,), model._default_readout_error)
    misreads = np.eye(2) if readout is None else np.array(readout.probabilities)
    default = model._default_quantum_errors.get("measure")
    error = model._local_quantum_errors.get("measure", {}).get((qubit,), default)
    if error is None:
        return MeasurementErrors(np.eye(2), misreads, False)
    # The row of the superoperator that gives the chance of a 1, from the entries 00, 10, 01 and 11.
    from_0, coherence, _, from_1 = error.to_quantumchannel().data[3]
    ones = np.clip([from_0.real, from_1.real], 0, 1)
    return MeasurementErrors(np.stack([1 - ones, ones], axis=1), misreads, bool(abs(coherence) > 1e-12))


def trimmed(model: NoiseModel, qubits: Collection[int], readout: dict[int, Floats] | None) -> NoiseModel:
    """The errors on ``qubits`` alone, since Aer serialises the whole model on every run.

    Given each measured qubit's confusion matrix, those replace all errors on ``measure``.
    """
    small, used = copy.copy(model), set(qubits)
    small._noise_instructions, small._noise_qubits = set(model._noise_instructions), used
    small._default_quantum_errors = dict(model._default_quantum_errors)
    small._local_quantum_errors = {
        name: {where: error for where, error in errors.items() if used.issuperset(where)}
        for name, errors in model._local_quantum_errors.items()
    }
    small._local_readout_errors = {
        where: error for where, error in model._local_readout_errors.items() if used.issuperset(where)
    }
    if readout is not None:
        small._default_quantum_errors.pop("measure", None)
        small._local_quantum_errors.pop("measure", None)
        small._default_readout_error = None
        small._local_readout_errors = {(qubit,): ReadoutError(matrix) for qubit, matrix in readout.items()}
    return small


def device_noise(target: Target, qubits: Sequence[int], names: Collection[str]) -> NoiseModel:
    """Aer's model of a device, for these qubits and instructions only: the whole takes many seconds."""
    part = restricted_target(target, names, qubits)
    model = NoiseModel(basis_gates=list(part.operation_names))
    for where, error in basic_device_readout_errors(target=target):
        model.add_readout_error(error, where)
    for name, where, error in basic_device_gate_errors(target=part):
        model.add_quantum_error(error, name, where)
    return model


def objections_besides_gates(model: NoiseModel) -> list[str]:
    """What the model holds apart from errors after gates and a confusion matrix for each qubit."""
    found = [f"has a joint readout error on the qubits {qubits}" for qubits in joint_readout_errors(model)]
    # Qubit -1 has no error of its own, so it gets the one for all qubits.
    qubits = [-1, *(where[0] for where in model._local_quantum_errors.get("measure", {}))]
    if any(measurement_errors(model, qubit).coherent for qubit in qubits):
        found.append("has a coherent error on measure")
    if model._custom_noise_passes:
        found.append("adds relaxation to delays")
    return found
