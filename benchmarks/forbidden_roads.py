"""How often the default solve finds the optimum of a small tour with closed roads, by how they are marked.

Each tour has 8 or 9 random cities. A share of its roads is closed, but never those of one random tour.
"""

import numpy as np
from quality import show

from qiskit_qap import TSP
from qiskit_qap.experiments import study, summarise


def tour(number, mark):
    rng, cities = np.random.default_rng(number), 8 + number % 2
    distances = TSP.from_coordinates(100 * rng.random((cities, 2))).distances
    closed, ring = np.triu(rng.random(distances.shape) < rng.uniform(0.05, 0.8), 1), rng.permutation(cities)
    closed |= closed.T
    closed[ring, np.roll(ring, 1)] = closed[np.roll(ring, 1), ring] = False
    return TSP(distances if mark == "open" else np.where(closed, mark, distances))


if __name__ == "__main__":
    # Every tour fits this subproblem_size, so each is one call of solve, with its default number of shots.
    grid = {"mark": ["open", 1e5, 1e30, np.inf], "subproblem_size": [8]}
    methods = ["model", "mean-field", "metropolis"]
    rows = study(lambda mark: [tour(number, mark) for number in range(20)], methods, grid=grid, shots=4096)
    show(summarise(rows.fillna({"solved": 0})), "solved")
