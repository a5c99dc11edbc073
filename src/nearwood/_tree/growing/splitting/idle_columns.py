"""Sparse columns that a node neither searches nor partitions.

A tree on sparse data is mostly long chains, whose splits each take a few rows away. Most columns have no
entry in those rows, and gain far less than the winner. Such a column is set aside as *idle*, with a bound on
its gain (criteria/drift.py), and the larger child inherits it untouched. It is restored to the node's list
when a split takes one of its rows, or when its bound reaches the best gain of the listed columns.

While a column is idle its entries hold rows of the training set, as those are not renumbered by a split.
"""

import numpy as np
from scipy import sparse

from ...._data.matrix_view import MatrixView
from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.memory import prefetch
from ..buffers import NodeStack
from ..criteria.bounds import BOUND_MARGIN
from ..criteria.criterion import Criterion
from ..criteria.drift import drift_to, from_scale, gain_rounding, other_side_factor, to_scale
from ..criteria.statistics import WEIGHT
from ..data.column_kinds import ORDERED
from ..data.rows import RowState, row_of, weight_of
from ..records import NOT_BINNED, SEARCHED, Record, copy_column, signed, unsigned
from .splitter import Splitter

# A column that may become idle is searched down to this share of the best gain, which tightens its bound.
SEARCHED_SHARE = 0.5
_MAX_IDLE_SHARE = 0.9  # Of the best gain. A column that gains more would be restored at once.
_MIN_ROWS_AN_ENTRY = 16  # A column with more entries loses one at most splits.


class IdleIndex(Struct):
    """What finds the idle columns that a split touches. The arrays are empty if no column is ever idle."""

    # The table's stored cells by row, as in CSR.
    row_starts: np.ndarray
    row_features: np.ndarray
    # One thread's.
    is_touched: np.ndarray  # By feature. All are false between splits.
    row_of_sample: np.ndarray  # Where each of the node's rows is, counted from its first.

    def for_another_thread(self) -> "IdleIndex":
        return self.replace(
            is_touched=np.zeros_like(self.is_touched), row_of_sample=np.empty_like(self.row_of_sample)
        )


NO_IDLE_COLUMNS = IdleIndex(
    row_starts=np.empty(0, np.int64),
    row_features=np.empty(0, np.int32),
    is_touched=np.empty(0, bool),
    row_of_sample=np.empty(0, np.int32),
)


def new_idle_index(matrix: MatrixView, n_rows: int) -> IdleIndex:
    n_features = len(matrix.address)
    indptr = matrix.indptr.astype(np.int32 if len(matrix.indices) < 2**31 else np.int64)
    is_stored = np.ones(len(matrix.indices), bool)
    by_row = sparse.csc_array((is_stored, matrix.indices, indptr), (n_rows, n_features)).tocsr()
    return IdleIndex(
        row_starts=by_row.indptr.astype(np.int64),
        row_features=by_row.indices.astype(np.int32, copy=False),
        is_touched=np.zeros(n_features, bool),
        row_of_sample=np.empty(n_rows, np.int32),
    )


@inline_subkernel
def has_idle_columns(index: IdleIndex) -> bool:
    return len(index.is_touched) > 0


@inline_subkernel
def may_become_idle(column: Record, n_rows: int) -> bool:
    return column.kind == ORDERED and (column.stop - column.start) * _MIN_ROWS_AN_ENTRY <= n_rows


@subkernel
def restore_rivals(
    index: IdleIndex, criterion: Criterion, rows: RowState, stack: NodeStack, at: int, best_gain: float
) -> None:
    """Add the idle columns that might gain as much to the end of the node's list."""
    node, idle = stack.nodes[at], stack.idle[at]
    for i in range(node.stop - node.start):
        index.row_of_sample[np.uint32(rows.sample_index[unsigned(node.start + i)])] = i
    total_weight, other_side = criterion.total[WEIGHT], other_side_factor(criterion)
    drift, rounding = node.drift * BOUND_MARGIN, gain_rounding(criterion)
    n_idle = node.n_idle
    for j in range(node.n_idle - 1, -1, -1):
        column = idle[unsigned(j)]
        part = from_scale(criterion, column.base + column.slope * drift + rounding)
        weight = from_scale(criterion, column.slope)
        rest = total_weight - weight
        if part * (rest + other_side * weight) >= best_gain * rest:
            n_idle -= 1
            _swap(idle, j, n_idle)
    _restore(index, rows, stack, at, n_idle)


