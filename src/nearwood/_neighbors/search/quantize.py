"""Scalar quantization: rows as 8-bit or 16-bit codes, whose dot products bound the true distances.

A row x is coded as x' = scale * codes with its own scale, so that an outlier spoils no other row. The scale
is fitted by least squares, which puts the error x - x', of length e_x, at right angles to x'. So

    x.q  =  x'.q' + (x - x').q + x'.(q - q')
         <= x'.q' + e_x * min(|q|, |q - x'|) + e_q * min(|x'|, |x' - q'|)

If x is within r of the query q, then |q - x'| <= r + e_x and |x' - q'| <= r + e_x + e_q. Each e_x is raised
to at least `min_error_share` * |x'|, so that it can stand in for |x'| too. Then |x - q| <= r implies

    dot * scale_x * a + e_x * b + bias_x  >=  c

where `dot` is the integer dot product of the codes. The point brings scale_x, e_x and bias_x. The query
brings a, b and c, which `set_thresholds` works out. A least inner product is tested in the same form, without
the bias: x.q <= x'.q' + e_x * |q| + e_q * |x'|. For that see `set_product_thresholds`.

Where each of two rows is a query for the other, a mutual test serves both. With r the larger of their radii,
|x' - q'| <= r + e_x + e_q. As a bias is at least -|x'|², that implies

    dot * scale_x * a + bias_x + (r + e_x + e_q)²  >=  -bias_q
"""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, parallel_map, per_level_kernel
from ..._runtime.aligned import aligned_zeros
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.int_dot import DOTS
from ..._runtime.simd.vector import (
    absolute,
    convert,
    int64,
    iota,
    load,
    load_scalar,
    maximum,
    multiply_add,
    reduce_add,
    reduce_max,
    reinterpret,
    splat,
    stack_array,
    store,
    where,
)
from ..bits import ceil_div, round_up
from ..metrics.metric import NEGATED_DOT
from ..metrics.row_matrix import LANES, RowMatrix, prefetch_cells
from ..metrics.transform import CELLS_PER_TASK, FilterTransform, strided_sample, transform_row

SCALE, ERROR, BIAS = range(3)  # The coefficients of a point.
SQUARED_LENGTH, LENGTH = 2, 3  # A query has these instead of a bias.
_N_QUERY_COEFFICIENTS = 4
# The lines of `thresholds`, with an item for each query. The last two are only for the mutual test.
A, B, C, RADIUS, OWN_ERROR, MINUS_OWN_BIAS = range(6)
N_THRESHOLDS = 4
# Two vectors of this length have a dot product that fits 16 bits, even after each of 64 codes is rounded up.
_MAX_LENGTH_FOR_INT16 = 181 - 4
# At this size a float64 has no bits left for fractions. So 5.3 + _ROUNDER is exactly _ROUNDER + 5, whose low
# bits are the integer 5, and subtracting _ROUNDER again gives 5.0.
_ROUNDER = 1.5 * 2**52
_MIN_STEP = 1e-20  # A row of zeros needs some step, and its square must not vanish in float32.
_TYPICAL_SAMPLE_ROWS = 33
_CELLS_AHEAD = 512  # Between asking for a cell and needing it.
_FLOAT32_EPSILON = 2.0**-23
_FLOAT32_UNDERFLOW = 1e-30  # More than all that the test can lose to it.


class QuantizedRows(Struct):
    """Rows for a tile: points in groups, or queries in groups of one.

    A word is 32 bits of codes, and a segment is the words that one sum may take.
    """

    words: np.ndarray  # int32 (group, word, row of the group)
    point_coefficients: np.ndarray  # float32 (group, coefficient, row of the group). Empty for queries.
    query_coefficients: np.ndarray  # float64 (row, coefficient). Empty for points.
    initial_sums: np.ndarray  # Queries only: int32 (group, segment, row), which cancel the points' offset.
    codes_per_word: int
    segment_words: int
    max_code: int
    offset: int  # Added to the points' codes, where the instruction takes them as unsigned.
    has_int16_sums: int  # Whether the instruction keeps two 16-bit sums for each word.
    min_error_share: float
    typical_length: float  # Of a point.
    rounding: float  # The relative error of the test in float32.


