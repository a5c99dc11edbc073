"""Rows as 8-bit codes, whose dot products bound Euclidean distances from below.

A row x is coded as x' = scale * codes with its own scale, so that an outlier spoils no other row, and its
error e = |x - x'| is kept. If x is within r of a query q, then both of these hold:

    |x' - q'|  <=  r + e_x + e_q                                by the triangle inequality
    |x'|^2 - 2 x'.q' + |q|^2 - 2 |x'| e_q  <=  (r + e_x)^2      by Cauchy-Schwarz on x'.(q - q')

The second is tighter when r is larger than the data. With e_x raised to at least `_SHARE` * |x'|, either reads

    dot * scale_x * a + e_x * b + bias_x  >=  c

where a, b and c belong to the query, and `set_terms` works them out.
"""

from typing import Any

import numpy as np

from .._runtime import inline, kernel, run, slices
from .._runtime.bundle import Bundle
from .._runtime.simd import (
    absolute,
    convert,
    item,
    lane_numbers,
    largest,
    load,
    local,
    maximum,
    multiply_add,
    reinterpret,
    splat,
    store,
    total,
    where,
)
from .._runtime.simd_dot import DOTS
from .lens import Lens, aligned, project
from .rows import LANES, Rows, prefetch_row

_SHARE = 0.008
# Two vectors of this length have a dot product that fits 16 bits, even after each of 64 codes is rounded up.
_SHORT_LENGTH = 181 - 4
_ROUNDER = 1.5 * 2**52  # Adding this leaves a whole number, whose low bits are the integer.
SCALE, ERROR, BIAS = range(3)  # The terms of a point.
CODED_SQUARE, TRUE_SQUARE = 2, 3  # A query has these after its scale and error.


class Codes(Bundle):
    """Groups of rows. A word holds the codes of four columns; a segment is as many words as one sum may take."""

    words: np.ndarray  # int32 (group, word, row)
    terms: np.ndarray  # Points only: float32 (group, term, row)
    facts: np.ndarray  # Queries only: float64 (row, fact)
    starts: (
        np.ndarray
    )  # Queries only: int32 (group, segment, row), sums that cancel the offset of the points.
    segment: int
    largest: int
    offset: int
    short: int
    rounding: float  # The relative error of the test in float32.


@inline
def _scale(codes: Codes, values: np.ndarray) -> tuple[float, float]:
    """The smallest step with which a row stays in the instruction's range, and the row's squared length."""
    tops, longest, square = splat(0.0, LANES), 0.0, 0.0
    for start in range(0, len(values), 4 * codes.segment):
        squares = splat(0.0, LANES)
        for at in range(start, min(start + 4 * codes.segment, len(values)), LANES):
            some = load(values, at, LANES)
            tops, squares = maximum(tops, absolute(some)), multiply_add(some, some, squares)
        both, low = total(squares), total(where(lane_numbers(LANES) & 2 == 0, squares, 0.0))
        longest, square = max(longest, low, both - low), square + both
    return max(largest(tops) / codes.largest, codes.short * np.sqrt(longest) / _SHORT_LENGTH, 1e-20), square


@inline
def _put_words(codes: Codes, whole: Any, group: int, word: int, member: int) -> None:
    """Spread 16 codes, held in the low bytes of float64 lanes, over their four words."""
    four = local(np.int32, 4)
    store(four, 0, reinterpret(convert(reinterpret(whole, np.int64), np.int8), np.int32))
    _, n_words, together = codes.words.shape
    for step in range(min(4, n_words - word)):
        store(codes.words, (group * n_words + word + step) * together + member, item(four, step))


