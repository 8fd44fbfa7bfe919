"""``qiskit-qap train``."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.table import Table

from qiskit_qap.cli.backend_options import (
    BackendOption,
    CorrectReadoutOption,
    DecouplingOption,
    FractionalOption,
    JobRecordOption,
    LayoutOption,
    NoiseOption,
    QpuSecondsOption,
    SamplerOption,
    TileGapOption,
    TilesOption,
    TimeoutOption,
    TwirlingOption,
    resolve_backend,
)
from qiskit_qap.cli.console import JsonOption, SeedOption, print_json, stdout
from qiskit_qap.cli.outputs import ForceOption, claim_training_output
from qiskit_qap.cli.plot_option import check_plot, plot_option, write_plot
from qiskit_qap.cli.problem_options import ColumnsOption, DecimalOption, EncodingOption, NegativeOption

if TYPE_CHECKING:
    from qiskit_qap.cli.train_problems import ProblemSplit
    from qiskit_qap.models import CircuitModel

_RATINGS = {
    "gap": "Gap, one exact pass",
    "control_gap": "Gap, Hungarian on h (no circuit)",
    "mean_field_gap": "Gap, mean field (no circuit)",
    "metropolis_gap": "Gap, one Metropolis sweep (no circuit)",
    "accuracy": "Accuracy, one exact pass",
    "control_accuracy": "Accuracy, positions only (no circuit)",
    "mean_field_accuracy": "Accuracy, mean field (no circuit)",
}


def _count(help: str) -> Any:
    return typer.Option(min=1, metavar="N", help=help, show_default=False)


def run(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option("--out", "--output", "-o", metavar="FILE", help="The model file to write.")
    ],
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="matching-qnn, compact-qnn, qap-qnn, or a model file to train further."
        ),
    ] = "matching-qnn",
    problem: Annotated[
        str | None,
        typer.Option(
            metavar="FAMILY",
            help="The random problems to train on: tsp, flow-distance, matching, another family, or several "
            "with commas. By default those three. paper-matching is the QAP-QNN paper's graph matching, "
            "with true matchings.",
        ),
    ] = None,
    size: Annotated[
        list[int] | None, _count("The cities of a tsp, or else the items (default 4). May be repeated.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="A folder of your own small problem files, instead of a family."),
    ] = None,
    decimal: DecimalOption = None,
    columns: ColumnsOption = None,
    encoding: EncodingOption = "utf-8",
    negative: NegativeOption = None,
    blocks: Annotated[
        int | None,
        _count("The circuit's depth. By default 16 for matching-qnn, 2 for compact-qnn and 6 for qap-qnn."),
    ] = None,
    m: Annotated[int | None, _count("qap-qnn's qubits for each vertex (default 1).")] = None,
    loss: Annotated[
        Literal["supervised", "label-free", "expected", "cvar", "miss"] | None,
        typer.Option(
            metavar="NAME", help="supervised, label-free, expected, cvar or miss. By default the model's own."
        ),
    ] = None,
    instances: Annotated[int | None, _count("Training problems of each family and size.")] = None,
    steps: Annotated[int | None, _count("Training steps in each run.")] = None,
    restarts: Annotated[int | None, _count("Runs from different starts, of which the best is kept.")] = None,
    batch_size: Annotated[int, typer.Option(min=1, metavar="N", help="Problems in each step.")] = 16,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="Adam's learning rate at the start.")
    ] = None,
    shots: Annotated[int | None, _count("Shots for each circuit. By default exact where possible.")] = None,
    gradient: Annotated[
        Literal["adjoint", "shift", "central", "spsa"] | None,
        typer.Option(
            metavar="NAME",
            help="adjoint runs the backward pass on the built-in simulator, and takes no more circuits. "
            "shift, central and spsa estimate it from more circuits. By default the best for the backend.",
        ),
    ] = None,
    backend: BackendOption = None,
    noise: NoiseOption = None,
    correct_readout: CorrectReadoutOption = False,
    qpu_seconds: QpuSecondsOption = None,
    job_record: JobRecordOption = None,
    timeout: TimeoutOption = None,
    decoupling: DecouplingOption = None,
    twirling: TwirlingOption = False,
    sampler_option: SamplerOption = None,
    layout: LayoutOption = None,
    fractional: FractionalOption = False,
    tiles: TilesOption = None,
    tile_gap: TileGapOption = None,
    plot: Annotated[Path | None, plot_option("the training curves")] = None,
    force: ForceOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train a model and rate it on held-out problems. If interrupted, the same command resumes."""
    checkpoint = claim_training_output(context, out, "circuit model", [Path(model)], force=force)
    import numpy as np

    from qiskit_qap.cli.train_problems import PAPER_MATCHING, default_effort, generate, read_folder
    from qiskit_qap.gradient_descent.processes import Processes
    from qiskit_qap.learning import fit
    from qiskit_qap.runtime import traits_of

    if data is not None and (problem or size or instances):
        raise ValueError("--data replaces --problem, --size and --instances.")
    if data is not None and data.resolve() in (file.resolve().parent for file in (out, plot) if file):
        raise ValueError(f"Every file in {data} is read as a problem. Write to another folder.")
    check_plot(plot, Path(model), out=out, force=force)
    model_rng, data_rng, fit_rng = np.random.default_rng(seed).spawn(3)
    trained = _make_model(model, blocks, m, model_rng)
    controls = decoupling, twirling, sampler_option, layout, fractional, tiles, tile_gap
    device, options = resolve_backend(
        backend, noise, correct_readout, qpu_seconds, job_record, timeout, *controls
    )
    paper = problem == PAPER_MATCHING
    if paper and model == "qap-qnn":
        from qiskit_qap.experiments.catalogue import MATCHING_INPUT_SCALE

        trained.input_scale = MATCHING_INPUT_SCALE  # type: ignore[attr-defined]
    effort_for = partial(default_effort, trained, traits_of(device), gradient, checkpoint, paper=paper)
    if data is None:
        family = problem or "mixed"
        cities = family.endswith("tsp") and "," not in family
        sizes = [count - cities for count in size] if size else [trained.size or 4 - cities]
        effort = effort_for(max(sizes))
        training, validation, test = generate(family, sizes, instances or effort.instances, data_rng)
    else:
        training, validation, test = read_folder(
            data, data_rng, decimal=decimal, columns=columns, encoding=encoding, negative=negative
        )
        effort = effort_for(max(each.size for each in training.problems))

    validation, labelled = validation.spread(effort.validation), loss in (None, "supervised")
    result = fit(
        trained,
        training.problems,
        training.truth if labelled else None,
        loss=loss,
        validation=validation.problems,
        validation_labels=validation.truth if labelled else None,
        steps=steps or effort.steps,
        restarts=restarts or effort.restarts,
        batch_size=batch_size,
        learning_rate=learning_rate,
        backend=device,
        shots=shots,
        gradient=gradient,
        seed=fit_rng,
        checkpoint=checkpoint,
        **options,
    )
    if Processes().rank:
        return
    trained.save(out)
    checkpoint.unlink()
    figures = {
        "model": repr(trained),
        "out": str(out),
        "initial_loss": result.history[0].loss,
        "validation_loss": result.best.loss,
        "circuits": result.circuits,
        "shots": result.shots,
        **_rate(trained, test, seed),
    }
    (print_json if as_json else _print_table)(figures)
    write_plot(plot, lambda plots: plots.plot_training(result))


