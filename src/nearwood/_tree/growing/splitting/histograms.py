"""Histograms of the binned columns, and the best threshold of one.

A node's histograms are one array, `bins`, with the statistics of each bin of each binned column.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.memory import prefetch
from ...._runtime.simd.shuffle import mask_of_bits
from ...._runtime.simd.vector import load, load_scalar, shift_in, splat, store, where
from ..buffers import NodeStack, histograms_of
from ..criteria.criterion import add_stats, set_stats
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.code_bits import WORD_BITS, bit_of, is_narrow
from ..data.rows import RowState, add_row, fits_in_vector, row_vector, weight_of
from ..records import NOT_BINNED, Record, signed, unsigned
from .splitter import Splitter, evaluate_split, threshold_cut

_MAX_BYTE_COUNT = 255
_PREFETCH_ROWS = 12  # About as many as are added in the time that a cache miss takes.
_SPARE_LISTED = 16  # So that two threads' lists share no cache line.
_LISTED = np.dtype([("bin_column", "u8"), ("start", "u8"), ("stop", "u8")], align=True)


class HistogramBuilder(Struct):
    """One thread's."""

    codes: np.ndarray  # As in `BinnedColumns`.
    code_bits: np.ndarray  # See data/code_bits.py. Empty unless each row only counts 1 for its class.
    wide: np.ndarray  # The columns that are being added up one at a time,
    narrow: np.ndarray  # and those of so few bins that they are counted side by side.
    bit_counts: np.ndarray  # uint8 (statistics, bits of a row).


def new_histogram_builder(codes: np.ndarray, code_bits: np.ndarray, n_stats: int) -> HistogramBuilder:
    wide, narrow = np.empty((2, codes.shape[1] + _SPARE_LISTED), _LISTED)
    bit_counts = np.empty((n_stats, code_bits[:1].size * WORD_BITS), np.uint8)
    return HistogramBuilder(codes=codes, code_bits=code_bits, wide=wide, narrow=narrow, bit_counts=bit_counts)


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
        if only_counts and is_narrow(builder.code_bits, column.stop - column.start):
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
        if n_wide:
            _count_wide(builder, rows, node, bins, n_wide)
        for start in range(node.start, node.stop if n_narrow else node.start, _MAX_BYTE_COUNT):
            _count_bits(builder, rows, start, min(start + _MAX_BYTE_COUNT, node.stop), n_narrow)
            _add_bit_counts(builder, rows, stack.totals[at], bins, n_narrow)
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
        elif not rows.single_sum and fits_in_vector(bins.shape[1]):
            stats = row_vector(rows.class_slot[0, row], weight_of(rows, row))
            for j in range(n_wide):
                offset = 4 * signed(_bin_of(builder, sample, j))
                store(bins, offset, load(bins, offset, 4) + stats)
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
def _counted_slot(rows: RowState, i: int) -> np.uint32:
    """An unweighted row only adds 1 to its class. Of two classes, class 0 is counted in WEIGHT for now."""
    if rows.single_sum:
        return np.uint32(WEIGHT + (rows.weighted_y[0, unsigned(i)] > 0))
    return np.uint32(rows.class_slot[0, unsigned(i)])


@inline_subkernel
def _count_wide(
    builder: HistogramBuilder, rows: RowState, node: Record, bins: np.ndarray, n_wide: int
) -> None:
    for i in range(node.start, node.stop):
        sample, slot = _sample_of(builder.codes, rows, i, node.stop), _counted_slot(rows, i)
        for j in range(n_wide):
            bins[_bin_of(builder, sample, j), slot] += 1.0


@subkernel
def _count_bits(builder: HistogramBuilder, rows: RowState, start: int, stop: int, n_narrow: int) -> None:
    """Set `bit_counts` for rows start:stop, in the words that hold the listed narrow columns."""
    bits, counts = builder.code_bits, builder.bit_counts
    n_words = bits.shape[1] * bits.shape[2]
    first = bit_of(bits, signed(builder.narrow[0].bin_column), 1) // WORD_BITS
    last = bit_of(bits, signed(builder.narrow[n_narrow - 1].bin_column), bits.shape[2]) // WORD_BITS
    for k in range(len(counts)):
        for word in range(first, last + 1):
            store(counts, (k * n_words + word) * WORD_BITS, splat(np.uint8(0), WORD_BITS))
    for i in range(start, stop):
        later = rows.sample_index[unsigned(min(i + 2 * _PREFETCH_ROWS, len(rows.sample_index) - 1))]
        prefetch(bits, later * n_words + first)
        row_start, count_start = rows.sample_index[unsigned(i)] * n_words, _counted_slot(rows, i) * n_words
        for word in range(first, last + 1):
            ones = where(mask_of_bits(load_scalar(bits, row_start + word)), np.uint8(1), 0)
            offset = (count_start + word) * WORD_BITS
            store(counts, offset, load(counts, offset, WORD_BITS) + ones)


@inline_subkernel
def _add_bit_counts(
    builder: HistogramBuilder, rows: RowState, total: np.ndarray, bins: np.ndarray, n_narrow: int
) -> None:
    for j in range(n_narrow):
        listed = builder.narrow[j]
        for code in range(1, signed(listed.stop - listed.start)):
            bit = unsigned(bit_of(builder.code_bits, signed(listed.bin_column), code))
            for k in range(WEIGHT if rows.single_sum else SUMS, len(total)):
                bins[listed.start + unsigned(code), k] += builder.bit_counts[k, bit]


@subkernel
def _complete_counts(
    builder: HistogramBuilder, rows: RowState, total: np.ndarray, bins: np.ndarray, n_wide: int, n_narrow: int
) -> None:
    """Give each column's first bin the rows that the others leave, and every bin its COUNT and WEIGHT."""
    for j in range(n_wide + n_narrow):
        listed = builder.wide[j] if j < n_wide else builder.narrow[j - n_wide]
        start, stop = signed(listed.start), signed(listed.stop)
        for k in range(WEIGHT if rows.single_sum else SUMS, len(total)):
            rest = total[WEIGHT] - total[SUMS] if k == WEIGHT else total[k]
            if rest == 0:
                continue
            for b in range(start + 1, stop):
                rest -= bins[unsigned(b), k]
                bins[unsigned(b), COUNT] += bins[unsigned(b), k]
            bins[unsigned(start), k] = rest
            bins[unsigned(start), COUNT] += rest
        for b in range(start, stop):
            bins[unsigned(b), WEIGHT] = bins[unsigned(b), COUNT]
