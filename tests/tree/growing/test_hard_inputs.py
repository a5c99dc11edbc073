"""Inputs on which a grower is easily wrong, through the estimators."""

import subprocess
import sys

import numpy as np
import pytest
import stress
from naive import splits as naive
from numpy.testing import assert_allclose, assert_array_equal

from nearwood import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from nearwood._data import Table
from nearwood._tree.growing import PreparedData, assembly, grow
from nearwood._tree.settings import Settings, Targets
from nearwood._tree.values import dense_values

REGRESSION_CRITERIA = ["squared_error", "poisson", "absolute_error"]


@pytest.mark.parametrize("estimator", [C45Classifier, ID3Classifier, DecisionTreeClassifier])
@pytest.mark.parametrize("n_jobs", [2, stress.MORE_THREADS_THAN_CORES])
def test_a_node_that_threads_share_may_have_only_leaves_below_it(estimator, n_jobs, rng, monkeypatch):
    X = rng.standard_normal((20_000, 20))
    X[:, 1], X[::10, 2] = rng.integers(3, size=len(X)), np.nan
    stress.fill_fresh_arrays_with_junk(monkeypatch)
    for _ in range(3):
        assert estimator(n_jobs=n_jobs).fit(X, X[:, 0] > 0).get_n_leaves() == 2


def test_poisson_joins_a_category_of_zeros_to_the_best_other_one():
    model = DecisionTreeRegressor(criterion="poisson", max_depth=1)
    model.fit([["a"], ["b"], ["c"], ["c"]], [4, 0, 5, 2])
    assert_allclose(model.predict([["a"], ["b"], ["c"]]), [2, 2, 3.5])


@pytest.mark.parametrize("seed", range(3))
def test_poisson_finds_the_best_subset_of_many_categories(seed):
    rng = np.random.default_rng(seed)
    x, w = np.arange(12.0), rng.random(12) ** 4 + 1e-3
    y = np.where(x < 4, 0, 5 + rng.random(12))[:, None]
    settings = Settings(criterion="poisson", max_depth=1, guard_many_levels=False)
    nodes = grow(PreparedData(Table(x[:, None]), np.array([12])), Targets(y, (), w), settings)
    found = naive.gain(y, w, naive.branches(nodes, 0, x) == 0, "poisson")
    assert found == pytest.approx(naive.best_gain(x[:, None], y, w, [True], "poisson"))


@pytest.mark.parametrize("criterion", REGRESSION_CRITERIA)
@pytest.mark.parametrize("power", [-1000, -664, 664, 1000])
def test_the_unit_of_the_targets_changes_no_split(criterion, power, rng):
    X, y = rng.standard_normal((60, 3)), rng.integers(1, 9, 60) * 1.0
    plain, scaled = (
        DecisionTreeRegressor(criterion=criterion).fit(X, y * unit).tree_ for unit in (1, 2.0**power)
    )
    assert_array_equal(scaled.threshold, plain.threshold)
    assert_allclose(scaled.value, plain.value * 2.0**power)


@pytest.mark.parametrize("criterion", REGRESSION_CRITERIA)
@pytest.mark.parametrize("values", [(1e-200, 2e-200), (1e200, 2e200), (1e-200, 2e-200, 1, 2, 1e200)])
def test_tiny_and_huge_targets_each_get_their_leaf(criterion, values):
    y = np.repeat(values, 5)
    X = np.arange(len(y))[:, None]
    model = DecisionTreeRegressor(criterion=criterion).fit(X, y)
    assert model.get_n_leaves() == len(values)
    assert_allclose(model.predict(X), y)


@pytest.mark.parametrize("other", [1e-200, 1e200])
def test_zero_is_told_from_a_tiny_or_huge_target(other):
    X, y = np.arange(10)[:, None], np.repeat([0, other], 5)
    model = DecisionTreeRegressor().fit(X, y)
    assert model.get_n_leaves() == 2
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("estimator", [C45Classifier, ID3Classifier, DecisionTreeClassifier])
@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_tiny_and_huge_weights_split_as_any_others(estimator, weight):
    X = np.arange(60.0)[:, None] / 3
    model = estimator(pruning=None).fit(X, np.arange(60) > 7, np.full(60, weight))
    assert model.tree_.n_node_samples.tolist() == [60, 8, 52]


@pytest.mark.parametrize("algorithm", ["cart", "id3"])
def test_the_shares_of_many_classes_survive_being_stored_sparsely(algorithm, rng, monkeypatch):
    X = np.column_stack([rng.standard_normal(900), rng.integers(9, size=900)])
    targets = Targets(rng.integers(300, size=(900, 1), dtype=np.int32), (300,))
    arguments = PreparedData(Table(X), np.array([0, 9])), targets, Settings(algorithm, "entropy")
    stored_sparsely = grow(*arguments)
    monkeypatch.setattr(assembly, "MAX_DENSE_CLASSES", 300)
    assert_allclose(dense_values(stored_sparsely), grow(*arguments).value)


MANY_CLASSES = """
import resource, numpy as np, nearwood
rng = np.random.default_rng(0)
X, y = rng.standard_normal((6_000, 2)), np.arange(6_000) % 2_000
model = nearwood.DecisionTreeClassifier(n_jobs=1).fit(X[:9], y[:9] % 3)
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 100_000_000, -1))
print(model.fit(X, y).get_n_leaves())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_thousands_of_classes_fit_in_little_memory():
    """Nearly 12,000 nodes of 2,000 float64 shares would take 190 MB."""
    printed = subprocess.run([sys.executable, "-c", MANY_CLASSES], capture_output=True, text=True).stdout
    assert int(printed) > 5_900


def test_a_tree_too_large_for_memory_gives_its_true_size(rng, monkeypatch):
    def refuse(*_):
        raise MemoryError

    X, targets = rng.standard_normal((50, 2)), Targets(rng.standard_normal((50, 1)), ())
    monkeypatch.setattr("nearwood._tree.growing.fit.assemble", refuse)
    with pytest.raises(MemoryError, match=r"as it has 99 nodes.*max_leaf_nodes"):
        grow(PreparedData(Table(X), np.zeros(2, int)), targets, Settings(criterion="squared_error"))
