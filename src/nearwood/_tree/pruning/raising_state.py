"""The state of subtree raising, and how it hands a node's rows down to the children.

The lists of rows lie on one stack. Unlike the grower's, they have no sorted columns to keep in order.
"""

import numpy as np

from ..._data.matrix_view import MatrixView, cell, read_rows
from ..._runtime import subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64
from ..counting_sort import counting_sort
from ..predicting.packed_tree import PackedTree, find_branches
from .pessimistic import EPSILON

NEW = -1
NO_TRIAL = -1

# Ranges are positions in `RaisingState.row` and `RaisingState.weight`.
NODE_STATE = np.dtype(
    [
        ("test", np.intp),  # The node of the grown tree whose test and children it now has, or LEAF.
        ("parent", np.intp),
        ("next_branch", np.intp),  # The next to visit, or NEW before the node itself is counted.
        ("start", np.intp),  # Its rows are start:stop, by branch. Those that miss the tested cell come last.
        ("missing_start", np.intp),
        ("stop", np.intp),
        ("free", np.intp),  # Where the lists of its descendants may begin.
        ("known_start", np.intp),  # The rows of its parent's list that take this branch.
        ("known_stop", np.intp),
        ("share", np.float64),  # What it gets of each row that misses its parent's cell.
        ("n_rows", np.intp),
        ("counts_start", np.intp),  # Its entries in `RaisingState.count_kind` and `count_weight`.
        ("counts_stop", np.intp),
        ("complete_cases", np.float64),  # The weight of its rows that miss no cell.
        ("incomplete_cases", np.float64),
        ("errors_as_leaf", np.float64),  # Pessimistic estimates.
        ("errors_as_subtree", np.float64),
    ],
    align=True,
)
CURSOR = np.dtype(
    [
        ("node", np.intp),  # The one being visited.
        ("trial_of", np.intp),  # The node whose trial is under way, or NO_TRIAL.
        ("trial_errors", np.float64),  # So far.
        ("counts_end", np.intp),  # The top of the stack of counts.
    ],
    align=True,
)


class RaisingState(Struct):
    cursor: np.ndarray  # One CURSOR.
    nodes: np.ndarray  # One NODE_STATE for each node of the grown tree.
    n_kinds: int
    counts: np.ndarray  # Scratch space: the weight of each kind of row in one node.
    count_kind: np.ndarray  # A stack of each node's counts without the zeros, with its subtree's above them.
    count_weight: np.ndarray
    kind: np.ndarray  # For each row of the table: twice its class, plus 1 if it is incomplete.
    row: np.ndarray  # The stack of lists of rows.
    weight: np.ndarray  # Of each entry of `row`, in cases.
    # Scratch space for the rows of one node.
    cells: np.ndarray  # Each one's tested cell,
    branch: np.ndarray  # and the branch that it takes.
    order: np.ndarray  # These two are from `counting_sort`.
    offsets: np.ndarray
    confidence: float
    z: float  # The normal quantile of `confidence`.


@subkernel
def partition_rows(
    tree: PackedTree, table: MatrixView, state: RaisingState, node: int, in_trial: bool
) -> None:
    """Sort a node's rows by branch, and give each child its range and its share of the missing rows."""
    nodes = state.nodes
    here = nodes[node]
    first, n_children = tree.first_child[here.test], tree.n_children[here.test]
    rows, weights = state.row[here.start : here.stop], state.weight[here.start : here.stop]
    cells, branches = state.cells[: len(rows)], state.branch[: len(rows)]
    offsets = state.offsets[: n_children + 2]
    _read_tested_cells(table, int64(tree.tests[here.test].column), rows, cells)
    find_branches(tree, here.test, cells, branches)
    counting_sort(branches, offsets, state.order)

    # The rows are put in order in the free space, and then copied back.
    sorted_rows, sorted_weights = state.row[here.free :], state.weight[here.free :]
    for branch in range(n_children + 1):
        is_known = branch < n_children
        total = nodes[first + branch].complete_cases if in_trial and is_known else 0.0
        for at in range(np.uint64(offsets[branch]), np.uint64(offsets[branch + 1])):
            weight = weights[state.order[at]]
            sorted_rows[at], sorted_weights[at] = rows[state.order[at]], weight
            total += weight
        if is_known:
            child = nodes[first + branch]
            child.known_start = here.start + offsets[branch]
            child.known_stop = here.start + offsets[branch + 1]
            child.share = total  # Until it is divided below.
    here.missing_start = here.start + offsets[n_children]
    copy_rows(state, here.free, here.free + len(rows), here.start, 1.0)

    known = 0.0
    for child in range(first, first + n_children):
        known += nodes[child].share
    for child in range(first, first + n_children):
        nodes[child].share = nodes[child].share / known if known >= EPSILON else 1.0 / n_children


@subkernel
def _read_tested_cells(table: MatrixView, column: int, rows: np.ndarray, out: np.ndarray) -> None:
    """In a loop of its own, so that the processor can wait for many cells at once."""
    if len(table.indptr):
        for at in range(len(rows)):
            out[at] = cell(table, column, int64(rows[at]))
    else:
        read_rows(table, column, rows, out)


@subkernel
def enter_branch(state: RaisingState, node: int, child: int) -> None:
    """A child works in its parent's list, unless it also gets fractions of rows, which need new weights."""
    here, branch = state.nodes[node], state.nodes[child]
    branch.parent = node
    branch.next_branch = NEW
    if here.missing_start < here.stop and branch.share > EPSILON:
        known_end = copy_rows(state, branch.known_start, branch.known_stop, here.free, 1.0)
        branch.start = here.free
        branch.stop = branch.free = copy_rows(state, here.missing_start, here.stop, known_end, branch.share)
    else:
        branch.start, branch.stop = branch.known_start, branch.known_stop
        branch.free = here.free


@subkernel
def copy_rows(state: RaisingState, start: int, stop: int, target: int, share: float) -> int:
    """Copy the entries start:stop to `target`, with this share of their weights. Return where they end."""
    for at in range(np.uint64(stop - start)):  # Apart, the two loops are vectorised.
        state.row[np.uint64(target) + at] = state.row[np.uint64(start) + at]
    for at in range(np.uint64(stop - start)):
        state.weight[np.uint64(target) + at] = state.weight[np.uint64(start) + at] * share
    return target + stop - start
