"""Rank each column once: a cell's *rank* is the number of distinct values below it in its column.

Ranks order as the values do, and take 1, 2 or 4 bytes. Nothing changes them, so all trees and threads share
them. Missing cells rank highest. A sparse column has a rank for each stored value.
"""

import math
import threading

import numpy as np

from ...._data.matrix_view import MatrixView, read_cells
from ...._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.vector import last_lane, load, maximum, minimum, reinterpret, splat, store
from ..records import Record, signed, unsigned
from .entries import MISSING_KEY, PAYLOAD_MASK, ZERO_KEY, key_of, row_payloads
from .presort import TILE_ROWS, SortedColumns, sort_columns

_GROUP_CELLS = 2**19  # A thread sorts so many at a time, which is 4 MB,
_MIN_GROUP_COLUMNS = 4  # or so many columns, as each group takes a pass over a row-major table.
_WORD = 4  # Bytes. A rank of any width is read and written as a whole word.

_RANKED_COLUMN = np.dtype(
    [
        ("offset", "i8"),  # Of its first rank in `RankedColumns.data`.
        ("log_width", "i4"),  # A rank takes 2 to this power of bytes.
        ("holds_values", "i4"),  # Whether the cells are their own ranks, which may then have gaps.
        ("zero_rank", "i4"),  # Of the zeros that a sparse column leaves out.
        ("missing_rank", "i4"),
    ],
    align=True,
)


class RankedColumns(Struct):
    columns: np.ndarray  # By feature.
    data: np.ndarray  # uint8


NOTHING_RANKED = RankedColumns(columns=np.empty(0, _RANKED_COLUMN), data=np.empty(0, np.uint8))


