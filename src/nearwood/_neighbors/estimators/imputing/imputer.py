"""Filling each missing cell from the nearest rows that know its column (Troyanskaya and others, 2001)."""

import functools
from numbers import Real
from operator import methodcaller
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils.validation import check_is_fitted

from ...._data import Column, RawInput, Schema, Table, open_input, record_features
from ...._data.column import OpenColumn
from ...._data.scalars import to_builtin
from ...._data.validation import BOOL, CALLABLE, Constraint, check, one_of
from ...._runtime import chunk_ranges, thread_count
from ...metrics.metric_space import METRICS_FOR_MISSING, MetricSpace
from ...persistence import index_from_state, index_to_state, reading_state, require
from ...results.neighbors import Neighbors
from ...search.index import Index
from ...voting import majority_vote, training_targets, weigh_neighbors, weighted_mean
from ..parameters import CONSTRAINTS
from ..unsupervised import NearestNeighbors
from .cells import TIME_TYPES, OutputColumn, open_by_name, typed_table, unseen_categories, without_marker
from .donors import BLOCK_CELLS, Donors, MissingCells

_CONSTRAINTS = {name: CONSTRAINTS[name] for name in ("n_neighbors", "weights", "scale")} | {
    "missing_values": Constraint(
        "a number, a text or None",
        lambda value: np.ndim(value) == 0 and isinstance(to_builtin(value), Real | str | None),
    ),
    "metric": one_of(*METRICS_FOR_MISSING) | CALLABLE,
    "copy": BOOL,
    "add_indicator": BOOL,
    "keep_empty_features": BOOL,
}
# How a column's donors are combined. A time takes the value nearest to their mean, so that days stay whole.
MEAN, VOTE, NEAREST_TO_MEAN = range(3)


def _rule_for(column: Column, metric: Any) -> int:
    if column.kind == "category" or (column.kind == "boolean" and metric == "gower"):
        return VOTE
    return NEAREST_TO_MEAN if column.kind in TIME_TYPES else MEAN


def _combine(values: np.ndarray, distances: np.ndarray, rule: int, weights: Any) -> np.ndarray:
    """One value for each row of two (cell, donor) arrays."""
    if callable(weights):
        weights = functools.partial(_call_weights, weights)
    positions = np.arange(values.size).reshape(values.shape)
    neighbors = Neighbors.from_matrices(np.ascontiguousarray(distances), positions)
    weighted = weigh_neighbors(neighbors, weights, methodcaller("reshape", values.shape))
    if rule == VOTE:
        levels, codes = np.unique(values, return_inverse=True)
        targets = training_targets(codes.astype(np.int32).reshape(-1, 1), None)
        return levels[majority_vote(weighted, targets, 0, len(levels), ties_to_nearest=True)]
    means = weighted_mean(weighted, training_targets(values.astype(np.float64).reshape(-1, 1), None))
    if rule == NEAREST_TO_MEAN:
        return values[np.arange(len(values)), np.abs(values - means).argmin(axis=1)]
    return means[:, 0]


def _call_weights(function: Any, distances: np.ndarray) -> Any:
    """scikit-learn's imputer lets the function return None for equal weights."""
    weights = function(distances)
    return np.ones_like(distances) if weights is None else weights


def _call_metric(metric: Any, marker: Any, x: np.ndarray, y: np.ndarray) -> float:
    """Call a function as scikit-learn's imputer does. It returns NaN for rows that it cannot compare."""
    if isinstance(marker, Real):
        x, y = (np.where(np.isnan(row), float(marker), row) for row in (x, y))
    distance = metric(x, y, missing_values=marker)
    return np.inf if np.isnan(distance) else distance


def _refuse_sparse(source: RawInput) -> None:
    if sparse.issparse(source.matrix):
        raise TypeError("KNNImputer needs dense data, but X is sparse. Pass X.toarray().")


def _float_copy(table: Table) -> np.ndarray:
    """In float32 if all cells came as that, and else in float64."""
    parts = table.columns if table.matrix is None else [table.matrix]
    is_float32 = all(part.dtype == np.float32 for part in parts)
    return np.array(table.dense(), np.float32 if is_float32 else np.float64)


