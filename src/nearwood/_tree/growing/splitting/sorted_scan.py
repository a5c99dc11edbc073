"""The best cut of a sorted column.

A survey adds up each block of entries, which is cheap, and keeps the blocks whose ceiling reaches the best
gain so far. Only their cuts are then tried one by one, the most promising block first: that raises the floor,
and most of the other blocks fall below it.
"""

import math
from typing import Any

import numpy as np

from ...._runtime import cold_subkernel, inline_subkernel, subkernel
from ...._runtime.simd.shuffle import popcount, vec4
from ...._runtime.simd.vector import (
    convert,
    load,
    maximum,
    minimum,
    movemask,
    reduce_add,
    reduce_max,
    reduce_min,
    shift_in,
    splat,
)
from ..criteria.gain import (
    CAUTION,
    add,
    add_row,
    assign,
    ceiling_term,
    consider,
    first_row,
    live,
    n_live,
    slot_of,
    tally,
    weight_of,
)
from ..state import (
    COUNT,
    FEWER_ROW_BITS,
    MISSING_KEY,
    MOST_ROWS,
    ROW_BITS,
    SUMS,
    WEIGHT,
    ZERO_KEY,
    Grower,
    key_of,
    row_of,
    signed,
)

BLOCK_ROWS = 32
MOST_BLOCKS = 64  # Kept at a time.
_FEW_CLASSES = 6
_CLASS_BIT = 1 << ROW_BITS


@inline_subkernel
def _is_boundary(g: Grower, i: int, j: int) -> bool:
    return key_of(g.rows.entries[np.uint64(i)]) != key_of(g.rows.entries[np.uint64(j)])


@inline_subkernel
def _bar(g: Grower) -> float:
    """With one sum, a cut is worth trying only if surplus^2 >= this * left weight * right weight."""
    return max(g.scratch.goal[0].floor, 0.0) * g.scratch.goal[0].per_gain


@subkernel
def _try_scalar_cuts(g: Grower, start: int, stop: int, cut_offset: int) -> None:
    left, total, goal, base = g.scratch.left, g.scratch.total, g.scratch.goal[0], first_row(g)
    count, weight, amount = left[COUNT] - start, left[WEIGHT], left[SUMS]
    whole, share, slack = total[WEIGHT], g.scratch.share[SUMS], goal.slack
    bar = _bar(g)
    first = g.rules.min_leaf - 1 - int(count)
    for i in range(start, min(stop, int(total[COUNT] - count) - g.rules.min_leaf)):
        row = base + row_of(g, g.rows.entries[np.uint64(i)])
        weight += weight_of(g, row)
        amount += g.rows.amounts[0, row]
        surplus = abs(amount - share * weight) + slack
        if (
            (surplus * surplus >= bar * (weight * (whole - weight)))
            & (i >= first)
            & _is_boundary(g, i, i + 1)
        ):
            left[COUNT], left[WEIGHT], left[SUMS] = count + i + 1, weight, amount
            consider(g, 2 * (i + 1) + cut_offset)
            bar = _bar(g)


@inline_subkernel
def _emphasis(g: Grower, k: np.uint64) -> float:
    return 1 / g.scratch.share[k] if g.rules.logarithmic else 1.0


@subkernel
def _try_class_cuts(g: Grower, start: int, stop: int, cut_offset: int) -> None:
    """As above. The sum of squared surpluses is expanded, so that a row updates it in constant time."""
    left, share, goal, base = g.scratch.left, g.scratch.share, g.scratch.goal[0], first_row(g)
    count, weight, whole = left[COUNT] - start, left[WEIGHT], g.scratch.total[WEIGHT]
    squares = cross = constant = 0.0
    for j in range(SUMS, n_live(g)):
        k = live(g, j)
        emphasis = _emphasis(g, k)
        squares += emphasis * left[k] * left[k]
        cross += emphasis * share[k] * left[k]
        constant += emphasis * share[k] * share[k]
    for i in range(start, stop):
        entry = g.rows.entries[np.uint64(i)]
        k, added = slot_of(g, entry), weight_of(g, base + row_of(g, entry))
        emphasis = _emphasis(g, k) * added
        squares += emphasis * (2 * left[k] + added)
        cross += emphasis * share[k]
        weight += added
        left[k] += added
        surpluses = (squares + weight * weight * constant) * (1 + 1e-12) - 2 * weight * cross
        if (surpluses * (whole * CAUTION) >= goal.floor * (weight * (whole - weight))) & _is_boundary(
            g, i, i + 1
        ):
            left[COUNT], left[WEIGHT] = count + i + 1, weight
            consider(g, 2 * (i + 1) + cut_offset)


