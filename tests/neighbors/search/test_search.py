"""Every algorithm equals a full sort by (distance, row), above all where a filter's bound is strained."""

import tracemalloc

import numpy as np
import pytest
from naive.neighbors import euclidean, full_sort
from neighbors.helpers import ALGORITHMS, TABLES, all_distances, assert_same, assert_within, fitted
from numpy.testing import assert_allclose, assert_array_equal

from nearwood import KNeighborsClassifier, NearestNeighbors
from nearwood._neighbors.metrics.transform import strided_sample
from nearwood._neighbors.results.topk import select_top_k
from nearwood._neighbors.search import engine, exhaustive, index


@pytest.mark.parametrize("width", [1, 3, 20, 150])
@pytest.mark.parametrize("table", TABLES)
def test_algorithms_equal_a_full_sort(table, width, rng):
    both = TABLES[table](rng.normal(size=(1220, width)), rng)
    X, queries = both[:1200], np.vstack([both[1195:], both[-3:] * 1e3, both[-3:] * 1e9, both[:1] * 0])
    distances = all_distances(X, queries)
    assert_allclose(distances[:8], euclidean(X, queries[:8]), rtol=1e-13, atol=1e-321)
    for algorithm in ALGORITHMS:
        model = fitted(X, algorithm)
        for k in 1, 11, 40, 41, 300:  # Up to 40, a table this short has a brute force of its own.
            assert_same(model.kneighbors(queries, k), full_sort(distances, k))
        radii = np.sort(distances)[:, 30]  # Some row lies exactly on each.
        assert_within(model.radius_neighbors(queries, radii), distances, radii)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("width", [1, 40, 128, 129])
def test_the_filter_hides_no_manhattan_neighbour(table, width, rng):
    X, queries = np.split(TABLES[table](rng.normal(size=(1230, width)), rng), [1200])
    queries = np.vstack([queries, queries[:3] * -1e3])
    distances = all_distances(X, queries, metric="manhattan")
    model, radii = fitted(X, "portable", metric="manhattan"), np.sort(distances)[:, 9]
    assert_same(model.kneighbors(queries, 7), full_sort(distances, 7))
    assert_within(model.radius_neighbors(queries, radii), distances, radii)


@pytest.mark.parametrize("table", ["normal", "one large column", "far clusters", "copies", "0.1 grid"])
@pytest.mark.parametrize("width", [2, 24])
def test_neither_threads_nor_batches_change_anything(table, width, rng, monkeypatch):
    both = TABLES[table](rng.normal(size=(21_100, width)), rng)
    X, queries = both[:20_000], both[20_000:]
    expected = full_sort(all_distances(X, queries[:12]), 6)
    monkeypatch.setattr(engine, "_MIN_THREAD_COST", 100)
    results = []
    for algorithm, threads in zip(["auto", *ALGORITHMS], [3, 2, 1, 4, 5, 6], strict=False):
        model = fitted(X, algorithm, n_neighbors=6, n_jobs=threads)
        results.append(model.kneighbors(queries if width == 2 or algorithm == "auto" else queries[:100]))
        assert_same([part[:12] for part in results[-1]], expected)
        assert_same([part[:100] for part in results[-1]], [part[:100] for part in results[0]])
        assert_same(model.set_params(n_jobs=4).kneighbors(queries[:1]), [part[:1] for part in expected])


def test_queries_come_in_blocks(rng, monkeypatch):
    X = rng.normal(size=(300, 4))
    model = NearestNeighbors(radius=0.8).fit(X)
    expected, graph = model.kneighbors(), model.radius_neighbors_graph(mode="distance")
    monkeypatch.setattr(index, "BLOCK_CELLS", 200)
    assert_same(model.kneighbors(), expected)
    assert_array_equal(model.kneighbors(return_distance=False), expected[1])
    assert (model.radius_neighbors_graph(mode="distance") != graph).nnz == 0


def test_long_searches_are_cut_into_short_tasks(rng, monkeypatch):
    X, queries = np.split(rng.normal(size=(5400, 4)), [5000])
    expected = full_sort(all_distances(X, queries), 5)
    monkeypatch.setattr(engine, "MAX_TASK_COST", 2e4)
    for algorithm in "exhaustive", *ALGORITHMS:
        assert_same(fitted(X, algorithm, n_jobs=2).kneighbors(queries), expected)


