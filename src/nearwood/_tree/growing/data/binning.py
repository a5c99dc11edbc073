"""Find the columns with few distinct values, and code their cells as histogram bins.

Each value gets a bin of its own, so a histogram loses nothing. Threads code a band of rows each, numbering
the values as they meet them. Then all bands are renumbered in ascending order of value.
"""

from typing import NamedTuple

import numpy as np

from ...._data.matrix_view import MatrixView, read_cells
from ...._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ...._runtime.jit.struct import Struct
from ..records import unsigned
from .presort import TILE_ROWS

MIN_ROWS_TO_BIN = 2048  # Below this, sorting every column is as quick.
MAX_BINS = 32
CODE_LANES = 16  # Codes are read this many at a time, so `BinnedColumns.codes` ends with as many spare rows.
_MAX_HISTOGRAM_STATS = 512  # Bins times statistics, of one column. Every node pays for each of them.
_TRIAL_ROWS = 4 * TILE_ROWS  # A column of many values nearly always shows it within these.
_MIN_BAND_ROWS = 4096  # Enough to be worth a thread.
_MAX_BAND_CELLS = 2**25  # Few enough that Ctrl-C is not kept waiting.
_HASH_BITS = 7  # A column's hash table is then at most a quarter full.
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


class BinnedColumns(NamedTuple):
    features: np.ndarray
    bin_columns: np.ndarray  # For each feature, its column in `codes`.
    n_bins: np.ndarray  # For each feature.
    codes: (
        np.ndarray
    )  # uint8 (rows and spare rows, columns): each cell's bin, counted from its column's first.
    bin_value: np.ndarray  # The bins of one feature after another. A feature's ascend, with NaN last.

    def of_rows(self, rows: np.ndarray) -> "BinnedColumns":
        """The same bins for some of the rows, which may leave some bins empty."""
        if len(self.features) == 0:
            return self
        return self._replace(codes=self.codes.take(np.append(rows, np.zeros(CODE_LANES, np.intp)), axis=0))


_NONE = np.empty(0, np.int64)
NOTHING_BINNED = BinnedColumns(_NONE, _NONE, _NONE, np.empty((0, 0), np.uint8), np.empty(0))


class _Band(Struct):
    """The distinct values that each column has shown in a band of rows."""

    found: np.ndarray  # uint64 (columns, max bins): their bit patterns, in the order that they were met.
    n_found: np.ndarray  # More than `found` can hold, if a column has too many.
    table: np.ndarray  # uint8 (columns, places): a hash table of 1 + the index in `found`, or 0.
    tile: np.ndarray  # Room for a tile of one column's cells,
    tile_bits: np.ndarray  # and the same memory as uint64.


