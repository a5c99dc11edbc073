"""The one exact definition of each compiled distance. Everything else only decides which rows come here.

Terms are float64. Whole groups of 16 columns are summed in 16 lanes, the lanes are added up, and the other
columns follow in order. Nothing is fused or reordered, so dense and sparse rows agree to the last bit.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from ..._runtime.simd.vector import (
    int64,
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
from .metric import (
    CHEBYSHEV,
    COSINE,
    EUCLIDEAN,
    GOWER,
    HAMMING,
    HAVERSINE,
    INNER_PRODUCT,
    KNOWN,
    LARGEST,
    MANHATTAN,
    MINKOWSKI,
    NAN_EUCLIDEAN,
    NEGATED_DOT,
    SQEUCLIDEAN,
    SQUARES,
    UNIT_SQUARES,
    Metric,
    add_term,
)
from .row_matrix import LANES, RowMatrix, load_cell, load_cells, row_extent, row_scale

BATCH = 8  # Rows that `sum_terms_batched` measures against a query at once.
_FOUR_BATCHES = 4 * BATCH
# A sum of powers outside this range may have lost terms to underflow or overflow.
MIN_SAFE_SUM, MAX_SAFE_SUM = 1e-290, 1e290
RESCALE = 2.0**600  # It brings any such sum of squares back into range, and as a power of two loses no bits.
_SMALLEST_NORMAL = 2.0**-1022
_RESCALED_ZERO = 2.0**-1000  # It is below the rescaled square of any difference.
_NEARLY_RIGHT_ANGLE = 1.98  # Rows of length 1 at a right angle have a sum of squares of 2.


@inline_subkernel
def distance(metric: Metric, rows: RowMatrix, row: int, queries: RowMatrix, query: int) -> float:
    """Between a row and a float64 query. Never NaN."""
    if rows.is_sparse or metric.term != SQUARES:
        total = sum_terms(metric.term, metric, rows, row, queries, query, 1.0)
    else:  # A constant term gives the commonest case a loop of its own.
        total = _sum_dense(SQUARES, metric, rows, row, queries, query, 1.0)
    return finalize_distance(total, metric, rows, row, queries, query)


@inline_subkernel
def finalize_distance(
    total: float, metric: Metric, rows: RowMatrix, row: int, queries: RowMatrix, query: int
) -> float:
    """The distance of a pair whose sum of terms is known."""
    if metric.formula == EUCLIDEAN and MIN_SAFE_SUM < total < MAX_SAFE_SUM:
        return np.sqrt(total)
    return minimum(_apply_formula(total, metric, rows, row, queries, query), np.inf)  # NaN becomes infinity.


@subkernel
def _apply_formula(
    total: float, metric: Metric, rows: RowMatrix, row: int, queries: RowMatrix, query: int
) -> float:
    formula = metric.formula
    if formula == SQEUCLIDEAN and total < _SMALLEST_NORMAL:
        rescaled = sum_terms(SQUARES, metric, rows, row, queries, query, RESCALE)
        return -1 / maximum(rescaled, _RESCALED_ZERO)  # See `squares_from_keys`.
    if (
        (formula == MANHATTAN)
        | (formula == CHEBYSHEV)
        | (formula == SQEUCLIDEAN)
        | (formula == INNER_PRODUCT)
    ):
        return total
    if formula == HAMMING:
        return total / rows.n_columns
    if formula == COSINE:
        # 1 - cos is half the sum of squares, which keeps the digits of small distances. But only the dot
        # product puts right angles, and rows of zeros, at exactly 1.
        has_zero_row = (
            load_scalar(rows.inverse_norms, row) == 0 or load_scalar(queries.inverse_norms, query) == 0
        )
        if total < _NEARLY_RIGHT_ANGLE and not has_zero_row:
            return total / 2
        return min(1 + sum_terms(NEGATED_DOT, metric, rows, row, queries, query, 1.0), 2.0)

    n_known = float(rows.n_columns)
    if (formula == GOWER) | (formula == NAN_EUCLIDEAN):
        n_known = sum_terms(KNOWN, metric, rows, row, queries, query, 1.0)
    if formula == GOWER:
        return total / n_known if n_known else 1.0

    # The remaining formulas take a root. If the powers left the range of float64, sum smaller or larger ones.
    rescale = 1.0
    if not MIN_SAFE_SUM < total < MAX_SAFE_SUM:
        largest = sum_terms(LARGEST, metric, rows, row, queries, query, 1.0)
        if largest == 0 or largest == np.inf:
            return largest if n_known else np.inf
        if formula == MINKOWSKI:
            rescale = min(1 / largest, 1e300)
        else:
            rescale = RESCALE if largest < 1 else 1 / RESCALE
        total = sum_terms(metric.term, metric, rows, row, queries, query, rescale)
    if formula == MINKOWSKI:
        return power(total, 1 / metric.p) / rescale
    euclidean = np.sqrt(total * (rows.n_columns / n_known)) / rescale
    if formula == HAVERSINE:  # From the chord to the arc.
        return 2 * np.arcsin(min(euclidean / 2, 1.0))
    return euclidean


def squares_from_keys(keys: np.ndarray) -> np.ndarray:
    """Squared Euclidean distances from what `distance` returns for them, in place.

    Squares that are too small for float64 would tie. So each stands as a negative key, in the true order.
    """
    is_key = keys < 0
    with np.errstate(under="ignore"):
        keys[is_key] = -1 / keys[is_key] / RESCALE / RESCALE
    return keys


@subkernel
def sum_terms(
    term: int, metric: Metric, rows: RowMatrix, row: int, queries: RowMatrix, query: int, rescale: float
) -> float:
    """The sum over all columns, with every difference multiplied by `rescale`."""
    if rows.is_sparse:
        return _sum_sparse(term, metric, rows, row, queries, query, rescale)
    if term == UNIT_SQUARES:  # Constant terms give the common cases loops of their own.
        return _sum_dense(UNIT_SQUARES, metric, rows, row, queries, query, rescale)
    if term == NEGATED_DOT:
        return _sum_dense(NEGATED_DOT, metric, rows, row, queries, query, rescale)
    return _sum_dense(term, metric, rows, row, queries, query, rescale)


@inline_subkernel
def _scales(term: int, rows: RowMatrix, row: int, queries: RowMatrix, query: int) -> tuple[float, float]:
    if (term == UNIT_SQUARES) | (term == NEGATED_DOT):
        return row_scale(rows, row), row_scale(queries, query)
    return 1.0, 1.0


@inline_subkernel
def _sum_dense(
    term: int, metric: Metric, rows: RowMatrix, row: int, queries: RowMatrix, query: int, rescale: float
) -> float:
    x_scale, y_scale = _scales(term, rows, row, queries, query)
    n_columns = rows.n_columns
    x_start, y_start = row * n_columns, query * n_columns
    in_vectors = n_columns & -LANES  # Rounded down to a multiple of 16: 37 & -16 is 32.
    total = 0.0
    if in_vectors:
        sums = splat(0.0, LANES)
        for column in range(0, in_vectors, LANES):
            xs = load_cells(rows, x_start + column) * x_scale
            ys = load(queries.float64, y_start + column, LANES) * y_scale
            factors = load(metric.factors, column, LANES) * rescale
            sums = add_term(term, sums, xs, ys, factors, load(metric.caps, column, LANES), metric.p)
        total = reduce_max(sums) if term == LARGEST else reduce_add(sums)
    column = in_vectors
    while column < n_columns:
        x = load_cell(rows, x_start + column) * x_scale
        y = load_scalar(queries.float64, y_start + column) * y_scale
        factor = load_scalar(metric.factors, column) * rescale
        total = add_term(term, total, x, y, factor, load_scalar(metric.caps, column), metric.p)
        column += 1
    return total


@inline_subkernel
def _sum_sparse(
    term: int, metric: Metric, rows: RowMatrix, row: int, queries: RowMatrix, query: int, rescale: float
) -> float:
    """Merge the two lists of columns, and add each term to the lane that `_sum_dense` would add it to."""
    x_scale, y_scale = _scales(term, rows, row, queries, query)
    x_at, x_stop = row_extent(rows, row)
    y_at, y_stop = row_extent(queries, query)
    sums = stack_array(np.float64, LANES)
    store(sums, 0, splat(0.0, LANES))
    # Up to the last multiple of 16, column j goes to lane j & 15. The others go to lane j & 0, the total.
    for stop, lane_mask in ((rows.n_columns & -LANES, LANES - 1), (rows.n_columns, 0)):
        while True:
            x_column = int64(load_scalar(rows.indices, x_at)) if x_at < x_stop else stop
            y_column = int64(load_scalar(queries.indices, y_at)) if y_at < y_stop else stop
            column = min(x_column, y_column)
            if column >= stop:
                break
            x = y = 0.0
            if x_at < x_stop:
                x = where(x_column == column, load_cell(rows, x_at) * x_scale, 0.0)
            if y_at < y_stop:
                y = where(y_column == column, load_scalar(queries.float64, y_at) * y_scale, 0.0)
            lane = column & lane_mask
            factor = load_scalar(metric.factors, column) * rescale
            store(sums, lane, add_term(term, load_scalar(sums, lane), x, y, factor, np.inf, metric.p))
            x_at += x_column == column
            y_at += y_column == column
        if lane_mask:
            lanes = load(sums, 0, LANES)
            sums[0] = reduce_max(lanes) if term == LARGEST else reduce_add(lanes)
    return sums[0]


@inline_subkernel
def _reduce_four(term: int, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four lanes, joined in the order of `reduce_add` or `reduce_max`."""
    return maximum(maximum(a, c), maximum(b, d)) if term == LARGEST else (a + c) + (b + d)


