"""A forest as a real scikit-learn forest."""

from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.pipeline import Pipeline

from .._tree.ensemble.base import BaseForest
from .._tree.rounding import AS_DECIMALS, thresholds_for_decimals
from .codegen_common import BinaryTree, to_binary_tree
from .forest_view import ForestView, member_view
from .sklearn_encoder import rewrite_tests
from .sklearn_tree import check_numeric, check_rows, check_training_rows, converted_tree, numeric_columns

_MAX_ENCODED_COLUMNS = 20_000  # Each takes 4 bytes for every row that is predicted.
_SHARED_PARAMETERS = ("max_features", "bootstrap", "max_samples")
_ABOUT_ROWS = ("_n_samples", "_n_samples_bootstrap", "_sample_weight")


def convert_forest(forest: BaseForest, encode: bool, X: Any) -> Any:
    view = ForestView(forest)
    trees = to_binary_tree(view, view.nodes.missing_branch)
    feature = view.nodes.feature.astype(np.intp)
    threshold = view.nodes.threshold.copy()
    if encode:
        encoder = rewrite_tests(view, trees, numeric_columns(view), feature, threshold)
        if len(encoder.tests) > _MAX_ENCODED_COLUMNS:
            raise ValueError(
                f"The forest makes {len(encoder.tests):,} different tests of categories and times, and each "
                f"would be a column. The limit is {_MAX_ENCODED_COLUMNS:,}. Limit max_depth, fit on numbers "
                "in their place, or use export_onnx."
            )
        members = _members(view, trees, feature, threshold, len(encoder.names))
        return Pipeline([("encode", encoder), ("forest", _assemble(forest, members))])
    check_numeric(view)
    for member, span in zip(view.members, _spans(view), strict=True):
        if X is None:
            check_training_rows(member)
        if member._survives_float32 == AS_DECIMALS:
            threshold[span] = thresholds_for_decimals(threshold[span])
    members = _members(view, trees, feature, threshold, len(view.columns))
    if X is not None:
        check_rows([member.tree_ for member in view.members], members, view.schema.read(X, forest))
    converted = _assemble(forest, members)
    if hasattr(forest, "feature_names_in_"):
        converted.feature_names_in_ = forest.feature_names_in_.copy()
    return converted


def _spans(view: ForestView) -> list[slice]:
    starts = view.roots.tolist()
    return list(map(slice, starts, [*starts[1:], len(view.nodes.feature)]))


def _members(
    view: ForestView, trees: BinaryTree, feature: np.ndarray, threshold: np.ndarray, n_features: int
) -> list[Any]:
    """Cut the joined trees apart again. They were binary already, so no nodes were added to them."""
    members = []
    for member, span in zip(view.members, _spans(view), strict=True):
        left = np.maximum(trees.left[span] - span.start, -1)
        right = np.maximum(trees.right[span] - span.start, -1)
        tree = BinaryTree(
            left, right, np.arange(len(left)), trees.missing_left[span], {}, [], np.zeros(1, int)
        )
        own_view = member_view(member)
        members.append(converted_tree(own_view, tree, feature[span], threshold[span], n_features))
    return members


def _assemble(forest: BaseForest, members: list[Any]) -> Any:
    kind = next(kind.__name__ for kind in type(forest).__mro__ if hasattr(ensemble, kind.__name__))
    first = members[0]
    # A fit on two rows sets the private attributes of any version.
    y = np.ones((2, first.n_outputs_) if first.n_outputs_ > 1 else 2)
    converted = getattr(ensemble, kind)(1).fit(np.zeros((2, first.n_features_in_)), y)
    for attribute in _ABOUT_ROWS:  # Or else `estimators_samples_` would draw from those two.
        vars(converted).pop(attribute, None)
    of_trees = {name: getattr(first, name) for name in converted.estimator_params if name != "random_state"}
    of_forest = {name: getattr(forest, name) for name in _SHARED_PARAMETERS}
    converted.set_params(n_estimators=len(members), **of_trees | of_forest)
    converted.estimators_ = members
    if forest._classes:
        converted.classes_ = first.classes_
        converted.n_classes_ = first.n_classes_
    return converted
