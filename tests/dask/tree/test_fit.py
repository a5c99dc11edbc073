"""A tree grown on partitions is the one grown in memory, node for node."""

import logging

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask import delayed
from partition_helpers import assert_same_tree, check_fit, cut

import nearwood.dask
from nearwood import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    KNeighborsClassifier,
)

N = 3000
CARTS = [DecisionTreeClassifier(), DecisionTreeClassifier(criterion="entropy"), DecisionTreeRegressor()]
ID3S = [ID3Classifier(criterion=criterion) for criterion in ("entropy", "gain_ratio", "gini")]


def target(estimator, signal, n_classes=2):
    if isinstance(estimator, DecisionTreeRegressor):
        return signal
    return np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)


@pytest.fixture
def numbers(rng):
    """Two columns that matter, noise, ties, a heavy tail, a twin, and missing and infinite cells."""
    X = rng.normal(size=(N, 7))
    X[:, 3], X[:, 4] = X[:, 3].round(), np.sinh(20 * X[:, 4])
    signal = X[:, 0] * X[:, 1] + X[:, 3] / 2 + np.sign(X[:, 4]) + rng.normal(0, 0.5, N)
    X[rng.random(N) < 0.2, 1], X[:20, 2], X[20:30, 2], X[:, 5] = np.nan, np.inf, -np.inf, X[:, 0]
    return X, signal


@pytest.fixture
def table(rng):
    codes = {
        name: rng.integers(n, size=N) for name, n in {"colour": 4, "town": 40, "size": 5, "count": 6}.items()
    }
    X = pd.DataFrame(
        {
            "x": rng.normal(size=N),
            "colour": np.array(["red", "green", None, "blue"])[codes["colour"]],
            "town": [f"town {code}" for code in codes["town"]],
            "size": pd.Categorical.from_codes(codes["size"], ["s", "m", "l", "xl", "xxl", "unused"]),
            "count": codes["count"],
            "block": np.arange(N) // 100,  # Few values in each partition, many in all.
            "flag": rng.random(N) < 0.3,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=N), "D"),
            "name": [f"id {code}" for code in rng.permutation(N)],
        }
    )
    X.loc[N - 20 :, "colour"], X.loc[: N // 100, "town"] = "amber", None
    effects = sum(rng.normal(size=40)[code] for code in codes.values())
    return X, effects + X["x"].to_numpy() + X["flag"].to_numpy() + rng.normal(0, 0.3, N)


@pytest.mark.parametrize("estimator", CARTS + ID3S, ids=str)
def test_numbers(estimator, numbers):
    X, signal = numbers
    check_fit(estimator, X, target(estimator, signal))


@pytest.mark.parametrize("estimator", CARTS + ID3S, ids=str)
def test_tables(estimator, table):
    X, signal = table
    check_fit(estimator, X, pd.Series(target(estimator, signal, 4)))


@pytest.mark.parametrize("estimator", [*CARTS, ID3S[0]], ids=str)
@pytest.mark.parametrize("kind", ["whole", "eighths", "fractions", "vast range", "equal"])
def test_weights(estimator, kind, numbers, rng):
    X, signal = numbers
    weight = {
        "whole": rng.integers(4, size=N),
        "eighths": rng.integers(1, 4, size=N) / 8,
        "fractions": rng.random(N) * (np.arange(N) > N // 50),
        "vast range": np.exp(8 * X[:, 0]),
        "equal": np.full(N, 0.1),
    }[kind]
    check_fit(estimator, X, target(estimator, signal), weight)


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 2},
        {"max_depth": 5, "random_state": 3},
        {"min_samples_leaf": 0.2},
        {"min_samples_leaf": 30, "min_samples_split": 700},
        {"min_weight_fraction_leaf": 0.02},
        {"min_impurity_decrease": 0.004},
        {"max_leaf_nodes": 9},
        {"ccp_alpha": 0.002},
        {"pruning": "pessimistic"},
        {"class_weight": "balanced"},
        {"class_weight": {0: 0, 1: 3}},
        {"categorical_features": [3]},
    ],
    ids=str,
)
def test_limits_and_options(limits, numbers):
    X, signal = numbers
    check_fit(DecisionTreeClassifier(**limits), X, np.digitize(signal, [-1, 2]))


