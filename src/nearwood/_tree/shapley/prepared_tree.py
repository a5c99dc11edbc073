"""What the Shapley walk needs to know about a tree, whatever the rows."""

import functools
import math

import numpy as np

from ..._runtime import kernel, subkernel
from ..._runtime.jit.struct import Struct
from ..topology import parents
from ..tree import Tree

# A target is one predicted number, or one class's share. An array of targets has two columns: the position
# in `PreparedTree.value`, and the slot on the last axis of the Shapley values.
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
    # The rest are as in `Tree`, but `value` has one axis for all outputs and classes.
    feature: np.ndarray
    first_child: np.ndarray
    n_children: np.ndarray
    weight: np.ndarray
    value: np.ndarray


class SubtreeMeans(Struct):
    """Room for what `compute_means` finds."""

    share: np.ndarray  # (nodes): the node's part of its parent's training weight
    mean: np.ndarray  # (nodes, targets): over the leaves below, by training weight
    varying: np.ndarray  # (nodes): bit k is set if those leaves differ in target k


def prepare(tree: Tree) -> PreparedTree:
    nodes = tree.nodes
    earlier_level = np.zeros(tree.node_count, np.int32)
    is_retested = np.zeros(tree.node_count, np.bool_)
    scratch = np.zeros((2, tree.node_count), np.int32)
    depth, max_columns = _find_repeats(
        parents(nodes), np.array(nodes.feature, np.int32), earlier_level, is_retested, scratch
    )
    points, point_weights = _gauss_rule(_points_needed(max_columns))
    is_tested = np.bincount(nodes.feature + 1)[1:] > 0
    return PreparedTree(
        tested_columns=np.flatnonzero(is_tested),
        column_rank=np.cumsum(is_tested, dtype=np.int32) - np.int32(1),
        earlier_level=earlier_level,
        is_retested=is_retested,
        depth=depth,
        points=points,
        point_weights=point_weights,
        feature=nodes.feature,
        first_child=nodes.first_child,
        n_children=nodes.n_children,
        weight=nodes.weight,
        value=tree.value.reshape(tree.node_count, -1),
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


@subkernel
def compute_means(tree: PreparedTree, targets: np.ndarray, means: SubtreeMeans) -> None:
    """Only the leaves' values count.

    An inner node's own value is no mean of its leaves if it is a median, smoothed, or held to a monotonic
    constraint. A mean is summed as differences from the first child, so that equal leaves give it exactly.
    """
    for node in range(len(tree.feature) - 1, -1, -1):
        first = tree.first_child[node]
        stop = first + tree.n_children[node]
        if first == stop:
            for k in range(len(targets)):
                means.mean[node, k] = tree.value[node, targets[k, POSITION]]
            means.varying[node] = 0
            continue
        total = 0.0
        varying = 0
        for child in range(first, stop):
            total += tree.weight[child]
            varying |= means.varying[child]
        for child in range(first, stop):
            means.share[child] = tree.weight[child] / total if total > 0 else np.float64(child == first)
        for k in range(len(targets)):
            shift = 0.0
            for child in range(first + 1, stop):
                difference = means.mean[child, k] - means.mean[first, k]
                shift += means.share[child] * difference
                varying |= int(difference != 0) << k
            means.mean[node, k] = means.mean[first, k] + shift
        means.varying[node] = varying