@subkernel
def exchange_columns(
    index: IdleIndex, splitter: Splitter, rows: RowState, stack: NodeStack, at: int, best_gain: float
) -> None:
    """Make the list of columns that two new children will share, and leave the others idle in the larger.

    The splitter and `stack.splits` must still be their parent's.
    """
    larger, smaller, parent = stack.nodes[at], stack.nodes[at + 1], splitter.state[0]
    if larger.n_idle == 0:
        larger.drift = 0.0
    _mark_touched(index, rows.sample_index[smaller.start : smaller.stop], True)
    idle, n_idle = stack.idle[at], larger.n_idle
    for j in range(larger.n_idle - 1, -1, -1):
        if index.is_touched[np.uint32(idle[unsigned(j)].feature)]:
            n_idle -= 1
            _swap(idle, j, n_idle)
    n_searched = larger.n_columns
    _restore(index, rows, stack, at, n_idle)
    if larger.weight_quantum == parent.weight_quantum and larger.y_quantum == parent.y_quantum:
        _set_aside(index, splitter, rows, stack, at, n_searched, best_gain)
        larger.drift += drift_to(splitter.criterion, stack.totals[at])
    else:  # The bounds are in other units.
        larger.drift = np.inf
    _mark_touched(index, rows.sample_index[smaller.start : smaller.stop], False)
    smaller.n_columns, smaller.density, smaller.n_idle = larger.n_columns, larger.density, 0


@subkernel
def _mark_touched(index: IdleIndex, samples: np.ndarray, is_touched: bool) -> None:
    for i in range(len(samples)):
        for place in range(index.row_starts[samples[i]], index.row_starts[samples[i] + 1]):
            index.is_touched[np.uint32(index.row_features[unsigned(place)])] = is_touched


@inline_subkernel
def _swap(idle: np.ndarray, first: int, second: int) -> None:
    one, other = idle[unsigned(first)], idle[unsigned(second)]
    one.start, other.start = other.start, one.start
    one.n_entries, other.n_entries = other.n_entries, one.n_entries
    one.feature, other.feature = other.feature, one.feature
    one.base, other.base = other.base, one.base
    one.slope, other.slope = other.slope, one.slope


@subkernel
def _restore(index: IdleIndex, rows: RowState, stack: NodeStack, at: int, n_staying: int) -> None:
    """Move all but the first `n_staying` idle columns to the end of the node's list."""
    node, entries = stack.nodes[at], rows.entries
    for j in range(n_staying, node.n_idle):
        idle, column = stack.idle[at, j], stack.columns[at, node.n_columns]
        later = stack.idle[at, min(j + 8, node.n_idle - 1)]
        prefetch(entries, later.start)
        prefetch(entries, later.start + later.n_entries - 1)
        column.start, column.stop, column.feature = idle.start, idle.start + idle.n_entries, idle.feature
        column.bin_column, column.n_missing_bins = NOT_BINNED, 0
        column.kind, column.status = ORDERED, SEARCHED
        node.n_columns += 1
        for i in range(column.start, column.stop):
            sample = row_of(rows, entries[unsigned(i)])
            entries[unsigned(i)] ^= sample ^ unsigned(index.row_of_sample[sample])
    node.n_idle = n_staying


@inline_subkernel
def _set_aside(
    index: IdleIndex,
    splitter: Splitter,
    rows: RowState,
    stack: NodeStack,
    at: int,
    n_searched: int,
    best_gain: float,
) -> None:
    """Of the first `n_searched` columns, make idle those that are short, weak and untouched."""
    criterion, node, columns = splitter.criterion, stack.nodes[at], stack.columns[at]
    n_rows = stack.nodes[at + 1].stop - node.start
    n_listed = n_entries = signed(0)
    for position in range(node.n_columns):
        column, gain = columns[position], stack.splits[position].gain
        is_weak = position < n_searched and gain < _MAX_IDLE_SHARE * best_gain
        if is_weak and may_become_idle(column, n_rows) and not index.is_touched[column.feature]:
            idle = stack.idle[at, node.n_idle]
            node.n_idle += 1
            idle.start, idle.n_entries = column.start, column.stop - column.start
            idle.feature = column.feature
            bound = max(gain, SEARCHED_SHARE * best_gain, 0.0)
            bound = min(bound, idle.n_entries * splitter.state[0].max_row_gain)
            idle.slope = to_scale(criterion, _refer_to_samples(rows, node, column))
            idle.base = to_scale(criterion, bound) + gain_rounding(criterion) - idle.slope * node.drift
        else:
            n_entries += column.stop - column.start
            copy_column(columns[n_listed], column)
            n_listed += 1
    node.n_columns = n_listed
    node.density = n_entries / (n_rows * n_listed)


@inline_subkernel
def _refer_to_samples(rows: RowState, larger: Record, column: Record) -> float:
    """Put each entry's row of the training set in place of its row in the parent. Return their weight."""
    first_row, weight = unsigned(larger.start), 0.0
    for i in range(column.start, column.stop):
        old_row = row_of(rows, rows.entries[unsigned(i)])
        row = first_row + (old_row ^ unsigned(rows.destination[first_row + old_row]))  # See binary.py.
        rows.entries[unsigned(i)] ^= old_row ^ unsigned(rows.sample_index[row])
        weight += weight_of(rows, row)
    return weight
