"""Which thread grows what.

While a node holds more than one thread's share of the waiting rows, all threads share its columns. After that
each takes a whole subtree, largest first, and hands over its largest waiting node when another runs dry.
Every node's split depends on its rows alone, so the schedule never shows in the tree.
"""

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._runtime import Progress, run_workers
from .assembly import Page
from .buffers import Crew, Task, Worker
from .fit_state import Job
from .grower import COUNT_BINS, DEAL, DECIDE, GROW, SEARCH, SETTLE

# In cells of the cheapest kind. Below the first, waking other threads costs more than it saves; above the
# second, one kernel call would keep Ctrl-C waiting.
SMALLEST_SHARED, LARGEST_ALONE = 2**19, 2**25
SMALLEST_HANDED_OVER = 2**13
_SHORT_TURN, _LONG_TURN = 2**18, 2**24


def _price(job: Job) -> int:
    """Roughly how many cells of a two-class tree take as long as one of this job, at worst."""
    per_sum = 4 if job.rules.logarithmic or job.flags["several"] else 32
    extra = 2 * job.flags["multiway"] + 8 * job.rules.fetches + 32 * job.flags["absolute"]
    return 1 + job.width // per_sum + extra


class Schedule:
    def __init__(self, job: Job, max_leaves: int | None, progress: Progress) -> None:
        self.job, self.crew, self.max_leaves, self.progress = job, Crew.gather(job), max_leaves, progress
        self.workers: dict[int, Worker] = {}
        self.waiting: list[tuple[int, Task]] = []  # with the rows of its largest node, in ascending order
        self.held: list[Task] = []  # kept back until the threads regroup
        self.highest = np.empty(0)  # The `max_leaves` highest priorities so far.
        self.n_busy, self.price = 0, _price(job)
        self.changed = threading.Condition()

    def worker(self, number: int) -> Worker:
        return self.workers.get(number) or self.workers.setdefault(number, Worker(self.crew))

    def finish(self, root: Task) -> list[Page]:
        """Grow the task's subtree, and return its nodes."""
        self._add(root)
        while self.waiting:
            while large := self._take_large():
                self._split_together(large)
            run_workers(self._work, self.job.threads)
            while self.held:
                self._add(self.held.pop())
        for worker in self.workers.values():
            worker.file_ledger(last=True)
        return [self.crew.pages[number] for number in range(len(self.crew.pages))]

    def _add(self, task: Task) -> None:
        with self.changed:
            self.waiting.append((int(task.sizes.max()), task))
            self.waiting.sort(key=lambda item: item[0])
            self._set_turn()
            self.changed.notify()

    @property
    def _is_hungry(self) -> bool:
        return self.n_busy < self.job.threads and not self.waiting

    def _set_turn(self) -> None:
        """Kernel calls need the GIL in between, so are long unless a thread waits or the bar can rise."""
        hurried = self._is_hungry or self.max_leaves
        self.job.rules.turn[0] = (_SHORT_TURN if hurried else _LONG_TURN) // self.price

    def _cells(self, frames: Any) -> Any:
        """The work of searching a frame, or each of an array of them."""
        n_stored = (frames["stop"] - frames["start"]) * self.job.rules.density
        return (n_stored + 16) * frames["n_spans"] * frames["open"] * self.price

    def _is_large(self, task: Task, f: int, n_rows: int, rows_in_all: int) -> bool:
        cells = self._cells(task.frames[f])
        dominates = cells >= SMALLEST_SHARED and n_rows * self.job.threads > 1.25 * rows_in_all
        return dominates or cells >= LARGEST_ALONE

    def _take_large(self) -> list[Task]:
        rows_in_all, large = sum(int(task.sizes.sum()) for _, task in self.waiting), []
        while self.waiting and self._is_large(self.waiting[-1][1], 0, self.waiting[-1][0], rows_in_all):
            large.append(self.waiting.pop()[1])
        return large

    def _for_each(self, items: Sequence[Any], action: Callable[[Worker, Any], object]) -> None:
        supply = iter(items)

        def body(number: int, stop: threading.Event) -> None:
            for item in supply:
                if not stop.is_set():
                    action(self.worker(number), item)

        run_workers(body, min(self.job.threads, len(items)))

    def share_columns(self, tasks: list[Task], step: int) -> None:
        parts = []
        for task in tasks:
            n_spans, cells = int(task.frames[0]["n_spans"]), self._cells(task.frames[0])
            # A search skips more the more columns it has seen, and counting reads whole rows: few parts.
            n_parts = max(self.job.threads * (1 if step == COUNT_BINS else 2), int(4 * cells / LARGEST_ALONE))
            spans = task.stack.spans[0, :n_spans]
            lengths = 0 if self.job.rules.fetches else spans["stop"] - spans["start"]
            of_sorted = (lengths + 16) * (step != COUNT_BINS)
            of_counted = (int(task.sizes.sum()) // 10 + 1) * (step != SEARCH)
            cost = np.where(spans["slot"] < 0, of_sorted, of_counted).cumsum()
            edges = np.searchsorted(cost, cost[-1:].sum() * np.arange(1, n_parts) // n_parts, "right")
            ranges = itertools.pairwise([0, *edges.tolist(), n_spans])
            parts += [(task, step, first, last) for first, last in ranges if first < last]
        self._for_each(parts, lambda worker, part: worker.advance(*part))

    def _split_together(self, tasks: list[Task]) -> None:
        multiway, counts = self.job.flags["multiway"], len(self.job.columns.bin_value) > 0
        uncounted = [task for task in tasks if counts and (multiway or task.frames[0]["fresh"])]
        self.share_columns(uncounted, COUNT_BINS)
        for task in tasks:
            self.worker(0).advance(task, SETTLE)
        self.share_columns(tasks, SEARCH)
        before, split = sum(int(task.sizes[0]) for task in tasks), []

        def decide(worker: Worker, task: Task) -> None:
            if not worker.advance(task, DECIDE):
                self._give_room(task)
            elif len(task.frames):
                split.append(task)
            self._raise_bar(worker)

        self._for_each(tasks, decide)
        self.progress.advance(max(before - sum(int(task.sizes.sum()) for task in split), 0))
        self.share_columns(split, DEAL)
        for task in split:
            # Drop the smaller child's constant columns before they are copied, unless that takes counting.
            if not (task.frames[-1]["fresh"] and counts):
                self.worker(0).advance(task, SETTLE)
            for part in self._apart(task):
                self._add(part)

    def _apart(self, task: Task) -> list[Task]:
        """Tasks in which any node that threads might share is alone. Many small ones stay together."""
        large = np.flatnonzero(self._cells(task.frames) >= SMALLEST_SHARED).tolist()
        leaving = [1] if len(task.frames) == 2 else large[len(large) == len(task.frames) :]
        return [*(task.detach(f) for f in reversed(leaving)), task]

    def _give_room(self, task: Task) -> None:
        """Queue the top node with twice the room that it lacked, if it had all of it. Unused room is free."""
        n_rows = int(task.sizes[-1])
        had_all = task.frames[-1]["row_top"] == n_rows
        self._add(task.detach(len(task.frames) - 1, 2 * len(task.rows.origin) // n_rows if had_all else 4))

    def _raise_bar(self, worker: Worker) -> None:
        """A best-first tree's splits are those of highest priority, so none below these can be among them."""
        if self.max_leaves and worker.ledger.used[0]:
            with self.changed:
                found = worker.ledger.records["priority"][: worker.ledger.used[0]]
                self.highest = np.append(self.highest, found)
                if len(self.highest) >= self.max_leaves:
                    self.highest = np.partition(self.highest, -self.max_leaves)[-self.max_leaves :]
                    self.job.rules.bar[0] = max(0.0, self.highest[0] * (1 - 1e-6))
            worker.file_ledger()

    def _next(self, stop: threading.Event) -> Task | None:
        with self.changed:
            while self.n_busy and not self.waiting and not stop.is_set():
                self.changed.wait(0.05)
            if stop.is_set() or not self.waiting:
                return None
            self.n_busy += 1
            task = self.waiting.pop()[1]
            self._set_turn()
            return task

    def _work(self, number: int, stop: threading.Event) -> None:
        to_share: list[Task] = []
        while not to_share and (task := self._next(stop)):
            to_share = self._grow(self.worker(number), task, stop)
            with self.changed:
                self.n_busy -= 1
                self._set_turn()
                self.changed.notify_all()
        self.held += to_share

    def _grow(self, worker: Worker, task: Task, stop: threading.Event) -> list[Task]:
        """Work until the task is done, or is down to a node that all threads should share: return those."""
        sizes = task.sizes
        while len(sizes) and not stop.is_set():
            if self._is_hungry and len(sizes) > 1:
                largest = int(sizes.argmax())
                if self.n_busy == 1 and self._is_large(task, largest, sizes[largest], sizes.sum()):
                    return self._apart(task)
                if self._cells(task.frames[largest]) >= SMALLEST_HANDED_OVER:
                    self._add(task.detach(largest))
                    sizes = task.sizes
            if not worker.advance(task, GROW, go_on=True):
                self._give_room(task)
            before, sizes = sizes.sum(), task.sizes
            self.progress.advance(max(before - sizes.sum(), 0))
            self._raise_bar(worker)
        return []
