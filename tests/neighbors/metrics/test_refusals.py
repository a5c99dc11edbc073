"""Input under which a metric would give wrong neighbours with no error."""

import numpy as np
import pytest
from neighbors.helpers import assert_same
from scipy import sparse

from nearwood import KNeighborsRegressor, NearestNeighbors

PARIS, VERSAILLES, ROME = [48.9, 2.35], [48.8, 2.13], [41.9, 12.5]


@pytest.mark.parametrize("place", [PARIS, [0.5, 120], [-2.0, 0.3]])
def test_haversine_refuses_degrees(place):
    model = NearestNeighbors(n_neighbors=1, metric="haversine")
    with pytest.raises(ValueError, match="numpy.radians"):
        model.fit([place, [0, 0]])
    with pytest.raises(ValueError, match="numpy.radians"):
        model.fit(np.radians([VERSAILLES, ROME])).kneighbors([place])


def test_haversine_takes_the_poles_in_float32():
    X = np.radians([[90, 360], [-90, -180]]).astype(np.float32)
    assert NearestNeighbors(metric="haversine").fit(X).kneighbors(X, 2)[0][0, 1] == pytest.approx(np.pi)


def test_a_stored_model_of_degrees_opens_and_refuses_queries():
    model = NearestNeighbors(n_neighbors=1, metric="haversine").fit(np.radians([VERSAILLES, ROME]))
    model._set_state(model._get_state() | {"rows": np.array([VERSAILLES, ROME])})
    with pytest.raises(ValueError, match="radians"):
        model.kneighbors([PARIS])


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize("method", ["kneighbors", "radius_neighbors"])
def test_a_metric_that_returns_nan_is_refused(method, layout):
    X = layout(np.arange(6.0)[:, None])
    model = NearestNeighbors(metric=lambda x, y: np.nan if y.sum() == 4 else 1.0).fit(X)
    with pytest.raises(ValueError, match="NaN as the distance to training row 4"):
        getattr(model, method)(X[:1])


def test_a_named_metric_that_returns_nan_is_refused():
    model = NearestNeighbors(metric="mahalanobis", metric_params={"VI": -np.eye(2)}).fit(np.eye(2))
    with pytest.raises(ValueError, match="gave NaN"):
        model.kneighbors(np.eye(2), 1)


@pytest.mark.parametrize("metric", ["braycurtis", "dice", "sokalsneath"])
def test_rows_of_zeros_are_each_others_neighbours(metric):
    X = np.array([[True, False], [False, False], [True, True]])
    assert_same(NearestNeighbors(metric=metric).fit(X).kneighbors(X[1:2], 1), ([[0]], [[1]]))


def test_negative_distances_cannot_be_inverted():
    X, y = [[1.0], [2], [3]], [10, 20, 30]
    model = KNeighborsRegressor(2, metric=lambda x, y: -x @ y).fit(X, y)
    assert model.predict([[1]]) == 25
    with pytest.raises(ValueError, match="negative distance"):
        model.set_params(weights="distance").predict([[1]])
    assert model.set_params(metric=lambda x, y: abs(x - y).sum() - 1e-16).fit(X, y).predict([[1]]) == 10


@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("parameters", "unit", "message"),
    [
        ({"metric": "sqeuclidean"}, 1e200, "too large for float64.*euclidean"),
        ({"metric": "sqeuclidean"}, 1e-200, "products could underflow"),
        ({"p": 0.0005}, 1, "too large for float64.*larger p"),
    ],
)
def test_distances_beyond_float64_do_not_tie(parameters, unit, message, layout, rng):
    X = layout(rng.normal(size=(30, 4)) * unit)
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**parameters).fit(X).kneighbors(X)


@pytest.mark.parametrize(
    ("cells", "scale"), [([1e200, 1e-200, 3, 1], None), ([9e-200, 0, 3e-200, 1e-200], "range")]
)
def test_extreme_cells_are_taken_where_the_order_is_right(cells, scale):
    X = np.array(cells)[:, None]
    model = NearestNeighbors(n_neighbors=3, metric="sqeuclidean", scale=scale).fit(X)
    assert model.kneighbors(X[1:2])[1].tolist() == [[1, 3, 2]]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
def test_squares_too_small_for_float64_keep_their_order(algorithm, layout, rng):
    X = rng.normal(size=(300, 3))
    X[:100] *= 10.0 ** rng.integers(-320, -150, size=(100, 1))
    queries = np.vstack([np.zeros(3), X[:9]])
    distances, rows = NearestNeighbors(n_neighbors=110).fit(X).kneighbors(queries[:1])
    model = NearestNeighbors(n_neighbors=110, metric="sqeuclidean", algorithm=algorithm)
    model.fit(layout(X[:200])).partial_fit(layout(X[200:]))
    squares, found = model.kneighbors(queries)
    assert found[0].tolist() == rows[0].tolist()
    assert found[1:, 0].tolist() == list(range(9))
    np.testing.assert_allclose(squares[0], distances[0] ** 2, rtol=1e-13, atol=1e-323)
    for radius in 0.0, 1e-312:
        within = model.radius_neighbors(queries[:1], radius)
        assert within[1][0].tolist() == rows[0, squares[0] <= radius].tolist()
