"""Columns sorted at the node, for trees that search only a few of many there.

Keeping every column in order would cost more than that. `RowState.entries` is then the thread's own, and
holds one column at a time. The tree is the same either way.
"""

import numpy as np

from ...._data.matrix_view import MatrixView, cell, read_rows, stored_cell
from ...._runtime import cold_subkernel, inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.vector import load, maximum, minimum, reduce_max, reduce_min, splat, stack_array
from ...settings import Settings
from ..criteria.statistics import SUMS
from ..randomness import THRESHOLD_STREAM, node_hash, node_uniform, random_threshold
from ..records import Record, signed, unsigned
from .entries import (
    KEY_SHIFT,
    MAX_ROWS,
    MISSING_KEY,
    PAYLOAD_MASK,
    ROW_BITS,
    ROW_BITS_BESIDE_CLASS,
    key_of,
    next_rank,
    with_key,
)
from .rows import RowState

# Sorting at the node is the quicker way while at most this share of the columns is searched there. Random
# splits need no full sort, and a sparse column costs little to gather.
_MAX_SHARE, _MAX_SHARE_SPARSE, _MAX_SHARE_RANDOM = 1 / 16, 1 / 8, 1 / 3
_LOOKUP_COST = 16  # A binary search for a sparse cell takes as long as reading so many stored values.
_MAX_INSERTION_SORT = 12  # Entries.
_SIGN_BIT = np.uint64(1 << 63)


class NodeSorter(Struct):
    """One thread's."""

    matrix: MatrixView
    entries: np.ndarray  # The same array as that thread's `RowState.entries`.
    row_mask: int
    values: np.ndarray  # The current column's cells, by row of the node.
    row_of_sample: (
        np.ndarray
    )  # uint32: the inverse of `sample_index`, which threads share. Empty if X is dense.
    random_splits: int
    draw_seed: int


def pays_to_sort_at_node(settings: Settings, n_columns: int, is_sparse: bool) -> bool:
    max_share = (
        _MAX_SHARE_RANDOM if settings.random_splits else _MAX_SHARE_SPARSE if is_sparse else _MAX_SHARE
    )
    return settings.max_features is not None and settings.max_features <= max_share * n_columns


@inline_subkernel
def index_samples(sorter: NodeSorter, rows: RowState, node: Record) -> None:
    """Note where the node's samples now are. A sparse column names its cells by sample."""
    if len(sorter.row_of_sample):
        for i in range(node.start, node.stop):
            sorter.row_of_sample[np.uint32(rows.sample_index[unsigned(i)])] = i


@cold_subkernel
def sort_column_at_node(sorter: NodeSorter, rows: RowState, node: Record, column: Record) -> None:
    """Make this a sorted column like any other, until the thread sorts the next."""
    feature = signed(column.feature)
    column.start = 0
    column.stop = _gather(sorter, rows, node, feature)
    if sorter.random_splits and len(sorter.matrix.indptr) == 0:
        uniform = node_uniform(node.path, THRESHOLD_STREAM, feature, sorter.draw_seed)
        if _sort_around_threshold(sorter, column.stop, uniform):
            return
    _sort_by_value(sorter, column.stop)


@cold_subkernel
def varies_at_node(sorter: NodeSorter, rows: RowState, node: Record, feature: int) -> bool:
    first = cell(sorter.matrix, feature, signed(rows.sample_index[node.start]))
    last = cell(sorter.matrix, feature, signed(rows.sample_index[node.stop - 1]))
    if abs(first - last) > 0:  # This nearly always settles it.
        return True
    n_entries = _gather(sorter, rows, node, feature)
    for i in range(1, n_entries):
        value, other = _value(sorter, i), _value(sorter, 0)
        if value != other and not (np.isnan(value) and np.isnan(other)):
            return True
    return 0 < n_entries < node.stop - node.start  # Zeros beside one other value.


@inline_subkernel
def _ordered_bits(value: float) -> np.uint64:
    """A float64's bits, rearranged to order as the floats do: as in presort.py, but with no branch."""
    bits = np.float64(value).view(np.uint64)
    all_if_negative = unsigned(signed(bits) >> 63)
    return bits ^ (all_if_negative | _SIGN_BIT)


@inline_subkernel
def _new_entry(rows: RowState, first_row: int, row: int, value: float) -> np.uint64:
    """Its key is the high half of the value's bits."""
    payload = row
    if rows.is_classifier and rows.single_sum:
        payload |= signed(rows.weighted_y[0, unsigned(first_row + row)] > 0) << ROW_BITS
    elif rows.row_mask != MAX_ROWS:
        payload |= signed(rows.class_slot[0, unsigned(first_row + row)] - SUMS) << ROW_BITS_BESIDE_CLASS
    key = (_ordered_bits(value) >> KEY_SHIFT) if value == value else MISSING_KEY
    return (key << KEY_SHIFT) | unsigned(payload)


@subkernel
def _gather(sorter: NodeSorter, rows: RowState, node: Record, feature: int) -> int:
    """Fill `sorter.values`, and the entries in no particular order. Return how many entries there are."""
    matrix, entries, values = sorter.matrix, sorter.entries, sorter.values
    first_row, n_rows = node.start, node.stop - node.start
    samples = rows.sample_index[node.start : node.stop]
    if len(matrix.indptr) == 0:
        read_rows(matrix, feature, samples, values)
        for row in range(n_rows):
            entries[row] = _new_entry(rows, first_row, row, values[row])
        return n_rows
    stored = matrix.indices[matrix.indptr[feature] : matrix.indptr[feature + 1]]
    looks_up = len(stored) > _LOOKUP_COST * n_rows
    n_entries = unsigned(0)
    for i in range(n_rows if looks_up else len(stored)):
        if looks_up:
            row = i
            value = cell(matrix, feature, signed(samples[i]))
        else:
            # For another node's sample, the index may be out of date.
            row = signed(sorter.row_of_sample[np.uint32(stored[i])]) - first_row
            if not (0 <= row < n_rows and samples[unsigned(row)] == stored[i]):
                continue
            value = stored_cell(matrix, feature, i)
        values[row] = value
        entries[n_entries] = _new_entry(rows, first_row, row, value)
        n_entries += unsigned(value != 0)
    return signed(n_entries)


