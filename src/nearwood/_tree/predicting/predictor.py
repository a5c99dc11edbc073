"""Feeds any table to the descent kernels, a chunk of rows to a thread."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._data import Table
from ..._runtime import chunk_ranges, kernel, parallel_map, thread_count
from ..nodes import ALL_BRANCHES, Nodes
from .fractional import Spreading, spread
from .packed_tree import TEST, Router, pack
from .sparse_traverse import Chains, hop, hopping_pays, link_chains
from .traverse import BLOCK, descend, descend_one

_MOST_ROWS, _FEWEST_ROWS = 30_000, 3_000  # In a thread's chunk. Powers of two would crowd a few cache sets.
_MOST_CELLS = 1 << 21  # In a copy of some rows.
_PIECES_AT_ONCE = 1 << 15


class Chunk(NamedTuple):
    """Consecutive rows of a table, as the kernels take them."""

    router: Router
    cells: np.ndarray
    row_step: int
    column_step: int


class Pieces(NamedTuple):
    """Parts of rows, in row order: this share of this row ends in this leaf."""

    row: np.ndarray
    leaf: np.ndarray
    share: np.ndarray


# Receives some rows, the node where each stopped, and batches of the pieces of those that spread from there.
# Threads call it at the same time, for different rows. `Pieces.row` counts from the first of these rows.
Visitor = Callable[[slice, np.ndarray, Iterator[Pieces]], None]


class Predictor:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self.router = pack(nodes)
        self.spreads = not self.router.plain and bool(nodes.missing_branch.min() == ALL_BRANCHES)

    @cached_property
    def narrow(self) -> tuple[np.ndarray, Router]:
        """The columns that the tree tests, and a router for rows that hold only those."""
        used = np.flatnonzero(np.bincount(self._nodes.feature[self._nodes.n_children > 0], minlength=1))
        slot = np.zeros(used[-1] + 1, np.uint32)
        slot[used] = np.arange(len(used))
        tests = self.router.tests.view(np.uint8).copy().view(TEST)  # NumPy copies records field by field.
        tests["column"] = slot[tests["column"]]
        return used, self.router.replace(tests=tests)

    @cached_property
    def chains(self) -> Chains:
        return link_chains(self._nodes, self.router)

    def leaf_of_row(self, X: np.ndarray) -> int:
        """The leaf of a (1, columns) array of floats, or -1 if the row spreads."""
        node = descend_one(self.router, X)
        return -1 if self.spreads and self._nodes.n_children[node] else node

    def leaves(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """One leaf a row. Where a row would spread, it follows the heaviest child."""
        result = np.empty(table.n_rows, np.intp)

        def visitor(rows: slice, stops: np.ndarray, batches: Iterator[Pieces]) -> None:
            for pieces in batches:
                stops[pieces.row] = pieces.leaf
            result[rows] = stops

        self.visit(table, n_jobs, visitor, heaviest_only=True)
        return result

    def visit(self, table: Table, n_jobs: int | None, visitor: Visitor, heaviest_only: bool = False) -> None:
        """Send every row down the tree, and show `visitor` where they went."""
        if len(self._nodes.feature) == 1:
            return visitor(slice(0, table.n_rows), np.zeros(table.n_rows, np.intp), iter(()))
        threads = thread_count(n_jobs) if table.n_rows > _FEWEST_ROWS else 1
        size = min(max(-(-table.n_rows // (2 * threads)), _FEWEST_ROWS), _MOST_ROWS)
        csr = table.csr() if table.is_sparse else None

        def by_hops(span: tuple[int, int]) -> None:
            visitor(slice(*span), hop(self.router, self.chains, csr, *span), iter(()))

        def by_descent(span: tuple[int, int]) -> None:
            scratch = np.empty((3, BLOCK), np.uint64)
            for start, stop, chunk in chunks(*span):
                stops = np.empty(stop - start, np.intp)
                chunk.cells.flags.writeable = False  # Our own view; one compilation serves both kinds.
                descend(*chunk, stops, scratch)
                visitor(slice(start, stop), stops, self._spread(chunk, stops, heaviest_only))

        if csr is not None and not self.spreads and hopping_pays(self.chains, csr):
            parallel_map(by_hops, chunk_ranges(table.n_rows, size), threads)
        else:
            chunks = self._dense_reader(table) if csr is None else self._sparse_reader(csr)
            parallel_map(by_descent, chunk_ranges(table.n_rows, size), threads)

    def _dense_reader(self, table: Table) -> Callable[[int, int], Iterator[tuple[int, int, Chunk]]]:
        matrix = table.matrix

        def in_place(start: int, stop: int) -> Iterator[tuple[int, int, Chunk]]:
            row_step, column_step = (stride // matrix.itemsize for stride in matrix.strides)
            yield (
                start,
                stop,
                Chunk(self.router, matrix.ravel("K")[start * row_step :], row_step, column_step),
            )

        def by_rows(start: int, stop: int) -> Iterator[tuple[int, int, Chunk]]:
            for low, high in _parts(start, stop, table.n_columns):
                cells = table.dense(low, high, order="C").ravel()
                yield low, high, Chunk(self.router, cells, table.n_columns, 1)

        def by_columns(start: int, stop: int) -> Iterator[tuple[int, int, Chunk]]:
            for low, high in _parts(start, stop, len(columns)):
                cells = np.concatenate([column[low:high] for column in columns], dtype=dtype)
                yield low, high, Chunk(router, cells, 1, high - low)

        if matrix is not None:
            flags = matrix.flags
            if matrix.dtype.char in "fd" and flags.forc and flags.aligned:
                return in_place
            if abs(matrix.strides[1]) <= abs(matrix.strides[0]):
                return by_rows
        used, router = self.narrow
        every_column = table.columns
        columns = [every_column[index] for index in used]
        dtype = np.result_type(np.float32, *{column.dtype for column in columns})
        return by_columns

    def _sparse_reader(self, csr: Any) -> Callable[[int, int], Iterator[tuple[int, int, Chunk]]]:
        """Lay a few rows at a time on a sheet of zeros, as wide as the columns tested, and wipe them off."""
        used, router = self.narrow
        slot = np.full(csr.shape[1], len(used), np.intp)  # Columns that no node tests share a spare slot.
        slot[used] = np.arange(len(used))
        height = min(2 * BLOCK + 16, csr.shape[0], max(_MOST_CELLS // len(used), 1))

        def on_a_sheet(start: int, stop: int) -> Iterator[tuple[int, int, Chunk]]:
            sheet = np.zeros((len(used) + 1) * height, csr.dtype)
            for low in range(start, stop, height):
                high = min(low + height, stop)
                stored = slice(csr.indptr[low], csr.indptr[high])
                ends = csr.indptr[low + 1 : high + 1].astype(np.intp) - stored.start
                places = slot.take(csr.indices[stored])
                _lay_out(ends, places, csr.data[stored].copy(), sheet, height)
                yield low, high, Chunk(router, sheet[:], 1, height)
                sheet[places] = 0

        return on_a_sheet

    def _spread(self, chunk: Chunk, stops: np.ndarray, heaviest_only: bool) -> Iterator[Pieces]:
        if not self.spreads or not len(rows := np.flatnonzero(self._nodes.n_children[stops])):
            return
        most = len(self._nodes.feature)
        room = most + min(_PIECES_AT_ONCE, most * (len(rows) - 1))
        job = Spreading(
            rows=rows,
            stops=stops[rows],
            heaviest_only=int(heaviest_only),
            stack_node=np.empty(most, np.intp),
            stack_share=np.empty(most),
            piece_row=np.empty(room, np.intp),
            piece_leaf=np.empty(room, np.intp),
            piece_share=np.empty(room),
        )
        done = 0
        while done < len(rows):
            done, count = spread(*chunk, job, done)
            yield Pieces(job.piece_row[:count], job.piece_leaf[:count], job.piece_share[:count])


def _parts(start: int, stop: int, width: int) -> Iterator[tuple[int, int]]:
    return (
        (start + low, start + high) for low, high in chunk_ranges(stop - start, _MOST_CELLS // width + 17)
    )


@kernel
def _lay_out(
    ends: np.ndarray, places: np.ndarray, values: np.ndarray, sheet: np.ndarray, height: int
) -> None:
    """Write CSR rows to a column-major sheet. `places` come in as slots, and leave as positions in it."""
    start = 0
    for row in range(len(ends)):
        for entry in range(start, ends[row]):
            places[entry] = places[entry] * height + row
            sheet[places[entry]] = values[entry]
        start = ends[row]
