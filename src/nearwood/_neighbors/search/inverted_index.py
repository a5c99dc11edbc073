"""Sparse rows, filtered through an inverted index: for each column, the rows that have a value in it.

Call a row's sum of terms against a row of zeros its own sum. Then for a row x and a query q,

    sum of terms(x, q)  =  own sum(x) + own sum(q) - overlap(x, q)

and the overlap is zero unless they share a column. For squares this is |x|² + |q|² - 2 x.q. So a query visits
only the rows listed under its columns, and one pass over all rows then shows which could be near. For
an inner product the own sums are zero, and the overlap is x.q.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import (
    count_trailing_zeros,
    int64,
    iota,
    load,
    load_scalar,
    movemask,
    reinterpret,
    splat,
    stack_array,
    store,
    where,
)
from ..bits import ceil_div, first_lanes
from ..metrics.distance import MIN_SAFE_SUM
from ..metrics.lower_bounds import DOT_TERMS
from ..metrics.metric import (
    ABSOLUTE,
    DIFFERENT,
    LARGEST,
    NEGATED_DOT,
    POWER,
    SQUARES,
    UNIT_SQUARES,
    Metric,
    add_term,
    max_norm,
)
from ..metrics.row_matrix import LANES, RowMatrix, load_cell, row_extent, row_scale
from ..results.collector import Collector
from ..results.status import NOT_DONE, UNANSWERED
from .costs import SETUP_COST, sparse_exact_cost
from .dataset import SearchDataset, masked_out_lanes, new_dataset, rerank_candidate
from .duplicates import group_duplicates
from .engine import Engine, PlanStep, Span

# Overlaps start at -0.0, whose bits these are. No sum comes back to it: even 1 - 1 is +0.0.
_NO_SHARED_COLUMN = -(2**63)
_DENSE_SHARE = 0.3  # A column with this share of the rows is stored with its zeros, and read by vectors.
_DENSE_COLUMN = -1
_MAX_OWN_SUM = 1e300  # Two larger ones could overflow.
_CLEAR_OVERLAP = 1e-6  # More than rounding could make.
_MAX_CALL_COST = 1e8  # Nanoseconds of exact distances, after which Ctrl-C must have its chance.
_MIN_THREAD_CELLS = 1 << 15


class InvertedIndex(Struct):
    """The rows, times their `row_scale`, as CSC. A dense column has a value for every position, in order."""

    indptr: np.ndarray
    positions: np.ndarray
    values: np.ndarray
    order: np.ndarray  # The row at each position, ascending.
    own_sums: np.ndarray  # A little understated. NaN where there is none, which passes every test.
    rounding: float  # The relative error of a sum.
    has_whole_sums: int  # Whether every sum is a whole number, for a query of whole numbers.
    rerank_cost: float  # Nanoseconds for a candidate.


@inline_subkernel
def _sums_squares(metric: Metric) -> bool:
    return metric.term == SQUARES or metric.term == UNIT_SQUARES


@inline_subkernel
def _term(metric: Metric, x: float, y: float, column: int) -> float:
    return add_term(metric.term, 0.0, x, y, load_scalar(metric.factors, column), np.inf, metric.p)


@inline_subkernel
def _own_sum(metric: Metric, rows: RowMatrix, row: int, rounding: float) -> float:
    if metric.term == UNIT_SQUARES:
        return 1 - rounding  # Also for a row of zeros, which is at right angles to everything.
    if metric.term == LARGEST:  # A maximum cannot be taken apart like a sum.
        return np.nan
    total = 0.0
    start, stop = row_extent(rows, row)
    if metric.term == NEGATED_DOT:  # The products' rounding is at most that of |x|² + |q|².
        for at in range(start, stop):
            total += load_cell(rows, at) ** 2
        return -rounding * total
    for at in range(start, stop):
        total += _term(metric, load_cell(rows, at), 0.0, int64(rows.indices[at]))
    return total * (1 - rounding) if total < _MAX_OWN_SUM else np.nan


@inline_subkernel
def _is_whole(rows: RowMatrix, row: int) -> bool:
    at, stop = row_extent(rows, row)
    while at < stop and load_cell(rows, at) == np.floor(load_cell(rows, at)):
        at += 1
    return at == stop


@kernel
def _count_columns(rows: RowMatrix, chosen: np.ndarray, counts: np.ndarray, are_whole: bool) -> bool:
    """Count the values in each column. Return `are_whole`, unless a value is not a whole number."""
    for row in chosen:
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            counts[rows.indices[at]] += 1
        are_whole = are_whole and _is_whole(rows, int64(row))
    return are_whole


@kernel
def _fill(
    index: InvertedIndex, metric: Metric, rows: RowMatrix, start: int, stop: int, places: np.ndarray
) -> None:
    """Enter the rows at some positions. `places` says where each column goes on, or is _DENSE_COLUMN."""
    for position in range(start, stop):
        row = int64(index.order[position])
        index.own_sums[position] = _own_sum(metric, rows, row, index.rounding)
        scale = row_scale(rows, row)
        for at in range(rows.indptr[row], rows.indptr[row + 1]):
            column = int64(load_scalar(rows.indices, at))
            place = load_scalar(places, column)
            if place == _DENSE_COLUMN:
                place = index.indptr[column] + position
            else:
                store(places, column, place + 1)
                store(index.positions, place, position)
            store(index.values, place, load_cell(rows, at) * scale)


@inline_subkernel
def _add_overlaps(
    index: InvertedIndex, metric: Metric, queries: RowMatrix, query: int, overlaps: np.ndarray
) -> None:
    scale = row_scale(queries, query)
    is_product = _sums_squares(metric) or metric.term == NEGATED_DOT
    for entry in range(queries.indptr[query], queries.indptr[query + 1]):
        column = int64(queries.indices[entry])
        y = queries.float64[entry] * scale
        start, stop = index.indptr[column], index.indptr[column + 1]
        factor = metric.factors[column]
        multiplier = (2 if _sums_squares(metric) else 1) * y * factor
        if is_product and stop - start == len(index.order):
            for position in range(0, stop - start, LANES):  # The last vector spills into the padding.
                products = load(index.values, start + position, LANES) * factor * multiplier
                store(overlaps, position, load(overlaps, position, LANES) + products)
        elif is_product:
            for at in range(start, stop):
                position = int64(load_scalar(index.positions, at))
                product = load_scalar(index.values, at) * factor * multiplier
                store(overlaps, position, load_scalar(overlaps, position) + product)
        else:
            y_alone = _term(metric, 0.0, y, column)
            for at in range(start, stop):
                x = index.values[at]
                x_alone = _term(metric, x, 0.0, column)
                overlaps[index.positions[at]] += x_alone + y_alone - _term(metric, x, y, column)


@inline_subkernel
def _max_sum(metric: Metric, max_distance: float, rounding: float) -> float:
    """No row within `max_distance` has a larger sum of terms."""
    if metric.term == NEGATED_DOT:
        return max_distance + MIN_SAFE_SUM
    norm = max_norm(metric, max_distance) * (1 + rounding)
    if _sums_squares(metric):
        return norm * norm + MIN_SAFE_SUM
    if metric.term == POWER:
        return norm**metric.p + MIN_SAFE_SUM
    return norm * len(metric.factors) if metric.term == DIFFERENT else norm


@inline_subkernel
def _likeliest(index: InvertedIndex, overlaps: np.ndarray, n_positions: int) -> Any:
    """In each lane, the position with the least sum among those that clearly overlap the query; or -1."""
    least = splat(np.inf, LANES)
    chosen = splat(np.int32(-1), LANES)
    for first in range(0, n_positions - LANES + 1, LANES):
        overlap = load(overlaps, first, LANES)
        sums = load(index.own_sums, first, LANES) - overlap
        is_better = (sums < least) & (overlap > _CLEAR_OVERLAP)
        least = where(is_better, sums, least)
        chosen = where(is_better, iota(LANES) + first, chosen)
    return chosen


@kernel
def _search(
    index: InvertedIndex,
    dataset: SearchDataset,
    queries: RowMatrix,
    collector: Collector,
    overlaps: np.ndarray,
) -> None:
    metric, n_positions = dataset.metric, len(index.order)
    likeliest = stack_array(np.int32, LANES)
    # The distance of all rows that share no column with the query, where there is just one.
    unshared_distance = 1.0 if metric.term == UNIT_SQUARES else 0.0 if metric.term == NEGATED_DOT else np.nan
    n_candidates = 0
    for query in range(queries.n_rows):
        if n_candidates * index.rerank_cost > _MAX_CALL_COST:
            collector.status[query] = UNANSWERED
            continue
        _add_overlaps(index, metric, queries, query, overlaps)

        # Measuring k likely rows first sets a limit that few others pass.
        can_set_limit = not collector.by_radius and collector.top_k.k <= LANES
        store(likeliest, 0, _likeliest(index, overlaps, n_positions if can_set_limit else 0))
        for position in likeliest:
            if position >= 0:
                rerank_candidate(dataset, int64(index.order[position]), queries, query, collector)

        has_whole_sums = index.has_whole_sums != 0 and _is_whole(queries, query)
        own_sum = _own_sum(metric, queries, query, index.rounding)
        limit = _max_sum(metric, collector.max_distance[query], index.rounding) - own_sum
        for first in range(0, n_positions, LANES):
            overlap = load(overlaps, first, LANES)
            store(overlaps, first, splat(-0.0, LANES))  # For the next query.
            too_far = movemask(load(index.own_sums, first, LANES) - overlap > limit)
            passed = first_lanes(min(n_positions - first, LANES)) & ~too_far
            if not passed:
                continue
            passed &= movemask(load(likeliest, 0, LANES) != iota(LANES) + first)
            # Sparse rows often tie. But they come in order, so past the worst row kept they lose every tie.
            first_row = index.order[first]
            loses_ties = first_row > collector.max_row[query]
            if loses_ties and collector.max_distance[query] <= unshared_distance:
                passed &= movemask(reinterpret(overlap, np.int64) != _NO_SHARED_COLUMN)
            if len(dataset.mask):
                passed &= ~masked_out_lanes(dataset, index.order, first, passed)
            while passed:
                row = int64(index.order[first + count_trailing_zeros(passed)])
                rerank_candidate(dataset, row, queries, query, collector)
                n_candidates += 1
                passed &= passed - 1
            limit = _max_sum(metric, collector.max_distance[query], index.rounding) - own_sum
            if has_whole_sums and first_row > collector.max_row[query]:
                limit -= 0.5  # To win, a later row needs a sum that is smaller by a whole 1.


class SparseSearch(Engine):
    """It leaves queries UNANSWERED only to keep each call short, and takes them up in the next.

    Sparse rows have no other engine, so this also answers what a `Segment` asks of a `Planner`.
    """

    can_split_rows = False
    max_block_queries = 256

    def __init__(self, dataset: SearchDataset, threads: int) -> None:
        self.dataset, order = group_duplicates(dataset, threads)
        self.n_positions = n_positions = len(order)
        metric, rows = dataset.metric, dataset.rows

        # A counting sort by column. Each thread has its own counts, which must be worth their memory.
        n_parts = max(1, min(threads, len(rows.indices) // (_MIN_THREAD_CELLS + 4 * rows.n_columns)))
        spans = chunk_ranges(n_positions, ceil_div(n_positions, n_parts))
        counts = np.zeros((len(spans), rows.n_columns), np.int64)
        keeps_whole = metric.term in (SQUARES, ABSOLUTE, DIFFERENT) and bool((metric.factors == 1).all())

        def count(part: int) -> bool:
            return _count_columns(rows, order[slice(*spans[part])], counts[part], keeps_whole)

        has_whole_sums = all(parallel_map(count, range(len(spans)), threads))
        lengths = counts.sum(axis=0)
        shares = lengths / n_positions
        is_dense = (shares > _DENSE_SHARE) & (metric.term in DOT_TERMS)
        indptr = np.concatenate([[0], np.cumsum(np.where(is_dense, n_positions, lengths))])
        in_earlier_parts = np.cumsum(counts, axis=0) - counts
        places = np.where(is_dense, _DENSE_COLUMN, indptr[:-1] + in_earlier_parts)
        self.index = index = InvertedIndex(
            indptr=indptr,
            positions=np.empty(indptr[-1], np.int32),
            values=np.zeros(indptr[-1] + LANES),
            order=order,
            own_sums=np.zeros(n_positions + LANES),
            rounding=(rows.n_columns + 64) * 2.0**-50,  # Four roundings a column, and ample for the rest.
            has_whole_sums=int(has_whole_sums),
            rerank_cost=sparse_exact_cost(float(shares.sum())),
        )
        parallel_map(
            lambda part: _fill(index, metric, rows, *spans[part], places[part]), range(len(spans)), threads
        )

        # The pass over all rows, and then either every distance or one step for each shared column.
        per_pair = 6 * shares.sum() if metric.term == LARGEST else np.square(shares).sum()
        self.pair_cost = 0.3 + float(per_pair)
        self.n_queries_seen = 0

    def steps(self, n_queries_left: int, k: int, threads: int) -> Iterator[PlanStep]:
        return itertools.repeat((NOT_DONE, lambda: self))

    def query_cost(self, n_queries_left: int, k: int, threads: int) -> float:
        return self.n_positions * self.pair_cost

    def subset_pays(self, n_marked: int, n_expected: int, n_queries_left: int, k: int, threads: int) -> bool:
        build_cost = SETUP_COST + 20 * self.dataset.rows.n_columns + 2 * n_marked * self.index.rerank_cost
        share = n_marked / len(self.dataset.members)
        return build_cost < (0.8 - share) * n_expected * self.query_cost(n_queries_left, k, threads)

    def steps_under_mask(
        self, n_marked: int, n_expected: int, n_queries_left: int, k: int, threads: int
    ) -> Iterator[PlanStep]:
        return self.steps(n_queries_left, k, threads)

    def subset(self, mask: np.ndarray, threads: int) -> "SparseSearch":
        return SparseSearch(new_dataset(self.dataset.metric, self.dataset.rows, mask), threads)

    def scan(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector, span: Span) -> None:
        _search(self.index, dataset, queries, collector, np.full(self.n_positions + LANES, -0.0))
