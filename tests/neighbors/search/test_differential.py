"""Random searches through the public interface, against distances from the textbook in extended precision."""

import numpy as np
import pytest
from naive.neighbors import full_sort, textbook_distances
from neighbors.helpers import assert_same, assert_within
from numpy.testing import assert_allclose
from scipy import sparse

from nearwood import NearestNeighbors

METRICS = [
    *({"metric": name} for name in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine")),
    *({"metric": name} for name in ("hamming", "nan_euclidean", "gower")),
    *({"metric": "minkowski", "p": p} for p in (1.5, 3, 8, 9, 50)),
]


def random_tables(rng, has_missing):
    """Rows of a random shape, dtype and size, and queries from among them to very far away."""
    n_rows, width = rng.choice([40, 700, 1500, 9000]), rng.choice([1, 2, 8, 17, 40])
    width = min(width, 8) if n_rows == 9000 else width
    dtype = rng.choice(["float64", "float64", "float32", "int64", "uint8", "bool"])
    X = rng.normal(size=(n_rows, width))
    if dtype.startswith("float"):
        most = 100 if dtype == "float64" else 12
        X = np.round(X) if rng.random() < 0.3 else X
        X = X * 10.0 ** rng.integers(-4, 5, size=rng.choice([1, width]))
        X = X + rng.choice([0, 0, 1e6])
        X[rng.random(n_rows) < rng.choice([0, 0.05])] *= 10.0 ** rng.integers(-most, most)
        X = X * 10.0 ** (rng.integers(-most, most) * rng.integers(2))
        X[rng.random(X.shape) < has_missing * 0.1] = np.nan
    else:
        X = rng.integers(rng.choice([2, 4, 256]), size=X.shape)
    X = (X * (rng.random(X.shape) < rng.choice([0.2, 1]))).astype(dtype)
    X = X[rng.integers(n_rows // 20, size=n_rows)] if rng.random() < 0.3 else X
    size = np.median(np.abs(np.nan_to_num(X.astype(float))).max(axis=1)) or 1.0
    far = size * 10.0 ** np.array([0, 2, 4, 5, 6, 9, 16, 30])[:, None]
    near = X[:4] + size * rng.normal(size=(4, width)) / 100
    return X, np.vstack([X[-3:], near, far * np.ones(width), far * rng.normal(size=(8, width))])


def check_random_search(metric, rng):
    has_missing = metric["metric"] in ("nan_euclidean", "gower")
    X, queries = random_tables(rng, has_missing)
    parameters = metric | {"categorical_features": None, "n_jobs": 3}
    ordered, rows = NearestNeighbors(**parameters).fit(X).kneighbors(queries, len(X))
    distances = np.take_along_axis(ordered, rows.argsort(), axis=1)
    with np.errstate(all="ignore"):
        expected = textbook_distances(X, queries, **metric)
    assert_allclose(distances, expected, rtol=1e-11, atol=1e-13 if metric["metric"] == "cosine" else 1e-300)

    searches = [(X, "auto"), (X, "brute"), (X, "kd_tree")]
    for stored, algorithm in searches if has_missing else [*searches, (sparse.csr_array(X), "auto")]:
        model = NearestNeighbors(algorithm=algorithm, **parameters).fit(stored)
        for k in 1, rng.integers(2, 40), rng.integers(1, min(len(X), 300)):
            assert_same(model.kneighbors(queries, k), full_sort(distances, k))
        for radii in 0.0, ordered[:, rng.integers(30)], np.nextafter(ordered[:, 4], 0), ordered[:, -1]:
            assert_within(model.radius_neighbors(queries, radii), distances, radii)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("metric", METRICS, ids=lambda metric: "-".join(map(str, metric.values())))
def test_searches_equal_the_textbook(metric, seed):
    check_random_search(metric, np.random.default_rng([seed, METRICS.index(metric)]))
