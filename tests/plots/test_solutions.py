import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from qiskit_qap import QAP, TSP, read_problem
from qiskit_qap.plots import plot_marginals, plot_matching, plot_qubo, plot_solution, plot_tour, save_figure

CORNERS = np.array([(0, 0), (3, 4), (3, 0), (0, 4)])


def test_tour_is_closed_and_in_order(legible):
    figure = plot_tour(TSP.from_coordinates(CORNERS, names="abcd"), [0, 2, 1, 3])
    assert figure.axes[0].lines[0].get_xydata().tolist() == CORNERS[[0, 2, 1, 3, 0]].tolist()
    assert {"a", "b", "c", "d", "Tour length 14"} <= set(legible(figure))


def test_longitude_runs_across(legible):
    problem = read_problem("examples/capitals.csv")
    figure = plot_solution(problem, range(problem.size))
    assert figure.axes[0].lines[0].get_xydata()[0].tolist() == [-0.13, 51.51]
    assert {"London", "Longitude", "Latitude"} <= set(legible(figure))


def test_a_table_of_distances_gets_a_true_map(legible):
    figure = plot_tour(TSP(cdist(CORNERS, CORNERS)), range(4))
    drawn = figure.axes[0].lines[0].get_xydata()[:4]
    np.testing.assert_allclose(cdist(drawn, drawn), cdist(CORNERS, CORNERS), atol=1e-3)
    assert "x, fitted to the distances" in legible(figure)


def test_crowded_and_odd_names_stay_legible(legible):
    names = [r"$\oops$", "a" * 99, *(f"Town number {number}" for number in range(38))]
    points = np.vstack([(-1, 0), (-1, 1), np.random.default_rng(0).random((38, 2))])
    texts = legible(plot_tour(TSP.from_coordinates(points, names=names), range(40)))
    assert {r"\$\oops\$", "a" * 23 + "…"} <= set(texts)
    assert 5 < sum(text.startswith("Town") for text in texts) < 38


def test_floor_plan_joins_the_places_of_the_items(legible):
    flow = [[0, 9, 0], [0, 0, 1], [0, 0, 0]]
    problem = QAP.from_flow_distance(flow, cdist(CORNERS, CORNERS), item_names="ABC", place_names="wxyz")
    figure = plot_solution(problem, [0, 2, 1])
    lines = figure.axes[0].collections[0]
    assert [np.linalg.norm(end - start) for start, end in lines.get_segments()] == pytest.approx([3, 4], 1e-3)
    assert lines.get_linewidths()[0] > 3 * lines.get_linewidths()[1]
    assert {"A at w", "B at y", "C at x", "z (empty)", "Objective 31"} <= set(legible(figure))


def test_floor_plan_finds_distances_that_come_first():
    flow = np.zeros((4, 4))
    flow[2, 3] = 1
    figure = plot_solution(QAP.from_flow_distance(cdist(CORNERS, CORNERS), flow), [2, 3, 0, 1])
    ((start, end),) = figure.axes[0].collections[0].get_segments()
    assert np.linalg.norm(end - start) == pytest.approx(5, 1e-3)
    assert figure.axes[0].get_title() == "Objective 5"


@pytest.mark.parametrize(
    "problem",
    [
        QAP(np.eye(1)),
        QAP(np.eye(25)),
        QAP.from_flow_distance([[0]], [[0]]),
        QAP.from_flow_distance(np.eye(90), np.random.default_rng(0).random((90, 90))),
    ],
    ids=repr,
)
def test_a_problem_without_a_plan_gets_a_grid(legible, problem):
    places = np.roll(range(problem.size), 1)
    figure = plot_solution(problem, places)
    assert figure.axes[0].collections[0].get_offsets().tolist() == [[a, i] for i, a in enumerate(places)]
    assert {"Item", "Place"} <= set(legible(figure))


def test_matching_marks_wrong_lines(legible):
    second = CORNERS + 10
    figure = plot_matching(CORNERS[:3], second, [3, 1, 0], truth=[3, 1, 2])
    assert [line.xy2.tolist() for line in figure.artists] == second[[3, 1, 0]].tolist()
    assert [line.get_linestyle() for line in figure.artists] == ["-", "-", "--"]
    assert {"2 right", "1 wrong"} <= set(legible(figure))


