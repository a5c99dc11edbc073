"""Every estimator, with each kind of input and each option that could need other machine code.

It checks its answers, and prints a digest of them that must not depend on the CPU. It needs only the library,
so it also runs against an installed wheel: `python tour.py --forbid-compiling`.
"""

import hashlib
import itertools
import pickle
import sys
import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numba.core import event
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier

import nearwood

ROWS = 10_000  # Enough for the paths that only larger tables take.
ALGORITHMS = ["auto", "brute", "kd_tree"]
DTYPES = ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u1", "u2", "?"]


def table(rng, n_rows):
    """Three continuous columns, one of them mostly zeros, and columns of 3 and of 20 whole numbers."""
    X = np.column_stack([rng.normal(size=(n_rows, 3)), rng.integers([3, 20], size=(n_rows, 2))])
    X[rng.random(n_rows) < 0.8, 2] = 0
    return X, np.abs(X[:, 0] + X[:, 3] + X[:, 4] % 2 + rng.normal(0, 0.3, n_rows))


def forms(X):
    """The same rows in every type and layout that people pass."""
    for dtype in DTYPES:
        cells = np.abs(X).astype(dtype)
        frozen = cells.copy()
        frozen.flags.writeable = False
        yield from (cells, frozen, np.asfortranarray(cells), np.repeat(cells, 2, axis=1)[:, ::2])
    for dtype, index in itertools.product(["f8", "f4", "i8"], [np.int32, np.int64]):
        for stored in sparse.csr_array(X.astype(dtype)), sparse.csc_array(0 * X.astype(dtype)):
            stored.indices, stored.indptr = stored.indices.astype(index), stored.indptr.astype(index)
            yield stored
    if find_spec("pandas"):
        import pandas as pd

        yield pd.DataFrame(X)
        yield pd.DataFrame(X).astype({0: "f4", 3: "i8", 4: "u1"})


def trees_and_targets(signal):
    classes, two_classes = signal.astype(int), signal > 2
    for criterion in "gini", "entropy":
        for y in two_classes, classes, np.column_stack([classes, two_classes]):
            yield nearwood.DecisionTreeClassifier(criterion=criterion), y
    for criterion in "squared_error", "poisson", "absolute_error":
        for y in signal, np.column_stack([signal, classes]):
            yield nearwood.DecisionTreeRegressor(criterion=criterion), y
    for y in two_classes, classes:
        yield nearwood.ID3Classifier(), y
        yield nearwood.C45Classifier(), y


def tour_tree_options(rng):
    X, signal = table(rng, 300)
    holed = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    wide = np.column_stack([X, rng.normal(size=(len(X), 100))])
    inputs = [(X, None), (holed, [3, 4]), (sparse.csr_array(X), None), (wide, None), (wide, [3, 4])]
    options = [{}, {"max_features": 1}, {"splitter": "random"}, {"max_leaf_nodes": 9}, {"ccp_alpha": 0.01}]
    options += [{"pruning": method} for method in ("pre", "reduced_error", "cross_validated")]
    for (tree, y), (cells, categorical), option in itertools.product(
        trees_and_targets(signal), inputs, options
    ):
        if option.keys() <= tree.get_params().keys():
            model = type(tree)(**tree.get_params() | option | {"categorical_features": categorical})
            model.set_params(random_state=0).fit(cells, y, None if option else rng.integers(1, 4, len(y)))
            yield model.apply(cells)
    yield nearwood.DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0, 0]).fit(X, signal).apply(X)
    yield nearwood.score_features(holed, signal > 2).argsort()
    assert nearwood.gain_ratio(X[:, 3], signal > 2) > 0


def tour_tree_inputs(rng):
    X, signal = table(rng, ROWS)
    classes = signal.astype(int)
    holed = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    assert (nearwood.DecisionTreeClassifier().fit(X, classes).predict(X) == classes).all()
    yield nearwood.DecisionTreeClassifier(random_state=0).fit(X > 0, classes).apply(X > 0)
    assert np.allclose(nearwood.DecisionTreeRegressor().fit(X, signal).predict(X), signal)
    models = [
        nearwood.DecisionTreeClassifier().fit(X, classes),
        nearwood.DecisionTreeClassifier(categorical_features=[4], pruning="pessimistic").fit(holed, classes),
        nearwood.DecisionTreeRegressor(min_samples_leaf=9).fit(X, signal),
        nearwood.C45Classifier().fit(holed, classes),
    ]
    mostly_zero = sparse.eye_array(20_000, X.shape[1], format="csr")  # These rows follow the zero paths.
    for model in models:
        for queries in *forms(X[:99]), *forms(X[:1]), holed, holed.astype("f4"), mostly_zero:
            yield model.apply(queries)
            model.predict(queries)
            model.decision_path(queries)
            if is_classifier(model):
                model.predict_proba(queries)
        model.prune(holed, classes, ccp_alpha=1e-3, max_leaves=5).get_depth()
    for cells in forms(X[:300]):
        for tree in nearwood.DecisionTreeClassifier(), nearwood.C45Classifier():
            yield tree.fit(cells, classes[:300]).apply(cells)


