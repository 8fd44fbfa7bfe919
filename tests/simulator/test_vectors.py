"""Each intrinsic against NumPy."""

import numpy as np
import pytest
from numba import njit

from qiskit_qap.simulator.kernels import vectors as v

pytestmark = pytest.mark.usefixtures("vector_width")
LANE = np.arange(v.LANES)


def signs(bits):
    return 1 - 2.0 * (np.bitwise_count(bits) % 2)


@njit
def on_lanes(x, keys, mask, out):
    a = v.load(x, 1)
    v.store(out, 0, v.exchange_lanes(a, mask))
    v.store(out, 1, v.exchange_lanes(a, 4))
    v.store(out, 2, v.lanes_where(x, mask, 5))
    v.store(out, 3, v.signed_by_lane(a, mask))
    v.store(out, 4, v.signed_by_key(keys, 1, mask << 40, a))
    v.store(out, 5, v.total(a))
    v.store(out, 6, v.widen(v.load_three(x, 0, v.PIECES * x.itemsize // 4)[1]))
    v.store_pieces(x, 1, 2, v.load_eight(x, 0, 2))
    return v.lanes_above(a, 0.25), v.lanes_with_key(keys, 1, keys[20]), v.odd(mask), v.lowest_bit(mask + 16)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_operations_across_lanes(dtype):
    rng, piece = np.random.default_rng(0), 64 // v.PIECES // np.dtype(dtype).itemsize
    for mask in range(v.LANES):
        x, out = rng.normal(size=(16, v.LANES)).astype(dtype), np.zeros((7, v.LANES))
        a, keys = x[1].copy(), rng.integers(16, size=32, dtype=np.uint64) << np.uint64(40)
        above, equal, odd, lowest = on_lanes(x, keys, mask, out)
        expected = [a[LANE ^ mask], a[LANE ^ 4], (LANE ^ 5) & mask == 0, a * signs(LANE & mask)]
        expected += [a * signs(keys[16:] & np.uint64(mask << 40)), 0 * a + a.sum(), a[LANE % piece]]
        np.testing.assert_allclose(out, expected, atol=1e-5)
        pieces = x.reshape(-1, piece)[:16]
        np.testing.assert_array_equal(pieces[1::2], pieces[::2])
        assert (above, equal) == ((a > 0.25) @ 2**LANE, (keys[16:] == keys[20]) @ 2**LANE)
        assert (odd, 1 << lowest) == (mask.bit_count() % 2, (mask + 16) & -(mask + 16))


@njit
def lane_by_lane(x, out):
    for row in range(len(x)):
        a = v.load(x, row)
        for k, value in enumerate((*v.cos_sin(a), *v.cos_tan(a), 1.0 - a * a / (a + v.splat(x, 99.0)))):
            v.add_to(out[k], row, value)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("shape", [(-1,), (-1, v.LANES)])
def test_arithmetic_sines_and_tangents(dtype, tolerance, shape):
    x = np.append(np.linspace(-64, 64, 1584), np.pi / 2 * np.arange(-8, 8)).astype(dtype).reshape(shape)
    out, exact = np.zeros((5, *x.shape)), x.astype(float)
    lane_by_lane(x, out)
    found = out[0], out[1], out[2], out[2] * out[3]
    np.testing.assert_allclose(found, [np.cos(exact), np.sin(exact)] * 2, atol=tolerance, rtol=0)
    np.testing.assert_allclose(out[4], 1 - exact**2 / (exact + 99), atol=tolerance, rtol=tolerance)
