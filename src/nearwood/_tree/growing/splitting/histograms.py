"""Histograms of the binned columns, and the best threshold of one.

A node's histograms are one array, `bins`, with the statistics of each bin of each binned column.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.memory import prefetch
from ...._runtime.simd.vector import convert, load, shift_in, splat, store, where
from ..buffers import NodeStack, histograms_of
from ..criteria.criterion import add_stats, set_stats
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.binning import CODE_LANES
from ..data.rows import RowState, add_row, weight_of
from ..records import NOT_BINNED, Record, signed, unsigned
from .splitter import Splitter, evaluate_split, threshold_cut

_MAX_NARROW_BINS = (
    4  # Up to here, a vector comparison for each bin is quicker than an addition for each cell.
)
_PREFETCH_ROWS = 12  # About as many as are added in the time that a cache miss takes.
_LISTED = np.dtype([("bin_column", "u8"), ("start", "u8"), ("stop", "u8")], align=True)


class HistogramBuilder(Struct):
    """One thread's."""

    codes: np.ndarray  # As in `BinnedColumns`.
    wide: np.ndarray  # The columns that are being added up one at a time,
    narrow: np.ndarray  # and those of so few bins that they are counted side by side.
    narrow_counts: np.ndarray  # uint32 (statistics, code - 1, bin columns). All other rows have code 0.


def new_histogram_builder(codes: np.ndarray, n_stats: int) -> HistogramBuilder:
    n_columns = codes.shape[1] + CODE_LANES
    wide, narrow = np.empty((2, n_columns), _LISTED)
    narrow_counts = np.empty((n_stats, _MAX_NARROW_BINS - 1, n_columns), np.uint32)
    return HistogramBuilder(codes=codes, wide=wide, narrow=narrow, narrow_counts=narrow_counts)


@subkernel
def search_histogram(splitter: Splitter, bins: np.ndarray, column: Record, n_sides: int) -> None:
    """Try the same cuts as `search_sorted_column` would."""
    criterion, left = splitter.criterion, splitter.left
    last = column.stop - 1
    has_missing = column.n_missing_bins > 0 and bins[unsigned(last), COUNT] > 0
    for missing_left in range(n_sides if has_missing else 1):
        set_stats(criterion, left, bins[unsigned(last)], float(missing_left))
        for b in range(column.start, last):
            if bins[unsigned(b), COUNT]:
                add_stats(criterion, left, bins[unsigned(b)], 1.0)
                if left[COUNT] >= criterion.total[COUNT]:
                    break
                evaluate_split(splitter, threshold_cut(b + 1, missing_left))


@subkernel
def build_histograms(
    builder: HistogramBuilder, rows: RowState, stack: NodeStack, at: int, first: int, last: int
) -> None:
    """Fill the histograms of columns first:last of the node at this place in the stack, from its rows."""
    node, bins = stack.nodes[at], histograms_of(stack, at)
    only_counts = rows.is_classifier and not (rows.is_general or rows.weight_mask)
    n_wide = n_narrow = 0
    for position in range(first, last):
        column = stack.columns[at, position]
        if column.bin_column == NOT_BINNED:
            continue
        if only_counts and column.stop - column.start <= _MAX_NARROW_BINS:
            listed = builder.narrow[n_narrow]
            n_narrow += 1
        else:
            listed = builder.wide[n_wide]
            n_wide += 1
        listed.bin_column, listed.start, listed.stop = column.bin_column, column.start, column.stop
        for b in range(column.start, column.stop):
            for k in range(bins.shape[1]):
                bins[unsigned(b), k] = 0.0
    if rows.is_classifier and not rows.is_general and only_counts and n_wide + n_narrow:
        _count_classes(builder, rows, node, bins, n_wide, n_narrow)
        _complete_counts(builder, rows, stack.totals[at], bins, n_wide, n_narrow)
    elif n_wide:
        _add_rows(builder, rows, node, bins, n_wide)


@subkernel
def subtract_histograms(stack: NodeStack, at: int, first: int, last: int) -> None:
    """Turn a parent's histograms, still in its larger child's place, into that child's own."""
    histograms = stack.histograms
    for position in range(first, last):
        column = stack.columns[at, position]
        if column.bin_column != NOT_BINNED:
            for b in range(column.start, column.stop):
                if histograms[unsigned(at + 1), unsigned(b), COUNT]:
                    for k in range(histograms.shape[2]):
                        histograms[unsigned(at), unsigned(b), k] -= histograms[
                            unsigned(at + 1), unsigned(b), k
                        ]


