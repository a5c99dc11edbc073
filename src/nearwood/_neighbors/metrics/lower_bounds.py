"""Cheap lower bounds on distances, in the coordinates of a `FilterTransform`.

A filter adds up a pair's differences with `accumulate_bound`. If the sum is above `max_bound_sum`, the row is
provably farther than the query's limit and can be skipped. The two never take a root: like scikit-learn's
"reduced distance", they compare sums of squares or powers. The margins cover all rounding on the way.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from ..._runtime.simd.vector import (
    absolute,
    convert,
    load_scalar,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    where,
)
from .metric import (
    ABSOLUTE,
    CAPPED,
    DIFFERENT,
    KNOWN_SQUARES,
    LARGEST,
    NEGATED_DOT,
    POWER,
    SQUARES,
    UNIT_SQUARES,
    Metric,
    max_norm,
)
from .transform import MAX_INT16, FilterTransform

# The terms that have a lower bound here.
BOUNDED_TERMS = (SQUARES, UNIT_SQUARES, KNOWN_SQUARES, ABSOLUTE, CAPPED, LARGEST, POWER, DIFFERENT)
# Those that dot products of quantized rows can bound. Under a term in neither list, every row is measured.
DOT_TERMS = (SQUARES, UNIT_SQUARES, NEGATED_DOT)
# Those whose bound is the distance itself, but for rounding.
TIGHT_TERMS = (SQUARES, UNIT_SQUARES, ABSOLUTE, LARGEST)

# The layout of a float32, read as an int32: 1.0 is 127 << 23, and each doubling adds 1 << 23.
_OCTAVE = 2.0**23
_BITS_OF_ONE = 127 << 23
_MANTISSA = (1 << 23) - 1
_MIN_EXPONENT = -125.0  # Smaller powers are raised to this, which `_MIN_POWER_SUM` allows for.
_MAX_EXPONENT = 95.0  # Larger ones are lowered to this, so that a sum over 2**31 columns fits a float32.
_MIN_POWER_SUM = 1e-28  # More than 2**31 columns of the smallest power.
_MIN_SLACK = 1e-15  # For coordinates whose squares underflow.

Margins = tuple[float, float]  # (stretch, slack): a true length L is at most L * stretch + slack in a filter.


@inline_subkernel
def _rough_power(sizes: Any, p: float) -> Any:
    """`sizes ** p`, as if each size were off by up to 1.5%, from a logarithm read off the bits of a float.

    A float is 2 ** e * (1 + m), so its bits, less those of 1.0, count (e + m) octaves. The true logarithm is
    e + log2(1 + m), which a parabola in m makes up. For 6.0 = 4 * 1.5 the bits give 2.5, and adding
    0.3466 * 0.5 * (1 - 0.5) gives 2.587, where log2(6) is 2.585. The way back undoes both steps.
    """
    word = reinterpret(convert(sizes, np.float32), np.int32)
    mantissa = convert(word & _MANTISSA, np.float32)
    logarithm = convert(word - _BITS_OF_ONE, np.float32) + mantissa * (_OCTAVE - mantissa) * (
        0.3466 / _OCTAVE
    )

    logarithm = minimum(maximum(logarithm * p, _MIN_EXPONENT * _OCTAVE), _MAX_EXPONENT * _OCTAVE)

    word = convert(logarithm, np.int32) + _BITS_OF_ONE
    mantissa = convert(word & _MANTISSA, np.float32)
    word -= convert(mantissa * (_OCTAVE - mantissa) * (0.34 / _OCTAVE), np.int32)
    return convert(reinterpret(word, np.float32), sizes)


@inline_subkernel
def accumulate_bound(term: int, sums: Any, differences: Any, transform: FilterTransform, column: int) -> Any:
    """Take one more column into a vector of sums. `term` is the transform's, and best a constant."""
    if transform.is_int16:
        return sums + maximum(differences, 0 - differences)
    if term == SQUARES:
        return multiply_add(differences, differences, sums)
    sizes = absolute(differences)
    if term == ABSOLUTE:
        return sums + sizes
    if term == LARGEST:
        return maximum(sums, sizes)
    if term == DIFFERENT:
        return sums + where(sizes > 0, convert(1.0, sums), 0.0)
    if term == POWER:
        return sums + _rough_power(sizes, transform.p)
    sizes = maximum(sizes, 0.0)  # This turns NaN into 0, so a missing cell adds nothing.
    if term == KNOWN_SQUARES:
        return multiply_add(sizes, sizes, sums)
    return sums + minimum(sizes, load_scalar(transform.caps, column))


@inline_subkernel
def _sums_squares(transform: FilterTransform) -> bool:
    return transform.term == SQUARES or transform.term == KNOWN_SQUARES


@subkernel
def error_margins(transform: FilterTransform, coordinates: np.ndarray, at: int) -> Margins:
    """The margins for the query whose coordinates start at the flat position `at`.

    A row near the query is about as far from the centre, so the query's own size bounds the rounding of both.
    """
    n_columns = len(transform.columns)
    if transform.term == DIFFERENT:  # The distance is a share of the columns, and the filter counts them.
        return n_columns * transform.error_factor, 0.0
    stretch = transform.unit * transform.error_factor
    if transform.is_int16:  # Cutting off fractions widens each difference by less than 1.
        return stretch, n_columns + 1.0

    sum_of_squares = sum_of_sizes = n_known = 0.0
    for column in range(n_columns):
        value = np.float64(load_scalar(coordinates, at + column))
        if value == value:
            sum_of_squares += value * value
            sum_of_sizes += abs(value)
            n_known += 1
    if transform.term == CAPPED:  # Gower's mean is over no more columns than the query has.
        stretch *= max(n_known, 1.0)
    elif transform.term == KNOWN_SQUARES:
        stretch *= np.sqrt(max(n_known, 1.0) / n_columns)
    norm = np.sqrt(sum_of_squares) if _sums_squares(transform) else sum_of_sizes
    return stretch, 3 * transform.epsilon * norm + _MIN_SLACK


@inline_subkernel
def filter_radius(metric: Metric, max_distance: float, margins: Margins) -> float:
    """The length, in a filter's coordinates, beyond which a row is farther than `max_distance`."""
    stretch, slack = margins
    return max_norm(metric, max_distance) * stretch + slack


@inline_subkernel
def reduced_distance(transform: FilterTransform, length: float) -> float:
    """The largest sum of `accumulate_bound` for differences of this length."""
    if transform.is_int16:
        return min(length, MAX_INT16)
    if _sums_squares(transform):
        return length * length
    if transform.term == POWER:
        return max(length**transform.p, _MIN_POWER_SUM)
    return length


@inline_subkernel
def max_bound_sum(transform: FilterTransform, metric: Metric, max_distance: float, margins: Margins) -> float:
    """No row within `max_distance` of the query has a larger sum of `accumulate_bound`."""
    return reduced_distance(transform, filter_radius(metric, max_distance, margins))
