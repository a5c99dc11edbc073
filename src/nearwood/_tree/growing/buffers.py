"""The memory that growing needs. Kernels allocate nothing: they return and say what has run out."""

import itertools
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .assembly import PAGE_FIELDS, Page, pack_values
from .data.binning import MOST_BINS
from .fit_state import Job
from .grower import DONE, NEEDS_LEDGER, NEEDS_STACK, advance
from .partition.multiway import N_BRANCH_ROWS, PLAN_LENGTH
from .splitting.absolute_error import N_LOSS_ROWS, RANKS
from .splitting.histograms import NARROW_BINS
from .splitting.sorted_scan import MOST_BLOCKS
from .state import BLOCK, FRAME, GOAL, OFFER, RECORD, SPAN, Grower, Ledger, Rows, Scratch, Stack

_BY_FRAME = "frames", "totals", "values", "spans"
_VECTORS = "total", "left", "seen", "added", "missing", "beyond", "terms", "share"
_LEDGER_WORDS = 2**16
_PAD = 16  # Keeps the small arrays that threads keep writing to off each other's cache lines.


class Task:
    """Waiting nodes and their rows. One thread works on it at a time, or several on one step."""

    def __init__(self, job: Job, rows: Rows, capacity: int, n_spans: int) -> None:
        self.job, self.rows = job, rows
        self.stack = Stack(
            size=np.ones(2 * _PAD, np.int64)[_PAD : _PAD + 1],
            frames=np.empty(capacity, FRAME),
            totals=np.empty((capacity, job.width)),
            values=np.empty((capacity, job.value_shape[0] * job.value_shape[1])),
            spans=np.empty((capacity, n_spans), SPAN),
            bins=np.empty((1 if job.flags["multiway"] else capacity, len(job.columns.bin_value), job.width)),
            offers=np.empty(n_spans, OFFER),
            branches=np.empty(
                (N_BRANCH_ROWS * job.flags["multiway"], _most_groups(job) + PLAN_LENGTH), np.int64
            ),
        )

    @classmethod
    def root(cls, job: Job) -> "Task":
        task = cls(job, job.rows, _capacity(job, len(job.rows.origin)), len(job.spans))
        task.stack.frames[:1], task.stack.spans[0] = job.root, job.spans
        return task

    @property
    def frames(self) -> np.ndarray:
        return self.stack.frames[: self.stack.size[0]]

    @property
    def sizes(self) -> np.ndarray:
        frames = self.frames
        return frames["stop"] - frames["start"]

    def detach(self, f: int, growth: int = 4) -> "Task":
        """Move frame f to a task of its own; if rows can multiply, with room to grow that many times."""
        stack, size, frame = self.stack, int(self.stack.size[0]), self.stack.frames[f]
        n_spans = int(frame["n_spans"])
        task = Task(self.job, self.rows, _capacity(self.job, int(frame["stop"] - frame["start"])), n_spans)
        for name in _BY_FRAME if self.job.flags["multiway"] else (*_BY_FRAME, "bins"):
            array = getattr(stack, name)
            getattr(task.stack, name)[0] = array[f, :n_spans] if name == "spans" else array[f]
            array[f : size - 1] = array[f + 1 : size]
        stack.size[0] -= 1
        if self.job.spreads:
            task.move_out(growth)
        return task

    def deepen(self) -> None:
        size, old = int(self.stack.size[0]), self.stack
        self.stack = Task(self.job, self.rows, 2 * len(old.frames), old.spans.shape[1]).stack
        self.stack.size[0] = size
        for name in _BY_FRAME:
            getattr(self.stack, name)[:size] = getattr(old, name)[:size]

    def move_out(self, growth: int) -> None:
        """Give the only frame arrays of its own, with room for that many times its rows."""
        frame, old = self.stack.frames[0], self.rows
        start, n = int(frame["start"]), int(frame["stop"] - frame["start"])
        spans = self.stack.spans[0, : frame["n_spans"]]
        is_sorted = spans["slot"] < 0
        ranges = spans[is_sorted][["start", "stop"]].tolist()
        lengths = (spans["stop"] - spans["start"])[is_sorted]
        n_entries = int(lengths.sum())
        new = self.rows = Rows(
            origin=np.empty(growth * n, np.int32),
            weights=np.empty(growth * n),
            slots=np.empty((1, growth * n), np.int32),
            amounts=old.amounts,
            moved=np.empty(growth * n, np.uint32),
            ordinal=np.empty(growth * n, np.uint32),
            entries=np.empty(growth * n_entries, np.uint64),
        )
        for name in "origin", "weights", "slots":
            getattr(new, name)[..., :n] = getattr(old, name)[..., start : start + n]
        if ranges:
            np.concatenate([old.entries[first:last] for first, last in ranges], out=new.entries[:n_entries])
        spans["start"][is_sorted], spans["stop"][is_sorted] = lengths.cumsum() - lengths, lengths.cumsum()
        frame["start"], frame["stop"], frame["row_top"], frame["entry_top"] = 0, n, n, n_entries


