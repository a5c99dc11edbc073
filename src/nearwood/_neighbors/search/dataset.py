"""What every engine searches, and the one way in which a candidate row becomes a result.

An engine's filter only proposes candidates. `rerank_candidate` then applies the mask, measures the row by the
metric, and offers it to the collector. So an engine needs to know little of any of the three.
"""

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, parallel_map, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import count_trailing_zeros, int64, load_scalar
from ..metrics.distance import distance
from ..metrics.metric import Metric
from ..metrics.row_matrix import NO_INDICES, RowMatrix
from ..results.collector import Collector, collect
from ..results.topk import TopK, sorted_insert

NO_ROW = -1
# What became of a candidate. Engines count the last two, to notice when their filter does badly.
KEPT, MASKED, TOO_FAR, LOST_TIE = range(4)
_TIE_MARGIN = 1e-14  # No filter could tell distances apart that differ by this share.
_ROWS_PER_TASK, _ROWS_PER_THREAD = 1 << 16, 1 << 19
_NO_MASK = np.empty(0, np.uint8)


class SearchDataset(Struct):
    metric: Metric
    rows: RowMatrix
    members: np.ndarray  # int32, ascending: the rows that engines are built on. Others are never read.
    mask: np.ndarray  # Which rows may be found, as uint8. Empty if all members may.
    next_duplicate: np.ndarray  # The next row with the same cells, or NO_ROW. Empty unless engines skip them.


def _all_rows(n_rows: int, threads: int) -> np.ndarray:
    """`np.arange`, which for millions of rows would keep all other threads waiting."""
    if threads == 1 or n_rows < _ROWS_PER_THREAD:
        return np.arange(n_rows, dtype=np.int32)
    rows = np.empty(n_rows, np.int32)
    first = np.arange(_ROWS_PER_TASK, dtype=np.int32)
    parallel_map(
        lambda span: np.add(first[: span[1] - span[0]], span[0], out=rows[slice(*span)]),
        chunk_ranges(n_rows, _ROWS_PER_TASK),
        min(threads, n_rows // _ROWS_PER_THREAD + 1),
    )
    return rows


def new_dataset(
    metric: Metric, rows: RowMatrix, mask: np.ndarray | None = None, threads: int = 1
) -> SearchDataset:
    """Of all rows, or of those that a boolean mask marks."""
    members = _all_rows(rows.n_rows, threads) if mask is None else mask.nonzero()[0].astype(np.int32)
    return SearchDataset(metric=metric, rows=rows, members=members, mask=_NO_MASK, next_duplicate=NO_INDICES)


def with_mask(dataset: SearchDataset, mask: np.ndarray | None) -> SearchDataset:
    """The same rows, of which only those that a boolean mask marks may be found. Nothing is rebuilt."""
    return dataset if mask is None else dataset.replace(mask=np.ascontiguousarray(mask, bool).view(np.uint8))


@inline_subkernel
def is_allowed(dataset: SearchDataset, row: int) -> bool:
    return len(dataset.mask) == 0 or load_scalar(dataset.mask, row) != 0


@inline_subkernel
def _next_duplicate(dataset: SearchDataset, row: int) -> int:
    return int64(load_scalar(dataset.next_duplicate, row)) if len(dataset.next_duplicate) else NO_ROW


@inline_subkernel
def is_masked_out(dataset: SearchDataset, row: int) -> bool:
    """Whether a row may not be found, and does not stand for duplicates that may."""
    return not is_allowed(dataset, row) and _next_duplicate(dataset, row) == NO_ROW


@inline_subkernel
def masked_out_lanes(dataset: SearchDataset, order: np.ndarray, first: int, lanes: int) -> int:
    """Of the set bits of `lanes`, those whose rows are masked out. Bit i stands for `order[first + i]`."""
    masked = 0
    while lanes:
        lane = count_trailing_zeros(lanes)
        masked |= int64(is_masked_out(dataset, int64(load_scalar(order, first + lane)))) << lane
        lanes &= lanes - 1
    return masked


def masked_out_positions(dataset: SearchDataset, order: np.ndarray) -> np.ndarray:
    """The same for all of `order`, as a list of positions."""
    is_out = dataset.mask[order] == 0
    if len(dataset.next_duplicate):
        is_out &= dataset.next_duplicate[order] == NO_ROW
    return np.flatnonzero(is_out)


@inline_subkernel
def is_too_far(exact: float, max_distance: float) -> bool:
    """Whether a distance is beyond the limit by so much that a filter could have told."""
    return (exact > max_distance) & ((exact - max_distance > abs(exact) * _TIE_MARGIN) | (exact == np.inf))


@inline_subkernel
def offer_candidate(dataset: SearchDataset, row: int, exact: float, query: int, collector: Collector) -> int:
    """Offer a measured row and its duplicates to the collector. Return what became of it."""
    if is_too_far(exact, load_scalar(collector.max_distance, query)):
        return TOO_FAR
    outcome = LOST_TIE
    while row != NO_ROW:
        if is_allowed(dataset, row):
            if not collect(collector, query, exact, row):
                break  # Later duplicates would lose too.
            outcome = KEPT
        row = _next_duplicate(dataset, row)
    return outcome


@subkernel
def rerank_candidate(
    dataset: SearchDataset, row: int, queries: RowMatrix, query: int, collector: Collector
) -> int:
    """Measure a row exactly, and offer it. Return what became of it."""
    if is_masked_out(dataset, row):
        return MASKED
    exact = distance(dataset.metric, dataset.rows, row, queries, query)
    return offer_candidate(dataset, row, exact, query, collector)


@inline_subkernel
def insert_candidate(
    dataset: SearchDataset, row: int, exact: float, top_k: TopK, query: int, size: int
) -> int:
    """The same for a row that is measured already, and a query with a sorted list. Return its new size."""
    while row != NO_ROW:
        if is_allowed(dataset, row):
            if not sorted_insert(top_k, query, size, exact, row):
                break
            size = min(size + 1, top_k.k)
        row = _next_duplicate(dataset, row)
    return size
