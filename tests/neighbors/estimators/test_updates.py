"""After any `partial_fit` and `remove`, a model answers as a fresh fit on the rows that it has."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import skops.io
from naive.neighbors import full_sort, textbook_distances
from neighbors.helpers import assert_same
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import nearwood
from nearwood import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors, RadiusNeighborsClassifier
from nearwood._neighbors.search import index


@pytest.fixture(autouse=True)
def _small_segments(monkeypatch):
    monkeypatch.setattr(index, "_TINY_ROWS", 4)


def random_updates(model, n_rows, add, rng):
    """Add all rows in batches, and remove some in between. Yield the numbers of those that remain."""
    remaining, start = np.arange(0), 0
    for stop in [n_rows // 2, *np.unique(rng.integers(n_rows // 2 + 1, n_rows, size=7)), n_rows]:
        add(slice(start, stop))
        remaining, start = np.append(remaining, np.arange(start, stop)), stop
        is_gone = rng.random(len(remaining)) < rng.choice([0, 0.02, 0.3])
        model.remove(remaining[is_gone])
        remaining = remaining[~is_gone]
        yield remaining


def copies(model, folder):
    nearwood.save(model, folder / "model")
    stored = skops.io.dumps(model)
    yield skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))
    yield pickle.loads(pickle.dumps(model))
    yield from (nearwood.load(folder / "model", mmap=mmap) for mmap in (False, True))


@pytest.mark.parametrize(
    ("metric", "algorithm"),
    [
        *(("euclidean", algorithm) for algorithm in ("auto", "brute", "kd_tree", "sparse")),
        *(("inner_product", algorithm) for algorithm in ("brute", "sparse")),
        ("cosine", "auto"),
        ("canberra", "auto"),
    ],
)
def test_searches(metric, algorithm, rng, tmp_path):
    X, queries = np.round(rng.normal(size=(1500, 4)), 1), rng.normal(size=(12, 4))
    rows = sparse.csr_array(X) if algorithm == "sparse" else X
    model = NearestNeighbors(metric=metric, algorithm=algorithm.replace("sparse", "auto"))
    n_segments = 0
    for remaining in random_updates(model, len(X), lambda batch: model.partial_fit(rows[batch]), rng):
        n_segments = max(n_segments, len(model._index.segments))
        fresh = clone(model).fit(X[remaining])
        assert_array_equal(model.row_numbers_, remaining)
        distances, found = fresh.kneighbors(queries, 30)
        assert_same(model.kneighbors(queries, 30), (distances, remaining[found]))
        graph = model.radius_neighbors_graph(queries, distances[:, -1], mode="distance")
        expected = fresh.radius_neighbors_graph(queries, distances[:, -1], mode="distance")
        assert_same((graph.data, graph.indices), (expected.data, remaining[expected.indices]))
        mask = rng.random(model.n_samples_fit_) < 0.1
        marked = remaining[mask[remaining]]
        distances, found = clone(model).fit(X[marked]).kneighbors(queries)
        assert_same(model.kneighbors(queries, where=mask), (distances, marked[found]))
    assert n_segments > 2

    if metric != "canberra":
        textbook, _ = full_sort(textbook_distances(X[remaining], queries, metric), 5)
        assert_allclose(model.kneighbors(queries)[0], textbook, atol=1e-13)
    distances, found = fresh.kneighbors()
    for each in model, *copies(model, tmp_path):
        assert_same(each.kneighbors(), (distances, remaining[found]))
        assert each.partial_fit(queries[:1] * 9).kneighbors(queries[:1] * 9)[1][0, 0] == len(X)
    graph = model.remove([len(X)]).kneighbors_graph()
    assert (graph[remaining][:, remaining] != fresh.kneighbors_graph()).nnz == 0


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        KNeighborsClassifier(weights="distance"),
        KNeighborsClassifier(class_weight="balanced"),
        KNeighborsClassifier(class_weight={"c1": 0, "c2": 3}),
        RadiusNeighborsClassifier(0.1, outlier_label="most_frequent"),
        KNeighborsRegressor(),
    ],
)
def test_predictions(model, is_weighted, rng, tmp_path):
    model, X, queries = clone(model), rng.random((300, 3)), rng.random((40, 3))
    y = np.array([f"c{label}" for label in rng.geometric(0.3, 300)])  # Rare classes come and go.
    y = rng.random((300, 2)) if isinstance(model, KNeighborsRegressor) else y
    weights = rng.integers(4, size=300) * np.linspace(0.1, 90, 300)

    def given(rows):
        return {"X": X[rows], "y": y[rows], "sample_weight": weights[rows] if is_weighted else None}

    def assert_like(model, fresh):
        assert_array_equal(model.predict(queries), fresh.predict(queries))
        assert_array_equal(model.predict(None), fresh.predict(None))
        if hasattr(fresh, "classes_"):
            assert_array_equal(model.classes_, fresh.classes_)
            assert_array_equal(model.predict_proba(queries), fresh.predict_proba(queries))

    for remaining in random_updates(model, 300, lambda batch: model.partial_fit(**given(batch)), rng):
        assert_like(model, clone(model).fit(**given(remaining)))
    fresh = clone(model).fit(**given(np.append(remaining[9:], np.arange(20))))
    for each in copies(model, tmp_path):
        assert_like(each.remove(remaining[:9]).partial_fit(**given(slice(20))), fresh)


@pytest.mark.parametrize("metric", ["gower", "hamming"])
def test_categories_come_and_go(metric, rng):
    words = np.array([f"w{code}" if code > 1 else None for code in rng.geometric(0.05, 200)])
    table = pd.DataFrame({"word": words, "flag": rng.random(200) < 0.5, "kind": rng.choice(["a", "b"], 200)})
    model = NearestNeighbors(metric=metric)
    for remaining in random_updates(model, 200, lambda batch: model.partial_fit(table[batch]), rng):
        fresh = clone(model).fit(table.iloc[remaining])
        assert set(model.schema_.columns[0].categories) == set(fresh.schema_.columns[0].categories)
        distances, found = fresh.kneighbors(table)
        assert_same(model.kneighbors(table), (distances, remaining[found]))
    row = {"kind": "new", "flag": True, "word": "newer"}
    assert_same(model.partial_fit(row).kneighbors(row, 1), ([[0]], [[200]]))


def test_declared_classes_and_several_outputs(data):
    X, y, queries = data
    model = KNeighborsClassifier().partial_fit(X, y + 1, classes=[0, 1, 2, 3, 9])
    assert_array_equal(model.classes_, [0, 1, 2, 3, 9])
    assert_array_equal(model.predict(queries), KNeighborsClassifier().fit(X, y + 1).predict(queries))
    both = np.column_stack([y, 9 - np.arange(150) // 40])
    model = KNeighborsClassifier().fit(X[:50], both[:50]).partial_fit(X[50:], both[50:])
    assert_array_equal(model.predict(queries), KNeighborsClassifier().fit(X, both).predict(queries))


def test_the_scaling_and_a_chosen_k_stay(data):
    X, y, queries = data
    model = KNeighborsClassifier("auto", scale="range").fit(X, y)
    k, ranges = model.n_neighbors_, np.ptp(X, axis=0)
    model.partial_fit(X * [9, 1, 1], y)
    expected = NearestNeighbors(n_neighbors=k).fit(np.vstack([X, X * [9, 1, 1]]) / ranges)
    assert_allclose(model.kneighbors(queries)[0], expected.kneighbors(queries / ranges)[0])


def test_added_rows_may_differ_in_type_and_storage(rng):
    X = rng.integers(100, size=(60, 3))
    parts = [X.astype(np.uint8), -X.astype(np.int8), sparse.csr_array(X / 4), X / 3]
    expected = NearestNeighbors().fit(np.vstack([X, -X, X / 4, X / 3])).kneighbors(X)
    for first in parts[0], sparse.csr_array(X):
        model = NearestNeighbors().fit(first)
        for part in parts[1:]:
            model.partial_fit(part)
        assert_same(model.kneighbors(X), expected)


def test_nothing_of_a_removed_row_is_saved(data, tmp_path):
    table = {"x": data[0][:, 0], "name": ["Ada", "Bo"] * 75}
    secret = {"x": [0.123456789], "name": ["Zelda"]}
    for model, label in (KNeighborsClassifier(), "Quentin"), (KNeighborsRegressor(), 0.987654321):
        y = data[1].astype(str).astype(object) if label == "Quentin" else data[1]
        model.set_params(metric="gower").fit(table, y).partial_fit(secret, [label], sample_weight=[0.7654321])
        traces = [b"Zelda", *(np.float64(number).tobytes() for number in (0.123456789, 0.7654321))]
        traces.append(label.encode() if label == "Quentin" else np.float64(label).tobytes())
        for is_there in True, False:
            nearwood.save(model, tmp_path / "model")
            for stored in (tmp_path / "model").read_bytes(), pickle.dumps(model):
                assert [trace in stored for trace in traces] == [is_there] * 4
            model.remove(np.arange(151) == 150)


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda model, X, y: model.remove([3, 7]), "Row 7 has been removed already"),
        (lambda model, X, y: model.remove([150]), "numbered from 0 to 149"),
        (lambda model, X, y: model.remove(np.ones(150, bool)), "no row to find"),
        (lambda model, X, y: model.partial_fit(X[:, :2], y + 5), "expecting 3 features"),
        (lambda model, X, y: model.partial_fit(X * np.nan, y + 5), "contains NaN"),
        (lambda model, X, y: model.partial_fit(X, y[1:]), "inconsistent numbers"),
        (lambda model, X, y: model.partial_fit(X, np.c_[y, y]), "2 outputs"),
        (lambda model, X, y: clone(model).remove([0]), "not fitted"),
        (lambda model, X, y: NearestNeighbors(metric="precomputed").fit(X @ X.T).remove(0), "Fit again"),
    ],
)
def test_a_refused_update_changes_nothing(update, message, data):
    model = KNeighborsClassifier().fit(*data[:2]).remove(7)
    before = dict(vars(model))
    with pytest.raises(ValueError, match=message):
        update(model, *data[:2])
    assert all(value is before[name] for name, value in vars(model).items())


def test_segments_stay_few_and_a_long_search_of_a_tree_merges_them(rng):
    X, model = rng.random((3100, 2)), NearestNeighbors()
    for start in range(0, len(X), 100):
        model.partial_fit(X[start : start + 100])
    assert [segment.n_present for segment in model._index.segments] == [1600, 800, 400, 200, 100]
    assert_same(model.kneighbors(), NearestNeighbors().fit(X).kneighbors())
    assert len(model._index.segments) == 1


def test_threads_see_whole_updates_and_lose_none():
    """Each batch is five rows at one place, with a new label that sorts before all others."""
    model = KNeighborsClassifier().fit(np.zeros((5, 1)), [0] * 5)

    def add(places):
        for place in places:
            model.partial_fit(np.full((5, 1), place), [-place] * 5)

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(add, range(first, 61, 2)) for first in (1, 2)]
        while not all(writer.done() for writer in writers):
            assert_array_equal(model.predict_proba([[99], [0]]).max(axis=1), [1, 1])
            assert model.predict([[0]]) == 0
            clone(model)._set_state(model._get_state())
        for writer in writers:
            writer.result()
    assert_array_equal(model.predict(np.arange(61)[:, None]), -np.arange(61))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_can_update_though_forked_during_an_update(data):
    model = NearestNeighbors().fit(data[0])
    has_begun, may_end = threading.Event(), threading.Event()

    class SlowRows:
        def __array__(self, *_, **__):
            has_begun.set()
            may_end.wait()
            return data[2]

    writer = threading.Thread(target=model.partial_fit, args=[SlowRows()])
    writer.start()
    has_begun.wait()
    child = multiprocessing.get_context("fork").Process(target=model.remove, args=[[0]], daemon=True)
    child.start()
    may_end.set()
    writer.join()
    child.join(120)
    assert child.exitcode == 0


def test_a_whole_batch_may_have_weight_zero():
    model = KNeighborsRegressor(1, metric="gower").fit({"size": [1, 9], "city": ["Oslo", "Lima"]}, [1, 2])
    model.partial_fit({"size": [2], "city": ["Rome"]}, [3], sample_weight=[0])
    assert model.n_samples_fit_ == 3
    assert model.predict({"size": 2, "city": "Rome"}) == [1]
    assert "Rome" not in model.schema_.columns[1].categories


@pytest.mark.parametrize("scale", [None, "standard"])
@pytest.mark.parametrize("first", [4, np.nan])
def test_gower_learns_the_range_of_a_column_once_it_varies(first, scale):
    X = pd.DataFrame({"size": [first, first, 4, 1, 9, 900], "city": ["Oslo", "Lima"] * 3})
    y, weights = np.arange(6), np.array([1, 1, 1, 1, 1, 0])
    model = KNeighborsRegressor(3, metric="gower", scale=scale)
    fresh = clone(model).fit(X, y, weights)
    for batch in slice(2), slice(2, 3), slice(3, 6):
        model.partial_fit(X[batch], y[batch], weights[batch])
    assert_same(model.kneighbors(X), fresh.kneighbors(X))
    model.partial_fit(X[5:], y[5:])  # From now on the range stays.
    assert_same(model.kneighbors(X[:5], where=range(5)), fresh.kneighbors(X[:5]))


@pytest.mark.parametrize("blank", [None, np.nan])
@pytest.mark.parametrize("cells", [[1.5, 2, 9], ["a", "b", "a"], list(pd.date_range("2020", periods=3))])
def test_an_empty_column_takes_the_kind_of_its_first_values(cells, blank):
    X = {"size": [1, 5, 2, 3, 4], "late": [None, None, *cells]}
    model = NearestNeighbors(metric="gower").fit({"size": [1, 5], "late": [blank, blank]})
    model.partial_fit({"late": cells, "size": [2, 3, 4]})
    fresh = clone(model).fit(X)
    assert model.schema_.columns == fresh.schema_.columns
    assert_same(model.kneighbors(X), fresh.kneighbors(X))


def test_an_array_of_numbers_may_follow_a_column_of_none():
    model = NearestNeighbors(metric="gower").fit([["1.5", None], [2, None]])
    model.partial_fit(np.array([[2, 1.5], [2, 9.0]]))
    assert model.schema_.columns[1].kind == "number"
