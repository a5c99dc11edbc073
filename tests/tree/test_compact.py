"""Sparse shares and compact nodes hold the same tree as dense arrays do."""

import pickle

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

import nearwood as nw
from nearwood._tree.compact import CompactNodes
from nearwood._tree.sparse_shares import SparseShares


def make_rows(rng, n_classes, n_rows=300):
    """Few distinct rows, so that some leaves stay mixed. Columns 2 and 3 can be categories."""
    X = rng.integers([12, 3, 5, 4], size=(n_rows, 4)).astype(float)
    y = (7 * X[:, 0] + X[:, 2] + rng.integers(2, size=n_rows)).astype(int) % n_classes
    X[rng.random(X.shape) < 0.03] = np.nan
    return X, y


CATEGORIES = {"categorical_features": [2, 3]}
MODELS = {
    "gini": lambda: nw.DecisionTreeClassifier(),
    "entropy": lambda: nw.DecisionTreeClassifier(criterion="entropy", **CATEGORIES),
    "balanced": lambda: nw.DecisionTreeClassifier(class_weight="balanced", min_samples_leaf=3),
    "smoothed": lambda: nw.DecisionTreeClassifier(smoothing=5.0),
    "best first": lambda: nw.DecisionTreeClassifier(max_leaf_nodes=9),
    "pessimistic": lambda: nw.DecisionTreeClassifier(pruning="pessimistic"),
    "held out": lambda: nw.DecisionTreeClassifier(pruning="reduced_error", random_state=0),
    "cross-validated": lambda: nw.DecisionTreeClassifier(
        pruning="cross_validated", scoring="balanced_accuracy", random_state=0
    ),
    "root": lambda: nw.DecisionTreeClassifier(ccp_alpha=9.0),
    "id3": lambda: nw.ID3Classifier(**CATEGORIES),
    "c45": lambda: nw.C45Classifier(**CATEGORIES),
    "c45 unpruned": lambda: nw.C45Classifier(pruning=None, **CATEGORIES),
    "regression": lambda: nw.DecisionTreeRegressor(**CATEGORIES),
}


def arrays_of(tree):
    return tree.nodes._replace(value=tree.training_value)._asdict() | {"majority": tree.majority}


def assert_same(found, expected, rtol=0):
    found = arrays_of(found)
    for name, wanted in arrays_of(expected).items():
        if not rtol:
            assert_array_equal(found[name], wanted, err_msg=name, strict=True)
        elif name != "majority":  # Rounding decides ties.
            assert_allclose(found[name], wanted, rtol, rtol, err_msg=name, strict=True)


@pytest.mark.parametrize("n_classes", [2, 5, 40])
@pytest.mark.parametrize("name", MODELS)
def test_files_and_pickles_keep_every_bit(name, n_classes, rng, tmp_path):
    X, y = make_rows(rng, n_classes)
    model = MODELS[name]().fit(X, y)
    nw.save(model, tmp_path / "model")
    for twin in nw.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert isinstance(twin.tree_.held_nodes, CompactNodes)
        predict = "predict" if name == "regression" else "predict_proba"
        for method in "predict", predict, "apply":
            for rows in X, X[:1], X[7:8]:
                assert_array_equal(getattr(twin, method)(rows), getattr(model, method)(rows))
        assert_same(twin.tree_, model.tree_)  # By now the tests are read back from the packed tree.


@pytest.mark.parametrize("name", [name for name in MODELS if name != "regression"])
def test_many_classes_give_the_tree_that_dense_shares_would(name, rng, monkeypatch):
    X, y = make_rows(rng, 40)
    model = MODELS[name]().fit(X, y)
    assert isinstance(model.tree_.nodes.value, SparseShares) or name == "c45"
    for module in "growing.assembly", "pruning.scoring", "pruning.subtree_raising":
        monkeypatch.setattr(f"nearwood._tree.{module}.MAX_DENSE_CLASSES", 40)
    dense = MODELS[name]().fit(X, y)
    assert isinstance(dense.tree_.nodes.value, np.ndarray)
    rtol = 1e-12 if name in ("balanced", "c45", "c45 unpruned") else 0
    assert_same(model.tree_, dense.tree_, rtol)
    assert_allclose(model.predict_proba(X), dense.predict_proba(X), rtol)
    if name == "cross-validated":
        assert_allclose(model.cv_results_["mean_test_score"], dense.cv_results_["mean_test_score"])
    assert rtol or nw.export_text(model) == nw.export_text(dense)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_whole_weights_leave_nothing_to_store_for_inner_nodes(criterion, n_outputs, rng):
    X, y = make_rows(rng, 5, 2000)
    y = np.c_[y, X[:, 1] > 0][:, :n_outputs]
    model = nw.DecisionTreeClassifier(criterion=criterion).fit(X, y, rng.integers(50, size=len(y)))
    small = model.tree_.compact_nodes
    assert small.impurity == criterion and isinstance(small.value, SparseShares)
    assert len(small.n_rows) == len(small.weight) == model.get_n_leaves()
    assert_same(model.tree_.compacted(), model.tree_)


def test_fractional_weights_come_back_but_for_rounding(rng):
    X, y = make_rows(rng, 5)
    tree = nw.DecisionTreeClassifier().fit(X, y, rng.random(len(y))).tree_
    assert_same(tree.compacted(), tree, 1e-12)
    assert_array_equal(tree.compacted().predict(X), tree.predict(X))


def test_shares_that_a_constraint_has_clipped_are_kept(rng):
    X, y = make_rows(rng, 2)
    tree = nw.DecisionTreeClassifier(monotonic_cst=[1, 1, 0, 0]).fit(np.nan_to_num(X), y).tree_
    assert_same(tree.compacted(keep_inner=True), tree)


def test_hundreds_of_classes_take_room_only_in_their_own_leaves(rng):
    X, y = rng.random((600, 2)), np.arange(600) % 200
    model = nw.DecisionTreeClassifier().fit(X, y)
    assert len(model.tree_.nodes.value.share) == 200
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.predict_proba(X), np.eye(200)[y])
    assert_array_equal(model.predict_proba(X[5:6]), np.eye(200)[5:6])


def test_leaves_that_are_alike_share_a_row(rng):
    X = rng.random((500, 2))
    assert nw.DecisionTreeClassifier().fit(X, np.arange(500) % 3).tree_.compact_nodes.value.n_table_rows == 3


def test_methods_leave_a_compact_tree_compact(rng):
    X, y = make_rows(rng, 5)
    full = nw.DecisionTreeClassifier(**CATEGORIES).fit(X, y).tree_
    tree = full.compacted()
    assert_array_equal(tree.predict(X), full.predict(X))
    assert_array_equal(tree.compute_feature_importances(), full.compute_feature_importances())
    assert (tree.decision_path(X) != full.decision_path(X)).nnz == 0
    assert (tree.max_depth, tree.n_leaves) == (full.max_depth, full.n_leaves)
    assert_same(pickle.loads(pickle.dumps(tree)), tree.expanded())
    assert "nodes" not in vars(tree)
    assert_same(tree, full)


@pytest.mark.parametrize("name", ["gini", "c45", "regression"])
def test_trees_survive_skops(name, rng):
    X, y = make_rows(rng, 5)
    model = MODELS[name]().fit(X, y)
    stored = skops.io.dumps(model)
    loaded = skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_same(loaded.tree_, model.tree_)
