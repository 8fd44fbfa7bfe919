"""From an ansatz to the measured circuit that a backend runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import (
    Gate,
    Instruction,
    Parameter,
    ParameterExpression,
    ParameterVector,
    QuantumCircuit,
)
from qiskit.circuit.library import XGate
from qiskit.transpiler import Target, TranspilerError

from qiskit_qap.circuits.ansatz import Ansatz, measured
from qiskit_qap.circuits.instructions import operations
from qiskit_qap.runtime.options import Options
from qiskit_qap.simulator.angles import AngleCollector
from qiskit_qap.support import Floats
from transpile_passes import layers
from transpile_passes.meaning import flatten
from transpile_passes.synthesis.rotations import AER_MCRX

# The step of the central differences that differentiate an angle. It is small enough for any smooth
# expression, and exact up to rounding for the layers' products.
_RELATIVE_STEP = 1e-6
# Aer runs these gates as they are, and each of their angles has a two-term shift rule.
_PLAIN = frozenset(
    {"rx", "ry", "rz", "rzz", "p", "u", "x", "y", "z", "h", "s", "sdg", "sx", "cx", "cz", "id", "reset"}
)


class Angles:
    """Parameter expressions, compiled for NumPy. Qiskit and Aer would bind them one row at a time.

    Attributes:
        depends: ``[angle, parameter]``, true where the expression holds the parameter.
    """

    def __init__(self, expressions: Sequence[ParameterExpression], parameters: Sequence[Parameter]) -> None:
        column = {parameter: index for index, parameter in enumerate(parameters)}
        self.depends: NDArray[np.bool_] = np.zeros((len(expressions), len(parameters)), dtype=np.bool_)
        for row, expression in enumerate(expressions):
            self.depends[row, [column[parameter] for parameter in expression.parameters]] = True
        collector = AngleCollector(parameters)
        self._numbers = [collector.number(collector.expanded(expression)) for expression in expressions]
        self._map = collector.finish()

    def __len__(self) -> int:
        return len(self._numbers)

    def __call__(self, values: Floats) -> Floats:
        """``[row, angle]`` for ``values`` of shape ``[row, parameter]``."""
        return self._map.evaluate(self._map.operands(values))[self._numbers].T

    def jacobian(self, row: Floats, start: int) -> Floats:
        """``[angle, parameter]``: the derivatives at one row of values, from parameter ``start`` on."""
        steps = _RELATIVE_STEP * np.maximum(np.abs(row), 1.0)
        moves = np.diag(steps)[start:]
        ahead, behind = np.split(self(np.concatenate([row + moves, row - moves])), 2)
        return (ahead - behind).T / (2 * steps[start:])


@dataclass(frozen=True)
class CompiledCircuit:
    """A measured circuit in which every angle that can vary is a parameter of its own.

    Attributes:
        circuit: Its parameters are one vector, in the order of ``angles``.
        angles: Those parameters, as a function of the ansatz's.
        gates: The name of the gate that each angle belongs to.
        measured: The qubit behind each classical bit: the readout's, then the flags if there are any.
    """

    circuit: QuantumCircuit
    angles: Angles
    gates: tuple[str, ...]
    measured: tuple[int, ...]


def compile_for(
    ansatz: Ansatz,
    target: Target,
    options: Options,
    *,
    flags: bool = True,
    level: int | None = None,
    seed: int = 0,
) -> QuantumCircuit:
    """The ansatz, measured and compiled for ``target``. Our compiler gives the same on every call."""
    from transpile_passes.preset import generate_qap_pass_manager

    if target.num_qubits is not None and ansatz.circuit.num_qubits > target.num_qubits:
        raise ValueError(
            f"The circuit for n = {ansatz.readout.size} has {ansatz.circuit.num_qubits} qubits, "
            f"and the backend has {target.num_qubits}."
        )
    flags = flags if options.flags is None else options.flags
    level = options.optimization_level if level is None else level
    manager = options.pass_manager
    if manager is None:
        layout = _initial_layout(ansatz, target, options)
        manager = generate_qap_pass_manager(
            target=target,
            initial_layout=layout,
            flags=flags,
            measure_flags=flags,
            seed_transpiler=seed,
            optimization_level=2 if level is None else level,
        )
    try:
        circuit = manager.run(measured(ansatz.circuit, ansatz.readout))
    except TranspilerError as error:
        raise ValueError(f"The circuit cannot be compiled for this backend: {error.message}") from error
    if options.pass_manager is not None:
        _check_instructions(circuit, target)
    return circuit


def _initial_layout(ansatz: Ansatz, target: Target, options: Options) -> list[int] | None:
    layout, width = options.initial_layout, ansatz.circuit.num_qubits
    if layout is None or target.build_coupling_map() is None:
        return None
    if len(layout) < width:
        raise ValueError(
            f"initial_layout names {len(layout)} qubits, and the circuit for n = {ansatz.readout.size} "
            f"has {width}."
        )
    if max(layout) >= target.num_qubits:
        raise ValueError(
            f"initial_layout names qubit {max(layout)}, and the backend has {target.num_qubits}."
        )
    return list(layout[:width])


def _check_instructions(circuit: QuantumCircuit, target: Target) -> None:
    """A simulator would run a gate that the backend lacks all the same, and without its noise."""
    for name, qubits in dict.fromkeys((each.name, qubits) for each, qubits in operations(circuit)):
        if not target.instruction_supported(name, qubits):
            raise ValueError(
                f"The pass manager left {name} on the qubits {qubits}, which the backend cannot run. "
                "Make the pass manager for this backend."
            )


def unroll(circuit: QuantumCircuit) -> QuantumCircuit:
    """``circuit`` in plain gates, with one of Aer's own multi-controlled RX for each constraint gate."""
    plain = QuantumCircuit(circuit.num_qubits)
    for name, operation, qubits in flatten(circuit, {*_PLAIN, *layers.CONSTRAINTS}):
        steps = _constraint(operation, qubits) if name in layers.CONSTRAINTS else [(operation, qubits)]
        for step, wires in steps:
            plain.append(step, wires, copy=False)
    return plain