def tour_optimal_trees(rng):
    X, signal = table(rng, 70_000)  # Enough for threads to divide the columns.
    holed = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    for depth, n_rows, weight in (1, 300, None), (3, 300, None), (3, 300, signal[:300]), (2, len(X), None):
        for y in signal[:n_rows] > 2, signal[:n_rows].astype(int):
            model = nearwood.OptimalTreeClassifier(depth, categorical_features=[4], n_jobs=2)
            assert model.fit(holed[:n_rows], y, weight).optimality_gap_ == 0
            yield model.apply(holed[:n_rows])


def tour_forests(rng):
    X, signal = table(rng, 300)
    holed = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    forests = [
        (nearwood.RandomForestClassifier(class_weight="balanced", max_depth=4), signal.astype(int)),
        (nearwood.RandomForestClassifier(class_weight="balanced_subsample"), signal > 2),
        (nearwood.RandomForestRegressor(), signal),
        (nearwood.ExtraTreesClassifier(bootstrap=True), signal > 2),
        (nearwood.ExtraTreesRegressor(bootstrap=True), signal),
    ]
    inputs = [(X, None), (holed, [3, 4]), (sparse.csr_array(X), None)]
    for (forest, y), (cells, categorical) in itertools.product(forests, inputs):
        forest.set_params(n_estimators=3, oob_score=True, categorical_features=categorical, random_state=0)
        yield forest.fit(cells, y).apply(cells)
        assert forest.score(cells, y) > 0.5
        assert nearwood.oob_importances(forest, cells, y).importances_mean[0] > 0
        assert nearwood.export_c(forest)
        forest.predict(cells[:1])


def tour_many_classes(rng):
    X, signal = table(rng, 300)
    y = (8 * signal).astype(int)
    for options in {"criterion": "entropy"}, {"categorical_features": [4]}, {"pruning": "reduced_error"}:
        model = nearwood.DecisionTreeClassifier(**options, random_state=0)
        twin = pickle.loads(pickle.dumps(model.fit(X, y)))
        assert (twin.tree_.value == model.tree_.value).all()
        yield twin.predict_proba(X)
    for categorical in None, [4]:  # With this many, one row's shares come from a kernel.
        model = nearwood.DecisionTreeClassifier(categorical_features=categorical)
        model.fit(np.r_[X, X], np.r_[0:300, 0:300])
        yield model.predict_proba(X[:1])


def tour_exports(rng):
    X, signal = table(rng, 300)
    X = X.astype("f4")
    for tree in nearwood.DecisionTreeClassifier(), nearwood.DecisionTreeRegressor(), nearwood.ID3Classifier():
        model = tree.set_params(max_depth=3).fit(X, signal.astype(int))
        for kind in "text", "dict", "rules", "graphviz", "svg", "c", "python":
            assert getattr(nearwood, f"export_{kind}")(model)
        assert nearwood.export_sql(model, dialect="sqlite")
        assert str(nearwood.explain(model, X[0]))
        nearwood.to_sklearn(model, encode=True)
        with tempfile.TemporaryDirectory() as folder:
            nearwood.save(model, Path(folder, "model"))
            yield nearwood.load(Path(folder, "model")).apply(X)


def tour_explanations(rng):
    X, signal = table(rng, 300)
    holed = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    y = signal > np.median(signal)
    for model in nearwood.DecisionTreeClassifier(smoothing=5), nearwood.C45Classifier():
        assert nearwood.explain_split(model.fit(holed, y), holed, y, 1).candidates
        found = nearwood.shap_values(model, holed)
        assert np.allclose(found.base_values + found.values.sum(axis=1), model.predict_proba(holed))
        yield model.apply(holed)  # Shapley values differ in the last bit where multiplying and adding fuse.


def tour_searches(rng):
    X, _ = table(rng, ROWS)
    far_apart = X + 1e9 * X[:, 3:4]  # Clusters that only the float64 filters can see into.
    wide = rng.normal(size=(2_000, 300))
    jobs = [(X, 1), (X, 9), (X, 400), (far_apart, 400), (np.round(X / 9) + 1, 99), (wide, 99)]
    jobs += [(X[:1000], 400), (far_apart[:1000], 400)]  # Short tables have a search of their own.
    metrics = [("euclidean", {}), ("cityblock", {}), ("chebyshev", {}), ("minkowski", {"p": 3})]
    metrics += [("cosine", {}), ("hamming", {}), ("canberra", {})]
    for (metric, more), algorithm, (cells, n_queries) in itertools.product(metrics, ALGORITHMS, jobs):
        model = nearwood.NearestNeighbors(metric=metric, algorithm=algorithm, **more).fit(cells)
        distances, rows = model.kneighbors(cells[:n_queries])
        assert np.allclose(distances[:3], np.sort(cdist(cells[:n_queries][:3], cells, metric, **more))[:, :5])
        yield rows
        yield np.concatenate(model.radius_neighbors(cells[:n_queries], np.median(distances[:, -1]))[1])


