"""Ranks for the rows of one small subtree, made from the sorted and binned columns of its root.

Below that root no column is partitioned. Its nodes gather their cells from here, as a forest's do from the
ranks of the whole table. A row's *slot* is where it was among the root's rows.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.memory import prefetch
from ...._runtime.simd.vector import iota, minimum, splat, store
from ..records import NOT_BINNED, SEARCHED, SKIPPED, Record, signed, unshared_zeros, unsigned
from ..splitting.features import sorted_column_can_split
from .columns import ColumnData
from .ranks import RANKED_COLUMN, WORD, RankedColumns, count_negative_values, rank_entries
from .rows import RowState

MAX_SMALL_ROWS = 64  # A set of a small node's rows is then the bits of one word.
MAX_LEVELS = 2**16 - 1  # Of a column of categories, whose levels are its ranks.


class SubtreeRanks(Struct):
    """One thread's."""

    ranked: RankedColumns
    cells: np.ndarray  # uint16 (columns, slots): the memory of `ranked.data`.
    slots: np.ndarray  # int32, by row of the fit modulo MAX_SMALL_ROWS. They move with the rows.


def new_subtree_ranks(n_columns: int) -> SubtreeRanks:
    data = np.empty(2 * MAX_SMALL_ROWS * n_columns + WORD, np.uint8)
    cells = data[:-WORD].view(np.uint16).reshape(n_columns, MAX_SMALL_ROWS)
    columns = np.zeros(n_columns, RANKED_COLUMN)
    columns["stride"], columns["mask"] = cells.itemsize, MAX_LEVELS
    return SubtreeRanks(
        ranked=RankedColumns(columns=columns, data=data),
        cells=cells,
        slots=unshared_zeros(MAX_SMALL_ROWS, np.int32),
    )


@inline_subkernel
def slot_index(row: int) -> np.uint64:
    """Where `SubtreeRanks.slots` has this row of the fit. A subtree's rows are adjacent, so none collide."""
    return unsigned(row & (MAX_SMALL_ROWS - 1))


@subkernel
def rank_subtree(
    subtree: SubtreeRanks, data: ColumnData, rows: RowState, node: Record, columns: np.ndarray
) -> None:
    samples = rows.sample_index[node.start : node.stop]
    for slot in range(len(samples) if len(data.codes) else 0):
        prefetch(data.codes, samples[slot] * data.codes.shape[1])
    store(subtree.slots, 0, (iota(MAX_SMALL_ROWS) - node.start) & (MAX_SMALL_ROWS - 1))
    for position in range(node.n_columns):
        column, cells = columns[position], subtree.cells[position]
        ranked, n_levels = subtree.ranked.columns[column.feature], data.n_levels[column.feature]
        ranked.offset = position * subtree.cells.strides[0]
        if column.bin_column == NOT_BINNED:
            entries = rows.entries[column.start : column.stop]
            has_zeros = len(entries) < len(samples)
            if has_zeros:
                store(cells, 0, splat(np.uint16(count_negative_values(entries)), MAX_SMALL_ROWS))
            rank_entries(entries, unsigned(rows.row_mask), has_zeros, n_levels, ranked, cells)
            varies = sorted_column_can_split(rows.entries, column, len(samples))
        else:
            varies = _rank_bins(data, samples, column, ranked, cells)
        column.status = SEARCHED if varies else SKIPPED


@inline_subkernel
def _rank_bins(
    data: ColumnData, samples: np.ndarray, column: Record, ranked: Record, cells: np.ndarray
) -> bool:
    """A cell's bin serves as its rank. Return whether the column varies."""
    codes, n_levels = data.codes[:, column.bin_column], data.n_levels[column.feature]
    first, missing_code = codes[samples[0]], column.stop - column.start - column.n_missing_bins
    varies = has_missing = False
    for slot in range(len(samples)):
        code = cells[slot] = codes[np.uint32(samples[slot])]
        varies |= code != first
        has_missing |= code == missing_code
    ranked.missing_rank, ranked.has_missing = missing_code, has_missing
    if n_levels:
        for slot in range(len(samples)):
            cells[slot] = signed(minimum(data.bin_value[unsigned(column.start + cells[slot])], n_levels))
        ranked.missing_rank = n_levels
    return varies
