"""Sample weights on a scale at which they add up exactly."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np


class Weights(NamedTuple):
    """Sample weights as `scale * values`. `values` is None if all are equal."""

    values: np.ndarray | None
    scale: float = 1.0
    fractional: bool = False


def whole_total(weight: np.ndarray, scale: float) -> float:
    """The sum of the weights as multiples of `scale`; infinity unless all are whole multiples."""
    multiples = weight / scale
    whole = np.rint(multiples)
    return float(whole.sum()) if (abs(multiples - whole) <= 1e-15 * whole).all() else math.inf


def scale_of_weights(
    lightest: float, heaviest: float, n_rows: int, total_at: Callable[[float], float]
) -> tuple[float, bool]:
    """Prefer small whole numbers, which act exactly as copies of a row would. Also say if there are none."""
    if lightest == heaviest:
        return heaviest, False
    most = max(2**24, 16 * n_rows)
    for scale in 1.0, lightest:
        if lightest >= scale and heaviest <= most * scale and total_at(scale) <= most:
            return scale, False
    return math.ldexp(0.5, math.frexp(heaviest)[1]), True


def scaled_weights(weight: np.ndarray | None, scale: float, fractional: bool) -> Weights:
    if weight is None:
        return Weights(None, scale)
    return Weights(weight / scale if fractional else np.rint(weight / scale), scale, fractional)


def normalise_weights(weight: np.ndarray | None, c45: bool) -> Weights:
    """All weights are positive."""
    if weight is None:
        return Weights(None)
    lightest, heaviest = float(weight.min()), float(weight.max())
    if c45:  # Its weights count as cases.
        if heaviest > 1e100:  # Products of such weights would overflow.
            scale = math.ldexp(0.5, math.frexp(heaviest / 1e100)[1])
            return Weights(weight / scale, scale)
        mean = float(weight.mean())
        return Weights(None) if lightest == heaviest <= 1 else Weights(weight / min(mean, 1.0))
    scale, fractional = scale_of_weights(lightest, heaviest, len(weight), partial(whole_total, weight))
    return scaled_weights(weight if lightest < heaviest else None, scale, fractional)
