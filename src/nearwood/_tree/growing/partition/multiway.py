"""Send marked rows down any number of branches.

That happens in place, unless some rows miss the cell and go down every branch with a share of their weight
(C4.5). Then the children are built in the free space above their parent.
"""

import numpy as np

from ...._runtime import cold_subkernel, inline_subkernel, subkernel
from ..criteria.gain import EPSILON, weight_of
from ..state import USED, Grower, row_of

# Rows of Stack.branches. `_TAKERS` lists the branches that get a share of the rows that miss the cell.
PLAN, _KNOWN, _FIRST_ROW, _FRAME, _TAKERS, N_BRANCH_ROWS = range(6)
# Places in its PLAN row: where the parent's rows start, and how many there are of each thing.
_START, _N_ROWS, N_BRANCHES, _N_TAKERS, PLAN_LENGTH = range(5)


@cold_subkernel
def _plan(g: Grower, f: int, n_branches: int) -> None:
    """Number each row within its branch, put the shares in `scratch.keys`, and list the takers."""
    frame, table, shares = g.stack.frames[f], g.stack.branches, g.scratch.keys
    for branch in range(n_branches + 1):
        table[_KNOWN, branch], shares[branch] = 0, 0.0
    for i in range(frame.start, frame.stop):
        branch = g.rows.moved[np.uint64(i)]
        g.rows.ordinal[np.uint64(i)] = table[_KNOWN, branch]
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
    table[PLAN, _START], table[PLAN, _N_ROWS] = frame.start, frame.stop - frame.start
    table[PLAN, N_BRANCHES], table[PLAN, _N_TAKERS] = n_branches, n_takers


@cold_subkernel
def _deal(g: Grower, values: np.ndarray, spare: np.ndarray, scaled: bool) -> None:
    """Send one array of `Rows` down. `scratch.links` holds the new place of each row that has one."""
    table, places = g.stack.branches, g.scratch.links[0]
    start, n = table[PLAN, _START], table[PLAN, _N_ROWS]
    if table[_KNOWN, table[PLAN, N_BRANCHES]]:  # Rows miss the cell. They come last in each child.
        for i in range(start, start + n):
            if g.rows.moved[np.uint64(i)] == table[PLAN, N_BRANCHES]:
                for j in range(table[PLAN, _N_TAKERS]):
                    taker = table[_TAKERS, j]
                    place = table[_FIRST_ROW, taker] + table[_KNOWN, taker] + g.rows.ordinal[i]
                    values[place] = values[i] * (g.scratch.keys[taker] if scaled else 1.0)
            else:
                values[places[np.uint64(i - start)]] = values[np.uint64(i)]
    else:
        for i in range(n):
            spare[places[i] - np.uint32(start)] = values[np.uint64(start + i)]
        for i in range(n):
            values[np.uint64(start + i)] = spare[i]


@subkernel
def _count_entries(g: Grower, start: int, stop: int) -> int:
    """Put in `scratch.edges` how many of entries[start:stop] each branch gets. Return their sum."""
    table, counts = g.stack.branches, g.scratch.edges
    n_branches = table[PLAN, N_BRANCHES]
    n_takers = table[PLAN, _N_TAKERS]
    has_zeros = stop - start < table[PLAN, _N_ROWS]
    for branch in range(n_branches + 1):
        counts[branch] = 0 if has_zeros else table[_KNOWN, branch]
    for i in range(start, stop if has_zeros else start):
        counts[g.rows.moved[np.uint64(table[PLAN, _START]) + row_of(g, g.rows.entries[np.uint64(i)])]] += 1
    for j in range(n_takers):
        counts[table[_TAKERS, j]] += counts[n_branches]
    return stop - start + counts[n_branches] * (n_takers - 1)


