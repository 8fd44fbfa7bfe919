"""Reads a Qiskit circuit into steps.

The gates of a definition often visit basis states that have no amplitude once the whole gate is done, and the
simulator would have to follow those. So a gate that connects only some states, such as a controlled one, is
read as a whole. Only the other gates are read through their definitions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from math import pi

from qiskit.circuit import (
    AnnotatedOperation,
    ControlModifier,
    Operation,
    Parameter,
    QuantumCircuit,
)
from qiskit.circuit.library import Initialize, PauliEvolutionGate, RXGate

from qiskit_qap.simulator.angles import Sum, constant, scaled
from qiskit_qap.simulator.exact.matrices import write_evolution, write_matrix_gate
from qiskit_qap.simulator.exact.program import LoweredCircuit
from qiskit_qap.simulator.exact.writer import Qubits, StepWriter
from transpile_passes import layers
from transpile_passes.meaning import controlled_base, exact_definition, true_name
from transpile_passes.synthesis.rotations import MCRXGate


def lower(
    circuit: QuantumCircuit, parameters: Sequence[Parameter], *, tabulate: bool = True
) -> LoweredCircuit:
    """The steps of ``circuit``, which take values in the order of ``parameters``.

    With ``tabulate``, runs of phase gates become tables, which are faster but take memory.
    """
    unknown = set(circuit.parameters).difference(parameters)
    if unknown:
        raise ValueError(f"The circuit's parameter {min(p.name for p in unknown)} gets no value.")
    writer = StepWriter(circuit.num_qubits, parameters, tabulate=tabulate)
    _circuit(writer, circuit, range(circuit.num_qubits))
    return writer.finish()


def _circuit(out: StepWriter, circuit: QuantumCircuit, qubits: Qubits) -> None:
    outer = dict(zip(circuit.qubits, qubits, strict=True))
    out.phase(out.product(1, circuit.global_phase))
    for instruction in circuit.data:
        wires = [outer[qubit] for qubit in instruction.qubits]
        if not instruction.is_standard_gate():
            _operation(out, instruction.operation, wires)
        elif instruction.name in _GATES:
            _GATES[instruction.name](out, wires, *(out.product(1, param) for param in instruction.params))
        else:
            # Qiskit runs a standard gate with the circuit's params, whatever its Python object now holds.
            _operation(out, instruction.operation.base_class(*instruction.params), wires)


def _operation(out: StepWriter, operation: Operation, qubits: Qubits) -> None:
    name = true_name(operation)
    if name in layers.LAYERS:
        for part in layers.parts(operation):
            _part(out, part, qubits)
    elif name in _GATES:
        _GATES[name](out, qubits, *(out.product(1, param) for param in operation.params))
    elif name in ("barrier", "delay") or (name == "reset" and out.untouched(qubits)):
        return
    elif (name == "reset" or isinstance(operation, Initialize)) and not out.untouched(qubits):
        raise ValueError(
            f"Cannot run the instruction '{operation.name}': it is not unitary on a qubit that a gate has "
            "changed."
        )
    elif controlled := _controls(operation):
        base, state = controlled
        controls, targets = qubits[: len(qubits) - base.num_qubits], qubits[len(qubits) - base.num_qubits :]
        ones = [qubit for k, qubit in enumerate(controls) if state >> k & 1]
        with out.controlled(ones, [qubit for qubit in controls if qubit not in ones]):
            _operation(out, base, targets)
    elif not (
        write_evolution(out, operation, qubits)
        if isinstance(operation, PauliEvolutionGate)
        else write_matrix_gate(out, operation, qubits)
    ):
        _circuit(out, exact_definition(operation), qubits)


def _controls(operation: Operation) -> tuple[Operation, int] | None:
    """What a controlled operation does to its last qubits, and the state of the others that lets it."""
    if isinstance(operation, MCRXGate):
        return RXGate(*operation.params), operation.active_state
    if isinstance(operation, AnnotatedOperation) and operation.modifiers:
        *inner, last = operation.modifiers
        if isinstance(last, ControlModifier):
            base = AnnotatedOperation(operation.base_op, inner) if inner else operation.base_op
            return base, last.ctrl_state
    base = controlled_base(operation)
    if base is None or (base.name == "u" and len(operation.params) > 3):
        # CU is more than a controlled U: its fourth param is a phase.
        return None
    if true_name(base) is None and getattr(copy(base).definition, "num_parameters", False):
        # Binding a controlled gate leaves the parameters in its base gate unbound, so use its definition.
        return None
    return base, operation.ctrl_state


def _part(out: StepWriter, part: layers.LayerPart, qubits: Qubits) -> None:
    match part:
        case layers.Energy(terms):
            for factor, entries in terms:
                out.diagonal(out.product(1, factor), out.form(entries, qubits, field=1, spill=0))
        case layers.Ising(factor, entries):
            # Z_u Z_v / 2 = 2 x_u x_v - x_u - x_v + 1/2, and Z_u / 2 = 1/2 - x_u
            out.diagonal(out.product(1, factor), out.form(entries, qubits, field=-1, spill=-1))
        case layers.RYRotations(factor, entries):
            for qubit, entry in zip(qubits, entries, strict=True):
                out.ry(qubit, out.product(1, factor, entry))
        case layers.ConstrainedRX(order, beta, w, h):
            for vertex in order:
                angle = out.product(1, beta) + (out.product(1, w, h[vertex]) if h else ())
                conflicts = layers.conflicts(layers.layer_size(len(qubits)), vertex)
                out.rx(qubits[vertex], angle, zeros=[qubits[u] for u in conflicts])
        case layers.Exchanges(angle, moves):
            turn = out.product(1, angle)
            for move in moves:
                target, *others = (qubits[vertex] for vertex in move)
                out.rx(target, turn, others[1:], others[:1], partners=others)


def _u(out: StepWriter, qubits: Qubits, theta: Sum, phi: Sum, lam: Sum) -> None:
    out.phase(lam, qubits)
    out.ry(qubits[0], theta)
    out.phase(phi, qubits)


def _cu(out: StepWriter, qubits: Qubits, theta: Sum, phi: Sum, lam: Sum, gamma: Sum) -> None:
    with out.controlled(qubits[:1], ()):
        out.phase(gamma)
        _u(out, qubits[1:], theta, phi, lam)


def _xx_plus_yy(out: StepWriter, qubits: Qubits, theta: Sum, beta: Sum) -> None:
    out.phase(beta, qubits[:1])
    out.rx(qubits[0], theta, ones=qubits[1:], partners=qubits[1:])
    out.phase(scaled(beta, -1), qubits[:1])


def _xx_minus_yy(out: StepWriter, qubits: Qubits, theta: Sum, beta: Sum) -> None:
    out.phase(scaled(beta, -1), qubits[:1])
    out.rx(qubits[0], theta, zeros=qubits[1:], partners=qubits[1:])
    out.phase(beta, qubits[:1])


def _ecr(out: StepWriter, qubits: Qubits) -> None:
    out.pauli(constant(pi / 2), qubits[1:], qubits[:1])
    out.flip(qubits[0])


def _swap(out: StepWriter, qubits: Qubits) -> None:
    for target in (0, 1, 0):
        out.flip(qubits[target], [qubits[1 - target]])


_PHASES = {"z": pi, "cz": pi, "s": pi / 2, "sdg": -pi / 2, "t": pi / 4, "tdg": -pi / 4, "id": 0.0}
_GATES: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("x", "cx", "ccx"), lambda out, qubits: out.flip(qubits[-1], qubits[:-1])),
    **dict.fromkeys(("rx", "crx"), lambda out, qubits, angle: out.rx(qubits[-1], angle, qubits[:-1])),
    **dict.fromkeys(("ry", "cry"), lambda out, qubits, angle: out.ry(qubits[-1], angle, qubits[:-1])),
    **dict.fromkeys(("p", "cp", "global_phase"), lambda out, qubits, angle: out.phase(angle, qubits)),
    **dict.fromkeys(("rz", "rzz"), lambda out, qubits, angle: out.pauli(angle, (), qubits)),
    **{name: lambda out, qubits, by=by: out.phase(constant(by), qubits) for name, by in _PHASES.items()},
    "rxx": lambda out, qubits, angle: out.pauli(angle, qubits, ()),
    "ryy": lambda out, qubits, angle: out.pauli(angle, qubits, qubits),
    "rzx": lambda out, qubits, angle: out.pauli(angle, qubits[1:], qubits[:1]),
    "h": lambda out, qubits: _u(out, qubits, constant(pi / 2), (), constant(pi)),
    "u": _u,
    "cu": _cu,
    "ecr": _ecr,
    "swap": _swap,
    "xx_plus_yy": _xx_plus_yy,
    "xx_minus_yy": _xx_minus_yy,
}
