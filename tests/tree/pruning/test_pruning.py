import numpy as np
import pandas as pd
import pytest
from naive import trees as naive
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn import tree as theirs
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold

from nearwood import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier
from nearwood._tree.predicting.packed_tree import SEARCHED
from nearwood._tree.pruning.folds import cross_validation_folds, hold_out
from nearwood._tree.settings import Targets

HOLDOUT = ["pre", "post", "reduced_error"]
pytestmark = pytest.mark.filterwarnings("ignore:pruning='pre' left a single leaf")


def noisy_table(rng, n_rows, missing=0.0):
    """Two columns of category codes and two of numbers, three classes, and a number to predict."""
    X = np.c_[rng.integers(3, size=n_rows), rng.integers(4, size=n_rows), rng.normal(size=(n_rows, 2))]
    number = X[:, 0] + (X[:, 1] == 2) * X[:, 3] + X[:, 2] + rng.normal(size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    return X, np.digitize(number, [0.3, 1.7]), number


def assert_is_a_compact_tree(model):
    clone(model)._set_state(model._get_state())


def loss_of(scoring, value, y):
    if scoring == "squared_error":
        return ((value[:, 0] - y) ** 2).mean()
    return ((value[0] - np.eye(3)[y]) ** 2).sum() if scoring == "brier" else value[0].argmax() != y


@pytest.mark.parametrize("method", HOLDOUT)
@pytest.mark.parametrize(
    "model, scoring",
    [
        (DecisionTreeClassifier(), "accuracy"),
        (DecisionTreeClassifier(min_samples_leaf=3), "brier"),
        (ID3Classifier(), "balanced_accuracy"),
        (C45Classifier(pruning=None), "brier"),
        (DecisionTreeRegressor(), "squared_error"),
    ],
)
def test_holdout_pruning_equals_rescoring_the_tree_for_every_decision(model, scoring, method, rng):
    X, y, number = noisy_table(rng, 130, missing=0.05)
    y = np.c_[number, number**2] if scoring == "squared_error" else y
    train, (X_val, y_val), weight = (X[:90], y[:90]), (X[90:], y[90:]), rng.choice([0.1, 0.2, 0.3], 40)
    model = clone(model).set_params(categorical_features=[0, 1], scoring=scoring).fit(*train)
    nodes, cells = model.tree_.nodes, model.schema_.read(X_val).dense()
    counted = weight / np.bincount(y_val, weight)[y_val] if scoring == "balanced_accuracy" else weight

    def score(cut):
        return -sum(
            w * share * loss_of(scoring, nodes.value[node], target)
            for row, target, w in zip(cells, y_val, counted, strict=True)
            for node, share, is_leaf in naive.visits(nodes, row, cut)
            if is_leaf
        )

    expected = naive.outline(nodes, naive.validation_cuts(nodes, method, score))
    pruned = model.prune(X_val, y_val, weight, method=method)
    assert naive.outline(pruned.tree_.nodes) == expected
    assert model.tree_.nodes is nodes
    assert_is_a_compact_tree(pruned)
    model.set_params(pruning=method).fit(*train, X_val=X_val, y_val=y_val, sample_weight_val=weight)
    assert naive.outline(model.tree_.nodes) == expected


@pytest.mark.parametrize(
    "pruning, leaves, right", [(None, 11, 3), ("pre", 3, 5), ("post", 7, 5), ("reduced_error", 3, 5)]
)
def test_the_watermelon_example(pruning, leaves, right, shared):
    table = pd.read_csv(shared / "data/small/watermelon_2.0.csv")
    X, y = table[["脐部", "色泽", "根蒂", "敲声", "纹理", "触感"]], (table["target"] == "否").astype(int)
    train = np.isin(np.arange(1, 18), [1, 2, 3, 6, 7, 10, 14, 15, 16, 17])
    validation = {"X_val": X[~train], "y_val": y[~train]} if pruning else {}
    model = ID3Classifier(pruning=pruning).fit(X[train], y[train], **validation)
    assert (model.get_n_leaves(), (model.predict(X[~train]) == y[~train]).sum()) == (leaves, right)


def test_pre_pruning_says_when_skewed_classes_leave_one_leaf(rng):
    X = rng.normal(size=(2000, 2))
    y = rng.random(2000) < np.where(X[:, 0] > 0, 0.3, 0.02)
    with pytest.warns(UserWarning, match="single leaf.*scoring='brier'"):
        assert DecisionTreeClassifier(pruning="pre", random_state=0).fit(X, y).get_n_leaves() == 1
    assert DecisionTreeClassifier(pruning="pre", scoring="brier", random_state=0).fit(X, y).get_n_leaves() > 1


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_validation_labels_that_training_never_saw_decide_nothing(class_weight, rng):
    X, y, _ = noisy_table(rng, 300)
    model = DecisionTreeClassifier(class_weight=class_weight).fit(X[:150], y[:150])
    with_strangers = model.prune(X[100:], np.r_[[7] * 50, y[150:]])
    assert naive.outline(with_strangers.tree_.nodes) == naive.outline(
        model.prune(X[150:], y[150:]).tree_.nodes
    )
    with pytest.raises(ValueError, match="none of the classes"):
        model.prune(X, np.array(list("abc"))[y])


@pytest.mark.parametrize("scale, offset", [(1e-9, 0), (1, 1e9)])
def test_regression_pruning_ignores_the_units_of_y(scale, offset, rng):
    X, _, y = noisy_table(rng, 200)
    model = DecisionTreeRegressor(pruning="reduced_error", min_samples_leaf=4, random_state=0)
    expected = naive.outline(model.fit(X, y).tree_.nodes)
    assert naive.outline(model.fit(X, y * scale + offset).tree_.nodes) == expected != ()


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), ID3Classifier(), DecisionTreeRegressor()])
def test_each_alpha_of_the_path_gives_the_cheapest_tree(model, rng):
    X, y, _ = noisy_table(rng, 150)
    model, path = clone(model).fit(X, y), model.cost_complexity_pruning_path(X, y)
    assert path.ccp_alphas[0] == 0 and (np.diff(path.ccp_alphas) >= 0).all()
    for alpha in np.unique(path.ccp_alphas)[1:]:
        tree = model.prune(ccp_alpha=alpha).tree_
        risk = (tree.impurity * tree.weighted_n_node_samples)[tree.n_children == 0].sum() / len(X)
        assert risk == pytest.approx(path.impurities[path.ccp_alphas == alpha][-1])
        _, cut = naive.cheapest_pruning(model.tree_.nodes, alpha + 1e-12)
        found = clone(model).set_params(ccp_alpha=alpha + 1e-12).fit(X, y)
        assert naive.outline(found.tree_.nodes) == naive.outline(model.tree_.nodes, cut)
    assert tree.node_count == 1


