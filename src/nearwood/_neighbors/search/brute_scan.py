"""The kernel of brute force: pass queries over panels of rows, and measure the pairs that get through."""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, per_level_kernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.int_dot import Instruction
from ..._runtime.simd.vector import (
    count_trailing_zeros,
    int64,
    load,
    load_scalar,
    movemask,
    splat,
    stack_array,
    store,
)
from ..bits import first_lanes
from ..metrics.distance import distance
from ..metrics.lower_bounds import error_margins, filter_radius, max_bound_sum
from ..metrics.metric import NEGATED_DOT, Metric
from ..metrics.row_matrix import RowMatrix, prefetch_row
from ..metrics.transform import FilterTransform
from ..results.collector import Collector
from ..results.sorting import put
from ..results.status import DONE, FILTER_TOO_LOOSE, TOO_MANY_TIES, UNANSWERED
from ..results.topk import prefetch_heap
from .dataset import LOST_TIE, SearchDataset, is_too_far, masked_out_lanes, offer_candidate
from .guesses import NO_SAMPLES, compiled_guess_capacity, find_likeliest
from .inner_product import least_product
from .quantize import QuantizedRows, set_product_thresholds, set_radius, set_thresholds
from .tiles import POINTS, QUERIES, difference_tile, quantized_tile, six_queries, write_masks

# Limits start loose, so every query may measure this many rows in vain before its filter is judged.
_FREE_MISSES, _FREE_MISSES_PER_NEIGHBOR = 300, 3
_MAX_OFFERS = 256
_MASKS_AT_ONCE = 64


class PackedPoints(Struct):
    """The rows as a tile reads them, in panels of `POINTS`."""

    is_quantized: bool
    dot: Instruction
    transform: FilterTransform
    points: Any  # `QuantizedRows`, or coordinates as (panel, column, point).
    order: np.ndarray  # The row at each position.
    screen: QuantizedRows  # The same rows in a few columns (`screening.py`), or `NO_CODES`.


class QueryBlock(Struct):
    """Queries on their way through the panels."""

    points: Any  # Like those of `PackedPoints`, in groups of one.
    # Each query's `error_margins` for floats or for the screen, or the pair from `normalize_queries`.
    margins: np.ndarray
    thresholds: np.ndarray  # (line, query): each query's limit, as its tile needs it.
    screen: QuantizedRows
    screen_thresholds: np.ndarray
    max_false_positives: float  # The share of all pairs that may be too far before a finer tile pays.
    max_ties: float  # The share that may tie with the limit before it pays to measure all.
    max_candidates: float  # That one call may measure.


class PanelScan(Struct):
    """One call of the kernel."""

    panels: np.ndarray  # int32, in the order in which to visit them.
    first_query: int  # The number, in the block and the collector, of the first of the call's queries.
    is_mutual: int  # Query i is the row at position i, and each pair counts for both (`own_graph.py`).
    guess_margin: float  # For `guess_capacity`, in standard deviations. With 0 nothing is guessed.
    samples: np.ndarray  # int32 (sample, panel), for the first limit. Without any it is infinite.
    leniency: float  # The share of the free misses that this call gets.
    # Scratch space. Lists of queries are followed by enough others to fill a tile.
    everyone: np.ndarray  # The call's queries,
    screened: np.ndarray  # and those of them that passed the screen.
    masks: np.ndarray  # uint32: for each query of a list, the points that passed.
    hits: np.ndarray  # (query, mask of points) pairs, for the last two panels.


def new_scan(
    panels: np.ndarray,
    n_queries: int,
    first_query: int = 0,
    is_mutual: bool = False,
    guess_margin: float = 0.0,
    samples: np.ndarray = NO_SAMPLES,
    leniency: float = 1.0,
) -> PanelScan:
    lists = np.empty((2, n_queries + QUERIES), np.int32)
    lists.fill(first_query)
    return PanelScan(
        panels=panels,
        first_query=first_query,
        is_mutual=int(is_mutual),
        guess_margin=guess_margin,
        samples=samples,
        leniency=leniency,
        everyone=lists[0],
        screened=lists[1],
        masks=np.zeros(n_queries + _MASKS_AT_ONCE, np.uint32),
        hits=np.empty((2, n_queries, 2), np.int64),
    )


