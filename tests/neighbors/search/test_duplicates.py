"""Equal rows are searched once, and rows that differ in a single cell are never taken for equal."""

import numpy as np
import pytest
from naive.neighbors import euclidean, full_sort
from neighbors.helpers import fitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearwood import NearestNeighbors
from nearwood._neighbors.search import duplicates


@pytest.fixture(params=["random", "all equal"])
def hashes(request, monkeypatch):
    """With equal hashes, only the comparison of the cells tells rows apart."""
    if request.param == "all equal":
        monkeypatch.setattr(duplicates, "_multipliers", lambda n_columns: np.zeros(n_columns + 1, np.uint64))


@pytest.mark.parametrize("width", [1, 3, 8, 13])
@pytest.mark.parametrize("form", [np.float64, np.float32, np.float16, np.uint8, np.int8, sparse.csr_array])
def test_rows_that_differ_in_one_cell_stay_apart(form, width, hashes, rng):
    distinct = np.vstack([np.zeros((1, width)), np.eye(width), 3 * np.eye(width)])
    X = distinct[rng.integers(len(distinct), size=1500)]
    model = NearestNeighbors().fit(form(X)) if form is sparse.csr_array else fitted(form(X), "kd_tree")
    distances, neighbors = model.kneighbors(form(distinct), 60)
    expected_distances, expected_neighbors = full_sort(euclidean(X, distinct), 60)
    assert_array_equal(neighbors, expected_neighbors)
    assert_allclose(distances, expected_distances)
