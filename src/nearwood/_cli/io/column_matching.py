"""Reading a later file against the columns that a model was fitted on."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._data import Schema
from ..._data.readers import DictionaryColumn, RawColumn
from .. import console
from ..options import FileOptions
from .csv import TextSheet
from .files import open_sheet
from .readers import Raw, Sheet
from .type_inference import conform, is_missing


@dataclass
class Recipe:
    """What the command saves beside a model, so that later files are read as the training file was."""

    target: str = "prediction"
    file_columns: list[str] = field(default_factory=list)
    had_header: bool = True
    missing: list[str] = field(default_factory=list)
    styles: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Any) -> "Recipe":
        stored = (getattr(model, "metadata_", None) or {}).get("command", {})
        recipe = cls()
        for name, default in dataclasses.asdict(recipe).items():
            value = stored.get(name, default) if isinstance(stored, dict) else None
            items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
            if type(value) is not type(default) or not all(isinstance(item, str) for item in items):
                raise ValueError(f"The model file is damaged: its {name!r} is {value!r}.")
            setattr(recipe, name, value)
        return recipe


class Matcher:
    """Finds a model's columns in another file, and reads them as the model expects."""

    def __init__(self, schema: Schema, recipe: Recipe) -> None:
        self._schema, self._recipe = schema, recipe
        self._wanted = [str(name) for name in schema.names or ()]
        self._unseen: dict[str, tuple[int, Any]] = {}
        self._empty: set[str] = set()

    def open(self, data: str, file: FileOptions) -> Any:
        file = dataclasses.replace(file, missing=[*self._recipe.missing, *(file.missing or ())])
        if file.header is None and not self._recipe.had_header:
            file = dataclasses.replace(file, header=False)
        return open_sheet(data, file, self._wanted)

    def locate(self, sheet: Sheet) -> list[str]:
        """The file's name for each of the model's columns."""
        sheet.notation.styles.update(self._recipe.styles)
        if isinstance(sheet, TextSheet) and not sheet.has_header and self._wanted:
            self._name_by_position(sheet)
        if not self._wanted:
            if len(sheet.names) != len(self._schema.columns):
                raise ValueError(
                    f"The model was fitted on {console.count(len(self._schema.columns), 'unnamed column')}, "
                    f"but {sheet.label} has {len(sheet.names)}."
                )
            return sheet.names
        present = set(sheet.names)
        absent = [name for name in self._wanted if name not in present and sheet.find(name) is None]
        if absent:
            hint = console.suggestion(absent[0], present - set(self._wanted))
            raise ValueError(f"{sheet.label} lacks {console.listing(absent)}, which the model needs.{hint}")
        return [name if name in present else sheet.require(name) for name in self._wanted]

    def _name_by_position(self, sheet: TextSheet) -> None:
        whole = self._recipe.file_columns or self._wanted
        for names in (whole, [name for name in whole if name != self._recipe.target], self._wanted):
            if len(names) == len(sheet.names):
                break
        else:
            fitting = [
                names
                for names in (whole, self._wanted)
                if len(sheet.names) < len(names) <= len(sheet.all_names)
            ]
            if not fitting:
                raise ValueError(
                    f"{sheet.label} has no header and {console.count(len(sheet.names), 'column')}, but "
                    f"the training file had {len(whole)}. Give it a header, or the same columns in order."
                )
            names = fitting[0]
        sheet.rename(names)
        sheet.remarks = [
            r if not r.startswith("no header") else "no header, so columns go by position"
            for r in sheet.remarks
        ]

    def as_text(self, names: list[str]) -> set[str]:
        return {name for name, column in zip(names, self._schema.columns, strict=True) if column.categories}

    def features(self, raw: Raw, sheet: Sheet, names: list[str], first_row: int = 0) -> Iterator[RawColumn]:
        if not first_row:
            self._empty = set(names)
        for name, column in zip(names, self._schema.columns, strict=True):
            cells = conform(raw[name], sheet, name, column, first_row)
            if name in self._empty and not is_missing(cells).all():
                self._empty.remove(name)
            if column.categories is not None:
                unseen = np.isnan(column.encode(cells)) & ~is_missing(cells)
                if unseen.any():
                    row = unseen.argmax()
                    example = (
                        cells.levels[cells.codes[row]]
                        if isinstance(cells, DictionaryColumn)
                        else cells.values[row].item()
                    )
                    n_before, example = self._unseen.get(name, (0, example))
                    self._unseen[name] = n_before + int(unseen.sum()), example
            yield cells

    def note_gaps(self) -> None:
        if self._empty:
            console.note(f"There are no values in {console.listing(sorted(self._empty))}.")
        for name, (n_cells, example) in self._unseen.items():
            console.note(
                f"Column {name!r} has {console.count(n_cells, 'cell')} of a category not seen in training, "
                f"such as {example!r}; they count as missing."
            )
