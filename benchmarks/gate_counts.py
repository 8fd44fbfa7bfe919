"""Two-qubit gates and durations of compiled layers and models, beside stock Qiskit and Sabre. Two minutes."""

from __future__ import annotations

import argparse
from itertools import permutations
from statistics import median

from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.transpiler import InstructionProperties, Target

from qiskit_qap import CircuitModel, MatchingQNN, QapQNN, generate_qap_pass_manager
from qiskit_qap.circuits import ConstraintGate
from qiskit_qap.runtime import get_backend
from transpile_passes.metrics import circuit_metrics
from transpile_passes.stock import transpile_as_stock

BASIS = ["u", "cx"]
DEVICES = ("fake_boston", "fake_miami")


def layers(n: int, *, count: int = 1, idle: int = 0) -> QuantumCircuit:
    circuit = QuantumCircuit(n * n + idle)
    for index in range(count):
        circuit.append(ConstraintGate(n, Parameter(f"beta{index}")), range(n * n))
    return circuit


def compare_layers() -> None:
    def gates(circuit: QuantumCircuit) -> int:
        return circuit_metrics(circuit).two_qubit_gates

    def flagged(n: int, count: int) -> int:
        return gates(manager.run(layers(n, count=count).measure_all(inplace=False)))

    manager = generate_qap_pass_manager(basis_gates=BASIS)
    print(
        "One constraint layer, all-to-all\n n  stock  no ancilla  one  up to n*n  flags  flags, first layer"
    )
    for n in (3, 4, 5, 8):
        stock = gates(transpile_as_stock(layers(n), basis_gates=BASIS))
        bare, one, many = (
            gates(transpile(layers(n, idle=idle), basis_gates=BASIS)) for idle in (0, 1, n * n)
        )
        first = flagged(n, 1)
        print(f"{n:2} {stock:6} {bare:11} {one:4} {many:10} {flagged(n, 2) - first:6} {first:19}", flush=True)


def compare_model(model: CircuitModel, sizes: tuple[int, ...], seed: int) -> None:
    """The parameterised circuit, in which every coupling is present."""
    print(f"\n{model!r}\ndevice       n  compiler  qubits     CZ  summed error   depth  time/us  fidelity")
    for name in DEVICES:
        target = get_backend(name).target
        ours = generate_qap_pass_manager(target, seed_transpiler=seed)
        sabre = generate_qap_pass_manager(
            target, seed_transpiler=seed, layout_method=None, routing_method=None
        )
        for n in sizes:
            circuit = model.circuit(n).measure_all(inplace=False)
            results = {
                "stock": transpile_as_stock(circuit, target=target, seed=seed),
                "sabre": sabre.run(circuit),
                "ours": ours.run(circuit),
            }
            for compiler, compiled in results.items():
                cost = circuit_metrics(compiled, target)
                print(
                    f"{name:11} {n:2}  {compiler:8} {cost.qubits:7} {cost.two_qubit_gates:6} "
                    f"{cost.two_qubit_error:13.2f} {cost.depth:7} {1e6 * (cost.duration or 0):8.1f} "
                    f"{cost.fidelity:9.2g}",
                    flush=True,
                )


def time_without_swaps(model: CircuitModel, sizes: tuple[int, ...]) -> None:
    """What no router can beat by much: FakeBoston's usual durations, with all qubits coupled."""
    boston = get_backend("fake_boston").target
    for n in sizes:
        target = Target(num_qubits=n * n + 2 * n)
        for name in ("rz", "sx", "x", "cz", "measure"):
            gate = boston.operation_from_name(name)
            usual = InstructionProperties(median(each.duration for each in boston[name].values()))
            sites = permutations(range(target.num_qubits), gate.num_qubits)
            target.add_instruction(gate, dict.fromkeys(sites, usual))
        compiled = generate_qap_pass_manager(target).run(model.circuit(n).measure_all(inplace=False))
        print(f"all coupled {n:2}: {1e6 * (circuit_metrics(compiled, target).duration or 0):.1f} us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["layers", "matching", "paper"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.only in (None, "layers"):
        compare_layers()
    if arguments.only in (None, "matching"):
        compare_model(MatchingQNN(blocks=3), (3, 4, 5), arguments.seed)
        time_without_swaps(MatchingQNN(blocks=3), (3, 4, 5))
    if arguments.only in (None, "paper"):
        compare_model(QapQNN(blocks=6), (3, 4), arguments.seed)


if __name__ == "__main__":
    main()
