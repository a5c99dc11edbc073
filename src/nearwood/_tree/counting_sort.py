"""A stable counting sort, which puts rows in the order of their branches or their leaves."""

import numpy as np

from .._runtime import inline_subkernel, subkernel
from .._runtime.simd.vector import int64


@subkernel
def counting_sort(groups: np.ndarray, offsets: np.ndarray, order: np.ndarray) -> None:
    """List the positions of group g, ascending, in `order[offsets[g] : offsets[g + 1]]`.

    `offsets` has one entry more than there are groups.
    """
    if len(offsets) == 4:
        _sort_three_groups(groups, offsets, order)
        return
    ends = offsets[1:]  # Each group's count, then its start, which moves on to its end.
    for group in range(len(offsets)):
        offsets[group] = 0
    for at in range(len(groups)):
        ends[groups[at]] += 1
    start = 0
    for group in range(len(ends)):
        count = ends[group]
        ends[group] = start
        start += count
    for at in range(len(groups)):
        place = ends[groups[at]]
        ends[groups[at]] = place + 1
        order[np.uint64(place)] = at


@inline_subkernel
def _sort_three_groups(groups: np.ndarray, offsets: np.ndarray, order: np.ndarray) -> None:
    """Such as left, right and missing. The cursors stay in registers, and no step waits for memory.

    Of the groups 0, 1 and 2, only 1 has its low bit set, and only 2 its high bit.
    """
    n_second = n_third = 0
    for at in range(len(groups)):
        n_second += int64(groups[at]) & 1
        n_third += int64(groups[at]) >> 1
    first = 0
    second = len(groups) - n_second - n_third
    third = len(groups) - n_third
    offsets[0], offsets[1], offsets[2], offsets[3] = first, second, third, len(groups)
    for at in range(len(groups)):
        is_second = int64(groups[at]) & 1
        is_third = int64(groups[at]) >> 1
        place = first + (second - first) * is_second + (third - first) * is_third
        order[np.uint64(place)] = at
        first += 1 - is_second - is_third
        second += is_second
        third += is_third
