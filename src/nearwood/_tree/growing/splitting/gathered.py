"""Search a node's columns by gathering them (see data/gathering.py)."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ..buffers import NodeStack
from ..criteria.criterion import clear_stats
from ..data.column_kinds import ORDERED
from ..data.gathering import (
    SELECTED,
    gather_lists,
    gather_ranks,
    gather_stored_values,
    gather_value_lists,
    is_sparse,
    prefetch_sparse,
    select_stored,
)
from ..data.rows import RowState
from ..records import SEARCHED, SKIPPED, Record, signed, unsigned
from .categorical import charge_for_levels, search_subsets
from .features import mark_constant
from .gathered_groups import groups_of_list, list_levels, values_to_levels
from .random_split import try_random_threshold
from .rank_bins import MAX_BATCH, RankBins, fill_bins, plan_bins
from .rank_bounds import bound_bins
from .rank_search import search_bins, search_in_parts, search_two_ranks
from .splitter import Splitter, begin_column, end_column


@subkernel
def search_gathered_columns(
    splitter: Splitter, rows: RowState, histograms: RankBins, stack: NodeStack, at: int, first: int, last: int
) -> None:
    """Fill `stack.splits[first:last]`, and mark the columns that turn out to be constant.

    Histograms are bounded a batch at a time, and the most promising is searched first. Most of the others
    then need no more than that.
    """
    criterion, search, columns = splitter.criterion, splitter.state[0], stack.columns[at]
    gatherer, node = histograms.gatherer, stack.nodes[at]
    samples = rows.sample_index[node.start : node.stop]
    if is_sparse(gatherer):
        _search_sparse_columns(splitter, rows, histograms, stack, at, first, last)
        return
    batch, n_lists, n_used = histograms.batch[0], signed(0), signed(0)
    batch.start, batch.stop, batch.last = node.start, node.stop, first
    while n_used < n_lists or batch.last < last:
        if n_used == n_lists:
            n_used, n_lists = signed(0), _list_batch(histograms, columns, stack.splits, len(samples), last)
            if splitter.random_splits:
                gather_value_lists(gatherer, n_lists, samples)
                _try_random_splits(splitter, rows, histograms, stack, at, n_lists)
                n_used = n_lists
            elif n_lists:
                gather_lists(gatherer, n_lists, samples)
        n_used, n_planned = _plan_batch(splitter, rows, histograms, stack, at, n_used, n_lists)
        clear_stats(criterion, splitter.before)
        best, best_bound = 0, -np.inf
        for number in range(n_planned):
            bins = histograms.bins[number]
            fill_bins(histograms, bins, criterion, rows, search.first_row, splitter.limits.min_leaf > 1)
            bound_bins(histograms.tables, bins, splitter, rows)
            best = number if bins.max_edge > best_bound else best
            best_bound = max(best_bound, bins.max_edge)
        for turn in range(n_planned):
            number = best if turn == 0 else turn - (turn <= best)  # If `best` is 2: 2, 0, 1, 3, 4, ...
            bins = histograms.bins[unsigned(number)]
            if max(bins.max_edge, bins.max_inside) >= search.best_score:
                begin_column(search, columns[unsigned(bins.position)])
                search_bins(splitter, rows, histograms, number, 0)
                end_column(splitter, stack.splits[unsigned(bins.position)])


@inline_subkernel
def _list_size(n_rows: int) -> int:
    return (n_rows + 8 + 15) // 16 * 16  # Vectors are stored past its end.


@inline_subkernel
def _list_batch(histograms: RankBins, columns: np.ndarray, splits: np.ndarray, n_rows: int, last: int) -> int:
    """Give a list to each of the next columns, as far as there is room. Return how many.

    A column's `start` becomes that of its list. A short list is followed by room for its new ranks.
    """
    gatherer, batch = histograms.gatherer, histograms.batch[0]
    room = (2 if n_rows <= histograms.max_paired else 1) * _list_size(n_rows)
    start, n_lists, position = gatherer.first_list, signed(0), batch.last
    while position < last and n_lists < MAX_BATCH and start + room <= histograms.batch_stop:
        column, best = columns[unsigned(position)], splits[unsigned(position)]
        best.gain = best.score = -np.inf
        if column.status == SEARCHED:
            listed = gatherer.lists[unsigned(n_lists)]
            listed.position, listed.feature = position, column.feature
            listed.start = column.start = start
            start += room
            n_lists += 1
        position += 1
    batch.first, batch.last = batch.last, position
    return n_lists


@inline_subkernel
def _plan_batch(
    splitter: Splitter, rows: RowState, histograms: RankBins, stack: NodeStack, at: int, first: int, last: int
) -> tuple[int, int]:
    """Plan a histogram for each plain one of lists first:last while there is room. Search any other at once.

    Return the next list, and the number of histograms.
    """
    gatherer, search = histograms.gatherer, splitter.state[0]
    n_rows, free_sum, n_planned = search.n_rows, signed(0), signed(0)
    while first < last and free_sum + histograms.table_size <= histograms.batch_sums:
        listed = gatherer.lists[unsigned(first)]
        column, low, high = stack.columns[at, unsigned(listed.position)], listed.low, listed.high
        first += 1
        if low == high:
            column.status = SKIPPED
            mark_constant(stack.constants[at], listed.feature, True)
            continue
        has_missing = high == gatherer.shared.ranked.columns[unsigned(listed.feature)].missing_rank
        if column.kind != ORDERED or has_missing or (high == low + 1 and n_rows > histograms.max_paired):
            begin_column(search, column)
            if column.kind != ORDERED:
                _search_levels(splitter, rows, histograms, column, listed.start)
            elif has_missing:
                search_in_parts(splitter, rows, histograms, listed.start, n_rows, low, high)
            else:
                search_two_ranks(splitter, rows, histograms, listed.start, low)
            end_column(splitter, stack.splits[unsigned(listed.position)])
        else:
            bins = histograms.bins[unsigned(n_planned)]
            n_planned += 1
            bins.position, bins.start, bins.n_cells = listed.position, listed.start, n_rows
            free_sum = plan_bins(histograms, bins, low, high, free_sum, listed.start + _list_size(n_rows))
    return first, n_planned


@inline_subkernel
def _try_random_splits(
    splitter: Splitter, rows: RowState, histograms: RankBins, stack: NodeStack, at: int, n_lists: int
) -> None:
    gatherer, search = histograms.gatherer, splitter.state[0]
    for j in range(n_lists):
        listed = gatherer.lists[j]
        column, values = stack.columns[at, unsigned(listed.position)], gatherer.values[listed.start :]
        begin_column(search, column)
        if column.kind == ORDERED:
            varies = try_random_threshold(splitter, rows, gatherer, values, search.n_rows)
        else:
            values_to_levels(gatherer, search, values, listed.start)
            varies = _search_levels(splitter, rows, histograms, column, listed.start)
        end_column(splitter, stack.splits[unsigned(listed.position)])
        if not varies:
            column.status = SKIPPED
            mark_constant(stack.constants[at], listed.feature, True)


@subkernel
def _search_levels(
    splitter: Splitter, rows: RowState, histograms: RankBins, column: Record, start: int
) -> bool:
    """Search a listed column of categories. Return whether it varies."""
    n_groups = groups_of_list(splitter, rows, histograms, start)
    if n_groups > 1:
        charge_for_levels(splitter, column, n_groups)
        search_subsets(splitter, n_groups)
    return n_groups > 1


@inline_subkernel
def _search_sparse_columns(
    splitter: Splitter, rows: RowState, histograms: RankBins, stack: NodeStack, at: int, first: int, last: int
) -> None:
    gatherer, node, columns = histograms.gatherer, stack.nodes[at], stack.columns[at]
    samples = rows.sample_index[node.start : node.stop]
    for position in range(first, last):
        column, best = columns[unsigned(position)], stack.splits[unsigned(position)]
        best.gain = best.score = -np.inf
        if column.status != SEARCHED:
            continue
        soon, later = columns[min(position + 3, last - 1)], columns[min(position + 7, last - 1)]
        prefetch_sparse(gatherer.shared, signed(soon.feature), signed(later.feature))
        begin_column(splitter.state[0], column)
        if not _search_sparse_column(splitter, rows, histograms, column, samples):
            column.status = SKIPPED
            mark_constant(stack.constants[at], signed(column.feature), True)
        end_column(splitter, best)


@subkernel
def _search_sparse_column(
    splitter: Splitter, rows: RowState, histograms: RankBins, column: Record, samples: np.ndarray
) -> bool:
    """Return whether the column varies."""
    gatherer, feature = histograms.gatherer, signed(column.feature)
    if column.kind != ORDERED:
        return _search_levels(
            splitter, rows, histograms, column, list_levels(gatherer, splitter.state[0], samples)
        )
    if splitter.random_splits:
        n_cells = gather_stored_values(gatherer, feature, samples, signed(splitter.state[0].first_row))
        return n_cells > 0 and try_random_threshold(splitter, rows, gatherer, gatherer.values, n_cells)
    n_stored = select_stored(gatherer, feature, samples, signed(splitter.state[0].first_row))
    if n_stored == 0:
        return False
    low, high = gather_ranks(gatherer, feature, gatherer.ranks[:n_stored], SELECTED)
    varies = low < high or n_stored < len(samples)
    if varies:
        search_in_parts(splitter, rows, histograms, SELECTED, n_stored, low, high)
    return varies
