"""The two kinds of query that an estimator can offer: the k nearest rows, and the rows within a radius."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config

from ..._data import Table
from ..._runtime import thread_count
from ..lines import copy_lines
from ..results.neighbors import Neighbors, count_pairs
from ..search.engine import MAX_PAIRS
from ..search.index import Index
from .base import NeighborsBase
from .parameters import check_parameter

# How many rows a radius takes in is known only afterwards. So the first batch of queries is small, and later
# ones grow while their results fit, or shrink if nothing did.
_FIRST_BATCH, _GROWTH, _SHRINKAGE = 64, 32, 8


def _as_graph(neighbors: Neighbors, index: Index, of_training_rows: bool, mode: str) -> Any:
    if of_training_rows and index.has_gaps:  # Empty lines for removed rows keep the graph square.
        counts = np.zeros(index.n_numbers, np.int64)
        counts[index.numbers] = np.diff(neighbors.starts)
        neighbors = Neighbors.from_counts(counts, neighbors.distances, neighbors.rows)
    layout = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
    values = neighbors.distances if mode == "distance" else np.ones(len(neighbors.rows))
    dtype = np.int32 if len(neighbors.rows) < 2**31 else np.int64
    indices, indptr = neighbors.rows.astype(dtype), neighbors.starts.astype(dtype)
    return layout((values, indices, indptr), shape=(neighbors.n_queries, index.n_numbers))


def _too_few_rows(index: Index, k: int, leaves_self_out: bool) -> ValueError:
    n_rows = index.n_active
    if index.is_restricted:
        need = "n_neighbors + 1, as a row is not its own neighbour" if leaves_self_out else "n_neighbors"
        return ValueError(
            f"where leaves {n_rows} rows to search, but n_neighbors = {k}. It must leave at least {need}. "
            "Mark more rows, or ask for fewer neighbours. Removed rows and those of weight zero do not count."
        )
    note = " with a weight" if n_rows < index.n_present else " that remain" if index.has_gaps else ""
    return ValueError(
        f"Expected n_neighbors {'<' if leaves_self_out else '<='} n_samples_fit, but n_neighbors = {k}, and "
        f"fit saw n_samples = {n_rows}{note}. Use n_neighbors <= {n_rows - leaves_self_out}, or fit on more "
        "rows."
    )


class KNeighborsMixin(NeighborsBase):
    n_neighbors: Any

    def _default_k(self) -> Any:
        return self.n_neighbors

    def _nearest(self, table: Table | None, k: Any, threads: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Distances and rows, a chunk of queries at a time."""
        k = self._default_k() if k is None else k
        check_parameter(self, "n_neighbors", k)
        k = int(k)
        if k + (table is None) > self._index.n_active:
            raise _too_few_rows(self._index, k, table is None)
        for chunk in self._query_chunks(table, k, threads):
            yield self._index.nearest(chunk.queries, k, threads, chunk.n_queries_left, chunk.exclude)

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        where: Any = None,
    ) -> Any:
        """Find the nearest training rows, in order of distance and then of row.

        Parameters
        ----------
        X : table of queries, or None to ask about each training row, leaving out the row itself.
        n_neighbors : how many to find; by default as many as the estimator was set up with.
        return_distance : whether to return `(distances, rows)` or only `rows`, each of shape (queries, k).
        where : the only rows to search, as a boolean mask of length `n_samples_fit_` or as row numbers.
        """
        model = self._snapshot(where)
        table = model._read_queries(X)
        n_queries = model._count_queries(table)
        n_done, threads = 0, thread_count(self.n_jobs)
        results: tuple[np.ndarray, ...]
        for distances, rows in model._nearest(table, n_neighbors, threads):
            parts = (distances, rows) if return_distance else (rows,)
            if len(rows) == n_queries:  # The only chunk needs no copy.
                results = parts
                continue
            if n_done == 0:
                results = tuple(np.empty((n_queries, part.shape[1]), part.dtype) for part in parts)
            for result, part in zip(results, parts, strict=True):
                copy_lines(result[n_done:], part, threads)
            n_done += len(rows)
        return results if return_distance else results[0]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity", *, where: Any = None
    ) -> Any:
        """The result of `kneighbors` as a CSR matrix (queries, training rows) of ones or distances."""
        check_parameter(self, "mode", mode)
        model = self._snapshot(where)
        neighbors = Neighbors.from_matrices(*model.kneighbors(X, n_neighbors))
        return _as_graph(neighbors, model._index, X is None, mode)


class RadiusNeighborsMixin(NeighborsBase):
    radius: Any

    def _radii(self, radius: Any, n_queries: int) -> np.ndarray:
        radius = self.radius if radius is None else radius
        check_parameter(self, "radius", radius)
        radii = np.asarray(radius, np.float64)
        if radii.size not in (1, n_queries):
            raise ValueError(
                f"radius has {radii.size} values for {n_queries} queries. Give one, or one for each."
            )
        return np.broadcast_to(radii, n_queries)

    def _within(self, table: Table | None, radius: Any, threads: int) -> Iterator[Neighbors]:
        """The neighbours of a few queries at a time, so that a caller who keeps none needs little memory."""
        radii = self._radii(radius, self._count_queries(table))
        batch_size = _FIRST_BATCH
        for start, n_queries_left, queries, exclude in self._query_chunks(table, 1, threads):
            n_done = 0
            while n_done < queries.shape[0]:
                n_asked = min(batch_size, queries.shape[0] - n_done)
                batch = slice(n_done, n_done + n_asked)
                excluded = None if exclude is None else exclude[batch]
                parts = self._index.within(
                    queries[batch], radii[start:][batch], threads, n_queries_left - n_done, excluded
                )
                n_answered = sum(part.n_queries for part in parts)
                if n_answered:
                    max_size = batch_size * _GROWTH if n_answered == n_asked else batch_size
                    would_fit = n_answered * MAX_PAIRS // (count_pairs(parts) + 1)
                    batch_size = max(2 * threads, min(max_size, would_fit))
                else:
                    batch_size = max(n_asked // _SHRINKAGE, 1)
                n_done += n_answered
                yield from parts

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
        *,
        where: Any = None,
    ) -> Any:
        """Find the training rows within a radius, its edge included.

        Parameters
        ----------
        X : table of queries, or None to ask about each training row, leaving out the row itself.
        radius : a number, or one for each query; by default the estimator's.
        return_distance : whether to return `(distances, rows)` or only `rows`, as object arrays of arrays.
        sort_results : has no effect, as results are always in order of distance and then of row.
        where : the only rows to search, as a boolean mask of length `n_samples_fit_` or as row numbers.
        """
        model = self._snapshot(where)
        parts = list(model._within(model._read_queries(X), radius, thread_count(self.n_jobs)))
        rows = np.concatenate([part.ragged(part.rows) for part in parts])
        if not return_distance:
            return rows
        return np.concatenate([part.ragged(part.distances) for part in parts]), rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
        *,
        where: Any = None,
    ) -> Any:
        """The result of `radius_neighbors` as a CSR matrix (queries, training rows) of ones or distances."""
        check_parameter(self, "mode", mode)
        model = self._snapshot(where)
        parts = list(model._within(model._read_queries(X), radius, thread_count(self.n_jobs)))
        return _as_graph(Neighbors.concatenate(parts), model._index, X is None, mode)
