"""One thread's side of a fit: its working space, and its calls of the kernel."""

import itertools
import math
import sys
import threading
from typing import Any, NamedTuple

import numpy as np

from .assembly import NodeChunk, copy_chunk
from .buffers import new_node_buffer, new_scratch
from .data.ranks import NOTHING_RANKED
from .fit_state import FitState
from .grower import DONE, OUTPUT_FULL, STACK_FULL, grow_nodes
from .partition.thresholds import read_thresholds
from .splitting.absolute_error import new_median_scratch
from .splitting.features import new_feature_sampler
from .splitting.histograms import new_histogram_builder
from .splitting.idle_columns import NO_IDLE_COLUMNS
from .splitting.rank_bins import NO_RANK_BINS, new_rank_bins
from .splitting.small_node import SmallNodes, new_small_nodes
from .splitting.splitter import new_splitter
from .state import GrowerState
from .tasks import SubtreeTask

_MAX_KEPT_COLUMNS = 256  # The working space for more is too large to keep from one tree to the next.
_this_thread = threading.local()


class SharedState:
    """What the workers of one fit all use or change."""

    def __init__(self) -> None:
        self.chunks: dict[int, NodeChunk] = {}  # The finished nodes.
        self.chunk_numbers = itertools.count()
        self.min_priority = np.zeros(1)


class _SmallSpace(NamedTuple):
    """The working space for small nodes. It is costly to set up, so a thread keeps it for its next tree."""

    sizes: tuple[Any, ...]
    nodes: SmallNodes


def _take_small_space(fit: FitState) -> _SmallSpace:
    ranked = NOTHING_RANKED if fit.gathered else None  # What is kept must not hold on to a table's ranks.
    sizes = fit.max_small_rows, ranked, len(fit.root_columns), fit.layout.n_stats
    kept = vars(_this_thread).pop("small_space", None)
    return kept if kept and kept.sizes == sizes else _SmallSpace(sizes, new_small_nodes(*sizes))


class Worker:
    def __init__(self, fit: FitState, shared: SharedState) -> None:
        self.shared = shared
        self.work_per_call = np.ones(1, np.int64)
        settings, layout, variant, n_rows = fit.settings, fit.layout, fit.variant, fit.n_rows
        self._value_shape, self._matrix = layout.value_shape, fit.columns.matrix
        n_outputs = layout.value_shape[0]
        self.output = new_node_buffer(
            next(shared.chunk_numbers), n_rows, math.prod(layout.value_shape), fit.max_groups
        )
        rank_bins = NO_RANK_BINS if variant.can_gather else 0
        if fit.gathered:
            rank_bins = new_rank_bins(fit.gathered, layout, n_rows, len(fit.root_columns), fit.max_groups)
        small: SmallNodes | int = 0
        self._small_space: _SmallSpace | None = None
        if variant.has_small_nodes:
            self._small_space = _take_small_space(fit)
            small = self._small_space.nodes
            if fit.gathered:
                small = small.replace(ranked=fit.gathered.ranked)
        self._keeps_space = len(fit.root_columns) <= _MAX_KEPT_COLUMNS
        self._grower: GrowerState | None = None  # That of the last call, while it still holds.
        idle_index = fit.idle_index
        if idle_index is not NO_IDLE_COLUMNS:
            idle_index = idle_index.for_another_thread()
        self._parts = variant._asdict() | {
            "limits": fit.limits,
            "rules": fit.rules or 0,
            "targets": fit.targets,
            "columns": fit.columns,
            "work_per_call": self.work_per_call,
            "min_priority": shared.min_priority,
            "splitter": new_splitter(layout, fit.limits, settings, fit.max_groups, fit.every_column),
            "sampler": new_feature_sampler(
                settings.max_features, len(fit.columns.n_levels), settings.draw_seed
            ),
            "histogram_builder": new_histogram_builder(fit.columns.codes, fit.code_bits, layout.n_stats),
            "idle_index": idle_index if variant.can_idle else 0,
            "rank_bins": rank_bins,
            "small": small,
            "medians": new_median_scratch(n_rows, n_outputs) if variant.is_absolute_error else 0,
            "scratch": new_scratch(n_rows, n_outputs, fit.max_groups, variant.is_multiway),
        }

    def run(
        self, task: SubtreeTask, steps: int, first: int = 0, last: int = sys.maxsize, keep_going: bool = False
    ) -> bool:
        """Call `grow_nodes`. Return False if the top node needs more room for its children's rows."""
        while True:
            grower = self._grower
            if not (grower and grower.stack is task.stack and grower.rows is task.rows):
                grower = GrowerState(rows=task.rows, stack=task.stack, output=self.output, **self._parts)
                self._grower = grower
            outcome = grow_nodes(grower, steps, first, last, keep_going)
            if outcome == OUTPUT_FULL:
                self.flush_nodes()
            elif outcome == STACK_FULL:
                task.deepen()
            else:
                return outcome == DONE

    @property
    def finished_nodes(self) -> np.ndarray:
        """The records since the last flush."""
        return self.output.records[: self.output.used.item(0)[0]]

    def flush_nodes(self, is_last: bool = False) -> None:
        """Copy the finished nodes out as a chunk, and start the next."""
        *_, chunk = self.output.used.item(0)
        read_thresholds(self._matrix, self.finished_nodes)
        self.shared.chunks[chunk] = copy_chunk(self.output, self._value_shape)
        if is_last:
            if self._small_space and self._keeps_space:
                _this_thread.small_space = self._small_space
        else:
            self.output.used[0] = 0, 0, next(self.shared.chunk_numbers)
