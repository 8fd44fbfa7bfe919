"""``qiskit-qap solve``."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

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
from qiskit_qap.cli.console import JsonOption, SeedOption
from qiskit_qap.cli.outputs import ForceOption, check_output
from qiskit_qap.cli.plot_option import check_plot, plot_option, write_plot
from qiskit_qap.cli.problem_options import (
    PROBLEM_HELP,
    BandwidthOption,
    ColumnsOption,
    DecimalOption,
    DistancesOption,
    EncodingOption,
    MatchOption,
    NegativeOption,
    SenseOption,
)
from qiskit_qap.support import RunError

_SEARCH, _OUTPUT = "Method and budget", "Output"


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(*names, help=text, rich_help_panel=panel, metavar=metavar)


FilesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help=f"{PROBLEM_HELP} Several files share a device's jobs. In the options' file names, {{name}} "
        "stands for each one's name, as in --out {name}.json.",
        show_default=False,
    ),
]
MethodOption = Annotated[
    str,
    _option(
        _SEARCH,
        "model runs the trained circuit. Controls, the same search without a circuit: uniform, hungarian, "
        "mean-field, metropolis, exact. Classical solvers: tabu, fast-tsp, qubo, faq, 2-opt. The QAP-QNN "
        "paper's baselines: rrwm, ipfp, sm, ngm, nearest-insertion, random-insertion, farthest-insertion, "
        "qaoa, c-qaoa.",
        metavar="NAME",
    ),
]
ModelOption = Annotated[
    Path | None, _option(_SEARCH, "A model file, instead of the pretrained weights.", metavar="FILE")
]
FixedOption = Annotated[
    Path | None,
    _option(
        _SEARCH, "Items that must keep their places: a solution table with only their rows.", metavar="FILE"
    ),
]
StartOption = Annotated[
    Path | None, _option(_SEARCH, "A solution file to improve on. The answer is never worse.", metavar="FILE")
]
DecodeOption = Annotated[
    Literal["shots", "marginals"],
    _option(_SEARCH, "Take the best shot, or the one assignment that fits the qubits' probabilities best."),
]
ShotsOption = Annotated[int | None, _option(_SEARCH, "Shots for each circuit.", metavar="N")]
SubproblemsOption = Annotated[
    int | None,
    _option(
        _SEARCH,
        "A large problem is improved a few items at a time. This is how many such sub-problems to try. "
        "By default it grows with the problem, on a device as far as --qpu-seconds allow.",
        metavar="N",
    ),
]
SizeOption = Annotated[
    int | None, _option(_SEARCH, "The items in each sub-problem (default 5).", metavar="N")
]
RoundsOption = Annotated[
    int | None,
    _option(_SEARCH, "Run the sub-problems in this many batches. On a device each is a job.", metavar="N"),
]
TimeLimitOption = Annotated[
    float | None,
    _option(
        _SEARCH,
        "Search for this long. Unlike --subproblems, a seed may not repeat the answer.",
        metavar="SECONDS",
    ),
]
FormatOption = Annotated[
    Literal["table", "json", "csv", "sln", "tour"], _option(_OUTPUT, "What to print.", "--format")
]
OutputOption = Annotated[
    Path | None,
    _option(
        _OUTPUT,
        "Also write the answer to a .json, .csv, .sln or .tour file.",
        "--out",
        "--output",
        "-o",
        metavar="FILE",
    ),
]
QuietOption = Annotated[bool, _option(_OUTPUT, "Show no progress.", "--quiet", "-q", metavar="")]


def run(
    files: FilesArgument,
    distances: DistancesOption = None,
    match: MatchOption = None,
    bandwidth: BandwidthOption = None,
    sense: SenseOption = None,
    decimal: DecimalOption = None,
    columns: ColumnsOption = None,
    encoding: EncodingOption = "utf-8",
    negative: NegativeOption = None,
    method: MethodOption = "model",
    model: ModelOption = None,
    fixed: FixedOption = None,
    start: StartOption = None,
    decode: DecodeOption = "shots",
    shots: ShotsOption = None,
    subproblems: SubproblemsOption = None,
    subproblem_size: SizeOption = None,
    rounds: RoundsOption = None,
    time_limit: TimeLimitOption = None,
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
    form: FormatOption = "table",
    output: OutputOption = None,
    plot: Annotated[Path | None, plot_option("the answer", _OUTPUT)] = None,
    force: ForceOption = False,
    quiet: QuietOption = False,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Find a short tour, a layout or a matching for the problem in each file.

    It needs no training and no account. Ctrl-C ends a search with its best answer so far.
    """
    from qiskit_qap.cli.result_text import print_outcome, print_total
    from qiskit_qap.loading import load_model
    from qiskit_qap.problems import read_problem
    from qiskit_qap.problems.files.solution_reading import read_pins, read_solution
    from qiskit_qap.problems.files.solution_writing import check_solution_format
    from qiskit_qap.solvers import solve_many

    if json and form not in ("table", "json"):
        raise ValueError(f"--json and --format {form} contradict each other.")
    if len(files) > 1 and form not in ("table", "json"):
        raise ValueError(f"--format {form} holds one answer. For several, use --out '{{name}}.{form}'.")

    def each(path: Path | None) -> list[Any]:
        """The option's file for each problem."""
        names = (Path(file.name.removesuffix(".gz")).stem for file in files)
        return [path and Path(str(path).replace("{name}", name)) for name in names]

    outputs, plots = each(output), each(plot)
    for paths in outputs, plots:
        if paths[0] and len({path.resolve() for path in paths}) < len(files):
            raise ValueError(
                f"Several answers would be written to one file, such as {paths[0]}. Put {{name}} in its "
                "name, and give the problems' files different names."
            )
    inputs = [*files, model, *(path for option in (distances, match, fixed, start) for path in each(option))]
    problems = [
        read_problem(
            file,
            distances=own_distances,
            match=own_match,
            bandwidth=bandwidth,
            sense=sense,
            decimal=decimal,
            columns=columns,
            encoding=encoding,
            negative=negative,
        )
        for file, own_distances, own_match in zip(files, each(distances), each(match), strict=True)
    ]
    for problem, own_output, own_plot in zip(problems, outputs, plots, strict=True):
        if form != "table":
            check_solution_format(problem, form)
        if own_output:
            check_solution_format(problem, own_output.suffix.lower().lstrip("."))
            check_output(own_output, "solution", inputs, force=force)
        check_plot(own_plot, *inputs, out=own_output, force=force)
    controls = decoupling, twirling, sampler_option, layout, fractional, tiles, tile_gap
    device, options = resolve_backend(
        backend, noise, correct_readout, qpu_seconds, job_record, timeout, *controls
    )
    outcomes = solve_many(
        problems,
        method=method,
        model=load_model(model) if model else None,
        backend=device,
        fixed=[path and read_pins(path, one) for path, one in zip(each(fixed), problems, strict=True)],
        start=[
            path and read_solution(path, one).assignment
            for path, one in zip(each(start), problems, strict=True)
        ],
        decode=decode,
        shots=shots,
        subproblems=subproblems,
        subproblem_size=subproblem_size,
        rounds=rounds,
        time_limit=time_limit,
        seed=seed,
        progress=not quiet,
        **options,
    )
    # Neither a full disk nor a closed pipe may cost an answer, so every step runs, the last one added first.
    form = "json" if json else form
    with ExitStack() as steps:
        steps.callback(print_total, outcomes, form)
        for file, outcome, own_output, own_plot in reversed(
            [*zip(files, outcomes, outputs, plots, strict=True)]
        ):
            if not isinstance(outcome, Exception):
                steps.callback(write_plot, own_plot, partial(_draw, outcome))
            steps.callback(print_outcome, outcome, form, file if len(files) > 1 else None)
            if own_output and not isinstance(outcome, Exception):
                steps.callback(outcome.save, own_output)
    if failures := sum(isinstance(outcome, Exception) for outcome in outcomes):
        raise RunError(f"There is no answer for {failures} of the {len(files)} files.")


def _draw(result: Any, plots: Any) -> Any:
    return plots.plot_solution(result.problem, result.assignment)
