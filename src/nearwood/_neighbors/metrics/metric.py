"""The compiled metrics. Each is a sum of one term a column, and a last step such as a square root.

    distance(x, y) = last_step( sum over columns j of term(x[j], y[j]) )

`term` selects the first part, in `add_term` here. `formula` selects the second, in `distance.py`.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import absolute, maximum, minimum, power, where

# The terms, where d = (x - y) * the column's factor.
SQUARES = 0  # d ** 2
KNOWN_SQUARES = 1  # d ** 2, or 0 if a cell is missing
ABSOLUTE = 2  # |d|
CAPPED = 3  # min(|d|, the column's cap), or 0 if a cell is missing
LARGEST = 4  # |d|, of which the maximum is kept and not the sum
POWER = 5  # |d| ** p
DIFFERENT = 6  # 1 if x != y
KNOWN = 7  # 1 if neither cell is missing
UNIT_SQUARES = 8  # (x - y) ** 2, without factors, on rows scaled to length 1
NEGATED_DOT = 9  # -x * y, without factors. Under cosine, on rows scaled to length 1

# The formulas.
EUCLIDEAN = 0
SQEUCLIDEAN = 1
MANHATTAN = 2
CHEBYSHEV = 3
HAVERSINE = 4
COSINE = 5
MINKOWSKI = 6
HAMMING = 7
NAN_EUCLIDEAN = 8
GOWER = 9
INNER_PRODUCT = 10  # The only distance that may be negative.

COMPILED_METRICS = {  # name: (formula, term)
    "euclidean": (EUCLIDEAN, SQUARES),
    "seuclidean": (EUCLIDEAN, SQUARES),  # with 1 / standard deviation as the factors
    "sqeuclidean": (SQEUCLIDEAN, SQUARES),
    "haversine": (HAVERSINE, SQUARES),  # on points of the unit sphere
    "cosine": (COSINE, UNIT_SQUARES),
    "correlation": (COSINE, UNIT_SQUARES),  # on centred rows
    "inner_product": (INNER_PRODUCT, NEGATED_DOT),
    "manhattan": (MANHATTAN, ABSOLUTE),
    "chebyshev": (CHEBYSHEV, LARGEST),
    "minkowski": (MINKOWSKI, POWER),
    "hamming": (HAMMING, DIFFERENT),
    "nan_euclidean": (NAN_EUCLIDEAN, KNOWN_SQUARES),
    "gower": (GOWER, CAPPED),
}
# The formulas under which a larger sum is never a smaller distance, so that rows can be compared by sums.
MONOTONIC_FORMULAS = (EUCLIDEAN, SQEUCLIDEAN, MANHATTAN, CHEBYSHEV, HAMMING, INNER_PRODUCT)

MAX_WHOLE_POWER = 1024  # Whole powers up to here are taken by squaring, which is quicker than `pow`.
_UNDERFLOW = 1e-300  # Distances this small have lost digits.


class Metric(Struct):
    formula: int
    term: int
    p: float
    factors: np.ndarray  # One a column: its weight, and one over its scale.
    caps: np.ndarray  # One a column, for Gower's distance: 1 for categories, else infinity.


@inline_subkernel
def _raise_to(base: Any, p: float) -> Any:
    if p > MAX_WHOLE_POWER or p != int(p):
        return power(base, p)
    result = base
    exponent = int(p) - 1
    while exponent:
        if exponent & 1:
            result = result * base
        base = base * base
        exponent >>= 1
    return result


@inline_subkernel
def add_term(term: int, sums: Any, x: Any, y: Any, factor: Any, cap: Any, p: float) -> Any:
    """Take one more column into a sum; or, given vectors, one more into each lane."""
    if term == NEGATED_DOT:
        return sums - x * y
    if term == UNIT_SQUARES:
        return sums + (x - y) * (x - y)
    difference = (x - y) * factor
    if term == SQUARES:
        return sums + difference * difference
    if term == DIFFERENT:
        return sums + where(x != y, 1.0, 0.0)
    if term == KNOWN:
        return sums + where(difference == difference, 1.0, 0.0)
    size = maximum(absolute(difference), 0.0)  # This turns NaN into 0, so a missing cell adds nothing.
    if term == LARGEST:
        return maximum(sums, size)
    if term == KNOWN_SQUARES:
        return sums + size * size
    if term == POWER:
        return sums + _raise_to(size, p)
    return sums + minimum(size, cap)  # ABSOLUTE is CAPPED with caps of infinity.


@inline_subkernel
def max_norm(metric: Metric, max_distance: float) -> float:
    """How long the vector of differences can be for a row within `max_distance`. Filters prune by this.

    The length is in the term's own norm: the root of a sum of squares or powers, else the sum itself. Means
    over the columns, as in Hamming's and Gower's distances, are left to the caller.
    """
    max_distance = max(max_distance, 0.0) + _UNDERFLOW
    if metric.formula == SQEUCLIDEAN:
        return np.sqrt(max_distance)
    if metric.formula == COSINE:
        return np.sqrt(2 * max_distance)
    return max_distance  # This holds for haversine too, as a chord is no longer than its arc.
