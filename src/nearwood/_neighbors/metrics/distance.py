"""The one definition of each compiled distance. Everything else only decides which rows come here.

Terms are float64. Whole groups of 16 columns are summed in 16 lanes, the lanes are folded, and the remaining
columns are added in order. Nothing is fused or reordered, so dense and sparse rows agree to the last bit.
"""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import (
    absolute,
    load,
    load_scalar,
    maximum,
    minimum,
    power,
    reduce_add,
    reduce_max,
    splat,
    stack_array,
    store,
    where,
)
from .row_matrix import LANES, Rows, as_rows, cell, cells

_CODES: Any = np.arange(10)  # For each plain integer Numba would compile a routine that takes it again.
EUCLIDEAN, SQEUCLIDEAN, MANHATTAN, CHEBYSHEV, HAVERSINE = _CODES[:5]
COSINE, MINKOWSKI, HAMMING, NAN_EUCLIDEAN, GOWER = _CODES[5:]
# What a column adds to the sum. LARGEST keeps the maximum instead; the last two work on rows of length 1.
SQUARES, KNOWN_SQUARES, ABSOLUTE, CAPPED, LARGEST, POWER, DIFFERENT, KNOWN, UNIT_SQUARES, UNIT_DOT = _CODES
TERMS = (SQUARES, SQUARES, ABSOLUTE, LARGEST, SQUARES, UNIT_SQUARES, POWER, DIFFERENT, KNOWN_SQUARES, CAPPED)
PLAIN_TERMS = (SQUARES, UNIT_SQUARES, ABSOLUTE, LARGEST)  # Filters compute these, up to rounding.
RISING_CODES = (EUCLIDEAN, SQEUCLIDEAN, MANHATTAN, CHEBYSHEV, HAMMING)  # A larger sum is never nearer.
ABREAST = 8  # Rows that can be measured against a query at once.
_FOUR_ABREAST = 4 * ABREAST


class Metric(Struct):
    code: int
    term: int
    p: float
    factors: np.ndarray  # Each column's gap is multiplied by this,
    caps: np.ndarray  # and under Gower cut off at this: 1 for categories, else infinity.


@inline_subkernel
def _raised(gap: Any, p: float) -> Any:
    if p > 1024 or p != int(p):
        return power(gap, p)
    result, exponent = gap, int(p) - 1
    while exponent:
        if exponent & 1:
            result = result * gap
        gap, exponent = gap * gap, exponent >> 1
    return result


@inline_subkernel
def add_term(term: int, sums: Any, x: Any, y: Any, factor: Any, cap: Any, p: float) -> Any:
    """Take one more column, or one more in each lane, into `sums`."""
    if term == UNIT_DOT:
        return sums + x * y
    if term == UNIT_SQUARES:
        return sums + (x - y) * (x - y)
    gap = (x - y) * factor
    if term == SQUARES:
        return sums + gap * gap
    if term == DIFFERENT:
        return sums + where(x != y, 1.0, 0.0)
    if term == KNOWN:
        return sums + where(gap == gap, 1.0, 0.0)
    gap = maximum(absolute(gap), 0.0)  # A missing cell adds nothing.
    if term == LARGEST:
        return maximum(sums, gap)
    if term == KNOWN_SQUARES:
        return sums + gap * gap
    return sums + (_raised(gap, p) if term == POWER else minimum(gap, cap))


@inline_subkernel
def _fold_dense(
    term: int, metric: Metric, rows: Rows, row: int, queries: Rows, query: int, boost: float
) -> float:
    x_scale = y_scale = 1.0
    if term >= UNIT_SQUARES:
        x_scale, y_scale = load_scalar(rows.scales, row), load_scalar(queries.scales, query)
    x_at, y_at, whole = row * rows.width, query * rows.width, rows.width & -LANES
    result = 0.0
    if whole:
        sums = splat(0.0, LANES)
        for at in range(0, whole, LANES):
            xs, ys = cells(rows, x_at + at) * x_scale, load(queries.doubles, y_at + at, LANES) * y_scale
            factors, caps = load(metric.factors, at, LANES) * boost, load(metric.caps, at, LANES)
            sums = add_term(term, sums, xs, ys, factors, caps, metric.p)
        result = reduce_max(sums) if term == LARGEST else reduce_add(sums)
    at = whole
    while at < rows.width:
        x, y = cell(rows, x_at + at) * x_scale, load_scalar(queries.doubles, y_at + at) * y_scale
        result = add_term(
            term,
            result,
            x,
            y,
            load_scalar(metric.factors, at) * boost,
            load_scalar(metric.caps, at),
            metric.p,
        )
        at += 1
    return result


