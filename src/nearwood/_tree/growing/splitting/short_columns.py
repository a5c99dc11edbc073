"""A bound on the gain of a sparse column, from the number of its entries alone.

One side of any split holds only stored cells. Its part of the gain is at most what its rows would gain with a
branch each. Most columns of text have so few entries that this rules them out unread.
"""

import math

from ...._runtime import inline_subkernel, subkernel
from ..criteria.bounds import BOUND_MARGIN
from ..criteria.criterion import ENTROPY, Criterion, active_stat, n_active_stats
from ..criteria.statistics import SUMS, WEIGHT
from ..data.rows import RowState, weight_of
from ..records import Record, unsigned
from .splitter import Splitter


@subkernel
def bound_row_gain(splitter: Splitter, rows: RowState, node: Record) -> None:
    """Set `max_row_weight` and `max_row_gain` for the node in hand."""
    criterion, search = splitter.criterion, splitter.state[0]
    rounding = criterion.state[0].rounding
    heaviest = row_gain = 0.0
    for i in range(node.start, node.stop):
        weight = weight_of(rows, unsigned(i))
        heaviest = max(heaviest, weight)
        if not rows.is_classifier:
            deviation = abs(rows.weighted_y[0, unsigned(i)] - criterion.mean[SUMS] * weight) + rounding
            row_gain = max(row_gain, deviation * deviation / weight)
    if rows.is_classifier:
        if criterion.kind == ENTROPY:  # No split gains more than its split information.
            row_gain = heaviest * (math.log(search.weight / heaviest) + 1) + rounding
        else:
            row_gain = heaviest * _max_distance_sq(criterion) + rounding
    search.max_row_weight = heaviest
    search.max_row_gain = row_gain * BOUND_MARGIN


@inline_subkernel
def _max_distance_sq(criterion: Criterion) -> float:
    """From the shares of a single class to the node's. The rarest class lies farthest."""
    if criterion.single_sum:
        share = criterion.mean[SUMS]
        return 2 * max(share, 1 - share) ** 2
    rarest, squares = 1.0, 0.0
    for j in range(SUMS, n_active_stats(criterion)):
        share = criterion.mean[active_stat(criterion, j)]
        rarest = min(rarest, share)
        squares += share * share
    return 1 - 2 * rarest + squares


@inline_subkernel
def is_too_short(splitter: Splitter, n_entries: int) -> bool:
    """Whether an ordered column of so few entries has no allowed split that reaches the gain to beat."""
    search, total_weight = splitter.state[0], splitter.criterion.total[WEIGHT]
    rest = max(total_weight - n_entries * search.max_row_weight, 0.0)
    gains_too_little = n_entries * search.max_row_gain * total_weight < search.gain_to_beat * rest
    return gains_too_little or n_entries < splitter.limits.min_leaf
