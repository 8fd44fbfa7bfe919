"""The baseline that our gate counts stand beside."""

from __future__ import annotations

from typing import Any

from qiskit import QuantumCircuit, transpile

from transpile_passes import layers


def transpile_as_stock(circuit: QuantumCircuit, *, seed: int = 0, **options: Any) -> QuantumCircuit:
    """What Qiskit makes of the layers' definitions at level 3, as if this package were not installed.

    Args:
        circuit: A circuit of layers and standard gates.
        seed: For the transpiler.
        **options: For ``transpile``, such as ``target`` or ``basis_gates``.

    Returns:
        The compiled circuit.
    """
    plain = circuit.decompose(list(layers.LAYERS))
    return transpile(plain, optimization_level=3, seed_transpiler=seed, **options)
