"""Pessimistic pruning with subtree raising: a node may also be replaced by its heaviest child's subtree.

Judging that takes a *trial*, in which all the node's rows go through that subtree. Most are there already,
and a complete row stays where it is whatever else arrives. So a trial sends only the rows of the other
branches and those with a missing cell, whose shares may change, and adds them to the complete rows' counts.
"""

from typing import Any

import numpy as np
from scipy.special import entr

from ..._data import Table
from ..._runtime import inline_subkernel, kernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64
from ..nodes import LEAF, Nodes
from ..predicting.packed_tree import Router, next_node
from ..topology import parents, sum_over_path
from ..tree import Tree
from .collapse import rebuild
from .holdout import Sample
from .pessimistic import EPSILON, MARGIN, ROUNDING, confidence_terms, estimated_errors, weight_per_case

_NEW, _NO_TRIAL = -1, -1
_DONE, _PAUSED, _NEEDS_ROOM = 0, 1, 2
_ROWS_PER_CALL = 30_000_000

# What the walk knows of a node. Ranges are positions in `Walk.row` and `Walk.weight`.
_VISIT = np.dtype(
    [
        ("test", np.intp),  # the node of the grown tree whose test and children it now has, or LEAF
        ("parent", np.intp),
        ("step", np.intp),  # _NEW, then the next branch to visit
        ("start", np.intp),  # Its rows are start:stop, by branch; those missing the tested cell come last.
        ("missing", np.intp),
        ("stop", np.intp),
        ("free", np.intp),  # where the lists of its descendants may begin
        ("known_start", np.intp),  # the rows of its parent's list that take this branch
        ("known_stop", np.intp),
        ("share", np.float64),  # of the parent's rows that miss the cell
        ("n_rows", np.intp),
        ("complete", np.float64),  # the weight of its rows without a missing cell
        ("incomplete", np.float64),
        ("as_leaf", np.float64),  # estimated errors
        ("as_subtree", np.float64),
    ],
    align=True,
)
_CURSOR = np.dtype([("node", np.intp), ("trial_of", np.intp), ("trial_errors", np.float64)], align=True)


class Cells(Struct):
    sparse: bool
    dense: np.ndarray  # (columns, rows)
    offsets: np.ndarray  # CSR
    columns: np.ndarray
    values: np.ndarray


class Walk(Struct):
    cursor: np.ndarray  # one _CURSOR
    visits: np.ndarray  # one _VISIT a node
    counts: np.ndarray  # (nodes + 1, kinds): weight by kind of row. The last is scratch.
    kind: np.ndarray  # for each row of the table: twice its class, plus 1 if it has a missing cell
    row: np.ndarray  # a stack of lists of rows
    weight: np.ndarray
    child: np.ndarray  # scratch, one entry a row of the table
    confidence: float
    z: float


def prune_and_raise(tree: Tree, training: Sample, confidence: float) -> Nodes:
    nodes = tree.nodes
    if tree.node_count == 1:
        return nodes
    y, (n_classes,), weight = training.targets
    weight = np.ones(len(y)) if weight is None else weight / weight.max()
    rows = np.flatnonzero(weight)
    scale = 1 / weight_per_case(nodes)
    router, cells, incomplete = _cells(tree, training.table)
    visits = np.zeros(tree.node_count, _VISIT)
    visits["test"] = np.where(nodes.n_children > 0, np.arange(tree.node_count), LEAF)
    visits["step"][0], visits["stop"][0], visits["free"][0] = _NEW, len(rows), len(rows)
    confidence, z = confidence_terms(confidence)
    walk = Walk(
        cursor=np.array([(0, _NO_TRIAL, 0.0)], _CURSOR),
        visits=visits,
        counts=np.zeros((tree.node_count + 1, 2 * n_classes)),
        kind=(2 * y[:, 0] + incomplete).astype(np.uint32),
        row=_with_room(rows.astype(np.uint32)),
        weight=_with_room(weight[rows] * (scale * nodes.weight[0] / weight.sum())),
        child=np.empty(len(rows), np.uint32),
        confidence=confidence,
        z=z,
    )
    while (status := _advance(router, cells, walk)) != _DONE:
        if status == _NEEDS_ROOM:
            walk = walk.replace(row=_with_room(walk.row), weight=_with_room(walk.weight))
    return _pruned_nodes(nodes, walk, scale)


