"""The training rows of one fit. Every split reorders them, so that each node's rows lie side by side."""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.vector import load, splat, store
from ..criteria.statistics import COUNT, SUMS, WEIGHT, Layout
from ..records import signed, unsigned
from .entries import MAX_ROWS
from .weights import Weights

_ONE_WEIGHT = np.ones(1)
# The statistics of a row of either of two classes are its weight times one of these, plus the count.
_PER_WEIGHT, _COUNT_ONLY = np.array([[0.0, 1, 1, 0], [0, 1, 0, 1]]), np.array([1.0, 0, 0, 0])


class RowState(Struct):
    """Arrays by row, and the sorted columns that refer to them. The flags are those of `Layout`."""

    is_classifier: bool
    single_sum: bool
    is_general: bool
    sample_index: np.ndarray  # int32: which row of the training set it is.
    weight: np.ndarray  # In fixed point. A single 1 if all rows weigh the same.
    weight_mask: (
        int  # All bits, or none if all rows weigh the same: it turns a row into an index of `weight`.
    )
    class_slot: np.ndarray  # int32 (outputs, rows): its class's index in the statistics. Or no outputs.
    weighted_y: np.ndarray  # (outputs, rows): what it adds to each sum, in fixed point. Or no outputs.
    destination: np.ndarray  # uint32: during a split, the branch that it takes.
    branch_rank: np.ndarray  # uint32: during a multiway split, its position within that branch.
    entries: np.ndarray  # The sorted columns (see entries.py).
    row_mask: int  # Takes the row out of an entry.
    has_fractional_rows: int  # A row that misses the tested cell goes down every branch, as in C4.5.


def new_rows(
    layout: Layout, y: np.ndarray, weights: Weights, is_multiway: bool, **columns: np.ndarray | int
) -> RowState:
    """`columns` are `sample_index` and the last three fields. The root will put the rest into fixed point."""
    n_rows, n_outputs = y.shape
    weight = _ONE_WEIGHT if weights.values is None else weights.values.copy()
    class_slot = np.empty((0, n_rows), np.int32)
    weighted_y = np.empty((0, n_rows))
    if not layout.is_classifier:
        weighted_y = np.zeros((n_outputs, n_rows))
    elif layout.single_sum:
        weighted_y = np.multiply(y.T, 1.0 if weights.fractional else weight, order="C")
    else:
        class_slot = np.add(y.T, layout.class_starts[:-1, None], dtype=np.int32, order="C")
    return RowState(
        is_classifier=layout.is_classifier,
        single_sum=layout.single_sum,
        is_general=layout.is_general,
        weight=weight,
        weight_mask=0 if weights.values is None else -1,
        class_slot=class_slot,
        weighted_y=weighted_y,
        destination=np.empty(n_rows, np.uint32),
        branch_rank=np.empty(n_rows if is_multiway else 0, np.uint32),
        **columns,
    )


@inline_subkernel
def row_of(rows: RowState, entry: np.uint64) -> np.uint64:
    """An entry's row, counted from the first of its node."""
    return entry & unsigned(MAX_ROWS if rows.single_sum else rows.row_mask)


@inline_subkernel
def weight_of(rows: RowState, row: np.uint64) -> float:
    return rows.weight[row & unsigned(rows.weight_mask)]


@inline_subkernel
def add_row(rows: RowState, stats: np.ndarray, row: np.uint64) -> None:
    weight = weight_of(rows, row)
    stats[COUNT] += 1.0
    stats[WEIGHT] += weight
    if rows.single_sum:
        stats[SUMS] += rows.weighted_y[0, row]
    elif rows.is_general:
        for output in range(len(rows.class_slot)):
            stats[np.uint32(rows.class_slot[output, row])] += weight
        for output in range(len(rows.weighted_y)):
            stats[SUMS + output] += rows.weighted_y[output, row]
    else:
        stats[np.uint32(rows.class_slot[0, row])] += weight


@inline_subkernel
def fits_in_vector(n_stats: int) -> bool:
    """With a sum for each of two classes, the statistics add up as one vector, in a register."""
    return n_stats == SUMS + 2


@inline_subkernel
def row_vector(slot: Any, weight: float) -> Any:
    """The statistics of a row whose class has this slot, if they fit in a vector."""
    return load(_PER_WEIGHT, 4 * (signed(slot) - SUMS), 4) * weight + load(_COUNT_ONLY, 0, 4)


@subkernel
def sum_rows(rows: RowState, out: np.ndarray, start: int, stop: int) -> None:
    """Set `out` to the statistics of rows start:stop. The common layouts have loops of their own."""
    if rows.single_sum:
        weight = y_sum = 0.0
        for i in range(start, stop):
            weight += weight_of(rows, unsigned(i))
            y_sum += rows.weighted_y[0, unsigned(i)]
        out[COUNT], out[WEIGHT], out[SUMS] = stop - start, weight, y_sum
        return
    if not rows.is_general and fits_in_vector(len(out)):
        stats = splat(0.0, 4)
        for i in range(start, stop):
            stats += row_vector(rows.class_slot[0, unsigned(i)], weight_of(rows, unsigned(i)))
        store(out, 0, stats)
        return
    for k in range(len(out)):
        out[k] = 0.0
    if rows.is_general:
        for i in range(start, stop):
            add_row(rows, out, unsigned(i))
        return
    weight = 0.0
    for i in range(start, stop):
        weight += weight_of(rows, unsigned(i))
        out[np.uint32(rows.class_slot[0, unsigned(i)])] += weight_of(rows, unsigned(i))
    out[COUNT], out[WEIGHT] = stop - start, weight
