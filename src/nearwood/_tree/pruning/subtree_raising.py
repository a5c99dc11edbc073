"""Pessimistic pruning with subtree raising: a node may also be replaced by its heaviest child's subtree.

Estimating the errors of that takes a *trial*, in which all the node's rows go through the subtree. Most are
there already, and a complete row, one without a missing cell, stays where it is whatever else arrives. So a
trial sends only the rows of the other branches and the incomplete ones, whose shares may change, and adds
them to the counts of the complete rows.

J48 does this by recursion. Here a cursor moves through the tree, so that the kernel can return at any time:
for Ctrl-C, or for more memory.
"""

import numpy as np

from ..._data import Table
from ..._data.matrix_view import MatrixView, matrix_view
from ..._runtime import kernel, subkernel
from ..._runtime.simd.vector import int64
from ..impurity import entropy_of_shares
from ..nodes import LEAF, Nodes
from ..predicting.packed_tree import PackedTree, tested_columns
from ..settings import LabelledRows
from ..topology import parents, subset_of_nodes, sum_over_path, weight_per_case
from ..tree import Tree
from .pessimistic import EPSILON, MARGIN, confidence_terms, estimated_errors
from .raising_state import (
    CURSOR,
    NEW,
    NO_TRIAL,
    NODE_STATE,
    RaisingState,
    copy_rows,
    enter_branch,
    partition_rows,
)
from .scoring import ROUNDING

_DONE, _PAUSED, _NEEDS_MEMORY = range(3)
_ROWS_PER_CALL = 30_000_000  # A fraction of a second's work.
_GROWTH = 4  # The stack of rows starts this many times as long as the table, and grows by this factor.


def prune_and_raise(tree: Tree, training: LabelledRows, confidence: float) -> Nodes:
    if tree.node_count == 1:
        return tree.nodes
    cases_per_weight = 1 / weight_per_case(tree.nodes)
    state = _initial_state(tree, training, confidence, cases_per_weight)
    view = matrix_view(training.table)
    while (status := _advance(tree.packed, view, state)) != _DONE:
        if status == _NEEDS_MEMORY:
            state = state.replace(row=_lengthened(state.row), weight=_lengthened(state.weight))
    return _pruned_nodes(tree.nodes, state, cases_per_weight)


def _initial_state(
    tree: Tree, training: LabelledRows, confidence: float, cases_per_weight: float
) -> RaisingState:
    y, (n_classes,), weight = training.targets
    weight = np.ones(len(y)) if weight is None else weight / weight.max()
    rows = np.flatnonzero(weight)
    n_cases = cases_per_weight * tree.nodes.weight[0]
    nodes = np.zeros(tree.node_count, NODE_STATE)
    nodes["test"] = np.where(tree.n_children > 0, np.arange(tree.node_count), LEAF)
    root = nodes[0]
    root["next_branch"] = NEW
    root["stop"] = root["free"] = len(rows)
    is_incomplete = _is_incomplete(training.table, tested_columns(tree.packed))
    confidence, z = confidence_terms(confidence)
    return RaisingState(
        cursor=np.array([(0, NO_TRIAL, 0.0)], CURSOR),
        nodes=nodes,
        counts=np.zeros((tree.node_count + 1, 2 * n_classes)),
        kind=(2 * y[:, 0] + is_incomplete).astype(np.uint32),
        row=_lengthened(rows.astype(np.uint32)),
        weight=_lengthened(weight[rows] * (n_cases / weight.sum())),
        cells=np.empty(len(rows)),
        child=np.empty(len(rows), np.uint32),
        confidence=confidence,
        z=z,
    )


def _lengthened(array: np.ndarray) -> np.ndarray:
    longer = np.empty(_GROWTH * len(array), array.dtype)
    longer[: len(array)] = array
    return longer


def _is_incomplete(table: Table, tested_columns: np.ndarray) -> np.ndarray:
    """For each row, whether it misses a cell that may be tested."""
    is_incomplete = np.zeros(table.n_rows, bool)
    if table.is_sparse:
        csc = table.csc()
        is_incomplete[csc.indices[np.isnan(csc.data)]] = True
    elif table.matrix is None or np.isnan(table.matrix.min()):  # One pass settles it for most matrices.
        for column in tested_columns:
            is_incomplete |= np.isnan(table.columns[column])
    return is_incomplete


def _pruned_nodes(grown: Nodes, state: RaisingState, cases_per_weight: float) -> Nodes:
    """The nodes that the root still reaches, with the statistics of the rows that now arrive there."""
    test = state.nodes["test"]
    n_children = np.where(test == LEAF, 0, grown.n_children[test])
    parent = parents(grown._replace(first_child=grown.first_child[test], n_children=n_children))
    is_orphan = parent < 0
    is_orphan[0] = False
    kept = np.flatnonzero(sum_over_path(parent.clip(min=0), is_orphan) == 0)
    nodes = subset_of_nodes(grown, kept, test[kept])

    class_cases = state.counts[kept, 0::2] + state.counts[kept, 1::2]
    cases = class_cases.sum(axis=1)
    is_empty = cases < EPSILON
    cases[is_empty] = 0.0
    class_cases[is_empty] = class_cases[parents(nodes)[is_empty]]
    shares = class_cases / class_cases.sum(axis=1, keepdims=True)
    return nodes._replace(
        n_rows=np.where(is_empty, 0, state.nodes["n_rows"][kept]).astype(np.int64),
        weight=cases / cases_per_weight,
        impurity=np.where(is_empty, 0.0, entropy_of_shares(shares)),
        value=shares[:, None, :],
    )


