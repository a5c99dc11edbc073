"""The one rule by which weights and targets are rounded, so that their sums are exact.

A float sum depends on its order. So weights and weighted targets become whole multiples of a power of two,
the *quantum*: the finest at which a node's sums stay below 2^52. A node keeps its parent's quantum until its
own would be much finer, as below an outlier. Predictions come from the original targets.
"""

import math

import numpy as np

from ...._runtime import inline_subkernel
from ..records import Record

# A new quantum means rounding the rows and building the histograms again. This gives up 10 of 52 bits.
_MIN_REFINEMENT = 1024.0
_MIN_SUM = 2.0**-960  # The reciprocal of its quantum is still finite.
_EXPONENT_BITS = np.uint64(0x7FF << 52)
_SAFE_MAGNITUDE = 1e100  # Squares of numbers within this factor of 1 can be weighted and summed.


def scale_for_squares(largest: float) -> float:
    """The power of two to take out of numbers of this size, if their squares would leave float64's range.

    Huge numbers come down only as far as they must, so that small ones beside them do not vanish.
    """
    if largest == 0 or 1 / _SAFE_MAGNITUDE < largest < _SAFE_MAGNITUDE:
        return 1.0
    return power_of_two_below(largest / _SAFE_MAGNITUDE if largest > 1 else largest)


def power_of_two_below(number: float) -> float:
    return math.ldexp(0.5, math.frexp(number)[1])


@inline_subkernel
def _quantum(largest_sum: float) -> float:
    # Without its mantissa, a float is the power of two below it: 1.625 * 2^3 becomes 2^3.
    bits = np.float64(max(largest_sum, _MIN_SUM)).view(np.uint64) & _EXPONENT_BITS
    return np.uint64(bits).view(np.float64) * 2.0**-51


@inline_subkernel
def refine_weight_quantum(node: Record, heaviest: float, n_rows: float, is_classifier: bool) -> bool:
    """Give a node of fractional weights a finer quantum if one is due, and say whether it was."""
    quantum = _quantum(heaviest * n_rows)
    if node.weight_quantum < quantum * _MIN_REFINEMENT:
        return False
    node.weight_quantum = quantum
    if not is_classifier:  # Weighted targets were rounded with the old weights.
        node.y_quantum = np.inf
    return True


@inline_subkernel
def y_offset_and_reach(low: float, high: float, positive: bool) -> tuple[float, float]:
    """What to subtract from targets in [low, high], and how large they then get. Poisson's get no offset."""
    offset = 0.0 if positive else low / 2 + high / 2
    return offset, max(high - offset, offset - low)


@inline_subkernel
def refine_y_quantum(node: Record, offset: float, reach: float, weight: float) -> bool:
    """Give a node's targets a finer quantum and this offset if that is due, and say whether it was."""
    quantum = _quantum(reach * weight)
    if node.y_quantum < quantum * _MIN_REFINEMENT:
        return False
    node.y_quantum = quantum
    node.y_offset = offset
    return True


@inline_subkernel
def round_weight(weight: float, quantum: float) -> float:
    """No row's weight rounds to nothing."""
    return max(np.rint(weight / quantum), 1.0)


@inline_subkernel
def round_weighted_y(
    offset_y: float, quantum: float, weight: float, fractional: bool, positive: bool
) -> float:
    """What a row adds to a sum. A weight that is not `fractional` counts exactly as copies of the row would.

    `offset_y` is the target less its offset. If `positive`, only a target of zero rounds to zero.
    """
    y = offset_y * (1 / quantum)
    rounded = np.rint(weight * y) if fractional else weight * np.rint(y)
    if positive and y > 0:
        return max(rounded, 1.0 if fractional else weight)
    return rounded
