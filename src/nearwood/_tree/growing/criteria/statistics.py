"""Statistics: what a set of rows adds up to, and all that a criterion needs to know of it.

They are a float64 vector of a row count, a weight, and then *sums*: each class's weight, or the weighted sum
of each numeric target. Two classes need only one sum, the weight of class 1.

All are whole numbers below 2^53 (see data/fixed_point.py), so they add and subtract exactly in any order.
C4.5's fractional weights are the exception: their order is fixed instead.
"""

import itertools
from typing import NamedTuple

import numpy as np

COUNT, WEIGHT, SUMS = 0, 1, 2
WEIGHT_TOLERANCE = 1e-6  # A smaller weight counts as none, as in Weka. Only fractional rows can leave one.


class Layout(NamedTuple):
    """How the sums are laid out. The three flags select compiled code."""

    is_classifier: bool
    single_sum: bool  # Two classes, or one numeric target.
    is_general: bool  # Any outputs and any criterion: each cut is scored, and none is skipped by a bound.
    n_stats: int
    class_starts: np.ndarray  # Where each output's classes start in the statistics, and where the last end.
    value_shape: tuple[int, int]  # Of one node's prediction, as in `Nodes.value`.


def new_layout(n_classes: tuple[int, ...], n_outputs: int, has_bounds: bool, is_multiway: bool) -> Layout:
    """With neither `single_sum` nor `is_general`, the sums are the classes of one output."""
    is_general = n_outputs > 1 or not has_bounds
    single_sum = not (is_general or is_multiway) and max(n_classes, default=0) <= 2
    n_sums = 1 if single_sum else sum(n_classes) or n_outputs
    return Layout(
        is_classifier=bool(n_classes),
        single_sum=single_sum,
        is_general=is_general,
        n_stats=SUMS + n_sums,
        class_starts=np.array(list(itertools.accumulate((SUMS, *n_classes))), np.int64),
        value_shape=(n_outputs, max(n_classes, default=1)),
    )
