"""Layered circuits of any gates, which the full basis sorts into layers, passes and sweeps."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector, library
from qiskit.quantum_info import SparseObservable, SparsePauliOp, Statevector, random_pauli_list

from qiskit_qap.simulator import Simulator
from qiskit_qap.simulator.exact.grouping import groups
from qiskit_qap.simulator.exact.layering import Gate
from tests.simulator.circuits import random_values
from tests.simulator.test_simulator import shrink_caches

REAL = ["ry", "ry", "h", "cz", "cx", "cx"]
OTHERS = [
    "rx",
    "rz",
    "p",
    "x",
    "s",
    "sx",
    "rxx",
    "ryy",
    "rzz",
    "rzx",
    "crx",
    "cry",
    "cp",
    "swap",
    "ecr",
    "ccx",
    "xx_plus_yy",
    "parity",
]


def layered(width, seed):
    """Real layers, then any. A layer's gates follow a chain, a ring or chance, and may share an angle."""
    rng, circuit, angles = np.random.default_rng(seed), QuantumCircuit(width), iter(ParameterVector("t", 999))
    circuit.x(rng.permutation(width)[:3].tolist())
    circuit.ry(0.8, circuit.qubits)
    for name in [*rng.permutation(REAL), *rng.choice(OTHERS, 9 * (seed % 4 > 0)), "ry"]:
        gate = library.get_standard_gate_name_mapping()["cp" if name == "parity" else name]
        order, step = (
            (rng.permutation(width), rng.integers(1, 3)) if rng.random() < 0.4 else (range(width), 1)
        )
        shared = rng.random() < 0.4 and next(angles)
        for first in range(0, width - rng.integers(2), step):
            qubits = [int(order[(first + k) % width]) for k in range(gate.num_qubits)]
            params = [shared or next(angles) for _ in gate.params]
            if name == "parity":
                circuit.cx(*qubits), circuit.rz(*params, qubits[1]), circuit.cx(*qubits)
            else:
                circuit.append(gate.base_class(*params), qubits)
    return circuit


def observables(width, seed):
    rng = np.random.default_rng(seed)
    chain = SparsePauliOp.from_sparse_list(
        [("ZZ", [q, q + 1], rng.normal()) for q in range(width - 1)], width
    )
    paulis = SparsePauliOp(random_pauli_list(width, 12, seed=seed, phase=False), rng.normal(size=12))
    local = SparsePauliOp.from_sparse_list(
        [(p, [q], rng.normal()) for q in range(width) for p in "XY"], width
    )
    return [chain + paulis + local, local, SparseObservable("1" * width)][: 2 + seed % 2]


@pytest.mark.parametrize("width", [5, 9, 11, 13])
@pytest.mark.parametrize("seed", range(8))
def test_a_layered_circuit_has_the_state_of_statevector_and_the_gradient_of_differences(
    monkeypatch, width, seed
):
    if seed % 3:
        shrink_caches(monkeypatch)
    circuit, measured = layered(width, seed + 8 * width), observables(width, seed)
    values, simulator = random_values(circuit, 2, seed), Simulator(circuit, precision="double", threads=2)
    state = Statevector(circuit.assign_parameters(values[1]))
    np.testing.assert_allclose(simulator.statevector(values)[1], state.data, atol=1e-11)
    expected = [state.expectation_value(each).real for each in measured[:2]]
    np.testing.assert_allclose(simulator.expectations(values, measured)[1, :2], expected, atol=1e-11)

    directions, upstream = random_values(circuit, 3, seed + 1), np.tile([1, -0.7, 2][: len(measured)], (2, 1))
    ahead, behind = (simulator.expectations(values[1] + by * directions, measured) for by in (1e-6, -1e-6))
    gradient = simulator.gradient(values, upstream, observables=measured)[1]
    np.testing.assert_allclose(directions @ gradient, (ahead - behind) @ upstream[1] / 2e-6, atol=1e-6)
    start = len(gradient) // 2
    single = Simulator(circuit).gradient(values, upstream, observables=measured, start=start)
    np.testing.assert_allclose(single[1], gradient[start:], atol=1e-4)


@pytest.mark.parametrize("width", [4, 11])
@pytest.mark.parametrize("seed", range(4))
def test_a_long_run_of_flips_and_swaps_gives_the_state_of_statevector(width, seed):
    rng, circuit = np.random.default_rng(seed), library.efficient_su2(width, reps=1, entanglement="full")
    for _ in range(120):
        a, b, c = rng.permutation(width)[:3].tolist()
        if (chance := rng.random() * seed) < 1.9:
            circuit.cx(a, b)
        elif chance < 2.5:
            circuit.swap(a, b)
        else:
            circuit.ccx(a, b, c, ctrl_state=int(rng.integers(4)))
    values = random_values(circuit, 1, seed)
    expected = Statevector(circuit.assign_parameters(values[0])).data
    np.testing.assert_allclose(
        Simulator(circuit, precision="double").statevector(values)[0], expected, atol=1e-11
    )


@pytest.mark.parametrize(
    ("circuit", "passes"),
    [
        (library.efficient_su2(16, reps=4, entanglement="full"), 95),
        (library.n_local(16, ["rx", "ry"], "cx", "pairwise", reps=2), 70),
        (library.n_local(16, "ry", "swap", "linear", reps=2), 45),
        (library.zz_feature_map(16, 1, "linear"), 9),
    ],
)
def test_a_layer_takes_few_passes(circuit, passes):
    assert len(Simulator(circuit)._basis.passes.records) <= passes


def test_a_gate_joins_an_earlier_group_only_past_gates_that_commute_with_it():
    first, control, free, blocked = Gate(0, 1), Gate(1, 2, reads=4), Gate(0, 8, reads=4), Gate(0, 4)
    found = groups([first, control, free, blocked], key=lambda gate: gate.kind)
    assert list(found) == [[first, free], [control], [blocked]]