def test_the_path_and_best_first_growth_equal_scikit_learns(rng):
    X, _, y = noisy_table(rng, 400)
    X = X.astype(np.float32)
    ours, reference = (
        kind(min_samples_leaf=8) for kind in (DecisionTreeRegressor, theirs.DecisionTreeRegressor)
    )
    path, expected = (model.cost_complexity_pruning_path(X, y) for model in (ours, reference))
    assert_allclose(path.ccp_alphas, expected.ccp_alphas)
    assert_allclose(path.impurities, expected.impurities)
    full = clone(ours).fit(X, y)
    for count in (2, 7, 20, 1000):
        expected = reference.set_params(max_leaf_nodes=count).fit(X, y).predict(X)
        assert_allclose(ours.set_params(max_leaf_nodes=count).fit(X, y).predict(X), expected)
        assert_allclose(full.prune(max_leaves=count).predict(X), expected)


def test_a_multiway_tree_never_passes_its_limit_of_leaves(rng):
    model = ID3Classifier().fit(*noisy_table(rng, 200)[:2])
    for count in range(1, 30):
        pruned = model.prune(max_leaves=count)
        assert count - 3 < pruned.get_n_leaves() <= count
        assert_is_a_compact_tree(pruned)


@pytest.mark.parametrize(
    "scoring, metric",
    [
        ("accuracy", lambda model, X, y: model.score(X, y)),
        ("balanced_accuracy", lambda model, X, y: metrics.balanced_accuracy_score(y, model.predict(X))),
        ("brier", lambda model, X, y: -metrics.brier_score_loss(y, model.predict_proba(X)[:, 1])),
        ("squared_error", lambda model, X, y: -metrics.mean_squared_error(y, model.predict(X))),
    ],
)
def test_the_cross_validated_curve_equals_refitting_at_every_alpha(scoring, metric, rng):
    X, y, number = noisy_table(rng, 120)
    kind, y = (
        (DecisionTreeRegressor, number) if scoring == "squared_error" else (DecisionTreeClassifier, y > 0)
    )
    model = kind(pruning="cross_validated", cv=KFold(3), scoring=scoring, min_samples_leaf=3).fit(X, y)
    curve = model.cv_results_
    for alpha, leaves, mean in zip(
        curve["ccp_alpha"], curve["n_leaves"], curve["mean_test_score"], strict=True
    ):
        plain = kind(min_samples_leaf=3, ccp_alpha=alpha)
        assert plain.fit(X, y).get_n_leaves() == leaves
        plain.set_params(ccp_alpha=alpha if leaves > 1 else 1e9)
        scores = [metric(plain.fit(X[a], y[a]), X[b], y[b]) for a, b in KFold(3).split(X)]
        assert mean == pytest.approx(np.mean(scores))
    best = curve["mean_test_score"] >= curve["mean_test_score"].max() - 1e-12
    assert (model.ccp_alpha_, model.get_n_leaves()) == (
        curve["ccp_alpha"][best][-1],
        curve["n_leaves"][best][-1],
    )
    assert not hasattr(model.prune(max_leaves=2), "cv_results_")
    assert not hasattr(model.set_params(pruning=None).fit(X, y), "ccp_alpha_")


