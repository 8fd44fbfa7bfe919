"""A checkpoint serves the run that wrote it, however that is spelt, and no other."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, coherent_unitary_error, kraus_error
from torch.optim import SGD, lr_scheduler

from qiskit_qap import CircuitModel, MatchingQNN, bit_phase_flip, fit
from qiskit_qap.learning import label_free_loss
from qiskit_qap.problems import random_problems
from qiskit_qap.quant import GraphMatching, QuAnt, train
from qiskit_qap.runtime import TrajectoryBackend, get_backend
from tests.runtime.stand_in import Client, connect

pytestmark = pytest.mark.filterwarnings("ignore:The gradient is approximate")

PROBLEMS = random_problems("lawler", 2, 8, seed=0)
GLOBALS = {"rate": 0.01}


def run(path, model=None, problems=PROBLEMS, **options):
    settings = {"steps": 4, "batch_size": 3, "seed": 0, "progress": False, "checkpoint": path}
    return fit(model or MatchingQNN(blocks=1), problems, **settings | options)


def own_model(turn=1.0, scale=1.0, extra_gates=0):
    def build(n, x, w):
        circuit, part = QuantumCircuit(n * n), QuantumCircuit(1)
        part.sx(0)
        for vertex in range(n * n):
            circuit.ry(w[0] + turn * w[1] * x[vertex], vertex)
        # Qiskit gives this gate a new name each time.
        circuit.append(part.to_gate(), [0])
        circuit.x([1] * 2 * extra_gates + [2])
        return circuit

    return CircuitModel(build, lambda problems: scale * problems.K.diagonal(axis1=1, axis2=2), [1.0, 0.0])


def aer(error, instruction="measure"):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(error, instruction)
    return AerSimulator(noise_model=noise)


def sharpened(sharpness):
    return partial(label_free_loss, sharpness=sharpness)


def turned(angle):
    return aer(coherent_unitary_error(np.diag([1, np.exp(1j * angle)])), "sx")


NOISY = AerSimulator(noise_model=bit_phase_flip(0.01, at="gates"))
# What the refusal names, the arguments for a value, and two values.
CHANGES = [
    ("loss", lambda sign: {"loss": lambda p, scores: sign * (p * scores).sum(dim=1).mean()}, 1, -1),
    ("loss", lambda sharpness: {"loss": sharpened(sharpness)}, 4, 4.01),
    ("loss", lambda detach: {"loss": lambda p, _: (p * (p.detach() if detach else p)).sum()}, False, True),
    ("optimizer, learning_rate", lambda rate: {"optimizer": lambda w: SGD(w, lr=rate)}, 1e-7, 2e-7),
    ("optimizer", lambda eps: {"optimizer": partial(torch.optim.Adam, eps=eps)}, 1e-8, 1e-9),
    ("optimizer", lambda kind: {"optimizer": kind}, torch.optim.Adam, torch.optim.RAdam),
    ("scheduler", lambda at: {"scheduler": lambda made: lr_scheduler.MultiStepLR(made, [at])}, 2, 3),
    ("scheduler", lambda n: {"scheduler": partial(lr_scheduler.ReduceLROnPlateau, patience=n)}, 10, 20),
    ("noise", lambda rate: {"backend": aer(amplitude_damping_error(rate))}, 0.01, 0.4),
    ("noise", lambda angle: {"backend": turned(angle), "gradient": "central"}, 0.1, -0.1),
    ("noise", lambda rate: {"backend": TrajectoryBackend(bit_phase_flip(rate, at="gates"))}, 1e-5, 2e-5),
    (
        "noise",
        lambda idle: {"backend": TrajectoryBackend(get_backend("fake_manila"), idle=idle)},
        True,
        False,
    ),
    ("circuit", lambda turn: {"model": own_model(turn=turn)}, 1.0, 1.01),
    ("circuit", lambda count: {"model": own_model(extra_gates=count), "backend": NOISY}, 0, 1),
    ("encoded features", lambda scale: {"model": own_model(scale=scale)}, 1e-6, 2e-6),
    ("problems", lambda last: {"labels": [[0, 1]] * 7 + [last]}, [0, 1], [1, 0]),
    ("step", lambda step: {"gradient": "central", "step": step}, 0.01, 0.02),
    ("tiles", lambda tiles: {"tiles": tiles}, 1, "auto"),
    ("seed", lambda seed: {"seed": seed}, 0, 1),
]


@pytest.mark.parametrize(("part", "arguments", "first", "second"), CHANGES, ids=[each[0] for each in CHANGES])
def test_a_changed_part_is_named_and_the_checkpoint_is_kept(tmp_path, part, arguments, first, second):
    path = tmp_path / "run"
    result, stored = run(path, **arguments(first)), path.read_bytes()
    with pytest.raises(ValueError, match=rf"differs in: {part}\."):
        run(path, **arguments(second))
    assert path.read_bytes() == stored
    assert run(path, **arguments(first), callback=pytest.fail).history == result.history


def test_a_rate_in_a_global_variable_counts(tmp_path, monkeypatch):
    def sgd(parameters):
        return SGD(parameters, lr=GLOBALS["rate"])

    run(tmp_path / "run", optimizer=sgd)
    monkeypatch.setitem(GLOBALS, "rate", 0.5)
    with pytest.raises(ValueError, match="learning_rate"):
        run(tmp_path / "run", optimizer=sgd)


def test_another_spelling_of_the_same_run_resumes(tmp_path):
    def renamed(probabilities, scores):
        scores += 0
        probabilities *= 1
        return label_free_loss(probabilities, scores) * (1 + 1e-9)

    damping = amplitude_damping_error(0.1)
    a, b = damping.circuits[0].data[0].operation.params
    mixed = kraus_error([(a + b) / np.sqrt(2), 1j * (a - b) / np.sqrt(2)])
    first = run(tmp_path / "run", backend=aer(damping))
    spelling = {"loss": renamed, "optimizer": lambda weights: torch.optim.Adam(weights, 0.04), "threads": 1}
    spelling["scheduler"] = partial(lr_scheduler.CosineAnnealingLR, T_max=4)
    assert (
        run(tmp_path / "run", backend=aer(mixed), **spelling, callback=pytest.fail).history == first.history
    )


def test_a_checkpoint_does_not_disturb_a_loss_that_draws_random_numbers(tmp_path):
    def history(path):
        torch.manual_seed(1)
        return run(path, loss=lambda p, scores: -(p * (scores + torch.rand_like(scores))).sum()).history

    assert history(None) == history(tmp_path / "run") == history(tmp_path / "run")


def test_the_comparison_sends_no_job_and_survives_a_new_calibration(tmp_path):
    clients = Client(tmp_path / "plain"), Client(tmp_path / "service")
    for client, path in zip(clients, (None, tmp_path / "run"), strict=True):
        run(path, backend=connect(client), steps=1, shots=10, job_record=client.folder / "record")
    recalibrated = connect(Client(tmp_path / "service", avoid_qubits=[1]))
    again = {"backend": recalibrated, "steps": 1, "shots": 10, "job_record": tmp_path / "none"}
    run(tmp_path / "run", **again, qpu_seconds=0, callback=pytest.fail)
    with pytest.raises(ValueError, match="differs in: dynamical_decoupling"):
        run(tmp_path / "run", **again, dynamical_decoupling="XY4")
    assert [len(client.jobs) for client in clients] == [3, 3]


def test_fit_and_quant_refuse_each_others_checkpoints(tmp_path):
    def train_quant(path):
        train(QuAnt(GraphMatching(3), seed=0), GraphMatching(3).generate(4, seed=0), steps=1, checkpoint=path)

    run(tmp_path / "fit")
    train_quant(tmp_path / "quant")
    for other, name in ((train_quant, "fit"), (run, "quant")):
        with pytest.raises(ValueError, match="another run"):
            other(tmp_path / name)
    assert json.loads((tmp_path / "fit").read_text())["version"] == 3
