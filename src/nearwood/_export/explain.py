"""Why a model gave its answer for one row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from .._data import Table
from .._data.containers import as_frame, is_sequence
from .._data.scalars import to_builtin
from .._data.validation import check, integer
from .._neighbors.estimators.base import NeighborsBase
from .._neighbors.estimators.imputing.imputer import KNNImputer
from .._neighbors.estimators.search_trees import BallTree, KDTree
from .._tree.ensemble.base import BaseForest
from .._tree.estimators.base import BaseTree
from .._tree.shapley.api import cells_as_given
from .explain_forest import agreement_lines, has_weighted_rows
from .explain_neighbors import has_weighted_votes, neighbor_steps
from .explain_reasons import Reason, shapley_reasons
from .explain_tree import tree_steps
from .formatting import answer_text, class_facts
from .view import TreeView, column_keys


@dataclass(frozen=True, repr=False)
class Explanation:
    """Prints as text. `shares` is {class: probability}, a tuple of those for several outputs, or None."""

    prediction: Any
    shares: Any
    steps: list[Any]  # of `Step` for a tree, of `Neighbor` for a neighbours model; none for a forest
    text: str
    reasons: list[Reason] = field(default_factory=list)  # largest first; none for a neighbours model

    def __repr__(self) -> str:
        return self.text


def explain(model: Any, row: Any, *, feature_names: Any = None, n_reasons: int = 5) -> Explanation:
    """For a tree, the tests that a row passes; for a neighbours model, its neighbours, distances and votes.

    A tree or a forest lists the `n_reasons` columns that moved its answer most, by their Shapley values.
    `row` is a dict, a pandas Series, a flat sequence, or a table of one row.
    """
    if isinstance(model, KNNImputer):
        raise TypeError(
            "explain does not take a KNNImputer, as each missing cell has neighbours of its own. To see the "
            "rows near a row, explain a NearestNeighbors with the same metric and scale."
        )
    if isinstance(model, KDTree | BallTree):
        raise TypeError(
            f"explain does not take a {type(model).__name__}. Explain a NearestNeighbors instead."
        )
    if not isinstance(model, BaseTree | BaseForest | NeighborsBase):
        raise TypeError(
            f"explain takes a nearwood estimator, not {type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    check("n_reasons", n_reasons, integer(0), "explain")
    X, table = _one_row(model, row)
    reasons: list[Reason] = []
    steps: list[Any]
    if isinstance(model, BaseTree):
        view = TreeView(model, feature_names, redact=False)  # The row is encoded by the model's own schema.
        steps, lines = tree_steps(view, table, cells_as_given(model.schema_, table, X)[0])
        is_weighted = view.is_weighted
    elif isinstance(model, BaseForest):
        steps, lines = [], agreement_lines(model, table)
        is_weighted = has_weighted_rows(model)
    else:
        steps, lines = neighbor_steps(model, X, table)
        is_weighted = has_weighted_votes(model)
    if not isinstance(model, NeighborsBase):
        keys = column_keys(model.schema_, feature_names)
        cells = cells_as_given(model.schema_, table, X)[0]
        reasons, reason_lines = shapley_reasons(model, X, cells, keys, n_reasons)
        lines += reason_lines
    if not hasattr(model, "predict"):
        return Explanation(None, None, steps, "\n".join(lines))
    prediction, shares = _answer(model, X)
    lines.append(_prediction_line(prediction, shares, is_weighted))
    return Explanation(prediction, shares, steps, "\n".join(lines), reasons)


def _one_row(model: Any, row: Any) -> tuple[Any, Table]:
    """The row as `predict` takes it, and as the model reads it."""
    schema = model.schema_
    if not isinstance(row, Mapping) and as_frame(row) is None:
        if sparse.issparse(row):
            row = row.reshape(1, -1) if row.ndim == 1 else row
        elif hasattr(row, "to_dict") and schema.names is not None:
            row = row.to_dict()
        elif not (cells := list(row)) or not (is_sequence(cells[0]) or isinstance(cells[0], Mapping)):
            if len(cells) != len(schema.columns):
                raise ValueError(
                    f"The row has {len(cells)} cells, but the model has {len(schema.columns)} columns."
                )
            row = dict(zip(schema.names or range(len(cells)), cells, strict=True))
    table = schema.read(row, model)
    if table.n_rows != 1:
        raise ValueError(f"explain takes one row, not {table.n_rows}.")
    return row, table


def _answer(model: Any, X: Any) -> tuple[Any, Any]:
    """The model's own prediction and shares for a table of one row, as plain values."""
    if not hasattr(model, "predict_proba"):
        numbers = model.predict(X).ravel().tolist()
        return (numbers[0] if len(numbers) == 1 else tuple(numbers)), None
    predicted = tuple(map(to_builtin, model.predict(X).ravel()))
    if len(predicted) == 1:
        return predicted[0], _by_class(model.classes_, model.predict_proba(X))
    return predicted, tuple(map(_by_class, model.classes_, model.predict_proba(X)))


def _by_class(classes: np.ndarray, shares: np.ndarray) -> dict[Any, float]:
    return dict(zip(map(to_builtin, classes), shares[0].tolist(), strict=True))


def _prediction_line(prediction: Any, shares: Any, is_weighted: bool) -> str:
    text = f"Prediction: {answer_text(prediction, shares is None)}"
    if shares is None:
        return f"{text} (weighted)" if is_weighted else text
    outputs = [shares] if isinstance(shares, dict) else shares
    listed = "; ".join(
        class_facts([each.items() for each in outputs if any(each.values())], is_weighted, None)
    )
    return f"{text} ({listed})" if listed else text
