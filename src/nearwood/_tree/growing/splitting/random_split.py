"""One random threshold for a sorted or a gathered column, as in extremely randomised trees."""

from typing import Any

import numpy as np

from ...._data.matrix_view import MatrixView
from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import (
    load,
    maximum,
    minimum,
    movemask,
    reduce_add,
    reduce_max,
    reduce_min,
    splat,
    store,
    where,
)
from ..criteria.criterion import add_stats, set_stats
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.gathering import Gatherer, is_sparse, sum_selected
from ..data.rows import RowState, weight_of
from ..partition.routing import midpoint
from ..randomness import MISSING_SIDE_STREAM, THRESHOLD_STREAM, node_uniform, random_threshold
from ..records import Record, signed, unsigned
from .sorted_column import right_is_quicker, sum_entries, value_at, zero_and_missing_offsets
from .splitter import Splitter, evaluate_split, threshold_cut


@inline_subkernel
def _draw_threshold(splitter: Splitter, low: float, high: float) -> float:
    search = splitter.state[0]
    uniform = node_uniform(search.path, THRESHOLD_STREAM, search.feature, splitter.draw_seed)
    return random_threshold(uniform, low, high)


@inline_subkernel
def _draw_missing_left(splitter: Splitter) -> int:
    search = splitter.state[0]
    return signed(node_uniform(search.path, MISSING_SIDE_STREAM, search.feature, splitter.draw_seed) < 0.5)


@subkernel
def draw_cut(splitter: Splitter, matrix: MatrixView, rows: RowState, node: Record, column: Record) -> int:
    """Draw a threshold evenly between the column's extremes, and a side for its missing cells."""
    search = splitter.state[0]
    _, missing_start, has_zeros = zero_and_missing_offsets(rows, column, search.n_rows)
    start, last = column.start, missing_start + has_zeros - 1
    low = value_at(matrix, rows, node, column, start)
    high = value_at(matrix, rows, node, column, last)
    if low == high:  # Only the missing cells can be split off.
        return threshold_cut(last + 1, 0)
    threshold = _draw_threshold(splitter, low, high)
    if threshold < high:  # Otherwise an end is infinite, and the highest values are split off.
        search.threshold = threshold
    while start < last:  # A binary search for the first place that goes right.
        middle = (start + last) >> 1
        value = value_at(matrix, rows, node, column, middle)
        if value > threshold or value == high:
            last = middle
        else:
            start = middle + 1
    return threshold_cut(start, _draw_missing_left(splitter) if missing_start < column.stop else 0)


@subkernel
def try_one_cut(splitter: Splitter, rows: RowState, column: Record, cut: int) -> None:
    criterion, left = splitter.criterion, splitter.left
    place, missing_left = cut >> 1, cut & 1
    zeros_at, missing_start, has_zeros = zero_and_missing_offsets(rows, column, splitter.state[0].n_rows)
    sum_entries(splitter, rows, splitter.missing, missing_start, column.stop)
    if right_is_quicker(column, place, zeros_at, missing_start, has_zeros):
        sum_entries(splitter, rows, splitter.part, place - has_zeros, missing_start)
        set_stats(criterion, left, criterion.total, 1.0)
        add_stats(criterion, left, splitter.part, -1.0)
        missing_factor = missing_left - 1.0  # They are in it already.
    else:
        sum_entries(splitter, rows, left, column.start, place)
        missing_factor = float(missing_left)
    add_stats(criterion, left, splitter.missing, missing_factor)
    evaluate_split(splitter, cut)