def test_rules_show_true_counts_beside_class_weights(numbers):
    X, signal = numbers
    model = check_fit(DecisionTreeClassifier(class_weight="balanced", max_depth=1), X, signal > 2)
    assert sum(rule.counts.get(True, 0) for rule in nearwood.export_rules(model)) == (signal > 2).sum()


def test_a_label_for_each_row_is_refused_as_in_memory():
    with pytest.raises(ValueError, match="150,000 different labels in 150,000 rows"):
        nearwood.dask.fit(DecisionTreeClassifier(), cut(np.zeros((150_000, 1))), np.arange(150_000))


def test_only_a_tree_of_float32_cells_converts_to_scikit_learn_unchecked(rng):
    X, y = rng.normal(size=(200, 2)), rng.integers(2, size=200)
    narrow = nearwood.dask.fit(DecisionTreeClassifier(), cut(X.astype(np.float32)), y)
    assert nearwood.to_sklearn(narrow).score(X, y) == 1
    with pytest.raises(ValueError, match="from Dask"):
        nearwood.to_sklearn(nearwood.dask.fit(DecisionTreeClassifier(), cut(X), y))


def test_rows_sorted_by_label_and_a_class_in_one_partition(numbers):
    X, signal = numbers
    order = np.argsort(signal)
    labels = np.array(["low", "mid", "high", "rare"])[np.digitize(signal[order], [-1, 1, 4])]
    check_fit(DecisionTreeClassifier(), X[order].astype(np.float32)[:, :4], labels)


@pytest.mark.parametrize("estimator", CARTS, ids=str)
def test_pure_noise(estimator, rng):
    estimator = type(estimator)(criterion=estimator.criterion, max_depth=6)
    check_fit(estimator, rng.random((20_000, 3)), target(estimator, rng.normal(size=20_000)))


def test_a_tie_of_every_cut_of_every_column():
    """Each value has one row of each class, so no bound can rule a bin out."""
    X = np.repeat(np.arange(20_000.0), 2)[:, None] * [1, -1]
    check_fit(DecisionTreeClassifier(max_depth=2), X, np.arange(len(X)) % 2)


@pytest.mark.parametrize(
    "change", [lambda y: y + 1e9, lambda y: y * 1e-200, lambda y: np.where(y == y[7], 1e12, y), np.ones_like]
)
def test_hard_targets(change, numbers):
    X, signal = numbers
    check_fit(DecisionTreeRegressor(min_samples_leaf=3), X, change(signal))


@pytest.mark.parametrize("leaves_only", [False, True])
def test_passes_skip_the_rows_of_small_nodes_and_of_leaves(leaves_only, rng, caplog):
    """Each split takes a slice off the end, so that rows finish all the way down."""
    X = rng.random((N, 2))
    y = 3.0 ** np.floor(12 * X[:, 0]) + (0 if leaves_only else X[:, 1] / 10)
    with caplog.at_level(logging.DEBUG, "nearwood.dask"):
        check_fit(DecisionTreeRegressor(), X, y)
    rows_read = [record.args[1] for record in caplog.records if record.name == "nearwood.dask"]
    assert rows_read[0] == N and rows_read[-1] <= N / 2
    assert rows_read == sorted(rows_read, reverse=True)


def test_rows_that_fit_one_worker(table):
    X, signal = table
    check_fit(DecisionTreeClassifier(), X, pd.Series(signal > 0), memory_limit=None)


def test_labels_need_not_be_partitioned_like_the_rows(numbers):
    X, signal = numbers
    expected = DecisionTreeRegressor().fit(X, signal)
    for rows in da.from_array(X, (700, 3)), dd.from_array(X, 900).to_dask_array():
        for y in signal, pd.Series(signal), da.from_array(signal, 450), dd.from_array(signal, 1700):
            assert_same_tree(nearwood.dask.fit(DecisionTreeRegressor(), rows, y), expected)


