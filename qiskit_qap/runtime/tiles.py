"""Copies of a circuit side by side on a chip.

Compiling all copies as one circuit gives poor layouts. So one copy is routed, its qubits and those around
them are closed, and the next is routed on what is left.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from math import inf

import numpy as np
from qiskit.circuit import ClassicalRegister, Parameter, QuantumCircuit, QuantumRegister
from qiskit.transpiler import Target

from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.runtime.compilation import compile_for
from qiskit_qap.runtime.options import Options
from qiskit_qap.simulator.threads import share_out, thread_count
from qiskit_qap.simulator.trajectories.rates import restricted_target
from transpile_passes.meaning import STANDARD_NAMES
from transpile_passes.metrics import metrics_without_depths
from transpile_passes.routing.device import Device

# Shares of the first tile's estimated fidelity. A poor tile is routed once more, since routes differ most on
# uneven patches. One that is useless loses more in its answers than it saves in time.
_POOR, _USELESS = 0.5, 0.3


def further_tiles(
    ansatz: Ansatz,
    target: Target,
    options: Options,
    placed: Sequence[QuantumCircuit],
    most: float = inf,
    *,
    seed: int = 0,
) -> list[QuantumCircuit]:
    """Copies beside those ``placed``, up to ``most`` in all, as far as the options and the chip allow.

    Raises:
        ValueError: If ``options.tiles`` names more than the chip holds.
    """
    if options.tiles != "auto":
        most = options.tiles
    elif options.initial_layout or options.pass_manager:
        most = 1
    if len(placed) >= most:
        return []
    distances = target.build_coupling_map().distance_matrix

    def free_beside(tiles: Sequence[QuantumCircuit]) -> tuple[int, ...]:
        # A qubit that is only in a barrier counts too, or the barrier would make one tile wait for another.
        taken = [
            tile.find_bit(q).index for tile in tiles for q in {q for gate in tile.data for q in gate.qubits}
        ]
        return tuple(np.flatnonzero(distances[taken].min(axis=0) > options.tile_gap).tolist())

    @cache
    def route(free: tuple[int, ...], seed: int, level: int | None) -> QuantumCircuit | None:
        own = replace(options, initial_layout=None, optimization_level=level)
        return _route_on(free, ansatz, target, own, placed[0], seed)

    def fidelity(circuit: QuantumCircuit) -> float:
        return metrics_without_depths(circuit, target)["fidelity"] or 0.0

    # Our compiler picks the same patch at every level. So quick routes at level 0 foretell which qubits each
    # tile will find free, and the slow searches can run at the same time. A wrong guess only costs time.
    level, threads = options.optimization_level, thread_count(options.threads)
    if min(threads, most - len(placed)) > 1:
        quick, guesses = [*placed], []
        while len(quick) < most and (tile := route(free := free_beside(quick), seed, 0)):
            quick.append(tile)
            guesses.append(free)
        share_out(guesses, lambda _, free: route(free, seed, level), threads)

    tiles, first = [*placed], fidelity(placed[0])
    while len(tiles) < most and (tile := route(free := free_beside(tiles), seed, level)):
        if fidelity(tile) < _POOR * first:
            tile = max(tile, route(free, seed + 1, level) or tile, key=fidelity)
            if options.tiles == "auto" and fidelity(tile) < _USELESS * first:
                break
        tiles.append(tile)
    if options.tiles not in ("auto", len(tiles)):
        raise ValueError(
            f"tiles is {options.tiles}, but the device holds only {len(tiles)} of the circuit for "
            f"n = {ansatz.readout.size}, with tile_gap={options.tile_gap}."
        )
    return tiles[len(placed) :]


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


def _route_on(
    free: Sequence[int], ansatz: Ansatz, target: Target, options: Options, first: QuantumCircuit, seed: int
) -> QuantumCircuit | None:
    """A copy on the ``free`` qubits that measures the same bits as the ``first``, if they hold one."""
    # The compiler sees only the free qubits, so none of its passes can stray onto the others.
    rest = restricted_target(target, STANDARD_NAMES, free, renumber=True) if free else None
    device = rest and Device.read(rest)
    if not device or len(device.island()) < len(active_qubits(first)):
        return None
    flags = first.num_clbits > ansatz.readout.width
    try:
        routed = compile_for(ansatz, rest, options, flags=flags, seed=seed)
    except ValueError:
        # What is left of a chip may lack a gate that the circuit needs.
        return None
    if routed.num_clbits != first.num_clbits:
        return None
    tile = QuantumCircuit(QuantumRegister(target.num_qubits, "q"), *routed.cregs)
    return tile.compose(routed, free, copy=False)
