"""Turn the winning offer into the node's test, and mark each row with its branch in `Rows.moved`.

In C4.5, rows that miss the cell get one more than the last branch.
"""

import numpy as np

from ...._runtime import cold_subkernel, subkernel
from ..criteria.gain import aim
from ..splitting.categorical import SUBSET, ZEROS_AND_ONE, arrange, code_of, gather_groups
from ..splitting.histograms import bins_of, known_bins_stop
from ..splitting.random_split import midpoint, value_at
from ..splitting.sorted_scan import landmarks
from ..state import COUNT, MOST_DECLARED_BRANCHES, WEIGHT, Grower, row_of

UNDECIDED = -2  # No row missed the cell, so that later ones should follow the heaviest branch.


@subkernel
def _mark_entries(g: Grower, f: int, start: int, stop: int, branch: int) -> None:
    base = np.uint64(g.stack.frames[f].start)
    for i in range(start, stop):
        g.rows.moved[base + row_of(g, g.rows.entries[np.uint64(i)])] = branch


@subkernel
def _mark_all(g: Grower, f: int, branch: int) -> None:
    g.rows.moved[g.stack.frames[f].start : g.stack.frames[f].stop] = branch


@subkernel
def _mark_bins(g: Grower, f: int, position: int) -> None:
    """`scratch.order` holds the branch of each of the column's bins."""
    slot = np.uint64(g.stack.spans[f, position].slot)
    for i in range(g.stack.frames[f].start, g.stack.frames[f].stop):
        g.rows.moved[np.uint64(i)] = g.scratch.order[
            g.columns.codes[np.uint32(g.rows.origin[np.uint64(i)]), slot]
        ]


@subkernel
def mark_ordered(g: Grower, f: int, position: int, record: np.void) -> None:
    span, best = g.stack.spans[f, position], g.stack.offers[position]
    place, missing_branch, threshold = best.cut >> 1, 2 if g.rules.c45 else 1 - (best.cut & 1), np.inf
    if span.slot >= 0:
        bins, known = bins_of(g, f), known_bins_stop(g, f, position)
        has_missing = known < span.stop and bins[known, COUNT] > 0
        for b in range(span.stop - 1, span.start - 1, -1):
            g.scratch.order[b - span.start] = missing_branch if b == known else int(b >= place)
            if place <= b < known and bins[b, COUNT]:
                threshold = midpoint(g.columns.bin_value[place - 1], g.columns.bin_value[b])
        _mark_bins(g, f, position)
    else:
        zeros_at, known, has_zeros = landmarks(g, f, position)
        has_missing = known < span.stop
        if place < known + has_zeros:
            threshold = midpoint(value_at(g, f, position, place - 1), value_at(g, f, position, place))
        if place > (zeros_at if has_zeros else (span.start + known) >> 1):
            _mark_all(g, f, 0)
            _mark_entries(g, f, place - has_zeros, known, 1)
        else:
            _mark_all(g, f, 1)
            _mark_entries(g, f, span.start, place, 0)
        _mark_entries(g, f, known, span.stop, missing_branch)
    record["threshold"] = threshold if np.isnan(best.threshold) else best.threshold
    record["n_children"], record["missing_branch"] = 2, missing_branch if has_missing else UNDECIDED


@cold_subkernel
def _one_branch_each(g: Grower, f: int, position: int, n_groups: int) -> int:
    """Fill `scratch.group_branch` for a multiway split, and return the number of branches."""
    branch, groups, heaviest = g.scratch.group_branch, g.scratch.groups, 0
    n_levels = g.columns.n_levels[g.stack.spans[f, position].column]
    n_known = n_groups - (code_of(g, f, position, n_groups - 1) < 0)
    declared = n_levels <= MOST_DECLARED_BRANCHES
    for group in range(n_known):
        branch[group] = code_of(g, f, position, group) if declared else group
        heaviest = group if groups[group, WEIGHT] > groups[heaviest, WEIGHT] else heaviest
    n_branches = n_levels if declared else n_known
    branch[n_known] = n_branches if g.rules.c45 else branch[heaviest]
    return n_branches


@cold_subkernel
def mark_nominal(g: Grower, f: int, position: int, record: np.void) -> None:
    span, cut, branch = g.stack.spans[f, position], g.stack.offers[position].cut, g.scratch.group_branch
    g.scratch.goal[0].frame = f
    aim(g, g.stack.totals[f])
    n_groups = gather_groups(g, f, position)
    if g.multiway:
        record["n_children"] = _one_branch_each(g, f, position, n_groups)
    else:
        record["n_children"] = 2
        if cut & SUBSET:
            for group in range(n_groups):
                branch[group] = 1 - (cut >> group & 1)
        else:
            arrange(g, f, position, n_groups, (cut & ~ZEROS_AND_ONE) >> 32)
            for j in range(n_groups):
                if cut & ZEROS_AND_ONE:
                    branch[g.scratch.order[j]] = g.scratch.keys[j] > 0 and j != cut & 0xFFFFFFFF
                else:
                    branch[g.scratch.order[j]] = j >= cut & 0xFFFFFFFF

    routes, edges, n_routes = g.ledger.routes[g.ledger.used[1] :], g.scratch.edges, 0
    record["missing_branch"] = UNDECIDED
    if span.slot < 0:
        _mark_all(g, f, branch[0])
    for group in range(n_groups):
        code = code_of(g, f, position, group)
        if code < 0:
            record["missing_branch"] = branch[group]
        else:
            routes[n_routes, 0], routes[n_routes, 1] = code, branch[group]
            n_routes += 1
        if span.slot >= 0:
            g.scratch.order[edges[group] - span.start] = branch[group]
        elif branch[group] != branch[0]:
            _mark_entries(g, f, edges[group], edges[group + 1], branch[group])
    if span.slot >= 0:
        _mark_bins(g, f, position)
    if g.multiway and record["n_children"] == g.columns.n_levels[span.column]:
        n_routes = record["n_children"]  # Empty branches have routes too.
        for code in range(n_routes):
            routes[code, 0] = routes[code, 1] = code
    record["n_routes"] = n_routes
