"""Send marked rows down two branches, in place and without branching.

The larger child takes its parent's frame and the front of its ranges. The smaller is pushed on top and grown
first, so a stack never holds more than log2(rows) frames.
"""

from typing import Any

import numpy as np

from ...._runtime import cold_subkernel, inline_subkernel, subkernel
from ...._runtime.simd.memory import prefetch
from ...._runtime.simd.shuffle import HAS_PARTITION, partition, popcount, vec4
from ...._runtime.simd.vector import convert, iota, load, movemask, reinterpret, store, where
from ..splitting.histograms import count_bins, subtract_bins
from ..state import Grower, row_of, signed

_MOST_CACHED = 2**20  # rows of `moved`
_STAYS = 0x7FFFFFFF  # A row that goes to the smaller child has the bit above these set in `moved`.


@inline_subkernel
def _part(
    values: np.ndarray, spare: np.ndarray, four: Any, goes: int, ends: tuple[int, int]
) -> tuple[int, int]:
    """Append to `values` those of four whose bit is clear, and stack the others downwards in `spare`."""
    stay, top = ends
    parted = partition(four, goes)
    store(values, stay, parted)
    store(spare, top - 4, parted)
    return stay + 4 - popcount(goes), top - popcount(goes)


@subkernel
def _put_back(values: np.ndarray, spare: np.ndarray, stay: int) -> None:
    """The values that leave were stacked from the end of `spare` downwards."""
    top = len(spare)
    if HAS_PARTITION:
        while stay + 4 <= len(values):
            store(values, stay, partition(load(spare, top - 4, 4), 15))
            stay, top = stay + 4, top - 4
    for i in range(len(values) - stay):
        values[np.uint64(stay + i)] = spare[np.uint64(top - 1 - i)]


@cold_subkernel
def _sift(values: np.ndarray, moved: np.ndarray, spare: np.ndarray) -> None:
    """Move the smaller child's values behind the others, keeping both in order."""
    stay, top, done = signed(0), len(spare), len(values) & -4 * HAS_PARTITION
    if HAS_PARTITION:
        for i in range(0, done, 4):
            goes = movemask(load(moved, i, 4) > _STAYS)
            stay, top = _part(values, spare, convert(load(values, i, 4), spare), goes, (stay, top))
    for i in range(done, len(values)):
        values[np.uint64(stay)] = spare[np.uint64(top - 1)] = values[np.uint64(i)]  # Write both, advance one.
        goes = signed(moved[np.uint64(i)] > _STAYS)
        stay, top = stay + 1 - goes, top - goes
    _put_back(values, spare, stay)


@inline_subkernel
def _renumber(moved: np.ndarray, larger: int) -> int:
    """Turn each row's branch into the bits to flip in its entries. Return how many take the smaller."""
    away = done = 0
    while done + 8 <= len(moved):
        goes = load(moved, done, 8) ^ larger
        # With a byte for each row, one multiplication counts the earlier ones that go.
        counts = reinterpret(convert(goes, np.uint8), np.uint64) * 0x0101010101010100
        before = convert(reinterpret(counts, np.uint8), np.uint32) + away
        old = convert(iota(8), np.uint32) + done
        store(moved, done, where(goes > 0, before ^ old | _STAYS + 1, old - before ^ old))
        away, done = away + popcount(movemask(goes > 0)), done + 8
    for i in range(done, len(moved)):
        goes_one = signed(moved[np.uint64(i)]) ^ larger
        moved[np.uint64(i)] = goes_one << 31 | (away if goes_one else i - away) ^ i
        away += goes_one
    return away


