"""Counted columns: one bin for each value, so that the histogram is exact."""

import numpy as np

from ..._runtime import inline, routine, view
from .criteria import add, add_row, assign, consider
from .state import COUNT, SUMS, WEIGHT, Grower


@view
def bins_of(g: Grower, f: int) -> np.ndarray:
    return g.stack.bins[0 if g.multiway else f]


@routine
def count_bins(g: Grower, f: int, first: int, last: int) -> None:
    """Fill the histograms of spans[first:last] from the node's rows."""
    frame, bins, counted, codes, n = g.stack.frames[f], bins_of(g, f), g.scratch.counted, g.columns.codes, 0
    for position in range(first, last):
        span = g.stack.spans[f, position]
        if span.slot >= 0:
            counted[n, 0], counted[n, 1], counted[n, 2] = span.slot, span.start, span.stop
            n += 1
            for b in range(span.start, span.stop):
                for k in range(bins.shape[1]):
                    bins[np.uint64(b), k] = 0.0
    if n == 0:
        return
    if not (g.scalar or g.several or g.rules.weight_mask):  # Count the class alone, and add up afterwards.
        for i in range(frame.start, frame.stop):
            origin, slot = np.uint32(g.rows.origin[np.uint64(i)]), np.uint32(g.rows.slots[0, np.uint64(i)])
            for j in range(n):
                bins[counted[j, 1] + codes[origin, counted[j, 0]], slot] += 1.0
        for j in range(n):
            for b in range(np.int64(counted[j, 1]), np.int64(counted[j, 2])):
                size = 0.0
                for k in range(SUMS, bins.shape[1]):
                    size += bins[np.uint64(b), k]
                bins[np.uint64(b), COUNT] = bins[np.uint64(b), WEIGHT] = size
        return
    for i in range(frame.start, frame.stop):
        origin = np.uint32(g.rows.origin[np.uint64(i)])
        for j in range(n):
            add_row(g, bins[counted[j, 1] + codes[origin, counted[j, 0]]], np.uint64(i))


@routine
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
