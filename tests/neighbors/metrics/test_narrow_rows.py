"""int8 and float16 rows give the answers of the same numbers in float64."""

import numpy as np
import pytest
from neighbors.helpers import ALGORITHMS, assert_same, fitted
from numpy.testing import assert_array_equal

import nearwood
from nearwood import NearestNeighbors


@pytest.mark.parametrize("width", [1, 16])  # Cells are read one by one, or by vectors.
@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_every_number_is_read_exactly(dtype, width):
    numbers = np.arange(2**16).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)
    numbers = numbers[np.isfinite(numbers)]
    X = np.zeros((len(numbers), width), dtype)
    X[:, -1] = numbers
    distances, rows = NearestNeighbors(metric="inner_product").fit(X).kneighbors(np.ones((1, width)), len(X))
    assert_array_equal(-distances[0], numbers[rows[0]].astype(float))


@pytest.mark.parametrize("algorithm", ["exhaustive", *ALGORITHMS])
@pytest.mark.parametrize("dtype", [np.int8, np.float16])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan", "inner_product", "nan_euclidean"])
def test_searches(metric, dtype, algorithm, rng):
    X = np.clip(rng.normal(size=(1200, 21)) * 60, -128, 127).astype(dtype)
    if (metric, dtype) == ("nan_euclidean", np.float16):
        X[rng.random(X.shape) < 0.1] = np.nan
    expected = fitted(X.astype(float), "exhaustive", metric=metric).kneighbors(X[:40])
    assert_same(fitted(X, algorithm, metric=metric).kneighbors(X[:40]), expected)


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
@pytest.mark.parametrize("parameters", [{"scale": "standard"}, {"metric": "canberra"}, {"metric": "gower"}])
def test_rows_keep_their_size_through_updates_and_files(parameters, dtype, rng, tmp_path):
    X = rng.integers(-128, 128, size=(90, 20)).astype(dtype)
    narrow, wide = (NearestNeighbors(**parameters).fit(rows) for rows in (X[:50], X[:50].astype(float)))
    for model in narrow, wide:
        model.partial_fit(X[50:].tolist()).remove([3])
    nearwood.save(narrow, tmp_path / "model")
    loaded = nearwood.load(tmp_path / "model")
    assert loaded._index.matrix.dtype == dtype
    assert_same(loaded.kneighbors(), wide.kneighbors())
