"""Columns of categories: their groups of rows, and the best way to divide those in two.

A *cut* here is `k << 32 | n`, the first n groups in order of the mean of sum k; or that plus ZEROS_AND_ONE,
the groups whose sum k is zero and the one at place n; or SUBSET plus one bit a group.
"""

import numpy as np

from ...._runtime import cold_subkernel, inline_subkernel, subkernel
from ..criteria.gain import (
    CAUTION,
    add,
    add_row,
    assign,
    consider,
    divergence,
    first_row,
    gain_scale,
    live,
    n_live,
)
from ..state import (
    COUNT,
    MANY_LEVELS,
    MISSING_KEY,
    MOST_DECLARED_BRANCHES,
    SUMS,
    WEIGHT,
    ZERO_KEY,
    Grower,
    chance,
    key_of,
    row_of,
    signed,
)
from .histograms import bins_of

SUBSET, ZEROS_AND_ONE = 1 << 62, 1 << 61
MOST_EXHAUSTIVE = 11  # Groups: ten levels and the missing cells.
_MOST_ORDERS = 16


@subkernel
def gather_groups(g: Grower, f: int, position: int) -> int:
    """Fill `scratch.groups`, one for each category present and last for missing cells. Return how many.

    Group j is bin `edges[j]`, or entries[edges[j]:edges[j + 1]]. The zeros of a sparse column have no
    entries.
    """
    span = g.stack.spans[f, position]
    total = g.stack.totals[f]
    groups = g.scratch.groups
    edges = g.scratch.edges
    n = 0
    if span.slot >= 0:
        bins = bins_of(g, f)
        for b in range(span.start, span.stop):
            if bins[b, COUNT]:
                assign(g, groups[n], bins[b], 1.0)
                edges[n] = b
                n += 1
        return n
    for j in range(min(span.stop - span.start + 1, g.columns.n_levels[span.column] + 1)):
        assign(g, groups[np.uint64(j)], total, 0.0)
    has_zeros = span.stop - span.start < total[COUNT]
    n, previous, base = int(has_zeros), np.uint64(0), first_row(g)
    edges[0] = edges[1] = span.start
    for i in range(span.start, span.stop):
        entry = g.rows.entries[np.uint64(i)]
        n += key_of(entry) != previous
        previous, edges[np.uint64(n)] = key_of(entry), i + 1
        add_row(g, groups[np.uint64(n - 1)], base + row_of(g, entry))
    if has_zeros:
        assign(g, groups[0], total, 1.0)
        for j in range(1, n):
            add(g, groups[0], groups[j], -1.0)
    return n


@cold_subkernel
def code_of(g: Grower, f: int, position: int, group: int) -> int:
    """A group's category, or -1 for the missing cells."""
    edge = g.scratch.edges[group]
    if g.stack.spans[f, position].slot >= 0:
        return -1 if np.isnan(g.columns.bin_value[edge]) else int(g.columns.bin_value[edge])
    if edge == g.scratch.edges[group + 1]:
        return 0
    key = key_of(g.rows.entries[edge])
    return -1 if key == MISSING_KEY else int(np.uint32(key ^ ZERO_KEY).view(np.float32))


@cold_subkernel
def spread_gain(g: Grower, n_groups: int, tight: bool) -> float:
    """The gain of one branch for each group, which no subset can beat. Unless `tight`, a little more."""
    groups, gain = g.scratch.groups, 0.0
    for group in range(n_groups):
        weight = groups[group, WEIGHT]
        for j in range(SUMS, n_live(g)):
            expected = g.scratch.share[live(g, j)] * weight
            surplus = groups[group, live(g, j)] - expected
            if not g.rules.logarithmic:
                surplus = abs(surplus) + (0.0 if tight else g.scratch.goal[0].slack)
                gain += surplus * surplus / weight * (2.0 if g.scalar and g.classify else 1.0)
            else:
                gain += divergence(surplus, expected, tight)
                if g.scalar and g.classify:
                    gain += divergence(-surplus, weight - expected, tight)
    return gain


@cold_subkernel
def handicap(g: Grower, f: int, position: int, n_groups: int) -> float:
    """About twice what a column of names gains by chance, beyond what any column of two values does."""
    span = g.stack.spans[f, position]
    if span.kind != MANY_LEVELS:
        return 0.0
    frame, total = g.stack.frames[f], g.stack.totals[f]
    by_chance = frame.impurity * frame.unit / gain_scale(g, f)
    if g.classify and g.rules.logarithmic:  # Half a nat a degree of freedom, however rare a class is.
        by_chance = max(by_chance, 0.5 * (n_live(g) - SUMS - 1 if g.multiway else 1))
    if g.multiway and not g.rules.c45 and g.columns.n_levels[span.column] > MOST_DECLARED_BRANCHES:
        # A branch for each of so many levels starves every later split: charge the price of Schwarz's BIC.
        by_chance *= max(np.log(total[COUNT]) / 4, 1.0)
    n_levels = n_groups - (code_of(g, f, position, n_groups - 1) < 0)
    return 2 * max(n_levels - 2, 0) * by_chance * total[WEIGHT] / total[COUNT] if by_chance < np.inf else 0.0


