"""Compiling for Aer, so that a noise model's errors meet the gates that they are attached to."""

from __future__ import annotations

from math import isqrt

import rustworkx
from qiskit.circuit import Gate, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import average_gate_fidelity
from qiskit.transpiler import CouplingMap, InstructionProperties, Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from qiskit_qap.circuits.ansatz import Ansatz, measured
from qiskit_qap.circuits.instructions import operations
from qiskit_qap.runtime.compilation import compile_for, unroll
from qiskit_qap.runtime.options import Options
from qiskit_qap.simulator.noise_models import (
    comes_from_a_device,
    gate_errors,
    has_gate_noise,
    instructions_for,
    joint_readout_errors,
    measurement_errors,
)

_STANDARD = get_standard_gate_name_mapping()


def compile_for_aer(ansatz: Ansatz, backend: AerSimulator, options: Options) -> QuantumCircuit:
    """The measured circuit, in the gates and on the couplers that the backend and its noise model name."""
    model = backend.options.noise_model
    noisy = has_gate_noise(model)
    if options.pass_manager is not None and not noisy and backend.coupling_map is None:
        # Even a readout error cuts Aer's own target down to the noise model's basis, though all gates run.
        target = AerSimulator(method=backend.options.method).target
        return _with_plain_controls(compile_for(ansatz, target, options))
    native = backend.options.method in (None, "automatic", "statevector")
    if native and not (noisy or options.flags) and backend.coupling_map is None:
        return measured(unroll(ansatz.circuit), ansatz.readout)
    names = {name for name, _, _ in gate_errors(model)}
    target = _target(backend, model or NoiseModel(), ansatz)
    circuit = compile_for(ansatz, target, options, flags=noisy)
    # Optimisation must not remove a noisy gate that the author put there, such as an identity.
    written = names.intersection(ansatz.circuit.count_ops(), target.operation_names)
    if written.difference(circuit.count_ops()):
        circuit = compile_for(ansatz, target, options, flags=noisy, level=0)
    return _with_plain_controls(circuit)


def _with_plain_controls(circuit: QuantumCircuit) -> QuantumCircuit:
    """Aer drops the run-time angle of a ``ControlledGate``, but not that of a plain gate of the same name."""
    for index, instruction in enumerate(circuit.data):
        if instruction.is_controlled_gate() and instruction.is_parameterized():
            plain = Gate(instruction.name, len(instruction.qubits), instruction.params)
            circuit.data[index] = instruction.replace(operation=plain)
    return circuit


def check_noise_acts(model: NoiseModel, circuit: QuantumCircuit) -> None:
    """Raise if the compiled circuit escapes a whole class of the model's errors."""
    if joint := joint_readout_errors(model):
        raise ValueError(
            f"The noise model has a joint readout error on the qubits {joint[0]}, which Aer ignores when "
            "qubits are measured one by one. Give each qubit its own."
        )
    sites = {(instruction.name, qubits) for instruction, qubits in operations(circuit)}
    reached = sites | {(name, None) for name, _ in sites}
    errors = {(name, where): error.num_qubits > 1 for name, where, error in gate_errors(model)}
    # A circuit without two-qubit gates does not escape their errors, as long as others strike it.
    excused = all(len(qubits) == 1 for _, qubits in sites) and not all(errors.values())
    for joins_qubits in (False,) if excused else (False, True):
        attached = {site for site, joins in errors.items() if joins == joins_qubits}
        if attached and not attached & reached:
            raise ValueError(
                f"The noise model's errors on {', '.join(sorted({name for name, _ in attached}))} would have "
                "no effect: the compiled circuit has none of those on the qubits that they name. "
                f"It consists of {', '.join(sorted(circuit.count_ops()))}."
            )
    measured_qubits = [qubits[0] for name, qubits in sites if name == "measure"]
    misread = any(measurement_errors(model, qubit).confusion.trace() < 2 for qubit in measured_qubits)
    delayed = ("delay", None) in reached and has_gate_noise(model)
    if not (model.is_ideal() or errors or misread or delayed):
        raise ValueError("The noise model would have no effect: its errors are on unused qubits or delays.")


def _target(backend: AerSimulator, model: NoiseModel, ansatz: Ansatz) -> Target:
    basis, width = instructions_for(model), ansatz.circuit.num_qubits
    if backend.coupling_map is not None and backend.properties() is not None:
        return backend.target
    couplers = backend.coupling_map or _noisy_couplers(model, width)
    if couplers is None:
        return Target.from_configuration(basis, num_qubits=width + 2 * isqrt(ansatz.readout.width))
    # The model's own error rates steer the layout away from its worst couplers.
    rates = {
        (name, where): 1 - average_gate_fidelity(error.to_quantumchannel())
        for name, where, error in gate_errors(model)
        if error.num_qubits == 2
    }
    target = Target(num_qubits=couplers.size())
    for name in basis:
        if _STANDARD[name].num_qubits == 1:
            target.add_instruction(_STANDARD[name], {(qubit,): None for qubit in range(couplers.size())})
        elif _STANDARD[name].num_qubits == 2:
            noisy = [edge for edge in couplers.get_edges() if (name, edge) in rates]
            edges = couplers.get_edges() if backend.coupling_map or (name, None) in rates else noisy
            sites = {edge: InstructionProperties(error=rates.get((name, edge))) for edge in edges}
            target.add_instruction(_STANDARD[name], sites)
    return target


def _noisy_couplers(model: NoiseModel, width: int) -> CouplingMap | None:
    """The couplers of a device whose model came without its coupling map: other pairs would be ideal."""
    sites = [where for _, where, error in gate_errors(model) if error.num_qubits == 2]
    if not sites or None in sites:
        return None
    couplers = CouplingMap(list(dict.fromkeys(sites)))
    largest = max(map(len, rustworkx.weakly_connected_components(couplers.graph)))
    if largest < width and comes_from_a_device(model):
        raise ValueError(f"The noise model's device joins {largest} qubits, and the circuit has {width}.")
    return couplers if largest >= width else None
