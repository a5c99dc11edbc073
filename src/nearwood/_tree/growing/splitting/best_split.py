"""Which columns a node searches, what each offers, and which one wins."""

import numpy as np

from ...._runtime import cold_subkernel, inline_subkernel, subkernel
from ..criteria.gain import EPSILON, aim
from ..data.node_sort import fetch, varies
from ..state import COUNT, MISSING_KEY, ORDERED, TARGET, USED, Grower, chance, key_of, luck, signed
from .absolute_error import describe_medians, rank_targets, search_median_subsets, search_medians
from .categorical import gather_groups, handicap, search_subsets
from .histograms import bins_of, known_bins_stop, search_counted
from .multiway import is_textbook_nominal, pick_multiway, propose_multiway
from .random_split import draw_cut, try_one_cut
from .sorted_scan import search_sorted


@inline_subkernel
def _can_split(g: Grower, f: int, position: int) -> bool:
    span, count = g.stack.spans[f, position], g.stack.totals[f, COUNT]
    even_if_constant = False
    if g.multiway:
        if span.drawn == USED:
            return False
        even_if_constant = is_textbook_nominal(g, span)
    if span.slot >= 0:
        bins, b = bins_of(g, f), span.start
        while bins[np.uint64(b), COUNT] == 0:
            b += 1
        return bins[np.uint64(b), COUNT] < count or (even_if_constant and b < known_bins_stop(g, f, position))
    if span.stop - span.start < count:
        return span.stop > span.start or even_if_constant
    key = key_of(g.rows.entries[np.uint64(span.start)])
    return key != key_of(g.rows.entries[np.uint64(span.stop - 1)]) or (
        even_if_constant and key != MISSING_KEY
    )


@cold_subkernel
def _draw_column(g: Grower, f: int) -> int:
    """Any column that this node has not drawn yet."""
    goal, stamps = g.scratch.goal[0], g.scratch.stamps
    while True:
        goal.n_draws += 1
        column = int(chance(g.stack.frames[f].path, 1 << 32 | goal.n_draws, g.rules.draw_seed) * len(stamps))
        if stamps[column] != goal.stamp:
            stamps[column] = goal.stamp
            return column


@inline_subkernel
def _draw_among_spans(g: Grower, f: int, n_spans: int) -> None:
    spans, found = g.stack.spans, n_spans == 0
    for _ in range(g.rules.max_features):
        _draw_column(g, f)
    while True:
        for position in range(n_spans):
            spans[f, position].drawn = g.scratch.stamps[spans[f, position].column] == g.scratch.goal[0].stamp
            found |= spans[f, position].drawn == 1
        if found:
            return
        _draw_column(g, f)


@inline_subkernel
def _draw_to_fetch(g: Grower, f: int) -> None:
    frame, found = g.stack.frames[f], False
    for i in range(frame.start, frame.stop if len(g.rows.ordinal) else frame.start):
        g.rows.ordinal[np.uint32(g.rows.origin[np.uint64(i)])] = i
    for n_drawn in range(len(g.scratch.stamps)):
        if found and n_drawn >= frame.n_spans:
            return
        span = g.stack.spans[f, min(n_drawn, frame.n_spans - 1)]
        span.column, span.slot, span.kind = _draw_column(g, f), -1, ORDERED
        span.drawn = found = found or varies(g, f, signed(span.column))


@cold_subkernel
def settle(g: Grower, f: int) -> None:
    """Drop the columns that are constant here, for the whole subtree, and choose those to search.

    As in scikit-learn, constant ones count towards `max_features`, but the draw goes on until one is not.
    """
    frame, spans, goal, n = g.stack.frames[f], g.stack.spans, g.scratch.goal[0], 0
    frame.settled, frame.fresh, goal.stamp, goal.n_draws = 1, 0, goal.stamp + 1, 0
    if g.absolute:
        describe_medians(g, f)
    if not frame.open:
        frame.n_spans = 0
        return
    if g.drawing and g.rules.fetches:
        _draw_to_fetch(g, f)
        return
    for position in range(frame.n_spans):
        if spans[f, position].kind == TARGET or _can_split(g, f, position):
            spans[f, n] = spans[f, position]
            spans[f, n].drawn = spans[f, n].kind != TARGET
            n += 1
    frame.n_spans = n
    if len(g.scratch.stamps):
        _draw_among_spans(g, f, n - len(g.rules.y) if g.absolute else n)


@inline_subkernel
def _propose_binary(g: Grower, f: int, position: int) -> None:
    span = g.stack.spans[f, position]
    if g.extras and span.kind != ORDERED:
        goal, n_groups = g.scratch.goal[0], gather_groups(g, f, position)
        goal.handicap = handicap(g, f, position, n_groups)
        goal.floor += goal.handicap - 1e-12 * (goal.handicap + abs(goal.floor))
        if g.absolute:
            search_median_subsets(g, f, position, n_groups)
        else:
            search_subsets(g, f, position, n_groups)
        return
    if g.drawing:
        only = draw_cut(g, f, position) if g.rules.random else -1
        if g.absolute:
            search_medians(g, f, position, only)
            return
        if only >= 0:
            try_one_cut(g, f, position, only)
            return
    if span.slot >= 0:
        search_counted(g, f, position, 2)
    else:
        search_sorted(g, f, position, 2)


@subkernel
def search(g: Grower, f: int, first: int, last: int) -> None:
    """Fill offers[first:last]. A column that cannot reach the best score so far may offer nothing."""
    goal, rules, record = g.scratch.goal[0], g.rules, -np.inf
    goal.frame = f
    aim(g, g.stack.totals[f])
    if g.absolute:
        rank_targets(g, f)
    least = EPSILON if rules.c45 else max(float(rules.min_leaf), rules.min_weight / g.stack.frames[f].unit)
    for position in range(first, last):
        best = g.stack.offers[position]
        best.gain, best.score, best.threshold = -np.inf, -np.inf, np.nan
        if g.stack.spans[f, position].drawn == 1:
            if g.drawing and g.rules.fetches:
                fetch(g, f, position)
                if not _can_split(g, f, position):
                    continue
            goal.position, goal.least, goal.handicap, goal.floor = position, least, 0.0, record
            if g.multiway:
                propose_multiway(g, f, position)
            else:
                _propose_binary(g, f, position)
            best.score = best.gain - goal.handicap
            if not rules.every_column:
                record = max(record, best.score)


@cold_subkernel
def pick(g: Grower, f: int) -> int:
    """The position of the winning offer, or -1. In CART a hash breaks ties, so that no column is favoured."""
    if g.multiway:
        return pick_multiway(g, f)
    frame, winner, record, best_luck = g.stack.frames[f], -1, -np.inf, np.uint64(0)
    for position in range(frame.n_spans):
        score = g.stack.offers[position].score
        if score >= record and score > -np.inf:
            its_luck = luck(frame.path, g.stack.spans[f, position].column + 2, g.rules.tie_seed)
            if score > record or its_luck > best_luck:
                winner, record, best_luck = position, score, its_luck
    return winner
