"""Columns that only say which row it is."""

import re
from collections.abc import Collection

import numpy as np

from ..._data.readers import DictionaryColumn, RawColumn
from .. import console
from .columns import is_missing

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|index|idx)|id[\W_].*|row[\W_]?(number|num|no|names?)?|no\.?|#|unnamed.*)|.*[a-z]I[Dd]|编号|序号"
)
_MIN_ROWS_TO_JUDGE = 10


def leave_out_ids(features: dict[str, RawColumn], insisted: Collection[str]) -> dict[str, str]:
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
    if n_present < (3 if named_as_id else _MIN_ROWS_TO_JUDGE):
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
