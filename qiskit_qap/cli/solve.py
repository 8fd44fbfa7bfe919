"""``qiskit-qap solve``."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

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
    BandwidthOption,
    ColumnsOption,
    DecimalOption,
    DistancesOption,
    EncodingOption,
    MatchOption,
    NegativeOption,
    ProblemArgument,
    SenseOption,
)

_SEARCH, _OUTPUT = "Method and budget", "Output"


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(*names, help=text, rich_help_panel=panel, metavar=metavar)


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
        "By default it grows with the problem, and on a device it fills --qpu-seconds.",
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
    file: ProblemArgument,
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
    """Find a short tour, a layout or a matching for the problem in a file.

    It needs no training and no account. Ctrl-C ends a search with its best answer so far.
    """
    from qiskit_qap.cli.result_text import print_result
    from qiskit_qap.loading import load_model
    from qiskit_qap.problems import read_problem
    from qiskit_qap.problems.files.solution_reading import read_pins, read_solution
    from qiskit_qap.problems.files.solution_writing import check_solution_format
    from qiskit_qap.solvers import solve

    if json and form not in ("table", "json"):
        raise ValueError(f"--json and --format {form} contradict each other.")
    problem = read_problem(
        file,
        distances=distances,
        match=match,
        bandwidth=bandwidth,
        sense=sense,
        decimal=decimal,
        columns=columns,
        encoding=encoding,
        negative=negative,
    )
    if form != "table":
        check_solution_format(problem, form)
    if output:
        check_solution_format(problem, output.suffix.lower().lstrip("."))
        check_output(output, "solution", (file, distances, match, model, fixed, start), force=force)
    check_plot(plot, file, distances, match, model, fixed, start, out=output, force=force)
    controls = decoupling, twirling, sampler_option, layout, fractional, tiles, tile_gap
    device, options = resolve_backend(
        backend, noise, correct_readout, qpu_seconds, job_record, timeout, *controls
    )
    result = solve(
        problem,
        method=method,
        model=load_model(model) if model else None,
        backend=device,
        fixed=read_pins(fixed, problem) if fixed else None,
        start=read_solution(start, problem).assignment if start else None,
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
    try:
        if output:
            result.save(output)
    finally:
        # Neither a full disk nor a closed pipe may cost the answer.
        print_result(result, "json" if json else form)
    write_plot(plot, lambda plots: plots.plot_solution(problem, result.assignment))