def _make_model(name: str, blocks: int | None, m: int | None, rng: Any) -> CircuitModel:
    from qiskit_qap.models import CompactQNN, MatchingQNN, QapQNN, load_circuit_model

    shape: dict[str, Any] = {key: value for key, value in (("blocks", blocks), ("m", m)) if value}
    if name == QapQNN.family:
        return QapQNN(**shape, seed=rng)
    if name in (MatchingQNN.family, CompactQNN.family):
        if m:
            raise ValueError("--m is for qap-qnn only.")
        return (MatchingQNN if name == MatchingQNN.family else CompactQNN)(**shape)
    if not Path(name).exists():
        raise ValueError(
            f"--model takes matching-qnn, compact-qnn, qap-qnn or a model file, and there is no file {name}."
        )
    if shape:
        raise ValueError("A model file fixes --blocks and --m.")
    return load_circuit_model(name)


def _rate(model: CircuitModel, test: ProblemSplit, seed: int) -> dict[str, Any]:
    """One pass on the built-in simulator for the largest size, beside controls that give one answer too."""
    from qiskit_qap.solvers import MeanField, Metropolis, NoisyHungarian
    from qiskit_qap.solvers.quality import assess

    size = model.size or max(each.size for each in test.problems)
    problems = [each for each in test.problems if each.size == size]
    if not problems:
        return {"test_problems": 0}
    controls = {"control_": NoisyHungarian, "mean_field_": MeanField, "metropolis_": Metropolis}
    answers = {name: kind(0.0).propose(problems, shots=1, seed=seed) for name, kind in controls.items()}
    figures: dict[str, Any] = {"test_problems": len(problems), "test_size": size}
    for name, proposals in {"": model.decode_marginals(problems), **answers}.items():
        quality = assess(problems, proposals, test.truth)
        figures[f"{name}gap"] = quality.gap
        if test.truth is not None:
            figures[f"{name}accuracy"] = quality.accuracy
    if test.truth is not None:
        from qiskit_qap.experiments import Dataset, Trial
        from qiskit_qap.experiments.methods import DiagonalOnly

        positions = DiagonalOnly().answer(Trial(Dataset([], problems), seed))
        figures["control_accuracy"] = assess(problems, positions, test.truth).accuracy
    # A forbidden answer has an infinite gap, which JSON cannot hold.
    return {name: None if value == math.inf else value for name, value in figures.items()}


def _print_table(figures: dict[str, Any]) -> None:
    table = Table(show_header=False, box=None)
    table.add_row("Model", f"{figures['model']}, saved to {figures['out']}")
    table.add_row("Validation loss", f"{figures['initial_loss']:.4f} -> {figures['validation_loss']:.4f}")
    table.add_row("Circuits, shots", f"{figures['circuits']:,}, {figures['shots']:,}")
    if figures["test_problems"]:
        table.add_row("Test problems", f"{figures['test_problems']:,} of size {figures['test_size']}")
    for name, label in _RATINGS.items():
        if figures.get(name) is not None:
            table.add_row(label, f"{figures[name]:.2%}")
    stdout.print(table)