@inline_subkernel
def _sample_of(codes: np.ndarray, rows: RowState, i: int, stop: int) -> np.uint64:
    """Row i's place in the codes. A node's rows lie scattered there, so a later one is fetched meanwhile."""
    later = rows.sample_index[unsigned(min(i + _PREFETCH_ROWS, stop - 1))]
    prefetch(codes, later * codes.shape[1])
    prefetch(codes, (later + 1) * codes.shape[1] - 1)
    return unsigned(np.uint32(rows.sample_index[unsigned(i)]))


@inline_subkernel
def _bin_of(builder: HistogramBuilder, sample: np.uint64, j: int) -> np.uint64:
    listed = builder.wide[unsigned(j)]
    return listed.start + builder.codes[sample, listed.bin_column]


@inline_subkernel
def _add_rows(builder: HistogramBuilder, rows: RowState, node: Record, bins: np.ndarray, n_wide: int) -> None:
    for i in range(node.start, node.stop):
        sample, row = _sample_of(builder.codes, rows, i, node.stop), unsigned(i)
        if rows.is_general:
            for j in range(n_wide):
                add_row(rows, bins[_bin_of(builder, sample, j)], row)
        else:
            weight = weight_of(rows, row)
            count_and_weight = shift_in(1.0, splat(weight, 2))  # They lie side by side, and are added as one.
            if rows.single_sum:
                k, added = np.uint32(SUMS), rows.weighted_y[0, row]
            else:
                k, added = np.uint32(rows.class_slot[0, row]), weight
            for j in range(n_wide):
                b = _bin_of(builder, sample, j)
                offset = signed(b) * bins.shape[1]
                sizes = load(bins, offset, 2) + count_and_weight
                bins[b, k] += added
                store(bins, offset, sizes)


@inline_subkernel
def _narrow_offset(counts: np.ndarray, k: int, code: int) -> int:
    return (k * (_MAX_NARROW_BINS - 1) + code - 1) * counts.shape[2]


@subkernel
def _count_classes(
    builder: HistogramBuilder, rows: RowState, node: Record, bins: np.ndarray, n_wide: int, n_narrow: int
) -> None:
    """An unweighted row only adds 1 to its class. Of two classes, class 0 is counted in WEIGHT for now."""
    codes, narrow, counts = builder.codes, builder.narrow, builder.narrow_counts
    low = high = n_codes = signed(0)  # The narrow columns lie in low:high of the codes.
    if n_narrow:
        low, high = signed(narrow[0].bin_column), signed(narrow[n_narrow - 1].bin_column) + 1
        for j in range(n_narrow):
            n_codes = max(n_codes, signed(narrow[j].stop - narrow[j].start))
        for k in range(len(counts)):
            for code in range(1, n_codes):
                for lane in range(low, high, CODE_LANES):
                    store(counts, _narrow_offset(counts, k, code) + lane, splat(np.uint32(0), CODE_LANES))
    for i in range(node.start, node.stop):
        sample = _sample_of(codes, rows, i, node.stop)
        if rows.single_sum:
            slot = np.uint32(WEIGHT + (rows.weighted_y[0, unsigned(i)] > 0))
        else:
            slot = np.uint32(rows.class_slot[0, unsigned(i)])
        for j in range(n_wide):
            bins[_bin_of(builder, sample, j), slot] += 1.0
        for lane in range(low, high, CODE_LANES):
            row_codes = convert(load(codes, signed(sample) * codes.shape[1] + lane, CODE_LANES), np.uint32)
            for code in range(1, n_codes):
                offset = _narrow_offset(counts, signed(slot), code) + lane
                matches = where(row_codes == code, np.uint32(1), 0)
                store(counts, offset, load(counts, offset, CODE_LANES) + matches)


@subkernel
def _complete_counts(
    builder: HistogramBuilder, rows: RowState, total: np.ndarray, bins: np.ndarray, n_wide: int, n_narrow: int
) -> None:
    """Copy the narrow columns' counts into their bins, and give every bin its COUNT and WEIGHT."""
    counts = builder.narrow_counts
    for j in range(n_wide + n_narrow):
        listed = builder.wide[j] if j < n_wide else builder.narrow[j - n_wide]
        start, stop, bin_column = signed(listed.start), signed(listed.stop), listed.bin_column
        for k in range(WEIGHT if rows.single_sum else SUMS, len(total)):
            if j >= n_wide:
                rest = total[WEIGHT] - total[SUMS] if k == WEIGHT else total[k]
                for b in range(start + 1, stop):
                    bins[unsigned(b), k] = counts[k, unsigned(b - start - 1), bin_column]
                    rest -= bins[unsigned(b), k]
                bins[unsigned(start), k] = rest
            for b in range(start, stop):
                bins[unsigned(b), COUNT] += bins[unsigned(b), k]
        for b in range(start, stop):
            bins[unsigned(b), WEIGHT] = bins[unsigned(b), COUNT]
