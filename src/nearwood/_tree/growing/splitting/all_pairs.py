"""Upper bounds on the gain of a small node's cuts, by comparing every cut with every row. Nothing is sorted.

A vector lane takes a cut, and each row in turn is added to the lanes that leave it on the left. A row's
amounts are rounded to 16 bits, so that one addition serves two of them: its weight and its one sum, or its
weight in each of two classes. The bounds allow for that rounding.
"""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.aligned import aligned_zeros
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.shuffle import concatenate
from ...._runtime.simd.vector import (
    convert,
    iota,
    load,
    load_scalar,
    maximum,
    minimum,
    reduce_max,
    reinterpret,
    splat,
    stack_array,
    store,
    where,
)
from ..criteria.bounds import gain_bound_term
from ..criteria.criterion import Criterion, active_stat, is_entropy_or_poisson, n_active_stats
from ..criteria.statistics import SUMS, WEIGHT
from ..data.rows import RowState, weight_of
from ..data.subtree_ranks import MAX_SMALL_ROWS
from ..records import signed, unshared_zeros, unsigned
from .column_tiles import BELOW_ALL_RANKS, TILE_COLUMNS, twice
from .rank_bounds import NO_GAIN

LANES = 8
CUTS_AT_ONCE = 4 * LANES
MAX_CELLS = 2048  # Of a batch of tiles. With their cuts, sums and bounds they stay in the first-level cache.
MAX_PASSES = 8  # Over the rows: one for every two classes at the node.
_MAX_TILE_CELLS = MAX_SMALL_ROWS * TILE_COLUMNS
_MAX_CUTS = MAX_CELLS + _MAX_TILE_CELLS + CUTS_AT_ONCE
_MAX_UNITS = 2**15 - MAX_SMALL_ROWS  # Rounding each row up still keeps a sum within 16 bits.
_FLOAT32_ROUNDING = 1e-6  # Relative to the largest sum. It is some ten roundings.

_ROUNDING = np.dtype(
    [
        ("weight_unit", "f8"),  # What a rounded amount of 1 stands for,
        ("sum_unit", "f8"),
        ("weight_error", "f8"),  # and how far a side's weight or deviation can be off.
        ("deviation_error", "f8"),
    ],
    align=True,
)


class AllPairs(Struct):
    """One thread's working space for a batch of tiles."""

    cells: np.ndarray  # int32: one tile after another, each row by row.
    # By cut.
    cuts: np.ndarray  # int32
    sums: np.ndarray  # int32 (passes, cuts): two rounded sums of the left side.
    bounds: np.ndarray  # float32
    # Of the node's rows.
    amounts: np.ndarray  # int32 (passes, rows): two rounded amounts, one in each half.
    class_number: np.ndarray  # By statistic: its place among the node's classes.
    rounding: np.ndarray  # One record.


