"""The search finds the least cost, whatever the threads, and stops when it is told to."""

import _thread
import itertools
import re
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from naive.optimal import least_cost
from numpy.testing import assert_array_equal
from scipy import sparse

from nearwood import DecisionTreeClassifier, OptimalTreeClassifier, export_text
from nearwood._tree.optimal import fit, search

# Between them they need sums of int16, of int32 and of float64.
WEIGHTS = {
    "equal": lambda rng, n: np.ones(n),
    "small": lambda rng, n: np.append(rng.integers(4, size=n - 1), 1.0),
    "large": lambda rng, n: rng.integers(1, 9000, n).astype(float),
    "fractional": lambda rng, n: rng.lognormal(0, 2, n),
}


def random_table(rng, n_rows, n_values):
    """Three numeric columns and one of categories, with ties, and with missing cells in some."""
    X = rng.integers(rng.integers(2, [n_values + 1] * 3 + [7]), size=(n_rows, 4)).astype(float)
    X[:, 1] -= 2
    X[rng.random(X.shape) < rng.choice([0, 0, 0.2], 4)] = np.nan
    n_classes = rng.choice([2, 2, 3, 5])
    y = (np.nan_to_num(X[:, 0]) > n_values / 3) + 2 * (X[:, 3] == 1)
    return X, np.where(rng.random(n_rows) < 0.6, rng.integers(n_classes, size=n_rows), y % n_classes)


def cost_of(model, X, y, weight=None):
    return np.average(model.predict(X) != y, weights=weight) + model.ccp_alpha * model.get_n_leaves()


def noisy_table(rng, n_rows, n_classes=2):
    X = rng.normal(size=(n_rows, 5))
    return X, (X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows)).round().astype(int) % n_classes


@pytest.fixture(params=["from CART", "from a leaf"])
def max_levels(request, monkeypatch):
    """From four levels on, CART has tests that the exhaustive search has not. Then start without its tree."""
    if request.param == "from CART":
        return 3
    monkeypatch.setattr(fit, "from_nodes", lambda nodes: None)
    return 40


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("depth", "n_rows", "n_values"), [(1, 150, 60), (2, 50, 30), (3, 30, 7), (4, 24, 3)])
def test_the_cost_is_that_of_an_exhaustive_search(depth, n_rows, n_values, weights, max_levels):
    for seed in range(6):
        rng = np.random.default_rng([seed, depth, ord(weights[0]), max_levels])
        X, y = random_table(rng, n_rows, n_values)
        X[:, 3] %= max_levels
        weight, ccp_alpha = WEIGHTS[weights](rng, n_rows), float(rng.choice([0, 0, 0.01, 0.05]))
        model = OptimalTreeClassifier(depth, ccp_alpha=ccp_alpha, categorical_features=[3]).fit(X, y, weight)
        expected = least_cost(X, y, weight, depth, ccp_alpha, categorical=[3])
        assert cost_of(model, X, y, weight) == pytest.approx(expected, abs=1e-12), seed
        assert model.optimality_gap_ == 0
        assert model.get_depth() <= depth


@pytest.mark.parametrize("seed", range(6))
def test_columns_longer_than_a_block_and_with_more_levels_than_lanes(seed, max_levels):
    rng = np.random.default_rng(seed)
    X, y = random_table(rng, 300, 6)
    X[:, 3] = np.where(np.isnan(X[:, 3]), np.nan, rng.zipf(1.5, 300) % max_levels)
    model = OptimalTreeClassifier(2, categorical_features=[3]).fit(X, y)
    assert cost_of(model, X, y) == pytest.approx(least_cost(X, y, np.ones(300), 2, categorical=[3]))


FEWEST_ERRORS = {
    "bank": 19,
    "raisin": 76,
    "rice": 189,
    "wilt": 18,
    "page": 125,
    "segment": 208,
    "avila": 4329,
}
FEWEST_ERRORS |= {"fault": 494, "magic": 2567, "htru": 275, "eeg": 3495}


@pytest.mark.parametrize("name", FEWEST_ERRORS)
def test_public_tables_have_the_errors_that_contree_finds(shared, name):
    X = pd.read_parquet(shared / f"data/optimal/{name}.parquet")
    y = X.pop("target")
    assert (OptimalTreeClassifier().fit(X, y).predict(X) != y).sum() == FEWEST_ERRORS[name]


@pytest.mark.parametrize("depth", [2, 3, 4])
def test_threads_and_the_size_of_calls_change_nothing(depth, monkeypatch):
    def trees(n_jobs):
        model = OptimalTreeClassifier(depth, categorical_features=[3], n_jobs=n_jobs)
        tables = (random_table(np.random.default_rng(seed), 60, 8) for seed in range(4))
        return [export_text(model.fit(X, y)) for X, y in tables]

    expected = trees(1)
    monkeypatch.setattr(search, "_MIN_CELLS_TO_SHARE_ROUNDS", 0)
    assert trees(5) == expected
    monkeypatch.setattr(search, "_MIN_CELLS_TO_SHARE_SWEEPS", 0)
    monkeypatch.setattr(search, "_CELLS_PER_CALL", 200)
    assert trees(3) == expected


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_every_split_saves_something(class_weight):
    for seed in range(30):
        X, y = random_table(np.random.default_rng(seed), 40, 3)
        tree = OptimalTreeClassifier(4, class_weight=class_weight).fit(X[:, :2], y).tree_
        as_leaf = tree.weighted_n_node_samples * (1 - tree.value[:, 0].max(axis=1))
        errors = as_leaf.copy()
        for node in np.flatnonzero(tree.children_left >= 0)[::-1]:
            errors[node] = errors[tree.children_left[node]] + errors[tree.children_right[node]]
            assert errors[node] < as_leaf[node] - 1e-9


