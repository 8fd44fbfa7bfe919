"""A circuit of layer gates, and what compiled circuits cost."""

from __future__ import annotations

from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from qiskit.circuit import Gate, QuantumCircuit, QuantumRegister

from qiskit_qap.plots.figures import BLUE, GREEN, ORANGE, PINK, SKY, figure_for, new_figure
from transpile_passes import layers
from transpile_passes.metrics import CircuitMetrics, circuit_metrics

_COLOURS = {layers.ENCODING: GREEN, layers.CONSTRAINT: SKY, layers.EXCHANGE: SKY, layers.PERCEPTRON: PINK}
_BOX_CHARACTERS = 16
_COUNTS = {"two_qubit_gates": "Two-qubit gates", "two_qubit_depth": "Two-qubit depth", "qubits": "Qubits"}


def plot_circuit(circuit: QuantumCircuit, *, fold: int = 25, ax: Axes | None = None) -> Figure:
    """Qiskit's drawing, with each layer gate as a box that shows its weights but not the problem.

    The wires of the first layer are named ``item→place``.

    Args:
        circuit: Any circuit.
        fold: The columns after which the drawing wraps, or -1 for never.
        ax: Where to draw, instead of a new figure.

    Returns:
        The figure.
    """
    colours = {name: (_COLOURS.get(name.removesuffix("_dg"), ORANGE), "#000000") for name in layers.LAYERS}
    style = {"name": "iqp", "displaycolor": colours}
    idle_wires = circuit.layout is None
    drawn = _abridged(circuit).draw("mpl", style=style, fold=fold, scale=0.7, idle_wires=idle_wires, ax=ax)
    return drawn if ax is None else figure_for(ax, 0, 0)[0]


def plot_gate_counts(compiled: Mapping[str, QuantumCircuit | CircuitMetrics]) -> Figure:
    """Bars for the two-qubit gates, the two-qubit depth and the qubits of some compiled circuits.

    Args:
        compiled: The circuits or their metrics, by name.

    Returns:
        The figure.

    Raises:
        ValueError: If there is no circuit.
    """
    if not compiled:
        raise ValueError("Expected at least one compiled circuit.")
    metrics = [circuit_metrics(c) if isinstance(c, QuantumCircuit) else c for c in compiled.values()]
    figure, axes = new_figure(8, 0.9 + 0.45 * len(metrics), columns=len(_COUNTS), sharey=True)
    for ax, (field, title) in zip(axes, _COUNTS.items(), strict=True):
        counts = [getattr(each, field) for each in metrics]
        ax.bar_label(ax.barh(list(compiled), counts, color=BLUE), fmt="{:,.0f}", padding=3)
        ax.set(xlabel=title, xlim=(0, 1.45 * max(*counts, 1)))
        ax.xaxis.set_major_locator(MaxNLocator(3, integer=True))
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].invert_yaxis()
    return figure


def _abridged(circuit: QuantumCircuit) -> QuantumCircuit:
    first = next((each.qubits for each in circuit.data if each.name in layers.LAYERS), None)
    if first is None:
        return circuit
    n = layers.layer_size(len(first))
    names = {qubit: f"{vertex % n}→{vertex // n}" for vertex, qubit in enumerate(first)}
    wires = {q: QuantumRegister(1, names.get(q, f"q{index}")) for index, q in enumerate(circuit.qubits)}
    abridged = QuantumCircuit(*wires.values(), circuit.clbits, *circuit.cregs)
    for instruction in circuit.data:
        operation = instruction.operation
        if layer := layers.LAYERS.get(instruction.name):
            # Qiskit draws the box too narrow for its text and the qubits' numbers.
            label = f" {operation.label or layer.label} ".center(_BOX_CHARACTERS)
            operation = Gate(layer.name, operation.num_qubits, operation.params[: layer.weights], label=label)
        abridged.append(operation, [wires[qubit][0] for qubit in instruction.qubits], instruction.clbits)
    return abridged
