"""The subset of a few categories that has the least absolute error, by trying every one.

No order of the categories is sure to hold that subset as a prefix, as there is for squared error. So that a
subset does not cost a pass over the rows, these are cut into blocks in order of y, with each group's running
sums at the start of each block. A bisection finds the block of a side's median, and only that one is read.

A subset is a number whose bit g is set if it holds group g.
"""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import count_trailing_zeros, stack_array
from ..criteria.statistics import COUNT, WEIGHT
from ..data.rows import RowState, row_of, weight_of
from .categorical import MAX_EXHAUSTIVE_GROUPS
from .splitter import Splitter, violates_min_leaf

_MAX_BLOCKS = 128  # With half a block read for each of 2,046 sides, that is eight passes over the rows.
_MIN_BLOCK_ROWS = 4  # Fewer are read as quickly as they are bisected.
_TABLE_SIZE = (_MAX_BLOCKS + 1) * MAX_EXHAUSTIVE_GROUPS
_MAX_SUBSETS = 1 << (MAX_EXHAUSTIVE_GROUPS - 1)


@subkernel
def best_median_subset(splitter: Splitter, rows: RowState, medians: Any, n_groups: int) -> int:
    """The best left side that the limits allow, or 0 if there is none. The last group stays right.

    `medians` is a `MedianScratch`, whose `previous` holds each row's group.
    """
    every_group = (1 << n_groups) - 1
    n_subsets = 1 << (n_groups - 1)
    losses = stack_array(np.float64, _MAX_SUBSETS)
    weights_before = stack_array(np.float64, _TABLE_SIZE)
    sums_before = stack_array(np.float64, _TABLE_SIZE)
    for subset in range(1, n_subsets):
        left_count = left_weight = 0.0
        for group in range(n_groups):
            is_left = (subset >> group) & 1
            left_count += is_left * splitter.groups[group, COUNT]
            left_weight += is_left * splitter.groups[group, WEIGHT]
        losses[subset] = np.inf if violates_min_leaf(splitter, left_count, left_weight) else 0.0

    n_rows = splitter.state[0].n_rows
    for output in range(len(medians.target_start)):
        _sum_blocks(splitter, rows, medians, output, weights_before, sums_before)
        for subset in range(1, n_subsets):
            if losses[subset] < np.inf:
                left = _loss(medians, n_rows, subset, weights_before, sums_before)
                right = _loss(medians, n_rows, every_group - subset, weights_before, sums_before)
                losses[subset] += left + right

    best, least_loss = 0, np.inf
    for subset in range(1, n_subsets):
        if losses[subset] < least_loss:
            best, least_loss = subset, losses[subset]
    return best


@inline_subkernel
def _blocks(n_rows: int) -> tuple[int, int]:
    """The rows in a block, and the number of blocks."""
    block_rows = max((n_rows + _MAX_BLOCKS - 1) // _MAX_BLOCKS, _MIN_BLOCK_ROWS)
    return block_rows, (n_rows + block_rows - 1) // block_rows


@inline_subkernel
def _sum_blocks(
    splitter: Splitter,
    rows: RowState,
    medians: Any,
    output: int,
    weights_before: np.ndarray,
    sums_before: np.ndarray,
) -> None:
    """Lay the rows out in order of y, and fill the two tables. Both are (blocks + 1, groups), but flat."""
    search = splitter.state[0]
    group_of_row, group_of_rank = medians.previous, medians.following
    block_rows, n_blocks = _blocks(search.n_rows)
    for group in range(MAX_EXHAUSTIVE_GROUPS):
        weights_before[group] = sums_before[group] = 0.0
    for block in range(n_blocks):
        after = (block + 1) * MAX_EXHAUSTIVE_GROUPS
        for at in range(after, after + MAX_EXHAUSTIVE_GROUPS):
            weights_before[at] = weights_before[at - MAX_EXHAUSTIVE_GROUPS]
            sums_before[at] = sums_before[at - MAX_EXHAUSTIVE_GROUPS]
        for rank in range(block * block_rows, min((block + 1) * block_rows, search.n_rows)):
            row = row_of(rows, rows.entries[medians.target_start[output] + rank])
            group_of_rank[rank] = group_of_row[row]
            medians.weight[rank] = weight_of(rows, search.first_row + row)
            medians.weighted_y[rank] = rows.weighted_y[output, search.first_row + row]
            weights_before[after + group_of_row[row]] += medians.weight[rank]
            sums_before[after + group_of_row[row]] += medians.weighted_y[rank]


@inline_subkernel
def _before(table: np.ndarray, block: int, subset: int) -> float:
    """The sum over the subset's groups."""
    total = 0.0
    while subset:
        total += table[block * MAX_EXHAUSTIVE_GROUPS + count_trailing_zeros(subset)]
        subset &= subset - 1  # This clears the lowest bit: 110 & 101 is 100.
    return total


@subkernel
def _loss(
    medians: Any, n_rows: int, subset: int, weights_before: np.ndarray, sums_before: np.ndarray
) -> float:
    """The weighted sum of |y - median| over the rows of the subset."""
    block_rows, n_blocks = _blocks(n_rows)
    total_weight = _before(weights_before, n_blocks, subset)
    block, stop = 0, n_blocks
    while stop - block > 1:
        middle = (block + stop) // 2
        if 2 * _before(weights_before, middle, subset) < total_weight:
            block = middle
        else:
            stop = middle

    # What lies at and above the median, less what lies below it.
    net_weight = total_weight - 2 * _before(weights_before, block, subset)
    net_y = _before(sums_before, n_blocks, subset) - 2 * _before(sums_before, block, subset)
    group_of_rank = medians.following
    for rank in range(block * block_rows, n_rows):
        if (subset >> group_of_rank[rank]) & 1:
            weight, weighted_y = medians.weight[rank], medians.weighted_y[rank]
            if net_weight <= 2 * weight:
                return net_y - weighted_y / weight * net_weight
            net_weight -= 2 * weight
            net_y -= 2 * weighted_y
    return np.inf
