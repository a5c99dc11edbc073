"""Counted columns: one bin for each value, so that the histogram is exact."""

import numpy as np

from ..._runtime import brief, inline, routine, view
from ..._runtime.prefetch import prefetch
from ..._runtime.simd import convert, load, splat, store
from .criteria import add, add_row, assign, consider
from .state import COUNT, SUMS, WEIGHT, Grower, signed

CODE_LANES = 16  # Codes are read this many at a time, so `Columns.codes` has spare rows at the end.
_AHEAD = 12
_SLOT, _START, _STOP = range(3)  # Columns of scratch.counted.


@view
def bins_of(g: Grower, f: int) -> np.ndarray:
    return g.stack.bins[0 if g.multiway else f]


@inline
def _class_slot(g: Grower, i: int) -> np.uint32:
    """Where an unweighted row adds 1 to the statistics. Of two classes, the first stands in for WEIGHT."""
    if g.scalar:
        return np.uint32(WEIGHT + (g.rows.amounts[0, np.uint64(i)] > 0))
    return np.uint32(g.rows.slots[0, np.uint64(i)])


@inline
def _next_origin(g: Grower, i: int, stop: int) -> np.uint64:
    """Row i's place in the codes. A node's rows lie scattered there, so a later one is fetched meanwhile."""
    codes, later = g.columns.codes, g.rows.origin[np.uint64(min(i + _AHEAD, stop - 1))]
    prefetch(codes, later * codes.shape[1])
    prefetch(codes, (later + 1) * codes.shape[1] - 1)
    return np.uint64(np.uint32(g.rows.origin[np.uint64(i)]))


@routine
def _count_classes(g: Grower, f: int, n: int, n_binary: int) -> None:
    """Unweighted rows need only their class counted, and the codes of two-valued columns only added up."""
    frame, bins, counted, codes, ones = (
        g.stack.frames[f],
        bins_of(g, f),
        g.scratch.counted,
        g.columns.codes,
        g.scratch.ones,
    )
    binary = counted[len(counted) - n_binary :]  # in descending order of slot
    low, high = (signed(binary[-1, _SLOT]), signed(binary[0, _SLOT]) + 1) if n_binary else (0, 0)
    for k in range(len(ones) if n_binary else 0):
        for at in range(low, high, CODE_LANES):
            store(ones, k * ones.shape[1] + at, splat(np.uint32(0), CODE_LANES))
    for i in range(frame.start, frame.stop):
        origin, slot = _next_origin(g, i, frame.stop), _class_slot(g, i)
        for j in range(n):
            bins[counted[j, _START] + codes[origin, counted[j, _SLOT]], slot] += 1.0
        for at in range(low, high, CODE_LANES):
            to, row = signed(slot) * ones.shape[1] + at, signed(origin) * codes.shape[1] + at
            store(ones, to, load(ones, to, CODE_LANES) + convert(load(codes, row, CODE_LANES), np.uint32))
    total = g.stack.totals[f]
    for j in range(n + n_binary):
        column = counted[j] if j < n else binary[j - n]
        for b in range(signed(column[_START]), signed(column[_STOP])):
            counts, size = bins[np.uint64(b)], 0.0
            for k in range(WEIGHT if g.scalar else SUMS, len(counts)):
                if j >= n:
                    of_class = total[WEIGHT] - total[SUMS] if k == WEIGHT else total[k]
                    counts[k] = (
                        ones[k, column[_SLOT]] if b > column[_START] else of_class - ones[k, column[_SLOT]]
                    )
                size += counts[k]
            counts[COUNT] = counts[WEIGHT] = size


@brief
def count_bins(g: Grower, f: int, first: int, last: int) -> None:
    """Fill the histograms of spans[first:last] from the node's rows."""
    frame, bins, counted = g.stack.frames[f], bins_of(g, f), g.scratch.counted
    classes_only = g.classify and not (g.several or g.rules.weight_mask)
    n = n_binary = 0
    for position in range(first, last):
        span = g.stack.spans[f, position]
        if span.slot >= 0:
            is_binary = classes_only and span.stop - span.start == 2
            at = len(counted) - 1 - n_binary if is_binary else n
            counted[at, _SLOT], counted[at, _START], counted[at, _STOP] = span.slot, span.start, span.stop
            n, n_binary = n + 1 - is_binary, n_binary + is_binary
            for b in range(span.start, span.stop):
                for k in range(bins.shape[1]):
                    bins[np.uint64(b), k] = 0.0
    if g.classify and not g.several and n + n_binary and classes_only:
        _count_classes(g, f, n, n_binary)
    elif n:
        for i in range(frame.start, frame.stop):
            codes = g.columns.codes[_next_origin(g, i, frame.stop)]
            for j in range(n):
                add_row(g, bins[counted[j, _START] + codes[counted[j, _SLOT]]], np.uint64(i))


@brief
def subtract_bins(g: Grower, f: int, first: int, last: int) -> None:
    """Turn the parent's histograms, left at `f`, into those of the sibling of `f + 1`."""
    bins, sibling = bins_of(g, f), bins_of(g, f + 1)
    for position in range(first, last):
        span = g.stack.spans[f, position]
        if span.slot >= 0:
            for b in range(span.start, span.stop):
                if sibling[np.uint64(b), COUNT]:
                    for k in range(bins.shape[1]):
                        bins[np.uint64(b), k] -= sibling[np.uint64(b), k]


@inline
def known_bins_stop(g: Grower, f: int, position: int) -> int:
    """The end of a counted column's bins, less that of the missing cells."""
    stop = g.stack.spans[f, position].stop
    return stop - np.isnan(g.columns.bin_value[stop - 1])


@routine
def search_counted(g: Grower, f: int, position: int, n_sides: int) -> None:
    """Try the same cuts as `search_sorted` would."""
    span, bins, left = g.stack.spans[f, position], bins_of(g, f), g.scratch.left
    known = known_bins_stop(g, f, position)
    for side in range(n_sides if known < span.stop and bins[known, COUNT] else 1):
        assign(g, left, bins[span.stop - 1], float(side))
        for b in range(span.start, min(known, span.stop - 1)):
            if bins[np.uint64(b), COUNT]:
                add(g, left, bins[np.uint64(b)], 1.0)
                if left[COUNT] >= g.scratch.total[COUNT]:
                    break
                consider(g, 2 * (b + 1) + side)