def _with_room(array: np.ndarray) -> np.ndarray:
    larger = np.empty(4 * len(array), array.dtype)
    larger[: len(array)] = array
    return larger


def _cells(tree: Tree, table: Table) -> tuple[Router, Cells, np.ndarray]:
    """The table as the walk reads it, and which rows miss a cell that may be tested."""
    incomplete = np.zeros(table.n_rows, bool)
    if table.is_sparse:
        csr = table.csr()
        incomplete[np.searchsorted(csr.indptr, np.flatnonzero(np.isnan(csr.data)), side="right") - 1] = True
        offsets, columns, values = map(np.ascontiguousarray, (csr.indptr, csr.indices, csr.data))
        cells = Cells(sparse=True, dense=0, offsets=offsets, columns=columns, values=values)
        return tree.predictor.router, cells, incomplete
    used, router = tree.predictor.narrow
    every_column = table.columns
    dense = Table([every_column[index] for index in used]).dense(order="F").T
    for column in dense:
        incomplete |= np.isnan(column)
    return router, Cells(sparse=False, dense=dense, offsets=0, columns=0, values=0), incomplete


def _pruned_nodes(grown: Nodes, walk: Walk, scale: float) -> Nodes:
    test = walk.visits["test"]
    n_children = np.where(test == LEAF, 0, grown.n_children[test])
    parent = parents(grown._replace(first_child=grown.first_child[test], n_children=n_children))
    orphan = (parent < 0) & (np.arange(len(parent)) > 0)
    kept = np.flatnonzero(sum_over_path(parent.clip(min=0), orphan) == 0)
    nodes = rebuild(grown, kept, test[kept])
    counts = walk.counts[kept, 0::2] + walk.counts[kept, 1::2]
    weight = counts.sum(axis=1)
    empty = weight < EPSILON
    weight[empty] = 0.0
    counts[empty] = counts[parents(nodes)[empty]]
    shares = counts / counts.sum(axis=1, keepdims=True)
    return nodes._replace(
        n_rows=np.where(empty, 0, walk.visits["n_rows"][kept]).astype(np.int64),
        weight=weight / scale,
        impurity=np.where(empty, 0.0, entr(shares).sum(axis=1) / np.log(2)),
        value=shares[:, None, :],
    )


@kernel
def _advance(router: Router, cells: Cells, walk: Walk) -> int:
    """Walk the tree depth first from the cursor. Trials use the same walk, but record nothing."""
    cursor, work = walk.cursor[0], 0
    while work < _ROWS_PER_CALL:
        node = cursor.node
        visit, in_trial = walk.visits[node], cursor.trial_of != _NO_TRIAL
        size = visit.stop - visit.start
        if visit.free + size > len(walk.row):
            return _NEEDS_ROOM
        if visit.step == _NEW:
            work += size + walk.counts.shape[1]
            visit.step = 0
            if not in_trial:
                visit.as_leaf = visit.as_subtree = _count(walk, node, in_trial)
            if in_trial and size == 0 and visit.incomplete == 0.0:
                cursor.trial_errors += visit.as_subtree
            elif visit.test != LEAF:
                _sort_by_branch(router, cells, walk, node, in_trial)
                continue
            elif in_trial:
                cursor.trial_errors += _count(walk, node, in_trial)
        elif visit.step < router.n_children[visit.test]:
            cursor.node = router.first_child[visit.test] + visit.step
            visit.step += 1
            _enter_branch(walk, node, cursor.node)
            continue
        elif (not in_trial or node == cursor.trial_of) and not _decide(router, walk, node):
            continue
        if node == 0:
            return _DONE
        cursor.node = visit.parent
    return _PAUSED


