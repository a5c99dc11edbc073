"""A tree as a real scikit-learn tree. This is the one place that relies on scikit-learn's internals."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags

from .._tree.rounding import thresholds_for_float32, to_float32
from .codegen_common import BinaryTree, single_branch_for_missing, to_binary_tree
from .formatting import count_text
from .sklearn_encoder import rewrite_tests
from .view import TreeView

_SHARED_PARAMETERS = (
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "class_weight",
)
_UNDEFINED = -2  # a leaf's feature and threshold
_CELLS_AT_ONCE = 1 << 22  # A sparse table is made dense in blocks of this size.
_WAY_OUT = "Pass encode=True for a pipeline that is exact."


def to_sklearn(decision_tree: Any, *, encode: bool = False, missing: str = "exact", X: Any = None) -> Any:
    """A fitted scikit-learn tree with the same answers and leaf numbers, for tools such as shap and dtreeviz.

    scikit-learn rounds its input to float32. If that sends a training row to another leaf, the tree is
    refused, unless `encode` is True.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree
    encode : bool, default=False
        True returns a `Pipeline` that is exact for any table. Its first step rounds numbers without crossing
        a threshold, and turns each test of a category or a time into a column of 0 and 1. Its last step is
        the tree on those columns.
    missing : {"exact", "heaviest"}, default="exact"
        "heaviest" lets a C4.5 tree through, with each missing cell taking the heaviest branch.
    X : table, default=None
        Check the rounding on these rows instead of on the training rows.
    """
    view = TreeView(decision_tree)
    tree = to_binary_tree(view, single_branch_for_missing(view, missing, "a scikit-learn tree"))
    feature = view.nodes.feature[tree.source].astype(np.intp)
    threshold = view.nodes.threshold[tree.source]
    numeric = [at for at, column in enumerate(view.columns) if column.kind in ("number", "boolean")]
    if encode:
        encoder = rewrite_tests(view, tree, numeric, feature, threshold)
        estimator = _estimator(view, tree, feature, threshold, len(encoder.names))
        return Pipeline([("encode", encoder), ("tree", estimator)])
    if others := sorted(set(range(len(view.columns))) - set(numeric)):
        raise ValueError(
            f"Column {view.keys[others[0]]!r} is a {view.columns[others[0]].kind}, but the tools that read "
            "scikit-learn trees know only tests of numbers. Pass encode=True for a pipeline that turns the "
            "other tests into columns of 0 and 1."
        )
    threshold = thresholds_for_float32(view.nodes)[tree.source]
    estimator = _estimator(view, tree, feature, threshold, len(view.columns))
    if X is None:
        _check_training_rows(view)
    else:
        _check_rows(view, estimator, X)
    if hasattr(decision_tree, "feature_names_in_"):
        estimator.feature_names_in_ = decision_tree.feature_names_in_.copy()
    return estimator


def _check_training_rows(view: TreeView) -> None:
    survives = view.model._survives_float32
    if survives is None:
        raise ValueError(
            "scikit-learn rounds its input to float32, and a tree from Dask or from an older file has no "
            f"record of whether that changes its answers. {_WAY_OUT} Or pass X= to check some rows."
        )
    if not survives:
        raise ValueError(
            "scikit-learn rounds its input to float32, which is too coarse for this tree: it sends training "
            f"rows to other leaves. {_WAY_OUT} Or pass X= to check only the rows that you will use."
        )


def _check_rows(view: TreeView, estimator: Any, X: Any) -> None:
    table = view.schema.read(X, view.model)
    n_changed = 0
    block_rows = max(_CELLS_AT_ONCE // table.n_columns, 1)
    for start in range(0, table.n_rows, block_rows):
        block = table.dense(start, start + block_rows)
        is_changed = estimator.tree_.apply(to_float32(block)) != view.tree.apply(block)
        n_changed += int(is_changed.sum())
    if n_changed:
        raise ValueError(
            f"scikit-learn rounds its input to float32, which sends {count_text(n_changed, 'row')} of X to "
            f"another leaf. {_WAY_OUT}"
        )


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
    if not get_tags(estimator).input_tags.allow_nan:
        # scikit-learn 1.6 refuses NaN under absolute error, though the criterion plays no part in predicting.
        estimator.set_params(criterion="squared_error")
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
            value[node] = np.average(value[part], axis=0, weights=weight[part])
            impurity[node] = _class_impurity(view, value[node, 0])
    if view.tree.tie_margin:  # scikit-learn takes the largest share, however slight its lead.
        shares = value[: view.tree.node_count]
        largest = shares.max(axis=2, keepdims=True)
        np.put_along_axis(shares, view.tree.majority[..., None], largest, axis=2)
    return n_rows, weight, impurity, value


def _class_impurity(view: TreeView, shares: np.ndarray) -> float:
    from .._tree.measures import entropy, gini  # They load the grower, and only multiway trees need them.

    measure = gini if getattr(view.model, "criterion", None) == "gini" else entropy
    return measure(np.arange(len(shares)), sample_weight=shares)
