"""Searching the k-d tree.

Measuring each row that passes the filter is simplest, but most are pushed out again. So where the filter is
nearly the distance, a first traversal only keeps a shortlist of the smallest lower bounds, and the exact
distances come last. If they do not prove the shortlist complete, a second traversal does it the simple way.
"""

import numpy as np

from ..._runtime import inline_subkernel, per_level_kernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64, load_scalar, stack_array, store
from ..metrics.distance import distance
from ..metrics.lower_bounds import TIGHT_TERMS, error_margins
from ..metrics.norms import prepare_queries
from ..metrics.row_matrix import RowMatrix, prefetch_row
from ..metrics.transform import transform_row
from ..results.collector import Collector
from ..results.status import FILTER_TOO_LOOSE, UNANSWERED
from ..results.topk import SORTED, sorted_kth_distance
from .buckets import BucketCuts, sort_into_buckets
from .costs import exact_cost, tree_build_cost, visit_cost
from .dataset import SearchDataset, insert_candidate
from .engine import Engine, Span
from .kdtree_build import KDTreeArrays, points_of
from .kdtree_nodes import LEAF_SIZE
from .kdtree_traverse import SLOTS, QueryBatch, limit_as_sum, new_batch, traverse
from .shortlist import ENTRY_ERROR, MAX_SHORTLIST, clear_shortlist, position_of, shortlist_length

_MAX_CALL_COST = 1e9  # Nanoseconds by a generous estimate, after which Ctrl-C must have its chance.
# Giving up means building a finer tree, so a few bad queries are borne: up to this share of that cost.
_FREE_WASTE_SHARE, _MIN_FREE_WASTE = 1 / 32, 40_000.0
# Sorting the queries pays only if there are this many, and the tree does not fit the cache anyway.
_MIN_SORTED_QUERIES, _CACHED_BYTES = 1000, 600_000
_MAX_BATCH_ENTRIES = 3072  # Of all shortlists together, which must stay in the first-level cache.
_BATCH_GROWTH = 4
_PREFETCHED_ROWS = 24  # That are on their way at once. The CPU drops requests beyond a few dozen.


class Budget(Struct):
    """When to give the remaining queries up. Costs are rough nanoseconds."""

    visit_cost: float  # Of a node or a leaf.
    rerank_cost: float  # Of a candidate.
    max_query_cost: float  # On average.
    max_waste_ratio: float  # How many times the cost of the visits may go on candidates that are too far,
    free_waste: float  # beyond this much.


@inline_subkernel
def _prefetch_shortlist(tree: KDTreeArrays, batch: QueryBatch, slot: int, k: int, rows: RowMatrix) -> None:
    for place in range(k):
        entry = load_scalar(batch.shortlists, slot * batch.shortlists.shape[1] + place)
        if entry < np.inf:
            prefetch_row(rows, int64(load_scalar(tree.order, position_of(entry))))


@inline_subkernel
def _rerank_shortlist(
    tree: KDTreeArrays,
    batch: QueryBatch,
    slot: int,
    dataset: SearchDataset,
    queries: RowMatrix,
    query: int,
    collector: Collector,
) -> bool:
    """Measure the entries within the limit into a sorted list. Return whether that answers the query."""
    top_k, cursor, shortlist = collector.top_k, batch.cursors[slot], batch.shortlists[slot]
    max_sum = cursor.max_sum
    size = int64(0)
    for entry in shortlist:
        if not entry < max_sum:
            break
        row = int64(load_scalar(tree.order, position_of(entry)))
        exact = distance(dataset.metric, dataset.rows, row, queries, query)
        size = insert_candidate(dataset, row, exact, top_k, query, size)
    kth_distance = sorted_kth_distance(top_k, query, size)
    needed_sum = limit_as_sum(tree, dataset, cursor, kth_distance) * ENTRY_ERROR
    if needed_sum < min(max_sum, shortlist[-1]):  # No row that could be as near was left out.
        store(top_k.heap_sizes, query, SORTED)
        return True
    store(collector.max_distance, query, kth_distance)
    return False


