"""Following a plan: its first engine takes all queries, and each later one those that are left."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..results.neighbors import Neighbors
from ..results.status import DEFERRED
from .engine import PlanStep


def nearest_by_steps(
    steps: Iterator[PlanStep], queries: Any, k: int, threads: int, mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Give all queries to the first engine, and those that it gives up to the next."""
    _, engine = next(steps)
    distances, rows, status = engine().nearest(queries, k, threads, mask)
    while np.count_nonzero(status):
        wanted, engine = next(steps)
        if len(left := np.flatnonzero(status & wanted)):
            distances[left], rows[left], status[left] = engine().nearest(queries[left], k, threads, mask)
    return distances, rows


def within_by_steps(
    steps: Iterator[PlanStep], queries: Any, radii: np.ndarray, threads: int, mask: np.ndarray | None
) -> list[Neighbors]:
    """The same by radius, up to the first query that an engine defers."""
    _, engine = next(steps)
    parts, status = engine().within(queries, radii, threads, mask)
    while True:
        if len(deferred := np.flatnonzero(status == DEFERRED)):
            status = status[: deferred[0]]
            parts = first_queries(parts, len(status))
        if not status.any():
            return parts
        wanted, engine = next(steps)
        if len(left := np.flatnonzero(status & wanted)):
            later_parts, status[left] = engine().within(queries[left], radii[left], threads, mask)
            parts = _fill_in(parts, later_parts, left)


def first_queries(parts: list[Neighbors], n_queries: int) -> list[Neighbors]:
    first = []
    for part in parts:
        if size := min(part.n_queries, n_queries):
            first.append(part.of_queries(0, size))
        n_queries -= size
    return first


def _fill_in(parts: list[Neighbors], later_parts: list[Neighbors], queries: np.ndarray) -> list[Neighbors]:
    """Take the results of some `queries` from `later_parts`. They come in runs, so nothing is copied."""
    all_parts = parts + later_parts
    sizes = [part.n_queries for part in all_parts]
    n_queries = sum(sizes[: len(parts)])
    # For each query, the part that holds its results and its place there.
    part_of = np.repeat(np.arange(len(all_parts)), sizes)
    place_of = np.concatenate([np.arange(size) for size in sizes])
    part_of[queries] = part_of[n_queries:]
    place_of[queries] = place_of[n_queries:]
    starts_a_run = (np.diff(part_of[:n_queries]) != 0) | (np.diff(place_of[:n_queries]) != 1)
    edges = [0, *(np.flatnonzero(starts_a_run) + 1), n_queries]
    return [
        all_parts[part_of[start]].of_queries(place_of[start], place_of[start] + stop - start)
        for start, stop in itertools.pairwise(edges)
    ]
