"""The coordinates that filters work in, and the lower bounds on distances that they compute there.

A lens centres the rows, scales them to a size near 1, cuts off huge values, and may leave out columns.
None of this lengthens a gap, so what is far away in the lens is far away.
"""

import math
from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import (
    absolute,
    convert,
    int64,
    load,
    load_scalar,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    store,
    where,
)
from .distance import (
    ABSOLUTE,
    CAPPED,
    DIFFERENT,
    KNOWN_SQUARES,
    LARGEST,
    POWER,
    SQUARES,
    UNIT_SQUARES,
    Metric,
    as_length,
)
from .row_matrix import LANES, Rows, cell, cells, prefetch_row

_HUGE = 1e15  # A hundred million squares of this still fit a float32.
MOST_WHOLE = 2**15 - 1
_SAMPLE_CELLS = 1 << 15
_HIGHEST_POWER = 8  # Beyond this float32 has too little range, and the largest gap is nearly the distance.
_MANTISSA = (1 << 23) - 1
_LARGEST_EXPONENT = 95.0  # Powers are cut off here, so that a sum over 2**31 columns still fits a float32.


class Lens(Struct):
    whole: bool  # Coordinates are cut to 16-bit integers. Only for sums of absolute gaps.
    bound: float  # No coordinate is larger.
    term: int
    p: float
    unit: float  # The length in the lens of a true length of 1.
    precision: float  # Of the floats that hold the coordinates.
    growth: float  # The factor by which a filter's arithmetic may overstate a length.
    columns: np.ndarray
    half_centres: np.ndarray  # Halves, so that subtracting cannot overflow.
    multipliers: np.ndarray
    caps: np.ndarray


