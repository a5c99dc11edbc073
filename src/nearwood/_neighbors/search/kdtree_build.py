"""Building the k-d tree.

Rows are split at the mean of their widest column, as usual, but several such cuts make one node with up to 16
children. A node keeps their tight boxes by column, so that one pass of vector arithmetic measures them all.
"""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.aligned import aligned_zeros
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.memory import prefetch
from ..._runtime.simd.vector import (
    count_trailing_zeros,
    int64,
    load,
    load_scalar,
    maximum,
    minimum,
    movemask,
    multiply_add,
    reduce_max,
    stack_array,
    store,
    where,
)
from ..bits import ceil_div
from ..metrics.row_matrix import RowMatrix
from ..metrics.transform import FilterTransform, transform_rows

FANOUT = 16  # The most children of a node,
LEAF_SIZE = 32  # and the most rows of a leaf. Each is one vector.
FIRST, COUNT = 0, 1
INNER, ABSENT = 0, -1  # The COUNT of a child that is no leaf.
_LOW, _HIGH = 0, 1
_LEVEL_RATIO = 10  # Of the largest sizes on two levels. Cuts are uneven, so this fills most nodes.
_COLUMNS_AT_ONCE = 8
_ROWS_AT_ONCE = 256
_MIN_THREADED_CELLS = 50_000
_MAX_TASK_CELLS = 1 << 23
_TASKS_PER_THREAD = 4  # Nodes differ in size, so each thread gets several turns.


class KDTreeArrays(Struct):
    transform: FilterTransform
    boxes: np.ndarray  # (node, column, low or high, child)
    # int32 (node, FIRST or COUNT, child). A leaf has a range of positions; an INNER child, its node as FIRST.
    children: np.ndarray
    leaf_cells: np.ndarray  # A leaf's coordinates, column after column, from its first position * n_columns.
    order: np.ndarray  # The row at each position.
    depth: int


@inline_subkernel
def _widest_column(
    points: np.ndarray, caps: np.ndarray, order: np.ndarray, start: int, stop: int
) -> tuple[int, Any]:
    """The column in which a sample of the rows varies most, and its mean there."""
    n_columns, size = points.shape[1], stop - start
    n_sampled = 16 if size < 256 else 64 if size < 16384 else 256  # A poor cut costs more near the root.
    sample_step = size // n_sampled
    means = stack_array(np.float64, _COLUMNS_AT_ONCE)
    variances = stack_array(np.float64, _COLUMNS_AT_ONCE)
    best_column, best_variance, best_mean = 0, -1.0, 0.0
    for first in range(0, n_columns, _COLUMNS_AT_ONCE):
        origin = load(points, load_scalar(order, start) * n_columns + first, _COLUMNS_AT_ONCE)
        origin = where(origin == origin, origin, 0.0)  # Sums about a nearby origin keep their digits.
        sums = squares = origin * 0.0
        for sampled in range(n_sampled):
            point = load_scalar(order, start + sampled * sample_step)
            offsets = load(points, point * n_columns + first, _COLUMNS_AT_ONCE) - origin
            offsets = where(offsets == offsets, offsets, 0.0)
            sums = sums + offsets
            squares = multiply_add(offsets, offsets, squares)
        mean_offsets = sums * (1 / n_sampled)
        store(means, 0, origin + mean_offsets)
        store(variances, 0, squares * (1 / n_sampled) - mean_offsets * mean_offsets)
        for lane in range(min(_COLUMNS_AT_ONCE, n_columns - first)):
            # Categories are at most 1 apart whatever their codes, which is a variance of at most 1/4.
            variance = minimum(load_scalar(variances, lane), load_scalar(caps, first + lane) / 4)
            is_wider = variance > best_variance
            best_column = where(is_wider, first + lane, best_column)
            best_mean = where(is_wider, load_scalar(means, lane), best_mean)
            best_variance = maximum(variance, best_variance)
    return best_column, best_mean


@inline_subkernel
def _partition(
    points: np.ndarray, caps: np.ndarray, order: np.ndarray, scratch: np.ndarray, start: int, stop: int
) -> int:
    """Split a range of `order` at the mean of its widest column. Return where the upper part starts."""
    column, mean = _widest_column(points, caps, order, start, stop)
    n_columns = points.shape[1]
    values = stack_array(np.float64, _ROWS_AT_ONCE)
    low_end = high_end = start
    for first in range(start, stop, _ROWS_AT_ONCE):
        size = min(_ROWS_AT_ONCE, stop - first)
        for at in range(size):  # In a loop of their own, many of these loads are on their way at once.
            store(values, at, load_scalar(points, load_scalar(order, first + at) * n_columns + column))
        for at in range(size):  # Write each point to both sides, and advance one, which spares a branch.
            point = load_scalar(order, first + at)
            is_low = load_scalar(values, at) <= mean
            store(order, low_end, point)
            store(scratch, high_end, point)
            low_end += is_low
            high_end += 1 - is_low
    for at in range(high_end - start):
        store(order, low_end + at, load_scalar(scratch, start + at))
    # If all fell on one side, any cut will do: the boxes are measured afterwards.
    return low_end if start < low_end < stop else (start + stop) // 2


