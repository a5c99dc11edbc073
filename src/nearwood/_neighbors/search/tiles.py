"""Tiles test a panel of points against six queries at once, in registers.

Each returns whether any pair passed, and if so writes a mask of points for each query.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.simd.int_dot import Instruction, code_dot, cpu_features, widen
from ..._runtime.simd.vector import convert, int64, load, load_scalar, movemask, multiply_add, splat
from ..metrics.lower_bounds import Lens, add_gaps
from .quantize import BIAS, ERROR, SCALE, Codes

# Twelve sums in the CPU's widest registers keep its multipliers busy and leave room for the operands.
POINTS = 32 if "avx512f" in cpu_features() else 16
QUERIES = 6


@inline_subkernel
def _report(passed: Any, masks: np.ndarray) -> bool:
    a, b, c, d, e, f = passed
    if not movemask(a | b | c | d | e | f):
        return False
    masks[0], masks[1], masks[2], masks[3], masks[4], masks[5] = (
        movemask(a),
        movemask(b),
        movemask(c),
        movemask(d),
        movemask(e),
        movemask(f),
    )
    return True


@inline_subkernel
def _six(array: np.ndarray, at: int) -> Any:
    """Six consecutive items, each spread over a vector."""
    return (
        splat(load_scalar(array, at), POINTS),
        splat(load_scalar(array, at + 1), POINTS),
        splat(load_scalar(array, at + 2), POINTS),
        splat(load_scalar(array, at + 3), POINTS),
        splat(load_scalar(array, at + 4), POINTS),
        splat(load_scalar(array, at + 5), POINTS),
    )


@inline_subkernel
def _segment(dot: Instruction, points: Codes, panel: int, queries: Codes, group: int, segment: int) -> Any:
    n_words, first = points.words.shape[1], segment * points.segment
    a, b, c, d, e, f = _six(queries.starts, (group * queries.starts.shape[1] + segment) * QUERIES)
    x_at, y_at = (panel * n_words + first) * POINTS, (group * n_words + first) * QUERIES
    x_stop = x_at + min(points.segment, n_words - first) * POINTS
    while True:
        x, y = load(points.words, x_at, POINTS), _six(queries.words, y_at)
        a, b, c = code_dot(dot, a, x, y[0]), code_dot(dot, b, x, y[1]), code_dot(dot, c, x, y[2])
        d, e, f = code_dot(dot, d, x, y[3]), code_dot(dot, e, x, y[4]), code_dot(dot, f, x, y[5])
        x_at, y_at = x_at + POINTS, y_at + QUERIES
        if x_at >= x_stop:
            break
    return _real(dot, a), _real(dot, b), _real(dot, c), _real(dot, d), _real(dot, e), _real(dot, f)


@inline_subkernel
def _real(dot: Instruction, sums: Any) -> Any:
    return convert(widen(dot, sums), np.float32)


@inline_subkernel
def code_dots(dot: Instruction, points: Codes, panel: int, queries: Codes, group: int) -> Any:
    a, b, c, d, e, f = _segment(dot, points, panel, queries, group, int64(0))
    for segment in range(1, queries.starts.shape[1]):
        more = _segment(dot, points, panel, queries, group, segment)
        a, b, c, d, e, f = a + more[0], b + more[1], c + more[2], d + more[3], e + more[4], f + more[5]
    return a, b, c, d, e, f


@inline_subkernel
def _term(points: Codes, panel: int, term: int) -> Any:
    return load(points.terms, (3 * panel + term) * POINTS, POINTS)


@inline_subkernel
def closeness(dots: Any, points: Codes, panel: int, tests: np.ndarray, query: int) -> Any:
    """Roughly, the query's squared length less its squared distance from each point."""
    return multiply_add(
        dots * _term(points, panel, SCALE), load_scalar(tests, 3 * query), _term(points, panel, BIAS)
    )


@inline_subkernel
def is_close(scores: Any, points: Codes, panel: int, tests: np.ndarray, query: int) -> Any:
    """Whether a `closeness` may be within the query's limit."""
    highest = multiply_add(_term(points, panel, ERROR), load_scalar(tests, 3 * query + 1), scores)
    return highest >= load_scalar(tests, 3 * query + 2)


@inline_subkernel
def _passes(dots: Any, points: Codes, panel: int, tests: np.ndarray, query: int) -> Any:
    """`is_close` of `closeness`, in the order that leaves the least to do once the dot products are there."""
    rest = multiply_add(
        _term(points, panel, ERROR), load_scalar(tests, 3 * query + 1), _term(points, panel, BIAS)
    )
    scaled = dots * _term(points, panel, SCALE)
    return multiply_add(scaled, load_scalar(tests, 3 * query), rest) >= load_scalar(tests, 3 * query + 2)


@inline_subkernel
def code_tile(
    dot: Instruction,
    points: Codes,
    panel: int,
    queries: Codes,
    group: int,
    tests: np.ndarray,
    masks: np.ndarray,
) -> bool:
    """The test of `codes`, with each query's (a, b, c) in `tests`."""
    a, b, c, d, e, f = code_dots(dot, points, panel, queries, group)
    query = group * QUERIES
    passed = (
        _passes(a, points, panel, tests, query),
        _passes(b, points, panel, tests, query + 1),
        _passes(c, points, panel, tests, query + 2),
        _passes(d, points, panel, tests, query + 3),
        _passes(e, points, panel, tests, query + 4),
        _passes(f, points, panel, tests, query + 5),
    )
    return _report(passed, masks)


@inline_subkernel
def gap_tile(
    term: int,
    lens: Lens,
    points: np.ndarray,
    panel: int,
    queries: np.ndarray,
    group: int,
    tests: np.ndarray,
    masks: np.ndarray,
) -> bool:
    """Floating-point sums of gaps, for any metric and CPU, with each query's largest sum in `tests`."""
    width = points.shape[1]
    a = b = c = d = e = f = splat(convert(0.0, points), POINTS)
    for at in range(width):
        x, y = (
            load(points, (panel * width + at) * POINTS, POINTS),
            _six(queries, (group * width + at) * QUERIES),
        )
        a, b = add_gaps(term, a, x - y[0], lens, at), add_gaps(term, b, x - y[1], lens, at)
        c, d = add_gaps(term, c, x - y[2], lens, at), add_gaps(term, d, x - y[3], lens, at)
        e, f = add_gaps(term, e, x - y[4], lens, at), add_gaps(term, f, x - y[5], lens, at)
    most = _six(tests, group * QUERIES)
    return _report(
        (a <= most[0], b <= most[1], c <= most[2], d <= most[3], e <= most[4], f <= most[5]), masks
    )
