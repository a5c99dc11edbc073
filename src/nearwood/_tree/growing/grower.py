"""The grower's one kernel: take the top node off a stack, and put back its children."""

import numpy as np

from ..._runtime import cold_subkernel, kernel
from ..nodes import ALL_BRANCHES, LEAF
from .criteria.gain import gain_scale
from .data.node_sort import fetch
from .node_stats import summarise
from .partition.apply_split import UNDECIDED, mark_nominal, mark_ordered
from .partition.binary import halve_columns, halve_rows
from .partition.multiway import N_BRANCHES, PLAN, spread_columns, spread_rows
from .splitting.best_split import pick, search, settle
from .splitting.histograms import count_bins
from .state import ORDERED, WEIGHT, Grower, luck, signed

# A node's steps. Threads can share those that take a range of columns: COUNT_BINS, SEARCH and DEAL.
START, COUNT_BINS, SETTLE, SEARCH, DECIDE, DEAL = (1 << bit for bit in range(6))
GROW = COUNT_BINS | SETTLE | SEARCH | DECIDE | DEAL
# Why the kernel returned.
DONE, NEEDS_LEDGER, NEEDS_STACK, NEEDS_ROOM = range(4)


@cold_subkernel
def _adopt(g: Grower, f: int, position: int, record: np.void) -> None:
    """Complete the frames of the children of the node just recorded, which are still copies of its own."""
    frames, totals, best = g.stack.frames, g.stack.totals, g.stack.offers[position]
    trend = g.rules.monotonic[record["feature"]] if len(g.rules.monotonic) else 0
    last = heaviest = f + record["n_children"] - 1
    for child in range(last, f - 1, -1):
        frame = frames[child]
        frame.depth, frame.parent = frame.depth + 1, g.ledger.first_id + g.ledger.used[0]
        frame.path = luck(frame.path, frame.branch, 0)
        if trend and (trend > 0) == (frame.branch == 0):
            frame.upper = frame.centre + frame.step * best.middle
        elif trend:
            frame.lower = frame.centre + frame.step * best.middle
        summarise(g, child, last)
        lead = totals[child, WEIGHT] * frame.unit - totals[heaviest, WEIGHT] * frames[heaviest].unit
        # On a tie CART goes right, as scikit-learn does, and ID3 takes the first branch.
        if lead > 0 or (lead == 0 and (frame.branch > frames[heaviest].branch) != g.multiway):
            heaviest = child
    any_open = 0
    for child in range(f, last + 1):
        any_open |= frames[child].open
    if not (any_open or g.absolute):  # No columns are handed down to leaves, so they must not list any.
        for child in range(f, last + 1):
            frames[child].n_spans = 0
    frames[f].fresh = frames[f + 1].fresh = frames[f].fresh | frames[f + 1].fresh
    if g.rules.c45:
        record["missing_branch"] = ALL_BRANCHES
    elif record["missing_branch"] == UNDECIDED:
        record["missing_branch"] = frames[heaviest].branch


@cold_subkernel
def _decide(g: Grower, f: int) -> int:
    """Record the node and replace it by its children. Return how many, or -1 if they need more room."""
    frame, ledger, at = g.stack.frames[f], g.ledger, g.ledger.used[0]
    record = ledger.records[at]
    record.parent, record.branch, record.n_rows = frame.parent, frame.branch, frame.stop - frame.start
    record.weight, record.impurity = g.stack.totals[f, WEIGHT] * frame.unit, frame.impurity
    record.feature, record.threshold, record.priority = LEAF, np.nan, -1.0
    record.n_children = record.missing_branch = record.n_routes = 0
    for k in range(ledger.values.shape[1]):
        ledger.values[at, k] = g.stack.values[f, k]
    if len(g.rules.monotonic):
        ledger.values[at, -1] = min(max(ledger.values[at, -1], frame.lower), frame.upper)
        if g.classify:
            ledger.values[at, 0] = 1 - ledger.values[at, -1] if ledger.values.shape[1] > 1 else 1.0

    position = pick(g, f) if frame.open else -1
    gain = g.stack.offers[position].gain * gain_scale(g, f) if position >= 0 else -1.0
    if gain >= g.rules.min_gain and min(gain, frame.priority) >= g.rules.bar[0]:
        span = g.stack.spans[f, position]
        record.feature = span.column
        frame.priority = record.priority = min(gain, frame.priority)
        if g.drawing and g.rules.fetches:
            fetch(g, f, position)
        if span.kind == ORDERED:
            mark_ordered(g, f, position, record)
        elif g.extras:
            mark_nominal(g, f, position, record)
        if g.multiway:
            frame.fresh, g.stack.branches[PLAN, N_BRANCHES] = 1, 0
            if span.kind == ORDERED and not (g.rules.c45 and record.missing_branch != UNDECIDED):
                halve_rows(g, f)
            elif not spread_rows(g, f, signed(record.n_children), -1 if span.kind == ORDERED else position):
                return -1
        else:
            halve_rows(g, f)
        _adopt(g, f, position, record)
    ledger.used[0], ledger.used[1] = at + 1, ledger.used[1] + record.n_routes
    g.stack.size[0] = f + record.n_children
    return record.n_children


@kernel
def advance(g: Grower, steps: int, first: int, last: int, go_on: bool) -> int:
    """Take the top node through these steps, on spans[first:last], and if `go_on`, others for a turn.

    DEAL alone serves the children that DECIDE made of the only node.
    """
    ledger, spent = g.ledger, 0
    while g.stack.size[0] and (spent == 0 or (go_on and spent < g.rules.turn[0])):
        f = 0 if steps == DEAL else g.stack.size[0] - 1
        frame = g.stack.frames[f]
        if steps & DECIDE:
            if ledger.used[0] == len(ledger.records) or ledger.used[1] + ledger.most_routes > len(
                ledger.routes
            ):
                return NEEDS_LEDGER
            if g.multiway and frame.open and f + max(ledger.most_routes, 2) > len(g.stack.frames):
                return NEEDS_STACK
        if steps & START:
            summarise(g, f, f)
        # A multiway tree keeps one set of histograms, which another node may have used since.
        if steps & COUNT_BINS and frame.open and (frame.fresh or g.multiway) and g.stack.bins.shape[1]:
            count_bins(g, f, first, min(last, frame.n_spans))
        if steps & SETTLE and not frame.settled:
            settle(g, f)
        if steps & SEARCH and frame.open:
            search(g, f, first, min(last, frame.n_spans))
        n_rows = frame.stop - frame.start
        spent += n_rows + 1 + int(n_rows * g.rules.density + 16) * frame.n_spans * frame.open
        n_children = _decide(g, f) if steps & DECIDE else 2
        if n_children < 0:
            return NEEDS_ROOM
        if steps & DEAL and n_children and frame.n_spans and not g.rules.fetches:
            if g.multiway and g.stack.branches[PLAN, N_BRANCHES]:
                spread_columns(g, f, first, min(last, frame.n_spans))
            else:
                halve_columns(g, f, first, min(last, frame.n_spans))
    return DONE
