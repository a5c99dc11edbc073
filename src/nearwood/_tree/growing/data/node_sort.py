"""Columns fetched and sorted at the node, for trees that search only a few of many there.

Keeping every column in order would cost more than that. `Rows.entries` is then the thread's own, and holds
one column at a time. The tree is the same either way.
"""

import numpy as np

from ...._runtime import cold_subkernel, inline_subkernel, subkernel
from ...._runtime.simd.vector import load, maximum, minimum, reduce_max, reduce_min, splat, stack_array
from ..splitting.random_split import draw_threshold
from ..state import (
    FEWER_ROW_BITS,
    HALF,
    LOW_HALF,
    MISSING_KEY,
    MOST_ROWS,
    ONE,
    ROW_BITS,
    SUMS,
    ZERO_KEY,
    Grower,
    key_of,
    luck,
    row_of,
    signed,
)
from .cells import cell, read_rows, stored_cell

_SIGN = np.uint64(1 << 63)
_SHORT_RUN = 12


@inline_subkernel
def _ordered_bits(value: float) -> np.uint64:
    """A float's bits, rearranged to order as the floats do."""
    raw = np.float64(value).view(np.uint64)
    return raw ^ (np.uint64(signed(raw) >> 63) | _SIGN)


@inline_subkernel
def _entry(g: Grower, start: int, row: int, value: float) -> np.uint64:
    """For a row of the node that begins at `start`. Its key is the high half of the value's bits."""
    at, tag = np.uint64(start + row), row
    if g.classify and g.scalar:
        tag |= signed(g.rows.amounts[0, at] > 0) << ROW_BITS
    elif g.rules.row_mask != MOST_ROWS:
        tag |= signed(g.rows.slots[0, at] - SUMS) << FEWER_ROW_BITS
    return (_ordered_bits(value) >> HALF if value == value else MISSING_KEY) << HALF | np.uint64(tag)


@subkernel
def _gather(g: Grower, f: int, column: int) -> int:
    """Fill the entries in no particular order, and `scratch.spare_floats` by row. Return how many."""
    source, entries, values = g.columns.source, g.rows.entries, g.scratch.spare_floats
    start, n_rows, n = g.stack.frames[f].start, g.stack.frames[f].stop - g.stack.frames[f].start, np.uint64(0)
    origins = g.rows.origin[start : start + n_rows]
    if len(source.indptr) == 0:
        read_rows(source, column, origins, values)
        for row in range(n_rows):
            entries[row] = _entry(g, start, row, values[row])
        return n_rows
    stored = source.indices[source.indptr[column] : source.indptr[column + 1]]
    by_search = len(stored) > 16 * n_rows
    for i in range(n_rows if by_search else len(stored)):
        row = i if by_search else signed(g.rows.ordinal[np.uint32(stored[i])]) - start
        # The ordinal is out of date, unless the row is here.
        if by_search or (0 <= row < n_rows and origins[np.uint64(row)] == stored[i]):
            value = (
                cell(source, column, signed(origins[row])) if by_search else stored_cell(source, column, i)
            )
            values[row], entries[n] = value, _entry(g, start, row, value)
            n += np.uint64(value != 0)
    return signed(n)


@inline_subkernel
def _value(g: Grower, i: int) -> float:
    return g.scratch.spare_floats[row_of(g, g.rows.entries[np.uint64(i)])]


@cold_subkernel
def varies(g: Grower, f: int, column: int) -> bool:
    """Whether the column could split the node."""
    frame, source = g.stack.frames[f], g.columns.source
    ends = signed(g.rows.origin[frame.start]), signed(g.rows.origin[frame.stop - 1])
    if abs(cell(source, column, ends[0]) - cell(source, column, ends[1])) > 0:
        return True
    n = _gather(g, f, column)
    for i in range(1, n):
        if _value(g, i) != _value(g, 0) and not (np.isnan(_value(g, i)) and np.isnan(_value(g, 0))):
            return True
    return 0 < n < frame.stop - frame.start


@subkernel
def _bring_forward(entries: np.ndarray, start: int, stop: int, key: np.uint64) -> int:
    """Move the entries of lower keys to the front, without branching. Return where they end."""
    end = np.uint64(start)
    for i in range(start, stop):
        entry = entries[np.uint64(i)]
        entries[np.uint64(i)], entries[end] = entries[end], entry
        end += np.uint64(key_of(entry) < key)
    return signed(end)


