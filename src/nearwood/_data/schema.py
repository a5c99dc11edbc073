"""The columns that a model was fitted on, and the reading of tables against them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, get_args

import numpy as np
from scipy import sparse

from .._runtime.lazy import cached_property
from . import scalars
from .column import Column
from .column_map import CELL_ERRORS, column_error, map_columns
from .containers import (
    Name,
    RawInput,
    as_frame,
    cell_of,
    field_names,
    is_sequence,
    is_series,
    names_of,
    open_input,
    row_as_dict,
)
from .feature_names import are_text, check_features
from .readers import NumericColumn, library_of, read_column
from .sparse_input import stored_and_zero
from .table import Table

_KERNEL_TYPES = frozenset(np.dtype(code) for code in "fdbhilqBHILQ")
_MAX_ROWS_BY_CELL = 4  # Up to here, reading a frame cell by cell beats reading it column by column.


class Schema:
    """`columns`; their `names`, or None for unnamed input; `n_levels`, 0 where not categorical."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self.columns = tuple(columns)
        names: list[Any] = [column.name for column in self.columns]
        self.names: tuple[Name, ...] | None = None if names[0] is None else tuple(names)
        self.n_levels = np.array([len(column.categories or ()) for column in self.columns], np.int64)
        self._numeric = {column.kind for column in self.columns} <= scalars.NUMERIC_KINDS
        self._keys = self.names or range(len(names))  # of a row that comes as a dict
        self._text_names = are_text(self.names)
        # The width of an array that is a Table as it stands; no array is -1 wide.
        self._ready_width = len(names) if self._numeric and not self._text_names else -1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self.columns == other.columns

    def __repr__(self) -> str:
        return f"Schema({list(self.columns)})"

    @cached_property
    def _has_times(self) -> bool:
        kinds = {kind for column in self.columns for kind in column.value_kinds}
        return not kinds.isdisjoint({"datetime", "duration"})

    def read(self, X: Any, owner: Any = None) -> Table:
        """Encode X as at fit. `owner` is the estimator: messages name it, and its `n_jobs` applies."""
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _KERNEL_TYPES:
            table = Table(X)
            if table.n_columns == self._ready_width and table.n_rows:
                return table
        elif type(X) is dict or (isinstance(X, Mapping) and not sparse.issparse(X)):  # DOK is a dict.
            cells = [cell_of(X, key) for key in self._keys]
            if type(cells[0]) in (float, int, str) or not all(map(is_sequence, cells)):
                return self._read_rows([cells])
            X = dict(zip(self._keys, cells, strict=True))
        elif isinstance(X, list | tuple) and not self._is_named_row(X):
            if X and self.names and self._is_named_row(X[0]):
                X = [row_as_dict(row) if self._is_named_row(row) else row for row in X]
            if X and all(isinstance(row, Mapping) for row in X):
                if len(X) <= _MAX_ROWS_BY_CELL:
                    return self._read_rows([[cell_of(row, key) for key in self._keys] for row in X])
                return self.read({key: [cell_of(row, key) for row in X] for key in self._keys}, owner)
        elif (frame := as_frame(X)) is not None:
            X = frame
            if 0 < len(frame) <= _MAX_ROWS_BY_CELL and (small := self._read_small_frame(frame)) is not None:
                return small
        elif self._is_named_row(X):
            return self.read(row_as_dict(X), owner)
        return self._read_columns(open_input(X, as_numbers=self._numeric), owner)

    def _is_named_row(self, X: Any) -> bool:
        """Whether X is one row that names its cells as the columns are named. A Series may be a column."""
        if type(X) is list or type(X) is dict or type(X) is tuple:
            return False
        if not is_series(X):
            fields = set(field_names(X))
            return all(key in fields for key in self._keys)
        if not X.index.is_unique:
            return False
        if self.names is None:  # Labels in another order may be positions, or the names of a frame.
            return list(X.index) == list(self._keys)
        if any(isinstance(name, str) for name in self.names):
            return any(name in X.index for name in self.names)
        return set(X.index) == set(self.names)

    def _read_small_frame(self, frame: Any) -> Table | None:
        """Read the cells as Python objects. None leaves the frame, and any error, to `_read_columns`."""
        if names_of(frame) != self.names:
            return None
        library = library_of(frame)
        try:
            if library == "pandas":
                return self._read_rows(frame.to_numpy(object).tolist())
            if self._has_times:  # The other libraries give Python's times, which have no nanoseconds.
                return None
            if library == "polars":
                return self._read_rows(frame.rows())
            return self._read_rows(list(zip(*frame.to_pydict().values(), strict=True)))
        except (ValueError, TypeError, NotImplementedError):
            return None

    def _read_columns(self, source: RawInput, owner: Any) -> Table:
        owner_name = "nearwood" if owner is None else type(owner).__name__
        check_features(self.names, len(self.columns), source, owner_name)
        if source.matrix is not None and self._numeric:
            return Table(source.matrix)
        if source.matrix is not None and sparse.issparse(source.matrix):
            return Table(self.encode_sparse(Table(source.matrix).canonical(sparse.csc_array)))
        parts = source.dense_columns()
        if source.shape[0] <= _MAX_ROWS_BY_CELL and type(parts[0]) is tuple:
            return self._read_rows(list(zip(*parts, strict=True)))

        def encode(index: int) -> np.ndarray:
            return self.columns[index].encode(read_column(parts[index]))

        return Table(map_columns(encode, source, getattr(owner, "n_jobs", None)))

    def _read_rows(self, rows: Sequence[Sequence[Any]]) -> Table:
        try:
            return Table(np.array([list(map(Column.encode_cell, self.columns, row)) for row in rows], float))
        except CELL_ERRORS:
            for row in rows:  # Again, slowly, to find the column at fault.
                for index, column in enumerate(self.columns):
                    try:
                        float(column.encode_cell(row[index]))
                    except CELL_ERRORS as error:
                        raise column_error(error, self.names, index) from None
            raise

    def encode_sparse(self, matrix: Any) -> Any:
        """Encode a CSC matrix. A column stays sparse if zero is its first category."""
        n_rows = matrix.shape[0]
        data, rows = [], []
        for index, column in enumerate(self.columns):
            span = slice(matrix.indptr[index], matrix.indptr[index + 1])
            try:
                numbers = column.encode(NumericColumn(stored_and_zero(matrix, index)))
            except ValueError as error:
                raise column_error(error, self.names, index) from None
            stored = numbers[: span.stop - span.start]
            stored_rows = matrix.indices[span]
            if len(stored_rows) < n_rows and numbers[-1] != 0:
                filled = np.full(n_rows, numbers[-1])
                filled[stored_rows] = stored
                stored, stored_rows = filled, np.arange(n_rows)
            data.append(stored)
            rows.append(stored_rows)
        offsets = np.cumsum([0, *map(len, rows)])
        return sparse.csc_array((np.concatenate(data), np.concatenate(rows), offsets), shape=matrix.shape)

    def to_json(self) -> list[dict[str, Any] | None]:
        """What `json.dumps` takes. Unnamed numeric columns, which come by the million, are each None."""
        stored: list[dict[str, Any] | None] = []
        for column in self.columns:
            if column.name is None and column.kind == "number" and not column.from_text:
                stored.append(None)
                continue
            entry: dict[str, Any] = {"name": column.name, "kind": column.kind}
            if column.categories is not None:
                entry["categories"] = [scalars.to_json(category) for category in column.categories]
            if column.redacted_kinds:
                entry["redacted_kinds"] = list(column.redacted_kinds)
            stored.append(entry | {flag: True for flag in ("zoned", "from_text") if getattr(column, flag)})
        return stored

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        """The inverse of `to_json`. Raises ValueError for anything that it could not have returned."""
        try:
            numeric = Column(None, "number")
            columns = [numeric if entry is None else _column_from_json(**entry) for entry in stored]
            if len({column.name is None for column in columns}) != 1:
                raise ValueError("it needs columns, with a name for all of them or for none")
        except (TypeError, KeyError, ValueError, OverflowError) as error:
            raise ValueError(f"The stored schema is not valid: {error}") from None
        return cls(columns)


