"""Many classes are pruned a block at a time, which must change no answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from nearwood import C45Classifier, DecisionTreeClassifier
from nearwood._tree.pruning import scoring, subtree_raising

N_CLASSES = 40


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    for module in scoring, subtree_raising:
        monkeypatch.setattr(module, "BLOCK_VALUES", 200)


def table(rng, n_rows):
    X = rng.random((n_rows, 3))
    return X, (X[:, 0] * N_CLASSES + 3 * rng.random(n_rows)).astype(int) % N_CLASSES


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy", "brier", "neg_log_loss"])
def test_every_pruning_scores_what_its_predictions_do(name, rng):
    X, y = table(rng, 1200)
    train, test = np.arange(600), np.arange(600, 1200)
    # With all rows in the fold's training set, its tree is the final tree.
    model = DecisionTreeClassifier(min_samples_leaf=8, scoring=name, cv=[(np.r_[train, test], test)])
    curve = model.set_params(pruning="cross_validated").fit(X, y).cv_results_
    full = model.set_params(pruning=None).fit(X, y)
    for step in np.linspace(0, len(curve["n_leaves"]) - 2, 5).astype(int):
        pruned = full.prune(ccp_alpha=curve["ccp_alpha"][step])
        assert pruned.get_n_leaves() == curve["n_leaves"][step]
        shares = pruned.predict_proba(X[test])
        expected = {
            "accuracy": metrics.accuracy_score(y[test], pruned.predict(X[test])),
            "balanced_accuracy": metrics.balanced_accuracy_score(y[test], pruned.predict(X[test])),
            "brier": -((shares - np.eye(N_CLASSES)[y[test]]) ** 2).sum(axis=1).mean(),
            "neg_log_loss": -metrics.log_loss(y[test], shares),
        }
        assert curve["mean_test_score"][step] == pytest.approx(expected[name])


def test_after_subtree_raising_each_node_holds_the_shares_of_its_rows(rng):
    X, y = table(rng, 1200)
    model = C45Classifier().fit(X, y)
    assert model.get_n_leaves() != C45Classifier(subtree_raising=False).fit(X, y).get_n_leaves()
    counts = model.decision_path(X).T @ np.eye(N_CLASSES)[y]
    assert_allclose(model.tree_.weighted_n_node_samples, counts.sum(axis=1))
    assert_allclose(model.tree_.value[:, 0], counts / counts.sum(axis=1, keepdims=True))