@kernel
def _encode(
    lens: Lens, rows: Rows, chosen: np.ndarray, start: int, stop: int, codes: Codes, values: np.ndarray
) -> None:
    is_query = len(codes.facts) > 0
    for position in range(start, stop):
        group, member = divmod(position, codes.words.shape[2])
        prefetch_row(rows, np.int64(chosen[min(position + 2, stop - 1)]))
        project(lens, rows, np.int64(chosen[position]), values, np.int64(0), np.int64(1))
        scale, true_square = _scale(codes, values)
        inverse, errors, squares = 1 / scale, splat(0.0, LANES), splat(0.0, LANES)
        for first in range(0, len(values), 4 * codes.segment):
            sums = splat(0.0, LANES)
            for at in range(first, min(first + 4 * codes.segment, len(values)), LANES):
                some = load(values, at, LANES) * inverse
                whole = (some + _ROUNDER) - _ROUNDER
                errors = multiply_add(some - whole, some - whole, errors)
                squares, sums = multiply_add(whole, whole, squares), sums + whole
                _put_words(
                    codes, whole + (_ROUNDER + (0 if is_query else codes.offset)), group, at >> 2, member
                )
            if is_query:
                both = -codes.offset * int(total(sums))
                low = -codes.offset * int(total(where(lane_numbers(LANES) & 2 == 0, sums, 0.0)))
                packed = low & 0xFFFF | (both - low) << 16
                codes.starts[group, first // (4 * codes.segment), member] = packed if codes.short else both
        error, square = (np.sqrt(total(errors)) + 1e-6) * scale, total(squares) * scale * scale
        if is_query:
            facts = codes.facts[position]
            facts[SCALE], facts[ERROR], facts[CODED_SQUARE], facts[TRUE_SQUARE] = (
                scale,
                error,
                square,
                true_square,
            )
        else:
            error, terms = max(error, _SHARE * np.sqrt(square)), codes.terms[group]
            terms[SCALE, member], terms[ERROR, member] = scale, error
            terms[BIAS, member] = error * error * (1 + codes.rounding) - square * (1 - codes.rounding)


def encode(
    lens: Lens, rows: Rows, chosen: np.ndarray, tile: str, together: int, is_query: bool, threads: int
) -> Codes:
    dot, groups, n_words = DOTS[tile], -(-len(chosen) // together), -(-rows.width // 4)
    segments = -(-n_words // dot.words)
    make: Any = np.zeros if is_query else aligned
    codes = Codes(
        words=make((groups, n_words, together), np.int32),
        terms=make((0 if is_query else groups, 3, together), np.float32),
        facts=np.empty((len(chosen) if is_query else 0, 4)),
        starts=np.zeros((groups if is_query else 0, segments, together), np.int32),
        segment=dot.words,
        largest=dot.largest,
        offset=dot.offset,
        short=int(dot.short),
        rounding=(16 + segments) * 2.0**-23,
    )
    padded = -(-rows.width // LANES) * LANES
    spans = slices(len(chosen), together * max(1, 2**19 // (padded * together)))
    run(lambda span: _encode(lens, rows, chosen, *span, codes, np.zeros(padded)), spans, threads)
    return codes


def typical_length(points: Codes) -> float:
    """Of a coded row, as the second bound sees it."""
    return float(np.median(points.terms[:16, ERROR])) / _SHARE


@inline
def set_terms(queries: Codes, query: int, length: float, typical: float, out: np.ndarray) -> None:
    """Write (a, b, c) for rows within `length` of a query."""
    facts = queries.facts[query]
    error = facts[ERROR]
    length += 1e-15 * (1 + np.sqrt(facts[TRUE_SQUARE]))
    if length > typical:
        lever, square = length + error / _SHARE, facts[TRUE_SQUARE]
    else:
        length += error
        lever, square = length, facts[CODED_SQUARE]
    lever += queries.rounding * np.sqrt(facts[CODED_SQUARE]) / _SHARE  # For the rounding of the dot product.
    least = square - length * length
    least -= queries.rounding * abs(least) + (2e-15 + queries.words.shape[1] * 1e-16) * square
    out[0], out[1], out[2] = 2 * facts[SCALE], min(2 * lever * (1 + queries.rounding), 1e20), least