@subkernel
def try_random_threshold(
    splitter: Splitter, rows: RowState, gatherer: Gatherer, values: np.ndarray, n_cells: int
) -> bool:
    """Try the split that `draw_cut` would, given the column's gathered cells. Return whether it varies."""
    criterion, search = splitter.criterion, splitter.state[0]
    has_zeros = n_cells < search.n_rows
    if has_zeros:  # One stands for all.
        values[n_cells] = 0.0
    low, high, has_missing = _extremes(values, n_cells + has_zeros)
    missing_left = 0
    if low < high:
        threshold = _draw_threshold(splitter, low, high)
        if not threshold < high:
            threshold = _threshold_below(values[: n_cells + has_zeros], high)
        if has_missing:
            missing_left = _draw_missing_left(splitter)
    elif low == high and has_missing:
        threshold = np.inf
    else:
        return False
    search.threshold = threshold

    # Add up one side: that without the zeros, or else the narrower, which tends to have fewer rows.
    adds_left = threshold < 0 if has_zeros else threshold - low < high - threshold
    is_dense = not is_sparse(gatherer)
    if rows.single_sum and is_dense:
        _sum_left(rows, search.first_row, values[:n_cells], threshold, missing_left, splitter.left)
    else:
        n_selected = unsigned(0)
        for i in range(n_cells):
            goes_left = (values[i] <= threshold) | (np.isnan(values[i]) & (missing_left == 1))
            gatherer.selected[n_selected] = i if is_dense else gatherer.selected[i]
            n_selected += unsigned(goes_left == adds_left)
        sum_selected(gatherer, rows, search.first_row, signed(n_selected), splitter.part)
        set_stats(criterion, splitter.left, criterion.total, 0.0 if adds_left else 1.0)
        add_stats(criterion, splitter.left, splitter.part, 1.0 if adds_left else -1.0)
    evaluate_split(splitter, threshold_cut(0, missing_left))
    return True


@inline_subkernel
def _extremes(values: np.ndarray, n_cells: int) -> tuple[float, float, bool]:
    """The lowest and the highest of the first values, and whether any is missing."""
    store(values, n_cells, splat(values[0], 8))
    lows, highs = splat(np.inf, 8), splat(-np.inf, 8)
    is_missing = lows != lows
    for at in range(0, n_cells, 8):
        block = load(values, at, 8)
        lows, highs = minimum(block, lows), maximum(block, highs)
        is_missing |= block != block
    return reduce_min(lows), reduce_max(highs), movemask(is_missing) != 0


@subkernel
def _threshold_below(values: np.ndarray, high: float) -> float:
    """The one that splits off the highest values."""
    below = -np.inf
    for i in range(len(values)):
        if below < values[i] < high:
            below = values[i]
    return midpoint(below, high)


@inline_subkernel
def _or_else(values: Any, missing_value: float) -> Any:
    return where(values == values, values, missing_value)


@inline_subkernel
def _sum_left(
    rows: RowState,
    first_row: np.uint64,
    values: np.ndarray,
    threshold: float,
    missing_left: int,
    out: np.ndarray,
) -> None:
    """With a single sum, set `out` to the statistics of the rows that go left."""
    missing_value = -np.inf if missing_left else np.nan
    counts = weights = y_sums = splat(0.0, 4)
    n_whole = len(values) // 4 * 4
    for at in range(0, n_whole, 4):
        goes_left = _or_else(load(values, at, 4), missing_value) <= threshold
        counts += where(goes_left, 1.0, 0.0)
        if rows.weight_mask:
            weights += where(goes_left, load(rows.weight, signed(first_row) + at, 4), 0.0)
        y_sums += where(goes_left, load(rows.weighted_y, signed(first_row) + at, 4), 0.0)
    count, y_sum = reduce_add(counts), reduce_add(y_sums)
    weight = reduce_add(weights) if rows.weight_mask else count
    for i in range(n_whole, len(values)):
        share = np.float64(_or_else(values[i], missing_value) <= threshold)
        count += share
        weight += share * weight_of(rows, first_row + unsigned(i))
        y_sum += share * rows.weighted_y[0, first_row + unsigned(i)]
    out[COUNT], out[WEIGHT], out[SUMS] = count, weight, y_sum