@inline_subkernel
def _radius(transform: FilterTransform, metric: Metric, max_distance: float) -> float:
    return filter_radius(metric, max_distance, (transform.unit * transform.error_factor, 0.0))


@inline_subkernel
def set_limit(
    packed: PackedPoints, block: QueryBlock, metric: Metric, query: int, max_distance: float
) -> None:
    """From now on, let the tile pass only the rows that may be within `max_distance` of this query."""
    transform = packed.transform
    if packed.is_quantized:
        if transform.term == NEGATED_DOT:
            least = least_product(transform, max_distance, block.margins[query, 0], block.margins[query, 1])
            set_product_thresholds(block.points, query, least, block.thresholds)
            return
        radius = _radius(transform, metric, max_distance)
        set_thresholds(packed.points, block.points, query, radius, block.thresholds)
        if len(packed.screen.words):
            radius = radius * block.margins[query, 0] + block.margins[query, 1]
            set_thresholds(packed.screen, block.screen, query, radius, block.screen_thresholds)
    else:
        margins = block.margins[query, 0], block.margins[query, 1]
        block.thresholds[0, query] = max_bound_sum(transform, metric, max_distance, margins)


@subkernel
def _set_limits(
    packed: PackedPoints,
    block: QueryBlock,
    scan: PanelScan,
    metric: Metric,
    queries: np.ndarray,
    collector: Collector,
) -> None:
    for query in queries:
        max_distance = load_scalar(collector.max_distance, int64(query))
        if packed.is_quantized and scan.is_mutual:
            radius = _radius(packed.transform, metric, max_distance)
            set_radius(block.points, int64(query), radius, block.thresholds)
        else:
            set_limit(packed, block, metric, int64(query), max_distance)


@inline_subkernel
def _list_hits(numbers: np.ndarray, masks: np.ndarray, hits: np.ndarray) -> int:
    """List the queries whose masks are not empty. Return how many."""
    store(masks, len(numbers), splat(np.uint32(0), _MASKS_AT_ONCE))
    n_hits = 0
    for first in range(0, len(numbers), _MASKS_AT_ONCE):
        places = movemask(load(masks, first, _MASKS_AT_ONCE) != 0)
        while places:
            at = first + count_trailing_zeros(places)
            store(hits, 2 * n_hits, load_scalar(numbers, at))
            store(hits, 2 * n_hits + 1, load_scalar(masks, at))
            n_hits += 1
            places &= places - 1
    return n_hits


@subkernel
def _pass_codes(
    dot: Instruction,
    points: QuantizedRows,
    panel: int,
    queries: QuantizedRows,
    thresholds: np.ndarray,
    numbers: np.ndarray,
    n_queries: int,
    scan: PanelScan,
) -> None:
    """Write the masks of a list of queries."""
    if scan.is_mutual:
        for at in range(0, n_queries, QUERIES):
            six = six_queries(numbers, at)
            write_masks(quantized_tile(dot, points, panel, queries, six, thresholds, True), scan.masks, at)
    else:
        for at in range(0, n_queries, QUERIES):
            six = six_queries(numbers, at)
            write_masks(quantized_tile(dot, points, panel, queries, six, thresholds, False), scan.masks, at)


