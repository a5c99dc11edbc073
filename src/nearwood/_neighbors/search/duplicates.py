"""Rows with the same cells. No filter can tell them apart, so an index holds one and the rest follow it."""

import functools

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.simd.vector import reinterpret
from ..metrics.lower_bounds import spread_over
from ..metrics.row_matrix import Rows, cell, extent


@kernel
def _hash(rows: Rows, chosen: np.ndarray, salts: np.ndarray, hashes: np.ndarray) -> None:
    for at in range(len(chosen)):
        summed = np.uint64(0)
        start, stop = extent(rows, np.int64(chosen[at]))
        for offset in range(start, stop):
            word = reinterpret(cell(rows, offset), np.uint64)
            column = rows.columns[offset] if rows.sparse else offset - start
            summed += (word ^ word >> np.uint64(31)) * salts[column]
        hashes[at] = (summed ^ summed >> np.uint64(29)) * salts[0]


@inline_subkernel
def _are_equal(rows: Rows, row: int, other: int) -> bool:
    start, stop = extent(rows, row)
    other_start, other_stop = extent(rows, other)
    if stop - start != other_stop - other_start:
        return False
    differences = 0
    for step in range(stop - start):
        x, y = cell(rows, start + step), cell(rows, other_start + step)
        differences |= reinterpret(x, np.int64) ^ reinterpret(y, np.int64)
        if rows.sparse:
            differences |= rows.columns[start + step] ^ rows.columns[other_start + step]
    return differences == 0


@kernel
def _link(
    rows: Rows, hashes: np.ndarray, start: int, stop: int, table: np.ndarray, next_copy: np.ndarray
) -> None:
    """Enter rows from last to first, so that the table ends up with the first of each kind."""
    for row in range(stop - 1, start - 1, -1):
        slot = np.int64(hashes[row] >> np.uint64(32)) & len(table) - 1
        while table[slot] >= 0:
            other = np.int64(table[slot])
            if hashes[other] == hashes[row] and _are_equal(rows, row, other):
                break
            slot = slot + 1 & len(table) - 1
        next_copy[row], table[slot] = table[slot], row


@functools.lru_cache(4)
def _salts(width: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**63, size=width, dtype=np.uint64) | np.uint64(1)


def group_copies(rows: Rows, threads: int) -> tuple[Rows, np.ndarray]:
    """The rows with `next_copy` filled in if copies are common, and the rows that an index must hold."""
    everything = np.arange(rows.count, dtype=np.int32)
    if rows.count < 1024:
        return rows, everything
    salts = _salts(rows.width)
    # If a row has one copy on average, a sample of 8 * sqrt(n) holds 32 pairs of equal rows.
    sample = spread_over(rows.count, int(8 * rows.count**0.5))
    hashes = np.empty(rows.count, np.uint64)
    _hash(rows, sample, salts, hashes)
    repeats = np.unique(hashes[: len(sample)], return_counts=True)[1]
    if repeats @ (repeats - 1) < 2 * 32:
        return rows, everything
    row_cells = len(rows.columns) // rows.count + 1 if rows.sparse else rows.width
    spans = chunk_ranges(rows.count, 2**19 // row_cells)
    parallel_map(
        lambda span: _hash(rows, everything[slice(*span)], salts, hashes[slice(*span)]), spans, threads
    )
    table = np.full(1 << (2 * rows.count - 1).bit_length(), -1, np.int32)
    next_copy = np.empty(rows.count, np.int32)
    for start, stop in reversed(spans):
        _link(rows, hashes, start, stop, table, next_copy)
    return rows.replace(next_copy=next_copy), np.sort(table[table >= 0])
