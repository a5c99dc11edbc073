"""Building the k-d tree.

Rows are halved at the mean of their widest column, as usual, but several such cuts make one node with up to
16 children. A node keeps their tight boxes by column, so one pass of vector arithmetic measures them all.
"""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.memory import prefetch
from ..._runtime.simd.vector import (
    count_trailing_zeros,
    int64,
    load,
    load_scalar,
    maximum,
    minimum,
    movemask,
    multiply_add,
    reduce_max,
    stack_array,
    store,
    where,
)
from ..metrics.lower_bounds import Lens, aligned, projected
from ..metrics.row_matrix import Rows

FANOUT, LEAF = 16, 32
_GROWTH = 10  # The ratio of the largest sizes on two levels. Cuts are uneven, so this fills most nodes.
_SIDE = 8  # Columns examined together.
_BATCH = 256
FIRST, COUNT = 0, 1
INNER, ABSENT = 0, -1  # The count of a child that is no leaf.


class KDTree(Struct):
    lens: Lens
    boxes: np.ndarray  # (node, column, low or high, child)
    links: np.ndarray  # int32 (node, FIRST or COUNT, child): a leaf's positions, or the number of a node.
    cells: (
        np.ndarray
    )  # A leaf's coordinates, column after column, start at its first position times the width.
    order: np.ndarray  # The row at each position.
    depth: int