def learn_lens(metric: Metric, matrix: np.ndarray, scales: np.ndarray, care: int = 1) -> Lens:
    """A float64 lens of all columns, from the medians of a sample whose size grows with `care`."""
    n_rows, width = matrix.shape
    chosen = spread_over(n_rows, min(max(care * _SAMPLE_CELLS // width, 33), care * 255, n_rows // 32 + 15))
    halves = matrix[chosen].astype(np.float64) * (scales[chosen, None] / 2 if len(scales) else 0.5)
    middle = np.maximum(np.count_nonzero(halves == halves, axis=0) - 1, 0) // 2
    half_centres = np.sort(halves, axis=0)[middle, np.arange(width)]
    half_centres[np.isnan(half_centres)] = 0
    term = SQUARES if metric.term == UNIT_SQUARES else metric.term
    term = LARGEST if term == POWER and metric.p > _HIGHEST_POWER else term
    unit = 1.0
    with np.errstate(all="ignore"):
        sizes = np.fmax.reduce(np.abs(halves - half_centres) * metric.factors, axis=1)
        sizes = np.sort(sizes[sizes > 0])
        if len(sizes) and term != CAPPED:
            unit = float(np.clip(0.5 / sizes[len(sizes) // 2], 1e-300, 1e270))
        multipliers = np.minimum(2 * unit * metric.factors, 1e300)
    lens = Lens(
        whole=False,
        bound=_HUGE,
        term=term,
        p=metric.p,
        unit=unit,
        precision=0.0,
        growth=0.0,
        columns=np.arange(width),
        half_centres=half_centres,
        multipliers=multipliers,
        caps=metric.caps,
    )
    return narrowed(lens, lens.columns, np.float64)


def narrowed(lens: Lens, columns: np.ndarray, dtype: type) -> Lens:
    """Some columns of a lens, for filters that compute in `dtype`."""
    if dtype is np.int16:  # A typical row's largest coordinate is 1. Make it fill most of what a sum allows.
        bound = float(MOST_WHOLE // (2 * len(columns)))
        lens, zoom = narrowed(lens, columns, np.float64), bound / 1.3
        return lens.replace(
            whole=True, bound=bound, unit=lens.unit * zoom, multipliers=lens.multipliers * zoom
        )
    precision = float(np.finfo(dtype).eps)
    fields = {
        name: getattr(lens, name)[columns] for name in ("columns", "half_centres", "multipliers", "caps")
    }
    growth = 1 + (len(lens.columns) + 32) * precision + 0.015 * (lens.term == POWER)
    return lens.replace(precision=precision, growth=float(growth), **fields)


def spread_over(total: int, count: int) -> np.ndarray:
    """Up to `count` of range(total), in an order of which every beginning is an even sample."""
    step = int(total * 0.6180339887) | 1
    while math.gcd(step, total) > 1:
        step += 2
    return (np.arange(min(count, total)) * step % total).astype(np.int32)


@inline_subkernel
def _coordinate(lens: Lens, value: Any, half_centre: Any, multiplier: Any) -> Any:
    return minimum(lens.bound, maximum(-lens.bound, (value - half_centre) * multiplier))  # NaN stays NaN.


@inline_subkernel
def project(lens: Lens, rows: Rows, row: int, out: np.ndarray, at: int, step: int) -> None:
    """Write a row's coordinates to the flat positions `at`, `at + step`, ... of `out`."""
    half = 0.5 * load_scalar(rows.scales, row) if len(rows.scales) else 0.5
    first, done = row * rows.width, 0
    if step == 1 and len(lens.columns) == rows.width:
        while done + LANES <= rows.width:
            centres, multipliers = load(lens.half_centres, done, LANES), load(lens.multipliers, done, LANES)
            store(out, at + done, _coordinate(lens, cells(rows, first + done) * half, centres, multipliers))
            done += LANES
    while done < len(lens.columns):
        value = cell(rows, first + load_scalar(lens.columns, done)) * half
        store(
            out,
            at + done * step,
            _coordinate(
                lens, value, load_scalar(lens.half_centres, done), load_scalar(lens.multipliers, done)
            ),
        )
        done += 1


@kernel
def _project_all(lens: Lens, rows: Rows, chosen: np.ndarray, out: np.ndarray) -> None:
    width, together = out.shape[1], out.shape[2]
    for at in range(len(chosen)):
        first = at * width if together == 1 else at // together * together * width + at % together
        if together > 1:  # Panels take their rows in a shuffled order.
            prefetch_row(rows, int64(chosen[min(at + 4, len(chosen) - 1)]))
        project(lens, rows, int64(chosen[at]), out, first, together)


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def projected(
    lens: Lens, rows: Rows, chosen: np.ndarray, together: int, threads: int, spare: int = 0
) -> np.ndarray:
    """Coordinates as (group, column, row of the group), then `spare` groups of zeros."""
    chosen = np.ascontiguousarray(chosen)  # A strided sample would be one more compilation.
    width, groups = len(lens.columns), -(-len(chosen) // together)
    dtype = np.int16 if lens.whole else np.float32 if lens.precision > 1e-10 else np.float64
    out = aligned((groups + spare, width, together), dtype)

    def fill(span: tuple[int, int]) -> None:
        _project_all(lens, rows, chosen[span[0] * together : span[1] * together], out[span[0] :])

    parallel_map(fill, chunk_ranges(groups, max(1, 2**18 // (rows.width * together))), threads)
    return out


@inline_subkernel
def _rough_power(gaps: Any, p: float) -> Any:
    """`gaps ** p` for gaps that are off by under 1.5%. A float's bits are its logarithm, less a parabola."""
    word = reinterpret(convert(gaps, np.float32), np.int32)
    part = convert(word & _MANTISSA, np.float32)
    logarithm = convert(word - (127 << 23), np.float32) + part * (2.0**23 - part) * (0.3466 / 2**23)
    logarithm = minimum(maximum(logarithm * p, -125.0 * 2**23), _LARGEST_EXPONENT * 2**23)
    word = convert(logarithm, np.int32) + (127 << 23)
    part = convert(word & _MANTISSA, np.float32)
    word -= convert(part * (2.0**23 - part) * (0.34 / 2**23), np.int32)
    return convert(reinterpret(word, np.float32), gaps)


@inline_subkernel
def add_gaps(term: int, sums: Any, gaps: Any, lens: Lens, column: int) -> Any:
    """Take one more column into a filter's sums."""
    if lens.whole:
        return sums + maximum(gaps, 0 - gaps)
    if term == SQUARES:
        return multiply_add(gaps, gaps, sums)
    gaps = absolute(gaps)
    if term == ABSOLUTE:
        return sums + gaps
    if term == LARGEST:
        return maximum(sums, gaps)
    if term == DIFFERENT:
        return sums + where(gaps > 0, convert(1.0, sums), 0.0)
    if term == POWER:
        return sums + _rough_power(gaps, lens.p)
    gaps = maximum(gaps, 0.0)  # A missing cell adds nothing.
    if term == KNOWN_SQUARES:
        return multiply_add(gaps, gaps, sums)
    return sums + minimum(gaps, load_scalar(lens.caps, column))


@subkernel
def allowances(lens: Lens, point: np.ndarray, at: int, step: int) -> tuple[float, float]:
    """The (stretch, slack) with which `reach` turns a distance from this query into a length in the lens.

    A row near the query is about as far from the centre, so the query's own size bounds the rounding of both.
    """
    squares = size = known = 0.0
    for column in range(len(lens.columns)):
        value = np.float64(load_scalar(point, at + column * step))
        if value == value:
            squares, size, known = squares + value * value, size + abs(value), known + 1
    if lens.term == DIFFERENT:
        return len(lens.columns) * lens.growth, 0.0
    stretch = lens.unit * lens.growth
    if lens.whole:  # Cutting off fractions widens each gap by less than 1.
        return stretch, len(lens.columns) + 1.0
    if lens.term == CAPPED:  # The mean is over no more columns than the query has.
        stretch *= max(known, 1.0)
    elif lens.term == KNOWN_SQUARES:
        stretch *= np.sqrt(max(known, 1.0) / len(lens.columns))
    return stretch, 3 * lens.precision * (np.sqrt(squares) if lens.term <= KNOWN_SQUARES else size) + 1e-15


@inline_subkernel
def reach(metric: Metric, limit: float, stretch: float, slack: float) -> float:
    return as_length(metric, limit) * stretch + slack


@inline_subkernel
def as_sum(lens: Lens, length: float) -> float:
    """The largest sum of `add_gaps` for gaps of this length."""
    if lens.whole:
        return min(length, MOST_WHOLE)
    if lens.term <= KNOWN_SQUARES:
        return length * length
    return max(length**lens.p, 1e-28) if lens.term == POWER else length
