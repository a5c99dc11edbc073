"""Sort each column once, as entries (see entries.py).

A key is the value's float32 bit pattern, rearranged to order as the value does. Where float32 loses digits,
rows with equal keys are then put in their true order, and ranks replace the keys.
"""

import numpy as np

from ...._data.matrix_view import MatrixView, cell, read_cells
from ...._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map, per_level_kernel
from ...._runtime.jit.struct import Struct
from ..records import signed, unsigned
from .entries import KEY_SHIFT, MISSING_KEY, PAYLOAD_MASK, ZERO_KEY, Payloads, key_of, next_rank, with_key

TILE_ROWS = 128  # Read at a time: few enough that a row-major table stays in cache across its columns.
MIN_ROWS_TO_DROP_ZEROS = 8192  # A shorter table's columns are all sorted in one call instead.
_ZERO_SAMPLE = 64  # Cells that are looked at to see whether a column is mostly zero.
_MAX_INSERTION = 24  # Places. If a row must move further among equal keys, its column is sorted anew.
_MIN_TASK_CELLS = 2**15  # Enough to be worth a thread.
_MAX_TASK_CELLS = 2**21  # Few enough that Ctrl-C is not kept waiting.
_TASKS_A_THREAD = 8  # So that threads finish at about the same time.
_MARK = np.uint64(1 << 31)  # The spare bit of a payload.
_KEYS_ARE_EXACT, _MARKED, _FAR_OUT_OF_ORDER = range(3)
_ABSENT = np.uint32(0xFFFFFFFF)  # No payload has its top bit set.


class SortedColumns(Struct):
    """Column `features[j]` is `entries[starts[j]:stops[j]]`."""

    features: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    entries: np.ndarray


def _allocate(features: np.ndarray, lengths: np.ndarray, n_spare: int) -> SortedColumns:
    stops = lengths.cumsum(dtype=np.int64)
    entries = np.empty(lengths.sum() + n_spare, np.uint64)
    return SortedColumns(features=features, starts=stops - lengths, stops=stops, entries=entries)