def _column_from_json(
    name: Any,
    kind: Any,
    categories: Any = None,
    zoned: Any = False,
    from_text: Any = False,
    redacted_kinds: Any = (),
) -> Column:
    if not isinstance(name, str | int | None) or kind not in get_args(scalars.Kind):
        raise ValueError(f"no column can be named {name!r} and be of kind {kind!r}")
    if not isinstance(categories, list if kind == "category" else type(None)):
        raise ValueError(f"the categories of column {name!r} do not fit its kind")
    if categories is not None:
        categories = tuple(map(scalars.from_json, categories))
        if len(set(categories)) != len(categories):
            raise ValueError(f"column {name!r} repeats a category")
    if not set(redacted_kinds) <= set(get_args(scalars.Kind)):
        raise ValueError(f"column {name!r} has left out categories of an unknown kind")
    return Column(name, kind, categories, bool(zoned), bool(from_text), tuple(redacted_kinds))


def record_features(estimator: Any, schema: Schema) -> None:
    """Set `schema_`, `n_features_in_` and, if all names are text, `feature_names_in_`."""
    estimator.schema_ = schema
    estimator.n_features_in_ = len(schema.columns)
    if schema._text_names:
        estimator.feature_names_in_ = np.array(schema.names, object)
    else:
        vars(estimator).pop("feature_names_in_", None)
