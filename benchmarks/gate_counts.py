"""Two-qubit gates and durations of compiled layers and models, beside stock Qiskit and Sabre."""

from itertools import permutations, product
from statistics import median

from measuring import show_row
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.transpiler import InstructionProperties, Target

from qiskit_qap import MatchingQNN, QapQNN, generate_qap_pass_manager
from qiskit_qap.circuits import ConstraintGate
from qiskit_qap.runtime import get_backend
from transpile_passes.metrics import circuit_metrics
from transpile_passes.stock import transpile_as_stock

BASIS = {"basis_gates": ["u", "cx"]}


def layers(n, count=1, idle=0):
    circuit = QuantumCircuit(n * n + idle)
    for index in range(count):
        circuit.append(ConstraintGate(n, Parameter(f"beta{index}")), range(n * n))
    return circuit


def compare_layers():
    """One constraint layer, with all qubits coupled."""
    show_row("n", "Stock", "No idle qubit", "One", "n²", "Flags", "Flags, first layer", heading=True)
    for n in (3, 4, 5, 8):
        compiled = [
            transpile_as_stock(layers(n), **BASIS),
            *(transpile(layers(n, idle=idle), **BASIS) for idle in (0, 1, n * n)),
            *generate_qap_pass_manager(**BASIS).run(
                [layers(n, k).measure_all(inplace=False) for k in (1, 2)]
            ),
        ]
        *plain, first, both = (circuit.count_ops()["cx"] for circuit in compiled)
        show_row(n, *plain, both - first, first)


def compare_model(model, sizes):
    """The parameterised circuit, in which every coupling is present."""
    show_row(model, "n", "Compiler", "CZ gates", "Duration in µs", "Estimated fidelity", heading=True)
    for name, n in product(("fake_boston", "fake_miami"), sizes):
        target, circuit = get_backend(name).target, model.circuit(n).measure_all(inplace=False)
        for compiler, compiled in {
            "Stock Qiskit": transpile_as_stock(circuit, target=target),
            "Sabre": generate_qap_pass_manager(target, layout_method=None, routing_method=None).run(circuit),
            "qiskit-qap": generate_qap_pass_manager(target).run(circuit),
        }.items():
            cost = circuit_metrics(compiled, target)
            show_row(
                name, n, compiler, cost.two_qubit_gates, f"{1e6 * cost.duration:.1f}", f"{cost.fidelity:.2g}"
            )


def time_without_swaps(model, sizes):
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
        print(f"All coupled, n = {n}: {1e6 * circuit_metrics(compiled, target).duration:.1f} µs")


if __name__ == "__main__":
    compare_layers()
    compare_model(MatchingQNN(blocks=3), (3, 4, 5))
    time_without_swaps(MatchingQNN(blocks=3), (3, 4, 5))
    compare_model(QapQNN(blocks=6), (3, 4))
