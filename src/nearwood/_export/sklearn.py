"""A tree as a real scikit-learn tree. This is the one place that relies on scikit-learn's internals."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .._data import Schema
from .codegen_common import BinaryTree, single_branch_for_missing, to_binary_tree
from .conditions import Condition, ConditionFormatter
from .view import TreeView

_SHARED_PARAMETERS = (
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "class_weight",
)
_UNDEFINED = -2  # a leaf's feature and threshold


def to_sklearn(decision_tree: Any, *, encode: bool = False, missing: str = "exact") -> Any:
    """A fitted scikit-learn tree with the same answers and leaf numbers, for tools such as shap and dtreeviz.

    scikit-learn narrows its input, so the answers are exact for numbers that float32 can hold.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree
    encode : bool, default=False
        Those tools know only tests of numbers. True returns a `Pipeline` whose first step turns each test
        of a category or a time into a column of 0 and 1, and whose last step is the tree on those columns.
    missing : {"exact", "heaviest"}, default="exact"
        "heaviest" lets a C4.5 tree through, with each missing cell taking the heaviest branch.
    """
    view = TreeView(decision_tree)
    tree = to_binary_tree(view, single_branch_for_missing(view, missing, "a scikit-learn tree"))
    feature = view.nodes.feature[tree.source].astype(np.intp)
    threshold = view.nodes.threshold[tree.source]
    numeric = [at for at, column in enumerate(view.columns) if column.kind in ("number", "boolean")]
    if encode:
        encoder = _rewrite_tests(view, tree, numeric, feature, threshold)
        estimator = _estimator(view, tree, feature, threshold, len(encoder.names))
        return Pipeline([("encode", encoder), ("tree", estimator)])
    if others := sorted(set(range(len(view.columns))) - set(numeric)):
        raise ValueError(
            f"Column {view.keys[others[0]]!r} is a {view.columns[others[0]].kind}, but the tools that read "
            "scikit-learn trees know only tests of numbers. Pass encode=True for a pipeline that turns the "
            "other tests into columns of 0 and 1."
        )
    estimator = _estimator(view, tree, feature, threshold, len(view.columns))
    if hasattr(decision_tree, "feature_names_in_"):
        estimator.feature_names_in_ = decision_tree.feature_names_in_.copy()
    return estimator


class BinaryTest(NamedTuple):
    """Yes for cells among `codes`, or else on one side of the threshold. No if missing."""

    column: int
    codes: tuple[int, ...] | None
    threshold: float | None
    above: bool


class BinaryTestEncoder(TransformerMixin, BaseEstimator):
    """A table's numeric columns, then 0 or 1 for each binary_test. It has nothing to learn in `fit`."""

    def __init__(self, schema: Schema, numeric: list[int], tests: list[BinaryTest], names: list[str]) -> None:
        self.schema = schema
        self.numeric = numeric
        self.tests = tests
        self.names = names

    def fit(self, X: Any, y: Any = None) -> Self:
        return self

    def transform(self, X: Any) -> np.ndarray:
        table = self.schema.read(X, self)
        columns = table.dense(order="F").T if table.is_sparse else table.columns
        result = np.zeros((table.n_rows, len(self.names)), np.float32, order="F")
        for place, at in enumerate(self.numeric):
            result[:, place] = columns[at]
        for place, (at, codes, threshold, above) in enumerate(self.tests, len(self.numeric)):
            if codes is not None:
                result[:, place] = np.isin(columns[at], codes)
            else:
                result[:, place] = (np.greater if above else np.less_equal)(
                    columns[at], np.float64(threshold)
                )
        return result

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return True


