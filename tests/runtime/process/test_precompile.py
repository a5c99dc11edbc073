import numba
import pytest

import nearwood


def test_later_work_needs_no_other_machine_code(python):
    """The script counts the variants in use, so it does not matter what earlier tests left in the cache."""
    script = """
    import gc
    import numba, numpy as np, pandas as pd
    import nearwood

    def variants():
        kernels = [item for item in gc.get_objects() if type(item) is numba.core.registry.CPUDispatcher]
        return {f"{kernel.py_func.__qualname__}{kinds}" for kernel in kernels for kinds in kernel.signatures}

    models = [nearwood.DecisionTreeClassifier(pruning="cross_validated"), nearwood.KNeighborsClassifier()]
    nearwood.precompile(*models)
    ready = variants()

    rng = np.random.default_rng(1)
    X = rng.normal(size=(20_000, 9))
    for cells in X, X.astype("f4"), np.asfortranarray(X[:50]), (X * 3).astype(int), pd.DataFrame(X):
        for n_classes, model in zip([2, 5, 3], [models[0], *models]):
            model.fit(cells, np.asarray(cells)[:, 0].argsort().argsort() % n_classes)
            model.predict(cells[:3000]), model.predict_proba(cells[:1])
    table = pd.DataFrame({"x": X[:, 0], "colour": rng.choice(["red", "green", None], len(X))})
    table["gain"] = np.maximum(X[:, 2] - 1, 0)
    models[0].fit(table, X[:, 1] > 0, rng.random(len(X))).predict(table)
    models[0].predict({"x": 1.0, "colour": "red", "gain": 0})
    print(sorted(variants() - ready))
    """
    assert python.run(script) == "[]"


def test_a_metric_need_not_suit_the_practice_table():
    def only_for_pairs(a, b):
        (x, y), (u, v) = a, b
        return abs(x - u) + abs(y - v)

    for metric in only_for_pairs, "haversine", "seuclidean":
        estimator = nearwood.NearestNeighbors(metric=metric)
        nearwood.precompile(estimator)
        assert estimator.metric is metric and not hasattr(estimator, "schema_")


def test_nowhere_to_write_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "file"))
    with pytest.raises(OSError, match="NUMBA_CACHE_DIR"):
        nearwood.precompile()


def test_only_our_estimators_are_taken():
    with pytest.raises(TypeError, match="DecisionTreeClassifier"):
        nearwood.precompile("trees")
