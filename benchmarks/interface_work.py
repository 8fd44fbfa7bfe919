"""The work behind the rows of ``interface_cases.py``. Each function prepares, and returns what is timed."""

import itertools
import subprocess
import sys
from contextlib import suppress
from functools import partial

import dimod
import numpy as np
import pygmtools
import torch
from interface_inputs import RNG, layout, problems, tour
from qiskit.circuit.library import qaoa_ansatz
from qiskit.primitives import BitArray
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error

import qiskit_qap as qap
from qiskit_qap import plots, quant
from qiskit_qap.experiments import study, summarise
from qiskit_qap.runtime import get_backend
from qiskit_qap.simulator import Simulator

# Prints a command's peak memory. A direct child would count that of this large process as its own.
LAUNCHER = """
import resource, subprocess, sys
run = subprocess.run(sys.argv[1:], capture_output=True, text=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(run.stderr if run.returncode else 0)
"""
SEEDS = itertools.count()


def warm_up():
    """Load what many rows share."""
    get_backend("fake_boston")
    qap.fit(qap.MatchingQNN(blocks=1), problems(3, 20), steps=1, progress=False)


def command(line):
    program = [sys.executable, "-c", "from qiskit_qap.cli import main; main()", *line.split()]
    return partial(subprocess.check_output, [sys.executable, "-S", "-c", LAUNCHER, *program])


def reading(write, read=qap.read_problem):
    return lambda size: partial(read, write(size))


def search(make_problem, size):
    return partial(qap.solve, make_problem(size), subproblems=2000, seed=0)


def solving(method, make_problem, size):
    return partial(qap.solve, make_problem(size), method=method, seed=0)


def device_search(subproblems):
    options = {"backend": get_backend("trajectory_boston"), "subproblem_size": 4, "shots": 64, "seed": 0}
    return partial(qap.solve, tour(30), subproblems=subproblems, **options)


def many(count, **options):
    return partial(qap.solve_many, problems(4, count), seed=0, **options)


def one_by_one(count):
    return partial(lambda each: [qap.solve(problem, seed=0) for problem in each], problems(4, count))


def studying(count):
    methods = {"circuit": qap.MatchingQNN.pretrained(), "control": "mean-field"}
    return partial(lambda each: summarise(study(each, methods, seeds=2, progress=False)), problems(4, count))


def point_matching(count):
    points = RNG.random((count, 2))
    turned = RNG.permutation(
        points @ [[0.6, 0.8], [-0.8, 0.6]] + RNG.normal(0, 0.05 / count**0.5, points.shape)
    )
    return lambda: qap.solve(qap.QAP.from_points(points, turned), subproblems=1000, seed=0)


def pinned(items):
    return partial(qap.solve, layout(items), fixed={item: item for item in range(5, items)}, seed=0)


def scipy_call(function, items):
    return partial(function, *RNG.random((2, items, items)), options={"rng": np.random.default_rng(0)})


def rosters(fields):
    """Neighbouring fields differ."""
    task = quant.Completion(fields=fields, values=4)
    return quant.QuAnt(task, seed=0), task.examples(
        RNG.integers(1, 4, (300, fields)).cumsum(axis=1) % 4, seed=0
    )


def completing(count):
    model, examples = rosters(20)
    quant.train(model, examples, steps=300, seed=0, progress=False)
    return partial(model.predict, examples.instances[:count], check=False, seed=0)


def marginals(kind, count):
    return partial(qap.MatchingQNN.pretrained().marginals, problems(4, count, kind))


def decoding(shots):
    bits = BitArray.from_bool_array(RNG.random((shots, 25)) < 0.2)
    return partial(qap.MatchingQNN.pretrained().decode, layout(5), bits, seed=0)


def fitting(model, n, batch):
    examples = problems(n, 200)
    return partial(qap.fit, model, examples, steps=40, batch_size=batch, seed=0, progress=False)


def step(connect, batch, model=None, **backend):
    """Forward and backward, on 9 qubits."""
    model = model or qap.QapQNN(blocks=4)
    layer, features = connect(qap.QapNetwork(model, 3, **backend)), model.encode(problems(3, batch))
    return lambda: layer(torch.tensor(features)).square().sum().backward()


def backend_step(make_backend, connect=qap.QapConnector):
    model = qap.MatchingQNN(blocks=1)
    return lambda batch: step(connect, batch, model, backend=make_backend(), shots=256)


def noisy_aer():
    return AerSimulator(noise_model=qap.bit_phase_flip(0.01))