@inline_subkernel
def _deal_entries(g: Grower, start: int, stop: int) -> None:
    """`scratch.edges` says where each branch's entries begin."""
    table, entries, spare, cursors = g.stack.branches, g.rows.entries, g.scratch.spare, g.scratch.edges
    base, n_branches, branches = np.uint64(table[PLAN, _START]), table[PLAN, N_BRANCHES], g.scratch.links[0]
    for i in range(stop - start):  # Apart from the writing, whose addresses would hold these reads up.
        entry = entries[np.uint64(start + i)]
        row = row_of(g, entry)
        spare[i], branches[i] = entry ^ row | np.uint64(g.rows.ordinal[base + row]), g.rows.moved[base + row]
    for i in range(stop - start):
        branch = branches[i]
        if branch < n_branches:
            at = cursors[branch]
            cursors[branch], entries[np.uint64(at)] = at + 1, spare[i]
        else:
            for j in range(table[PLAN, _N_TAKERS]):
                taker = table[_TAKERS, j]
                entries[cursors[taker]] = spare[i] + np.uint64(table[_KNOWN, taker])
                cursors[taker] += 1


@cold_subkernel
def spread_rows(g: Grower, f: int, n_branches: int, used: int) -> bool:
    """Replace frame f by its children, the largest in its place, unless they would not fit in `Rows`.

    `used` is the position of a column that the children have no more use for, or -1. Each sorted column's
    offer is left with the place where its children's entries begin.
    """
    frames, spans, rows, table = g.stack.frames, g.stack.spans, g.rows, g.stack.branches
    _plan(g, f, n_branches)
    frame, n_takers, n_missing = frames[f], table[PLAN, _N_TAKERS], table[_KNOWN, n_branches]
    start, n, entry_top = frame.start, frame.stop - frame.start, frame.entry_top
    for position in range(frame.n_spans):
        span = spans[f, position]
        g.stack.offers[position].place = entry_top if n_missing else span.start
        if n_missing and span.slot < 0:
            entry_top += _count_entries(g, span.start, span.stop)
    row = frame.row_top if n_missing else start
    if n_missing:
        row_top = row + n + n_missing * (n_takers - 1)
        if row_top > len(rows.origin) or entry_top > len(rows.entries):
            return False
        frame.row_top, frame.entry_top = row_top, entry_top

    largest, taker = 0, 0
    for branch in range(n_branches):
        largest = branch if table[_KNOWN, branch] > table[_KNOWN, largest] else largest
    for branch in range(n_branches):
        takes = taker < n_takers and table[_TAKERS, taker] == branch
        child = f if branch == largest else f + branch + (branch < largest)
        table[_FIRST_ROW, branch], table[_FRAME, branch], frames[child] = row, child, frame
        frames[child].start, frames[child].branch = row, branch
        row, taker = row + table[_KNOWN, branch] + takes * n_missing, taker + takes
        frames[child].stop = row
    for i in range(start, start + n):
        at = np.uint64(i)
        g.scratch.links[0, np.uint64(i - start)] = table[_FIRST_ROW, rows.moved[at]] + rows.ordinal[at]
    _deal(g, rows.origin, g.scratch.spare, False)
    _deal(g, rows.slots[0], g.scratch.spare, False)
    if g.rules.weight_mask:
        _deal(g, rows.weights, g.scratch.spare_floats, True)
    if used >= 0:
        spans[f, used].drawn = USED
    return True


@subkernel
def spread_columns(g: Grower, f: int, first: int, last: int) -> None:
    """Share out spans[first:last] among the children that `spread_rows` left from f on."""
    spans, table, cursors = g.stack.spans, g.stack.branches, g.scratch.edges
    n_branches = table[PLAN, N_BRANCHES]
    for position in range(first, last):
        span, entry = spans[f, position], g.stack.offers[position].place
        start, stop, is_sorted = span.start, span.stop, span.slot < 0
        if is_sorted:
            _count_entries(g, start, stop)
        for branch in range(n_branches):
            spans[table[_FRAME, branch], position] = span
            if is_sorted:
                part = spans[table[_FRAME, branch], position]
                part.start, part.stop = entry, entry + cursors[branch]
                cursors[branch], entry = entry, part.stop
        if is_sorted:
            _deal_entries(g, start, stop)
