"""How long compiling takes, and what our plugins add to anyone's ``transpile``. About a minute."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from qiskit_qap import MatchingQNN, generate_qap_pass_manager
from qiskit_qap.runtime import get_backend
from transpile_passes.routing.planning import plan_route

# A new process times its first transpile, which loads the plugins, and a later one. Given an argument, it
# first hides our entry points from Qiskit's plugin loader.
UNRELATED = """
import hashlib, sys, time
from stevedore import ExtensionManager
from qiskit import qasm3, transpile
from qiskit.circuit.random import random_circuit
from qiskit.transpiler import CouplingMap

if sys.argv[1:]:
    listed = ExtensionManager.list_entry_points
    ExtensionManager.list_entry_points = lambda self: [
        point for point in listed(self) if "transpile_passes" not in point.value
    ]
circuit, line = random_circuit(8, 12, seed=0), CouplingMap.from_line(8)
for _ in range(2):
    started = time.perf_counter()
    compiled = transpile(circuit, basis_gates=["rz", "sx", "cz"], coupling_map=line, seed_transpiler=0)
    print(time.perf_counter() - started)
assert ("transpile_passes" in sys.modules) != bool(sys.argv[1:])
print(hashlib.sha256(qasm3.dumps(compiled).encode()).hexdigest())
"""
REPEATS = 7


def time_unrelated_circuit():
    runs = {(): [], ("hidden",): []}
    for _ in range(REPEATS):
        for arguments, outputs in runs.items():
            command = [sys.executable, "-c", UNRELATED, *arguments]
            outputs.append(subprocess.check_output(command, text=True).split())
    for column, call in enumerate(("first", "later")):
        present, hidden = (
            1e3 * statistics.median(float(run[column]) for run in rows) for rows in runs.values()
        )
        print(
            f"Unrelated circuit, {call} transpile: {present:.1f} ms with our plugins, {hidden:.1f} ms without"
        )
    print("Same result:", len({run[2] for rows in runs.values() for run in rows}) == 1)


def time_models():
    backend, model = get_backend("fake_boston"), MatchingQNN(blocks=3)
    manager = generate_qap_pass_manager(backend)
    # The first route also loads or compiles Numba's kernels.
    manager.run(model.circuit(2))
    for n in (3, 4, 5, 8):
        circuit, seconds = model.circuit(n).measure_all(inplace=False), []
        for _ in range(2):
            plan_route.cache_clear()
            started = time.perf_counter()
            compiled = manager.run(circuit)
            seconds.append(time.perf_counter() - started)
        gates = compiled.count_ops()["cz"]
        print(
            f"n = {n}: {gates} CZ in {seconds[0]:.1f} s, or {seconds[1]:.1f} s with the route on disk",
            flush=True,
        )


if __name__ == "__main__":
    time_unrelated_circuit()
    with tempfile.TemporaryDirectory() as os.environ["QISKIT_QAP_CACHE"]:
        time_models()
