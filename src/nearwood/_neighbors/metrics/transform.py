"""The coordinates that filters work in.

A filter computes in float32 or in small integers, which have too few digits and too little range for raw
cells. So rows are first centred and scaled to a size near 1. Huge values are clipped, and columns may be left
out. None of this makes a difference larger, so what is far away after the transform is truly far away.
"""

import math
from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.aligned import aligned_zeros
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64, load, load_scalar, maximum, minimum, store
from ..bits import ceil_div
from .metric import CAPPED, LARGEST, POWER, SQUARES, UNIT_SQUARES, Metric
from .row_matrix import LANES, RowMatrix, load_cell, load_cells, prefetch_row, row_scale

MAX_INT16 = 2**15 - 1
PREFETCH_AHEAD = 8  # Rows, in a loop that reads them in a shuffled order.
CELLS_PER_TASK = 1 << 18
_MAX_COORDINATE = 1e15  # The squared differences of 80 million such columns still fit a float32.
_MAX_POWER = 8  # Beyond this float32 has too little range, and the largest difference is nearly the distance.
_ROUGH_POWER_ERROR = 0.015  # Of `lower_bounds._rough_power`.
_INT16_HEADROOM = 1.3  # Coordinates up to this many times a typical row's largest are not clipped.
# The centre is a median of this many rows. More would cost a small search more than they could save it.
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _SAMPLE_CELLS = 33, 255, 1 << 15
_FLOAT64_EPSILON = 2.0**-52
_GOLDEN_SECTION = 0.6180339887


class FilterTransform(Struct):
    """Coordinate i of a row is `(row[columns[i]] / 2 - half_centres[i]) * multipliers[i]`, clipped."""

    is_int16: bool  # Coordinates are cut to whole numbers. Only for the term ABSOLUTE.
    columns: np.ndarray
    half_centres: np.ndarray  # Halves, so that subtracting cannot overflow.
    multipliers: np.ndarray
    max_coordinate: float
    term: int  # The term that the filter sums, which is never more than the metric's own.
    p: float
    caps: np.ndarray
    unit: float  # What a true length of 1 becomes.
    epsilon: float  # Of the floats that hold the coordinates.
    error_factor: float  # The filter's arithmetic overstates a length by less than this factor.


