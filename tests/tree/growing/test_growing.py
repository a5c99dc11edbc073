"""The grower against the naive search, and against itself on every path that should not matter."""

import numpy as np
import pytest
import stress
from naive import splits as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from nearwood._data import Table
from nearwood._tree.growing import fit_state, grow
from nearwood._tree.growing.data import binning, presort
from nearwood._tree.settings import Settings, Targets

TASKS = [
    ("gini", 2, 1), ("entropy", 2, 1), ("gini", 4, 1), ("entropy", 4, 1), ("gini", 40, 1), ("gini", 3, 2),
    ("squared_error", 0, 1), ("poisson", 0, 1), ("squared_error", 0, 2), ("absolute_error", 0, 1),
    ("absolute_error", 0, 2), ("entropy", 12, 1),
]  # fmt: skip
LEVELS = np.array([0, 0, 0, 0, 0, 5])


def make(seed, n_rows, n_classes, n_outputs, weights=None, missing=False):
    """Smooth, coarse, binary, mostly zero and finely spaced columns, and one of five categories."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, 6))
    signal = X[:, :n_outputs] + X[:, 1:2] * X[:, 2:3] + X[:, 3:4] + rng.standard_normal((n_rows, n_outputs))
    X[:, 1], X[:, 2], X[:, 3] = np.round(X[:, 1] * 2), X[:, 2] > 0, np.where(abs(X[:, 3]) > 1, X[:, 3], 0)
    X[:, 4], X[:, 5] = 1.7e9 + np.round(X[:, 4] * 40), rng.integers(5, size=n_rows)
    signal += X[:, 5:] % 2
    if missing:
        X[rng.random(X.shape) < 0.15] = np.nan
    y = (
        np.round(np.exp(signal / 2), 1)
        if not n_classes
        else (signal * n_classes / 4 % n_classes).astype(np.int32)
    )
    w = {None: None, "whole": rng.integers(4, size=n_rows) * 1.0, "any": rng.random(n_rows) ** 3}[weights]
    return X, Targets(y, (n_classes,) * n_outputs if n_classes else (), w)


def fit(X, targets, n_levels=None, **settings):
    n_levels = np.zeros(X.shape[1], int) if n_levels is None else n_levels
    return grow(Table(X), n_levels, targets, Settings(**settings))


def assert_same_tree(
    one, other, exact=("feature", "threshold", "first_child", "missing_branch", "route_branch")
):
    for name in exact:
        assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)
    assert_allclose(one.value, other.value, rtol=1e-9)


def assert_best_splits(nodes, X, targets, nominal, criterion, min_leaf, min_weight=0.0, most_nodes=25):
    w = np.ones(len(X)) if targets.weight is None else targets.weight
    for node, rows in naive.walk(nodes, X, np.flatnonzero(w)):
        y, whole = targets.y[rows], naive.loss(targets.y[rows], w[rows], criterion)
        assert nodes.n_rows[node] == len(rows)
        assert_allclose(nodes.weight[node], w[rows].sum(), rtol=1e-7)
        assert_allclose(nodes.impurity[node], whole / w[rows].sum(), rtol=1e-6, atol=1e-8)
        if node % (1 + len(nodes.feature) // most_nodes) or (y == y[0]).all():
            continue
        best = naive.best_gain(X[rows], y, w[rows], nominal, criterion, min_leaf, min_weight)
        if nodes.n_children[node]:
            left = naive.branches(nodes, node, X[rows, nodes.feature[node]]) == 0
            assert min(left.sum(), (~left).sum()) >= min_leaf
            assert naive.gain(y, w[rows], left, criterion) == pytest.approx(best, abs=1e-9 * whole)
        else:
            assert best == -np.inf


@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS)
@pytest.mark.parametrize(
    ("weights", "missing", "min_leaf"), [(None, False, 1), ("whole", True, 4), ("any", True, 1)]
)
def test_every_split_is_a_best_split(criterion, n_classes, n_outputs, weights, missing, min_leaf):
    absolute = criterion == "absolute_error"  # Its subsets are a heuristic.
    X, targets = make(min_leaf, 90 if absolute else 220, n_classes, n_outputs, weights, missing)
    n_levels = LEVELS * (missing and not absolute)
    nodes = fit(X, targets, n_levels, criterion=criterion, min_samples_leaf=min_leaf)
    assert_best_splits(nodes, X, targets, n_levels > 0, criterion, min_leaf)


@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS[:5] + TASKS[6:8] + TASKS[-1:])
@pytest.mark.parametrize("weights", [None, "any"])
def test_skipped_blocks_hide_no_better_cut(criterion, n_classes, n_outputs, weights):
    X, targets = make(3, 4500, n_classes, n_outputs, weights)
    X = np.round(X[:, [0, 3]], 2)
    nodes = fit(X, targets, criterion=criterion, min_weight_fraction_leaf=0.05)
    total = len(X) if weights is None else targets.weight.sum()
    assert_best_splits(nodes, X, targets, [False] * 2, criterion, 1, 0.05 * total, most_nodes=4)


ALL_KINDS = [dict(criterion=c, n_classes=k, n_outputs=m) for c, k, m in TASKS] + [
    dict(criterion="gini", n_classes=2, n_outputs=1, max_features=2),
    dict(criterion="squared_error", n_classes=0, n_outputs=1, random_splits=True),
    dict(criterion="absolute_error", n_classes=0, n_outputs=1, random_splits=True),
    dict(criterion="entropy", n_classes=3, n_outputs=1, algorithm="id3"),
    dict(criterion="gain_ratio", n_classes=3, n_outputs=1, algorithm="c45"),
]


@pytest.mark.parametrize("kind", ALL_KINDS, ids=lambda kind: "-".join(map(str, kind.values())))
@pytest.mark.parametrize("weights", [None, "whole", "any"])
def test_layout_counting_and_threads_change_nothing(kind, weights, monkeypatch):
    settings = dict(kind)
    X, targets = make(5, 700, settings.pop("n_classes"), settings.pop("n_outputs"), weights, missing=True)
    plain = fit(X, targets, LEVELS, **settings)
    assert len(plain.feature) > 20
    stress.fill_fresh_arrays_with_junk(monkeypatch)
    assert_same_tree(plain, fit(sparse.csr_array(X), targets, LEVELS, **settings))
    monkeypatch.setattr(presort, "FEWEST_TO_THIN", 0)
    assert_same_tree(plain, fit(X, targets, LEVELS, **settings))
    monkeypatch.setattr(binning, "FEWEST_ROWS", 0)
    assert_same_tree(plain, fit(np.asfortranarray(X), targets, LEVELS, **settings))
    stress.share_small_fits(monkeypatch)
    assert_same_tree(plain, fit(X, targets, LEVELS, threads=3, **settings))


@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS[:1] + TASKS[3:7] + TASKS[8:9])
@pytest.mark.parametrize("random_splits", [False, True])
@pytest.mark.parametrize(("weights", "missing"), [(None, False), ("whole", True)])
def test_columns_sorted_at_the_node_give_the_same_tree(
    criterion, n_classes, n_outputs, random_splits, weights, missing, monkeypatch
):
    X, targets = make(9, 900, n_classes, n_outputs, weights, missing)
    X = np.column_stack(
        [X, np.zeros((len(X), 4)), 1 + X[:, 0] * 1e-12, np.where(X[:, 0] > 1, np.inf, X[:, 1])]
    )
    settings = dict(criterion=criterion, max_features=3, random_splits=random_splits)
    monkeypatch.setattr(fit_state, "_fetches", lambda *_: False)
    kept_in_order = fit(X, targets, **settings)
    monkeypatch.setattr(fit_state, "_fetches", lambda *_: True)
    stress.fill_fresh_arrays_with_junk(monkeypatch)
    assert_same_tree(kept_in_order, fit(X, targets, **settings))
    stress.share_small_fits(monkeypatch)
    assert_same_tree(kept_in_order, fit(sparse.csr_array(X), targets, threads=3, **settings))
    assert_same_tree(kept_in_order, fit(X, targets, threads=3, **settings))


@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS)
def test_a_whole_weight_is_that_many_copies(criterion, n_classes, n_outputs):
    X, targets = make(7, 300, n_classes, n_outputs, "whole", missing=True)
    copies = np.repeat(np.arange(len(X)), targets.weight.astype(int))
    repeated = fit(X[copies], Targets(targets.y[copies], targets.n_classes), criterion=criterion)
    assert_same_tree(fit(X, targets, criterion=criterion), repeated)
    assert_same_tree(fit(X, targets._replace(weight=targets.weight / 10), criterion=criterion), repeated)


@pytest.mark.parametrize("dtype", ["f4", "i8", "i4", "i2", "i1", "u1", "u2", "u4", "u8"])
def test_every_dtype_gives_the_tree_of_its_values(dtype):
    X, targets = make(0, 200, 2, 1)
    X = np.round(X[:, :4] * 10) + (60 if dtype.startswith("u") else 0)
    assert_same_tree(fit(X.astype(dtype)[:, ::-1], targets), fit(X[:, ::-1].copy(), targets))


@pytest.mark.parametrize("scale", [1e-300, 1e-50, 1e60, 1e300])
@pytest.mark.parametrize("fewest_to_thin", [0, 1000])
def test_values_beyond_float32_keep_their_order(scale, fewest_to_thin, monkeypatch):
    monkeypatch.setattr(presort, "FEWEST_TO_THIN", fewest_to_thin)
    X, targets = make(0, 300, 2, 1)
    X = np.column_stack([X[:, :4], np.where(X[:, 0] > 1, np.inf, X[:, 4] - 1.7e9)])
    fields = "feature", "first_child", "n_rows"
    assert_same_tree(fit(X * scale, targets), fit(X, targets), fields)
    assert_same_tree(fit(sparse.csc_array(X * scale), targets), fit(X, targets), fields)


def test_an_outlier_or_a_tiny_weight_does_not_blur_the_other_rows():
    X, targets = make(1, 150, 0, 1, "any")
    targets.y[0], targets.weight[X[:, 0] > 0] = 1e12, targets.weight[X[:, 0] > 0] * 1e-30
    X[0] = -1e10
    nodes = fit(X, targets, criterion="squared_error")
    for node, rows in naive.walk(nodes, X, np.arange(len(X))):
        if nodes.n_children[node] == 0:
            assert_allclose(targets.y[rows], nodes.value[node, 0, 0])
    targets = targets._replace(weight=None)
    assert_best_splits(
        fit(X, targets, criterion="squared_error"), X, targets, [False] * 6, "squared_error", 1
    )


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("squared_error", 0), ("absolute_error", 0)]
)
def test_monotonic_constraints_hold_everywhere(criterion, n_classes):
    X, targets = make(2, 500, n_classes, 1)
    nodes = fit(X, targets, criterion=criterion, monotonic=np.array([1, -1, 0, 0, 0, 0], np.int8))

    def predict(X):
        found = np.empty(len(X))
        for node, rows in naive.walk(nodes, X, np.arange(len(X))):
            found[rows] = nodes.value[node, 0, -1]
        return found

    assert {0, 1} <= set(nodes.feature)
    assert (predict(X + [0.7, 0, 0, 0, 0, 0]) >= predict(X)).all()
    assert (predict(X + [0, 1, 0, 0, 0, 0]) <= predict(X)).all()


def test_ties_and_draws_favour_no_column():
    x = np.arange(8.0)[:, None]
    targets = Targets((x > 3).astype(np.int32), (2,))
    tied = [fit(np.tile(x, 4), targets, tie_seed=seed).feature[0] for seed in range(200)]
    drawn = [fit(np.tile(x, 4), targets, draw_seed=seed, max_features=1).feature[0] for seed in range(200)]
    assert min(np.bincount(tied, minlength=4).min(), np.bincount(drawn, minlength=4).min()) > 30


@pytest.mark.parametrize(("n_missing", "n_children"), [(100, 200), (400, 0)])
def test_c45_does_not_multiply_its_rows_by_hundreds(n_missing, n_children):
    level = np.arange(4000) % 200
    X = np.where(np.arange(4000) < n_missing, np.nan, level)[:, None]
    targets = Targets((level % 2).astype(np.int32)[:, None], (2,))
    nodes = fit(X, targets, np.array([200]), algorithm="c45", criterion="gain_ratio")
    assert nodes.n_children[0] == n_children