def noisy_gradient(sums, shots):
    model = qap.QapQNN(blocks=6)
    backend = get_backend("trajectory", noise_model=qap.bit_phase_flip(1e-4, at="gates"))
    executor = qap.QapNetwork(model, 4, backend, shots=shots).executor
    return partial(executor.gradient, model.encode(problems(4)), model.weights, np.eye(16)[None, :sums])


def matching_layer(make_layer, batch):
    layer, K = make_layer(), torch.rand(batch, 25, 25, requires_grad=True)
    return lambda: layer(K).square().sum().backward()


def rrwm():
    return partial(pygmtools.rrwm, n1max=5, n2max=5, backend="pytorch")


def qaoa(reps=2):
    operator, _ = layout(3).to_ising()
    return qaoa_ansatz(operator, reps=reps), operator


def sampling(make_sampler, shots):
    sampler, pub = make_sampler(), (qaoa()[0].measure_all(inplace=False), RNG.random(4))
    return lambda: sampler.run([pub], shots=shots).result()


def estimating(make_estimator, rows):
    estimator, pub = make_estimator(), (*qaoa(), RNG.random((rows, 4)))
    return lambda: estimator.run([pub]).result()


def first_estimate(make_estimator, reps):
    pub = (*qaoa(reps), RNG.random(2 * reps))
    return lambda: make_estimator().run([pub]).result()


def estimator_gradient(make_gradient, rows):
    circuit, operator = qaoa(1)
    gradient = make_gradient()
    return lambda: gradient.run([circuit] * rows, [operator] * rows, RNG.random((rows, 2))).result()


def statevector(ours, reps):
    circuit = qaoa(reps)[0].assign_parameters(RNG.random(2 * reps))
    return (lambda: Simulator(circuit).statevector([[]])) if ours else partial(Statevector, circuit)


def shots_on(make_backend, model, n, shots):
    network = qap.QapNetwork(model, n, backend=make_backend(), shots=shots)
    return partial(network.forward, model.encode(problems(n)), model.weights)


def device_shots(name):
    return partial(shots_on, partial(get_backend, name), qap.MatchingQNN(blocks=2), 3)


def dense_shots(name):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.005, 2), "cx")
    return partial(shots_on, partial(get_backend, name, noise_model=noise), qap.QapQNN(blocks=2), 3)


def compiled(blocks=2):
    circuit = qap.MatchingQNN(blocks=blocks).bind(layout(3)).measure_all(inplace=False)
    return qap.generate_qap_pass_manager(get_backend("fake_boston"), optimization_level=1).run(circuit)


def backend_run(shots):
    backend, circuit = get_backend("trajectory_boston"), compiled()
    return lambda: backend.run(circuit, shots=shots).result().get_counts()


def routing(blocks, **options):
    backend, circuit = get_backend("fake_boston"), qap.MatchingQNN(blocks=blocks).circuit(3)
    # Each seed has its own route, so none comes from a cache.
    return lambda: qap.generate_qap_pass_manager(backend, seed_transpiler=next(SEEDS), **options).run(circuit)


def converting(convert, couplings):
    return partial(convert, layout(round(couplings**0.25)))


def plotting(make_problem, size):
    problem = make_problem(size)
    return lambda: plots.save_figure(plots.plot_solution(problem, RNG.permutation(problem.size)), "plot.png")


def quant_training(task, steps):
    return partial(quant.train, quant.QuAnt(task, seed=0), task.generate(1000, seed=0), steps=steps, seed=0)


def quant_predicting(task, count, **options):
    return partial(quant.QuAnt(task, seed=0).predict, task.generate(count, seed=0).instances, **options)


def quant_aligning(task, count):
    """With the check of each answer, which may refuse some after this short training."""
    model, pairs = quant.QuAnt(task, seed=0), task.generate(count, seed=1).instances
    quant.train(model, task.generate(1000, seed=0), steps=300, seed=0)

    def run():
        with suppress(quant.AnswerRefused):
            model.predict(pairs)

    return run


def classical_aligning(task, count):
    return partial(task.classical, task.generate(count, seed=1).instances)


def qubo_layer(batch):
    layer, entries = quant.QuboLayer(8), torch.randn(batch, 64, requires_grad=True)
    return lambda: layer(entries).square().sum().backward()


def exact_qubos(bits, count):
    return partial(quant.exhaustive_search, RNG.normal(size=(count, bits, bits)))


def ocean_qubos(bits, count):
    models = [dimod.BQM(qubo, "BINARY") for qubo in RNG.normal(size=(count, bits, bits))]
    return lambda: [dimod.ExactSolver().sample(model).first for model in models]
