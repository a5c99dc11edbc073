"""Find the columns with few distinct values, and code their cells as histogram bins.

Each value gets a bin of its own, so a histogram loses nothing. Threads code a band of rows each, numbering
the values as they meet them. Then all bands are renumbered in ascending order of value.
"""

from typing import NamedTuple

import numpy as np

from ...._data.matrix_view import MatrixView, read_cells
from ...._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map, subkernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.memory import prefetch
from ...._runtime.simd.vector import load, minimum, reduce_min, reinterpret, splat, stack_array, store, where
from ..records import unsigned
from .presort import TILE_ROWS

MIN_ROWS_TO_BIN = 2048  # Below this, sorting every column is as quick.
MAX_BINS = 32
CODE_LANES = 16  # Codes are read this many at a time, so `BinnedColumns.codes` ends with as many spare rows.
_MAX_HISTOGRAM_STATS = 512  # Bins times statistics, of one column. Every node pays for each of them.
_TRIAL_ROWS = 4 * TILE_ROWS  # A column of many values nearly always shows it within these.
_MIN_BAND_ROWS = 4096  # Enough to be worth a thread.
_MAX_BAND_CELLS = 2**25  # Few enough that Ctrl-C is not kept waiting.
_ROW_LANES, _MAX_COMPARED = 8, 4  # So many adjacent columns, of so few values, are coded a row at a time.
_N_KNOWN = _ROW_LANES * _MAX_COMPARED
_NO_CELLS = np.empty((0, 0), np.float32)
_HASH_BITS = 8  # One factor in eight then gives 32 values a place each.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio. The hash factors are its powers.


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
    table: np.ndarray  # uint8 (columns, places): a perfect hash table of indices in `found`.
    factor: np.ndarray  # uint64: each column's hash factor.
    row_major: np.ndarray  # The table, if it is an array of float32 in that order. Otherwise empty.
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
    tile, table = np.empty(TILE_ROWS), vars(matrix)["owner"]
    is_row_major = isinstance(table, np.ndarray) and table.dtype == np.float32 and table.flags.c_contiguous
    band = _Band(
        found=np.empty((len(features), max_bins), np.uint64),
        n_found=np.zeros(len(features), np.int64),
        table=np.empty((len(features), 1 << _HASH_BITS), np.uint8),
        factor=np.full(len(features), _GOLDEN),
        row_major=table if is_row_major and len(matrix.row_of) == 0 else _NO_CELLS,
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


@kernel
def _code_rows(
    matrix: MatrixView, features: np.ndarray, codes: np.ndarray, band: _Band, start: int, stop: int
) -> None:
    max_bins = band.found.shape[1]
    for first_row in range(start, stop, TILE_ROWS):
        size = min(TILE_ROWS, stop - first_row)
        n_done = 0
        for j in range(len(features)):
            if j < n_done or band.n_found[j] > max_bins:
                continue
            if _are_comparable(band, features, j) and _code_by_row(band, features, codes, j, first_row, size):
                n_done = j + _ROW_LANES
                continue
            read_cells(matrix, features[j], first_row, first_row + size, band.tile)
            while band.n_found[j] == 0 or not _code_tile(band, j, size, codes[first_row:, j]):
                _add_values(band, j, size)
                if band.n_found[j] > max_bins:
                    break
                _find_perfect_hash(band, j)


@inline_subkernel
def _are_comparable(band: _Band, features: np.ndarray, first: int) -> bool:
    """Whether the columns from this one on are side by side in memory, and have each shown few values."""
    last = first + _ROW_LANES - 1
    if len(band.row_major) == 0 or last >= len(features) or features[last] - features[first] != last - first:
        return False
    n_suited = 0
    for j in range(first, last + 1):
        n_suited += 0 < band.n_found[j] <= min(_MAX_COMPARED, band.found.shape[1])
    return n_suited == _ROW_LANES


@subkernel
def _code_by_row(
    band: _Band, features: np.ndarray, codes: np.ndarray, first: int, first_row: int, size: int
) -> bool:
    """As `_code_tile` for such columns, by comparing each row's cells with the values found."""
    known = stack_array(np.float32, _N_KNOWN)  # (values, columns). NaN, which equals nothing, fills it up.
    for code in range(_MAX_COMPARED):
        for lane in range(_ROW_LANES):
            is_found = code < band.n_found[first + lane]
            value = reinterpret(band.found[first + lane, code], np.float64) if is_found else np.nan
            known[code * _ROW_LANES + lane] = value
    cells, n_columns = band.row_major, band.row_major.shape[1]
    lowest = splat(np.int32(0), _ROW_LANES)
    for row in range(first_row, first_row + size):
        at = row * n_columns + features[first]
        prefetch(cells, at + TILE_ROWS * n_columns)
        block, found = load(cells, at, _ROW_LANES), splat(np.int32(-1), _ROW_LANES)
        for code in range(_MAX_COMPARED):
            found = where(block == load(known, code * _ROW_LANES, _ROW_LANES), np.int32(code), found)
        lowest = minimum(lowest, found)
        store(codes, row * codes.shape[1] + first, found)
    return reduce_min(lowest) == 0


@inline_subkernel
def _place_of(bits: np.uint64, factor: np.uint64) -> np.uint64:
    return (bits * factor) >> unsigned(64 - _HASH_BITS)


@inline_subkernel
def _code_tile(band: _Band, j: int, size: int, out: np.ndarray) -> bool:
    """Return False if the tile holds a value that has not been found yet."""
    tile, table, found, factor = band.tile_bits, band.table[j], band.found[j], band.factor[j]
    differences = unsigned(0)
    for i in range(size):
        bits = tile[i]
        code = table[_place_of(bits, factor)]
        differences |= found[code] ^ bits
        out[i] = code
    return differences == 0


@subkernel
def _add_values(band: _Band, j: int, size: int) -> None:
    found, n_found = band.found[j], band.n_found[j]
    for i in range(size):
        bits, is_known = band.tile_bits[i], False
        for code in range(n_found):
            is_known |= found[code] == bits
        if not is_known:
            n_found += 1
            if n_found > len(found):
                break
            # Before any cell is coded, values can still go in order, which mostly spares the renumbering.
            place = n_found - 1
            while band.n_found[j] == 0 and place and found[place - 1] > bits:
                found[place] = found[place - 1]
                place -= 1
            found[place] = bits
    band.n_found[j] = n_found


@subkernel
def _find_perfect_hash(band: _Band, j: int) -> None:
    """Try one factor after another, until no two of the column's values share a place."""
    table, found, n_found = band.table[j], band.found[j], band.n_found[j]
    while True:
        factor = band.factor[j]
        for place in range(len(table)):
            table[place] = 0
        for code in range(n_found):
            table[_place_of(found[code], factor)] = code
        n_own_places = 0
        for code in range(n_found):
            n_own_places += table[_place_of(found[code], factor)] == code
        if n_own_places == n_found:
            return
        band.factor[j] = factor * _GOLDEN


@kernel
def _renumber_codes(codes: np.ndarray, columns: np.ndarray, bins: np.ndarray) -> None:
    for row in range(len(codes)):
        for j in range(len(columns)):
            column = unsigned(columns[j])
            codes[row, column] = bins[column, codes[row, column]]