def _task_cells(columns: SortedColumns, threads: int) -> int:
    return min(max(len(columns.entries) // (_TASKS_A_THREAD * threads), _MIN_TASK_CELLS), _MAX_TASK_CELLS)


def _column_groups(columns: SortedColumns, threads: int) -> list[tuple[int, int]]:
    n_columns = len(columns.features)
    return chunk_ranges(n_columns, _task_cells(columns, threads) * n_columns // max(len(columns.entries), 1))


def sort_columns(
    matrix: MatrixView, features: np.ndarray, payloads: Payloads, n_spare: int, threads: int
) -> SortedColumns:
    """Sort these columns of the matrix, and leave room for `n_spare` more entries at the end."""
    n_rows, is_sparse = len(payloads.values), len(matrix.indptr) > 0
    lengths = np.diff(matrix.indptr)[features] if is_sparse else np.full(len(features), n_rows)
    columns = _allocate(features, lengths, n_spare)
    if len(columns.entries) == n_spare:
        return columns
    is_lossy = np.zeros(len(features), np.bool_)
    groups = _column_groups(columns, threads)
    if is_sparse:
        parts = [(group, (0, n_rows)) for group in groups]
    else:
        bands = chunk_ranges(n_rows, max(TILE_ROWS, _task_cells(columns, threads) // len(features)))
        parts = [((0, len(features)), band) for band in bands]

    def write(part: tuple[tuple[int, int], tuple[int, int]]) -> None:
        _write_entries(matrix, columns, payloads.values, is_lossy, np.empty(TILE_ROWS), *part[0], *part[1])

    def sort(group: tuple[int, int]) -> None:
        _sort_by_key(columns, *group, n_rows, is_sparse)
        _make_keys_exact(matrix, columns, is_lossy, payloads, *group)

    parallel_map(write, parts, threads)
    parallel_map(sort, groups, threads)
    return columns


def select_rows(
    columns: SortedColumns, n_all_rows: int, rows: np.ndarray, payloads: Payloads, n_spare: int, threads: int
) -> SortedColumns:
    """Copy these distinct rows out of columns whose entries hold plain rows, and give them `payloads`."""
    payload_of = np.full(n_all_rows, _ABSENT)
    payload_of[rows] = payloads.values
    lengths = np.minimum(columns.stops - columns.starts, len(rows)) + 1  # The loop writes one entry ahead.
    selected = _allocate(columns.features, lengths, n_spare)
    groups = _column_groups(selected, threads)
    parallel_map(lambda group: _copy_selected(columns, selected, payload_of, *group), groups, threads)
    return selected


def _sort_by_key(columns: SortedColumns, first: int, last: int, n_rows: int, is_sparse: bool) -> None:
    starts, stops = columns.starts, columns.stops
    if not is_sparse and n_rows < MIN_ROWS_TO_DROP_ZEROS:
        columns.entries[starts[first] : stops[last - 1]].reshape(-1, n_rows).sort()
        return
    sample_step = (n_rows // _ZERO_SAMPLE) | 1  # Odd, so as not to keep step with a pattern in the rows.
    for j in range(first, last):
        entries = columns.entries[starts[j] : stops[j]]
        if not is_sparse and np.mean((entries[::sample_step] >> KEY_SHIFT) == ZERO_KEY) > 0.5:
            entries = entries[: _drop_zeros(entries)]
            stops[j] = starts[j] + len(entries)
        entries.sort()


def _make_keys_exact(
    matrix: MatrixView,
    columns: SortedColumns,
    is_lossy: np.ndarray,
    payloads: Payloads,
    first: int,
    last: int,
) -> None:
    while is_lossy[first:last].any():
        first = _rank_lossy_columns(matrix, columns, is_lossy, payloads.row_mask, first, last)
        if first < last:
            entries = columns.entries[columns.starts[first] : columns.stops[first]]
            _sort_by_value(matrix, columns.features[first], entries, payloads)


def _sort_by_value(matrix: MatrixView, feature: int, entries: np.ndarray, payloads: Payloads) -> None:
    entries[:] = entries[np.argsort(entries & payloads.row_mask)]
    is_sparse = len(matrix.indptr) > 0
    values = np.empty(len(entries) if is_sparse else len(payloads.values))
    read_column(matrix, feature, values)
    if not is_sparse:  # Its zeros may have been dropped.
        values = values[entries & payloads.row_mask]
    entries[:] = entries[np.argsort(values, kind="stable")]


@kernel
def read_column(matrix: MatrixView, feature: int, out: np.ndarray) -> None:
    """Fill `out` with a column's cells, or its stored values if it is sparse."""
    read_cells(matrix, feature, 0, len(out), out)


@per_level_kernel
def _write_entries(
    matrix: MatrixView, columns: SortedColumns, payloads: np.ndarray, is_lossy: np.ndarray, tile: np.ndarray,
    first: int, last: int, start: int, stop: int,
) -> None:  # fmt: skip
    """Write the unsorted entries start:stop of columns first:last, and note where float32 loses digits."""
    is_sparse = len(matrix.indptr) > 0
    for offset in range(start, stop, TILE_ROWS):
        for j in range(first, last):
            feature = columns.features[j]
            size = min(TILE_ROWS, stop - offset, columns.stops[j] - columns.starts[j] - offset)
            if size <= 0:
                continue
            read_cells(matrix, feature, offset, offset + size, tile)
            out = columns.entries[columns.starts[j] + offset :]
            loses_digits = False
            for i in range(size):
                narrow = np.float32(tile[i])
                # Flip all bits of a negative number and the sign of any other. Then -2, -1, 0 and 1, which
                # are C000, BF80, 0000 and 3F80 in their top half, become 3FFF, 407F, 8000 and BF80.
                bits = unsigned(np.float32(narrow).view(np.uint32))
                key = bits ^ (MISSING_KEY if bits >= ZERO_KEY else ZERO_KEY)
                key += unsigned((narrow == 0) & (tile[i] > 0))  # Only zero itself has ZERO_KEY.
                loses_digits |= (narrow < tile[i]) | (narrow > tile[i])
                out[i] = (key if narrow == narrow else MISSING_KEY) << KEY_SHIFT
            for i in range(size):
                row = matrix.indices[matrix.indptr[feature] + offset + i] if is_sparse else offset + i
                out[i] |= unsigned(payloads[unsigned(row)])
            if loses_digits and not is_lossy[j]:  # Threads share these flags, so write only a change.
                is_lossy[j] = True


@kernel
def _drop_zeros(entries: np.ndarray) -> int:
    """Make a dense column a sparse one. Return how many entries are left."""
    n_kept = unsigned(0)
    for i in range(len(entries)):
        entry = entries[n_kept] = entries[i]
        n_kept += unsigned(key_of(entry) != ZERO_KEY)
    return signed(n_kept)


@kernel
def _copy_selected(
    columns: SortedColumns, selected: SortedColumns, payload_of: np.ndarray, first: int, last: int
) -> None:
    for j in range(first, last):
        end = unsigned(selected.starts[j])
        for i in range(columns.starts[j], columns.stops[j]):
            entry = columns.entries[unsigned(i)]
            payload = payload_of[entry & PAYLOAD_MASK]
            selected.entries[end] = with_key(unsigned(payload), key_of(entry))
            end += unsigned(payload != _ABSENT)
        selected.stops[j] = end


@inline_subkernel
def _insert_by_value(
    matrix: MatrixView, feature: int, entries: np.ndarray, row_mask: int, i: int, value: float
) -> int:
    """Move entry i, of this value, back past the greater values that share its key. Return how far."""
    entry, place = entries[i], i
    while place and key_of(entries[place - 1]) == key_of(entry):
        if cell(matrix, feature, signed(entries[place - 1]) & row_mask) <= value:
            break
        entries[place] = entries[place - 1]
        place -= 1
    entries[place] = entry
    return i - place


@kernel
def _rank_lossy_columns(
    matrix: MatrixView, columns: SortedColumns, is_lossy: np.ndarray, row_mask: int, first: int, last: int
) -> int:
    """Give the lossy columns exact keys. Return `last`, or the first that is too far out of order."""
    for j in range(first, last):
        if not is_lossy[j]:
            continue
        entries, feature = columns.entries[columns.starts[j] : columns.stops[j]], columns.features[j]
        outcome = _order_ties(matrix, feature, entries, row_mask)
        if outcome == _FAR_OUT_OF_ORDER:
            return j
        if outcome == _MARKED:
            _number_values(entries)
    return last


@inline_subkernel
def _order_ties(matrix: MatrixView, feature: int, entries: np.ndarray, row_mask: int) -> int:
    """Order each run of equal keys by value. Mark the entries whose value differs from the one before."""
    outcome, stop = _KEYS_ARE_EXACT, 1
    while stop < len(entries):
        start, key = stop - 1, key_of(entries[unsigned(stop)])
        if key != key_of(entries[unsigned(start)]):
            stop += 1
            continue
        if key == MISSING_KEY:
            break
        highest, varies = cell(matrix, feature, signed(entries[start]) & row_mask), False
        while stop < len(entries) and key_of(entries[unsigned(stop)]) == key:
            value = cell(matrix, feature, signed(entries[unsigned(stop)]) & row_mask)
            varies |= value != highest
            if value >= highest:
                highest = value
            elif _insert_by_value(matrix, feature, entries, row_mask, stop, value) > _MAX_INSERTION:
                return _FAR_OUT_OF_ORDER
            stop += 1
        if varies:
            outcome, previous = _MARKED, np.nan
            for i in range(start, stop):
                value = cell(matrix, feature, signed(entries[i]) & row_mask)
                entries[i] = entries[i] & ~_MARK if value == previous else entries[i] | _MARK
                previous = value
    return outcome


@inline_subkernel
def _number_values(entries: np.ndarray) -> None:
    """Replace the keys by ranks, and take the marks away."""
    previous_key, rank = MISSING_KEY, unsigned(0)
    for i in range(len(entries)):
        entry = entries[i]
        key = key_of(entry)
        if key == MISSING_KEY:
            break
        is_new = (key != previous_key) | ((entry & _MARK) != 0)
        rank = next_rank(rank, key) if is_new else rank
        entries[i] = with_key(entry & ~_MARK, rank)
        previous_key = key
