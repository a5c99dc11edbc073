"""What all neighbour estimators share: checking parameters, holding the rows, and the two kinds of search."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..._data import RawInput, Schema, Table, fit_schema, open_input, record_features
from ..._runtime import Progress, chunk_ranges, thread_count
from ..metrics.fallback import check_graph_format, check_metric
from ..metrics.metric_space import MISSING_METRICS, MIXED_METRICS, MetricSpace, fit_scaling, resolve_metric
from ..persistence import index_from_state, index_to_state, reading_state
from ..results.topk import Neighbors
from ..search.engine import MOST_PAIRS
from ..search.index import Index

_CHOICES = {
    "algorithm": ("auto", "brute", "kd_tree", "ball_tree"),
    "scale": (None, "standard", "range"),
    "tie_break": ("first", "nearest"),
    "mode": ("connectivity", "distance"),
    "weights": ("uniform", "distance", None),
}


def check_choice(name: str, value: Any) -> None:
    if not (
        isinstance(value, str | None) and value in _CHOICES[name] or name == "weights" and callable(value)
    ):
        others = ", or a function of the distances" if name == "weights" else ""
        raise ValueError(f"{name}={value!r} is not valid. Use one of {_CHOICES[name]}{others}.")


def check_count(name: str, value: Any) -> int:
    if (
        type(value) is not int
        and (not isinstance(value, Integral) or isinstance(value, bool))
        or int(value) < 1
    ):
        raise ValueError(f"{name}={value!r} is not valid. Use a whole number, 1 or more.")
    return int(value)


def check_radius(radius: Any) -> np.ndarray:
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or radii.ndim > 1 or not (radii >= 0).all():
        raise ValueError(f"radius={radius!r} is not valid. Use a number, 0 or more.")
    return radii.astype(np.float64)


class NeighborsBase(BaseEstimator):
    algorithm: str
    metric: Any
    p: Any
    metric_params: Any
    scale: Any
    categorical_features: Any
    n_jobs: int | None
    verbose: Any
    schema_: Schema

    def _keep_parameters(self, given: dict[str, Any]) -> None:
        self.__dict__.update(
            {name: value for name, value in given.items() if name not in ("self", "__class__")}
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric in MISSING_METRICS
        tags.input_tags.sparse = not tags.input_tags.allow_nan
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _check_parameters(self) -> None:
        parameters = vars(self)
        for name in _CHOICES.keys() & parameters:
            check_choice(name, parameters[name])
        for name in {"leaf_size", "max_neighbors"} & parameters.keys():
            check_count(name, parameters[name])
        if parameters.get("n_neighbors") is not None and not self._chooses_k():
            check_count("n_neighbors", parameters["n_neighbors"])
        if parameters.get("radius") is not None:
            check_radius(parameters["radius"])

    def _chooses_k(self) -> bool:
        return False

    def _open_training(self, X: Any) -> RawInput:
        """Check the parameters, and the form of X."""
        self._check_parameters()
        check_graph_format(self.metric, X)
        return open_input(X)

    def _read_training(self, X: RawInput, weights: np.ndarray | None = None) -> tuple[MetricSpace, Table]:
        """The space has no scaling yet."""
        name, params = resolve_metric(self.metric, self.p, self.metric_params)
        schema, table = fit_schema(X, self.categorical_features, weight=weights, n_jobs=self.n_jobs)
        has_categories = any(column.kind == "category" for column in schema.columns)
        if has_categories and name not in MIXED_METRICS and isinstance(self.categorical_features, str):
            levels = (level for column in schema.columns for level in column.categories or ())
            if all(isinstance(level, Real) for level in levels):  # Numbers, though of a categorical dtype.
                schema, table = fit_schema(X, None, weight=weights, n_jobs=self.n_jobs)
        space = MetricSpace(name, params, schema)
        check_metric(space)
        return space, table

    def _new_index(self, space: MetricSpace, table: Table, weights: np.ndarray | None = None) -> Index:
        """Copy the rows and learn their scale. Those of weight zero take no part."""
        matrix = space.copy_of(table, thread_count(self.n_jobs))
        if space.name == "precomputed" and table.n_rows != table.n_columns:
            raise ValueError(
                f"Precomputed matrix must be square. Input is a {table.n_rows}x{table.n_columns} matrix."
            )
        kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        if scale := self.scale or ("range" if space.name == "gower" else None):
            scaling = fit_scaling(matrix if kept is None else matrix[kept], scale)
            space = MetricSpace(space.name, space.params, space.schema, scaling)
        return Index(space, matrix, self.algorithm, kept)

    def _adopt(self, index: Index) -> None:
        record_features(self, index.space.schema)
        self._index, self.n_samples_fit_ = index, index.matrix.shape[0]
        self.effective_metric_, self.effective_metric_params_ = index.space.name, index.space.params

    def _get_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        return index_to_state(self._index)

    def _set_state(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        with reading_state():
            self._restore(index_from_state(state, self.metric, self.algorithm), state)

    def _restore(self, index: Index, state: dict[str, Any]) -> None:
        self._adopt(index)

    def _read(self, X: Any) -> Table | None:
        """The queries; None stands for each training row without itself."""
        if "_index" not in self.__dict__:
            check_is_fitted(self)
        check_graph_format(self.effective_metric_, X)
        return None if X is None else self.schema_.read(X, self)

    def _blocks(self, table: Table | None, k: int, threads: int) -> Iterator[tuple[int, int, Any, Any]]:
        """(start, queries still to come, queries, their own rows) for each block. Reports progress."""
        index = self._index
        total = self.n_samples_fit_ if table is None else table.n_rows
        spans = index.blocks(total, k, index.is_sparse if table is None else table.is_sparse)
        if self.verbose:
            spans = chunk_ranges(total, min(spans[0][1], max(total // 50, 384 * threads)))
        with Progress("Searching", total, bool(self.verbose)) as progress:
            for start, stop in spans:
                if table is None:
                    yield start, total - start, index.matrix[start:stop], np.arange(start, stop)
                else:
                    yield start, total - start, index.space.queries(table, start, stop), None
                progress.advance(stop - start)

    def _graph(self, found: Neighbors, mode: str) -> Any:
        layout = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
        values = found.distances if mode == "distance" else np.ones(len(found.rows))
        small = np.int32 if len(found.rows) < 2**31 else np.int64
        shape = len(found.starts) - 1, self.n_samples_fit_
        return layout((values, found.rows.astype(small), found.starts.astype(small)), shape=shape)


class KNeighborsMixin(NeighborsBase):
    n_neighbors: Any

    def _k(self) -> Any:
        return self.n_neighbors

    def _nearest(self, table: Table | None, k: Any, threads: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        k, n_rows = check_count("n_neighbors", self._k() if k is None else k), self._index.n_active
        if k > (most := n_rows - (table is None)):
            sign, note = "<" if table is None else "<=", "" if self._index.kept is None else " with a weight"
            raise ValueError(
                f"Expected n_neighbors {sign} n_samples_fit, but n_neighbors = {k}, and fit saw n_samples = "
                f"{n_rows}{note}. Use n_neighbors <= {most}, or fit on more rows."
            )
        for _, job, queries, own in self._blocks(table, k, threads):
            yield self._index.nearest(queries, k, threads, job, own)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find the nearest training rows, in order of distance and then of row.

        Parameters
        ----------
        X : table of queries, or None to ask about each training row, leaving out the row itself.
        n_neighbors : how many to find; by default as many as the estimator was set up with.
        return_distance : whether to return `(distances, rows)` or only `rows`, each of shape (queries, k).
        """
        table = self._read(X)
        total, done = self.n_samples_fit_ if table is None else table.n_rows, 0
        results: tuple[np.ndarray, ...]
        for block in self._nearest(table, n_neighbors, thread_count(self.n_jobs)):
            parts = block if return_distance else block[1:]
            if len(block[1]) == total:
                results = parts
                continue
            if done == 0:
                results = tuple(np.empty((total, part.shape[1]), part.dtype) for part in parts)
            for result, part in zip(results, parts, strict=True):
                result[done : done + len(part)] = part
            done += len(block[1])
        return results if return_distance else results[0]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The result of `kneighbors` as a CSR matrix (queries, training rows) of ones or distances."""
        check_choice("mode", mode)
        return self._graph(Neighbors.of_matrices(*self.kneighbors(X, n_neighbors)), mode)


def ragged(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """An object array with one array for each query."""
    edges = starts.tolist()
    return np.fromiter(map(values.__getitem__, map(slice, edges, edges[1:])), object, len(edges) - 1)


class RadiusNeighborsMixin(NeighborsBase):
    radius: Any

    def _within(self, table: Table | None, radius: Any, threads: int) -> Iterator[Neighbors]:
        radii = check_radius(self.radius if radius is None else radius)
        total = self.n_samples_fit_ if table is None else table.n_rows
        if radii.size not in (1, total):
            raise ValueError(
                f"radius has {radii.size} values for {total} queries. Give one, or one for each."
            )
        radii, size = np.broadcast_to(radii, total), 64
        for start, job, queries, own in self._blocks(table, 1, threads):
            done = 0
            while done < queries.shape[0]:  # The size of the results is only known afterwards.
                part = slice(done, min(done + size, queries.shape[0]))
                some = radii[start:][part]
                own_rows = own if own is None else own[part]
                found = self._index.within(queries[part], some, threads, job - done, own_rows)
                hits = sum(len(neighbors.rows) for neighbors in found)
                answered = sum(len(neighbors.starts) - 1 for neighbors in found)
                if answered:
                    growth = 32 if answered == len(some) else 1
                    size = max(2 * threads, min(growth * size, answered * MOST_PAIRS // (hits + 1)))
                else:
                    size = max(len(some) // 8, 1)
                done += answered
                yield from found

    def radius_neighbors(
        self, X: Any = None, radius: Any = None, return_distance: bool = True, sort_results: bool = False
    ) -> Any:
        """Find the training rows within a radius, its edge included.

        Parameters
        ----------
        X : table of queries, or None to ask about each training row, leaving out the row itself.
        radius : a number, or one for each query; by default the estimator's.
        return_distance : whether to return `(distances, rows)` or only `rows`, as object arrays of arrays.
        sort_results : has no effect, as results are always in order of distance and then of row.
        """
        parts = list(self._within(self._read(X), radius, thread_count(self.n_jobs)))
        rows = np.concatenate([ragged(part.rows, part.starts) for part in parts])
        if not return_distance:
            return rows
        return np.concatenate([ragged(part.distances, part.starts) for part in parts]), rows

    def radius_neighbors_graph(
        self, X: Any = None, radius: Any = None, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """The result of `radius_neighbors` as a CSR matrix (queries, training rows) of ones or distances."""
        check_choice("mode", mode)
        parts = self._within(self._read(X), radius, thread_count(self.n_jobs))
        return self._graph(Neighbors.joined(list(parts)), mode)
