"""Counted columns: one bin for each value, so that the histogram is exact."""

import numpy as np

from ...._runtime import cold_subkernel, inline_subkernel, subkernel, view_subkernel
from ...._runtime.simd.memory import prefetch
from ...._runtime.simd.vector import convert, load, shift_in, splat, store, where
from ..criteria.gain import add, add_row, assign, consider, weight_of
from ..state import COUNT, SUMS, WEIGHT, Grower, signed

CODE_LANES = 16  # Codes are read this many at a time, so `Columns.codes` has spare rows at the end.
NARROW_BINS = 4
_AHEAD = 12
_SLOT, _START, _STOP = range(3)  # Columns of scratch.counted.


@view_subkernel
def bins_of(g: Grower, f: int) -> np.ndarray:
    return g.stack.bins[0 if g.multiway else f]


@inline_subkernel
def _class_slot(g: Grower, i: int) -> np.uint32:
    """Where an unweighted row adds 1 to the statistics. Of two classes, the first stands in for WEIGHT."""
    if g.scalar:
        return np.uint32(WEIGHT + (g.rows.amounts[0, np.uint64(i)] > 0))
    return np.uint32(g.rows.slots[0, np.uint64(i)])


@inline_subkernel
def _next_origin(g: Grower, i: int, stop: int) -> np.uint64:
    """Row i's place in the codes. A node's rows lie scattered there, so a later one is fetched meanwhile."""
    codes, later = g.columns.codes, g.rows.origin[np.uint64(min(i + _AHEAD, stop - 1))]
    prefetch(codes, later * codes.shape[1])
    prefetch(codes, (later + 1) * codes.shape[1] - 1)
    return np.uint64(np.uint32(g.rows.origin[np.uint64(i)]))


@inline_subkernel
def _bin(g: Grower, origin: np.uint64, j: int) -> np.uint64:
    """A row's bin in the j-th column of `scratch.counted`."""
    counted = g.scratch.counted
    return counted[np.uint64(j), _START] + g.columns.codes[origin, counted[np.uint64(j), _SLOT]]


@inline_subkernel
def _count_weighted(g: Grower, f: int, n: int) -> None:
    frame, bins = g.stack.frames[f], bins_of(g, f)
    for i in range(frame.start, frame.stop):
        origin, row = _next_origin(g, i, frame.stop), np.uint64(i)
        if g.several:
            for j in range(n):
                add_row(g, bins[_bin(g, origin, j)], row)
        else:
            sizes = shift_in(1.0, splat(weight_of(g, row), 2))  # COUNT and WEIGHT, added as one.
            slot, amount = np.uint32(SUMS), weight_of(g, row)
            if g.scalar:
                amount = g.rows.amounts[0, row]
            else:
                slot = np.uint32(g.rows.slots[0, row])
            for j in range(n):
                b = _bin(g, origin, j)
                at = signed(b) * bins.shape[1]
                sums = load(bins, at, 2) + sizes
                bins[b, slot] += amount
                store(bins, at, sums)


@inline_subkernel
def _ones_row(g: Grower, k: int, code: int) -> int:
    return (k * (NARROW_BINS - 1) + code - 1) * g.scratch.ones.shape[2]


@subkernel
def _count_classes(g: Grower, f: int, n: int, n_narrow: int, n_codes: int) -> None:
    """Unweighted rows need only their class counted.

    Narrow columns, of at most `n_codes` bins, are counted side by side: scratch.ones[k, code - 1, slot] is
    the number of rows of class k with that code, and the rest have code 0.
    """
    frame, bins, total = g.stack.frames[f], bins_of(g, f), g.stack.totals[f]
    counted, codes, ones = g.scratch.counted, g.columns.codes, g.scratch.ones
    narrow = counted[len(counted) - n_narrow :]  # in descending order of slot
    low, high = (signed(narrow[-1, _SLOT]), signed(narrow[0, _SLOT]) + 1) if n_narrow else (0, 0)
    for k in range(len(ones) if n_narrow else 0):
        for code in range(1, n_codes):
            for at in range(low, high, CODE_LANES):
                store(ones, _ones_row(g, k, code) + at, splat(np.uint32(0), CODE_LANES))
    for i in range(frame.start, frame.stop):
        origin, slot = _next_origin(g, i, frame.stop), _class_slot(g, i)
        for j in range(n):
            bins[_bin(g, origin, j), slot] += 1.0
        for at in range(low, high, CODE_LANES):
            lanes = convert(load(codes, signed(origin) * codes.shape[1] + at, CODE_LANES), np.uint32)
            for code in range(1, n_codes):
                to = _ones_row(g, signed(slot), code) + at
                store(ones, to, load(ones, to, CODE_LANES) + where(lanes == code, np.uint32(1), 0))
    for j in range(n + n_narrow):
        column = counted[j] if j < n else narrow[j - n]
        start, stop = signed(column[_START]), signed(column[_STOP])
        for k in range(WEIGHT if g.scalar else SUMS, len(total)):
            if j >= n:
                rest = total[WEIGHT] - total[SUMS] if k == WEIGHT else total[k]
                for b in range(start + 1, stop):
                    bins[np.uint64(b), k] = ones[k, np.uint64(b - start - 1), column[_SLOT]]
                    rest -= bins[np.uint64(b), k]
                bins[np.uint64(start), k] = rest
            for b in range(start, stop):
                bins[np.uint64(b), COUNT] += bins[np.uint64(b), k]
        for b in range(start, stop):
            bins[np.uint64(b), WEIGHT] = bins[np.uint64(b), COUNT]


@cold_subkernel
def count_bins(g: Grower, f: int, first: int, last: int) -> None:
    """Fill the histograms of spans[first:last] from the node's rows."""
    bins, counted = bins_of(g, f), g.scratch.counted
    classes_only = g.classify and not (g.several or g.rules.weight_mask)
    n = n_narrow = n_codes = 0
    for position in range(first, last):
        span = g.stack.spans[f, position]
        if span.slot >= 0:
            is_narrow = classes_only and span.stop - span.start <= NARROW_BINS
            at = len(counted) - 1 - n_narrow if is_narrow else n
            counted[at, _SLOT], counted[at, _START], counted[at, _STOP] = span.slot, span.start, span.stop
            n, n_narrow = n + 1 - is_narrow, n_narrow + is_narrow
            n_codes = max(n_codes, (span.stop - span.start) * is_narrow)
            for b in range(span.start, span.stop):
                for k in range(bins.shape[1]):
                    bins[np.uint64(b), k] = 0.0
    if g.classify and not g.several and n + n_narrow and classes_only:
        _count_classes(g, f, n, n_narrow, n_codes)
    elif n:
        _count_weighted(g, f, n)


@cold_subkernel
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


@inline_subkernel
def known_bins_stop(g: Grower, f: int, position: int) -> int:
    """The end of a counted column's bins, less that of the missing cells."""
    stop = g.stack.spans[f, position].stop
    return stop - np.isnan(g.columns.bin_value[stop - 1])


@subkernel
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
