"""``qiskit-qap quant train``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from qiskit_qap.cli.console import JsonOption, SeedOption, print_json, stderr
from qiskit_qap.cli.outputs import ForceOption, claim_training_output
from qiskit_qap.cli.plot_option import check_plot, plot_option, write_plot
from qiskit_qap.cli.problem_options import ColumnsOption, DecimalOption, EncodingOption
from qiskit_qap.cli.quant_options import (
    MAX_QPU_CALLS,
    MaxCallsOption,
    ReadsOption,
    SamplerOption,
    TopologyOption,
    check_qpu_budget,
    classical_answers,
    make_solver,
    print_report,
)

if TYPE_CHECKING:
    from qiskit_qap.gradient_descent.checkpoint import Checkpoint
    from qiskit_qap.quant import QuAnt
    from qiskit_qap.quant.datasets import TaskData
    from qiskit_qap.support import Floats

_DATA, _NETWORK, _TRAINING = "Data", "Network", "Training"
_TASKS_OF_OPTION = {
    "k": ["graph-matching"],
    "symmetric": ["graph-matching", "registration-2d"],
    "angles": ["registration-2d"],
    "resample": ["registration-2d"],
    "limits": ["rotation-3d"],
    "wrong": ["rotation-3d"],
    "one-stage": ["registration-2d", "rotation-3d"],
}
_SHARE_OF_SYMMETRIC_OUTLINES = 0.5


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    settings.setdefault("metavar", "N" if settings.get("min") else None)
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


def run(
    context: typer.Context,
    task: Annotated[
        Literal["graph-matching", "registration-2d", "rotation-3d", "completion"],
        typer.Option(help="What to learn."),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model file to write.")],
    data: Annotated[
        Path | None,
        _option(
            _DATA,
            "A folder or zip file of shapes or keypoints, a Willow .npz, or for completion a table with an "
            "example in each row. Else random data.",
            metavar="PATH",
        ),
    ] = None,
    decimal: DecimalOption = None,
    columns: ColumnsOption = None,
    encoding: EncodingOption = "utf-8",
    k: Annotated[
        int | None, _option(_DATA, "The nodes of a graph (default 4).", "--k", "-k", metavar="N")
    ] = None,
    noise: Annotated[
        float | None,
        _option(
            _DATA,
            "Gaussian noise: by default 0.2 on graphs, 0.05 on symmetric ones, and else none.",
            metavar="SIGMA",
        ),
    ] = None,
    symmetric: Annotated[
        bool,
        _option(
            _DATA,
            "Graphs with two right matchings, or half of the outlines symmetric.",
            "--symmetric",
            metavar="",
        ),
    ] = False,
    resample: Annotated[
        bool, _option(_DATA, "Sample each 2D copy anew along its outline.", "--resample", metavar="")
    ] = False,
    wrong: Annotated[
        float | None, _option(_DATA, "The share of wrong 3D correspondences.", metavar="SHARE")
    ] = None,
    angles: Annotated[
        tuple[float, float] | None, _option(_DATA, "The 2D range (default -180 180).", metavar="LOW HIGH")
    ] = None,
    limits: Annotated[
        tuple[float, float, float] | None,
        _option(_DATA, "The 3D angles' reach either way (default: any rotation).", metavar="X Y Z"),
    ] = None,
    instances: Annotated[int | None, _option(_DATA, "The size of the training set.", min=1)] = None,
    preset: Annotated[
        Literal["default", "published"],
        _option(_NETWORK, "published follows the method as its authors present it (ICLR 2023)."),
    ] = "default",
    variant: Annotated[
        Literal["qubo", "diag", "pure"],
        _option(_NETWORK, "The baseline diag has no couplings, and pure has no QUBO."),
    ] = "qubo",
    one_stage: Annotated[
        bool,
        _option(
            _NETWORK,
            "One QUBO for a rotation, by default on the published narrow range.",
            "--one-stage",
            metavar="",
        ),
    ] = False,
    layers: Annotated[
        int | None, _option(_NETWORK, "The linear layers (default 5, or 2 for large QUBOs).", min=1)
    ] = None,
    width: Annotated[int | None, _option(_NETWORK, "The width of each layer.", min=1, max=4096)] = None,
    mask: Annotated[
        Literal["dense", "fields", "chimera", "pegasus", "zephyr"] | None,
        _option(
            _NETWORK, "The couplings that the QUBO may use. A topology's mask needs no chains on that chip."
        ),
    ] = None,
    steps: Annotated[int | None, _option(_TRAINING, "Batches to train on.", min=1)] = None,
    epochs: Annotated[int | None, _option(_TRAINING, "Passes over the examples instead.", min=1)] = None,
    batch_size: Annotated[int | None, _option(_TRAINING, "Examples in a batch.", min=1)] = None,
    learning_rate: Annotated[
        float | None, _option(_TRAINING, "Adam's learning rate.", metavar="RATE")
    ] = None,
    validation: Annotated[
        float,
        _option(
            _TRAINING,
            "A share of the examples to hold out, which picks the best weights.",
            min=0,
            metavar="SHARE",
        ),
    ] = 0,
    sampler: SamplerOption = "auto",
    reads: ReadsOption = 16,
    topology: TopologyOption = None,
    max_qpu_calls: MaxCallsOption = MAX_QPU_CALLS,
    plot: Annotated[Path | None, plot_option("the training curve")] = None,
    force: ForceOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train a network and rate it on held-out data. If interrupted, the same command resumes."""
    checkpoint = claim_training_output(context, out, "QuAnt model", [data], force=force)
    check_plot(plot, data, out=out, force=force)
    from qiskit_qap.quant import QuAnt, released_checkpoints, train
    from qiskit_qap.quant.training import qubos_ahead, split_validation

    saved = released_checkpoints.load(checkpoint)
    specific: dict[str, Any] = {"k": k, "angles": angles, "limits": limits, "wrong": wrong}
    specific |= {"symmetric": symmetric or None, "resample": resample or None, "one-stage": one_stage or None}
    reading = {"decimal": decimal, "columns": columns, "encoding": encoding}
    dataset = _dataset(
        task,
        data,
        specific,
        noise,
        saved,
        count=instances,
        published=preset == "published",
        seed=seed,
        **reading,
    )
    network: dict[str, Any] = {"variant": variant, "layers": layers, "width": width, "mask": mask}
    model = QuAnt(dataset.task, preset=preset, **network, seed=seed)
    solver = make_solver(sampler, reads, topology, seed, model)

    def afford(qubos: list[int]) -> None:
        model.solver = solver
        if calls := model.calls_for(solver, qubos + model.qubo_counts(len(dataset.test), answers)):
            check_qpu_budget(sampler, calls, max_qpu_calls)
            stderr.print(f"This run will make {calls:,} QPU calls in all, for training and the test.")

    schedule: dict[str, Any] = {
        "steps": steps,
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
    }
    examples, held_out = split_validation(dataset.training, validation)
    total, size = model.task.recipe.override(**schedule).schedule(len(examples))
    answers = 2 if symmetric and task == "graph-matching" else 1
    if not model.scalable:
        afford(qubos_ahead(model, total, size, held_out, saved))

    losses = train(
        model, examples, validation=held_out or 0, **schedule, checkpoint=checkpoint, progress=True, seed=seed
    )
    model.save(out)
    if model.scalable:
        # Such a model learns without the sampler, and its embedding depends on the couplings that it kept.
        afford([])
    figures = {"task": task, "out": str(out), **_rate(model, dataset, losses, answers, seed)}
    # The checkpoint outlasts the test, so that a sampler that fails there costs no training.
    checkpoint.unlink(missing_ok=True)
    if as_json:
        print_json(figures | solver.usage)
    else:
        print_report(_rows(figures, model.task.metric), solver.usage)
    write_plot(plot, lambda plots: plots.plot_training(losses))


