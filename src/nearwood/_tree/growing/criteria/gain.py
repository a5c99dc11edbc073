"""The gain of a cut, the ceilings that let a search skip cuts, and the choice between cuts.

Gain is the fall in weight times impurity. Every criterion here is a function of each sum's *surplus*: how far
the left side's sum lies above its share of the total. Gini and squared error square it; entropy and Poisson
deviance take its Kullback-Leibler divergence, in nats.

A *cut* of an ordered column is twice the number of entries or bins on its left, plus 1 if the missing cells
go left too. Of two equal gains the lower cut wins.
"""

import math

import numpy as np

from ...._runtime import cold_subkernel, inline_subkernel, subkernel
from ..state import COUNT, FEWER_ROW_BITS, MOST_ROWS, SUMS, WEIGHT, Grower, row_of

EPSILON = 1e-6  # C4.5 treats smaller differences as none.
LN2 = math.log(2)
CAUTION = 1 + 1e-9  # Ceilings only filter, so they err on the high side of rounding.


@inline_subkernel
def n_live(g: Grower) -> int:
    """How many statistics a loop must visit at this node. `live` names them; the sums start at SUMS."""
    if g.scalar:
        return SUMS + 1
    return g.scratch.goal[0].n_live


@inline_subkernel
def live(g: Grower, j: int) -> np.uint64:
    if g.scalar:
        return np.uint64(j)
    return g.scratch.live[np.uint64(j)]


@inline_subkernel
def assign(g: Grower, out: np.ndarray, statistics: np.ndarray, factor: float) -> None:
    for j in range(n_live(g)):
        out[live(g, j)] = factor * statistics[live(g, j)]


@inline_subkernel
def add(g: Grower, out: np.ndarray, statistics: np.ndarray, factor: float) -> None:
    for j in range(n_live(g)):
        out[live(g, j)] += factor * statistics[live(g, j)]


@inline_subkernel
def weight_of(g: Grower, row: np.uint64) -> float:
    return g.rows.weights[row & np.uint64(g.rules.weight_mask)]


@inline_subkernel
def add_row(g: Grower, out: np.ndarray, row: np.uint64) -> None:
    weight = weight_of(g, row)
    out[COUNT] += 1.0
    out[WEIGHT] += weight
    if g.scalar:
        out[SUMS] += g.rows.amounts[0, row]
    elif g.several:
        for output in range(len(g.rows.slots)):
            out[np.uint32(g.rows.slots[output, row])] += weight
        for output in range(len(g.rows.amounts)):
            out[SUMS + output] += g.rows.amounts[output, row]
    else:
        out[np.uint32(g.rows.slots[0, row])] += weight


@inline_subkernel
def first_row(g: Grower) -> np.uint64:
    """Where the rows of the node being searched start. Entries count from there."""
    return np.uint64(g.stack.frames[g.scratch.goal[0].frame].start)


@inline_subkernel
def slot_of(g: Grower, entry: np.uint64) -> np.uint64:
    """Where the class of an entry's row lies in the statistics, if there is one output."""
    if g.rules.row_mask != MOST_ROWS:
        return np.uint64(SUMS) + (entry >> np.uint64(FEWER_ROW_BITS) & np.uint64(31))
    return np.uint64(np.uint32(g.rows.slots[0, first_row(g) + row_of(g, entry)]))


@cold_subkernel
def tally(g: Grower, out: np.ndarray, start: int, stop: int) -> None:
    """Set `out` to the statistics of entries[start:stop]."""
    base, weight, amount = first_row(g), 0.0, 0.0
    assign(g, out, g.scratch.total, 0.0)
    for i in range(start, stop):
        entry = g.rows.entries[np.uint64(i)]
        row = base + row_of(g, entry)
        weight += weight_of(g, row)
        if g.scalar:
            amount += g.rows.amounts[0, row]
        elif g.several:
            add_row(g, out, row)
        else:
            out[slot_of(g, entry)] += weight_of(g, row)
    out[COUNT], out[WEIGHT] = stop - start, weight
    if g.scalar:
        out[SUMS] = amount


