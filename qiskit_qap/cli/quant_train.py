"""``qiskit-qap quant train``."""

from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from qiskit_qap.cli.console import JsonOption, SeedOption, stderr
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

_DATA, _NETWORK, _TRAINING = "Data", "Network", "Training"
_MATCHING, _2D, _3D = "graph-matching", "registration-2d", "rotation-3d"
_TASKS_OF_OPTION = {
    "k": [_MATCHING],
    "symmetric": [_MATCHING, _2D],
    "angles": [_2D],
    "resample": [_2D],
    "limits": [_3D],
    "wrong": [_3D],
    "one_stage": [_2D, _3D],
    **dict.fromkeys(["noise", "instances", "columns"], (_MATCHING, _2D, _3D)),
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
            "example in each row. Without it, the examples are random.",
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
    from qiskit_qap.quant import QuAnt, checkpoints, train
    from qiskit_qap.quant.prediction import qubo_counts
    from qiskit_qap.quant.training import qubos_ahead, split_validation

    saved = checkpoints.load(checkpoint)
    dataset = _dataset(SimpleNamespace(**context.params), saved)
    model = QuAnt(
        dataset.task, preset=preset, variant=variant, layers=layers, width=width, mask=mask, seed=seed
    )
    solver = make_solver(sampler, reads, topology, seed, model)
    answers = 2 if symmetric and task == _MATCHING else 1

    def use_solver(training_qubos: list[int]) -> None:
        """From here on the model calls the sampler, if the rest of the run keeps to the limit of calls."""
        model.solver = solver
        qubos = training_qubos + qubo_counts(model, len(dataset.test), answers)
        if calls := model.solver_for(None).qpu_calls(model.coupled, qubos):
            check_qpu_budget(sampler, calls, max_qpu_calls)
            stderr.print(f"This run will make {calls:,} QPU calls in all, for training and the test.")

    schedule = {name: context.params[name] for name in ("steps", "epochs", "batch_size", "learning_rate")}
    examples, held_out = split_validation(dataset.training, validation)
    if not model.scalable:
        total, size = model.task.recipe.override(**schedule).schedule(len(examples))
        use_solver(qubos_ahead(model, total, size, held_out, saved))
    losses = train(
        model, examples, validation=held_out or 0, **schedule, checkpoint=checkpoint, progress=True, seed=seed
    )
    model.save(out)
    if model.scalable:
        # Such a model learns without the sampler, and its embedding depends on the couplings that it kept.
        use_solver([])
    scores, score_rows = _test(model, dataset, answers, seed)
    # The checkpoint outlasts the test, so that a sampler that fails there costs no training.
    checkpoint.unlink(missing_ok=True)
    window = max(1, len(losses) // 20)
    initial, final = losses[:window].mean(), losses[-window:].mean()
    fields = {
        "task": task,
        "out": str(out),
        "data": dataset.source,
        "training_examples": len(dataset.training),
        "test_examples": len(dataset.test),
        "steps": len(losses),
        "initial_loss": initial,
        "final_loss": final,
    }
    loss = f"{initial:.3f} -> {final:.3f} in {len(losses):,} steps"
    rows = [("Model", str(out)), ("Data", dataset.source), ("Loss", loss), *score_rows]
    print_report(fields | scores, rows, solver, as_json)
    write_plot(plot, lambda plots: plots.plot_training(losses))


def _dataset(given: SimpleNamespace, saved: Checkpoint | None) -> TaskData:
    """The task and its examples, from the command's options."""
    from qiskit_qap.quant import Registration2D, Rotation3D, datasets

    for option, tasks in _TASKS_OF_OPTION.items():
        if getattr(given, option) and given.task not in tasks:
            raise ValueError(f"--{option.replace('_', '-')} is for --task {' or '.join(tasks)} only.")
    if given.task == "completion":
        return datasets.completion_data(given.data, encoding=given.encoding, seed=given.seed)
    reading = {"decimal": given.decimal, "columns": given.columns, "encoding": given.encoding}
    options, published = {"count": given.instances, "seed": given.seed}, given.preset == "published"
    if given.task == _MATCHING:
        options |= {"k": given.k, "noise": given.noise, "symmetric": given.symmetric, "published": published}
        return datasets.matching_data(given.data, **options, **reading)
    # A checkpoint of a one-stage run, which the size of its network's input reveals, goes on with one stage.
    inputs = len(saved.weights.get("centre", ())) if saved else 0
    kind: Any = Registration2D if given.task == _2D else Rotation3D
    staged = not given.one_stage and inputs != kind(staged=False).input_size
    if kind is Rotation3D:
        ranges, options["wrong"] = [given.limits or None], given.wrong or 0
    else:
        ranges = given.angles or []
        options |= {"symmetric": given.symmetric * _SHARE_OF_SYMMETRIC_OUTLINES, "resample": given.resample}
    task = kind(*ranges, staged=staged, published=published)
    return datasets.rotation_data(task, given.data, reading=reading, noise=given.noise or 0, **options)


def _test(
    model: QuAnt, dataset: TaskData, answers: int, seed: int
) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """The scores of the model and of its baselines, as fields for JSON and as rows of a table."""
    from qiskit_qap.quant import AnswerRefused, Completion, GraphMatching

    task, test, refused = model.task, dataset.test, 0
    try:
        found = model.predict(test.instances, answers=answers, check=isinstance(task, Completion), seed=seed)
    except AnswerRefused as refusal:
        found, refused = refusal.answers.filled(-1), len(refusal.reasons)
    score, baselines = task.rate(found[:, 0], test), {"constant": dataset.constant_score()}
    fields: dict[str, Any] = {task.metric: score, "baselines": baselines}
    if model.validations:
        fields["validations"] = model.validations
    held_out = f"{len(test):,} held-out examples"
    if isinstance(task, Completion):
        # Half of the fields seldom leave just one completion, so few answers equal the example.
        fields["completed"] = share = 1 - refused / len(test)
        return fields, [("Completed", f"{share:.1%} of {held_out}, within the learned rules")]
    fields["classical_method"], classical = classical_answers(task, test.instances)
    baselines["classical"] = task.rate(classical, test)
    label, show = ("Accuracy", "{:.1%}") if task.metric == "accuracy" else ("Error", "{:.2f} degrees")
    rows = [
        (label, f"{show.format(score)} on {held_out}"),
        ("Constant guess", show.format(baselines["constant"])),
        (fields["classical_method"], show.format(baselines["classical"])),
    ]
    if answers > 1 and isinstance(task, GraphMatching) and not task.one_hot:
        both, best = (
            task.rate(each, test, several=True) for each in (found, task.best_matchings(test.instances, 2))
        )
        fields["both_answers"], baselines["classical_both_answers"] = both, best
        rows.append(("Both answers", f"{both:.1%}, and by brute force {best:.1%}"))
    return fields, rows
