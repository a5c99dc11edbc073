"""A filter never rules out a row at exactly the limit, and does rule out rows that are clearly farther."""

import numpy as np
import pytest
from naive.neighbors import textbook_distances

from nearwood import NearestNeighbors
from nearwood._neighbors.metrics.lower_bounds import accumulate_bound, error_margins, max_bound_sum
from nearwood._neighbors.metrics.norms import prepare_rows
from nearwood._neighbors.metrics.transform import (
    fit_filter_transform,
    strided_sample,
    transform_rows,
    with_columns,
    with_precision,
)
from nearwood._runtime import kernel
from nearwood._runtime.simd.vector import convert, load, movemask, splat

ROWS = 16
FILTERS = [
    *(
        ({"metric": name}, np.float32)
        for name in ("sqeuclidean", "cosine", "hamming", "nan_euclidean", "gower")
    ),
    *(({"metric": "minkowski", "p": p}, np.float32) for p in (1, 1.5, 2, 8, 20)),
    ({"metric": "chebyshev"}, np.float32),
    ({"metric": "euclidean"}, np.float64),
    ({"metric": "manhattan"}, np.int16),
]
each_filter = pytest.mark.parametrize(("parameters", "dtype"), FILTERS, ids=str)


@kernel
def run_filter(transform, metric, points, queries, limits, passes):
    """`points` is (column, row), and `queries` its transpose. Each pair has a limit of its own."""
    for query in range(ROWS):
        sums = splat(convert(0.0, points), ROWS)
        for column in range(len(points)):
            differences = load(points, column * ROWS, ROWS) - points[column, query]
            sums = accumulate_bound(transform.term, sums, differences, transform, column)
        margins = error_margins(transform, queries, query * len(points))
        for row in range(ROWS):
            mask = movemask(sums <= max_bound_sum(transform, metric, limits[query, row], margins))
            passes[query, row] = (mask >> row) & 1


def passing(X, parameters, dtype, share, columns=None):
    """Which pairs of rows pass, if the limit is this share of their distance."""
    metric = NearestNeighbors(categorical_features=None, **parameters).fit(X)._index.space.metric
    rows = prepare_rows(metric, X)
    transform = with_precision(fit_filter_transform(metric, X, rows.inverse_norms, np.arange(len(X))), dtype)
    transform = transform if columns is None else with_columns(transform, columns)
    (points,) = transform_rows(transform, rows, np.arange(ROWS, dtype=np.int32), ROWS)
    with np.errstate(all="ignore"):
        limits = np.maximum(textbook_distances(X, X, **parameters), 0) * share
    passes = np.zeros((ROWS, ROWS), np.int64)
    run_filter(transform, metric, points, points.T.copy(), limits, passes)
    return passes


@each_filter
@pytest.mark.parametrize("n_columns", [2, 7, 100])
def test_a_row_at_the_limit_passes(n_columns, parameters, dtype, rng):
    X = rng.normal(size=(ROWS, n_columns))
    if parameters["metric"] in ("nan_euclidean", "gower"):
        X[rng.random(X.shape) < 0.2] = np.nan
    sizes = 10.0 ** rng.integers(-30, 30, size=(ROWS, 1))
    offset = 0 if parameters["metric"] == "cosine" else 1e12  # The formula itself would lose the angles.
    for cells in X, np.round(X), X + offset, X * 1e-120, X * 1e120, X * sizes:
        assert passing(cells, parameters, dtype, 1).all()


@each_filter
def test_a_row_well_beyond_the_limit_does_not(parameters, dtype, rng):
    passes = passing(rng.random((ROWS, 7)), parameters, dtype, 0.7)
    assert (passes == np.eye(ROWS)).all()


def test_leaving_columns_out_only_loosens_the_bound(rng):
    X = rng.normal(size=(ROWS, 9)) * np.where(np.arange(9) % 4, 1e-3, 1)
    arguments = X, {"metric": "euclidean"}, np.float32
    assert passing(*arguments, 1, columns=np.array([0, 4, 8])).all()
    assert passing(*arguments, 0.7, columns=np.array([0, 4, 8])).sum() == ROWS


@pytest.mark.parametrize("total", [1, 2, 10, 1024, 30_030])
def test_a_strided_sample_of_everything_is_a_permutation(total):
    assert sorted(strided_sample(total, total + 5)) == list(range(total))
