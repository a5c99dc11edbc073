"""The user's limits on a tree, in the grower's units, and the tests of them."""

import math

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.jit.struct import Struct
from ..settings import Settings
from .criteria.statistics import COUNT, WEIGHT, WEIGHT_TOLERANCE
from .data.entries import MAX_ROWS
from .records import Record

_GAIN_TOLERANCE = 1e-12  # Rounding must not refuse a split that gains exactly `min_impurity_decrease`.


class Limits(Struct):
    max_depth: int
    min_split: int  # Rows in a node that is split.
    min_leaf: int  # Rows in a leaf.
    min_leaf_weight: float
    min_cases: float  # The weight that two branches of a split must reach, in C4.5. Otherwise 0.
    min_gain: float
    monotonic: np.ndarray  # int8 a feature: -1, 0 or 1. Empty if all are 0.


def new_limits(settings: Settings, min_cases: float, total_weight: float, target_scale: float) -> Limits:
    """`total_weight` is in the grower's units, and the grower's targets are divided by `target_scale`."""
    max_depth = MAX_ROWS if settings.max_depth is None else min(settings.max_depth, MAX_ROWS)
    if settings.max_leaf_nodes is not None:
        max_depth = min(max_depth, settings.max_leaf_nodes - 1)
    # The scale of an impurity may overflow, so divide by its root twice.
    root_of_scale = target_scale if settings.criterion == "squared_error" else math.sqrt(target_scale)
    min_decrease = settings.min_impurity_decrease / root_of_scale / root_of_scale
    is_constrained = settings.monotonic is not None and settings.monotonic.any()
    return Limits(
        max_depth=max_depth,
        min_split=min(settings.min_samples_split, MAX_ROWS),
        min_leaf=min(settings.min_samples_leaf, MAX_ROWS),
        min_leaf_weight=float(settings.min_weight_fraction_leaf * total_weight),
        min_cases=min_cases,
        min_gain=float(min_decrease * total_weight * (1 - _GAIN_TOLERANCE)),
        monotonic=np.ascontiguousarray(settings.monotonic if is_constrained else (), np.int8),
    )


@inline_subkernel
def allows_split(limits: Limits, node: Record, total: np.ndarray) -> bool:
    """Whether a node of these statistics is large and shallow enough to be split."""
    has_rows = total[COUNT] >= max(limits.min_split, 2 * limits.min_leaf)
    has_weight = total[WEIGHT] * node.weight_quantum >= 2 * limits.min_leaf_weight
    has_cases = 2 * limits.min_cases - total[WEIGHT] <= WEIGHT_TOLERANCE
    return has_rows & has_weight & has_cases & (node.depth < limits.max_depth)
