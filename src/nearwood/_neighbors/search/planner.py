"""Which engines search a dense table, and in what order.

Every engine is exact, so this decides only the speed. The cheapest by estimate goes first. Where its filter
does badly, it leaves those queries to the next.
"""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ..metrics.lower_bounds import BOUNDED_TERMS, TIGHT_TERMS
from ..metrics.metric import NEGATED_DOT
from ..metrics.projection import WIDTH
from ..results.status import FILTER_TOO_LOOSE, NOT_DONE, TOO_MANY_TIES, UNANSWERED
from . import costs
from .brute import FilteredBruteForce
from .brute_small import SmallTableBruteForce, suits_small_table
from .dataset import SearchDataset, new_dataset
from .engine import Engine, PlanStep
from .exhaustive import ExhaustiveSearch, FullSort
from .kdtree import KDTreeSearch
from .kdtree_build import build_tree
from .kdtree_trials import N_PROBES, extrapolate_query_cost, probe_query_cost
from .own_graph import OwnGraphBruteForce
from .screening import ScreenedBruteForce
from .structures import Structures, Tile, memoized
from .tiles import QUERIES

_MIN_SCREENED_ROWS, _MIN_SCREENED_COLUMNS = 4096, 3 * WIDTH
_BEST_SCREEN_SAVING = 0.7  # Of the tile's time. A screen is tried only if that much would pay for it.
_UNGUESSED_PER_NEIGHBOR = 4  # Rows that a screened search fetches and measures more, as it guesses no limits.
_MIN_FULL_SORT_K = 25  # Below this a heap is cheap however few the rows.
_FULL_SORT_SHARE = 8  # A full sort wins if k is more than one row in so many.
_USUAL_CANDIDATES = 150  # Rows that pass the tile for a query, as its limit tightens.
_MAX_WASTE_RATIO = 2.0  # See `kdtree.Budget`.
_ALWAYS_TREE_COLUMNS = 6  # Up to here a tree needs no trial.
_SURE_TREE_COLUMNS, _SURE_TREE_ROWS = 4, 8192  # Such a tree, once built, is not even probed.
_LIKELY_TREE_COLUMNS = 10  # Up to here it is the better guess for a job that is too small for a trial.
_MIN_WIDE_COLUMNS, _WIDE_TREE_MARGIN = 256, 3  # So wide a tree is worth a trial only if it is cheap to build.
_TRIAL_SHARE = 8  # A trial, or a tree that may prove useless, may cost one part in so many of the job.
_TRIAL_ERROR = 2.5  # The factor by which a trial may overstate the tree's cost.
# A search under a mask builds nothing, so one of the marked rows alone must be clearly cheaper to be chosen.
_SUBSET_SHARE, _SUBSET_BUILD_FACTOR = 0.8, 3
_MASKED_VISIT_FACTOR = 3  # Looking up the mask for a whole leaf makes a visit take so many times as long.


def _trial_k(k: int) -> int:
    """One of two sizes, so that trials can be remembered."""
    return 10 if k < 32 else 100


