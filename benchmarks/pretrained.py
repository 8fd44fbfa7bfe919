"""The pretrained model on fresh problems, beside the controls without a circuit. It takes two minutes."""

import numpy as np

from qiskit_qap import MatchingQNN
from qiskit_qap.learning import permutation_scores
from qiskit_qap.problems import FAMILIES, ProblemBatch, random_problems, stack
from qiskit_qap.solvers import NoisyHungarian, UniformShots
from qiskit_qap.solvers.quality import assess

PROBLEMS, SHOTS = 1000, 16
TEMPERATURES = (0.0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.5)


def sample(proposer, problems):
    return assess(problems, proposer.propose(problems, shots=SHOTS, seed=0))


def raw_optimal(model, problems):
    """The exact chance that the bits themselves are an optimum, with no completion."""
    chances = (
        model.on(None).executor(problems.size).outputs(model.encode(problems), model.weights, "permutations")
    )
    scores = permutation_scores(problems)
    return (chances * (scores > scores.max(axis=1, keepdims=True) - 1e-9)).sum(axis=1).mean()


def row(model, name, problems, validation):
    tuned = [(sample(NoisyHungarian(t), validation), NoisyHungarian(t)) for t in TEMPERATURES]
    for_one_shot = max(tuned, key=lambda each: each[0].optimal)[1]
    for_best_shot = min(tuned, key=lambda each: each[0].gap)[1]
    ours, uniform = sample(model, problems), sample(UniformShots(), problems)
    optimal = (
        raw_optimal(model, problems),
        ours.optimal,
        sample(for_one_shot, problems).optimal,
        uniform.optimal,
    )
    gaps = (ours.gap, sample(for_best_shot, problems).gap, uniform.gap)
    one_pass = (
        assess(problems, model.decode_marginals(problems)).gap,
        sample(NoisyHungarian(0), problems).gap,
    )
    cells = [f"{share:.1%}" for share in optimal] + [f"{gap:.2%}" for gap in gaps + one_pass]
    print(f"| {name} | {problems.size} | " + " | ".join(cells) + " |", flush=True)


def main():
    model = MatchingQNN.pretrained()
    print(
        "| Family | n | Raw shot optimal | Decoded shot optimal | Hungarian | Uniform "
        "| Gap, best of 16 | Hungarian | Uniform | Gap, one pass | Hungarian |\n" + "| --- " * 11 + "|"
    )
    for family in FAMILIES:
        for n in (4, 6):
            test, validation = (
                stack(random_problems(family, n, size, seed=size)) for size in (PROBLEMS, 200)
            )
            row(model, family, test, validation)
    # Units from a millionth to a billion.
    test, validation = (
        stack(random_problems("flow-distance", 6, size, seed=size)) for size in (PROBLEMS, 200)
    )
    units = 10 ** np.random.default_rng(0).uniform(-6, 9, (PROBLEMS, 1, 1))
    row(model, "flow-distance, rescaled", ProblemBatch(units * test.K, test.signs), validation)


if __name__ == "__main__":
    main()