def rank_columns(matrix: MatrixView, n_rows: int, threads: int) -> RankedColumns:
    n_columns, is_sparse = len(matrix.address), len(matrix.indptr) > 0
    n_cells = len(matrix.indices) if is_sparse else n_rows * n_columns
    columns = np.empty(n_columns, _RANKED_COLUMN)
    data = np.empty((_WORD + 1) * n_cells + _WORD, np.uint8)  # What is not needed is never touched.
    payloads, lock, n_used = row_payloads(n_rows), threading.Lock(), 0
    to_sort = np.arange(n_columns)
    if not is_sparse:
        copied, n_used = _copy_byte_columns(matrix, n_rows, columns, data, threads)
        to_sort = np.delete(to_sort, copied)

    def rank_group(group: tuple[int, int]) -> None:
        nonlocal n_used
        features = to_sort[slice(*group)]
        presorted = sort_columns(matrix, features, payloads, 0, 1)
        ranks = presorted.entries.view(np.uint8)
        n_bytes = _replace_by_ranks(matrix, presorted, columns, np.empty(n_rows, np.int32), ranks)
        with lock:
            offset = n_used
            n_used += n_bytes
        data[offset : offset + n_bytes] = ranks[:n_bytes]
        columns["offset"][features] += offset

    group_size = max(_GROUP_CELLS * n_columns // max(n_cells, 1), _MIN_GROUP_COLUMNS)
    group_size = min(group_size, math.ceil(len(to_sort) / threads))
    parallel_map(rank_group, chunk_ranges(len(to_sort), group_size), threads)
    data.resize(n_used + _WORD, refcheck=False)
    return RankedColumns(columns=columns, data=data)


def _copy_byte_columns(
    matrix: MatrixView, n_rows: int, columns: np.ndarray, data: np.ndarray, threads: int
) -> tuple[np.ndarray, int]:
    """Whole numbers from 0 to 255 serve as their own ranks. Return such features, and the bytes used."""

    def copy(features: np.ndarray, out: np.ndarray) -> np.ndarray:
        fits = np.ones(len(features), np.bool_)
        bands = chunk_ranges(out.shape[1], max(_GROUP_CELLS // max(len(features), 1), TILE_ROWS))
        parallel_map(
            lambda band: _copy_bytes(matrix, features, out, fits, np.empty(TILE_ROWS), *band), bands, threads
        )
        return np.flatnonzero(fits)

    likely = copy(np.arange(len(columns)), np.empty((len(columns), min(n_rows, TILE_ROWS)), np.uint8))
    places = copy(likely, data[: len(likely) * n_rows].reshape(len(likely), n_rows))
    columns[likely[places]] = 0, 0, True, 0, 256
    columns["offset"][likely[places]] = places * n_rows
    return likely[places], len(likely) * n_rows


@kernel
def _copy_bytes(
    matrix: MatrixView, features: np.ndarray, out: np.ndarray, fits: np.ndarray, tile: np.ndarray,
    start: int, stop: int,
) -> None:  # fmt: skip
    for first_row in range(start, stop, TILE_ROWS):
        size = min(TILE_ROWS, stop - first_row)
        for j in range(len(features)):
            if fits[j]:
                read_cells(matrix, features[j], first_row, first_row + size, tile)
                cells, n_wrong = out[j][first_row:], 0
                for i in range(size):
                    byte = np.int32(maximum(minimum(tile[i], 255.0), 0.0))
                    cells[i] = byte
                    n_wrong += byte != tile[i]
                if n_wrong:
                    fits[j] = False


@inline_subkernel
def word_at(ranked: RankedColumns, offset: int) -> np.int32:
    """The rank at this offset in its low bytes, and whatever follows it in the others."""
    return last_lane(reinterpret(load(ranked.data, offset, _WORD), np.int32))


@inline_subkernel
def rank_mask(column: Record) -> int:
    """Takes a rank out of its word."""
    return (1 << (8 << column.log_width)) - 1


@kernel
def _replace_by_ranks(
    matrix: MatrixView, presorted: SortedColumns, columns: np.ndarray, by_row: np.ndarray, out: np.ndarray
) -> int:
    """Write one column's ranks after another, and return their bytes. `out` may be the entries' memory."""
    is_sparse = len(matrix.indptr) > 0
    offset = 0
    for j in range(len(presorted.features)):
        feature = presorted.features[j]
        column, entries = columns[feature], presorted.entries[presorted.starts[j] : presorted.stops[j]]
        highest = _rank_rows(entries, column, by_row, not is_sparse)
        log_width = signed(highest >= 2**8) + signed(highest >= 2**16)
        column.offset, column.log_width, column.holds_values = offset, log_width, 0
        for i in range(len(entries) if is_sparse else len(by_row)):
            row = matrix.indices[matrix.indptr[feature] + i] if is_sparse else i
            store(out, offset, reinterpret(splat(by_row[unsigned(row)], 1), np.uint8))
            offset += 1 << log_width
    return offset


@inline_subkernel
def _rank_rows(entries: np.ndarray, column: Record, by_row: np.ndarray, ranks_zeros: bool) -> int:
    """Set the rank of each row that has an entry, and if `ranks_zeros` of all others. Return the highest."""
    has_zeros = len(entries) < len(by_row)
    column.zero_rank = 0
    if has_zeros:
        for i in range(len(entries)):
            key = key_of(entries[i])
            if key >= ZERO_KEY:
                break
            column.zero_rank += i == 0 or key != key_of(entries[i - 1])
        zero_rank = column.zero_rank
        for row in range(len(by_row) if ranks_zeros else 0):
            by_row[row] = zero_rank
    n_values, previous_key = 0, ~unsigned(0)
    for i in range(len(entries)):
        key = key_of(entries[i])
        n_values += key != previous_key
        previous_key = key
        by_row[entries[i] & PAYLOAD_MASK] = n_values - 1 + (has_zeros & (key >= ZERO_KEY))
    highest = n_values - 1 + has_zeros
    column.missing_rank = highest if previous_key == MISSING_KEY else highest + 1
    return highest
