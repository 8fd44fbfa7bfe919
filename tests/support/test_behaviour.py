import json
import random

import numpy as np
import pytest

from qiskit_qap.support.behaviour import differences, fingerprint, seeded_globals


def changes(earlier, now):
    stored = json.loads(json.dumps(fingerprint(earlier), allow_nan=False))
    return differences(stored, fingerprint(now))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("size", [1, 7, 33, 1000, 100_001])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e9])
def test_rounding_is_no_difference_and_one_changed_entry_is(dtype, size, scale):
    rng = np.random.default_rng(size)
    array = (scale * rng.normal(size=size)).astype(dtype)
    rounded = array * (1 + rng.integers(-4, 5, size) * np.finfo(dtype).eps).astype(dtype)
    assert not changes({"x": array}, {"x": rounded})
    for position in (0, size - 1, *rng.integers(size, size=5)):
        other = array.copy()
        other[position] = 3 * abs(other[position]) + scale
        assert changes({"x": array}, {"x": other}) == ["x"]


def test_order_shape_whole_numbers_and_small_entries_beside_huge_ones_count():
    array = np.random.default_rng(0).random((50, 4))
    penalised = np.where(array > 0.9, np.inf, np.where(array > 0.8, 1e12, array))
    earlier = {"order": array, "shape": array, "labels": np.arange(10**5), "small": penalised}
    now = {"order": array[::-1], "shape": array.reshape(4, 50), "small": penalised + 0.01}
    now["labels"] = np.minimum(earlier["labels"], 10**5 - 2)
    assert not changes(earlier, earlier)
    assert sorted(changes(earlier, now)) == sorted(earlier)


def test_plain_values_are_compared_at_any_depth():
    earlier = {"same": (0.1 + 0.2, np.int64(3), np.nan), "nested": {"a": [1]}, "fewer": {"a": 1, "b": 2}}
    now = {"same": [0.3, 3, np.nan], "nested": {"a": [1, 1]}, "fewer": {"a": 1}, "new": 0, "unset": None}
    assert changes(earlier, now) == ["nested", "fewer", "new"]


def test_a_trial_draws_fixed_numbers_and_leaves_the_global_ones():
    def draw():
        return random.random(), np.random.random()  # noqa: NPY002

    with seeded_globals():
        undisturbed = draw(), draw()
    with seeded_globals():
        first = draw()
        with seeded_globals():
            assert draw() == first
        assert (first, draw()) == undisturbed
