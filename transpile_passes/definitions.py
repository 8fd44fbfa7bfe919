"""What each layer means, as a circuit of small gates.

Records of IBM jobs are found by these gates and their order, so a change here would orphan running jobs.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from qiskit.circuit import QuantumCircuit

from transpile_passes import layers
from transpile_passes.layers import Angle, Energy, Exchanges, Ising, Tilt, Turns
from transpile_passes.synthesis.rotations import MCRXGate


def define_layer(gate: Any) -> QuantumCircuit:
    """A layer, or its node in a DAG, in standard gates and :class:`MCRXGate`."""
    circuit = QuantumCircuit(gate.num_qubits)
    for part in layers.parts(gate):
        match part:
            case Energy():
                _energy(circuit, part)
            case Ising(factor, entries):
                for (u, v), entry in entries.items():
                    circuit.rz(factor * entry, u) if u == v else circuit.rzz(factor * entry, u, v)
            case Tilt(factor, entries):
                for vertex, entry in enumerate(entries):
                    circuit.ry(factor * entry, vertex)
            case Turns():
                _turns(circuit, part)
            case Exchanges(angle, moves):
                for pivot, *others in moves:
                    circuit.cx(pivot, others)
                    circuit.append(MCRXGate(angle, 3, ctrl_state="110"), [*others, pivot], copy=False)
                    circuit.cx(pivot, others)
    return circuit


def _energy(circuit: QuantumCircuit, energy: Energy) -> None:
    # RZ and RZZ, since symbolic P and CP gates build a huge symbolic global phase in the transpiler.
    fields: dict[int, Angle] = defaultdict(float)
    for factor, entries in energy.terms:
        # With x = (1 - Z)/2, each coupling also leaves a field on both of its vertices.
        row_sums: dict[int, Angle] = defaultdict(float)
        for pair, entry in entries.items():
            for vertex in set(pair):
                row_sums[vertex] += entry
        for vertex, row_sum in row_sums.items():
            fields[vertex] += factor * row_sum
    for vertex in sorted(fields):
        circuit.rz(-fields[vertex], vertex)
    for factor, entries in energy.terms:
        for (u, v), entry in entries.items():
            if u != v and not _is_zero(entry):
                circuit.rzz(factor * entry, u, v)


def _turns(circuit: QuantumCircuit, turns: Turns) -> None:
    for vertex, angle in zip(turns.order, turns.angles(), strict=True):
        if _is_zero(angle):
            continue
        if controls := list(layers.conflicts(layers.layer_size(circuit.num_qubits), vertex)):
            circuit.x(controls)
            circuit.mcrx(angle, controls, vertex)
            circuit.x(controls)
        else:
            circuit.rx(angle, vertex)


def _is_zero(angle: Angle) -> bool:
    return isinstance(angle, float) and not angle
