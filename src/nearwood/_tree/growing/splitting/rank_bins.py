"""A list of gathered cells as a histogram over its ranks. Bins are of three kinds:

- If the ranks span little, each has a bin.
- Otherwise a short list is ranked anew, by comparing all pairs of its cells. Each value then has a bin.
- Otherwise the bins are *coarse*: each holds a run of ranks, and may hide a cut.

A histogram is a table with a row for each statistic, so that vector lanes can take neighbouring bins. Once it
is filled, a row holds running sums: the left side of the cut at each bin's upper *edge*.
"""

import math
from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.aligned import CACHE_LINE
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.vector import (
    iota,
    last_lane,
    load,
    reduce_add,
    shift_in,
    splat,
    stack_array,
    store,
    where,
)
from ..criteria.criterion import Criterion, active_stat, n_active_stats
from ..criteria.statistics import COUNT, SUMS, WEIGHT, Layout, new_layout
from ..data.gathering import (
    MAX_LISTS,
    NOTHING_SHARED,
    SELECTED,
    SLACK,
    Gatherer,
    SharedColumns,
    new_gatherer,
    rank_by_pairs,
)
from ..data.rows import RowState, weight_of
from ..records import Record, signed, unshared_zeros, unsigned

LANES = 4
MAX_BATCH = MAX_LISTS  # Columns that are bounded together, before any of them is searched.
MAX_LEVELS = 24  # Each look inside coarse bins narrows the ranks at least threefold.
MAX_BINS = 1024
MAX_PAIRED = 64  # Cells. Beyond, coarse bins are quicker than all pairs.
BINS_A_ROOT = 6.0  # Chance deviations grow as the root of the cells, and a bin must hold fewer to be skipped.
_BATCH_CELLS = 2**19  # Lists have room for 2 MB of ranks,
_MIN_LISTS = 4  # or for so many columns, as each batch takes a pass over the node's rows.
_BATCH_SUMS = 2**15  # Tables of this size stay in the cache between the passes of a batch.
_MIN_CELLS_A_COPY = 4  # Of a bin. With fewer, merging the copies costs more than they save.
_BLOCK_CELLS = 256

# Rows of a table that precede the statistics: the upper bounds on the gain at each edge, and inside each bin.
# After the statistics comes a row for each numeric target, with the sum of its absolute deviations.
EDGE_BOUND, INSIDE_BOUND = -2, -1

_BINS = np.dtype(
    [
        ("position", "i8"),  # Of the column, among the node's.
        ("start", "i8"),  # The list of cells.
        ("n_cells", "i8"),
        ("keys", "i8"),  # The list that is binned: the same, or its new ranks.
        ("low", "i8"),  # A key's bin is (key - low) >> shift.
        ("shift", "i8"),
        ("n_bins", "i8"),
        ("n_copies", "i8"),  # Of each bin, side by side, while it is being filled.
        ("offset", "i8"),  # Statistic k of bin b is at offset + k * stride + b. Bin -1 precedes the list.
        ("stride", "i8"),
        ("next_bin", "i8"),  # The first that has not been looked into.
        ("max_edge", "f8"),  # The highest of each row of bounds.
        ("max_inside", "f8"),
    ],
    align=True,
)
# The columns whose ranks are still listed: positions first:last of the node with these rows.
_BATCH = np.dtype([("start", "i8"), ("stop", "i8"), ("first", "i8"), ("last", "i8")], align=True)


class RankBins(Struct):
    """One thread's histograms: those of a batch of columns, and then one for each level of looking inside."""

    gatherer: Gatherer
    bins: np.ndarray
    tables: np.ndarray
    batch: np.ndarray  # One record.
    table_rows: int
    table_size: int  # The largest.
    batch_sums: int  # The batch has this much of `tables`,
    batch_stop: int  # and `Gatherer.ranks` up to here.
    max_bins: int
    max_paired: int


