"""What the engines of a dense table are made from. Each part is built when it is first asked for."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._runtime.lazy import cached_property
from ..._runtime.simd.int_dot import DOTS, available_dots
from ..metrics.lower_bounds import BOUNDED_TERMS, DOT_TERMS, TIGHT_TERMS
from ..metrics.metric import ABSOLUTE
from ..metrics.transform import FilterTransform, fit_filter_transform, with_columns, with_precision
from .brute import pack_points, shuffled
from .brute_scan import PackedPoints
from .dataset import SearchDataset
from .duplicates import group_duplicates
from .kdtree_trials import columns_that_matter
from .screening import Screen, ScreenedPoints, pack_with_screen, try_screen

_MAX_INT16_COLUMNS = 128  # With more, 16 bits for a sum leave too few for each difference.
_CAREFUL_SAMPLE = 16  # Times the usual sample, for the centre of a second attempt at quantizing.


class Tile(NamedTuple):
    """A filter for brute force."""

    dot: str | None  # An instruction in `DOTS` for quantized rows, or None for sums of differences.
    dtype: type  # The precision of the transform.


def memoized(method: Callable[..., Any]) -> Callable[..., Any]:
    """Remember results by all arguments but the first, which is the number of threads to build with.

    There is no lock for a fork to catch: threads that come at the same time build the same thing twice.
    """

    @functools.wraps(method)
    def remembering(self: "Structures", threads: int, *arguments: Any) -> Any:
        key = (method.__name__, *arguments)
        if key not in self.built:
            self.built[key] = method(self, threads, *arguments)
        return self.built[key]

    return remembering


class Structures:
    """`matrix` holds the rows of `dataset` as an array."""

    def __init__(self, dataset: SearchDataset, matrix: np.ndarray) -> None:
        self.dataset, self.matrix = dataset, matrix
        self.n_rows, self.n_columns = len(dataset.members), matrix.shape[1]
        self.term = dataset.metric.term
        self.dots = available_dots() if self.term in DOT_TERMS else []
        self.built: dict[tuple[Any, ...], Any] = {}

    @cached_property
    def _tiles(self) -> list[Tile]:
        """Those that the metric and the CPU allow, from coarse and fast to fine and slow."""
        fastest = {DOTS[name].columns: name for name in reversed(self.dots)}  # By codes in a word.
        tiles = [Tile(fastest[codes], np.float64) for codes in (4, 2) if codes in fastest]
        if self.term == ABSOLUTE and self.n_columns <= _MAX_INT16_COLUMNS:
            tiles.append(Tile(None, np.int16))
        if self.term in BOUNDED_TERMS:
            tiles.append(Tile(None, np.float32))
        if self.term in TIGHT_TERMS:  # Else more digits would not mend a loose bound.
            tiles.append(Tile(None, np.float64))
        return tiles

    @memoized
    def _unique_rows(self, threads: int) -> tuple[SearchDataset, np.ndarray]:
        return group_duplicates(self.dataset, threads)

    @memoized
    def _transform(self, threads: int, sample_factor: int) -> FilterTransform:
        dataset, inverse_norms = self.dataset, self.dataset.rows.inverse_norms
        return fit_filter_transform(
            dataset.metric, self.matrix, inverse_norms, dataset.members, sample_factor
        )

    def _tile_transform(self, threads: int, tile: Tile) -> FilterTransform:
        # The error of quantizing grows with a query's distance from the centre, so find a better one.
        is_second_attempt = tile.dot and tile != self._tiles[0]
        return with_precision(
            self._transform(threads, _CAREFUL_SAMPLE if is_second_attempt else 1), tile.dtype
        )

    @memoized
    def _packed_points(self, threads: int, tile: Tile) -> PackedPoints:
        order = shuffled(self._unique_rows(threads)[1], threads)
        return pack_points(self._tile_transform(threads, tile), self.dataset.rows, order, tile.dot, threads)

    @memoized
    def _screen(self, threads: int) -> Screen | None:
        return try_screen(self._transform(threads, 1), self.dataset.rows, self._unique_rows(threads)[1])

    @memoized
    def _screened_points(self, threads: int, tile: Tile) -> ScreenedPoints:
        unique, basis = self._unique_rows(threads)[1], self._screen(threads).basis
        return pack_with_screen(
            self._tile_transform(threads, tile), self.dataset.rows, unique, basis, str(tile.dot), threads
        )

    @memoized
    def _tree_transform(self, threads: int) -> FilterTransform:
        transform = with_precision(self._transform(threads, 1), np.float32)
        columns = columns_that_matter(transform, self.dataset.rows, self._unique_rows(threads)[1])
        return transform if columns is None else with_columns(transform, columns)
