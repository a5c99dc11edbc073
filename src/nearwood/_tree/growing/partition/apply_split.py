"""Record a node's winning split, and mark each of its rows with its branch in `RowState.destination`.

A row that is to go down every branch is marked with one more than the last.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import load_scalar
from ..buffers import free_routes, histograms_of
from ..data.code_bits import WORD_BITS, bit_of, is_narrow
from ..data.column_kinds import ORDERED
from ..data.columns import ColumnData
from ..data.rows import RowState, row_of
from ..records import NOT_BINNED, Record, signed, unsigned
from ..splitting.groups import collect_groups, read_codes_from_bins, read_codes_from_entries
from ..splitting.histograms import HistogramBuilder
from ..splitting.sorted_column import right_is_quicker, sample_at, zero_and_missing_offsets
from ..splitting.splitter import Splitter, begin_column, begin_node
from ..state import GrowerState
from .routing import set_histogram_test, set_multiway_test, set_subset_test, set_threshold_test


@subkernel
def apply_split(grower: GrowerState, at: int, column: Record, split: Record, record: Record) -> None:
    stack, rows, data, splitter = grower.stack, grower.rows, grower.columns, grower.splitter
    node, bins, bin_branch = stack.nodes[at], histograms_of(stack, at), grower.scratch.bin_branch
    is_binned = column.bin_column != NOT_BINNED
    if grower.has_categories and column.kind != ORDERED:
        # Later columns have overwritten this one's groups, or another thread has searched it.
        begin_node(splitter, node, stack.totals[at])
        n_groups = _collect_categories(splitter, rows, data, bins, column)
        routes = free_routes(grower.output)
        if grower.is_multiway:
            set_multiway_test(splitter, record, routes, n_groups, data.n_levels[column.feature])
        else:
            set_subset_test(splitter, record, routes, n_groups, split.cut)
        if splitter.state[0].has_missing_group:
            splitter.group_branch[n_groups - 1] = _mark_for_missing(rows, record)
        if is_binned:
            for group in range(n_groups):
                bin_branch[splitter.group_start[group] - column.start] = splitter.group_branch[group]
        else:
            _mark_groups(splitter, rows, node, n_groups)
    elif is_binned:
        set_histogram_test(record, split.cut, bins, column, data.bin_value, data.bin_value)
        _divide_bins(column, split.cut, _mark_for_missing(rows, record), bin_branch)
    else:
        _apply_sorted_threshold(rows, node, column, split, record)
    if is_binned:
        _mark_by_bin(rows, node, grower.histogram_builder, column, bin_branch)


@inline_subkernel
def _collect_categories(
    splitter: Splitter, rows: RowState, data: ColumnData, bins: np.ndarray, column: Record
) -> int:
    """Fill the splitter's groups and their codes. Return how many there are."""
    begin_column(splitter.state[0], column)
    n_groups = collect_groups(splitter, rows, bins, column, data.n_levels[column.feature])
    if column.bin_column == NOT_BINNED:
        read_codes_from_entries(splitter, rows.entries, n_groups)
    else:
        read_codes_from_bins(splitter, data.bin_value, n_groups)
    return n_groups


@inline_subkernel
def _mark_groups(splitter: Splitter, rows: RowState, node: Record, n_groups: int) -> None:
    branch, start = splitter.group_branch, splitter.group_start
    _mark_all(rows, node, branch[0])  # The first group may have no entries.
    for group in range(1, n_groups):
        if branch[group] != branch[0]:
            _mark_entries(rows, node, start[group], start[group + 1], branch[group])


@inline_subkernel
def _divide_bins(column: Record, cut: int, missing_branch: int, bin_branch: np.ndarray) -> None:
    for b in range(column.start, column.stop):
        bin_branch[b - column.start] = b >= cut >> 1
    if column.n_missing_bins:
        bin_branch[column.stop - column.start - 1] = missing_branch


@inline_subkernel
def _apply_sorted_threshold(
    rows: RowState, node: Record, column: Record, split: Record, record: Record
) -> None:
    place = split.cut >> 1
    zeros_at, missing_start, has_zeros = zero_and_missing_offsets(rows, column, node.stop - node.start)
    if not np.isnan(split.threshold):
        threshold = split.threshold
    elif place < missing_start + has_zeros:
        threshold = np.nan  # See thresholds.py.
        record.sample_below = sample_at(rows, node, column, place - 1)
        record.sample_above = sample_at(rows, node, column, place)
    else:
        threshold = np.inf
    set_threshold_test(record, threshold, split.cut, missing_start < column.stop)
    if right_is_quicker(column, place, zeros_at, missing_start, has_zeros):
        _mark_all(rows, node, 0)
        _mark_entries(rows, node, place - has_zeros, missing_start, 1)
    else:
        _mark_all(rows, node, 1)
        _mark_entries(rows, node, column.start, place, 0)
    _mark_entries(rows, node, missing_start, column.stop, _mark_for_missing(rows, record))


@inline_subkernel
def _mark_for_missing(rows: RowState, record: Record) -> int:
    return signed(record.n_children if rows.has_fractional_rows else record.missing_branch)


@subkernel
def _mark_all(rows: RowState, node: Record, branch: int) -> None:
    destination = rows.destination[node.start : node.stop]
    for i in range(len(destination)):
        destination[i] = branch


@subkernel
def _mark_entries(rows: RowState, node: Record, start: int, stop: int, branch: int) -> None:
    first_row = unsigned(node.start)
    for i in range(start, stop):
        rows.destination[first_row + row_of(rows, rows.entries[unsigned(i)])] = branch


@subkernel
def _mark_by_bin(
    rows: RowState, node: Record, builder: HistogramBuilder, column: Record, bin_branch: np.ndarray
) -> None:
    bits, n_bins = builder.code_bits, column.stop - column.start
    if n_bins == 2 and is_narrow(bits, n_bins):  # Its bit is its code, and takes less memory to reach.
        bit, n_words = bit_of(bits, signed(column.bin_column), 1), bits.shape[1] * bits.shape[2]
        word, shift = bit // WORD_BITS, bit % WORD_BITS
        for i in range(node.start, node.stop):
            row_bits = load_scalar(bits, rows.sample_index[unsigned(i)] * n_words + word)
            rows.destination[unsigned(i)] = bin_branch[(row_bits >> shift) & 1]
        return
    codes, bin_column = builder.codes, unsigned(column.bin_column)
    for i in range(node.start, node.stop):
        sample = np.uint32(rows.sample_index[unsigned(i)])
        rows.destination[unsigned(i)] = bin_branch[codes[sample, bin_column]]
