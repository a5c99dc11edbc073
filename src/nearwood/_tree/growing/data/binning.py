"""Find the columns with few distinct values, and code their cells as histogram bins."""

from typing import NamedTuple

import numpy as np

from ...._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..splitting.histograms import CODE_LANES
from ..state import Source
from .cells import read_cells
from .presort import TILE

FEWEST_ROWS = 2048  # Below this, sorting every column is as quick.
MOST_BINS = 32
MOST_SUMS = 512  # Of one column's histogram; every node pays for each of them.
_PLACES = 128  # In a column's hash table.


class Coded(NamedTuple):
    columns: np.ndarray  # the counted columns
    slots: np.ndarray  # their places in `codes`
    n_bins: np.ndarray
    codes: np.ndarray
    bin_value: np.ndarray


_NONE = np.empty(0, np.int64)
NOTHING_CODED = Coded(_NONE, _NONE, _NONE, np.empty((0, 0), np.uint8), np.empty(0))


def code_columns(source: Source, n_rows: int, width: int, threads: int) -> Coded:
    """Each band of rows numbers the values as it meets them; then all are renumbered in ascending order."""
    most_bins = min(MOST_BINS, MOST_SUMS // width)
    if n_rows < FEWEST_ROWS or most_bins < 2:
        return NOTHING_CODED

    def code(columns: np.ndarray, codes: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        found, n_found = np.empty((len(columns), most_bins)), np.zeros(len(columns), np.int64)
        table = np.zeros((len(columns), _PLACES), np.uint8)
        tile = np.empty(TILE)
        _code(
            source,
            columns,
            codes,
            found.view(np.uint64),
            n_found,
            table,
            tile,
            tile.view(np.uint64),
            start,
            stop,
        )
        return np.where(np.arange(most_bins) < n_found[:, None], found, found[:, :1]), n_found

    columns = np.arange(len(source.address))
    trial = min(n_rows, 4 * TILE)
    columns = columns[code(columns, np.empty((trial, len(columns)), np.uint8), 0, trial)[1] <= most_bins]
    if len(columns) == 0:
        return NOTHING_CODED
    codes = np.empty((n_rows + CODE_LANES, len(columns)), np.uint8)
    bands = chunk_ranges(n_rows, max(4096, min(n_rows // (2 * threads) + 1, 2**25 // len(columns))))
    found, n_found = zip(*parallel_map(lambda band: code(columns, codes, *band), bands, threads), strict=True)

    values = np.concatenate(found, axis=1)
    order = values.argsort(axis=1)
    values = np.take_along_axis(values, order, axis=1)
    is_new = np.ones(values.shape, bool)
    is_new[:, 1:] = (values[:, 1:] != values[:, :-1]) & ~np.isnan(values[:, :-1])
    bins = np.empty(values.shape, np.uint8)
    np.put_along_axis(bins, order, is_new.cumsum(axis=1) - 1, axis=1)
    n_bins = is_new.sum(axis=1)
    slots = np.flatnonzero((n_bins <= most_bins) & (np.max(n_found, axis=0) <= most_bins))
    by_band = np.ascontiguousarray(bins.reshape(len(columns), -1, most_bins).swapaxes(0, 1))

    def renumber(b: int) -> None:
        wrong = (by_band[b] != np.arange(most_bins)) & (np.arange(most_bins) < n_found[b][:, None])
        _recode(codes[slice(*bands[b])], slots[wrong[slots].any(axis=1)], by_band[b])

    parallel_map(renumber, range(len(bands)), threads)
    return Coded(columns[slots], slots, n_bins[slots], codes, values[slots][is_new[slots]])


@inline_subkernel
def _code_pair(values: np.ndarray, size: int, first: np.uint64, second: np.uint64, out: np.ndarray) -> bool:
    """Code a tile that has no other values than these two, and say whether it is one."""
    others = 0
    for i in range(size):
        others += (values[i] != first) & (values[i] != second)
    if others == 0:
        for i in range(size):
            out[i] = values[i] != first
    return others == 0


@kernel
def _code(
    source: Source, columns: np.ndarray, codes: np.ndarray, found: np.ndarray, n_found: np.ndarray,
    table: np.ndarray, values: np.ndarray, patterns: np.ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """`found` takes each column's bit patterns; `n_found` exceeds its width where there are too many."""
    for tile in range(start, stop, TILE):
        size = min(TILE, stop - tile)
        for j in range(len(columns)):
            if n_found[j] > found.shape[1]:
                continue
            read_cells(source, columns[j], tile, tile + size, values)
            places, known, out = table[j], found[j], codes[tile:, j]
            if 0 < n_found[j] <= 2 and _code_pair(patterns, size, known[0], known[n_found[j] - 1], out):
                continue
            for i in range(size):
                bits = patterns[i]
                place = bits * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(57)
                while places[place] and known[np.uint8(places[place] - 1)] != bits:
                    place = (place + np.uint64(1)) & np.uint64(_PLACES - 1)
                if places[place] == 0:
                    n_found[j] += 1
                    if n_found[j] > len(known):
                        break
                    places[place], known[n_found[j] - 1] = n_found[j], bits
                out[i] = places[place] - 1


@kernel
def _recode(codes: np.ndarray, slots: np.ndarray, bins: np.ndarray) -> None:
    for row in range(len(codes)):
        for j in range(len(slots)):
            slot = np.uint64(slots[j])
            codes[row, slot] = bins[slot, codes[row, slot]]
