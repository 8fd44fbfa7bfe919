"""Copies of a circuit side by side on a chip.

Compiling all copies as one circuit gives poor layouts. So one copy is routed, its qubits and those around
them are closed, and the next is routed on what is left.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from qiskit.circuit import ClassicalRegister, Parameter, QuantumCircuit, QuantumRegister
from qiskit.transpiler import Target

from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.runtime.compilation import compile_for
from qiskit_qap.runtime.options import Options
from qiskit_qap.simulator.trajectories.rates import restricted_target
from transpile_passes.meaning import STANDARD_NAMES
from transpile_passes.metrics import circuit_metrics
from transpile_passes.routing.device import Device

# Shares of the first tile's estimated fidelity. A poor tile is routed once more, since routes differ most on
# uneven patches. One that is useless loses more in its answers than it saves in time.
_POOR, _USELESS = 0.5, 0.3


def next_tile(
    ansatz: Ansatz, target: Target, options: Options, placed: Sequence[QuantumCircuit], *, seed: int = 0
) -> QuantumCircuit | None:
    """One more copy beside those ``placed``, or ``None`` if the options or the chip allow no more.

    Raises:
        ValueError: If ``options.tiles`` names more than the chip holds.
    """
    automatic = options.tiles == "auto"
    if len(placed) == options.tiles or (automatic and (options.initial_layout or options.pass_manager)):
        return None
    route = partial(_route_beside, ansatz, target, options, placed)
    if (tile := route(seed)) is None:
        if automatic:
            return None
        raise ValueError(
            f"tiles is {options.tiles}, but the device holds only {len(placed)} of the circuit for "
            f"n = {ansatz.readout.size}, with tile_gap={options.tile_gap}."
        )

    def fidelity(circuit: QuantumCircuit) -> float:
        return circuit_metrics(circuit, target).fidelity or 0.0

    first = fidelity(placed[0])
    if fidelity(tile) < _POOR * first:
        tile = max(tile, route(seed + 1) or tile, key=fidelity)
    return None if automatic and fidelity(tile) < _USELESS * first else tile


def side_by_side(tiles: Sequence[QuantumCircuit]) -> QuantumCircuit:
    """One circuit of them all. Its parameters and its register ``meas`` list one tile's after another's.

    ``metadata["tiles"]`` holds the qubits of each.
    """
    if len(tiles) == 1:
        return tiles[0]
    bits = ClassicalRegister(sum(tile.num_clbits for tile in tiles), "meas")
    wide = QuantumCircuit(*tiles[0].qregs, bits, metadata={"tiles": [*map(active_qubits, tiles)]})
    # Qiskit orders parameters by name, and OpenQASM has no vectors, so the numbers are padded to one width.
    count = sum(tile.num_parameters for tile in tiles)
    clbits, angles = iter(bits), (Parameter(f"t{index:0{len(str(count))}}") for index in range(count))
    for tile in tiles:
        own = tile.assign_parameters([next(angles) for _ in range(tile.num_parameters)])
        wide.compose(own, clbits=[next(clbits) for _ in tile.clbits], inplace=True, copy=False)
    return wide


def _route_beside(
    ansatz: Ansatz, target: Target, options: Options, placed: Sequence[QuantumCircuit], seed: int
) -> QuantumCircuit | None:
    first = placed[0]
    # A qubit that is only in a barrier counts too, since the barrier would make one tile wait for another.
    taken = [
        tile.find_bit(q).index for tile in placed for q in {q for gate in tile.data for q in gate.qubits}
    ]
    distances = target.build_coupling_map().distance_matrix[taken].min(axis=0)
    free = np.flatnonzero(distances > options.tile_gap).tolist()
    # The compiler sees only the free qubits, so none of its passes can stray onto the others.
    rest = restricted_target(target, STANDARD_NAMES, free, renumber=True) if free else None
    device = rest and Device.read(rest)
    if not device or len(device.island()) < len(active_qubits(first)):
        return None
    flags = first.num_clbits > ansatz.readout.width
    try:
        routed = compile_for(ansatz, rest, replace(options, initial_layout=None), flags=flags, seed=seed)
    except ValueError:
        # What is left of a chip may lack a gate that the circuit needs.
        return None
    if routed.num_clbits != first.num_clbits:
        return None
    tile = QuantumCircuit(QuantumRegister(target.num_qubits, "q"), *routed.cregs)
    return tile.compose(routed, free, copy=False)
