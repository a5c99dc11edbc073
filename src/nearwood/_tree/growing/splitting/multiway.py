"""How columns propose splits, and how a node picks one, in ID3 (Quinlan 1986) and C4.5 (as Weka's J48)."""

import math

import numpy as np

from ...._runtime import cold_subkernel, inline_subkernel
from ..criteria.gain import EPSILON, LN2, aim, assign, first_row, tally, weight_of
from ..state import COUNT, MOST_DECLARED_BRANCHES, NOMINAL, ORDERED, SUMS, WEIGHT, Grower, key_of, row_of
from .categorical import code_of, gather_groups, handicap, spread_gain
from .histograms import bins_of, known_bins_stop, search_counted
from .sorted_scan import landmarks, search_sorted

_ID3_TIE = 1e-12
_MOST_PARTS = 16  # A split on many levels may multiply a node's rows by no more, or memory would run out.


@cold_subkernel
def _information(part: float, whole: float) -> float:
    """A branch's term in the split information, in the units of a gain."""
    return part * math.log(whole / part) if part >= EPSILON else 0.0


@cold_subkernel
def _aim_at_known(g: Grower, f: int, missing: np.ndarray) -> None:
    total, known = g.stack.totals[f], g.scratch.beyond
    for k in range(len(total)):
        known[k] = total[k] - missing[k] if total[k] > 0 else 0.0
    aim(g, known)


@cold_subkernel
def _propose_nominal(g: Grower, f: int, position: int) -> None:
    """One branch for each category. Rows that miss the cell add nothing to the gain."""
    span = g.stack.spans[f, position]
    best = g.stack.offers[position]
    groups = g.scratch.groups
    goal = g.scratch.goal[0]
    whole, n = g.stack.totals[f, WEIGHT], gather_groups(g, f, position)
    goal.handicap, best.split_info = handicap(g, f, position, n), 0.0
    n_large = n_small = 0
    for group in range(n):
        best.split_info += _information(groups[group, WEIGHT], whole)
    if code_of(g, f, position, n - 1) < 0:
        n -= 1
        if (
            g.rules.c45
            and n > MOST_DECLARED_BRANCHES
            and n * groups[n, COUNT] > _MOST_PARTS * g.stack.totals[f, COUNT]
        ):
            return
        _aim_at_known(g, f, groups[n])
    for group in range(n):
        n_large += g.rules.min_cases - groups[group, WEIGHT] < EPSILON
        n_small += groups[group, COUNT] < g.rules.min_leaf or groups[group, WEIGHT] < goal.least
    if g.rules.c45:
        if n_large >= 2:
            gain = spread_gain(g, n, True)
            best.gain = gain if gain / LN2 * g.scratch.total[WEIGHT] / whole >= EPSILON else 0.0
    elif n_small == 0 and n >= 2 - is_textbook_nominal(g, span):
        best.gain = max(spread_gain(g, n, True), 0.0)


@inline_subkernel
def is_textbook_nominal(g: Grower, span: np.void) -> bool:
    """Whether ID3 may split on the column even where it has one value, as the textbooks do."""
    return (
        not g.rules.c45
        and span["kind"] == NOMINAL
        and g.columns.n_levels[span["column"]] <= MOST_DECLARED_BRANCHES
    )


@cold_subkernel
def _count_cuts(g: Grower, f: int, position: int) -> int:
    """How many cuts between a column's known values leave enough weight on both sides."""
    span, least, entries = g.stack.spans[f, position], g.scratch.goal[0].least, g.rows.entries
    most, weight, count = g.scratch.total[WEIGHT] - least, 0.0, 0
    if span.slot >= 0:
        bins = bins_of(g, f)
        for b in range(span.start, known_bins_stop(g, f, position)):
            weight += bins[b, WEIGHT]
            count += bins[b, COUNT] > 0 and least <= weight <= most
        return count
    zeros_at, known, has_zeros = landmarks(g, f, position)
    base = first_row(g)
    for part in range(1 + has_zeros):
        start, stop = (zeros_at, known) if part else (span.start, zeros_at)
        if part:
            tally(g, g.scratch.beyond, start, stop)
            weight = g.scratch.total[WEIGHT] - g.scratch.beyond[WEIGHT]
            count += least <= weight <= most
        for i in range(start, stop):
            entry, following = entries[np.uint64(i)], entries[np.uint64(min(i + 1, stop - 1))]
            weight += weight_of(g, base + row_of(g, entry))
            count += (
                ((key_of(entry) != key_of(following)) | (i + 1 == stop))
                & (least <= weight)
                & (weight <= most)
            )
    return count


