"""What growing needs of X: columns binned, sorted or ranked. It depends on no target, weight or seed."""

import threading
from typing import NamedTuple

import numpy as np

from ...._data import Table
from ...._data.matrix_view import MatrixView, matrix_view
from .binning import NOTHING_BINNED, BinnedColumns, bin_columns
from .entries import MAX_ROWS, Payloads, row_payloads
from .presort import SortedColumns, select_rows, sort_columns
from .ranks import RankedColumns, rank_columns


class PreparedColumns(NamedTuple):
    """Every column of a table is in one of the two."""

    binned: BinnedColumns
    sorted: SortedColumns


class ColumnRequest(NamedTuple):
    """The form in which a fit wants its columns."""

    max_bins: int  # A column with more values is sorted.
    payloads: Payloads
    n_spare: int  # Entries to leave free at the end.
    threads: int


class PreparedData:
    """A table that any number of fits can grow from, in turn or at once. None of them changes it.

    A fit reorders its sorted columns, so it needs its own. With `reuse`, they are sorted once and each fit
    copies its rows out of them, which takes 8 more bytes a cell. Without, each fit sorts into its own memory.
    Ranks are always shared.
    """

    def __init__(self, table: Table, n_levels: np.ndarray, *, reuse: bool = False, threads: int = 1) -> None:
        if table.n_rows > MAX_ROWS:
            raise ValueError(
                f"X has {table.n_rows:,} rows; one fit takes {MAX_ROWS:,}. Use nearwood.dask.fit."
            )
        self.table = Table(table.csc()) if reuse and table.is_sparse else table
        self.n_levels = n_levels  # Of each column of categories; 0 for other columns.
        self.reuse = reuse
        self._threads = threads  # For the work that fits share, while the others wait.
        self._shared: dict[int, PreparedColumns] = {}
        self._matrix: MatrixView | None = None
        self._ranked: RankedColumns | None = None
        self._lock = threading.RLock()

    @property
    def matrix(self) -> MatrixView:
        """Of all rows."""
        with self._lock:
            self._matrix = self._matrix or matrix_view(self.table)
            return self._matrix

    def ranked_columns(self, threads: int) -> RankedColumns:
        with self._lock:
            threads = max(threads, self._threads)
            self._ranked = self._ranked or rank_columns(
                self.matrix, self.table.n_rows, self.n_levels, threads
            )
            return self._ranked

    def shared_columns(self, max_bins: int, threads: int) -> PreparedColumns:
        """The columns of all rows, whose entries hold plain row numbers. They are kept: only read them."""
        with self._lock:
            if max_bins not in self._shared:
                request = ColumnRequest(
                    max_bins, row_payloads(self.table.n_rows), 0, max(threads, self._threads)
                )
                self._shared[max_bins] = _bin_and_sort(self.matrix, request)
            return self._shared[max_bins]

    def columns_for_fit(
        self, matrix: MatrixView, rows: np.ndarray | None, request: ColumnRequest
    ) -> PreparedColumns:
        """The columns of these rows or of all, which `matrix` shows. The fit may change the entries."""
        if not self.reuse or (has_repeats(rows)):
            return _bin_and_sort(matrix, request)
        binned, columns = self.shared_columns(request.max_bins, request.threads)
        n_rows = self.table.n_rows
        if rows is None:
            rows = np.arange(n_rows)
        else:
            binned = binned.of_rows(rows)
        selected = select_rows(columns, n_rows, rows, request.payloads, request.n_spare, request.threads)
        return PreparedColumns(binned, selected)


def has_repeats(rows: np.ndarray | None) -> bool:
    if rows is None or (rows[1:] > rows[:-1]).all():  # Most ascend, which is quicker to see.
        return False
    return bool(np.bincount(rows).max() > 1)


def _bin_and_sort(matrix: MatrixView, request: ColumnRequest) -> PreparedColumns:
    max_bins, payloads, n_spare, threads = request
    is_sparse = len(matrix.indptr) > 0
    binned = NOTHING_BINNED if is_sparse else bin_columns(matrix, len(payloads.values), max_bins, threads)
    to_sort = np.arange(len(matrix.address))
    if len(binned.features):
        to_sort = np.delete(to_sort, binned.features)
    return PreparedColumns(binned, sort_columns(matrix, to_sort, payloads, n_spare, threads))
