"""Searching the k-d tree by branch and bound: nearest child first, skipping boxes beyond the limit.

Measuring each row that passes the filter is simplest, but most are pushed out again. So where the filter is
nearly the distance, a first traversal only keeps a shortlist of the smallest lower bounds, and the exact
distances come last. If they do not prove the shortlist complete, a second traversal does it the simple way.
"""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map, per_level_kernel
from ..._runtime.jit.struct import Struct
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
    store,
    where,
)
from ..bits import first_lanes
from ..metrics.distance import distance
from ..metrics.lower_bounds import (
    TIGHT_TERMS,
    Margins,
    accumulate_bound,
    error_margins,
    max_bound_sum,
    reduced_distance,
)
from ..metrics.metric import SQUARES
from ..metrics.norms import prepare_queries
from ..metrics.row_matrix import NO_FLOATS, RowMatrix, prefetch_row
from ..metrics.transform import FilterTransform, transform_row
from ..results.collector import Collector
from ..results.status import FILTER_TOO_LOOSE, UNANSWERED
from ..results.topk import SORTED, TopK, sorted_kth_distance
from .costs import exact_cost, visit_cost
from .dataset import TOO_FAR, SearchDataset, insert_candidate, masked_out_lanes, rerank_candidate
from .engine import Engine, Span
from .kdtree_build import ABSENT, COUNT, FANOUT, FIRST, INNER, LEAF_SIZE, KDTreeArrays
from .shortlist import (
    ENTRY_ERROR,
    MAX_SHORTLIST,
    add_to_shortlist,
    clear_shortlist,
    new_shortlist,
    position_of,
)

_VISITED = np.int32(2**31 - 1)  # The key of a child that is absent or done with. It is above every sum.
_FRAME = FANOUT + 1
_MAX_CALL_COST = 1e9  # Nanoseconds by a generous estimate, after which Ctrl-C must have its chance.
_FREE_VISITS_COST = 20_000  # Nanoseconds added to the visits, so that the first queries are judged leniently.
# Sorting the queries pays only if there are this many, and the tree does not fit the cache anyway.
_MIN_SORTED_QUERIES, _CACHED_BYTES = 1000, 200_000
_QUERIES_PER_TASK = 1 << 13


class SearchState(Struct):
    """Scratch space."""

    point: np.ndarray  # The current query's coordinates.
    stack: np.ndarray  # int32 (level, _FRAME): the keys of a node's children, and then the node.
    shortlist: np.ndarray  # Empty if none is to be kept.


class Budget(Struct):
    """When to give the remaining queries up. Costs are rough nanoseconds."""

    visit_cost: float  # Of a node or a leaf.
    rerank_cost: float  # Of a candidate.
    max_query_cost: float  # On average.
    max_waste_ratio: float  # How many times the cost of the visits may go on candidates that are too far.


@inline_subkernel
def _box_bounds(term: int, tree: KDTreeArrays, node: int, point: np.ndarray) -> Any:
    sums = splat(convert(0.0, point), FANOUT)
    at = node * len(point) * 2 * FANOUT
    for column in range(len(point)):
        low, high = load(tree.boxes, at, FANOUT), load(tree.boxes, at + FANOUT, FANOUT)
        x = load_scalar(point, column)
        nearest_in_box = minimum(high, maximum(low, x))
        sums = accumulate_bound(term, sums, nearest_in_box - x, tree.transform, column)
        at += 2 * FANOUT
    return sums


@inline_subkernel
def _is_absent(tree: KDTreeArrays, node: int) -> Any:
    return load(tree.children, (2 * node + COUNT) * FANOUT, FANOUT) == ABSENT


@inline_subkernel
def _child_bounds(tree: KDTreeArrays, node: int, point: np.ndarray) -> Any:
    """For each child, a lower bound on the sums of all rows in its box."""
    term = tree.transform.term  # As a constant, the commonest gets a loop of its own.
    sums = (
        _box_bounds(SQUARES, tree, node, point) if term == SQUARES else _box_bounds(term, tree, node, point)
    )
    return where(_is_absent(tree, node), np.inf, sums)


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
def _leaf_bounds(term: int, tree: KDTreeArrays, first: int, count: int, point: np.ndarray) -> Any:
    """For each row of a leaf, its sum. Lanes from `count` on mean nothing."""
    sums = splat(convert(0.0, point), LEAF_SIZE)
    at = first * len(point)
    for column in range(len(point)):
        differences = load(tree.leaf_cells, at, LEAF_SIZE) - load_scalar(point, column)
        sums = accumulate_bound(term, sums, differences, tree.transform, column)
        at += count
    return sums


@inline_subkernel
def _surely_farther(transform: FilterTransform, total: float, slack: float) -> float:
    """A sum beyond which a row is truly farther than one that has this sum, whatever the rounding of both."""
    length = np.sqrt(total) if transform.term == SQUARES else total
    return reduced_distance(transform, (length + 3 * slack) * (transform.error_factor**3 + 1e-5))


