"""Shares the rows among threads, and sends each chunk of them through every tree."""

import copy
import math
import threading
from weakref import WeakKeyDictionary, ref

import numpy as np

from ..._data import Table
from ..._runtime import Progress, chunk_ranges, run_workers, thread_count
from ..._runtime.aligned import aligned_zeros
from ..tree import Tree
from .prepared_tree import POSITION, SLOT, SubtreeMeans, prepare
from .walk import BLOCK_ROWS, LANES, MAX_TARGETS, Walk, add_shapley_values, finish_values

# A step is one row at one node and one Gauss point, and takes about a quarter of a nanosecond.
_MAX_STEPS_PER_CALL = 2 * 10**8
_MIN_STEPS_PER_THREAD = 5 * 10**5
_MAX_CHUNK_VALUES = 1 << 20  # A chunk's values then stay in the last-level cache from tree to tree.
_MAX_SCRATCH_FLOATS = 1 << 23  # For a thread's targets. If more than fit, they are explained in groups.
_MAX_KEPT_FLOATS = 1 << 17  # So little scratch space takes longer to set up than to use, and is kept.
_NEVER_SET = threading.Event()
_SILENT = Progress("", 0, False)


class Explainer:
    """Shapley values for the mean of some trees. It holds 17 bytes a node, and any threads may share it.

    Results have a slot for each predicted number, or for each class of each output.
    """

    def __init__(self, trees: list[Tree]) -> None:
        self.tree_refs = list(map(ref, trees))
        prepared = list(map(prepare, trees))
        self._trees = list(zip([tree.packed for tree in trees], prepared, strict=True))
        targets, self._complements = _plan_targets(trees[0])
        self.n_slots = len(targets) + len(self._complements)
        self._steps_per_row = [len(tree.tests) * len(tree.points) for tree in prepared]
        self._total_steps_per_row = sum(self._steps_per_row)

        self._n_nodes = max(len(tree.tests) for tree in prepared)
        self._n_levels = max(tree.depth for tree in prepared)
        self._n_by_point = self._n_levels * BLOCK_ROWS * max(len(tree.points) for tree in prepared)
        self._n_totals = BLOCK_ROWS * max(len(tree.tested_columns) for tree in prepared)
        floats_per_target = self._n_nodes + self._n_by_point + self._n_totals
        group_size = max(1, min(MAX_TARGETS, _MAX_SCRATCH_FLOATS // floats_per_target))
        self._target_groups = [targets[start:stop] for start, stop in chunk_ranges(len(targets), group_size)]
        self._keeps_walks = floats_per_target * len(self._target_groups[0]) <= _MAX_KEPT_FLOATS
        self._idle_walks: list[Walk] = []
        self._base_values = self._find_base_values(trees[0].n_features)

    def for_slot(self, slot: int) -> tuple["Explainer", int]:
        """An explainer that does no more than this slot needs, and where its results have that slot."""
        if len(self._complements):  # Two classes take one walk as it is.
            return self, slot
        position = np.concatenate(self._target_groups)[slot, POSITION]
        narrow = copy.copy(self)
        narrow.n_slots = 1
        narrow._target_groups = [np.array([[position, 0]], np.int64)]
        narrow._base_values = self._base_values[:, [slot]]
        narrow._idle_walks = []
        return narrow, 0

    def explain(self, table: Table, n_jobs: int | None, verbose: bool) -> tuple[np.ndarray, np.ndarray]:
        """The (rows, columns, slots) Shapley values, and the (rows, slots) base values."""
        values = np.empty((table.n_rows, table.n_columns, self.n_slots))
        if table.n_rows <= LANES and not verbose:
            walk = self._take_walk()
            self._explain_chunk(table.dense(), values, walk, _NEVER_SET, _SILENT)
            self._return_walk(walk)
        else:
            self._explain_in_chunks(table, values, thread_count(n_jobs), verbose)
        return values, self._base_values.repeat(table.n_rows, 0)

    def _explain_in_chunks(self, table: Table, values: np.ndarray, threads: int, verbose: bool) -> None:
        n_rows = table.n_rows
        threads = min(threads, 1 + n_rows * self._total_steps_per_row // _MIN_STEPS_PER_THREAD)
        max_rows = min(_MAX_STEPS_PER_CALL // max(self._steps_per_row), _MAX_CHUNK_VALUES // values[0].size)
        n_chunks = threads * math.ceil(n_rows / threads / max(max_rows, BLOCK_ROWS))
        multiple = BLOCK_ROWS if n_rows > BLOCK_ROWS * threads else LANES
        chunks = chunk_ranges(n_rows, math.ceil(n_rows / n_chunks / multiple) * multiple)
        supply = iter(chunks)

        def work(worker: int, stop_signal: threading.Event) -> None:
            walk = self._take_walk()
            for start, stop in supply:
                rows = table.dense(start, stop, order="F")
                self._explain_chunk(rows, values[start:stop], walk, stop_signal, progress)
                if stop_signal.is_set():
                    return
            self._return_walk(walk)

        with Progress(
            "Explaining", n_rows * len(self._target_groups) * len(self._trees), verbose
        ) as progress:
            run_workers(work, min(threads, len(chunks)))

    def _explain_chunk(
        self, rows: np.ndarray, out: np.ndarray, walk: Walk, stop_signal: threading.Event, progress: Progress
    ) -> None:
        cells = rows.T.astype(np.float64, order="C")
        out.fill(0.0)  # Adding to untouched memory would fault each page twice, to read and to write.
        for targets in self._target_groups:
            for packed, tree in self._trees:
                if stop_signal.is_set():
                    return
                add_shapley_values(packed, tree, walk, targets, cells, out)
                progress.advance(len(out))
        finish_values(out, len(self._trees), self._complements)

    def _find_base_values(self, n_columns: int) -> np.ndarray:
        """A walk without rows finds only the means."""
        walk = self._take_walk()
        no_cells = np.empty((n_columns, 0))
        no_values = np.empty((0, n_columns, self.n_slots))
        base_values = np.zeros(self.n_slots)
        for targets in self._target_groups:
            for packed, tree in self._trees:
                add_shapley_values(packed, tree, walk, targets, no_cells, no_values)
                base_values[targets[:, SLOT]] += walk.means.mean[0, : len(targets)]
        base_values /= len(self._trees)
        base_values[self._complements] = 1.0 - base_values[self._complements + 1]
        return base_values[None]

    def _take_walk(self) -> Walk:
        try:
            return self._idle_walks.pop()
        except IndexError:
            return self._new_walk()

    def _return_walk(self, walk: Walk) -> None:
        if self._keeps_walks:
            self._idle_walks.append(walk)

    def _new_walk(self) -> Walk:
        n_targets = len(self._target_groups[0])
        means = SubtreeMeans(
            mean=np.empty((self._n_nodes, n_targets)),
            varying=np.empty(self._n_nodes, np.int64),
            leaf_values=np.zeros(self._trees[0][0].n_values),
        )
        by_point = aligned_zeros((4 + n_targets, self._n_by_point), np.float64)
        return Walk(
            means=means,
            max_targets=n_targets,
            node=np.empty(self._n_levels, np.int64),
            next_child=np.empty(self._n_levels, np.int64),
            taken=aligned_zeros((self._n_levels * BLOCK_ROWS,), np.uint32),
            extra_share=aligned_zeros((self._n_levels * BLOCK_ROWS,), np.float64),
            chance=by_point[0],
            reach=by_point[1],
            known=by_point[2],
            scale=by_point[3],
            excess=by_point[4:].ravel(),
            totals=aligned_zeros((self._n_totals * n_targets,), np.float64),
        )


_explainers: WeakKeyDictionary[Tree, Explainer] = WeakKeyDictionary()


def explainer_of(trees: list[Tree]) -> Explainer:
    """Trees never change, so an explainer is kept for as long as its first tree lives."""
    explainer = _explainers.get(trees[0])
    if explainer is None or [tree() for tree in explainer.tree_refs] != trees:
        explainer = _explainers[trees[0]] = Explainer(trees)
    return explainer


def _plan_targets(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """The targets to explain, and the slots that need no walk.

    Those belong to the first of two classes, whose share is 1 less the second's.
    """
    targets = []
    complements = []
    first_slot = 0
    for output, n_classes in enumerate(tree.n_classes.tolist()):
        codes = range(n_classes)
        if n_classes == 2:
            complements.append(first_slot)
            codes = codes[1:]
        targets += [(output * tree.max_n_classes + code, first_slot + code) for code in codes]
        first_slot += n_classes
    return np.array(targets, np.int64), np.array(complements, np.int64)
