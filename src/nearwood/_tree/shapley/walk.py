"""Path-dependent Shapley values (Lundberg et al., 2020) in one walk over a tree's inner nodes.

At a test on a column that is known, a row follows its own branch. At any other test it takes every branch,
by training weight. Let each column be known with chance t, independently. A column's Shapley value is then
(Owen, 1972) the integral over t, from 0 to 1, of

    covariance(the column is known, the prediction) / (t (1 - t)).

The integrand is a polynomial, so a few Gauss points give it exactly. The covariance is a sum over the nodes
that test the column. For a row and a t, let

    reach        be the chance of arriving at the node,
    known        the chance that its column is known, given that arrival: t, unless it was tested above,
    share        for each child, its part of the node's training weight,
    extra_share  for each child, the part of the row that follows it, less that share,
    expected     for each child, the prediction expected on arriving there.

The row goes on to a child with chance `share + known * extra_share`, and the node adds to the covariance

    reach * known * (1 - known) * sum(extra_share * expected).

Only chances are multiplied, so no depth loses digits. Categories, multiway splits and C4.5's fractional rows
change nothing but `extra_share`. A block of rows takes the walk together, one row to a vector lane.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import (
    count_trailing_zeros,
    int64,
    load,
    multiply_add,
    splat,
    stack_array,
    store,
    where,
)
from ..predicting.packed_tree import PackedTree, next_node
from .prepared_tree import SLOT, PreparedTree, SubtreeMeans, compute_means, first_child_of, read_leaves

LANES = 8
BLOCK_ROWS = 64  # Enough to pay for the scalar work at each node.
MAX_TARGETS = 63  # in one walk: the bits of `SubtreeMeans.varying`
_TINY = 1e-300


class Walk(Struct):
    """One thread's state, mostly for each level of the path that it is on. The arrays of floats are flat."""

    means: SubtreeMeans
    max_targets: int
    node: np.ndarray
    next_child: np.ndarray
    # (levels, BLOCK_ROWS)
    taken: np.ndarray  # The child that each row follows; the node itself if the row takes every branch.
    extra_share: np.ndarray  # towards this level's node, from its parent
    # (levels, vectors of rows, points, LANES)
    chance: np.ndarray  # of going on from the parent to this level's node
    reach: np.ndarray
    known: np.ndarray  # for the parent's column, after its test. Level 0 holds t.
    scale: np.ndarray  # reach * known * (1 - known), times the point's weight
    # (levels, targets, vectors of rows, points, LANES)
    excess: np.ndarray  # `expected` less the node's mean, as far as the children visited so far go
    # (tested columns, targets, BLOCK_ROWS)
    totals: np.ndarray  # The block's Shapley values so far. All zero between blocks.