NO_CODES = QuantizedRows(
    words=np.empty((0, 0, 0), np.int32),
    point_coefficients=np.empty((0, 0, 0), np.float32),
    query_coefficients=np.empty((0, 0)),
    initial_sums=np.empty((0, 0, 0), np.int32),
    **dict.fromkeys(["codes_per_word", "segment_words", "max_code", "offset", "has_int16_sums"], 0),
    **dict.fromkeys(["min_error_share", "typical_length", "rounding"], 0.0),
)


@inline_subkernel
def _sum_of_low_halves(values: Any) -> float:
    """The sum of lanes 0, 1, 4, 5, 8, 9, ...: the columns whose codes go to the low 16-bit sum of a word."""
    return reduce_add(where((iota(LANES) & 2) == 0, values, 0.0))


@inline_subkernel
def _step_and_squared_length(out: QuantizedRows, values: np.ndarray) -> tuple[float, float]:
    """The step is the smallest with which a row's codes, and their sums, stay in the instruction's range."""
    segment_columns = out.codes_per_word * out.segment_words
    largest = splat(0.0, LANES)
    longest_half = squared_length = 0.0
    for start in range(0, len(values), segment_columns):
        squares = splat(0.0, LANES)
        for column in range(start, min(start + segment_columns, len(values)), LANES):
            some = load(values, column, LANES)
            largest = maximum(largest, absolute(some))
            squares = multiply_add(some, some, squares)
        both_halves, low_half = reduce_add(squares), _sum_of_low_halves(squares)
        longest_half = max(longest_half, low_half, both_halves - low_half)
        squared_length += both_halves
    for_codes = reduce_max(largest) / out.max_code
    for_sums = out.has_int16_sums * np.sqrt(longest_half) / _MAX_LENGTH_FOR_INT16
    return max(for_codes, for_sums, _MIN_STEP), squared_length


@inline_subkernel
def _store_codes(out: QuantizedRows, codes: Any, group: int, column: int, member: int) -> None:
    """Write 16 codes, held in the low bits of float64 lanes, to their words."""
    words = stack_array(np.int32, 8)
    integers = reinterpret(codes, np.int64)
    if out.codes_per_word == 4:
        store(words, 0, reinterpret(convert(integers, np.int8), np.int32))
        first_word, count = column >> 2, 4
    else:
        store(words, 0, reinterpret(convert(integers, np.int16), np.int32))
        first_word, count = column >> 1, 8
    _, n_words, group_size = out.words.shape
    for word in range(min(count, n_words - first_word)):
        store(
            out.words, (group * n_words + first_word + word) * group_size + member, load_scalar(words, word)
        )


@inline_subkernel
def _initial_sum(out: QuantizedRows, code_sums: Any) -> int:
    """(x + offset).q is too large by offset * sum(q), so a query's dot products start that far below zero."""
    both_halves = -out.offset * int(reduce_add(code_sums))
    if not out.has_int16_sums:
        return both_halves
    low_half = -out.offset * int(_sum_of_low_halves(code_sums))
    high_half = both_halves - low_half
    return (high_half << 16) | (low_half & 0xFFFF)  # 3 and -1 become 0x0003_FFFF.


