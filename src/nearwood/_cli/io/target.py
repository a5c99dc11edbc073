"""The target column: whether it holds classes or quantities, and its values."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..._data.column import as_dictionary
from ..._data.readers import DictionaryColumn, NumericColumn, RawColumn
from ..._data.scalars import MAX_EXACT_INT, in_order, to_builtin
from ..._data.spelling import has_leading_zero
from .. import console
from . import parsing
from .columns import TextColumn, is_missing, is_text, typed_column
from .readers import TableReader
from .type_inference import infer_column

MAX_NUMBERED_CLASSES = 30

_C45_ENDING = re.compile(r"\.\s*\|.*", re.S)  # C4.5's rows may end with a stop and a comment: well.|917
# A table this small may be a key to some kinds, with one row each. If the user says so, it may be larger.
_MAX_ROWS_OF_KEY, _MAX_ROWS_OF_DECLARED_KEY = 9, 19


class Target(NamedTuple):
    """`values` are positions in `classes`, or quantities if there are no classes; NaN where there is none."""

    values: np.ndarray
    classes: np.ndarray | None

    def labels(self) -> np.ndarray:
        return self.values if self.classes is None else self.classes[self.values.astype(np.intp)]

    def take(self, rows: np.ndarray) -> "Target":
        return Target(self.values[rows], self.classes)


def read_target(
    cells: pa.ChunkedArray, reader: TableReader, name: str, task: str | None, classes_only: bool = False
) -> Target:
    """With `classes_only`, whole numbers are classes however many there are."""
    column = infer_column(cells, reader, name, categorical=task == "classification")
    if is_missing(column).all():
        raise ValueError(f"Column {name!r} of {reader.label} holds no values, so there is nothing to learn.")
    if isinstance(column, NumericColumn) and column.kind == "number":
        if task == "regression" or not _are_classes(column.values, classes_only):
            if np.isinf(column.values).any():
                raise ValueError(
                    f"Column {name!r} of {reader.label} holds infinity. Use --missing inf to skip it."
                )
            return Target(column.values.astype(float), None)
    elif task == "regression":
        words = TextColumn(cells, reader, name).words if is_text(cells) else []
        example = next((word for word in words if not parsing.is_value(word)), "other values")
        raise ValueError(f"Regression needs numbers, but column {name!r} holds {example!r}.")
    if not is_text(cells):
        return _classes(typed_column(cells, reader.parse_options))
    text = TextColumn(cells, reader, name)
    return _classes(text.holding(_class_values(text)))


def refuse_class_per_row(n_classes: int, n_rows: int, name: str, asked_for: bool) -> None:
    if n_rows > (_MAX_ROWS_OF_DECLARED_KEY if asked_for else _MAX_ROWS_OF_KEY) and n_classes > 0.9 * n_rows:
        raise ValueError(
            f"The target {name!r} has {n_classes:,} classes in {n_rows:,} rows, so nearly every row has its "
            "own. If it holds quantities, use --task regression; if ids, check --target and --separator."
        )


def _are_classes(values: np.ndarray, classes_only: bool) -> bool:
    values = values[~np.isnan(values)]
    found = np.unique(values)
    if not (found == np.floor(found)).all():
        return False
    return classes_only or len(found) <= 2 or len(found) <= min(MAX_NUMBERED_CLASSES, len(values) / 2)


def _class_values(text: TextColumn) -> list[Any]:
    """Labels stay as they are written, but 1 is a number, and 1 beside 1.0 is one class."""
    words = text.words
    if text.reader.typed or any(map(has_leading_zero, words)):
        return words
    if all(map(_C45_ENDING.search, words)):
        console.note(
            f"Column {text.name!r} has comments after its labels, as in {words[0]!r}; they are ignored."
        )
        return [_C45_ENDING.sub("", word) for word in words]
    found = [parsing.number(word, text.reader.parse_options.decimal or ".") for word in words]
    if text.unparsed(found) or found.count(None) == len(found):
        spelling: dict[str, str] = {}
        return [w if parsing.boolean(w) is None else spelling.setdefault(w.lower(), w) for w in words]
    whole = [int(value) if value is not None and value % 1 == 0 else None for value in found]
    if list(map(str, whole)) == words or (None not in whole and len(set(whole)) < len(whole)):
        return whole if all(abs(value or 0) < MAX_EXACT_INT for value in whole) else words
    return words


def _classes(column: RawColumn) -> Target:
    coded = as_dictionary(column)
    levels = [_label(level) for level in coded.levels]
    if any(isinstance(level, str) for level in levels):
        levels = [level if level is None else str(level) for level in levels]
    classes = in_order(list({level for level in levels if level is not None}))
    return Target(_positions(coded._replace(levels=levels), classes), _array(classes))


def _label(value: Any) -> Any:
    """The estimators take no fractions as classes."""
    if isinstance(value, float):
        return int(value) if value.is_integer() else repr(value)
    return value


def _array(classes: list[Any]) -> np.ndarray:
    return np.array(classes, None if all(isinstance(label, int) for label in classes) else object)


def _positions(cells: DictionaryColumn, classes: list[Any]) -> np.ndarray:
    position = {label: code for code, label in enumerate(classes)}
    return np.array([*map(position.get, cells.levels), None], float).take(cells.codes)


def read_like(cells: pa.ChunkedArray, reader: TableReader, name: str, known: np.ndarray | None) -> Target:
    """Read the target of test rows. Their classes are the `known` ones, if any, then the new ones."""
    own = read_target(cells, reader, name, "regression" if known is None else "classification")
    if known is None or own.classes is None:
        return own
    classes = dict.fromkeys(map(to_builtin, known))
    n_alike = Counter(map(_meaning, classes))
    by_meaning = {_meaning(label): label for label in classes if n_alike[_meaning(label)] == 1}
    matched = [c if c in classes else by_meaning.get(_meaning(c), c) for c in map(to_builtin, own.classes)]
    new = list(dict.fromkeys(label for label in matched if label not in classes))
    if set(new) == set(matched):
        raise ValueError(
            f"The labels of {reader.label} ({console.listing(new, 3)}) share nothing with the training "
            f"labels ({console.listing(classes, 3)}). Check that {name!r} is the target, written alike."
        )
    if new:
        console.note(f"{reader.label} has labels that the training rows lack: {console.listing(new)}.")
    codes = np.nan_to_num(own.values, nan=-1).astype(np.intp)
    return Target(_positions(DictionaryColumn(codes, matched), [*classes, *new]), _array([*classes, *new]))


def _meaning(label: Any) -> Any:
    """What a label has in common with its other spellings: 1 with 1.0, and high with High and "high."."""
    word = parsing.simplified(label.decode(errors="replace") if isinstance(label, bytes) else str(label))
    values = parsing.boolean(word), parsing.number(word, "."), word
    return next(value for value in values if value is not None)