@inline_subkernel
def sum_terms_batched(
    term: int, metric: Metric, batches: np.ndarray, batch: int, queries: RowMatrix, query: int
) -> Any:
    """The very sums of `sum_terms`, for `BATCH` rows at once. `batches` is float64 (batch, column, row).

    Here a vector holds one column of every row, and each of the 16 lanes of `_sum_dense` is a vector of its
    own. They are worked through four at a time, to stay in registers. Rows are neither scaled nor capped.
    """
    n_columns = queries.n_columns
    in_vectors = n_columns & -LANES

    def add_column(sums: Any, column: int) -> Any:
        xs = load(batches, (batch * n_columns + column) * BATCH, BATCH)
        y = splat(load_scalar(queries.float64, query * n_columns + column), BATCH)
        # Terms are symmetric, and in this order the CPU can subtract straight from memory.
        return add_term(term, sums, y, xs, load_scalar(metric.factors, column), np.inf, 2.0)

    totals = zeros = splat(0.0, BATCH)
    if in_vectors:
        quarters = stack_array(np.float64, _FOUR_BATCHES)
        for lane in range(4):
            a = b = c = d = zeros
            column = lane
            while column < in_vectors:
                a = add_column(a, column)
                b = add_column(b, column + 4)
                c = add_column(c, column + 8)
                d = add_column(d, column + 12)
                column += LANES
            store(quarters, lane * BATCH, _reduce_four(term, a, b, c, d))
        a, b = load(quarters, 0, BATCH), load(quarters, BATCH, BATCH)
        c, d = load(quarters, 2 * BATCH, BATCH), load(quarters, 3 * BATCH, BATCH)
        totals = _reduce_four(term, a, b, c, d)
    for column in range(in_vectors, n_columns):
        totals = add_column(totals, column)
    return totals
