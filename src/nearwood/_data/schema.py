"""The columns that a model was fitted on, and the reading of tables against them."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar, get_args

import numpy as np
from scipy import sparse

from .._runtime import parallel_map, thread_count
from . import scalars
from .column import Column
from .containers import Name, RawInput, as_frame, cell_of, is_sequence, is_series, names_of, open_input
from .inference import fit_column
from .readers import DictionaryColumn, NumericColumn, RawColumn, library_of, read_column, take_rows
from .spelling import Text
from .table import Table

Result = TypeVar("Result")

_KERNEL_TYPES = frozenset(np.dtype(code) for code in "fdbhilqBHILQ")
_FEW_ROWS = 4  # Up to here, reading a frame cell by cell beats reading it column by column.
_ROWS_FOR_THREADS = 10_000
_CELL_ERRORS = (ValueError, TypeError, OverflowError)


class Schema:
    """`columns`; their `names`, or None for unnamed input; `n_levels`, 0 where not categorical."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self.columns = tuple(columns)
        names: list[Any] = [column.name for column in self.columns]
        self.names: tuple[Name, ...] | None = None if names[0] is None else tuple(names)
        self.n_levels = np.array([len(column.categories or ()) for column in self.columns], np.int64)
        self._numeric = {column.kind for column in self.columns} <= scalars.NUMERIC_KINDS
        self._text_names = _all_text(self.names)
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
            keys = self.names or range(len(self.columns))
            cells = [cell_of(X, key) for key in keys]
            if type(cells[0]) in (float, int, str) or not all(map(is_sequence, cells)):
                return self._read_rows([cells])
            X = dict(zip(keys, cells, strict=True))
        elif isinstance(X, list | tuple):
            if X and self._text_names and self._is_row(X[0]):
                X = [row.to_dict() if self._is_row(row) else row for row in X]
            if X and all(isinstance(row, Mapping) for row in X):
                keys = self.names or range(len(self.columns))
                return self.read({key: [cell_of(row, key) for row in X] for key in keys}, owner)
        elif (frame := as_frame(X)) is not None:
            X = frame
            if 0 < len(frame) <= _FEW_ROWS and names_of(frame) == self.names:
                try:
                    if (rows := self._rows_of(frame)) is not None:
                        return self._read_rows(rows)
                except (ValueError, TypeError, NotImplementedError):
                    pass  # Whether it is an error is for the general path to say.
        elif self._is_row(X):
            return self.read(X.to_dict(), owner)
        return self._read_columns(open_input(X, as_numbers=self._numeric), owner)

    def _is_row(self, X: Any) -> bool:
        """Whether X is a pandas Series of one row's cells, rather than one of a column's."""
        if type(X) is list or not is_series(X) or not X.index.is_unique:
            return False
        if any(isinstance(name, str) for name in self.names or ()):
            return any(name in X.index for name in self.names or ())
        return set(X.index) == set(self.names or range(len(self.columns)))

    def _rows_of(self, frame: Any) -> Sequence[Sequence[Any]] | None:
        """A small frame's cells as Python objects, or None if that would change them."""
        library = library_of(frame)
        if library == "pandas":
            return frame.to_numpy(object).tolist()
        if self._has_times:  # Python's times have no nanoseconds.
            return None
        return frame.rows() if library == "polars" else list(zip(*frame.to_pydict().values(), strict=True))

    def _read_columns(self, source: RawInput, owner: Any) -> Table:
        self._check_columns(source, "nearwood" if owner is None else type(owner).__name__)
        if source.matrix is not None and self._numeric:
            return Table(source.matrix)
        if source.matrix is not None and sparse.issparse(source.matrix):
            return Table(self._recode_sparse(Table(source.matrix).canonical(sparse.csc_array)))
        parts = _columns_of(source)
        if source.shape[0] <= _FEW_ROWS and type(parts[0]) is tuple:
            return self._read_rows(list(zip(*parts, strict=True)))

        def encode(index: int) -> np.ndarray:
            return self.columns[index].encode(read_column(parts[index]))

        return Table(_each_column(encode, source, getattr(owner, "n_jobs", None)))

    def _read_rows(self, rows: Sequence[Sequence[Any]]) -> Table:
        try:
            return Table(np.array([list(map(Column.encode_cell, self.columns, row)) for row in rows], float))
        except _CELL_ERRORS:
            for row in rows:  # Again, slowly, to find the column at fault.
                for index, column in enumerate(self.columns):
                    try:
                        float(column.encode_cell(row[index]))
                    except _CELL_ERRORS as error:
                        raise _about_column(error, self.names, index) from None
            raise

    def _recode_sparse(self, matrix: Any) -> Any:
        """Encode a CSC matrix. A column stays sparse if zero is its first category."""
        n_rows = matrix.shape[0]
        data, rows = [], []
        for index, column in enumerate(self.columns):
            span = slice(matrix.indptr[index], matrix.indptr[index + 1])
            try:
                numbers = column.encode(NumericColumn(_stored_and_zero(matrix, index)))
            except ValueError as error:
                raise _about_column(error, self.names, index) from None
            stored, at = numbers[: span.stop - span.start], matrix.indices[span]
            if len(at) < n_rows and numbers[-1] != 0:
                filled = np.full(n_rows, numbers[-1])
                filled[at] = stored
                stored, at = filled, np.arange(n_rows)
            data.append(stored)
            rows.append(at)
        offsets = np.cumsum([0, *map(len, rows)])
        return sparse.csc_array((np.concatenate(data), np.concatenate(rows), offsets), shape=matrix.shape)

    def _check_columns(self, source: RawInput, owner: str) -> None:
        if self.names is not None and source.names is not None:
            if source.names != self.names:
                raise ValueError(_name_mismatch(self.names, source.names))
        elif self._text_names:
            message = f"X does not have valid feature names, but {owner} was fitted with feature names"
            warnings.warn(message, stacklevel=5)
        elif _all_text(source.names):
            warnings.warn(f"X has feature names, but {owner} was fitted without feature names", stacklevel=5)
        if source.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {source.shape[1]} features, but {owner} is expecting {len(self.columns)} features "
                "as input."
            )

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