@pytest.mark.parametrize("kind", [DecisionTreeRegressor, C45Classifier])
def test_threads_do_not_change_cross_validation(kind, rng):
    X, y, _ = noisy_table(rng, 300, missing=0.05)
    alone = kind(pruning="cross_validated", random_state=0, n_jobs=1).fit(X, y)
    for n_jobs in 2, 4, 16:
        shared = clone(alone).set_params(n_jobs=n_jobs).fit(X, y)
        assert naive.outline(shared.tree_.nodes) == naive.outline(alone.tree_.nodes)
        for name, curve in alone.cv_results_.items():
            assert_array_equal(shared.cv_results_[name], curve)


def test_groups_reach_the_splitter(rng):
    X, y, _ = noisy_table(rng, 100)
    groups = rng.choice(list("abcdef"), 100)
    model = DecisionTreeClassifier(pruning="cross_validated", cv=GroupKFold(3)).fit(X, y, groups=groups)
    listed = clone(model).set_params(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    assert_array_equal(model.cv_results_["mean_test_score"], listed.cv_results_["mean_test_score"])


def test_rows_set_aside_are_stratified_and_keep_groups_together(rng):
    y = rng.permutation(np.repeat([0, 1, 2], [160, 40, 1])).astype(np.int32)
    targets, groups = Targets(y[:, None], (3,)), rng.integers(20, size=201)
    train, held = hold_out(targets, None, 0.25, seed=1)
    assert np.bincount(y[held]).tolist() == [40, 10] and sorted([*train, *held]) == list(range(201))
    assert 2 in y[hold_out(targets, None, 0.99, seed=1)[0]]
    for _, test in cross_validation_folds(4, None, targets, None, seed=1):
        assert np.bincount(y[test])[:2].tolist() == [40, 10]
    for train, test in [
        hold_out(targets, groups, 0.25, 1),
        *cross_validation_folds(4, None, targets, groups, 1),
    ]:
        assert len(set(groups[test])) == 5 and not set(groups[test]) & set(groups[train])


@pytest.mark.parametrize("pruning", ["post", "cross_validated", "pessimistic"])
@pytest.mark.parametrize("kind", [DecisionTreeClassifier, C45Classifier])
def test_rows_of_weight_zero_do_not_sway_pruning(kind, pruning, rng):
    X, y, _ = noisy_table(rng, 200)
    counts = rng.random(200) < 0.7
    model = kind(pruning=pruning, random_state=3)
    expected = model.fit(X[counts], y[counts]).predict_proba(X)
    assert_allclose(model.fit(X, y, sample_weight=counts).predict_proba(X), expected)


@pytest.mark.parametrize("raising", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_pessimistic_pruning_follows_its_definition(seed, raising):
    rng = np.random.default_rng(seed)
    X, y, _ = noisy_table(rng, 150, missing=[0, 0.05, 0.3][seed % 3])
    weight, confidence = rng.integers(1, 2 + seed // 3, size=150).astype(float), [0.25, 0.125][seed % 2]
    model = C45Classifier(pruning=None, confidence=confidence, subtree_raising=raising, min_cases=1)
    grown = model.set_params(categorical_features=[0, 1]).fit(X, y, weight).tree_.nodes
    outline, weights = naive.prune_like_c45(grown, X, y, weight, confidence, raising)
    for form in (np.asarray, sparse.csr_array):
        nodes = model.set_params(pruning="pessimistic").fit(form(X), y, weight).tree_.nodes
        assert naive.outline(nodes) == outline
        assert_allclose(nodes.weight[naive.leaves_in_order(nodes)], weights, atol=1e-6)
        assert_is_a_compact_tree(model)


def test_subtree_raising_with_scattered_categories_and_many_classes(rng):
    """Below the root, a node's few categories have high codes, so its routes are found by search."""
    side = rng.integers(2, size=6000)
    code = np.where(side, rng.choice([900, 1400, 1499], 6000), rng.integers(1500, size=6000))
    code[:1500], side[:1500] = np.arange(1500), 0
    y = np.where(side, 1 + code % 7 + rng.integers(5, size=6000), 0)
    X = np.c_[side, np.where((rng.random(6000) < 0.02) & (side == 1), np.nan, code)]
    model = C45Classifier(pruning=None, categorical_features=[1])
    grown = model.fit(X, y).tree_
    assert (grown.packed.tests["high_half"] == SEARCHED).any()
    outline, weights = naive.prune_like_c45(grown.nodes, X, y, np.ones(6000), 0.25, True)
    nodes = model.set_params(pruning="pessimistic").fit(X, y).tree_.nodes
    assert naive.outline(nodes) == outline
    assert_allclose(nodes.weight[naive.leaves_in_order(nodes)], weights)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, ID3Classifier, C45Classifier])
def test_weights_that_sum_to_one_prune_like_rows(kind, rng):
    X, y, _ = noisy_table(rng, 256)
    model = kind(pruning="pessimistic")
    expected = naive.outline(model.fit(X, y).tree_.nodes)
    assert naive.outline(model.fit(X, y, np.full(256, 1 / 256)).tree_.nodes) == expected != ()
    assert model.get_n_leaves() < kind(pruning=None).fit(X, y).get_n_leaves()


@pytest.mark.parametrize("pruning", [*HOLDOUT, "cross_validated", "pessimistic"])
def test_a_single_leaf_survives_pruning(pruning):
    assert C45Classifier(pruning=pruning).fit(np.zeros((20, 1)), [0, 1] * 10).get_n_leaves() == 1


def test_bad_requests_are_named(rng):
    X, y, _ = noisy_table(rng, 40)
    model = DecisionTreeClassifier().fit(X, y)
    for arguments, complaint in [
        ({}, "Say how to prune"),
        ({"X_val": X}, "both X_val and y_val"),
        ({"X_val": X, "y_val": y[1:]}, "inconsistent"),
        ({"X_val": X[:, :2], "y_val": y}, "2 features"),
        ({"X_val": X, "y_val": y, "method": "pessimistic"}, "'method'"),
        ({"ccp_alpha": -1}, "'ccp_alpha'"),
        ({"max_leaves": 0}, "'max_leaves'"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            model.prune(**arguments)
    with pytest.raises(ValueError, match="2 outputs"):
        DecisionTreeRegressor().fit(X, y).prune(X, np.c_[y, y])
    with pytest.raises(ValueError, match="fewer folds"):
        DecisionTreeClassifier(pruning="cross_validated", cv=41).fit(X, y)
    with pytest.raises(ValueError, match="nothing to validate on"):
        DecisionTreeClassifier(pruning="post", validation_fraction=0.001).fit(X, y)
    with pytest.raises(ValueError, match="each of the 40 rows"):
        DecisionTreeClassifier(pruning="post").fit(X, y, groups=[1, 2])
    with pytest.warns(UserWarning, match="does not use X_val"):
        model.fit(X, y, X_val=X, y_val=y)
