"""What a graph or an array leaves out is forbidden or refused, and never read as some number."""

import networkx as nx
import numpy as np
import pytest

from qiskit_qap.problems import QAP, TSP, ProblemBatch, all_objectives, brute_force, read_problem

ROADS = [("a", "b", 4), ("b", "c", 7), ("c", "d", 3), ("d", "a", 9)]
FLOWS = np.array([[0.0, 9, 1], [9, 0, 4], [1, 4, 0]])
BAYS = np.array([[0.0, 2, 7], [2, 0, 5], [7, 5, 0]])
DIAGONAL = np.eye(3, dtype=bool)


def roads(kind=nx.Graph, name="km"):
    graph = kind()
    graph.add_weighted_edges_from(ROADS, weight=name)
    return graph


def optimum(problem):
    return brute_force(problem)[1][0]


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
@pytest.mark.parametrize(
    "make", [TSP.from_graph, lambda graph, **options: QAP.from_graphs(graph, graph, **options)]
)
def test_a_weight_that_an_edge_lacks_is_refused(kind, make):
    for options in ({"weight": "length"}, {}):
        with pytest.raises(ValueError, match=r"has no number under .* numbers under \['km'\]"):
            make(roads(kind), **options)
    with pytest.raises(ValueError, match="no number under 'km'"):
        make(kind(["ab", "bc", "ca"]), weight="km")
    for attributes in ({}, {"weight": None}, {"weight": "5 km"}):
        graph = roads(kind, "weight")
        graph.add_edge("a", "c", **attributes)
        with pytest.raises(ValueError, match="from 'a' to 'c' has no number"):
            make(graph)


def test_edges_count_as_one_on_request_or_if_they_hold_no_numbers():
    assert optimum(TSP.from_graph(roads(), weight="km")) == 23
    assert optimum(TSP.from_graph(roads(), weight=None)) == optimum(TSP.from_graph(nx.cycle_graph(4))) == 4


@pytest.mark.parametrize("form", [lambda array: array, list], ids=["array", "list of rows"])
def test_a_masked_road_is_closed(form):
    lengths = np.ma.masked_equal([[0, 1, -1, 5], [1, 0, 1, 1], [-1, 1, 0, 5], [5, 1, 5, 0]], -1)
    assert optimum(TSP(form(lengths))) == 12


def test_a_mask_forbids_pairs_and_places():
    assert optimum(QAP(np.ma.masked_equal(np.diag([1, 5, 4, 2]), 5), "max")) == 3
    linear = np.ma.array(np.zeros((3, 3)), mask=DIAGONAL)
    assert QAP.from_flow_distance(FLOWS, BAYS, linear=linear).objective([0, 2, 1]) == np.inf
    assert QAP.from_flow_distance(FLOWS, np.ma.masked_equal(BAYS, 7)).objective([0, 1, 2]) == np.inf


@pytest.mark.parametrize(
    "call",
    [
        TSP.from_coordinates,
        lambda masked: TSP.from_latitude_longitude(masked[:, :2]),
        lambda masked: QAP.from_points(BAYS, masked),
        lambda masked: QAP.from_flow_distance(masked, BAYS),
        lambda masked: QAP.from_flow_distance(FLOWS, masked, sense="max"),
        lambda masked: ProblemBatch(masked[:1, 1:2, None], [1]),
        lambda masked: QAP(np.eye(9)).objective(masked[0]),
        lambda masked: TSP(BAYS).length(masked[0]),
    ],
)
def test_any_other_mask_is_refused(call):
    values = np.arange(9).reshape(3, 3)
    with pytest.raises(ValueError, match="masked entries"):
        call(np.ma.masked_equal(values, 1))
    assert call(np.ma.array(values, mask=False)) is not None


@pytest.mark.parametrize(
    "mark", [lambda m: np.where(DIAGONAL, np.inf, m), lambda m: np.ma.array(m, mask=DIAGONAL)]
)
@pytest.mark.parametrize("sense", ["min", "max"])
def test_a_marked_diagonal_of_a_layout_counts_as_zero(mark, sense):
    expected = all_objectives(QAP.from_flow_distance(FLOWS, BAYS, sense=sense))
    for pair in ((mark(FLOWS), mark(BAYS)), (FLOWS + DIAGONAL, mark(BAYS)), (mark(FLOWS), BAYS + DIAGONAL)):
        np.testing.assert_array_equal(all_objectives(QAP.from_flow_distance(*pair, sense=sense)), expected)


def test_two_tables_with_inf_on_their_diagonals(tmp_path):
    (tmp_path / "flows.csv").write_text(",Saw,Drill,Paint\nSaw,inf,9,1\nDrill,9,inf,4\nPaint,1,4,inf\n")
    (tmp_path / "bays.csv").write_text(",A,B,C\nA,inf,2,7\nB,2,inf,5\nC,7,5,inf\n")
    assert optimum(read_problem(tmp_path / "flows.csv", distances=tmp_path / "bays.csv")) == 90
