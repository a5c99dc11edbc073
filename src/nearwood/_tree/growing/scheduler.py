"""Which thread grows what.

While a node holds more than one thread's share of the waiting rows, all threads share its columns. After that
each takes a whole subtree, largest first, and hands over its largest waiting node when another runs dry.
Every node's split depends on its rows alone, so the schedule never shows in the tree.

Work is measured in cells of the cheapest kind, those of a two-class Gini tree.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._runtime import Progress, for_each, run_workers
from .assembly import NodeChunk
from .criteria.criterion import ENTROPY, KINDS, POISSON
from .fit_state import FitState
from .grower import BUILD_HISTOGRAMS, CHOOSE_FEATURES, COLUMN_OVERHEAD, GROW, PARTITION_COLUMNS, SEARCH, SPLIT
from .records import NOT_BINNED
from .tasks import ROW_ROOM, SubtreeTask
from .worker import SharedState, Worker

MIN_SHARED_WORK = 2**19  # For less, waking the other threads at each step costs more than it saves.
MAX_UNSHARED_WORK = 2**25  # More in one kernel call would keep Ctrl-C waiting.
MIN_HANDED_OVER_WORK = 2**13  # Less is done in the time that a new task takes to make.
# Kernel calls need the GIL in between, so they are long, unless a thread is idle or `min_priority` can rise.
_SHORT_CALL_WORK, _LONG_CALL_WORK = 2**18, 2**24
_FAIR_SHARE_SLACK = 1.25  # A subtree may have this much of a thread's share of the rows and still go to one.
_BINNED_CELLS_A_CELL = 10  # A binned column costs this many times less than a sorted one to hand down.
_PRIORITY_MARGIN = 1 - 1e-6  # Pruning computes the gains anew, and may order near-ties differently.
_POLL_SECONDS = 0.05  # How soon an idle thread sees that the fit has been interrupted.


def _cost_factor(fit: FitState) -> int:
    """Roughly how much work one cell of this fit is, at worst."""
    is_slow = KINDS[fit.settings.criterion] in (ENTROPY, POISSON) or fit.layout.is_general
    for_statistics = fit.layout.n_stats // (4 if is_slow else 32)
    gathers_sparse = fit.columns.are_gathered and len(fit.columns.matrix.indptr) > 0
    for_search = 2 * fit.variant.is_multiway + 8 * gathers_sparse + 32 * fit.variant.is_absolute_error
    return 1 + for_statistics + for_search


class Scheduler:
    def __init__(self, fit: FitState, progress: Progress) -> None:
        self._fit = fit
        self._progress = progress
        self._shared = SharedState()
        self._cost_factor = _cost_factor(fit)
        self._workers: dict[int, Worker] = {}
        self._waiting: list[tuple[int, SubtreeTask]] = []  # With the rows of its largest node, ascending.
        self._held_back: list[SubtreeTask] = []  # To be shared, once all threads are back.
        self._top_priorities = np.empty(0)  # The highest `max_leaf_nodes` so far.
        self._n_busy = 0
        self._changed = threading.Condition()

    def worker(self, number: int) -> Worker:
        if number not in self._workers:
            self._workers[number] = Worker(self._fit, self._shared)
        return self._workers[number]

    def grow(self, root: SubtreeTask) -> list[NodeChunk]:
        """Grow the task's subtree, and return its nodes."""
        self._add(root)
        while self._waiting:
            while large := self._take_large():
                self._split_together(large)
            run_workers(self._work_on_subtrees, self._fit.threads)
            while self._held_back:
                self._add(self._held_back.pop())
        for worker in self._workers.values():
            worker.flush_nodes(is_last=True)
        chunks = self._shared.chunks
        return [chunks[number] for number in range(len(chunks))]

    # The queue.

    def _add(self, task: SubtreeTask) -> None:
        with self._changed:
            self._waiting.append((int(task.sizes.max()), task))
            self._waiting.sort(key=lambda item: item[0])
            self._set_work_per_call()
            self._changed.notify()

    @property
    def _has_idle_thread(self) -> bool:
        return self._n_busy < self._fit.threads and not self._waiting

    def _set_work_per_call(self) -> None:
        is_hurried = self._has_idle_thread or self._fit.settings.max_leaf_nodes
        self._shared.work_per_call[0] = (
            _SHORT_CALL_WORK if is_hurried else _LONG_CALL_WORK
        ) // self._cost_factor

    def _work_of(self, nodes: Any) -> Any:
        """The work of searching a node, or each of an array of them."""
        cells_a_column = (nodes["stop"] - nodes["start"]) * self._fit.columns.density + COLUMN_OVERHEAD
        return cells_a_column * nodes["n_columns"] * nodes["splittable"] * self._cost_factor

    def _is_large(self, node: Any, n_rows: int, n_waiting_rows: int) -> bool:
        """Whether all threads should share the node."""
        work = self._work_of(node)
        exceeds_fair_share = n_rows * self._fit.threads > _FAIR_SHARE_SLACK * n_waiting_rows
        return (exceeds_fair_share and work >= MIN_SHARED_WORK) or work >= MAX_UNSHARED_WORK

    def _take_large(self) -> list[SubtreeTask]:
        n_waiting_rows = sum(int(task.sizes.sum()) for _, task in self._waiting)
        large = []
        while self._waiting:
            n_rows, task = self._waiting[-1]
            if not self._is_large(task.nodes[0], n_rows, n_waiting_rows):
                break
            large.append(self._waiting.pop()[1])
        return large

    def _isolate_large_nodes(self, task: SubtreeTask) -> list[SubtreeTask]:
        """Tasks in which any node that threads might share is alone. Many small ones stay together."""
        if len(task.nodes) == 2:
            return [task.detach(1), task]
        large = np.flatnonzero(self._work_of(task.nodes) >= MIN_SHARED_WORK).tolist()
        if len(large) == len(task.nodes):  # One of them can keep the task.
            large = large[1:]
        return [*(task.detach(at) for at in reversed(large)), task]

    def _requeue_with_room(self, task: SubtreeTask) -> None:
        """Move out the top node, whose children did not fit. If it had all the task's room, double that."""
        n_rows = int(task.sizes[-1])
        had_all_room = task.nodes[-1]["free_row"] == n_rows
        row_room = 2 * len(task.rows.sample_index) // n_rows if had_all_room else ROW_ROOM
        self._add(task.detach(len(task.nodes) - 1, row_room))

    def _raise_min_priority(self, worker: Worker) -> None:
        """A best-first tree's splits are those of highest priority, so none below these can be among them."""
        max_leaves = self._fit.settings.max_leaf_nodes
        if not max_leaves or len(worker.finished_nodes) == 0:
            return
        with self._changed:
            self._top_priorities = np.append(self._top_priorities, worker.finished_nodes["priority"])
            if len(self._top_priorities) >= max_leaves:
                self._top_priorities = np.partition(self._top_priorities, -max_leaves)[-max_leaves:]
                self._shared.min_priority[0] = max(0.0, self._top_priorities[0] * _PRIORITY_MARGIN)
        worker.flush_nodes()

    # Large nodes: threads share the columns.

    def _split_together(self, tasks: list[SubtreeTask]) -> None:
        """Take the only node of each task through its steps, and queue the children."""
        has_bins = len(self._fit.columns.bin_value) > 0
        if has_bins:
            lacking = [
                task for task in tasks if task.nodes[0]["needs_histogram"] or not task.stack.keeps_histograms
            ]
            self.share_columns(lacking, BUILD_HISTOGRAMS)
        for task in tasks:
            self.worker(0).run(task, CHOOSE_FEATURES)
        self.share_columns(tasks, SEARCH)
        n_rows_before = sum(int(task.sizes[0]) for task in tasks)
        with_children = []

        def split(worker: Worker, task: SubtreeTask) -> None:
            if not worker.run(task, SPLIT):
                self._requeue_with_room(task)
            elif len(task.nodes):
                with_children.append(task)
            self._raise_min_priority(worker)

        self._for_each(tasks, split)
        self._progress.advance(max(n_rows_before - sum(int(task.sizes.sum()) for task in with_children), 0))
        if not self._fit.gathered:
            self.share_columns(with_children, PARTITION_COLUMNS)
        for task in with_children:
            # Drop the top child's constant columns before they are copied, unless that takes histograms.
            if not (has_bins and task.nodes[-1]["needs_histogram"]):
                self.worker(0).run(task, CHOOSE_FEATURES)
            for part in self._isolate_large_nodes(task):
                self._add(part)

    def share_columns(self, tasks: list[SubtreeTask], step: int) -> None:
        """Run one step of each task's bottom node, on all threads."""
        parts = [(task, step, *columns) for task in tasks for columns in self._column_ranges(task, step)]
        self._for_each(parts, lambda worker, part: worker.run(*part))

    def _column_ranges(self, task: SubtreeTask, step: int) -> list[tuple[int, int]]:
        """Ranges of about equal cost. They are few: a search skips more the more columns it has seen."""
        node = task.nodes[0]
        columns = task.stack.columns[0, : node["n_columns"]]
        parts_a_thread = 1 if step == BUILD_HISTOGRAMS else 2  # Each part of a histogram reads all the rows.
        n_parts = max(parts_a_thread * self._fit.threads, int(4 * self._work_of(node) / MAX_UNSHARED_WORK))
        n_entries = 0 if self._fit.columns.are_gathered else columns["stop"] - columns["start"]
        sorted_cost = 0 if step == BUILD_HISTOGRAMS else n_entries + COLUMN_OVERHEAD
        binned_cost = 0 if step == SEARCH else int(task.sizes.sum()) // _BINNED_CELLS_A_CELL + 1
        cost_so_far = np.where(columns["bin_column"] == NOT_BINNED, sorted_cost, binned_cost).cumsum()
        total_cost = cost_so_far[-1] if len(columns) else 0
        edges = np.searchsorted(cost_so_far, total_cost * np.arange(1, n_parts) // n_parts, "right")
        ranges = itertools.pairwise([0, *edges.tolist(), len(columns)])
        return [(first, last) for first, last in ranges if first < last]

    def _for_each(self, items: Sequence[Any], action: Callable[[Worker, Any], object]) -> None:
        for_each(lambda number, item: action(self.worker(number), item), items, self._fit.threads)

    # Small nodes: each thread takes a subtree.

    def _work_on_subtrees(self, number: int, stop: threading.Event) -> None:
        to_share: list[SubtreeTask] = []
        while not to_share and (task := self._next_task(stop)):
            to_share = self._grow_subtree(self.worker(number), task, stop)
            with self._changed:
                self._n_busy -= 1
                self._set_work_per_call()
                self._changed.notify_all()
        self._held_back += to_share

    def _next_task(self, stop: threading.Event) -> SubtreeTask | None:
        with self._changed:
            while self._n_busy and not self._waiting and not stop.is_set():
                self._changed.wait(_POLL_SECONDS)
            if stop.is_set() or not self._waiting:
                return None
            self._n_busy += 1
            _, task = self._waiting.pop()
            self._set_work_per_call()
            return task

    def _grow_subtree(self, worker: Worker, task: SubtreeTask, stop: threading.Event) -> list[SubtreeTask]:
        """Work until the task is done, or is down to a node that threads should share: return its parts."""
        sizes = task.sizes
        while len(sizes) and not stop.is_set():
            if self._has_idle_thread and len(sizes) > 1:
                largest = int(sizes.argmax())
                if self._n_busy == 1 and self._is_large(task.nodes[largest], sizes[largest], sizes.sum()):
                    return self._isolate_large_nodes(task)
                if self._work_of(task.nodes[largest]) >= MIN_HANDED_OVER_WORK:
                    self._add(task.detach(largest))
                    sizes = task.sizes
            if not worker.run(task, GROW, keep_going=True):
                self._requeue_with_room(task)
            n_rows_before, sizes = sizes.sum(), task.sizes
            self._progress.advance(max(n_rows_before - sizes.sum(), 0))
            self._raise_min_priority(worker)
        return []
