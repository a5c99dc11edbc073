"""Try the cuts of a sorted column 32 at a time, for Gini impurity on rows that all weigh the same.

The entries hold their classes, so comparing them gives a bit for each row of a class, and a table turns the
bits into running counts. The gains of all 32 cuts are then bounded side by side, in float32.
"""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.shuffle import concatenate, mask_of_bits, popcount
from ...._runtime.simd.vector import (
    convert,
    count_trailing_zeros,
    iota,
    last_lane,
    load,
    movemask,
    multiply_add,
    reduce_max,
    splat,
    where,
)
from ..criteria.criterion import GINI, Criterion, active_stat, n_active_stats, set_stats
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.entries import CLASS_MASK, ENTRY_LANES, KEY_SHIFT, MAX_ROWS, ROW_BITS, ROW_BITS_BESIDE_CLASS
from ..data.rows import RowState
from ..records import signed
from .splitter import Splitter, evaluate_split, threshold_cut

# For each byte, how many of its lowest 1, 2, ... 8 bits are set: 0b00001101 has 1, 1, 2, 3, 3, 3, 3, 3.
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_RUNNING_COUNTS = _BITS.cumsum(axis=1, dtype=np.float32)
# A deviation is off by at most 4e-7 of itself plus 1e-5, and the last class's by the sum of the others'.
# So the true sum of their squares is below (ours + _SQUARES_SLACK) * _SQUARES_MARGIN.
_SQUARES_SLACK, _SQUARES_MARGIN = 0.01, 1 + 1e-4


@inline_subkernel
def can_count_classes(rows: RowState) -> bool:
    """Whether the entries alone give the statistics. This is for a classifier of one output."""
    return not rows.weight_mask and (rows.single_sum or rows.row_mask != MAX_ROWS)


@inline_subkernel
def can_count_cuts(criterion: Criterion, rows: RowState) -> bool:
    return criterion.kind == GINI and can_count_classes(rows)


@inline_subkernel
def _class_slots(rows: RowState, at: int) -> Any:
    """Where the class of each of 32 entries is in the statistics, as bytes. Of two, class 0 has no place."""
    entries = load(rows.entries, at, ENTRY_LANES)
    if rows.single_sum:
        return (convert(entries >> ROW_BITS, np.uint8) & 1) + (SUMS - 1)
    return (convert(entries >> ROW_BITS_BESIDE_CLASS, np.uint8) & CLASS_MASK) + SUMS


@inline_subkernel
def _running_counts(bits: int) -> Any:
    first = load(_RUNNING_COUNTS, 8 * (bits & 255), 8)
    second = load(_RUNNING_COUNTS, 8 * ((bits >> 8) & 255), 8) + last_lane(first)
    third = load(_RUNNING_COUNTS, 8 * ((bits >> 16) & 255), 8) + last_lane(second)
    fourth = load(_RUNNING_COUNTS, 8 * (bits >> 24), 8) + last_lane(third)
    return concatenate(concatenate(first, second), concatenate(third, fourth))


@inline_subkernel
def _key_changes(rows: RowState, at: int) -> int:
    """A bit for each of 32 entries whose key differs from the next one's."""
    differences = load(rows.entries, at, ENTRY_LANES) ^ load(rows.entries, at + 1, ENTRY_LANES)
    return movemask(convert(differences >> KEY_SHIFT, np.uint32) != 0)


@inline_subkernel
def _first_lanes(count: int) -> int:
    return (1 << min(max(count, 0), ENTRY_LANES)) - 1


@subkernel
def try_counted_cuts(splitter: Splitter, rows: RowState, start: int, stop: int, cut_offset: int) -> None:
    """As `try_cuts`. A cut gains W / (W_L W_R) times the sum of the classes' squared deviations."""
    criterion, search, left, counts = splitter.criterion, splitter.state[0], splitter.left, splitter.part
    total_weight, weight = criterion.total[WEIGHT], left[WEIGHT]
    min_side = signed(search.min_side_weight)
    gain_per_ratio = total_weight * _SQUARES_MARGIN
    ratio_per_gain = 1 / gain_per_ratio
    # The last class is not counted, as the deviations add up to zero. With a single sum, that is class 0.
    n_counted = n_active_stats(criterion) - (0 if splitter.single_sum else 1)
    steps = convert(iota(ENTRY_LANES), np.float32) + 1.0
    set_stats(criterion, counts, left, 1.0)
    for at in range(start, stop, ENTRY_LANES):
        slots = _class_slots(rows, at)
        squares, last = splat(np.float32(_SQUARES_SLACK), ENTRY_LANES), splat(np.float32(-0.0), ENTRY_LANES)
        for j in range(SUMS, n_counted):
            k = active_stat(criterion, j)
            bits, share = movemask(slots == k), criterion.mean[k]
            deviations = multiply_add(steps, -share, _running_counts(bits)) + (counts[k] - share * weight)
            squares = multiply_add(deviations, deviations, squares)
            last += deviations
            counts[k] += popcount(bits)
        squares = multiply_add(last, last, squares)
        products = (steps + weight) * ((total_weight - weight) - steps)
        may_win = movemask(squares >= products * (search.gain_to_beat * ratio_per_gain))
        if may_win:
            too_light = _first_lanes(min_side - 1 - signed(weight))
            in_range = _first_lanes(min(stop - at, signed(total_weight - weight) - min_side))
            may_win &= _key_changes(rows, at) & in_range & ~too_light
        while may_win:  # The most promising cut goes first.
            ratios = where(mask_of_bits(np.uint32(may_win)), squares / products, 0.0)
            highest = reduce_max(ratios)
            if highest * gain_per_ratio < search.gain_to_beat:
                break
            lane = count_trailing_zeros(movemask(ratios == highest))
            may_win ^= 1 << lane
            rest = left[COUNT] = left[WEIGHT] = weight + lane + 1
            for j in range(SUMS, n_counted):
                k = active_stat(criterion, j)
                left[k] = counts[k] - popcount(movemask(slots == k) >> (lane + 1))
                rest -= left[k]
            if not splitter.single_sum:
                left[active_stat(criterion, n_counted)] = rest
            evaluate_split(splitter, threshold_cut(at + lane + 1, cut_offset))
        weight += ENTRY_LANES