@inline_subkernel
def _find_hits(packed: PackedPoints, panel: int, block: QueryBlock, scan: PanelScan, hits: np.ndarray) -> int:
    """The tiles only write masks. A branch on each result would be one that the CPU cannot guess."""
    numbers, n_queries = scan.everyone, len(hits)
    if packed.is_quantized:
        if len(packed.screen.words):
            _pass_codes(
                packed.dot,
                packed.screen,
                panel,
                block.screen,
                block.screen_thresholds,
                numbers,
                n_queries,
                scan,
            )
            n_queries = _list_hits(numbers[:n_queries], scan.masks, hits)
            numbers = scan.screened
            for hit in range(n_queries):
                store(numbers, hit, load_scalar(hits, 2 * hit))
        _pass_codes(
            packed.dot, packed.points, panel, block.points, block.thresholds, numbers, n_queries, scan
        )
    else:
        for at in range(0, n_queries, QUERIES):
            six = six_queries(numbers, at)
            passed = difference_tile(
                packed.transform, packed.points, panel, block.points, six, block.thresholds
            )
            write_masks(passed, scan.masks, at)
    return _list_hits(numbers[:n_queries], scan.masks, hits)


@subkernel
def _filter_panel(
    packed: PackedPoints,
    panel: int,
    block: QueryBlock,
    scan: PanelScan,
    dataset: SearchDataset,
    hits: np.ndarray,
) -> tuple[int, int]:
    """List the hits in a panel, and prefetch their rows. Return their number, and the mask of those rows."""
    n_hits = _find_hits(packed, panel, block, scan, hits)
    wanted = 0
    for hit in range(n_hits):
        wanted |= load_scalar(hits, 2 * hit + 1)
    first = panel * POINTS
    wanted &= first_lanes(min(len(packed.order) - first, POINTS))
    if len(dataset.mask):
        wanted &= ~masked_out_lanes(dataset, packed.order, first, wanted)
    to_fetch = wanted
    while to_fetch:
        prefetch_row(dataset.rows, int64(load_scalar(packed.order, first + count_trailing_zeros(to_fetch))))
        to_fetch &= to_fetch - 1
    return n_hits, wanted


@subkernel
def _rerank_hits(
    packed: PackedPoints,
    panel: int,
    hits: np.ndarray,
    wanted: int,
    block: QueryBlock,
    scan: PanelScan,
    dataset: SearchDataset,
    queries: RowMatrix,
    collector: Collector,
) -> tuple[int, int, int]:
    """Return the numbers of pairs that were measured, of those that were too far, and of those that tied.

    Measuring, offering and tightening the limits each have a loop of their own, so that the heap's branches,
    which the CPU cannot guess, do not hold up the arithmetic.
    """
    takers, rows = stack_array(np.int64, _MAX_OFFERS), stack_array(np.int64, _MAX_OFFERS)
    distances = stack_array(np.float64, _MAX_OFFERS)
    changed = stack_array(np.int32, _MAX_OFFERS)
    n_candidates = n_too_far = n_ties = hit = 0
    while hit < len(hits):
        n_offers = 0
        while hit < len(hits) and n_offers + 2 * POINTS < _MAX_OFFERS:
            query, mask = load_scalar(hits, 2 * hit), load_scalar(hits, 2 * hit + 1) & wanted
            hit += 1
            prefetch_heap(collector.top_k, query)
            while mask:
                position = panel * POINTS + count_trailing_zeros(mask)
                mask &= mask - 1
                row = int64(load_scalar(packed.order, position))
                exact = distance(dataset.metric, dataset.rows, row, queries, query - scan.first_query)
                n_before = n_offers
                store(takers, n_offers, query)
                put(distances, rows, n_offers, exact, row)
                n_offers += not is_too_far(exact, load_scalar(collector.max_distance, query))
                if packed.is_quantized and scan.is_mutual:
                    store(takers, n_offers, position)
                    put(distances, rows, n_offers, exact, int64(load_scalar(packed.order, query)))
                    n_offers += not is_too_far(exact, load_scalar(collector.max_distance, position))
                    prefetch_heap(collector.top_k, position)
                n_candidates += 1
                n_too_far += n_offers == n_before
        n_changed, last_changed = 0, -1
        for at in range(n_offers):
            query, row, exact = load_scalar(takers, at), load_scalar(rows, at), load_scalar(distances, at)
            outcome = offer_candidate(dataset, row, exact, query, collector)
            n_ties += outcome == LOST_TIE
            store(changed, n_changed, query)
            n_changed += query != last_changed
            last_changed = query
        _set_limits(packed, block, scan, dataset.metric, changed[:n_changed], collector)
    return n_candidates, n_too_far, n_ties


