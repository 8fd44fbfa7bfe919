import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.transpiler import CouplingMap, Target
from scipy.spatial.distance import pdist

from qiskit_qap import MatchingQNN, QapQNN
from qiskit_qap.plots import plot_chip_layout, plot_circuit, plot_gate_counts
from qiskit_qap.runtime import get_backend


def device(coupling_map):
    return Target.from_configuration(["u", "cx", "measure"], coupling_map=coupling_map)


def across(target):
    """A gate between the ends of the path 0-1-2, which has to pass through qubit 1."""
    circuit = QuantumCircuit(2)
    circuit.cx(0, 1)
    return transpile(circuit, target=target, initial_layout=[0, 2], optimization_level=0, seed_transpiler=0)


def test_layers_show_their_weights_but_not_the_problem():
    circuit = MatchingQNN(blocks=2).circuit(3)
    texts = [text.get_text().strip() for text in plot_circuit(circuit).axes[0].texts]
    assert [text for text in texts if text in ("Cost", "Constraint")] == ["Constraint", "Cost", "Constraint"]
    assert sum(text.count("w[") for text in texts) == 7
    assert not any("x[" in text for text in texts)
    assert "1→0" in [text for text in texts if "→" in text][1], "vertex 1 is item 1 at place 0"
    assert circuit.num_parameters == 7 + 27, "the circuit itself keeps the problem"


def test_other_gates_qubits_and_measurements_are_kept():
    circuit = QapQNN(blocks=1, m=2).circuit(2)
    circuit.measure_all()
    texts = " ".join(text.get_text() for text in plot_circuit(circuit).axes[0].texts)
    assert all(word in texts for word in ("Encoding", "Perceptron", "R_Y", "q7", "meas"))


def test_gate_counts(legible):
    wide, long = QuantumCircuit(4), QuantumCircuit(2)
    wide.cx([0, 2], [1, 3])
    long.cx([0] * 1200, [1] * 1200)
    figure = plot_gate_counts({"wide": wide, "long": long})
    bars = {ax.get_xlabel(): [bar.get_width() for bar in ax.patches] for ax in figure.axes}
    assert bars == {"Two-qubit gates": [2, 1200], "Two-qubit depth": [1, 1200], "Qubits": [4, 2]}
    assert {"wide", "1,200"} <= set(legible(figure))


def test_chip_shows_which_qubits_are_used(legible):
    target = device(CouplingMap.from_grid(3, 4))
    figure = plot_chip_layout(across(target), target)
    parts = {part.get_label(): part for part in figure.axes[0].collections}
    assert parts["2 input qubits"].get_offsets().tolist() == [[0, 0], [2, 0]]
    assert parts["1 added qubits"].get_offsets().tolist() == [[1, 0]]
    assert len(parts["up to 3 gates on a coupler"].get_segments()) == 2
    assert {"0", "1", "2", "9 idle qubits"} <= set(legible(figure))


@pytest.mark.parametrize("name", ["fake_boston", "fake_miami", "fake_kolkata", "ring"])
def test_coupled_qubits_are_neighbours_and_none_coincide(name):
    target = device(CouplingMap.from_ring(8)) if name == "ring" else get_backend(name).target
    couplers, _, *qubits = plot_chip_layout(across(target), target).axes[0].collections
    lengths = [np.linalg.norm(end - start) for start, end in couplers.get_segments()]
    assert max(lengths) < 1.5
    assert pdist(np.vstack([part.get_offsets() for part in qubits])).min() > 0.5


def test_chip_refuses_what_it_cannot_draw():
    line = device(CouplingMap.from_line(3))
    with pytest.raises(ValueError, match="not compiled for this device"):
        plot_chip_layout(QuantumCircuit(3), line)
    with pytest.raises(ValueError, match="no coupling map"):
        plot_chip_layout(across(line), device(None))


def test_chip_gives_each_tile_its_colour(legible):
    backend, model = get_backend("trajectory_kolkata"), MatchingQNN(blocks=1)
    executor = model.on(backend, flags=False, tiles=3).executor(2)
    wide = executor.tiled_circuit(np.ones((3, len(executor.ansatz.inputs))), model.weights)
    figure = plot_chip_layout(wide, backend)
    assert "tile 2" in legible(figure)
    *tiles, idle = figure.axes[0].collections[2:]
    assert [len(each.get_offsets()) for each in (*tiles, idle)] == [4, 4, 4, 15]
    assert len({tuple(tile.get_facecolor()[0]) for tile in tiles}) == 3
