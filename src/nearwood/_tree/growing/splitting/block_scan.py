"""Add up a sorted column a block at a time, and list the blocks whose upper bound reaches the gain to beat.

Both `bound_blocks_*` start at entry `at`, with `splitter.before` holding what precedes it. They go on until
`stop`, or until `splitter.blocks` is full, and return where they got to and how many blocks they listed.
"""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.shuffle import popcount, vec4
from ...._runtime.simd.vector import (
    convert,
    load,
    maximum,
    minimum,
    movemask,
    reduce_add,
    reduce_max,
    reduce_min,
    shift_in,
    splat,
)
from ..criteria.bounds import class_block_upper_bound, gain_bound_term
from ..criteria.criterion import (
    ENTROPY,
    Criterion,
    active_stat,
    add_stats,
    is_entropy_or_poisson,
    n_active_stats,
    set_stats,
)
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.entries import CLASS_MASK, MAX_ROWS, ROW_BITS, ROW_BITS_BESIDE_CLASS
from ..data.rows import RowState, row_of
from ..records import signed, unsigned
from .cut_scan import min_deviation_sq
from .sorted_column import keys_differ, sum_entries
from .splitter import MAX_BLOCKS, Splitter

BLOCK_ROWS = 32  # Every block is a multiple of this, which the vector loops below rely on.
_CLASS_BIT = 1 << ROW_BITS


@inline_subkernel
def _four_values(rows: RowState, values: np.ndarray, first_row: np.uint64, i: int, stride: int) -> Any:
    """The values of the rows of four entries, `stride` apart."""
    entries = rows.entries
    return vec4(
        values[first_row + row_of(rows, entries[unsigned(i)])],
        values[first_row + row_of(rows, entries[unsigned(i + stride)])],
        values[first_row + row_of(rows, entries[unsigned(i + 2 * stride)])],
        values[first_row + row_of(rows, entries[unsigned(i + 3 * stride)])],
    )


@inline_subkernel
def _sum_block(
    rows: RowState, first_row: np.uint64, start: int, size: int, mean: float
) -> tuple[float, float, float, float]:
    """A block's weight and sum, and the least and the most that a prefix of it adds to the deviation."""
    if rows.is_classifier and not rows.weight_mask:  # Count class 1. At worst it comes first, or last.
        entries = rows.entries
        counts = splat(unsigned(0), 4)
        for i in range(start, start + size, 16):
            counts += (load(entries, i, 4) & _CLASS_BIT) + (load(entries, i + 4, 4) & _CLASS_BIT)
            counts += (load(entries, i + 8, 4) & _CLASS_BIT) + (load(entries, i + 12, 4) & _CLASS_BIT)
        n_ones = float(signed(reduce_add(counts)) >> ROW_BITS)
        return float(size), n_ones, -mean * (size - n_ones), (1 - mean) * n_ones
    quarter = size // 4  # Each lane takes a quarter of the block.
    weights = y_sums = lows = highs = splat(0.0, 4)
    for i in range(start, start + quarter):
        weights += (
            _four_values(rows, rows.weight, first_row, i, quarter) if rows.weight_mask else splat(1.0, 4)
        )
        y_sums += _four_values(rows, rows.weighted_y[0], first_row, i, quarter)
        deviations = y_sums - weights * mean
        lows = minimum(deviations, lows)
        highs = maximum(deviations, highs)
    # What the earlier quarters add: (a, b, c, d) becomes (0, a, b, c), and then (0, a, a + b, a + b + c).
    earlier = shift_in(0.0, y_sums - weights * mean)
    earlier += shift_in(0.0, earlier + shift_in(0.0, earlier))
    return reduce_add(weights), reduce_add(y_sums), reduce_min(earlier + lows), reduce_max(earlier + highs)