def fit_schema(
    X: Any,
    categorical_features: Any = "auto",
    *,
    whole_number_levels: int = 0,
    weight: np.ndarray | None = None,
    keep_text: bool = False,
    n_jobs: int | None = None,
) -> tuple[Schema, Table]:
    """Decide what each column of X is, and encode it.

    Under "auto", words and categorical types are categories, and so are columns of booleans or whole numbers
    with at most `whole_number_levels` values. Rows whose `weight` is zero are encoded, but decide nothing.
    `keep_text` leaves all text as categories, for when X is only a part of the table.
    """
    source = open_input(X)
    n_columns = source.shape[1]
    if source.names is not None and len(set(source.names)) < n_columns:
        repeated = [name for name, count in Counter(source.names).items() if count > 1]
        raise ValueError(f"Column names must be unique, but these are repeated: {repeated}.")
    names: Sequence[Name | None] = source.names or [None] * n_columns
    chosen = _chosen_columns(categorical_features, source)
    may_have_categories = any(chosen) or (whole_number_levels and chosen[0] is None)
    if source.matrix is not None and not may_have_categories and not _has_long_integers(source.matrix):
        kind: scalars.Kind = "boolean" if source.boolean else "number"
        columns = [Column(name, kind) for name in names] if source.names else [Column(None, kind)] * n_columns
        return Schema(columns), Table(source.matrix)
    counted = None if weight is None or weight.all() else np.flatnonzero(weight)
    if sparse.issparse(source.matrix):
        return _fit_sparse(source, names, chosen, whole_number_levels, counted)
    from_dtype = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    parts, all_text = _columns_of(source), False
    if not source.typed:
        parts = _each_column(lambda index: read_column(source.columns[index]), source, n_jobs)
        all_text = all(_is_text(cells if counted is None else take_rows(cells, counted)) for cells in parts)

    def fit(index: int) -> tuple[Column, np.ndarray]:
        cells = read_column(parts[index])
        if source.boolean and isinstance(cells, NumericColumn):
            cells = cells._replace(kind="boolean")
        deciding = cells if counted is None else take_rows(cells, counted)
        categorical = chosen[index]
        if isinstance(deciding, DictionaryColumn):
            is_kept = keep_text and categorical is None and any(isinstance(v, Text) for v in deciding.levels)
            if is_kept or (from_dtype and deciding.declared):
                categorical = True
        column, numbers = fit_column(names[index], deciding, categorical, whole_number_levels, all_text)
        return column, numbers if counted is None else column.encode(cells, strict=False)

    fitted = _each_column(fit, source, n_jobs)
    schema = Schema(column for column, _ in fitted)
    if source.matrix is not None and schema._numeric:
        return schema, Table(source.matrix)
    return schema, Table([numbers for _, numbers in fitted])


def _fit_sparse(
    source: RawInput,
    names: Sequence[Name | None],
    chosen: Sequence[bool | None],
    whole_number_levels: int,
    counted: np.ndarray | None,
) -> tuple[Schema, Table]:
    by_column = Table(source.matrix).canonical(sparse.csc_array)
    deciding = by_column if counted is None else by_column[counted]

    def fit(index: int) -> Column:
        cells = NumericColumn(_stored_and_zero(deciding, index), "boolean" if source.boolean else "number")
        return fit_column(names[index], cells, chosen[index], whole_number_levels)[0]

    schema = Schema(_each_column(fit, source, 1))
    return schema, Table(source.matrix if schema._numeric else schema._recode_sparse(by_column))


