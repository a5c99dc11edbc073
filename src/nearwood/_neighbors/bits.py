"""Rounding to whole blocks, and the bit masks in which vector comparisons report their lanes.

Bit i of a mask says whether lane i passed. Kernels visit the set bits like this:

    while mask:                                  # 0b10100, then 0b10000
        lane = count_trailing_zeros(mask)        # 2, then 4
        mask &= mask - 1                         # 0b10100 & 0b10011 clears the lowest set bit.
"""

from .._runtime import inline_subkernel


@inline_subkernel
def first_lanes(count: int) -> int:
    """The mask of the first `count` lanes: 0b111 for 3."""
    return (1 << count) - 1


def ceil_div(total: int, size: int) -> int:
    """How many blocks of this size it takes to hold `total` items."""
    return -(-total // size)


def round_up(total: int, size: int) -> int:
    return ceil_div(total, size) * size
