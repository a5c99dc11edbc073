"""Absolute error, which no sums can express.

Each output rides along as one more sorted column, so a node's rows are always at hand in order of y. A search
links them into a list in that order and removes them in the order of the column; the median moves a step or
two each time. One pass from each end gives the loss of every cut in linear time.
"""

import numpy as np

from ...._runtime import cold_subkernel, subkernel, view_subkernel
from ..criteria.gain import breaks_trend, first_row, offer, too_small, weight_of
from ..state import SUMS, WEIGHT, Grower, key_of, row_of
from .categorical import arrange, random_prefix
from .sorted_scan import landmarks

# Rows of scratch.links and scratch.losses. The last two of these are by the number of rows left of a cut.
_PREVIOUS, _NEXT, _LINE, RANKS = 0, 1, 2, 3
_WEIGHT, _AMOUNT, _LOSS, _CUT, _MEDIAN, N_LOSS_ROWS = 0, 1, 2, 3, 4, 6


@view_subkernel
def _by_target(g: Grower, f: int, output: int) -> np.ndarray:
    span = g.stack.spans[f, g.stack.frames[f].n_spans - len(g.rules.y) + output]
    return g.rows.entries[span.start : span.stop]


@cold_subkernel
def describe_medians(g: Grower, f: int) -> None:
    """Replace a node's means and variance by its medians and mean absolute error."""
    frame, whole = g.stack.frames[f], g.stack.totals[f, WEIGHT]
    base, frame.impurity = np.uint64(frame.start), 0.0
    for output in range(len(g.rules.y)):
        entries, y = _by_target(g, f, output), g.rules.y[output]
        at, weight = 0, weight_of(g, base + row_of(g, entries[0]))
        while 2 * weight < whole:
            at += 1
            weight += weight_of(g, base + row_of(g, entries[at]))
        low = y[g.rows.origin[base + row_of(g, entries[at])]]
        high = y[g.rows.origin[base + row_of(g, entries[at + (2 * weight == whole)])]]
        median = g.stack.values[f, output] = low / 2 + high / 2
        for i in range(frame.start, frame.stop):
            frame.impurity += (
                weight_of(g, np.uint64(i)) * abs(y[g.rows.origin[i]] - median) / whole / len(g.rules.y)
            )


@cold_subkernel
def rank_targets(g: Grower, f: int) -> None:
    for output in range(len(g.rules.y)):
        entries = _by_target(g, f, output)
        for rank in range(len(entries)):
            g.scratch.links[RANKS + output, row_of(g, entries[rank])] = rank + 1


@subkernel
def _add_losses(g: Grower, f: int, output: int, side: int) -> None:
    """Add the loss of what lies left (0) or right (1) of each place in the line."""
    links, losses, base = g.scratch.links, g.scratch.losses, first_row(g)
    previous, following, weights, amounts = links[_PREVIOUS], links[_NEXT], losses[_WEIGHT], losses[_AMOUNT]
    entries = _by_target(g, f, output)
    n = len(entries)
    for rank in range(n):
        row = base + row_of(g, entries[rank])
        previous[rank + 1], following[rank + 1] = rank, rank + 2
        weights[rank + 1], amounts[rank + 1] = weight_of(g, row), g.rows.amounts[output, row]
    weights[n + 1] = 0.0  # The median steps there when the highest row is removed.
    # What lies at and above the median, less what lies below it.
    weight, amount, median = g.scratch.total[WEIGHT], g.scratch.total[SUMS + output], np.uint32(1)
    for step in range(n):
        while weight > 2 * weights[median]:
            weight -= 2 * weights[median]
            amount -= 2 * amounts[median]
            median = following[median]
        while weight <= 0:
            median = previous[median]
            weight, amount = weight + 2 * weights[median], amount + 2 * amounts[median]
        place, value = np.uint64(step if side else n - step), amounts[median] / weights[median]
        losses[_LOSS, place] += amount - value * weight
        if len(g.rules.monotonic) and weight == 2 * weights[median]:  # The median lies between two rows.
            value = (value + amounts[following[median]] / weights[following[median]]) / 2
        losses[_MEDIAN + side, place] = value
        rank = links[RANKS + output, links[_LINE, np.uint64(step if side else n - 1 - step)]]
        sign = 1.0 if rank < median else -1.0
        weight, amount = weight + sign * weights[rank], amount + sign * amounts[rank]
        following[previous[rank]], previous[following[rank]] = following[rank], previous[rank]
        median = following[rank] if rank == median else median