@inline_subkernel
def _joined(term: int, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four lanes, folded as `total` or `largest` does it."""
    return maximum(maximum(a, c), maximum(b, d)) if term == LARGEST else (a + c) + (b + d)


@inline_subkernel
def fold_abreast(term: int, metric: Metric, points: np.ndarray, group: int, queries: Rows, query: int) -> Any:
    """`fold`, for `RISING_CODES`, of a group of float64 rows. `points` are (group, column, row of the group).

    Here a vector holds one lane of every row, so that nothing is summed across a vector.
    """
    width, whole = queries.width, queries.width & -LANES

    def add(sums: Any, at: int) -> Any:
        xs, y = (
            load(points, (group * width + at) * ABREAST, ABREAST),
            load_scalar(queries.doubles, query * width + at),
        )
        return add_term(term, sums, splat(y, ABREAST), xs, load_scalar(metric.factors, at), np.inf, 2.0)

    result = zeros = splat(0.0, ABREAST)
    if whole:
        parts = stack_array(np.float64, _FOUR_ABREAST)
        for lane in range(4):
            a, b, c, d, at = zeros, zeros, zeros, zeros, lane
            while at < whole:
                a, b, c, d, at = add(a, at), add(b, at + 4), add(c, at + 8), add(d, at + 12), at + LANES
            store(parts, lane * ABREAST, _joined(term, a, b, c, d))
        a, b = load(parts, 0, ABREAST), load(parts, ABREAST, ABREAST)
        result = _joined(term, a, b, load(parts, 2 * ABREAST, ABREAST), load(parts, 3 * ABREAST, ABREAST))
    for at in range(whole, width):
        result = add(result, at)
    return result


@inline_subkernel
def _fold_sparse(
    term: int, metric: Metric, rows: Rows, row: int, queries: Rows, query: int, boost: float
) -> float:
    x_scale = y_scale = 1.0
    if term >= UNIT_SQUARES:
        x_scale, y_scale = load_scalar(rows.scales, row), load_scalar(queries.scales, query)
    x_at, x_stop, y_at, y_stop = (
        rows.starts[row],
        rows.starts[row + 1],
        queries.starts[query],
        queries.starts[query + 1],
    )
    sums = stack_array(np.float64, LANES)
    store(sums, 0, splat(0.0, LANES))
    for stop, lane_mask in ((rows.width & -LANES, LANES - 1), (rows.width, 0)):  # The lanes, then the rest.
        while True:
            x_column = np.int64(load_scalar(rows.columns, x_at)) if x_at < x_stop else stop
            y_column = np.int64(load_scalar(queries.columns, y_at)) if y_at < y_stop else stop
            at = min(x_column, y_column)
            if at >= stop:
                break
            x = where(x_column == at, cell(rows, x_at) * x_scale, 0.0) if x_at < x_stop else 0.0
            y = (
                where(y_column == at, load_scalar(queries.doubles, y_at) * y_scale, 0.0)
                if y_at < y_stop
                else 0.0
            )
            lane, factor = at & lane_mask, load_scalar(metric.factors, at) * boost
            store(sums, lane, add_term(term, load_scalar(sums, lane), x, y, factor, np.inf, metric.p))
            x_at, y_at = x_at + (x_column == at), y_at + (y_column == at)
        if lane_mask:
            sums[0] = (
                reduce_max(load(sums, 0, LANES)) if term == LARGEST else reduce_add(load(sums, 0, LANES))
            )
    return sums[0]


@subkernel
def fold(term: int, metric: Metric, rows: Rows, row: int, queries: Rows, query: int, boost: float) -> float:
    """All terms between a row and a float64 query, with every gap multiplied by `boost`."""
    if rows.sparse:
        return _fold_sparse(term, metric, rows, row, queries, query, boost)
    if term == UNIT_SQUARES:  # A constant gives this common case a loop of its own.
        return _fold_dense(UNIT_SQUARES, metric, rows, row, queries, query, boost)
    return _fold_dense(term, metric, rows, row, queries, query, boost)


@subkernel
def _finish(summed: float, metric: Metric, rows: Rows, row: int, queries: Rows, query: int) -> float:
    code = metric.code
    if code == COSINE:
        # Half the squared gap keeps the digits of small distances. The dot product puts right angles at 1.
        if summed < 1.98 and load_scalar(rows.scales, row) != 0 and load_scalar(queries.scales, query) != 0:
            return summed / 2
        return min(1 - fold(UNIT_DOT, metric, rows, row, queries, query, 1.0), 2.0)
    if code == HAMMING:
        return summed / rows.width
    if SQEUCLIDEAN <= code <= CHEBYSHEV:
        return summed
    known = fold(KNOWN, metric, rows, row, queries, query, 1.0) if code >= NAN_EUCLIDEAN else rows.width
    if code == GOWER:
        return summed / known if known else 1.0
    boost = 1.0
    if not 1e-290 < summed < 1e290:  # The powers left the range of float64: bring the largest gap to about 1.
        top = fold(LARGEST, metric, rows, row, queries, query, 1.0)
        if top == 0 or top == np.inf:
            return top if known else np.inf
        boost = min(1 / top, 1e300) if code == MINKOWSKI else 2.0**600 if top < 1 else 2.0**-600
        summed = fold(metric.term, metric, rows, row, queries, query, boost)
    if code == MINKOWSKI:
        return power(summed, 1 / metric.p) / boost
    length = np.sqrt(summed * (rows.width / known)) / boost
    return 2 * np.arcsin(min(length / 2, 1.0)) if code == HAVERSINE else length


@inline_subkernel
def finished(summed: float, metric: Metric, rows: Rows, row: int, queries: Rows, query: int) -> float:
    """The distance of a pair whose `fold` is known. Never NaN."""
    if metric.code == EUCLIDEAN and 1e-290 < summed < 1e290:
        return np.sqrt(summed)
    return minimum(_finish(summed, metric, rows, row, queries, query), np.inf)


@inline_subkernel
def distance(metric: Metric, rows: Rows, row: int, queries: Rows, query: int) -> float:
    if rows.sparse or metric.term != SQUARES:
        summed = fold(metric.term, metric, rows, row, queries, query, 1.0)
    else:
        summed = _fold_dense(SQUARES, metric, rows, row, queries, query, 1.0)
    return finished(summed, metric, rows, row, queries, query)


@inline_subkernel
def as_length(metric: Metric, limit: float) -> float:
    """The longest vector of gaps that can be within `limit`, up to rounding and missing cells."""
    limit += 1e-300  # Results this small have lost digits.
    if metric.code == SQEUCLIDEAN:
        return np.sqrt(limit)
    if metric.code == COSINE:
        return np.sqrt(2 * limit)
    return limit  # A chord, too, is no longer than its arc.


@kernel
def _measure(rows: Rows, first: int, last: int, scales: np.ndarray) -> None:
    sums = stack_array(np.float64, LANES)
    for row in range(first, last):
        start, stop = row * rows.width, (row + 1) * rows.width
        if rows.sparse:
            start, stop = rows.starts[row], rows.starts[row + 1]
        for boost in (1.0, 2.0**-600, 2.0**600):
            # In the order of `fold`, so that a sparse row gets the scale of its dense twin.
            at, lanes = start, splat(0.0, LANES)
            if rows.sparse:
                store(sums, 0, lanes)
                while at < stop and rows.columns[at] < rows.width & -LANES:
                    sums[rows.columns[at] & LANES - 1] += (cell(rows, at) * boost) ** 2
                    at += 1
                lanes = load(sums, 0, LANES)
            else:
                while at + LANES <= stop:
                    values = cells(rows, at) * boost
                    lanes, at = lanes + values * values, at + LANES
            summed = reduce_add(lanes)
            for rest in range(at, stop):
                summed += (cell(rows, rest) * boost) ** 2
            if 1e-290 < summed < np.inf:
                break
        scales[row] = boost / np.sqrt(summed) if summed else 0.0


def measured(metric: Metric, matrix: Any, threads: int = 1) -> Rows:
    """A matrix as `distance` needs it."""
    rows = as_rows(matrix)
    if metric.code != COSINE:
        return rows
    scales = np.empty(rows.count)
    spans = chunk_ranges(rows.count, max(1, 2**20 * rows.count // max(matrix.size, 1)))
    parallel_map(lambda span: _measure(rows, *span, scales), spans, threads)
    if scales.max(initial=0) > 1e300:  # Such scales can overflow. A longer row has the same direction.
        lengths = np.diff(rows.starts) if rows.sparse else rows.width
        rows = rows.replace(doubles=rows.doubles * np.repeat(np.where(scales > 1e300, 2.0**600, 1), lengths))
        _measure(rows, 0, rows.count, scales)
    return rows.replace(scales=scales)


def as_queries(metric: Metric, matrix: Any) -> Rows:
    """Queries are always float64. Sparse ones come that way."""
    return measured(metric, np.asarray(matrix, np.float64) if isinstance(matrix, np.ndarray) else matrix)
