"""Send each of a node's columns to the search that suits it."""

import numpy as np

from ...._runtime import subkernel
from ..buffers import histograms_of
from ..criteria.criterion import set_total
from ..data.column_kinds import ORDERED
from ..records import SEARCHED, unsigned
from ..state import GrowerState
from . import c45, id3
from .absolute_error import NO_CUT, rank_targets, search_median_subsets, search_median_thresholds
from .categorical import charge_for_levels, search_subsets
from .gathered import search_gathered_columns
from .groups import collect_groups
from .idle_columns import SEARCHED_SHARE, has_idle_columns, may_become_idle
from .multiway import C45_SEARCH
from .random_split import draw_cut, try_one_cut
from .short_columns import bound_row_gain, is_too_short
from .sorted_scan import search_thresholds
from .splitter import begin_column, begin_node, end_column


@subkernel
def find_best_splits(grower: GrowerState, at: int, first: int, last: int) -> None:
    """Fill `stack.splits[first:last]` for the node at this place in the stack."""
    stack, splitter, rows, matrix = grower.stack, grower.splitter, grower.rows, grower.columns.matrix
    node, columns, total = stack.nodes[at], stack.columns[at], stack.totals[at]
    bins, n_rows = histograms_of(stack, at), node.stop - node.start
    begin_node(splitter, node, total)
    if grower.can_gather and grower.columns.are_gathered:
        search_gathered_columns(splitter, rows, grower.rank_bins, stack, at, first, last)
        return
    if grower.is_absolute_error:
        rank_targets(grower.medians, rows, node, columns)
    if grower.can_idle and has_idle_columns(grower.idle_index):
        bound_row_gain(splitter, rows, node)
    for position in range(first, last):
        column, best = columns[unsigned(position)], stack.splits[unsigned(position)]
        best.gain = best.score = -np.inf
        if column.status != SEARCHED:
            continue
        begin_column(splitter.state[0], column)
        if grower.can_idle and has_idle_columns(grower.idle_index) and column.kind == ORDERED:
            if may_become_idle(column, n_rows):
                splitter.state[0].gain_to_beat *= SEARCHED_SHARE
            if is_too_short(splitter, column.stop - column.start):
                continue
        n_levels = grower.columns.n_levels[column.feature] if grower.has_categories else 0
        if grower.is_multiway:
            set_total(splitter.criterion, total)  # The last column may have left out its missing cells.
            if grower.rules.search == C45_SEARCH:
                c45.search_column(splitter, rows, bins, column, n_levels)
            else:
                id3.search_column(splitter, rows, bins, column, n_levels)
        elif grower.has_categories and column.kind != ORDERED:
            n_groups = collect_groups(splitter, rows, bins, column, n_levels)
            charge_for_levels(splitter, column, n_groups)
            if grower.is_absolute_error:
                search_median_subsets(splitter, rows, grower.medians, column, n_groups)
            else:
                search_subsets(splitter, n_groups)
        elif grower.is_absolute_error:
            cut = draw_cut(splitter, matrix, rows, node, column) if splitter.random_splits else NO_CUT
            search_median_thresholds(splitter, rows, grower.medians, column, cut)
        elif grower.has_sampling and splitter.random_splits:
            try_one_cut(splitter, rows, column, draw_cut(splitter, matrix, rows, node, column))
        else:
            search_thresholds(splitter, rows, bins, column, 2)
        end_column(splitter, best)
