"""What is particular to C4.5's growing, as Weka's J48 does it.

algorithms.py lists all its rules. Some are general enough to be applied elsewhere: `Limits.min_cases` stops
small nodes, and partition/multiway.py sends a row that misses the tested cell down every branch.
"""

import math

import numpy as np

from ...._data.matrix_view import MatrixView
from ...._runtime import inline_subkernel, parallel_map, subkernel
from ...nodes import ALL_BRANCHES, Nodes
from ..criteria.criterion import set_stats
from ..criteria.entropy_poisson import LN2
from ..criteria.gain import multiway_gain
from ..criteria.statistics import COUNT, SUMS, WEIGHT, WEIGHT_TOLERANCE
from ..data.column_kinds import MAX_DECLARED_BRANCHES, ORDERED, column_values
from ..data.fixed_point import scale_for_squares
from ..data.rows import RowState, row_of, weight_of
from ..data.weights import Weights
from ..decimals import cover_decimals
from ..records import NOT_BINNED, Record, signed, unsigned
from .groups import collect_groups
from .multiway import C45_SEARCH, MultiwayRules, begin_categories, leave_out_missing, set_threshold_split_info
from .sorted_column import keys_differ, sum_entries, zero_and_missing_offsets
from .sorted_scan import search_thresholds
from .splitter import Splitter

# J48's own constants.
_EPSILON = WEIGHT_TOLERANCE  # Any smaller difference counts as none.
_MIN_SIDE_SHARE = 0.1  # Each side of a threshold needs this much of the average class's weight,
_MAX_MIN_SIDE_WEIGHT = 25.0  # but never more than this.
_AVERAGE_GAIN_SLACK = 0.001  # In bits.
_MANY_VALUES_SHARE = (
    0.3  # Of the rows. A column with more categories does not count towards the average gain.
)
# A split on many levels may multiply a node's rows by no more than this, or memory would run out.
_MAX_ROW_GROWTH = 16


def case_weights(weight: np.ndarray | None) -> Weights:
    """Weights count as cases, so they are not rounded. Those of a mean below 1 are scaled up to that."""
    if weight is None:
        return Weights(None)
    lightest, heaviest = float(weight.min()), float(weight.max())
    if lightest == heaviest <= 1:
        return Weights(None)
    if (scale := scale_for_squares(heaviest)) > 1:
        return Weights(weight / scale, scale)
    return Weights(weight / min(float(weight.mean()), 1.0))


def new_rules(n_levels: np.ndarray, n_rows: int) -> MultiwayRules:
    """The best gain ratio wins, among the splits of at least average gain.

    Columns of many values are left out of the average, unless that would be all of them.
    """
    many_valued = (n_levels > 0) & (n_levels > _MANY_VALUES_SHARE * n_rows - _EPSILON)
    return MultiwayRules(
        search=C45_SEARCH,
        in_average=~many_valued | many_valued.all(),
        average_slack=_AVERAGE_GAIN_SLACK,
        min_merit=0.0,
        tie_margin=_EPSILON,
    )


def route_missing(nodes: Nodes) -> None:
    nodes.missing_branch[nodes.n_children > 0] = ALL_BRANCHES


def lower_thresholds(nodes: Nodes, matrix: MatrixView, n_rows: int, threads: int) -> None:
    """Lower each threshold to a value of the training set."""
    tests = np.flatnonzero(~np.isnan(nodes.threshold))

    def lower(feature: int) -> None:
        values = np.sort(column_values(matrix, feature, n_rows))
        here = tests[nodes.feature[tests] == feature]
        lowered = values[np.searchsorted(values, nodes.threshold[here], "right") - 1]
        nodes.threshold[here] = cover_decimals(lowered, values)

    parallel_map(lower, np.unique(nodes.feature[tests]).tolist(), threads)


@inline_subkernel
def search_column(
    splitter: Splitter, rows: RowState, bins: np.ndarray, column: Record, n_levels: int
) -> None:
    if column.kind == ORDERED:
        search_threshold(splitter, rows, bins, column)
    else:
        score_categories(splitter, column, collect_groups(splitter, rows, bins, column, n_levels))


@subkernel
def score_categories(splitter: Splitter, column: Record, n_groups: int) -> None:
    """Score the split with a branch for each of `splitter.groups`. Two of them must have `min_cases`."""
    criterion, search, groups = splitter.criterion, splitter.state[0], splitter.groups
    n_branches = begin_categories(splitter, column, n_groups, 1.0)
    if search.has_missing_group and n_branches > MAX_DECLARED_BRANCHES:
        n_copies = n_branches * groups[n_branches, COUNT]
        if n_copies > _MAX_ROW_GROWTH * search.n_rows:
            return
    n_large = 0
    for group in range(n_branches):
        n_large += splitter.limits.min_cases - groups[group, WEIGHT] < _EPSILON
    if n_large >= 2:
        gain = multiway_gain(criterion, groups, n_branches, True)
        is_negligible = gain / LN2 * criterion.total[WEIGHT] / search.weight < _EPSILON
        search.gain = 0.0 if is_negligible else gain


