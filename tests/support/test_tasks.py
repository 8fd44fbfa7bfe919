import os
import subprocess
import sys

import pytest

PROGRAM = """
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
import torch
from qiskit import transpile
from qiskit.circuit.library import quantum_volume
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator
from qiskit_qap.support.tasks import run_tasks

def use_threads():
    circuit = quantum_volume(15, 2, seed=0).measure_all(inplace=False)
    line = CouplingMap.from_line(15)
    routed = transpile(circuit, coupling_map=line, basis_gates=["u", "cz"], seed_transpiler=0)
    counts = AerSimulator().run(routed, shots=8, seed_simulator=0).result().get_counts()
    return counts, torch.zeros(500, 500).softmax(dim=1).argmax().item()

if __name__ == "__main__":
    here = use_threads()
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        print(dict(run_tasks({"task": use_threads}, pool, None)) == {"task": here})
"""


@pytest.mark.posix
def test_a_forked_worker_does_not_wait_for_the_threads_of_torch_aer_or_qiskit():
    threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "2")
    ended = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=os.environ | threads, capture_output=True, text=True, timeout=300
    )
    assert ended.stdout == "True\n", ended.stderr