@inline_subkernel
def _traverse(
    tree: KDTreeArrays,
    state: SearchState,
    dataset: SearchDataset,
    queries: RowMatrix,
    query: int,
    collector: Collector,
    margins: Margins,
    use_shortlist: bool,
) -> tuple[float, int, int, int]:
    """Visit every leaf that may hold a row within the limit, depth first.

    Return the final limit as a sum, and the numbers of visits, of candidates, and of those that were too far.
    """
    transform, point, stack, k = tree.transform, state.point, state.stack, collector.top_k.k
    slack = margins[1]
    has_mask = len(dataset.mask) > 0
    max_sum = max_bound_sum(transform, dataset.metric, collector.max_distance[query], margins)
    n_visits = n_candidates = n_too_far = level = 0
    node = int64(0)
    root_sums = _child_bounds(tree, node, point)
    least_sum = reduce_min(root_sums)
    keys = _child_keys(tree, node, root_sums, least_sum)
    while True:
        key = reduce_min(keys)
        if (key & -FANOUT) > reinterpret(np.float32(max_sum - least_sum), np.int32):  # All are too far.
            if level == 0:
                return max_sum, n_visits, n_candidates, n_too_far
            level -= 1
            keys = load(stack, level * _FRAME, FANOUT)
            node = int64(load_scalar(stack, level * _FRAME + FANOUT))
            continue

        keys = where(keys == key, _VISITED, keys)
        n_visits += 1
        child_at = 2 * node * FANOUT + key % FANOUT
        first = int64(load_scalar(tree.children, child_at + FIRST * FANOUT))
        count = int64(load_scalar(tree.children, child_at + COUNT * FANOUT))
        if count == INNER:
            store(stack, level * _FRAME, keys)
            store(stack, level * _FRAME + FANOUT, node)
            level += 1
            node = first
            keys = _child_keys(tree, node, _child_bounds(tree, node, point), least_sum)
            continue

        if transform.term == SQUARES:
            sums = _leaf_bounds(SQUARES, tree, first, count, point)
        else:
            sums = _leaf_bounds(transform.term, tree, first, count, point)
        passed = movemask(sums <= max_sum) & first_lanes(count)
        if has_mask:
            passed &= ~masked_out_lanes(dataset, tree.order, first, passed)
        if passed and use_shortlist:
            if k == 1 and not has_mask:  # The nearest row of this leaf rules out most of the others.
                nearest = np.float64(reduce_min(where(iota(LEAF_SIZE) < count, sums, np.inf)))
                max_sum = minimum(_surely_farther(transform, nearest, slack), max_sum)
                passed &= movemask(sums <= max_sum)
            add_to_shortlist(state.shortlist, sums, passed, first)
            max_sum = minimum(_surely_farther(transform, load_scalar(state.shortlist, k - 1), slack), max_sum)
        elif passed:
            to_fetch = passed
            while to_fetch:
                prefetch_row(
                    dataset.rows, int64(load_scalar(tree.order, first + count_trailing_zeros(to_fetch)))
                )
                to_fetch &= to_fetch - 1
            while passed:
                row = int64(load_scalar(tree.order, first + count_trailing_zeros(passed)))
                n_too_far += rerank_candidate(dataset, row, queries, query, collector) == TOO_FAR
                n_candidates += 1
                passed &= passed - 1
            max_sum = max_bound_sum(transform, dataset.metric, collector.max_distance[query], margins)


@inline_subkernel
def _rerank_shortlist(
    tree: KDTreeArrays,
    shortlist: np.ndarray,
    max_sum: float,
    dataset: SearchDataset,
    queries: RowMatrix,
    query: int,
    top_k: TopK,
) -> float:
    """Measure the entries below `max_sum` into a sorted list. Return the k-th distance, or infinity."""
    if top_k.k > 1:  # In a large table each row is far from the cache.
        for entry in shortlist[: top_k.k]:
            if entry < max_sum:
                prefetch_row(dataset.rows, int64(load_scalar(tree.order, position_of(entry))))
    size = int64(0)
    for entry in shortlist:
        if not entry < max_sum:
            break
        row = int64(load_scalar(tree.order, position_of(entry)))
        exact = distance(dataset.metric, dataset.rows, row, queries, query)
        size = insert_candidate(dataset, row, exact, top_k, query, size)
    return sorted_kth_distance(top_k, query, size)