@kernel
def _advance(tree: PackedTree, table: MatrixView, state: RaisingState) -> int:
    """Go on depth first from the cursor. A trial moves the same way, but changes no node's counts."""
    cursor = state.cursor[0]
    work = 0
    while work < _ROWS_PER_CALL:
        node = cursor.node
        here = state.nodes[node]
        in_trial = cursor.trial_of != NO_TRIAL
        n_rows = here.stop - here.start
        if here.free + n_rows > len(state.row):
            return _NEEDS_MEMORY

        if here.next_branch == NEW:  # The cursor has just come down to it.
            work += n_rows + state.counts.shape[1]
            here.next_branch = 0
            if not in_trial:
                here.errors_as_leaf = here.errors_as_subtree = _count_rows(state, node, in_trial)
            if in_trial and n_rows == 0 and here.incomplete_cases == 0.0:  # The trial changes nothing below.
                cursor.trial_errors += here.errors_as_subtree
            elif here.test != LEAF:
                partition_rows(tree, table, state, node, in_trial)
                continue
            elif in_trial:
                cursor.trial_errors += _count_rows(state, node, in_trial)
        elif here.next_branch < tree.n_children[here.test]:
            cursor.node = tree.first_child[here.test] + here.next_branch
            here.next_branch += 1
            enter_branch(state, node, cursor.node)
            continue
        elif not in_trial or node == cursor.trial_of:
            is_finished = _prune_node(tree, state, node)
            if not is_finished:
                continue

        if node == 0:
            return _DONE
        cursor.node = here.parent
    return _PAUSED


@subkernel
def _count_rows(state: RaisingState, node: int, in_trial: bool) -> float:
    """Add up the weight of a node's rows by kind, and estimate its errors as a leaf."""
    here = state.nodes[node]
    n_kinds = state.counts.shape[1]
    into = np.uint64(len(state.nodes) if in_trial else node)
    for kind in range(n_kinds):  # A trial starts from the complete rows that are here already.
        state.counts[into, kind] = state.counts[node, kind] if in_trial and kind % 2 == 0 else 0.0
    for at in range(np.uint64(here.start), np.uint64(here.stop)):
        state.counts[into, state.kind[state.row[at]]] += state.weight[at]

    complete = incomplete = majority = 0.0
    for label in range(n_kinds // 2):
        complete += state.counts[into, 2 * label]
        incomplete += state.counts[into, 2 * label + 1]
        of_class = state.counts[into, 2 * label] + state.counts[into, 2 * label + 1]
        majority = of_class if of_class > majority else majority
    if not in_trial:
        here.complete_cases = complete
        here.incomplete_cases = incomplete
        here.n_rows = here.stop - here.start
    cases = complete + incomplete
    return estimated_errors(cases, cases - majority, state.confidence, state.z)


@subkernel
def _prune_node(tree: PackedTree, state: RaisingState, node: int) -> bool:
    """With the children pruned, start the trial or act on its result. True if the node is finished."""
    cursor = state.cursor[0]
    here = state.nodes[node]
    first = tree.first_child[here.test]
    heaviest = int64(first)
    max_cases = errors_as_subtree = 0.0
    for child in range(first, first + tree.n_children[here.test]):
        branch = state.nodes[child]
        errors_as_subtree += branch.errors_as_subtree
        cases = branch.complete_cases + branch.incomplete_cases
        if max_cases - cases < EPSILON:  # The last of equals wins.
            heaviest, max_cases = child, cases
    heavy = state.nodes[heaviest]
    if heavy.test != LEAF and cursor.trial_of == NO_TRIAL:
        _start_trial(state, node, heaviest)
        return False

    errors_if_raised = here.errors_as_leaf if heavy.test == LEAF else cursor.trial_errors
    cursor.trial_of = NO_TRIAL
    margin = max(MARGIN, ROUNDING * (here.complete_cases + here.incomplete_cases))
    if here.errors_as_leaf - errors_as_subtree < margin and here.errors_as_leaf - errors_if_raised < margin:
        here.test = LEAF
    elif (
        errors_if_raised - errors_as_subtree < margin
    ):  # Raise the subtree, and prune it again on its new rows.
        here.test = heavy.test
        heavy.test = LEAF
        here.next_branch = NEW
        return False
    else:
        here.errors_as_subtree = errors_as_subtree
    return True


@subkernel
def _start_trial(state: RaisingState, node: int, heaviest: int) -> None:
    """Move the cursor to the heaviest child, and give it all the node's rows but its own complete ones."""
    here, heavy = state.nodes[node], state.nodes[heaviest]
    stop = copy_rows(state, here.start, heavy.known_start, here.free, 1.0)
    for at in range(heavy.known_start, heavy.known_stop):
        state.row[stop], state.weight[stop] = state.row[at], state.weight[at]
        stop += state.kind[state.row[at]] & 1  # A complete row is overwritten by the next.
    heavy.start = here.free
    heavy.stop = heavy.free = copy_rows(state, heavy.known_stop, here.stop, stop, 1.0)
    heavy.next_branch = NEW
    cursor = state.cursor[0]
    cursor.node = heaviest
    cursor.trial_of = node
    cursor.trial_errors = 0.0
