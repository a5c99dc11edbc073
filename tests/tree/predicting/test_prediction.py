"""The predictor against a plain walk, on random trees that no grower made."""

import numpy as np
import pytest
from naive import trees as naive
from numpy.testing import assert_array_equal
from scipy import sparse

from nearwood import DecisionTreeRegressor
from nearwood._data import Table
from nearwood._tree.forest import Forest
from nearwood._tree.node_checks import check_nodes
from nearwood._tree.nodes import DTYPES, Nodes
from nearwood._tree.tree import Tree
from nearwood._tree.values import first_best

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
    check_nodes(nodes, N_LEVELS, [3], True)
    return Tree(nodes, len(N_LEVELS), [3])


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


@pytest.mark.parametrize("n_branches", [2, 3, 4, 5, 16, 17, 256, 257])
@pytest.mark.parametrize("missing_branch", [-1, 1])
@pytest.mark.parametrize("spacing", [1, 5000], ids=["in a table", "searched"])
def test_routes_with_any_number_of_branches(n_branches, missing_branch, spacing, rng):
    codes, branches = np.arange(1, 601, 2) * spacing, rng.integers(n_branches, size=300)
    leaves, ones = np.zeros(n_branches), np.ones(n_branches + 1)
    root = 0, np.nan, 1, n_branches, missing_branch
    tests = [np.r_[first, leaves + rest] for first, rest in zip(root, (-1, np.nan, -1, 0, 0), strict=True)]
    arrays = [*tests, np.r_[0, 300 * ones], codes, branches, ones, ones, ones, ones[:, None, None]]
    tree = Tree(Nodes(*map(np.array, arrays, DTYPES)), 1, [1])
    X = np.r_[np.arange(603.0) * spacing, np.nan][:, None]
    expected = np.full(len(X), max(missing_branch, 0))
    expected[1:601:2] = branches
    assert_array_equal(tree.apply(X), 1 + expected)


def random_forest(rng, kind, n_trees=7):
    """With "mixed", only some trees test categories. Every other tree has sparse shares."""
    kinds = rng.choice(["numeric", "categories"], n_trees) if kind == "mixed" else [kind] * n_trees
    trees = [random_tree(rng, kind) for kind in kinds]
    return trees, Forest([tree.compacted() if i % 2 else tree for i, tree in enumerate(trees)])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["numeric", "mixed"])
def test_a_forest_gives_the_mean_of_its_trees_in_their_order(kind, form, rng):
    (trees, forest), table = random_forest(rng, kind), Table(FORMS[form](random_rows(rng, 100)))
    leaves = np.array([[naive.leaf(tree.nodes, row) for tree in trees] for row in table.dense()])
    expected = sum(tree.value[leaf] for tree, leaf in zip(trees, leaves.T, strict=True)) / len(trees)
    assert_array_equal(forest.leaves(table, 1), leaves)
    assert_array_equal(forest.values(table, 1), expected)
    assert_array_equal(forest.labels(table, [np.arange(3)], 1)[0], expected[:, 0].argmax(axis=1))
    for row in range(0, 100, 9):
        assert_array_equal(forest.values(table.take(slice(row, row + 1)), 1), expected[row : row + 1])
    assert_array_equal(forest.values(table.take(np.arange(9000) % 100), 3), np.tile(expected, (90, 1, 1)))


@pytest.mark.parametrize("by_zero_paths", [True, False])
def test_a_forest_takes_sparse_rows_by_either_traversal(by_zero_paths, rng, monkeypatch):
    monkeypatch.setattr("nearwood._tree.predicting.predictor.zero_paths_are_faster", lambda *_: by_zero_paths)
    (_, forest), X = random_forest(rng, "mixed"), random_rows(rng, 2000)
    X[rng.random(X.shape) < 0.7] = 0
    assert_array_equal(forest.values(Table(sparse.csr_array(X)), 2), forest.values(Table(X), 1))


def test_one_row_goes_through_more_trees_than_make_a_block(rng):
    forest, X = Forest(random_forest(rng, "mixed")[0] * 40), random_rows(rng, 2)
    assert_array_equal(forest.values(Table(X[:1]), 1), forest.values(Table(X), 1)[:1])


def test_the_mean_of_huge_numbers_does_not_overflow():
    tree = DecisionTreeRegressor().fit([[0], [1]], [-1.5e308, 1e308]).tree_
    assert Forest([tree] * 4).values(Table(np.eye(2, 1)), 1).ravel().tolist() == [1e308, -1.5e308]


def test_trees_that_do_not_belong_together_are_refused(rng):
    tree, table = random_tree(rng, "numeric"), Table(random_rows(rng, 2))
    with pytest.raises(ValueError, match="same outputs and classes"):
        Forest([tree, DecisionTreeRegressor().fit([[0]], [0]).tree_])
    with pytest.raises(ValueError, match="C4.5"):
        Forest([tree, random_tree(rng, "spread")]).values(table, 1)
    with pytest.raises(ValueError, match="3 features"):
        Forest([tree]).values(Table(np.zeros((2, 3))), 1)