@cold_subkernel
def arrange(g: Grower, f: int, position: int, n_groups: int, k: int) -> None:
    """Put `scratch.order` in order of the mean of sum k, or in the node's random order (a Shell sort)."""
    groups, order, keys = g.scratch.groups, g.scratch.order, g.scratch.keys
    for j in range(n_groups):
        order[j], keys[j] = j, groups[j, k] / groups[j, WEIGHT]
        if g.rules.random:
            keys[j] = chance(
                g.stack.frames[f].path, (j + 4) << 32 | g.stack.spans[f, position].column, g.rules.draw_seed
            )
    gap = n_groups
    while gap > 1:
        gap = 1 if gap < 12 else gap * 5 // 12 | 1
        for j in range(gap, n_groups):
            group, key, at = order[j], keys[j], j
            while at >= gap and keys[np.uint64(at - gap)] > key:
                order[np.uint64(at)], keys[np.uint64(at)] = (
                    order[np.uint64(at - gap)],
                    keys[np.uint64(at - gap)],
                )
                at -= gap
            order[at], keys[at] = group, key


@inline_subkernel
def random_prefix(g: Grower, f: int, position: int, n_groups: int) -> int:
    """How many groups go left in a random split."""
    return 1 + int(
        (n_groups - 1)
        * chance(g.stack.frames[f].path, 2 << 32 | g.stack.spans[f, position].column, g.rules.draw_seed)
    )


@inline_subkernel
def _next_heaviest(g: Grower, previous: int) -> int:
    """The sum that follows `previous` in descending order of total, or the first if that is -1."""
    total, best = g.scratch.total, -1
    for j in range(SUMS, n_live(g)):
        k = signed(live(g, j))
        follows = previous < 0 or total[k] < total[previous] or (total[k] == total[previous] and k > previous)
        if follows and (best < 0 or total[k] > total[best]):
            best = k
    return best


@cold_subkernel
def _try_zeros_and_one(g: Grower, n_groups: int, k: int) -> None:
    """Poisson cannot give the groups of zeros a side of their own. Any one other group may join them best."""
    groups, order, left = g.scratch.groups, g.scratch.order, g.scratch.left
    assign(g, left, g.scratch.total, 0.0)
    for j in range(n_groups):
        add(g, left, groups[order[j]], 1.0)
        if groups[order[j], k] > 0:
            consider(g, ZEROS_AND_ONE | k << 32 | j)
            add(g, left, groups[order[j]], -1.0)


@cold_subkernel
def search_subsets(g: Grower, f: int, position: int, n_groups: int) -> None:
    """With one sum, the best subset is a prefix by mean (Fisher 1958), unless a size limit forbids that one.

    Otherwise all subsets of a few groups are tried; of many, the prefixes by each heavy class's share.
    """
    groups, left, goal = g.scratch.groups, g.scratch.left, g.scratch.goal[0]
    if n_groups > 4 and spread_gain(g, n_groups, False) * CAUTION + goal.slack * g.classify < goal.floor:
        return
    n_orders = n_live(g) - SUMS
    if g.rules.random or (n_orders == 2 and g.classify and len(g.rules.class_starts) == 2):
        n_orders = 1
    goal.blocked, k = 0, -1
    if n_orders == 1 or n_groups > MOST_EXHAUSTIVE:
        only = random_prefix(g, f, position, n_groups) if g.rules.random else 0
        for _ in range(min(n_orders, _MOST_ORDERS)):
            k = _next_heaviest(g, k)
            arrange(g, f, position, n_groups, k)
            assign(g, left, g.scratch.total, 0.0)
            for j in range(1, n_groups):
                add(g, left, groups[g.scratch.order[j - 1]], 1.0)
                if only == 0 or only == j:
                    consider(g, k << 32 | j)
            if not g.classify and g.rules.logarithmic and g.scratch.keys[0] == 0 and not g.rules.random:
                _try_zeros_and_one(g, n_groups, k)
    if n_groups <= MOST_EXHAUSTIVE and (n_orders > 1 or goal.blocked) and not g.rules.random:
        assign(g, left, g.scratch.total, 0.0)
        for step in range(1, 1 << (n_groups - 1)):  # In Gray code, one group changes sides at each step.
            subset, group = step ^ step >> 1, 0
            while not step >> group & 1:
                group += 1
            add(g, left, groups[group], 1.0 if subset >> group & 1 else -1.0)
            consider(g, SUBSET | subset)
