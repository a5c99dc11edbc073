"""Rank each column once: a cell's *rank* is the number of distinct values below it in its column.

Ranks order as the values do, and missing cells rank highest. Categories, and whole numbers up to 255, are
their own ranks. Nothing changes them, so all trees and threads share them.

A dense table's ranks are stored row by row, so that a small node's cells lie in few cache lines. A column of
zeros and ones takes a bit of each row, and any other whole bytes. A sparse column ranks its stored values.
"""

import math

import numpy as np

from ...._data.matrix_view import MatrixView, read_cells
from ...._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.vector import last_lane, load, maximum, minimum, reinterpret
from ..records import Record, unsigned
from .entries import MISSING_KEY, PAYLOAD_MASK, ZERO_KEY, key_of, level_of_key, row_payloads
from .presort import TILE_ROWS, SortedColumns, sort_columns

WORD = 4  # Bytes. A rank of any width is read as a whole word.
_GROUP_CELLS = 2**19  # A thread sorts so many at a time, which is 4 MB,
_MIN_GROUP_COLUMNS = 4  # or so many columns, as each group takes a pass over a row-major table.

# Rank i of a column is (the word at offset + i * stride) >> shift & mask.
RANKED_COLUMN = np.dtype(
    [
        ("offset", "i8"),
        ("stride", "i8"),
        ("shift", "i4"),
        ("mask", "i4"),
        ("zero_rank", "i4"),  # Of the zeros that a sparse column leaves out.
        ("missing_rank", "i4"),
        ("has_missing", "i4"),
    ],
    align=True,
)


class RankedColumns(Struct):
    columns: np.ndarray  # By feature.
    data: np.ndarray  # uint8


NOTHING_RANKED = RankedColumns(columns=np.empty(0, RANKED_COLUMN), data=np.empty(0, np.uint8))


