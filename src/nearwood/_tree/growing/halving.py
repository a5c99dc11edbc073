"""Send marked rows down two branches, in place and without branching.

The larger child takes its parent's frame and the front of its ranges. The smaller is pushed on top and grown
first, so a stack never holds more than log2(rows) frames.
"""

import numpy as np

from ..._runtime import brief, inline, routine
from ..._runtime.simd import bits, convert, load, store
from ..._runtime.simd_moves import HAS_COMPRESS, compress, count_bits, quad
from .histograms import count_bins, subtract_bins
from .state import ONE, Grower, row_of, signed

_AWAY = np.uint64(31)


@brief
def _sift(values: np.ndarray, moved: np.ndarray, spare: np.ndarray) -> None:
    """Move the smaller child's values behind the others, keeping both in order."""
    stay = away = np.uint64(0)
    for i in range(len(moved)):
        goes = np.uint64(moved[i]) >> _AWAY
        values[stay] = spare[away] = values[i]  # Write both, advance one.
        stay, away = stay + (ONE - goes), away + goes
    for i in range(signed(away)):
        values[stay + np.uint64(i)] = spare[i]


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
    larger = np.uint64(2 * n_right > len(moved))
    away = np.uint64(0)
    for i in range(len(moved)):
        goes = np.uint64(moved[i]) ^ larger
        position = away if goes else np.uint64(i) - away
        moved[i] = goes << _AWAY | (position ^ np.uint64(i)) << ONE
        away += goes
    _sift(rows.origin[start:stop], moved, scratch.spare_ints)
    if g.rules.weight_mask:
        _sift(rows.weights[start:stop], moved, scratch.spare_floats)
    for output in range(len(rows.slots)):
        _sift(rows.slots[output][start:stop], moved, scratch.spare_ints)
    for output in range(len(rows.amounts)):
        _sift(rows.amounts[output][start:stop], moved, scratch.spare_floats)
    g.stack.frames[f + 1] = frame
    smaller = g.stack.frames[f + 1]
    frame.stop = smaller.start = stop - signed(away)
    frame.branch, smaller.branch = larger, ONE - larger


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
            goes, changed = bits(changes > 0x7FFFFFFF), load(entries, done, 4) ^ convert(changes, np.uint64)
            store(entries, done - away, compress(changed, goes ^ 15))
            store(spare, away, compress(changed, goes))
            away, done = away + count_bits(goes), done + 4
    for i in range(done, len(entries)):
        change = np.uint64(_change(entries, moved, i))
        entries[np.uint64(i - away)] = spare[np.uint64(away)] = entries[np.uint64(i)] ^ change
        away += signed(change >> _AWAY)
    stay = len(entries) - away
    if keep_smaller:
        for i in range(away):
            entries[np.uint64(stay + i)] = spare[i]
    return stay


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