@cold_subkernel
def aim(g: Grower, total: np.ndarray) -> None:
    """Make these the statistics that the next cuts divide."""
    scratch, goal, n = g.scratch, g.scratch.goal[0], 0
    for k in range(len(total)):
        scratch.total[k], scratch.share[k] = total[k], total[k] / total[WEIGHT]
        if total[k] > 0 or not (g.classify or g.rules.logarithmic):
            scratch.live[n] = k
            n += 1
    goal.n_live = n
    if g.scalar:  # Gain is surplus^2 * weight / (left * right weight) / spread. A divergence is at most that.
        share, spread = scratch.share[SUMS], 0.5 if g.classify else 1.0
        if g.rules.logarithmic:
            spread = share * max(1 - share - 1e-15, 0.0) if g.classify else share
        goal.per_gain = spread / (total[WEIGHT] * CAUTION)
    goal.slack = 1e-14 * (total[WEIGHT] if g.classify else 2.0**52)  # The rounding in a surplus.


@inline_subkernel
def _term(g: Grower, left: float, total: float, left_weight: float, right_weight: float) -> float:
    """One sum's part of a gain. Swapping the sides does not change a bit of it."""
    right = total - left
    gap = left * right_weight - right * left_weight
    if not g.rules.logarithmic:
        return gap * gap
    lowest = 2.0**-53 - 1
    on_left = left * math.log1p(max(gap / (total * left_weight), lowest)) if left > 0 else 0.0
    on_right = right * math.log1p(max(-gap / (total * right_weight), lowest)) if right > 0 else 0.0
    return on_left + on_right


@inline_subkernel
def gain_of(g: Grower, left: np.ndarray) -> float:
    """The one definition of a binary split's gain. Everything else only filters."""
    total = g.scratch.total
    left_weight, right_weight, gain = left[WEIGHT], total[WEIGHT] - left[WEIGHT], 0.0
    for j in range(SUMS, n_live(g)):
        gain += _term(g, left[live(g, j)], total[live(g, j)], left_weight, right_weight)
    if g.scalar and g.classify:
        gain += _term(g, left_weight - left[SUMS], total[WEIGHT] - total[SUMS], left_weight, right_weight)
    return max(gain, 0.0) if g.rules.logarithmic else gain / (left_weight * right_weight) / total[WEIGHT]


@inline_subkernel
def divergence(surplus: float, expected: float, tight: bool) -> float:
    """(e + s) log(1 + s/e) - s, which grows with |s| and falls with e. Unless `tight`, a little more."""
    expected = max(expected, -surplus, 1e-300)
    if tight and expected + surplus > 0:
        return (expected + surplus) * math.log1p(surplus / expected) - surplus + 1e-14 * abs(surplus)
    # From log(1 + u) <= u (6 + u) / (6 + 4 u).
    return surplus * surplus * (3 * expected + surplus) / (expected * (6 * expected + 4 * surplus) + 1e-300)


@cold_subkernel
def divergence_ceiling(
    share: float, low: float, high: float, left: float, right: float, tight: bool
) -> float:
    """`ceiling_term` for a divergence. It is convex in the surplus, so greatest at an end."""
    return max(
        divergence(low, share * left, tight) + divergence(-low, share * right, tight),
        divergence(high, share * left, tight) + divergence(-high, share * right, tight),
    )


@inline_subkernel
def ceiling_term(
    g: Grower, share: float, low: float, high: float, left: float, right: float, tight: bool
) -> float:
    """The most that one sum adds to the gain of any cut in a box of surpluses and side weights."""
    slack = g.scratch.goal[0].slack
    if not g.rules.logarithmic:
        surplus = max(high, -low) + slack
        ceiling = surplus * surplus * ((left + right) / (left * right) * CAUTION)
        return 2 * ceiling if g.scalar and g.classify else ceiling
    ceiling = divergence_ceiling(share, low - slack, high + slack, left, right, tight)
    if g.scalar and g.classify:
        ceiling += divergence_ceiling(
            max(1 - share - 1e-15, 0.0), -high - slack, slack - low, left, right, tight
        )
    return ceiling * CAUTION + (slack if g.classify else 0.0)