@subkernel
def halve_rows(g: Grower, f: int) -> None:
    """Replace frame f by its children. `moved` then holds the bits to flip in each row's entries."""
    frame, rows, scratch = g.stack.frames[f], g.rows, g.scratch
    start, stop = frame.start, frame.stop
    moved, n_right = rows.moved[start:stop], 0
    for i in range(len(moved)):
        n_right += moved[i]
    if n_right == 0 or n_right == len(moved):  # Growing would never end.
        raise RuntimeError("A split left one side empty. Was X changed by another thread during fit?")
    larger = signed(2 * n_right > len(moved))
    away = _renumber(moved, larger)
    _sift(rows.origin[start:stop], moved, scratch.spare)
    if g.rules.weight_mask:
        _sift(rows.weights[start:stop], moved, scratch.spare_floats)
    for output in range(len(rows.slots)):
        _sift(rows.slots[output][start:stop], moved, scratch.spare)
    for output in range(len(rows.amounts)):
        _sift(rows.amounts[output][start:stop], moved, scratch.spare_floats)
    g.stack.frames[f + 1] = frame
    smaller = g.stack.frames[f + 1]
    frame.stop = smaller.start = stop - away
    frame.branch, smaller.branch = larger, 1 - larger


@inline_subkernel
def _change(g: Grower, entries: np.ndarray, moved: np.ndarray, i: int) -> np.uint32:
    return moved[row_of(g, entries[np.uint64(i)])]


@inline_subkernel
def _four_changed(g: Grower, entries: np.ndarray, moved: np.ndarray, i: int) -> tuple[Any, int]:
    """Four entries with their new rows, and a bit for each that leaves."""
    changes = vec4(
        _change(g, entries, moved, i), _change(g, entries, moved, i + 1),
        _change(g, entries, moved, i + 2), _change(g, entries, moved, i + 3),
    )  # fmt: skip
    return load(entries, i, 4) ^ convert(changes, np.uint64), movemask(changes > _STAYS)


@inline_subkernel
def _sift_entries(g: Grower, entries: np.ndarray, moved: np.ndarray) -> int:
    """As `_sift`, renumbering the rows on the way, but not putting any back. Return how many stay."""
    spare = g.scratch.spare
    ends, done = (signed(0), len(spare)), signed(0)
    if HAS_PARTITION:
        # Loads wait for the addresses of earlier stores, so sixteen are read before any is written.
        while done + 16 <= len(entries):
            if len(moved) > _MOST_CACHED and done + 64 <= len(entries):
                for i in range(done + 48, done + 64):
                    prefetch(moved, signed(row_of(g, entries[np.uint64(i)])))
            a, b = _four_changed(g, entries, moved, done), _four_changed(g, entries, moved, done + 4)
            c, d = _four_changed(g, entries, moved, done + 8), _four_changed(g, entries, moved, done + 12)
            ends = _part(entries, spare, b[0], b[1], _part(entries, spare, a[0], a[1], ends))
            ends = _part(entries, spare, d[0], d[1], _part(entries, spare, c[0], c[1], ends))
            done += 16
        while done + 4 <= len(entries):
            a = _four_changed(g, entries, moved, done)
            ends, done = _part(entries, spare, a[0], a[1], ends), done + 4
    stay, top = ends
    for i in range(done, len(entries)):
        change = np.uint64(_change(g, entries, moved, i))
        entries[np.uint64(stay)] = spare[np.uint64(top - 1)] = entries[np.uint64(i)] ^ change
        stay, top = stay + 1 - signed(change > _STAYS), top - signed(change > _STAYS)
    return stay


@subkernel
def halve_columns(g: Grower, f: int, first: int, last: int) -> None:
    """Share out spans[first:last] between the children that `halve_rows` left at f and f + 1."""
    larger, smaller, spans = g.stack.frames[f], g.stack.frames[f + 1], g.stack.spans
    moved = g.rows.moved[larger.start : smaller.stop]
    for position in range(first, last):
        span = spans[f, position]
        spans[f + 1, position] = span
        if span.slot < 0:
            entries = g.rows.entries[span.start : span.stop]
            n_stay = _sift_entries(g, entries, moved)
            if smaller.open or g.absolute:
                _put_back(entries, g.scratch.spare, n_stay)
            span.stop = spans[f + 1, position].start = span.start + n_stay
    if not g.multiway and g.stack.bins.shape[1] and not larger.fresh:
        count_bins(g, f + 1, first, last)
        subtract_bins(g, f, first, last)