@per_level_kernel
def _search(
    tree: KDTreeArrays,
    state: SearchState,
    budget: Budget,
    dataset: SearchDataset,
    queries: RowMatrix,
    collector: Collector,
) -> float:
    """Answer queries until they prove too costly. Return the cost of the visits."""
    transform, shortlist = tree.transform, state.shortlist
    visits_cost = candidates_cost = wasted_cost = 0.0
    for query in range(queries.n_rows):
        transform_row(transform, queries, query, state.point, int64(0), int64(1))
        margins = error_margins(transform, state.point, int64(0), int64(1))
        use_shortlist = len(shortlist) > 0
        clear_shortlist(shortlist)
        while True:
            max_sum, n_visits, n_candidates, n_too_far = _traverse(
                tree, state, dataset, queries, query, collector, margins, use_shortlist
            )
            visits_cost += n_visits * budget.visit_cost
            candidates_cost += n_candidates * budget.rerank_cost
            wasted_cost += n_too_far * budget.rerank_cost
            if not use_shortlist:
                break
            kth_distance = _rerank_shortlist(
                tree, shortlist, max_sum, dataset, queries, query, collector.top_k
            )
            needed_sum = max_bound_sum(transform, dataset.metric, kth_distance, margins) * ENTRY_ERROR
            if needed_sum < min(max_sum, shortlist[-1]):  # No row that could be as near was left out.
                collector.top_k.heap_sizes[query] = SORTED
                break
            collector.max_distance[query] = kth_distance
            use_shortlist = False

        is_wasteful = wasted_cost > budget.max_waste_ratio * (visits_cost + _FREE_VISITS_COST)
        is_slow = visits_cost + wasted_cost > budget.max_query_cost * (query + 4)  # Not by one hard query.
        if is_wasteful or is_slow or visits_cost + candidates_cost > _MAX_CALL_COST:
            reason = FILTER_TOO_LOOSE if wasted_cost > budget.max_waste_ratio * visits_cost else UNANSWERED
            for rest in range(query + 1, queries.n_rows):
                collector.status[rest] = reason
            break
    return visits_cost


@kernel
def _locate(
    tree: KDTreeArrays, queries: RowMatrix, first_query: int, point: np.ndarray, out: np.ndarray
) -> None:
    """Write each query's path to a node near it, one hexadecimal digit a level, above the query's number."""
    for query in range(queries.n_rows):
        transform_row(tree.transform, queries, query, point, int64(0), int64(1))
        node = path = int64(0)
        for _ in range(max(tree.depth - 2, 1)):  # The lowest levels are small enough to share the cache.
            child = reduce_min(_child_keys(tree, node, _child_bounds(tree, node, point), 0.0)) % FANOUT
            path = path * FANOUT + child
            if tree.children[node, COUNT, child] == INNER:
                node = int64(tree.children[node, FIRST, child])
        out[first_query + query] = ((path & 0x7FFF_FFFF) << 32) | (first_query + query)


class KDTreeSearch(Engine):
    can_split_rows = False
    max_block_queries = 4096

    def __init__(
        self,
        dataset: SearchDataset,
        tree: KDTreeArrays,
        max_query_cost: float = np.inf,
        max_waste_ratio: float = np.inf,
    ) -> None:
        self.dataset, self.tree = dataset, tree
        self.n_positions, self.n_columns = len(tree.order), len(tree.transform.columns)
        self.budget = Budget(
            visit_cost=visit_cost(self.n_columns),
            rerank_cost=2 * exact_cost(dataset.rows.n_columns),  # Fetching a row costs as much again.
            max_query_cost=max_query_cost,
            max_waste_ratio=max_waste_ratio,
        )
        # Visits about double with each column, until they take in every leaf.
        n_visits = min(self.n_positions / (LEAF_SIZE / 2), 8 + 2.0 ** min(self.n_columns, 40))
        self.pair_cost = min(n_visits * visit_cost(self.n_columns), max_query_cost) / self.n_positions
        self.has_tight_bounds = (
            self.n_columns == dataset.rows.n_columns
            and dataset.metric.term in TIGHT_TERMS
            and tree.leaf_cells.dtype == np.float32  # A shortlist has no more digits than that.
        )

    def scan(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector, span: Span) -> None:
        self.search_and_cost(dataset, queries, collector)

    def search_and_cost(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector) -> float:
        k = collector.top_k.k
        use_shortlist = self.has_tight_bounds and not collector.by_radius and k < MAX_SHORTLIST
        state = SearchState(
            point=np.empty(self.n_columns, self.tree.leaf_cells.dtype),
            stack=np.empty((self.tree.depth, _FRAME), np.int32),
            shortlist=new_shortlist(k) if use_shortlist else NO_FLOATS,
        )
        return _search(self.tree, state, self.budget, dataset, queries, collector)

    def query_order(self, queries: Any, threads: int) -> np.ndarray | None:
        """Queries that are close together follow each other, and find their nodes in the cache."""
        if self.tree.leaf_cells.nbytes < _CACHED_BYTES or len(queries) < _MIN_SORTED_QUERIES:
            return None
        located = np.empty(len(queries), np.int64)

        def locate(span: Span) -> None:
            start, stop = span
            point = np.empty(self.n_columns, self.tree.leaf_cells.dtype)
            _locate(
                self.tree, prepare_queries(self.dataset.metric, queries[start:stop]), start, point, located
            )

        parallel_map(locate, chunk_ranges(len(queries), _QUERIES_PER_TASK), threads)
        located.sort()
        return located & 0xFFFF_FFFF