def fit_filter_transform(
    metric: Metric, matrix: np.ndarray, inverse_norms: np.ndarray, members: np.ndarray, sample_factor: int = 1
) -> FilterTransform:
    """A float64 transform of all columns, from the medians of a sample of the rows in `members`."""
    n_rows, n_columns = len(members), matrix.shape[1]
    wanted = max(sample_factor * _SAMPLE_CELLS // n_columns, _MIN_SAMPLE_ROWS)
    affordable = n_rows // 32 + 15  # A small share of the work of transforming all rows.
    sample = members[strided_sample(n_rows, min(wanted, sample_factor * _MAX_SAMPLE_ROWS, affordable))]
    halves = matrix[sample].astype(np.float64) * (
        inverse_norms[sample, None] / 2 if len(inverse_norms) else 0.5
    )

    n_known = np.count_nonzero(halves == halves, axis=0)
    middle = np.maximum(n_known - 1, 0) // 2
    half_centres = np.sort(halves, axis=0)[middle, np.arange(n_columns)]
    half_centres[np.isnan(half_centres)] = 0

    term = SQUARES if metric.term == UNIT_SQUARES else metric.term
    if term == POWER and metric.p > _MAX_POWER:
        term = LARGEST
    unit = 1.0
    with np.errstate(all="ignore"):
        half_sizes = np.fmax.reduce(np.abs(halves - half_centres) * metric.factors, axis=1)
        half_sizes = np.sort(half_sizes[half_sizes > 0])
        if len(half_sizes) and term != CAPPED:  # Give the median row a largest coordinate of 1.
            unit = float(np.clip(0.5 / half_sizes[len(half_sizes) // 2], 1e-300, 1e270))
        multipliers = np.minimum(2 * unit * metric.factors, 1e300)
    return FilterTransform(
        is_int16=False,
        columns=np.arange(n_columns),
        half_centres=half_centres,
        multipliers=multipliers,
        max_coordinate=_MAX_COORDINATE,
        term=term,
        p=metric.p,
        caps=metric.caps,
        unit=unit,
        **_rounding(np.float64, n_columns, term),
    )


def identity_transform(n_columns: int) -> FilterTransform:
    """The float32 transform that only clips, for cells that are coordinates already."""
    return FilterTransform(
        is_int16=False,
        columns=np.arange(n_columns),
        half_centres=np.zeros(n_columns),
        multipliers=np.full(n_columns, 2.0),
        max_coordinate=_MAX_COORDINATE,
        term=SQUARES,
        p=2.0,
        caps=np.full(n_columns, np.inf),
        unit=1.0,
        **_rounding(np.float32, n_columns, SQUARES),
    )


def _rounding(dtype: type, n_columns: int, term: int) -> dict[str, float]:
    """Each column's addition rounds once, and 32 more roundings cover the few steps before and after."""
    epsilon = float(np.finfo(dtype).eps)
    error_factor = 1 + (n_columns + 32) * epsilon + (_ROUGH_POWER_ERROR if term == POWER else 0)
    return {"epsilon": epsilon, "error_factor": error_factor}


def with_precision(transform: FilterTransform, dtype: type) -> FilterTransform:
    """A float64 transform, adapted to filters that compute in `dtype`."""
    n_columns = len(transform.columns)
    if dtype is not np.int16:
        return transform.replace(**_rounding(dtype, n_columns, transform.term))
    max_coordinate = float(MAX_INT16 // (2 * n_columns))  # No sum of differences can then overflow.
    zoom = max_coordinate / _INT16_HEADROOM
    return transform.replace(
        is_int16=True,
        max_coordinate=max_coordinate,
        unit=transform.unit * zoom,
        multipliers=transform.multipliers * zoom,
    )


def coordinate_type(transform: FilterTransform) -> type:
    if transform.is_int16:
        return np.int16
    return np.float32 if transform.epsilon > _FLOAT64_EPSILON else np.float64


def with_columns(transform: FilterTransform, columns: np.ndarray) -> FilterTransform:
    per_column = ("columns", "half_centres", "multipliers", "caps")
    return transform.replace(**{name: getattr(transform, name)[columns] for name in per_column})


def strided_sample(total: int, count: int, skip: int = 0) -> np.ndarray:
    """Up to `count` of range(total), in an order of which every beginning is an even sample.

    Steps of the golden section spread most evenly: for a total of 10 they give 0, 7, 4, 1, 8, 5, 2, ...
    The first `skip` are left out.
    """
    step = int(total * _GOLDEN_SECTION) | 1
    while math.gcd(step, total) > 1:
        step += 2
    return (np.arange(skip, min(count, total)) * step % total).astype(np.int32)


@inline_subkernel
def _coordinate(transform: FilterTransform, half_cell: Any, half_centre: Any, multiplier: Any) -> Any:
    limit = transform.max_coordinate
    return minimum(limit, maximum(-limit, (half_cell - half_centre) * multiplier))  # NaN stays NaN.


@inline_subkernel
def transform_row(
    transform: FilterTransform, rows: RowMatrix, row: int, out: np.ndarray, at: int, step: int
) -> None:
    """Write a row's coordinates to the flat positions `at`, `at + step`, ... of `out`."""
    half = 0.5 * row_scale(rows, row)
    start = row * rows.n_columns
    done = 0
    if step == 1 and len(transform.columns) == rows.n_columns:
        while done + LANES <= rows.n_columns:
            half_cells = load_cells(rows, start + done) * half
            half_centres = load(transform.half_centres, done, LANES)
            multipliers = load(transform.multipliers, done, LANES)
            store(out, at + done, _coordinate(transform, half_cells, half_centres, multipliers))
            done += LANES
    while done < len(transform.columns):
        half_cell = load_cell(rows, start + load_scalar(transform.columns, done)) * half
        half_centre = load_scalar(transform.half_centres, done)
        multiplier = load_scalar(transform.multipliers, done)
        store(out, at + done * step, _coordinate(transform, half_cell, half_centre, multiplier))
        done += 1


@kernel
def transform_groups(
    transform: FilterTransform, rows: RowMatrix, chosen: np.ndarray, out: np.ndarray
) -> None:
    """Write the coordinates of the chosen rows to `out`, which is (group, column, row of the group)."""
    _, n_columns, group_size = out.shape
    for position in range(len(chosen)):
        at = position * n_columns
        if group_size > 1:
            at = position // group_size * group_size * n_columns + position % group_size
        prefetch_row(rows, int64(load_scalar(chosen, min(position + PREFETCH_AHEAD, len(chosen) - 1))))
        transform_row(transform, rows, int64(chosen[position]), out, at, group_size)


def transform_rows(
    transform: FilterTransform,
    rows: RowMatrix,
    chosen: np.ndarray,
    group_size: int = 1,
    threads: int = 1,
    padding: int = 0,
) -> np.ndarray:
    """The coordinates of the chosen rows as (group, column, row of the group), then `padding` zero groups."""
    chosen = np.ascontiguousarray(chosen)  # A strided sample would be one more compilation.
    n_groups = ceil_div(len(chosen), group_size)
    out = aligned_zeros((n_groups + padding, len(transform.columns), group_size), coordinate_type(transform))

    def fill(groups: tuple[int, int]) -> None:
        start, stop = groups
        transform_groups(transform, rows, chosen[start * group_size : stop * group_size], out[start:])

    parallel_map(fill, chunk_ranges(n_groups, CELLS_PER_TASK // (rows.n_columns * group_size)), threads)
    return out
