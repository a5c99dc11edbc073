"""From files to the rows that an estimator takes."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from ..._data import Schema
from ..._data.column import as_dictionary
from ..._data.containers import RawInput
from ..._data.readers import DictionaryColumn, NumericColumn, RawColumn, read_column
from .. import console
from ..options import ColumnOptions, FileOptions
from .column_matching import Matcher, Recipe
from .files import held_in_memory, open_sheet
from .readers import Raw, Sheet
from .target import Target, read_like, read_target
from .type_inference import Words, declared, is_missing, judge, take

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|index|idx)|id[\W_].*|row[\W_]?(number|num|no|names?)?|no\.?|#|unnamed.*)|.*[a-z]I[Dd]|编号|序号"
)
_FEWEST_ROWS_TO_JUDGE = 10


@dataclass
class Dataset:
    """Labelled rows."""

    features: dict[str, RawColumn]
    target: Target
    recipe: Recipe
    groups: np.ndarray | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column -> why
    n_unlabelled: int = 0

    def __len__(self) -> int:
        return len(self.target.values)

    @property
    def X(self) -> RawInput:
        shape = (len(self), len(self.features))
        return RawInput(shape, tuple(self.features), columns=list(self.features.values()))

    @property
    def task(self) -> str:
        return "regression" if self.target.classes is None else "classification"

    def take(self, rows: np.ndarray) -> "Dataset":
        features = {name: take(cells, rows) for name, cells in self.features.items()}
        groups = None if self.groups is None else self.groups[rows]
        return dataclasses.replace(self, features=features, target=self.target.take(rows), groups=groups)

    def labelled(self) -> "Dataset":
        unlabelled = np.isnan(self.target.values)
        if not unlabelled.any():
            return self
        console.note(f"Skipped {console.count(int(unlabelled.sum()), 'row')} without a label.")
        return dataclasses.replace(self.take(np.flatnonzero(~unlabelled)), n_unlabelled=int(unlabelled.sum()))

    def facts(self) -> dict[str, Any]:
        return {
            "rows": len(self),
            "rows_without_label": self.n_unlabelled,
            "target": self.recipe.target,
            "task": self.task,
            "features": list(self.features),
            "left_out": self.left_out,
        }


def read_training(
    data: str, columns: ColumnOptions, file: FileOptions, group: str | None = None, classes_only: bool = False
) -> Dataset:
    """Read labelled rows, choosing what each column is and reporting every choice."""
    if columns.target is None and columns.labels is None:
        raise ValueError("Say what to predict: --target COLUMN, or --labels FILE.")
    known = [columns.target] if columns.target not in (None, "first", "last") and not columns.labels else []
    with console.working(f"Reading {data}"), open_sheet(data, file, list(map(str, known))) as sheet:
        target = None if columns.labels else target_column(sheet, columns.target)
        group = group and sheet.require(group)
        dropped, categorical = sheet.require_all(columns.drop), sheet.require_all(columns.categorical)
        insisted = sheet.require_all(columns.use) + categorical
        names = [name for name in sheet.names if name not in dropped or name in (target, group)]
        if not set(names) - {target, group}:
            raise ValueError(
                f"{sheet.label} has no column to predict from. If it has several, use --separator."
            )
        with held_in_memory(sheet.n_rows(), len(names)):
            raw = sheet.read(
                names, {*categorical, target or "", group or ""}, lambda: import_module("sklearn.base")
            )
        sheet.describe(len(raw[names[0]]))

        def read_labels(cells: np.ndarray, source: Sheet, name: str) -> Target:
            task = columns.task or ("classification" if name in categorical else None)
            return read_target(cells, source, name, task, classes_only)

        if target is None:
            target, labels = _from_label_file(str(columns.labels), columns.target, file, raw, read_labels)
        else:
            labels = read_labels(raw[target], sheet, target)
        groups = group_numbers(raw[group], sheet, group) if group else None
        features = {
            name: judge(raw.pop(name), sheet, name, name in categorical)
            for name in names
            if name not in (target, group)
        }
    recipe = Recipe(target, sheet.names, sheet.has_header, file.missing or [], sheet.notation.styles)
    empty = [name for name, cells in features.items() if is_missing(cells).all()]
    if len(empty) == len(features):
        raise ValueError("Apart from the target, no column holds any values.")
    if empty:
        console.note(f"Left out {console.listing(empty)} (no values).")
        features = {name: cells for name, cells in features.items() if name not in empty}
    left_out = dict.fromkeys(empty, "no values") | leave_out_ids(features, insisted)
    dataset = Dataset(features, labels, recipe, groups, left_out).labelled()
    _describe(dataset, columns.task is None and not classes_only)
    return dataset


def target_column(sheet: Sheet, target: str | None) -> str:
    if target in ("first", "last") and target not in sheet.names:
        return sheet.names[0 if target == "first" else -1]
    return sheet.require(str(target))


def group_numbers(raw: np.ndarray, sheet: Sheet, name: str) -> np.ndarray:
    """Rows without a group are one group."""
    text = Words(raw, sheet, name) if raw.dtype == object else None
    return declared(text.cells(text.words) if text else as_dictionary(read_column(raw))).codes


def _from_label_file(
    path: str,
    target: str | None,
    file: FileOptions,
    rows: Raw,
    read: Callable[[np.ndarray, Sheet, str], Target],
) -> tuple[str, Target]:
    options = FileOptions(encoding=file.encoding, decimal=file.decimal, missing=file.missing)
    with open_sheet(path, options, [target] if target else [], labels=True) as sheet:
        candidates = [name for name in sheet.names if name not in rows or not sheet.has_header] or sheet.names
        if sheet.has_header and len(candidates) == 2 and candidates[0] == "column1":
            del candidates[0]  # An index without a name.
        if target is None and len(candidates) > 1:
            raise ValueError(f"{path} has columns {console.listing(sheet.names)}. Choose one with --target.")
        named_by_user = not sheet.has_header and len(sheet.names) == 1
        name = candidates[0] if target is None or named_by_user else target_column(sheet, target)
        raw = sheet.read(sheet.names, [name], lambda: None)
        sheet.describe(len(raw[name]))
        n_rows = len(next(iter(rows.values())))
        if len(raw[name]) != n_rows:
            raise ValueError(
                f"{path} has {console.count(len(raw[name]), 'label')} for {console.count(n_rows, 'row')}. "
                "It needs one for each row, in the same order."
            )
        for shared in raw.keys() & rows.keys() - {name} if sheet.has_header else ():
            if raw[shared].tolist() != rows[shared].tolist():
                raise ValueError(f"Column {shared!r} differs between the two files. Sort their rows alike.")
        return (target or "target") if named_by_user else name, read(raw[name], sheet, name)


def leave_out_ids(features: dict[str, RawColumn], insisted: Sequence[str]) -> dict[str, str]:
    """Remove the columns that only say which row it is, unless there are no others."""
    reasons = {name: _kind_of_id(name, cells) for name, cells in features.items() if name not in insisted}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    if len(left_out) == len(features):
        return {}
    for name in left_out:
        del features[name]
    if left_out:
        listed = ", ".join(f"{name!r} ({reason})" for name, reason in list(left_out.items())[:12])
        console.note(f"Left out {listed}{', ...' * (len(left_out) > 12)}. --use COLS keeps a column.")
    return left_out


def _kind_of_id(name: str, cells: RawColumn) -> str | None:
    n_present = int(np.count_nonzero(~is_missing(cells)))
    named_as_id = bool(_ID_NAME.fullmatch(name))
    if n_present < (3 if named_as_id else _FEWEST_ROWS_TO_JUDGE):
        return None
    if isinstance(cells, DictionaryColumn):
        n_words = len({level for level in cells.levels if isinstance(level, str)})
        return "ids" if n_words >= (0.9 if named_as_id else 0.99) * n_present else None
    values = cells.values
    if cells.kind != "number":
        return None
    if (
        values[0] in (0, 1)
        and values[-1] == int(values[0]) + len(values) - 1
        and (np.diff(values) == 1).all()
    ):
        return "row numbers"
    if named_as_id and (values == np.floor(values)).all() and len(np.unique(values)) >= 0.9 * n_present:
        return "ids"
    return None


def _describe(dataset: Dataset, guessed: bool) -> None:
    classes, name = dataset.target.classes, dataset.recipe.target
    if classes is None:
        console.note(f"Task: regression on {name!r}." + " --task classification overrides." * guessed)
    else:
        hint = " --task regression overrides." * (guessed and classes.dtype.kind == "i")
        listed = console.listing(classes.tolist(), 5)
        console.note(
            f"Task: classification of {name!r} into {console.count(len(classes), 'class')} ({listed}).{hint}"
        )
    n_missing = sum(int(np.count_nonzero(is_missing(cells))) for cells in dataset.features.values())
    n_categorical = sum(map(is_categorical, dataset.features.values()))
    console.note(
        f"Using {console.count(len(dataset.features), 'column')}, {n_categorical} of them categorical, "
        f"with {console.count(n_missing, 'missing cell')}."
    )


def is_categorical(cells: RawColumn) -> bool:
    return not isinstance(cells, NumericColumn) and (
        cells.declared or any(isinstance(v, str) for v in cells.levels)
    )


def read_held_out(data: str, file: FileOptions, training: Dataset, schema: Schema) -> Dataset:
    """Read test or validation rows as the training rows were read."""
    matcher = Matcher(schema, training.recipe)
    with console.working(f"Reading {data}"), matcher.open(data, file) as sheet:
        names = matcher.locate(sheet)
        target = sheet.require(training.recipe.target)
        raw = sheet.read([*names, target], {target, *matcher.as_text(names)}, lambda: None)
        sheet.describe(len(raw[target]))
        features = dict(zip(training.features, matcher.features(raw, sheet, names), strict=True))
        matcher.note_gaps()
        return Dataset(
            features, read_like(raw[target], sheet, target, training.target), training.recipe
        ).labelled()