@inline_subkernel
def _log_term(left: float, total: float) -> float:
    return left * math.log(max(left, 1e-300)) + (total - left) * math.log(max(total - left, 1e-300))


@cold_subkernel
def _try_entropy_cuts(g: Grower, start: int, stop: int, cut_offset: int) -> None:
    """Among many classes, squares bound entropy too loosely. Its terms, too, change one at a time."""
    left, total, terms, base = g.scratch.left, g.scratch.total, g.scratch.terms, first_row(g)
    count, weight, whole = left[COUNT] - start, left[WEIGHT], total[WEIGHT]
    # Each term and each sum rounds by less than 1e-14 of the whole weight.
    sums = _log_term(0.0, whole) + 1e-13 * whole * (stop - start + n_live(g))
    for j in range(SUMS, n_live(g)):
        k = live(g, j)
        terms[k] = _log_term(left[k], total[k])
        sums += terms[k] - _log_term(0.0, total[k])
    for i in range(start, stop):
        entry = g.rows.entries[np.uint64(i)]
        k, added = slot_of(g, entry), weight_of(g, base + row_of(g, entry))
        weight, left[k] = weight + added, left[k] + added
        term = _log_term(left[k], total[k])
        sums, terms[k] = sums + (term - terms[k]), term
        if _is_boundary(g, i, i + 1) and sums - _log_term(weight, whole) >= g.scratch.goal[0].floor:
            left[COUNT], left[WEIGHT] = count + i + 1, weight
            consider(g, 2 * (i + 1) + cut_offset)


@inline_subkernel
def _try_cuts(g: Grower, start: int, stop: int, cut_offset: int) -> None:
    """Try the cut after each of entries[start:stop]. `scratch.left` holds what precedes them."""
    if g.scalar:
        _try_scalar_cuts(g, start, stop, cut_offset)
    elif g.several:
        for i in range(start, stop):
            add_row(g, g.scratch.left, first_row(g) + row_of(g, g.rows.entries[np.uint64(i)]))
            if _is_boundary(g, i, i + 1):
                consider(g, 2 * (i + 1) + cut_offset)
    elif g.rules.logarithmic and n_live(g) > SUMS + _FEW_CLASSES:
        _try_entropy_cuts(g, start, stop, cut_offset)
    else:
        _try_class_cuts(g, start, stop, cut_offset)


@inline_subkernel
def _four(g: Grower, values: np.ndarray, i: int, stride: int) -> Any:
    """The values of the rows of four entries, `stride` apart."""
    entries, base = g.rows.entries, first_row(g)
    return vec4(
        values[base + row_of(g, entries[np.uint64(i)])],
        values[base + row_of(g, entries[np.uint64(i + stride)])],
        values[base + row_of(g, entries[np.uint64(i + 2 * stride)])],
        values[base + row_of(g, entries[np.uint64(i + 3 * stride)])],
    )


