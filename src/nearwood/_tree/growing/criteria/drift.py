"""How far a split's gain can rise while its node loses rows, none of them from one side of the split.

That side keeps its weight w and its mean. Its part of the gain is w times the divergence of its mean from the
node's, so only the node's mean, which *drifts*, can raise it. On a suitable *scale*, the rise is linear:

    scale(new part) <= scale(old part) + scale(w) * drift

For Gini and squared error the scale is the square root, and this is the triangle inequality. For entropy it
is the identity, and the drift is the most by which the logarithm of a class's share falls.
"""

import math

import numpy as np

from ...._runtime import inline_subkernel
from .bounds import BOUND_MARGIN
from .criterion import ENTROPY, GINI, SQUARED_ERROR, Criterion, active_stat, n_active_stats
from .statistics import SUMS, WEIGHT

DRIFT_KINDS = GINI, ENTROPY, SQUARED_ERROR  # The criteria that these bounds hold for.
_LOG_ROUNDING = 1e-14
_ROUNDINGS_A_GAIN = 4  # On the scale, a gain is off by at most this many times a deviation's rounding.


@inline_subkernel
def _is_entropy(criterion: Criterion) -> bool:
    return criterion.is_classifier and criterion.kind == ENTROPY


@inline_subkernel
def to_scale(criterion: Criterion, number: float) -> float:
    """Rounded up."""
    return (number if _is_entropy(criterion) else math.sqrt(number)) * BOUND_MARGIN


@inline_subkernel
def from_scale(criterion: Criterion, number: float) -> float:
    return number if _is_entropy(criterion) else number * number


@inline_subkernel
def gain_rounding(criterion: Criterion) -> float:
    return _ROUNDINGS_A_GAIN * criterion.state[0].rounding


@inline_subkernel
def _add_drift(criterion: Criterion, drift: float, old_mean: float, new_mean: float) -> float:
    if not _is_entropy(criterion):
        return drift + (new_mean - old_mean) * (new_mean - old_mean)
    return max(drift, math.log(old_mean / new_mean) + _LOG_ROUNDING) if new_mean > 0 else drift


@inline_subkernel
def drift_to(criterion: Criterion, child: np.ndarray) -> float:
    """The drift from the criterion's total to these statistics."""
    total, drift = criterion.total, 0.0
    for j in range(SUMS, n_active_stats(criterion)):
        k = active_stat(criterion, j)
        drift = _add_drift(criterion, drift, criterion.mean[k], child[k] / child[WEIGHT])
    if criterion.single_sum and criterion.is_classifier:  # Class 0 has the weight that class 1 leaves.
        old_share = (total[WEIGHT] - total[SUMS]) / total[WEIGHT]
        drift = _add_drift(criterion, drift, old_share, (child[WEIGHT] - child[SUMS]) / child[WEIGHT])
    return to_scale(criterion, drift)


@inline_subkernel
def other_side_factor(criterion: Criterion) -> float:
    """The other side's part of a gain is at most this times w / (W - w) times the first side's part.

    For Gini and squared error that is an equation. For entropy, the other side's divergence is at most
    chi-squared, and Bernstein's inequality bounds that by the first side's divergence.
    """
    if not _is_entropy(criterion):
        return 1.0
    total = criterion.total
    lightest = total[WEIGHT] - total[SUMS] if criterion.single_sum else total[WEIGHT]
    for j in range(SUMS, n_active_stats(criterion)):
        lightest = min(lightest, total[active_stat(criterion, j)])
    return (4 + 2 * total[WEIGHT] / lightest) / 3
