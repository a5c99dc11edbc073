"""The best threshold of a gathered column, by branch and bound over histograms of its ranks.

Only the edges whose bound reaches the gain to beat are scored. Then the cells of any coarse bins whose bound
still reaches it are selected, and get a finer histogram. A cut's place is the highest rank on its left.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import count_trailing_zeros, load, movemask
from ..criteria.criterion import active_stat, add_stats, clear_stats, n_active_stats, set_stats
from ..criteria.statistics import COUNT
from ..data.gathering import SELECTED, find_rank, select_ranks, sum_selected
from ..data.rows import RowState
from ..records import Record, signed, unsigned
from .rank_bins import (
    EDGE_BOUND,
    INSIDE_BOUND,
    LANES,
    MAX_BATCH,
    RankBins,
    fill_bins,
    is_paired,
    plan_bins,
    row_start,
)
from .rank_bounds import bound_bins
from .splitter import Splitter, evaluate_split, threshold_cut

_MAX_GAP = 2  # Bins. Selecting so many needlessly costs less than another pass over the list.
_MIN_NARROWING = 8  # At most this part of the bins is looked into at once.


@subkernel
def search_bins(
    splitter: Splitter, rows: RowState, histograms: RankBins, top: int, missing_left: int
) -> None:
    """Try every cut of histogram number `top`, which is bounded, and of those that lie within its bins."""
    _try_edges(splitter, histograms, histograms.bins[top], missing_left)
    level = 0
    while level >= 0:
        bins = histograms.bins[MAX_BATCH + level if level else top]
        first, stop = _next_run(histograms.tables, bins, _needed_gain(splitter))
        if first == stop:
            level -= 1
            continue
        low, high = bins.low + (first << bins.shift), bins.low + (stop << bins.shift) - 1
        n_cells, low, high = select_ranks(histograms.gatherer, bins.start, bins.n_cells, low, high)
        if low < high:
            level += 1
            _read_edge(splitter, histograms.tables, bins, first - 1, splitter.before)
            _bin_selected(splitter, rows, histograms, level, n_cells, low, high)
            _try_edges(splitter, histograms, histograms.bins[MAX_BATCH + level], missing_left)


@subkernel
def search_in_parts(
    splitter: Splitter, rows: RowState, histograms: RankBins, start: int, n_cells: int, low: int, high: int
) -> None:
    """Search a list that has missing cells or lacks its zeros. The cuts are `search_sorted_column`'s."""
    criterion, search, gatherer = splitter.criterion, splitter.state[0], histograms.gatherer
    before, missing = splitter.before, splitter.missing
    column = gatherer.shared.ranked.columns[search.feature]
    has_missing, has_zeros = high == column.missing_rank, n_cells < search.n_rows
    zeros_at = signed(column.zero_rank if has_zeros else column.missing_rank)
    clear_stats(criterion, missing)
    if has_missing:
        n_missing, _, _ = select_ranks(gatherer, start, n_cells, high, high)
        sum_selected(gatherer, rows, search.first_row, n_missing, missing)
    for missing_left in range(1 + has_missing):
        if low < zeros_at:  # The negative values; or all of them, if no zeros are left out.
            n_part, lowest, highest = select_ranks(gatherer, start, n_cells, low, zeros_at - 1)
            set_stats(criterion, before, missing, float(missing_left))
            _bin_selected(splitter, rows, histograms, 0, n_part, lowest, highest)
            search_bins(splitter, rows, histograms, MAX_BATCH, missing_left)
        if has_zeros:  # The positive values. What precedes them is the rest of the node.
            n_part, lowest, highest = n_cells, low, high
            if has_missing or low < zeros_at:
                n_part, lowest, highest = select_ranks(
                    gatherer, start, n_cells, zeros_at, column.missing_rank - 1
                )
            sum_selected(gatherer, rows, search.first_row, n_part, splitter.part)
            set_stats(criterion, before, criterion.total, 1.0)
            add_stats(criterion, before, splitter.part, -1.0)
            add_stats(criterion, before, missing, missing_left - 1.0)
            set_stats(criterion, splitter.left, before, 1.0)
            evaluate_split(splitter, threshold_cut(zeros_at, missing_left))
            if lowest < highest or (n_part and has_missing):
                _bin_selected(splitter, rows, histograms, 0, n_part, lowest, highest)
                search_bins(splitter, rows, histograms, MAX_BATCH, missing_left)


