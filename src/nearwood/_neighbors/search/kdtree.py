"""Searching the k-d tree: nearest child first, skipping boxes beyond the limit.

Measuring each row that passes the filter would be simplest, but most are pushed out again. So where the
filter is nearly the distance, a first walk only keeps a shortlist of the smallest filter sums, sorted without
branches, and the exact distances come last. If they do not prove the shortlist complete, a second walk does
it plainly.
"""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import (
    convert,
    count_trailing_zeros,
    int64,
    iota,
    last_lane,
    load,
    load_scalar,
    maximum,
    minimum,
    movemask,
    reduce_min,
    reinterpret,
    shift_in,
    splat,
    stack_array,
    store,
    where,
)
from ..metrics.distance import PLAIN_TERMS, SQUARES, Metric, as_queries, distance
from ..metrics.lower_bounds import Lens, add_gaps, allowances, as_sum, project, reach
from ..metrics.row_matrix import Rows, prefetch_row
from ..results.topk import BLURRED, FAR, STATUS, UNANSWERED, Found, close, consider, keep_in_order
from .engine import Engine, Span
from .exhaustive import direct_cost
from .kdtree_build import ABSENT, COUNT, FANOUT, FIRST, INNER, LEAF, KDTree

_RUN = 16  # Entries of the shortlist that are sorted in registers. LLVM takes other lengths apart in a loop.
_LONGEST_SHORTLIST = 15 * _RUN
_LONGEST_CALL = 1e9  # Nanoseconds by a generous estimate, after which Ctrl-C must have its chance.
_NO_CHILD = np.int32(2**31 - 1)
_POSITION = 2**31 - 1  # An entry is a float64 sum whose low bits are replaced by a position.


class Walk(Struct):
    """Scratch space, and when to give up."""

    point: np.ndarray
    trail: np.ndarray  # int32 (level, FANOUT + 1): the keys of the children still to visit, and their node.
    shortlist: np.ndarray  # Empty if none is to be kept.
    visit_cost: float  # Nanoseconds, roughly, for a node or a leaf,
    row_cost: float  # for an exact distance,
    budget: float  # and that a query may take on average.
    patience: float  # How many times the cost of the visits may go on rows measured in vain.


@inline_subkernel
def _box_sums(term: int, tree: KDTree, node: int, point: np.ndarray) -> Any:
    sums, at = splat(convert(0.0, point), FANOUT), node * len(point) * 2 * FANOUT
    for column in range(len(point)):
        low, high, x = (
            load(tree.boxes, at, FANOUT),
            load(tree.boxes, at + FANOUT, FANOUT),
            load_scalar(point, column),
        )
        sums = add_gaps(term, sums, minimum(high, maximum(low, x)) - x, tree.lens, column)
        at += 2 * FANOUT
    return sums


@inline_subkernel
def _child_sums(tree: KDTree, node: int, point: np.ndarray) -> Any:
    term = tree.lens.term
    sums = _box_sums(SQUARES, tree, node, point) if term == SQUARES else _box_sums(term, tree, node, point)
    return where(load(tree.links, (2 * node + COUNT) * FANOUT, FANOUT) == ABSENT, np.inf, sums)


@inline_subkernel
def _keys(tree: KDTree, node: int, sums: Any, least: float) -> Any:
    """Each child's sum as float32 bits, which order as integers, with its number in the lowest of them.

    Counting from the `least` of all sums keeps the digits that matter when the query is far from every row.
    """
    keys = reinterpret(convert(maximum(sums - least, 0.0), np.float32), np.int32) & -FANOUT | iota(FANOUT)
    return where(load(tree.links, (2 * node + COUNT) * FANOUT, FANOUT) == ABSENT, _NO_CHILD, keys)


@inline_subkernel
def _leaf_sums(term: int, tree: KDTree, first: int, count: int, point: np.ndarray) -> Any:
    sums, at = splat(convert(0.0, point), LEAF), first * len(point)
    for column in range(len(point)):
        sums = add_gaps(
            term, sums, load(tree.cells, at, LEAF) - load_scalar(point, column), tree.lens, column
        )
        at += count
    return sums


@inline_subkernel
def _with_rounding(lens: Lens, summed: float, slack: float) -> float:
    """A sum beyond which a row is truly farther than one that has this sum."""
    length = np.sqrt(summed) if lens.term == SQUARES else summed
    return as_sum(lens, (length + 3 * slack) * (lens.growth**3 + 1e-5))