def test_parquet_files_that_dask_would_group_differently_for_rows_and_labels(numbers, tmp_path):
    X, signal = numbers
    whole = pd.DataFrame(X).rename(columns=str)
    dd.from_pandas(whole.assign(target=signal), npartitions=8).to_parquet(tmp_path / "table")
    table, expected = dd.read_parquet(tmp_path / "table"), DecisionTreeRegressor().fit(whole, signal)
    rows = table.drop(columns="target")
    for y in table["target"], signal:
        assert_same_tree(nearwood.dask.fit(DecisionTreeRegressor(), rows, y), expected)
    beside = table[["target"]].assign(predicted=nearwood.dask.predict(expected, rows)).compute()
    assert beside["predicted"].tolist() == expected.predict(whole).tolist()


def test_rows_and_labels_come_from_one_run_of_a_step_that_reorders_them():
    table = dd.from_pandas(pd.DataFrame({"x": range(N), "unused": 0, "y": range(N)}), npartitions=4)
    table = table.map_partitions(lambda part: part.sample(frac=1)).shuffle("x")
    model = nearwood.dask.fit(DecisionTreeRegressor(), table[["x"]], table["y"])
    assert model.predict(pd.DataFrame({"x": range(N)})).tolist() == list(range(N))


def test_a_fit_in_memory_that_lacks_memory_says_how_much_and_points_here(monkeypatch):
    monkeypatch.setattr("nearwood._tree.growing.fit.new_fit_state", lambda *_: np.empty(1 << 58))
    with pytest.raises(
        MemoryError, match=r"100,000 rows of 10 columns needs about 0.02 GB.*nearwood.dask.fit"
    ):
        DecisionTreeClassifier().fit(np.zeros((100_000, 10)), np.arange(100_000) % 2)


def test_the_source_is_read_once(numbers):
    X, signal = numbers
    reads = []
    rows = da.from_delayed(delayed(lambda: reads.append(1) or X)(), X.shape, X.dtype)
    nearwood.dask.fit(DecisionTreeRegressor(), rows, signal, memory_limit="1MB")
    assert reads == [1]


@pytest.mark.parametrize(
    ("estimator", "named"),
    [
        (C45Classifier(), "C45Classifier"),
        (DecisionTreeClassifier(max_features=2), "max_features"),
        (DecisionTreeClassifier(splitter="random"), "splitter"),
        (DecisionTreeClassifier(monotonic_cst=[1, 0]), "monotonic_cst"),
        (DecisionTreeClassifier(max_depth=0), "max_depth"),
        (ID3Classifier(pruning="cross_validated"), "pruning"),
        (DecisionTreeRegressor(criterion="absolute_error"), "criterion"),
        (KNeighborsClassifier("auto"), "n_neighbors"),
        (KNeighborsClassifier(scale="standard"), "scale"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(estimator, named):
    never = da.from_delayed(delayed(pytest.fail)("computed"), (9, 2), float)
    with pytest.raises(ValueError, match=named):
        nearwood.dask.fit(estimator, never, never[:, 0])


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"y": np.zeros(9)}, "X has 100 rows, but y has 9"),
        ({"y": np.zeros((100, 2))}, "several outputs"),
        ({"y": np.full(100, np.nan)}, "y contains NaN"),
        ({"y": None}, "requires y"),
        ({"sample_weight": np.zeros(100)}, "weight is zero"),
        ({"sample_weight": -np.ones(100)}, "Negative"),
        ({"X": da.zeros((0, 2)), "y": da.zeros(0)}, "0 sample"),
        ({"X": cut(np.array([[1.5]] * 30 + [["x"]] * 70, object))}, "0 differs between partitions"),
        (
            {"X": dd.from_array(np.ones((100, 2)), 60), "y": dd.from_array(np.ones(100), 50)},
            "partition them alike",
        ),
        (
            {
                "X": dd.from_array(np.ones((100, 2)), 60),
                "sample_weight": dd.from_array(np.arange(100) // 50, 50),
            },
            "50 of sample_weight",
        ),
        ({"memory_limit": "plenty"}, "memory_limit"),
    ],
)
def test_bad_input_is_named_and_leaves_the_estimator_unfitted(change, complaint):
    estimator = DecisionTreeClassifier()
    with pytest.raises(ValueError, match=complaint):
        nearwood.dask.fit(estimator, **{"X": cut(np.ones((100, 2))), "y": np.zeros(100)} | change)
    assert not hasattr(estimator, "tree_")
