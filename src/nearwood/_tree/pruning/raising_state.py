"""The state of subtree raising, and how it hands a node's rows down to the children.

The lists of rows lie on one stack. Unlike the grower's, they have no sorted columns to keep in order.
"""

import numpy as np

from ..._data.matrix_view import MatrixView, cell, read_rows
from ..._runtime import inline_subkernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64
from ..predicting.packed_tree import PackedTree, next_node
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
    counts: np.ndarray  # Scratch space: the weight of each kind of row in one node.
    count_kind: np.ndarray  # A stack of each node's counts without the zeros, with its subtree's above them.
    count_weight: np.ndarray
    kind: np.ndarray  # For each row of the table: twice its class, plus 1 if it is incomplete.
    row: np.ndarray  # The stack of lists of rows.
    weight: np.ndarray  # Of each entry of `row`, in cases.
    cells: np.ndarray  # Scratch space: the tested cell of each row of a node,
    child: np.ndarray  # and the child that it goes to.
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
    column = int64(tree.tests[here.test].column)
    _read_tested_cells(table, column, state.row[here.start : here.stop], state.cells)
    for child in range(first, first + n_children):  # For now, `share` adds up the weight that it gets.
        nodes[child].share = nodes[child].complete_cases if in_trial else 0.0
    if n_children == 2:
        _partition_binary(tree, state, node)
    else:
        _partition_multiway(tree, state, node)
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


@inline_subkernel
def _partition_binary(tree: PackedTree, state: RaisingState, node: int) -> None:
    """A stable partition in one pass. Each row is written to both sides, and only one side moves on.

    Left rows close up in place. Right rows wait at the start of the free space, and missing ones at its end.
    """
    here = state.nodes[node]
    test = np.uint32(here.test)
    first = tree.first_child[test]
    left, right = state.nodes[first], state.nodes[first + 1]
    left_weight, right_weight = left.share, right.share
    start = next_left = np.uint64(here.start)
    next_right = np.uint64(here.free)
    free_end = here.free + here.stop - here.start
    last_missing = free_end
    for at in range(start, np.uint64(here.stop)):
        row, weight = state.row[at], state.weight[at]
        child = next_node(tree, test, state.cells[at - start])
        if child == test:  # The cell is missing.
            last_missing -= 1
            state.row[last_missing], state.weight[last_missing] = row, weight
            continue
        goes_right = np.uint64(child - first)
        state.row[next_left], state.weight[next_left] = row, weight
        state.row[next_right], state.weight[next_right] = row, weight
        next_left += np.uint64(1) - goes_right
        next_right += goes_right
        left_weight += weight - weight * np.int64(goes_right)
        right_weight += weight * np.int64(goes_right)
    left.share, right.share = left_weight, right_weight
    left.known_start = here.start
    left.known_stop = right.known_start = next_left
    right.known_stop = here.missing_start = copy_rows(
        state, here.free, int64(next_right), int64(next_left), 1.0
    )
    for at in range(free_end - last_missing):
        state.row[here.missing_start + at] = state.row[free_end - 1 - at]
        state.weight[here.missing_start + at] = state.weight[free_end - 1 - at]


@inline_subkernel
def _partition_multiway(tree: PackedTree, state: RaisingState, node: int) -> None:
    """A counting sort, by way of a copy of the rows in the free space."""
    nodes = state.nodes
    here = nodes[node]
    test = np.uint32(here.test)
    first, n_children = tree.first_child[test], tree.n_children[test]
    start, free = np.uint64(here.start), np.uint64(here.free)
    n_rows = np.uint64(here.stop - here.start)

    for child in range(first, first + n_children):  # For now, `known_stop` counts the rows.
        nodes[child].known_stop = 0
    for at in range(n_rows):
        row, weight = state.row[start + at], state.weight[start + at]
        state.row[free + at], state.weight[free + at] = row, weight
        taken = next_node(tree, test, state.cells[at])
        state.child[at] = taken
        if taken != test:
            nodes[taken].known_stop += 1
            nodes[taken].share += weight

    position = here.start
    for child in range(first, first + n_children):
        n_known = nodes[child].known_stop
        nodes[child].known_start = nodes[child].known_stop = position
        position += n_known
    here.missing_start = position

    for at in range(n_rows):
        if state.child[at] == test:
            place = np.uint64(position)
            position += 1
        else:
            place = np.uint64(nodes[state.child[at]].known_stop)
            nodes[state.child[at]].known_stop += 1
        state.row[place], state.weight[place] = state.row[free + at], state.weight[free + at]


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
    for at in range(np.uint64(stop - start)):
        state.row[np.uint64(target) + at] = state.row[np.uint64(start) + at]
        state.weight[np.uint64(target) + at] = state.weight[np.uint64(start) + at] * share
    return target + stop - start