def test_marginals_have_items_as_rows(legible):
    marginals = [[0.1, 0.9], [0.7, 0.2]]
    problem = QAP(np.eye(4), item_names=["saw", "lathe"], place_names=["north", "south"])
    figure, (_, ax) = plt.subplots(1, 2, figsize=(9, 4), subplot_kw={"xlabel": "mine"}, layout="constrained")
    assert plot_marginals(marginals, problem=problem, assignment=[1, 0], ax=ax) is figure
    assert ax.images[0].get_array().tolist() == marginals
    assert [label.get_text() for label in ax.get_yticklabels()] == ["saw", "lathe"]
    np.testing.assert_allclose([frame.get_center() for frame in ax.patches], [(1, 0), (0, 1)], atol=1e-9)
    assert {"0.90", "south", "Probability"} <= set(legible(figure))


@pytest.mark.parametrize(
    ("items", "assignment", "framed"),
    [(3, [1, -1, 0], [1, 2, 0]), (2, [2, 0], [2, 0]), (2, [2, 0, 1], [2, 0])],
)
def test_marginals_frame_the_answers_of_rectangular_problems(items, assignment, framed):
    figure = plot_marginals(np.eye(3), problem=QAP(np.eye(6), items=items), assignment=assignment)
    assert [round(frame.get_center()[0]) for frame in figure.axes[0].patches] == framed


def test_qubo_hides_absent_couplings_and_dots_the_state(legible):
    figure = plot_qubo([[-2, 0, 0.5], [0, 1, 0], [0.5, 0, -1]], state=[1, 0, 1])
    image = figure.axes[0].images[0]
    assert (image.get_clim(), image.get_array().mask.sum()) == ((-2, 2), 4)
    assert figure.axes[0].collections[0].get_offsets().tolist() == [[0, 0], [2, 0], [0, 2], [2, 2]]
    assert "Dots: the terms of the energy -2" in legible(figure)


def test_a_pair_of_fields_shows_its_strongest_entry(legible):
    figure = plot_qubo([[-1, 3, 0, 0], [3, -1, 0, 0], [1, 0, 0, 0], [-2, 0, 0, 0]], field=2)
    assert figure.axes[0].images[0].get_array().tolist() == [[3, None], [-2, None]]
    assert "Field" in legible(figure)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot_marginals(np.zeros((1, 3, 3))), "square matrix"),
        (lambda: plot_marginals(np.eye(3), problem=QAP(np.eye(4))), "of size 2"),
        (lambda: plot_matching(CORNERS, CORNERS, [0, 0, 1, 2]), "more than once"),
        (lambda: plot_tour(TSP.from_coordinates(CORNERS), [0, 1, 2]), "must list 4"),
        (lambda: plot_qubo(np.eye(3), state=[1, 0]), "3 bits"),
        (lambda: plot_qubo(np.eye(3), field=2), "must divide"),
    ],
)
def test_bad_input_is_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


@pytest.mark.parametrize(("name", "start"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.svg", b"<?xml")])
def test_formats(tmp_path, name, start):
    save_figure(plt.figure(figsize=(1, 1)), tmp_path / "new" / name)
    assert (tmp_path / "new" / name).read_bytes().startswith(start)


def test_items_without_a_place_and_forbidden_roads_are_drawn():
    points = np.random.default_rng(0).random((4, 2))
    assert len(plot_matching(points, points[:2], [1, -1, 0, -1]).artists) == 2
    layout = QAP.from_flow_distance(np.ones((3, 3)), 1 - np.eye(2), place_names="xy")
    assert plot_solution(layout, [1, -1, 0]).axes[0].get_xlim() == (-0.5, 1.5)
    roads = TSP([[0, 2, np.inf, 5], [2, 0, 3, np.inf], [np.inf, 3, 0, 4], [5, np.inf, 4, 0]])
    assert np.isfinite(plot_solution(roads, [0, 1, 2]).axes[0].lines[0].get_xydata()).all()
