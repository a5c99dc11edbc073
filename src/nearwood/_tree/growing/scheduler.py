"""Which thread grows what.

While a node holds more than one thread's share of the waiting rows, all threads share its columns. After that
each takes a whole subtree, largest first, and hands over its largest waiting node when one that has run dry
asks for it. Every node's split depends on its rows alone, so the schedule never shows in the tree.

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
# Kernel calls need the GIL in between, so they are long, unless a thread waits or `min_priority` can rise.
_SHORT_CALL_WORK, _LONG_CALL_WORK = 2**18, 2**24
_THREADS_AT_MIN_HAND_OVER = 4  # More threads need the GIL more, so they hand over only larger nodes.
_FAIR_SHARE_SLACK = 1.25  # A subtree may have this much of a thread's share of the rows and still go to one.
_PARTS_OF_SEVERAL_NODES = 1.5  # Times as many as one node is cut into, as they differ in size.
_MANY_THREADS = 8
_BINNED_CELLS_A_CELL = 10  # A binned column costs this many times less than a sorted one to hand down.
_PRIORITY_MARGIN = 1 - 1e-6  # Pruning computes the gains anew, and may order near-ties differently.
_POLL_SECONDS = 0.05  # How soon an idle thread sees that the fit has been interrupted.
_NEVER = threading.Event()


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
        self._running: dict[Worker, SubtreeTask] = {}
        self._asked: set[Worker] = set()  # Those of them that are to hand over a node.
        self._n_idle = 0
        self._changed = threading.Condition()

    def worker(self, number: int) -> Worker:
        if number not in self._workers:
            self._workers[number] = Worker(self._fit, self._shared)
        return self._workers[number]

    def grow(self, root: SubtreeTask) -> list[NodeChunk]:
        """Grow the task's subtree, and return its nodes."""
        if self._fit.threads == 1 and self._work_of(root.nodes[0]) < _SHORT_CALL_WORK:
            self._set_work_per_call(self.worker(0))  # A tree of milliseconds is spared the queue.
            self._grow_subtree(self.worker(0), root, _NEVER)
        else:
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
            self._waiting.append((max(task.sizes.tolist()), task))
            self._waiting.sort(key=lambda item: item[0])
            self._changed.notify()

    def _work_of(self, nodes: Any) -> Any:
        """The work of searching a node, or each of an array of them."""
        cells_a_column = (nodes["stop"] - nodes["start"]) * nodes["density"] + COLUMN_OVERHEAD
        return cells_a_column * nodes["n_columns"] * nodes["splittable"] * self._cost_factor

    def _is_large(self, node: Any, n_rows: int, n_waiting_rows: int) -> bool:
        """Whether all threads should share the node."""
        work = self._work_of(node)
        exceeds_fair_share = n_rows * self._fit.threads > _FAIR_SHARE_SLACK * n_waiting_rows
        return (exceeds_fair_share and work >= MIN_SHARED_WORK) or work >= MAX_UNSHARED_WORK

    def _take_large(self) -> list[SubtreeTask]:
        n_waiting_rows = sum(sum(task.sizes.tolist()) for _, task in self._waiting)
        # Once each of many threads has a subtree to start on, handing nodes over evens out the rest for less.
        has_enough = len(self._waiting) >= self._fit.threads >= _MANY_THREADS
        large = []
        while self._waiting:
            n_rows, task = self._waiting[-1]
            if not self._is_large(task.nodes[0], n_rows // 2 if has_enough else n_rows, n_waiting_rows):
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
        work = [float(self._work_of(task.nodes[0])) for task in tasks]
        parts_a_thread = 1 if step == BUILD_HISTOGRAMS else 2  # Each part of a histogram reads all the rows.
        max_parts, parts = parts_a_thread * self._fit.threads, []
        for task, own in zip(tasks, work, strict=True):
            # Parts are few: each takes the GIL, and a search skips more the more columns it has seen.
            n_parts = min(int(_PARTS_OF_SEVERAL_NODES * max_parts * own / (sum(work) or 1)) + 1, max_parts)
            n_parts = max(n_parts, int(4 * own / MAX_UNSHARED_WORK))
            parts += [(task, step, *columns) for columns in self._column_ranges(task, step, n_parts)]
        self._for_each(parts, lambda worker, part: worker.run(*part))

    def _column_ranges(self, task: SubtreeTask, step: int, n_parts: int) -> list[tuple[int, int]]:
        """At most so many ranges, of about equal cost."""
        columns = task.stack.columns[0, : task.nodes[0]["n_columns"]]
        if self._fit.columns.are_gathered or step == BUILD_HISTOGRAMS:
            costs = np.full(len(columns), int(step != BUILD_HISTOGRAMS))
        else:
            costs = columns["stop"] - columns["start"] + COLUMN_OVERHEAD
        if len(self._fit.columns.bin_value):
            binned_cost = 0 if step == SEARCH else sum(task.sizes.tolist()) // _BINNED_CELLS_A_CELL + 1
            costs = np.where(columns["bin_column"] == NOT_BINNED, costs, binned_cost)
        cost_so_far = costs.cumsum()
        total_cost = cost_so_far[-1] if len(columns) else 0
        edges = cost_so_far.searchsorted(total_cost * np.arange(1, n_parts) // n_parts, "right")
        ranges = itertools.pairwise([0, *edges.tolist(), len(columns)])
        return [(first, last) for first, last in ranges if first < last]

    def _for_each(self, items: Sequence[Any], action: Callable[[Worker, Any], object]) -> None:
        for_each(lambda number, item: action(self.worker(number), item), items, self._fit.threads)

    # Small nodes: each thread takes a subtree.

    def _work_on_subtrees(self, number: int, stop: threading.Event) -> None:
        worker = self.worker(number)
        to_share: list[SubtreeTask] = []
        while not to_share and (task := self._next_task(worker, stop)):
            try:
                to_share = self._grow_subtree(worker, task, stop)
            finally:
                self._end_task(worker)
        self._held_back += to_share
        if self._fit.threads > 1 and not stop.is_set():  # Otherwise one thread would do it for all.
            worker.flush_nodes()

    def _next_task(self, worker: Worker, stop: threading.Event) -> SubtreeTask | None:
        with self._changed:
            while self._running and not self._waiting and not stop.is_set():
                self._n_idle += 1
                self._ask_for_nodes()
                self._changed.wait(_POLL_SECONDS)
                self._n_idle -= 1
            if stop.is_set() or not self._waiting:
                return None
            task = self._running[worker] = self._waiting.pop()[1]
            self._set_work_per_call(worker)
            self._ask_for_nodes()
            return task

    def _end_task(self, worker: Worker) -> None:
        with self._changed:
            del self._running[worker]
            self._asked.discard(worker)
            if not self._running:
                self._changed.notify_all()

    def _ask_for_nodes(self) -> None:
        """For each idle thread, end the kernel call of one that is busy: of those with the most rows left."""
        n_wanted = self._n_idle - len(self._waiting) - len(self._asked)
        if n_wanted > 0:
            others = [worker for worker in self._running if worker not in self._asked]
            # Their stacks change as they are read, which can only make the choice a worse one.
            others.sort(key=lambda worker: -sum(self._running[worker].sizes.tolist()))
            for worker in others[:n_wanted]:
                self._asked.add(worker)
                worker.work_per_call[0] = 1

    def _set_work_per_call(self, worker: Worker) -> None:
        is_hurried = worker in self._asked or self._fit.settings.max_leaf_nodes
        worker.work_per_call[0] = (_SHORT_CALL_WORK if is_hurried else _LONG_CALL_WORK) // self._cost_factor

    def _grow_subtree(self, worker: Worker, task: SubtreeTask, stop: threading.Event) -> list[SubtreeTask]:
        """Work until the task is done, or is down to a node that threads should share: return its parts."""
        sizes = task.sizes.tolist()
        while sizes and not stop.is_set():
            if worker in self._asked:
                largest = sizes.index(max(sizes))
                is_alone = len(self._running) == 1 and not self._waiting
                if (
                    len(sizes) > 1
                    and is_alone
                    and self._is_large(task.nodes[largest], max(sizes), sum(sizes))
                ):
                    return self._isolate_large_nodes(task)
                self._hand_over(worker, task, largest)
                sizes = task.sizes.tolist()
            if not worker.run(task, GROW, keep_going=True):
                self._requeue_with_room(task)
            n_rows_before, sizes = sum(sizes), task.sizes.tolist()
            self._progress.advance(max(n_rows_before - sum(sizes), 0))
            self._raise_min_priority(worker)
        return []

    def _hand_over(self, worker: Worker, task: SubtreeTask, at: int) -> None:
        """Queue this node if it is worth that. If not, the worker stays asked, and will soon look again."""
        min_work = MIN_HANDED_OVER_WORK * max(self._fit.threads // _THREADS_AT_MIN_HAND_OVER, 1)
        if task.nodes[at]["n_idle"]:  # A chain is better kept: its idle columns would all have to be copied.
            at = len(task.nodes) - 1
        is_worth_it = len(task.nodes) > 1 and self._work_of(task.nodes[at]) >= min_work
        part = task.detach(at) if is_worth_it else None
        with self._changed:
            if part or self._n_idle <= len(self._waiting):
                self._asked.discard(worker)
            if part:
                self._add(part)
            self._set_work_per_call(worker)
            self._ask_for_nodes()
