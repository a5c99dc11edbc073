import numpy as np
import pytest
from neighbors.helpers import through_skops
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors as reference
from sklearn.cluster import DBSCAN
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearwood
from nearwood import RadiusNeighborsTransformer


@parametrize_with_checks([RadiusNeighborsTransformer()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("name", "size"), [("kneighbors_graph", 4), ("radius_neighbors_graph", 0.3)])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_graphs_equal_scikit_learn(name, size, mode, include_self, data):
    ours, theirs = (
        getattr(library, name)(data[0], size, mode=mode, p=1, include_self=include_self)
        for library in (nearwood, reference)
    )
    assert ours.nnz == theirs.nnz
    assert_allclose(ours.toarray(), theirs.toarray())


def test_dbscan_finds_the_same_clusters_on_the_graph(data):
    graph = through_skops(RadiusNeighborsTransformer(radius=0.17).fit(data[0])).transform(data[0])
    labels = DBSCAN(0.17, metric="precomputed").fit_predict(graph)
    assert labels.max() > 1
    assert_array_equal(labels, DBSCAN(0.17).fit_predict(data[0]))


def test_explain_lists_the_rows_within_the_radius():
    model = RadiusNeighborsTransformer().fit([[0], [1], [5]])
    assert [step.row for step in nearwood.explain(model, [0.9]).steps] == [1, 0]


def test_bad_arguments():
    with pytest.raises(ValueError, match="include_self"):
        nearwood.kneighbors_graph(np.eye(3), 1, include_self="yes")
    with pytest.raises(TypeError, match=r"call model\.kneighbors_graph"):
        nearwood.kneighbors_graph(nearwood.NearestNeighbors().fit(np.eye(3)), 1)
