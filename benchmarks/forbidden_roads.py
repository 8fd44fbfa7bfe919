"""How often the default solve finds the optimum of a small tour with closed roads, by how they are marked.

Each tour has 8 or 9 random cities. A share of its roads is closed, but never those of one random tour.

    python benchmarks/forbidden_roads.py
"""

import argparse

import numpy as np

from qiskit_qap import TSP, MatchingQNN, solve
from qiskit_qap.problems import brute_force
from qiskit_qap.support import RunError

MARKS = (1e5, 1e30, np.inf)


def closed_roads(cities, share, rng):
    closed, ring = np.triu(rng.random((cities, cities)) < share, 1), rng.permutation(cities)
    closed |= closed.T
    closed[ring, np.roll(ring, 1)] = closed[np.roll(ring, 1), ring] = False
    return closed


def finds_the_optimum(distances, model, seed):
    problem = TSP(distances)
    try:
        return np.isclose(solve(problem, model=model, seed=seed).objective, brute_force(problem)[1][0])
    except RunError:
        return False


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tours", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, model, found = np.random.default_rng(arguments.seed), MatchingQNN.pretrained(), []
    for tour in range(arguments.tours):
        distances = TSP.from_coordinates(100 * rng.random((8 + tour % 2, 2))).distances
        closed = closed_roads(len(distances), rng.uniform(0.05, 0.8), rng)
        variants = [distances, *(np.where(closed, mark, distances) for mark in MARKS)]
        found.append([finds_the_optimum(variant, model, tour) for variant in variants])
    for name, count in zip(("All roads open", *MARKS), np.sum(found, axis=0), strict=True):
        print(f"{name}: {count} of {arguments.tours}")


if __name__ == "__main__":
    main()
