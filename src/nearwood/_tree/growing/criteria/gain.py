"""Impurity and gain for whichever criterion is in use. A new criterion adds its case here.

*Gain* is the fall in weight times impurity: W I(node) - W_L I(left) - W_R I(right). A sum's *deviation* in a
branch is what the branch holds, less the branch's weight times the node's mean.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...class_impurity import entropy, gini_impurity
from .criterion import (
    ENTROPY,
    SQUARED_ERROR,
    Criterion,
    active_stat,
    is_entropy_or_poisson,
    n_active_stats,
)
from .entropy_poisson import LN2, divergence, entropy_poisson_term
from .gini_mse import gini_mse_term
from .statistics import SUMS, WEIGHT


@inline_subkernel
def class_impurity(kind: int, class_weights: np.ndarray, total: float) -> float:
    """The impurity of class weights that add up to `total`. Rounding never makes it negative."""
    if kind == ENTROPY:
        return max(0.0, entropy(class_weights, total))
    return max(0.0, gini_impurity(class_weights, total))


@inline_subkernel
def _term(criterion: Criterion, left: float, total: float, left_weight: float, right_weight: float) -> float:
    if is_entropy_or_poisson(criterion):
        return entropy_poisson_term(left, total, left_weight, right_weight)
    return gini_mse_term(left, total, left_weight, right_weight)


@inline_subkernel
def split_gain(criterion: Criterion, left: np.ndarray) -> float:
    """The gain of sending `left` one way and the rest the other. This alone decides; bounds only filter."""
    total = criterion.total
    left_weight = left[WEIGHT]
    right_weight = total[WEIGHT] - left_weight
    terms = 0.0
    for j in range(SUMS, n_active_stats(criterion)):
        k = active_stat(criterion, j)
        terms += _term(criterion, left[k], total[k], left_weight, right_weight)
    if criterion.single_sum and criterion.is_classifier:  # Class 0 has the weight that class 1 leaves.
        terms += _term(
            criterion, left_weight - left[SUMS], total[WEIGHT] - total[SUMS], left_weight, right_weight
        )
    if is_entropy_or_poisson(criterion):
        return max(terms, 0.0)
    return terms / (left_weight * right_weight) / total[WEIGHT]


@subkernel
def multiway_gain(criterion: Criterion, branches: np.ndarray, n_branches: int, tight: bool) -> float:
    """The gain of a split whose branches have these statistics. Unless `tight`, a quick upper bound of it."""
    is_two_classes = criterion.single_sum and criterion.is_classifier
    rounding = 0.0 if tight else criterion.state[0].rounding
    gain = 0.0
    for branch in range(n_branches):
        weight = branches[branch, WEIGHT]
        for j in range(SUMS, n_active_stats(criterion)):
            k = active_stat(criterion, j)
            expected = criterion.mean[k] * weight
            deviation = branches[branch, k] - expected
            if is_entropy_or_poisson(criterion):
                gain += divergence(deviation, expected, tight)
                if criterion.single_sum and criterion.is_classifier:
                    gain += divergence(-deviation, weight - expected, tight)
            else:
                size = abs(deviation) + rounding
                gain += size * size / weight * (2.0 if is_two_classes else 1.0)
    return gain


@inline_subkernel
def gain_scale(criterion: Criterion, weight_quantum: float, y_quantum: float) -> float:
    """What a gain of 1 in a node's fixed point is worth, in weight times the impurity that users see."""
    if criterion.is_classifier:
        return weight_quantum / criterion.n_outputs / (LN2 if criterion.kind == ENTROPY else 1.0)
    scale = weight_quantum * y_quantum / criterion.n_outputs
    return scale * y_quantum if criterion.kind == SQUARED_ERROR else scale
