"""What all neighbour estimators share: reading the training rows into an index, and queries into blocks."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..._data import RawInput, Schema, Table, fit_schema, open_input, record_features
from ..._runtime import Progress, chunk_ranges, thread_count
from ..metrics.fallback import check_metric
from ..metrics.metric_space import METRICS_FOR_CATEGORIES, METRICS_FOR_MISSING, MetricSpace, resolve_metric
from ..metrics.scaling import fit_scaling
from ..persistence import index_from_state, index_to_state, reading_state
from ..search.index import Index
from ..search.pairwise import check_graph_format
from .parameters import CONSTRAINTS, check_parameter, read_row_mask

# With `verbose`, a job is cut into this many blocks, but none too small to keep each thread efficient.
_PROGRESS_STEPS, _MIN_THREAD_QUERIES = 50, 384


class QueryChunk(NamedTuple):
    start: int
    n_queries_left: int  # In the whole job, these included.
    queries: Any
    exclude: np.ndarray | None  # If the queries are training rows: which ones.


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

    def _store_params(self, parameters: dict[str, Any]) -> None:
        """Store the `locals()` of a constructor."""
        self.__dict__.update((name, value) for name, value in parameters.items() if name != "self")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric in METRICS_FOR_MISSING
        tags.input_tags.sparse = not tags.input_tags.allow_nan
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _check_parameters(self) -> None:
        for name, value in vars(self).items():
            is_left_to_the_query = name in ("n_neighbors", "radius") and value is None
            is_chosen_at_fit = name == "n_neighbors" and self._chooses_k()
            if name in CONSTRAINTS and not is_left_to_the_query and not is_chosen_at_fit:
                check_parameter(self, name, value)

    def _chooses_k(self) -> bool:
        return False

    # Fitting

    def _open_training(self, X: Any) -> RawInput:
        """Check the parameters, and the form of X."""
        self._check_parameters()
        check_graph_format(self.metric, X)
        is_half = isinstance(X, np.ndarray) and X.dtype == np.float16 and not np.ma.is_masked(X)
        if is_half and X.ndim == 2 and X.size:  # `open_input` would make a copy as float32.
            return RawInput(X.shape, matrix=np.asarray(X))
        return open_input(X)

    def _read_training(self, X: RawInput, weights: np.ndarray | None = None) -> tuple[MetricSpace, Table]:
        """The space has no scaling yet."""
        name, params = resolve_metric(self.metric, self.p, self.metric_params)
        schema, table = fit_schema(X, self.categorical_features, weight=weights, n_jobs=self.n_jobs)
        has_categories = any(column.kind == "category" for column in schema.columns)
        if (
            has_categories
            and name not in METRICS_FOR_CATEGORIES
            and isinstance(self.categorical_features, str)
        ):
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
        active_rows = None if weights is None or weights.all() else np.flatnonzero(weights)
        scale = self.scale or ("range" if space.name == "gower" else None)
        if scale:
            scaling = fit_scaling(matrix if active_rows is None else matrix[active_rows], scale)
            space = MetricSpace(space.name, space.params, space.schema, scaling)
        else:
            space.refuse_underflow(matrix)
        return Index(space, matrix, self.algorithm, active_rows)

    def _set_fitted(self, index: Index) -> None:
        record_features(self, index.space.schema)
        self._index = index
        self.n_samples_fit_ = index.n_numbers
        self.effective_metric_ = index.space.name
        self.effective_metric_params_ = index.space.params

    def _snapshot(self, where: Any = None) -> Self:
        """The model as it is now, or as if it had only the rows in `where`.

        Fits and updates never write to the estimator's `__dict__`. They replace it, all at once. So a method
        that works on a snapshot sees one version throughout, whatever other threads do.
        """
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = self.__dict__
        if where is not None:
            if "_index" not in snapshot.__dict__:
                check_is_fitted(snapshot)
            index = snapshot._index.restricted(read_row_mask(where, snapshot.n_samples_fit_, "where"))
            snapshot.__dict__ = snapshot.__dict__ | {"_index": index}
        return snapshot

    # The model file

    def _get_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        return self._snapshot()._state()

    def _state(self) -> dict[str, Any]:
        return index_to_state(self._index)

    def _set_state(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        with reading_state():
            self._restore(index_from_state(state, self.metric, self.algorithm), state)

    def _restore(self, index: Index, state: dict[str, Any]) -> None:
        self._set_fitted(index)

    # Queries

    def _read_queries(self, X: Any) -> Table | None:
        """None stands for each training row without itself."""
        if "_index" not in self.__dict__:
            check_is_fitted(self)
        check_graph_format(self.effective_metric_, X)
        return None if X is None else self._index.space.query_schema.read(X, self)

    def _count_queries(self, table: Table | None) -> int:
        return self._index.n_present if table is None else table.n_rows

    def _query_chunks(self, table: Table | None, k: int, threads: int) -> Iterator[QueryChunk]:
        """As many checked queries at a time as keep memory bounded. Reports progress."""
        index, n_queries = self._index, self._count_queries(table)
        spans = index.blocks(n_queries, k, index.is_sparse if table is None else table.is_sparse)
        if table is None:
            matrix, numbers = index.matrix, index.numbers
        for start, stop in _with_progress(spans, threads) if self.verbose else spans:
            if table is None:
                yield QueryChunk(start, n_queries - start, matrix[start:stop], numbers[start:stop])
            else:
                yield QueryChunk(
                    start, n_queries - start, index.space.queries(table, start, stop, threads), None
                )


def _with_progress(spans: list[tuple[int, int]], threads: int) -> Iterator[tuple[int, int]]:
    """The same queries in spans that are short enough to show progress. Each counts once it is searched."""
    max_size, n_queries = spans[0][1], spans[-1][1]
    size = max(n_queries // _PROGRESS_STEPS, _MIN_THREAD_QUERIES * threads)
    with Progress("Searching", n_queries, True) as progress:
        for start, stop in chunk_ranges(n_queries, min(size, max_size)):
            yield start, stop
            progress.advance(stop - start)
