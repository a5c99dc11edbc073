"""A subtree that waits to be grown."""

import numpy as np

from .buffers import NodeStack, new_branch_plan
from .data.rows import RowState
from .fit_state import FitState
from .records import COLUMN_RANGE, IDLE_COLUMN, NOT_BINNED, PENDING_NODE, SPLIT_INFO, unshared_zeros
from .splitting.idle_columns import NO_IDLE_COLUMNS

# Fractional rows multiply, so a task has room for this many times its own. Unused room is never touched.
ROW_ROOM = 4
_BY_PLACE = "nodes", "totals", "values", "columns", "idle", "constants"


class SubtreeTask:
    """Waiting nodes and their rows. One thread works on it at a time, or several on one step of one node."""

    def __init__(self, fit: FitState, rows: RowState, n_rows: int, n_columns: int) -> None:
        """With one node, which the caller fills in."""
        self.fit, self.rows = fit, rows
        # The smaller of two children is grown first, so each level of the stack at least halves the rows.
        capacity = n_rows.bit_length() + 2 + (2 * fit.max_groups if fit.variant.is_multiway else 0)
        self.stack = _new_stack(fit, capacity, n_columns)
        self.stack.size[0] = 1

    @classmethod
    def root(cls, fit: FitState) -> "SubtreeTask":
        task = cls(fit, fit.rows, fit.n_rows, len(fit.root_columns))
        task.stack.nodes[:1] = fit.root
        task.stack.columns[0] = fit.root_columns
        return task

    @property
    def nodes(self) -> np.ndarray:
        return self.stack.nodes[: self.stack.size[0]]

    @property
    def sizes(self) -> np.ndarray:
        """The rows of each node."""
        nodes = self.nodes
        return nodes["stop"] - nodes["start"]

    def detach(self, at: int, row_room: int = ROW_ROOM) -> "SubtreeTask":
        """Move the node at this place in the stack to a task of its own."""
        stack, size = self.stack, int(self.stack.size[0])
        node = stack.nodes[at]
        lengths = {"columns": int(node["n_columns"]), "idle": int(node["n_idle"])}
        task = SubtreeTask(self.fit, self.rows, int(node["stop"] - node["start"]), sum(lengths.values()))
        for name in (*_BY_PLACE, "histograms") if stack.keeps_histograms else _BY_PLACE:
            old, new = getattr(stack, name), getattr(task.stack, name)
            if name in lengths:  # As plain bytes: NumPy would copy records a field at a time.
                old, new = old.view(f"V{old.itemsize}"), new.view(f"V{old.itemsize}")
                new[0, : lengths[name]] = old[at, : lengths[name]]
            else:
                new[0] = old[at]
            old[at : size - 1] = old[at + 1 : size]
        stack.size[0] -= 1
        if self.rows.has_fractional_rows:
            task._take_own_rows(row_room)
        return task

    def deepen(self) -> None:
        """Double a multiway tree's stack."""
        old, size = self.stack, int(self.stack.size[0])
        self.stack = _new_stack(self.fit, 2 * len(old.nodes), old.columns.shape[1]).replace(splits=old.splits)
        self.stack.size[0] = size
        for name in _BY_PLACE:
            getattr(self.stack, name)[:size] = getattr(old, name)[:size]

    def _take_own_rows(self, row_room: int) -> None:
        """Copy the only node's rows and entries to the front of new arrays, that many times their length."""
        node, old = self.stack.nodes[0], self.rows
        start, n_rows = int(node["start"]), int(node["stop"] - node["start"])
        columns = self.stack.columns[0, : node["n_columns"]]
        is_sorted = columns["bin_column"] == NOT_BINNED
        starts, stops = columns["start"][is_sorted], columns["stop"][is_sorted]
        lengths = stops - starts
        n_entries, capacity = int(lengths.sum()), row_room * n_rows
        new = self.rows = old.replace(
            sample_index=np.empty(capacity, np.int32),
            weight=np.empty(capacity),
            class_slot=np.empty((1, capacity), np.int32),
            destination=np.empty(capacity, np.uint32),
            branch_rank=np.empty(capacity, np.uint32),
            entries=np.empty(row_room * n_entries, np.uint64),
        )
        for name in "sample_index", "weight", "class_slot":
            getattr(new, name)[..., :n_rows] = getattr(old, name)[..., start : start + n_rows]
        if len(lengths):
            parts = [
                old.entries[first:last] for first, last in zip(starts.tolist(), stops.tolist(), strict=True)
            ]
            np.concatenate(parts, out=new.entries[:n_entries])
        columns["stop"][is_sorted] = new_stops = lengths.cumsum()
        columns["start"][is_sorted] = new_stops - lengths
        node["start"] = 0
        node["stop"] = node["free_row"] = n_rows
        node["free_entry"] = n_entries


def _new_stack(fit: FitState, capacity: int, n_columns: int) -> NodeStack:
    n_stats, (n_outputs, max_classes) = fit.layout.n_stats, fit.layout.value_shape
    is_multiway = fit.variant.is_multiway
    marks_constants = fit.gathered or (fit.max_small_rows and fit.max_groups)
    return NodeStack(
        size=unshared_zeros(1, np.int64),
        nodes=np.empty(capacity, PENDING_NODE),
        totals=np.empty((capacity, n_stats)),
        values=np.empty((capacity, n_outputs * max_classes)),
        columns=np.empty((capacity, n_columns), COLUMN_RANGE),
        idle=np.empty((capacity, 0 if fit.idle_index is NO_IDLE_COLUMNS else n_columns), IDLE_COLUMN),
        histograms=np.empty((1 if is_multiway else capacity, len(fit.columns.bin_value), n_stats)),
        constants=np.zeros(
            (capacity, len(fit.columns.n_levels) // 64 + 1 if marks_constants else 0), np.int64
        ),
        splits=np.empty(n_columns, SPLIT_INFO),
        plan=new_branch_plan(fit.max_groups, n_columns) if is_multiway else 0,
        keeps_histograms=int(not is_multiway),
        leaves_need_columns=int(fit.variant.is_absolute_error),
    )