@kernel
def add_shapley_values(
    packed: PackedTree,
    tree: PreparedTree,
    walk: Walk,
    targets: np.ndarray,
    cells: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add one tree's values for these targets to `out`, which is (rows, columns, slots).

    `cells` is float64 (columns, rows). Afterwards `walk.means.mean[0]` holds the targets' base values.
    """
    read_leaves(packed, targets, walk.means)
    compute_means(tree, len(targets), walk.means)
    if walk.means.varying[0] == 0:
        return
    for first_row in range(0, len(out), BLOCK_ROWS):
        n_rows = min(BLOCK_ROWS, len(out) - first_row)
        _start(tree, walk, n_rows)
        level = int64(0)
        while level >= 0:
            node = walk.node[level]
            if walk.next_child[level] == first_child_of(tree, node):
                _route(packed, node, cells[tree.tests[node].column, first_row:], walk, level, n_rows)
                _enter(tree, walk, level, n_rows)
            child = _next_varying_child(tree, walk, level)
            if child > 0:
                _descend(tree, walk, level, child, n_rows)
                level += 1
            else:
                if level > 0:
                    _ascend(tree, walk, level, n_rows)
                level -= 1
        _move_totals(tree, walk, targets, out[first_row : first_row + n_rows])


@inline_subkernel
def _level_size(tree: PreparedTree, n_rows: int) -> int:
    """The floats that one level holds for all rows and points."""
    return (n_rows + LANES - 1) // LANES * LANES * len(tree.points)


@inline_subkernel
def _add_to_totals(walk: Walk, at: int, first: Any, second: Any) -> None:
    store(walk.totals, at, multiply_add(first, second, load(walk.totals, at, LANES)))


@subkernel
def _start(tree: PreparedTree, walk: Walk, n_rows: int) -> None:
    walk.node[0] = 0
    walk.next_child[0] = first_child_of(tree, int64(0))
    at = 0
    for _ in range(0, n_rows, LANES):
        for t in tree.points:
            store(walk.reach, at, splat(1.0, LANES))
            store(walk.known, at, splat(t, LANES))
            at += LANES


@inline_subkernel
def _route(packed: PackedTree, node: int, cells: np.ndarray, walk: Walk, level: int, n_rows: int) -> None:
    taken = stack_array(np.uint32, BLOCK_ROWS)  # It cannot overlap the tree, so the loop can be vectorised.
    for row in range(0, BLOCK_ROWS, LANES):
        store(taken, row, splat(np.uint32(0), LANES))
    for row in range(n_rows):
        taken[row] = next_node(packed, np.uint32(node), cells[row])
    store(walk.taken, level * BLOCK_ROWS, load(taken, 0, BLOCK_ROWS))


@inline_subkernel
def _next_varying_child(tree: PreparedTree, walk: Walk, level: int) -> int:
    """The next child whose leaves differ, or 0. Of any other, the mean is all there is to expect."""
    node = walk.node[level]
    for child in range(walk.next_child[level], first_child_of(tree, node) + tree.n_children[node]):
        if walk.means.varying[child] != 0:
            walk.next_child[level] = child + 1
            return child
    return 0


@inline_subkernel
def _enter(tree: PreparedTree, walk: Walk, level: int, n_rows: int) -> None:
    """Start a node's sums as if each child predicted its own mean. `_ascend` adds the difference."""
    node = walk.node[level]
    first_child = first_child_of(tree, node)
    children = range(first_child, first_child + tree.n_children[node])
    mean = walk.means.mean
    size = _level_size(tree, n_rows)
    here = level * size
    earlier = tree.earlier_level[node] * size
    first_total = tree.column_rank[tree.tests[node].column] * walk.max_targets
    varying = walk.means.varying[node]
    for row in range(0, n_rows, LANES):
        first_point = at = row * len(tree.points)
        total_scale = splat(0.0, LANES)
        for point_weight in tree.point_weights:
            known = load(walk.known, earlier + at, LANES)
            scale = (load(walk.reach, here + at, LANES) * point_weight) * (known * (1.0 - known))
            store(walk.scale, here + at, scale)
            total_scale += scale
            at += LANES

        taken = load(walk.taken, level * BLOCK_ROWS + row, LANES)
        remaining = varying
        while remaining:
            k = count_trailing_zeros(remaining)
            remaining &= remaining - 1
            # Here sum(extra_share * expected) is the mean of the child taken less the node's own.
            shift = splat(0.0, LANES)
            for child in children:
                shift = where(taken == child, mean[np.uint32(child), k] - mean[np.uint32(node), k], shift)
            _add_to_totals(walk, (first_total + k) * BLOCK_ROWS + row, total_scale, shift)
            own = (level * walk.max_targets + k) * size
            at = first_point
            for _ in range(len(tree.points)):
                store(walk.excess, own + at, load(walk.known, earlier + at, LANES) * shift)
                at += LANES


@inline_subkernel
def _descend(tree: PreparedTree, walk: Walk, level: int, child: int, n_rows: int) -> None:
    node = walk.node[level]
    walk.node[level + 1] = child
    walk.next_child[level + 1] = first_child_of(tree, child)
    size = _level_size(tree, n_rows)
    here = level * size
    below = here + size
    earlier = tree.earlier_level[node] * size
    share = tree.share[child]
    is_retested = tree.is_retested[child]
    at = 0
    for row in range(0, n_rows, LANES):
        taken = load(walk.taken, level * BLOCK_ROWS + row, LANES)
        follows = where(taken == child, 1.0, where(taken == node, share, 0.0))
        extra_share = follows - share
        store(walk.extra_share, (level + 1) * BLOCK_ROWS + row, extra_share)
        for _ in range(len(tree.points)):
            known = load(walk.known, earlier + at, LANES)
            chance = multiply_add(known, extra_share, share)
            store(walk.chance, below + at, chance)
            store(walk.reach, below + at, load(walk.reach, here + at, LANES) * chance)
            if is_retested:
                store(walk.known, below + at, known * follows)
            at += LANES
    if is_retested:  # Bayes' rule. Where the child cannot be reached, `known` comes out as 0.
        known_below = walk.known[below:]
        chance_below = walk.chance[below:]
        for at in range(size):
            known_below[at] /= chance_below[at] + _TINY


@inline_subkernel
def _ascend(tree: PreparedTree, walk: Walk, level: int, n_rows: int) -> None:
    """Add a finished node's `excess` to its parent's sums."""
    size = _level_size(tree, n_rows)
    here = level * size
    above = here - size
    first_total = tree.column_rank[tree.tests[walk.node[level - 1]].column] * walk.max_targets
    remaining = walk.means.varying[walk.node[level]]
    while remaining:
        k = count_trailing_zeros(remaining)
        remaining &= remaining - 1
        own = (level * walk.max_targets + k) * size
        parents = own - walk.max_targets * size
        at = 0
        for row in range(0, n_rows, LANES):
            weighted_excess = splat(0.0, LANES)
            for _ in range(len(tree.points)):
                excess = load(walk.excess, own + at, LANES)
                chance = load(walk.chance, here + at, LANES)
                so_far = load(walk.excess, parents + at, LANES)
                store(walk.excess, parents + at, multiply_add(chance, excess, so_far))
                weighted_excess = multiply_add(load(walk.scale, above + at, LANES), excess, weighted_excess)
                at += LANES
            extra_share = load(walk.extra_share, level * BLOCK_ROWS + row, LANES)
            _add_to_totals(walk, (first_total + k) * BLOCK_ROWS + row, extra_share, weighted_excess)


@subkernel
def _move_totals(tree: PreparedTree, walk: Walk, targets: np.ndarray, out: np.ndarray) -> None:
    for rank, column in enumerate(tree.tested_columns):
        for k in range(len(targets)):
            totals = walk.totals[(rank * walk.max_targets + k) * BLOCK_ROWS :]
            values = out[:, column, targets[k, SLOT]]
            for row in range(len(out)):
                values[row] += totals[row]
            store(totals, 0, splat(0.0, BLOCK_ROWS))


@kernel
def finish_values(values: np.ndarray, n_trees: int, complements: np.ndarray) -> None:
    """Turn sums over trees into means. Each slot in `complements` gets the opposite of the next one."""
    if n_trees > 1:
        for row in range(values.shape[0]):
            for column in range(values.shape[1]):
                for slot in range(values.shape[2]):
                    values[row, column, slot] /= n_trees
    for slot in complements:
        for row in range(values.shape[0]):
            for column in range(values.shape[1]):
                values[row, column, slot] = 0.0 - values[row, column, slot + 1]
