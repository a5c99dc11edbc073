import numpy as np
import pytest
from naive.neighbors import full_sort, textbook_distances
from neighbors.helpers import ALGORITHMS, all_distances, assert_same, assert_within, fitted
from numpy.testing import assert_array_equal
from scipy import sparse

from nearwood import KNeighborsClassifier, NearestNeighbors, RadiusNeighborsRegressor

METRIC = {"metric": "inner_product"}
SPOILERS = {
    "plain": lambda X, rng: X,
    "lengths": lambda X, rng: X * 10 ** rng.uniform(-1, 1, size=(len(X), 1)),
    "outliers": lambda X, rng: X * 10.0 ** rng.choice([0] * 97 + [-90, 17, 90], size=(len(X), 1)),
    "offset": lambda X, rng: X + 1e13,
    "columns": lambda X, rng: X * 10.0 ** rng.integers(-6, 6, size=X.shape[1]),
    "tiny": lambda X, rng: X * 1e-135,
    "huge": lambda X, rng: X * 1e130,
    "ties": lambda X, rng: np.round(X / 3),
    "negative": lambda X, rng: -np.abs(X) * (rng.random(X.shape) < 0.2),
}


@pytest.mark.parametrize("shape", [(700, 3), (700, 40), (8500, 19)])
@pytest.mark.parametrize("spoiler", SPOILERS)
def test_searches_equal_the_textbook(spoiler, shape, rng):
    X = SPOILERS[spoiler](rng.normal(size=shape), rng)
    sizes = 10.0 ** np.array([0, 0, 0, -3, 5, -30, -310, 100])[:, None]
    normal = rng.normal(size=(8, shape[1]))
    queries = np.vstack([X[:4], -X[:2], normal * sizes, np.zeros(shape[1]), normal[:3] * (normal[:3] > 1)])
    distances = all_distances(X, queries, **METRIC)
    rounding = 1e-14 * (np.abs(queries) @ np.abs(X).T) + 1e-320
    assert (np.abs(distances - textbook_distances(X, queries, "inner_product")) <= rounding).all()

    ordered = np.sort(distances)
    models = [fitted(X, algorithm, n_jobs=3, **METRIC) for algorithm in ["auto", *ALGORITHMS]]
    for model in [*models, NearestNeighbors(**METRIC).fit(sparse.csr_array(X))]:
        for k in 1, 12, 70:
            assert_same(model.kneighbors(queries, k), full_sort(distances, k))
        for radii in ordered[:, 9], np.nextafter(ordered[:, 4], -np.inf), -np.inf:
            assert_within(model.radius_neighbors(queries, radii), distances, radii)


def test_a_row_need_not_be_its_own_nearest():
    X = [[1.0, 0], [3, 0], [2, 1], [-1, 0]]
    distances, rows = NearestNeighbors(**METRIC).fit(X).kneighbors(n_neighbors=1)
    assert_same((distances[:, 0], rows[:, 0]), ([-3, -6, -6, 1], [1, 2, 1, 0]))
    assert_array_equal(RadiusNeighborsRegressor(-2, **METRIC).fit(X, [0, 1, 2, 3]).predict([[1, 0]]), [1.5])


@pytest.mark.parametrize(
    ("parameters", "size", "message"),
    [
        ({"weights": "distance"}, 1, "needs distances of zero or more"),
        ({"scale": "standard"}, 1, "Use scale=None"),
        ({}, 1e-200, "products could underflow"),
        ({}, 1e200, "products could overflow"),
    ],
)
def test_refusals(parameters, size, message, data):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**METRIC, **parameters).fit(data[0] * size, data[1])
