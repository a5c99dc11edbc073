"""Sort each column once, as entries (see state.py).

A key is the value's float32 bit pattern, rearranged to order like the value. Where float32 loses digits,
rows with equal keys are then put in their true order, and ranks replace the keys.
"""

import numpy as np

from ...._runtime import chunk_ranges, kernel, parallel_map
from ..state import HALF, LOW_HALF, MISSING_KEY, ONE, ZERO_KEY, Source, key_of, signed
from .cells import cell, read_cells

TILE = 128  # Rows read at a time, few enough that a row-major table stays in cache across its columns.
FEWEST_TO_THIN = 8192  # From this many rows on, a column that is mostly zero is kept as a sparse one.
_LONGEST_INSERTION = 24


def sort_columns(
    source: Source, columns: np.ndarray, tags: np.ndarray, row_mask: int, threads: int, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the entries, with `room` for more at the end, and where each column's start and stop.

    `tags` holds the low half of each row's entries.
    """
    n_rows, sparse = len(tags), len(source.indptr) > 0
    lengths = np.diff(source.indptr)[columns] if sparse else np.full(len(columns), n_rows)
    stops = lengths.cumsum(dtype=np.int64)
    starts = stops - lengths
    entries, lossy = np.empty(lengths.sum() + room, np.uint64), np.zeros(len(columns), np.bool_)
    if len(entries) == room:
        return entries, starts, stops
    cells_a_task = min(max(len(entries) // (8 * threads), 2**15), 2**21)
    groups = chunk_ranges(len(columns), max(1, cells_a_task * len(columns) // len(entries)))

    def pack(part: tuple[int, int, int, int]) -> None:
        _pack(source, columns, starts, stops, tags, entries, lossy, np.empty(TILE), *part)

    def sort(group: tuple[int, int]) -> None:
        first, last = group
        if sparse or n_rows >= FEWEST_TO_THIN:
            for j in range(first, last):
                column = entries[starts[j] : stops[j]]
                if not sparse and np.mean(column[:: n_rows // 64 | 1] >> HALF == ZERO_KEY) > 0.5:
                    column = column[: _drop_zeros(column)]
                    stops[j] = starts[j] + len(column)
                column.sort()
        else:
            entries[starts[first] : stops[last - 1]].reshape(-1, n_rows).sort()
        while (
            lossy[first:last].any()
            and (first := _rank(source, columns, starts, stops, entries, lossy, row_mask, first, last)) < last
        ):
            _sort_by_value(source, columns[first], entries[starts[first] : stops[first]], row_mask, n_rows)

    if sparse:
        parallel_map(pack, [(*group, 0, n_rows) for group in groups], threads)
    else:
        bands = chunk_ranges(n_rows, max(TILE, cells_a_task // len(columns)))
        parallel_map(pack, [(0, len(columns), *band) for band in bands], threads)
    parallel_map(sort, groups, threads)
    return entries, starts, stops


@kernel
def _drop_zeros(entries: np.ndarray) -> int:
    """Make a dense column a sparse one. Return how many entries are left."""
    n = np.uint64(0)
    for i in range(len(entries)):
        entry = entries[n] = entries[i]
        n += np.uint64(key_of(entry) != ZERO_KEY)
    return signed(n)


@kernel
def _pack(
    source: Source, columns: np.ndarray, starts: np.ndarray, stops: np.ndarray, tags: np.ndarray,
    entries: np.ndarray, lossy: np.ndarray, values: np.ndarray, first: int, last: int, start: int, stop: int,
) -> None:  # fmt: skip
    sparse = len(source.indptr) > 0
    for tile in range(start, stop, TILE):
        for j in range(first, last):
            size = min(TILE, stop - tile, stops[j] - starts[j] - tile)
            if size <= 0:
                continue
            read_cells(source, columns[j], tile, tile + size, values)
            out, lost = entries[starts[j] + tile :], False
            for i in range(size):
                narrow = np.float32(values[i])
                bits = np.uint64(np.float32(narrow).view(np.uint32))
                key = bits ^ (MISSING_KEY if bits >= ZERO_KEY else ZERO_KEY)
                key += np.uint64((narrow == 0) & (values[i] > 0))  # Only zero itself has ZERO_KEY.
                lost |= (narrow < values[i]) | (narrow > values[i])
                out[i] = (key if narrow == narrow else MISSING_KEY) << HALF
            for i in range(size):
                row = np.uint64(source.indices[source.indptr[columns[j]] + tile + i] if sparse else tile + i)
                out[i] |= np.uint64(tags[row])
            if lost and not lossy[j]:
                lossy[j] = True


@kernel
def _rank(
    source: Source, columns: np.ndarray, starts: np.ndarray, stops: np.ndarray, all_entries: np.ndarray,
    lossy: np.ndarray, row_mask: int, first: int, last: int,
) -> int:  # fmt: skip
    """Give the lossy columns exact keys. Stop at, and return, one that is too far out of order."""
    for j in range(first, last):
        if not lossy[j]:
            continue
        entries, column = all_entries[starts[j] : stops[j]], columns[j]
        # First order each run of equal keys by insertion, then number the distinct values.
        for numbering in range(2):
            previous_key, previous, rank, distinct = MISSING_KEY, np.nan, np.uint64(0), True
            for i in range(len(entries)):
                entry = entries[i]
                key = key_of(entry)
                if key == MISSING_KEY:
                    break
                tied = key == previous_key
                value = np.nan
                if tied or (i + 1 < len(entries) and key == key_of(entries[i + 1])):
                    value = cell(source, column, signed(entry) & row_mask)
                    distinct &= not tied or value == previous
                if numbering:
                    if not (tied and value == previous):
                        rank = max(rank + ONE, key & ZERO_KEY)  # Positive values stay above ZERO_KEY.
                    entries[i] = rank << HALF | entry & LOW_HALF
                elif tied and value < previous:
                    at = i
                    while (
                        at
                        and key_of(entries[at - 1]) == key
                        and cell(source, column, signed(entries[at - 1]) & row_mask) > value
                    ):
                        entries[at] = entries[at - 1]
                        at -= 1
                    entries[at], value = entry, previous
                    if i - at > _LONGEST_INSERTION:
                        return j
                previous_key, previous = key, value
            if distinct:  # Equal keys meant equal values after all.
                break
    return last


def _sort_by_value(source: Source, column: int, entries: np.ndarray, row_mask: int, n_rows: int) -> None:
    entries[:] = entries[np.argsort(entries & row_mask)]
    sparse = len(source.indptr) > 0
    values = np.empty(len(entries) if sparse else n_rows)
    read_column(source, column, values)
    entries[:] = entries[np.argsort(values if sparse else values[entries & row_mask], kind="stable")]


@kernel
def read_column(source: Source, column: int, out: np.ndarray) -> None:
    """Fill `out` with a column's cells, or its stored values if it is sparse."""
    read_cells(source, column, 0, len(out), out)
