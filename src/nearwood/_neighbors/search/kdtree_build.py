"""Building the k-d tree.

The top of a large tree is the tree of a sample, whose leaves stand for buckets of about 2,000 rows. Threads
sort all rows into these, and then grow each bucket's subtree while its points are in the cache.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import parallel_map
from ..._runtime.aligned import aligned_zeros
from ..._runtime.jit.struct import Struct
from ..lines import gather_lines
from ..metrics.row_matrix import NO_INDICES, RowMatrix
from ..metrics.transform import (
    FilterTransform,
    coordinate_type,
    strided_sample,
    transform_groups,
    transform_rows,
)
from .buckets import BucketCuts, bucket_cuts, sort_into_buckets
from .kdtree_nodes import (
    ABSENT,
    COUNT,
    FANOUT,
    FIRST,
    INNER,
    LEAF_SIZE,
    POINT_PADDING,
    fill_nodes,
    split_points,
)

_SAMPLE_STEP = 80  # One row in so many. A full leaf then stands for a subtree of two well-filled levels.
_MIN_BUCKETED_ROWS = 8192
_MIN_TASK_CELLS, _MAX_TASK_CELLS = 1 << 14, 1 << 17  # The most stay in the cache,
_MIN_ROWS_PER_ROUND = 8192  # but fewer rows than these would not repay the Python around a task.
_MIN_THREADED_BOX_BYTES = 1 << 21  # Smaller boxes are copied sooner than a thread wakes.


class KDTreeArrays(Struct):
    transform: FilterTransform
    boxes: np.ndarray  # (node, column, low or high, child)
    children: np.ndarray  # See `kdtree_nodes.py`. Node 0 is the root.
    leaf_cells: np.ndarray  # A leaf's coordinates, column after column, from its first position * n_columns.
    order: np.ndarray  # The row at each position.
    depth: int


class Subtrees(NamedTuple):
    """Those of consecutive buckets. Nodes and positions count from the first of their own."""

    first_position: int
    n_roots: int
    children: np.ndarray
    boxes: np.ndarray
    depth: int


def points_of(transform: FilterTransform, rows: RowMatrix, chosen: np.ndarray) -> np.ndarray:
    """Their coordinates, as `split_points` needs them."""
    return transform_rows(transform, rows, chosen, padding=POINT_PADDING)[:, :, 0]


def _new_boxes(transform: FilterTransform, n_nodes: int) -> np.ndarray:
    return aligned_zeros((n_nodes, len(transform.columns), 2, FANOUT), coordinate_type(transform))


def _grow_subtrees(
    transform: FilterTransform, points: np.ndarray, edges: np.ndarray, leaf_cells: np.ndarray
) -> tuple[Subtrees, np.ndarray]:
    """Grow a tree between each two `edges`, and write its leaves. Also return the order of the points.

    `points` begins at the first edge.
    """
    start = int(edges[0])
    children, order, depth, _ = split_points(points, transform.caps, edges - start)
    boxes = _new_boxes(transform, len(children))
    fill_nodes(points, order, children, boxes, leaf_cells[start * points.shape[1] :])
    return Subtrees(start, len(edges) - 1, children, boxes, depth), order


def _share_buckets(edges: np.ndarray, n_columns: int, threads: int) -> list[np.ndarray]:
    """The edges of the buckets of each task. Tasks have about equally many rows, and so do threads."""
    n_cells = int(edges[-1]) * n_columns
    n_rounds = n_cells // (max(_MAX_TASK_CELLS, _MIN_ROWS_PER_ROUND * n_columns) * threads) + 1
    n_tasks = min(n_rounds * threads, n_cells // _MIN_TASK_CELLS + 1)
    ends = np.searchsorted(edges, np.arange(1, n_tasks + 1) * edges[-1] // n_tasks).tolist()
    return [edges[start : end + 1] for start, end in zip([0, *ends], ends, strict=False) if end > start]


def _join(
    transform: FilterTransform, top: np.ndarray, is_filled: np.ndarray, parts: list[Subtrees], threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """All children and boxes: the top's, with the filled buckets for its leaves, and then each part's."""
    first_nodes = np.cumsum([len(top), *(len(part.children) for part in parts)])
    children = np.empty((first_nodes[-1], 2, FANOUT), np.int32)
    boxes = _new_boxes(transform, len(children))

    def place(number: int) -> None:
        part, nodes = parts[number], slice(*first_nodes[number : number + 2])
        boxes[nodes] = part.boxes
        children[nodes] = part.children
        is_inner = part.children[:, COUNT] == INNER
        children[nodes, FIRST] += np.where(is_inner, np.int32(nodes.start), np.int32(part.first_position))

    parallel_map(place, range(len(parts)), threads if boxes.nbytes >= _MIN_THREADED_BOX_BYTES else 1)

    is_leaf = top[:, COUNT] > 0
    buckets = np.argsort(np.argsort(top[:, FIRST][is_leaf]))
    roots = np.zeros(len(is_filled), np.int32)
    roots[is_filled] = np.concatenate(
        [np.arange(first, first + part.n_roots) for first, part in zip(first_nodes, parts, strict=False)]
    )
    top[:, FIRST][is_leaf] = roots[buckets]
    top[:, COUNT][is_leaf] = np.where(is_filled[buckets], INNER, ABSENT)
    children[: len(top)] = top
    no_points = np.empty((0, boxes.shape[1]), boxes.dtype)
    fill_nodes(no_points, NO_INDICES, top, boxes, no_points.ravel())
    return children, boxes


def _build_in_buckets(
    transform: FilterTransform, rows: RowMatrix, chosen: np.ndarray, leaf_cells: np.ndarray, threads: int
) -> tuple[KDTreeArrays, BucketCuts]:
    n_points, n_columns = len(chosen), len(transform.columns)
    sample = points_of(transform, rows, chosen[strided_sample(n_points, n_points // _SAMPLE_STEP)])
    edges = np.array([0, len(sample) - POINT_PADDING])
    top, _, top_depth, made_cuts = split_points(sample, transform.caps, edges, keeps_cuts=True)
    cuts = bucket_cuts(made_cuts, n_columns)

    points = np.empty((n_points, n_columns), leaf_cells.dtype)

    def transform_span(start: int, stop: int) -> np.ndarray:
        transform_groups(transform, rows, chosen[start:stop], points[start:stop, :, None])
        return points[start:stop]

    order, edges = sort_into_buckets(cuts, n_points, transform_span, threads)

    is_every_row = n_points == rows.n_rows

    def grow(own_edges: np.ndarray) -> Subtrees:
        own = order[own_edges[0] : own_edges[-1]]
        own_points = gather_lines(points, own, POINT_PADDING)
        subtrees, own_order = _grow_subtrees(transform, own_points, own_edges, leaf_cells)
        own_rows = own if is_every_row else chosen.take(own)
        own[:] = gather_lines(own_rows.reshape(-1, 1), own_order).ravel()
        return subtrees

    is_filled = edges[1:] > edges[:-1]
    parts = parallel_map(
        grow, _share_buckets(np.append(0, edges[1:][is_filled]), n_columns, threads), threads
    )
    children, boxes = _join(transform, top, is_filled, parts, threads)
    depth = top_depth + max(part.depth for part in parts)
    tree = KDTreeArrays(
        transform=transform, boxes=boxes, children=children, leaf_cells=leaf_cells, order=order, depth=depth
    )
    return tree, cuts


def build_tree(
    transform: FilterTransform, rows: RowMatrix, chosen: np.ndarray, threads: int
) -> tuple[KDTreeArrays, BucketCuts | None]:
    """The tree of the chosen rows, which ascend if they are all; and if it is large, the cuts of its top."""
    # Leaves are read at full size, so something must follow the last.
    leaf_cells: np.ndarray = np.empty(
        len(chosen) * len(transform.columns) + LEAF_SIZE, coordinate_type(transform)
    )
    leaf_cells[-LEAF_SIZE:] = 0
    if len(chosen) >= _MIN_BUCKETED_ROWS:
        return _build_in_buckets(transform, rows, np.ascontiguousarray(chosen), leaf_cells, threads)
    points = points_of(transform, rows, chosen)
    whole, order = _grow_subtrees(transform, points, np.array([0, len(chosen)]), leaf_cells)
    tree = KDTreeArrays(
        transform=transform,
        boxes=whole.boxes,
        children=whole.children,
        leaf_cells=leaf_cells,
        order=chosen[order],
        depth=whole.depth,
    )
    return tree, None
