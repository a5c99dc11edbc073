"""The predictor against a plain walk, on random trees that no grower made."""

import numpy as np
import pytest
from naive import trees as naive
from numpy.testing import assert_array_equal
from scipy import sparse

from nearwood._data import Table
from nearwood._tree.node_checks import DTYPES, checked_nodes
from nearwood._tree.nodes import Nodes
from nearwood._tree.tree import Tree, first_best

N_LEVELS = np.array([0, 0, 0, 6, 200, 0])


def random_tree(rng, kind, n_splits=60):
    """Thresholds only if `kind` is "numeric"; with "spread", missing cells take every branch."""
    tests, n_nodes, routes = {}, 1, {}
    for node in range(10 * n_splits):
        if node == n_nodes or len(tests) == n_splits or (node < n_nodes - 1 and rng.random() < 0.3):
            if node == n_nodes:
                break
            continue
        column = rng.integers(3 if kind == "numeric" else 5)
        count = rng.integers(2, 5) if N_LEVELS[column] else 2
        threshold = np.nan if N_LEVELS[column] else rng.choice([*np.arange(-2, 2.5, 0.5), 0.1, np.inf])
        listed = np.flatnonzero(rng.random(N_LEVELS[column]) < rng.choice([0.03, 0.6, 1]))
        routes[node] = np.union1d(listed, [2]) if N_LEVELS[column] else listed
        tests[node] = column, threshold, n_nodes, count, -1 if kind == "spread" else rng.integers(count)
        n_nodes += count
    fields = zip(*(tests.get(node, (-1, np.nan, -1, 0, 0)) for node in range(n_nodes)), strict=True)
    weight = rng.integers(9, size=n_nodes)
    weight[[0, *(test[2] for test in tests.values())]] += 1
    arrays = [
        *fields,
        np.cumsum([0, *(len(routes.get(node, ())) for node in range(n_nodes))]),
        np.concatenate(list(routes.values())),
        np.concatenate([rng.integers(tests[node][3], size=len(codes)) for node, codes in routes.items()]),
        weight,
        weight,
        np.zeros(n_nodes),
        rng.dirichlet([1, 1, 1], size=(n_nodes, 1)),
    ]
    nodes = Nodes(*map(np.array, arrays, DTYPES))
    return Tree(checked_nodes(nodes._asdict(), N_LEVELS, [3], True), len(N_LEVELS), [3])


def random_rows(rng, n_rows):
    X = rng.choice([*np.arange(-2, 2.5, 0.5), 0.1, np.inf, -np.inf], size=(n_rows, len(N_LEVELS)))
    X[:, 3], X[:, 4] = rng.integers(6, size=n_rows), rng.integers(200, size=n_rows)
    X[rng.random(X.shape) < 0.2] = 0
    X[rng.random(X.shape) < 0.1] = np.nan
    return X


FORMS = {
    "C": lambda X: X,
    "F": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: np.asfortranarray(X[::-1])[::-1],
    "columns": lambda X: list(X.T),
    "sparse": sparse.csc_array,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["numeric", "categories", "spread"])
def test_every_answer_is_that_of_a_plain_walk(kind, form, rng):
    tree, X = random_tree(rng, kind), random_rows(rng, 300)
    table, nodes = Table(FORMS[form](X)), tree.nodes
    X = table.dense()
    expected = np.array([naive.value(nodes, row) for row in X])
    assert_array_equal(tree.values(table, 1), expected)
    assert_array_equal(tree.labels(table, [np.arange(3)], 1)[0], expected[:, 0].argmax(axis=1))
    assert_array_equal(tree.apply(table), [naive.leaf(nodes, row) for row in X])
    paths = tree.decision_path(table)
    assert_array_equal(paths.data, 1)
    assert paths.tolil().rows.tolist() == [sorted(at for at, *_ in naive.visits(nodes, row)) for row in X]


@pytest.mark.parametrize("by_zero_paths", [True, False])
@pytest.mark.parametrize("kind", ["numeric", "categories"])
def test_sparse_rows_reach_their_leaves_by_either_traversal(kind, by_zero_paths, rng, monkeypatch):
    monkeypatch.setattr("nearwood._tree.predicting.predictor.zero_paths_are_faster", lambda *_: by_zero_paths)
    for density in (0, 0.1, 0.5, 1):
        tree, X = random_tree(rng, kind), random_rows(rng, 200)
        X[rng.random(X.shape) >= density] = 0
        leaves = tree.apply(sparse.csr_array(np.tile(X, (20, 1))), n_jobs=2)
        assert_array_equal(leaves, [naive.leaf(tree.nodes, row) for row in X] * 20)


@pytest.mark.parametrize("kind", ["numeric", "categories", "spread"])
@pytest.mark.parametrize("form", ["C", "F", "float32", "strided", "reversed", "columns"])
def test_one_row_finds_its_leaf_unless_it_takes_several_branches(kind, form, rng):
    tree, table = random_tree(rng, kind), Table(FORMS[form](random_rows(rng, 100)))
    for index, row in enumerate(table.dense()):
        path = [node for node, _, is_leaf in naive.visits(tree.nodes, row) if not is_leaf]
        spreads = any(naive.branch_of(tree.nodes, node, row) < 0 for node in path)
        assert tree.predictor.leaf_of_row(table.take(slice(index, index + 1))) == (
            -1 if spreads else naive.leaf(tree.nodes, row)
        )


@pytest.mark.parametrize("form", ["C", "F", "strided", "columns", "sparse"])
def test_threads_and_batch_size_change_nothing(form, rng):
    tree, X = random_tree(rng, "spread"), random_rows(rng, 100)
    many = Table(FORMS[form](np.tile(X, (130, 1))))
    assert_array_equal(tree.values(many, 3), np.tile(tree.values(Table(X), 1), (130, 1, 1)))
    assert (tree.decision_path(many, 3)[-100:] != tree.decision_path(X)).nnz == 0


def test_rows_that_miss_every_cell_fill_many_batches(rng):
    tree, X = random_tree(rng, "spread", n_splits=300), np.full((2000, 6), np.nan)
    assert_array_equal(tree.values(Table(X), 1), [naive.value(tree.nodes, X[0])] * 2000)


def test_codes_out_of_range_count_as_missing(rng):
    tree, X = random_tree(rng, "categories"), random_rows(rng, 200)
    X[:, 3:5] = rng.choice([-1, 200, 1e300, -1e300, np.inf, -np.inf, 2**32], size=(200, 2))
    assert_array_equal(tree.apply(X), [naive.leaf(tree.nodes, row) for row in X])


def test_a_matrix_of_the_wrong_width_is_refused(rng):
    with pytest.raises(ValueError, match="3 features"):
        random_tree(rng, "numeric").apply(np.zeros((2, 3)))


def test_a_later_class_must_lead_by_the_margin():
    shares = np.array([[0.5 - 1e-9, 0.5 + 1e-9, 0], [0.2, 0.3, 0.5], [0.1, 0.45, 0.45]])
    assert first_best(shares, 1e-6).tolist() == [0, 2, 1]
    assert first_best(shares, 0.0).tolist() == [1, 2, 1]
