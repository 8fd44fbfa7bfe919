"""How far FakeBoston's errors must fall before a trained circuit passes the mean field.

It is the full study of the tutorial "Where the circuit breaks even", and takes about seven minutes. It
writes its pictures into the current folder.
"""

from functools import cache, partial

from quality import TEST, TRAINING, TUNED_CONTROLS, VALIDATION, draw, show

from qiskit_qap import CompactQNN, MatchingQNN, fit
from qiskit_qap.experiments import study, summarise
from qiskit_qap.plots import plot_summary
from qiskit_qap.runtime import TrajectoryBackend, get_backend

DEVICE = get_backend("fake_boston")
# The seed of each set of problems, and how many it has for each seed of the study.
SPLITS = {"validation": (VALIDATION, 120), "test": (TEST, 300)}
SCALES = [1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 256, 0]


class WideMatchingQNN(MatchingQNN):
    """It also takes size 5 under gate noise, which is of use only with far smaller errors than today's."""

    def largest_size(self, traits):
        return 5


# Each circuit with the largest scale at which it runs, for n = 4 and 5. More noise leaves it few intact
# shots, and takes long to simulate.
CIRCUITS = {
    "CompactQNN, 2 blocks": (CompactQNN, 1, 1),
    "CompactQNN, 4 blocks": (partial(CompactQNN, 4, corner=4), 1, 1 / 2),
    "CompactQNN, 8 blocks": (partial(CompactQNN, 8, corner=4), 1 / 2, 1 / 4),
    "MatchingQNN, 8 blocks": (partial(WideMatchingQNN, 8), 1 / 16, 1 / 256),
    "MatchingQNN, 16 blocks": (partial(WideMatchingQNN, 16), 1 / 256, 0),
}


def problems(split, n, seed):
    return draw("mixed", n, [split[0], seed], split[1])


@cache
def trained(make, n, seed):
    model, training = make(), draw("mixed", n, [TRAINING, seed], 3000)
    fit(model, training, validation=0, loss="miss", steps=300, batch_size=32, seed=seed, progress=False)
    return model


def circuit(make, *largest_scales, n, scale, seed):
    if scale > largest_scales[n - 4]:
        return None
    return trained(make, n, seed).on(TrajectoryBackend(DEVICE, scale=scale) if scale else None, tiles=1)


if __name__ == "__main__":
    methods = {label: partial(circuit, *each) for label, each in CIRCUITS.items()} | TUNED_CONTROLS
    rows = study(problems, methods, grid={"split": SPLITS, "n": [4, 5], "scale": SCALES}, seeds=5)
    summary = summarise(rows, against="Mean field")
    validation, test = summary.loc["validation"], summary.loc["test"]
    show(test, "solved", "solved_diff")
    best = validation.solved.drop(list(TUNED_CONTROLS), level="method").groupby(["n", "scale"]).idxmax()
    show(test.loc[best], "solved", "solved_diff")
    for n in (4, 5):
        figure = plot_summary(test.loc[n].drop("Hungarian", level="method"), "solved")
        figure.axes[0].set_xscale("symlog", base=2, linthresh=1 / 32)
        figure.axes[0].set(
            title=f"n = {n}", xlabel="Errors, as a share of FakeBoston's", ylabel="An optimum in 16 shots"
        )
        figure.savefig(f"break_even_{n}.png")
