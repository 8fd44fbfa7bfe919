"""What each layer means, as a circuit of small gates.

Records of IBM jobs are found by these gates and their order, so a change here would orphan running jobs.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from qiskit.circuit import QuantumCircuit

from transpile_passes import layers
from transpile_passes.layers import Angle, ConstrainedRX, Energy, Exchanges, Ising, RYRotations
from transpile_passes.synthesis.rotations import append_exchange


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
            case RYRotations(factor, entries):
                for vertex, entry in enumerate(entries):
                    circuit.ry(factor * entry, vertex)
            case ConstrainedRX():
                _constrained_rx(circuit, part)
            case Exchanges(angle, moves):
                for move in moves:
                    append_exchange(circuit, angle, *move)
    return circuit


def _energy(circuit: QuantumCircuit, energy: Energy) -> None:
    # P and CP gates would be the direct way, but symbolic ones make the transpiler build a huge global phase.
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


def _constrained_rx(circuit: QuantumCircuit, rotations: ConstrainedRX) -> None:
    for vertex, angle in zip(rotations.order, rotations.angles(), strict=True):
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
