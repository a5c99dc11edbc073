"""A tree as a real scikit-learn tree."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags

from .._data import Table
from .._tree.measures import entropy, gini
from .._tree.rounding import AS_DECIMALS, thresholds_for_decimals, thresholds_for_float32, to_float32
from .._tree.tree import Tree
from .codegen_common import BinaryTree, single_branch_for_missing, to_binary_tree
from .formatting import count_text
from .sklearn_encoder import rewrite_tests
from .view import ModelView, TreeView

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


def convert_tree(model: Any, encode: bool, missing: str, X: Any) -> Any:
    view = TreeView(model)
    tree = to_binary_tree(view, single_branch_for_missing(view, missing, "a scikit-learn tree"))
    feature = view.nodes.feature[tree.source].astype(np.intp)
    if encode:
        threshold = view.nodes.threshold[tree.source]
        encoder = rewrite_tests(view, tree, numeric_columns(view), feature, threshold)
        estimator = converted_tree(view, tree, feature, threshold, len(encoder.names))
        return Pipeline([("encode", encoder), ("tree", estimator)])
    check_numeric(view)
    threshold = thresholds_for_float32(view.nodes)[tree.source]
    if model._survives_float32 == AS_DECIMALS:
        threshold = thresholds_for_decimals(threshold)
    estimator = converted_tree(view, tree, feature, threshold, len(view.columns))
    if X is None:
        check_training_rows(model)
    else:
        check_rows([view.tree], [estimator], view.schema.read(X, model))
    if hasattr(model, "feature_names_in_"):
        estimator.feature_names_in_ = model.feature_names_in_.copy()
    return estimator


def numeric_columns(view: ModelView) -> list[int]:
    return [at for at, column in enumerate(view.columns) if column.kind in ("number", "boolean")]


def check_numeric(view: ModelView) -> None:
    if others := sorted(set(range(len(view.columns))) - set(numeric_columns(view))):
        raise ValueError(
            f"Column {view.keys[others[0]]!r} is a {view.columns[others[0]].kind}, but the tools that read "
            "scikit-learn trees know only tests of numbers. Pass encode=True for a pipeline that turns the "
            "other tests into columns of 0 and 1."
        )


def check_training_rows(model: Any) -> None:
    if model._survives_float32 is None:
        raise ValueError(
            "scikit-learn rounds its input to float32, and there is no record of whether that changes this "
            "model's answers: it is from Dask, from an older file, or a forest on finer numbers. "
            f"{_WAY_OUT} Or pass X= to check some rows."
        )
    if not model._survives_float32:
        raise ValueError(
            "scikit-learn rounds its input to float32, which is too coarse for this tree: it sends training "
            f"rows to other leaves. {_WAY_OUT} Or pass X= to check only the rows that you will use."
        )


def check_rows(trees: list[Tree], estimators: list[Any], table: Table) -> None:
    """Refuse unless every row reaches the same leaf in each tree and in its conversion."""
    n_changed = 0
    block_rows = max(_CELLS_AT_ONCE // table.n_columns, 1)
    for start in range(0, table.n_rows, block_rows):
        block = table.dense(start, start + block_rows)
        rounded = to_float32(block)
        is_changed = np.zeros(len(block), bool)
        for tree, estimator in zip(trees, estimators, strict=True):
            is_changed |= estimator.tree_.apply(rounded) != tree.apply(Table(block))
        n_changed += int(is_changed.sum())
    if n_changed:
        raise ValueError(
            f"scikit-learn rounds its input to float32, which sends {count_text(n_changed, 'row')} of X to "
            f"another leaf. {_WAY_OUT}"
        )


def converted_tree(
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
    measure = gini if getattr(view.model, "criterion", None) == "gini" else entropy
    for node, group in enumerate(tree.added, view.tree.node_count):
        part = slice(group.start, group.stop)
        n_rows[node] = n_rows[part].sum()
        weight[node] = weight[part].sum()
        if n_rows[node] > 0:
            value[node] = np.average(value[part], axis=0, weights=weight[part])
            impurity[node] = measure(np.arange(value.shape[2]), sample_weight=value[node, 0])
    if view.tree.tie_margin:  # scikit-learn takes the largest share, however slight its lead.
        shares = value[: view.tree.node_count]
        largest = shares.max(axis=2, keepdims=True)
        np.put_along_axis(shares, view.tree.majority[..., None], largest, axis=2)
    return n_rows, weight, impurity, value