class Planner(Structures):
    """`algorithm` is "auto" or the engine to begin with."""

    def __init__(self, dataset: SearchDataset, matrix: np.ndarray, algorithm: str) -> None:
        super().__init__(dataset, matrix)
        self.algorithm = algorithm
        self.allows_tree = self.term in BOUNDED_TERMS
        self.exhaustive = ExhaustiveSearch(dataset)
        self.n_queries_seen = 0
        self.share_within_radius = 0.0  # Of all rows, in the last search by radius.

    def steps(self, n_queries_left: int, k: int, threads: int) -> Iterator[PlanStep]:
        """The engines to try in turn. The first takes all queries. For a search by radius, k is 0."""
        first = self._first_engine(n_queries_left, k, threads)
        if first == "exhaustive":
            yield NOT_DONE, lambda: FullSort(self.dataset) if self._suits_full_sort(k) else self.exhaustive
        if first == "kd_tree":
            yield NOT_DONE, lambda: self._tree_search(threads, np.float32)
            wanted = FILTER_TOO_LOOSE if self.algorithm == "auto" else NOT_DONE
            yield wanted, lambda: self._tree_search(threads, np.float64)
        tiles = self._useful_tiles(threads, k)
        for tile, finer in itertools.zip_longest(tiles, tiles[1:]):
            if tile.dot and self._suits_small_table(k):
                yield NOT_DONE, functools.partial(self._small_table_search, threads, tile, finer)
                continue
            is_screened = tile == tiles[0] and self._screen_saving(n_queries_left, k, threads) > 0
            search = self._screened_search if is_screened else self._brute_search
            yield NOT_DONE, functools.partial(search, threads, tile, finer, False)
            yield UNANSWERED, functools.partial(search, threads, tile, finer, True)
        yield NOT_DONE | TOO_MANY_TIES, lambda: self.exhaustive

    # Searching only some of the rows

    def query_cost(self, n_queries_left: int, k: int, threads: int) -> float:
        """Of one query among all rows, once the first engine is built."""
        first = self._first_engine(n_queries_left, k, threads)
        return self._query_cost(first, n_queries_left, k, threads)

    def _query_cost(self, engine: str, n_queries: int, k: int, threads: int) -> float:
        if engine == "exhaustive":
            return self.n_rows * self.exhaustive.best_pair_cost(n_queries)
        if engine == "kd_tree":
            return self._tree_query_cost(threads, _trial_k(k))
        return self._brute_query_cost(threads, k) * max(QUERIES / n_queries, 1)

    def subset_pays(self, n_marked: int, n_expected: int, n_queries_left: int, k: int, threads: int) -> bool:
        """Whether `n_expected` queries are better served by a `subset` than by a search under its mask."""
        first = self._first_engine(n_queries_left, k, threads)
        job_cost = n_expected * self._query_cost(first, n_queries_left, k, threads)
        share = n_marked / self.n_rows
        subset_cost = n_expected * n_marked * self.exhaustive.best_pair_cost(n_queries_left)
        masked_cost = job_cost
        if first == "brute":
            build_cost = _SUBSET_BUILD_FACTOR * costs.packing_cost(n_marked, self.n_columns)
            subset_cost = min(subset_cost, build_cost + share * job_cost)
        elif first == "kd_tree":
            subset_cost = min(subset_cost, costs.tree_build_cost(n_marked, self.n_columns) + job_cost)
            masked_cost = job_cost / share  # It must pass the rows between those that it may find.
        subset_cost += costs.subset_cost(self.n_rows, n_marked, self.n_columns * self.dataset.rows.itemsize)
        return subset_cost < _SUBSET_SHARE * masked_cost

    def steps_under_mask(
        self, n_marked: int, n_expected: int, n_queries_left: int, k: int, threads: int
    ) -> Iterator[PlanStep]:
        """Like `steps`, but they may end early, and leave the remaining queries to a `subset`.

        A tree cannot skip a region that is all masked out. It gives up once that costs more than a new tree.
        """
        if k == 0 or self._first_engine(n_queries_left, k, threads) != "kd_tree":
            return self.steps(n_queries_left, k, threads)
        usual = self._tree_search(threads, np.float32)
        expected_cost = self._tree_query_cost(threads, _trial_k(k)) * self.n_rows / n_marked
        build_cost = costs.tree_build_cost(n_marked, self.n_columns) / _MASKED_VISIT_FACTOR
        max_query_cost = 2 * expected_cost + build_cost / n_expected
        impatient = KDTreeSearch(
            usual.dataset, usual.tree, usual.cuts, max_query_cost, usual.budget.max_waste_ratio
        )
        return iter([(NOT_DONE, lambda: impatient)])

    def subset(self, mask: np.ndarray, threads: int) -> "Planner":
        """The planner for the marked rows alone. They are not copied."""
        return Planner(new_dataset(self.dataset.metric, self.dataset.rows, mask), self.matrix, "auto")

    # Choosing the first engine

    def _first_engine(self, n_queries: int, k: int, threads: int) -> str:
        if not self.allows_tree and not self.dots:
            return "exhaustive"
        if self.algorithm == "auto":
            return self._choose(n_queries, k, threads)
        return "brute" if self.algorithm == "kd_tree" and not self.allows_tree else self.algorithm

    def _choose(self, n_queries: int, k: int, threads: int) -> str:
        """Build a structure once it would have paid off on the queries so far, or will on those to come."""
        if n_queries * self.n_rows * self.exhaustive.pair_cost < costs.CALL_COST / 4:
            return "exhaustive"  # Even the estimates below would add to such a search.
        exhaustive_cost = self.n_rows * self.exhaustive.best_pair_cost(n_queries)
        exhaustive_cost += min(self.n_rows, 5 * k) * costs.HEAP_PUSH_COST  # About k log(n / k) pushes.
        if n_queries * exhaustive_cost < costs.CALL_COST or self._suits_full_sort(k):
            return "exhaustive"
        if k == 0 and self._radius_takes_in_most(n_queries, threads):
            return "exhaustive"

        n_expected = max(self.n_queries_seen, n_queries)
        has_tree = ("_tree_search", np.float32) in self.built
        tile = self._useful_tiles(threads, k)[0]
        is_packed = ("_packed_points", tile) in self.built or ("_screened_points", tile) in self.built
        packing_cost = 0.0 if is_packed else costs.packing_cost(self.n_rows, self.n_columns)
        if not has_tree and n_expected * exhaustive_cost < packing_cost:
            return "exhaustive"

        brute_cost = packing_cost + n_expected * self._brute_query_cost(threads, k)
        brute_cost -= self._screen_saving(n_queries, k, threads)
        trial_k = _trial_k(k)
        if not has_tree and not self._tree_may_pay(n_expected, brute_cost, trial_k, threads):
            return "brute"
        is_narrow = self.n_columns <= _SURE_TREE_COLUMNS and self.term in TIGHT_TERMS
        if is_narrow and self.n_rows >= _SURE_TREE_ROWS:
            return "kd_tree"
        return "kd_tree" if n_expected * self._tree_query_cost(threads, trial_k) < brute_cost else "brute"

    def _suits_small_table(self, k: int) -> bool:
        return bool(self.dots) and suits_small_table(self.n_rows, self.n_columns, k)

    def _suits_full_sort(self, k: int) -> bool:
        return k >= _MIN_FULL_SORT_K and k > self.n_rows // _FULL_SORT_SHARE

    def _radius_takes_in_most(self, n_queries: int, threads: int) -> bool:
        """Whether so many rows would pass any filter that it is cheaper to measure all."""
        break_even = costs.batched_break_even(self.dataset.metric, self.n_columns, n_queries)
        return self.share_within_radius > break_even and len(self._unique_rows(threads)[1]) == self.n_rows

    @memoized
    def _brute_query_cost(self, threads: int, k: int = 0) -> float:
        n_unique = len(self._unique_rows(threads)[1])
        pair_cost = costs.tile_cost(self.n_columns, self.term, self._tiles[0].dot)
        n_candidates = min(n_unique, _USUAL_CANDIDATES)
        if self._suits_small_table(k):
            pair_cost += costs.SCORE_COST
            n_candidates = k + 2
        return n_unique * pair_cost + n_candidates * (costs.CANDIDATE_COST + costs.exact_cost(self.n_columns))

    def _tree_may_pay(self, n_queries: int, brute_cost: float, k: int, threads: int) -> bool:
        """Whether to build the tree, if the job would take `brute_cost` without it."""
        if not self.allows_tree:
            return False
        n_unique = len(self._unique_rows(threads)[1])
        if brute_cost < costs.tree_build_cost(n_unique, 0):
            return False  # It is not even worth finding out which columns the tree would use.
        n_columns = len(self._tree_transform(threads).columns)
        build_cost = costs.tree_build_cost(n_unique, n_columns)
        if brute_cost < build_cost * (_WIDE_TREE_MARGIN if n_columns >= _MIN_WIDE_COLUMNS else 1):
            return False

        affordable = (brute_cost / _TRIAL_SHARE - costs.SETUP_COST) / costs.trial_cost_per_row(n_columns)
        affordable = 1 << (int(max(affordable, 1)).bit_length() - 1)  # A power of two can be remembered.
        sample_size = min(n_unique, max(n_unique // 64, 3072), affordable)
        min_sample_size = 8 * (k + N_PROBES)
        if n_columns <= _ALWAYS_TREE_COLUMNS or sample_size < min_sample_size:
            is_tiny = n_unique < min_sample_size and n_columns < 128  # Then the tree itself is the trial.
            return n_columns <= _LIKELY_TREE_COLUMNS or is_tiny
        search_cost = n_queries * self._trial_query_cost(threads, k, sample_size)
        is_cheap_to_try = _TRIAL_SHARE * build_cost < brute_cost and search_cost < _TRIAL_ERROR * brute_cost
        return build_cost + search_cost < brute_cost or is_cheap_to_try

    @memoized
    def _trial_query_cost(self, threads: int, k: int, sample_size: int) -> float:
        dataset, unique = self._unique_rows(threads)
        return extrapolate_query_cost(
            dataset, self._tree_transform(threads), self.matrix, unique, k, sample_size
        )

    @memoized
    def _tree_query_cost(self, threads: int, k: int) -> float:
        tree = self._tree_search(threads, np.float32).tree
        return probe_query_cost(self.dataset, tree, self.matrix, self._unique_rows(threads)[1], k)

    # Choosing the tiles of brute force

    @memoized
    def _useful_tiles(self, threads: int, k: int) -> list[Tile]:
        """Without the 8-bit tile, if there is a 16-bit one and 8 bits would let too many rows through."""
        tiles = self._tiles
        if len(tiles) < 2 or not tiles[1].dot:
            return tiles
        # With many independent columns all distances are nearly equal. In their standard deviations, the
        # 8-bit bound is off by `error`, and the nearest rows are `depth` below the mean. That far out in a
        # normal distribution, widening the limit by `error` lets exp(error * depth) times as many rows in.
        is_small = self._suits_small_table(k)
        k = min(max(k, 1), self.n_rows)
        n_needed = k if is_small else k + 6 * math.sqrt(k) + 25  # Candidates of a perfect filter.
        error = 0.026 * math.sqrt(self.n_columns)
        depth = math.sqrt(1.3 * math.log(self.n_rows / k))
        n_too_far = min(n_needed * math.expm1(min(error * depth, 30)), self.n_rows)
        return tiles[1:] if 1.5 * n_too_far > self.n_rows * self._max_false_positives(*tiles[:2]) else tiles

    def _max_false_positives(self, tile: Tile, finer: Tile | None) -> float:
        """The share of all rows that costs as much to measure as it does to move on to the finer tile."""
        if finer is None:
            return np.inf
        tile_cost = costs.tile_cost(self.n_columns, self.term, tile.dot)
        if tile.dot:
            extra_cost = costs.tile_cost(self.n_columns, self.term, finer.dot) - tile_cost
        else:  # float64 costs twice what float32 does, and int16 a little less.
            extra_cost = tile_cost / 4 if tile.dtype is np.int16 else tile_cost
        return extra_cost / costs.exact_cost(self.n_columns)

    def _screen_saving(self, n_queries_left: int, k: int, threads: int) -> float:
        """By how much a screen before the first tile makes the job cheaper, building it included; or 0."""
        tile = self._useful_tiles(threads, k)[0]
        if not tile.dot or self.term == NEGATED_DOT or self.n_columns < _MIN_SCREENED_COLUMNS:
            return 0.0
        if self.n_rows < _MIN_SCREENED_ROWS or self._suits_small_table(k):
            return 0.0
        n_queries = max(self.n_queries_seen, n_queries_left)
        n_unique = len(self._unique_rows(threads)[1])
        full_cost, screen_cost = (
            n_queries * n_unique * costs.tile_cost(width, self.term, tile.dot)
            for width in (self.n_columns, WIDTH)
        )
        screen_cost += n_queries * k * _UNGUESSED_PER_NEIGHBOR * 2 * costs.exact_cost(self.n_columns)
        build_cost = 0.0
        if ("_screened_points", tile) not in self.built:
            build_cost = costs.screening_cost(n_unique + n_queries, self.n_columns)
            if ("_packed_points", tile) in self.built:  # The codes must be made again, in another order.
                build_cost += costs.packing_cost(n_unique, self.n_columns)
        if n_unique < _MIN_SCREENED_ROWS or full_cost * _BEST_SCREEN_SAVING < screen_cost + build_cost:
            return 0.0
        screen = self._screen(threads)
        if screen is None:
            return 0.0
        return max(full_cost * (1 - screen.panel_share) - screen_cost - build_cost, 0.0)

    # Making the engines

    @memoized
    def _screened_search(self, threads: int, tile: Tile, finer: Tile | None, is_retry: bool) -> Engine:
        dataset, points = self._unique_rows(threads)[0], self._screened_points(threads, tile)
        return ScreenedBruteForce(
            dataset, points, str(tile.dot), self._max_false_positives(tile, finer), is_retry
        )

    @memoized
    def _brute_search(self, threads: int, tile: Tile, finer: Tile | None, is_retry: bool) -> Engine:
        dataset, packed = self._unique_rows(threads)[0], self._packed_points(threads, tile)
        max_false_positives = self._max_false_positives(tile, finer)
        if tile.dot and not is_retry:
            return OwnGraphBruteForce(dataset, packed, tile.dot, max_false_positives, self.matrix)
        return FilteredBruteForce(dataset, packed, tile.dot, max_false_positives, is_retry)

    @memoized
    def _small_table_search(self, threads: int, tile: Tile, finer: Tile | None) -> Engine:
        dataset, packed = self._unique_rows(threads)[0], self._packed_points(threads, tile)
        return SmallTableBruteForce(dataset, packed, tile.dot, self._max_false_positives(tile, finer))

    @memoized
    def _tree_search(self, threads: int, dtype: type) -> KDTreeSearch:
        """The usual tree, in float32 and on the columns that matter; or one in float64, on all columns."""
        dataset, unique = self._unique_rows(threads)
        is_usual = dtype is np.float32
        transform = self._tree_transform(threads) if is_usual else self._transform(threads, 1)
        has_finer = is_usual and (self.term in TIGHT_TERMS or len(transform.columns) < self.n_columns)
        clearly_worse_than_brute = 1.5 * self._brute_query_cost(threads) + 2e3
        return KDTreeSearch(
            dataset,
            *build_tree(transform, dataset.rows, unique, threads),
            max_query_cost=clearly_worse_than_brute if self.algorithm == "auto" else np.inf,
            max_waste_ratio=_MAX_WASTE_RATIO if has_finer else np.inf,
        )
