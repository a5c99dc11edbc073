"""Send each of a node's columns to the search that suits it, and choose among their best splits."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ..buffers import histograms_of
from ..criteria.criterion import set_total
from ..criteria.statistics import WEIGHT
from ..data.column_kinds import ORDERED
from ..data.rows import RowState
from ..records import NOT_BINNED, SEARCHED, Record, unsigned
from ..state import GrowerState
from . import c45, id3
from .absolute_error import NO_CUT, rank_targets, search_median_subsets, search_median_thresholds
from .categorical import charge_for_levels, search_subsets
from .gathered import search_gathered_columns
from .groups import groups_from_entries, groups_from_histogram
from .histograms import search_histogram
from .multiway import set_threshold_split_info
from .random_split import draw_cut, try_one_cut
from .sorted_scan import search_sorted_column
from .splitter import Splitter, begin_column, begin_node, choose_best_feature, end_column


@subkernel
def find_best_splits(grower: GrowerState, at: int, first: int, last: int) -> None:
    """Fill `stack.splits[first:last]` for the node at this place in the stack."""
    stack, splitter = grower.stack, grower.splitter
    node, columns, total, bins = (
        stack.nodes[at],
        stack.columns[at],
        stack.totals[at],
        histograms_of(stack, at),
    )
    begin_node(splitter, node, total)
    if grower.can_gather and grower.columns.are_gathered:
        search_gathered_columns(splitter, grower.rows, grower.rank_bins, stack, at, first, last)
        return
    if grower.is_absolute_error:
        rank_targets(grower.medians, grower.rows, node, columns)
    for position in range(first, last):
        column, best = columns[unsigned(position)], stack.splits[unsigned(position)]
        best.gain = best.score = -np.inf
        if column.status != SEARCHED:
            continue
        begin_column(splitter.state[0], column)
        if grower.is_multiway:
            set_total(splitter.criterion, total)  # The last column may have left out its missing cells.
            _search_multiway(grower, bins, column)
        else:
            _search_binary(grower, node, bins, column)
        end_column(splitter, best)


@inline_subkernel
def collect_groups(
    splitter: Splitter, rows: RowState, bins: np.ndarray, column: Record, n_levels: int
) -> int:
    if column.bin_column == NOT_BINNED:
        return groups_from_entries(splitter, rows, column, n_levels)
    return groups_from_histogram(splitter, bins, column)


@inline_subkernel
def _search_thresholds(splitter: Splitter, rows: RowState, bins: np.ndarray, column: Record) -> None:
    if column.bin_column == NOT_BINNED:
        search_sorted_column(splitter, rows, column, 2)
    else:
        search_histogram(splitter, bins, column, 2)


@inline_subkernel
def _search_binary(grower: GrowerState, node: Record, bins: np.ndarray, column: Record) -> None:
    splitter, rows = grower.splitter, grower.rows
    if grower.has_categories and column.kind != ORDERED:
        n_groups = collect_groups(splitter, rows, bins, column, grower.columns.n_levels[column.feature])
        charge_for_levels(splitter, column, n_groups)
        if grower.is_absolute_error:
            search_median_subsets(splitter, rows, grower.medians, column, n_groups)
        else:
            search_subsets(splitter, n_groups)
        return
    if grower.has_sampling:
        cut = (
            draw_cut(splitter, grower.columns.matrix, rows, node, column)
            if splitter.random_splits
            else NO_CUT
        )
        if grower.is_absolute_error:
            search_median_thresholds(splitter, rows, grower.medians, column, cut)
            return
        if cut != NO_CUT:
            try_one_cut(splitter, rows, column, cut)
            return
    _search_thresholds(splitter, rows, bins, column)


@inline_subkernel
def _search_multiway(grower: GrowerState, bins: np.ndarray, column: Record) -> None:
    splitter, rows = grower.splitter, grower.rows
    if column.kind != ORDERED:
        n_levels = grower.columns.n_levels[column.feature]
        n_groups = collect_groups(splitter, rows, bins, column, n_levels)
        if splitter.is_c45:
            c45.score_categories(splitter, column, n_groups)
        else:
            id3.score_categories(splitter, column, n_groups, n_levels)
    elif splitter.is_c45:
        c45.search_threshold(splitter, rows, bins, column)
    else:
        _search_thresholds(splitter, rows, bins, column)
        set_threshold_split_info(splitter)


@subkernel
def choose_split(grower: GrowerState, at: int) -> int:
    """The position of the winner in `stack.splits`, or -1 if the node is to be a leaf."""
    stack, splitter = grower.stack, grower.splitter
    node, columns = stack.nodes[at], stack.columns[at]
    if not grower.is_multiway:
        return choose_best_feature(stack.splits, columns, node, splitter.tie_seed)
    splits, weight = stack.splits[: node.n_columns], stack.totals[at, WEIGHT]
    if splitter.is_c45:
        return c45.choose_feature(splitter, splits, columns, grower.columns.many_valued, weight)
    return id3.choose_feature(splitter, splits, weight)