def test_memory_does_not_grow_with_the_queries(rng, monkeypatch):
    monkeypatch.setattr(index, "BLOCK_CELLS", 1 << 16)
    model = KNeighborsClassifier(20, algorithm="kd_tree").fit(rng.random((500, 2)), rng.random(500) < 0.5)
    queries = rng.random((100_000, 2))
    model.predict(queries[:5000])
    tracemalloc.start()
    model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6  # All their neighbours would take 32e6.


@pytest.mark.parametrize(
    ("real_width", "n_queries", "expected"),
    [(2, 1, set()), (2, 4000, {"_tree_search"}), (40, 4000, {"_packed_points"})],
)
def test_auto_goes_by_the_data_and_the_job(real_width, n_queries, expected, rng):
    X = rng.normal(size=(20_000, real_width)) @ rng.normal(size=(real_width, 40))
    model = NearestNeighbors().fit(X)
    model.kneighbors(X[:n_queries])
    assert {key[0] for key in model._index.searcher().built} & {"_tree_search", "_packed_points"} == expected


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
def test_every_algorithm_and_leaf_size_gives_the_same_answers(algorithm, metric, rng):
    X, queries = np.split(rng.integers(4, size=(264, 3)), [200])
    model = NearestNeighbors(algorithm=algorithm, leaf_size=3, metric=metric).fit(X)
    assert_same(model.kneighbors(queries), full_sort(all_distances(X, queries, metric=metric), 5))


def test_a_wrong_guess_of_the_limit_is_noticed(rng):
    X = rng.normal(size=(4000, 8)) + 50
    first_seen = strided_sample(len(X), 50)
    X[first_seen] = rng.normal(size=(50, 8))
    queries = np.zeros((1, 8))
    for algorithm in ALGORITHMS:
        assert_same(fitted(X, algorithm).kneighbors(queries, 50), full_sort(all_distances(X, queries), 50))


@pytest.mark.parametrize("width", [5, 16, 53])
@pytest.mark.parametrize(
    "settings",
    [{"metric": name} for name in ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "hamming")]
    + [{"scale": "standard"}],
    ids=str,
)
def test_batched_rows_get_the_bits_of_single_pairs(settings, width, rng, monkeypatch):
    # Squares of these two tables are beyond float64, and are refused.
    extremes = [] if settings == {"metric": "sqeuclidean"} else ["denormal", "huge"]
    for table in "float32", "bytes", "0.1 grid", "every size", *extremes:
        X, queries = np.split(TABLES[table](rng.normal(size=(533, width)), rng), [513])
        monkeypatch.setattr(exhaustive, "_MIN_BATCHED_PAIRS", np.inf)
        distances = all_distances(X, queries, **settings)
        monkeypatch.setattr(exhaustive, "_MIN_BATCHED_PAIRS", 0)
        model, radii = fitted(X, "exhaustive", **settings), np.sort(distances)[:, 200]
        assert_same(model.kneighbors(queries, 7), full_sort(distances, 7))
        assert_within(model.radius_neighbors(queries, radii), distances, radii)


@pytest.mark.parametrize("algorithm", ["auto", *ALGORITHMS])
@pytest.mark.parametrize("n_rows", [1000, 9000])
def test_queries_that_tie_with_most_rows(n_rows, algorithm, rng):
    sphere, corners = rng.normal(size=(n_rows, 24)), rng.choice([-1.0, 1.0], (n_rows, 24))
    queries = np.vstack([np.zeros((150, 24)), rng.normal(size=(10, 24))])
    for X in sphere / np.linalg.norm(sphere, axis=1, keepdims=True), corners:
        assert_same(fitted(X, algorithm).kneighbors(queries), full_sort(all_distances(X, queries), 5))


