"""The innermost loops of brute force, shaped like those of a matrix product.

A tile tests a panel of `POINTS` rows against a group of six queries, with all sums in registers. These are
the six vectors `a` to `f`, which are spelled out because an array of them would live in memory. A tile
returns whether any pair passed, and if so writes each query's mask of the points that did.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.jit.levels import cpu_features
from ..._runtime.simd.int_dot import Instruction, code_dot, widen
from ..._runtime.simd.vector import convert, int64, load, load_scalar, movemask, multiply_add, splat
from ..metrics.lower_bounds import accumulate_bound
from ..metrics.metric import ABSOLUTE, CAPPED, DIFFERENT, KNOWN_SQUARES, LARGEST, POWER, SQUARES
from ..metrics.transform import FilterTransform
from .quantize import BIAS, ERROR, SCALE, QuantizedRows

# Twelve sums in the CPU's widest registers keep its multipliers busy and leave room for the operands.
POINTS = 32 if "avx512f" in cpu_features() else 16
QUERIES = 6


@inline_subkernel
def _write_masks(passed: Any, masks: np.ndarray) -> bool:
    a, b, c, d, e, f = passed
    if not movemask(a | b | c | d | e | f):
        return False
    masks[0], masks[1], masks[2] = movemask(a), movemask(b), movemask(c)
    masks[3], masks[4], masks[5] = movemask(d), movemask(e), movemask(f)
    return True


@inline_subkernel
def _splat_six(array: np.ndarray, at: int) -> Any:
    """Six consecutive items, each repeated over a vector."""
    return (
        splat(load_scalar(array, at), POINTS),
        splat(load_scalar(array, at + 1), POINTS),
        splat(load_scalar(array, at + 2), POINTS),
        splat(load_scalar(array, at + 3), POINTS),
        splat(load_scalar(array, at + 4), POINTS),
        splat(load_scalar(array, at + 5), POINTS),
    )


@inline_subkernel
def _as_float32(dot: Instruction, sums: Any) -> Any:
    return convert(widen(dot, sums), np.float32)


@inline_subkernel
def _segment_dots(
    dot: Instruction, points: QuantizedRows, panel: int, queries: QuantizedRows, group: int, segment: int
) -> Any:
    """The dot products over as many words as an integer sum can take."""
    n_words, n_segments = points.words.shape[1], queries.initial_sums.shape[1]
    first_word = segment * points.segment_words
    x_at = (panel * n_words + first_word) * POINTS
    y_at = (group * n_words + first_word) * QUERIES
    x_stop = x_at + min(points.segment_words, n_words - first_word) * POINTS
    a, b, c, d, e, f = _splat_six(queries.initial_sums, (group * n_segments + segment) * QUERIES)
    while True:
        x = load(points.words, x_at, POINTS)
        y = _splat_six(queries.words, y_at)
        a, b, c = code_dot(dot, a, x, y[0]), code_dot(dot, b, x, y[1]), code_dot(dot, c, x, y[2])
        d, e, f = code_dot(dot, d, x, y[3]), code_dot(dot, e, x, y[4]), code_dot(dot, f, x, y[5])
        x_at += POINTS
        y_at += QUERIES
        if x_at >= x_stop:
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
    dot: Instruction, points: QuantizedRows, panel: int, queries: QuantizedRows, group: int
) -> Any:
    """Of the codes of a panel with those of each of six queries."""
    a, b, c, d, e, f = _segment_dots(dot, points, panel, queries, group, int64(0))
    for segment in range(1, queries.initial_sums.shape[1]):
        more = _segment_dots(dot, points, panel, queries, group, segment)
        a, b, c, d, e, f = a + more[0], b + more[1], c + more[2], d + more[3], e + more[4], f + more[5]
    return a, b, c, d, e, f


@inline_subkernel
def _coefficients(points: QuantizedRows, panel: int, which: int) -> Any:
    return load(points.point_coefficients, (3 * panel + which) * POINTS, POINTS)


@inline_subkernel
def _passes(dots: Any, points: QuantizedRows, panel: int, thresholds: np.ndarray, query: int) -> Any:
    """The test of `quantize.py`, in the order that leaves the least to do once the dot products are there."""
    a, b = load_scalar(thresholds, 3 * query), load_scalar(thresholds, 3 * query + 1)
    rest = multiply_add(_coefficients(points, panel, ERROR), b, _coefficients(points, panel, BIAS))
    scaled = dots * _coefficients(points, panel, SCALE)
    return multiply_add(scaled, a, rest) >= load_scalar(thresholds, 3 * query + 2)


@inline_subkernel
def similarity(dots: Any, points: QuantizedRows, panel: int, thresholds: np.ndarray, query: int) -> Any:
    """The first half of that test. It is roughly |query|² - distance², so larger is nearer."""
    scaled = dots * _coefficients(points, panel, SCALE)
    return multiply_add(scaled, load_scalar(thresholds, 3 * query), _coefficients(points, panel, BIAS))


@inline_subkernel
def similarity_passes(
    scores: Any, points: QuantizedRows, panel: int, thresholds: np.ndarray, query: int
) -> Any:
    """The second half: whether a `similarity` may be within the query's limit."""
    b, c = load_scalar(thresholds, 3 * query + 1), load_scalar(thresholds, 3 * query + 2)
    return multiply_add(_coefficients(points, panel, ERROR), b, scores) >= c


