"""The most that a cut inside a bin of several values can gain."""

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..growing.criteria.bounds import BOUND_MARGIN, gain_bound_term, grouping_upper_bound
from ..growing.criteria.criterion import ENTROPY, active_stat, add_stats, n_active_stats, set_stats
from ..growing.criteria.entropy_poisson import LN2
from ..growing.criteria.gain import class_impurity
from ..growing.criteria.statistics import COUNT, SUMS, WEIGHT
from ..growing.splitting.splitter import Splitter
from .histograms import SQUARES

_SQUARES_MARGIN = 1 + 1e-5  # Squares are summed in floating point, over any number of rows.
_ROUNDING_A_WEIGHT = 4  # What rounding the targets to fixed point can add to the squares.


def bound_bins(
    splitter: Splitter,
    columns: np.ndarray,
    bins: np.ndarray,
    unresolved: np.ndarray,
    gains_to_beat: np.ndarray,
    mean: float,
) -> np.ndarray:
    """The upper bound of each unresolved bin that reaches its column's gain to beat; -inf for other bins.

    `splitter` has just searched the node. The bins' squares are of deviations from `mean`.
    """
    search = splitter.state[0]
    fixed_point_mean = float((mean - search["y_offset"]) * (1 / search["y_quantum"]))
    bounds = np.full(len(bins), -np.inf)
    _bound_bins(splitter, columns, bins, unresolved, gains_to_beat, fixed_point_mean, bounds)
    return bounds


@kernel
def _bound_bins(
    splitter: Splitter,
    columns: np.ndarray,
    bins: np.ndarray,
    unresolved: np.ndarray,
    gains_to_beat: np.ndarray,
    mean: float,
    bounds: np.ndarray,
) -> None:
    before = splitter.before
    for position in range(len(columns)):
        column = columns[position]
        for missing_left in range(1 + column.n_missing_bins):
            set_stats(splitter.criterion, before, bins[column.stop - 1], float(missing_left))
            for b in range(column.start, column.stop):
                if unresolved[b]:
                    bound = _upper_bound(splitter, before, bins[b], mean)
                    if bound >= gains_to_beat[position]:
                        bounds[b] = max(bounds[b], bound)
                add_stats(splitter.criterion, before, bins[b], 1.0)


@inline_subkernel
def _loss(splitter: Splitter, inside: np.ndarray, mean: float) -> float:
    """A bin's weight times its impurity: the most that any division of its own rows can gain."""
    weight, kind = inside[WEIGHT], splitter.criterion.kind
    if not splitter.is_classifier:
        deviation = inside[SUMS] - mean * weight
        return (
            inside[SQUARES] * _SQUARES_MARGIN - deviation * deviation / weight + _ROUNDING_A_WEIGHT * weight
        )
    if splitter.single_sum:
        class_weights = splitter.part[:2]
        class_weights[0], class_weights[1] = inside[SUMS], weight - inside[SUMS]
    else:
        class_weights = inside[SUMS:SQUARES]
    return weight * class_impurity(kind, class_weights, weight) * (LN2 if kind == ENTROPY else 1.0)


@subkernel
def _upper_bound(splitter: Splitter, before: np.ndarray, inside: np.ndarray, mean: float) -> float:
    """The lower of two bounds."""
    criterion, min_weight = splitter.criterion, splitter.state[0].min_leaf_weight
    total, loss = criterion.total, max(_loss(splitter, inside, mean), 0.0)
    max_left, max_right = before[WEIGHT] + inside[WEIGHT], total[WEIGHT] - before[WEIGHT]
    max_rows = min(before[COUNT] + inside[COUNT], total[COUNT] - before[COUNT])
    if max_rows <= splitter.limits.min_leaf or min(max_left, max_right) < min_weight:
        return -np.inf

    # Gain is convex, so it is at most that at the corners of the box which the deviations stay in.
    left, right = max(before[WEIGHT], min_weight), max(total[WEIGHT] - max_left, min_weight)
    box_bound = 0.0
    for j in range(SUMS, n_active_stats(criterion)):
        k = active_stat(criterion, j)
        share = criterion.mean[k]
        if splitter.is_classifier:
            fall, rise = share * (inside[WEIGHT] - inside[k]), (1 - share) * inside[k]
        else:  # By Cauchy-Schwarz, a prefix strays this far from the straight line at most.
            stray = np.sqrt(loss * inside[WEIGHT]) / 2
            drift = inside[k] - share * inside[WEIGHT]
            fall, rise = max(-drift, 0.0) + stray, max(drift, 0.0) + stray
        deviation = before[k] - share * before[WEIGHT]
        box_bound += gain_bound_term(criterion, share, deviation - fall, deviation + rise, left, right, True)

    # Nor does a cut beat one branch for the rows before, one for those after, and one for each row between.
    groups = splitter.groups
    set_stats(criterion, groups[0], inside, 1.0)
    set_stats(criterion, groups[1], total, 1.0)
    add_stats(criterion, groups[1], inside, -1.0)
    add_stats(criterion, groups[1], before, -1.0)
    n_groups = 1 + (groups[1, COUNT] > 0)
    set_stats(criterion, groups[n_groups], before, 1.0)
    n_groups += before[COUNT] > 0
    return min(box_bound, grouping_upper_bound(criterion, groups, n_groups) + loss * BOUND_MARGIN)