@kernel
def _split_nodes(
    points: np.ndarray, caps: np.ndarray, order: np.ndarray, scratch: np.ndarray, children: np.ndarray
) -> None:
    """Each node starts with one child. Split its largest until it is full, or all are a level smaller."""
    for node in range(len(children)):
        firsts, counts = children[node, FIRST], children[node, COUNT]
        max_child_size = LEAF_SIZE
        while max_child_size * _LEVEL_RATIO < counts[0]:
            max_child_size *= _LEVEL_RATIO
        for new_child in range(1, FANOUT):
            sizes = load(counts, 0, FANOUT)
            largest = count_trailing_zeros(movemask(sizes == reduce_max(sizes)))
            if counts[largest] <= max_child_size:
                break
            start = int64(firsts[largest])
            stop = start + counts[largest]
            cut = _partition(points, caps, order, scratch, start, stop)
            counts[largest] = cut - start
            firsts[new_child] = cut
            counts[new_child] = stop - cut


@kernel
def _fill_nodes(tree: KDTreeArrays, points: np.ndarray, start: int, stop: int) -> None:
    """Write the leaves and the boxes of these nodes. The boxes of the level below must be there."""
    n_columns = points.shape[1]
    for node in range(start, stop):
        for child in range(FANOUT):
            first = tree.children[node, FIRST, child]
            for position in range(first, first + tree.children[node, COUNT, child]):
                point_start = load_scalar(tree.order, position) * n_columns
                prefetch(points, point_start)
                prefetch(points, point_start + n_columns - 1)
        for child in range(FANOUT):
            first, count = tree.children[node, FIRST, child], tree.children[node, COUNT, child]
            if count == ABSENT:
                continue
            for column in range(n_columns):
                low, high = np.inf, -np.inf
                has_missing = False
                for at in range(count):
                    value = load_scalar(points, load_scalar(tree.order, first + at) * n_columns + column)
                    store(tree.leaf_cells, first * n_columns + column * count + at, value)
                    low = minimum(np.float64(value), low)
                    high = maximum(np.float64(value), high)
                    has_missing |= value != value
                if count == INNER:
                    for grandchild in range(FANOUT):
                        if tree.children[first, COUNT, grandchild] != ABSENT:
                            low = min(low, tree.boxes[first, column, _LOW, grandchild])
                            high = max(high, tree.boxes[first, column, _HIGH, grandchild])
                # A missing cell adds nothing to a distance, as if it were wherever the query is.
                tree.boxes[node, column, _LOW, child] = -np.inf if has_missing else low
                tree.boxes[node, column, _HIGH, child] = np.inf if has_missing else high


def build_tree(transform: FilterTransform, rows: RowMatrix, chosen: np.ndarray, threads: int) -> KDTreeArrays:
    """Split the chosen rows a level at a time from the root down, and then measure the boxes from below."""
    n_points, n_columns = len(chosen), len(transform.columns)
    if n_points * n_columns <= _MIN_THREADED_CELLS:
        threads = 1
    n_tasks = max(_TASKS_PER_THREAD * threads, n_points * n_columns // _MAX_TASK_CELLS)
    points = transform_rows(transform, rows, chosen, threads=threads, padding=_COLUMNS_AT_ONCE)[:, :, 0]
    order = np.arange(n_points, dtype=np.int32)
    scratch = np.empty(n_points, np.int32)

    def tasks_of(level: np.ndarray) -> list[tuple[int, int]]:
        return chunk_ranges(len(level), ceil_div(len(level), n_tasks))

    levels: list[np.ndarray] = []
    n_nodes = 0
    firsts, counts = np.array([0]), np.array([n_points])
    while len(firsts):
        level = np.full((len(firsts), 2, FANOUT), ABSENT, np.int32)
        level[:, FIRST, 0] = firsts
        level[:, COUNT, 0] = counts
        parts = [level[start:stop] for start, stop in tasks_of(level)]
        parallel_map(lambda part: _split_nodes(points, transform.caps, order, scratch, part), parts, threads)
        levels.append(level)
        n_nodes += len(level)
        is_inner = level[:, COUNT] > LEAF_SIZE  # These children are the nodes of the next level.
        firsts, counts = level[:, FIRST][is_inner], level[:, COUNT][is_inner]
        level[:, FIRST][is_inner] = n_nodes + np.arange(len(firsts))
        level[:, COUNT][is_inner] = INNER

    tree = KDTreeArrays(
        transform=transform,
        boxes=aligned_zeros((n_nodes, n_columns, 2, FANOUT), points.dtype),
        children=np.concatenate(levels),
        leaf_cells=np.zeros(n_points * n_columns + LEAF_SIZE, points.dtype),  # Leaves are read at full size.
        order=order,
        depth=len(levels),
    )
    first_node = n_nodes
    for level in reversed(levels):
        first_node -= len(level)
        spans = [(first_node + start, first_node + stop) for start, stop in tasks_of(level)]
        parallel_map(lambda span: _fill_nodes(tree, points, *span), spans, threads)
    return tree if n_points == rows.n_rows else tree.replace(order=chosen[order])
