"""Solve a facility layout, train on noisy Aer, and compile for an IBM device."""

from pathlib import Path

import torch
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeBoston
from qiskit_machine_learning.connectors import TorchConnector

from qiskit_qap import (
    CompactQNN,
    MatchingQNN,
    QapNetwork,
    bit_phase_flip,
    generate_qap_pass_manager,
    read_problem,
    solve,
)
from qiskit_qap.learning import optimal_labels, supervised_loss
from qiskit_qap.problems import random_problems
from transpile_passes.metrics import circuit_metrics
from transpile_passes.stock import transpile_as_stock

EXAMPLES = Path(__file__).parent


def solve_a_layout():
    problem = read_problem(EXAMPLES / "clinic.dat")
    print(f"1. Placing the {problem.size} rooms of examples/clinic.dat, in 1,000 sub-problems")
    result = solve(problem, subproblems=1000, seed=0)
    control = solve(problem, method="uniform", subproblems=1000, seed=0)
    print(f"   Assignment {result.assignment.tolist()}")
    print(f"   Cost {result.objective:,.0f}, from {result.circuits:,} circuits and {result.shots:,} shots")
    print(f"   Cost {control.objective:,.0f} for the same search with uniform shots and no circuit")
    print(f"   Cost {solve(problem, method='tabu', seed=0).objective:,.0f} for a classical tabu search")


def train_on_noisy_aer():
    print("2. Training 2 blocks on 4-city tours, through TorchConnector on Aer with 2% bit-phase flips")
    model, problems = MatchingQNN(blocks=2), random_problems("tsp", 3, 160, seed=0)
    x, labels = torch.tensor(model.encode(problems)), optimal_labels(problems)
    network = QapNetwork(model, 3, backend=AerSimulator(noise_model=bit_phase_flip(0.02)), shots=1024, seed=0)
    connector = TorchConnector(network, model.weights)
    optimiser = torch.optim.Adam(connector.parameters(), lr=0.1)

    def held_out_loss():
        return supervised_loss(connector(x[96:]), labels[96:]).item()

    before = held_out_loss()
    for first in range(0, 96, 8):
        optimiser.zero_grad()
        supervised_loss(connector(x[first : first + 8]), labels[first : first + 8]).backward()
        optimiser.step()
    print(f"   Held-out loss {before:.2f} before, and {held_out_loss():.2f} after 12 steps")


def compile_for_a_device():
    model, device = CompactQNN.pretrained(), FakeBoston()
    print(f"3. Compiling {model!r} on examples/four_desks.dat for {device.name}")
    circuit = model.bind(read_problem(EXAMPLES / "four_desks.dat"))
    circuit.measure_all()
    stock = transpile_as_stock(circuit, backend=device, seed=0)
    ours = generate_qap_pass_manager(device).run(circuit)
    for name, compiled in (("qiskit-qap", ours), ("stock Qiskit", stock)):
        cost = circuit_metrics(compiled, device)
        print(f"   {cost.two_qubit_gates:,} two-qubit gates, estimated fidelity {cost.fidelity:.2g}: {name}")


if __name__ == "__main__":
    solve_a_layout()
    train_on_noisy_aer()
    compile_for_a_device()
