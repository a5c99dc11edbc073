"""From cuts to the values at them, and back for random splits."""

from ...._runtime import cold_subkernel, inline_subkernel
from ..criteria.gain import add, assign, consider, tally
from ..data.cells import cell
from ..state import Grower, chance, row_of, signed
from .sorted_scan import landmarks


@inline_subkernel
def midpoint(low: float, high: float) -> float:
    middle = low / 2 + high / 2  # Halve first: the sum can overflow.
    return middle if low <= middle < high else low  # Adjacent floats can round up to `high`.


@cold_subkernel
def value_at(g: Grower, f: int, position: int, place: int) -> float:
    """The value of a sorted column's entry, where absent zeros count as one entry."""
    zeros_at, _, has_zeros = landmarks(g, f, position)
    if has_zeros and place == zeros_at:
        return 0.0
    entry = g.rows.entries[place - (has_zeros and place > zeros_at)]
    origin = g.rows.origin[g.stack.frames[f].start + signed(row_of(g, entry))]
    return cell(g.columns.source, signed(g.stack.spans[f, position].column), signed(origin))


@inline_subkernel
def draw_threshold(g: Grower, f: int, column: int, low: float, high: float) -> float:
    share = chance(g.stack.frames[f].path, 2 << 32 | column, g.rules.draw_seed)
    return max(low * (1 - share) + high * share, low)


@cold_subkernel
def draw_cut(g: Grower, f: int, position: int) -> int:
    """Draw a threshold evenly between a sorted column's extremes, and a side for its missing cells."""
    span, path = g.stack.spans[f, position], g.stack.frames[f].path
    _, known, has_zeros = landmarks(g, f, position)
    start, stop = span.start, known + has_zeros - 1
    low, high = value_at(g, f, position, start), value_at(g, f, position, stop)
    if low == high:
        return 2 * (stop + 1)
    threshold = draw_threshold(g, f, signed(span.column), low, high)
    if threshold < high:  # Otherwise an end is infinite, and the highest values are split off.
        g.stack.offers[position].threshold = threshold
    while start < stop:
        middle = (start + stop) >> 1
        value = value_at(g, f, position, middle)
        start, stop = (start, middle) if value > threshold or value == high else (middle + 1, stop)
    return 2 * start + (known < span.stop and chance(path, 3 << 32 | span.column, g.rules.draw_seed) < 0.5)


@cold_subkernel
def try_one_cut(g: Grower, f: int, position: int, cut: int) -> None:
    scratch, span, place, side = g.scratch, g.stack.spans[f, position], cut >> 1, cut & 1
    zeros_at, known, has_zeros = landmarks(g, f, position)
    tally(g, scratch.missing, known, span.stop)
    if place > (zeros_at if has_zeros else (span.start + known) >> 1):
        tally(g, scratch.beyond, place - has_zeros, known)
        assign(g, scratch.left, scratch.total, 1.0)
        add(g, scratch.left, scratch.beyond, -1.0)
        side -= 1
    else:
        tally(g, scratch.left, span.start, place)
    add(g, scratch.left, scratch.missing, float(side))
    consider(g, cut)