def _rewrite_tests(
    view: TreeView, tree: BinaryTree, numeric: list[int], feature: np.ndarray, threshold: np.ndarray
) -> BinaryTestEncoder:
    """Change `tree`, `feature` and `threshold` to test the columns of the encoder that this returns."""
    is_binary_test = (feature >= 0) & ~np.isin(feature, numeric)
    tests: dict[BinaryTest, int] = {}
    places = []
    for node in np.flatnonzero(is_binary_test).tolist():
        column = feature.item(node)
        missing_left = tree.missing_left.item(node)
        if math.isnan(threshold[node]):
            binary_test = BinaryTest(column, tuple(sorted(tree.members[node])), None, False)
        else:
            binary_test = BinaryTest(column, None, threshold.item(node), missing_left)
        places.append(tests.setdefault(binary_test, len(numeric) + len(tests)))
        if not missing_left:  # No, and so missing, is 0 and goes left.
            tree.left[node], tree.right[node] = tree.right[node], tree.left[node]
    feature[:] = np.searchsorted(numeric, feature)
    feature[is_binary_test] = places
    threshold[is_binary_test] = 0.5
    tree.missing_left[is_binary_test] = True

    keys = [str(key) if view.is_named else f"x{key}" for key in view.keys]
    formatter = ConditionFormatter(view, (), None)
    names = dict.fromkeys(keys[at] for at in numeric)
    for column, codes, bound, above in tests:
        test = formatter.test(
            Condition(column, False, bound if above else None, None if above else bound, codes)
        )
        name = f"{keys[column]} {test}"
        names[f"{name} #{len(names)}" if name in names else name] = None  # Long sets can be shortened alike.
    return BinaryTestEncoder(view.model.schema_, numeric, list(tests), list(names) or ["nothing"])


def _estimator(
    view: TreeView, tree: BinaryTree, feature: np.ndarray, threshold: np.ndarray, n_features: int
) -> Any:
    model = view.model
    n_outputs = view.tree.n_outputs
    # A fit on two rows sets the private attributes, and shows the layout of nodes, of any version.
    estimator = DecisionTreeClassifier() if view.classes else DecisionTreeRegressor()
    estimator.fit(np.zeros((2, n_features)), np.ones((2, n_outputs)))
    criterion = getattr(model, "criterion", "entropy")
    estimator.set_params(
        criterion={"gain_ratio": "entropy", "friedman_mse": "squared_error"}.get(criterion, criterion)
    )
    estimator.set_params(
        **{name: getattr(model, name) for name in _SHARED_PARAMETERS if hasattr(model, name)}
    )
    if view.classes:
        estimator.classes_ = (
            model.classes_.copy() if n_outputs == 1 else [labels.copy() for labels in model.classes_]
        )
        estimator.n_classes_ = model.n_classes_

    kind, arguments, state = estimator.tree_.__reduce__()
    is_leaf = tree.left < 0
    n_rows, weight, impurity, value = _statistics(view, tree)
    fields = {
        "left_child": tree.left,
        "right_child": tree.right,
        "feature": np.where(is_leaf, _UNDEFINED, feature),
        "threshold": np.where(is_leaf, _UNDEFINED, threshold),
        "impurity": impurity,
        "n_node_samples": n_rows,
        "weighted_n_node_samples": weight,
        "missing_go_to_left": tree.missing_left,
        "split_kind": -is_leaf.astype(np.int8),  # from 1.10: -1 is a leaf, 0 a threshold
    }
    nodes = np.zeros(len(is_leaf), state["nodes"].dtype)
    for name in fields.keys() & nodes.dtype.names:  # type: ignore[operator]
        nodes[name] = fields[name]
    estimator.tree_ = kind(arguments[0], view.tree.n_classes.copy(), *arguments[2:])
    estimator.tree_.__setstate__(
        {"max_depth": tree.depth(), "node_count": len(nodes), "nodes": nodes, "values": value}
    )
    return estimator


def _statistics(view: TreeView, tree: BinaryTree) -> tuple[np.ndarray, ...]:
    """Rows, weight, impurity and value of each node. An added node pools the nodes that it leads to."""
    nodes = view.nodes
    n_rows, weight, impurity, value = (
        array[tree.source] for array in (nodes.n_rows, nodes.weight, nodes.impurity, nodes.value)
    )
    weight[weight == 0] = weight[weight > 0].min() * 1e-12  # shap refuses a tree with an empty leaf.
    for node, group in enumerate(tree.added, view.tree.node_count):
        part = slice(group.start, group.stop)
        n_rows[node] = n_rows[part].sum()
        weight[node] = weight[part].sum()
        if n_rows[node] > 0:
            shares = value[node] = np.average(value[part], axis=0, weights=weight[part])
            terms = (
                1 - shares
                if getattr(view.model, "criterion", "") == "gini"
                else -np.log2(np.where(shares, shares, 1))
            )
            impurity[node] = (shares * terms).sum() / len(shares)
    if view.tree.tie_margin:  # scikit-learn takes the largest share, however slight its lead.
        ours = value[: view.tree.node_count]
        np.put_along_axis(ours, view.tree.majority[..., None], ours.max(axis=2, keepdims=True), axis=2)
    return n_rows, weight, impurity, value
