"""A run of an index's rows that never changes, with the structures that are built on it."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ..metrics.fallback import FallbackMetric
from ..metrics.lower_bounds import BOUNDED_TERMS, DOT_TERMS
from ..metrics.metric_space import MetricSpace
from ..metrics.norms import prepare_rows
from ..metrics.row_matrix import CELL_TYPES
from ..results.neighbors import Neighbors, count_pairs
from .dataset import new_dataset
from .engine import PlanStep
from .inverted_index import SparseSearch
from .pairwise import PairwiseSearch
from .planner import Planner
from .steps import nearest_by_steps, within_by_steps


class Segment:
    """The rows of `matrix`, known to the user by their ascending `numbers`.

    Two masks, each None where it would mark every row, say what has become of them since. `is_present` leaves
    out removed rows. `is_active` marks those that may be found: it also leaves out rows of weight zero, or
    those that a query filters out. Segments with other masks share the matrix and the structures.
    """

    def __init__(self, space: MetricSpace, matrix: Any, algorithm: str, numbers: range | np.ndarray) -> None:
        self.space, self.matrix, self.algorithm = space, matrix, algorithm
        is_run = numbers[-1] - numbers[0] == len(numbers) - 1
        self.numbers = range(numbers[0], numbers[-1] + 1) if is_run else numbers
        self.is_present: np.ndarray | None = None
        self.is_active: np.ndarray | None = None
        self.n_present = self.n_active = len(numbers)
        self._built: dict[str, Any] = {}  # On all rows.
        self._subset: Any = None  # The searcher of the active rows alone, once that pays.
        self._n_masked_queries = 0

    # Masks

    def _own_part(self, by_number: np.ndarray) -> np.ndarray:
        if isinstance(self.numbers, range):
            return by_number[self.numbers.start : self.numbers.stop]
        return by_number.take(self.numbers)

    def _intersection(self, mask: np.ndarray | None, by_number: np.ndarray) -> tuple[np.ndarray | None, int]:
        """The rows that both mark, and how many they are."""
        both = self._own_part(by_number) if mask is None else self._own_part(by_number) & mask
        count = int(np.count_nonzero(both))
        return None if count == len(both) else both, count

    def _with_active(self, is_active: np.ndarray | None, n_active: int) -> "Segment":
        segment = copy.copy(self)
        segment.is_active, segment.n_active = is_active, n_active
        segment._subset, segment._n_masked_queries = None, 0
        return segment

    def restricted(self, by_number: np.ndarray) -> "Segment":
        """Only those of the active rows stay active that a mask over all row numbers marks."""
        return self._with_active(*self._intersection(self.is_active, by_number))

    def activated(self, by_number: np.ndarray) -> "Segment":
        """Exactly those of the present rows are active that the mask marks."""
        return self._with_active(*self._intersection(self.is_present, by_number))

    def keeping(self, by_number: np.ndarray) -> "Segment":
        """The rows that the mask does not mark are removed."""
        segment = self.restricted(by_number)
        segment.is_present, segment.n_present = self._intersection(self.is_present, by_number)
        return self if segment.n_present == self.n_present else segment

    def marked_rows(self, mask: np.ndarray | None) -> Any:
        return self.matrix if mask is None else self.matrix[mask]

    def marked_numbers(self, mask: np.ndarray | None) -> np.ndarray:
        return self._numbers_at(np.arange(len(self.numbers)) if mask is None else np.flatnonzero(mask))

    def _numbers_at(self, rows: np.ndarray) -> np.ndarray:
        if not isinstance(self.numbers, range):
            return self.numbers.take(rows)
        return rows + self.numbers.start if self.numbers.start else rows

    # Searching

    def searcher(self, threads: int = 1) -> Any:
        """The `Planner` of all rows, or their `SparseSearch`. Only for compiled metrics."""
        if "searcher" not in self._built:
            self._built["searcher"] = self._new_searcher(threads)
        return self._built["searcher"]

    def _new_searcher(self, threads: int) -> Planner | SparseSearch:
        metric, matrix = self.space.metric, self.space.embed(self.matrix)
        assert metric is not None
        dataset = new_dataset(metric, prepare_rows(metric, matrix, threads), threads=threads)
        if sparse.issparse(matrix) and metric.term in (*BOUNDED_TERMS, *DOT_TERMS):
            return SparseSearch(dataset, threads)
        return Planner(dataset, matrix, "kd_tree" if self.algorithm == "ball_tree" else self.algorithm)

    def _steps(self, n_queries: int, n_queries_left: int, k: int, threads: int) -> Iterator[PlanStep]:
        searcher = self.searcher(threads)
        searcher.n_queries_seen += n_queries
        if self.is_active is None:
            return searcher.steps(n_queries_left, k, threads)
        self._n_masked_queries += n_queries
        return self._masked_steps(searcher, n_queries_left, k, threads)

    def _masked_steps(self, searcher: Any, n_queries_left: int, k: int, threads: int) -> Iterator[PlanStep]:
        """Search all rows under the mask, until it is cheaper to search the active ones alone."""
        if self._subset is None:
            job = self.n_active, max(self._n_masked_queries, n_queries_left), n_queries_left, k, threads
            if not searcher.subset_pays(*job):
                yield from searcher.steps_under_mask(*job)
            self._subset = searcher.subset(self.is_active, threads)
        self._subset.n_queries_seen = self._n_masked_queries
        yield from self._subset.steps(n_queries_left, k, threads)

    def _pairwise_search(self) -> PairwiseSearch:
        """For a metric that is not compiled, which must never be called on a row that is not active."""
        if self._subset is None:
            rows = self.marked_rows(None if self.space.name == "precomputed" else self.is_active)
            metric = FallbackMetric(self.space, self.space.embed(rows), self.marked_numbers(self.is_active))
            self._subset = PairwiseSearch(metric)
        return self._subset

    def nearest(
        self, queries: Any, k: int, threads: int, n_queries_left: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Distances and row numbers as (query, k). There must be k active rows."""
        if self.space.metric is None:
            search = self._pairwise_search()
            distances, rows = search.nearest(queries, k, threads)
            return distances, search.metric.numbers[rows]
        steps = self._steps(queries.shape[0], n_queries_left, k, threads)
        distances, rows = nearest_by_steps(steps, queries, k, threads, self.is_active)
        return distances, self._numbers_at(rows)

    def within(self, queries: Any, radii: np.ndarray, threads: int, n_queries_left: int) -> list[Neighbors]:
        """As `Index.within`. There must be an active row."""
        if self.space.metric is None:
            search = self._pairwise_search()
            parts = search.within(queries, radii, threads)
            return [part._replace(rows=search.metric.numbers[part.rows]) for part in parts]
        steps = self._steps(len(radii), n_queries_left, 0, threads)
        parts = within_by_steps(steps, queries, radii, threads, self.is_active)
        searcher = self._subset or self.searcher(threads)
        if parts and isinstance(searcher, Planner):
            n_answered = sum(part.n_queries for part in parts)
            searcher.share_within_radius = count_pairs(parts) / (n_answered * searcher.n_rows)
        return [part._replace(rows=self._numbers_at(part.rows)) for part in parts]


