"""The columns that `nearwood predict --explain` adds."""

from typing import Any

import numpy as np
import pyarrow as pa

from ..._data import Table, open_input
from ..._data.scalars import to_builtin
from ..._export.formatting import short_number_text
from ..._tree.shapley.api import cells_as_given, column_names, is_explainable
from ..._tree.shapley.summaries import predicted_slots, top_reasons


def check_explainable(model: Any, request: str) -> None:
    if not is_explainable(model):
        raise ValueError(f"{request} needs a tree or a forest, and this model is a {type(model).__name__}.")


def reason_columns(model: Any, X: Any, predicted: np.ndarray, count: int) -> dict[str, pa.Array]:
    """For each reason: the column, the row's cell in it, and its Shapley value. All are null if that is 0."""
    schema = model.schema_
    table = schema.read(X, model)
    columns, effects = top_reasons(model, table, predicted_slots(model, predicted)[:, 0], count)
    names = pa.array(column_names(schema), pa.string())
    cells = Table(open_input(X).matrix).csr() if table.is_sparse else cells_as_given(schema, table, X)
    is_boolean = np.array([column.kind == "boolean" for column in schema.columns])
    result = {}
    for number, (column, effect) in enumerate(zip(columns.T, effects.T, strict=True), 1):
        is_none = effect == 0
        texts = map(_text, cells[np.arange(table.n_rows), column].tolist(), is_boolean[column].tolist())
        result[f"reason{number}"] = names.take(pa.array(column, mask=is_none))
        result[f"reason{number}_value"] = pa.array(list(texts), pa.string(), mask=is_none)
        result[f"reason{number}_effect"] = pa.array(effect, mask=is_none)
    return result


def _text(cell: Any, is_boolean: bool) -> str | None:
    if type(cell) is float and cell % 1 > 0:  # The commonest case has no zeros to strip.
        return repr(cell)
    value = cell if type(cell) is str else to_builtin(cell)
    if value is None:
        return None
    if is_boolean and value in (0, 1):
        return str(bool(value))
    return short_number_text(value, None) if isinstance(value, float) else str(value)
