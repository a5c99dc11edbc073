"""Add up a sorted column a block at a time, and list the blocks whose upper bound reaches the gain to beat.

Both `bound_blocks_*` start at entry `at`, with `splitter.before` holding what precedes it. They go on until
`stop`, or until MAX_BLOCKS are listed, and return where they got to and how many blocks they listed.
"""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.memory import prefetch
from ...._runtime.simd.shuffle import popcount, vec4
from ...._runtime.simd.vector import (
    convert,
    count_trailing_zeros,
    last_lane,
    load,
    maximum,
    minimum,
    movemask,
    multiply_add,
    reduce_add,
    reinterpret,
    shift_in,
    splat,
    stack_array,
    store,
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
from ..data.entries import (
    CLASS_MASK,
    ENTRY_LANES,
    MAX_ROWS,
    ROW_BITS,
    ROW_BITS_BESIDE_CLASS,
    SHORT_ROW_MASK,
    STREAM_ENTRIES,
)
from ..data.rows import RowState
from ..records import signed, unsigned
from .counted_cuts import can_count_classes
from .cut_scan import min_deviation_sq
from .sorted_column import keys_differ, sum_entries
from .splitter import MAX_BLOCKS, Splitter

MAX_BLOCK_ROWS = 128  # Unless there are too many classes for an entry to hold.
_MIN_FOUR_BLOCKS = 16  # Entries. Fewer are left to be tried cut by cut.
_CLASS_BIT = 1 << ROW_BITS


@inline_subkernel
def _four_values(entries: np.ndarray, values: np.ndarray, row_mask: np.uint64, i: int, stride: int) -> Any:
    """The values of the rows of four entries, `stride` apart."""
    return vec4(
        values[entries[unsigned(i)] & row_mask],
        values[entries[unsigned(i + stride)] & row_mask],
        values[entries[unsigned(i + 2 * stride)] & row_mask],
        values[entries[unsigned(i + 3 * stride)] & row_mask],
    )


@inline_subkernel
def _sum_four_blocks(
    rows: RowState, first_row: np.uint64, row_mask: np.uint64, start: int, size: int, mean: float
) -> tuple[Any, Any, Any, Any]:
    """Each block's weight and sum, and the least and the most that a prefix of it adds to the deviation."""
    entries, row_weights, row_ys = rows.entries, rows.weight[first_row:], rows.weighted_y[0][first_row:]
    weights = y_sums = falls = rises = splat(0.0, 4)
    for i in range(size):
        prefetch(entries, start + STREAM_ENTRIES + 4 * (size + i))
        if rows.weight_mask:
            weights += _four_values(entries, row_weights, row_mask, start + i, size)
        else:
            weights += 1.0
        y_sums += _four_values(entries, row_ys, row_mask, start + i, size)
        deviations = multiply_add(weights, -mean, y_sums)
        falls = minimum(deviations, falls)
        rises = maximum(deviations, rises)
    return weights, y_sums, falls, rises


@inline_subkernel
def _count_four_blocks(entries: np.ndarray, start: int, size: int, mean: float) -> tuple[Any, Any, Any, Any]:
    """The same for two classes without weights. At worst class 1 comes first in a block, or last."""
    first = second = third = fourth = splat(unsigned(0), 4)
    for i in range(0, size, 4):
        prefetch(entries, start + STREAM_ENTRIES + 4 * (size + i))
        prefetch(entries, start + STREAM_ENTRIES + 4 * (size + i) + 8)
        first += load(entries, start + i, 4) & _CLASS_BIT
        second += load(entries, start + size + i, 4) & _CLASS_BIT
        third += load(entries, start + 2 * size + i, 4) & _CLASS_BIT
        fourth += load(entries, start + 3 * size + i, 4) & _CLASS_BIT
    counts = vec4(reduce_add(first), reduce_add(second), reduce_add(third), reduce_add(fourth)) >> ROW_BITS
    n_ones, weights = convert(convert(counts, np.int32), np.float64), splat(float(size), 4)
    return weights, n_ones, (n_ones - weights) * mean, n_ones * (1 - mean)


@inline_subkernel
def _sums_before(start: float, lanes: Any) -> Any:
    """(a, b, c, d) becomes `start` plus (0, a, a + b, a + b + c)."""
    earlier = shift_in(0.0, lanes)
    return earlier + shift_in(0.0, earlier + shift_in(0.0, earlier)) + start


@inline_subkernel
def _lane(lanes: Any, number: int) -> float:
    numbers = stack_array(np.float64, 4)
    store(numbers, 0, lanes)
    return numbers[unsigned(number)]


@subkernel
def bound_blocks_single(splitter: Splitter, rows: RowState, at: int, stop: int, size: int) -> tuple[int, int]:
    """Four blocks go side by side, one in each vector lane. The last four are as short as they must be."""
    criterion, search, before = splitter.criterion, splitter.state[0], splitter.before
    total_weight, mean, rounding = criterion.total[WEIGHT], criterion.mean[SUMS], criterion.state[0].rounding
    first_row, min_weight = search.first_row, search.min_side_weight
    count_offset, weight, y_sum = before[COUNT] - at, before[WEIGHT], before[SUMS]
    needed = min_deviation_sq(search) * total_weight
    n_blocks = 0
    while stop - at >= _MIN_FOUR_BLOCKS and n_blocks < MAX_BLOCKS:
        size = min(size, (stop - at) // 4)
        if rows.is_classifier and not rows.weight_mask:
            size -= size % 4
            sums = _count_four_blocks(rows.entries, at, size, mean)
        elif not rows.is_classifier and search.n_rows <= SHORT_ROW_MASK:
            sums = _sum_four_blocks(rows, first_row, unsigned(SHORT_ROW_MASK), at, size, mean)
        else:
            sums = _sum_four_blocks(rows, first_row, unsigned(MAX_ROWS), at, size, mean)
        weights, y_sums, falls, rises = sums
        weights_before, y_sums_before = _sums_before(weight, weights), _sums_before(y_sum, y_sums)
        deviations = y_sums_before - weights_before * mean
        lows, highs = deviations + falls, deviations + rises
        # The least that each side weighs at any cut in the block.
        lefts = maximum(weights_before + 1.0, min_weight)
        rights = maximum(total_weight - weights_before - weights, min_weight)
        farthest = maximum(highs, 0.0 - lows) + rounding
        may_win = movemask(farthest * farthest * (lefts + rights) >= lefts * rights * needed)
        while may_win:
            j = count_trailing_zeros(may_win)
            may_win ^= 1 << j
            low, high, left, right = _lane(lows, j), _lane(highs, j), _lane(lefts, j), _lane(rights, j)
            start = at + j * size
            bound = gain_bound_term(criterion, mean, low, high, left, right, False)
            if bound >= search.gain_to_beat and keys_differ(rows, start, start + size):
                if is_entropy_or_poisson(criterion):
                    bound = gain_bound_term(criterion, mean, low, high, left, right, True)
                block, stats = splitter.blocks[n_blocks], splitter.before_block[n_blocks]
                block.start, block.stop, block.upper_bound = start, start + size, bound
                block.visit_priority = _lane(deviations * deviations, j) / (left * right)
                stats[COUNT] = count_offset + start
                stats[WEIGHT], stats[SUMS] = _lane(weights_before, j), _lane(y_sums_before, j)
                n_blocks += 1
        weight, y_sum = last_lane(weights_before + weights), last_lane(y_sums_before + y_sums)
        at += 4 * size
    before[COUNT], before[WEIGHT], before[SUMS] = count_offset + at, weight, y_sum
    return at, n_blocks


@inline_subkernel
def _count_classes(criterion: Criterion, rows: RowState, out: np.ndarray, start: int, size: int) -> None:
    """`sum_entries` for unweighted entries that hold their class."""
    out[COUNT] = out[WEIGHT] = size
    classes = stack_array(np.uint8, MAX_BLOCK_ROWS)
    for i in range(0, size, ENTRY_LANES):
        folded = splat(unsigned(0), 4)  # Their order does not matter, so each lane takes eight as its bytes.
        for j in range(0, ENTRY_LANES, 4):
            four = load(rows.entries, start + i + j, 4) >> ROW_BITS_BESIDE_CLASS
            folded = (folded * 256) | (four & CLASS_MASK)
        store(classes, i, reinterpret(folded, np.uint8))
        for line in range(0, ENTRY_LANES, 8):
            prefetch(rows.entries, start + i + STREAM_ENTRIES + line)
    for j in range(SUMS, n_active_stats(criterion)):
        k, count = active_stat(criterion, j), 0
        for i in range(0, size, ENTRY_LANES):
            count += popcount(movemask(load(classes, i, ENTRY_LANES) == signed(k) - SUMS))
        out[k] = count


@subkernel
def bound_blocks_multiclass(
    splitter: Splitter, rows: RowState, at: int, stop: int, size: int
) -> tuple[int, int]:
    criterion, search = splitter.criterion, splitter.state[0]
    before, inside, min_weight = splitter.before, splitter.part, search.min_side_weight
    n_blocks = 0
    while at + size <= stop and n_blocks < MAX_BLOCKS:
        if can_count_classes(rows):
            _count_classes(criterion, rows, inside, at, size)
        else:
            sum_entries(splitter, rows, inside, at, at + size)
        has_cut = keys_differ(rows, at, at + size)
        bound = class_block_upper_bound(criterion, before, inside, min_weight, 1.0, False) if has_cut else 0.0
        if has_cut and bound >= search.gain_to_beat:
            if criterion.kind == ENTROPY:
                bound = class_block_upper_bound(criterion, before, inside, min_weight, 1.0, True)
            block = splitter.blocks[n_blocks]
            block.start, block.stop, block.upper_bound = at, at + size, bound
            block.visit_priority = class_block_upper_bound(criterion, before, inside, min_weight, 0.0, False)
            set_stats(criterion, splitter.before_block[n_blocks], before, 1.0)
            n_blocks += 1
        add_stats(criterion, before, inside, 1.0)
        at += size
    return at, n_blocks