@subkernel
def bound_blocks_single(splitter: Splitter, rows: RowState, at: int, stop: int, size: int) -> tuple[int, int]:
    criterion, search, before = splitter.criterion, splitter.state[0], splitter.before
    total_weight, mean, rounding = criterion.total[WEIGHT], criterion.mean[SUMS], criterion.state[0].rounding
    first_row, min_weight = search.first_row, search.min_side_weight
    count_offset, weight, y_sum = before[COUNT] - at, before[WEIGHT], before[SUMS]
    needed = min_deviation_sq(search)
    n_blocks = 0
    while at + size <= stop and n_blocks < MAX_BLOCKS:
        block_weight, block_sum, fall, rise = _sum_block(rows, first_row, at, size, mean)
        deviation = y_sum - mean * weight
        low, high = deviation + fall, deviation + rise
        # The least that each side weighs at any cut in the block.
        left = maximum(weight + 1, min_weight)
        right = maximum(total_weight - weight - block_weight, min_weight)
        farthest = maximum(high, -low) + rounding
        if (
            farthest * farthest * (left + right) >= needed * total_weight * left * right
        ):  # This needs no division.
            bound = gain_bound_term(criterion, mean, low, high, left, right, False)
            if bound >= search.gain_to_beat and keys_differ(rows, at, at + size):
                if is_entropy_or_poisson(criterion):
                    bound = gain_bound_term(criterion, mean, low, high, left, right, True)
                block = splitter.blocks[n_blocks]
                block.start = at
                block.upper_bound = bound
                block.visit_priority = deviation * deviation / (left * right)
                before_block = splitter.before_block[n_blocks]
                before_block[COUNT], before_block[WEIGHT], before_block[SUMS] = (
                    count_offset + at,
                    weight,
                    y_sum,
                )
                n_blocks += 1
        weight += block_weight
        y_sum += block_sum
        at += size
    before[COUNT], before[WEIGHT], before[SUMS] = count_offset + at, weight, y_sum
    return at, n_blocks


@inline_subkernel
def _count_classes(criterion: Criterion, entries: np.ndarray, out: np.ndarray, start: int, size: int) -> None:
    """`sum_entries` for unweighted entries that hold their class. As bytes, 32 classes compare at once."""
    out[COUNT] = out[WEIGHT] = size
    for i in range(start, start + size, 32):
        classes = convert(load(entries, i, 32) >> ROW_BITS_BESIDE_CLASS, np.uint8) & CLASS_MASK
        for j in range(SUMS, n_active_stats(criterion)):
            k = active_stat(criterion, j)
            count = popcount(movemask(classes == signed(k) - SUMS))
            out[k] = (out[k] if i > start else 0.0) + count


@subkernel
def bound_blocks_multiclass(
    splitter: Splitter, rows: RowState, at: int, stop: int, size: int
) -> tuple[int, int]:
    criterion, search = splitter.criterion, splitter.state[0]
    before, inside, min_weight = splitter.before, splitter.part, search.min_side_weight
    n_blocks = 0
    while at + size <= stop and n_blocks < MAX_BLOCKS:
        if rows.row_mask != MAX_ROWS and not rows.weight_mask:
            _count_classes(criterion, rows.entries, inside, at, size)
        else:
            sum_entries(splitter, rows, inside, at, at + size)
        bound = class_block_upper_bound(criterion, before, inside, min_weight, 1.0, False)
        if bound >= search.gain_to_beat and keys_differ(rows, at, at + size):
            if criterion.kind == ENTROPY:
                bound = class_block_upper_bound(criterion, before, inside, min_weight, 1.0, True)
            block = splitter.blocks[n_blocks]
            block.start = at
            block.upper_bound = bound
            block.visit_priority = class_block_upper_bound(criterion, before, inside, min_weight, 0.0, False)
            set_stats(criterion, splitter.before_block[n_blocks], before, 1.0)
            n_blocks += 1
        add_stats(criterion, before, inside, 1.0)
        at += size
    return at, n_blocks
