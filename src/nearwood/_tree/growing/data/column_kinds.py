"""How each column is split: at a threshold, by category, or by category with a handicap."""

import math
from collections.abc import Callable

import numpy as np

from ...._runtime import parallel_map
from ...settings import Settings
from ..state import MANY_LEVELS, MOST_DECLARED_BRANCHES, NOMINAL, ORDERED, Source
from .presort import read_column

FEW_LEVELS = 10  # A column of categories with no more is never treated as names or ids.


def column_values(source: Source, column: int, n_rows: int) -> np.ndarray:
    """A column's training cells. Of a sparse column: its stored values, and one zero if there are any."""
    n_stored = source.indptr[column + 1] - source.indptr[column] if len(source.indptr) else n_rows
    values = np.zeros(n_stored + (n_stored < n_rows))
    read_column(source, column, values[:n_stored])
    return values


def most_plain_levels(settings: Settings) -> float:
    """The most levels that a column of categories can have without being suspected of holding names."""
    if not settings.guard_many_levels:
        return math.inf
    return MOST_DECLARED_BRANCHES if settings.algorithm == "c45" else FEW_LEVELS


def looks_like_ids(n_present: int, n_known: int) -> bool:
    """Whether a column of many levels is better split as ordered text."""
    return 2 * n_present > n_known


def count_levels(source: Source, n_rows: int, column: int) -> np.ndarray:
    values = column_values(source, column, n_rows)
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=1)
    counts[0] += n_rows - len(values)  # The other zeros of a sparse column.
    return counts


def column_kinds(
    n_levels: np.ndarray, settings: Settings, level_counts: Callable[[int], np.ndarray], threads: int
) -> np.ndarray:
    def kind_of(column: int) -> int:
        counts = level_counts(column)
        n_present = int(np.count_nonzero(counts))
        if n_present <= most_plain_levels(settings):
            return NOMINAL
        return ORDERED if looks_like_ids(n_present, counts.sum()) else MANY_LEVELS

    kinds = np.where(n_levels > 0, NOMINAL, ORDERED)
    suspects = np.flatnonzero(n_levels > most_plain_levels(settings)).tolist()
    kinds[suspects] = parallel_map(kind_of, suspects, threads)
    return kinds
