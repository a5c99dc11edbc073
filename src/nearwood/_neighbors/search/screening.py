"""Brute force for wide rows that vary mostly in a few directions, as real data does.

A narrow tile on the rows' projections (`metrics/projection.py`) goes first. The full tile then takes only the
queries for which some point of the panel passed this screen. They are few if a panel's points are alike, so
the points are put in the order of a k-d tree. So are the queries. A block of them then visits the panels
nearest first, which tightens its limits early, and its queries find each other's candidates in the cache.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import chunk_ranges, parallel_map
from ..lines import gather_lines
from ..metrics.norms import prepare_queries
from ..metrics.projection import N_DIRECTIONS, WIDTH, fit_basis, products, project, projection_error
from ..metrics.row_matrix import RowMatrix, row_matrix
from ..metrics.transform import (
    CELLS_PER_TASK,
    FilterTransform,
    identity_transform,
    strided_sample,
    transform_rows,
    with_precision,
)
from ..results.collector import Collector
from .brute import FilteredBruteForce, pack_points
from .brute_scan import PackedPoints, filter_and_rerank, new_scan
from .dataset import SearchDataset
from .engine import Span
from .guesses import NO_SAMPLES, samples_for_sure_limit
from .kdtree_build import build_tree
from .quantize import LENGTH, quantize_points, quantize_queries
from .tiles import POINTS

_TRIAL_K = 10
_FIRST_LOOK_ROWS, _SAMPLE_ROWS = 128, 768
# Rows that spread evenly over n directions have a mean squared cosine of 1 / n. No screen pays above this n.
_MAX_EFFECTIVE_COLUMNS = 40
# Few queries pass to each panel, so fetching it pays only for a large block.
_MAX_BLOCK_QUERIES, _MAX_BLOCK_CELLS = 900, 1 << 20
_MIN_SORTED_QUERIES = 64
_AS_THEY_ARE = identity_transform(WIDTH)


class Screen(NamedTuple):
    basis: np.ndarray
    panel_share: float  # Of all panels, those that are expected to pass for a query.


class ScreenedPoints(NamedTuple):
    packed: PackedPoints
    basis: np.ndarray
    panel_middles: np.ndarray  # The projection of one row of each panel.


def _squared_lengths(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


def _of_length_one(points: np.ndarray) -> np.ndarray:
    return points * (_squared_lengths(points)[:, None] + np.float32(1e-30)) ** -0.5


def _squared_distances(probes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Roughly, as (probe, point)."""
    return _squared_lengths(probes)[:, None] + _squared_lengths(points) - 2 * products(points, probes)


def try_screen(transform: FilterTransform, rows: RowMatrix, chosen: np.ndarray) -> Screen | None:
    """Learn a basis from one sample and try it on another. None if the rows point all ways."""
    transform = with_precision(transform, np.float32)
    sampled = chosen[strided_sample(len(chosen), 2 * _SAMPLE_ROWS)]
    few = _of_length_one(transform_rows(transform, rows, sampled[:_FIRST_LOOK_ROWS])[:, :, 0])
    if np.mean(np.einsum("ij,ij->i", few[1:], few[:-1]) ** 2) * _MAX_EFFECTIVE_COLUMNS < 1:
        return None
    learning, testing = np.array_split(transform_rows(transform, rows, sampled)[:, :, 0], 2)
    basis = fit_basis(_of_length_one(learning))

    projected = project(transform, rows, sampled[len(learning) :], basis)
    distances = _squared_distances(testing[:N_DIRECTIONS], testing[N_DIRECTIONS:])
    bounds = _squared_distances(projected[:N_DIRECTIONS], projected[N_DIRECTIONS:])
    rank = min(_TRIAL_K * len(testing) // len(chosen), distances.shape[1] - 1)
    pair_share = np.mean(bounds <= np.partition(distances, rank)[:, rank, None])
    # The points of a panel pass mostly together: on pictures, 4% of the pairs were in 9% of the panels.
    return Screen(basis, float(pair_share**0.75))


def _spatial_order(projected: np.ndarray, threads: int) -> np.ndarray:
    everyone = np.arange(len(projected), dtype=np.int32)
    return build_tree(_AS_THEY_ARE, row_matrix(projected), everyone, threads)[0].order


def pack_with_screen(
    transform: FilterTransform, rows: RowMatrix, chosen: np.ndarray, basis: np.ndarray, dot: str, threads: int
) -> ScreenedPoints:
    projected = project(transform, rows, chosen, basis, threads)
    order = _spatial_order(projected, threads)
    screen = quantize_points(_AS_THEY_ARE, row_matrix(projected), order, dot, POINTS, threads)
    packed = pack_points(transform, rows, chosen[order], dot, threads).replace(screen=screen)
    middles = np.minimum(np.arange(0, len(order), POINTS) + POINTS // 2, len(order) - 1)
    return ScreenedPoints(packed, basis, gather_lines(projected, order[middles]))


class ScreenedBruteForce(FilteredBruteForce):
    """Guesses no limits, as the nearest rows are not spread evenly over the panels."""

    dot: str

    def __init__(
        self,
        dataset: SearchDataset,
        points: ScreenedPoints,
        dot: str,
        max_false_positives: float,
        is_retry: bool,
    ) -> None:
        super().__init__(dataset, points.packed, dot, max_false_positives, is_retry)
        self.basis, self.panel_middles = points.basis, points.panel_middles
        in_memory = min(_MAX_BLOCK_CELLS // dataset.rows.n_columns, _MAX_BLOCK_QUERIES)
        self.max_block_queries = max(self.max_block_queries, in_memory)

    def _project(self, queries: RowMatrix) -> np.ndarray:
        return project(self.packed.transform, queries, np.arange(queries.n_rows, dtype=np.int32), self.basis)

    def query_order(self, queries: np.ndarray, threads: int) -> np.ndarray | None:
        if len(queries) < _MIN_SORTED_QUERIES:
            return None
        parts = parallel_map(
            lambda span: self._project(prepare_queries(self.dataset.metric, queries[slice(*span)])),
            chunk_ranges(len(queries), CELLS_PER_TASK // queries.shape[1]),
            threads,
        )
        return _spatial_order(np.concatenate(parts), threads)

    def scan(self, dataset: SearchDataset, queries: RowMatrix, collector: Collector, span: Span) -> None:
        block, projected = self._pack_queries(queries), self._project(queries)
        # Rounding moves the projections of a query q and a row within r by error * (|q| + |q| + r) at most.
        error = projection_error(queries.n_columns)
        block.margins[:, 0] = 1 + error
        block.margins[:, 1] = 2 * error * block.points.query_coefficients[:, LENGTH]
        everyone = np.arange(queries.n_rows, dtype=np.int32)
        block = block.replace(
            screen=quantize_queries(
                _AS_THEY_ARE, row_matrix(projected), everyone, self.dot, self.packed.screen
            ),
            screen_thresholds=np.empty_like(block.thresholds),
        )
        panels = self._panels_of(span)
        anchors = projected[strided_sample(len(projected), N_DIRECTIONS)]
        nearness = _squared_distances(anchors, self.panel_middles[panels[0] : panels[-1] + 1]).min(axis=0)
        panels, k = panels[np.argsort(nearness)], collector.top_k.k
        samples = samples_for_sure_limit(panels, k) if k and not len(dataset.mask) else NO_SAMPLES
        scan = new_scan(panels, queries.n_rows, samples=samples)
        collector.status[:] = filter_and_rerank(self.packed, block, scan, dataset, queries, collector)