@subkernel
def search_two_ranks(splitter: Splitter, rows: RowState, histograms: RankBins, start: int, low: int) -> None:
    """A list of `low` and the next rank has one cut. Only the rows of one side need adding up."""
    criterion, search, gatherer = splitter.criterion, splitter.state[0], histograms.gatherer
    rarer = low + (gatherer.ranks[start + search.n_rows // 2] == low)  # Probably.
    n_selected, _, _ = select_ranks(gatherer, start, search.n_rows, rarer, rarer)
    sum_selected(gatherer, rows, search.first_row, n_selected, splitter.part)
    set_stats(criterion, splitter.left, criterion.total, 0.0 if rarer == low else 1.0)
    add_stats(criterion, splitter.left, splitter.part, 1.0 if rarer == low else -1.0)
    evaluate_split(splitter, threshold_cut(low, 0))


@inline_subkernel
def _needed_gain(splitter: Splitter) -> float:
    return max(splitter.state[0].gain_to_beat, 0.0)


@subkernel
def _bin_selected(
    splitter: Splitter, rows: RowState, histograms: RankBins, level: int, n_cells: int, low: int, high: int
) -> None:
    """Make this level's histogram of the selected cells, which come after `splitter.before`."""
    bins = histograms.bins[MAX_BATCH + level]
    bins.start, bins.n_cells = SELECTED, n_cells
    free_sum = histograms.batch_sums + level * histograms.table_size
    plan_bins(histograms, bins, low, high, free_sum, histograms.batch_stop)
    fill_bins(
        histograms, bins, splitter.criterion, rows, splitter.state[0].first_row, splitter.limits.min_leaf > 1
    )
    bound_bins(histograms.tables, bins, splitter, rows)


@inline_subkernel
def _first_reaching(tables: np.ndarray, start: int, first: int, n_bins: int, gain: float) -> int:
    """The first bin from `first` on whose bound, in the row at `start`, reaches the gain; or `n_bins`."""
    lane = first % LANES
    for b in range(first - lane, n_bins, LANES):
        bits = movemask(load(tables, start + b, LANES) >= gain) >> lane << lane
        if bits:
            return b + count_trailing_zeros(bits)
        lane = 0
    return n_bins


@inline_subkernel
def _next_run(tables: np.ndarray, bins: Record, gain: float) -> tuple[int, int]:
    """The next range of bins that may hide a cut of this gain. It is empty if there is none."""
    if bins.max_inside < gain:
        return 0, 0
    bounds = row_start(bins, INSIDE_BOUND)
    first = stop = _first_reaching(tables, bounds, bins.next_bin, bins.n_bins, gain)
    b, limit = first, min(first + bins.n_bins // _MIN_NARROWING + 1, bins.n_bins)
    while b < min(limit, stop + _MAX_GAP + 1):
        stop = b + 1 if tables[unsigned(bounds + b)] >= gain else stop
        b += 1
    bins.next_bin = stop
    return first, stop


@inline_subkernel
def _read_edge(splitter: Splitter, tables: np.ndarray, bins: Record, b: int, out: np.ndarray) -> None:
    """Set `out` to the statistics of all up to the end of bin b."""
    criterion = splitter.criterion
    for j in range(n_active_stats(criterion)):
        k = active_stat(criterion, j)
        out[k] = tables[unsigned(row_start(bins, k) + b)]
    if splitter.limits.min_leaf == 1:  # The rows were not counted, but each side has one.
        out[COUNT] = 1.0


@subkernel
def _try_edges(splitter: Splitter, histograms: RankBins, bins: Record, missing_left: int) -> None:
    """The highest bound goes first: that raises the gain to beat, and most of the others fall below it."""
    if bins.max_edge < _needed_gain(splitter):
        return
    tables, bounds = histograms.tables, row_start(bins, EDGE_BOUND)
    b = highest = _first_reaching(tables, bounds, 0, bins.n_bins, bins.max_edge)
    next_bin = 0
    while b < bins.n_bins:
        _read_edge(splitter, tables, bins, b, splitter.left)
        evaluate_split(splitter, threshold_cut(_edge_rank(histograms, bins, b), missing_left))
        b = _first_reaching(tables, bounds, next_bin, bins.n_bins, _needed_gain(splitter))
        if b == highest:
            b = _first_reaching(tables, bounds, b + 1, bins.n_bins, _needed_gain(splitter))
        next_bin = b + 1


@inline_subkernel
def _edge_rank(histograms: RankBins, bins: Record, b: int) -> int:
    """A rank that divides the cells as the upper edge of bin b does."""
    ranks = histograms.gatherer.ranks
    if is_paired(bins):
        return ranks[unsigned(bins.start + find_rank(ranks, bins.keys, b))]
    edge = bins.low + ((b + 1) << bins.shift) - 1
    if bins.shift == 0 or bins.start != SELECTED:
        return edge
    # With missing cells, a place is tried twice. For ties, it must have the same rank both times.
    highest = np.int32(0)
    for i in range(bins.n_cells):
        highest = max(highest, ranks[i] if ranks[i] <= edge else np.int32(0))
    return signed(highest)
