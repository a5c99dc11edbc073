"""Columns that only say which row it is."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from ..._data.readers import DictionaryColumn, RawColumn
from .. import console
from .columns import is_missing

_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|index|idx)|id[\W_].*|row[\W_]?(number|num|no|names?)?|no\.?|#|unnamed.*)|.*[a-z]I[Dd]|编号|序号"
)
_MIN_ROWS_TO_JUDGE = 10
MIN_DISTINCT_SHARE = 0.9  # Below it, no column holds ids, whatever its name.


class Counts(NamedTuple):
    """What shows whether a column holds ids."""

    n_present: int
    n_distinct: int = 0  # of words, or of whole numbers under an id's name; 0 for all else
    numbers_rows: bool = False  # It counts up from 0 or 1.


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def _count(name: str, cells: RawColumn) -> Counts:
    n_present = int(np.count_nonzero(~is_missing(cells)))
    if isinstance(cells, DictionaryColumn):
        return Counts(n_present, len({level for level in cells.levels if isinstance(level, str)}))
    values = cells.values
    if cells.kind != "number":
        return Counts(n_present)
    if (
        values[0] in (0, 1)
        and values[-1] == int(values[0]) + len(values) - 1
        and (np.diff(values) == 1).all()
    ):
        return Counts(n_present, numbers_rows=True)
    may_be_ids = is_named_as_id(name) and (values == np.floor(values)).all()
    return Counts(n_present, len(np.unique(values)) if may_be_ids else 0)


def leave_out_ids(
    features: dict[str, RawColumn],
    insisted: Collection[str],
    count: Callable[[str, RawColumn], Counts] = _count,
) -> dict[str, str]:
    """Remove the columns that only say which row it is, unless there are no others."""
    reasons = {
        name: _kind_of_id(name, count(name, cells))
        for name, cells in features.items()
        if name not in insisted
    }
    left_out = {name: reason for name, reason in reasons.items() if reason}
    if len(left_out) == len(features):
        return {}
    for name in left_out:
        del features[name]
    if left_out:
        listed = ", ".join(f"{name!r} ({reason})" for name, reason in list(left_out.items())[:12])
        console.note(f"Left out {listed}{', ...' * (len(left_out) > 12)}. --use COLS keeps a column.")
    return left_out


def _kind_of_id(name: str, counts: Counts) -> str | None:
    min_rows, min_share = (3, MIN_DISTINCT_SHARE) if is_named_as_id(name) else (_MIN_ROWS_TO_JUDGE, 0.99)
    if counts.n_present < min_rows:
        return None
    if counts.numbers_rows:
        return "row numbers"
    return "ids" if counts.n_distinct >= min_share * counts.n_present else None
