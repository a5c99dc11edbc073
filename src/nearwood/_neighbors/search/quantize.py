"""Rows as 8-bit or 16-bit codes, whose dot products bound Euclidean distances from below.

A row x is coded as x' = scale * codes with its own scale, so that an outlier spoils no other row. The scale
is fitted by least squares, which puts the error x - x', of length e_x, at right angles to x'. So

    x.q  =  x'.q' + (x - x').q + x'.(q - q')
         <= x'.q' + e_x * min(|q|, |q - x'|) + e_q * min(|x'|, |x' - q'|)

If x is within r of the query q, then |q - x'| <= r + e_x and |x' - q'| <= r + e_x + e_q. Each e_x is raised
to at least `share` * |x'|, so that it can stand in for |x'| too. Then |x - q| <= r implies

    dot * scale_x * a + e_x * b + bias_x  >=  c

where a, b and c belong to the query, and `set_terms` works them out.
"""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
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
from ..metrics.lower_bounds import Lens, aligned, project
from ..metrics.row_matrix import LANES, Rows, prefetch_row

# Two vectors of this length have a dot product that fits 16 bits, even after each of 64 codes is rounded up.
_SHORT_LENGTH = 181 - 4
_ROUNDER = 1.5 * 2**52  # Adding this leaves a whole number, whose low bits are the integer.
SCALE, ERROR, BIAS = range(3)  # The terms of a point.
SQUARE = 2  # A query has its squared length instead of a bias.


class Codes(Struct):
    """Groups of rows. A word holds some `columns`; a segment is as many words as one sum may take."""

    words: np.ndarray  # int32 (group, word, row)
    terms: np.ndarray  # Points only: float32 (group, term, row)
    facts: np.ndarray  # Queries only: float64 (row, fact)
    starts: np.ndarray  # Queries only: int32 (group, segment, row), to cancel the offset of the points.
    columns: int
    segment: int
    largest: int
    offset: int
    short: int
    share: float
    rounding: float  # The relative error of the test in float32.


@inline_subkernel
def _scale(codes: Codes, values: np.ndarray) -> tuple[float, float]:
    """The smallest step with which a row stays in the instruction's range, and the row's squared length."""
    tops, longest, square = splat(0.0, LANES), 0.0, 0.0
    for start in range(0, len(values), codes.columns * codes.segment):
        squares = splat(0.0, LANES)
        for at in range(start, min(start + codes.columns * codes.segment, len(values)), LANES):
            some = load(values, at, LANES)
            tops, squares = maximum(tops, absolute(some)), multiply_add(some, some, squares)
        both, low = reduce_add(squares), reduce_add(where(iota(LANES) & 2 == 0, squares, 0.0))
        longest, square = max(longest, low, both - low), square + both
    return max(
        reduce_max(tops) / codes.largest, codes.short * np.sqrt(longest) / _SHORT_LENGTH, 1e-20
    ), square


@inline_subkernel
def _put_words(codes: Codes, whole: Any, group: int, column: int, member: int) -> None:
    """Spread 16 codes, held in the low bits of float64 lanes, over their words."""
    words, integers = stack_array(np.int32, 8), reinterpret(whole, np.int64)
    if codes.columns == 4:
        store(words, 0, reinterpret(convert(integers, np.int8), np.int32))
        word, count = column >> 2, 4
    else:
        store(words, 0, reinterpret(convert(integers, np.int16), np.int32))
        word, count = column >> 1, 8
    _, n_words, together = codes.words.shape
    for step in range(min(count, n_words - word)):
        store(codes.words, (group * n_words + word + step) * together + member, load_scalar(words, step))


