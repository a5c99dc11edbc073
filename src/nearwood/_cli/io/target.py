"""The target column: whether it holds classes or quantities, and its values."""

from typing import Any, NamedTuple

import numpy as np

from ..._data.column import as_dictionary
from ..._data.readers import DictionaryColumn, NumericColumn, RawColumn
from ..._data.scalars import in_order, to_builtin
from .. import console
from . import parsing
from .readers import Sheet
from .type_inference import Words, is_missing, judge, typed_cells

MOST_NUMBERED_CLASSES = 30


class Target(NamedTuple):
    """`values` are positions in `classes`, or quantities if there are no classes; NaN where there is none."""

    values: np.ndarray
    classes: np.ndarray | None

    def labels(self) -> np.ndarray:
        return self.values if self.classes is None else self.classes[self.values.astype(np.intp)]

    def take(self, rows: np.ndarray) -> "Target":
        return Target(self.values[rows], self.classes)


def read_target(
    raw: np.ndarray, sheet: Sheet, name: str, task: str | None, classes_only: bool = False
) -> Target:
    """With `classes_only`, whole numbers are classes however many there are."""
    text = Words(raw, sheet, name) if raw.dtype == object else None
    cells = text.cells(text.words) if text and task == "classification" else judge(raw, sheet, name)
    if is_missing(cells).all():
        raise ValueError(f"Column {name!r} of {sheet.label} holds no values, so there is nothing to learn.")
    if isinstance(cells, NumericColumn) and cells.kind == "number":
        if task == "regression" or (task is None and not _are_classes(cells.values, classes_only)):
            if np.isinf(cells.values).any():
                raise ValueError(
                    f"Column {name!r} of {sheet.label} holds infinity. Use --missing inf to skip it."
                )
            return Target(cells.values.astype(float), None)
    elif task == "regression":
        example = next((word for word in text.words if not parsing.is_value(word)), None) if text else None
        raise ValueError(
            f"Regression needs numbers, but column {name!r} holds {example or 'other values'!r}."
        )
    return _classes(text.cells(_class_values(text)) if text else typed_cells(raw, sheet, name))


def _are_classes(values: np.ndarray, classes_only: bool) -> bool:
    values = values[~np.isnan(values)]
    found = np.unique(values)
    if not (found == np.floor(found)).all():
        return False
    return classes_only or len(found) <= 2 or len(found) <= min(MOST_NUMBERED_CLASSES, len(values) / 2)


def _class_values(text: Words) -> list[Any]:
    """Labels stay as they are written, but 1 is a number, and 1 beside 1.0 is one class."""
    found = [parsing.number(word, text.sheet.notation.decimal or ".") for word in text.words]
    if text.sheet.typed or parsing.has_leading_zeros(text.words):
        return text.words
    if text.strays(found) or not any(value is not None for value in found):
        spelling: dict[str, str] = {}
        return [spelling.setdefault(w.lower(), w) if w.lower() in parsing.BOOLEANS else w for w in text.words]
    whole = [int(value) if value is not None and value.is_integer() else None for value in found]
    if [str(value) for value in whole] == text.words or (None not in whole and len(set(whole)) < len(whole)):
        return whole if all(abs(value or 0) < 2**53 for value in whole) else text.words
    return text.words


def _classes(cells: RawColumn) -> Target:
    coded = as_dictionary(cells)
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


def read_like(raw: np.ndarray, sheet: Sheet, name: str, known: Target) -> Target:
    """Read the target of test rows. Their classes are the known ones, then any new ones."""
    if known.classes is None:
        return read_target(raw, sheet, name, "regression")
    own = read_target(raw, sheet, name, "classification")
    assert own.classes is not None
    classes = [to_builtin(label) for label in known.classes]
    by_meaning = {_meaning(label): label for label in classes}
    matched = [c if c in classes else by_meaning.get(_meaning(c), c) for c in map(to_builtin, own.classes)]
    if new := [label for label in matched if label not in classes]:
        console.note(f"{sheet.label} has labels that the training rows lack: {console.listing(new)}.")
    codes = np.nan_to_num(own.values, nan=-1).astype(np.intp)
    return Target(_positions(DictionaryColumn(codes, matched), classes + new), _array(classes + new))


def _meaning(label: Any) -> Any:
    word = str(label)
    value = parsing.BOOLEANS.get(word.lower(), parsing.number(word, "."))
    return word if value is None else value
