"""How each column is split: at a threshold or by category."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...._data import Table
from ...._data.matrix_view import MatrixView, matrix_view
from ...._runtime import parallel_map
from .presort import read_column

ORDERED = 0  # At a threshold.
NOMINAL = 1  # By category.
TEXTBOOK_NOMINAL = 2  # By category, even at a node where it has only one, as ID3 does in the textbooks.
MANY_LEVELS = 3  # By category, with a penalty for what so many of them gain by chance.
TARGET = 4  # Not at all. It keeps a node's rows in order of y, for absolute error.

# A multiway split has a branch for each declared level up to this many, and beyond for each level present.
MAX_DECLARED_BRANCHES = 100
_MIN_SAMPLE_ROWS = 1000
_MIN_THREADED_ROWS = 2**18  # Fewer are counted in about the time that threads take to wake.


class LevelRules(NamedTuple):
    max_plain: float  # The most levels that a column can have without being suspected of holding names.
    splits_one_level: bool = False  # Whether plain columns are TEXTBOOK_NOMINAL.


def column_kinds(
    n_levels: np.ndarray, rules: LevelRules, level_counts: Callable[[int], np.ndarray], threads: int
) -> np.ndarray:
    """`level_counts` gives the number of rows of each category in a column."""
    max_levels = rules.max_plain

    def kind_of(feature: int) -> int:
        counts = level_counts(feature)
        n_present = np.count_nonzero(counts)
        if n_present <= max_levels:
            return NOMINAL
        looks_like_ids = 2 * n_present > counts.sum()
        return ORDERED if looks_like_ids else MANY_LEVELS

    kinds = np.where(n_levels, NOMINAL, ORDERED)
    if suspects := (n_levels > max_levels).nonzero()[0].tolist():
        kinds[suspects] = parallel_map(kind_of, suspects, threads)
    if rules.splits_one_level:
        kinds[(kinds == NOMINAL) & (n_levels <= MAX_DECLARED_BRANCHES)] = TEXTBOOK_NOMINAL
    return kinds


def kinds_among_rows(
    table: Table, rows: np.ndarray | None, n_levels: np.ndarray, rules: LevelRules, threads: int
) -> np.ndarray:
    """`column_kinds` for these rows of a table, or for all."""
    n_rows = table.n_rows if rows is None else len(rows)
    views: list[MatrixView] = []  # Made only if a column must be counted.

    def level_counts(feature: int) -> np.ndarray:
        if not views:
            views.append(matrix_view(table, rows))
        matrix = views[0]
        n_first = _MIN_SAMPLE_ROWS + 3 * n_levels[feature]
        if n_first < n_rows and not table.is_sparse:
            # The first rows usually settle it: they show many levels, and are too many for them to be ids.
            counts = _count_levels(matrix, n_first, feature)
            if np.count_nonzero(counts) > rules.max_plain and counts.sum() >= 2 * n_levels[feature]:
                return counts
        return _count_levels(matrix, n_rows, feature)

    return column_kinds(n_levels, rules, level_counts, threads if n_rows >= _MIN_THREADED_ROWS else 1)


def _count_levels(matrix: MatrixView, n_rows: int, feature: int) -> np.ndarray:
    values = column_values(matrix, feature, n_rows)
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=1)
    counts[0] += n_rows - len(values)  # The other zeros of a sparse column.
    return counts


def column_values(matrix: MatrixView, feature: int, n_rows: int) -> np.ndarray:
    """A column's cells. Of a sparse column: its stored values, and one zero if there are any."""
    is_sparse = len(matrix.indptr) > 0
    n_stored = matrix.indptr[feature + 1] - matrix.indptr[feature] if is_sparse else n_rows
    values = np.zeros(n_stored + (n_stored < n_rows))
    read_column(matrix, feature, values[:n_stored])
    return values
