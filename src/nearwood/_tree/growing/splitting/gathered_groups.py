"""A gathered column of categories as `Splitter.groups` (see groups.py)."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import count_trailing_zeros, load, minimum, movemask
from ..criteria.criterion import active_stat, clear_stats, n_active_stats
from ..criteria.statistics import COUNT, WEIGHT
from ..data.gathering import SELECTED, SLACK, Gatherer, gather_values
from ..data.rows import RowState, add_row
from ..records import Record, signed, unsigned
from .rank_bins import MAX_BATCH, RankBins, accumulate_bins, fill_bins, plan_bins, row_start
from .splitter import Splitter

_LEVELS = SELECTED + 8  # A list of levels borrows the room of SELECTED, but is not that list.


@subkernel
def list_levels(gatherer: Gatherer, search: Record, samples: np.ndarray) -> int:
    """List the levels of the column in hand from the table's own cells. Return where that list starts."""
    gather_values(gatherer, search.feature, samples, signed(search.first_row))
    values_to_levels(gatherer, search, gatherer.values, _LEVELS)
    return _LEVELS


@subkernel
def values_to_levels(gatherer: Gatherer, search: Record, values: np.ndarray, start: int) -> None:
    levels, missing_level = gatherer.ranks[start:], gatherer.shared.n_levels[search.feature]
    for i in range(search.n_rows):
        levels[i] = np.int32(minimum(values[i], missing_level))


@subkernel
def groups_of_list(splitter: Splitter, rows: RowState, histograms: RankBins, start: int) -> int:
    """Add up the listed column in hand, and return the number of groups. This fills `group_code` too.

    A row is then in group `group_of_level[its level]` of the gatherer.
    """
    search, gatherer = splitter.state[0], histograms.gatherer
    missing_level = gatherer.shared.n_levels[search.feature]
    if missing_level < min(search.n_rows, histograms.max_bins):
        n_groups = _groups_from_bins(splitter, rows, histograms, start, missing_level)
    else:
        levels = gatherer.ranks[start : start + search.n_rows]
        n_groups = _groups_of_many_levels(splitter, rows, gatherer, levels, missing_level)
    search.has_missing_group = splitter.group_code[n_groups - 1] == missing_level
    return n_groups


@inline_subkernel
def _groups_from_bins(
    splitter: Splitter, rows: RowState, histograms: RankBins, start: int, missing_level: int
) -> int:
    criterion, tables, bins = splitter.criterion, histograms.tables, histograms.bins[MAX_BATCH]
    counts_rows = splitter.limits.min_leaf > 1
    bins.start, bins.n_cells = start, splitter.state[0].n_rows
    plan_bins(histograms, bins, signed(0), missing_level, histograms.batch_sums, histograms.batch_stop)
    fill_bins(histograms, bins, criterion, rows, splitter.state[0].first_row, counts_rows)
    clear_stats(criterion, splitter.before)
    accumulate_bins(tables, bins, criterion, rows, splitter.before, counts_rows)
    n_groups = 0
    for level in range(missing_level + 1):
        group = splitter.groups[n_groups]
        for j in range(n_active_stats(criterion)):
            k = active_stat(criterion, j)
            place = row_start(bins, k) + level
            group[k] = tables[unsigned(place)] - tables[unsigned(place - 1)]
        if not counts_rows:  # It is enough that each side has a row.
            group[COUNT] = 1.0
        histograms.gatherer.group_of_level[level] = n_groups
        splitter.group_code[n_groups] = level
        n_groups += group[WEIGHT] > 0
    return n_groups


@inline_subkernel
def _groups_of_many_levels(
    splitter: Splitter, rows: RowState, gatherer: Gatherer, levels: np.ndarray, missing_level: int
) -> int:
    """Find the levels that are present first, so that the others cost only a byte each."""
    has_level = gatherer.has_level
    for i in range(len(levels)):
        has_level[np.uint32(levels[i])] = 1
    n_groups = 0
    for at in range(0, missing_level + 1, SLACK):
        bits = movemask(load(has_level, at, SLACK) > 0)
        while bits:
            level = unsigned(at + count_trailing_zeros(bits))
            bits &= bits - 1
            has_level[level] = 0
            gatherer.group_of_level[level] = n_groups
            splitter.group_code[n_groups] = level
            clear_stats(splitter.criterion, splitter.groups[n_groups])
            n_groups += 1
    for i in range(len(levels)):
        group = gatherer.group_of_level[np.uint32(levels[i])]
        add_row(rows, splitter.groups[group], splitter.state[0].first_row + unsigned(i))
    return n_groups