@subkernel
def search_threshold(splitter: Splitter, rows: RowState, bins: np.ndarray, column: Record) -> None:
    """The best threshold among the known values, less the cost of naming it among them (Quinlan 1996)."""
    criterion, search = splitter.criterion, splitter.state[0]
    is_binned = column.bin_column != NOT_BINNED
    if is_binned:
        set_stats(criterion, splitter.missing, bins[column.stop - 1], float(column.n_missing_bins))
    else:
        _, missing_start, _ = zero_and_missing_offsets(rows, column, search.n_rows)
        sum_entries(splitter, rows, splitter.missing, missing_start, column.stop)
    leave_out_missing(splitter, splitter.missing)

    min_cases, n_classes = splitter.limits.min_cases, len(criterion.total) - SUMS
    min_side = _MIN_SIDE_SHARE * criterion.total[WEIGHT] / n_classes
    min_side = min_cases if min_side - min_cases < _EPSILON else min(min_side, _MAX_MIN_SIDE_WEIGHT)
    if 2 * min_side - criterion.total[COUNT] >= _EPSILON:
        return
    search.min_side_weight = max(min_side - _EPSILON, _EPSILON)
    negligible = search.tie_margin = _EPSILON * LN2 * search.weight

    n_cuts = (
        _count_bin_cuts(splitter, bins, column) if is_binned else _count_sorted_cuts(splitter, rows, column)
    )
    cost = math.log(max(n_cuts, 1))
    # A cut that gains less than the cost cannot win. One just below it can still block a later near-tie.
    search.gain_to_beat = max(negligible, 0.99 * cost - 16 * negligible)
    search_thresholds(splitter, rows, bins, column, 1)
    set_threshold_split_info(splitter)
    search.gain -= cost
    if search.gain < negligible:
        search.gain = -np.inf


@subkernel
def _count_bin_cuts(splitter: Splitter, bins: np.ndarray, column: Record) -> int:
    """How many cuts between known values leave enough weight on both sides."""
    min_left = splitter.state[0].min_side_weight
    max_left = splitter.criterion.total[WEIGHT] - min_left
    weight, n_cuts = 0.0, 0
    for b in range(column.start, column.stop - column.n_missing_bins):
        weight += bins[b, WEIGHT]
        n_cuts += bins[b, COUNT] > 0 and min_left <= weight <= max_left
    return n_cuts


@subkernel
def _count_sorted_cuts(splitter: Splitter, rows: RowState, column: Record) -> int:
    """As `_count_bin_cuts`."""
    search, known = splitter.state[0], splitter.criterion.total[WEIGHT]
    zeros_at, missing_start, has_zeros = zero_and_missing_offsets(rows, column, search.n_rows)
    if not has_zeros:
        return _count_run_cuts(splitter, rows, column.start, zeros_at, 0.0, 0.0)
    sum_entries(splitter, rows, splitter.part, column.start, zeros_at)
    negative = splitter.part[WEIGHT]
    sum_entries(splitter, rows, splitter.part, zeros_at, missing_start)
    positive = splitter.part[WEIGHT]
    n_cuts = _count_run_cuts(splitter, rows, column.start, zeros_at, 0.0, known - negative)
    n_cuts += min(known - positive, positive) >= search.min_side_weight
    return n_cuts + _count_run_cuts(splitter, rows, zeros_at, missing_start, known - positive, 0.0)


@subkernel
def _count_run_cuts(
    splitter: Splitter, rows: RowState, start: int, stop: int, before: float, after: float
) -> int:
    """The cuts after entries start:stop, which have these weights before and after them."""
    first_row, min_side = splitter.state[0].first_row, splitter.state[0].min_side_weight
    first, last = start, stop - 1  # Only cuts near an end can fail, so only there are the rows weighed.
    while first <= last:
        before += weight_of(rows, first_row + row_of(rows, rows.entries[unsigned(first)]))
        if before >= min_side:
            break
        first += 1
    while first <= last and after < min_side:
        after += weight_of(rows, first_row + row_of(rows, rows.entries[unsigned(last)]))
        last -= 1
    n_cuts = signed(first <= last and last == stop - 1)  # A value ends where the run does.
    for i in range(first, min(last + 1, stop - 1)):
        n_cuts += keys_differ(rows, i, i + 1)
    return n_cuts
