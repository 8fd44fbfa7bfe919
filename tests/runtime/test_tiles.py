import json
from itertools import combinations

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap, generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_aer.library import SaveProbabilities
from qiskit_ibm_runtime.fake_provider import FakeKolkataV2
from qiskit_ibm_runtime.utils import validate_isa_circuits

from qiskit_qap import CircuitModel, CompactQNN, MatchingQNN, QapLayer, fit
from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime import Executor, TrajectoryBackend, get_backend
from qiskit_qap.runtime.aer.aer_driver import AerDriver
from qiskit_qap.runtime.ibm.ibm_driver import IBMDriver
from qiskit_qap.runtime.tiling import Shots, Tiling
from tests.runtime import circuits
from tests.runtime.stand_in import Client, connect


def line(qubits=14, misread=(), cx_error=0.004):
    """A row of qubits whose gates get worse from left to right."""
    device = GenericBackendV2(
        qubits, ["rz", "sx", "x", "cx"], coupling_map=CouplingMap.from_line(qubits), seed=0
    )
    for (qubit,), measure in device.target["measure"].items():
        measure.error = dict(misread).get(qubit, 0.001 * qubit)
    for pair, gate in device.target["cx"].items():
        gate.error = cx_error * (1 + min(pair) / 2)
    return device


def chain():
    x, w = ParameterVector("x", 4), ParameterVector("w", 2)
    circuit = QuantumCircuit(4)
    for qubit in range(4):
        circuit.ry(x[qubit] + w[0], qubit)
    circuit.cx(range(3), range(1, 4))
    circuit.rx(w[1] * x[0], range(4))
    return Ansatz(circuit, tuple(x), tuple(w), circuits.EveryOutcome(2))


def marginals_by_tile(executor, backend, row, *, misread=True):
    """``[tile, vertex]``, from Aer's density matrix of each tile of the bound, full-width circuit."""
    count = len(executor.tiles)
    wide = executor.tiled_circuit(np.tile(row[:4], (count, 1)), row[4:])
    aer, found = AerSimulator(noise_model=backend.noise_model(), method="density_matrix"), []
    for qubits in wide.metadata["tiles"]:
        alone, read = QuantumCircuit(*wide.qregs), {}
        for gate in (gate for gate in wide.data if wide.find_bit(gate.qubits[0]).index in qubits):
            if gate.name == "measure":
                read[wide.find_bit(gate.clbits[0]).index] = wide.find_bit(gate.qubits[0]).index
            else:
                alone.append(gate)
        alone.append(SaveProbabilities(4), measured := [read[bit] for bit in sorted(read)])
        ones = aer.run(alone).result().data()["probabilities"] @ circuits.all_outcomes(2)
        errors = misread * np.array([backend.target["measure"][qubit,].error for qubit in measured])
        found.append(errors + (1 - 2 * errors) * ones)
    return np.array(found)


@pytest.fixture(scope="module")
def uneven():
    """Three tiles whose noise differs widely."""
    errors = dict.fromkeys(range(5, 9), 0.1) | dict.fromkeys(range(9, 14), 0.3)
    return TrajectoryBackend(line(misread=errors, cx_error=0.02), idle=False)


ON_THREE = {"tiles": 3, "initial_layout": range(4), "seed": 0}
ROW = np.array([0.9, 0.1, -0.4, 0.3, 0.2, 0.7])


