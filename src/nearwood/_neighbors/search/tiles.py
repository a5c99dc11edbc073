"""The innermost loops of brute force, shaped like those of a matrix product.

A tile tests a panel of `POINTS` rows against any six queries, with all sums in registers. These are the six
vectors `a` to `f`, which are spelled out because an array of them would live in memory.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.jit.levels import cpu_features
from ..._runtime.simd.int_dot import Instruction, code_dot, widen
from ..._runtime.simd.vector import (
    convert,
    int64,
    load,
    load_scalar,
    maximum,
    movemask,
    multiply_add,
    splat,
    store,
)
from ..metrics.lower_bounds import accumulate_bound
from ..metrics.metric import ABSOLUTE, CAPPED, DIFFERENT, KNOWN_SQUARES, LARGEST, POWER, SQUARES
from ..metrics.transform import FilterTransform
from .quantize import BIAS, ERROR, MINUS_OWN_BIAS, OWN_ERROR, RADIUS, SCALE, A, B, C, QuantizedRows

# Twelve sums in the CPU's widest registers keep its multipliers busy and leave room for the operands.
POINTS = 32 if "avx512f" in cpu_features() else 16
QUERIES = 6
Six = tuple[int, int, int, int, int, int]  # The numbers of a tile's queries.


@inline_subkernel
def write_masks(passed: Any, masks: np.ndarray, at: int) -> None:
    store(masks, at, movemask(passed[0]))
    store(masks, at + 1, movemask(passed[1]))
    store(masks, at + 2, movemask(passed[2]))
    store(masks, at + 3, movemask(passed[3]))
    store(masks, at + 4, movemask(passed[4]))
    store(masks, at + 5, movemask(passed[5]))


@inline_subkernel
def six_queries(numbers: np.ndarray, at: int) -> Six:
    return (
        int64(load_scalar(numbers, at)),
        int64(load_scalar(numbers, at + 1)),
        int64(load_scalar(numbers, at + 2)),
        int64(load_scalar(numbers, at + 3)),
        int64(load_scalar(numbers, at + 4)),
        int64(load_scalar(numbers, at + 5)),
    )


@inline_subkernel
def _splat_six(array: np.ndarray, lines: Six, line_length: int, at: int) -> Any:
    """One item of each of six lines, each repeated over a vector."""
    return (
        splat(load_scalar(array, lines[0] * line_length + at), POINTS),
        splat(load_scalar(array, lines[1] * line_length + at), POINTS),
        splat(load_scalar(array, lines[2] * line_length + at), POINTS),
        splat(load_scalar(array, lines[3] * line_length + at), POINTS),
        splat(load_scalar(array, lines[4] * line_length + at), POINTS),
        splat(load_scalar(array, lines[5] * line_length + at), POINTS),
    )


@inline_subkernel
def _as_float32(dot: Instruction, sums: Any) -> Any:
    return convert(widen(dot, sums), np.float32)


@inline_subkernel
def _segment_dots(
    dot: Instruction, points: QuantizedRows, panel: int, queries: QuantizedRows, six: Six, segment: int
) -> Any:
    """The dot products over as many words as an integer sum can take."""
    n_words, n_segments = points.words.shape[1], queries.initial_sums.shape[1]
    word = segment * points.segment_words
    stop = min(word + points.segment_words, n_words)
    a, b, c, d, e, f = _splat_six(queries.initial_sums, six, n_segments, segment)
    while True:
        x = load(points.words, (panel * n_words + word) * POINTS, POINTS)
        y = _splat_six(queries.words, six, n_words, word)
        a, b, c = code_dot(dot, a, x, y[0]), code_dot(dot, b, x, y[1]), code_dot(dot, c, x, y[2])
        d, e, f = code_dot(dot, d, x, y[3]), code_dot(dot, e, x, y[4]), code_dot(dot, f, x, y[5])
        word += 1
        if word >= stop:
            break
    return (
        _as_float32(dot, a),
        _as_float32(dot, b),
        _as_float32(dot, c),
        _as_float32(dot, d),
        _as_float32(dot, e),
        _as_float32(dot, f),
    )


@inline_subkernel
def dot_products(
    dot: Instruction, points: QuantizedRows, panel: int, queries: QuantizedRows, six: Six
) -> Any:
    """Of the codes of a panel with those of each of six queries."""
    a, b, c, d, e, f = _segment_dots(dot, points, panel, queries, six, int64(0))
    for segment in range(1, queries.initial_sums.shape[1]):
        more = _segment_dots(dot, points, panel, queries, six, segment)
        a, b, c, d, e, f = a + more[0], b + more[1], c + more[2], d + more[3], e + more[4], f + more[5]
    return a, b, c, d, e, f


@inline_subkernel
def _coefficients(points: QuantizedRows, panel: int, which: int) -> Any:
    return load(points.point_coefficients, (3 * panel + which) * POINTS, POINTS)


@inline_subkernel
def _threshold(thresholds: np.ndarray, line: int, query: int) -> Any:
    return load_scalar(thresholds, line * thresholds.shape[1] + query)


@inline_subkernel
def _passes(
    dots: Any, points: QuantizedRows, panel: int, thresholds: np.ndarray, query: int, is_mutual: bool
) -> Any:
    """The test of `quantize.py`, in the order that leaves the least to do once the dot products are there.

    If `is_mutual`, the points are also the queries of the same numbers.
    """
    errors, biases = _coefficients(points, panel, ERROR), _coefficients(points, panel, BIAS)
    scaled, a = dots * _coefficients(points, panel, SCALE), _threshold(thresholds, A, query)
    if is_mutual:
        radii = load(thresholds, RADIUS * thresholds.shape[1] + panel * POINTS, POINTS)
        reach = (
            maximum(radii, _threshold(thresholds, RADIUS, query))
            + errors
            + _threshold(thresholds, OWN_ERROR, query)
        )
        return multiply_add(scaled, a, multiply_add(reach, reach, biases)) >= _threshold(
            thresholds, MINUS_OWN_BIAS, query
        )
    rest = multiply_add(errors, _threshold(thresholds, B, query), biases)
    return multiply_add(scaled, a, rest) >= _threshold(thresholds, C, query)


@inline_subkernel
def similarity(dots: Any, points: QuantizedRows, panel: int, thresholds: np.ndarray, query: int) -> Any:
    """The first half of that test. It is roughly |query|² - distance², so larger is nearer."""
    scaled = dots * _coefficients(points, panel, SCALE)
    return multiply_add(scaled, _threshold(thresholds, A, query), _coefficients(points, panel, BIAS))


@inline_subkernel
def similarity_passes(
    scores: Any, points: QuantizedRows, panel: int, thresholds: np.ndarray, query: int
) -> Any:
    """The second half: whether a `similarity` may be within the query's limit."""
    b, c = _threshold(thresholds, B, query), _threshold(thresholds, C, query)
    return multiply_add(_coefficients(points, panel, ERROR), b, scores) >= c