def test_no_question_is_asked_that_the_answer_does_not_depend_on():
    X = np.array(list(itertools.product([0, 1], repeat=3)))
    model = OptimalTreeClassifier(3).fit(X, X[:, 1] ^ X[:, 2])
    assert model.get_n_leaves() == 4
    assert model.feature_importances_[0] == 0


def test_a_split_that_saves_just_its_price_is_not_made():
    X, y = np.arange(10.0)[:, None], np.arange(10) < 3
    assert OptimalTreeClassifier(ccp_alpha=0.3).fit(X, y).get_n_leaves() == 1
    assert OptimalTreeClassifier(ccp_alpha=0.299).fit(X, y).get_n_leaves() == 2
    assert OptimalTreeClassifier(ccp_alpha=1e300).fit(X, y).get_n_leaves() == 1


def test_a_sparse_table_and_its_dense_copy_give_one_tree(rng):
    X, y = noisy_table(rng, 9000)
    X = X.round(1) * (rng.random(X.shape) < 0.3)
    dense, from_sparse = (OptimalTreeClassifier(2).fit(table, y) for table in (X, sparse.csr_array(X)))
    assert export_text(from_sparse) == export_text(dense)
    assert cost_of(OptimalTreeClassifier(2).fit(X + 100, y), X + 100, y) == cost_of(dense, X, y)


@pytest.fixture
def ticking_clock(monkeypatch):
    """A second passes each time that the search looks."""
    ticks = itertools.count()
    for module in fit, search:
        monkeypatch.setattr(module, "work_clock", lambda: next(ticks))


@pytest.mark.usefixtures("ticking_clock")
@pytest.mark.parametrize(("depth", "n_rows"), [(2, 400), (3, 200), (4, 60)])
def test_an_unfinished_search_is_no_worse_than_cart_and_within_its_gap(rng, depth, n_rows, monkeypatch):
    monkeypatch.setattr(search, "_CELLS_PER_CALL", 3000)
    X, y = noisy_table(rng, n_rows, 3)
    best = cost_of(OptimalTreeClassifier(depth).fit(X, y), X, y)
    costs, gaps = [cost_of(DecisionTreeClassifier(max_depth=depth).fit(X, y), X, y)], []
    for time_limit in 0, *(2**power for power in range(13)), 10**9:
        model = OptimalTreeClassifier(depth, time_limit=time_limit, n_jobs=1).fit(X, y)
        costs.append(cost_of(model, X, y))
        gaps.append(model.optimality_gap_)
        assert costs[-1] - gaps[-1] <= best + 1e-12
    assert costs == sorted(costs, reverse=True)
    assert costs[0] > costs[-1] == best
    assert len(set(gaps)) > 3
    assert gaps[-1] == 0


@pytest.mark.parametrize("time_limit", [0, None])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_carts_sets_of_levels_stay_unless_they_are_beaten(depth, time_limit):
    options = {"max_depth": depth, "categorical_features": [3]}
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = random_table(rng, 40, 4)
        X[:, 3] = np.where(np.isnan(X[:, 3]), np.nan, rng.integers(8 if seed else 1000, size=40))
        model = OptimalTreeClassifier(time_limit=time_limit, **options).fit(X, y)
        cost = cost_of(model, X, y)
        assert cost <= cost_of(DecisionTreeClassifier(**options).fit(X, y), X, y)
        assert cost - model.optimality_gap_ <= least_cost(X, y, np.ones(40), depth, categorical=[3]) + 1e-12


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ctrl_c_ends_a_search_that_would_take_years(rng, n_jobs):
    X, y = noisy_table(rng, 2000)
    model = OptimalTreeClassifier(n_jobs=n_jobs).fit(X[:50], y[:50])
    before = model.predict(X)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(max_depth=8).fit(X, y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.usefixtures("ticking_clock")
def test_a_longer_search_takes_no_more_memory(rng):
    X, y = noisy_table(rng, 1000)

    def peak(time_limit):
        tracemalloc.start()
        try:
            assert OptimalTreeClassifier(4, time_limit=time_limit, n_jobs=1).fit(X, y).optimality_gap_ > 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    OptimalTreeClassifier().fit(X[:100], y[:100])
    assert peak(10_000) < 1.2 * peak(2000)


def test_verbose_shows_the_error_and_the_gap(rng, capsys):
    X, y = noisy_table(rng, 200)
    model = OptimalTreeClassifier(verbose=True).fit(X, y)
    lines = re.findall(r"error ([\d.]+), optimality gap ([\d.]+)", capsys.readouterr().err)
    assert float(lines[0][1]) > 0
    assert lines[-1] == (f"{1 - model.score(X, y):.6f}", "0.000000")


def test_once_the_time_is_up_no_further_depth_is_begun(rng, monkeypatch):
    monkeypatch.setattr(
        search.Search, "_improve_subtrees", lambda *_: pytest.fail("It passes over all rows.")
    )
    X, y = rng.random((100, 2)), rng.integers(2, size=100)
    assert OptimalTreeClassifier(5, time_limit=0).fit(X, y).optimality_gap_ > 0