def test_radii_that_take_in_most_rows_among_small_ones(rng):
    X, queries = np.split(rng.normal(size=(9600, 6)), [9000])
    radii, model = np.where(np.arange(600) // 100 % 2, 4.0, 0.7), NearestNeighbors(n_jobs=3).fit(X)
    distances = all_distances(X, queries)
    for scale in 1, 2, 0.3:  # Each search goes by how much the one before it found.
        assert_within(
            model.radius_neighbors(queries[::3], radii[::3] * scale), distances[::3], radii[::3] * scale
        )


def test_columns_left_out_of_the_tree_still_count(rng):
    X = np.hstack([rng.normal(size=(6000, 2)) * 9000, rng.normal(size=(6000, 12))])
    X[:200, :2] = 0  # Here the small columns alone decide.
    model = fitted(X, "kd_tree")
    assert_same(model.kneighbors(X[190:210]), full_sort(all_distances(X, X[190:210]), 5))
    assert len(model._index.searcher()._tree_transform(1).columns) < 14


def test_140_000_columns(rng):
    X = np.sign(rng.normal(size=(1, 140_000))).astype(np.float32) * np.float32(
        rng.uniform(-1, 1, size=(20, 1))
    )
    expected = full_sort(all_distances(X, X[:3] * 1.01), 3)
    assert_allclose(expected[0], full_sort(euclidean(X, X[:3] * 1.01), 3)[0])
    for algorithm in ALGORITHMS:
        assert_same(fitted(X, algorithm).kneighbors(X[:3] * 1.01, 3), expected)


def test_gaps_beyond_float64_are_infinite_and_in_row_order():
    X = np.array([[-1e308], [-1.5e308], [1e308]])
    for algorithm in ALGORITHMS:
        assert_same(fitted(X, algorithm).kneighbors([[1e308]], 3), ([[0, np.inf, np.inf]], [[2, 0, 1]]))


def test_a_radius_may_hold_millions_of_pairs(rng):
    X = rng.normal(size=(9000, 2))
    graph = fitted(X, "kd_tree", n_jobs=1).radius_neighbors_graph(X[:256], np.inf, mode="distance")
    assert graph.nnz == 256 * 9000
    assert_array_equal(graph.indices[-9000:], full_sort(all_distances(X, X[255:256]), 9000)[1][0])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_leaving_one_out_among_copies(algorithm, rng, monkeypatch):
    monkeypatch.setattr(engine, "_MAX_TASK_RESULTS", 1000)  # Results come in many parts.
    X = rng.integers(3, size=(200, 2)).astype(float)
    distances = all_distances(X, X)
    np.fill_diagonal(distances, np.inf)
    model = fitted(X, algorithm)
    assert_same(model.kneighbors(None, 5), full_sort(distances, 5))
    assert_within(model.radius_neighbors(), distances, 1.0)


def test_results_of_partitions_merge(rng):
    X = rng.integers(4, size=(300, 3))
    parts = [NearestNeighbors().fit(X[start : start + 100]).kneighbors(X[:20]) for start in (200, 0, 100)]
    rows = np.hstack([part[1] + start for part, start in zip(parts, (200, 0, 100), strict=True)])
    merged = select_top_k(np.hstack([part[0] for part in parts]), rows, 5)
    assert_same(merged, NearestNeighbors().fit(X).kneighbors(X[:20]))


@pytest.mark.parametrize("algorithm", ["exhaustive", *ALGORITHMS])
class TestWhereMatrixProductsFail:
    def test_a_timestamp_column(self, algorithm):
        X = np.zeros((40, 16))
        X[:, 0] = 1.7e9 + 3 * np.arange(40)
        assert_same(fitted(X, algorithm).kneighbors([[1.7e9 + 8] + [0] * 15], 1), ([[1]], [[3]]))

    @pytest.mark.parametrize("repeats", [1, 1100])
    def test_float32_with_an_offset(self, algorithm, repeats):
        X, queries = np.full((4, 128), 5000, np.float32), np.full((repeats, 128), 5000, np.float32)
        X[:, 0] += [0, 3, 6, 9]
        queries[:, 0] += 8
        assert (fitted(X, algorithm).kneighbors(queries, 1)[1] == 3).all()

    @pytest.mark.parametrize("metric", ["euclidean", "cosine"])
    def test_a_training_row_is_at_exactly_zero(self, algorithm, metric, rng):
        X = rng.normal(100, size=(50, 40)).astype(np.float32)
        assert_same(fitted(X, algorithm, metric=metric).kneighbors(X, 1), (0, np.arange(50)[:, None]))

    @pytest.mark.parametrize(("p", "unit"), [(100, 1), (2, 1e200), (2, 1e-200)])
    def test_powers_out_of_range(self, algorithm, p, unit):
        X = np.array([[9000.0], [5000], [2000]]) * unit
        distances, rows = fitted(X, algorithm, p=p).kneighbors([[0]], 2)
        assert rows.tolist() == [[2, 1]]
        assert_allclose(distances[0], X[[2, 1], 0], rtol=1e-14)


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree"])
def test_a_high_power_of_a_far_query_stays_in_range(algorithm, rng):
    model = NearestNeighbors(p=8, algorithm=algorithm).fit(rng.random((50_000, 8)))
    query = np.full((1, 8), 99_999.0)
    distances, rows = model.kneighbors(query)
    assert_array_equal(model.radius_neighbors(query, distances[0, 4])[1][0], rows[0])
