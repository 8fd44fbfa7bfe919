"""``qiskit-qap compile``."""

from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from qiskit_qap.cli.console import JsonOption, SeedOption, print_json, stderr, stdout
from qiskit_qap.cli.outputs import ForceOption, check_output
from qiskit_qap.cli.plot_option import check_plot, plot_option, write_plot
from qiskit_qap.cli.problem_options import DecimalOption, DistancesOption, ProblemArgument, SenseOption
from qiskit_qap.support import write_atomically

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
    from qiskit.providers import BackendV2

    from qiskit_qap.models import CircuitModel
    from qiskit_qap.problems import QAP

_FORMATS = (".qpy", ".qasm")
_ROWS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "qubits": ("Qubits", "{:,}".format),
    "two_qubit_gates": ("Two-qubit gates", "{:,}".format),
    "depth": ("Depth", "{:,}".format),
    "two_qubit_depth": ("Two-qubit depth", "{:,}".format),
    "duration": ("Duration", lambda seconds: f"{seconds * 1e6:,.1f} us"),
    "fidelity": ("Estimated fidelity", "{:.2g}".format),
}

ModelOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A model file, instead of the shallow pretrained weights.")
]
DeviceOption = Annotated[
    str,
    typer.Option(
        "--backend", metavar="NAME", help="fake_NAME, a snapshot of a device; or ibm_NAME. No job is sent."
    ),
]
SizeOption = Annotated[
    int | None, typer.Option(min=2, help="Compile the circuit for sub-problems of this many items.")
]
LevelOption = Annotated[int, typer.Option(min=0, max=3, help="How widely to search for a route.")]
StockOption = Annotated[bool, typer.Option(help="Also compile with stock Qiskit, which takes longer.")]
OutOption = Annotated[
    Path | None,
    typer.Option(
        "--out", "--output", "-o", metavar="FILE", help="Write the circuit as .qpy or .qasm (OpenQASM 3)."
    ),
]


def run(
    file: ProblemArgument,
    distances: DistancesOption = None,
    sense: SenseOption = None,
    decimal: DecimalOption = None,
    model: ModelOption = None,
    backend: DeviceOption = "fake_boston",
    subproblem_size: SizeOption = None,
    optimization_level: LevelOption = 2,
    stock: StockOption = True,
    out: OutOption = None,
    plot: Annotated[Path | None, plot_option("the layout on the chip")] = None,
    force: ForceOption = False,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Compile a problem's circuit for a device, and compare its cost with stock Qiskit's."""
    from qiskit_qap.problems import read_problem
    from qiskit_qap.runtime import get_backend
    from transpile_passes.metrics import circuit_metrics
    from transpile_passes.preset import generate_qap_pass_manager
    from transpile_passes.stock import transpile_as_stock

    if out is not None:
        if out.suffix.lower() not in _FORMATS:
            raise ValueError(f"Cannot tell the format of {out}. End its name in .qpy or .qasm.")
        check_output(out, "circuit", (file, distances, model), force=force)
    check_plot(plot, file, distances, model, out=out, force=force)
    if backend.lower() == "aer":
        raise ValueError("Aer runs the layers without compiling them. Name a device, such as fake_boston.")
    problem = read_problem(file, distances=distances, sense=sense, decimal=decimal)
    network, device = _load(model), get_backend(backend)
    size = _circuit_size(problem, network, device, subproblem_size)
    circuit = network.bind(problem) if size == problem.size else _subproblem_circuit(network, size)
    _measure_vertices(circuit, size)

    with stderr.status("Compiling") as status:
        manager = generate_qap_pass_manager(
            device, optimization_level=optimization_level, seed_transpiler=seed
        )
        compiled = manager.run(circuit)
        if out is not None:
            write_atomically(out, _serialise(compiled, out.suffix.lower()))
        status.update("Compiling with stock Qiskit")
        baseline = transpile_as_stock(circuit, backend=device, seed=seed) if stock else None
    report = {
        "model": repr(network),
        "backend": device.name,
        "size": problem.size,
        "circuit_size": size,
        "whole_problem": size == problem.size,
        "parameters": compiled.num_parameters,
        **asdict(circuit_metrics(compiled, device)),
        "stock": None if baseline is None else asdict(circuit_metrics(baseline, device)),
        "file": None if out is None else str(out),
    }
    if json:
        print_json(report)
    else:
        _print_report(report)
    write_plot(plot, lambda plots: plots.plot_chip_layout(compiled, device))


def _load(path: Path | None) -> CircuitModel:
    from qiskit_qap.models import MatchingQNN, load_circuit_model

    return MatchingQNN.pretrained(shallow=True) if path is None else load_circuit_model(path)


def _circuit_size(problem: QAP, model: CircuitModel, device: BackendV2, wanted: int | None) -> int:
    """The whole size if the model solves that in one circuit, or else the size that solve cuts it to."""
    if wanted is not None:
        return min(wanted, problem.size)
    if problem.size <= max(model.sizes, default=problem.size):
        return problem.size
    return max([*model.on(device).sizes, 2])


def _subproblem_circuit(model: CircuitModel, size: int) -> QuantumCircuit:
    """The circuit with the model's weights, and with a sub-problem's features left as parameters."""
    from qiskit.circuit import Parameter

    ansatz = model.ansatz(size)
    # OpenQASM has no parameter vectors, and Qiskit orders lone parameters by name: x10 would precede x2.
    digits = len(str(len(ansatz.inputs)))
    features = [Parameter(f"x{index:0{digits}}") for index in range(len(ansatz.inputs))]
    values = zip((*ansatz.inputs, *ansatz.weights), (*features, *model.weights), strict=True)
    return ansatz.circuit.assign_parameters(dict(values), strict=False)


def _measure_vertices(circuit: QuantumCircuit, size: int) -> None:
    from qiskit import ClassicalRegister

    bits = ClassicalRegister(size * size, "meas")
    circuit.add_register(bits)
    circuit.measure(range(len(bits)), bits)


def _serialise(circuit: QuantumCircuit, suffix: str) -> bytes:
    from qiskit import qasm3, qpy

    if suffix == ".qasm":
        return qasm3.dumps(circuit).encode()
    content = io.BytesIO()
    qpy.dump(circuit, content)
    return content.getvalue()


def _print_report(report: dict[str, Any]) -> None:
    stdout.print(f"{report['model']} on {report['backend']}")
    if report["whole_problem"]:
        stdout.print(f"The whole problem, of size {report['size']}, in one circuit.")
    else:
        stdout.print(f"Not the whole problem, of size {report['size']}.")
        stdout.print(
            f"This circuit serves every sub-problem of size {report['circuit_size']}, "
            f"through {report['parameters']} parameters."
        )
    columns = {"qiskit-qap": report, "Stock Qiskit": report["stock"]}
    columns = {title: figures for title, figures in columns.items() if figures}
    table = Table("", box=None, pad_edge=False)
    for title in columns:
        table.add_column(title, justify="right")
    for key, (label, show) in _ROWS.items():
        if report[key] is not None:
            table.add_row(label, *(show(figures[key]) for figures in columns.values()))
    stdout.print(table)
    if report["file"]:
        stdout.print(f"Wrote {report['file']}", soft_wrap=True)
