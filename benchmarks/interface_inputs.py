"""Random problems and files of a given size, for ``interface_work.py`` and ``interface_cases.py``."""

from pathlib import Path

import numpy as np
import openpyxl
import trimesh

import qiskit_qap as qap
from qiskit_qap.problems import random_problems

RNG = np.random.default_rng(20)


def problems(n, count=1, kind="matching"):
    return random_problems(kind, n, count, seed=20)


def layout(items):
    return problems(items, kind="flow-distance")[0]


def tour(cities):
    return qap.TSP.from_coordinates(RNG.random((cities, 2)))


def cities_file(cities):
    np.savetxt("cities.csv", 1000 * RNG.random((cities, 2)), "%.3f", ",", header="x,y", comments="")
    return "cities.csv"


def square(numbers):
    n = round(numbers**0.5)
    return RNG.integers(1, 1000, (n, n)) * (1 - np.eye(n, dtype=int))


def qaplib_file(numbers):
    matrices = np.vstack([square(numbers / 2), square(numbers / 2)])
    np.savetxt("layout.dat", matrices, "%d", header=str(matrices.shape[1]), comments="")
    return "layout.dat"


def matrix_file(numbers):
    np.savetxt("roads.csv", square(numbers), "%d", ",")
    return "roads.csv"


def matching_file(couplings):
    pairs = [f"a {k} {k % 16} {k // 16} {RNG.normal():.4f}" for k in range(256)]
    edges = [f"e {a} {b} {RNG.normal():.4f}" for a, b in RNG.integers(256, size=(couplings, 2))]
    Path("matching.dd").write_text("\n".join([f"p 16 16 256 {couplings}", *pairs, *edges]))
    return "matching.dd"


def workbook_file(numbers):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in square(numbers).tolist():
        sheet.append(row)
    book.save("roads.xlsx")
    return "roads.xlsx"


def mesh_file(suffix, vertices):
    faces = RNG.integers(vertices, size=(2 * vertices, 3))
    trimesh.Trimesh(RNG.random((vertices, 3)), faces, process=False).export(f"mesh{suffix}")
    return f"mesh{suffix}"
