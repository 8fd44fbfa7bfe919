"""CompactQNN under a device's noise, beside the controls without a circuit. Every shot counts.

"In 16" is the chance that 16 shots hold an optimum, in the mean over problems. A table takes a few minutes.
"""

import argparse
from functools import cache

import numpy as np
from scipy.special import comb

from qiskit_qap import CompactQNN, MatchingQNN, fit, load_model
from qiskit_qap.problems import brute_force, random_problems, stack
from qiskit_qap.runtime import TrajectoryBackend, get_backend
from qiskit_qap.solvers import NoisyHungarian, UniformShots
from transpile_passes.metrics import circuit_metrics

MIXED = ("tsp", "flow-distance", "lawler")
OTHER_FAMILIES = ("matching", "asymmetric-tsp", "sparse-flow")
TEMPERATURES = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6)
PROBLEMS, SHOTS = 600, 128
# Nothing was chosen on the problems of the test seed.
TRAINING_SEED, TUNING_SEED, TEST_SEED = 1, 2, 2027


class Uncoupled(CompactQNN):
    """The same circuit with 0 for every feature from W. Its RZZ gates vanish, and their noise too."""

    def __init__(self, **options):
        super().__init__(**options)
        build = self._build

        def without_couplings(n, x, w):
            from_h = 2 * (n - 1) ** 2
            return build(n, [*x[:from_h], *[0.0] * (len(x) - from_h)], w)

        self._build = without_couplings


@cache
def problems_of(families, size, seed, count=PROBLEMS):
    rng = np.random.default_rng(seed)
    return stack(
        [p for name in families for p in random_problems(name, size, count // len(families), seed=rng)]
    )


def optimal_shots(problems, proposals):
    """``[problem, shot]``."""
    misses = np.abs(problems.objectives(proposals.assignments) - brute_force(problems)[1][:, None])
    return proposals.kept & (misses < 1e-9)


def measure(proposer, problems, shots=SHOTS):
    """For each problem, the share of optimal shots, and an unbiased estimate of the chance of one in 16."""
    optimal = optimal_shots(problems, proposer.propose(problems, shots=shots, seed=0)).sum(axis=1)
    return optimal / shots, 1 - comb(shots - optimal, 16) / comb(shots, 16)


@cache
def control(families, size):
    tuning = problems_of(families, size, TUNING_SEED)
    return max(map(NoisyHungarian, TEMPERATURES), key=lambda each: measure(each, tuning)[1].mean())


def retrained_without_couplings(model, size):
    uncoupled = Uncoupled(**model.options)
    uncoupled.weights = model.weights
    training = problems_of((*MIXED, "matching"), size, TRAINING_SEED, 6000)
    fit(uncoupled, training, validation=0, batch_size=64, seed=0, progress=False)
    return uncoupled


def with_error(values, sign=""):
    return f"{100 * values.mean():{sign}.1f} ± {100 * values.std() / np.sqrt(len(values)):.1f}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))


def sources(model, arguments):
    """The circuit beside its controls and ablations."""
    device = get_backend(arguments.device)
    noisy, ruined = (TrajectoryBackend(device, scale=scale, idle=True) for scale in (1, 200))
    print_head("n", "Source of shots", "CZ", "Duration", "One shot optimal", "In 16", "Lead over the control")
    for n in arguments.sizes:
        problems, uncoupled = problems_of(MIXED, n, arguments.seed), retrained_without_couplings(model, n)
        rows = {
            f"Control, temperature {control(MIXED, n).temperature}": control(MIXED, n),
            "**CompactQNN**": model.on(noisy),
            "Without noise": model,
            "Without couplings": uncoupled.on(noisy),
            "Without couplings or noise": uncoupled,
            "200 times the noise": model.on(ruined),
            "Uniform": UniformShots(),
        }
        if n == 4:
            rows["MatchingQNN, 4 blocks"] = MatchingQNN.pretrained(shallow=True).on(noisy)
        baseline = None
        for name, proposer in rows.items():
            backend, cost = getattr(proposer, "backend", None), ("", "")
            one, sixteen = measure(proposer, problems, 16 if backend is ruined else SHOTS)
            if backend is noisy:
                metrics = circuit_metrics(proposer.executor(n).circuit, device)
                cost = f"{metrics.two_qubit_gates:,}", f"{metrics.duration * 1e6:.0f} µs"
            lead = "" if baseline is None else with_error(sixteen - baseline, "+")
            baseline = sixteen if baseline is None else baseline
            print_row(n, name, *cost, f"{one.mean():.1%}", f"{sixteen.mean():.1%}", lead)


def families(model, arguments):
    """In 16 on two devices, for the mixed problems and three more families."""
    devices = {name: get_backend(f"fake_{name.lower()}") for name in ("Boston", "Miami")}
    proposers = [model.on(TrajectoryBackend(device, idle=True)) for device in devices.values()]
    print_head("Problems", "n", "Control", *(cell for name in devices for cell in (f"Fake{name}", "Lead")))
    for names in (MIXED, *((name,) for name in OTHER_FAMILIES)):
        for n in arguments.sizes:
            problems = problems_of(names, n, arguments.seed)
            baseline, *ours = (measure(each, problems)[1] for each in (control(names, n), *proposers))
            cells = [
                cell for each in ours for cell in (f"{each.mean():.1%}", with_error(each - baseline, "+"))
            ]
            print_row("mixed" if names is MIXED else names[0], n, f"{baseline.mean():.1%}", *cells)


def aer(model, arguments):
    """Size 4 under Aer's model of the device, which has no idle decay. The errors are the shots' alone."""
    device, problems = get_backend(arguments.device), problems_of(MIXED, 4, arguments.seed, 120)
    rows = {
        "Aer": (model.on(device), 16),
        "Trajectories without idle decay": (model.on(TrajectoryBackend(device, idle=False)), 1024),
        "Trajectories": (model.on(TrajectoryBackend(device, idle=True)), 1024),
        "Control": (control(MIXED, 4), 1024),
    }
    print_head("Source of shots", "Shots", "Flags agree, %", "One shot optimal, %", "In 16")
    for name, (proposer, shots) in rows.items():
        proposals = proposer.propose(problems, shots=shots, seed=0)
        optimal, agree = optimal_shots(problems, proposals), ""
        if proposals.bits is not None:
            agree = with_error(model.readout(4).check_flags(proposals.bits)[1].ravel())
        in_16 = optimal.reshape(-1, 16).any(axis=1).mean()
        print_row(name, f"{optimal.size:,}", agree, with_error(optimal.ravel()), f"{in_16:.1%}")


def main():
    tables = {table.__name__: table for table in (sources, families, aer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", default="sources", choices=tables)
    parser.add_argument("--model", help="a CompactQNN's file, instead of the shipped one")
    parser.add_argument("--device", default="fake_boston")
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 5, 6])
    parser.add_argument("--seed", type=int, default=TEST_SEED, help="of the problems")
    arguments = parser.parse_args()
    tables[arguments.table](
        load_model(arguments.model) if arguments.model else CompactQNN.pretrained(), arguments
    )


if __name__ == "__main__":
    main()
