"""What the Shapley walk needs to know about a tree, whatever the rows."""

import functools
import math

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import int64
from ..predicting.leaf_values import add_scaled_leaf
from ..predicting.packed_tree import PackedTree, is_leaf
from ..topology import parents, sum_of_children
from ..tree import Tree

# A target is one predicted number, or one class's share. An array of targets has two columns: the position
# among a leaf's values, and the slot on the last axis of the Shapley values.
POSITION, SLOT = range(2)


class PreparedTree(Struct):
    """A node's level is its number of ancestors."""

    tested_columns: np.ndarray
    column_rank: np.ndarray  # The position of a tested column among those.
    # Of a node's ancestors that test its own column, take the nearest. This is the level of that ancestor's
    # child on the way to the node, or 0 if there is no such ancestor.
    earlier_level: np.ndarray
    is_retested: np.ndarray  # Whether the column of a node's parent is tested again in the node's subtree.
    depth: int
    points: np.ndarray  # The t of each Gauss point.
    point_weights: np.ndarray  # Its weight in the integral, over t (1 - t).
    tests: np.ndarray  # Those of the `PackedTree`, for each node's column and first child.
    n_children: np.ndarray
    share: np.ndarray  # A node's part of its parent's training weight.


class SubtreeMeans(Struct):
    """Room for what `read_leaves` and `compute_means` find."""

    mean: np.ndarray  # (nodes, targets): over the leaves below, by training weight
    varying: np.ndarray  # (nodes): bit k is set if those leaves differ in target k
    leaf_values: np.ndarray  # (positions): those of one leaf


def prepare(tree: Tree) -> PreparedTree:
    """A compact tree stays compact."""
    nodes = tree._outline()
    parent = parents(nodes)
    earlier_level = np.zeros(tree.node_count, np.int32)
    is_retested = np.zeros(tree.node_count, np.bool_)
    scratch = np.zeros((2, tree.node_count), np.int32)
    depth, max_columns = _find_repeats(
        parent, np.array(nodes.feature, np.int32), earlier_level, is_retested, scratch
    )
    points, point_weights = _gauss_rule(_points_needed(max_columns))
    is_tested = np.bincount(nodes.feature + 1)[1:] > 0

    # Where no training row arrived, the first child stands for all, as it does in prediction.
    siblings_weight = sum_of_children(parent, nodes.weight)[parent]
    share = (nodes.first_child[parent] == np.arange(tree.node_count)).astype(np.float64)
    np.divide(nodes.weight, siblings_weight, out=share, where=siblings_weight > 0)
    return PreparedTree(
        tested_columns=np.flatnonzero(is_tested),
        column_rank=np.cumsum(is_tested, dtype=np.int32) - np.int32(1),
        earlier_level=earlier_level,
        is_retested=is_retested,
        depth=depth,
        points=points,
        point_weights=point_weights,
        tests=tree.packed.tests,
        n_children=nodes.n_children,
        share=share,
    )


def _points_needed(n_columns: int) -> int:
    """For paths with up to this many distinct columns, whose integrands have a degree of one less.

    Gauss's rule with n points is exact up to degree 2n - 1. Paths of over 100 columns need fewer than that.
    Their integrand is a Bernstein polynomial of degree d with coefficients no larger than the range of the
    leaves, on which the rule errs by about exp(-2 n^2 / d). At n^2 = 25 d that is far below rounding.
    """
    return max(1, min(math.ceil(n_columns / 2), math.ceil(5 * math.sqrt(n_columns))))


@functools.cache
def _gauss_rule(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    roots, weights = np.polynomial.legendre.leggauss(n_points)  # These are for the range -1 to 1.
    t = (roots + 1) / 2
    return t, weights / 2 / (t * (1 - t))


@kernel
def _find_repeats(
    parent: np.ndarray,
    feature: np.ndarray,
    earlier_level: np.ndarray,
    is_retested: np.ndarray,
    scratch: np.ndarray,
) -> tuple[int, int]:
    """Fill in two fields of `PreparedTree`. Returns the depth, and the most distinct columns on a path."""
    level = scratch[0]
    n_columns = scratch[1]  # Those that the node and its ancestors test.
    n_columns[0] = depth = max_columns = 1
    for node in range(1, len(parent)):
        if feature[node] < 0:
            continue
        level[node] = level[parent[node]] + 1
        step = node
        while step > 0 and feature[parent[step]] != feature[node]:
            step = parent[step]
        earlier_level[node] = level[step]
        is_retested[step] = True
        n_columns[node] = n_columns[parent[node]] + (step == 0)
        depth = max(depth, level[node] + 1)
        max_columns = max(max_columns, n_columns[node])
    return depth, max_columns


@inline_subkernel
def first_child_of(tree: PreparedTree, node: int) -> int:
    return int64(tree.tests[node].link >> np.uint32(2))


@inline_subkernel
def read_leaves(packed: PackedTree, targets: np.ndarray, means: SubtreeMeans) -> None:
    """A leaf's means are its own values."""
    values = means.leaf_values
    for node in range(len(packed.tests)):
        if is_leaf(packed, node):
            for k in range(len(targets)):
                values[targets[k, POSITION]] = 0.0
            add_scaled_leaf(packed, np.uint64(node), 1.0, values, np.uint64(0))
            for k in range(len(targets)):
                means.mean[node, k] = values[targets[k, POSITION]]
            means.varying[node] = 0


@subkernel
def compute_means(tree: PreparedTree, n_targets: int, means: SubtreeMeans) -> None:
    """The inner nodes' means, from the leaves'.

    An inner node's own value is no mean of its leaves if it is a median, smoothed, or held to a monotonic
    constraint. A mean is summed as differences from the first child, so that equal leaves give it exactly.
    """
    for node in range(len(tree.tests) - 1, -1, -1):
        if tree.n_children[node] == 0:
            continue
        first = first_child_of(tree, node)
        stop = first + tree.n_children[node]
        varying = 0
        for child in range(first, stop):
            varying |= means.varying[child]
        for k in range(n_targets):
            shift = 0.0
            for child in range(first + 1, stop):
                difference = means.mean[child, k] - means.mean[first, k]
                shift += tree.share[child] * difference
                varying |= int(difference != 0) << k
            means.mean[node, k] = means.mean[first, k] + shift
        means.varying[node] = varying