def rank_columns(matrix: MatrixView, n_rows: int, n_levels: np.ndarray, threads: int) -> RankedColumns:
    n_columns, is_sparse = len(matrix.address), len(matrix.indptr) > 0
    n_cells = np.diff(matrix.indptr) if is_sparse else np.full(n_columns, n_rows)
    highest = np.maximum(n_cells, n_levels)
    n_bits = 8 * (1 + (highest >= 2**8) + (highest >= 2**16) + (highest >= 2**24))
    if is_sparse:
        ranked, to_sort = _lay_out_by_column(n_bits, n_cells), np.arange(n_columns)
    else:
        ranked, to_sort = _rank_byte_columns(matrix, n_rows, n_bits, threads)
    ranked.columns["missing_rank"] = np.where(n_levels, n_levels, 2**8)  # Sorted columns will set their own.
    payloads, n_levels = row_payloads(n_rows), n_levels.astype(np.int64)

    def rank_group(group: tuple[int, int]) -> None:
        presorted = sort_columns(matrix, to_sort[slice(*group)], payloads, 0, 1)
        _write_ranks(matrix, presorted, n_levels, np.empty(n_rows, np.int32), ranked)

    group_size = max(_GROUP_CELLS * n_columns // max(int(n_cells.sum()), 1), _MIN_GROUP_COLUMNS)
    group_size = min(group_size, math.ceil(len(to_sort) / threads))
    parallel_map(rank_group, chunk_ranges(len(to_sort), group_size), threads)
    return ranked


def _new_columns(n_bits: np.ndarray) -> np.ndarray:
    columns = np.zeros(len(n_bits), RANKED_COLUMN)
    columns["mask"] = (1 << np.minimum(n_bits, 31)) - 1
    return columns


def _lay_out_by_column(n_bits: np.ndarray, n_cells: np.ndarray) -> RankedColumns:
    columns, sizes = _new_columns(n_bits), n_bits // 8 * n_cells
    columns["offset"], columns["stride"] = sizes.cumsum() - sizes, n_bits // 8
    return RankedColumns(columns=columns, data=np.empty(sizes.sum() + WORD, np.uint8))


def _lay_out_by_row(n_bits: np.ndarray, n_rows: int) -> RankedColumns:
    """The single bits come last, so that threads can write the other columns without sharing a byte."""
    columns, order = _new_columns(n_bits), np.argsort(n_bits == 1, kind="stable")
    first_bit = n_bits[order].cumsum() - n_bits[order]
    columns["offset"][order], columns["shift"][order] = divmod(first_bit, 8)
    columns["stride"] = stride = math.ceil(n_bits.sum() / 8)
    return RankedColumns(columns=columns, data=np.zeros(n_rows * stride + WORD, np.uint8))


def _rank_byte_columns(
    matrix: MatrixView, n_rows: int, n_bits: np.ndarray, threads: int
) -> tuple[RankedColumns, np.ndarray]:
    """Make a dense table's ranks, with the columns that need no sort filled in. Return the other features."""

    def bands(n_columns: int, n_rows: int) -> list[tuple[int, int]]:
        return chunk_ranges(n_rows, max(_GROUP_CELLS // max(n_columns, 1), TILE_ROWS))

    def copy(features: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
        cells, fits = np.empty((len(features), n_rows), np.uint8), np.ones(len(features), np.bool_)
        parallel_map(
            lambda band: _copy_bytes(matrix, features, cells, fits, np.empty(TILE_ROWS), *band),
            bands(*cells.shape),
            threads,
        )
        return cells, np.flatnonzero(fits)

    _, likely = copy(np.arange(len(n_bits)), min(n_rows, TILE_ROWS))
    cells, places = copy(likely, n_rows)
    features = likely[places]
    n_bits[features] = np.where(cells.max(axis=1)[places] <= 1, 1, 8)
    ranked = _lay_out_by_row(n_bits, n_rows)
    parallel_map(
        lambda band: _pack_bytes(cells, places, features, ranked, *band), bands(*cells.shape), threads
    )
    return ranked, np.delete(np.arange(len(n_bits)), features)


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


@kernel
def _pack_bytes(
    cells: np.ndarray, places: np.ndarray, features: np.ndarray, ranked: RankedColumns, start: int, stop: int
) -> None:
    """Rows start:stop of `cells[places[j]]` become the ranks of `features[j]`."""
    for first_row in range(start, stop, TILE_ROWS):
        for j in range(len(features)):
            column, own = ranked.columns[features[j]], cells[places[j]]
            offset, stride, shift = column.offset, column.stride, column.shift
            for row in range(first_row, min(first_row + TILE_ROWS, stop)):
                ranked.data[unsigned(offset + row * stride)] |= own[unsigned(row)] << shift


@inline_subkernel
def word_at(ranked: RankedColumns, offset: int) -> np.int32:
    return last_lane(reinterpret(load(ranked.data, offset, WORD), np.int32))


@kernel
def _write_ranks(
    matrix: MatrixView,
    presorted: SortedColumns,
    n_levels: np.ndarray,
    by_row: np.ndarray,
    ranked: RankedColumns,
) -> None:
    is_sparse = len(matrix.indptr) > 0
    for j in range(len(presorted.features)):
        feature = presorted.features[j]
        column, entries = ranked.columns[feature], presorted.entries[presorted.starts[j] : presorted.stops[j]]
        has_zeros = len(entries) < len(by_row)
        column.zero_rank = count_negative_values(entries) if has_zeros else 0
        if has_zeros and not is_sparse:
            by_row[:] = column.zero_rank
        rank_entries(entries, PAYLOAD_MASK, has_zeros, n_levels[feature], column, by_row)
        offset, stride, mask = column.offset, column.stride, column.mask
        for i in range(len(entries) if is_sparse else len(by_row)):
            rank = by_row[unsigned(matrix.indices[matrix.indptr[feature] + i] if is_sparse else i)]
            for byte in range(WORD):
                if mask >> (8 * byte):
                    ranked.data[unsigned(offset + i * stride + byte)] = rank >> (8 * byte)


@inline_subkernel
def count_negative_values(entries: np.ndarray) -> int:
    """Distinct ones, which is the rank of zero."""
    n_values = 0
    for i in range(len(entries)):
        if key_of(entries[i]) >= ZERO_KEY:
            break
        n_values += i == 0 or key_of(entries[i]) != key_of(entries[i - 1])
    return n_values


@inline_subkernel
def rank_entries(
    entries: np.ndarray,
    row_mask: np.uint64,
    has_zeros: bool,
    n_levels: int,
    column: Record,
    by_row: np.ndarray,
) -> None:
    """Set the rank of each row that has an entry, and note the column's missing cells."""
    column.has_missing = len(entries) > 0 and key_of(entries[-1]) == MISSING_KEY
    if n_levels:
        for i in range(len(entries)):
            key = key_of(entries[i])
            by_row[entries[i] & row_mask] = n_levels if key == MISSING_KEY else level_of_key(key)
        column.missing_rank = n_levels
        return
    n_values, previous_key = 0, ~unsigned(0)
    for i in range(len(entries)):
        key = key_of(entries[i])
        n_values += key != previous_key
        previous_key = key
        by_row[entries[i] & row_mask] = n_values - 1 + (has_zeros & (key >= ZERO_KEY))
    column.missing_rank = n_values + has_zeros - column.has_missing
