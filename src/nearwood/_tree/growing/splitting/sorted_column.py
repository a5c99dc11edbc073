"""Reading a sorted column at a node: its parts, its values, and the statistics of a range of its entries.

Its parts are the negative values, the zeros if they were left out, the positive values and the missing cells.
A *place* in it is an index of its entries at which the left-out zeros count as one more entry.
"""

from typing import Any

import numpy as np

from ...._data.matrix_view import MatrixView, cell
from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.shuffle import vec4
from ...._runtime.simd.vector import splat, store
from ..criteria.criterion import clear_stats
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.entries import CLASS_MASK, MAX_ROWS, MISSING_KEY, ROW_BITS_BESIDE_CLASS, ZERO_KEY, key_of
from ..data.rows import RowState, add_row, fits_in_vector, row_of, row_vector, weight_of
from ..records import LEFT_OUT_ZERO, Record, signed, unsigned
from .splitter import Splitter


@inline_subkernel
def keys_differ(rows: RowState, i: int, j: int) -> bool:
    """Whether a threshold can separate these two entries."""
    return key_of(rows.entries[unsigned(i)]) != key_of(rows.entries[unsigned(j)])


@inline_subkernel
def class_slot_of(rows: RowState, first_row: np.uint64, entry: np.uint64) -> np.uint64:
    """The index in the statistics of an entry's class, where there is one output."""
    if rows.row_mask != MAX_ROWS:  # The entry holds the class.
        return unsigned(SUMS) + ((entry >> unsigned(ROW_BITS_BESIDE_CLASS)) & unsigned(CLASS_MASK))
    return unsigned(np.uint32(rows.class_slot[0, first_row + row_of(rows, entry)]))


@inline_subkernel
def entry_vector(rows: RowState, first_row: np.uint64, entry: np.uint64) -> Any:
    """As `row_vector`. With a single sum, the last lane is zero."""
    row = first_row + row_of(rows, entry)
    if rows.single_sum:
        return vec4(1.0, weight_of(rows, row), rows.weighted_y[0, row], 0.0)
    return row_vector(class_slot_of(rows, first_row, entry), weight_of(rows, row))


@subkernel
def sum_entries(splitter: Splitter, rows: RowState, out: np.ndarray, start: int, stop: int) -> None:
    """Set `out` to the statistics of entries start:stop."""
    first_row = splitter.state[0].first_row
    if not rows.single_sum and not rows.is_general and fits_in_vector(len(out)):
        stats = splat(0.0, 4)
        for i in range(start, stop):
            stats += entry_vector(rows, first_row, rows.entries[unsigned(i)])
        store(out, 0, stats)
        return
    weight = y_sum = 0.0
    clear_stats(splitter.criterion, out)
    for i in range(start, stop):
        entry = rows.entries[unsigned(i)]
        row = first_row + row_of(rows, entry)
        row_weight = weight_of(rows, row)
        weight += row_weight
        if rows.single_sum:
            y_sum += rows.weighted_y[0, row]
        elif rows.is_general:
            add_row(rows, out, row)
        else:
            out[class_slot_of(rows, first_row, entry)] += row_weight
    out[COUNT], out[WEIGHT] = stop - start, weight
    if rows.single_sum:
        out[SUMS] = y_sum


@inline_subkernel
def _first_key_from(entries: np.ndarray, start: int, stop: int, key: np.uint64) -> int:
    """A binary search for the first entry of at least this key. It is usually at an end."""
    if start == stop or key_of(entries[unsigned(stop - 1)]) < key:
        return stop
    if key_of(entries[unsigned(start)]) >= key:
        return start
    while start < stop:
        middle = (start + stop) >> 1
        if key_of(entries[unsigned(middle)]) < key:
            start = middle + 1
        else:
            stop = middle
    return start


@subkernel
def zero_and_missing_offsets(rows: RowState, column: Record, n_rows: int) -> tuple[int, int, int]:
    """Where the left-out zeros belong, where the missing cells start, and 1 if there are such zeros.

    Without any, the two offsets are the same.
    """
    missing_start = _first_key_from(rows.entries, column.start, column.stop, MISSING_KEY)
    if column.stop - column.start == n_rows:
        return missing_start, missing_start, 0
    return _first_key_from(rows.entries, column.start, missing_start, ZERO_KEY), missing_start, 1


@inline_subkernel
def right_is_quicker(column: Record, place: int, zeros_at: int, missing_start: int, has_zeros: int) -> bool:
    """Whether to visit the entries right of a place: that is the side without zeros, or the shorter one."""
    return place > (zeros_at if has_zeros else (column.start + missing_start) >> 1)


@inline_subkernel
def sample_at(rows: RowState, node: Record, column: Record, place: int) -> int:
    """The row of the table that has the value at this place, or LEFT_OUT_ZERO."""
    zeros_at, _, has_zeros = zero_and_missing_offsets(rows, column, node.stop - node.start)
    if has_zeros and place >= zeros_at:
        if place == zeros_at:
            return LEFT_OUT_ZERO
        place -= 1
    return signed(rows.sample_index[unsigned(node.start) + row_of(rows, rows.entries[unsigned(place)])])


@subkernel
def value_of_sample(matrix: MatrixView, feature: int, sample: int) -> float:
    return 0.0 if sample == LEFT_OUT_ZERO else cell(matrix, feature, sample)


@subkernel
def value_at(matrix: MatrixView, rows: RowState, node: Record, column: Record, place: int) -> float:
    return value_of_sample(matrix, signed(column.feature), sample_at(rows, node, column, place))