@inline_subkernel
def _search_batch(
    tree: KDTreeArrays,
    batch: QueryBatch,
    dataset: SearchDataset,
    queries: RowMatrix,
    first_query: int,
    size: int,
    collector: Collector,
) -> tuple[int, int, int]:
    """Answer `size` queries. Return the counts of `traverse`."""
    slots = stack_array(np.int64, SLOTS)
    n_columns = batch.points.shape[1]
    for slot in range(size):
        transform_row(tree.transform, queries, first_query + slot, batch.points, slot * n_columns, int64(1))
        clear_shortlist(batch.shortlists[slot])
        store(slots, slot, slot)
    for slot in range(size):
        cursor = batch.cursors[slot]
        cursor.stretch, cursor.slack = error_margins(tree.transform, batch.points, slot * n_columns)

    use_shortlist = batch.shortlists.shape[1] > 0
    n_open, n_visits = size, 0
    while True:
        more_visits, n_candidates, n_too_far = traverse(
            tree, batch, slots[:n_open], dataset, queries, first_query, collector, use_shortlist
        )
        n_visits += more_visits
        if not use_shortlist:
            return n_visits, n_candidates, n_too_far
        n_open = 0
        k = collector.top_k.k
        lead = _PREFETCHED_ROWS // k + 1
        for slot in range(-lead, size):
            if slot + lead < size:
                _prefetch_shortlist(tree, batch, slot + lead, k, dataset.rows)
            if slot >= 0 and not _rerank_shortlist(
                tree, batch, slot, dataset, queries, first_query + slot, collector
            ):
                store(slots, n_open, slot)
                n_open += 1
        use_shortlist = False


@per_level_kernel
def _search(
    tree: KDTreeArrays,
    batch: QueryBatch,
    budget: Budget,
    dataset: SearchDataset,
    queries: RowMatrix,
    collector: Collector,
) -> float:
    """Answer queries until they prove too costly. Return the cost of the visits."""
    visits_cost = candidates_cost = wasted_cost = 0.0
    n_done, size = 0, 1  # Batches start small, so that a tree that does badly is given up soon.
    while n_done < queries.n_rows:
        size = min(size, len(batch.cursors), queries.n_rows - n_done)
        n_visits, n_candidates, n_too_far = _search_batch(
            tree, batch, dataset, queries, n_done, size, collector
        )
        n_done += size
        visits_cost += n_visits * budget.visit_cost
        candidates_cost += n_candidates * budget.rerank_cost
        wasted_cost += n_too_far * budget.rerank_cost

        is_wasteful = wasted_cost > budget.max_waste_ratio * visits_cost + budget.free_waste
        is_slow = visits_cost + wasted_cost > budget.max_query_cost * (n_done + 3)  # Not by one hard query.
        calls_spent = (visits_cost + candidates_cost) / _MAX_CALL_COST
        if is_wasteful or is_slow or calls_spent > 1:
            reason = FILTER_TOO_LOOSE if wasted_cost > budget.max_waste_ratio * visits_cost else UNANSWERED
            for rest in range(n_done, queries.n_rows):
                collector.status[rest] = reason
            break
        n_affordable = n_done / max(calls_spent, 1e-9) - n_done
        size = int(min(size * _BATCH_GROWTH, n_affordable + 1))
    return visits_cost


class KDTreeSearch(Engine):
    """`cuts` are those of the tree's top, if it has one."""

    can_split_rows = False
    has_uneven_blocks = True
    max_block_queries = 1 << 14

    def __init__(
        self,
        dataset: SearchDataset,
        tree: KDTreeArrays,
        cuts: BucketCuts | None = None,
        max_query_cost: float = np.inf,
        max_waste_ratio: float = np.inf,
    ) -> None:
        self.dataset, self.tree, self.cuts = dataset, tree, cuts
        self.n_positions, self.n_columns = len(tree.order), len(tree.transform.columns)
        finer_tree_cost = tree_build_cost(self.n_positions, dataset.rows.n_columns)
        self.budget = Budget(
            visit_cost=visit_cost(self.n_columns),
            rerank_cost=2 * exact_cost(dataset.rows.n_columns),  # Fetching a row costs as much again.
            max_query_cost=max_query_cost,
            max_waste_ratio=max_waste_ratio,
            free_waste=max(_FREE_WASTE_SHARE * finer_tree_cost, _MIN_FREE_WASTE),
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
        n_entries = shortlist_length(k) if use_shortlist else 0
        size = min(queries.n_rows, SLOTS, _MAX_BATCH_ENTRIES // max(n_entries, 1))
        return _search(
            self.tree, new_batch(self.tree, size, n_entries), self.budget, dataset, queries, collector
        )

    def query_order(self, queries: np.ndarray, threads: int) -> np.ndarray | None:
        """Queries that are close together follow each other, and find their nodes in the cache."""
        is_cached = self.tree.leaf_cells.nbytes < _CACHED_BYTES
        if self.cuts is None or is_cached or len(queries) < _MIN_SORTED_QUERIES:
            return None

        def coordinates(start: int, stop: int) -> np.ndarray:
            some = prepare_queries(self.dataset.metric, queries[start:stop])
            return points_of(self.tree.transform, some, np.arange(stop - start, dtype=np.int32))

        return sort_into_buckets(self.cuts, len(queries), coordinates, threads)[0]
