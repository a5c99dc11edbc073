"""Each vector operation against NumPy."""

import numpy as np
import pytest

from nearwood._runtime import kernel
from nearwood._runtime.simd import shuffle
from nearwood._runtime.simd import vector as v
from nearwood._runtime.simd.memory import load_at, prefetch

LANES = 8


@kernel
def arithmetic(first, second, out):
    a, b = v.load(first, 0, LANES), v.load(second, 0, LANES)
    v.store(out, 0 * LANES, a + b)
    v.store(out, 1 * LANES, a * b - 3)
    v.store(out, 2 * LANES, v.minimum(a, b))
    v.store(out, 3 * LANES, v.maximum(a, 1))
    v.store(out, 4 * LANES, v.where(a < b, a, 7))
    v.store(out, 5 * LANES, v.shift_in(9, a))
    v.store(out, 6 * LANES, v.convert(v.iota(LANES), out) + v.splat(first[2], LANES))
    return v.reduce_add(a), v.reduce_min(a), v.reduce_max(a), v.last_lane(a), v.movemask(a >= b)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_arithmetic_works_lane_by_lane(dtype, rng):
    out = np.zeros((7, LANES), dtype)
    for a, b in rng.integers(-50, 50, (20, 2, LANES)).astype(dtype):
        mask = sum(1 << lane for lane in range(LANES) if a[lane] >= b[lane])
        assert arithmetic(a, b, out) == (a.sum(), a.min(), a.max(), a[-1], mask)
        expected = [a + b, a * b - 3, np.minimum(a, b), np.maximum(a, 1), np.where(a < b, a, 7)]
        np.testing.assert_array_equal(out, [*expected, [9, *a[:-1]], np.arange(LANES) + a[2]])


@kernel
def with_nan(values, out):
    x = v.load(values, 0, 4)
    v.store(out, 0, v.minimum(x, 1.0))
    v.store(out, 4, v.absolute(x))
    v.store(out, 8, v.multiply_add(x, 2.0, v.power(x, 2.0)))
    return v.movemask(x == x), v.movemask(x != x), v.reinterpret(v.load_scalar(values, 0), np.int64)


def test_nan_is_unequal_and_loses_a_minimum():
    x, out = np.array([-2.0, np.nan, 0.5, np.inf]), np.zeros((3, 4))
    assert with_nan(x, out) == (0b1101, 0b0010, x.view(np.int64)[0])
    np.testing.assert_array_equal(out, [[-2, 1, 0.5, 1], abs(x), 2 * x + x**2])


@kernel
def count_bits(word):
    return shuffle.popcount(word), v.count_trailing_zeros(word)


@pytest.mark.parametrize(("word", "expected"), [(1, (1, 0)), (0b101000, (2, 3)), (-(2**63), (1, 63))])
def test_bits_are_counted(word, expected):
    assert count_bits(word) == expected


@kernel
def partition_four(mask, out):
    v.store(out, 0, shuffle.partition(shuffle.vec4(out[0], out[1], out[2], out[3]), mask))


@pytest.mark.skipif(not shuffle.HAS_PARTITION, reason="needs AVX2")
def test_partition_keeps_clear_lanes_in_order_and_reverses_the_rest():
    for mask in range(16):
        out = np.arange(4)
        partition_four(mask, out)
        clear = [lane for lane in range(4) if not mask >> lane & 1]
        assert out.tolist() == clear + [lane for lane in (3, 2, 1, 0) if lane not in clear]


@kernel
def read_float(cells, address):
    prefetch(cells, 10**12)
    return load_at(address, np.float32)


def test_an_unaligned_address_is_read_and_any_prefetch_is_safe():
    cells = np.frombuffer(b"x" + np.float32(2.5).tobytes(), np.uint8).copy()
    assert read_float(cells, cells.ctypes.data + 1) == 2.5
