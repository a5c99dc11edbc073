"""Absolute error, which no sums can express.

Each output is kept as one more sorted column, so a node's rows are always at hand in order of y. A search
links them into a list in that order, and removes them in the order of the column; the median moves a step or
two each time. One pass from each end gives the loss of every cut in linear time.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.rows import RowState, row_of, weight_of
from ..records import Record, unsigned
from .categorical import MAX_EXHAUSTIVE_GROUPS, SUBSET, prefix_cut, random_prefix, sort_categories
from .median_subsets import best_median_subset
from .sorted_column import keys_differ, zero_and_missing_offsets
from .splitter import Splitter, threshold_cut, update_best_split, violates_min_leaf, violates_monotonic

NO_CUT = -1
_LEFT, _RIGHT = 0, 1


class MedianScratch(Struct):
    """One thread's. Rows are counted from the first of the node, and ranks in order of y from 1."""

    target_start: np.ndarray  # For each output: where the node's entries in order of y start.
    rank: np.ndarray  # (outputs, rows)
    # By rank: the linked list.
    previous: np.ndarray
    following: np.ndarray
    weight: np.ndarray
    weighted_y: np.ndarray
    ordered_rows: np.ndarray  # The rows in the order of the column.
    # By how many of those go left.
    cut: np.ndarray  # NO_CUT within a run of equal values.
    loss: np.ndarray
    median: np.ndarray  # (sides, places)


def new_median_scratch(n_rows: int, n_outputs: int) -> MedianScratch:
    length = n_rows + 2
    previous, following, ordered_rows = np.empty((3, length), np.uint32)
    weight, weighted_y, loss = np.empty((3, length))
    return MedianScratch(
        target_start=np.empty(n_outputs, np.int64),
        rank=np.empty((n_outputs, length), np.uint32),
        previous=previous,
        following=following,
        weight=weight,
        weighted_y=weighted_y,
        ordered_rows=ordered_rows,
        cut=np.empty(length, np.int64),
        loss=loss,
        median=np.empty((2, length)),
    )


@subkernel
def rank_targets(medians: MedianScratch, rows: RowState, node: Record, columns: np.ndarray) -> None:
    """Call this before searching a node. Its last columns are the targets."""
    n_outputs = len(medians.target_start)
    for output in range(n_outputs):
        start = medians.target_start[output] = columns[node.n_columns - n_outputs + output].start
        for i in range(node.stop - node.start):
            medians.rank[output, row_of(rows, rows.entries[start + i])] = i + 1


@subkernel
def search_median_thresholds(
    splitter: Splitter, rows: RowState, medians: MedianScratch, column: Record, only_cut: int
) -> None:
    """Try the cuts of `search_sorted_column`; or only one of them, unless that is NO_CUT."""
    n_rows = splitter.state[0].n_rows
    zeros_at, missing_start, has_zeros = zero_and_missing_offsets(rows, column, n_rows)
    for missing_left in range(2 if missing_start < column.stop else 1):
        n_ordered = 0
        if missing_left:
            n_ordered = _append_entries(rows, medians, n_ordered, missing_start, column.stop, NO_CUT)
        n_ordered = _append_entries(rows, medians, n_ordered, column.start, zeros_at, missing_left)
        if has_zeros:
            n_ordered = _append_zeros(rows, medians, n_ordered, column, n_rows)
            medians.cut[n_ordered] = threshold_cut(zeros_at + 1, missing_left)
            cut_offset = threshold_cut(1, missing_left)
            n_ordered = _append_entries(rows, medians, n_ordered, zeros_at, missing_start, cut_offset)
        if not missing_left:
            _append_entries(rows, medians, n_ordered, missing_start, column.stop, NO_CUT)
        _scan_absolute_error(splitter, rows, medians, only_cut)


@subkernel
def search_median_subsets(
    splitter: Splitter, rows: RowState, medians: MedianScratch, column: Record, n_groups: int
) -> None:
    """Try the prefixes of the groups in order of their mean and, if the groups are few, the best subset."""
    sort_categories(splitter, n_groups, SUMS)
    n_ordered = 0
    for place in range(n_groups):
        n_ordered = _append_group(splitter, rows, medians, n_ordered, column, splitter.group_order[place])
        medians.cut[n_ordered] = prefix_cut(SUMS, place + 1)
    only_cut = prefix_cut(SUMS, random_prefix(splitter, n_groups)) if splitter.random_splits else NO_CUT
    _scan_absolute_error(splitter, rows, medians, only_cut)
    if 2 < n_groups <= MAX_EXHAUSTIVE_GROUPS and not splitter.random_splits:
        _try_best_subset(splitter, rows, medians, column, n_groups)


@inline_subkernel
def _try_best_subset(
    splitter: Splitter, rows: RowState, medians: MedianScratch, column: Record, n_groups: int
) -> None:
    """`ordered_rows` holds the groups in `group_order`."""
    group_of_row = medians.previous  # The list is not in use.
    start = 0
    for place in range(n_groups):
        group = splitter.group_order[place]
        stop = start + int(splitter.groups[group, COUNT])
        for i in range(start, stop):
            group_of_row[medians.ordered_rows[i]] = group
        start = stop
    subset = best_median_subset(splitter, rows, medians, n_groups)
    if subset == 0:
        return
    # Score it as any other cut is scored, so that gains compare to the last bit.
    n_ordered = 0
    for side in range(2):
        for group in range(n_groups):
            goes_left = (subset >> group) & 1
            if goes_left == (side == _LEFT):
                n_ordered = _append_group(splitter, rows, medians, n_ordered, column, group)
        medians.cut[n_ordered] = SUBSET | subset
    _scan_absolute_error(splitter, rows, medians, SUBSET | subset)


