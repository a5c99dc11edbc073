"""Gini impurity and squared error, as functions of plain numbers.

Gini impurity is the squared error of the classes coded as 0 and 1, so the two have the same gain.
"""

from ...._runtime import inline_subkernel


@inline_subkernel
def squared_error(weight: float, y_sum: float, y_square_sum: float) -> float:
    """The variance, E[y^2] - E[y]^2. Measure y from near its mean, or the two terms cancel."""
    mean = y_sum / weight
    return y_square_sum / weight - mean * mean


@inline_subkernel
def gini_mse_term(left: float, total: float, left_weight: float, right_weight: float) -> float:
    """What one sum adds to a split's gain, times left weight * right weight * total weight.

    The gain is W_L W_R / W (mean_L - mean_R)^2. This form divides only once for all sums, and swapping the
    sides does not change a bit of it.
    """
    right = total - left
    difference = left * right_weight - right * left_weight
    return difference * difference
