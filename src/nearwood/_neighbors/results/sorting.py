"""The order of neighbours, which is by distance and then by row, and sorting into it.

Entries lie in two parallel arrays, so each function takes `distances` and `rows`.
"""

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..._runtime.simd.vector import int64, load_scalar, maximum, minimum, reinterpret, store
from .neighbors import Neighbors

_MAX_INSERTION_SORT = 24  # Entries. Longer runs are first put nearly in order by a radix sort.
_KEYS_PER_ENTRY = 32  # With this many possible keys for each entry, few entries share one.
_MIN_DIGIT_BITS, _MAX_DIGIT_BITS = 5, 11  # The counts of 2**11 buckets still fit the first-level cache.


@inline_subkernel
def is_after(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    """Whether one entry is later in the order than another. `|` and `&` keep this free of branches."""
    return (distance > other_distance) | ((distance == other_distance) & (row > other_row))


@inline_subkernel
def put(distances: np.ndarray, rows: np.ndarray, at: int, distance: float, row: int) -> None:
    store(distances, at, distance)
    store(rows, at, row)


@inline_subkernel
def insertion_step(
    distances: np.ndarray, rows: np.ndarray, start: int, hole: int, distance: float, row: int
) -> None:
    """Insert an entry among the sorted ones at `start:hole`, which then reach one place further."""
    while hole > start:
        previous_distance, previous_row = load_scalar(distances, hole - 1), load_scalar(rows, hole - 1)
        if not is_after(previous_distance, previous_row, distance, row):
            break
        put(distances, rows, hole, previous_distance, previous_row)
        hole -= 1
    put(distances, rows, hole, distance, row)


@inline_subkernel
def _is_later(distances: np.ndarray, rows: np.ndarray, at: int, distance: float, row: int) -> bool:
    if load_scalar(distances, at) == distance:
        return load_scalar(rows, at) > row
    return load_scalar(distances, at) > distance


@inline_subkernel
def sift_down(
    distances: np.ndarray, rows: np.ndarray, root: int, hole: int, size: int, distance: float, row: int
) -> None:
    """Put an entry at or below place `hole` of the max-heap that lies at `root:root + size`.

    Nearly every entry sinks to the last levels, but the CPU cannot guess to which. So this always takes a
    step for each level, and a hole that has arrived stays where it is.
    """
    leftmost = hole
    while 2 * leftmost + 1 < size:
        leftmost = 2 * leftmost + 1
        left = root + min(2 * hole + 1, size - 1)
        right = root + min(2 * hole + 2, size - 1)
        child = left + _is_later(
            distances, rows, right, load_scalar(distances, left), load_scalar(rows, left)
        )
        sinks = (2 * hole + 1 < size) & _is_later(distances, rows, child, distance, row)
        child_distance, child_row = load_scalar(distances, child), load_scalar(rows, child)
        put(distances, rows, root + hole, child_distance, child_row)  # If it stays, this is overwritten.
        hole += (child - root - hole) & -int64(sinks)
    put(distances, rows, root + hole, distance, row)


@subkernel
def _heap_sort(distances: np.ndarray, rows: np.ndarray, start: int, size: int) -> None:
    for hole in range(size // 2 - 1, -1, -1):
        distance, row = load_scalar(distances, start + hole), load_scalar(rows, start + hole)
        sift_down(distances, rows, start, hole, size, distance, row)
    for last in range(size - 1, 0, -1):
        distance, row = load_scalar(distances, start + last), load_scalar(rows, start + last)
        put(distances, rows, start + last, load_scalar(distances, start), load_scalar(rows, start))
        sift_down(distances, rows, start, 0, last, distance, row)


@inline_subkernel
def post_increment(counts: np.ndarray, at: int) -> int:
    """C's `counts[at]++`, with which a counting sort hands out places."""
    count = load_scalar(counts, at)
    store(counts, at, count + 1)
    return count


@subkernel
def _radix_presort(
    distances: np.ndarray, rows: np.ndarray, start: int, size: int, scratch: np.ndarray
) -> None:
    """Sort by which of very many equal ranges each distance falls in, which leaves little for insertion sort.

    The number of the range is a key of two digits, and each takes one pass of counting sort. The passes move
    words that hold the key above the entry's place: key 7 at place 2 is 0x0000_0007_0000_0002.
    """
    distance_bits, old_rows = scratch[0], scratch[1]
    words, half_sorted = scratch[2], scratch[3]
    low_places, high_places = scratch[4], scratch[5]

    lowest, highest = np.inf, -np.inf
    for at in range(size):
        distance = load_scalar(distances, start + at)
        store(distance_bits, at, reinterpret(distance, np.int64))
        store(old_rows, at, load_scalar(rows, start + at))
        lowest = minimum(lowest, distance)
        highest = maximum(highest, distance)

    digit_bits = _MIN_DIGIT_BITS
    while (1 << (2 * digit_bits)) < _KEYS_PER_ENTRY * size and digit_bits < _MAX_DIGIT_BITS:
        digit_bits += 1
    n_buckets = 1 << digit_bits
    low_digit = n_buckets - 1
    max_key = float(n_buckets * n_buckets - 1)
    keys_per_unit = max_key / (highest - lowest)

    for bucket in range(n_buckets):
        low_places[bucket] = high_places[bucket] = 0
    for at in range(size):
        offset = load_scalar(distances, start + at) - lowest
        key = int(minimum(offset * keys_per_unit, max_key))  # NaN, as from infinity, becomes the last key.
        store(words, at, (key << 32) | at)
        post_increment(low_places, key & low_digit)
        post_increment(high_places, key >> digit_bits)
    low_total = high_total = 0
    for bucket in range(n_buckets):  # From each bucket's count to its first place.
        low_places[bucket], low_total = low_total, low_total + low_places[bucket]
        high_places[bucket], high_total = high_total, high_total + high_places[bucket]

    for at in range(size):
        word = load_scalar(words, at)
        store(half_sorted, post_increment(low_places, (word >> 32) & low_digit), word)
    keys = words  # The words are no longer needed.
    for at in range(size):
        word = load_scalar(half_sorted, at)
        key, source = word >> 32, word & 0xFFFF_FFFF
        place = post_increment(high_places, key >> digit_bits)
        distance = reinterpret(load_scalar(distance_bits, source), np.float64)
        put(distances, rows, start + place, distance, load_scalar(old_rows, source))
        store(keys, place, key)

    first = 0
    while first + _MAX_INSERTION_SORT < size:  # Many entries with one key would make insertion quadratic.
        key = load_scalar(keys, first)
        stop = first + 1
        if load_scalar(keys, first + _MAX_INSERTION_SORT) == key:
            while stop < size and load_scalar(keys, stop) == key:
                stop += 1
            _heap_sort(distances, rows, start + first, stop - first)
        first = stop


@inline_subkernel
def sort_entries(distances: np.ndarray, rows: np.ndarray, start: int, size: int, scratch: np.ndarray) -> None:
    """Sort the entries at `start:start + size`. `scratch` comes from `sorting_scratch`."""
    if size > _MAX_INSERTION_SORT:
        _radix_presort(distances, rows, start, size, scratch)
    for at in range(start + 1, start + size):
        insertion_step(distances, rows, start, at, load_scalar(distances, at), load_scalar(rows, at))


def sorting_scratch(max_size: int) -> np.ndarray:
    """Six lines of room for entries or for buckets. Only below 128 entries are there more buckets."""
    return np.empty((6, max(max_size, 128)), np.int64)


@kernel
def _sort_each(starts: np.ndarray, distances: np.ndarray, rows: np.ndarray, scratch: np.ndarray) -> None:
    for query in range(len(starts) - 1):
        sort_entries(distances, rows, starts[query], starts[query + 1] - starts[query], scratch)


def sort_results(neighbors: Neighbors) -> Neighbors:
    """Sort each query's entries, in place."""
    _sort_each(*neighbors, sorting_scratch(np.diff(neighbors.starts).max()))
    return neighbors
