"""Sample weights on a scale at which they add up exactly."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...._runtime import kernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.vector import (
    absolute,
    load,
    maximum,
    minimum,
    reduce_add,
    reduce_max,
    reduce_min,
    splat,
)
from ...settings import Targets
from .fixed_point import power_of_two_below

_WHOLE_TOLERANCE = 1e-15  # Relative. It lets 0.3 count as three times 0.1.
# Whole weights take bits of each sum from the targets, so their total is limited: to this, or this a row.
_MAX_WHOLE_TOTAL, _MAX_WHOLE_MEAN = 2**24, 16
_LANES = 8
_ROUNDER = 2.0**52  # Floats from here on are whole, so adding this rounds a number.


class Weights(NamedTuple):
    """Sample weights as `scale * values`."""

    values: np.ndarray | None  # None if all are equal.
    scale: float = 1.0
    fractional: bool = False  # Whether they have to be rounded (see fixed_point.py).


class _Floats(Struct):
    """Weights may be read-only, for which a kernel that took them directly would be compiled again."""

    values: np.ndarray


def training_rows(
    targets: Targets, rows: np.ndarray | None
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray | None]:
    """Those of the rows that have weight, or None if that is every row; and their targets and weights."""
    y, _, weight = targets
    if weight is not None:
        weight = np.ascontiguousarray(weight if rows is None else weight[rows], np.float64)
        floats = _Floats(values=weight)
        if (n_kept := _count_positive(floats)) < len(weight):
            kept, weight = np.empty(n_kept + 1, np.intp), np.empty(n_kept + 1)  # The kernel writes one ahead.
            _list_positive(floats, kept, weight)
            kept, weight = kept[:-1], weight[:-1]
            rows = kept if rows is None else rows[kept]
    return rows, y if rows is None else y.take(rows, axis=0), weight


def normalise_weights(weight: np.ndarray | None) -> Weights:
    """All weights must be positive. The result may be the same array."""
    if weight is None:
        return Weights(None)
    weight = np.ascontiguousarray(weight, np.float64)
    lightest, heaviest, total, are_whole = _summarise(_Floats(values=weight))

    def total_at(scale: float) -> float:
        return total if are_whole and scale == 1 else whole_total(weight, scale)

    scale, fractional = scale_of_weights(lightest, heaviest, len(weight), total_at)
    if lightest == heaviest:
        return Weights(None, scale)
    if are_whole and scale == 1:  # As a forest's draws are.
        return Weights(weight, scale, fractional)
    return scaled_weights(weight, scale, fractional)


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


@kernel
def _count_positive(weights: _Floats) -> int:
    count = 0
    for row in range(len(weights.values)):
        count += weights.values[row] > 0
    return count


@kernel
def _list_positive(weights: _Floats, rows: np.ndarray, kept_weights: np.ndarray) -> None:
    n_kept = np.uint64(0)
    for row in range(len(weights.values)):
        weight = weights.values[row]
        rows[n_kept] = row
        kept_weights[n_kept] = weight
        n_kept += np.uint64(weight > 0)


@kernel
def _summarise(weights: _Floats) -> tuple[float, float, float, bool]:
    """The least weight, the greatest, their sum, and whether all are exactly whole."""
    values = weights.values
    low = high = splat(values[0], _LANES)
    sums = errors = splat(0.0, _LANES)
    n_in_blocks = len(values) // _LANES * _LANES
    for at in range(0, n_in_blocks, _LANES):
        block = load(values, at, _LANES)
        low, high = minimum(low, block), maximum(high, block)
        sums += block
        errors += absolute((block + _ROUNDER) - _ROUNDER - block)
    lightest, heaviest = reduce_min(low), reduce_max(high)
    total, are_whole = reduce_add(sums), reduce_add(errors) == 0
    for at in range(n_in_blocks, len(values)):
        lightest, heaviest = min(lightest, values[at]), max(heaviest, values[at])
        total += values[at]
        are_whole &= np.rint(values[at]) == values[at]
    return lightest, heaviest, total, are_whole