def present_rows(segments: tuple[Segment, ...]) -> Any:
    """One matrix of them all, in a dtype that holds every cell. It may be a segment's own."""
    matrices = [segment.marked_rows(segment.is_present) for segment in segments]
    if len(matrices) == 1:
        return matrices[0]
    if sparse.issparse(matrices[0]):
        return sparse.vstack(matrices, format="csr")
    dtype = np.result_type(*(matrix.dtype for matrix in matrices))
    return np.concatenate(matrices, dtype=dtype if dtype in CELL_TYPES else np.float32)


def present_numbers(segments: tuple[Segment, ...]) -> np.ndarray:
    return np.concatenate([segment.marked_numbers(segment.is_present) for segment in segments])


def active_numbers(segments: tuple[Segment, ...]) -> np.ndarray:
    return np.concatenate([segment.marked_numbers(segment.is_active) for segment in segments])


def merge_segments(segments: tuple[Segment, ...]) -> Segment:
    """One segment in place of consecutive ones, without their removed rows. Nothing is built on it yet."""
    last, numbers = segments[-1], present_numbers(segments)
    merged = Segment(last.space, present_rows(segments), last.algorithm, numbers)
    if all(segment.n_active == segment.n_present for segment in segments):
        return merged
    return merged.activated(mask_of(active_numbers(segments), numbers[-1] + 1))


def mask_of(numbers: np.ndarray, length: int) -> np.ndarray:
    mask = np.zeros(length, bool)
    mask[numbers] = True
    return mask
