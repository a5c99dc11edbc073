"""Search a node's columns by gathering them (see data/gathering.py)."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ..buffers import NodeStack
from ..criteria.criterion import clear_stats
from ..data.column_kinds import ORDERED
from ..data.gathering import (
    SELECTED,
    gather_ranks,
    is_sparse,
    pays_to_prefetch,
    prefetch_sparse,
    select_stored,
)
from ..data.rows import RowState
from ..records import SEARCHED, SKIPPED, Record, signed, unsigned
from .categorical import charge_for_levels, search_subsets
from .features import mark_constant
from .gathered_groups import gather_groups
from .random_split import try_random_threshold
from .rank_bins import MAX_BATCH, RankBins, fill_bins, is_paired, plan_bins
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
    while first < last:
        first, n_planned = _gather_batch(splitter, rows, histograms, stack, at, first, last)
        for number in range(n_planned):
            fill_bins(
                histograms,
                histograms.bins[number],
                criterion,
                rows,
                search.first_row,
                splitter.limits.min_leaf > 1,
            )
        clear_stats(criterion, splitter.before)
        best, best_bound = 0, -np.inf
        for number in range(n_planned):
            bins = histograms.bins[number]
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
def _gather_batch(
    splitter: Splitter, rows: RowState, histograms: RankBins, stack: NodeStack, at: int, first: int, last: int
) -> tuple[int, int]:
    """Gather columns while there is room. Plan a histogram for each plain one, and search any other at once.

    Return the next position, and the number of histograms. A dense column's `start` becomes that of its list.
    """
    gatherer, search, node = histograms.gatherer, splitter.state[0], stack.nodes[at]
    samples = rows.sample_index[node.start : node.stop]
    prefetches = pays_to_prefetch(gatherer, len(samples))
    list_size = (len(samples) + 15) // 16 * 16
    last_list = histograms.batch_stop - (2 if len(samples) <= histograms.max_paired else 1) * list_size
    last_table = histograms.batch_sums - histograms.table_size
    free_cell, free_sum, n_planned, position = gatherer.first_list, 0, 0, first
    while position < last and n_planned < MAX_BATCH and free_cell <= last_list and free_sum <= last_table:
        column, best = stack.columns[at, unsigned(position)], stack.splits[unsigned(position)]
        best.gain = best.score = -np.inf
        position += 1
        if column.status != SEARCHED:
            continue
        if is_sparse(gatherer):
            soon, later = (
                stack.columns[at, min(position + 2, last - 1)],
                stack.columns[at, min(position + 6, last - 1)],
            )
            prefetch_sparse(gatherer.shared, signed(soon.feature), signed(later.feature))
        elif prefetches and position < last and stack.columns[at, position].status == SEARCHED:
            gatherer.upcoming[0] = stack.columns[at, position].feature
        if column.kind != ORDERED or splitter.random_splits or is_sparse(gatherer):
            begin_column(search, column)
            varies = _search_alone(splitter, rows, histograms, column, samples)
            end_column(splitter, best)
        else:
            low, high = gather_ranks(gatherer, signed(column.feature), samples, free_cell)
            varies = low < high
            if varies:
                column.start = free_cell
                free_cell += list_size
                has_missing = high == gatherer.shared.ranked.columns[unsigned(column.feature)].missing_rank
                if has_missing or (high == low + 1 and len(samples) > histograms.max_paired):
                    begin_column(search, column)
                    if has_missing:
                        search_in_parts(splitter, rows, histograms, column.start, len(samples), low, high)
                    else:
                        search_two_ranks(splitter, rows, histograms, column.start, low)
                    end_column(splitter, best)
                else:
                    bins = histograms.bins[unsigned(n_planned)]
                    n_planned += 1
                    bins.position, bins.start, bins.n_cells = position - 1, column.start, len(samples)
                    free_sum = plan_bins(histograms, bins, low, high, free_sum, free_cell)
                    free_cell += list_size * is_paired(bins)
        if not varies:
            column.status = SKIPPED
            mark_constant(stack.constants[at], signed(column.feature))
    batch = histograms.batch[0]
    batch.start, batch.stop, batch.first, batch.last = node.start, node.stop, first, position
    return position, n_planned


@subkernel
def _search_alone(
    splitter: Splitter, rows: RowState, histograms: RankBins, column: Record, samples: np.ndarray
) -> bool:
    """Search a column of categories, a random split or a sparse column. Return whether the column varies."""
    gatherer, feature = histograms.gatherer, signed(column.feature)
    if column.kind != ORDERED:
        n_groups = gather_groups(splitter, rows, histograms, samples)
        if n_groups > 1:
            charge_for_levels(splitter, column, n_groups)
            search_subsets(splitter, n_groups)
        return n_groups > 1
    if splitter.random_splits:
        return try_random_threshold(splitter, rows, gatherer, samples)
    n_stored = select_stored(gatherer, feature, samples, signed(splitter.state[0].first_row))
    if n_stored == 0:
        return False
    low, high = gather_ranks(gatherer, feature, gatherer.ranks[:n_stored], SELECTED)
    varies = low < high or n_stored < len(samples)
    if varies:
        search_in_parts(splitter, rows, histograms, SELECTED, n_stored, low, high)
    return varies