@inline_subkernel
def _with_entry(run: Any, entry: float) -> Any:
    """A sorted vector with one more entry and without its last."""
    return minimum(maximum(shift_in(0.0, run), entry), run)


@inline_subkernel
def _enlist(shortlist: np.ndarray, sums: Any, mask: int, first: int) -> None:
    entries, displaced = stack_array(np.float64, LEAF), stack_array(np.float64, LEAF)
    store(entries, 0, maximum(convert(sums, np.float64), 1e-300))
    run, count = load(shortlist, 0, _RUN), 0
    while mask:
        lane = count_trailing_zeros(mask)
        entry = reinterpret(
            reinterpret(load_scalar(entries, lane), np.int64) & ~_POSITION | first + lane, np.float64
        )
        store(displaced, count, maximum(entry, last_lane(run)))
        run, count, mask = _with_entry(run, entry), count + 1, mask & mask - 1
    store(shortlist, 0, run)
    for start in range(_RUN, len(shortlist), _RUN):
        run = load(shortlist, start, _RUN)
        for at in range(count):
            entry = load_scalar(displaced, at)
            store(displaced, at, maximum(entry, last_lane(run)))
            run = _with_entry(run, entry)
        store(shortlist, start, run)


@inline_subkernel
def _row_of(tree: KDTree, entry: float) -> int:
    return int64(load_scalar(tree.order, reinterpret(entry, np.int64) & _POSITION))


@inline_subkernel
def _measure_shortlist(
    tree: KDTree,
    shortlist: np.ndarray,
    most: float,
    metric: Metric,
    rows: Rows,
    queries: Rows,
    query: int,
    found: Found,
) -> float:
    """Write the best k of the entries up to `most`, in order, and return the last distance."""
    for entry in shortlist[: found.k if found.k > 1 else 0]:  # In a large table each is far from the cache.
        if entry < most:
            prefetch_row(rows, _row_of(tree, entry))
    size = int64(0)
    for entry in shortlist:
        if not entry < most:
            break
        row = _row_of(tree, entry)  # They come nearly in order.
        size = keep_in_order(found, query, size, distance(metric, rows, row, queries, query), rows, row)
    return load_scalar(found.distances, (query + 1) * found.k - 1) if size == found.k else np.inf


@kernel
def _search(tree: KDTree, walk: Walk, metric: Metric, rows: Rows, queries: Rows, found: Found) -> float:
    """Answer queries until they prove too costly. Return the cost of the visits."""
    lens, point, trail, shortlist = tree.lens, walk.point, walk.trail, walk.shortlist
    visits = wasted = measured = 0
    for query in range(queries.count):
        project(lens, queries, query, point, int64(0), int64(1))
        stretch, slack = allowances(lens, point, int64(0), int64(1))
        listing, root = len(shortlist) > 0, _child_sums(tree, int64(0), point)
        least = reduce_min(root)
        for start in range(0, len(shortlist), _RUN):
            store(shortlist, start, splat(np.inf, _RUN))
        while True:
            most = as_sum(lens, reach(metric, found.limits[query], stretch, slack))
            node, level, keys = int64(0), 0, _keys(tree, int64(0), root, least)
            while True:
                key = reduce_min(keys)
                if key & -FANOUT > reinterpret(np.float32(most - least), np.int32):
                    if level == 0:
                        break
                    level -= 1
                    keys = load(trail, level * (FANOUT + 1), FANOUT)
                    node = int64(load_scalar(trail, level * (FANOUT + 1) + FANOUT))
                    continue
                keys, visits, link = (
                    where(keys == key, _NO_CHILD, keys),
                    visits + 1,
                    2 * node * FANOUT + key % FANOUT,
                )
                first = int64(load_scalar(tree.links, link + FIRST * FANOUT))
                count = int64(load_scalar(tree.links, link + COUNT * FANOUT))
                if count == INNER:
                    store(trail, level * (FANOUT + 1), keys)
                    store(trail, level * (FANOUT + 1) + FANOUT, node)
                    node, level, keys = (
                        first,
                        level + 1,
                        _keys(tree, first, _child_sums(tree, first, point), least),
                    )
                    continue
                if lens.term == SQUARES:
                    sums = _leaf_sums(SQUARES, tree, first, count, point)
                else:
                    sums = _leaf_sums(lens.term, tree, first, count, point)
                mask = movemask(sums <= most) & (1 << count) - 1
                if mask and listing:
                    if found.k == 1:  # The nearest row of this leaf rules out most of the others.
                        nearest = reduce_min(where(iota(LEAF) < count, sums, np.inf))
                        most = minimum(_with_rounding(lens, np.float64(nearest), slack), most)
                        mask &= movemask(sums <= most)
                    _enlist(shortlist, sums, mask, first)
                    most = minimum(_with_rounding(lens, load_scalar(shortlist, found.k - 1), slack), most)
                elif mask:
                    wanted = mask
                    while wanted:
                        prefetch_row(
                            rows, int64(load_scalar(tree.order, first + count_trailing_zeros(wanted)))
                        )
                        wanted &= wanted - 1
                    while mask:
                        row = int64(load_scalar(tree.order, first + count_trailing_zeros(mask)))
                        wasted += consider(metric, rows, row, queries, query, found, found.k) == FAR
                        measured += 1
                        mask &= mask - 1
                    most = as_sum(lens, reach(metric, found.limits[query], stretch, slack))
            if not listing:
                close(found, query)
                break
            limit = _measure_shortlist(tree, shortlist, most, metric, rows, queries, query, found)
            needed = as_sum(lens, reach(metric, limit, stretch, slack)) * (1 + 2.0**-20)
            if needed < min(most, shortlist[-1]):  # No row that could be as near was left out.
                break
            found.limits[query], listing = limit, False
        walking, in_vain = visits * walk.visit_cost, wasted * walk.row_cost
        is_late = walking + measured * walk.row_cost > _LONGEST_CALL
        if (
            in_vain > walk.patience * (walking + 20_000)
            or walking + in_vain > walk.budget * (query + 4)
            or is_late
        ):
            for rest in range(query + 1, queries.count):
                found.counters[rest, STATUS] = BLURRED if in_vain > walk.patience * walking else UNANSWERED
            break
    return visits * walk.visit_cost


