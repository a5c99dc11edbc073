"""What a tree estimator learns in `fit`, and the same as the plain data of a model file."""

from typing import Any, NamedTuple

import numpy as np

from ..._data import Schema
from ..compact import CompactNodes, compact_exactly
from ..node_checks import require
from ..node_format import nodes_from_state, nodes_to_state
from ..nodes import Nodes
from ..pruning.cross_validation import CrossValidation
from ..rounding import AS_DECIMALS

_CV_RESULTS = {"ccp_alpha", "n_leaves", "mean_test_score", "std_test_score"}


class Fitted(NamedTuple):
    schema: Schema
    classes: list[np.ndarray]  # Each output's labels; empty for regression.
    nodes: Nodes | CompactNodes
    class_row_weights: np.ndarray | None = None  # See the function of that name.
    cross_validation: CrossValidation | None = None
    class_counts: np.ndarray | None = None  # See the function of that name.
    survives_float32: bool | str | None = None  # Likewise.
    missing_columns: np.ndarray | None = None  # Likewise. None if it is not known.
    smoothing: float = 0.0


def to_state(fitted: Fitted) -> dict[str, Any]:
    return {"schema": fitted.schema.to_json(), "classes": fitted.classes, **tree_state(fitted)}


def tree_state(fitted: Fitted) -> dict[str, Any]:
    """All but the schema and the classes, which the trees of a forest share."""
    nodes = compact_exactly(fitted.nodes) if isinstance(fitted.nodes, Nodes) else fitted.nodes
    state: dict[str, Any] = {"nodes": nodes_to_state(nodes)}
    for name in ("class_row_weights", "class_counts", "survives_float32", "missing_columns"):
        if getattr(fitted, name) is not None:
            state[name] = getattr(fitted, name)
    if fitted.smoothing:
        state["smoothing"] = fitted.smoothing
    if fitted.cross_validation is not None:
        state["ccp_alpha"], state["cv_results"] = fitted.cross_validation
    return state


def from_state(state: Any, is_classifier: bool, has_fractional_rows: bool) -> Fitted:
    """The state comes from a file, so anything in it may be wrong. That raises ValueError."""
    require(isinstance(state, dict) and {"schema", "classes", "nodes"} <= set(state), "parts are absent")
    schema = Schema.from_json(state["schema"])
    classes = checked_classes(state["classes"], is_classifier)
    return from_tree_state(state, schema, classes, has_fractional_rows)


def checked_classes(classes: Any, is_classifier: bool) -> list[np.ndarray]:
    require(isinstance(classes, list) and bool(classes) == is_classifier, "its classes do not fit its kind")
    for labels in classes:
        require(
            isinstance(labels, np.ndarray) and labels.ndim == 1 and labels.size, "its classes are no list"
        )
    return classes


def from_tree_state(
    state: Any, schema: Schema, classes: list[np.ndarray], has_fractional_rows: bool
) -> Fitted:
    nodes = nodes_from_state(state["nodes"], schema.n_levels, list(map(len, classes)), has_fractional_rows)

    cross_validation = None
    if "cv_results" in state:
        alpha, results = state.get("ccp_alpha"), state["cv_results"]
        require(isinstance(alpha, float) and alpha >= 0, "its alpha is not a number")
        require(isinstance(results, dict) and set(results) == _CV_RESULTS, "its curve is incomplete")
        cross_validation = CrossValidation(alpha, results)

    row_weights = state.get("class_row_weights")
    if row_weights is not None:
        shape = (len(classes[0]) if classes else 1,)
        require(isinstance(row_weights, np.ndarray) and row_weights.shape == shape, "its weights are no list")
        require(row_weights.dtype == np.float64 and not (row_weights <= 0).any(), "a weight is not positive")

    counts = state.get("class_counts")
    if counts is not None:
        is_table = isinstance(counts, np.ndarray) and counts.shape == nodes.value.shape[::2]
        require(is_table and counts.dtype == np.int32 and counts.min() >= 0, "its class counts are no table")
    survives = state.get("survives_float32")
    require(isinstance(survives, bool | None) or survives == AS_DECIMALS, "survives_float32 is not valid")

    missing = state.get("missing_columns")
    if missing is not None:
        is_list = isinstance(missing, np.ndarray) and missing.ndim == 1 and missing.dtype == np.int64
        require(is_list, "its missing_columns are no list")
        require(
            (missing >= 0) & (missing < len(schema.columns)), "one of its missing_columns is out of range"
        )
    smoothing = state.get("smoothing", 0.0)
    require(isinstance(smoothing, float) and 0 <= smoothing < np.inf, "its smoothing is not a number")
    return Fitted(schema, classes, nodes, row_weights, cross_validation, counts, survives, missing, smoothing)
