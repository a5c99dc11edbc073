"""Entropy and Poisson deviance, as functions of plain numbers.

For both, a split's gain is the sum of observed * log(observed / expected) over its branches and sums, where
"expected" is the branch's share of the total. Gains are in nats, and the entropy that users see is in bits.
"""

import math
from typing import Any

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import maximum
from .statistics import WEIGHT_TOLERANCE

LN2 = math.log(2)
TINY = 1e-300  # Stands in for zero under a logarithm or a division.
_JUST_ABOVE_MINUS_ONE = 2.0**-53 - 1
_LOG_ROUNDING = 1e-14  # Relative to the deviation.


@inline_subkernel
def poisson_deviance_term(y: float, mean: float, weight: float) -> float:
    """A row's part of half the Poisson deviance. Its other term, mean - y, sums to zero over the node."""
    return weight * y * math.log(max(y / mean, TINY))


@inline_subkernel
def entropy_poisson_term(left: float, total: float, left_weight: float, right_weight: float) -> float:
    """What one sum adds to a split's gain. Swapping the sides does not change a bit of it.

    Each log(observed / expected) is taken as log1p of the relative excess, which keeps a small gain's digits.
    """
    right = total - left
    difference = left * right_weight - right * left_weight
    gain = 0.0
    if left > 0:
        gain += left * math.log1p(max(difference / (total * left_weight), _JUST_ABOVE_MINUS_ONE))
    if right > 0:
        gain += right * math.log1p(max(-difference / (total * right_weight), _JUST_ABOVE_MINUS_ONE))
    return gain


@inline_subkernel
def divergence(deviation: Any, expected: Any, tight: bool | None) -> Any:
    """o log(o / e) - (o - e), for o = e + deviation. It grows with the deviation's size, and falls with e.

    The result is never too low. Unless `tight`, it is a little higher, and needs no logarithm. For vectors,
    `tight` must be None, which leaves the logarithm uncompiled.
    """
    expected = maximum(maximum(expected, 0.0 - deviation), TINY)
    if tight is not None:
        observed = expected + deviation
        if tight and observed > 0:
            return observed * math.log1p(deviation / expected) - deviation + _LOG_ROUNDING * abs(deviation)
    # This follows from log(1 + u) <= u (6 + u) / (6 + 4 u).
    numerator = deviation * deviation * (3 * expected + deviation)
    return numerator / (expected * (6 * expected + 4 * deviation) + TINY)


@subkernel
def split_info_term(branch_weight: float, node_weight: float) -> float:
    """A branch's part of the split information: the entropy of the branches' sizes, in a gain's units."""
    if branch_weight < WEIGHT_TOLERANCE:
        return 0.0
    return branch_weight * math.log(node_weight / branch_weight)


@inline_subkernel
def gain_ratio(gain: float, split_info: float) -> float:
    """Quinlan's gain ratio; 0 for a split that sends everything one way."""
    return gain / split_info if split_info >= WEIGHT_TOLERANCE * LN2 else 0.0
