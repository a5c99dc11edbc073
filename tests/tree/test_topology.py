"""Cutting trees apart and joining them, against nested tuples."""

import numpy as np
import pytest
from naive import trees as naive
from numpy.testing import assert_array_equal

from nearwood import ID3Classifier
from nearwood._tree import topology
from nearwood._tree.pruning.collapse import keep_splits


@pytest.fixture
def nodes(rng):
    """With thresholds, and with routes to three or four branches."""
    X = np.c_[rng.integers(3, size=200), rng.integers(4, size=200), rng.normal(size=200)]
    return ID3Classifier().fit(X, rng.integers(2, size=200)).tree_.nodes


def subtree(nodes, root):
    order = [root]
    for node in order:
        order += naive.children(nodes, node)
    return topology.take_nodes(topology.node_fields(nodes), np.array(order))


def test_runs_and_ranges():
    assert topology.offsets_of(np.array([2, 0, 3])).tolist() == [0, 2, 2, 5]
    assert topology.ranges(np.array([7, 9, 1]), np.array([2, 0, 3])).tolist() == [7, 8, 1, 2, 3]


def test_sums_follow_the_links(nodes):
    parent = topology.parents(nodes)
    is_leaf = nodes.n_children == 0
    assert_array_equal(topology.sum_over_subtree(parent, nodes.n_rows * is_leaf), nodes.n_rows)
    assert_array_equal(topology.sum_of_children(parent, nodes.n_rows), nodes.n_rows * ~is_leaf)
    depth = topology.sum_over_path(parent, np.ones(len(parent)))
    assert depth[0] == 1
    assert_array_equal(depth[1:], depth[parent[1:]] + 1)


def test_taking_the_nodes_below_one_gives_its_subtree(nodes):
    for root in range(8):
        assert naive.outline(subtree(nodes, root)) == naive.outline(nodes, node=root)


def test_grafting_undoes_cutting(nodes):
    cut = [2, 3]  # Nothing before them goes, so they keep their numbers.
    top = keep_splits(nodes, ~np.isin(np.arange(len(nodes.feature)), cut))
    assert naive.outline(top) == naive.outline(nodes, cut) != naive.outline(nodes)
    whole, numbers = topology.graft(top, {node: subtree(nodes, node) for node in cut})
    for found, expected in zip(whole, nodes, strict=True):
        assert_array_equal(found, expected, strict=True)
    assert_array_equal(whole.n_rows[numbers], top.n_rows)


def test_the_heaviest_branch_of_equals(nodes):
    nodes = nodes._replace(weight=np.ones_like(nodes.weight))
    for last_of_equals, expected in (False, 0), (True, nodes.n_children[0] - 1):
        marked = nodes._replace(missing_branch=np.full_like(nodes.missing_branch, 99))
        marked.missing_branch[0] = -1
        topology.replace_by_heaviest(marked, -1, last_of_equals)
        assert marked.missing_branch.tolist() == [expected] + [99] * (len(nodes.weight) - 1)
