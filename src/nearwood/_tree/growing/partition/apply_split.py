"""Record a node's winning split, and mark each of its rows with its branch in `RowState.destination`.

A row that is to go down every branch is marked with one more than the last.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ..buffers import histograms_of
from ..data.rows import RowState, row_of
from ..records import NOT_BINNED, Record, signed, unsigned
from ..splitting.best_split import collect_groups
from ..splitting.groups import read_codes_from_bins, read_codes_from_entries
from ..splitting.sorted_column import right_is_quicker, value_at, zero_and_missing_offsets
from ..splitting.splitter import begin_column, begin_node
from ..state import GrowerState
from .routing import midpoint, set_histogram_test, set_multiway_test, set_subset_test, set_threshold_test


@subkernel
def apply_threshold_split(
    grower: GrowerState, at: int, column: Record, split: Record, record: Record
) -> None:
    rows, node, place = grower.rows, grower.stack.nodes[at], split.cut >> 1
    if column.bin_column != NOT_BINNED:
        bin_value, bin_branch = grower.columns.bin_value, grower.scratch.bin_branch
        set_histogram_test(record, split.cut, histograms_of(grower.stack, at), column, bin_value, bin_value)
        for b in range(column.start, column.stop):
            bin_branch[b - column.start] = b >= place
        if column.n_missing_bins:
            bin_branch[column.stop - column.start - 1] = _mark_for_missing(rows, record)
        _mark_by_bin(rows, node, grower.columns.codes, column, bin_branch)
        return
    zeros_at, missing_start, has_zeros = zero_and_missing_offsets(rows, column, node.stop - node.start)
    if not np.isnan(split.threshold):
        threshold = split.threshold
    elif place < missing_start + has_zeros:
        below = value_at(grower.columns.matrix, rows, node, column, place - 1)
        above = value_at(grower.columns.matrix, rows, node, column, place)
        threshold = midpoint(below, above)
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


@subkernel
def apply_category_split(grower: GrowerState, at: int, column: Record, split: Record, record: Record) -> None:
    stack, rows, splitter = grower.stack, grower.rows, grower.splitter
    node, n_levels = stack.nodes[at], grower.columns.n_levels[column.feature]
    # Later columns have overwritten this one's groups, or another thread has searched it.
    begin_node(splitter, node, stack.totals[at])
    begin_column(splitter.state[0], column)
    n_groups = collect_groups(splitter, rows, histograms_of(stack, at), column, n_levels)
    is_binned = column.bin_column != NOT_BINNED
    if is_binned:
        read_codes_from_bins(splitter, grower.columns.bin_value, n_groups)
    else:
        read_codes_from_entries(splitter, rows.entries, n_groups)

    routes = grower.output.routes[grower.output.used[0].n_routes :]
    if grower.is_multiway:
        set_multiway_test(splitter, record, routes, n_groups, n_levels)
    else:
        set_subset_test(splitter, record, routes, n_groups, split.cut)

    branch, start = splitter.group_branch, splitter.group_start
    if splitter.state[0].has_missing_group:
        branch[n_groups - 1] = _mark_for_missing(rows, record)
    if is_binned:
        for group in range(n_groups):
            grower.scratch.bin_branch[start[group] - column.start] = branch[group]
        _mark_by_bin(rows, node, grower.columns.codes, column, grower.scratch.bin_branch)
    else:
        _mark_all(rows, node, branch[0])  # The first group may have no entries.
        for group in range(1, n_groups):
            if branch[group] != branch[0]:
                _mark_entries(rows, node, start[group], start[group + 1], branch[group])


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
    rows: RowState, node: Record, codes: np.ndarray, column: Record, bin_branch: np.ndarray
) -> None:
    bin_column = unsigned(column.bin_column)
    for i in range(node.start, node.stop):
        sample = np.uint32(rows.sample_index[unsigned(i)])
        rows.destination[unsigned(i)] = bin_branch[codes[sample, bin_column]]
