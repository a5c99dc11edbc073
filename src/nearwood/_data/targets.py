"""Labels and regression targets."""

import contextlib
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .categories import Categories, distinct_values
from .column import Column, as_dictionary
from .containers import as_frame, is_sequence, open_input
from .inference import fit_column, refuse_merged_cells, refuse_merged_numbers
from .readers import DictionaryColumn, NumericColumn, RawColumn, distinct, library_of, read_column
from .scalars import NUMERIC_KINDS, in_order, to_builtin
from .spelling import Text, as_text


def is_flat(y: Any) -> bool:
    """Whether y is one-dimensional, as opposed to a table with one column or more."""
    if isinstance(y, list | tuple):
        return not (y and is_sequence(y[0]))
    if library_of(y) or as_frame(y) is not None:
        return as_frame(y) is None
    return np.asarray(y).ndim == 1


def warn_if_column_vector(y: Any, n_outputs: int) -> None:
    """scikit-learn's warning, for estimators that answer a one-column y with flat predictions."""
    if n_outputs == 1 and not is_flat(y):
        from sklearn.exceptions import DataConversionWarning

        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape of y to "
            "(n_samples,), for example using ravel().",
            DataConversionWarning,
            stacklevel=3,
        )


def _outputs(y: Any, n_rows: int | None) -> Sequence[Any]:
    """The columns of y."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("A sparse y is not supported. Pass y.toarray().")
    if not (isinstance(y, np.ndarray | list | tuple) or library_of(y) or as_frame(y) is not None):
        y = np.asarray(y)
    if isinstance(y, np.ndarray) and y.ndim not in (1, 2):
        raise ValueError(f"y should be a 1d array or have one column an output, but its shape is {y.shape}.")
    if n_rows is not None and len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {n_rows} in X, {len(y)} in y."
        )
    if is_flat(y):
        return [y]
    source = open_input(y)
    if source.matrix is None:
        return source.columns
    matrix = source.matrix.toarray() if sparse.issparse(source.matrix) else source.matrix
    return list((matrix.astype(bool) if source.boolean else matrix).T)


def _refuse_missing(missing: np.ndarray) -> None:
    if missing.any():
        raise ValueError(f"Input y contains NaN. Row {missing.argmax()} has no target: leave such rows out.")


def _check_finite(numbers: np.ndarray) -> None:
    if numbers.dtype.kind == "f" and not np.isfinite(numbers).all():
        _refuse_missing(np.isnan(numbers))
        raise ValueError("Input y contains infinity or a value too large for dtype('float64').")


def fit_labels(y: Any, n_rows: int | None) -> tuple[list[np.ndarray], np.ndarray]:
    """Each output's sorted classes, and each row's position among them as int32 (rows, outputs)."""
    fitted = [_fit_output(output) for output in _outputs(y, n_rows)]
    classes, codes = map(list, zip(*fitted, strict=True))
    if len(codes) == 1:  # They are a new array already.
        return classes, codes[0].astype(np.int32, copy=False).reshape(-1, 1)
    return classes, _side_by_side(codes, np.int32)


def refuse_regression_target(
    classes: Sequence[np.ndarray], n_rows: int, max_classes: int, way_out: str
) -> None:
    """Raise if there are more than `max_classes` classes, with fewer than two rows each on average."""
    n_classes = max(map(len, classes))
    if n_classes > max_classes and 2 * n_classes > n_rows:
        raise ValueError(
            f"y has {n_classes:,} different labels in {n_rows:,} rows. Is it a regression target, or an id? "
            f"{way_out}"
        )


@contextlib.contextmanager
def _errors_about(name: str) -> Iterator[None]:
    """Errors about cells lack their subject."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name} {error}") from None


def _fit_output(output: Any) -> tuple[np.ndarray, np.ndarray]:
    cells = read_column(output)
    if isinstance(cells, NumericColumn) and cells.kind in NUMERIC_KINDS:
        _check_finite(cells.values)
        classes, codes = distinct(cells.values)
        classes = classes.astype(bool) if cells.kind == "boolean" else classes
    else:
        classes, codes = _fit_levels(as_dictionary(cells))
        if isinstance(cells, NumericColumn):
            with _errors_about("y"):
                refuse_merged_cells(cells, categorical=True)
            classes = np.asarray(output)[np.unique(codes, return_index=True)[1]]
        elif isinstance(output, np.ndarray) and output.dtype.kind in "US":
            classes = classes.astype(output.dtype)
        elif isinstance(output, list | tuple) and set(map(type, classes)) == {str}:
            classes = classes.astype(str)
    if classes.dtype.kind == "f":
        _check_finite(classes)
        if (fractions := classes[classes != np.floor(classes)]).size:
            raise ValueError(
                f"Unknown label type: continuous. y holds fractions such as {fractions[0]}. Use a regressor, "
                "or turn the labels into text if they are classes."
            )
    return classes, codes


