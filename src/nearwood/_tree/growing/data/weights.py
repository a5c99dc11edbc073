"""Sample weights on a scale at which they add up exactly."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .fixed_point import power_of_two_below

_WHOLE_TOLERANCE = 1e-15  # Relative. It lets 0.3 count as three times 0.1.
# Whole weights take bits of each sum from the targets, so their total is limited: to this, or this a row.
_MAX_WHOLE_TOTAL, _MAX_WHOLE_MEAN = 2**24, 16


class Weights(NamedTuple):
    """Sample weights as `scale * values`."""

    values: np.ndarray | None  # None if all are equal.
    scale: float = 1.0
    fractional: bool = False  # Whether they have to be rounded (see fixed_point.py).


def normalise_weights(weight: np.ndarray | None) -> Weights:
    """All weights must be positive."""
    if weight is None:
        return Weights(None)
    lightest, heaviest = float(weight.min()), float(weight.max())
    scale, fractional = scale_of_weights(lightest, heaviest, len(weight), partial(whole_total, weight))
    return scaled_weights(weight if lightest < heaviest else None, scale, fractional)


def scale_of_weights(
    lightest: float, heaviest: float, n_rows: int, total_at: Callable[[float], float]
) -> tuple[float, bool]:
    """A scale, and whether the weights are fractional at it. `total_at` gives their `whole_total`.

    Small whole numbers are preferred, as they act exactly as copies of a row would.
    """
    if lightest == heaviest:
        return heaviest, False
    max_total = max(_MAX_WHOLE_TOTAL, _MAX_WHOLE_MEAN * n_rows)
    for scale in 1.0, lightest:
        if lightest >= scale and heaviest <= max_total * scale and total_at(scale) <= max_total:
            return scale, False
    return power_of_two_below(heaviest), True


def whole_total(weight: np.ndarray, scale: float) -> float:
    """The sum of the weights as multiples of `scale`; infinity unless all are whole multiples."""
    multiples = weight if scale == 1 else weight / scale
    whole = np.rint(multiples)
    all_whole = (whole == multiples).all() or (abs(multiples - whole) <= _WHOLE_TOLERANCE * whole).all()
    return float(whole.sum()) if all_whole else math.inf


def scaled_weights(weight: np.ndarray | None, scale: float, fractional: bool) -> Weights:
    if weight is None:
        return Weights(None, scale)
    return Weights(weight / scale if fractional else np.rint(weight / scale), scale, fractional)
