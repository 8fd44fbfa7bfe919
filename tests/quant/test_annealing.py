import itertools
from concurrent.futures import Future

import dimod
import networkx as nx
import numpy as np
import pytest
from dwave.embedding import verify_embedding
from dwave.system import EmbeddingComposite
from dwave.system.testing import MockDWaveSampler

from qiskit_qap.quant import GraphMatching, QuAnt, SamplerError, as_solver, exhaustive_search, hardware_mask
from qiskit_qap.quant.annealing import Annealer, SamplerSolver, mock_qpu, to_bqm
from qiskit_qap.quant.arrays import energies
from qiskit_qap.support import RunError

TOPOLOGIES = ["chimera", "pegasus", "zephyr"]


def random_qubos(count, mask, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(-1, 1, (count, *mask.shape)) * mask * 10 ** rng.uniform(-3, 3, (count, 1, 1))


def share_at_minimum(qubos, states):
    return np.isclose(energies(qubos, states[:, :1]), exhaustive_search(qubos)[1], atol=0).mean()


class Recorder(MockDWaveSampler):
    """Keeps each problem, and answers with the reads that a test gives it."""

    reads = None

    def sample(self, bqm, **parameters):
        self.bqm = bqm
        if self.reads is None:
            return super().sample(bqm, **parameters)
        return dimod.SampleSet.from_samples_bqm(self.reads, bqm).aggregate()


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize("missing", [0, 100])
def test_141_qubos_come_back_complete_in_order_and_at_their_minima(topology, missing):
    chip = mock_qpu(topology, missing=np.random.default_rng(0).choice(2048, missing).tolist())
    annealer = Annealer(chip, reads=32)
    for name in ("chimera", "dense"):
        qubos, calls = random_qubos(141, mask := hardware_mask(name, 8)), annealer.calls
        states = annealer.solve(qubos, mask=mask)
        assert states.shape == (141, 1, 8)
        assert share_at_minimum(qubos, states) >= 0.99
        assert annealer.calls - calls == annealer.qpu_calls(mask, [141])
        if name == "chimera":
            assert (annealer.calls, annealer.chains) == (1, 0)


def test_a_batch_larger_than_the_chip_takes_more_calls_and_drops_nothing():
    annealer = Annealer(
        MockDWaveSampler(topology_shape=[2, 2, 4], substitute_sampler=mock_qpu("chimera").substitute_sampler),
        reads=8,
    )
    qubos = random_qubos(10, hardware_mask("chimera", 8))
    assert share_at_minimum(qubos, annealer.solve(qubos, seed=0)) >= 0.9
    assert annealer.calls == 3


@pytest.mark.parametrize(
    ("topology", "shape"), [("chimera", [6, 6, 4]), ("pegasus", [5]), ("zephyr", [3, 4])]
)
def test_tiles_are_valid_disjoint_embeddings_that_avoid_broken_parts(topology, shape):
    whole = MockDWaveSampler(topology_type=topology, topology_shape=shape)
    chip = MockDWaveSampler(
        topology_type=topology,
        topology_shape=shape,
        broken_nodes=whole.nodelist[5::97],
        broken_edges=whole.edgelist[::101],
    )
    graph = chip.to_networkx_graph()
    for name in (topology, "fields", "dense", "diagonal"):
        mask = hardware_mask(name, 10, field=5)
        tiles = Annealer(chip).layout(mask).tiles
        qubits = [qubit for tile in tiles for chain in tile for qubit in chain]
        assert len(qubits) == len(set(qubits))
        assert tiles
        assert all(verify_embedding(dict(enumerate(t)), nx.Graph(np.triu(mask, 1)), graph) for t in tiles)
        if name in (topology, "diagonal"):
            assert len(qubits) == 10 * len(tiles) > 10


def test_each_tile_fills_the_hardware_ranges_and_keeps_its_qubos_energies():
    chip, mask = Recorder(), hardware_mask("dense", 5)
    annealer, qubos = Annealer(chip, reads=1), random_qubos(2, mask)
    annealer.solve(qubos)
    states = np.array(list(itertools.product((0, 1), repeat=5)))
    for qubo, tile in zip(qubos, annealer.layout(mask).tiles, strict=False):
        part = chip.bqm.copy()
        part.remove_variables_from(set(part.variables) - {qubit for chain in tile for qubit in chain})
        bit = {qubit: index for index, chain in enumerate(tile) for qubit in chain}
        loads = [abs(value) / (2 if bit[p] == bit[q] else 1) for (p, q), value in part.quadratic.items()]
        assert max(*loads, *np.abs([*part.linear.values()]) / 4) == pytest.approx(1)
        embedded = [
            part.energy({q: 2 * x[i] - 1 for i, chain in enumerate(tile) for q in chain}) for x in states
        ]
        assert np.corrcoef(embedded, [x @ qubo @ x for x in states])[0, 1] == pytest.approx(1, abs=1e-12)


def test_broken_chains_are_counted_in_every_read_and_settled_by_majority():
    chip, mask = Recorder(), hardware_mask("dense", 8)
    annealer = Annealer(chip)
    tile = annealer.layout(mask).tiles[0]
    whole = {qubit: 1 for chain in tile for qubit in chain}
    broken = whole | {max(tile, key=len)[0]: -1}
    chip.reads = [broken, broken, whole]
    assert len(max(tile, key=len)) > 2
    assert annealer.solve(random_qubos(1, mask), count=2).tolist() == [[[1] * 8] * 2]
    assert (annealer.broken_chains, annealer.chains) == (2, 3 * sum(len(chain) > 1 for chain in tile))


def test_a_structured_sampler_without_a_topology_gets_one_tile():
    ring = nx.relabel_nodes(nx.cycle_graph(5), dict(enumerate("abcde")))
    solver = as_solver(dimod.StructureComposite(dimod.ExactSolver(), list(ring), list(ring.edges)))
    qubos = random_qubos(3, hardware_mask("dense", 3))
    assert share_at_minimum(qubos, solver.solve(qubos)) == 1
    with pytest.raises(ValueError, match="does not fit"):
        solver.solve(random_qubos(1, hardware_mask("dense", 4)))


def test_a_zero_qubo_and_couplings_outside_the_mask():
    annealer = Annealer(MockDWaveSampler(), reads=1)
    assert annealer.solve(np.zeros((2, 8, 8)), mask=hardware_mask("dense", 8)).shape == (2, 1, 8)
    with pytest.raises(ValueError, match="outside the mask"):
        annealer.solve(np.ones((1, 8, 8)), mask=hardware_mask("chimera", 8))


def test_the_bqm_sums_both_triangles_and_has_no_zero_couplers():
    bqm = to_bqm([[1, 2, 0], [3, -1, 0], [0, 0, 0]])
    assert bqm == dimod.BQM({0: 1, 1: -1, 2: 0}, {(0, 1): 5}, 0, "BINARY")


def test_simulated_annealing_takes_a_batch_of_mixed_scales_in_one_seeded_call():
    solver, qubos = as_solver("simulated"), random_qubos(40, hardware_mask("dense", 12))
    states = solver.solve(qubos, count=3, seed=0)
    assert share_at_minimum(qubos, states) == 1
    assert solver.calls == 1
    np.testing.assert_array_equal(states, solver.solve(qubos, count=3, seed=0))


def test_a_samplers_states_are_distinct_sorted_and_padded_with_the_lowest():
    qubos = random_qubos(3, hardware_mask("dense", 2))
    states = SamplerSolver(dimod.ExactSolver()).solve(qubos, count=6)
    np.testing.assert_array_equal(states, exhaustive_search(qubos, count=4)[0][:, [0, 1, 2, 3, 0, 0]])


def test_a_qpu_inside_a_composite_is_announced_with_one_call_for_each_qubo(capsys):
    task = GraphMatching(2)
    model = QuAnt(task, sampler=EmbeddingComposite(MockDWaveSampler()))
    model.predict(task.generate(3).instances)
    assert "will make 3 QPU calls" in capsys.readouterr().err
    assert model.solver.calls == 3
    assert model.traits.paid and not model.traits.fast
    assert QuAnt(task, sampler="simulated").traits.fast


def test_a_late_failure_and_an_empty_answer_are_sampler_errors():
    class Late(dimod.NullSampler):
        def sample(self, bqm):
            future = Future()
            future.set_exception(TimeoutError("no answer"))
            return dimod.SampleSet.from_future(future)

    for sampler, cause in ((Late(), "TimeoutError: no answer"), (dimod.NullSampler(), "no complete sample")):
        with pytest.raises(SamplerError, match=cause):
            as_solver(sampler).solve(np.ones((1, 2, 2)))


def test_qpu_connects_only_with_a_token_and_reports_a_failure(monkeypatch):
    config, made = {}, []
    monkeypatch.setattr("dwave.cloud.config.load_config", lambda: config)
    monkeypatch.setattr("dwave.system.DWaveSampler", lambda: made.append(MockDWaveSampler()) or made[-1])
    with pytest.raises(ValueError, match="dwave config create"):
        as_solver("qpu")
    assert not made
    config["token"] = "not-a-real-token"
    assert as_solver("qpu").sampler is made[0]
    monkeypatch.setattr("dwave.system.DWaveSampler", lambda: 1 / 0)
    with pytest.raises(RunError, match="Could not reach"):
        as_solver("qpu")
