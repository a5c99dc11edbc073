"""Branch and bound in the k-d tree: depth first, nearest child first, skipping boxes beyond the limit.

Each step of one query waits for the step before it, and the CPU cannot guess which kind comes next. So a
batch of queries goes in rounds. In a round each query picks its next child, which puts it on the list for
that kind of child, and then one loop works through each list. These loops have no branches that depend on the
data, so the CPU overlaps their turns. Nor does adding to a list: an item is always written, and then counted
or not.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.aligned import aligned_zeros
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.memory import prefetch
from ..._runtime.simd.vector import (
    convert,
    count_trailing_zeros,
    int64,
    iota,
    load,
    load_scalar,
    maximum,
    minimum,
    movemask,
    reduce_min,
    reinterpret,
    splat,
    stack_array,
    store,
    where,
)
from ..bits import first_lanes
from ..metrics.lower_bounds import accumulate_bound, max_bound_sum, reduced_distance
from ..metrics.metric import SQUARES
from ..metrics.row_matrix import RowMatrix, prefetch_row
from ..metrics.transform import FilterTransform
from ..results.collector import Collector
from .dataset import TOO_FAR, SearchDataset, masked_out_lanes, rerank_candidate
from .kdtree_build import KDTreeArrays
from .kdtree_nodes import ABSENT, COUNT, FANOUT, FIRST, INNER, LEAF_SIZE
from .shortlist import add_to_shortlist

SLOTS = 64  # The most queries in a batch. A power of two.
_SLOT_BITS = SLOTS - 1
_VISITED = np.int32(2**31 - 1)  # The key of a child that is absent or done with. It is above every sum.
# Leaves are prefetched if the tree is large, and has so many columns that a batch meets leaves all over it.
_CACHED_CELLS, _MAX_LOCAL_COLUMNS = 1 << 19, 4
_LEAVES_AHEAD, _USUAL_LEAF_ROWS, _MAX_PREFETCH_CELLS, _CELLS_PER_LINE = 6, 24, 256, 16

CURSOR = np.dtype(  # Where one query stands.
    [
        ("stretch", "f8"),  # Its `error_margins`.
        ("slack", "f8"),
        ("least_sum", "f8"),  # Of any row in the tree.
        ("max_sum", "f8"),  # Its limit,
        ("max_key", "i8"),  # and the same for `_child_keys`.
        ("first", "i8"),  # The leaf that it is at,
        ("count", "i8"),
        ("passed", "i8"),  # and the mask of the rows there that are within the limit.
    ],
    align=True,
)


class QueryBatch(Struct):
    """Scratch space, with a slot for each query. Its stack has the frames `slot`, `slot + SLOTS`, ..."""

    points: np.ndarray  # (slot, column): the queries' coordinates.
    cursors: np.ndarray
    nodes: np.ndarray  # The node of each frame,
    keys: np.ndarray  # and the keys of its children.
    leaf_sums: np.ndarray  # (slot, row of the leaf)
    shortlists: np.ndarray  # (slot, entry). Without entries if none are to be kept.


def new_batch(tree: KDTreeArrays, size: int, shortlist_length: int) -> QueryBatch:
    n_frames = (tree.depth + 1) * SLOTS
    return QueryBatch(
        points=np.empty((size, len(tree.transform.columns)), tree.leaf_cells.dtype),
        cursors=np.empty(size, CURSOR),
        nodes=np.empty(n_frames, np.int64),
        keys=aligned_zeros((n_frames, FANOUT), np.int32),
        leaf_sums=aligned_zeros((size, LEAF_SIZE), tree.leaf_cells.dtype),
        shortlists=aligned_zeros((size, shortlist_length), np.float64),
    )


@inline_subkernel
def _box_bounds(term: int, tree: KDTreeArrays, node: int, points: np.ndarray, slot: int) -> Any:
    n_columns = points.shape[1]
    sums = splat(convert(0.0, points), FANOUT)
    at = node * n_columns * 2 * FANOUT
    for column in range(n_columns):
        low, high = load(tree.boxes, at, FANOUT), load(tree.boxes, at + FANOUT, FANOUT)
        x = load_scalar(points, slot * n_columns + column)
        nearest_in_box = minimum(high, maximum(low, x))
        sums = accumulate_bound(term, sums, nearest_in_box - x, tree.transform, column)
        at += 2 * FANOUT
    return sums


@inline_subkernel
def _is_absent(tree: KDTreeArrays, node: int) -> Any:
    return load(tree.children, (2 * node + COUNT) * FANOUT, FANOUT) == ABSENT


@inline_subkernel
def _child_bounds(tree: KDTreeArrays, node: int, points: np.ndarray, slot: int) -> Any:
    """For each child, a lower bound on the sums of all rows in its box."""
    if tree.transform.term == SQUARES:  # As a constant, the commonest term gets a loop of its own.
        return _box_bounds(SQUARES, tree, node, points, slot)
    return _box_bounds(tree.transform.term, tree, node, points, slot)


@inline_subkernel
def _child_keys(tree: KDTreeArrays, node: int, sums: Any, least_sum: float) -> Any:
    """Integers whose minimum tells both the nearest child and its bound.

    Positive floats order as their bits do, so a key is the float32 sum with the child in its lowest four
    bits: 2.0 is 0x4000_0000, and for child 5 the key is 0x4000_0005. Sums count from the least in the whole
    tree, which keeps the digits that matter when the query is far from every row.
    """
    sum_bits = reinterpret(convert(maximum(sums - least_sum, 0.0), np.float32), np.int32)
    return where(_is_absent(tree, node), _VISITED, (sum_bits & -FANOUT) | iota(FANOUT))


@inline_subkernel
def _leaf_bounds(term: int, tree: KDTreeArrays, first: int, count: int, points: np.ndarray, slot: int) -> Any:
    """For each row of a leaf, its sum. Lanes from `count` on mean nothing."""
    n_columns = points.shape[1]
    sums = splat(convert(0.0, points), LEAF_SIZE)
    at = first * n_columns
    for column in range(n_columns):
        differences = load(tree.leaf_cells, at, LEAF_SIZE) - load_scalar(points, slot * n_columns + column)
        sums = accumulate_bound(term, sums, differences, tree.transform, column)
        at += count
    return sums


@inline_subkernel
def _surely_farther(transform: FilterTransform, total: float, slack: float) -> float:
    """A sum beyond which a row is truly farther than one that has this sum, whatever the rounding of both."""
    length = np.sqrt(total) if transform.term == SQUARES else total
    return reduced_distance(transform, (length + 3 * slack) * (transform.error_factor**3 + 1e-5))


@inline_subkernel
def _set_limit(cursor: Any, max_sum: float) -> None:
    cursor.max_sum = max_sum
    cursor.max_key = reinterpret(np.float32(max_sum - cursor.least_sum), np.int32) | (FANOUT - 1)


@inline_subkernel
def limit_as_sum(tree: KDTreeArrays, dataset: SearchDataset, cursor: Any, max_distance: float) -> float:
    return max_bound_sum(tree.transform, dataset.metric, max_distance, (cursor.stretch, cursor.slack))


@inline_subkernel
def _pick_children(
    tree: KDTreeArrays,
    batch: QueryBatch,
    frames: np.ndarray,
    n_frames: int,
    inner: np.ndarray,
    leaves: np.ndarray,
) -> tuple[int, int, int]:
    """Move each query to the nearest child that it has not seen, or up a level if all are too far.

    List the new frames as `inner`, and the slots that are at a leaf. Return the lengths of the three lists.
    """
    n_left = n_inner = n_leaves = 0
    for at in range(n_frames):
        frame = load_scalar(frames, at)
        slot = frame & _SLOT_BITS
        cursor = batch.cursors[slot]
        keys = load(batch.keys, frame * FANOUT, FANOUT)
        key = reduce_min(keys)
        store(batch.keys, frame * FANOUT, where(keys == key, _VISITED, keys))
        child_at = 2 * load_scalar(batch.nodes, frame) * FANOUT + (key & (FANOUT - 1))
        first = load_scalar(tree.children, child_at + FIRST * FANOUT)
        count = load_scalar(tree.children, child_at + COUNT * FANOUT)
        is_near = int64(key <= cursor.max_key)
        goes_down = is_near & int64(count == INNER)

        cursor.first, cursor.count = first, count
        store(leaves, n_leaves, slot)
        n_leaves += is_near - goes_down
        store(batch.nodes, frame + SLOTS, first)
        store(inner, n_inner, frame + SLOTS)
        n_inner += goes_down
        frame += (goes_down + is_near - 1) * SLOTS
        store(frames, n_left, frame)
        n_left += frame >= 0
    return n_left, n_inner, n_leaves


@inline_subkernel
def _enter_nodes(tree: KDTreeArrays, batch: QueryBatch, frames: np.ndarray, n_frames: int) -> None:
    for at in range(n_frames):
        frame = load_scalar(frames, at)
        slot, node = frame & _SLOT_BITS, load_scalar(batch.nodes, frame)
        sums = _child_bounds(tree, node, batch.points, slot)
        store(batch.keys, frame * FANOUT, _child_keys(tree, node, sums, batch.cursors[slot].least_sum))


@inline_subkernel
def _prefetch_leaf(tree: KDTreeArrays, first: int, n_columns: int) -> None:
    """As much as a usual leaf takes. Its own size would make the end of this loop hard to guess."""
    cell = first * n_columns
    stop = cell + min(_USUAL_LEAF_ROWS * n_columns, _MAX_PREFETCH_CELLS)
    while cell < stop:
        prefetch(tree.leaf_cells, cell)
        cell += _CELLS_PER_LINE


@inline_subkernel
def _filter_leaves(tree: KDTreeArrays, batch: QueryBatch, slots: np.ndarray, n_slots: int) -> int:
    """Keep only the slots in whose leaf some row passes. Return how many."""
    term, n_columns = tree.transform.term, batch.points.shape[1]
    is_uncached = len(tree.leaf_cells) > _CACHED_CELLS and n_columns > _MAX_LOCAL_COLUMNS
    n_hits = 0
    for at in range(n_slots):
        if is_uncached:
            later_slot = load_scalar(slots, min(at + _LEAVES_AHEAD, n_slots - 1)) & _SLOT_BITS
            _prefetch_leaf(tree, batch.cursors[later_slot].first, n_columns)
        slot = load_scalar(slots, at) & _SLOT_BITS
        cursor = batch.cursors[slot]
        if term == SQUARES:
            sums = _leaf_bounds(SQUARES, tree, cursor.first, cursor.count, batch.points, slot)
        else:
            sums = _leaf_bounds(term, tree, cursor.first, cursor.count, batch.points, slot)
        passed = movemask(sums <= cursor.max_sum) & first_lanes(cursor.count)
        cursor.passed = passed
        store(batch.leaf_sums, slot * LEAF_SIZE, sums)
        store(slots, n_hits, slot)
        n_hits += passed != 0
    return n_hits


@inline_subkernel
def _drop_masked_rows(
    tree: KDTreeArrays, batch: QueryBatch, slots: np.ndarray, n_slots: int, dataset: SearchDataset
) -> int:
    n_hits = 0
    for slot in slots[:n_slots]:
        cursor = batch.cursors[slot]
        cursor.passed &= ~masked_out_lanes(dataset, tree.order, cursor.first, cursor.passed)
        store(slots, n_hits, slot)
        n_hits += cursor.passed != 0
    return n_hits


@inline_subkernel
def _keep_only_nearest(tree: KDTreeArrays, batch: QueryBatch, slots: np.ndarray, n_slots: int) -> None:
    """For k = 1, the nearest row of a leaf rules out most of the others."""
    for at in range(n_slots):
        slot = load_scalar(slots, at) & _SLOT_BITS
        cursor = batch.cursors[slot]
        sums = load(batch.leaf_sums, slot * LEAF_SIZE, LEAF_SIZE)
        nearest = np.float64(reduce_min(where(iota(LEAF_SIZE) < cursor.count, sums, np.inf)))
        cursor.max_sum = minimum(_surely_farther(tree.transform, nearest, cursor.slack), cursor.max_sum)
        cursor.passed &= movemask(sums <= cursor.max_sum)


@inline_subkernel
def _shortlist_hits(tree: KDTreeArrays, batch: QueryBatch, slots: np.ndarray, n_slots: int, k: int) -> None:
    """Add the rows that passed to the shortlists. Queries take turns, a row at a time."""
    queue = stack_array(np.int64, SLOTS)  # A ring.
    for at in range(n_slots):
        store(queue, at, load_scalar(slots, at))
    head, tail = 0, n_slots
    while head < tail:
        slot = load_scalar(queue, head & _SLOT_BITS) & _SLOT_BITS
        cursor = batch.cursors[slot]
        passed = cursor.passed
        lane = count_trailing_zeros(passed)
        total = np.float64(load_scalar(batch.leaf_sums, slot * LEAF_SIZE + lane))
        add_to_shortlist(batch.shortlists, slot, total, cursor.first + lane)
        passed &= passed - 1
        cursor.passed = passed
        store(queue, tail & _SLOT_BITS, slot)
        head += 1
        tail += passed != 0

    for at in range(n_slots):
        slot = load_scalar(slots, at) & _SLOT_BITS
        cursor = batch.cursors[slot]
        kth_sum = load_scalar(batch.shortlists, slot * batch.shortlists.shape[1] + k - 1)
        _set_limit(cursor, minimum(_surely_farther(tree.transform, kth_sum, cursor.slack), cursor.max_sum))


@inline_subkernel
def _prefetch_hits(
    tree: KDTreeArrays, batch: QueryBatch, slots: np.ndarray, n_slots: int, rows: RowMatrix
) -> None:
    for slot in slots[:n_slots]:
        first, passed = batch.cursors[slot].first, batch.cursors[slot].passed
        while passed:
            prefetch_row(rows, int64(load_scalar(tree.order, first + count_trailing_zeros(passed))))
            passed &= passed - 1


@inline_subkernel
def traverse(
    tree: KDTreeArrays,
    batch: QueryBatch,
    slots: np.ndarray,
    dataset: SearchDataset,
    queries: RowMatrix,
    first_query: int,
    collector: Collector,
    use_shortlist: bool,
) -> tuple[int, int, int]:
    """For the queries in these slots, visit every leaf that may hold a row within the limit.

    Its rows go to the shortlist, or else are measured for the collector. Return the numbers of visits, of
    rows that were measured, and of those that were too far.
    """
    frames = stack_array(np.int64, SLOTS)
    inner = stack_array(np.int64, SLOTS)
    hits = stack_array(np.int64, SLOTS)
    root, k, has_mask = int64(0), collector.top_k.k, len(dataset.mask) > 0
    n_frames = len(slots)
    for at in range(n_frames):
        slot = load_scalar(slots, at) & _SLOT_BITS
        cursor = batch.cursors[slot]
        sums = _child_bounds(tree, root, batch.points, slot)
        cursor.least_sum = reduce_min(where(_is_absent(tree, root), np.inf, sums))
        _set_limit(cursor, limit_as_sum(tree, dataset, cursor, collector.max_distance[first_query + slot]))
        store(batch.keys, slot * FANOUT, _child_keys(tree, root, sums, cursor.least_sum))
        store(batch.nodes, slot, root)
        store(frames, at, slot)

    n_visits = n_candidates = n_too_far = 0
    while n_frames:
        n_frames, n_inner, n_leaves = _pick_children(tree, batch, frames, n_frames, inner, hits)
        n_visits += n_inner + n_leaves
        _enter_nodes(tree, batch, inner, n_inner)
        n_hits = _filter_leaves(tree, batch, hits, n_leaves)
        if has_mask:
            n_hits = _drop_masked_rows(tree, batch, hits, n_hits, dataset)
        if use_shortlist:
            if k == 1 and not has_mask:
                _keep_only_nearest(tree, batch, hits, n_hits)
            _shortlist_hits(tree, batch, hits, n_hits, k)
            continue
        _prefetch_hits(tree, batch, hits, n_hits, dataset.rows)
        for slot in hits[:n_hits]:
            cursor, query = batch.cursors[slot], first_query + slot
            passed = cursor.passed
            while passed:
                row = int64(load_scalar(tree.order, cursor.first + count_trailing_zeros(passed)))
                n_too_far += rerank_candidate(dataset, row, queries, query, collector) == TOO_FAR
                n_candidates += 1
                passed &= passed - 1
            _set_limit(cursor, limit_as_sum(tree, dataset, cursor, collector.max_distance[query]))
    return n_visits, n_candidates, n_too_far