@inline_subkernel
def quantized_tile(
    dot: Instruction,
    points: QuantizedRows,
    panel: int,
    queries: QuantizedRows,
    group: int,
    thresholds: np.ndarray,
    masks: np.ndarray,
) -> bool:
    """By integer dot products. `thresholds` holds each query's (a, b, c)."""
    a, b, c, d, e, f = dot_products(dot, points, panel, queries, group)
    query = group * QUERIES
    passed = (
        _passes(a, points, panel, thresholds, query),
        _passes(b, points, panel, thresholds, query + 1),
        _passes(c, points, panel, thresholds, query + 2),
        _passes(d, points, panel, thresholds, query + 3),
        _passes(e, points, panel, thresholds, query + 4),
        _passes(f, points, panel, thresholds, query + 5),
    )
    return _write_masks(passed, masks)


@inline_subkernel
def _bound_sums(
    term: int, transform: FilterTransform, points: np.ndarray, panel: int, queries: np.ndarray, group: int
) -> Any:
    n_columns = points.shape[1]
    a = b = c = d = e = f = splat(convert(0.0, points), POINTS)
    for column in range(n_columns):
        x = load(points, (panel * n_columns + column) * POINTS, POINTS)
        y = _splat_six(queries, (group * n_columns + column) * QUERIES)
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
    group: int,
    thresholds: np.ndarray,
    masks: np.ndarray,
) -> bool:
    """For any metric and CPU, by sums of differences. `thresholds` holds each query's `max_bound_sum`."""
    # A constant term gives each a loop of its own. Only float32 is used for all of them.
    term = transform.term
    if transform.is_int16:
        sums = _bound_sums(ABSOLUTE, transform, points, panel, queries, group)
    elif term == SQUARES:
        sums = _bound_sums(SQUARES, transform, points, panel, queries, group)
    elif term == ABSOLUTE:
        sums = _bound_sums(ABSOLUTE, transform, points, panel, queries, group)
    elif term == LARGEST or points.itemsize == 8:
        sums = _bound_sums(LARGEST, transform, points, panel, queries, group)
    elif term == KNOWN_SQUARES:
        sums = _bound_sums(KNOWN_SQUARES, transform, points, panel, queries, group)
    elif term == DIFFERENT:
        sums = _bound_sums(DIFFERENT, transform, points, panel, queries, group)
    elif term == CAPPED:
        sums = _bound_sums(CAPPED, transform, points, panel, queries, group)
    else:
        sums = _bound_sums(POWER, transform, points, panel, queries, group)
    a, b, c, d, e, f = sums
    limit = _splat_six(thresholds, group * QUERIES)
    passed = a <= limit[0], b <= limit[1], c <= limit[2], d <= limit[3], e <= limit[4], f <= limit[5]
    return _write_masks(passed, masks)
