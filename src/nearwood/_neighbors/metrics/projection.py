"""Rows in a few columns: their leading principal components, and the length of what is left.

For any matrix B that lengthens no vector, let R be the root of I - B'B. Then |x|² = |Bx|² + |Rx|², and

    |x - q|²  =  |Bx - Bq|² + |Rx - Rq|²  >=  |Bx - Bq|² + (|Rx| - |Rq|)²

So the distance between the projections (Bx, |Rx|) bounds the true one, however poorly B was learnt.

|Rx|² is found as |x|² - |Bx|², which could lose all its digits. So B is made to shrink every vector a little.
"""

import numpy as np

from ..._runtime import chunk_ranges, parallel_map, per_level_kernel
from ..._runtime.aligned import aligned_zeros
from ..._runtime.simd.vector import convert, int64, load, load_scalar, multiply_add, reduce_add, splat, store
from ..bits import ceil_div, round_up
from .row_matrix import LANES, RowMatrix, prefetch_cells, row_matrix
from .transform import CELLS_PER_TASK, FilterTransform, identity_transform, transform_row

WIDTH = 32  # Of a projection, and one vector.
N_DIRECTIONS = WIDTH - 1
_MIN_REST = 0.004  # The share of any squared length that B leaves to R.
_ROWS_AT_ONCE = 3  # Their sums fill the registers of AVX2.
_COLUMNS_PER_SUM = 64  # Adding up in two stages keeps the worst rounding small.
_FLOAT32_ROUNDING = 2.0**-24
_N_ITERATIONS = 2
_DEPENDENT = 1e-10  # A direction of which only this share is new is dropped.


@per_level_kernel
def _project(
    transform: FilterTransform,
    rows: RowMatrix,
    chosen: np.ndarray,
    basis: np.ndarray,
    points: np.ndarray,
    out: np.ndarray,
) -> None:
    """`points` is scratch space for the coordinates of `_ROWS_AT_ONCE` rows, with zeros after each."""
    stride = points.shape[1]
    for first in range(0, len(chosen), _ROWS_AT_ONCE):
        size = min(_ROWS_AT_ONCE, len(chosen) - first)
        for member in range(size):
            transform_row(transform, rows, int64(chosen[first + member]), points, member * stride, int64(1))
        totals_a = totals_b = totals_c = splat(np.float32(0), WIDTH)
        for start in range(0, rows.n_columns, _COLUMNS_PER_SUM):
            for later in range(first + size, min(first + 2 * size, len(chosen))):
                for lane in range(0, _COLUMNS_PER_SUM, LANES):
                    prefetch_cells(rows, int64(load_scalar(chosen, later)), start + lane)
            a = b = c = splat(np.float32(0), WIDTH)
            for column in range(start, min(start + _COLUMNS_PER_SUM, rows.n_columns)):
                weights = load(basis, column * WIDTH, WIDTH)
                a = multiply_add(weights, load_scalar(points, column), a)
                b = multiply_add(weights, load_scalar(points, stride + column), b)
                c = multiply_add(weights, load_scalar(points, 2 * stride + column), c)
            totals_a, totals_b, totals_c = totals_a + a, totals_b + b, totals_c + c
        for member in range(size):
            at = (first + member) * WIDTH
            store(out, at, totals_a if member == 0 else totals_b if member == 1 else totals_c)
            squares = splat(0.0, LANES)
            for column in range(0, stride, LANES):
                some = convert(load(points, member * stride + column, LANES), np.float64)
                squares = multiply_add(some, some, squares)
            components = convert(load(out, at, WIDTH), np.float64)
            rest = reduce_add(squares) - reduce_add(components * components)
            store(out, at + N_DIRECTIONS, np.sqrt(max(rest, 0.0)))


def as_basis(directions: np.ndarray) -> np.ndarray:
    """The matrix B, given by its rows, as `project` needs it."""
    basis = aligned_zeros((directions.shape[1], WIDTH), np.float32)
    basis[:, : len(directions)] = directions.T
    return basis


def project(
    transform: FilterTransform, rows: RowMatrix, chosen: np.ndarray, basis: np.ndarray, threads: int = 1
) -> np.ndarray:
    """The projections of the chosen rows' coordinates, as float32 (row, `WIDTH`)."""
    out = np.empty((len(chosen), WIDTH), np.float32)

    def fill(span: tuple[int, int]) -> None:
        points = aligned_zeros((_ROWS_AT_ONCE, round_up(rows.n_columns, LANES)), np.float32)
        _project(transform, rows, chosen[slice(*span)], basis, points, out[slice(*span)])

    parallel_map(fill, chunk_ranges(len(chosen), 4 * CELLS_PER_TASK // rows.n_columns), threads)
    return out


def projection_error(n_columns: int) -> float:
    """How far rounding can move a projection, as a share of the row's length."""
    n_roundings = _COLUMNS_PER_SUM + ceil_div(n_columns, _COLUMNS_PER_SUM) + 8  # In one component.
    in_components = n_roundings * _FLOAT32_ROUNDING * WIDTH**0.5
    # |Rx|² is then off by less than three times that share of |x|², and |Rx| is at least sqrt(_MIN_REST) |x|.
    return float(in_components * (1 + 3 / _MIN_REST**0.5))


def products(matrix: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """`directions @ matrix.T` for at most `N_DIRECTIONS`. NumPy would use threads despite `n_jobs`."""
    everyone = np.arange(len(matrix), dtype=np.int32)
    projected = project(
        identity_transform(matrix.shape[1]), row_matrix(matrix), everyone, as_basis(directions)
    )
    return projected[:, : len(directions)].T


def _orthonormal(directions: np.ndarray) -> np.ndarray:
    """By modified Gram-Schmidt. Those that depend on earlier ones become zero."""
    directions = np.array(directions, np.float64, order="C")
    least_squares = _DEPENDENT**2 * np.einsum("ij,ij->i", directions, directions)
    for number, direction in enumerate(directions):
        square = np.einsum("i,i", direction, direction)
        direction *= square**-0.5 if square > least_squares[number] else 0
        later = directions[number + 1 :]
        later -= np.einsum("ij,j->i", later, direction)[:, None] * direction
    return directions


def fit_basis(sample: np.ndarray) -> np.ndarray:
    """Nearly the leading principal directions of float32 rows of length 1 or 0, by subspace iteration."""
    by_column = np.ascontiguousarray(sample.T)
    directions = sample[:N_DIRECTIONS]
    for _ in range(_N_ITERATIONS):
        directions = _orthonormal(products(by_column, products(sample, directions)))
    # By Gershgorin's theorem they lengthen no vector's square by more than this, whatever their rounding.
    growth = np.abs(np.einsum("ik,jk->ij", directions, directions)).sum(axis=1).max()
    return as_basis(directions * np.sqrt((1 - 1.01 * _MIN_REST) / max(growth, 1)))
