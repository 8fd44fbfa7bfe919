"""The trajectories' kernels against a few lines of NumPy, on rotations about random Paulis."""

from itertools import combinations

import numpy as np
import pytest

from qiskit_qap.simulator.trajectories import common_kernels, dense_kernels
from qiskit_qap.simulator.trajectories.common_kernels import Batch, observable_of
from qiskit_qap.simulator.trajectories.dense import DenseStates
from qiskit_qap.simulator.trajectories.frame import Sites, Steps
from qiskit_qap.simulator.trajectories.ordering import order_steps
from qiskit_qap.simulator.trajectories.sparse import SparseStates

pytestmark = pytest.mark.usefixtures("vector_width")

TRAJECTORIES = 3
# A dense state of 6 qubits is batched, and one of 11 is not.
STATES = [("sparse", 3), ("sparse", 7), ("dense", 6), ("dense", 11)]


def parity(masks):
    return (np.bitwise_count(masks) & 1).astype(int)


class Rotations:
    """Runs of random rotations that flip the same bits, with diagonal ones among them, and their errors."""

    def __init__(self, width):
        rng, self.basis = np.random.default_rng(width), np.arange(1 << width)
        flipped = np.repeat([*(1 << np.arange(width)), *rng.integers(1, 1 << width, 3)], 4)
        self.x = np.where(np.arange(len(flipped)) % 4 == 1, 0, flipped).tolist()
        self.z, self.read = (
            rng.integers(1 << width, size=len(self.x)).tolist(),
            [1 << k for k in range(width)],
        )
        angles = rng.normal(size=(1, len(self.x))).astype(np.float32)
        flips = (rng.random((TRAJECTORIES, len(self.x))) < 0.1).astype(np.uint8)
        self.batch = Batch(angles, flips, np.arange(TRAJECTORIES), np.zeros(TRAJECTORIES, np.intp))
        self.angles = angles * (1.0 - 2 * flips)
        factors, weights = rng.uniform(0.5, 1.2, (19, width, 2)), rng.normal(size=(1, 2, 19))
        self.observable = observable_of(factors, weights)
        self.values = weights[0] @ factors[
            :, np.arange(width), self.basis[:, None] >> np.arange(width) & 1
        ].prod(2)

    def states(self, kind, *, for_gradients=False):
        groups = order_steps(self.x, self.z)
        if kind == "sparse":
            return SparseStates(groups, self.z, self.read, for_gradients=for_gradients)
        return DenseStates(groups, self.z, self.read, np.ones(len(self.x), bool))

    def probabilities(self, angles):
        state = (self.basis == 0).astype(complex)
        for x, z, angle in zip(self.x, self.z, angles, strict=True):
            image = 1j ** parity(x & z) * ((-1) ** parity(self.basis & z) * state)[self.basis ^ x]
            state = np.cos(angle / 2) * state - 1j * np.sin(angle / 2) * image
        return np.abs(state) ** 2

    def derivatives(self, trajectory, directions, inverted):
        """``[sum, direction]``, by central differences."""
        at = self.angles[trajectory]
        changes = [
            self.probabilities(at + 1e-6 * each) - self.probabilities(at - 1e-6 * each) for each in directions
        ]
        return self.values[:, self.basis ^ inverted] @ np.transpose(changes) / 2e-6


@pytest.mark.parametrize(("kind", "width"), STATES)
def test_sample(kind, width):
    rotations, shots = Rotations(width), 20_000
    states, keys = rotations.states(kind), np.empty(TRAJECTORIES * shots, np.uint64)
    draws = np.random.default_rng(0).random((len(keys), states.draws))
    states.sample(rotations.batch, shots * np.arange(TRAJECTORIES + 1), draws, keys)
    words = parity(keys[:, None] & states.read) @ rotations.read
    for angles, drawn in zip(rotations.angles, words.reshape(-1, shots), strict=True):
        expected = shots * rotations.probabilities(angles)
        assert (np.abs(np.bincount(drawn, minlength=1 << width) - expected) < 5 * np.sqrt(expected) + 4).all()


def test_sample_with_early_measurements():
    # Each shot is a trajectory of its own, so a sparse state measures bits as soon as it can.
    rotations, shots = Rotations(7), 20_000
    states, keys, first = rotations.states("sparse"), np.empty(shots, np.uint64), np.zeros(shots, np.intp)
    draws = np.random.default_rng(0).random((shots, states.draws))
    states.sample(rotations.batch._replace(chosen=first, rows=first), np.arange(shots + 1), draws, keys)
    counts = np.bincount(parity(keys[:, None] & states.read) @ rotations.read, minlength=128)
    expected = shots * rotations.probabilities(rotations.angles[0])
    assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 4).all()


