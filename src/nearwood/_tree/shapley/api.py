"""`shap_values`: a model's Shapley values for a table, in the shapes that the shap library plots."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._data import Schema, Table, open_input
from ..._data.column import as_dictionary
from ..._data.containers import is_series
from ..._data.readers import distinct, read_column
from ..ensemble.base import BaseForest
from ..estimators.base import BaseTree
from ..tree import Tree
from .explainer import explainer_of


class ShapValues(NamedTuple):
    """`shap.Explanation(**result._asdict())` takes these. A row's prediction is its base plus its values."""

    values: np.ndarray  # (rows, columns), and a last axis for classes or for several outputs
    base_values: np.ndarray  # (rows,), with the same last axis: the mean prediction, by training weight
    data: np.ndarray  # (rows, columns): the cells, as numbers or text; objects unless all are numbers
    feature_names: list[str]


def shap_values(model: Any, X: Any, *, n_jobs: int | None = None, verbose: bool | None = None) -> ShapValues:
    """How far each column moved each row's prediction from the mean: exact path-dependent Shapley values.

    They explain `predict_proba` for a classifier, and `predict` for a regressor. With several outputs, the
    last axis lists the outputs, or the classes of one output after those of another.

    Parameters
    ----------
    model : a fitted nearwood tree or forest
    X : any table that `predict` takes
    n_jobs, verbose : default=None
        In place of the model's own.
    """
    trees = trees_of(model)
    schema = model.schema_
    table = schema.read(X, model)
    values, base_values = explainer_of(trees).explain(
        table, model.n_jobs if n_jobs is None else n_jobs, model.verbose if verbose is None else verbose
    )
    if values.shape[2] == 1 and not model._classes:
        values, base_values = values[:, :, 0], base_values[:, 0]
    return ShapValues(values, base_values, cells_as_given(schema, table, X, _for_plots), column_names(schema))


def column_names(schema: Schema) -> list[str]:
    return list(_unnamed(len(schema.columns)) if schema.names is None else map(str, schema.names))


@functools.lru_cache(4)
def _unnamed(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(n_columns))


def is_explainable(model: Any) -> bool:
    return isinstance(model, BaseTree | BaseForest)


def trees_of(model: Any) -> list[Tree]:
    """The trees whose mean is the model's answer."""
    if not is_explainable(model):
        kind = type(model)
        hint = " Pass the model inside it, such as pipeline[-1]." if hasattr(model, "steps") else ""
        raise TypeError(
            f"Shapley values need a nearwood tree or forest, not {kind.__module__}.{kind.__name__}.{hint}"
        )
    return model._checked_trees() if isinstance(model, BaseForest) else [model._fitted_tree()]


def cells_as_given(
    schema: Schema, table: Table, X: Any, convert: Callable[[list[Any]], list[Any]] = list
) -> np.ndarray:
    """The cells in the user's terms. `convert` gets the distinct values of each non-numeric column."""
    if schema._numeric:
        return table.dense(order="F") if table.matrix is None or table.is_sparse else table.matrix
    cells = np.empty((table.n_rows, table.n_columns), object)
    given = None
    given_columns: Sequence[Any] = ()
    for index, (column, numbers) in enumerate(zip(schema.columns, table.columns, strict=True)):
        if column.kind == "number":
            cells[:, index] = numbers
            continue
        found, codes = distinct(numbers)
        levels = list(map(column.decode, found.tolist()))
        if column.categories is not None and levels[-1] is None:
            # A category that the model does not know has no code, but it should still show.
            if given is None:
                given = open_input(_series_as_dicts(X, table.n_rows))
                given_columns = Table(given.matrix).columns if table.is_sparse else given.dense_columns()
            names = given.names or ()
            position = names.index(column.name) if column.name in names else index
            codes, levels, _ = as_dictionary(read_column(given_columns[position]))
        cells[:, index] = np.fromiter(convert([*levels, None]), object).take(codes)
    return cells


def _for_plots(levels: list[Any]) -> list[Any]:
    """shap sorts a column's values, so they must be all numbers or all text."""
    if all(isinstance(level, int | float | None) for level in levels):
        return [np.nan if level is None else level for level in levels]
    return ["(missing)" if level is None else str(level) for level in levels]


def _series_as_dicts(X: Any, n_rows: int) -> Any:
    """A pandas Series stands for a row, alone or in a list."""
    if isinstance(X, list | tuple):
        return [row.to_dict() if is_series(row) else row for row in X]
    return X.to_dict() if is_series(X) and n_rows == 1 else X
