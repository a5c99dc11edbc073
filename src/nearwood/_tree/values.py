"""What any node predicts, whether `Nodes.value` is dense or holds only the leaves' shares.

In the second case, an inner node's weight of a class is the sum over the leaves below it. Whole weights add
up exactly, so the shares are then those that the grower saw, to the bit.
"""

from collections.abc import Callable

import numpy as np

from .._runtime import chunk_ranges, inline_subkernel, kernel, subkernel
from .._runtime.jit.struct import Struct
from .class_impurity import entropy, gini_impurity
from .nodes import Nodes
from .sparse_shares import SparseShares, concatenate, from_dense

BLOCK_VALUES = 1 << 18  # Shares that are made dense at a time: 2 MB.
Reduction = Callable[[np.ndarray], np.ndarray]  # From (n, outputs, classes) to (n, ...).


def first_best(shares: np.ndarray, margin: float) -> np.ndarray:
    """The position of the largest share on the last axis; a later one must lead by more than `margin`."""
    best = shares.argmax(axis=-1)
    if not margin:
        return best
    is_close = np.count_nonzero(shares >= shares.max(axis=-1, keepdims=True) - margin, axis=-1) > 1
    if is_close.any():  # Go through the classes in order, as J48 does.
        close = shares[is_close]
        best_share = np.zeros(len(close))
        best_position = np.zeros(len(close), np.intp)
        for position, share in enumerate(close.T):
            leads = share - best_share > margin
            best_share[leads] = share[leads]
            best_position[leads] = position
        best[is_close] = best_position
    return best


def dense_values(nodes: Nodes, which: np.ndarray | None = None) -> np.ndarray:
    """(nodes, outputs, classes): the values of the nodes at these positions, or of all."""
    if not isinstance(nodes.value, SparseShares):
        return nodes.value if which is None else nodes.value[which]
    return _shares_of(_class_weights(nodes), np.arange(len(nodes.feature)) if which is None else which)


def reduce_values(nodes: Nodes, reduce: Reduction) -> np.ndarray:
    """`reduce(dense_values(nodes))`, without making all of them dense at once."""
    if not isinstance(nodes.value, SparseShares):
        return reduce(nodes.value)
    weights = _class_weights(nodes)
    blocks = _blocks(len(nodes.feature), nodes.value)
    return np.concatenate([reduce(_shares_of(weights, np.arange(*block))) for block in blocks])


def reduce_leaf_values(value: np.ndarray | SparseShares, reduce: Reduction) -> np.ndarray:
    """As `reduce_values`, but quicker, and right only at the leaves."""
    if not isinstance(value, SparseShares):
        return reduce(value)
    by_row = [reduce(value.dense_rows(*block)) for block in _blocks(value.n_table_rows, value)]
    return np.concatenate(by_row).take(value.row, axis=0)


def copy_shares(nodes: Nodes, sources: np.ndarray, targets: np.ndarray) -> SparseShares:
    """The tree's sparse shares, where each of `targets` has a row with the shares of its one of `sources`."""
    shares, weights = nodes.value, _class_weights(nodes)
    distinct, which = np.unique(sources, return_inverse=True)
    parts = [shares]
    for start, stop in _blocks(len(distinct), shares):
        parts.append(
            from_dense(_shares_of(weights, distinct[start:stop]), np.arange(stop - start), stop - start)
        )
    joined = concatenate(parts)
    row, new_row = np.split(joined.row, [len(shares.row)])
    row[targets] = new_row[which]
    return joined._replace(row=row)


def class_impurities(nodes: Nodes, is_entropy: bool) -> np.ndarray:
    """Each node's Gini impurity or entropy, from sparse shares."""
    weights = _class_weights(nodes)
    impurity = np.zeros(len(nodes.feature))
    scratch = np.empty(weights.n_outputs * weights.max_classes)
    for start, stop in _blocks(len(impurity), nodes.value):
        _compute_impurities(weights, start, stop, is_entropy, scratch, impurity)
    return impurity