def _constraint(layer: Gate, qubits: list[int]) -> Iterator[tuple[Instruction, list[int]]]:
    # Aer ignores open controls. X commutes with RX, so one round of X serves the whole layer.
    n, turns = layers.layer_size(len(qubits)), layers.constrained_rx(layer)
    flips = [(XGate(), [qubit]) for qubit in qubits]
    yield from flips
    for vertex, angle in zip(turns.order, turns.angles(), strict=True):
        controls = [qubits[other] for other in layers.conflicts(n, vertex)]
        yield Gate(AER_MCRX, len(controls) + 1, [angle]), [*controls, qubits[vertex]]
    yield from flips


def varying_angles(circuit: QuantumCircuit) -> list[tuple[int, int]]:
    """The instruction and the position in its params of each angle that holds a parameter."""
    return [
        (index, position)
        for index, instruction in enumerate(circuit.data)
        if instruction.is_parameterized()
        for position, angle in enumerate(instruction.params)
        if isinstance(angle, ParameterExpression) and angle.parameters
    ]


def separate_angles(circuit: QuantumCircuit, ansatz: Ansatz) -> CompiledCircuit:
    """Give each varying angle a parameter of its own, so that it can be bound fast and shifted alone."""
    sites = varying_angles(circuit)
    separated = circuit.copy_empty_like()
    separated.global_phase = 0
    fresh = dict(zip(sites, ParameterVector("angle", len(sites)), strict=True))
    for index, instruction in enumerate(circuit.data):
        if instruction.is_parameterized():
            operation = instruction.operation.copy()
            operation.params = [fresh.get((index, at), angle) for at, angle in enumerate(operation.params)]
            instruction = instruction.replace(operation=operation)
        separated.append(instruction, copy=False)
    sources = {
        circuit.find_bit(instruction.clbits[0]).index: qubits[0]
        for instruction, qubits in operations(circuit)
        if instruction.name == "measure"
    }
    return CompiledCircuit(
        circuit=separated,
        angles=Angles([circuit.data[index].params[at] for index, at in sites], ansatz.parameters),
        gates=tuple(circuit.data[index].name for index, _ in sites),
        measured=tuple(sources[bit] for bit in range(circuit.num_clbits)),
    )
