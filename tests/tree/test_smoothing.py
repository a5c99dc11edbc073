import pickle

import numpy as np
import pytest
from naive.trees import children, outline, validation_cuts, visits
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import nearwood as nw

X, y = make_classification(400, 6, n_informative=4, n_classes=3, flip_y=0.2, random_state=0)
ESTIMATORS = [nw.DecisionTreeClassifier, nw.DecisionTreeRegressor, nw.ID3Classifier, nw.C45Classifier]


def answers(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_follows_the_published_formula_and_changes_no_split(estimator):
    plain = estimator().fit(X, y).tree_
    model = estimator(smoothing=12).fit(X, y)
    assert outline(model.tree_.nodes) == outline(plain.nodes)
    expected = plain.value.copy()
    for node in range(plain.node_count):
        for child in children(plain.nodes, node):
            step = plain.value[child] - plain.value[node]
            expected[child] = expected[node] + step / (1 + 12 / plain.n_node_samples[node])
    np.testing.assert_allclose(model.tree_.value, expected, atol=1e-14)
    for rows in X, X[:1]:
        at_leaves = expected[model.apply(rows), 0]
        np.testing.assert_allclose(answers(model, rows).reshape(at_leaves.shape), at_leaves, atol=1e-14)


def test_no_leaf_is_certain_and_labels_follow_the_shares():
    model = nw.DecisionTreeClassifier(smoothing=50).fit(X[:300], y[:300])
    shares = model.predict_proba(X)
    assert shares.min() > 0 and shares.max() < 1
    assert (model.predict(X) == shares.argmax(axis=1)).all()
    plain = nw.DecisionTreeClassifier().fit(X[:300], y[:300])
    assert log_loss(y[300:], shares[300:]) < log_loss(y[300:], plain.predict_proba(X[300:])) / 5


def test_weights_count_as_rows_unless_their_mean_is_below_one(rng):
    weight = rng.integers(1, 4, len(y))
    model = nw.DecisionTreeRegressor(max_depth=3, smoothing=30)
    copies = clone(model).fit(X.repeat(weight, axis=0), y.repeat(weight)).predict(X)
    np.testing.assert_allclose(clone(model).fit(X, y, weight).predict(X), copies)
    tiny = clone(model).fit(X, y, np.full(len(y), 1e-6)).predict(X)
    np.testing.assert_allclose(tiny, model.fit(X, y).predict(X))


def test_monotonic_constraints_hold(rng):
    model = nw.DecisionTreeRegressor(smoothing=8, monotonic_cst=[1, -1, 0, 0, 0, 0])
    model.fit(X, X[:, 0] - X[:, 1] + X[:, 2] + rng.normal(size=len(X)))
    for step in 0.1, 1.0:
        assert (model.predict(X + [step, -step, 0, 0, 0, 0]) >= model.predict(X) - 1e-12).all()


def test_the_fitted_strength_survives_files_pickles_and_pruning(tmp_path):
    model = nw.DecisionTreeClassifier(smoothing=20).fit(X, y)
    expected = model.predict_proba(X)
    model.set_params(smoothing=0)  # This waits for the next fit.
    nw.save(model, tmp_path / "model")
    for copy in nw.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), model.prune(ccp_alpha=0.0):
        np.testing.assert_array_equal(copy.predict_proba(X), expected)
    small = nw.DecisionTreeClassifier(smoothing=20, max_leaf_nodes=5).fit(X, y)
    np.testing.assert_allclose(model.prune(max_leaves=5).predict_proba(X), small.predict_proba(X))


def test_texts_say_so_and_keep_counts_true():
    model = nw.DecisionTreeClassifier(smoothing=4, class_weight={1: 3}).fit(
        [[0], [0], [1], [1]], [0, 0, 1, 1]
    )
    first, *_, note = nw.export_text(model, show_weights=True).splitlines()[1:]
    assert first.endswith("weights: [2.00, 0.00] class: 0 (2 rows; 0: 2 (100%); weighted 0: 75%, 1: 25%)")
    assert "smoothed" in note and "smoothed" in nw.export_svg(model)


@pytest.mark.parametrize("strength", [-1, np.inf, np.nan, "auto", None])
def test_refuses(strength):
    with pytest.raises(ValueError, match="smoothing"):
        nw.DecisionTreeClassifier(smoothing=strength).fit(X, y)


@pytest.mark.parametrize("smoothing", [0, 10])
@pytest.mark.parametrize("method", ["pre", "post", "reduced_error"])
def test_pruning_by_log_loss_is_pruning_by_the_whole_trees_score(method, smoothing):
    model = nw.DecisionTreeClassifier(max_depth=4, smoothing=smoothing).fit(X[:300], y[:300])
    tree = model.tree_

    def score(cut):
        ends = [list(visits(tree.nodes, row, cut))[-1][0] for row in X[300:]]
        return -log_loss(y[300:], tree.value[ends, 0])

    pruned = model.prune(X[300:], y[300:], method=method, scoring="neg_log_loss")
    assert outline(pruned.tree_.nodes) == outline(tree.nodes, validation_cuts(tree.nodes, method, score))


def test_cross_validation_reports_the_log_loss():
    train, test = np.arange(300), np.arange(300, 400)
    model = nw.DecisionTreeClassifier(smoothing=10, scoring="neg_log_loss")
    expected = -log_loss(y[test], model.fit(X[train], y[train]).predict_proba(X[test]))
    model.set_params(pruning="cross_validated", cv=[(train, test)]).fit(X, y)
    assert model.cv_results_["mean_test_score"][0] == pytest.approx(expected)
