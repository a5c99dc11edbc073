"""Send marked rows down any number of branches.

That happens in place, unless some rows miss the cell and go down every branch with a share of their weight
(C4.5). Then the children are built in the free space above their parent.
"""

import numpy as np

from ..._runtime import brief, inline, routine
from .criteria import EPSILON, weight_of
from .state import USED, Grower, row_of

# Rows of scratch.branches. `_TAKERS` lists the branches that get a share of the rows that miss the cell.
_KNOWN, _FIRST_ROW, _FRAME, _CURSOR, _TAKERS, N_BRANCH_ROWS = 0, 1, 2, 3, 4, 5


@brief
def _plan(g: Grower, f: int, n_branches: int) -> int:
    """Number each row within its branch, put the shares in `scratch.keys`, and count the takers."""
    frame, table, shares = g.stack.frames[f], g.scratch.branches, g.scratch.keys
    for branch in range(n_branches + 1):
        table[_KNOWN, branch], shares[branch] = 0, 0.0
    for i in range(frame.start, frame.stop):
        branch = g.rows.moved[np.uint64(i)]
        g.scratch.links[0, np.uint64(i - frame.start)] = table[_KNOWN, branch]
        table[_KNOWN, branch] += 1
        shares[branch] += weight_of(g, np.uint64(i))
    known, n_takers = 0.0, 0
    for branch in range(n_branches):
        known += shares[branch]
    for branch in range(n_branches):
        shares[branch] /= known
        if table[_KNOWN, n_branches] and shares[branch] > EPSILON:
            table[_TAKERS, n_takers] = branch
            n_takers += 1
    return n_takers


@brief
def _deal(
    g: Grower,
    values: np.ndarray,
    spare: np.ndarray,
    start: int,
    n: int,
    n_branches: int,
    n_takers: int,
    scaled: bool,
) -> None:
    table, ordinal = g.scratch.branches, g.scratch.links[0]
    for i in range(n):
        spare[i] = values[np.uint64(start + i)]
    for i in range(n):
        branch = g.rows.moved[np.uint64(start + i)]
        if branch < n_branches:
            values[np.uint64(table[_FIRST_ROW, branch] + ordinal[i])] = spare[i]
        else:
            for j in range(n_takers):
                taker = table[_TAKERS, j]
                share = g.scratch.keys[taker] if scaled else 1.0
                values[table[_FIRST_ROW, taker] + table[_KNOWN, taker] + ordinal[i]] = spare[i] * share


@inline
def _count_entries(g: Grower, start: int, n: int, span: np.void, n_branches: int, n_takers: int) -> int:
    """Put the number of a sorted column's entries that each branch gets in the cursors. Return their sum."""
    table, length = g.scratch.branches, span["stop"] - span["start"]
    for branch in range(n_branches + 1):
        table[_CURSOR, branch] = table[_KNOWN, branch] if length == n else 0
    if length < n:
        for i in range(span["start"], span["stop"]):
            table[_CURSOR, g.rows.moved[np.uint64(start) + row_of(g, g.rows.entries[i])]] += 1
    for j in range(n_takers):
        table[_CURSOR, table[_TAKERS, j]] += table[_CURSOR, n_branches]
    return length + table[_CURSOR, n_branches] * (n_takers - 1)


@routine
def _deal_entries(g: Grower, start: int, first: int, last: int, n_branches: int, n_takers: int) -> None:
    table, entries, spare = g.scratch.branches, g.rows.entries, g.scratch.spare
    for i in range(last - first):
        spare[i] = entries[np.uint64(first + i)]
    for i in range(last - first):
        row = row_of(g, spare[i])
        branch, ordinal, bare = (
            g.rows.moved[np.uint64(start) + row],
            g.scratch.links[0, row],
            spare[i] ^ row,
        )
        if branch < n_branches:
            entries[np.uint64(table[_CURSOR, branch])] = bare | np.uint64(ordinal)
            table[_CURSOR, branch] += 1
        else:
            for j in range(n_takers):
                taker = table[_TAKERS, j]
                entries[table[_CURSOR, taker]] = bare | np.uint64(table[_KNOWN, taker] + ordinal)
                table[_CURSOR, taker] += 1


@brief
def spread(g: Grower, f: int, n_branches: int, used: int) -> bool:
    """Replace frame f by its children, the largest in its place, unless they would not fit in `Rows`.

    `used` is the position of a column that the children have no more use for, or -1.
    """
    frames, spans, rows, table = g.stack.frames, g.stack.spans, g.rows, g.scratch.branches
    frame, n_takers = frames[f], _plan(g, f, n_branches)
    start, n, n_missing = frame.start, frame.stop - frame.start, table[_KNOWN, n_branches]
    row, entry = (frame.row_top if n_missing else start), frame.entry_top
    if n_missing:
        entry_top, row_top = entry, row + n + n_missing * (n_takers - 1)
        for position in range(frame.n_spans):
            if spans[f, position].slot < 0:
                entry_top += _count_entries(g, start, n, spans[f, position], n_branches, n_takers)
        if row_top > len(rows.origin) or entry_top > len(rows.entries):
            return False
        frame.row_top, frame.entry_top = row_top, entry_top

    largest, taker, frame.fresh = 0, 0, 1
    for branch in range(n_branches):
        largest = branch if table[_KNOWN, branch] > table[_KNOWN, largest] else largest
    for branch in range(n_branches):
        takes = taker < n_takers and table[_TAKERS, taker] == branch
        child = f if branch == largest else f + branch + (branch < largest)
        table[_FIRST_ROW, branch], table[_FRAME, branch], frames[child] = row, child, frame
        frames[child].start, frames[child].branch = row, branch
        row, taker = row + table[_KNOWN, branch] + takes * n_missing, taker + takes
        frames[child].stop = row
    _deal(g, rows.origin, g.scratch.spare, start, n, n_branches, n_takers, False)
    _deal(g, rows.slots[0], g.scratch.spare, start, n, n_branches, n_takers, False)
    if g.rules.weight_mask:
        _deal(g, rows.weights, g.scratch.spare_floats, start, n, n_branches, n_takers, True)

    if used >= 0:
        spans[f, used].drawn = USED
    for position in range(frame.n_spans):
        span = spans[f, position]
        first, last, is_sorted = span.start, span.stop, span.slot < 0
        if is_sorted:
            _count_entries(g, start, n, span, n_branches, n_takers)
            entry = entry if n_missing else first
        for branch in range(n_branches):
            spans[table[_FRAME, branch], position] = span
            if is_sorted:
                part = spans[table[_FRAME, branch], position]
                part.start, part.stop = entry, entry + table[_CURSOR, branch]
                table[_CURSOR, branch], entry = entry, part.stop
        if is_sorted:
            _deal_entries(g, start, first, last, n_branches, n_takers)
    return True