class KNNImputer(TransformerMixin, BaseEstimator):
    """Fills each missing cell from its donors: the nearest training rows that know its column.

    Parameters
    ----------
    missing_values : number, str or None, default=np.nan
        What stands for a missing cell, besides NaN and None.
    n_neighbors : int, default=5
    weights : "uniform", "distance" or callable, default="uniform"
        A donor's weight: 1, one over its distance, or a function of the array of distances.
    metric : "nan_euclidean", "gower" or callable, default="nan_euclidean"
        "gower" takes text too, and fills categories and booleans by a vote. A function is called as
        `metric(x, y, missing_values=missing_values)`.
    copy : bool, default=True
        If False, `transform` also writes into X if that is an array of floats.
    add_indicator : bool, default=False
        Append a column that marks the missing cells, for each column that had any at fit.
    keep_empty_features : bool, default=False
        Return zeros for a column that was empty at fit, in place of dropping it.
    scale, categorical_features, n_jobs
        As in `NearestNeighbors`. The result is in the units of X, whatever the scale.

    Attributes
    ----------
    indicator_ : with `add_indicator`, a `MissingIndicator` whose `features_` are the marked columns.
    """

    schema_: Schema

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        n_neighbors: int = 5,
        weights: Any = "uniform",
        metric: Any = "nan_euclidean",
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
        scale: str | None = None,
        categorical_features: Any = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.missing_values = missing_values
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features
        self.scale = scale
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _check_parameters(self) -> None:
        for name, constraint in _CONSTRAINTS.items():
            check(name, getattr(self, name), constraint, type(self).__name__)

    # Fitting

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows, as donors. `y` is ignored."""
        self._check_parameters()
        source = open_input(X)
        _refuse_sparse(source)
        search = NearestNeighbors(
            metric="nan_euclidean" if callable(self.metric) else self.metric,
            scale=self.scale,
            categorical_features=self.categorical_features,
            n_jobs=self.n_jobs,
        )
        self._set_fitted(search.fit(without_marker(source, self.missing_values))._index)
        return self

    def _set_fitted(self, index: Index) -> None:
        space = self._space = index.space  # It checks the queries, even if a function measures them.
        if callable(self.metric):
            metric = functools.partial(_call_metric, self.metric, self.missing_values)
            index = Index(MetricSpace(metric, {}, space.schema, space.scaling), index.matrix)
        self._donors = Donors(index)
        self._rules = np.array([_rule_for(column, space.name) for column in space.schema.columns])
        record_features(self, space.schema)
        self.indicator_ = None
        if self.add_indicator:
            has_missing = self._donors.n_known < len(index.matrix)
            indicator = MissingIndicator(error_on_new=False).fit([np.where(has_missing, np.nan, 0)])
            self.indicator_ = indicator.set_params(missing_values=self.missing_values)

    def _get_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        return index_to_state(self._donors.index)

    def _set_state(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        with reading_state():
            require(state["metric"] in METRICS_FOR_MISSING, "the metric cannot compare missing cells")
            index = index_from_state(state, self.metric, "auto")
            require(not index.is_sparse and index.n_active == index.n_numbers, "some rows are left out")
            for column, codes in zip(index.space.schema.columns, index.matrix.T, strict=True):
                if column.categories is not None:
                    are_codes = np.isin(codes, range(len(column.categories))) | np.isnan(codes)
                    require(are_codes.all(), "a category is out of range")
            self._set_fitted(index)

    # Filling

    def transform(self, X: Any) -> Any:
        """X with its missing cells filled, as an array of floats.

        A table with categories or times keeps its types: a pandas or polars frame comes back as one, and any
        other table as an array of objects.
        """
        check_is_fitted(self)
        self._check_parameters()
        source = open_by_name(X, self.schema_)
        _refuse_sparse(source)
        source = without_marker(source, self.missing_values)
        matrix = _float_copy(self.schema_.read(source, self))
        self._space.check(matrix)
        is_missing = np.isnan(matrix)
        unseen = {}
        for at in np.flatnonzero(self._space.is_category & is_missing.any(axis=0)).tolist():
            part = source.dense_columns()[at]
            rows, unseen[at] = unseen_categories(self.schema_.columns[at], part, matrix[:, at])
            matrix[rows, at] = OpenColumn.unseen_code  # It differs from every donor's category.
            is_missing[rows, at] = False

        is_empty = self._donors.n_known == 0
        self._fill(matrix, is_missing & ~is_empty)
        if self.keep_empty_features:
            matrix[:, is_empty] = 0
        marks = is_missing[:, [] if self.indicator_ is None else self.indicator_.features_]
        if (self._rules != MEAN).any():
            return self._with_own_types(X, matrix, marks, unseen)
        if not self.copy and type(X) is np.ndarray and X.dtype.kind == "f" and X.flags.writeable:
            X[:] = matrix
        kept = self._kept_columns()
        if len(kept) < len(is_empty):
            matrix = matrix[:, kept]
        return np.hstack([matrix, marks]) if marks.size else matrix

    def _fill(self, matrix: np.ndarray, is_wanted: np.ndarray) -> None:
        """Fill these cells in place, so many rows at a time that memory stays bounded."""
        k = min(int(self.n_neighbors), len(self._donors.is_known))
        n_wanted = is_wanted.sum(axis=1)
        rows = np.flatnonzero(n_wanted)
        cells_per_row = max(matrix.shape[1], k * int(n_wanted.max()))
        for start, stop in chunk_ranges(len(rows), BLOCK_CELLS // cells_per_row):
            some = rows[start:stop]
            cells = self._donors.find(matrix[some], is_wanted[some], k, thread_count(self.n_jobs))
            matrix[some[cells.queries], cells.columns] = self._values_for(cells)

    def _values_for(self, cells: MissingCells) -> np.ndarray:
        training = self._donors.index.matrix
        donated = training[cells.rows, cells.columns[:, None]]
        n_donors = np.isfinite(cells.distances).sum(axis=1)
        rules = self._rules[cells.columns]
        values = np.empty(len(rules))
        for count in np.unique(n_donors[n_donors > 0]):  # Nearly all cells have k.
            has_count = n_donors == count
            for rule in np.unique(rules[has_count]):
                alike = has_count & (rules == rule)
                distances = cells.distances[alike, :count]
                values[alike] = _combine(donated[alike, :count], distances, rule, self.weights)
        for column in np.unique(cells.columns[n_donors == 0]):  # Without a donor, the whole column decides.
            known = training[self._donors.is_known[:, column], column][None]
            typical = _combine(known, np.zeros(known.shape), self._rules[column], "uniform")
            values[(n_donors == 0) & (cells.columns == column)] = typical
        return values

    # The result

    def _kept_columns(self) -> np.ndarray:
        return np.flatnonzero((self._donors.n_known > 0) | self.keep_empty_features)

    def _with_own_types(self, X: Any, matrix: np.ndarray, marks: np.ndarray, unseen: dict[Any, Any]) -> Any:
        outputs = []
        for at in self._kept_columns().tolist():
            column, numbers = self.schema_.columns[at], matrix[:, at].astype(np.float64)
            if self._rules[at] == MEAN or not self._donors.n_known[at]:
                outputs.append(OutputColumn(Column(None, "number"), numbers, None))
            else:
                outputs.append(OutputColumn(column, numbers, at, unseen.get(at)))
        outputs += [OutputColumn(Column(None, "boolean"), mark, None) for mark in marks.T]
        names = list(self.get_feature_names_out())
        if self.schema_.names:  # These need not be text.
            names[: len(self._kept_columns())] = [self.schema_.names[at] for at in self._kept_columns()]
        return typed_table(X, outputs, names)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns that `transform` returns."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        marks = [] if self.indicator_ is None else self.indicator_.get_feature_names_out(names)
        return np.array([*names[self._kept_columns()], *marks], object)
