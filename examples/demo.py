"""Train a circuit on noisy Aer, compile it for an IBM device and draw both. Then solve a facility layout."""

from pathlib import Path

import matplotlib.pyplot as plt
import torch
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeBoston
from qiskit_machine_learning.connectors import TorchConnector

from qiskit_qap import MatchingQNN, QapNetwork, bit_phase_flip, generate_qap_pass_manager, read_problem, solve
from qiskit_qap.learning import optimal_labels, supervised_loss
from qiskit_qap.plots import plot_chip_layout, plot_training, save_figure
from qiskit_qap.problems import random_problems
from transpile_passes.metrics import circuit_metrics
from transpile_passes.stock import transpile_as_stock

EXAMPLES = Path(__file__).parent
PICTURE = Path("demo.png")
STEPS, BATCH = 30, 16


def train_on_noisy_aer(model, ax):
    print("1. Training on four-city tours, through TorchConnector on Aer with 2% readout errors")
    # The first city stays first, so four cities make a problem of size 3.
    tours = random_problems("tsp", 3, (STEPS + 4) * BATCH, seed=0)
    features, labels = torch.tensor(model.encode(tours)), optimal_labels(tours)
    network = QapNetwork(model, 3, AerSimulator(noise_model=bit_phase_flip(0.02)), shots=1024, seed=0)
    layer = TorchConnector(network, model.weights)
    optimiser = torch.optim.Adam(layer.parameters(), lr=0.1)

    def loss_on(rows):
        return supervised_loss(layer(features[rows]), labels[rows])

    held_out, losses = slice(STEPS * BATCH, None), []
    before = loss_on(held_out).item()
    for first in range(0, STEPS * BATCH, BATCH):
        optimiser.zero_grad()
        loss = loss_on(slice(first, first + BATCH))
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    model.weights = layer.weight
    print(
        f"   Loss on held-out tours: {before:.2f} before, and {loss_on(held_out).item():.2f} after training"
    )
    guessing = supervised_loss(torch.ones(4 * BATCH, 9), labels[held_out]).item()
    plot_training({"each batch of 16 tours": losses}, controls={"guessing": guessing}, ax=ax)
    ax.set_title("Training on noisy Aer")


def compile_for_a_device(model, ax):
    device = FakeBoston()
    print(f"2. Compiling the trained circuit for {device.name}, a model of a 156-qubit IBM device")
    circuit = model.bind(random_problems("tsp", 3, 1, seed=1)[0]).measure_all(inplace=False)
    ours = generate_qap_pass_manager(device).run(circuit)
    stock = transpile_as_stock(circuit, backend=device, seed=0)
    for name, compiled in (("qiskit-qap", ours), ("Qiskit at optimisation level 3", stock)):
        cost = circuit_metrics(compiled, device)
        print(f"   {cost.two_qubit_gates:,} two-qubit gates, estimated fidelity {cost.fidelity:.2g}: {name}")
    plot_chip_layout(ours, device, ax=ax)
    ax.set_title(f"The trained circuit on {device.name}")


def solve_a_layout():
    problem = read_problem(EXAMPLES / "clinic.dat")
    print(f"3. Placing the {problem.size} rooms of examples/clinic.dat, five rooms at a time")
    for method, name in (
        ("model", "the pretrained circuit"),
        ("mean-field", "a classical sampler in its place"),
    ):
        print(f"   Cost {solve(problem, method=method, subproblems=1000, seed=0).objective:,.0f}: {name}")
    print(f"   Cost {solve(problem, method='tabu', seed=0).objective:,.0f}: a classical tabu search")


if __name__ == "__main__":
    model = MatchingQNN(blocks=2)
    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
    train_on_noisy_aer(model, left)
    compile_for_a_device(model, right)
    save_figure(figure, PICTURE)
    print(f"   Saved a picture of both as {PICTURE}")
    solve_a_layout()
