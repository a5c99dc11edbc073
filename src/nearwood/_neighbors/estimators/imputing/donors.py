"""The donors of a missing cell: the k training rows nearest to its row, among those that know its column.

Each column has other donors, but a search for each cell would measure the same distances many times. So a row
first gets one list of somewhat more than k neighbours, from which all its cells pick their donors. Cells that
find too few get a longer list, or a search of their own column's donors, whichever is cheaper.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...._runtime import chunk_ranges
from ...search.index import Index

BLOCK_CELLS = 1 << 21  # Of the largest temporary array.
_WIDENING = 8  # Each list is so many times as long as the one before.
_MIN_SEARCHES_SAVED = 3  # A longer list may fall short again, so it must stand to replace this many searches.
_CELLS_PER_NEIGHBOR = 6000  # One more place in a list costs about as much as filtering so many cells.
_MIN_SHARE = 0.1  # The first list is not made longer for columns that even fewer rows know.


class MissingCells(NamedTuple):
    """Cells in the order of their rows, and the donors found so far."""

    queries: np.ndarray  # Each cell's position among the queries.
    columns: np.ndarray
    distances: np.ndarray  # (cell, k), nearest first. Infinity where there is no donor.
    rows: np.ndarray  # (cell, k)


class Donors:
    def __init__(self, index: Index) -> None:
        self.index = index
        self.is_known = ~np.isnan(index.matrix)
        self.n_known = self.is_known.sum(axis=0)
        # Columns that the same rows know, such as a part of a survey, are a group and share their searches.
        patterns = np.packbits(self.is_known, axis=0).T
        first_with: dict[bytes, int] = {}
        self.group_of = np.array([first_with.setdefault(p.tobytes(), at) for at, p in enumerate(patterns)])

    def __reduce__(self) -> tuple[Any, ...]:
        return Donors, (self.index,)

    def find(self, queries: np.ndarray, is_wanted: np.ndarray, k: int, threads: int) -> MissingCells:
        """The donors of the cells that `is_wanted` marks. None may be in a column that no row knows."""
        positions, columns = np.nonzero(is_wanted)
        shape = (len(columns), k)
        cells = MissingCells(positions, columns, np.full(shape, np.inf), np.zeros(shape, np.int64))
        is_pending = ~np.isnan(queries).all(axis=1)[positions]  # A blank row is near to nothing.
        n_rows = len(self.is_known)
        width = _first_width(k, self.n_known[columns].mean() / n_rows)
        sharing = np.flatnonzero(is_pending)
        while len(sharing):
            for start, stop in chunk_ranges(len(sharing), BLOCK_CELLS // width):
                some = sharing[start:stop]
                is_pending[some] = self._pick_from_lists(queries, cells, some, min(width, n_rows), threads)
            width *= _WIDENING
            sharing = self._worth_a_list(cells, np.flatnonzero(is_pending), min(width, n_rows))

        pending = np.flatnonzero(is_pending)
        groups = self.group_of[columns[pending]]
        for group in np.unique(groups):
            self._search_column(queries, cells, pending[groups == group], group, threads)
        return cells

    def _pick_from_lists(
        self, queries: np.ndarray, cells: MissingCells, some: np.ndarray, width: int, threads: int
    ) -> np.ndarray:
        """Give `some` cells the donors among their rows' `width` nearest. Return which need more."""
        k = cells.rows.shape[1]
        columns = cells.columns[some]
        asking, list_of = np.unique(cells.queries[some], return_inverse=True)
        distances, rows = self.index.nearest(queries[asking], width, threads)
        is_donor = self.is_known[rows[list_of], columns[:, None]]
        n_so_far = is_donor.cumsum(axis=1)
        cell, place = np.nonzero(is_donor & (n_so_far <= k))
        source, target = (list_of[cell], place), (some[cell], n_so_far[cell, place] - 1)
        cells.distances[target], cells.rows[target] = distances[source], rows[source]
        is_short = n_so_far[:, -1] < np.minimum(k, self.n_known[columns])
        return is_short & np.isfinite(distances[list_of, -1])

    def _worth_a_list(self, cells: MissingCells, pending: np.ndarray, width: int) -> np.ndarray:
        """Those pending cells whose row would otherwise need so many searches that a list is cheaper."""
        n_columns = len(self.group_of)
        queries = cells.queries[pending]
        searches = np.unique(queries * n_columns + self.group_of[cells.columns[pending]])
        n_searches = np.bincount(searches // n_columns)[queries]
        break_even = _MIN_SEARCHES_SAVED + width * _CELLS_PER_NEIGHBOR // self.is_known.size
        return pending[n_searches >= break_even]

    def _search_column(
        self, queries: np.ndarray, cells: MissingCells, some: np.ndarray, column: int, threads: int
    ) -> None:
        """Find the donors of `some` cells, all of this column's group, among only the rows that know it."""
        k = min(cells.rows.shape[1], int(self.n_known[column]))
        asking, list_of = np.unique(cells.queries[some], return_inverse=True)
        knowing = self.index.restricted(np.ascontiguousarray(self.is_known[:, column]))
        distances, rows = knowing.nearest(queries[asking], k, threads)
        cells.distances[some, :k], cells.rows[some, :k] = distances[list_of], rows[list_of]


def _first_width(k: int, share_known: float) -> int:
    """How many neighbours nearly always hold k donors, if cells are missing at random.

    That number has a negative binomial distribution. This is its mean plus four standard deviations.
    """
    share_known = max(share_known, _MIN_SHARE)
    return math.ceil((k + 4 * math.sqrt(k * (1 - share_known))) / share_known)
