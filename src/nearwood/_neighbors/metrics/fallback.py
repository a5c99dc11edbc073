"""Distances that are not compiled: scikit-learn's other metrics, the user's function, or a given matrix."""

import functools
import itertools
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import VALID_METRICS

from ..._runtime import chunk_ranges, kernel, parallel_map
from ..results.topk import Neighbors, best_of, in_order
from ..search.engine import MOST_PAIRS
from .metric_space import MetricSpace

_BLOCK_CELLS = 1 << 21
_NEEDS = {"mahalanobis": "VI"}  # Without it SciPy would estimate another one for every block.


_UNDEFINED_FOR_ZEROS = ("braycurtis", "dice", "sokalsneath")  # SciPy gives 0 / 0 for two rows of zeros.


def check_metric(space: MetricSpace) -> None:
    name = space.name
    if not isinstance(name, str) or space.metric is not None:
        return
    if name not in (known := {*VALID_METRICS["brute"], "gower"}):
        raise ValueError(f"metric={name!r} is not valid. Use a function, or one of {sorted(known)}.")
    if name in _NEEDS and not space.params.keys() & {_NEEDS[name], "V"}:
        raise ValueError(f"metric={name!r} needs metric_params={{{_NEEDS[name]!r}: the inverse covariance}}.")


def check_graph_format(metric: Any, X: Any) -> None:
    if metric == "precomputed" and sparse.issparse(X) and X.format in ("bsr", "dia", "dok"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of explicit zeros, "
            "which in a graph are neighbors at distance 0. Build the graph as CSR."
        )


def _jaccard(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From a matrix product, which counts exactly and far sooner than SciPy."""
    x, y = (
        (part != 0).astype(np.float32 if rows.shape[1] < 2**23 else np.float64) for part in (queries, rows)
    )
    both = x @ y.T
    either = x.sum(axis=1)[:, None] + y.sum(axis=1) - both
    return np.divide(either - both, np.maximum(either, 1), dtype=np.float64)


@kernel
def _add_canberra(queries: np.ndarray, columns: np.ndarray, sums: np.ndarray) -> None:
    for query in range(len(queries)):
        for column in range(len(columns)):
            x, ys, line = queries[query, column], columns[column], sums[query]
            for row in range(len(ys)):
                size = abs(x) + abs(ys[row])
                line[row] += abs(x - ys[row]) / (size if size else 1.0)


def _canberra(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """SciPy's sums in SciPy's order, but with a vector of rows in each division."""
    sums = np.zeros((len(queries), len(rows)))
    _add_canberra(np.array(queries, np.float64, order="C"), np.array(rows.T, np.float64, order="C"), sums)
    return sums


_SOONER = {"jaccard": _jaccard, "canberra": _canberra}


class Pairwise:
    """Picks neighbours from blocks of the full matrix of distances to the `kept` rows."""

    def __init__(self, space: MetricSpace, matrix: Any, kept: np.ndarray | None) -> None:
        self.name, self.params, self.kept = space.name, dict(space.params), kept
        self.is_boolean = all(column.kind == "boolean" for column in space.schema.columns)
        self.matrix = matrix if kept is None or self.name == "precomputed" else matrix[kept]
        if self.name == "mahalanobis" and "V" in self.params:
            self.params["VI"] = np.linalg.inv(self.params.pop("V"))

    def _checked_distances(self, queries: Any) -> np.ndarray:
        distances = self._distances(queries)
        if not np.isnan(distances.min()):
            return distances
        if self.name in _UNDEFINED_FOR_ZEROS:
            return np.where(np.isnan(distances), 0.0, distances)
        row = int(np.isnan(distances).any(axis=0).argmax())
        raise ValueError(
            f"metric={self.name!r} gave NaN as the distance to training row "
            f"{row if self.kept is None else self.kept[row]}, so the rows cannot be put in order. Make the "
            "metric return a number for every pair, or infinity for rows that cannot be compared."
        )

    def _distances(self, queries: Any) -> np.ndarray:
        if self.name == "precomputed":
            return queries if self.kept is None else queries[:, self.kept]
        if not isinstance(self.name, str):
            if not callable(self.name):
                return self.name.pairwise(queries, self.matrix)
            if sparse.issparse(self.matrix):
                return pairwise_distances(queries, self.matrix, self.name, **self.params)
            pairs = itertools.product(queries, np.asarray(self.matrix, np.float64))
            values = itertools.starmap(functools.partial(self.name, **self.params), pairs)
            return np.fromiter(values, np.float64, len(queries) * len(self.matrix)).reshape(len(queries), -1)
        parts = []  # SciPy's metrics want dense rows, so sparse ones are spelled out a block at a time.
        for start, stop in chunk_ranges(self.matrix.shape[0], _BLOCK_CELLS // self.matrix.shape[1]):
            pair = [
                part.toarray() if sparse.issparse(part) else part
                for part in (queries, self.matrix[start:stop])
            ]
            if self.name in _SOONER and not self.params:
                parts.append(_SOONER[self.name](*pair))
                continue
            x, y = (part.astype(bool if self.is_boolean and pair[0].max() <= 1 else float) for part in pair)
            parts.append(pairwise_distances(x, y, self.name, **self.params))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _each_block(self, task: Any, queries: Any, threads: int) -> list[Any]:
        size = min(_BLOCK_CELLS // max(self.matrix.shape), max(64, -(-queries.shape[0] // threads)))

        def on_block(span: tuple[int, int]) -> Any:
            return task(self._checked_distances(queries[slice(*span)]), slice(*span))

        # The user's function may not be safe on threads.
        return parallel_map(
            on_block, chunk_ranges(queries.shape[0], size), threads if isinstance(self.name, str) else 1
        )

    def nearest(self, queries: Any, k: int, threads: int) -> tuple[np.ndarray, np.ndarray]:
        parts = self._each_block(lambda distances, _: best_of(distances, None, k), queries, threads)
        distances, rows = map(np.concatenate, zip(*parts, strict=True))
        return distances, rows

    def within(self, queries: Any, radii: np.ndarray, threads: int) -> list[Neighbors]:
        def select(distances: np.ndarray, block: slice) -> Neighbors:
            near = distances <= radii[block, None]
            columns = np.ascontiguousarray(near.nonzero()[1], np.int64)
            return in_order(
                Neighbors.of_counts(near.sum(axis=1), distances[near].astype(np.float64), columns)
            )

        return self._each_block(select, queries[: max(threads, MOST_PAIRS // self.matrix.shape[0])], threads)


def edges_of(graph: Any, kept: np.ndarray | None) -> Neighbors:
    """The stored entries of a sparse matrix of distances. Whatever is not stored is no neighbour."""
    edges = Neighbors(
        graph.indptr.astype(np.int64), graph.data.astype(np.float64), graph.indices.astype(np.int64)
    )
    return in_order(edges if kept is None else edges.keeping(np.isin(edges.rows, kept)))


def first_edges(edges: Neighbors, k: int) -> tuple[np.ndarray, np.ndarray]:
    if (fewest := np.diff(edges.starts).min()) < k:
        raise ValueError(
            f"{k} neighbors per samples are required, but some samples have only {fewest}. Precompute the "
            "graph with more neighbors, or lower n_neighbors."
        )
    chosen = edges.starts[:-1, None] + np.arange(k)
    return edges.distances[chosen], edges.rows[chosen]
