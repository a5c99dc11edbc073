"""Which engines search a dense table, and in what order.

Every engine is exact, so this only decides the speed. The cheapest by estimate goes first; where its filter
does badly, it leaves those queries to the next. What an engine needs is built when first asked for.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..._runtime.simd.int_dot import DOTS, available_dots
from ..metrics.distance import (
    ABSOLUTE,
    LARGEST,
    PLAIN_TERMS,
    POWER,
    SQUARES,
    UNIT_SQUARES,
    Metric,
    as_queries,
)
from ..metrics.lower_bounds import Lens, learn_lens, narrowed, projected, spread_over
from ..metrics.row_matrix import Rows
from ..results.topk import BLURRED, NOT_DONE, TIED, UNANSWERED, new_found
from .brute import Screen, build_panels, screen_cost
from .brute_small import RANKING_COST, Ranked, ranking_pays
from .duplicates import group_copies
from .engine import Engine
from .exhaustive import Direct, FullSort, abreast_share, direct_cost
from .kdtree import TreeSearch
from .kdtree_build import KDTree, build_tree

Step = tuple[int, Callable[[], Engine]]  # A mask for the status of the queries that an engine takes on.
Tile = tuple[str | None, type]  # A name in `DOTS`, or None for gaps; and the precision of the lens.

_SETUP_COST = 5e5  # Nanoseconds of Python for building anything.
_CALL_COST = 2e4  # And for each search through a filter.
_PROBES = 16
_MOST_WHOLE_COLUMNS = 128  # With more, 16 bits for a sum leave too few for each gap.
_FEW_COLUMNS = 10  # Up to here a tree is the better guess for a job that is too small to probe.


def kept(method: Callable[..., Any]) -> Callable[..., Any]:
    """Remember results by all arguments but the first, which is the number of threads to build with.

    There is no lock to be caught by a fork: threads that race build the same thing twice.
    """

    @functools.wraps(method)
    def remembering(self: "Strategy", threads: int, *arguments: Any) -> Any:
        key = (method.__name__, *arguments)
        if key not in self.built:
            self.built[key] = method(self, threads, *arguments)
        return self.built[key]

    return remembering


class Strategy:
    def __init__(self, metric: Metric, rows: Rows, matrix: np.ndarray, algorithm: str) -> None:
        self.metric, self.rows, self.matrix, self.algorithm = metric, rows, matrix, algorithm
        self.dots = available_dots() if metric.term in (SQUARES, UNIT_SQUARES) else []
        self.direct = Direct(metric, rows)
        self.built: dict[tuple[Any, ...], Any] = {}
        self.served = 0
        self.share_within = 0.0  # Of all rows, in the last search by radius.
        self._is_blurrable = metric.term in PLAIN_TERMS  # Whether float64 could mend a poor filter.

    def steps(self, n_queries: int, k: int, threads: int) -> Iterator[Step]:
        """`n_queries` is the size of the whole job, so far as it is known."""
        first = self._choose(n_queries, k, threads) if self.algorithm == "auto" else self.algorithm
        if first == "direct":
            yield NOT_DONE, lambda: FullSort(self.metric, self.rows) if self._wants_most(k) else self.direct
        if first == "kd_tree":
            yield NOT_DONE, lambda: self._tree_search(threads, False)
            yield BLURRED if self.algorithm == "auto" else NOT_DONE, lambda: self._tree_search(threads, True)
        tiles = self._tiles(k)
        for tile, finer in itertools.zip_longest(tiles, tiles[1:]):
            if tile[0] and self._ranks(k):
                yield NOT_DONE, functools.partial(self._ranked, threads, tile, finer)
            else:
                yield NOT_DONE, functools.partial(self._screen, threads, tile, finer, True)
                yield UNANSWERED, functools.partial(self._screen, threads, tile, finer, False)
        yield TIED, lambda: self.direct

    def _ranks(self, k: int) -> bool:
        return bool(self.dots) and ranking_pays(self.rows.count, self.rows.width, k)

    def _wants_most(self, k: int) -> bool:
        return k > 24 and k > self.rows.count // 8

    @functools.cached_property
    def _all_tiles(self) -> list[Tile]:
        by_size = {DOTS[name].columns: name for name in reversed(self.dots)}
        codes: list[Tile] = [(by_size[columns], np.float64) for columns in (4, 2) if columns in by_size]
        if self.metric.term == ABSOLUTE and self.rows.width <= _MOST_WHOLE_COLUMNS:
            codes.append((None, np.int16))
        return [*codes, (None, np.float32), *[(None, np.float64)] * self._is_blurrable]

    def _tiles(self, k: int) -> list[Tile]:
        """From coarse to fine, without the bytes if they would let too many rows through."""
        tiles, n_rows, width = self._all_tiles, self.rows.count, self.rows.width
        if len(tiles) < 4:
            return tiles
        # With many independent columns all distances are nearly equal. In their standard deviations, the
        # bound of the bytes is off by `blur`, and the nearest rows are `depth` below the mean.
        ranks, k = self._ranks(k), min(max(k, 1), n_rows)
        useful = k if ranks else k + 6 * math.sqrt(k) + 25
        blur, depth = 0.026 * math.sqrt(width), math.sqrt(1.3 * math.log(n_rows / k))
        in_vain = min(useful * math.expm1(min(blur * depth, 30)), n_rows)
        return tiles[1:] if 1.5 * in_vain > n_rows * self._patience(*tiles[:2]) else tiles

    def _patience(self, tile: Tile, finer: Tile | None) -> float:
        """The share of all rows that cost as much to measure as moving on to the finer tile."""
        if finer is None:
            return np.inf
        width, term = self.rows.width, self.metric.term
        extra = screen_cost(width, term, finer[0]) - screen_cost(width, term, tile[0])
        extra = extra or screen_cost(width, term, None) / (4 if tile[1] is np.int16 else 1)
        return extra / direct_cost(width)

    @kept
    def _held(self, threads: int) -> tuple[Rows, np.ndarray]:
        return group_copies(self.rows, threads)

    @kept
    def _lens(self, threads: int) -> Lens:
        return learn_lens(self.metric, self.matrix, self.rows.scales)

    @kept
    def _panels(self, threads: int, tile: Tile) -> Any:
        (rows, held), lens = self._held(threads), self._lens(threads)
        if (
            tile[0] and tile != self._all_tiles[0]
        ):  # Codes blur in step with a query's distance from the centre.
            lens = learn_lens(self.metric, self.matrix, rows.scales, care=16)
        lens = lens if tile[1] is np.float64 else narrowed(lens, lens.columns, tile[1])
        return build_panels(lens, rows, held, tile[0], threads)

    @kept
    def _screen(self, threads: int, tile: Tile, finer: Tile | None, guess: bool) -> Engine:
        rows, panels = self._held(threads)[0], self._panels(threads, tile)
        return Screen(self.metric, rows, panels, tile[0], guess, self._patience(tile, finer))

    @kept
    def _ranked(self, threads: int, tile: Tile, finer: Tile) -> Engine:
        rows, panels = self._held(threads)[0], self._panels(threads, tile)
        return Ranked(self.metric, rows, panels, tile[0], self._patience(tile, finer))

    @kept
    def _tree_lens(self, threads: int) -> Lens:
        """A float32 lens without the columns that add next to nothing to the distance between neighbours."""
        lens, (rows, held) = self._lens(threads), self._held(threads)
        columns = lens.columns
        if 8 < rows.width < 4096 and len(held) > 4096 and lens.term in (SQUARES, ABSOLUTE, LARGEST, POWER):
            p = 2 if lens.term == SQUARES else 1
            chosen = held[spread_over(len(held), max(64, min(1024, 2**16 // rows.width)))]
            sample = projected(narrowed(lens, columns, np.float32), rows, chosen, 1, 1)[:, :, 0]
            parts = (np.abs(sample[1:] - sample[:-1]) ** p).mean(axis=0, dtype=np.float64)
            order = np.argsort(parts)
            if parts[order[0]] <= 0.03**p * parts.sum() / 4:
                nearest = [np.sort((np.abs(sample - row) ** p).sum(axis=1))[1] for row in sample[:9]]
                slight = np.searchsorted(np.cumsum(parts[order]), 0.03**p * np.median(nearest))
                if slight > rows.width // 3:  # Else the shortlist of a complete lens is worth more.
                    columns = np.sort(order[min(slight, rows.width - 1) :])
        return narrowed(lens, columns, np.float32)

    @kept
    def _tree_search(self, threads: int, sharp: bool) -> Engine:
        """The tree; or its `sharp` twin, with all columns in float64."""
        (rows, held), lens = self._held(threads), self._lens(threads) if sharp else self._tree_lens(threads)
        budget = 1.5 * self._screen_cost(len(held)) + 2e3 if self.algorithm == "auto" else np.inf
        can_sharpen = not sharp and (self._is_blurrable or len(lens.columns) < rows.width)
        tree = build_tree(lens, rows, held, threads)
        return TreeSearch(self.metric, rows, tree, budget, 2.0 if can_sharpen else np.inf)

    def _screen_cost(self, n_rows: int, k: int = 0) -> float:
        """Nanoseconds for a query, with the rows that pass."""
        width, tile = self.rows.width, self._all_tiles[0][0]
        extra, passing = (RANKING_COST, k + 2) if self._ranks(k) else (0, min(n_rows, 150))
        return n_rows * (screen_cost(width, self.metric.term, tile) + extra) + passing * (
            15 + direct_cost(width)
        )

    def _probe(self, tree: KDTree, chosen: np.ndarray, k: int) -> float:
        """Nanoseconds for a query, with some of the rows as queries."""
        probes = as_queries(self.metric, self.matrix[chosen])
        search = TreeSearch(self.metric, self.rows, tree, np.inf, np.inf)
        return search.cost_of(probes, new_found(len(chosen), min(k, search.count))) / len(chosen)

    @kept
    def _estimated_cost(self, threads: int, k: int, size: int) -> float:
        """Of a query in the tree, carried forward from trees over two samples. Often off by a factor of 3."""
        (rows, held), lens = self._held(threads), self._tree_lens(threads)
        chosen = held[spread_over(len(held), size)]
        probes, sample = chosen[:_PROBES], chosen[_PROBES:]
        small, large = (
            self._probe(build_tree(lens, rows, part, 1), probes, k) for part in (sample[::6], sample)
        )
        # The cost grows as a power of the size, which itself falls as the tree gets deeper.
        exponent = np.clip(np.log(large / small) / np.log(6), 0.1, 1) ** 1.5
        growth = (len(held) / size) ** exponent * np.clip(len(lens.columns) / 33, 0.36, 0.72)  # By trial.
        return float(large * growth)

    @kept
    def _measured_cost(self, threads: int, k: int) -> float:
        held, tree = self._held(threads)[1], self._tree_search(threads, False).tree
        return self._probe(tree, held[spread_over(len(held), _PROBES)], k)

    def _choose(self, n_queries: int, k: int, threads: int) -> str:
        """Build what would have paid off on the queries so far."""
        n_rows, width = self.rows.count, self.rows.width
        expected, directly = max(self.served, n_queries), n_rows * self.direct.cost(n_queries)
        directly += min(n_rows, 5 * k) * 20  # For the heap.
        if n_queries * directly < _CALL_COST or self._wants_most(k):
            return "direct"
        most_pass = k == 0 and self.share_within > abreast_share(self.metric, width, n_queries)
        if most_pass and not len(self._held(threads)[0].next_copy):
            return "direct"
        has_tree, has_panels = (
            ("_tree_search", False) in self.built,
            ("_panels", self._tiles(k)[0]) in self.built,
        )
        screen_setup = 0.0 if has_panels else _SETUP_COST + n_rows * (40 + 1.8 * width)
        if not has_tree and expected * directly < screen_setup:
            return "direct"
        screening, k = (
            screen_setup + expected * self._screen_cost(len(self._held(threads)[1]), k),
            10 if k < 32 else 100,
        )
        if not has_tree and not self._tree_may_pay(expected, screening, k, threads):
            return "brute"
        return "kd_tree" if expected * self._measured_cost(threads, k) < screening else "brute"

    def _tree_may_pay(self, n_queries: int, screening: float, k: int, threads: int) -> bool:
        """Whether to build the tree, if the job would take `screening` nanoseconds without it."""
        n_held = len(self._held(threads)[1])
        if screening < _SETUP_COST + 60 * n_held:
            return False
        width = len(self._tree_lens(threads).columns)
        setup = _SETUP_COST + n_held * (60 + 6 * width)
        if screening < setup:
            return False
        affordable = (screening / 8 - _SETUP_COST) / (40 + 9 * width + width**2 / 50)  # Rows to probe on.
        size = min(n_held, max(n_held // 64, 3072), 1 << int(max(affordable, 1)).bit_length() - 1)
        if width <= 6 or size < 8 * (k + _PROBES):
            return width <= _FEW_COLUMNS or n_held < 8 * (k + _PROBES) and width < 128
        walking = n_queries * self._estimated_cost(threads, k, size)
        return setup + walking < screening or 8 * setup < screening and walking < 2.5 * screening