def _dataset(
    task: str,
    data: Path | None,
    specific: dict[str, Any],
    noise: float | None,
    saved: Checkpoint | None,
    **shared: Any,
) -> TaskData:
    from qiskit_qap.quant import Registration2D, Rotation3D, datasets

    for option, value in specific.items():
        if value is not None and task not in _TASKS_OF_OPTION[option]:
            raise ValueError(f"--{option} is for --task {' or '.join(_TASKS_OF_OPTION[option])} only.")
    if task == "completion":
        if noise or shared["count"] or shared["columns"]:
            raise ValueError("--noise, --instances and --columns are not for --task completion.")
        return datasets.completion_data(data, encoding=shared["encoding"], seed=shared["seed"])
    symmetric = bool(specific["symmetric"])
    if task == "graph-matching":
        return datasets.matching_data(data, k=specific["k"], noise=noise, symmetric=symmetric, **shared)
    # A checkpoint of a one-stage run, which the size of its network's input reveals, goes on with one stage.
    inputs = len(saved.weights.get("centre", ())) if saved else 0
    kind = Registration2D if task == "registration-2d" else Rotation3D
    staged = not specific["one-stage"] and inputs != kind(staged=False).input_size
    shared["noise"] = noise or 0
    if task == "rotation-3d":
        space = Rotation3D(specific["limits"], staged=staged)
        return datasets.rotation_data(data, task=space, wrong=specific["wrong"] or 0, **shared)
    plane = Registration2D(*specific["angles"] or (), staged=staged)
    share, resample = symmetric * _SHARE_OF_SYMMETRIC_OUTLINES, bool(specific["resample"])
    return datasets.registration_data(data, task=plane, symmetric=share, resample=resample, **shared)