def _blocks(n_items: int, shares: SparseShares) -> list[tuple[int, int]]:
    return chunk_ranges(n_items, BLOCK_VALUES // (shares.n_outputs * shares.max_classes))


class _ClassWeights(Struct):
    """The weight of each class in each leaf, listed from left to right: a subtree's entries are adjacent."""

    start: np.ndarray  # By node: where its entries begin,
    count: np.ndarray  # and how many there are.
    entry_position: np.ndarray
    entry_weight: np.ndarray
    # As in `Nodes`.
    first_child: np.ndarray
    n_children: np.ndarray
    weight: np.ndarray
    # As in `SparseShares`.
    row: np.ndarray
    offsets: np.ndarray
    position: np.ndarray
    share: np.ndarray
    n_outputs: int
    max_classes: int


def _class_weights(nodes: Nodes) -> _ClassWeights:
    shares = nodes.value._replace(row=nodes.value.row.astype(np.int32, copy=False))
    count = np.diff(shares.offsets).take(shares.row) * (nodes.n_children == 0)
    n_entries = count.sum()
    weights = _ClassWeights(
        start=np.zeros(len(count), np.int64),
        count=count,
        entry_position=np.empty(n_entries, np.int32),
        entry_weight=np.empty(n_entries),
        first_child=nodes.first_child.astype(np.int32, copy=False),
        n_children=nodes.n_children.astype(np.int32, copy=False),
        weight=nodes.weight,
        **shares._asdict(),
    )
    _list_entries(weights)
    return weights


@kernel
def _list_entries(tree: _ClassWeights) -> None:
    for node in range(len(tree.count) - 1, -1, -1):
        for branch in range(tree.n_children[node]):
            tree.count[node] += tree.count[tree.first_child[node] + branch]
    for node in range(len(tree.count)):
        at = tree.start[node]
        for branch in range(tree.n_children[node]):
            child = tree.first_child[node] + branch
            tree.start[child] = at
            at += tree.count[child]
        if tree.n_children[node] == 0:
            for entry in range(tree.offsets[tree.row[node]], tree.offsets[tree.row[node] + 1]):
                tree.entry_position[at] = tree.position[entry]
                tree.entry_weight[at] = _weight_from_share(tree.share[entry], tree.weight[node])
                at += 1


@inline_subkernel
def _weight_from_share(share: float, total: float) -> float:
    """A whole number if one gives this very share: 1 / 49 * 49 falls short of 1."""
    whole = np.rint(share * total)
    return whole if whole > 0 and whole / total == share else share * total


@subkernel
def _sum_entries(tree: _ClassWeights, node: int, class_weights: np.ndarray) -> None:
    for position in range(len(class_weights)):
        class_weights[position] = 0.0
    for entry in range(tree.start[node], tree.start[node] + tree.count[node]):
        class_weights[np.uint32(tree.entry_position[np.uint64(entry)])] += tree.entry_weight[np.uint64(entry)]


@inline_subkernel
def _total(class_weights: np.ndarray) -> float:
    total = 0.0
    for k in range(len(class_weights)):
        if class_weights[k] > 0:  # Most are zero, and the branch is quicker than waiting for each sum.
            total += class_weights[k]
    return total


def _shares_of(weights: _ClassWeights, which: np.ndarray) -> np.ndarray:
    shares = np.zeros((len(which), weights.n_outputs * weights.max_classes))
    _compute_shares(weights, np.array(which, np.intp), shares)
    return shares.reshape(len(which), weights.n_outputs, weights.max_classes)


@kernel
def _compute_shares(tree: _ClassWeights, which: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(which)):
        node = which[i]
        if tree.n_children[node] == 0:
            for entry in range(tree.offsets[tree.row[node]], tree.offsets[tree.row[node] + 1]):
                out[i, tree.position[entry]] = tree.share[entry]
            continue
        _sum_entries(tree, node, out[i])
        for output in range(tree.n_outputs):
            shares = out[i, output * tree.max_classes : (output + 1) * tree.max_classes]
            total = _total(shares)
            for k in range(len(shares) if total > 0 else 0):
                shares[k] /= total


@kernel
def _compute_impurities(
    tree: _ClassWeights, start: int, stop: int, is_entropy: bool, scratch: np.ndarray, out: np.ndarray
) -> None:
    for node in range(start, stop):
        if tree.count[node] <= tree.n_outputs:  # One class for each output: the node is pure.
            continue
        _sum_entries(tree, node, scratch)
        for output in range(tree.n_outputs):
            weights = scratch[output * tree.max_classes : (output + 1) * tree.max_classes]
            total = _total(weights)
            impurity = entropy(weights, total) if is_entropy else gini_impurity(weights, total)
            out[node] += max(0.0, impurity) / tree.n_outputs