def _fit_levels(cells: DictionaryColumn) -> tuple[np.ndarray, np.ndarray]:
    codes = cells.codes.astype(np.intp) + 1  # Missing becomes 0.
    levels = [None, *cells.levels]
    used = [levels[code] for code in np.flatnonzero(np.bincount(codes)).tolist()]
    if any(level is None for level in used):
        _refuse_missing(np.array([level is None for level in levels])[codes])
    only_text = set(map(type, used)) == {str}
    with _errors_about("y"):
        labels = in_order(list(set(used)) if only_text else distinct_values(used))
    types = set(map(type, labels))
    classes = np.array(labels, None if types <= {int, float} or types == {bool} else object)
    if classes.tolist() != labels:  # NumPy made floats of long whole numbers.
        classes = np.array(labels, object)
    return classes, label_positions(levels, labels, "y").take(codes)


def label_positions(labels: Any, classes: Any, name: str) -> np.ndarray:
    """Each label's position among the classes, however either is spelt; -1 if it is not there."""
    known = Categories(map(to_builtin, classes))
    with _errors_about(name):
        codes = [None if label is None else known.code(label) for label in map(to_builtin, labels)]
    return np.array([-1 if code is None else code for code in codes], np.int32)


def spelt_like(label: Any, classes: np.ndarray, name: str) -> Any:
    """The class that the label spells. A new label stays, but as text or bytes if the classes are that."""
    position = label_positions([label], classes, name)[0]
    if position >= 0:
        return classes[position]
    if isinstance(label, Text) and isinstance(classes[0], Text):
        text = as_text(label)
        return text if isinstance(classes[0], str) else text.encode(errors="surrogateescape")
    return label


def encode_labels(y: Any, classes: Sequence[np.ndarray], n_rows: int | None = None) -> np.ndarray:
    """Positions in `classes` as int32 (rows, outputs); -1 for a label that is not among them."""
    found, codes = fit_labels(y, n_rows)
    if len(found) != len(classes):
        raise ValueError(f"y has {len(found)} outputs, but the model was fitted on {len(classes)}.")
    for output, (labels, known) in enumerate(zip(found, classes, strict=True)):
        codes[:, output] = label_positions(labels, known, "y")[codes[:, output]]
    return codes


def group_codes(x: Any) -> tuple[np.ndarray, int]:
    """Number the distinct values of one column of any type from 0, with -1 for missing; and count them."""
    outputs = _outputs(x, None)
    if len(outputs) != 1:
        raise ValueError(f"Expected one column, got {len(outputs)}.")
    column, codes = fit_column(None, read_column(outputs[0]), True, 0)
    return np.nan_to_num(codes, nan=-1).astype(np.int32), len(column.categories or ())


def read_numbers(y: Any, n_rows: int | None) -> np.ndarray:
    """Finite regression targets as a new float64 array (rows, outputs)."""
    numbers = _side_by_side([_target_numbers(output) for output in _outputs(y, n_rows)], np.float64)
    if not np.isfinite(numbers).all():
        _check_finite(np.abs(numbers).max(axis=1))
    return numbers


def _target_numbers(output: Any) -> np.ndarray:
    cells = read_column(output)
    numbers = as_numbers(cells, "y")
    with _errors_about("y"):
        if isinstance(cells, NumericColumn):
            refuse_merged_cells(cells, categorical=False)
        else:
            refuse_merged_numbers(cells.levels)
    return numbers


def as_numbers(cells: RawColumn, name: str) -> np.ndarray:
    with _errors_about(name):
        return Column(name, "number").encode(cells)


def _side_by_side(columns: list[np.ndarray], dtype: type) -> np.ndarray:
    result: np.ndarray = np.empty((len(columns[0]), len(columns)), dtype)
    for index, column in enumerate(columns):
        result[:, index] = column
    return result