@cold_subkernel
def _propose_ordered(g: Grower, f: int, position: int) -> None:
    span = g.stack.spans[f, position]
    best = g.stack.offers[position]
    scratch = g.scratch
    goal = g.scratch.goal[0]
    whole, cost = g.stack.totals[f, WEIGHT], 0.0
    if g.rules.c45:
        if span.slot >= 0:
            has_missing = known_bins_stop(g, f, position) < span.stop
            assign(g, scratch.missing, bins_of(g, f)[span.stop - 1], 1.0 * has_missing)
        else:
            tally(g, scratch.missing, landmarks(g, f, position)[1], span.stop)
        _aim_at_known(g, f, scratch.missing)
        least = 0.1 * scratch.total[WEIGHT] / (len(scratch.total) - SUMS)
        least = g.rules.min_cases if least - g.rules.min_cases < EPSILON else min(least, 25.0)
        goal.least, goal.floor = max(least - EPSILON, EPSILON), EPSILON * LN2 * whole
        if 2 * least - scratch.total[COUNT] >= EPSILON:
            return
        # Naming one cut among them all has a cost (Quinlan 1996). Cuts well below it cannot matter.
        cost = math.log(max(_count_cuts(g, f, position), 1))
        goal.floor = max(goal.floor, 0.99 * cost - 16 * goal.floor)
    if span.slot >= 0:
        search_counted(g, f, position, 2 - g.rules.c45)
    else:
        search_sorted(g, f, position, 2 - g.rules.c45)
    if best.gain == -np.inf:
        return
    known = scratch.total[WEIGHT]
    best.split_info = (
        _information(best.left_weight, whole)
        + _information(known - best.left_weight, whole)
        + _information(whole - known, whole)
    )
    best.gain -= cost
    if g.rules.c45 and best.gain < EPSILON * LN2 * whole:
        best.gain = -np.inf


@cold_subkernel
def propose_multiway(g: Grower, f: int, position: int) -> None:
    aim(g, g.stack.totals[f])
    if g.stack.spans[f, position].kind == ORDERED:
        _propose_ordered(g, f, position)
    else:
        _propose_nominal(g, f, position)


@inline_subkernel
def merit(g: Grower, f: int, position: int) -> float:
    """An offer's gain ratio, or its fall in impurity."""
    best = g.stack.offers[position]
    if g.rules.ratio:
        return best.score / best.split_info if best.split_info >= EPSILON * LN2 else 0.0
    return best.score / g.stack.totals[f, WEIGHT] / (LN2 if g.rules.logarithmic else 1.0)


@cold_subkernel
def pick_multiway(g: Grower, f: int) -> int:
    """The first column that is clearly the best. In C4.5, only those of at least average gain compete."""
    offers, n_spans = g.stack.offers, g.stack.frames[f].n_spans
    least, record, margin, winner = -np.inf, -np.inf, _ID3_TIE, -1
    if g.rules.c45:
        total, count = 0.0, 0
        for position in range(n_spans):
            if (
                offers[position].gain > -np.inf
                and not g.columns.many_valued[g.stack.spans[f, position].column]
            ):
                total, count = total + max(offers[position].score, 0.0), count + 1
        if count == 0:
            return -1
        least, record, margin = total / count - 0.001 * LN2 * g.stack.totals[f, WEIGHT], 0.0, EPSILON
    for position in range(n_spans):
        if (
            offers[position].gain > -np.inf
            and offers[position].score >= least
            and merit(g, f, position) - record > margin
        ):
            record, winner = merit(g, f, position), position
    return winner
