import numpy as np
import pandas as pd
import pytest
from naive.neighbors import full_sort
from neighbors.helpers import ALGORITHMS, all_distances, assert_same, assert_within, fitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from nearwood import KNeighborsClassifier, KNeighborsTransformer, NearestNeighbors

WEIGHTS = np.arange(37) % 4 / 2
METRICS = [
    *((name, {}) for name in ("euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "hamming")),
    *(("minkowski", {"p": p}) for p in (1.5, 3, 7.5, 20)),
    *(("minkowski", {"p": p, "w": WEIGHTS}) for p in (1, 2, 3, np.inf)),
    ("seuclidean", {"V": WEIGHTS + 1}),
]
each_metric = pytest.mark.parametrize(("metric", "params"), METRICS)


def assert_algorithms_agree(X, queries, distances, **parameters):
    for algorithm in ALGORITHMS:
        model, radii = fitted(X, algorithm, **parameters), np.sort(distances)[:, 9]
        for k in 1, 7:
            assert_same(model.kneighbors(queries, k), full_sort(distances, k))
        assert_within(model.radius_neighbors(queries, radii), distances, radii)


@each_metric
@pytest.mark.parametrize("kind", ["real", "whole", "offset", "tiny", "uneven"])
def test_compiled_metrics_equal_scipy_in_every_algorithm(metric, params, kind, rng):
    both = rng.integers(1, 4, size=(620, 37)) if kind == "whole" else rng.normal(size=(620, 37))
    tiny = 1e-135 if metric == "sqeuclidean" else 1e-170
    both = both * {"tiny": tiny, "uneven": np.exp(rng.normal(size=(620, 1)) * 4)}.get(kind, 1)
    X, queries = np.split(both + (kind == "offset") * 1e9, [600])
    parameters = {"metric": metric, "metric_params": params, "p": None}
    distances = all_distances(X, queries, **parameters)
    if kind != "tiny":
        assert_allclose(distances, cdist(queries, X, metric, **params), rtol=1e-12, atol=1e-14)
    assert_algorithms_agree(X, queries, distances, **parameters)


@each_metric
@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_sparse_rows_have_the_distances_of_dense_rows(metric, params, unit, rng):
    unit = unit**0.5 if metric == "sqeuclidean" else unit
    both = rng.choice([0, 0.1, 1, -2.3], p=[0.91, 0.03, 0.03, 0.03], size=(330, 37)) * unit
    X, queries = both[:300], both[290:]
    parameters = {"metric": metric, "metric_params": params, "p": None}
    distances = all_distances(X, queries, **parameters)
    model = NearestNeighbors(**parameters).fit(sparse.csr_array(X))
    for k in 3, 150:
        assert_same(model.kneighbors(sparse.coo_matrix(queries), k), full_sort(distances, k))
    radii = np.sort(distances)[:, 9]
    assert_within(model.radius_neighbors(queries, radii), distances, radii)
    assert_same(
        NearestNeighbors(**parameters).fit(X).kneighbors(sparse.csr_array(queries)), full_sort(distances, 5)
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_sparse_columns_from_rare_to_full(metric, rng):
    both = rng.normal(size=(9011, 60)) * (rng.random((9011, 60)) < 3 / np.arange(1, 61))
    X, queries = both[:9001], both[8996:]
    model = NearestNeighbors(metric=metric, n_jobs=3).fit(sparse.csr_array(X))
    assert_same(model.kneighbors(queries), full_sort(all_distances(X, queries, metric=metric), 5))


def test_unsorted_and_repeated_sparse_indices():
    X = sparse.csr_matrix(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    assert_same(NearestNeighbors().fit(X).kneighbors(X, 2), ([[0, 6], [0, 6]], [[0, 1], [1, 0]]))
    assert X.indices.tolist() == [2, 0, 2, 1]


def test_sparse_input_is_never_made_dense():
    X = sparse.csr_array(
        (np.arange(1.0, 40_001), np.arange(40_000) * 5, np.arange(40_001)), (40_000, 200_000)
    )
    assert NearestNeighbors(metric="manhattan").fit(X).kneighbors(X[[7]], 2)[0].tolist() == [[0, 9]]


def test_cosine_of_zero_rows_and_right_angles_is_one():
    X, queries = np.array([[0.0, 0], [0, 3], [5, 0], [-1, 0]]), np.array([[0.1, 0], [0, 0]])
    distances = all_distances(X, queries, metric="cosine")
    assert distances.tolist() == [[1, 1, 0, 2], [1, 1, 1, 1]]
    for algorithm in ALGORITHMS:
        assert_same(fitted(X, algorithm, metric="cosine").kneighbors(queries, 3), full_sort(distances, 3))


@pytest.mark.parametrize("width", [3, 21])
def test_nan_euclidean(width, rng):
    both = np.where(rng.random((520, width)) < 0.3, np.nan, rng.normal(size=(520, width)))
    both[-1] = np.nan
    distances = all_distances(both[:500], both[500:], metric="nan_euclidean")
    expected = pairwise_distances(both[500:], both[:500], "nan_euclidean")
    assert_allclose(distances, np.where(np.isnan(expected), np.inf, expected), atol=1e-7)
    assert_algorithms_agree(both[:500], both[500:], distances, metric="nan_euclidean")


def test_gower(rng):
    frame = pd.DataFrame(
        {
            "size": rng.normal(size=420) * 1000,
            "count": rng.integers(5, size=420).astype(float),
            "constant": np.ones(420),
            "colour": rng.choice(["red", "green", "blue", "grey"], 420),
        }
    ).mask(rng.random((420, 4)) < 0.2)
    frame.loc[415:, "colour"] = "never seen"
    X, queries = frame[:400], frame[400:]
    terms = []
    for name in frame:
        x, y = X[name].to_numpy()[None], queries[name].to_numpy()[:, None]
        gaps = x != y if name == "colour" else abs(x - y) / (X[name].max() - X[name].min() or 1)
        terms.append(np.where(pd.isna(x) | pd.isna(y), np.nan, gaps))
    known = np.isfinite(terms).sum(axis=0)
    distances = all_distances(X, queries, metric="gower")
    assert_allclose(distances, np.where(known, np.nansum(terms, axis=0) / np.maximum(known, 1), 1))
    assert_algorithms_agree(X, queries, distances, metric="gower")


@pytest.mark.parametrize(("seen", "new"), [(["a", "b"], "c"), ([1, 2], 3)])
@pytest.mark.parametrize("n_queries", [1, 10])
def test_under_gower_an_unseen_category_differs_and_a_missing_one_is_skipped(seen, new, n_queries):
    X = pd.DataFrame({"size": [0.0, 1.0], "kind": seen})
    for cell, expected in (new, [0.5, 1]), (None, [0, 1]):
        queries = pd.DataFrame({"size": 0.0, "kind": [cell] * n_queries})
        assert (
            all_distances(X, queries, metric="gower", categorical_features=["kind"])[0].tolist() == expected
        )


def test_gower_measures_dates():
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-05"])})
    assert_allclose(all_distances(frame, frame[:1], metric="gower"), [[0, 0.25, 1]])


def test_categories_can_be_named_and_hamming_reads_text():
    X = np.array([[1], [2], [10]])
    assert all_distances(X, [[1]], metric="gower", categorical_features=[0]).tolist() == [[0, 1, 1]]
    words = [["a", "x"], ["b", "x"], ["b", "y"]]
    assert all_distances(words, [["b", "new"]], metric="hamming").tolist() == [[1, 0.5, 0.5]]


def test_text_under_a_numeric_metric_points_to_gower():
    frame = pd.DataFrame({"size": [1, 2], "colour": ["red", "blue"], "grade": pd.Categorical([5, 9])})
    with pytest.raises(ValueError, match="'colour' holds text.*metric=\"gower\""):
        NearestNeighbors().fit(frame)
    assert all_distances(frame[["grade"]], frame[["grade"]]).tolist() == [[0, 4], [4, 0]]


def test_haversine(rng):
    X, queries = np.split(rng.uniform(-1, 1, size=(520, 2)) * [np.pi / 2, np.pi], [500])
    distances = all_distances(X, queries, metric="haversine")
    assert_allclose(distances, pairwise_distances(queries, X, "haversine"))
    assert_algorithms_agree(X, queries, distances, metric="haversine")


@pytest.mark.parametrize(
    ("metric", "params", "reference"),
    [
        ("canberra", {}, "canberra"),
        ("mahalanobis", {"VI": np.diag([1.0, 2, 3])}, "mahalanobis"),
        ("minkowski", {"p": 0.5}, "minkowski"),
        (lambda x, y: np.abs(x - y).sum(), {}, "cityblock"),
        (DistanceMetric.get_metric("chebyshev"), {}, "chebyshev"),
    ],
)
def test_other_metrics(metric, params, reference, rng):
    X, queries = rng.integers(1, 5, size=(60, 3)), rng.integers(1, 5, size=(9, 3))
    model = NearestNeighbors(metric=metric, metric_params=params, p=None).fit(X)
    distances = cdist(queries, X, reference, **params)
    assert_same(model.kneighbors(queries), full_sort(distances, 5))
    assert_within(model.radius_neighbors(queries), distances, 1.0)


@pytest.mark.parametrize("metric", ["jaccard", "rogerstanimoto"])
def test_boolean_metrics(metric, rng):
    X = rng.random((40, 9)) < 0.5
    X[:2] = False
    expected = full_sort(cdist(X, X, metric), 5)
    assert_same(NearestNeighbors(metric=metric).fit(X).kneighbors(X), expected)


def test_correlation(rng):
    X, queries = np.split(rng.normal(7, size=(520, 21)), [500])
    X[0] = 0.1
    distances = all_distances(X, queries, metric="correlation")
    assert_allclose(distances[:, 1:], cdist(queries, X[1:], "correlation"))
    assert (distances[:, 0] == 1).all()
    assert_algorithms_agree(X, queries, distances, metric="correlation")


@pytest.mark.parametrize("layout", ["matrix", "graph"])
def test_precomputed(layout, rng):
    X, queries, y = rng.normal(size=(80, 3)), rng.normal(size=(10, 3)), rng.integers(3, size=80)
    weight = rng.random(80) < 0.9
    transform = KNeighborsTransformer(n_neighbors=20).fit(X).transform
    transform = transform if layout == "graph" else lambda rows: all_distances(X, rows)
    model = KNeighborsClassifier(metric="precomputed").fit(transform(X), y, weight)
    plain = KNeighborsClassifier().fit(X, y, weight)
    assert_same(model.kneighbors(transform(queries)), plain.kneighbors(queries))
    assert_array_equal(model.predict(None), plain.predict(None))
    search = NearestNeighbors(metric="precomputed").fit(transform(X))
    assert_within(search.radius_neighbors(transform(queries), 0.7), all_distances(X, queries), 0.7)


@pytest.mark.parametrize("layout", ["bsr", "dia", "dok"])
def test_graph_formats_that_lose_or_invent_zeros_are_refused(layout):
    graph, model = sparse.csr_array(np.ones((6, 6))), NearestNeighbors(metric="precomputed")
    for method in model.fit, model.fit(graph).kneighbors:
        with pytest.raises(TypeError, match="as CSR"):
            method(graph.asformat(layout))


def test_a_graph_with_too_few_neighbours(rng):
    graph = KNeighborsTransformer(n_neighbors=2).fit_transform(rng.normal(size=(20, 2)))
    with pytest.raises(ValueError, match="only 3"):
        NearestNeighbors(metric="precomputed").fit(graph).kneighbors(graph)


@pytest.mark.parametrize(("scale", "scaler"), [("standard", StandardScaler), ("range", MinMaxScaler)])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine", "correlation", "canberra"])
def test_scale_equals_a_scaler(scale, scaler, metric, rng):
    both = rng.normal(3, size=(110, 4)) * [1, 1e4, 1e-3, 0] * (rng.random((110, 4)) < 0.8)
    X, queries = both[:100], both[100:] + 1
    move = scaler().fit(X).transform
    expected = np.sort(cdist(move(queries), move(X), metric))[:, :5]
    for rows in [X] if metric in ("cosine", "correlation", "canberra") else [X, sparse.csr_array(X)]:
        assert_allclose(
            NearestNeighbors(metric=metric, scale=scale).fit(rows).kneighbors(queries)[0], expected
        )


@pytest.mark.parametrize(
    ("dtype", "itemsize"), [(np.uint8, 1), (bool, 1), (np.int8, 1), (np.float16, 2), (np.int64, 4)]
)
def test_narrow_input_is_not_widened_to_float64(dtype, itemsize, rng):
    X = rng.integers(3, size=(90, 20)).astype(dtype)
    model = NearestNeighbors().fit(np.asfortranarray(X))
    assert model._index.matrix.itemsize == itemsize
    assert_same(model.kneighbors(X), full_sort(cdist(X.astype(float), X.astype(float)), 5))


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
def test_cosine_goes_by_the_direction_of_the_very_shortest_rows(algorithm, storage, rng):
    X = rng.integers(-3, 4, size=(300, 5)).astype(float)
    short = X * np.where(rng.random((300, 1)) < 0.5, 2.0**-1070, 1)
    model = NearestNeighbors(metric="cosine", algorithm=algorithm)
    expected = model.fit(X).kneighbors(X[:40])
    assert_same(model.fit(storage(short)).kneighbors(storage(short[:40])), expected)


def test_a_copy_does_not_take_the_place_of_an_earlier_row_at_a_right_angle():
    X = np.eye(41)[np.r_[np.arange(40), np.zeros(2000, int)]]
    model = KNeighborsClassifier(30, metric="cosine").fit(sparse.csr_array(X), np.zeros(len(X)))
    assert_array_equal(model.kneighbors(np.eye(41)[40:])[1], [np.arange(30)])


def test_canberra_takes_cells_whose_sum_overflows(rng):
    X = rng.uniform(-1, 1, (21, 3)) * np.finfo(float).max
    model = NearestNeighbors(metric="canberra").fit(X)
    assert_same(model.kneighbors(X), full_sort(cdist(X / 4, X / 4, "canberra"), 5))
