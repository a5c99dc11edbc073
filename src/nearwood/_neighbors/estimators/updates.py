"""Adding and removing rows after `fit`, while other threads search."""

import contextlib
import copy
import os
import threading
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..._data import RawInput, Table
from ..._runtime import thread_count
from ..metrics.metric_space import MetricSpace
from ..schema_changes import extended_schema, with_missing_kinds, with_missing_ranges, without_lost_categories
from .base import NeighborsBase
from .parameters import read_row_mask

_N_LOCKS = 61  # Estimators share them by address, so that none holds a lock that would have to be pickled.
_LOCKS: dict[tuple[int, int], Any] = {}  # By process too: a fork may copy a lock while it is held.


class UpdatableNeighbors(NeighborsBase):
    @property
    def row_numbers_(self) -> np.ndarray:
        """The numbers of the rows that have not been removed, ascending."""
        check_is_fitted(self)
        return self._index.numbers

    @contextlib.contextmanager
    def _updating(self) -> Iterator[Self]:
        """A copy to change, which takes this estimator's place unless that fails. Updates take turns."""
        with _LOCKS.setdefault((os.getpid(), id(self) % _N_LOCKS), threading.RLock()):
            draft = copy.copy(self)
            yield draft
            self.__dict__ = draft.__dict__

    def _check_updatable(self) -> None:
        check_is_fitted(self)
        if self._index.space.name == "precomputed":
            raise ValueError(
                'Rows cannot be added or removed under metric="precomputed", where each is a column too. '
                "Fit again, or leave rows out of a search with where=."
            )

    def _add_rows(self, X: Any, source: RawInput, weights: np.ndarray | None = None) -> None:
        """`source` is X, opened. The weights are those of the new rows."""
        index = self._index
        if index.space.name == "gower" and isinstance(self.categorical_features, str):
            index = with_missing_kinds(index, source, self.categorical_features, weights)
        space = index.space
        table = space.schema.read(source if source.names is None else X, self)
        schema = extended_schema(space.schema, source, table, weights)
        if schema is not space.schema:
            space = MetricSpace(space.name, space.params, schema, space.scaling)
            table = schema.read(source if source.names is None else X, self)
        if index.is_sparse and not table.is_sparse:
            table = Table(table.csr())
        matrix = space.copy_of(table, thread_count(self.n_jobs))
        if space.name == "gower":
            added = matrix.toarray() if table.is_sparse else matrix
            added = added if weights is None else added[weights > 0]
            index = with_missing_ranges(index, added, self.scale or "range")
            space = MetricSpace(space.name, space.params, schema, index.space.scaling)
        self._set_fitted(index.with_rows(space, matrix))

    def _remove_rows(self, is_removed: np.ndarray) -> None:
        before = self._index
        after = before.without(is_removed)
        if not after.n_active:
            raise ValueError(
                "That would leave the model no row to find. Add the new rows first, or fit again."
            )
        self._set_fitted(without_lost_categories(before, after))

    def remove(self, rows: Any) -> Self:
        """Remove rows. The others keep their numbers, and no number is used again.

        Parameters
        ----------
        rows : row numbers as `kneighbors` returns them, or a boolean mask of length `n_samples_fit_`.
        """
        with self._updating() as draft:
            draft._check_updatable()
            is_marked = read_row_mask(rows, draft.n_samples_fit_, "rows")
            is_present = draft._index.is_present
            is_gone = is_marked & ~is_present
            if is_gone.any() and np.asarray(rows).dtype != bool:
                raise ValueError(
                    f"Row {is_gone.argmax()} has been removed already. Rows keep their numbers when others "
                    "are removed, and row_numbers_ lists those that remain."
                )
            draft._remove_rows(is_marked & is_present)
        return self
