"""Finding the neighbours of some queries among some rows, whatever the metric and the storage.

An index never changes what it holds. Adding, removing or filtering rows makes a new one that shares the old
segments, so threads that are searching are not disturbed. Added rows are a new segment, and as in a
log-structured merge tree, small segments are merged as they pile up.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..._runtime import chunk_ranges, parallel_map
from ..metrics.metric_space import MetricSpace
from ..results.neighbors import Neighbors
from ..results.sorting import sort_results
from ..results.topk import select_top_k, without_own_rows
from . import costs
from .pairwise import first_edges, graph_edges
from .segment import Segment, active_numbers, mask_of, merge_segments, present_numbers, present_rows
from .steps import first_queries

BLOCK_CELLS = 1 << 23  # Of queries, and of results, that are worked on at once.
_MAX_SIZE = 2**31 - 64  # Rows and columns are numbered in int32, with room for a vector of padding.
_MAX_REMOVED_SHARE = 0.25  # Of a segment. With more it is copied without them.
_TINY_ROWS, _TINY_CELLS = 1024, 1 << 18  # A segment below both is quicker to copy than to search on its own.
_MAX_SEGMENT_OVERHEAD = 0.2  # The share that several segments may add to the cost of a search for good.


class Index:
    """Searches `matrix`, which came from `space.copy_of`, or only its `active_rows`.

    Rows are known by their `numbers`, by default 0, 1, ... The next row to be added gets `n_numbers`.

    Queries come from `space.queries`. Results are in the order (distance, row), so those of several indexes
    merge with `select_top_k`. Search structures are built on first use, and are never pickled.

    Both searches take:

    - `n_queries_left`, the queries of the whole job that are still to come. It tells what is worth building.
    - `exclude`, one row for each query that it must not find.
    """

    def __init__(
        self,
        space: MetricSpace,
        matrix: Any,
        algorithm: str = "auto",
        active_rows: np.ndarray | None = None,
        numbers: np.ndarray | None = None,
        n_numbers: int | None = None,
    ) -> None:
        self.space, self.algorithm = space, algorithm
        self.n_numbers: int = matrix.shape[0] if n_numbers is None else n_numbers
        self.n_columns: int = matrix.shape[1]
        _check_size(self.n_numbers, self.n_columns)
        self.is_sparse = sparse.issparse(matrix)
        self.is_restricted = False
        if self.is_sparse:
            space.embed(matrix)  # Some metrics refuse sparse rows, and should do so now.
        else:
            matrix = np.ascontiguousarray(matrix)
        segment = Segment(space, matrix, algorithm, range(matrix.shape[0]) if numbers is None else numbers)
        if active_rows is not None:
            segment = segment.activated(mask_of(active_rows, self.n_numbers))
        self._set_segments([segment])

    def __reduce__(self) -> tuple[Any, ...]:
        numbers = self.numbers if self.has_gaps else None
        return Index, (self.space, self.matrix, self.algorithm, self.active_rows, numbers, self.n_numbers)

    def _set_segments(self, segments: Iterable[Segment]) -> None:
        self.segments = tuple(segments)
        self.n_present = sum(segment.n_present for segment in self.segments)
        self.n_active = sum(segment.n_active for segment in self.segments)
        self._segment_overhead = 0.0  # Nanoseconds that searches have lost to there being several segments.

    def _replace(self, segments: Iterable[Segment], **changes: Any) -> "Index":
        index = object.__new__(Index)
        index.__dict__ = self.__dict__ | changes
        index._set_segments(segments)
        return index

    # What it holds

    @property
    def matrix(self) -> Any:
        """The rows that have not been removed. After any change this is a copy."""
        return present_rows(self.segments)

    @property
    def numbers(self) -> np.ndarray:
        """Of the rows of `matrix`."""
        return present_numbers(self.segments)

    @property
    def has_gaps(self) -> bool:
        """Whether any row has been removed."""
        return self.n_present < self.n_numbers

    @property
    def is_present(self) -> np.ndarray:
        """A bool for each number."""
        return mask_of(self.numbers, self.n_numbers)

    @property
    def active_rows(self) -> np.ndarray | None:
        """The numbers of the rows that may be found, or None if all may."""
        return None if self.n_active == self.n_present else active_numbers(self.segments)

    # Other indexes. Each mask has a bool for each number, and must not be changed afterwards.

    def restricted(self, mask: np.ndarray) -> "Index":
        """Finds only the marked ones of the active rows. Keep it for a whole job, as it may build on them."""
        return self._replace((segment.restricted(mask) for segment in self.segments), is_restricted=True)

    def activated(self, mask: np.ndarray) -> "Index":
        """With the marked rows as the active ones."""
        return self._replace(segment.activated(mask) for segment in self.segments)

    def without(self, mask: np.ndarray) -> "Index":
        """With the marked rows removed."""
        is_kept = ~mask
        segments = (segment.keeping(is_kept) for segment in self.segments)
        return self._replace(_compacted(segment) for segment in segments if segment.n_present)

    def with_rows(self, space: MetricSpace, matrix: Any) -> "Index":
        """With more rows, from `space.copy_of` and sparse if these are. It may know more categories."""
        numbers = range(self.n_numbers, self.n_numbers + matrix.shape[0])
        _check_size(numbers.stop, self.n_columns)
        matrix = _stored_like(self.segments[0].matrix, matrix)
        segments = (*self.segments, Segment(space, matrix, self.algorithm, numbers))
        first = _first_to_merge(segments)
        if first < len(segments) - 1:
            segments = (*segments[:first], merge_segments(segments[first:]))
        return self._replace(segments, space=space, n_numbers=numbers.stop)

    # Searching

    def searcher(self, threads: int = 1) -> Any:
        """That of the first segment, which is the largest."""
        return self.segments[0].searcher(threads)

    def blocks(self, n_queries: int, k: int, are_sparse: bool) -> list[tuple[int, int]]:
        """Ranges of queries that keep memory bounded."""
        may_be_own_rows = n_queries == self.n_present and not (are_sparse or self.is_sparse)
        if (
            may_be_own_rows
            and self.space.metric is not None
            and len(self.segments) == 1
            and n_queries * k <= 2 * BLOCK_CELLS
        ):
            return [(0, n_queries)]  # Together, they need only half of the pairs.
        cells_per_query = 1 if are_sparse and self.is_sparse else self.n_columns
        return chunk_ranges(n_queries, BLOCK_CELLS // max(k * len(self.segments), cells_per_query))

    def nearest(
        self, queries: Any, k: int, threads: int, n_queries_left: int = 0, exclude: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distances and rows as (query, k). There must be k rows to find, or with `exclude` one more."""
        keys, rows = self.nearest_keys(queries, k, threads, n_queries_left, exclude)
        return self.space.distances_from_keys(keys), rows

    def nearest_keys(
        self, queries: Any, k: int, threads: int, n_queries_left: int = 0, exclude: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same, for results that are still to be merged. See `MetricSpace.distances_from_keys`."""
        if self._is_graph(queries):
            return first_edges(_without(graph_edges(queries, self.active_rows), exclude), k)
        queries = self._like_rows(queries)
        n_queries_left = max(n_queries_left, queries.shape[0])
        wanted = k if exclude is None else k + 1
        segments = self.segments
        if len(segments) > 1:
            segments = self._segments_to_search(queries.shape[0], n_queries_left, wanted, threads)
        if len(segments) == 1:
            distances, rows = segments[0].nearest(queries, wanted, threads, n_queries_left)
        else:
            parts = [
                segment.nearest(queries, min(wanted, segment.n_active), threads, n_queries_left)
                for segment in segments
            ]
            distances, rows = map(np.hstack, zip(*parts, strict=True))
            distances, rows = select_top_k(distances, rows, wanted)
        if self.space.may_overflow:
            self.space.refuse_overflow(distances)
        return (distances, rows) if exclude is None else without_own_rows(distances, rows, exclude, threads)

    def within(
        self,
        queries: Any,
        radii: np.ndarray,
        threads: int,
        n_queries_left: int = 0,
        exclude: np.ndarray | None = None,
    ) -> list[Neighbors]:
        """The rows at no more than each query's radius, in parts for one range of queries after another.

        To keep memory bounded this may answer only the first of the queries, or none if there are several.
        """
        if not self.n_active:
            return [Neighbors.empty(len(radii))]
        if self._is_graph(queries):
            edges = graph_edges(queries, self.active_rows)
            return [_without(edges.filter(edges.distances <= radii[edges.query_index()]), exclude)]
        queries = self._like_rows(queries)
        n_queries_left = max(n_queries_left, len(radii))
        segments = self.segments
        if len(segments) > 1:
            segments = self._segments_to_search(len(radii), n_queries_left, 0, threads)
        parts = _within_segments(segments, queries, radii, threads, n_queries_left)
        if self.space.has_order_keys:
            parts = list(_from_keys(self.space, parts, radii))
        if exclude is None:
            return parts
        excluded = np.split(exclude, np.cumsum([part.n_queries for part in parts], dtype=int))[:-1]
        return parallel_map(lambda pair: _without(*pair), zip(parts, excluded, strict=True), threads)

    def _segments_to_search(
        self, n_queries: int, n_queries_left: int, k: int, threads: int
    ) -> tuple[Segment, ...]:
        """Those with active rows. First all are merged, if that would have paid by now or will in this job.

        It matters for k-d trees, where a query takes nearly as long in a small segment as in a large one.
        """
        segments = self.segments
        overhead = (len(segments) - 1) * costs.extra_segment_cost(n_queries, k)
        self._segment_overhead += overhead
        expected = max(self._segment_overhead, overhead * n_queries_left / n_queries)
        cells_per_row = segments[0].matrix.size // len(segments[0].numbers)
        if self.space.metric is not None and expected > costs.tree_build_cost(self.n_present, cells_per_row):
            search_cost = n_queries * segments[0].searcher(threads).query_cost(n_queries_left, k, threads)
            if overhead > _MAX_SEGMENT_OVERHEAD * search_cost:
                self.segments = segments = (merge_segments(segments),)  # The same rows, for any other thread.
        return tuple(segment for segment in segments if segment.n_active)

    def _like_rows(self, queries: Any) -> Any:
        """Queries that are embedded as the rows are, and sparse exactly if they are."""
        if self.space.name == "precomputed":
            return queries
        if self.is_sparse:
            return sparse.csr_array(queries, dtype=np.float64)
        if not isinstance(queries, np.ndarray):
            queries = queries.toarray()
        is_widened_later = self.space.metric is not None and not self.space.scales_cells  # Block by block.
        return self.space.embed(np.ascontiguousarray(queries, None if is_widened_later else np.float64))

    def _is_graph(self, queries: Any) -> bool:
        return self.space.name == "precomputed" and sparse.issparse(queries)


def _check_size(n_rows: int, n_columns: int) -> None:
    if max(n_rows, n_columns) >= _MAX_SIZE:
        raise ValueError(
            f"A neighbour search holds fewer than 2**31 rows and columns, not {n_rows, n_columns}."
        )


def _stored_like(stored: Any, matrix: Any) -> Any:
    """New rows beside dense ones are dense too, and of their dtype if that loses nothing."""
    if sparse.issparse(stored):
        return matrix
    matrix = np.ascontiguousarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
    if matrix.dtype == stored.dtype:
        return matrix
    with np.errstate(all="ignore"):
        converted = matrix.astype(stored.dtype)
    return converted if np.array_equal(converted, matrix, equal_nan=True) else matrix


def _compacted(segment: Segment) -> Segment:
    n_removed = len(segment.numbers) - segment.n_present
    return merge_segments((segment,)) if n_removed > _MAX_REMOVED_SHARE * len(segment.numbers) else segment


def _first_to_merge(segments: tuple[Segment, ...]) -> int:
    """The first segment that is tiny, or no larger than all later ones together.

    Sizes then behave like the bits of a counter: 1 + 1 make 2, and 4 + 2 + 1 + 1 make 8. So there are at most
    log2(n) segments, and a row is copied at most as often.
    """
    n_later = sum(segment.n_present for segment in segments)
    for place, segment in enumerate(segments):
        n_later -= segment.n_present
        is_tiny = segment.n_present < _TINY_ROWS and segment.matrix.size < _TINY_CELLS
        if is_tiny or segment.n_present <= n_later:
            return place
    return len(segments) - 1


def _within_segments(
    segments: tuple[Segment, ...], queries: Any, radii: np.ndarray, threads: int, n_queries_left: int
) -> list[Neighbors]:
    """For as many of the first queries as every segment answers."""
    if len(segments) == 1:
        return segments[0].within(queries, radii, threads, n_queries_left)
    n_answered, by_segment = len(radii), []
    for segment in segments:
        by_segment.append(segment.within(queries[:n_answered], radii[:n_answered], threads, n_queries_left))
        n_answered = sum(part.n_queries for part in by_segment[-1])
        if not n_answered:
            return []
    found = [Neighbors.concatenate(first_queries(parts, n_answered)) for parts in by_segment]
    return [sort_results(Neighbors.side_by_side(found))]


def _from_keys(space: MetricSpace, parts: list[Neighbors], radii: np.ndarray) -> Iterator[Neighbors]:
    """A negative key is within any radius, but its distance need not be."""
    for part in parts:
        own_radii, radii = radii[: part.n_queries], radii[part.n_queries :]
        is_within = space.distances_from_keys(part.distances) <= own_radii[part.query_index()]
        yield part if is_within.all() else part.filter(is_within)


def _without(neighbors: Neighbors, exclude: np.ndarray | None) -> Neighbors:
    if exclude is None:
        return neighbors
    return neighbors.filter(neighbors.rows != exclude[neighbors.query_index()])
