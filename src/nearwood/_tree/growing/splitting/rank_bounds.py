"""Upper bounds on the gain at the edges of a histogram's bins, and inside coarse ones. A lane takes a bin."""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import load, maximum, minimum, reduce_max, shift_in, splat, store, where
from ..criteria.bounds import gain_bound_term
from ..criteria.criterion import Criterion, active_stat, n_active_stats
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.rows import RowState
from ..records import Record, unsigned
from .rank_bins import EDGE_BOUND, INSIDE_BOUND, LANES, accumulate_bins, row_start
from .splitter import Splitter

NO_GAIN = -1.0  # The bound where there is no cut. No gain is negative.
_SPREAD_MARGIN = 1 + 1e-6  # For the rounding of a float sum of up to 2^30 absolute deviations.


@subkernel
def bound_bins(tables: np.ndarray, bins: Record, splitter: Splitter, rows: RowState) -> None:
    """Complete a filled histogram, whose cells come after `splitter.before`, and write its bounds."""
    accumulate_bins(tables, bins, splitter.criterion, rows, splitter.before, splitter.limits.min_leaf > 1)
    _bound_edges(tables, bins, splitter)
    bins.max_inside = NO_GAIN
    if bins.shift:
        _bound_insides(tables, bins, splitter)


@inline_subkernel
def _both_edges(tables: np.ndarray, at: int) -> tuple[Any, Any]:
    """The running sums before and after each of the bins from here on."""
    after = load(tables, at, LANES)
    return shift_in(tables[unsigned(at - 1)], after), after


@inline_subkernel
def _term_at(criterion: Criterion, mean: float, left_sum: Any, left_weight: Any, total_weight: float) -> Any:
    """A bound on what one sum adds to the gain of a left side, which may be empty or whole."""
    deviation = left_sum - left_weight * mean
    left, right = maximum(left_weight, 1.0), maximum(total_weight - left_weight, 1.0)
    return gain_bound_term(criterion, mean, deviation, deviation, left, right, None)


@inline_subkernel
def _bound_edges(tables: np.ndarray, bins: Record, splitter: Splitter) -> None:
    criterion, min_leaf, stride = splitter.criterion, splitter.limits.min_leaf, bins.stride
    total_weight, min_weight = criterion.total[WEIGHT], splitter.state[0].min_leaf_weight
    highest = splat(NO_GAIN, LANES)
    for at in range(bins.offset, bins.offset + bins.n_bins, LANES):
        before, left = _both_edges(tables, at + WEIGHT * stride)
        bound = splat(0.0, LANES)
        for j in range(SUMS, n_active_stats(criterion)):
            k = active_stat(criterion, j)
            left_sum = load(tables, at + np.int64(k) * stride, LANES)
            bound += _term_at(criterion, criterion.mean[k], left_sum, left, total_weight)
        bound = where((left > before) & (minimum(left, total_weight - left) >= min_weight), bound, NO_GAIN)
        if min_leaf > 1:
            n_left = load(tables, at + COUNT * stride, LANES)
            bound = where(minimum(n_left, criterion.total[COUNT] - n_left) >= min_leaf, bound, NO_GAIN)
        store(tables, at + EDGE_BOUND * stride, bound)
        highest = maximum(highest, bound)
    bins.max_edge = reduce_max(highest)


@inline_subkernel
def _bound_insides(tables: np.ndarray, bins: Record, splitter: Splitter) -> None:
    criterion = splitter.criterion
    total_weight, min_weight = criterion.total[WEIGHT], splitter.state[0].min_leaf_weight
    highest = splat(NO_GAIN, LANES)
    for b in range(0, bins.n_bins, LANES):
        before, after = _both_edges(tables, row_start(bins, WEIGHT) + b)
        bound = splat(0.0, LANES)
        for j in range(SUMS, n_active_stats(criterion)):
            k = active_stat(criterion, j)
            mean = criterion.mean[k]
            sum_before, sum_after = _both_edges(tables, row_start(bins, k) + b)
            if splitter.is_classifier:
                # A term is convex, so it is highest at a corner: with none or all of the bin's rows of this
                # class on the left, and none or all of its other rows.
                own = sum_after - sum_before
                neither = _term_at(criterion, mean, sum_before, before, total_weight)
                only_own = _term_at(criterion, mean, sum_after, before + own, total_weight)
                only_others = _term_at(criterion, mean, sum_before, after - own, total_weight)
                both = _term_at(criterion, mean, sum_after, after, total_weight)
                bound += maximum(maximum(neither, both), maximum(only_own, only_others))
            else:
                # At worst the rows above the mean come first, or last. The deviation then strays from the
                # middle of its values at the two edges by half the sum of the rows' absolute deviations.
                middle = ((sum_before - before * mean) + (sum_after - after * mean)) * 0.5
                spread = load(tables, row_start(bins, len(criterion.total) + j - SUMS) + b, LANES)
                reach = spread * (0.5 * _SPREAD_MARGIN)
                left, right = (
                    maximum(before + 1.0, min_weight),
                    maximum(total_weight - after + 1.0, min_weight),
                )
                bound += gain_bound_term(criterion, mean, middle - reach, middle + reach, left, right, None)
        has_cut = (after - before > 1.0) & (minimum(after, total_weight - before) > min_weight)
        bound = where(has_cut, bound, NO_GAIN)
        store(tables, row_start(bins, INSIDE_BOUND) + b, bound)
        highest = maximum(highest, bound)
    bins.max_inside = reduce_max(highest)
