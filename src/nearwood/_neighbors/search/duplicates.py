"""Rows with the same cells. No filter can tell them apart, so an engine holds only the first of each."""

import functools

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.simd.memory import prefetch
from ..._runtime.simd.vector import int64, last_lane, load, load_scalar, reinterpret
from ..metrics.row_matrix import RowMatrix, prefetch_row, row_extent
from ..metrics.transform import strided_sample
from .dataset import NO_ROW, SearchDataset

_MIN_ROWS = 1024  # In a smaller table, duplicates cost less than looking for them.
# If a row has one duplicate on average, a sample of 8 * sqrt(n) rows holds 32 pairs of equal ones.
_SAMPLE_FACTOR, _MIN_EQUAL_PAIRS = 8, 32
_CELLS_PER_TASK, _CELLS_PER_SAMPLE_TASK = 1 << 19, 1 << 17
_ROWS_AHEAD, _SLOTS_AHEAD = 3, 16
_WORD_BYTES = 8


@inline_subkernel
def _byte_extent(rows: RowMatrix, row: int) -> tuple[int, int]:
    """Rows are hashed and compared as bytes, so that a missing cell equals a missing cell."""
    start, stop = row_extent(rows, row)
    return start * rows.itemsize, stop * rows.itemsize


@inline_subkernel
def _word_at(rows: RowMatrix, byte: int) -> np.uint64:
    return last_lane(reinterpret(load(rows.cell_bytes, byte, _WORD_BYTES), np.uint64))


@inline_subkernel
def _short_word(rows: RowMatrix, start: int, stop: int) -> np.uint64:
    """Of the bytes at the end of a row that fill no word."""
    word = np.uint64(0)
    for byte in range(start, stop):
        word = (word << np.uint64(8)) | np.uint64(load_scalar(rows.cell_bytes, byte))
    return word


@inline_subkernel
def _folded(word: np.uint64) -> np.uint64:
    """A product carries bits only upwards, and whole numbers differ only in their top bits: 1.0 is 0x3FF0...

    So a word is first folded onto its lower half.
    """
    return word ^ (word >> np.uint64(31))


@kernel
def _hash_rows(rows: RowMatrix, chosen: np.ndarray, multipliers: np.ndarray, hashes: np.ndarray) -> None:
    """Add up each word of a row times the random odd number of its place."""
    for at in range(len(chosen)):
        row = int64(chosen[at])
        start, stop = _byte_extent(rows, row)
        n_words = (stop - start) // _WORD_BYTES
        total = _folded(_short_word(rows, start + n_words * _WORD_BYTES, stop)) * multipliers[n_words]
        for place in range(n_words):
            total += _folded(_word_at(rows, start + place * _WORD_BYTES)) * multipliers[place]
        if rows.is_sparse:
            for offset in range(*row_extent(rows, row)):
                total += _folded(multipliers[rows.indices[offset]])
        else:
            prefetch_row(rows, int64(chosen[min(at + _ROWS_AHEAD, len(chosen) - 1)]))
        hashes[at] = _folded(total) * multipliers[0]


@inline_subkernel
def _are_equal(rows: RowMatrix, row: int, other: int) -> bool:
    start, stop = _byte_extent(rows, row)
    other_start, other_stop = _byte_extent(rows, other)
    if stop - start != other_stop - other_start:
        return False
    in_words = (stop - start) // _WORD_BYTES * _WORD_BYTES
    differing_bits = _short_word(rows, start + in_words, stop)
    differing_bits ^= _short_word(rows, other_start + in_words, other_stop)
    for byte in range(0, in_words, _WORD_BYTES):
        differing_bits |= _word_at(rows, start + byte) ^ _word_at(rows, other_start + byte)
    if rows.is_sparse:
        columns, other_columns = rows.indices[rows.indptr[row] :], rows.indices[rows.indptr[other] :]
        for place in range(rows.indptr[row + 1] - rows.indptr[row]):
            differing_bits |= np.uint64(columns[place] ^ other_columns[place])
    return differing_bits == 0


@kernel
def _link_duplicates(
    dataset: SearchDataset, hashes: np.ndarray, start: int, stop: int, table: np.ndarray
) -> None:
    """Fill a hash table with places in `members`, by linear probing, and write `next_duplicate`.

    Rows enter last first, so the table ends with the first of each kind.
    """
    slot_mask = len(table) - 1  # The length is a power of two.
    for place in range(stop - 1, start - 1, -1):
        prefetch(table, int64(hashes[max(place - _SLOTS_AHEAD, 0)] >> np.uint64(32)) & slot_mask)
        row = int64(dataset.members[place])
        slot = int64(hashes[place] >> np.uint64(32)) & slot_mask
        dataset.next_duplicate[row] = NO_ROW
        while table[slot] != NO_ROW:
            other = int64(dataset.members[table[slot]])
            if hashes[table[slot]] == hashes[place] and _are_equal(dataset.rows, row, other):
                dataset.next_duplicate[row] = other
                break
            slot = (slot + 1) & slot_mask
        table[slot] = place


@functools.lru_cache(4)
def _multipliers(n_columns: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**63, size=n_columns + 1, dtype=np.uint64) | np.uint64(1)


def _hashes(rows: RowMatrix, chosen: np.ndarray, spans: list[tuple[int, int]], threads: int) -> np.ndarray:
    multipliers = _multipliers(rows.n_columns)
    hashes = np.empty(len(chosen), np.uint64)
    parallel_map(
        lambda span: _hash_rows(rows, chosen[slice(*span)], multipliers, hashes[slice(*span)]), spans, threads
    )
    return hashes


def _are_duplicates_common(rows: RowMatrix, members: np.ndarray, cells_per_row: int, threads: int) -> bool:
    sample = members[strided_sample(len(members), int(_SAMPLE_FACTOR * len(members) ** 0.5))]
    hashes = _hashes(
        rows, sample, chunk_ranges(len(sample), _CELLS_PER_SAMPLE_TASK // cells_per_row), threads
    )
    hashes.sort()
    if not np.count_nonzero(hashes[1:] == hashes[:-1]):
        return False
    counts = np.unique(hashes, return_counts=True)[1]
    return bool(counts @ (counts - 1) // 2 >= _MIN_EQUAL_PAIRS)


def group_duplicates(dataset: SearchDataset, threads: int) -> tuple[SearchDataset, np.ndarray]:
    """The dataset with `next_duplicate` filled in if that pays, and the rows that an engine must hold."""
    rows, members = dataset.rows, dataset.members
    cells_per_row = len(rows.indices) // rows.n_rows + 1 if rows.is_sparse else rows.n_columns
    if len(members) < _MIN_ROWS or not _are_duplicates_common(rows, members, cells_per_row, threads):
        return dataset, members
    spans = chunk_ranges(len(members), _CELLS_PER_TASK // cells_per_row)
    hashes = _hashes(rows, members, spans, threads)
    n_slots = 1 << (2 * len(members) - 1).bit_length()  # The table stays at most half full.
    table = np.full(n_slots, NO_ROW, np.int32)
    dataset = dataset.replace(next_duplicate=np.empty(rows.n_rows, np.int32))
    for start, stop in reversed(spans):
        _link_duplicates(dataset, hashes, start, stop, table)
    return dataset, members[np.sort(table[table != NO_ROW])]
