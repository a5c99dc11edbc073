"""Pessimistic pruning with subtree raising: a node may also be replaced by its heaviest child's subtree.

Estimating the errors of that takes a *trial*, in which all the node's rows go through the subtree. Most are
there already, and a complete row, one without a missing cell, stays where it is whatever else arrives. So a
trial sends only the rows of the other branches and the incomplete ones, whose shares may change, and adds
them to the counts of the complete rows.

J48 does this by recursion. Here a cursor moves through the tree, so that the kernel can return at any time:
for Ctrl-C, or for more memory.
"""

from typing import Any

import numpy as np

from ..._data import Table
from ..._data.matrix_view import MatrixView, matrix_view
from ..._runtime import chunk_ranges, inline_subkernel, kernel, subkernel
from ..._runtime.simd.vector import int64, iota, load, store, where
from ..impurity import entropy_of_shares
from ..nodes import LEAF, Nodes
from ..predicting.packed_tree import PackedTree, tested_columns
from ..settings import LabelledRows
from ..sparse_shares import MAX_DENSE_CLASSES, concatenate, of_leaves
from ..topology import parents, ranges, subset_of_nodes, sum_over_path, weight_per_case
from ..tree import Tree
from ..values import BLOCK_VALUES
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

_DONE, _PAUSED, _NEEDS_MORE_ROWS, _NEEDS_MORE_COUNTS = range(4)
_ROWS_PER_CALL = 30_000_000  # A fraction of a second's work.
_COUNT_LANES = 16  # Up to this many kinds of row are counted in one vector.
_GROWTH = 4  # The stack of rows starts this many times as long as the table, and grows by this factor.


def prune_and_raise(tree: Tree, training: LabelledRows, confidence: float) -> Nodes:
    if tree.node_count == 1:
        return tree.nodes
    cases_per_weight = 1 / weight_per_case(tree.nodes)
    state = _initial_state(tree, training, confidence, cases_per_weight)
    view = matrix_view(training.table)
    while (status := _advance(tree.packed, view, state)) != _DONE:
        if status == _NEEDS_MORE_ROWS:
            state = state.replace(row=_lengthened(state.row), weight=_lengthened(state.weight))
        elif status == _NEEDS_MORE_COUNTS:
            state = state.replace(
                count_kind=_lengthened(state.count_kind), count_weight=_lengthened(state.count_weight)
            )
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
        cursor=np.array([(0, NO_TRIAL, 0.0, 0)], CURSOR),
        nodes=nodes,
        n_kinds=2 * n_classes,
        counts=np.zeros(max(2 * n_classes, _COUNT_LANES)),
        count_kind=np.empty(tree.node_count, np.uint32),
        count_weight=np.empty(tree.node_count),
        kind=(2 * y[:, 0] + is_incomplete).astype(np.uint32),
        row=_lengthened(rows.astype(np.uint32)),
        weight=_lengthened(weight[rows] * (n_cases / weight.sum())),
        cells=np.empty(len(rows)),
        branch=np.empty(len(rows), np.uint32),
        order=np.empty(len(rows), np.uint32),
        offsets=np.empty(tree.n_children.max() + 2, np.int64),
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

    counted = state.nodes[kept]
    is_empty = counted["complete_cases"] + counted["incomplete_cases"] < EPSILON
    predicts_as = np.where(is_empty, kept[parents(nodes)], kept)
    n_classes = state.n_kinds // 2
    is_sparse = n_classes > MAX_DENSE_CLASSES
    cases, impurity = np.empty((2, len(kept)))
    values: list[Any] = []
    for start, stop in chunk_ranges(len(kept), BLOCK_VALUES // n_classes):
        class_cases = _class_cases(state, predicts_as[start:stop])
        cases[start:stop] = class_cases.sum(axis=1)
        shares = class_cases / cases[start:stop, None]
        impurity[start:stop] = entropy_of_shares(shares)
        values.append(
            of_leaves(shares[:, None], nodes.n_children[start:stop]) if is_sparse else shares[:, None]
        )
    return nodes._replace(
        n_rows=np.where(is_empty, 0, counted["n_rows"]).astype(np.int64),
        weight=np.where(is_empty, 0.0, cases) / cases_per_weight,
        impurity=np.where(is_empty, 0.0, impurity),
        value=concatenate(values) if is_sparse else np.concatenate(values),
    )


def _class_cases(state: RaisingState, nodes: np.ndarray) -> np.ndarray:
    """(nodes, classes): the counts of these nodes."""
    starts = state.nodes["counts_start"][nodes]
    lengths = state.nodes["counts_stop"][nodes] - starts
    entries = ranges(starts, lengths)
    counts = np.zeros((len(nodes), state.n_kinds))
    counts[np.arange(len(nodes)).repeat(lengths), state.count_kind[entries]] = state.count_weight[entries]
    return counts[:, 0::2] + counts[:, 1::2]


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
            return _NEEDS_MORE_ROWS
        if cursor.counts_end + state.n_kinds > len(state.count_kind):
            return _NEEDS_MORE_COUNTS

        if here.next_branch == NEW:  # The cursor has just come down to it.
            work += n_rows + state.n_kinds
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
    counts = state.counts
    for kind in range(state.n_kinds):
        counts[kind] = 0.0
    if in_trial:  # It starts from the complete rows that are here already.
        for at in range(here.counts_start, here.counts_stop):
            if state.count_kind[at] % 2 == 0:
                counts[state.count_kind[at]] = state.count_weight[at]
    _add_to_counts(state, np.uint64(here.start), np.uint64(here.stop))

    complete = incomplete = majority = 0.0
    for label in range(state.n_kinds // 2):
        complete += counts[2 * label]
        incomplete += counts[2 * label + 1]
        of_class = counts[2 * label] + counts[2 * label + 1]
        majority = of_class if of_class > majority else majority
    if not in_trial:
        here.complete_cases = complete
        here.incomplete_cases = incomplete
        here.n_rows = here.stop - here.start
        _push_counts(state, node)
    cases = complete + incomplete
    return estimated_errors(cases, cases - majority, state.confidence, state.z)


@inline_subkernel
def _add_to_counts(state: RaisingState, start: Any, stop: Any) -> None:
    if state.n_kinds > _COUNT_LANES:
        for at in range(start, stop):
            state.counts[state.kind[state.row[at]]] += state.weight[at]
        return
    # The same sums. In memory, each would wait for the last of its kind to be stored.
    counts = load(state.counts, 0, _COUNT_LANES)
    for at in range(start, stop):
        kind = np.int32(state.kind[state.row[at]])
        counts += where(iota(_COUNT_LANES) == kind, state.weight[at], 0.0)
    store(state.counts, 0, counts)


@inline_subkernel
def _push_counts(state: RaisingState, node: int) -> None:
    cursor, here = state.cursor[0], state.nodes[node]
    end = here.counts_start = cursor.counts_end
    for kind in range(state.n_kinds):
        state.count_kind[end] = kind
        state.count_weight[end] = state.counts[kind]
        end += state.counts[kind] > 0  # A zero is overwritten by the next.
    here.counts_stop = cursor.counts_end = end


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
        cursor.counts_end = here.counts_stop
    elif (
        errors_if_raised - errors_as_subtree < margin
    ):  # Raise the subtree, and prune it again on its new rows.
        here.test = heavy.test
        heavy.test = LEAF
        here.next_branch = NEW
        cursor.counts_end = here.counts_start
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
