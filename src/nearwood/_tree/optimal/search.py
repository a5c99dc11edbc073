"""The search for the best tree. Python leads it through the upper levels, and kernels solve the last two."""

import functools
import math
import threading
from typing import NamedTuple

import numpy as np

from ..._runtime import chunk_ranges, parallel_map, run_workers, work_clock
from .intervals import choose_candidates, lower_bound, record_results, start_search, target_cost
from .progress import SearchProgress
from .stumps import StumpBuffers, find_stump, new_scratch, scratch_like, search_two_levels, sweep
from .subproblem import LEFT, NO_TEST, RIGHT, Problem, Subproblem, new_subproblem, select_rows
from .trees import InnerNode, NestedTree, Test, TrainingSet

_CELLS_PER_CALL = 2**23  # A kernel sweeps about this many, in some 10 ms, before the clock is looked at.
_MIN_CELLS_TO_SHARE_SWEEPS = 2**19  # From here on, threads divide the orderings at depth 2.
_MIN_CELLS_TO_SHARE_ROUNDS = 2**13  # From here on, they divide the candidates at greater depths.
_BYTES_PER_CELL = 16  # Of a subproblem: an entry, and a run at most.
_MAX_HELPER_BYTES = 2**31  # Fewer threads take candidates if their subproblems would need more in all.

_BEST_STUMP = InnerNode(
    Test(-1, False), None, None
)  # Stands for the best stump or leaf until that is looked up.


class Solution(NamedTuple):
    tree: NestedTree
    cost: float
    bound: float  # No tree of the search's tests costs less.


class SearchThread:
    """One thread's memory: a subproblem for each depth."""

    def __init__(self, problem: Problem, scratch: StumpBuffers) -> None:
        self.scratch = scratch
        self.subproblem = functools.cache(lambda depth: new_subproblem(problem))