@pytest.mark.parametrize("even", [False, True])
def test_every_row_gets_its_own_shots_and_each_only_once(even):
    rng = np.random.default_rng(0)
    for rows, shots, tiles in rng.integers(1, (30, 70, 8), (300, 3)).tolist():
        tiling = Tiling.plan(rows, shots, tuple((t,) for t in range(tiles)), even=even, repetitions=None)
        count = len(tiling.qubits)
        # Each tile reports the row that it ran, its own number, and a serial number.
        sent = np.empty((tiling.circuits, tiling.repetitions, count, 3), int)
        sent[..., 0] = np.array([*map(tiling.rows_on, range(count))]).T[:, None]
        sent[..., 1], sent[..., 2] = np.arange(count), np.arange(sent[..., 0].size).reshape(sent.shape[:3])
        taken = tiling.unpack(sent.reshape(*sent.shape[:2], -1))
        assert (taken.bits[..., 0] == np.arange(rows)[:, None]).all()
        assert (taken.bits[..., 1] == taken.tiles).all()
        assert len(np.unique(taken.bits[..., 2])) == rows * shots
        ways = rows * -(-shots // tiles), -(-rows // tiles) * shots
        assert tiling.circuits * tiling.repetitions <= (ways[0] if even else 1.02 * min(ways))
        if even:
            assert all(np.bincount(row).tolist() == tiling.shots_by_tile for row in taken.tiles)


def test_shots_from_two_calibrations_keep_their_own_qubits():
    bits, tiles = np.zeros((1, 2, 1), bool), np.array([[0, 1]])
    joined = Shots.join([Shots(bits, tiles, ((3,), (5,))), Shots(bits, tiles, ((5,), (7,)))], axis=0)
    assert np.array(joined.qubits)[joined.tiles, 0].tolist() == [[3, 5], [5, 7]]


@pytest.mark.parametrize("gap", [1, 2])
def test_tiles_keep_their_gap_and_are_in_the_devices_instruction_set(gap):
    device, model = get_backend("fake_kolkata"), MatchingQNN(blocks=1)
    executor = model.on(device, tile_gap=gap, flags=False, optimization_level=1).executor(2)
    patches = [*map(active_qubits, executor.tiles)]
    assert len(patches) > 1
    for one, other in combinations(patches, 2):
        assert device.coupling_map.distance_matrix[np.ix_(one, other)].min() > gap
    wide = executor.tiled_circuit(
        model.encode(random_problems("lawler", 2, len(patches), seed=0)), model.weights
    )
    validate_isa_circuits([wide], device.target)
    assert active_qubits(wide) == sorted(np.concatenate(patches)) and wide.num_clbits == 4 * len(patches)


def test_each_tile_gives_the_distribution_that_it_gives_alone(uneven):
    executor, shots = Executor(chain(), uneven, **ON_THREE), 20_000
    expected = marginals_by_tile(executor, uneven, ROW)
    assert np.ptp(expected, axis=0).max() > 0.1
    taken = executor.sample_tiles(ROW[None, :4], ROW[4:], shots=3 * shots)
    wide = executor.tiled_circuit(np.tile(ROW[:4], (3, 1)), ROW[4:])
    memory = uneven.run(wide, shots=shots, seed_simulator=0).result().get_memory()
    together = (np.array([*map(list, memory)])[:, ::-1] == "1").mean(axis=0).reshape(3, 4)
    assert circuits.within_shot_error(together, expected, shots)
    for tile in range(3):
        assert circuits.within_shot_error(taken.bits[taken.tiles == tile].mean(axis=0), expected[tile], shots)


@pytest.mark.parametrize("correct", [False, True])
@pytest.mark.parametrize("gradient", ["adjoint", "shift", "central"])
def test_outputs_and_gradients_are_those_of_the_mean_over_the_tiles(uneven, gradient, correct):
    step = 0.15 if gradient == "central" else None
    options = {"shots": 150_000, "gradient": gradient, "step": step, "correct_readout": correct}
    executor = circuits.OnRows(chain(), uneven, **ON_THREE, **options)

    def exact(row):
        return marginals_by_tile(executor, uneven, row, misread=not correct).mean(axis=0)

    np.testing.assert_allclose(executor.outputs(ROW[None])[0], exact(ROW), atol=0.01)
    expected = [(exact(ROW + move) - exact(ROW - move)) / 2e-4 for move in 1e-4 * np.eye(6)[4:]]
    np.testing.assert_allclose(executor.jacobian(ROW[None])[0].T, expected, atol=0.03 if step else 0.012)


def chain_model():
    """The chain as a model, whose features are K's diagonal."""

    def build(n, x, w):
        ansatz = chain()
        return ansatz.circuit.assign_parameters(dict(zip(ansatz.parameters, [*x, *w], strict=True)))

    return CircuitModel(build, lambda problems: problems.K.diagonal(axis1=1, axis2=2), ROW[4:], size=2)


def value_and_gradient(function, row):
    steps = 1e-4 * np.eye(len(row))
    return function(row), np.array([function(row + step) - function(row - step) for step in steps]) / 2e-4


def test_a_layer_and_its_gradients_are_those_of_the_mean_over_the_tiles(uneven):
    tiled, row = Executor(chain(), uneven, **ON_THREE), np.array([0.5, 2.0, 0.4, 1.9, *ROW[4:]])

    def entry(row, tiles=slice(None)):
        """Sinkhorn's limit for a matrix of two by two."""
        a, b, c, d = np.sqrt(marginals_by_tile(tiled, uneven, row)[tiles].mean(axis=0))
        return a * d / (a * d + b * c)

    value, expected = value_and_gradient(entry, row)
    assert abs(entry(row, slice(1)) - value) > 0.02 and abs(expected).max() > 0.1
    for gradient in ("adjoint", "shift"):
        layer = QapLayer(chain_model(), uneven, shots=150_000, gradient=gradient, **ON_THREE)
        K = torch.diag_embed(torch.tensor(np.array([ROW[:4], row[:4]]))).requires_grad_()
        found = layer(K)[1, 0, 0]
        found.backward()
        assert found.item() == pytest.approx(value, abs=0.003) and not K.grad[0].any()
        np.testing.assert_allclose([*K.grad[1].diagonal(), *layer.weight.grad], expected, atol=0.005)


def test_a_step_of_fit_descends_the_loss_of_the_mean_over_the_tiles(uneven):
    problems, tiled = random_problems("lawler", 2, 1, seed=0), Executor(chain(), uneven, **ON_THREE)

    def loss(marginals, _=None):
        return (marginals @ torch.arange(4.0).double()).square().mean()

    def exact(weights, tiles=slice(None)):
        rows = (np.append(features, weights) for features in chain_model().encode(problems))
        marginals = np.array([marginals_by_tile(tiled, uneven, row)[tiles].mean(axis=0) for row in rows])
        return loss(torch.tensor(marginals)).item()

    value, expected = value_and_gradient(exact, ROW[4:])
    assert exact(ROW[4:], slice(1)) != pytest.approx(value, rel=0.1)
    options = {"validation": 0, "steps": 1, "optimizer": torch.optim.SGD, "learning_rate": 1, **ON_THREE}
    options |= {"backend": uneven, "loss": loss, "output": "marginals", "shots": 150_000}
    for gradient in ("adjoint", "shift"):
        result = fit(chain_model(), problems, gradient=gradient, **options)
        assert result.steps[0].loss == pytest.approx(value, rel=0.01)
        np.testing.assert_allclose(ROW[4:] - result.weights, expected, atol=0.03 * abs(expected).max())


@pytest.mark.parametrize("ansatz", [chain(), circuits.matching_ansatz(2)], ids=["plain gates", "layers"])
def test_tiles_are_the_same_in_threads_and_one_by_one(ansatz):
    backend = TrajectoryBackend(line(28, cx_error=1e-4))
    together, singly = (Executor(ansatz, backend, threads=threads) for threads in (3, 1))
    singly.usage(2, 1000)
    assert len(together.tiles) > 2
    for one, other in zip(together.tiles, singly.tiles, strict=True):
        assert str(one.data) == str(other.data)


@pytest.mark.parametrize("kind", ["trajectories", "aer", "any provider"])
def test_tiles_take_different_problems_and_return_them_in_order(kind):
    device = line(9, misread=dict.fromkeys(range(9), 0.0), cx_error=0.0)
    backend = {"trajectories": TrajectoryBackend, "aer": AerSimulator.from_backend}.get(kind, lambda d: d)(
        device
    )
    ones = circuits.all_outcomes(2)[[1, 2, 4, 8, 7]]
    taken = Executor(chain(), backend, tiles=2, initial_layout=range(4), seed=0).sample_tiles(
        np.pi * np.vstack([ones, ones]), [0, 0], shots=15
    )
    assert (np.arange(10) % 2 == taken.tiles.T).all()
    assert (taken.bits.mean(axis=1).round() == np.tile(ones.cumsum(axis=1) % 2, (2, 1))).all()


def test_a_request_takes_only_the_tiles_that_shorten_it():
    backend, problems = get_backend("trajectory_kolkata"), random_problems("lawler", 2, 30, seed=0)
    backend.default_rep_delay = 250e-6
    auto, one = (MatchingQNN(blocks=1).on(backend, flags=False, tiles=tiles) for tiles in ("auto", 1))
    assert len(auto.propose(problems[0], shots=1024).tile_qubits) == 1
    assert len(auto.propose(problems[:2], shots=1024).tile_qubits) == 2
    many = auto.propose(problems, shots=1024)
    assert many.tiles.shape == many.kept.shape and many.tiles.max() + 1 == len(auto.executor(2).tiles) > 2
    assert many.qpu_seconds < 0.6 * one.propose(problems, shots=1024).qpu_seconds


def test_a_poor_patch_is_left_out_unless_it_is_asked_for():
    backend = TrajectoryBackend(line(9, misread=dict.fromkeys(range(5, 9), 0.4)))
    assert [*map(active_qubits, Executor(chain(), backend).tiles)] == [[0, 1, 2, 3]]
    assert len(Executor(chain(), backend, tiles=2).tiles) == 2
    with pytest.raises(ValueError, match="tiles is 3, but the device holds only 2"):
        Executor(chain(), backend, tiles=3)


def test_a_layout_or_a_pass_manager_of_the_user_is_the_only_tile():
    backend = TrajectoryBackend(line())
    manager = generate_preset_pass_manager(1, backend, initial_layout=[2, 3, 4, 5])
    for own in ({"initial_layout": [2, 3, 4, 5]}, {"pass_manager": manager}):
        assert [*map(active_qubits, Executor(chain(), backend, **own).tiles)] == [[2, 3, 4, 5]]
    first, second = Executor(chain(), backend, initial_layout=[2, 3, 4, 5], tiles=2).tiles
    assert active_qubits(first) == [2, 3, 4, 5] and min(active_qubits(second)) > 6
    with pytest.raises(ValueError, match="cannot be given more tiles"):
        Executor(chain(), backend, pass_manager=manager, tiles=2)


@pytest.mark.parametrize("option", [{"tiles": 0}, {"tiles": "all"}, {"tiles": 2.5}, {"tile_gap": -1}])
def test_a_bad_option_is_refused(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        Executor(chain(), **option)


def test_a_proposal_says_whether_its_flags_agree():
    model, problems = CompactQNN.pretrained(), random_problems("lawler", 3, 4, seed=0)
    device = get_backend("fake_guadalupe")
    noisy, ideal = (
        model.on(TrajectoryBackend(device, scale=scale)).propose(problems, shots=100, seed=0)
        for scale in (1, 0)
    )
    grid = noisy.bits[..., :4].reshape(4, 100, 2, 2)
    parities = np.dstack([grid.sum(axis=2), grid.sum(axis=3)]) % 2
    assert (noisy.flags_agree == (parities == noisy.bits[..., 4:]).all(axis=2)).all()
    assert ideal.flags_agree.all() and not noisy.flags_agree.all() and noisy.kept.all()
    assert model.propose(problems, shots=1).flags_agree is None


def test_correct_readout_makes_compact_qnn_distrust_each_tiles_bad_qubits():
    model, problems = CompactQNN(blocks=1), random_problems("lawler", 3, 8, seed=0)
    # Every shot is the warm start, so any other answer is an error.
    model.weights = np.zeros_like(model.weights)
    model.weights[[3, 12]] = np.pi
    device = line(17, misread={q: 0.45 * (q % 8 < 4) for q in range(17)}, cx_error=1e-5)
    right = model.propose(problems, shots=1).assignments
    wrong = []
    for correct in (False, True):
        proposer = model.on(
            TrajectoryBackend(device, idle=False), tiles=2, initial_layout=range(4), correct_readout=correct
        )
        wrong.append((proposer.propose(problems, shots=500, seed=0).assignments != right).any(axis=2).mean())
    assert wrong[1] < 0.8 * wrong[0]


def test_aer_evolves_one_density_matrix_for_each_problem(monkeypatch):
    rows, sample = [], AerDriver.sample
    monkeypatch.setattr(
        AerDriver, "sample", lambda self, runs, *rest: rows.append(len(runs)) or sample(self, runs, *rest)
    )
    executor = Executor(chain(), AerSimulator.from_backend(line(9)), shots=4096, seed=0)
    assert len(executor.sample_tiles(np.ones((4, 4)), [0, 0], shots=1024).qubits) == 1
    assert len(executor.sample_tiles(np.ones((6, 4)), [0, 0], shots=4096).qubits) == 2
    executor.outputs(np.ones((6, 4)), [0, 0])
    assert rows == [4, 3, 3, 6]


def test_no_readout_error_is_corrected_on_a_device_whose_noise_is_switched_off():
    backend = AerSimulator.from_backend(line(9, misread=dict.fromkeys(range(9), 0.2)), noise_model=None)
    outputs = Executor(chain(), backend, shots=10, correct_readout=True).outputs(np.zeros((1, 4)), [0, 0])
    assert not outputs.any()


def on_ibm(client, tmp_path, **tiles):
    """The outputs of a request that takes three tiles, and what ran it."""
    options = {"shots": 2500, "seed": 0, "correct_readout": True, "job_record": tmp_path / "record"}
    executor = circuits.OnRows(chain(), connect(client), **options, **tiles)
    return executor.outputs(circuits.random_values(chain(), rows=3)), executor


def test_a_tiled_job_is_read_by_its_own_tiles_after_a_new_calibration(tmp_path):
    client = Client(tmp_path / "service", ["interrupted"], device=FakeKolkataV2)
    with pytest.raises(KeyboardInterrupt):
        on_ibm(client, tmp_path)
    (sent,) = client.program(client.jobs[0]).items
    assert sent.circuit.num_clbits == 3 * 4
    drifted = Client(client.folder, device=FakeKolkataV2, avoid_qubits=range(12))
    outputs, executor = on_ibm(drifted, tmp_path)
    assert len(drifted.jobs) == 1 and len(executor.tiles) < 3
    expected = circuits.marginals(chain(), circuits.random_values(chain(), rows=3))
    np.testing.assert_allclose(outputs, expected, atol=0.08)


def test_a_record_from_before_tiles_serves_a_request_that_would_now_take_several(tmp_path, monkeypatch):
    client = Client(tmp_path / "service", device=FakeKolkataV2)
    with monkeypatch.context() as before:
        before.setattr(IBMDriver, "fills_chip", False)
        first, _ = on_ibm(client, tmp_path)
    again, executor = on_ibm(client, tmp_path)
    assert len(client.jobs) == 1 and len(executor.tiles) > 1 and (first == again).all()


def test_a_record_from_before_tiles_serves_a_request_for_one_tile(tmp_path):
    client = Client(tmp_path / "service")
    first, _ = on_ibm(client, tmp_path, tiles=1)
    (path,) = tmp_path.glob("record/*/jobs.json")
    record = json.loads(path.read_text()) | {"version": 2, "settings": {}}
    del record["attempts"][0]["tiling"]
    path.write_text(json.dumps(record))
    assert (on_ibm(client, tmp_path, tiles=1)[0] == first).all() and len(client.jobs) == 1
