"""The chip behind a sampler, however Ocean's composites wrap it, and the limits that its calls must keep."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import dimod
import networkx as nx
from dwave.cloud.solver import StructuredSolver
from dwave.preprocessing import ConnectedComponentsComposite, SpinReversalTransformComposite
from dwave.system import AutoEmbeddingComposite, EmbeddingComposite, ParallelEmbeddingComposite
from dwave.system.coupling_groups import coupling_groups

Range = tuple[float, float]
Coupler = tuple[Hashable, Hashable]

# The composites that pass each field and coupling on as it is. Others may rescale it, or reverse its sign.
_FAITHFUL = (dimod.StructureComposite, dimod.TrackingComposite, dimod.TruncateComposite)


@dataclass(frozen=True)
class Chip:
    """What a sampler accepts.

    Attributes:
        graph: The qubits and couplers that may be used, with the topology's name and size if it has one.
        chain_range: The range of the couplers within a chain, which on a QPU reaches further below 0.
        groups: Sets of couplers, each with the range in which their sum must lie.
        faithful: Whether the values reach the hardware as they are. If not, the ranges hold for any signs.
    """

    graph: nx.Graph
    h_range: Range
    j_range: Range
    chain_range: Range
    groups: list[tuple[list[Coupler], Range]]
    faithful: bool


def nested(sampler: dimod.Sampler) -> list[Any]:
    """The sampler and those inside it, the outermost first."""
    return [sampler, *nested(sampler.child)] if isinstance(sampler, dimod.Composite) else [sampler]


def has_chip(sampler: dimod.Sampler) -> bool:
    """Whether the sampler's variables are those of a fixed graph."""
    return any(isinstance(each, dimod.Structured) and each.nodelist for each in _same_variables(sampler))


def find_chip(sampler: dimod.Sampler) -> Chip:
    """The graph of the outermost structured sampler, with the topology and the limits of the innermost."""
    samplers = _same_variables(sampler)
    structured = [each for each in samplers if isinstance(each, dimod.Structured)]
    graph, whole, properties = nx.Graph(), structured[-1].to_networkx_graph(), samplers[-1].properties or {}
    graph.add_nodes_from(qubit for qubit in whole if qubit in structured[0].adjacency)
    graph.add_edges_from((p, q) for p, q in whole.edges if q in structured[0].adjacency.get(p, ()))
    graph.graph.update(whole.graph)
    faithful = all(isinstance(each, _FAITHFUL) for each in samplers[:-1]) and samplers == nested(sampler)

    def span(name: str, default: Range = (-1.0, 1.0)) -> Range:
        low, high = properties.get(name) or default
        return (low, high) if faithful else (max(low, -high), min(high, -low))

    groups: list[tuple[list[Coupler], Range]] = []
    if properties.get("per_qubit_coupling_range"):
        groups += [(list(graph.edges(qubit)), span("per_qubit_coupling_range")) for qubit in graph]
    if properties.get("per_group_coupling_range"):
        groups += [(group, span("per_group_coupling_range")) for group in coupling_groups(graph)]
    j_range = span("j_range")
    return Chip(graph, span("h_range"), j_range, span("extended_j_range", j_range), groups, faithful)


def submissions(sampler: dimod.Sampler, parameters: Mapping[str, Any], components: int) -> int:
    """How many problems one call sends to the innermost sampler, for a model of so many components."""
    count = 1
    for each in nested(sampler):
        if isinstance(each, SpinReversalTransformComposite):
            count *= max(parameters.get("num_spin_reversal_transforms") or len(parameters.get("srts", ())), 1)
        elif isinstance(each, ConnectedComponentsComposite):
            count *= components
    return count


def check_call(sampler: dimod.Sampler, qubits: int, parameters: Mapping[str, Any]) -> None:
    """Raise if the QPU would reject a call for its number of reads or its duration."""
    qpu = nested(sampler)[-1]
    properties, reads = qpu.properties or {}, parameters.get("num_reads", 1)
    if reads > (most := properties.get("num_reads_range", (1, reads))[1]):
        raise ValueError(f"The sampler takes at most {most:,} reads in a call, not {reads:,}.")
    if "problem_run_duration_range" not in properties:
        return
    limit = properties["problem_run_duration_range"][1]
    fixed, whole = (_microseconds(qpu, qubits, {**parameters, "num_reads": count}) for count in (0, reads))
    if whole > limit:
        raise ValueError(
            f"A call of {reads:,} reads would take {whole / 1e6:.3g} s, above the QPU's limit of "
            f"{limit / 1e6:.3g} s for one problem. Shorten the anneal, or take at most "
            f"{max(int(reads * (limit - fixed) / (whole - fixed)), 0):,} reads."
        )


def _microseconds(qpu: Any, qubits: int, parameters: dict[str, Any]) -> float:
    """A call's duration: Ocean's estimate, or for a mock the sum of the times that the parameters set."""
    is_real = isinstance(getattr(qpu, "solver", None), StructuredSolver)
    if is_real and qpu.properties.get("problem_timing_data"):
        return qpu.solver.estimate_qpu_access_time(qubits, **parameters)

    def setting(name: str) -> float:
        return parameters.get(name) or qpu.properties.get(f"default_{name}", 0)

    anneal = schedule[-1][0] if (schedule := parameters.get("anneal_schedule")) else setting("annealing_time")
    per_read = anneal + setting("readout_thermalization")
    return setting("programming_thermalization") + parameters["num_reads"] * per_read


def _same_variables(sampler: dimod.Sampler) -> list[Any]:
    """:func:`nested`, down to the first composite that maps the variables to others."""
    samplers = []
    for each in nested(sampler):
        if isinstance(each, ParallelEmbeddingComposite):
            break
        samplers.append(each)
        # AutoEmbeddingComposite keeps the variables of a model that fits the chip as it is.
        if isinstance(each, EmbeddingComposite) and not isinstance(each, AutoEmbeddingComposite):
            break
    return samplers
