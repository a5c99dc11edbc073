"""Rounding to whole blocks, and the bit masks in which vector comparisons report their lanes.

Bit i of a mask says whether lane i passed. Kernels visit the set bits like this:

    while mask:                                  # 0b10100, then 0b10000
        lane = count_trailing_zeros(mask)        # 2, then 4
        mask &= mask - 1                         # 0b10100 & 0b10011 clears the lowest set bit.
"""

import math
from typing import Any

import numpy as np

from .._runtime import inline_subkernel

CACHE_LINE = 64  # Bytes.


@inline_subkernel
def first_lanes(count: int) -> int:
    """The mask of the first `count` lanes: 0b111 for 3."""
    return (1 << count) - 1


def ceil_div(total: int, size: int) -> int:
    """How many blocks of this size it takes to hold `total` items."""
    return -(-total // size)


def round_up(total: int, size: int) -> int:
    return ceil_div(total, size) * size


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two lines."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + n_bytes].view(dtype).reshape(shape)
