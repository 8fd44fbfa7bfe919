import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs a POSIX system")


@pytest.fixture(scope="session")
def data():
    """The folder of public data files, which are not part of the project."""
    if not (folder := os.environ.get("QISKIT_QAP_DATA")):
        pytest.skip("QISKIT_QAP_DATA does not name the folder of public data files")
    assert Path(folder).is_dir(), f"QISKIT_QAP_DATA names {folder}, which is no folder"
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QISKIT_QAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process, and return its exit code and output."""
    from qiskit_qap.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["qiskit-qap", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    return run