def new_rank_bins(
    shared: SharedColumns, layout: Layout, n_rows: int, n_columns: int, max_groups: int
) -> RankBins:
    """For nodes that search `n_columns` columns."""
    table_rows = layout.n_stats - EDGE_BOUND + (0 if layout.is_classifier else layout.value_shape[0])
    max_bins = min(MAX_BINS, max(_BATCH_SUMS // table_rows, MAX_PAIRED), max(2 * n_rows, MAX_PAIRED))
    table_size = table_rows * (max_bins + 2 * LANES) // LANES * LANES
    batch_sums = max(min(_BATCH_SUMS, n_columns * table_size), table_size)
    longest = n_rows + MAX_PAIRED + 2 * SLACK
    min_lists = _MIN_LISTS if len(shared.ranked.columns) else 2 * _MIN_LISTS  # Random splits save the ranks.
    n_listed = min(max(_BATCH_CELLS, min_lists * longest), n_columns * longest) + MAX_PAIRED
    gatherer = new_gatherer(shared, n_rows, n_listed + MAX_PAIRED + SLACK, max_groups)
    tables = np.empty(batch_sums + MAX_LEVELS * table_size + CACHE_LINE)
    return RankBins(
        gatherer=gatherer,
        bins=np.empty(MAX_BATCH + MAX_LEVELS, _BINS),
        tables=tables[-tables.ctypes.data % CACHE_LINE // tables.itemsize :],
        batch=unshared_zeros(1, _BATCH),
        table_rows=table_rows,
        table_size=table_size,
        batch_sums=batch_sums,
        batch_stop=gatherer.first_list + n_listed,
        max_bins=max_bins,
        max_paired=MAX_PAIRED,
    )


# For a fit that does not gather, but is compiled with those that do.
NO_RANK_BINS = new_rank_bins(NOTHING_SHARED, new_layout((), 1, True, False), 0, 0, 0)


@inline_subkernel
def row_start(bins: Record, k: int | np.uint64) -> int:
    return bins.offset + signed(k) * bins.stride


@inline_subkernel
def is_paired(bins: Record) -> bool:
    return bins.keys != bins.start


@inline_subkernel
def plan_bins(histograms: RankBins, bins: Record, low: int, high: int, free_sum: int, free_cell: int) -> int:
    """Choose the bins of a list of ranks from `low` to `high`. Return the end of their table.

    That is put at `free_sum`, and any new ranks at `free_cell`.
    """
    n_cells, span = bins.n_cells, high - low
    bins.keys, bins.low, bins.shift = bins.start, low, 0
    if span >= min(n_cells + LANES, histograms.max_bins):
        if n_cells <= histograms.max_paired:
            bins.keys, bins.low = free_cell, 0
            span = n_cells - 1
        else:
            max_bins = min(BINS_A_ROOT * math.sqrt(n_cells), histograms.max_bins)
            bins.shift = _bit_length(span / max_bins)
    bins.n_bins = (span >> bins.shift) + 1
    # An addition waits for the last one to the same place. So with few bins, each lane fills its own copy.
    has_few_bins = bins.shift == 0 and LANES * bins.n_bins <= min(
        n_cells // _MIN_CELLS_A_COPY, histograms.max_bins
    )
    bins.n_copies = LANES if has_few_bins else 1
    bins.stride = (bins.n_bins * bins.n_copies + 2 * LANES - 1) // LANES * LANES
    bins.offset = free_sum - EDGE_BOUND * bins.stride + LANES
    bins.next_bin = 0
    return free_sum + histograms.table_rows * bins.stride


@inline_subkernel
def _bit_length(number: float) -> int:
    """How often to halve a number to bring it below 1, from the exponent of its float."""
    return max(signed(np.float64(number).view(np.int64) >> 52) - 1022, 0)


@subkernel
def fill_bins(
    histograms: RankBins,
    bins: Record,
    criterion: Criterion,
    rows: RowState,
    first_row: np.uint64,
    counts_rows: bool,
) -> None:
    """Add each cell's row to its bin. Rows are counted only on request: just `min_leaf` needs that."""
    tables, gatherer = histograms.tables, histograms.gatherer
    offset, stride, n_cells = bins.offset, bins.stride, bins.n_cells
    if is_paired(bins):
        rank_by_pairs(gatherer.ranks, bins.start, n_cells, bins.keys)
    zeros = splat(0.0, LANES)
    for at in range(offset - LANES, offset + bins.n_bins * bins.n_copies, LANES):
        for j in range(n_active_stats(criterion)):
            store(tables, at + signed(active_stat(criterion, j)) * stride, zeros)
        if not rows.is_classifier:
            for output in range(_n_targets(rows)):
                store(tables, at + (len(criterion.total) + output) * stride, zeros)
    _add_cells(histograms, bins, criterion, rows, first_row)
    if counts_rows:
        for i in range(bins.keys, bins.keys + n_cells):
            tables[unsigned(offset + COUNT * stride + ((gatherer.ranks[i] - bins.low) >> bins.shift))] += 1.0


@inline_subkernel
def _n_targets(rows: RowState) -> int:
    return 1 if rows.single_sum else len(rows.weighted_y)


@inline_subkernel
def _add_cells(
    histograms: RankBins, bins: Record, criterion: Criterion, rows: RowState, first_row: np.uint64
) -> None:
    tables, gatherer = histograms.tables, histograms.gatherer
    keys = gatherer.ranks[bins.keys : bins.keys + bins.n_cells]
    low, shift, stride, offset = bins.low, bins.shift, bins.stride, bins.offset
    is_selected, done = bins.start == SELECTED, 0
    mean = criterion.mean[SUMS]
    if not rows.is_general and not is_selected:  # The commonest case works out its places in vector lanes.
        n_copies, places = bins.n_copies, stack_array(np.int32, _BLOCK_CELLS)
        copies = iota(8) & (n_copies - 1)
        # The lowest bin often holds most cells, as zeros. It always has copies: the places before it.
        lowest_copies = copies if n_copies > 1 else (iota(8) & (LANES - 1)) - (LANES - 1)
        while done + 8 <= len(keys):
            row, size = signed(first_row) + done, min(len(keys) - done, _BLOCK_CELLS) // 8 * 8
            for i in range(0, size, 8):
                b = (load(keys, done + i, 8) - low) >> shift
                in_row = where(b == 0, lowest_copies, b * n_copies + copies)
                store(places, i, in_row + offset + _weight_slots(rows, row + i) * stride)
            _add_rows(tables, places[:size], stride, rows, row, mean)
            done += size
        for j in range(WEIGHT, n_active_stats(criterion)):
            _merge_copies(tables, row_start(bins, active_stat(criterion, j)), bins.n_bins, n_copies)
        if not rows.is_classifier:
            _merge_copies(tables, row_start(bins, SUMS + 1), bins.n_bins, n_copies)
    for i in range(done, len(keys)):
        row = signed(first_row) + (gatherer.selected[unsigned(i)] if is_selected else i)
        _add_cell(
            tables, offset + ((keys[unsigned(i)] - low) >> shift), stride, criterion, rows, unsigned(row)
        )


@inline_subkernel
def _merge_copies(tables: np.ndarray, start: int, n_bins: int, n_copies: int) -> None:
    if n_copies == 1:
        for copy in range(1, LANES):
            tables[unsigned(start)] += tables[unsigned(start - copy)]
        return
    for b in range(n_bins):
        tables[unsigned(start + b)] = reduce_add(load(tables, start + LANES * b, LANES))
    for b in range(n_bins, n_bins + -n_bins % LANES):  # The last vector's spare lanes must be empty.
        tables[unsigned(start + b)] = 0.0


@inline_subkernel
def _weight_slots(rows: RowState, row: int) -> Any:
    """The statistic to which each of eight rows adds its weight (see `_add_cell`)."""
    if not rows.is_classifier:
        return splat(np.int32(WEIGHT), 8)
    if rows.single_sum:
        return where(load(rows.weighted_y, row, 8) > 0.0, np.int32(SUMS), WEIGHT)
    return load(rows.class_slot, row, 8)


@inline_subkernel
def _add_rows(
    tables: np.ndarray, places: np.ndarray, stride: int, rows: RowState, first_row: int, mean: float
) -> None:
    """Add each row's weight at its place, and a numeric target's sum and absolute deviation below that."""
    weights, mask = rows.weight[first_row & rows.weight_mask :], unsigned(rows.weight_mask)
    for i in range(len(places)):
        place, weight = unsigned(np.uint32(places[i])), weights[unsigned(i) & mask]
        tables[place] += weight
        if not rows.is_classifier:
            weighted_y = rows.weighted_y[0, unsigned(first_row + i)]
            tables[place + unsigned(stride)] += weighted_y
            tables[place + unsigned(2 * stride)] += abs(weighted_y - weight * mean)


@inline_subkernel
def _add_cell(
    tables: np.ndarray, place: int, stride: int, criterion: Criterion, rows: RowState, row: np.uint64
) -> None:
    """With one output of classes, only a row's class is added to. Of two, class 0 is in WEIGHT for now."""
    weight = weight_of(rows, row)
    if not rows.is_classifier:
        tables[unsigned(place + WEIGHT * stride)] += weight
        for output in range(_n_targets(rows)):
            weighted_y, k = rows.weighted_y[output, row], SUMS + output
            tables[unsigned(place + k * stride)] += weighted_y
            deviation = weighted_y - criterion.mean[k] * weight
            tables[unsigned(place + (k + _n_targets(rows)) * stride)] += abs(deviation)
    elif rows.single_sum:
        tables[unsigned(place + (WEIGHT + (rows.weighted_y[0, row] > 0)) * stride)] += weight
    elif rows.is_general:
        tables[unsigned(place + WEIGHT * stride)] += weight
        for output in range(len(rows.class_slot)):
            tables[unsigned(place + rows.class_slot[output, row] * stride)] += weight
    else:
        tables[unsigned(place + rows.class_slot[0, row] * stride)] += weight


@inline_subkernel
def accumulate_bins(
    tables: np.ndarray,
    bins: Record,
    criterion: Criterion,
    rows: RowState,
    before: np.ndarray,
    counts_rows: bool,
) -> None:
    """Turn the filled bins into running sums that start from `before`."""
    weights, n_bins = row_start(bins, WEIGHT), bins.n_bins
    for j in range(SUMS, n_active_stats(criterion)):
        k = active_stat(criterion, j)
        sums = row_start(bins, k)
        if rows.is_classifier and not rows.is_general:
            for at in range(0, n_bins, LANES):
                store(
                    tables, weights + at, load(tables, weights + at, LANES) + load(tables, sums + at, LANES)
                )
        _running_sum(tables, sums, n_bins, before[k])
    _running_sum(tables, weights, n_bins, before[WEIGHT])
    if counts_rows:
        _running_sum(tables, row_start(bins, COUNT), n_bins, before[COUNT])


@inline_subkernel
def _running_sum(tables: np.ndarray, start: int, n_bins: int, before: float) -> None:
    tables[unsigned(start - 1)] = before
    earlier = splat(before, LANES)
    for at in range(start, start + n_bins, LANES):
        sums = load(tables, at, LANES)
        sums += shift_in(0.0, sums)  # (a, b, c, d) becomes (a, a + b, b + c, c + d),
        sums += shift_in(0.0, shift_in(0.0, sums))  # and then (a, a + b, a + b + c, a + b + c + d).
        store(tables, at, earlier + sums)
        earlier += last_lane(sums)
