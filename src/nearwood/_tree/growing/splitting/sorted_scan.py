"""The best threshold of a sorted column, by branch and bound.

Adding up a block of entries is cheap, and bounds the gain of all its cuts (block_scan.py). Only the blocks
whose bound reaches the gain to beat are then tried cut by cut (cut_scan.py). The most promising goes first:
that raises the gain to beat, and most of the others fall below it.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ..criteria.criterion import add_stats, clear_stats, n_active_stats, set_stats
from ..data.entries import ENTRY_LANES
from ..data.rows import RowState
from ..records import NOT_BINNED, Record
from .block_scan import MAX_BLOCK_ROWS, bound_blocks_multiclass, bound_blocks_single
from .counted_cuts import can_count_cuts
from .cut_scan import try_cuts
from .histograms import search_histogram
from .sorted_column import sum_entries, zero_and_missing_offsets
from .splitter import MAX_BLOCKS, Splitter, evaluate_split, threshold_cut

# A block's bound is looser the larger its share of the column. Blocks double at each of these lengths.
_DOUBLING_LENGTHS = 256, 2048, 16384
_MIN_BLOCK_ROWS = MAX_BLOCK_ROWS >> len(_DOUBLING_LENGTHS)
# Counted cuts cost so little that only long columns gain from blocks, and only from large ones.
_MAX_COUNTED_WITHOUT_BLOCKS = 512


@inline_subkernel
def search_thresholds(
    splitter: Splitter, rows: RowState, bins: np.ndarray, column: Record, n_sides: int
) -> None:
    """Search an ordered column, in whichever form it is kept."""
    if column.bin_column == NOT_BINNED:
        search_sorted_column(splitter, rows, column, n_sides)
    else:
        search_histogram(splitter, bins, column, n_sides)


@subkernel
def search_sorted_column(splitter: Splitter, rows: RowState, column: Record, n_sides: int) -> None:
    """Try every cut, with the missing cells on either side if `n_sides` is 2.

    If it is 1, they must have been left out of the criterion's total, and are on neither side.
    """
    criterion, left, before, missing = splitter.criterion, splitter.left, splitter.before, splitter.missing
    zeros_at, missing_start, has_zeros = zero_and_missing_offsets(rows, column, splitter.state[0].n_rows)
    has_missing = missing_start < column.stop
    if not (has_missing or has_zeros):
        clear_stats(criterion, before)
        _scan(splitter, rows, column.start, column.stop, 0)
        return
    sum_entries(splitter, rows, missing, missing_start, column.stop)
    for missing_left in range(n_sides if has_missing else 1):
        if zeros_at > column.start:  # The negative values; or all of them, if no zeros are left out.
            set_stats(criterion, before, missing, float(missing_left))
            _scan(splitter, rows, column.start, zeros_at, missing_left)
            if has_zeros:
                sum_entries(splitter, rows, left, column.start, zeros_at)
                add_stats(criterion, left, missing, float(missing_left))
                evaluate_split(splitter, threshold_cut(zeros_at, missing_left))
        if missing_start > zeros_at:  # The positive values. What precedes them is the rest of the node.
            sum_entries(splitter, rows, splitter.part, zeros_at, missing_start)
            set_stats(criterion, before, criterion.total, 1.0)
            add_stats(criterion, before, splitter.part, -1.0)
            if n_sides == 2 and not missing_left:
                add_stats(criterion, before, missing, -1.0)
            set_stats(criterion, left, before, 1.0)
            evaluate_split(splitter, threshold_cut(zeros_at + 1, missing_left))
            _scan(splitter, rows, zeros_at, missing_start, threshold_cut(1, missing_left))
    if has_missing and n_sides == 2:  # The missing cells on a side of their own.
        set_stats(criterion, left, criterion.total, 1.0)
        add_stats(criterion, left, missing, -1.0)
        evaluate_split(splitter, threshold_cut(missing_start + has_zeros, 0))


@inline_subkernel
def _block_rows(splitter: Splitter, rows: RowState, n_entries: int) -> int:
    """0 if the column is too short for blocks to pay."""
    if splitter.is_classifier and can_count_cuts(splitter.criterion, rows):
        return MAX_BLOCK_ROWS if n_entries > _MAX_COUNTED_WITHOUT_BLOCKS else 0
    size = _MIN_BLOCK_ROWS
    for length in _DOUBLING_LENGTHS:
        size <<= n_entries >= length
    if not splitter.single_sum:
        # A bound costs a step for each class, so a block needs about two rows a class to pay for it.
        for_classes = 2 * n_active_stats(splitter.criterion) + ENTRY_LANES // 2
        size = max(size, for_classes - for_classes % ENTRY_LANES, ENTRY_LANES)
    return size if n_entries > 2 * size else 0


@subkernel
def _scan(splitter: Splitter, rows: RowState, start: int, stop: int, cut_offset: int) -> None:
    """Try the cuts between entries start:stop. `splitter.before` holds what precedes them."""
    criterion, search, blocks = splitter.criterion, splitter.state[0], splitter.blocks
    at = start
    if not splitter.is_general:
        size, n_blocks = _block_rows(splitter, rows, stop - start), MAX_BLOCKS
        while size and n_blocks >= MAX_BLOCKS:
            if splitter.single_sum:
                at, n_blocks = bound_blocks_single(splitter, rows, at, stop - 1, size)
            else:
                at, n_blocks = bound_blocks_multiclass(splitter, rows, at, stop - 1, size)
            first = 0
            if search.tie_margin == 0:  # Otherwise the order decides, and must be the column's.
                for b in range(1, n_blocks):
                    first = b if blocks[b].visit_priority > blocks[first].visit_priority else first
            for turn in range(n_blocks):
                b = first if turn == 0 else turn - (turn <= first)  # If `first` is 2: 2, 0, 1, 3, 4, ...
                if blocks[b].upper_bound >= search.gain_to_beat:
                    set_stats(criterion, splitter.left, splitter.before_block[b], 1.0)
                    try_cuts(splitter, rows, blocks[b].start, blocks[b].stop, cut_offset)
    set_stats(criterion, splitter.left, splitter.before, 1.0)
    try_cuts(splitter, rows, at, stop - 1, cut_offset)