@subkernel
def _count(walk: Walk, node: int, in_trial: bool) -> float:
    """Weigh a node's rows by kind, and estimate its errors as a leaf."""
    visit, n_kinds = walk.visits[node], walk.counts.shape[1]
    into = np.uint64(len(walk.visits) if in_trial else node)
    for kind in range(n_kinds):
        walk.counts[into, kind] = walk.counts[node, kind] if in_trial and kind % 2 == 0 else 0.0
    for at in range(np.uint64(visit.start), np.uint64(visit.stop)):
        walk.counts[into, walk.kind[walk.row[at]]] += walk.weight[at]
    complete = incomplete = largest = 0.0
    for label in range(n_kinds // 2):
        whole, partial = walk.counts[into, 2 * label], walk.counts[into, 2 * label + 1]
        complete += whole
        incomplete += partial
        largest = whole + partial if whole + partial > largest else largest
    if not in_trial:
        visit.complete, visit.incomplete, visit.n_rows = complete, incomplete, visit.stop - visit.start
    return estimated_errors(complete + incomplete, complete + incomplete - largest, walk.confidence, walk.z)


@inline_subkernel
def _cell(cells: Cells, row: Any, column: Any) -> Any:
    if cells.sparse:
        low, high = np.int64(cells.offsets[row]), np.int64(cells.offsets[row + 1])
        while low < high:
            middle = (low + high) // 2
            if cells.columns[middle] == column:
                return cells.values[middle]
            low, high = (middle + 1, high) if cells.columns[middle] < column else (low, middle)
        return 0.0
    else:
        return cells.dense[column, row]


@subkernel
def _sort_by_branch(router: Router, cells: Cells, walk: Walk, node: int, in_trial: bool) -> None:
    """Sort a node's rows, and give each child its range and its share of the missing rows."""
    visits, visit = walk.visits, walk.visits[node]
    first, count = router.first_child[visit.test], router.n_children[visit.test]
    for child in range(first, first + count):
        visits[child].known_stop, visits[child].share = 0, visits[child].complete if in_trial else 0.0
    if count == 2:
        _sort_in_two(router, cells, walk, node)
    else:
        _counting_sort(router, cells, walk, node)
    known = 0.0
    for child in range(first, first + count):
        known += visits[child].share
    for child in range(first, first + count):
        visits[child].share = visits[child].share / known if known >= EPSILON else 1.0 / count


@inline_subkernel
def _sort_in_two(router: Router, cells: Cells, walk: Walk, node: int) -> None:
    """Each row is written to both sides and kept by one. Missing rows wait at the far end of the room."""
    visit, test = walk.visits[node], np.uint32(walk.visits[node].test)
    first, column = router.first_child[test], router.tests[test].column
    left, right, end = walk.visits[first], walk.visits[first + 1], visit.free + visit.stop - visit.start
    low, high, missing = np.uint64(visit.start), np.uint64(visit.free), end
    left_weight, right_weight = left.share, right.share
    for at in range(np.uint64(visit.start), np.uint64(visit.stop)):
        row, weight = walk.row[at], walk.weight[at]
        taken = next_node(router, test, _cell(cells, row, column))
        if taken == test:
            missing -= 1
            walk.row[missing], walk.weight[missing] = row, weight
            continue
        side = np.uint64(taken - first)
        walk.row[low], walk.weight[low], walk.row[high], walk.weight[high] = row, weight, row, weight
        low, high = low + np.uint64(1) - side, high + side
        left_weight += weight - weight * np.int64(side)
        right_weight += weight * np.int64(side)
    left.share, left.known_start, left.known_stop = left_weight, visit.start, low
    right.share, right.known_start = right_weight, low
    visit.missing = right.known_stop = _copy(walk, visit.free, int64(high), int64(low), 1.0)
    for at in range(end - missing):
        walk.row[visit.missing + at] = walk.row[end - 1 - at]
        walk.weight[visit.missing + at] = walk.weight[end - 1 - at]


@inline_subkernel
def _counting_sort(router: Router, cells: Cells, walk: Walk, node: int) -> None:
    visits, visit = walk.visits, walk.visits[node]
    test, start, free = np.uint32(visit.test), np.uint64(visit.start), np.uint64(visit.free)
    size, column = np.uint64(visit.stop - visit.start), router.tests[test].column
    for at in range(size):
        row, weight = walk.row[start + at], walk.weight[start + at]
        taken = walk.child[at] = next_node(router, test, _cell(cells, row, column))
        walk.row[free + at], walk.weight[free + at] = row, weight
        if taken != test:
            visits[taken].known_stop += 1
            visits[taken].share += weight
    position = visit.start
    for child in range(router.first_child[test], router.first_child[test] + router.n_children[test]):
        branch = visits[child]
        branch.known_start, branch.known_stop, position = position, position, position + branch.known_stop
    visit.missing = position
    for at in range(size):
        if walk.child[at] == test:
            place = np.uint64(position)
            position += 1
        else:
            place = np.uint64(visits[walk.child[at]].known_stop)
            visits[walk.child[at]].known_stop += 1
        walk.row[place], walk.weight[place] = walk.row[free + at], walk.weight[free + at]


@subkernel
def _enter_branch(walk: Walk, node: int, child: int) -> None:
    """A child works in its parent's list, unless it also gets parts of rows, with weights of their own."""
    visit, branch = walk.visits[node], walk.visits[child]
    branch.parent, branch.step = node, _NEW
    branch.start, branch.stop, branch.free = branch.known_start, branch.known_stop, visit.free
    if visit.missing < visit.stop and branch.share > EPSILON:
        known_end = _copy(walk, branch.known_start, branch.known_stop, visit.free, 1.0)
        branch.start = visit.free
        branch.stop = branch.free = _copy(walk, visit.missing, visit.stop, known_end, branch.share)


@subkernel
def _copy(walk: Walk, start: int, stop: int, target: int, share: float) -> int:
    for at in range(np.uint64(stop - start)):
        walk.row[np.uint64(target) + at] = walk.row[np.uint64(start) + at]
        walk.weight[np.uint64(target) + at] = walk.weight[np.uint64(start) + at] * share
    return target + stop - start


@subkernel
def _decide(router: Router, walk: Walk, node: int) -> bool:
    """With the children pruned, start the trial or act on its result. True if the node is finished."""
    cursor, visit = walk.cursor[0], walk.visits[node]
    first, count = router.first_child[visit.test], router.n_children[visit.test]
    heaviest, most, as_subtree = np.int64(first), 0.0, 0.0
    for child in range(first, first + count):
        branch = walk.visits[child]
        as_subtree += branch.as_subtree
        if most - (branch.complete + branch.incomplete) < EPSILON:  # The last of equals wins.
            heaviest, most = child, branch.complete + branch.incomplete  # type: ignore[assignment]
    heavy = walk.visits[heaviest]
    if heavy.test != LEAF and cursor.trial_of == _NO_TRIAL:
        stop = _copy(walk, visit.start, heavy.known_start, visit.free, 1.0)
        for at in range(heavy.known_start, heavy.known_stop):
            walk.row[stop], walk.weight[stop] = walk.row[at], walk.weight[at]
            stop += walk.kind[walk.row[at]] & 1
        heavy.stop = heavy.free = _copy(walk, heavy.known_stop, visit.stop, stop, 1.0)
        heavy.start, heavy.step = visit.free, _NEW
        cursor.node, cursor.trial_of, cursor.trial_errors = heaviest, node, 0.0
        return False
    raised = visit.as_leaf if heavy.test == LEAF else cursor.trial_errors
    cursor.trial_of = _NO_TRIAL
    margin = max(MARGIN, ROUNDING * (visit.complete + visit.incomplete))
    if visit.as_leaf - as_subtree < margin and visit.as_leaf - raised < margin:
        visit.test = LEAF
    elif raised - as_subtree < margin:
        visit.test, heavy.test, visit.step = heavy.test, LEAF, _NEW
        return False
    else:
        visit.as_subtree = as_subtree
    return True
