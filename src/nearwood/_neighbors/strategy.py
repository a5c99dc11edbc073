"""Which engines search a dense table, and in what order.

Every engine is exact, so this only decides the speed. The cheapest by estimate goes first; where its filter
does badly, it leaves those queries to the next. What an engine needs is built when first asked for.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._runtime.simd_dot import available_dots
from .brute import Direct, Screen, build_panels, direct_cost, screen_cost
from .copies import group_copies
from .distance import ABSOLUTE, LARGEST, PLAIN_TERMS, POWER, SQUARES, UNIT_SQUARES, Metric, measured
from .engine import Engine
from .found import BLURRED, UNANSWERED, new_found
from .kdtree import TreeSearch
from .kdtree_build import KDTree, build_tree
from .lens import Lens, learn_lens, narrowed, projected, spread_over
from .rows import Rows

Step = tuple[int, Callable[[], Engine]]  # The lowest status of the queries that an engine takes on.

_SETUP_COST = 8e5  # Nanoseconds of Python for building anything.
_CALL_COST = 2e4  # And for each search through a filter.
_PROBES = 16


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
        self.tile = next(iter(available_dots()), None) if metric.term in (SQUARES, UNIT_SQUARES) else None
        self.direct = Direct(metric, rows)
        self.built: dict[tuple[Any, ...], Any] = {}
        self.served = 0
        self._is_blurrable = metric.term in PLAIN_TERMS  # Whether float64 could mend a poor filter.

    def steps(self, n_queries: int, k: int, threads: int) -> Iterator[Step]:
        """`n_queries` is the size of the whole job, so far as it is known."""
        first = self._choose(n_queries, k, threads) if self.algorithm == "auto" else self.algorithm
        if first == "direct":
            yield UNANSWERED, lambda: self.direct
        if first == "kd_tree":
            yield UNANSWERED, lambda: self._tree_search(threads, False)
            yield (
                (BLURRED if self.algorithm == "auto" else UNANSWERED),
                lambda: self._tree_search(threads, True),
            )
        if self.tile:
            yield UNANSWERED, lambda: self._screen(threads, self.tile, np.float64, True)
            yield UNANSWERED, lambda: self._screen(threads, self.tile, np.float64, False)
        yield UNANSWERED, lambda: self._screen(threads, None, np.float32, True)
        yield UNANSWERED, lambda: self._screen(threads, None, np.float32, False)
        yield UNANSWERED, lambda: self._screen(threads, None, np.float64, False)

    @kept
    def _held(self, threads: int) -> tuple[Rows, np.ndarray]:
        return group_copies(self.rows, threads)

    @kept
    def _lens(self, threads: int) -> Lens:
        return learn_lens(self.metric, self.matrix, self.rows.scales)

    @kept
    def _panels(self, threads: int, tile: str | None, dtype: type) -> Any:
        (rows, held), lens = self._held(threads), self._lens(threads)
        return build_panels(narrowed(lens, lens.columns, dtype), rows, held, tile, threads)

    @kept
    def _screen(self, threads: int, tile: str | None, dtype: type, guess: bool) -> Engine:
        last = tile is None and (dtype is np.float64 or not self._is_blurrable)
        return Screen(
            self.metric, self._held(threads)[0], self._panels(threads, tile, dtype), tile, guess, last
        )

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

    def _screen_cost(self, n_rows: int) -> float:
        """Nanoseconds for a query, with the rows that pass."""
        width = self.rows.width
        return n_rows * screen_cost(width, self.metric.term, bool(self.tile)) + 150 * (
            15 + direct_cost(width)
        )

    def _probe(self, tree: KDTree, chosen: np.ndarray, k: int) -> float:
        """Nanoseconds for a query, with some of the rows as queries."""
        probes = measured(self.metric, self.matrix[chosen].astype(np.float64))
        search = TreeSearch(self.metric, self.rows, tree, np.inf, np.inf)
        return search.cost_of(probes, new_found(len(chosen), min(k, search.count))) / len(chosen)

    @kept
    def _estimated_cost(self, threads: int, k: int) -> float:
        """Of a query in the tree, carried forward from trees over two samples. Often off by a factor of 3."""
        (rows, held), lens = self._held(threads), self._tree_lens(threads)
        size = min(len(held), max(len(held) // 64, 3072))
        if len(lens.columns) <= 6 or size < 8 * (k + _PROBES):
            return 300.0 * len(lens.columns)
        chosen = held[spread_over(len(held), size)]
        probes, sample = chosen[:_PROBES], chosen[_PROBES:]
        small, large = (
            self._probe(build_tree(lens, rows, part, 1), probes, k) for part in (sample[::6], sample)
        )
        # The cost grows as a power of the size, which itself falls as the tree gets deeper.
        exponent = np.clip(np.log(large / small) / np.log(6), 0.1, 1) ** 1.5
        return float(0.36 * large * (len(held) / size) ** exponent)

    @kept
    def _measured_cost(self, threads: int, k: int) -> float:
        held, tree = self._held(threads)[1], self._tree_search(threads, False).tree
        return self._probe(tree, held[spread_over(len(held), _PROBES)], k)

    def _choose(self, n_queries: int, k: int, threads: int) -> str:
        """Build what would have paid off on the queries so far, and a few more."""
        n_rows, width = self.rows.count, self.rows.width
        expected, directly = max(self.served, n_queries) + 16, n_rows * direct_cost(width)
        if n_queries * directly < _CALL_COST or k > n_rows // 4:
            return "direct"
        has_tree, k = ("_tree_search", False) in self.built, 10 if k < 32 else 100
        has_panels = ("_panels", self.tile, np.float64 if self.tile else np.float32) in self.built
        screen_setup = 0.0 if has_panels else _SETUP_COST + n_rows * (40 + 1.8 * width)
        if not has_tree and expected * directly < screen_setup:
            return "direct"
        n_held = len(self._held(threads)[1])
        screening = screen_setup + expected * self._screen_cost(n_held)
        if not has_tree:
            if screening < _SETUP_COST + 60 * n_held:
                return "brute"
            tree_setup = _SETUP_COST + n_held * (80 + 8 * len(self._tree_lens(threads).columns))
            if screening < tree_setup:
                return "brute"
            walking = expected * self._estimated_cost(threads, k)
            worth_a_try = 8 * tree_setup < screening and walking < 2.5 * screening
            if tree_setup + walking > screening and not worth_a_try:
                return "brute"
        return "kd_tree" if expected * self._measured_cost(threads, k) < screening else "brute"
