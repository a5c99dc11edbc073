"""How much impurity each split removes, in units that keep it within the range of float64.

The variance of targets near 1e200 overflows, and that of targets near 1e-200 underflows. So squares are taken
of numbers divided by a power of two, which changes none of their digits.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import entr

from .nodes import Nodes
from .topology import parents, sum_of_children

# The largest number is brought near 2**480. Sums of squares then stay finite, and a difference 1e-290 times
# as large still has a square.
_SCALED_EXPONENT = 480
# Stored variances between these keep their digits when weighted and summed.
_MIN_SAFE_VARIANCE, _MAX_SAFE_VARIANCE = 1e-200, 1e200


class Decreases(NamedTuple):
    """The weighted impurity that each node's own split removes is `scaled * 2**exponent`; 0 at leaves."""

    scaled: np.ndarray
    exponent: int


def exponent_for_squares(*arrays: np.ndarray) -> int:
    """The power of two to divide these numbers by before their differences are squared."""
    largest = max(float(np.abs(array).max()) for array in arrays)
    return math.frexp(largest)[1] - _SCALED_EXPONENT


def times_power_of_two(numbers: Any, exponent: int) -> Any:
    """Exact within the range of float64, and zero or infinite beyond it."""
    with np.errstate(over="ignore", under="ignore"):
        return np.ldexp(numbers, exponent)


def entropy_of_shares(shares: np.ndarray) -> np.ndarray:
    """In bits, along the last axis. For nodes that are made after growing, from their class shares."""
    return entr(shares).sum(axis=-1) / np.log(2)


def weighted_impurity(nodes: Nodes) -> np.ndarray:
    """Each node's impurity times its share of the training weight."""
    return nodes.weight / nodes.weight[0] * nodes.impurity


def impurity_decreases(nodes: Nodes, is_variance: bool) -> Decreases:
    parent = parents(nodes)
    inner = nodes.n_children > 0
    at_splits = nodes.impurity[inner]
    if is_variance and ((at_splits < _MIN_SAFE_VARIANCE) | (at_splits > _MAX_SAFE_VARIANCE)).any():
        return _variance_between_children(nodes, parent)
    impurity = weighted_impurity(nodes)
    with np.errstate(invalid="ignore"):  # An impurity may be infinite.
        decrease = impurity - sum_of_children(parent, impurity)
    return Decreases(np.where(inner, np.fmax(decrease, 0.0), 0.0), 0)  # Rounding can make one negative.


def _variance_between_children(nodes: Nodes, parent: np.ndarray) -> Decreases:
    """By the law of total variance, a split removes the variance of its children's means."""
    exponent = exponent_for_squares(nodes.value)
    means = times_power_of_two(nodes.value[:, :, 0], -exponent)
    squared_shift = np.square(means - means[parent]).mean(axis=1)
    return Decreases(sum_of_children(parent, nodes.weight / nodes.weight[0] * squared_shift), 2 * exponent)
