"""Send marked rows down two branches, in place and without branching.

The larger child takes its parent's frame and the front of its ranges. The smaller is pushed on top and grown
first, so a stack never holds more than log2(rows) frames.
"""

from typing import Any

import numpy as np

from ..._runtime import brief, inline, routine
from ..._runtime.simd import bits, convert, lane_numbers, load, reinterpret, store, where
from ..._runtime.simd_moves import HAS_COMPRESS, compress, count_bits, quad
from .histograms import count_bins, subtract_bins
from .state import Grower, row_of, signed

_STAYS = 0x7FFFFFFF  # A row that goes to the smaller child has the bit above these set in `moved`.


@inline
def _part(values: np.ndarray, spare: np.ndarray, four: Any, goes: int, done: int, away: int) -> int:
    """Append four values to those that stay or, where their bit is set, to `spare`. Return its length."""
    store(values, done - away, compress(four, goes ^ 15))
    store(spare, away, compress(four, goes))
    return away + count_bits(goes)


@brief
def _sift(values: np.ndarray, moved: np.ndarray, spare: np.ndarray) -> None:
    """Move the smaller child's values behind the others, keeping both in order."""
    away = done = 0
    if HAS_COMPRESS:
        while done + 4 <= len(moved):
            goes, four = bits(load(moved, done, 4) > _STAYS), convert(load(values, done, 4), spare)
            away, done = _part(values, spare, four, goes, done, away), done + 4
    for i in range(done, len(moved)):
        values[np.uint64(i - away)] = spare[np.uint64(away)] = values[
            np.uint64(i)
        ]  # Write both, advance one.
        away += signed(moved[np.uint64(i)] > _STAYS)
    _put_back(values, spare, away)


@routine
def _put_back(values: np.ndarray, spare: np.ndarray, away: int) -> None:
    stay = len(values) - away
    for i in range(0, away - 3, 4):
        store(values, stay + i, load(spare, i, 4))
    for i in range(away & -4, away):
        values[np.uint64(stay + i)] = spare[np.uint64(i)]


@inline
def _renumber(moved: np.ndarray, larger: int) -> int:
    """Turn each row's branch into the bits to flip in its entries. Return how many take the smaller."""
    away = done = 0
    while done + 8 <= len(moved):
        goes = load(moved, done, 8) ^ larger
        # With a byte for each row, one multiplication counts the earlier ones that go.
        counts = reinterpret(convert(goes, np.uint8), np.uint64) * 0x0101010101010100
        before = convert(reinterpret(counts, np.uint8), np.uint32) + away
        old = convert(lane_numbers(8), np.uint32) + done
        store(moved, done, where(goes > 0, (before ^ old) * 2 | _STAYS + 1, (old - before ^ old) * 2))
        away, done = away + count_bits(bits(goes > 0)), done + 8
    for i in range(done, len(moved)):
        goes_one = signed(moved[np.uint64(i)]) ^ larger
        moved[np.uint64(i)] = goes_one << 31 | ((away if goes_one else i - away) ^ i) << 1
        away += goes_one
    return away


@routine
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


@inline
def _change(entries: np.ndarray, moved: np.ndarray, i: int) -> np.uint32:
    return moved[row_of(entries[np.uint64(i)])]


@inline
def _sift_entries(entries: np.ndarray, moved: np.ndarray, spare: np.ndarray, keep_smaller: bool) -> int:
    """As `_sift`, renumbering the rows on the way. Return how many stay."""
    away = done = 0
    if HAS_COMPRESS:
        while done + 4 <= len(entries):
            changes = quad(
                _change(entries, moved, done), _change(entries, moved, done + 1),
                _change(entries, moved, done + 2), _change(entries, moved, done + 3),
            )  # fmt: skip
            goes, changed = bits(changes > _STAYS), load(entries, done, 4) ^ convert(changes, np.uint64)
            away, done = _part(entries, spare, changed, goes, done, away), done + 4
    for i in range(done, len(entries)):
        change = np.uint64(_change(entries, moved, i))
        entries[np.uint64(i - away)] = spare[np.uint64(away)] = entries[np.uint64(i)] ^ change
        away += signed(change > _STAYS)
    if keep_smaller:
        _put_back(entries, spare, away)
    return len(entries) - away


@routine
def halve_columns(g: Grower, f: int, first: int, last: int) -> None:
    """Share out spans[first:last] between the children that `halve_rows` left at f and f + 1."""
    larger, smaller, spans = g.stack.frames[f], g.stack.frames[f + 1], g.stack.spans
    if not (larger.open or smaller.open or g.absolute):
        return
    moved = g.rows.moved[larger.start : smaller.stop]
    for position in range(first, last):
        span = spans[f, position]
        spans[f + 1, position] = span
        if span.slot < 0:
            entries = g.rows.entries[span.start : span.stop]
            n_stay = _sift_entries(entries, moved, g.scratch.spare, smaller.open > 0 or g.absolute)
            span.stop = spans[f + 1, position].start = span.start + n_stay
    if g.stack.bins.shape[1] and not larger.fresh:
        count_bins(g, f + 1, first, last)
        subtract_bins(g, f, first, last)