class Search:
    """Rounds and their order do not depend on the threads, so neither does the choice among equal trees."""

    def __init__(
        self, data: TrainingSet, problem: Problem, threads: int, deadline: float, progress: SearchProgress
    ) -> None:
        self._data = data
        self._problem = problem
        self._threads = threads
        self._deadline = deadline
        self._progress = progress
        self._ordering_info = problem.orderings.info.tolist()
        self._workers = [SearchThread(problem, new_scratch(problem))]
        self._stop = threading.Event()
        self._root: Subproblem | None = None

    def run(self, start: NestedTree, max_depth: int) -> Solution:
        """Improve on a tree until it is the best, or the time is up.

        Its subtrees are made the best first, lowest first. That is quick, and leaves a good tree early.
        """
        data, progress, rows = self._data, self._progress, np.arange(len(self._data.y))
        tree, progress.cost = data.simplify(start, rows)
        for depth in range(2, max_depth):
            if self._must_stop():
                break
            tree = self._improve_subtrees(tree, rows, max_depth - depth, depth)
            progress.cost = data.cost(tree, rows)
        self._root = self._workers[0].subproblem(max_depth)
        tree, progress.cost, progress.bound = self._improve(tree, rows, max_depth)
        return Solution(data.simplify(tree, rows)[0], progress.cost, progress.bound)

    def _must_stop(self) -> bool:
        self._progress.advance(0)
        return self._stop.is_set() or work_clock() >= self._deadline

    def _stops_after_round(self, node: Subproblem) -> bool:
        if node is self._root:
            self._progress.cost = float(node.state["upper_bound"][0])
            self._progress.bound = lower_bound(node)
        return self._must_stop()

    def _improve_subtrees(
        self, tree: NestedTree, rows: np.ndarray, levels_down: int, depth: int
    ) -> NestedTree:
        if tree is None or levels_down == 0:
            return self._improve(tree, rows, depth).tree
        left_rows, right_rows = self._data.divide(tree.test, rows)
        left = self._improve_subtrees(tree.left, left_rows, levels_down - 1, depth)
        right = self._improve_subtrees(tree.right, right_rows, levels_down - 1, depth)
        return InnerNode(tree.test, left, right)

    def _improve(self, tree: NestedTree, rows: np.ndarray, depth: int) -> Solution:
        """Only a tree that costs less replaces the given one."""
        cost = self._data.cost(tree, rows)
        if cost == 0 or self._must_stop():
            return Solution(tree, cost, min(cost, self._problem.price))
        node = self._select(rows, depth)
        node.state["upper_bound"] = min(cost, node.state["upper_bound"][0])
        found = self._solve(self._workers[0], node, depth, math.inf, self._threads)
        return found._replace(tree=self._with_stumps(found.tree, rows) if found.cost < cost else tree)

    def _select(self, rows: np.ndarray, depth: int) -> Subproblem:
        entries = self._problem.orderings.entries
        is_selected = np.zeros(entries.shape[1], np.uint32)
        is_selected[rows] = 1
        node = self._workers[0].subproblem(depth)
        select_rows(entries, len(is_selected), is_selected, 0, LEFT, node)
        return node

    def _with_stumps(self, tree: NestedTree, rows: np.ndarray) -> NestedTree:
        if tree is _BEST_STUMP:
            return self._solve_one_level(self._select(rows, 2)).tree
        if tree is None:
            return None
        left_rows, right_rows = self._data.divide(tree.test, rows)
        return InnerNode(
            tree.test, self._with_stumps(tree.left, left_rows), self._with_stumps(tree.right, right_rows)
        )

    def _solve(
        self, worker: SearchThread, node: Subproblem, depth: int, cutoff: float, threads: int
    ) -> Solution:
        """The best tree of this depth; or, if none costs less than `cutoff`, a bound that shows it."""
        if depth == 1:
            return self._solve_one_level(node)
        start_search(node, cutoff)
        if depth == 2:
            self._search_two_levels(worker, node, threads)
            return self._best_so_far(node, _BEST_STUMP, _BEST_STUMP, lower_bound(node))
        subtrees: list[NestedTree] = [None, None]
        while n_candidates := choose_candidates(node, False):
            found = self._solve_round(worker, node, depth, n_candidates, threads)
            best_lane = record_results(node)
            if best_lane >= 0:
                subtrees = found[best_lane]
            if self._stops_after_round(node):
                break
        return self._best_so_far(node, subtrees[LEFT], subtrees[RIGHT], lower_bound(node))

    def _best_so_far(self, node: Subproblem, left: NestedTree, right: NestedTree, bound: float) -> Solution:
        state = node.state[0]
        cost = float(state["upper_bound"])
        if state["best_ordering"] == NO_TEST:
            return Solution(None, cost, min(bound, cost))
        feature, by_level, missing_first = self._ordering_info[state["best_ordering"]]
        value = float(self._data.columns[feature][state["best_row"]])
        if math.isnan(value):
            test = Test(feature, True)
        elif by_level:
            test = Test(feature, missing_first, levels=(value,))
        else:
            test = Test(feature, missing_first, threshold=value)
        return Solution(InnerNode(test, left, right), cost, min(bound, cost))

    def _solve_one_level(self, node: Subproblem) -> Solution:
        class_sums = np.empty((3, self._problem.n_classes))
        for orderings in chunk_ranges(len(self._ordering_info), _CELLS_PER_CALL // _n_rows(node)):
            find_stump(node, *orderings, class_sums)
        return self._best_so_far(node, None, None, math.inf)

    def _search_two_levels(self, worker: SearchThread, node: Subproblem, threads: int) -> None:
        """A small node has many rounds in one call. A large one has several calls for each round."""
        n_rows, n_orderings = _n_rows(node), len(self._ordering_info)
        n_cells = n_rows * n_orderings
        if n_cells < (_MIN_CELLS_TO_SHARE_SWEEPS if threads > 1 else _CELLS_PER_CALL):
            while not search_two_levels(node, worker.scratch, _CELLS_PER_CALL // n_cells):
                if self._stops_after_round(node):
                    return
            return

        def sweep_some(orderings: tuple[int, int]) -> np.ndarray:
            costs = np.empty_like(node.costs)
            sweep(node, scratch_like(worker.scratch), *orderings, costs)
            return costs

        n_calls = threads * math.ceil(n_cells / (threads * _CELLS_PER_CALL))
        groups = chunk_ranges(n_orderings, math.ceil(n_orderings / n_calls))
        while choose_candidates(node, True):
            node.costs[:] = node.bounds[:] = np.min(parallel_map(sweep_some, groups, threads), axis=0)
            record_results(node)
            if self._stops_after_round(node):
                return

    def _solve_round(
        self, worker: SearchThread, node: Subproblem, depth: int, n_candidates: int, threads: int
    ) -> list[list[NestedTree]]:
        """Both subtrees of each candidate."""
        n_cells = node.entries.size
        max_helpers = _MAX_HELPER_BYTES // (_BYTES_PER_CELL * n_cells * (depth - 2))
        threads = min(threads, n_candidates, 1 + max_helpers)
        if threads == 1 or n_cells < _MIN_CELLS_TO_SHARE_ROUNDS:
            return [self._solve_sides(worker, node, depth, lane) for lane in range(n_candidates)]

        while len(self._workers) < threads:
            self._workers.append(SearchThread(self._problem, scratch_like(worker.scratch)))
        found: list[list[NestedTree]] = [[]] * n_candidates
        lanes = iter(range(n_candidates))

        def take_lanes(number: int, stop: threading.Event) -> None:
            self._stop = stop
            for lane in lanes:
                found[lane] = self._solve_sides(self._workers[number], node, depth, lane)

        run_workers(take_lanes, threads)
        return found

    def _solve_sides(self, worker: SearchThread, node: Subproblem, depth: int, lane: int) -> list[NestedTree]:
        """Fill in a candidate's bounds and costs. The smaller side goes first: its bound eases the other."""
        subtrees: list[NestedTree] = [None, None]
        bounds, costs = node.bounds[:, lane], node.costs[:, lane]
        costs[:] = math.inf
        n_rows, candidate = _n_rows(node), node.candidates[lane]
        is_left_smaller = 2 * (candidate["stop"] - candidate["start"]) < n_rows
        child = worker.subproblem(depth - 1)
        for side in (LEFT, RIGHT) if is_left_smaller else (RIGHT, LEFT):
            if self._must_stop():
                break
            select_rows(node.entries, n_rows, node.goes_left, lane, side, child)
            cutoff = target_cost(node) - node.price - bounds.item(1 - side)
            subtrees[side], costs[side], bound = self._solve(worker, child, depth - 1, cutoff, 1)
            bounds[side] = max(bounds.item(side), bound)
        return subtrees


def _n_rows(node: Subproblem) -> int:
    return int(node.state["n_rows"][0])
