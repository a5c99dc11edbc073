"""Keeping the best rows of each query, in the order (distance, row)."""

from typing import Any, NamedTuple

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64, load_scalar, maximum, minimum, reinterpret, store
from ..metrics.distance import Metric, distance
from ..metrics.row_matrix import Rows, following_copy

_SHORT_RUN = 24
_MOST_BUCKETS = 2048
ANY_ROW = np.iinfo(np.int64).max
# What became of a query: answered, left open, or given up by a filter that saw too coarsely.
DONE, UNANSWERED, BLURRED, NOT_DONE = range(4)  # The last is a mask for both kinds of failure.
TIED = 4  # Given up as no filter could help: too many rows are at the same distance.
DEFERRED = 8  # Put off, as its rows within the radius would not fit in memory with the others'.
KEPT, FAR, TIE = range(3)  # What became of a row. A perfect filter would have spared the far ones.


class Neighbors(NamedTuple):
    """Those of query i are `[starts[i]:starts[i + 1]]` of the other two, nearest first."""

    starts: np.ndarray
    distances: np.ndarray
    rows: np.ndarray

    @classmethod
    def of_matrices(cls, distances: np.ndarray, rows: np.ndarray) -> "Neighbors":
        return cls(np.arange(0, rows.size + 1, rows.shape[1]), distances.reshape(-1), rows.reshape(-1))

    @classmethod
    def of_counts(cls, counts: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> "Neighbors":
        return cls(np.concatenate([[0], np.cumsum(counts)]), distances, rows)

    @classmethod
    def joined(cls, parts: list["Neighbors"]) -> "Neighbors":
        if len(parts) == 1:
            return parts[0]
        fields = zip(*((np.diff(part.starts), part.distances, part.rows) for part in parts), strict=True)
        return cls.of_counts(*map(np.concatenate, fields))

    def owners(self) -> np.ndarray:
        """The query of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def between(self, first: int, last: int) -> "Neighbors":
        """Those of a run of queries, as views."""
        part = slice(self.starts[first], self.starts[last])
        return Neighbors(self.starts[first : last + 1] - part.start, self.distances[part], self.rows[part])

    def keeping(self, mask: np.ndarray) -> "Neighbors":
        return Neighbors(
            np.concatenate([[0], np.cumsum(mask)])[self.starts], self.distances[mask], self.rows[mask]
        )


class Found(Struct):
    """A max-heap of `k` places for each query; or, with k = 0, one list of all pairs within the limits.

    A query holds every row offered so far that is no later in the order than (its limit, its last row).
    """

    k: int
    distances: np.ndarray
    rows: np.ndarray
    owners: np.ndarray  # The list's queries. Its length is one more than this once it has overflowed.
    limits: np.ndarray
    spare: np.ndarray  # For sorting: int64 (6, the longest run), which is also room for its buckets.
    counters: np.ndarray  # For each query: size, last row, status; then the length of the list.


SIZE, LAST_ROW, STATUS = range(3)


def new_found(n_queries: int, k: int, limits: Any = np.inf, pairs: int = 0, longest: int = 0) -> Found:
    counters = np.zeros((n_queries + 1, 3), np.int64)
    counters[:, LAST_ROW] = ANY_ROW
    places = n_queries * k or pairs
    return Found(
        k=k,
        distances=np.empty(places),
        rows=np.empty(places, np.int64),
        owners=np.empty(pairs, np.uint16),
        limits=np.full(n_queries, limits, np.float64),
        spare=np.empty((6, max(k, longest, 128)), np.int64),
        counters=counters,
    )


@inline_subkernel
def is_after(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance > other_distance) | ((distance == other_distance) & (row > other_row))


@inline_subkernel
def _put(found: Found, at: int, distance: float, row: int) -> None:
    store(found.distances, at, distance)
    store(found.rows, at, row)


@inline_subkernel
def _sink(found: Found, top: int, hole: int, size: int, distance: float, row: int) -> None:
    """Fill a hole in the heap of `size` entries that starts at `top`."""
    distances, rows = found.distances, found.rows
    while 2 * hole + 1 < size:
        left = top + 2 * hole + 1
        right = min(left + 1, top + size - 1)
        child = left + is_after(
            load_scalar(distances, right),
            load_scalar(rows, right),
            load_scalar(distances, left),
            load_scalar(rows, left),
        )
        if not is_after(load_scalar(distances, child), load_scalar(rows, child), distance, row):
            break
        _put(found, top + hole, load_scalar(distances, child), load_scalar(rows, child))
        hole = child - top
    _put(found, top + hole, distance, row)


@subkernel
def offer(found: Found, query: int, distance: float, row: int, room: int) -> bool:
    """Keep a row if it is among the best `room`, which may grow from call to call up to k."""
    state = found.counters[query]
    if is_after(distance, row, found.limits[query], state[LAST_ROW]):
        return False
    size, top = state[SIZE], query * found.k
    if found.k == 0:
        at = found.counters[-1, SIZE]
        if at >= len(found.owners):  # The list will be thrown away. A limit of 0 ends the search soon.
            found.counters[-1, SIZE], found.limits[query] = len(found.owners) + 1, 0.0
            return False
        found.owners[at] = query
        _put(found, at, distance, row)
        found.counters[-1, SIZE], state[SIZE] = at + 1, size + 1
        return True
    if size < room:
        hole, size = size, size + 1
        while hole:
            parent = top + (hole - 1 >> 1)
            if is_after(load_scalar(found.distances, parent), load_scalar(found.rows, parent), distance, row):
                break
            _put(found, top + hole, load_scalar(found.distances, parent), load_scalar(found.rows, parent))
            hole = parent - top
        _put(found, top + hole, distance, row)
        state[SIZE] = size
    else:
        _sink(found, top, int64(0), size, distance, row)
    if size == room:
        found.limits[query], state[LAST_ROW] = load_scalar(found.distances, top), load_scalar(found.rows, top)
    return True


@subkernel
def consider(metric: Metric, rows: Rows, row: int, queries: Rows, query: int, found: Found, room: int) -> int:
    """Measure a row, and offer it and its copies."""
    exact, limit = distance(metric, rows, row, queries, query), load_scalar(found.limits, query)
    if exact > limit:
        return FAR if exact > limit * (1 + 1e-14) else TIE
    outcome = TIE
    while row >= 0 and offer(found, query, exact, row, room):
        row, outcome = following_copy(rows, row), KEPT
    return outcome


@subkernel
def _heap_sort(found: Found, top: int, size: int) -> None:
    for step in range(size - 1 + size // 2, 0, -1):
        hole, last = max(step - size, 0), min(step, size)  # First make the heap, then take it apart.
        at = top + (hole if step >= size else last)
        distance, row = load_scalar(found.distances, at), load_scalar(found.rows, at)
        _put(found, at, load_scalar(found.distances, top + hole), load_scalar(found.rows, top + hole))
        _sink(found, top, hole, last, distance, row)


@inline_subkernel
def _take_place(places: np.ndarray, bucket: int) -> int:
    place = load_scalar(places, bucket)
    store(places, bucket, place + 1)
    return place


@subkernel
def _sort_roughly(found: Found, top: int, size: int) -> None:
    """A radix sort, in two passes, by which of very many equal ranges each distance falls in."""
    distances, rows, keys, dealt = found.spare[0], found.spare[1], found.spare[2], found.spare[3]
    low, high, digit = np.inf, 0.0, 5
    for at in range(size):
        distance = load_scalar(found.distances, top + at)
        store(distances, at, reinterpret(distance, np.int64))
        store(rows, at, load_scalar(found.rows, top + at))
        low, high = minimum(low, distance), maximum(high, distance)
    while 1 << 2 * digit < 32 * size and 1 << digit < _MOST_BUCKETS:
        digit += 1
    minor, major, mask = found.spare[4], found.spare[5], (1 << digit) - 1
    for bucket in range(mask + 1):
        minor[bucket] = major[bucket] = 0
    last = float((1 << 2 * digit) - 1)
    density = last / (high - low)
    for at in range(size):
        key = int(minimum((load_scalar(found.distances, top + at) - low) * density, last))
        store(keys, at, key << 32 | at)
        _take_place(minor, key & mask)
        _take_place(major, key >> digit)
    below_minor = below_major = 0
    for bucket in range(mask + 1):
        minor[bucket], below_minor = below_minor, below_minor + minor[bucket]
        major[bucket], below_major = below_major, below_major + major[bucket]
    for at in range(size):
        store(dealt, _take_place(minor, load_scalar(keys, at) >> 32 & mask), load_scalar(keys, at))
    for at in range(size):
        key, source = load_scalar(dealt, at) >> 32, load_scalar(dealt, at) & 0xFFFFFFFF
        place = _take_place(major, key >> digit)
        _put(
            found,
            top + place,
            reinterpret(load_scalar(distances, source), np.float64),
            load_scalar(rows, source),
        )
        store(keys, place, key)
    start = 0
    while start + _SHORT_RUN < size:  # A crowded range would make the insertion sort quadratic.
        stop = start + 1
        if load_scalar(keys, start + _SHORT_RUN) == load_scalar(keys, start):
            while stop < size and load_scalar(keys, stop) == load_scalar(keys, start):
                stop += 1
            _heap_sort(found, top + start, stop - start)
        start = stop


@subkernel
def _sort(found: Found, top: int, size: int) -> None:
    if size > _SHORT_RUN:
        _sort_roughly(found, top, size)
    for at in range(top + 1, top + size):
        _insert(found, top, at, load_scalar(found.distances, at), load_scalar(found.rows, at))


@inline_subkernel
def _insert(found: Found, top: int, at: int, distance: float, row: int) -> None:
    """A step of insertion sort: the entries from `top` up to `at` are in order, and `at` is free."""
    while at > top and is_after(
        load_scalar(found.distances, at - 1), load_scalar(found.rows, at - 1), distance, row
    ):
        _put(found, at, load_scalar(found.distances, at - 1), load_scalar(found.rows, at - 1))
        at -= 1
    _put(found, at, distance, row)


@inline_subkernel
def keep_in_order(found: Found, query: int, size: int, distance: float, rows: Rows, row: int) -> int:
    """Offer a row and its copies to a query that keeps a sorted list, not a heap. Return its new size."""
    top, last = query * found.k, query * found.k + found.k - 1
    while row >= 0:
        if size == found.k and is_after(
            distance, row, load_scalar(found.distances, last), load_scalar(found.rows, last)
        ):
            break
        _insert(found, top, min(top + size, last), distance, row)
        size, row = min(size + 1, found.k), following_copy(rows, row)
    return size


@inline_subkernel
def close(found: Found, query: int) -> None:
    """Put a query's heap in order, once every row has had its chance."""
    if found.counters[query, SIZE] < found.k:
        found.counters[query, STATUS] = UNANSWERED
    else:
        _sort(found, query * found.k, found.k)


@kernel
def _sort_runs(found: Found, starts: np.ndarray) -> None:
    for query in range(len(starts) - 1):
        _sort(found, starts[query], starts[query + 1] - starts[query])


def in_order(neighbors: Neighbors) -> Neighbors:
    """Sort each query's entries, in place."""
    found = new_found(0, 0, longest=np.diff(neighbors.starts).max())
    _sort_runs(found.replace(distances=neighbors.distances, rows=neighbors.rows), neighbors.starts)
    return neighbors


@kernel
def _deal(found: Found, places: np.ndarray, distances: np.ndarray, rows: np.ndarray) -> None:
    for at in range(len(rows)):
        place = _take_place(places, int64(load_scalar(found.owners, at)))
        store(distances, place, load_scalar(found.distances, at))
        store(rows, place, load_scalar(found.rows, at))


def listed(found: Found) -> Neighbors:
    """The pairs of a search by radius."""
    total = found.counters[-1, SIZE]
    neighbors = Neighbors.of_counts(found.counters[:-1, SIZE], np.empty(total), np.empty(total, np.int64))
    _deal(found, neighbors.starts.copy(), neighbors.distances, neighbors.rows)
    return in_order(neighbors)


@kernel
def _select(found: Found, distances: np.ndarray, rows: np.ndarray) -> None:
    for query in range(len(distances)):
        for at in range(distances.shape[1]):
            value = distances[query, at]
            if value <= found.limits[query]:
                row = rows[query, at] if len(rows) else at
                offer(found, query, value, row, found.k)
        close(found, query)


def best_of(distances: np.ndarray, rows: np.ndarray | None, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The first k by (distance, row) of each line of candidates, such as the results of several searches.

    Without `rows`, a candidate's row is its column.
    """
    found = new_found(len(distances), k)
    rows = np.empty((0, 0), np.int64) if rows is None else rows
    _select(found, np.require(distances, np.float64, ["C", "W"]), np.require(rows, np.int64, ["C", "W"]))
    return found.distances.reshape(-1, k), found.rows.reshape(-1, k)
