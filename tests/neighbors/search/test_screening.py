"""Screening on principal directions hides no neighbour, whether or not it would pay."""

import numpy as np
import pytest
from neighbors.helpers import TABLES, assert_same, fitted
from numpy.testing import assert_array_equal

from nearwood import NearestNeighbors
from nearwood._neighbors.metrics import projection
from nearwood._neighbors.metrics.row_matrix import row_matrix
from nearwood._neighbors.metrics.transform import identity_transform
from nearwood._neighbors.search import planner, screening
from nearwood._runtime.simd.int_dot import available_dots

pytestmark = pytest.mark.skipif(not available_dots(), reason="only integer tiles have a screen")


def nearly_flat(rng, n_rows, width, rank=6):
    return rng.normal(size=(n_rows, rank)) @ rng.normal(size=(rank, width)) + rng.normal(
        0, 0.2, (n_rows, width)
    )


def was_screened(model):
    return any(key[0] == "_screened_points" for key in model._index.searcher().built)


@pytest.fixture
def always_screen(monkeypatch):
    monkeypatch.setattr(screening, "_MAX_EFFECTIVE_COLUMNS", 1e30)
    monkeypatch.setattr(planner.Planner, "_suits_small_table", lambda self, k: False)
    monkeypatch.setattr(
        planner.Planner, "_screen_saving", lambda self, *job: self._screen(1) is not None and bool(self.dots)
    )


@pytest.mark.usefixtures("always_screen")
@pytest.mark.parametrize("table", sorted(TABLES.keys() - {"all equal", "signs", "copies", "denormal"}))
def test_a_screened_search_equals_measuring_all(table, rng):
    both = TABLES[table](nearly_flat(rng, 1540, rng.choice([35, 130])), rng)
    X, queries = both[:1500], np.vstack([both[1495:], both[-3:] * 1e3, both[:1] * 0])
    mask = rng.random(len(X)) < 0.9
    for metric in "euclidean", "cosine":
        reference = fitted(X, "exhaustive", metric=metric)
        for dot in available_dots():
            model = fitted(X, dot, metric=metric, n_jobs=2)
            for k, where in (1, None), (12, None), (5, mask):
                assert_same(
                    model.kneighbors(queries, k, where=where), reference.kneighbors(queries, k, where=where)
                )
            radii = reference.kneighbors(queries, 20)[0][:, -1]
            found, expected = (each.radius_neighbors_graph(queries, radii) for each in (model, reference))
            assert_array_equal(found.indices, expected.indices)
            assert was_screened(model)


@pytest.mark.parametrize(("width", "rank"), [(40, 3), (100, 31), (3000, 20)])
def test_projections_are_no_farther_apart_than_their_rows(width, rank, rng):
    """Rows that lie within the basis are the hard case, as the length of the rest is then a difference."""
    X = (rng.normal(size=(200, rank)) @ rng.normal(size=(rank, width))).astype(np.float32)
    X[100:] = X[:100] * (1 + np.float32(1e-6) * rng.normal(size=(100, 1)))
    lengths = np.linalg.norm(X.astype(float), axis=1)
    basis = projection.fit_basis((X / lengths[:, None]).astype(np.float32))
    projected = projection.project(
        identity_transform(width), row_matrix(X), np.arange(200, dtype=np.int32), basis
    )
    assert np.linalg.norm(basis.astype(float), 2) ** 2 <= 1 - projection._MIN_REST
    components = X.astype(float) @ basis[:, :-1]
    exact = np.column_stack([components, np.sqrt(lengths**2 - (components**2).sum(axis=1))])
    assert (np.linalg.norm(projected - exact, axis=1) <= projection.projection_error(width) * lengths).all()
    assert (exact[:, -1] < 0.1 * lengths).all()


@pytest.mark.parametrize(
    ("rank", "n_queries", "expected"), [(24, 5000, True), (24, 20, False), (400, 5000, False)]
)
def test_a_screen_is_built_only_where_it_pays(rank, n_queries, expected, rng):
    both = nearly_flat(rng, 15_000, 400, rank).astype(np.float32)
    X, queries = both[:10_000], both[10_000:][:n_queries]
    model = NearestNeighbors(algorithm="brute", n_jobs=3).fit(X)
    found = model.kneighbors(queries)
    assert was_screened(model) == expected
    assert_same([part[:20] for part in found], fitted(X, "exhaustive").kneighbors(queries[:20]))
    assert_same(model.kneighbors(queries[:1]), [part[:1] for part in found])
