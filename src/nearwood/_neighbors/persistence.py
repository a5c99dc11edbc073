"""An index as plain arrays, and back. Whatever a kernel will index with is checked on the way in."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._data import Schema
from .metrics.fallback import check_metric
from .metrics.metric_space import MetricSpace
from .search.index import Index


@contextlib.contextmanager
def reading_state() -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, AttributeError, OverflowError, ValueError) as error:
        raise ValueError(f"The stored neighbour model is not valid: {error}") from None


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def checked_array(value: Any, dtypes: str, shape: tuple[int | None, ...], what: str) -> np.ndarray:
    """A C-ordered array with one of these type codes and this shape, where None is any length."""
    require(
        isinstance(value, np.ndarray) and value.dtype in map(np.dtype, dtypes), f"{what} has the wrong type"
    )
    fits = value.ndim == len(shape) and all(
        wanted in (None, n) for wanted, n in zip(shape, value.shape, strict=True)
    )
    require(fits, f"{what} has the wrong shape")
    return np.ascontiguousarray(value)


def _are_row_numbers(values: np.ndarray, n_numbers: int) -> bool:
    return bool(values[0] >= 0 and values[-1] < n_numbers and (values[1:] > values[:-1]).all())


def index_to_state(index: Index) -> dict[str, Any]:
    space, matrix = index.space, index.matrix
    if index.is_sparse:
        matrix = {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}
    return {
        "schema": space.schema.to_json(),
        "metric": space.name if isinstance(space.name, str) else None,
        "metric_params": {
            key: np.asarray(value) if np.ndim(value) else value for key, value in space.params.items()
        },
        "scaling": None if space.scaling is None else np.stack(space.scaling),
        "rows": matrix,
        "kept": index.active_rows,
        "numbers": index.numbers if index.has_gaps else None,
        "n_numbers": index.n_numbers,
    }


def _checked_matrix(stored: Any, width: int) -> Any:
    if not isinstance(stored, dict):
        return checked_array(stored, "dfeBb", (None, width), "the table of rows")
    values = checked_array(stored["values"], "df", (None,), "the list of cells")
    columns = checked_array(stored["columns"], "iq", values.shape, "the list of columns")
    starts = checked_array(stored["starts"], "iq", (None,), "the list of row starts")
    ordered = starts[0] == 0 and starts[-1] == len(values) and (starts[1:] >= starts[:-1]).all()
    require(ordered and ((columns >= 0) & (columns < width)).all(), "a sparse index is out of range")
    matrix = sparse.csr_array((values, columns, starts), shape=(len(starts) - 1, width))
    require(matrix.has_canonical_format, "the columns of a sparse row are out of order")
    return matrix


def index_from_state(state: dict[str, Any], metric: Any, algorithm: str) -> Index:
    """`metric` is the estimator's parameter, which stands in for a function that could not be stored."""
    schema = Schema.from_json(state["schema"])
    scaling, active_rows = state["scaling"], state["kept"]
    width = len(schema.columns)
    if scaling is not None:
        scaling = checked_array(scaling, "d", (2, width), "the scaling")
        require(np.isfinite(scaling).all() and scaling[1].min() >= 0, "the scaling is out of range")
    name = state["metric"]
    require(isinstance(name, str) or (name is None and not isinstance(metric, str)), "the metric is unknown")
    space = MetricSpace(metric if name is None else name, dict(state["metric_params"]), schema, scaling)
    check_metric(space)
    matrix = _checked_matrix(state["rows"], width)
    n_rows = matrix.shape[0]
    require(n_rows > 0 and (name != "precomputed" or n_rows == width), "the number of rows is wrong")
    if not isinstance(state["rows"], np.memmap):  # Mapped cells stay unread. No kernel indexes by them.
        space.check_values(matrix)  # Not `check`: a file that holds degrees must still open.

    numbers, n_numbers = state.get("numbers"), state.get("n_numbers", n_rows)
    require(type(n_numbers) is int and (numbers is not None or n_numbers == n_rows), "rows are miscounted")
    if numbers is not None:
        numbers = checked_array(numbers, "q", (n_rows,), "the list of row numbers")
        require(
            name != "precomputed" and _are_row_numbers(numbers, n_numbers), "a row number is out of range"
        )
    if active_rows is not None:
        active_rows = checked_array(active_rows, "q", (None,), "the list of weighted rows")
        are_present = numbers is None or np.isin(active_rows, numbers).all()
        require(_are_row_numbers(active_rows, n_numbers) and are_present, "a weighted row is out of range")
    return Index(space, matrix, algorithm, active_rows, numbers, n_numbers)
