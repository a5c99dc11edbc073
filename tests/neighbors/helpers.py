"""Hard tables, forcing each search algorithm, and comparing results."""

import numpy as np
import skops.io
from numpy.testing import assert_array_equal

from nearwood import NearestNeighbors
from nearwood._runtime.simd.int_dot import available_dots

# "portable" is the float tile, and the names after it are this CPU's integer tiles.
ALGORITHMS = ["kd_tree", "portable", *available_dots()]


def with_rows(X, rng, factor):
    X[rng.random(len(X)) < 0.1] *= factor
    return X


TABLES = {  # Ways to turn normal numbers into tables that strain a filter.
    "normal": lambda X, rng: X,
    "float32": lambda X, rng: X.astype(np.float32),
    "bytes": lambda X, rng: rng.integers(256, size=X.shape, dtype=np.uint8),
    "huge offset": lambda X, rng: X + 1.7e12,
    "tiny": lambda X, rng: X * 1e-200,
    "denormal": lambda X, rng: X * 1e-321,
    "huge": lambda X, rng: X * 1e200,
    "some huge": lambda X, rng: with_rows(X, rng, 1e20),
    "some vast": lambda X, rng: with_rows(X, rng, 1e250),
    "some tiny": lambda X, rng: with_rows(X, rng, 1e-23),
    "some zero": lambda X, rng: with_rows(X, rng, 0),
    "every size": lambda X, rng: X * 10.0 ** rng.integers(-40, 40, size=(len(X), 1)),
    "heavy tails": lambda X, rng: rng.standard_cauchy(X.shape),
    "0.1 grid": lambda X, rng: rng.integers(4, size=X.shape) * 0.1,
    "signs": lambda X, rng: np.sign(X[:, :1]) * np.ones_like(X) * rng.random((len(X), 1)),
    "copies": lambda X, rng: X[rng.geometric(0.02, len(X))],
    "all equal": lambda X, rng: np.ones_like(X),
    "sorted": lambda X, rng: np.cumsum(np.abs(X), axis=0),
    "one large column": lambda X, rng: X * np.where(np.arange(X.shape[1]), 1, 1e6),
    "far clusters": lambda X, rng: X + 1e10 * rng.integers(3, size=(len(X), 1)),
}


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
