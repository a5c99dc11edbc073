"""Top-k selection: keeping the k best rows of each query.

Rows that come in any order go into a max-heap, whose root is the worst row kept. Rows that come nearly in
order are cheaper to keep in a sorted list. A query uses one or the other.
"""

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.memory import prefetch
from ..._runtime.simd.vector import load_scalar, store
from .sorting import insertion_step, is_after, put, sift_down, sort_entries, sorting_scratch
from .status import DONE, UNANSWERED

SORTED = -1  # The heap size of a query whose k entries are a finished, sorted list.
_ENTRIES_PER_TASK = 1 << 17


class TopK(Struct):
    k: int
    distances: np.ndarray  # (query, k)
    rows: np.ndarray
    heap_sizes: np.ndarray
    capacity: np.ndarray  # One item: how many entries a heap may hold for now. It may grow, up to k.


def new_top_k(n_queries: int, k: int) -> TopK:
    return TopK(
        k=k,
        distances=np.empty((n_queries, k)),
        rows=np.empty((n_queries, k), np.int64),
        heap_sizes=np.zeros(n_queries, np.int64),
        capacity=np.array([k], np.int64),
    )


@inline_subkernel
def heap_push(top_k: TopK, query: int, distance: float, row: int) -> bool:
    """Add an entry, in place of the worst if the heap is full. Return whether it is full afterwards."""
    distances, rows = top_k.distances, top_k.rows
    root = query * top_k.k
    size, capacity = load_scalar(top_k.heap_sizes, query), load_scalar(top_k.capacity, 0)
    if size >= capacity:
        sift_down(distances, rows, root, 0, size, distance, row)
        return True
    hole = size
    while hole:
        parent = (hole - 1) >> 1
        parent_distance, parent_row = load_scalar(distances, root + parent), load_scalar(rows, root + parent)
        if is_after(parent_distance, parent_row, distance, row):
            break
        put(distances, rows, root + hole, parent_distance, parent_row)
        hole = parent
    put(distances, rows, root + hole, distance, row)
    store(top_k.heap_sizes, query, size + 1)
    return size + 1 == capacity


@inline_subkernel
def prefetch_heap(top_k: TopK, query: int) -> None:
    """Its upper levels."""
    for place in 0, 7:
        prefetch(top_k.distances, query * top_k.k + place)
        prefetch(top_k.rows, query * top_k.k + place)


@inline_subkernel
def heap_worst(top_k: TopK, query: int) -> tuple[float, int]:
    return load_scalar(top_k.distances, query * top_k.k), load_scalar(top_k.rows, query * top_k.k)


@inline_subkernel
def sorted_insert(top_k: TopK, query: int, size: int, distance: float, row: int) -> bool:
    """Add an entry to a sorted list of this size, unless k better ones are there. Return whether it was."""
    distances, rows = top_k.distances, top_k.rows
    start = query * top_k.k
    last = start + top_k.k - 1
    if size == top_k.k and is_after(distance, row, load_scalar(distances, last), load_scalar(rows, last)):
        return False
    insertion_step(distances, rows, start, min(start + size, last), distance, row)
    return True


@inline_subkernel
def sorted_kth_distance(top_k: TopK, query: int, size: int) -> float:
    """The last distance in a sorted list of this size, or infinity if it is not full."""
    return load_scalar(top_k.distances, (query + 1) * top_k.k - 1) if size == top_k.k else np.inf


@kernel
def _sort_heaps(top_k: TopK, status: np.ndarray, scratch: np.ndarray) -> None:
    for query in range(len(status)):
        size = top_k.heap_sizes[query]
        if status[query] != DONE or size == SORTED:
            continue
        if size < top_k.k:
            status[query] = UNANSWERED
        else:
            sort_entries(top_k.distances, top_k.rows, query * size, size, scratch)


def finalize_top_k(top_k: TopK, status: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distances and rows in order. A query with too few becomes UNANSWERED, and its entries mean nothing."""
    _sort_heaps(top_k, status, sorting_scratch(top_k.k))
    return top_k.distances, top_k.rows


@kernel
def _push_all(top_k: TopK, distances: np.ndarray, rows: np.ndarray) -> None:
    for query in range(len(distances)):
        worst_distance, worst_row = np.inf, np.iinfo(np.int64).max
        for at in range(distances.shape[1]):
            distance = distances[query, at]
            if distance <= worst_distance:
                row = rows[query, at] if len(rows) else at
                if is_after(worst_distance, worst_row, distance, row) and heap_push(
                    top_k, query, distance, row
                ):
                    worst_distance, worst_row = heap_worst(top_k, query)


def select_top_k(distances: np.ndarray, rows: np.ndarray | None, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The best k of each line of candidates, such as the results of several searches side by side.

    Without `rows`, a candidate's row is its column.
    """
    top_k = new_top_k(len(distances), k)
    rows = np.empty((0, 0), np.int64) if rows is None else rows
    distances = np.require(distances, np.float64, ["C", "A", "W"])  # Any other layout would be compiled anew.
    _push_all(top_k, distances, np.require(rows, np.int64, ["C", "A", "W"]))
    return finalize_top_k(top_k, np.zeros(len(distances), np.int8))


@kernel
def _drop_rows(
    distances: np.ndarray, rows: np.ndarray, unwanted: np.ndarray, out: TopK, start: int, stop: int
) -> None:
    for query in range(start, stop):
        row = load_scalar(unwanted, query)
        source = query * (out.k + 1)
        has_passed = False
        for place in range(out.k):
            has_passed |= load_scalar(rows, source + place) == row
            at = source + place + has_passed
            put(
                out.distances,
                out.rows,
                query * out.k + place,
                load_scalar(distances, at),
                load_scalar(rows, at),
            )


def without_own_rows(
    distances: np.ndarray, rows: np.ndarray, own_rows: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's results without its own row or, if that is not among them, without the last."""
    out = new_top_k(len(rows), rows.shape[1] - 1)
    distances = np.require(distances, np.float64, ["C", "A", "W"])
    rows, own_rows = (np.require(numbers, np.int64, ["C", "A", "W"]) for numbers in (rows, own_rows))
    spans = chunk_ranges(len(rows), _ENTRIES_PER_TASK // rows.shape[1])
    parallel_map(lambda span: _drop_rows(distances, rows, own_rows, out, *span), spans, threads)
    return out.distances, out.rows
