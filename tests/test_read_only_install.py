import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
SCRIPT = """
import importlib, sys
for module in sys.argv[1].split():
    assert importlib.import_module(module).__file__.startswith(sys.argv[2])
del sys.argv[1:3]
from qiskit_qap.cli import main
main()
"""


@pytest.mark.posix
def test_all_kernels_load_and_solve_runs_without_a_writable_cache(tmp_path):
    """A file in the place of each cache folder stops even root."""
    site, home, kernels = tmp_path / "site", tmp_path / "home", []
    home.touch()
    for package in ("qiskit_qap", "transpile_passes"):
        shutil.copytree(PROJECT / package, site / package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in list(site.rglob("*.py")):
        (file.parent / "__pycache__").touch()
        text = file.read_text("utf-8")
        if ("jit" in text or "numba" in text) and "cuda" not in text and "torch" not in text:
            kernels.append(".".join(file.relative_to(site).with_suffix("").parts))
    assert len(kernels) > 10
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_", "MPL"))
    }
    environment |= {"HOME": str(home), "PYTHONPATH": str(site), "TMPDIR": str(tmp_path)}
    arguments = [
        "solve",
        PROJECT / "examples/errands.csv",
        "--method",
        "hungarian",
        "--plot",
        "tour.svg",
        "--json",
    ]
    command = [sys.executable, "-c", SCRIPT, " ".join(kernels), site, *arguments]
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert round(json.loads(run.stdout)["objective"], 2) == 14.79
    assert (tmp_path / "tour.svg").exists()
    assert not list(tmp_path.rglob("*.nbi"))
