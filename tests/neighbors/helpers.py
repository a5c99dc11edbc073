"""Forcing each search algorithm, and comparing results."""

import numpy as np
import skops.io
from numpy.testing import assert_array_equal

from nearwood import NearestNeighbors
from nearwood._runtime.simd.int_dot import available_dots

# "portable" is the float tile, and the names after it are this CPU's integer tiles.
ALGORITHMS = ["kd_tree", "portable", *available_dots()]


def force(model, algorithm):
    planner = model._index.searcher()
    planner.algorithm = algorithm if algorithm in ("exhaustive", "kd_tree", "auto") else "brute"
    if algorithm not in ("kd_tree", "auto"):
        planner.dots = [name for name in planner.dots if name == algorithm]
    return model


def fitted(X, algorithm, **parameters):
    return force(NearestNeighbors(**parameters).fit(X), algorithm)


def all_distances(X, queries, **parameters):
    """Every distance as the library measures it, as (query, row)."""
    distances, rows = fitted(X, "exhaustive", **parameters).kneighbors(queries, len(X))
    assert_array_equal(np.sort(rows), np.broadcast_to(np.arange(len(X)), rows.shape))
    return np.take_along_axis(distances, rows.argsort(), axis=1)


def assert_same(found, expected):
    assert_array_equal(found[1], expected[1])
    assert_array_equal(found[0], expected[0])


def assert_within(found, distances, radii):
    for gaps, rows, line, radius in zip(
        *found, distances, np.broadcast_to(radii, len(distances)), strict=True
    ):
        order = np.argsort(line, kind="stable")
        assert_same((gaps, rows), (line[order][line[order] <= radius], order[line[order] <= radius]))


def through_skops(model):
    stored = skops.io.dumps(model)
    return skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))