@inline_subkernel
def quantized_tile(
    dot: Instruction,
    points: QuantizedRows,
    panel: int,
    queries: QuantizedRows,
    six: Six,
    thresholds: np.ndarray,
    is_mutual: bool,
) -> Any:
    """Which points pass, by integer dot products. `is_mutual` is best a constant."""
    a, b, c, d, e, f = dot_products(dot, points, panel, queries, six)
    return (
        _passes(a, points, panel, thresholds, six[0], is_mutual),
        _passes(b, points, panel, thresholds, six[1], is_mutual),
        _passes(c, points, panel, thresholds, six[2], is_mutual),
        _passes(d, points, panel, thresholds, six[3], is_mutual),
        _passes(e, points, panel, thresholds, six[4], is_mutual),
        _passes(f, points, panel, thresholds, six[5], is_mutual),
    )


@inline_subkernel
def _bound_sums(
    term: int, transform: FilterTransform, points: np.ndarray, panel: int, queries: np.ndarray, six: Six
) -> Any:
    n_columns = points.shape[1]
    a = b = c = d = e = f = splat(convert(0.0, points), POINTS)
    for column in range(n_columns):
        x = load(points, (panel * n_columns + column) * POINTS, POINTS)
        y = _splat_six(queries, six, n_columns, column)
        a = accumulate_bound(term, a, x - y[0], transform, column)
        b = accumulate_bound(term, b, x - y[1], transform, column)
        c = accumulate_bound(term, c, x - y[2], transform, column)
        d = accumulate_bound(term, d, x - y[3], transform, column)
        e = accumulate_bound(term, e, x - y[4], transform, column)
        f = accumulate_bound(term, f, x - y[5], transform, column)
    return a, b, c, d, e, f


@inline_subkernel
def difference_tile(
    transform: FilterTransform,
    points: np.ndarray,
    panel: int,
    queries: np.ndarray,
    six: Six,
    thresholds: np.ndarray,
) -> Any:
    """The same for any metric and CPU, by sums of differences. A query's threshold is its `max_bound_sum`."""
    # A constant term gives each a loop of its own. Only float32 is used for all of them.
    term = transform.term
    if transform.is_int16:
        sums = _bound_sums(ABSOLUTE, transform, points, panel, queries, six)
    elif term == SQUARES:
        sums = _bound_sums(SQUARES, transform, points, panel, queries, six)
    elif term == ABSOLUTE:
        sums = _bound_sums(ABSOLUTE, transform, points, panel, queries, six)
    elif term == LARGEST or points.itemsize == 8:
        sums = _bound_sums(LARGEST, transform, points, panel, queries, six)
    elif term == KNOWN_SQUARES:
        sums = _bound_sums(KNOWN_SQUARES, transform, points, panel, queries, six)
    elif term == DIFFERENT:
        sums = _bound_sums(DIFFERENT, transform, points, panel, queries, six)
    elif term == CAPPED:
        sums = _bound_sums(CAPPED, transform, points, panel, queries, six)
    else:
        sums = _bound_sums(POWER, transform, points, panel, queries, six)
    a, b, c, d, e, f = sums
    limit = _splat_six(thresholds, six, int64(1), int64(0))
    return a <= limit[0], b <= limit[1], c <= limit[2], d <= limit[3], e <= limit[4], f <= limit[5]
