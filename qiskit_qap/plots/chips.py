"""Where a compiled circuit lies on its device."""

from __future__ import annotations

from collections import Counter
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, shortest_path

from qiskit_qap.plots.figures import COLOURS, GREY, ORANGE, PALE, SKY, figure_for
from qiskit_qap.plots.positions import fit_positions
from qiskit_qap.support import Floats, Indices


def plot_chip_layout(
    compiled: QuantumCircuit, device: BackendV2 | Target, *, ax: Axes | None = None
) -> Figure:
    """The device's qubits, coloured by what starts on them. A coupler's width is its share of the gates.

    A circuit of several :term:`tiles <tile>` gets a colour for each. Unlike Qiskit's
    ``plot_circuit_layout``, it needs no Graphviz.

    Args:
        compiled: A circuit that was compiled for ``device``.
        device: A backend or target with a coupling map.
        ax: Where to draw, instead of a new figure.

    Returns:
        The figure.

    Raises:
        ValueError: If the device has no coupling map, or the circuit was not compiled for it.
    """
    couplers = _couplers(device)
    tiles = compiled.metadata.get("tiles")
    if not (tiles or compiled.layout) or compiled.num_qubits != device.num_qubits:
        raise ValueError(f"The circuit was not compiled for this device of {device.num_qubits} qubits.")
    points = _positions(couplers, device.num_qubits)
    gates = Counter(
        tuple(sorted(compiled.find_bit(qubit).index for qubit in instruction.qubits))
        for instruction in compiled.data
        if not instruction.is_directive() and instruction.name != "delay"
    )
    pairs = {qubits: count for qubits, count in gates.items() if len(qubits) == 2}
    if tiles:
        groups = [
            (tile, f"tile {at}", colour) for (at, tile), colour in zip(enumerate(tiles), cycle(COLOURS[::-1]))
        ]
    else:
        inputs = compiled.layout.initial_index_layout(filter_ancillas=True)
        added = sorted(set().union(*gates) - set(inputs))
        groups = [(inputs, f"{len(inputs)} input qubits", SKY), (added, f"{len(added)} added qubits", ORANGE)]
    used = [qubit for qubits, _, _ in groups for qubit in qubits]
    idle = sorted(set(range(len(points))).difference(used))

    figure, ax = figure_for(ax, 6.4, 6)
    ax.add_collection(LineCollection(list(points[couplers]), colors=PALE, zorder=0))
    if pairs:
        most = max(pairs.values())
        widths = [1 + 6 * count / most for count in pairs.values()]
        busy = LineCollection(list(points[list(pairs)]), linewidths=widths, colors=GREY, zorder=1)
        ax.add_collection(busy).set_label(f"up to {most:,} gates on a coupler")
    for qubits, label, colour in (*groups, (idle, f"{len(idle)} idle qubits", PALE)):
        ax.scatter(
            points[qubits, 0], points[qubits, 1], s=30 if qubits is idle else 190, c=colour, label=label
        )
    for qubit in used:
        x, y = points[qubit]
        ax.text(x, y, str(qubit), ha="center", va="center_baseline", fontsize=6.5)
    ax.set(aspect="equal", title=getattr(device, "name", ""))
    ax.margins(0.06)
    ax.set_axis_off()
    ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4 if tiles else 2, frameon=False, markerscale=0.7
    )
    return figure


def _couplers(device: BackendV2 | Target) -> Indices:
    """``[coupler, 2]``, each pair of qubits once and in ascending order."""
    coupling_map = (device.target if isinstance(device, BackendV2) else device).build_coupling_map()
    if coupling_map is None or not coupling_map.get_edges():
        raise ValueError("The device has no coupling map, so there is no chip to draw.")
    return np.unique(np.sort(list(coupling_map.get_edges())), axis=0)


def _positions(couplers: Indices, qubits: int) -> Floats:
    """IBM numbers its lattices row by row: a coupler runs right to the next number, and down to any other."""
    graph = coo_array((np.ones(len(couplers)), couplers.T), shape=(qubits, qubits)).tocsr()
    order, parents = breadth_first_order(graph, 0, directed=False)
    points = np.zeros((qubits, 2))
    for qubit in order[1:]:
        step = qubit - parents[qubit]
        points[qubit] = points[parents[qubit]] + ((step, 0) if abs(step) == 1 else (0, -np.sign(step)))
    lengths = np.abs(points[couplers[:, 0]] - points[couplers[:, 1]]).sum(axis=1)
    if (lengths == 1).all() and len(np.unique(points, axis=0)) == qubits:
        return points
    hops = shortest_path(graph, directed=False)
    return fit_positions(hops.clip(max=hops[np.isfinite(hops)].max() + 1))[0]
