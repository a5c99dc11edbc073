"""The nodes of a k-d tree: splitting points into them, and measuring their boxes.

Points are split at the mean of their widest column, as usual, but several such cuts make one node with up to
16 children. A node keeps their tight boxes by column, so one pass of vector arithmetic measures them all.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, kernel
from ..._runtime.simd.vector import (
    convert,
    count_trailing_zeros,
    int64,
    load,
    load_scalar,
    maximum,
    minimum,
    movemask,
    multiply_add,
    reduce_max,
    reduce_min,
    splat,
    stack_array,
    store,
    where,
)

FANOUT = 16  # The most children of a node,
LEAF_SIZE = 32  # and the most rows of a leaf. Each is one vector.
# Children are int32 (node, FIRST or COUNT, child). A leaf is a range of positions.
FIRST, COUNT = 0, 1
INNER, ABSENT = 0, -1  # The COUNT of a child that is no leaf. An INNER one has its node as FIRST.
_LOW, _HIGH = 0, 1
_LEVEL_RATIO = 10  # Of the largest sizes on two levels. Cuts are uneven, so this fills most nodes.
_COLUMNS_AT_ONCE = 8
POINT_PADDING = _COLUMNS_AT_ONCE  # Points that must follow the last, as its columns are read in vectors.

# One split of a range of positions. The points up to `value` in `column` came before `middle`.
CUT = np.dtype([("start", "i8"), ("middle", "i8"), ("column", "i8"), ("value", "f8")], align=True)
_NO_CUTS = np.empty(0, CUT)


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
def partition(
    points: np.ndarray, order: np.ndarray, scratch: np.ndarray, start: int, stop: int, column: int, cut: float
) -> int:
    """Split a range of `order` at a value of one column. Return where the upper part starts."""
    n_columns = points.shape[1]
    value = convert(cut, points)
    low_end, n_high = start, 0
    for position in range(start, stop):  # Write each point to both sides and advance one, to spare a branch.
        point = load_scalar(order, position)
        is_low = load_scalar(points, point * n_columns + column) <= value
        store(order, low_end, point)
        store(scratch, n_high, point)
        low_end += is_low
        n_high += 1 - is_low
    for at in range(n_high):
        store(order, low_end + at, load_scalar(scratch, at))
    return low_end


@inline_subkernel
def _start_node(children: np.ndarray, node: int, first: int, count: int) -> None:
    """Give a node all its points as one child."""
    store(children, (2 * node + FIRST) * FANOUT, splat(np.int32(0), FANOUT))
    store(children, (2 * node + COUNT) * FANOUT, splat(np.int32(ABSENT), FANOUT))
    children[node, FIRST, 0] = first
    children[node, COUNT, 0] = count


@kernel
def _split_nodes(
    points: np.ndarray,
    caps: np.ndarray,
    edges: np.ndarray,
    order: np.ndarray,
    scratch: np.ndarray,
    children: np.ndarray,
    cuts: np.ndarray,
) -> tuple[int, int, int]:
    """Grow the trees breadth first. Return the numbers of nodes, of levels and of cuts."""
    n_nodes = level_end = len(edges) - 1
    for root in range(n_nodes):
        _start_node(children, root, edges[root], edges[root + 1] - edges[root])
    node = n_cuts = depth = 0
    while node < n_nodes:
        firsts, counts = children[node, FIRST], children[node, COUNT]
        max_child_size = LEAF_SIZE
        while max_child_size * _LEVEL_RATIO < counts[0]:
            max_child_size *= _LEVEL_RATIO
        # Split the largest child until the node is full, or all are a level smaller.
        for new_child in range(1, FANOUT):
            sizes = load(counts, 0, FANOUT)
            largest = count_trailing_zeros(movemask(sizes == reduce_max(sizes)))
            if counts[largest] <= max_child_size:
                break
            start = int64(firsts[largest])
            stop = start + counts[largest]
            column, mean = _widest_column(points, caps, order, start, stop)
            middle = partition(points, order, scratch, start, stop, column, mean)
            if not start < middle < stop:  # Then any cut will do: the boxes are measured afterwards.
                middle = (start + stop) // 2
            counts[largest] = middle - start
            firsts[new_child] = middle
            counts[new_child] = stop - middle
            if len(cuts):
                cut = cuts[n_cuts]
                cut.start, cut.middle, cut.column, cut.value = start, middle, column, mean
                n_cuts += 1
        for child in range(FANOUT):
            if counts[child] > LEAF_SIZE:
                _start_node(children, n_nodes, int64(firsts[child]), int64(counts[child]))
                firsts[child] = n_nodes
                counts[child] = INNER
                n_nodes += 1
        node += 1
        if node == level_end:
            level_end = n_nodes
            depth += 1
    return n_nodes, depth, n_cuts


def split_points(
    points: np.ndarray, caps: np.ndarray, edges: np.ndarray, keeps_cuts: bool = False
) -> tuple[np.ndarray, np.ndarray, int, np.ndarray]:
    """Grow a tree on the points between each two `edges`. Their roots are the first nodes.

    Return the children, the point at each position, the greatest depth and, if asked, the cuts in turn.
    """
    n_points = int(edges[-1])
    # At most one node in 15 points is full. The others shrink tenfold a level, so they add one in 28.
    children = np.empty((len(edges) + n_points // 8, 2, FANOUT), np.int32)
    order = np.arange(n_points, dtype=np.int32)
    cuts = np.empty(n_points, CUT) if keeps_cuts else _NO_CUTS
    n_nodes, depth, n_cuts = _split_nodes(points, caps, edges, order, np.empty_like(order), children, cuts)
    return children[:n_nodes].copy(), order, depth, cuts[:n_cuts]


@kernel
def fill_nodes(
    points: np.ndarray, order: np.ndarray, children: np.ndarray, boxes: np.ndarray, leaf_cells: np.ndarray
) -> None:
    """Write the leaves and the boxes of these nodes. Any later nodes must have their boxes already."""
    n_columns = points.shape[1]
    for node in range(len(children) - 1, -1, -1):
        for child in range(FANOUT):
            first, count = int64(children[node, FIRST, child]), int64(children[node, COUNT, child])
            for column in range(n_columns):
                low, high = np.inf, -np.inf  # This empty box is what an absent child keeps.
                has_missing = False
                for at in range(count):
                    value = load_scalar(points, load_scalar(order, first + at) * n_columns + column)
                    store(leaf_cells, first * n_columns + column * count + at, value)
                    low = minimum(np.float64(value), low)
                    high = maximum(np.float64(value), high)
                    has_missing |= value != value
                if count == INNER:
                    inner = (first * n_columns + column) * 2
                    low = np.float64(reduce_min(load(boxes, (inner + _LOW) * FANOUT, FANOUT)))
                    high = np.float64(reduce_max(load(boxes, (inner + _HIGH) * FANOUT, FANOUT)))
                # A missing cell adds nothing to a distance, as if it were wherever the query is.
                boxes[node, column, _LOW, child] = -np.inf if has_missing else low
                boxes[node, column, _HIGH, child] = np.inf if has_missing else high
