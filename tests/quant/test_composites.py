import dimod
import networkx as nx
import numpy as np
import pytest
from dwave import preprocessing, system
from dwave.cloud.solver import StructuredSolver
from dwave.cloud.testing.mocks import qpu_problem_timing_data
from dwave.samplers import SimulatedAnnealingSampler
from dwave.system.coupling_groups import coupling_groups
from dwave.system.testing import MockDWaveSampler

from qiskit_qap.quant import as_solver, exhaustive_search, hardware_mask
from qiskit_qap.quant.annealing import Annealer

SpinReversal = preprocessing.SpinReversalTransformComposite
K44, DENSE = hardware_mask("chimera", 8), hardware_mask("dense", 8)


class StrictQpu(MockDWaveSampler):
    """Rejects what D-Wave's solvers reject without rescaling, and keeps each problem."""

    def __init__(self, topology="chimera", shape=(4, 4, 4), **properties):
        super().__init__(
            topology_type=topology,
            topology_shape=list(shape),
            properties=properties,
            substitute_sampler=SimulatedAnnealingSampler(),
            substitute_kwargs={"num_sweeps": 100, "beta_range": (0.3, 100), "seed": 0},
        )
        self.problems = []

    def sample(self, bqm, **parameters):
        def within(name, values):
            low, high = self.properties.get(name) or (-np.inf, np.inf)
            assert all(low <= value <= high for value in values), name

        within("h_range", bqm.linear.values())
        within("extended_j_range", bqm.quadratic.values())
        within("per_qubit_coupling_range", (sum(bqm.adj[qubit].values()) for qubit in bqm.variables))
        groups = coupling_groups(self.to_networkx_graph())
        within("per_group_coupling_range", (sum(bqm.quadratic.get(e, 0) for e in group) for group in groups))
        self.problems.append(bqm.copy())
        return super().sample(bqm, **parameters)


def solves_all(solver, mask, count):
    qubos = np.random.default_rng(0).uniform(-1, 1, (count, *mask.shape)) * mask
    return np.array_equal(solver.solve(qubos, mask=mask), exhaustive_search(qubos)[0])


def restricted(qpu):
    return dimod.StructureComposite(qpu, qpu.nodelist, qpu.edgelist)


@pytest.mark.parametrize(
    "wrap",
    [
        SpinReversal,
        dimod.TrackingComposite,
        restricted,
        preprocessing.ScaleComposite,
        system.AutoEmbeddingComposite,
        lambda qpu: dimod.TrackingComposite(SpinReversal(restricted(qpu), seed=0)),
    ],
)
def test_a_composite_gets_all_tiles_in_one_call(wrap):
    qpu = StrictQpu()
    solver = as_solver(wrap(qpu), reads=20)
    assert solves_all(solver, K44, 16)
    assert len(qpu.problems) == solver.calls == solver.qpu_calls(K44, [16]) == 1


def test_a_restricted_chip_keeps_its_topology_and_uses_only_its_own_qubits():
    qpu = StrictQpu()
    half = dimod.StructureComposite(qpu, range(64), [edge for edge in qpu.edgelist if max(edge) < 64])
    assert solves_all(as_solver(half, reads=20), K44, 16)
    assert [sorted(problem.variables) for problem in qpu.problems] == [list(range(64))] * 2


@pytest.mark.parametrize(
    ("wrap", "parameters", "calls"),
    [
        (SpinReversal, {"num_spin_reversal_transforms": 3}, 6),
        (preprocessing.ConnectedComponentsComposite, {}, 17),
    ],
)
def test_a_composite_that_multiplies_the_calls_is_counted(wrap, parameters, calls):
    qpu = StrictQpu()
    annealer = Annealer(wrap(qpu), reads=20, parameters=parameters)
    assert solves_all(annealer, K44, 17)
    assert len(qpu.problems) == annealer.calls == annealer.qpu_calls(K44, [17]) == calls


def test_a_parallel_embedding_supplies_the_tiles_and_drops_nothing():
    qpu, cells = StrictQpu(), [{bit: [8 * cell + bit] for bit in range(8)} for cell in range(3)]
    source = nx.Graph(np.triu(K44, 1))
    solver = as_solver(system.ParallelEmbeddingComposite(qpu, embeddings=cells, source=source), reads=20)
    assert solves_all(solver, K44, 7)
    assert [len(problem) for problem in qpu.problems] == [24, 24, 8]
    with pytest.raises(ValueError, match="embeddings do not hold"):
        solves_all(solver, DENSE, 1)


def test_chains_use_the_extended_range_unless_their_signs_may_be_reversed():
    qpu = StrictQpu()
    for sampler in (qpu, SpinReversal(qpu, seed=0)):
        Annealer(sampler, reads=1, chain_strength=3).solve(np.ones((1, 8, 8)) - 8 * np.eye(8))
    assert [max(map(abs, problem.quadratic.values())) for problem in qpu.problems] == pytest.approx([2, 1])


@pytest.mark.parametrize("wrap", [lambda qpu: qpu, lambda qpu: SpinReversal(qpu, seed=0)])
@pytest.mark.parametrize(
    "chip",
    [
        {"topology": "pegasus", "shape": [3], "per_qubit_coupling_range": [-1.8, 1.5]},
        {
            "topology": "zephyr",
            "shape": [2, 4],
            "per_qubit_coupling_range": None,
            "per_group_coupling_range": [-1.3, 1],
        },
    ],
)
def test_sums_of_couplings_keep_their_limits(chip, wrap):
    assert solves_all(as_solver(wrap(StrictQpu(**chip)), reads=30), DENSE, 4)


@pytest.mark.parametrize("wrap", [lambda qpu: qpu, SpinReversal, system.EmbeddingComposite])
@pytest.mark.parametrize("timing", [None, qpu_problem_timing_data()])
def test_a_call_that_is_too_long_is_refused_before_it_is_sent(wrap, timing):
    qpu = StrictQpu(problem_run_duration_range=[0, 1e6], problem_timing_data=timing)
    description = {"identity": {"name": "mock"}, "properties": qpu.properties}
    qpu.solver = StructuredSolver(client=None, data=description)
    solver = as_solver(wrap(qpu), reads=600)
    solver.parameters["annealing_time"] = 2000
    with pytest.raises(ValueError, match=r"limit of 1 s.*at most 4\d\d reads"):
        solves_all(solver, K44, 1)
    with pytest.raises(ValueError, match="at most 10,000 reads"):
        solves_all(as_solver(wrap(qpu), reads=10_001), K44, 1)
    assert not qpu.problems