def new_all_pairs(n_stats: int) -> AllPairs:
    n_passes = min((n_stats - SUMS + 1) // 2, MAX_PASSES)
    return AllPairs(
        cells=aligned_zeros((MAX_CELLS,), np.int32),
        cuts=aligned_zeros((_MAX_CUTS,), np.int32),
        sums=aligned_zeros((n_passes, _MAX_CUTS), np.int32),
        bounds=aligned_zeros((_MAX_CUTS,), np.float32),
        amounts=aligned_zeros((n_passes, MAX_SMALL_ROWS), np.int32),
        class_number=unshared_zeros(n_stats, np.uint32),
        rounding=unshared_zeros(1, _ROUNDING),
    )


@inline_subkernel
def _n_passes(criterion: Criterion) -> int:
    return (n_active_stats(criterion) - SUMS + 1) >> 1


@inline_subkernel
def round_amounts(pairs: AllPairs, criterion: Criterion, rows: RowState, first_row: int, n_rows: int) -> None:
    """Whole weights of the usual size lose nothing. A numeric target is rounded as its deviation."""
    rounding, total_weight, mean = pairs.rounding[0], criterion.total[WEIGHT], criterion.mean[SUMS]
    rounding.weight_unit, rounding.weight_error, weight_scale = 1.0, 0.0, 1.0
    if total_weight > _MAX_UNITS:
        rounding.weight_unit, weight_scale = total_weight / _MAX_UNITS, _MAX_UNITS / total_weight
        rounding.weight_error = rounding.weight_unit * (n_rows + 1) / 2
    rounding.sum_unit, sum_scale = rounding.weight_unit, weight_scale
    rounding.deviation_error = rounding.weight_error + _FLOAT32_ROUNDING * total_weight
    if not rows.is_classifier:
        reach = 1.0 + criterion.state[0].rounding  # No left side deviates by more.
        for row in range(first_row, first_row + n_rows):
            reach += abs(rows.weighted_y[0, unsigned(row)] - mean * weight_of(rows, unsigned(row))) / 2
        rounding.sum_unit, sum_scale = reach * (1 / _MAX_UNITS), _MAX_UNITS / reach
        rounding.deviation_error = rounding.sum_unit * (n_rows + 1) / 2
    if not rows.single_sum:
        for j in range(SUMS, n_active_stats(criterion)):
            pairs.class_number[active_stat(criterion, j)] = j - SUMS
        for p in range(_n_passes(criterion)):
            store(pairs.amounts, p * MAX_SMALL_ROWS, splat(np.int32(0), MAX_SMALL_ROWS))
    for i in range(n_rows):
        row = unsigned(first_row + i)
        weight = weight_of(rows, row)
        rounded_weight = signed(np.rint(weight * weight_scale))
        if rows.single_sum:
            amount = rows.weighted_y[0, row] - (0.0 if rows.is_classifier else mean * weight)
            rounded_sum = signed(np.rint(amount * sum_scale))
            store(pairs.amounts, i, rounded_weight | (rounded_sum << 16))
        else:
            number = signed(pairs.class_number[np.uint32(rows.class_slot[0, row])])
            at = (number >> 1) * MAX_SMALL_ROWS + i
            store(pairs.amounts, at, rounded_weight << (16 * (number & 1)))


@inline_subkernel
def _if_left(cuts: Any, ranks: Any, amounts: np.int32) -> Any:
    return reinterpret(where(cuts < ranks, np.int32(0), amounts), np.int16)


@inline_subkernel
def sum_left_sides(
    pairs: AllPairs, criterion: Criterion, start: int, n_rows: int, first: int, last: int
) -> None:
    """Fill the sums of cuts first:last, which are those of the tile at `cells[start]`, and of a few more."""
    for p in range(_n_passes(criterion)):
        for at in range(first, last, CUTS_AT_ONCE):
            cuts_a, cuts_b = load(pairs.cuts, at, LANES), load(pairs.cuts, at + LANES, LANES)
            cuts_c, cuts_d = load(pairs.cuts, at + 2 * LANES, LANES), load(pairs.cuts, at + 3 * LANES, LANES)
            sums_a = sums_b = sums_c = sums_d = reinterpret(splat(np.int32(0), LANES), np.int16)
            for i in range(n_rows):
                ranks = twice(pairs.cells, start + i * TILE_COLUMNS)
                amounts = load_scalar(pairs.amounts, p * MAX_SMALL_ROWS + i)
                sums_a += _if_left(cuts_a, ranks, amounts)
                sums_b += _if_left(cuts_b, ranks, amounts)
                sums_c += _if_left(cuts_c, ranks, amounts)
                sums_d += _if_left(cuts_d, ranks, amounts)
            sums = concatenate(concatenate(sums_a, sums_b), concatenate(sums_c, sums_d))
            store(pairs.sums, p * _MAX_CUTS + at, reinterpret(sums, np.int32))


@subkernel
def count_left_sides(
    pairs: AllPairs, criterion: Criterion, lows: Any, start: int, n_rows: int, first: int, last: int
) -> None:
    """As `sum_left_sides`, for cuts at all ranks from `lows` on: a histogram, and then its running sums."""
    sums, places = pairs.sums, stack_array(np.int32, _MAX_TILE_CELLS)
    n_cuts = (last - first) // TILE_COLUMNS
    for at in range(0, n_rows * TILE_COLUMNS, LANES):
        bins = minimum(maximum(load(pairs.cells, start + at, LANES) - lows, 0), n_cuts)
        store(places, at, bins * TILE_COLUMNS + (iota(LANES) & (TILE_COLUMNS - 1)))
    for p in range(_n_passes(criterion)):
        histogram = sums[p, first:]
        for at in range(0, last - first, LANES):
            store(histogram, at, splat(np.int32(0), LANES))
        for i in range(n_rows):
            amounts = pairs.amounts[p, i]
            for column in range(TILE_COLUMNS):
                histogram[np.uint32(places[i * TILE_COLUMNS + column])] += amounts
        running = splat(np.int32(0), TILE_COLUMNS)
        for at in range(0, last - first, TILE_COLUMNS):
            running += load(histogram, at, TILE_COLUMNS)
            store(histogram, at, running)


@subkernel
def bound_cuts(pairs: AllPairs, criterion: Criterion, min_weight: float, n_cuts: int) -> float:
    """Fill `bounds`, up to a multiple of CUTS_AT_ONCE. Return the highest."""
    store(pairs.bounds, n_cuts, splat(np.float32(NO_GAIN), CUTS_AT_ONCE))
    if is_entropy_or_poisson(criterion):  # Its terms would leave the range of float32.
        return _bound_cuts(pairs, criterion, min_weight, n_cuts, splat(0.0, LANES))
    return _bound_cuts(pairs, criterion, min_weight, n_cuts, splat(np.float32(0), LANES))


@inline_subkernel
def _rounded_sum(pairs: AllPairs, at: int, number: int) -> Any:
    """For eight cuts, the sums of the amount with this number."""
    both = load(pairs.sums, (number >> 1) * _MAX_CUTS + at, LANES)
    return convert(convert(both >> (16 * (number & 1)), np.int16), np.int32)


@inline_subkernel
def _bound_cuts(pairs: AllPairs, criterion: Criterion, min_weight: float, n_cuts: int, zeros: Any) -> float:
    """The work is done in the type of `zeros`."""
    rounding, total_weight, first_mean = pairs.rounding[0], criterion.total[WEIGHT], criterion.mean[SUMS]
    weight_unit, weight_error = rounding.weight_unit, rounding.weight_error
    sum_unit, error = rounding.sum_unit, rounding.deviation_error
    highest = splat(np.float32(NO_GAIN), LANES)
    for at in range(0, n_cuts, LANES):
        rounded_weight = _rounded_sum(pairs, at, signed(0))
        for number in range(1, n_active_stats(criterion) - SUMS):
            rounded_weight += _rounded_sum(pairs, at, number)
        weight = convert(rounded_weight, zeros) * weight_unit
        left = maximum(weight - weight_error, min_weight)
        right = maximum((total_weight - weight_error) - weight, min_weight)
        bound = zeros
        for j in range(SUMS, n_active_stats(criterion)):
            mean = first_mean if criterion.single_sum else criterion.mean[active_stat(criterion, j)]
            deviation = convert(_rounded_sum(pairs, at, j - SUMS + criterion.single_sum), zeros) * sum_unit
            if criterion.is_classifier:
                deviation -= weight * mean
            bound += gain_bound_term(criterion, mean, deviation - error, deviation + error, left, right, None)
        is_allowed = minimum(weight, total_weight - weight) >= min_weight - weight_error
        is_cut = load(pairs.cuts, at, LANES) > BELOW_ALL_RANKS
        narrow = where(is_cut & is_allowed, convert(bound, np.float32), NO_GAIN)
        store(pairs.bounds, at, narrow)
        highest = maximum(highest, narrow)
    return np.float64(reduce_max(highest))