@inline_subkernel
def _add_up_block(g: Grower, start: int, size: int, share: float) -> tuple[float, float, float, float]:
    """A block's weight and sum, and the least and most that it adds to the surplus on the way."""
    entries = g.rows.entries
    if g.classify and not g.rules.weight_mask:  # The entries say it all. At worst one class comes first.
        counts = splat(np.uint64(0), 4)
        for i in range(start, start + size, 16):
            counts += (load(entries, i, 4) & _CLASS_BIT) + (load(entries, i + 4, 4) & _CLASS_BIT)
            counts += (load(entries, i + 8, 4) & _CLASS_BIT) + (load(entries, i + 12, 4) & _CLASS_BIT)
        ones = float(signed(reduce_add(counts)) >> ROW_BITS)
        return float(size), ones, -share * (size - ones), (1 - share) * ones
    weights = amounts = lows = highs = splat(0.0, 4)
    for i in range(start, start + size // 4):  # Each lane takes a quarter of the block.
        weights += _four(g, g.rows.weights, i, size // 4) if g.rules.weight_mask else splat(1.0, 4)
        amounts += _four(g, g.rows.amounts[0], i, size // 4)
        surpluses = amounts - weights * share
        lows, highs = minimum(surpluses, lows), maximum(surpluses, highs)
    before = shift_in(0.0, amounts - weights * share)
    before += shift_in(0.0, before + shift_in(0.0, before))
    return reduce_add(weights), reduce_add(amounts), reduce_min(before + lows), reduce_max(before + highs)


@subkernel
def _survey_scalar(g: Grower, at: int, stop: int, size: int) -> tuple[int, int]:
    """Add blocks from `at` to `scratch.seen` until the list is full. Return the end and the length."""
    scratch, goal, kept = g.scratch, g.scratch.goal[0], 0
    count, weight, amount = scratch.seen[COUNT] - at, scratch.seen[WEIGHT], scratch.seen[SUMS]
    whole, share, least, bar = scratch.total[WEIGHT], scratch.share[SUMS], goal.least, _bar(g)
    while at + size <= stop and kept < MOST_BLOCKS:
        more_weight, more, low, high = _add_up_block(g, at, size, share)
        surplus = amount - share * weight
        low, high = surplus + low, surplus + high
        left, right = maximum(weight + 1, least), maximum(whole - weight - more_weight, least)
        farthest = maximum(high, -low) + goal.slack
        if farthest * farthest * (left + right) >= bar * whole * left * right:
            ceiling = ceiling_term(g, share, low, high, left, right, False)
            if ceiling >= goal.floor and _is_boundary(g, at, at + size):
                block = scratch.blocks[kept]
                if g.rules.logarithmic:
                    ceiling = ceiling_term(g, share, low, high, left, right, True)
                block.start, block.ceiling, block.promise = at, ceiling, surplus * surplus / (left * right)
                scratch.before[kept, COUNT], scratch.before[kept, WEIGHT] = count + at, weight
                scratch.before[kept, SUMS] = amount
                kept += 1
        weight, amount, at = weight + more_weight, amount + more, at + size
    scratch.seen[COUNT], scratch.seen[WEIGHT], scratch.seen[SUMS] = count + at, weight, amount
    return at, kept


@inline_subkernel
def _class_ceiling(g: Grower, reach: float, tight: bool) -> float:
    """For the block `scratch.added` after `scratch.seen`; with a reach of 0, for the cut before it."""
    seen, added, least = g.scratch.seen, g.scratch.added, g.scratch.goal[0].least
    left, right = max(seen[WEIGHT], least), max(g.scratch.total[WEIGHT] - seen[WEIGHT] - added[WEIGHT], least)
    ceiling = 0.0
    for j in range(SUMS, n_live(g)):
        k = live(g, j)
        share = g.scratch.share[k]
        surplus = seen[k] - share * seen[WEIGHT]
        low = surplus - reach * share * (added[WEIGHT] - added[k])
        high = surplus + reach * (1 - share) * added[k]
        ceiling += ceiling_term(g, share, low, high, left, right, tight)
    return ceiling


@inline_subkernel
def _count_block(g: Grower, start: int, size: int) -> None:
    """Set `scratch.added` from the classes in the entries, which compare 32 at a time as bytes."""
    added = g.scratch.added
    added[COUNT] = added[WEIGHT] = size
    for i in range(start, start + size, 32):
        classes = convert(load(g.rows.entries, i, 32) >> FEWER_ROW_BITS, np.uint8) & 31
        for j in range(SUMS, n_live(g)):
            k = live(g, j)
            added[k] = (added[k] if i > start else 0.0) + popcount(movemask(classes == signed(k) - SUMS))


@subkernel
def _survey_classes(g: Grower, at: int, stop: int, size: int) -> tuple[int, int]:
    scratch, added, kept = g.scratch, g.scratch.added, 0
    while at + size <= stop and kept < MOST_BLOCKS:
        if g.rules.row_mask != MOST_ROWS and not g.rules.weight_mask:
            _count_block(g, at, size)
        else:
            tally(g, added, at, at + size)
        ceiling = _class_ceiling(g, 1.0, False)
        if ceiling >= scratch.goal[0].floor and _is_boundary(g, at, at + size):
            block = scratch.blocks[kept]
            block.start, block.promise = at, _class_ceiling(g, 0.0, False)
            block.ceiling = _class_ceiling(g, 1.0, True) if g.rules.logarithmic else ceiling
            assign(g, scratch.before[kept], scratch.seen, 1.0)
            kept += 1
        add(g, scratch.seen, added, 1.0)
        at += size
    return at, kept


@subkernel
def _scan(g: Grower, start: int, stop: int, cut_offset: int) -> None:
    """Try the cuts between entries[start:stop]. `scratch.seen` holds what precedes them."""
    scratch, at, size = g.scratch, start, BLOCK_ROWS
    if not g.several:
        size <<= int(stop - start >= 2048) + int(stop - start >= 16384)
        if not g.scalar:  # Each block costs a step for each class.
            size = max(size, 2 * n_live(g) + 16 & -BLOCK_ROWS)
        while stop - start > 2 * size and at + size < stop:
            if g.scalar:
                at, kept = _survey_scalar(g, at, stop - 1, size)
            else:
                at, kept = _survey_classes(g, at, stop - 1, size)
            best = 0
            if not (g.multiway and g.rules.c45):  # C4.5's choice depends on the order.
                for b in range(1, kept):
                    best = b if scratch.blocks[b].promise > scratch.blocks[best].promise else best
            for turn in range(kept):
                b = best if turn == 0 else turn - (turn <= best)
                if scratch.blocks[b].ceiling >= scratch.goal[0].floor:
                    assign(g, scratch.left, scratch.before[b], 1.0)
                    _try_cuts(g, scratch.blocks[b].start, scratch.blocks[b].start + size, cut_offset)
    assign(g, scratch.left, scratch.seen, 1.0)
    _try_cuts(g, at, stop - 1, cut_offset)


@inline_subkernel
def _first_key_from(g: Grower, start: int, stop: int, key: np.uint64) -> int:
    if start == stop or key_of(g.rows.entries[np.uint64(stop - 1)]) < key:
        return stop
    if key_of(g.rows.entries[np.uint64(start)]) >= key:
        return start
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if key_of(g.rows.entries[middle]) < key else (start, middle)
    return start


@subkernel
def landmarks(g: Grower, f: int, position: int) -> tuple[int, int, int]:
    """Where a sorted column's absent zeros belong, where its missing cells start, and 1 if it has such zeros.

    In a cut, the zeros count as one entry. Without any, both places are the same.
    """
    span, frame = g.stack.spans[f, position], g.stack.frames[f]
    known = _first_key_from(g, span.start, span.stop, MISSING_KEY)
    if span.stop - span.start == frame.stop - frame.start:
        return known, known, 0
    return _first_key_from(g, span.start, known, ZERO_KEY), known, 1


@subkernel
def search_sorted(g: Grower, f: int, position: int, n_sides: int) -> None:
    """Try every cut with the missing cells on the right and, if `n_sides` is 2, on the left."""
    scratch, span, total = g.scratch, g.stack.spans[f, position], g.stack.totals[f]
    zeros_at, known, has_zeros = landmarks(g, f, position)
    if known == span.stop and not has_zeros:
        assign(g, scratch.seen, total, 0.0)
        _scan(g, span.start, known, 0)
        return
    tally(g, scratch.missing, known, span.stop)
    for side in range(n_sides if known < span.stop else 1):
        if zeros_at > span.start:
            assign(g, scratch.seen, scratch.missing, float(side))
            _scan(g, span.start, zeros_at, side)
            if has_zeros:
                tally(g, scratch.left, span.start, zeros_at)
                add(g, scratch.left, scratch.missing, float(side))
                consider(g, 2 * zeros_at + side)
        if known > zeros_at:
            tally(g, scratch.beyond, zeros_at, known)
            assign(g, scratch.seen, total, 1.0)
            add(g, scratch.seen, scratch.beyond, -1.0)
            add(g, scratch.seen, scratch.missing, side - 1.0)
            assign(g, scratch.left, scratch.seen, 1.0)
            consider(g, 2 * (zeros_at + 1) + side)
            _scan(g, zeros_at, known, 2 + side)
    if known < span.stop:
        assign(g, scratch.left, total, 1.0)
        add(g, scratch.left, scratch.missing, -1.0)
        consider(g, 2 * (known + has_zeros))
