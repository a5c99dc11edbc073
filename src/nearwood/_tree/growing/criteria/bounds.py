"""Upper bounds on gain, which let a search skip cuts without scoring them.

Each sum's part of a gain is convex in its deviation, and falls as either side gets heavier. So over a run of
cuts it is at most its value at an extreme deviation, with both sides at their lightest. A bound only filters,
so every one errs on the high side of rounding.
"""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import maximum
from .criterion import Criterion, active_stat, is_entropy_or_poisson, n_active_stats
from .entropy_poisson import divergence
from .gain import multiway_gain
from .statistics import SUMS, WEIGHT

BOUND_MARGIN = 1 + 1e-9  # Far above the rounding of any gain, and far too small to let more cuts through.
_SHARE_ROUNDING = 1e-15  # What 1 - share can be too high by.


@subkernel
def _divergence_bound(mean: float, low: Any, high: Any, left: Any, right: Any, tight: bool | None) -> Any:
    at_low = divergence(low, mean * left, tight) + divergence(0.0 - low, mean * right, tight)
    at_high = divergence(high, mean * left, tight) + divergence(0.0 - high, mean * right, tight)
    return maximum(at_low, at_high)


@inline_subkernel
def gain_bound_term(
    criterion: Criterion, mean: float, low: Any, high: Any, left: Any, right: Any, tight: bool | None
) -> Any:
    """The most that a sum of this mean can add to the gain of a cut.

    Its deviation on the left lies in [low, high], and the sides weigh at least `left` and `right`. A `tight`
    bound costs logarithms. These four may be vectors, if `tight` is None.
    """
    rounding = criterion.state[0].rounding
    if not is_entropy_or_poisson(criterion):
        deviation = maximum(high, 0.0 - low) + rounding
        bound = deviation * deviation * ((left + right) / (left * right) * BOUND_MARGIN)
        if criterion.single_sum and criterion.is_classifier:  # Class 0 deviates as much the other way.
            return 2 * bound
        return bound
    bound = _divergence_bound(mean, low - rounding, high + rounding, left, right, tight)
    if criterion.single_sum and criterion.is_classifier:
        other_mean = max(1 - mean - _SHARE_ROUNDING, 0.0)
        bound += _divergence_bound(other_mean, -rounding - high, rounding - low, left, right, tight)
    return bound * BOUND_MARGIN + (rounding if criterion.is_classifier else 0.0)


@inline_subkernel
def cut_upper_bound(criterion: Criterion, left: np.ndarray) -> float:
    """A little more than `split_gain`, without its logarithms."""
    left_weight = left[WEIGHT]
    right_weight = criterion.total[WEIGHT] - left_weight
    bound = 0.0
    for j in range(SUMS, n_active_stats(criterion)):
        k = active_stat(criterion, j)
        mean = criterion.mean[k]
        deviation = left[k] - mean * left_weight
        bound += gain_bound_term(criterion, mean, deviation, deviation, left_weight, right_weight, False)
    return bound


@inline_subkernel
def class_block_upper_bound(
    criterion: Criterion, before: np.ndarray, block: np.ndarray, min_weight: float, reach: float, tight: bool
) -> float:
    """The most that a cut can gain within a block of rows, of which only the class weights are known.

    At worst a class's rows come first in the block, or last. With a `reach` of 0 in place of 1, the
    deviations stay as they are before the block: that is no bound, but a fair guess of its best gain.
    """
    left = max(before[WEIGHT], min_weight)
    right = max(criterion.total[WEIGHT] - before[WEIGHT] - block[WEIGHT], min_weight)
    bound = 0.0
    for j in range(SUMS, n_active_stats(criterion)):
        k = active_stat(criterion, j)
        share = criterion.mean[k]
        deviation = before[k] - share * before[WEIGHT]
        low = deviation - reach * share * (block[WEIGHT] - block[k])
        high = deviation + reach * (1 - share) * block[k]
        bound += gain_bound_term(criterion, share, low, high, left, right, tight)
    return bound


@inline_subkernel
def grouping_upper_bound(criterion: Criterion, groups: np.ndarray, n_groups: int) -> float:
    """No split that keeps these groups of rows whole can gain more than one with a branch for each."""
    rounding = criterion.state[0].rounding if criterion.is_classifier else 0.0
    return multiway_gain(criterion, groups, n_groups, False) * BOUND_MARGIN + rounding


@inline_subkernel
def deviation_sq_per_gain(criterion: Criterion) -> float:
    """With a single sum, a cut can gain g only if deviation^2 >= this * g * left weight * right weight.

    For Gini and squared error that is an equation. A divergence is at most the chi-squared statistic.
    """
    mean = criterion.mean[SUMS]
    if not is_entropy_or_poisson(criterion):
        variance = 0.5 if criterion.is_classifier else 1.0
    elif criterion.is_classifier:
        variance = mean * max(1 - mean - _SHARE_ROUNDING, 0.0)
    else:
        variance = mean
    return variance / (criterion.total[WEIGHT] * BOUND_MARGIN)