@inline_subkernel
def too_small(g: Grower, count: float, weight: float) -> bool:
    """Whether a left side of this size, or the right side that it leaves, breaks a limit."""
    total, least = g.scratch.total, g.scratch.goal[0].least
    return min(count, total[COUNT] - count) < g.rules.min_leaf or min(weight, total[WEIGHT] - weight) < least


@inline_subkernel
def breaks_trend(g: Grower, left: float, right: float) -> bool:
    """Whether the sides' predictions, in grid units, break the column's monotonic constraint."""
    goal = g.scratch.goal[0]
    frame = g.stack.frames[goal.frame]
    trend = g.rules.monotonic[g.stack.spans[goal.frame, goal.position].column]
    low, high = frame.centre + frame.step * min(left, right), frame.centre + frame.step * max(left, right)
    return trend != 0 and ((left - right) * trend > 0 or low < frame.lower or high > frame.upper)


@inline_subkernel
def offer(g: Grower, gain: float, cut: int, left_weight: float, middle: float) -> None:
    """Keep an allowed cut if it is the column's best so far."""
    goal = g.scratch.goal[0]
    best = g.stack.offers[np.uint64(goal.position)]
    if gain > best.gain or (gain == best.gain and cut < best.cut):
        best.gain, best.cut, best.left_weight, best.middle = gain, cut, left_weight, middle
        goal.floor = max(goal.floor, gain)
        if g.multiway and g.rules.c45:  # There a later cut has to be clearly better.
            goal.floor += EPSILON * LN2 * g.stack.totals[goal.frame, WEIGHT]


@subkernel
def consider(g: Grower, cut: int) -> None:
    """Weigh the cut whose left side has the statistics `scratch.left`."""
    left, total, goal = g.scratch.left, g.scratch.total, g.scratch.goal[0]
    if too_small(g, left[COUNT], left[WEIGHT]):
        goal.blocked = 1
        return
    left_weight, right_weight, middle = left[WEIGHT], total[WEIGHT] - left[WEIGHT], 0.0
    if g.rules.logarithmic:
        ceiling = 0.0
        for j in range(SUMS, n_live(g)):
            k = live(g, j)
            if not g.classify and not 0 < left[k] < total[k]:  # Poisson cannot predict zero.
                return
            surplus = left[k] - g.scratch.share[k] * left_weight
            ceiling += ceiling_term(g, g.scratch.share[k], surplus, surplus, left_weight, right_weight, False)
        if ceiling < goal.floor:
            return
    gain = gain_of(g, left)
    if gain < goal.floor:
        return
    if g.scalar and len(g.rules.monotonic):
        on_left, on_right = left[SUMS] / left_weight, (total[SUMS] - left[SUMS]) / right_weight
        if breaks_trend(g, on_left, on_right):
            return
        middle = (on_left + on_right) / 2
    offer(g, gain, cut, left_weight, middle)


@inline_subkernel
def gain_scale(g: Grower, f: int) -> float:
    """What one unit of gain at a node is worth in weight times the impurity that users see."""
    frame = g.stack.frames[f]
    if g.classify:
        return frame.unit / (len(g.rules.class_starts) - 1) / (LN2 if g.rules.logarithmic else 1.0)
    return (
        frame.unit * frame.step / len(g.rules.y) * (1.0 if g.absolute or g.rules.logarithmic else frame.step)
    )


@cold_subkernel
def class_impurity(weights: np.ndarray, total: float, logarithmic: int) -> float:
    """Entropy in bits, or Gini impurity, of class weights that add up to `total`."""
    result = 0.0
    for k in range(len(weights)):
        if weights[k] > 0:
            share = weights[k] / total
            result -= share * (math.log2(share) if logarithmic else (weights[k] - total) / total)
    return max(0.0, result)