def _rate(model: QuAnt, dataset: TaskData, losses: Floats, answers: int, seed: int) -> dict[str, Any]:
    from qiskit_qap.quant import AnswerRefused, Completion, GraphMatching

    task, test = model.task, dataset.test
    extras: dict[str, Any] = {}
    baselines, refused = {"constant": dataset.constant_score()}, 0
    try:
        found = model.predict(test.instances, answers=answers, check=isinstance(task, Completion), seed=seed)
    except AnswerRefused as refusal:
        found, refused = refusal.answers.filled(-1), len(refusal.reasons)
    if isinstance(task, Completion):
        extras["completed"] = 1 - refused / len(test)
    else:
        extras["classical_method"], classical = classical_answers(task, test.instances)
        baselines["classical"] = task.rate(classical, test)
    if answers > 1 and isinstance(task, GraphMatching) and not task.one_hot:
        extras["both_answers"] = task.rate(found, test, several=True)
        baselines["classical_both_answers"] = task.rate(
            task.best_matchings(test.instances, 2), test, several=True
        )
    if model.validations:
        extras["validations"] = model.validations
    window = max(1, len(losses) // 20)
    return {
        "data": dataset.source,
        "training_examples": len(dataset.training),
        "test_examples": len(dataset.test),
        "steps": len(losses),
        "initial_loss": losses[:window].mean(),
        "final_loss": losses[-window:].mean(),
        task.metric: task.rate(found[:, 0], test),
        **extras,
        "baselines": baselines,
    }


def _rows(figures: dict[str, Any], metric: str) -> list[tuple[str, str]]:
    label, form = ("Accuracy", "{:.1%}") if metric == "accuracy" else ("Error", "{:.2f} degrees")
    rows = [
        ("Model", figures["out"]),
        ("Data", figures["data"]),
        (
            "Loss",
            f"{figures['initial_loss']:.3f} -> {figures['final_loss']:.3f} in {figures['steps']:,} steps",
        ),
        (label, f"{form.format(figures[metric])} on {figures['test_examples']:,} held-out examples"),
    ]
    if "completed" in figures:
        # Half of the fields seldom leave just one completion, so few answers equal the example.
        rows[-1] = (
            "Completed",
            f"{figures['completed']:.1%} of {figures['test_examples']:,} held-out examples",
        )
        return rows
    rows += [
        ("Constant guess", form.format(figures["baselines"]["constant"])),
        (figures["classical_method"], form.format(figures["baselines"]["classical"])),
    ]
    if "both_answers" in figures:
        classical = figures["baselines"]["classical_both_answers"]
        rows.append(("Both answers", f"{figures['both_answers']:.1%}, and by brute force {classical:.1%}"))
    return rows