def _has_long_integers(matrix: Any) -> bool:
    return scalars.exceeds_float64(matrix.data if sparse.issparse(matrix) else matrix)


def _is_text(cells: RawColumn) -> bool:
    return isinstance(cells, DictionaryColumn) and set(map(type, cells.levels)) <= {str, bytes, type(None)}


def record_features(estimator: Any, schema: Schema) -> None:
    """Set `schema_`, `n_features_in_` and, if all names are text, `feature_names_in_`."""
    estimator.schema_, estimator.n_features_in_ = schema, len(schema.columns)
    if schema._text_names:
        estimator.feature_names_in_ = np.array(schema.names, object)
    else:
        vars(estimator).pop("feature_names_in_", None)


def _chosen_columns(categorical_features: Any, source: RawInput) -> Sequence[bool | None]:
    """For each column, whether the user made it categorical; None where the cells decide."""
    n_columns = source.shape[1]
    if categorical_features is None:
        return [False] * n_columns
    if isinstance(categorical_features, str) and categorical_features in ("auto", "from_dtype"):
        return [None if categorical_features == "auto" else False] * n_columns
    if not is_sequence(categorical_features):
        raise ValueError(
            f'categorical_features={categorical_features!r} is not valid. Use "auto", "from_dtype", None, '
            "or a list of column names, positions or booleans."
        )
    listed = [item.item() if isinstance(item, np.generic) else item for item in categorical_features]
    if listed and all(type(item) is bool for item in listed):
        if len(listed) != n_columns:
            raise ValueError(f"categorical_features has {len(listed)} booleans for {n_columns} columns.")
        return listed
    position = {name: index for index, name in enumerate(source.names or ())}
    chosen = [False] * n_columns
    for item in listed:
        if type(item) is str and item in position:
            chosen[position[item]] = True
        elif type(item) is int and 0 <= item < n_columns:
            chosen[item] = True
        else:
            raise ValueError(
                f"categorical_features lists {item!r}, which is neither a column name of X nor a position "
                f"from 0 to {n_columns - 1}."
            )
    return chosen


def _columns_of(source: RawInput) -> Sequence[Any]:
    return source.columns if source.matrix is None else list(source.matrix.T)


def _stored_and_zero(matrix: Any, index: int) -> np.ndarray:
    """The stored cells of a CSC column, then one zero if any cell is not stored."""
    stored = matrix.data[matrix.indptr[index] : matrix.indptr[index + 1]]
    return stored if len(stored) == matrix.shape[0] else np.append(stored, stored.dtype.type(0))


def _each_column(task: Callable[[int], Result], source: RawInput, n_jobs: int | None) -> list[Result]:
    def named(index: int) -> Result:
        try:
            return task(index)
        except _CELL_ERRORS as error:
            raise _about_column(error, source.names, index) from None

    worth_threads = source.shape[0] >= _ROWS_FOR_THREADS and not sparse.issparse(source.matrix)
    return parallel_map(named, range(source.shape[1]), thread_count(n_jobs) if worth_threads else 1)


def _about_column(error: Exception, names: tuple[Name, ...] | None, index: int) -> Exception:
    """Messages about a column's cells either continue the words "Column x" or are whole sentences."""
    text, label = str(error), f"Column {index if names is None else names[index]!r}"
    if isinstance(error, OverflowError):
        text = "holds a whole number too large for float64. Scale it down, or make the column categorical."
    message = f"{label} {text}" if text[:1].islower() else f"{label}: {text}"
    return TypeError(message) if isinstance(error, TypeError) else ValueError(message)


def _all_text(names: tuple[Name, ...] | None) -> bool:
    return names is not None and set(map(type, names)) == {str}


def _name_mismatch(fitted: tuple[Name, ...], given: tuple[Name, ...]) -> str:
    """scikit-learn's wording, which callers match."""
    message = "The feature names should match those that were passed during fit.\n"
    groups = {
        "Feature names unseen at fit time": set(given) - set(fitted),
        "Feature names seen at fit time, yet now missing": set(fitted) - set(given),
    }
    for title, names in groups.items():
        if names:
            listed = sorted(map(str, names))
            shown = listed if len(listed) <= 5 else [*listed[:5], "..."]
            message += f"{title}:\n" + "".join(f"- {name}\n" for name in shown)
    if any(groups.values()):
        return message
    if len(given) != len(fitted):
        return message + f"These are repeated: {[name for name, n in Counter(given).items() if n > 1]}."
    at = next(index for index, name in enumerate(given) if name != fitted[index])
    return (
        f"{message}Feature names must be in the same order as they were in fit.\n"
        f"Position {at} holds {given[at]!r}, but held {fitted[at]!r} at fit."
    )