def _capacity(job: Job, n_rows: int) -> int:
    return n_rows.bit_length() + 2 + (2 * _most_groups(job) if job.flags["multiway"] else 0)


def _most_groups(job: Job) -> int:
    return int(job.columns.n_levels.max()) + 1 if job.flags["extras"] else 0


def _scratch(job: Job) -> Scratch:
    n_rows, width, n_groups = len(job.rows.origin), job.width, _most_groups(job) + 2
    multiway, absolute, n_columns = job.flags["multiway"], job.flags["absolute"], len(job.columns.n_levels)
    vectors = np.zeros(len(_VECTORS) * width + 2 * _PAD)[_PAD:-_PAD].reshape(-1, width)
    spare = np.empty((n_rows if multiway or job.rules.fetches else n_rows // 2) + 8, np.uint64)
    return Scratch(
        goal=np.zeros(3, GOAL)[1:2],
        **dict(zip(_VECTORS, vectors, strict=True)),
        live=np.empty(width + _PAD, np.uint64),
        blocks=np.empty(MOST_BLOCKS, BLOCK),
        before=np.empty((MOST_BLOCKS, width)),
        spare=spare, spare_floats=spare.view(np.float64),
        ones=np.empty((width, NARROW_BINS - 1, _PAD + job.columns.codes.shape[1]), np.uint32),
        stamps=np.zeros(n_columns * (job.rules.max_features < n_columns), np.int64),
        counted=np.empty((job.columns.codes.shape[1] + _PAD, 3), np.uint64),
        groups=np.zeros((n_groups, width)),
        edges=np.empty(n_groups + _PAD, np.int64),
        order=np.empty(n_groups + MOST_BINS, np.int64),
        keys=np.empty(n_groups + _PAD),
        group_branch=np.empty(n_groups + _PAD, np.int64),
        links=np.empty((RANKS + len(job.rules.y) if absolute else int(multiway), n_rows + 2), np.uint32),
        losses=np.empty((N_LOSS_ROWS * absolute, n_rows + 2)),
    )  # fmt: skip


class Crew(NamedTuple):
    """What the workers of one fit share."""

    job: Job
    pages: dict[int, Page]
    numbers: Iterator[int]

    @classmethod
    def gather(cls, job: Job) -> "Crew":
        return cls(job, {}, itertools.count())


class Worker:
    """One thread's scratch space and ledger."""

    def __init__(self, crew: Crew) -> None:
        job, most_routes = crew.job, _most_groups(crew.job)
        n_values = job.value_shape[0] * job.value_shape[1]
        capacity = min(2 * len(job.rows.origin), _LEDGER_WORDS // (8 + n_values)) + 1
        self.crew, self.scratch = crew, _scratch(job)
        self.own_rows = job.rules.fetches and job.rows.replace(
            entries=np.empty(len(job.rows.origin), np.uint64)
        )
        self.ledger = Ledger(
            first_id=next(crew.numbers) << 32,
            used=np.zeros(2 * _PAD, np.int64)[_PAD : _PAD + 2],
            records=np.empty(capacity, RECORD),
            values=np.empty((capacity, n_values)),
            routes=np.empty((2 * (most_routes + capacity) if most_routes else 0, 2), np.int32),
            most_routes=most_routes,
        )

    def file_ledger(self, last: bool = False) -> None:
        """Copy the ledger to a page, field by field while it is in cache, and start it afresh."""
        ledger, (n_records, n_routes) = self.ledger, self.ledger.used.tolist()
        page = {name: ledger.records[name][:n_records].copy() for name in PAGE_FIELDS}
        page |= pack_values(ledger.values[:n_records])
        page["routes"] = ledger.routes[:n_routes].copy()
        self.crew.pages[ledger.first_id >> 32] = page
        if not last:
            ledger.used[:] = 0
            self.ledger = ledger.replace(first_id=next(self.crew.numbers) << 32)

    def grower(self, task: Task) -> Grower:
        job = self.crew.job
        return Grower(
            rules=job.rules, columns=job.columns, rows=self.own_rows or task.rows, stack=task.stack,
            scratch=self.scratch, ledger=self.ledger, **job.flags,
        )  # fmt: skip

    def advance(
        self, task: Task, steps: int, first: int = 0, last: int = sys.maxsize, go_on: bool = False
    ) -> bool:
        """Run the kernel. Return False if the top node needs more room for its children."""
        while True:
            outcome = advance(self.grower(task), steps, first, last, go_on)
            if outcome == NEEDS_LEDGER:
                self.file_ledger()
            elif outcome == NEEDS_STACK:
                task.deepen()
            else:
                return outcome == DONE
