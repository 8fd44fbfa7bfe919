"""The pretrained model on fresh problems, beside the controls without a circuit. It takes a minute."""

from quality import TUNED_CONTROLS, show, test_problems

from qiskit_qap import MatchingQNN
from qiskit_qap.experiments import study, summarise
from qiskit_qap.problems import FAMILIES

MODEL, GRID = MatchingQNN.pretrained(), {"family": FAMILIES, "n": [4, 6]}


if __name__ == "__main__":
    rows = study(test_problems, {"MatchingQNN": MODEL, **TUNED_CONTROLS}, grid=GRID, seeds=3)
    show(summarise(rows, "Metropolis"), "solved", "solved_diff", "gap", digits=2)