@pytest.mark.parametrize(("kind", "width"), STATES)
def test_find_gradients(kind, width):
    rotations, inverted = Rotations(width), np.array([0, 5, 2])
    found = np.zeros((TRAJECTORIES, 2, len(rotations.x)), np.float32)
    rotations.states(kind, for_gradients=True).gradients(
        rotations.batch, rotations.observable, inverted, found
    )
    for trajectory, own in enumerate(found):
        expected = rotations.derivatives(trajectory, np.eye(len(rotations.x)), inverted[trajectory])
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(own, expected, atol=2e-5)


def test_evolve_with_tangent():
    rotations = Rotations(11)
    directions = np.vstack([np.eye(len(rotations.x))[::9], np.linspace(-1, 1, len(rotations.x))])
    found = rotations.states("dense").derivatives_along(
        rotations.angles[1], directions, rotations.observable, 6
    )
    np.testing.assert_allclose(found, rotations.derivatives(1, directions, 6), atol=2e-5)


def test_list_values():
    rotations, values = Rotations(11), np.empty((2, 1 << 11), np.float32)
    dense_kernels.list_values(rotations.observable, rotations.basis, values)
    np.testing.assert_allclose(values, rotations.values, atol=2e-5)


def test_draw_flips():
    rng = np.random.default_rng(0)
    (x, z), (site_x, site_z) = (
        rng.integers(256, size=(2, 40), dtype=np.uint64),
        rng.integers(256, size=(2, 3, 2), dtype=np.uint64),
    )
    steps = Steps(x, z, np.zeros(40, np.intp), np.zeros(40), np.zeros(40))
    sites = Sites(site_x, site_z, np.array([0, 7, 30]), np.arange(3))
    # The errors are certain: the Pauli of bit 0, that of bit 1, and their product.
    hazards, flips = common_kernels.hazards_of(sites, np.eye(4)[1:]), np.zeros((1, 40), np.uint8)
    common_kernels.draw_flips(steps, sites, hazards, np.zeros(1), rng, flips)
    reverses = parity(site_x[..., None] & z) ^ parity(site_z[..., None] & x)
    struck = np.array([[1, 0], [0, 1], [1, 1]])[..., None] * (np.arange(40) >= sites.before[:, None, None])
    assert np.array_equal(flips[0], (reverses * struck).sum(axis=(0, 1)) % 2)


class ControlledRotations(Rotations):
    """Layers of RY and RZZ, and of RX under three controls, which is made of rotations that mostly cancel."""

    def __init__(self, width):
        super().__init__(width)
        rng, steps = np.random.default_rng(0), []
        for _ in range(2):
            steps += [(1 << k, 1 << k, rng.normal()) for k in range(width)]
            for k in range(width):
                target, *controls = (1 << (k + shift) % width for shift in (0, 1, 3, 6))
                steps.append((0, target | controls[0], rng.normal()))
                # With these phases before it, an RX turns one way or the other by the controls' values.
                parities = [sum(chosen) for size in range(4) for chosen in combinations(controls, size)]
                for sign in (1, -1):
                    steps += [(0, target | mask, sign * np.pi / 8) for mask in parities]
                    steps.append((target, 0, sign * 0.4))
        self.x, self.z, angles = map(list, zip(*steps, strict=True))
        self.loose = sum(1 << step for step, angle in enumerate(angles) if abs(angle) != np.pi / 8)
        # No error, an error between two gates, and errors within gates.
        flips = np.zeros((TRAJECTORIES, len(steps)), np.uint8)
        flips[1, width:], flips[2] = np.array(self.z[width:]) >> 5 & 1, rng.random(len(steps)) < 0.01
        self.batch = self.batch._replace(angles=np.float32([angles]), flips=flips)
        self.angles = self.batch.angles * (1.0 - 2 * flips)


@pytest.mark.parametrize("width", [7, 11])
def test_rows_that_a_controlled_gate_skips(width):
    rotations = ControlledRotations(width)
    count, inverted = len(rotations.x), np.zeros(TRAJECTORIES, np.intp)
    groups = order_steps(rotations.x, rotations.z, rotations.loose)
    states = DenseStates(groups, rotations.z, rotations.read, np.ones(count, bool))
    found = np.zeros((TRAJECTORIES, 2, count), np.float32)
    states.gradients(rotations.batch, rotations.observable, inverted, found)
    directions = np.random.default_rng(1).normal(size=(2, count))
    for trajectory, angles in enumerate(rotations.angles):
        expected = rotations.derivatives(trajectory, directions, 0)
        assert np.abs(expected).max() > 0.01
        np.testing.assert_allclose(found[trajectory] @ directions.T, expected, atol=3e-4)
        for size in () if states.batched else (1, 1e-9):
            forward = states.derivatives_along(angles, size * directions, rotations.observable, 0)
            np.testing.assert_allclose(forward / size, expected, atol=3e-4)