@inline_subkernel
def _value(sorter: NodeSorter, i: int) -> float:
    return sorter.values[sorter.entries[unsigned(i)] & unsigned(sorter.row_mask)]


@inline_subkernel
def _set_key(sorter: NodeSorter, i: int, key: np.uint64) -> None:
    sorter.entries[unsigned(i)] = with_key(sorter.entries[unsigned(i)], key)


@subkernel
def _partition_below(entries: np.ndarray, start: int, stop: int, key: np.uint64) -> int:
    """Move the entries of lower keys to the front, without branching. Return where they end."""
    end = unsigned(start)
    for i in range(start, stop):
        entry = entries[unsigned(i)]
        entries[unsigned(i)] = entries[end]
        entries[end] = entry
        end += unsigned(key_of(entry) < key)
    return signed(end)


@subkernel
def _quicksort(entries: np.ndarray, start: int, stop: int) -> None:
    """Sort by key. The shorter side goes first, so at most 32 ranges wait."""
    waiting = stack_array(np.int64, 64)
    n_waiting = 0
    while True:
        while stop - start > _MAX_INSERTION_SORT:
            random_32_bits = signed(node_hash(unsigned(start), stop, 0) >> unsigned(32))
            middle = start + ((random_32_bits * (stop - start)) >> 32)
            a, b, c = key_of(entries[start]), key_of(entries[middle]), key_of(entries[stop - 1])
            pivot = max(min(a, b), min(max(a, b), c))  # The median of the three.
            end = _partition_below(entries, start, stop, pivot)
            if end == start:  # The pivot is the lowest key. Gather its run, which is then in place.
                start = _partition_below(entries, start, stop, pivot + unsigned(1))
                continue
            if end - start > stop - end:
                waiting[n_waiting], waiting[n_waiting + 1] = start, end
                start = end
            else:
                waiting[n_waiting], waiting[n_waiting + 1] = end, stop
                stop = end
            n_waiting += 2
        for i in range(start + 1, stop):
            entry = entries[unsigned(i)]
            for j in range(start, i):  # Insertion by min and max has no branch to mispredict.
                other = entries[unsigned(j)]
                entries[unsigned(j)] = min(other, entry)
                entry = max(other, entry)
            entries[unsigned(i)] = entry
        if n_waiting == 0:
            return
        n_waiting -= 2
        start, stop = waiting[n_waiting], waiting[n_waiting + 1]


@cold_subkernel
def _sort_by_value(sorter: NodeSorter, n_entries: int) -> None:
    """Sort by the high half of the bits, and each run of ties by the low half. The keys end up as ranks."""
    entries = sorter.entries
    start, rank = signed(0), unsigned(0)
    _quicksort(entries, start, n_entries)
    while start < n_entries and key_of(entries[start]) != MISSING_KEY:
        key = key_of(entries[start])
        stop = start + 1
        values_differ = False
        while stop < n_entries and key_of(entries[stop]) == key:
            values_differ |= _value(sorter, stop) != _value(sorter, start)
            stop += 1
        if values_differ:
            for i in range(start, stop):
                _set_key(sorter, i, _ordered_bits(_value(sorter, i)) & PAYLOAD_MASK)
            _quicksort(entries, start, stop)
        rank = next_rank(rank, key)
        for i in range(start, stop):
            rank += unsigned(values_differ and i > start and _value(sorter, i) != _value(sorter, i - 1))
            _set_key(sorter, i, rank)
        start = stop


@subkernel
def _sort_around_threshold(sorter: NodeSorter, n_rows: int, uniform: float) -> bool:
    """A random split needs only the extremes at the ends, and each side together. Say if that was enough."""
    values, entries = sorter.values, sorter.entries
    lows, highs = splat(np.inf, 4), splat(-np.inf, 4)
    for i in range(0, n_rows - 3, 4):
        lows = minimum(load(values, i, 4), lows)
        highs = maximum(load(values, i, 4), highs)
    low, high = reduce_min(lows), reduce_max(highs)
    for i in range(n_rows - n_rows % 4, n_rows):
        low = minimum(values[i], low)
        high = maximum(values[i], high)
    threshold = random_threshold(uniform, low, high)
    if low < high and not threshold < high:  # An end is infinite: see `draw_cut`.
        return False
    # The keys become 0 for the lowest value, 1 up to the threshold, 2 above it, and 4 for the highest.
    for i in range(n_rows):
        value = values[i]
        rank = signed(value > low) + signed(value > threshold) + 2 * signed(value == high)
        _set_key(sorter, i, unsigned(rank) if value == value else MISSING_KEY)
    left_stop = _partition_below(entries, signed(0), n_rows, unsigned(2))
    _partition_below(entries, signed(0), left_stop, unsigned(1))
    highest_start = _partition_below(entries, left_stop, n_rows, unsigned(3))
    _partition_below(entries, highest_start, n_rows, MISSING_KEY)
    return True
