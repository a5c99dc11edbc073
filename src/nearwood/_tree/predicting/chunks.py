"""Laying out some rows of any table as the flat array of floats that the traversal reads.

A step of the traversal is a few instructions, so it cannot afford `MatrixView`, which looks up each cell's
dtype: the traversal would take 1.6 times as long. Contiguous floats are read in place, and anything else is
copied a chunk at a time.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._data import Table
from ..._runtime import chunk_ranges, kernel
from .packed_tree import TEST, PackedTree, PackedTrees, tested_columns
from .packing import join
from .traverse import BLOCK_ROWS

_MAX_COPIED_CELLS = 1 << 21  # At a time, by one thread: 16 MB of float64.
# In a column-major copy whose height is a power of two, a row's cells would all share a few cache sets.
_DENSE_PADDING_ROWS = 17
_SPARSE_CHUNK_ROWS = 2 * BLOCK_ROWS + 16


class Chunk(NamedTuple):
    """Consecutive rows of a table and the trees for that layout: the first arguments of the kernels."""

    trees: PackedTrees
    cells: np.ndarray
    row_step: int
    column_step: int
    is_cold: bool = False  # Whether the cells are yet to be read into the cache.


class NarrowTrees(NamedTuple):
    """The columns that may be tested, and the trees for rows that hold only those."""

    columns: np.ndarray
    trees: PackedTrees


# Divides the rows start:stop into chunks, and yields the start, the stop and the cells of each.
Chunks = Iterator[tuple[int, int, Chunk]]
ChunkReader = Callable[[int, int], Chunks]


def narrow_tree(tree: PackedTree) -> NarrowTrees:
    columns = tested_columns(tree)
    position = np.zeros(columns[-1] + 1, np.uint32)
    position[columns] = np.arange(len(columns))
    tests = tree.tests.view(np.uint8).copy().view(TEST)  # NumPy would copy records field by field.
    tests["column"] = position[tests["column"]]
    return NarrowTrees(columns, join([tree.replace(tests=tests)]))


def in_place_reader(trees: PackedTrees, matrix: np.ndarray) -> ChunkReader:
    """For a contiguous matrix of float32 or float64."""
    row_step, column_step = (stride // matrix.itemsize for stride in matrix.strides)

    def read(start: int, stop: int) -> Chunks:
        yield start, stop, Chunk(trees, matrix.ravel("K")[start * row_step :], row_step, column_step, True)

    return read


def row_reader(trees: PackedTrees, table: Table) -> ChunkReader:
    """For any other matrix that is stored row by row: whole rows are copied."""

    def read(start: int, stop: int) -> Chunks:
        for low, high in _ranges_to_copy(start, stop, table.n_columns):
            cells = table.dense(low, high, order="C").ravel()
            yield low, high, Chunk(trees, cells, table.n_columns, 1)

    return read


def column_reader(narrow: NarrowTrees, table: Table) -> ChunkReader:
    """For a table that is stored by columns: only the tested ones are copied."""
    every_column = table.columns
    columns = [every_column[index] for index in narrow.columns]
    dtype = np.result_type(np.float32, *{column.dtype for column in columns})

    def read(start: int, stop: int) -> Chunks:
        for low, high in _ranges_to_copy(start, stop, len(columns)):
            cells = np.concatenate([column[low:high] for column in columns], dtype=dtype)
            yield low, high, Chunk(narrow.trees, cells, 1, high - low)

    return read


def sparse_reader(narrow: NarrowTrees, csr: Any) -> ChunkReader:
    """Write a few rows at a time into a buffer of zeros, as wide as the tested columns, then clear it."""
    width = len(narrow.columns)
    position = np.full(csr.shape[1], width, np.intp)  # The columns that no node tests share a spare one.
    position[narrow.columns] = np.arange(width)
    height = min(_SPARSE_CHUNK_ROWS, csr.shape[0], max(_MAX_COPIED_CELLS // width, 1))

    def read(start: int, stop: int) -> Chunks:
        buffer = np.zeros((width + 1) * height, csr.dtype)
        for low in range(start, stop, height):
            high = min(low + height, stop)
            stored = slice(csr.indptr[low], csr.indptr[high])
            row_ends = csr.indptr[low + 1 : high + 1].astype(np.intp) - stored.start
            places = position.take(csr.indices[stored])
            _scatter_rows(row_ends, places, csr.data[stored].copy(), buffer, height)
            yield low, high, Chunk(narrow.trees, buffer[:], 1, height)
            buffer[places] = 0

    return read


def _ranges_to_copy(start: int, stop: int, width: int) -> Iterator[tuple[int, int]]:
    height = _MAX_COPIED_CELLS // width + _DENSE_PADDING_ROWS
    return ((start + low, start + high) for low, high in chunk_ranges(stop - start, height))


@kernel
def _scatter_rows(
    row_ends: np.ndarray, places: np.ndarray, values: np.ndarray, buffer: np.ndarray, height: int
) -> None:
    """Write CSR rows to a column-major buffer. `places` come in as columns, and leave as positions in it."""
    start = 0
    for row in range(len(row_ends)):
        for entry in range(start, row_ends[row]):
            places[entry] = places[entry] * height + row
            buffer[places[entry]] = values[entry]
        start = row_ends[row]
