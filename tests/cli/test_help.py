from importlib.metadata import version

import pytest

COMMANDS = [
    "",
    "solve",
    "evaluate",
    "compare",
    "train",
    "compile",
    "experiment",
    "quant",
    "quant train",
    "quant predict",
]


def test_version(cli):
    ran = cli("--version")
    assert (ran.code, ran.out) == (0, f"qiskit-qap {version('qiskit-qap')}\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_no_value_after_a_flag(cli, command):
    ran = cli(*command.split(), "--help")
    assert ran.code == 0
    assert "Usage:" in ran.out
    # Typer itself adds --help, and offers no way to change how that is shown.
    assert [line for line in ran.out.splitlines() if "<bool>" in line and "--help" not in line] == []