@cold_subkernel
def _try_line(g: Grower, f: int, only: int) -> None:
    """Offer the marked cuts of the line, or only one of them."""
    losses, n = g.scratch.losses, g.stack.frames[f].stop - g.stack.frames[f].start
    for place in range(n + 1):
        losses[_LOSS, place] = 0.0
    for output in range(len(g.rules.y)):
        for side in range(2):
            _add_losses(g, f, output, side)
    weight, base, goal = 0.0, first_row(g), g.scratch.goal[0]
    for place in range(1, n):
        weight += weight_of(g, base + g.scratch.links[_LINE, place - 1])
        gain, cut = max(losses[_LOSS, 0] - losses[_LOSS, place], 0.0), int(losses[_CUT, place])
        if (
            gain >= goal.floor
            and cut >= 0
            and (only < 0 or only == cut)
            and not too_small(g, float(place), weight)
        ):
            left, right = losses[_MEDIAN, place], losses[_MEDIAN + 1, place]
            if not (len(g.rules.monotonic) and breaks_trend(g, left, right)):
                offer(g, gain, cut, weight, (left + right) / 2)


@cold_subkernel
def _line_up(g: Grower, at: int, start: int, stop: int, cut_offset: int) -> int:
    """Append entries[start:stop] to the line, marking the cut after each value unless the offset is -1."""
    entries = g.rows.entries
    for i in range(start, stop):
        g.scratch.links[_LINE, at] = row_of(g, entries[i])
        at += 1
        ends_value = cut_offset >= 0 and (i + 1 == stop or key_of(entries[i]) != key_of(entries[i + 1]))
        g.scratch.losses[_CUT, at] = 2 * (i + 1) + cut_offset if ends_value else -1
    return at


@cold_subkernel
def _line_up_zeros(g: Grower, f: int, position: int, at: int) -> int:
    span, frame, stored = g.stack.spans[f, position], g.stack.frames[f], g.scratch.links[_NEXT]
    stored[: frame.stop - frame.start] = 0
    for i in range(span.start, span.stop):
        stored[row_of(g, g.rows.entries[i])] = 1
    for row in range(frame.stop - frame.start):
        if not stored[row]:
            g.scratch.links[_LINE, at] = row
            at += 1
            g.scratch.losses[_CUT, at] = -1
    return at


@cold_subkernel
def search_medians(g: Grower, f: int, position: int, only: int) -> None:
    """The cuts of `search_sorted`, or only one of them."""
    span = g.stack.spans[f, position]
    zeros_at, known, has_zeros = landmarks(g, f, position)
    for side in range(1 + (known < span.stop)):
        at = _line_up(g, 0, known, span.stop if side else known, -1)
        at = _line_up(g, at, span.start, zeros_at, side)
        if has_zeros:
            at = _line_up_zeros(g, f, position, at)
            g.scratch.losses[_CUT, at] = 2 * (zeros_at + 1) + side
            at = _line_up(g, at, zeros_at, known, 2 + side)
        _line_up(g, at, known, known if side else span.stop, -1)
        _try_line(g, f, only)


@cold_subkernel
def search_median_subsets(g: Grower, f: int, position: int, n_groups: int) -> None:
    """Try the prefixes of the groups in order of their mean."""
    arrange(g, f, position, n_groups, SUMS)
    at, edges = 0, g.scratch.edges
    for j in range(n_groups):
        start, stop = edges[g.scratch.order[j]], edges[g.scratch.order[j] + 1]
        at = _line_up(g, at, start, stop, -1) if start < stop else _line_up_zeros(g, f, position, at)
        g.scratch.losses[_CUT, at] = SUMS << 32 | j + 1
    _try_line(g, f, SUMS << 32 | random_prefix(g, f, position, n_groups) if g.rules.random else -1)