@kernel
def _encode(
    lens: Lens, rows: Rows, chosen: np.ndarray, start: int, stop: int, codes: Codes, values: np.ndarray
) -> None:
    is_query = len(codes.facts) > 0
    for position in range(start, stop):
        group, member = divmod(position, codes.words.shape[2])
        prefetch_row(rows, int64(chosen[min(position + 4, stop - 1)]))
        project(lens, rows, int64(chosen[position]), values, int64(0), int64(1))
        step, square = _scale(codes, values)
        inverse = 1 / step
        errors = products = squares = splat(0.0, LANES)
        for first in range(0, len(values), codes.columns * codes.segment):
            sums = splat(0.0, LANES)
            for at in range(first, min(first + codes.columns * codes.segment, len(values)), LANES):
                some = load(values, at, LANES) * inverse
                whole = (some + _ROUNDER) - _ROUNDER
                errors = multiply_add(some - whole, some - whole, errors)
                squares, products = multiply_add(whole, whole, squares), multiply_add(whole, some, products)
                sums += whole
                _put_words(codes, whole + (_ROUNDER + (0 if is_query else codes.offset)), group, at, member)
            if is_query:
                both = -codes.offset * int(reduce_add(sums))
                low = -codes.offset * int(reduce_add(where(iota(LANES) & 2 == 0, sums, 0.0)))
                packed = low & 0xFFFF | (both - low) << 16
                codes.starts[group, first // (codes.columns * codes.segment), member] = (
                    packed if codes.short else both
                )
        scale, error = (
            step * reduce_add(products) / max(reduce_add(squares), 1.0),
            (np.sqrt(reduce_add(errors)) + 1e-6) * step,
        )
        if is_query:
            facts = codes.facts[position]
            facts[SCALE], facts[ERROR], facts[SQUARE] = scale, error, square
        else:
            error, terms = max(error, codes.share * np.sqrt(square)), codes.terms[group]
            terms[SCALE, member], terms[ERROR, member] = scale, error
            terms[BIAS, member] = 2 * error * error * (1 + codes.rounding) - square * (1 - codes.rounding)


def encode(
    lens: Lens,
    rows: Rows,
    chosen: np.ndarray,
    tile: str,
    together: int,
    is_query: bool,
    share: float,
    threads: int,
) -> Codes:
    dot, groups = DOTS[tile], -(-len(chosen) // together)
    n_words = -(-rows.width // dot.columns)
    segments = -(-n_words // dot.words)
    make: Any = np.zeros if is_query else aligned
    codes = Codes(
        words=make((groups, n_words, together), np.int32),
        terms=make((0 if is_query else groups, 3, together), np.float32),
        facts=np.empty((len(chosen) if is_query else 0, 3)),
        starts=np.zeros((groups if is_query else 0, segments, together), np.int32),
        columns=dot.columns,
        segment=dot.words,
        largest=dot.largest,
        offset=dot.offset,
        short=int(dot.short),
        share=share,
        rounding=(16 + segments) * 2.0**-23,
    )
    padded = -(-rows.width // LANES) * LANES
    spans = chunk_ranges(len(chosen), together * max(1, 2**18 // (padded * together)))
    parallel_map(lambda span: _encode(lens, rows, chosen, *span, codes, np.zeros(padded)), spans, threads)
    return codes


def typical_row(lens: Lens, rows: Rows, sample: np.ndarray, tile: str) -> tuple[float, float]:
    """Its length, and the share of that which its coding error is."""
    facts = encode(lens, rows, sample, tile, 1, True, 1.0, 1).facts
    lengths = np.sqrt(facts[:, SQUARE]) + 1e-15
    length, share = np.sort([lengths, facts[:, ERROR] / lengths])[:, len(sample) // 2]
    return float(length), float(max(share, 0.25 / DOTS[tile].largest))


@inline_subkernel
def set_terms(queries: Codes, query: int, radius: float, typical: float, out: np.ndarray) -> None:
    """Write (a, b, c) for the rows within `radius` of a query, given the length of a typical row."""
    scale, error, square = (
        queries.facts[query, SCALE],
        queries.facts[query, ERROR],
        queries.facts[query, SQUARE],
    )
    length = np.sqrt(square)
    radius += 1e-15 * (1 + length)
    lever, least = min(radius, length), square - radius * radius
    if radius > typical:
        lever += error / queries.share
    else:
        lever, least = lever + error, least - 2 * error * (radius + error)
    lever += queries.rounding * length / queries.share  # For the rounding of the dot product.
    least -= queries.rounding * abs(least) + (4e-15 + queries.words.shape[1] * 2e-16) * square
    out[0], out[1], out[2] = 2 * scale, 2 * lever * (1 + queries.rounding), least
