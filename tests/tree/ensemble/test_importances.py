"""`oob_importances`, against shuffling each column of the table and predicting again."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier

import nearwood as nw
from nearwood._tree.ensemble import shuffling


def by_the_definition(forest, X, y, weight):
    variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    falls = np.zeros((X.shape[1], len(forest)))
    for position, (tree, drawn) in enumerate(zip(forest, forest.estimators_samples_, strict=True)):
        rows = np.setdiff1d(np.flatnonzero(weight), drawn)
        donors = np.random.default_rng([0, tree.random_state]).permutation(rows)
        tables = [X.iloc[rows].assign(**{name: X[name].array[donors]}) for name in X]
        errors = np.array([tree.predict(each) - y[rows] for each in [X.iloc[rows], *tables]])
        losses = np.average(errors != 0 if is_classifier(tree) else errors**2 / variance, 1, weight[rows])
        falls[:, position] = losses[1:] - losses[0]
    return falls


@pytest.mark.parametrize("kind", [nw.RandomForestClassifier, nw.ExtraTreesRegressor])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_they_are_the_fall_in_each_trees_score(kind, is_weighted, table, rng):
    X, y = table
    weight = rng.integers(3, size=len(y)) if is_weighted else np.ones(len(y))
    forest = kind(4, bootstrap=True, random_state=0).fit(X, y, weight)
    found = nw.oob_importances(forest, X, y)
    assert_allclose(found.importances, by_the_definition(forest, X, y, weight), atol=1e-12)
    assert_array_equal(found.importances_mean, found.importances.mean(axis=1))


def test_a_column_of_noise_with_many_values_does_not_lead(rng):
    X = np.column_stack([rng.integers(2, size=2000), rng.normal(size=2000)])
    y = X[:, 0].astype(bool) ^ (rng.random(2000) < 0.25)
    forest = nw.RandomForestClassifier(20, random_state=0).fit(X, y)
    assert forest.feature_importances_.argmax() == 1
    signal, noise = nw.oob_importances(forest, X, y).importances_mean
    assert signal > 0.08 > 0.02 > abs(noise)


def test_units_layout_threads_and_files_change_nothing(rng, tmp_path):
    X = rng.normal(size=(60_000, 5)) * (rng.random((60_000, 5)) < 0.7)
    y = X @ np.arange(5)
    forest = nw.RandomForestRegressor(2, max_samples=500, random_state=0, n_jobs=1).fit(X, y)
    expected = nw.oob_importances(forest, X, y).importances
    assert len(y) * 2 > shuffling._MOVES_PER_CALL  # The kernel is called several times.
    assert expected.mean(axis=1).argsort().tolist() == [0, 1, 2, 3, 4]
    nw.save(forest.set_params(n_jobs=2).fit(X, y * 2.0**600), tmp_path / "forest")
    found = nw.oob_importances(nw.load(tmp_path / "forest"), sparse.csr_array(X), y * 2.0**600)
    assert_allclose(found.importances, expected, rtol=1e-9)


def test_other_rows_and_other_models_are_refused(table):
    X, y = table
    forest = nw.RandomForestClassifier(2).fit(X, y)
    for rows in (slice(None, None, -1), slice(100)):
        with pytest.raises(ValueError, match="training rows, in the same order"):
            nw.oob_importances(forest, X[rows], y[rows])
    with pytest.raises(ValueError, match="bootstrap=True"):
        nw.oob_importances(nw.ExtraTreesClassifier(2).fit(X, y), X, y)
    with pytest.raises(TypeError, match="takes a nearwood forest"):
        nw.oob_importances(forest[0], X, y)