@inline_subkernel
def _widest(
    points: np.ndarray, caps: np.ndarray, order: np.ndarray, start: int, stop: int
) -> tuple[int, Any]:
    """The column in which a sample varies most, and its mean there."""
    width, size = points.shape[1], stop - start
    taken = 16 if size < 256 else 64 if size < 16384 else 256
    means, spreads = stack_array(np.float64, _SIDE), stack_array(np.float64, _SIDE)
    best, best_spread, best_mean = 0, -1.0, 0.0
    for first in range(0, width, _SIDE):
        origin = load(points, load_scalar(order, start) * width + first, _SIDE)
        origin = where(origin == origin, origin, 0.0)
        sums = squares = origin * 0.0
        for step in range(taken):
            gaps = (
                load(points, load_scalar(order, start + step * (size // taken)) * width + first, _SIDE)
                - origin
            )
            gaps = where(gaps == gaps, gaps, 0.0)
            sums, squares = sums + gaps, multiply_add(gaps, gaps, squares)
        sums = sums * (1 / taken)
        store(means, 0, origin + sums)
        store(spreads, 0, squares * (1 / taken) - sums * sums)
        for lane in range(min(_SIDE, width - first)):
            spread = minimum(load_scalar(spreads, lane), load_scalar(caps, first + lane) / 4)
            wider = spread > best_spread
            best, best_mean = (
                where(wider, first + lane, best),
                where(wider, load_scalar(means, lane), best_mean),
            )
            best_spread = maximum(spread, best_spread)
    return best, best_mean


@inline_subkernel
def _halve(
    points: np.ndarray, caps: np.ndarray, order: np.ndarray, spare: np.ndarray, start: int, stop: int
) -> int:
    column, mean = _widest(points, caps, order, start, stop)
    width, low, high = points.shape[1], start, start
    values = stack_array(np.float64, _BATCH)
    for first in range(start, stop, _BATCH):
        size = min(_BATCH, stop - first)
        for at in range(size):  # In a loop of their own, many of these loads are on their way at once.
            store(values, at, load_scalar(points, load_scalar(order, first + at) * width + column))
        for at in range(size):
            point, is_low = load_scalar(order, first + at), load_scalar(values, at) <= mean
            store(order, low, point)
            store(spare, high, point)
            low, high = low + is_low, high + 1 - is_low
    for at in range(high - start):
        store(order, low + at, load_scalar(spare, start + at))
    return low if start < low < stop else (start + stop) // 2  # Any cut is right, as the boxes are measured.


@kernel
def _divide(
    points: np.ndarray, caps: np.ndarray, order: np.ndarray, spare: np.ndarray, links: np.ndarray
) -> None:
    """Cut each node, which starts as one child, until it is full or its children are a level smaller."""
    for node in range(len(links)):
        firsts, counts, small = links[node, FIRST], links[node, COUNT], LEAF
        while small * _GROWTH < counts[0]:
            small *= _GROWTH
        for fresh in range(1, FANOUT):
            sizes = load(counts, 0, FANOUT)
            child = count_trailing_zeros(movemask(sizes == reduce_max(sizes)))
            if counts[child] <= small:
                break
            start, stop = int64(firsts[child]), firsts[child] + counts[child]
            cut = _halve(points, caps, order, spare, start, stop)
            counts[child], firsts[fresh], counts[fresh] = cut - start, cut, stop - cut


@kernel
def _fill(tree: KDTree, points: np.ndarray, start: int, stop: int) -> None:
    """Write the leaves and the boxes of these nodes. Those of their children must be there."""
    width = points.shape[1]
    for node in range(start, stop):
        for child in range(FANOUT):
            first = tree.links[node, FIRST, child]
            for at in range(first, first + tree.links[node, COUNT, child]):
                prefetch(points, load_scalar(tree.order, at) * width)
                prefetch(points, load_scalar(tree.order, at) * width + width - 1)
        for child in range(FANOUT):
            first, count = tree.links[node, FIRST, child], tree.links[node, COUNT, child]
            for column in range(width if count != ABSENT else 0):
                low, high, missing = np.inf, -np.inf, False
                for at in range(count):
                    value = load_scalar(points, load_scalar(tree.order, first + at) * width + column)
                    store(tree.cells, first * width + column * count + at, value)
                    low, high = minimum(np.float64(value), low), maximum(np.float64(value), high)
                    missing |= value != value
                for below in range(FANOUT if count == INNER else 0):
                    if tree.links[first, COUNT, below] != ABSENT:
                        low = min(low, tree.boxes[first, column, 0, below])
                        high = max(high, tree.boxes[first, column, 1, below])
                tree.boxes[node, column, 0, child] = -np.inf if missing else low
                tree.boxes[node, column, 1, child] = np.inf if missing else high


def build_tree(lens: Lens, rows: Rows, held: np.ndarray, threads: int) -> KDTree:
    n_points, width = len(held), len(lens.columns)
    threads = threads if n_points * width > 50_000 else 1
    points = projected(lens, rows, held, 1, threads, spare=_SIDE)[:, :, 0]
    order, spare = np.arange(n_points, dtype=np.int32), np.empty(n_points, np.int32)
    levels: list[np.ndarray] = []
    firsts, counts, n_nodes = np.array([0]), np.array([n_points]), 0

    def shares(links: np.ndarray) -> list[tuple[int, int]]:
        return chunk_ranges(len(links), -(-len(links) // max(4 * threads, n_points * width >> 23)))

    while len(firsts):
        links = np.full((len(firsts), 2, FANOUT), ABSENT, np.int32)
        links[:, FIRST, 0], links[:, COUNT, 0] = firsts, counts
        parts = [links[start:stop] for start, stop in shares(links)]
        parallel_map(lambda part: _divide(points, lens.caps, order, spare, part), parts, threads)
        levels.append(links)
        n_nodes += len(links)
        inner = links[:, COUNT] > LEAF
        firsts, counts = links[:, FIRST][inner], links[:, COUNT][inner]
        links[:, FIRST][inner], links[:, COUNT][inner] = n_nodes + np.arange(len(firsts)), INNER
    tree = KDTree(
        lens=lens,
        boxes=aligned((n_nodes, width, 2, FANOUT), points.dtype),
        links=np.concatenate(levels),
        cells=np.zeros(
            n_points * width + LEAF, points.dtype
        ),  # A leaf is read at full size, and then masked.
        order=order,
        depth=len(levels),
    )
    for links in reversed(levels):
        n_nodes -= len(links)
        spans = [(n_nodes + start, n_nodes + stop) for start, stop in shares(links)]
        parallel_map(lambda span: _fill(tree, points, *span), spans, threads)
    return tree if n_points == rows.count else tree.replace(order=held[order])