def max_bins_for(n_stats: int) -> int:
    return min(MAX_BINS, _MAX_HISTOGRAM_STATS // n_stats)


def bin_columns(matrix: MatrixView, n_rows: int, max_bins: int, threads: int) -> BinnedColumns:
    """Bin the columns of a dense matrix that have at most `max_bins` values."""
    if n_rows < MIN_ROWS_TO_BIN or max_bins < 2:
        return NOTHING_BINNED
    features = np.arange(len(matrix.address))
    n_trial = min(n_rows, _TRIAL_ROWS)
    trial_codes = np.empty((n_trial, len(features)), np.uint8)
    features = features[_code_band(matrix, features, trial_codes, max_bins, (0, n_trial)).n_found <= max_bins]
    if len(features) == 0:
        return NOTHING_BINNED

    codes = np.empty((n_rows + CODE_LANES, len(features)), np.uint8)
    band_rows = min(n_rows // (2 * threads) + 1, _MAX_BAND_CELLS // len(features))
    ranges = chunk_ranges(n_rows, max(band_rows, _MIN_BAND_ROWS))
    bands = parallel_map(lambda rows: _code_band(matrix, features, codes, max_bins, rows), ranges, threads)

    values, is_new, bins = _merge_bands(bands)
    n_bins = is_new.sum(axis=1)
    max_found = np.max([band.n_found for band in bands], axis=0)
    kept = np.flatnonzero((n_bins <= max_bins) & (max_found <= max_bins))

    def renumber(number: int) -> None:
        old = np.arange(max_bins)
        changes = ((bins[number] != old) & (old < bands[number].n_found[:, None])).any(axis=1)
        start, stop = ranges[number]
        _renumber_codes(codes[start:stop], kept[changes[kept]], bins[number])

    parallel_map(renumber, range(len(bands)), threads)
    return BinnedColumns(features[kept], kept, n_bins[kept], codes, values[kept][is_new[kept]])


def _code_band(
    matrix: MatrixView, features: np.ndarray, codes: np.ndarray, max_bins: int, rows: tuple[int, int]
) -> _Band:
    tile = np.empty(TILE_ROWS)
    band = _Band(
        found=np.empty((len(features), max_bins), np.uint64),
        n_found=np.zeros(len(features), np.int64),
        table=np.zeros((len(features), 1 << _HASH_BITS), np.uint8),
        tile=tile,
        tile_bits=tile.view(np.uint64),
    )
    _code_rows(matrix, features, codes, band, *rows)
    return band


def _merge_bands(bands: list[_Band]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All that the bands found in each column, sorted; which of it differs from the value before; and the
    final bin for each (band, column, band's code).
    """
    n_columns, max_bins = bands[0].found.shape
    # The places that a band has not filled repeat its first value.
    filled = [np.where(np.arange(max_bins) < b.n_found[:, None], b.found, b.found[:, :1]) for b in bands]
    values = np.concatenate(filled, axis=1).view(np.float64)
    order = values.argsort(axis=1)
    values = np.take_along_axis(values, order, axis=1)
    is_new = np.ones(values.shape, bool)
    is_new[:, 1:] = (values[:, 1:] != values[:, :-1]) & ~np.isnan(values[:, :-1])
    bins = np.empty(values.shape, np.uint8)
    np.put_along_axis(bins, order, is_new.cumsum(axis=1) - 1, axis=1)
    return values, is_new, np.ascontiguousarray(bins.reshape(n_columns, -1, max_bins).swapaxes(0, 1))


@inline_subkernel
def _code_two_values(
    tile: np.ndarray, size: int, first: np.uint64, second: np.uint64, out: np.ndarray
) -> bool:
    """Code a tile without hashing if it holds no other values than these, and say whether it does."""
    n_others = 0
    for i in range(size):
        n_others += (tile[i] != first) & (tile[i] != second)
    if n_others == 0:
        for i in range(size):
            out[i] = tile[i] != first
    return n_others == 0


@kernel
def _code_rows(
    matrix: MatrixView, features: np.ndarray, codes: np.ndarray, band: _Band, start: int, stop: int
) -> None:
    n_found, tile = band.n_found, band.tile_bits
    max_bins = band.found.shape[1]
    for first_row in range(start, stop, TILE_ROWS):
        size = min(TILE_ROWS, stop - first_row)
        for j in range(len(features)):
            if n_found[j] > max_bins:
                continue
            read_cells(matrix, features[j], first_row, first_row + size, band.tile)
            table, found, out = band.table[j], band.found[j], codes[first_row:, j]
            if 0 < n_found[j] <= 2 and _code_two_values(tile, size, found[0], found[n_found[j] - 1], out):
                continue
            for i in range(size):
                bits = tile[i]
                place = (bits * _HASH_FACTOR) >> unsigned(64 - _HASH_BITS)
                while table[place] and found[np.uint8(table[place] - 1)] != bits:
                    place = (place + unsigned(1)) & unsigned((1 << _HASH_BITS) - 1)
                if table[place] == 0:
                    n_found[j] += 1
                    if n_found[j] > max_bins:
                        break
                    table[place] = n_found[j]
                    found[n_found[j] - 1] = bits
                out[i] = table[place] - 1


@kernel
def _renumber_codes(codes: np.ndarray, columns: np.ndarray, bins: np.ndarray) -> None:
    for row in range(len(codes)):
        for j in range(len(columns)):
            column = unsigned(columns[j])
            codes[row, column] = bins[column, codes[row, column]]