@subkernel
def _sort(entries: np.ndarray, start: int, stop: int) -> None:
    """Quicksort by key. The shorter side goes first, so 64 places hold all that wait."""
    waiting, n_waiting = stack_array(np.int64, 64), 0
    while True:
        while stop - start > _SHORT_RUN:
            middle = start + signed(luck(np.uint64(start), stop, 0) >> HALF) * (stop - start) // 2**32
            a, b, c = key_of(entries[start]), key_of(entries[middle]), key_of(entries[stop - 1])
            pivot = max(min(a, b), min(max(a, b), c))
            end = _bring_forward(entries, start, stop, pivot)
            if end == start:  # It is the lowest key, and its run is then in place.
                start = _bring_forward(entries, start, stop, pivot + ONE)
                continue
            if end - start > stop - end:
                waiting[n_waiting], waiting[n_waiting + 1], start = start, end, end
            else:
                waiting[n_waiting], waiting[n_waiting + 1], stop = end, stop, end
            n_waiting += 2
        for i in range(start + 1, stop):
            entry = entries[np.uint64(i)]
            for j in range(start, i):  # It sinks to its place with no branch to mispredict.
                other = entries[np.uint64(j)]
                entries[np.uint64(j)], entry = min(other, entry), max(other, entry)
            entries[np.uint64(i)] = entry
        if n_waiting == 0:
            return
        n_waiting -= 2
        start, stop = waiting[n_waiting], waiting[n_waiting + 1]


@inline_subkernel
def _set_key(g: Grower, i: int, key: np.uint64) -> None:
    g.rows.entries[np.uint64(i)] = key << HALF | g.rows.entries[np.uint64(i)] & LOW_HALF


@cold_subkernel
def _sort_by_value(g: Grower, n: int) -> None:
    """Sort by the high half of the bits, and its ties by the low half. The keys end up as ranks."""
    entries, start, rank = g.rows.entries, signed(0), np.uint64(0)
    _sort(entries, start, n)
    while start < n and key_of(entries[start]) != MISSING_KEY:
        key, stop, differ = key_of(entries[start]), start + 1, False
        while stop < n and key_of(entries[stop]) == key:
            differ, stop = differ | (_value(g, stop) != _value(g, start)), stop + 1
        if differ:
            for i in range(start, stop):
                _set_key(g, i, _ordered_bits(_value(g, i)) & LOW_HALF)
            _sort(entries, start, stop)
        rank = max(rank + ONE, key & ZERO_KEY)  # Positive values stay above ZERO_KEY.
        for i in range(start, stop):
            rank += np.uint64(differ and i > start and _value(g, i) != _value(g, i - 1))
            _set_key(g, i, rank)
        start = stop


@subkernel
def _sort_around_threshold(g: Grower, f: int, column: int, n: int) -> bool:
    """A random split needs only the extremes at the ends, and each side together. Say if that was enough."""
    values, start, lows, highs = g.scratch.spare_floats, signed(0), splat(np.inf, 4), splat(-np.inf, 4)
    for i in range(0, n - 3, 4):
        lows, highs = minimum(load(values, i, 4), lows), maximum(load(values, i, 4), highs)
    low, high = reduce_min(lows), reduce_max(highs)
    for i in range(n & -4, n):
        low, high = minimum(values[i], low), maximum(values[i], high)
    threshold = draw_threshold(g, f, column, low, high)
    if low < high and not threshold < high:  # An end is infinite: see `draw_cut`.
        return False
    for i in range(n):
        rank = signed(values[i] > low) + signed(values[i] > threshold) + 2 * signed(values[i] == high)
        _set_key(g, i, np.uint64(rank) if values[i] == values[i] else MISSING_KEY)
    middle = _bring_forward(g.rows.entries, start, n, np.uint64(2))
    _bring_forward(g.rows.entries, start, middle, ONE)
    _bring_forward(g.rows.entries, _bring_forward(g.rows.entries, middle, n, np.uint64(3)), n, MISSING_KEY)
    return True


@cold_subkernel
def fetch(g: Grower, f: int, position: int) -> None:
    """Make this span a sorted column like any other, until the thread fetches the next."""
    span = g.stack.spans[f, position]
    span.start, span.stop = 0, _gather(g, f, signed(span.column))
    roughly = g.rules.random and len(g.columns.source.indptr) == 0
    if not (roughly and _sort_around_threshold(g, f, signed(span.column), span.stop)):
        _sort_by_value(g, span.stop)