@per_level_kernel
def _quantize(
    transform: FilterTransform,
    rows: RowMatrix,
    chosen: np.ndarray,
    start: int,
    stop: int,
    out: QuantizedRows,
    values: np.ndarray,
) -> None:
    are_queries = len(out.query_coefficients) > 0
    offset = 0 if are_queries else out.offset
    segment_columns = out.codes_per_word * out.segment_words
    rows_ahead = _CELLS_AHEAD // len(values) + 1
    for position in range(start, stop):
        group, member = divmod(position, out.words.shape[2])
        later_row = int64(chosen[min(position + rows_ahead, stop - 1)])
        prefetch_cells(rows, later_row, rows.n_columns - 1)
        transform_row(transform, rows, int64(chosen[position]), values, int64(0), int64(1))
        step, squared_length = _step_and_squared_length(out, values)
        inverse_step = 1 / step

        squared_errors = products = squared_codes = splat(0.0, LANES)
        for first in range(0, len(values), segment_columns):
            code_sums = splat(0.0, LANES)
            for column in range(first, min(first + segment_columns, len(values)), LANES):
                prefetch_cells(rows, later_row, column)
                exact = load(values, column, LANES) * inverse_step
                codes = (exact + _ROUNDER) - _ROUNDER
                squared_errors = multiply_add(exact - codes, exact - codes, squared_errors)
                squared_codes = multiply_add(codes, codes, squared_codes)
                products = multiply_add(codes, exact, products)
                code_sums += codes
                _store_codes(out, codes + (_ROUNDER + offset), group, column, member)
            if are_queries:
                out.initial_sums[group, first // segment_columns, member] = _initial_sum(out, code_sums)

        scale = step * reduce_add(products) / max(reduce_add(squared_codes), 1.0)  # By least squares.
        error = (np.sqrt(reduce_add(squared_errors)) + 1e-6) * step  # With a margin for this arithmetic.
        if are_queries:
            out.query_coefficients[position, SCALE] = scale
            out.query_coefficients[position, ERROR] = error
            out.query_coefficients[position, SQUARED_LENGTH] = squared_length
            out.query_coefficients[position, LENGTH] = np.sqrt(squared_length)
        else:
            error = max(error, out.min_error_share * np.sqrt(squared_length))
            bias = 2 * error * error * (1 + out.rounding) - squared_length * (1 - out.rounding)
            if transform.term == NEGATED_DOT:  # Nothing bounds the products of a row that was clipped.
                bias = np.inf if squared_length >= transform.max_coordinate**2 else 0.0
            out.point_coefficients[group, SCALE, member] = scale
            out.point_coefficients[group, ERROR, member] = error
            out.point_coefficients[group, BIAS, member] = bias


def _quantize_rows(
    transform: FilterTransform,
    rows: RowMatrix,
    chosen: np.ndarray,
    dot: str,
    *,
    group_size: int,
    are_queries: bool,
    min_error_share: float,
    typical_length: float = 0.0,
    threads: int = 1,
) -> QuantizedRows:
    """The chosen rows, coded for the instruction that `dot` names."""
    instruction = DOTS[dot]
    n_groups = ceil_div(len(chosen), group_size)
    n_words = ceil_div(rows.n_columns, instruction.columns)
    n_segments = ceil_div(n_words, instruction.words)
    zeros: Any = np.zeros if are_queries else aligned_zeros  # Only the points are loaded as vectors.
    out = QuantizedRows(
        words=zeros((n_groups, n_words, group_size), np.int32),
        point_coefficients=zeros((0 if are_queries else n_groups, 3, group_size), np.float32),
        query_coefficients=np.empty((len(chosen) if are_queries else 0, _N_QUERY_COEFFICIENTS)),
        initial_sums=np.zeros((n_groups if are_queries else 0, n_segments, group_size), np.int32),
        codes_per_word=instruction.columns,
        segment_words=instruction.words,
        max_code=instruction.largest,
        offset=instruction.offset,
        has_int16_sums=int(instruction.short),
        min_error_share=min_error_share,
        typical_length=typical_length,
        rounding=(16 + n_segments) * _FLOAT32_EPSILON,  # One rounding a segment, and ample for the test.
    )
    padded_columns = round_up(rows.n_columns, LANES)
    groups_per_task = max(1, CELLS_PER_TASK // (padded_columns * group_size))
    spans = chunk_ranges(len(chosen), groups_per_task * group_size)
    parallel_map(
        lambda span: _quantize(transform, rows, chosen, *span, out, np.zeros(padded_columns)), spans, threads
    )
    return out


def _typical_row(
    transform: FilterTransform, rows: RowMatrix, sample: np.ndarray, dot: str
) -> tuple[float, float]:
    """The median length of a row, and the median share of it that the error of quantization is."""
    coded = _quantize_rows(transform, rows, sample, dot, group_size=1, are_queries=True, min_error_share=1.0)
    lengths = coded.query_coefficients[:, LENGTH] + 1e-15
    shares = coded.query_coefficients[:, ERROR] / lengths
    length, share = np.sort([lengths, shares])[:, len(sample) // 2]
    usual_share = 0.25 / DOTS[dot].largest  # Rounding is off by a quarter of a step on average.
    return float(length), float(max(share, usual_share))


def quantize_points(
    transform: FilterTransform, rows: RowMatrix, order: np.ndarray, dot: str, group_size: int, threads: int
) -> QuantizedRows:
    length, share = _typical_row(
        transform, rows, order[strided_sample(len(order), _TYPICAL_SAMPLE_ROWS)], dot
    )
    return _quantize_rows(
        transform,
        rows,
        order,
        dot,
        group_size=group_size,
        are_queries=False,
        min_error_share=share,
        typical_length=length,
        threads=threads,
    )


def quantize_queries(
    transform: FilterTransform,
    rows: RowMatrix,
    chosen: np.ndarray,
    dot: str,
    points: QuantizedRows,
    threads: int = 1,
) -> QuantizedRows:
    """For tests against these `points`."""
    share = points.min_error_share
    return _quantize_rows(
        transform,
        rows,
        chosen,
        dot,
        group_size=1,
        are_queries=True,
        min_error_share=share,
        threads=threads,
    )


@inline_subkernel
def _coefficient(queries: QuantizedRows, query: int, which: int) -> float:
    return load_scalar(queries.query_coefficients, query * _N_QUERY_COEFFICIENTS + which)


@inline_subkernel
def _write_thresholds(out: np.ndarray, query: int, a: float, b: float, c: float) -> None:
    store(out, A * out.shape[1] + query, a)
    store(out, B * out.shape[1] + query, b)
    store(out, C * out.shape[1] + query, c)


@inline_subkernel
def set_radius(queries: QuantizedRows, query: int, radius: float, out: np.ndarray) -> float:
    """Widen a radius for the rounding of the coordinates. Write it for the mutual test, and return it."""
    radius += 1e-15 * (1 + _coefficient(queries, query, LENGTH))
    store(out, RADIUS * out.shape[1] + query, radius * (1 + queries.rounding))
    return radius


@inline_subkernel
def set_thresholds(
    points: QuantizedRows, queries: QuantizedRows, query: int, radius: float, out: np.ndarray
) -> None:
    """Write the (a, b, c) that every row within `radius` of a query passes."""
    scale, error = _coefficient(queries, query, SCALE), _coefficient(queries, query, ERROR)
    length, squared_length = (
        _coefficient(queries, query, LENGTH),
        _coefficient(queries, query, SQUARED_LENGTH),
    )
    lengths_per_error = 1 / points.min_error_share
    radius = set_radius(queries, query, radius, out)

    half_b = min(radius, length)
    c = squared_length - radius * radius
    if radius > points.typical_length:  # Bound the query's error by way of |x'|,
        half_b += error * lengths_per_error
    else:  # or by way of |x' - q'|, whichever is likely the smaller.
        half_b += error
        c -= 2 * error * (radius + error)

    half_b += queries.rounding * length * lengths_per_error  # For the dot product in float32.
    float64_rounding = 4e-15 + queries.words.shape[1] * 2e-16  # Of the squared length.
    c -= queries.rounding * abs(c) + float64_rounding * squared_length
    _write_thresholds(out, query, 2 * scale, 2 * half_b * (1 + queries.rounding), c)


@inline_subkernel
def set_product_thresholds(queries: QuantizedRows, query: int, least_product: float, out: np.ndarray) -> None:
    """Write the (a, b, c) that every row passes whose inner product with a query is at least so large."""
    error, length = _coefficient(queries, query, ERROR), _coefficient(queries, query, LENGTH)
    b = length + (error + queries.rounding * length) / queries.min_error_share
    c = least_product - queries.rounding * abs(least_product) - _FLOAT32_UNDERFLOW
    _write_thresholds(out, query, _coefficient(queries, query, SCALE), b * (1 + queries.rounding), c)