@kernel
def _locate(tree: KDTree, queries: Rows, first: int, point: np.ndarray, places: np.ndarray) -> None:
    """Give each query a position near it, above its own number, which counts from `first`."""
    for query in range(queries.count):
        project(tree.lens, queries, query, point, int64(0), int64(1))
        node = place = int64(0)
        for _ in range(max(tree.depth - 2, 1)):
            child = reduce_min(_keys(tree, node, _child_sums(tree, node, point), 0.0)) % FANOUT
            place = place * FANOUT + child
            if tree.links[node, COUNT, child] == INNER:
                node = int64(tree.links[node, FIRST, child])
        places[first + query] = (place & _POSITION) << 32 | first + query


def visit_cost(width: int) -> float:
    """Nanoseconds for one node or leaf."""
    return 22 + 2.2 * width + 2.5 * max(width - 40, 0)


class TreeSearch(Engine):
    span_step = 0
    most_queries = 4096

    def __init__(self, metric: Metric, rows: Rows, tree: KDTree, budget: float, patience: float) -> None:
        self.metric, self.rows, self.tree, self.budget, self.patience = metric, rows, tree, budget, patience
        self.count, self.width = len(tree.order), len(tree.lens.columns)
        visits = min(self.count / 16, 8 + 2.0 ** min(self.width, 40))
        self.pair_cost = min(visits * visit_cost(self.width), budget) / self.count
        self.is_tight = self.width == rows.width and metric.term in PLAIN_TERMS and tree.cells.itemsize == 4

    def scan(self, queries: Rows, found: Found, span: Span) -> None:
        self.cost_of(queries, found)

    def cost_of(self, queries: Rows, found: Found) -> float:
        listing = self.is_tight and 0 < found.k < _LONGEST_SHORTLIST
        walk = Walk(
            point=np.empty(self.width, self.tree.cells.dtype),
            trail=np.empty((self.tree.depth, FANOUT + 1), np.int32),
            shortlist=np.empty((found.k // _RUN + 1) * _RUN if listing else 0),
            visit_cost=visit_cost(self.width),
            row_cost=2 * direct_cost(self.rows.width),
            budget=self.budget,
            patience=self.patience,
        )
        return _search(self.tree, walk, self.metric, self.rows, queries, found)

    def visiting_order(self, queries: Any, threads: int) -> np.ndarray | None:
        if self.tree.cells.nbytes < 200_000 or len(queries) < 1000:
            return None
        places = np.empty(len(queries), np.int64)

        def locate(span: Span) -> None:
            some = as_queries(self.metric, queries[slice(*span)])
            _locate(self.tree, some, span[0], np.empty(self.width, self.tree.cells.dtype), places)

        parallel_map(locate, chunk_ranges(len(queries), 1 << 13), threads)
        places.sort()
        return places & _POSITION
