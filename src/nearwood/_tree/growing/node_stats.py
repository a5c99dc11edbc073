"""What a node's rows add up to: its statistics, prediction and impurity, and whether it may be split.

Float sums depend on their order. So weights and weighted targets are rounded to whole numbers of a power of
two, the finest on which the node's sums stay below 2^52. A node keeps its parent's grid until its own would
be a thousand times finer. Predictions come from the original targets.
"""

import math

import numpy as np

from ..._runtime import cold_subkernel, inline_subkernel, subkernel
from .criteria.gain import EPSILON, add_row, class_impurity, weight_of
from .state import COUNT, SUMS, WEIGHT, Grower

REGRID = 1024.0


@inline_subkernel
def grid_step(largest_sum: float) -> float:
    exponent = np.float64(max(largest_sum, 2.0**-960)).view(np.uint64) & np.uint64(0x7FF << 52)
    return np.uint64(exponent).view(np.float64) * 2.0**-51


@inline_subkernel
def round_weight(weight: float, unit: float) -> float:
    return max(np.rint(weight / unit), 1.0)


@inline_subkernel
def round_amount(target: float, weight: float, fractional: bool, positive: bool) -> float:
    """A row's term in a sum, from its target in grid steps. A whole weight counts exactly as copies would."""
    amount = np.rint(weight * target) if fractional else weight * np.rint(target)
    return max(amount, 1.0 if fractional else weight) if positive and target > 0 else amount


@cold_subkernel
def _round_weights(g: Grower, f: int) -> None:
    frame, rows, heaviest = g.stack.frames[f], g.rows, 0.0
    for i in range(frame.start, frame.stop):
        heaviest = max(heaviest, g.rules.weight[rows.origin[i]])
    unit = grid_step(heaviest * (frame.stop - frame.start))
    if frame.unit >= unit * REGRID:
        frame.unit, frame.fresh = unit, 1
        if not g.classify:
            frame.step = np.inf
        for i in range(frame.start, frame.stop):
            rows.weights[i] = round_weight(g.rules.weight[rows.origin[i]], unit)
            if g.scalar and g.classify and rows.amounts[0, i] > 0:
                rows.amounts[0, i] = rows.weights[i]


@subkernel
def _describe_numbers(g: Grower, f: int) -> bool:
    """Set the means and the impurity, and a new grid if it is time. Return whether the targets vary."""
    frame, rules, origin, centres = g.stack.frames[f], g.rules, g.rows.origin, g.scratch.added
    frame.impurity = reach = weight = 0.0
    varies = False
    for output in range(len(rules.y)):
        y = rules.y[output]
        low = high = shift = y[origin[frame.start]]
        weight = first = second = 0.0
        for i in range(frame.start, frame.stop):
            value, row_weight = y[np.uint32(origin[np.uint64(i)])], weight_of(g, np.uint64(i))
            low, high = min(low, value), max(high, value)
            weight += row_weight
            first += row_weight * (value - shift)
            second += row_weight * (value - shift) * (value - shift)
        mean = min(max(shift + first / weight, low), high)
        impurity = second / weight - (first / weight) * (first / weight)
        if rules.logarithmic:
            impurity = 0.0
            for i in range(frame.start, frame.stop):
                value = y[origin[i]]
                if value > 0 and low < high:
                    ratio = max(value / mean, 1e-300)  # It can underflow, where the term is negligible.
                    impurity += weight_of(g, np.uint64(i)) * value * math.log(ratio) / weight
        g.stack.values[f, output] = mean
        frame.impurity += max(impurity, 0.0) / len(rules.y)
        centres[output] = 0.0 if rules.logarithmic else low / 2 + high / 2
        reach, varies = max(reach, high - centres[output], centres[output] - low), varies or low < high
    step = grid_step(reach * weight)
    if varies and frame.step >= step * REGRID:
        frame.step, frame.centre, frame.fresh = step, centres[0], 1
        for output in range(len(rules.y)):
            for i in range(frame.start, frame.stop):
                target = (rules.y[output, origin[i]] - centres[output]) * (1 / step)
                weight = weight_of(g, np.uint64(i))
                g.rows.amounts[output, i] = round_amount(
                    target, weight, len(rules.weight) > 0, rules.logarithmic > 0
                )
    return varies


@cold_subkernel
def describe_classes(g: Grower, f: int) -> bool:
    """Set the class shares and the impurity. Return whether any output has two classes here."""
    frame, total, starts = g.stack.frames[f], g.stack.totals[f], g.rules.class_starts
    n_outputs, varies = len(starts) - 1, False
    width = g.stack.values.shape[1] // n_outputs
    frame.impurity = 0.0
    for output in range(n_outputs):
        shares, heaviest = g.stack.values[f, output * width : (output + 1) * width], 0.0
        for k in range(width):
            if g.scalar:
                shares[k] = total[SUMS] if k else total[WEIGHT] - total[SUMS]
            else:
                shares[k] = total[starts[output] + k] if starts[output] + k < starts[output + 1] else 0.0
            heaviest = max(heaviest, shares[k])
        frame.impurity += class_impurity(shares, total[WEIGHT], g.rules.logarithmic) / n_outputs
        varies |= total[WEIGHT] - heaviest >= EPSILON
        for k in range(width):
            shares[k] /= total[WEIGHT]
    return varies


@subkernel
def summarise(g: Grower, f: int, sibling: int) -> None:
    """If `sibling` is not f, it has been summarised, and f still has the totals of their parent."""
    frame, total, rules = g.stack.frames[f], g.stack.totals[f], g.rules
    count = frame.stop - frame.start
    if len(rules.weight):
        _round_weights(g, f)
    if not g.classify:  # First, as it may move the amounts to a new grid.
        varies = _describe_numbers(g, f)
    if sibling != f and not (frame.fresh or g.stack.frames[sibling].fresh):
        for k in range(len(total)):
            total[k] -= g.stack.totals[sibling, k]
    elif g.scalar:
        weight = amount = 0.0
        for i in range(frame.start, frame.stop):
            weight += weight_of(g, np.uint64(i))
            amount += g.rows.amounts[0, np.uint64(i)]
        total[COUNT], total[WEIGHT], total[SUMS] = count, weight, amount
    else:
        for k in range(len(total)):
            total[k] = 0.0
        if g.several or rules.weight_mask:
            for i in range(frame.start, frame.stop):
                add_row(g, total, np.uint64(i))
        else:
            total[COUNT] = total[WEIGHT] = count
            for i in range(frame.start, frame.stop):
                total[np.uint32(g.rows.slots[0, np.uint64(i)])] += 1.0
    if g.classify:
        varies = describe_classes(g, f)
    set_open(g, f, count, varies)


@inline_subkernel
def set_open(g: Grower, f: int, count: int, varies: bool) -> None:
    """Decide whether a node of these totals may be split."""
    frame, total, rules = g.stack.frames[f], g.stack.totals[f], g.rules
    large = (
        count >= max(rules.min_split, 2 * rules.min_leaf)
        and total[WEIGHT] * frame.unit >= 2 * rules.min_weight
    )
    if g.multiway and rules.c45:
        large = large and 2 * rules.min_cases - total[WEIGHT] <= EPSILON
    frame.open, frame.settled = varies and large and frame.depth < rules.max_depth, 0
