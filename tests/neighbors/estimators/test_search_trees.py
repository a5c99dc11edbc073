import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as reference

import nearwood
from nearwood import KDTree


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("KDTree", {}),
        ("KDTree", {"p": 3, "leaf_size": 2}),
        ("BallTree", {"metric": "haversine"}),
        ("BallTree", {"metric": "mahalanobis", "V": np.array([[2, 1], [1, 3.0]])}),
        ("BallTree", {"metric": "pyfunc", "func": lambda x, y: np.abs(x - y).sum()}),
    ],
)
def test_answers_equal_scikit_learn(name, options, data):
    X, queries = data[0][:, :2], data[2][:, :2]
    ours, theirs = (getattr(library, name)(X, **options) for library in (nearwood, reference))
    assert_allclose(ours.query(queries, 3), theirs.query(queries, 3))
    for r in 0.1, np.linspace(0, 0.3, len(queries)):
        found, expected = (tree.query_radius(queries, r, True, sort_results=True) for tree in (ours, theirs))
        assert_allclose(list(map(np.concatenate, found)), list(map(np.concatenate, expected)))
        assert_array_equal(ours.query_radius(queries, r, count_only=True), list(map(len, expected[0])))
    radii = [0.3, 0.05, 0.1]
    pairs = [theirs.query_radius(queries, r, count_only=True).sum() for r in radii]
    assert_array_equal(ours.two_point_correlation(queries, radii), pairs)


def test_frames_count_by_position_and_pickles_keep_the_rows(data):
    tree = pickle.loads(pickle.dumps(KDTree(pd.DataFrame(data[0], columns=list("abc")))))
    assert_array_equal(tree.data, data[0])
    assert not tree.data.flags.writeable
    assert tree.query(data[0][:2].tolist(), return_distance=False).tolist() == [[0], [1]]


def test_bad_arguments():
    tree = KDTree(np.eye(3))
    with pytest.raises(ValueError, match="from 1 to 3"):
        tree.query(np.eye(3), 4)
    with pytest.raises(ValueError, match="cannot both"):
        tree.query_radius(np.eye(3), 1, return_distance=True, count_only=True)
    with pytest.raises(ValueError, match="radius"):
        tree.query_radius(np.eye(3), None)
    with pytest.raises(ValueError, match="NaN"):
        tree.query([[0, 0, np.nan]])