def tour_large_searches(rng):
    X = rng.normal(size=(20_000, 24))
    wide = X[:12_000] @ rng.normal(size=(24, 400))  # It is screened in its principal directions.
    yield nearwood.NearestNeighbors(algorithm="brute").fit(X).kneighbors(return_distance=False)
    yield nearwood.NearestNeighbors(algorithm="brute").fit(wide).kneighbors(wide[:5000])[1]


def tour_neighbor_inputs(rng):
    X, signal = table(rng, 2_000)
    for cells, algorithm in itertools.product(forms(X), ALGORITHMS):
        for metric in "euclidean", "manhattan":
            model = nearwood.NearestNeighbors(algorithm=algorithm, metric=metric).fit(cells)
            yield model.kneighbors(cells[:99], return_distance=False)
            yield model.kneighbors(X[:1], return_distance=False)
    for weights, sample_weight in itertools.product(["uniform", "distance"], [None, signal + 1]):
        for model in (
            nearwood.KNeighborsClassifier("auto", weights=weights, scale="standard"),
            nearwood.KNeighborsRegressor(weights=weights, metric="gower"),
            nearwood.RadiusNeighborsClassifier(weights=weights),
            nearwood.RadiusNeighborsRegressor(weights=weights, metric="nan_euclidean"),
        ):
            model.fit(X, signal.astype(int), sample_weight).predict(X[:99])
    yield nearwood.KNeighborsTransformer().fit_transform(X).indices


def tour_changing_index(rng):
    X, signal = table(rng, ROWS)
    tables = X, X.astype("f2"), X[:1000], sparse.csr_array(X)
    for metric, algorithm, cells in itertools.product(["euclidean", "inner_product"], ALGORITHMS, tables):
        model = nearwood.NearestNeighbors(metric=metric, algorithm=algorithm).fit(cells)
        model.partial_fit(cells[:99]).remove([5])
        for step, n_queries in itertools.product([2, 50], [1, 400]):
            where = np.arange(0, model.n_samples_fit_, step)
            distances, rows = model.kneighbors(X[:n_queries], where=where)
            assert np.isin(rows, where).all()
            yield rows
            yield np.concatenate(model.radius_neighbors(X[:n_queries], distances[:, -1], where=where)[1])
    model = nearwood.KNeighborsClassifier().fit(X, signal > 1).partial_fit(X[:9], [2] * 9).remove([5])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        nearwood.save(model, Path(folder, "model"))
        yield nearwood.load(Path(folder, "model"), mmap=True).predict(X[:99])


def tour_neighbor_tools(rng):
    X, _ = table(rng, 2_000)
    holed = np.where(rng.random(X.shape) < [0.1, 0.99, 0, 0.1, 0.1], np.nan, X)
    for dtype, weights in itertools.product(["f8", "f4"], ["uniform", "distance", np.exp]):
        assert np.isfinite(nearwood.KNNImputer(weights=weights).fit_transform(holed.astype(dtype))).all()
        imputer = nearwood.KNNImputer(weights=weights, metric="gower", categorical_features=[4])
        yield imputer.fit_transform(holed.astype(dtype))[:, 4]
    yield nearwood.LocalOutlierFactor().fit_predict(X)
    yield nearwood.KDTree(X).query_radius(X[:99], 1, count_only=True)
    yield nearwood.RadiusNeighborsTransformer().fit_transform(X).indices


TOURS = [
    tour_tree_options,
    tour_tree_inputs,
    tour_optimal_trees,
    tour_forests,
    tour_many_classes,
    tour_exports,
    tour_explanations,
    tour_searches,
    tour_large_searches,
    tour_neighbor_inputs,
    tour_changing_index,
    tour_neighbor_tools,
]


def digest(tour):
    answers = hashlib.sha256()
    for answer in tour(np.random.default_rng(0)):
        answers.update(np.asarray(answer, np.int64).tobytes())
    return answers.hexdigest()[:12]


class Forbid(event.Listener):
    def on_start(self, started):
        raise SystemExit(f"Not shipped: {started.data['dispatcher']} for {started.data['args']}")

    def on_end(self, ended):
        pass


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    if "--forbid-compiling" in sys.argv:
        event.register("numba:compile", Forbid())
    for tour in TOURS:
        print(tour.__name__, digest(tour), flush=True)
