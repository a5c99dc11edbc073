"""Preparing rows for `distance`, which under cosine needs the length of each."""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.simd.vector import load, reduce_add, splat, stack_array, store
from .distance import MIN_SAFE_SUM, RESCALE
from .metric import UNIT_SQUARES, Metric
from .row_matrix import LANES, RowMatrix, load_cell, load_cells, row_extent, row_matrix

_CELLS_PER_TASK = 1 << 20
_MAX_INVERSE_NORM = 1e300  # Larger ones are close to overflow, or past it.


def prepare_rows(metric: Metric, matrix: Any, threads: int = 1) -> RowMatrix:
    """A matrix as `distance` needs it."""
    rows = row_matrix(matrix)
    if metric.term != UNIT_SQUARES:
        return rows
    inverse_norms = np.empty(rows.n_rows)
    spans = chunk_ranges(rows.n_rows, _CELLS_PER_TASK * rows.n_rows // max(matrix.size, 1))
    parallel_map(lambda span: _inverse_norms(rows, *span, inverse_norms), spans, threads)
    if inverse_norms.max(initial=0) > _MAX_INVERSE_NORM:  # A longer row has the same direction.
        stretches = np.where(inverse_norms > _MAX_INVERSE_NORM, RESCALE, 1)
        row_lengths = np.diff(rows.indptr) if rows.is_sparse else rows.n_columns
        rows = rows.replace(float64=rows.float64 * np.repeat(stretches, row_lengths))
        _inverse_norms(rows, 0, rows.n_rows, inverse_norms)
    return rows.replace(inverse_norms=inverse_norms)


def prepare_queries(metric: Metric, matrix: Any) -> RowMatrix:
    """Queries are always float64. Sparse ones arrive that way."""
    return prepare_rows(metric, np.asarray(matrix, np.float64) if isinstance(matrix, np.ndarray) else matrix)


@inline_subkernel
def _sum_of_squares(rows: RowMatrix, row: int, rescale: float) -> float:
    """Added in the order of `sum_terms`, so that a sparse row gets the norm of its dense twin."""
    at, stop = row_extent(rows, row)
    lanes = splat(0.0, LANES)
    if rows.is_sparse:
        sums = stack_array(np.float64, LANES)
        store(sums, 0, lanes)
        while at < stop and rows.indices[at] < (rows.n_columns & -LANES):
            sums[rows.indices[at] % LANES] += (load_cell(rows, at) * rescale) ** 2
            at += 1
        lanes = load(sums, 0, LANES)
    else:
        while at + LANES <= stop:
            values = load_cells(rows, at) * rescale
            lanes = lanes + values * values
            at += LANES
    total = reduce_add(lanes)
    for rest in range(at, stop):
        total += (load_cell(rows, rest) * rescale) ** 2
    return total


@kernel
def _inverse_norms(rows: RowMatrix, start: int, stop: int, out: np.ndarray) -> None:
    for row in range(start, stop):
        for rescale in (1.0, 1 / RESCALE, RESCALE):
            total = _sum_of_squares(rows, row, rescale)
            if MIN_SAFE_SUM < total < np.inf:
                break
        out[row] = rescale / np.sqrt(total) if total else 0.0