@subkernel
def _append_group(
    splitter: Splitter, rows: RowState, medians: MedianScratch, n_ordered: int, column: Record, group: int
) -> int:
    start, stop = splitter.group_start[group], splitter.group_start[group + 1]
    if start < stop:
        return _append_entries(rows, medians, n_ordered, start, stop, NO_CUT)
    return _append_zeros(rows, medians, n_ordered, column, splitter.state[0].n_rows)


@subkernel
def _append_entries(
    rows: RowState, medians: MedianScratch, n_ordered: int, start: int, stop: int, cut_offset: int
) -> int:
    """Append entries start:stop to `ordered_rows`, with a cut after each value unless given NO_CUT."""
    for i in range(start, stop):
        medians.ordered_rows[n_ordered] = row_of(rows, rows.entries[i])
        n_ordered += 1
        has_cut = cut_offset != NO_CUT and (i + 1 == stop or keys_differ(rows, i, i + 1))
        medians.cut[n_ordered] = threshold_cut(i + 1, cut_offset) if has_cut else NO_CUT
    return n_ordered


@subkernel
def _append_zeros(rows: RowState, medians: MedianScratch, n_ordered: int, column: Record, n_rows: int) -> int:
    """Append the rows that have no entry in the column."""
    has_entry = medians.following  # The list is not in use yet.
    for row in range(n_rows):
        has_entry[row] = 0
    for i in range(column.start, column.stop):
        has_entry[row_of(rows, rows.entries[i])] = 1
    for row in range(n_rows):
        if not has_entry[row]:
            medians.ordered_rows[n_ordered] = row
            n_ordered += 1
            medians.cut[n_ordered] = NO_CUT
    return n_ordered


@subkernel
def _scan_absolute_error(splitter: Splitter, rows: RowState, medians: MedianScratch, only_cut: int) -> None:
    """Score the cuts of `ordered_rows`."""
    search, loss = splitter.state[0], medians.loss
    for place in range(search.n_rows + 1):
        loss[place] = 0.0
    for output in range(len(medians.target_start)):
        for side in range(2):
            _add_losses(splitter, rows, medians, output, side)
    left_weight = 0.0
    for place in range(1, search.n_rows):
        left_weight += weight_of(rows, search.first_row + medians.ordered_rows[place - 1])
        gain, cut = max(loss[0] - loss[place], 0.0), medians.cut[place]
        if gain < search.gain_to_beat or cut == NO_CUT or (only_cut != NO_CUT and cut != only_cut):
            continue
        if violates_min_leaf(splitter, float(place), left_weight):
            continue
        left, right = medians.median[_LEFT, place], medians.median[_RIGHT, place]
        if not (len(splitter.limits.monotonic) and violates_monotonic(splitter, left, right)):
            update_best_split(search, gain, cut, left_weight, (left + right) / 2)


@subkernel
def _add_losses(splitter: Splitter, rows: RowState, medians: MedianScratch, output: int, side: int) -> None:
    """For each place in `ordered_rows`, add the loss of the rows on this side of it."""
    search, total = splitter.state[0], splitter.criterion.total
    n_rows, first_row, target_start = search.n_rows, search.first_row, medians.target_start[output]
    previous, following, weight, weighted_y = (
        medians.previous,
        medians.following,
        medians.weight,
        medians.weighted_y,
    )
    for i in range(n_rows):
        row = first_row + row_of(rows, rows.entries[unsigned(target_start + i)])
        previous[i + 1] = i
        following[i + 1] = i + 2
        weight[i + 1] = weight_of(rows, row)
        weighted_y[i + 1] = rows.weighted_y[output, row]
    weight[n_rows + 1] = 0.0  # The median steps there when the highest row is removed.

    # These two hold what lies at and above the median, less what lies below it. The loss follows from them.
    net_weight, net_y = total[WEIGHT], total[SUMS + output]
    median = np.uint32(1)
    for n_removed in range(n_rows):
        while net_weight > 2 * weight[median]:
            net_weight -= 2 * weight[median]
            net_y -= 2 * weighted_y[median]
            median = following[median]
        while net_weight <= 0:
            median = previous[median]
            net_weight += 2 * weight[median]
            net_y += 2 * weighted_y[median]
        place = unsigned(n_removed if side == _RIGHT else n_rows - n_removed)
        value = weighted_y[median] / weight[median]
        medians.loss[place] += net_y - value * net_weight
        if len(splitter.limits.monotonic) and net_weight == 2 * weight[median]:  # It lies between two rows.
            value = (value + weighted_y[following[median]] / weight[following[median]]) / 2
        medians.median[side, place] = value

        leaving = medians.ordered_rows[unsigned(n_removed if side == _RIGHT else n_rows - 1 - n_removed)]
        rank = medians.rank[output, leaving]
        sign = 1.0 if rank < median else -1.0
        net_weight += sign * weight[rank]
        net_y += sign * weighted_y[rank]
        below, above = previous[rank], following[rank]
        following[below] = above
        previous[above] = below
        median = above if rank == median else median
