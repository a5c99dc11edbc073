"""Distances that are not compiled: scikit-learn's other metrics, the user's function, or a given matrix."""

import functools
import itertools
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import VALID_METRICS

from ..._runtime import chunk_ranges, inline_subkernel, per_level_kernel
from ..._runtime.simd.vector import absolute, load, store, where
from .metric import COMPILED_METRICS
from .metric_space import MetricSpace

BLOCK_CELLS = 1 << 21  # Of a block of distances, or of sparse rows made dense.
_UNDEFINED_FOR_ZEROS = ("braycurtis", "dice", "sokalsneath")  # SciPy gives 0 / 0 for two rows of zeros.
_MAX_FLOAT32_COUNT = 2**23  # The sum of two such counts is still exact.
_MAX_SAFE_ADDEND = 1e290  # Added to the largest float64, this is rounded away.
_LANES = 8  # Of float64, in the widest registers.


def check_metric(space: MetricSpace) -> None:
    name = space.name
    if not isinstance(name, str) or space.metric is not None:
        return
    known = {*VALID_METRICS["brute"], *COMPILED_METRICS}
    if name not in known:
        raise ValueError(f"metric={name!r} is not valid. Use a function, or one of {sorted(known)}.")
    if name == "mahalanobis" and not space.params.keys() & {"VI", "V"}:  # SciPy would guess one a block.
        raise ValueError("metric='mahalanobis' needs metric_params={'VI': the inverse covariance}.")


class FallbackMetric:
    """Computes whole blocks of distances to the rows of `matrix`, which have these `numbers`."""

    def __init__(self, space: MetricSpace, matrix: Any, numbers: np.ndarray) -> None:
        self.name, self.params, self.matrix, self.numbers = space.name, dict(space.params), matrix, numbers
        self.is_boolean = all(column.kind == "boolean" for column in space.schema.columns)
        self.is_thread_safe = isinstance(self.name, str)  # The user's function may not be.
        if self.name == "mahalanobis" and "V" in self.params:
            self.params["VI"] = np.linalg.inv(self.params.pop("V"))

    def distances(self, queries: Any) -> np.ndarray:
        """As (query, row). Never NaN."""
        if self.name == "precomputed":
            return queries if len(self.numbers) == queries.shape[1] else queries[:, self.numbers]
        distances = self._by_name(queries) if isinstance(self.name, str) else self._by_function(queries)
        if not np.isnan(distances.min()):
            return distances
        if self.name in _UNDEFINED_FOR_ZEROS:
            return np.where(np.isnan(distances), 0.0, distances)
        row = self.numbers[np.isnan(distances).any(axis=0).argmax()]
        raise ValueError(
            f"metric={self.name!r} gave NaN as the distance to training row {row}, so the rows cannot be put "
            "in order. Make the metric return a number for every pair, or infinity for rows that cannot be "
            "compared."
        )

    def _by_function(self, queries: Any) -> np.ndarray:
        if not callable(self.name):  # A `DistanceMetric` of scikit-learn.
            return self.name.pairwise(queries, self.matrix)
        if sparse.issparse(self.matrix):
            return pairwise_distances(queries, self.matrix, self.name, **self.params)
        pairs = itertools.product(queries, np.asarray(self.matrix, np.float64))
        values = itertools.starmap(functools.partial(self.name, **self.params), pairs)
        return np.fromiter(values, np.float64, len(queries) * len(self.matrix)).reshape(len(queries), -1)

    def _by_name(self, queries: Any) -> np.ndarray:
        """SciPy's metrics want dense rows, so sparse ones are made dense a block at a time."""
        n_rows, n_columns = self.matrix.shape
        queries = _dense(queries)
        dtype = bool if self.is_boolean and queries.max() <= 1 else float
        blocks = []
        for start, stop in chunk_ranges(n_rows, BLOCK_CELLS // n_columns):
            rows = _dense(self.matrix[start:stop])
            if self.name in _FASTER_THAN_SCIPY and not self.params:
                blocks.append(_FASTER_THAN_SCIPY[self.name](queries, rows))
            else:
                blocks.append(
                    pairwise_distances(queries.astype(dtype), rows.astype(dtype), self.name, **self.params)
                )
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _jaccard(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From a matrix product, which counts the shared columns exactly."""
    dtype = np.float32 if rows.shape[1] < _MAX_FLOAT32_COUNT else np.float64
    x, y = (queries != 0).astype(dtype), (rows != 0).astype(dtype)
    in_both = x @ y.T
    in_either = x.sum(axis=1)[:, None] + y.sum(axis=1) - in_both
    return np.divide(in_either - in_both, np.maximum(in_either, 1), dtype=np.float64)


@inline_subkernel
def _canberra_term(x: float, y: Any) -> Any:
    # Halving both cells keeps their ratio, and their sum within float64.
    scale = 0.5 if abs(x) > _MAX_SAFE_ADDEND else 1.0
    scaled_x, scaled_y = scale * x, scale * y
    size = absolute(scaled_y) + abs(scaled_x)
    return absolute(scaled_y - scaled_x) / where(size == 0.0, 1.0, size)


@per_level_kernel
def _add_canberra(queries: np.ndarray, columns: np.ndarray, sums: np.ndarray) -> None:
    n_rows = columns.shape[1]
    in_vectors = n_rows - n_rows % _LANES
    for query in range(len(queries)):
        line = sums[query]
        for column in range(len(columns)):
            x, ys = queries[query, column], columns[column]
            for row in range(0, in_vectors, _LANES):
                store(line, row, load(line, row, _LANES) + _canberra_term(x, load(ys, row, _LANES)))
            for row in range(in_vectors, n_rows):
                line[row] += _canberra_term(x, ys[row])


def _canberra(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """SciPy's sums in SciPy's order, but with a vector of rows in each division."""
    sums = np.zeros((len(queries), len(rows)))
    _add_canberra(np.array(queries, np.float64, order="C"), np.array(rows.T, np.float64, order="C"), sums)
    return sums


_FASTER_THAN_SCIPY = {"jaccard": _jaccard, "canberra": _canberra}