@subkernel
def _guess_limits(
    packed: PackedPoints,
    block: QueryBlock,
    scan: PanelScan,
    dataset: SearchDataset,
    queries: RowMatrix,
    collector: Collector,
) -> None:
    """Lower each query's limit to the distance of the farthest of the samples' likeliest rows."""
    points, codes, thresholds = packed.points, block.points, block.thresholds
    if len(packed.screen.words):
        points, codes, thresholds = packed.screen, block.screen, block.screen_thresholds
    positions = stack_array(np.int64, QUERIES)
    for sample in range(len(scan.samples)):
        for first in range(0, queries.n_rows, QUERIES):
            six = six_queries(scan.everyone, first)
            find_likeliest(packed.dot, points, scan.samples[sample], codes, six, thresholds, positions)
            for at in range(first, min(first + QUERIES, queries.n_rows)):
                row = int64(load_scalar(packed.order, load_scalar(positions, at - first)))
                exact = distance(dataset.metric, dataset.rows, row, queries, at)
                query = scan.first_query + at
                farthest = max(exact, load_scalar(collector.max_distance, query)) if sample else exact
                store(collector.max_distance, query, farthest)


@per_level_kernel
def filter_and_rerank(
    packed: PackedPoints,
    block: QueryBlock,
    scan: PanelScan,
    dataset: SearchDataset,
    queries: RowMatrix,
    collector: Collector,
) -> int:
    """Pass the queries over the panels. Return DONE, or why they were given up."""
    n_queries, n_panels, top_k = queries.n_rows, len(scan.panels), collector.top_k
    for query in range(scan.first_query, scan.first_query + n_queries):
        scan.everyone[query - scan.first_query] = query
        if not packed.is_quantized:
            margins = error_margins(packed.transform, block.points, query * queries.n_columns)
            block.margins[query, 0], block.margins[query, 1] = margins
    _set_limits(packed, block, scan, dataset.metric, scan.everyone[:n_queries], collector)
    if packed.is_quantized and scan.samples.size:
        _guess_limits(packed, block, scan, dataset, queries, collector)
        _set_limits(packed, block, scan, dataset.metric, scan.everyone[:n_queries], collector)

    # The hits of one panel are measured after the next is filtered, by when their rows are in the cache.
    n_waiting = waiting_rows = n_candidates = n_too_far = n_ties = 0
    for turn in range(n_panels + 1):
        n_hits = wanted = 0
        if turn < n_panels:
            panel = int64(scan.panels[turn])
            n_hits, wanted = _filter_panel(packed, panel, block, scan, dataset, scan.hits[turn % 2])
        if waiting_rows:
            if scan.guess_margin:
                top_k.capacity[0] = compiled_guess_capacity(top_k.k, turn / n_panels, scan.guess_margin)
            panel, hits = int64(scan.panels[turn - 1]), scan.hits[(turn - 1) % 2, :n_waiting]
            counts = _rerank_hits(packed, panel, hits, waiting_rows, block, scan, dataset, queries, collector)
            n_candidates += counts[0]
            n_too_far += counts[1]
            n_ties += counts[2]
            n_seen = turn * POINTS
            free_misses = scan.leniency * (_FREE_MISSES + _FREE_MISSES_PER_NEIGHBOR * top_k.capacity[0])
            if n_too_far > n_queries * (block.max_false_positives * n_seen + free_misses):
                return FILTER_TOO_LOOSE
            if n_ties > n_queries * (block.max_ties * n_seen + free_misses):
                return TOO_MANY_TIES
            if n_candidates > block.max_candidates:
                return UNANSWERED
        n_waiting, waiting_rows = n_hits, wanted
    return DONE
