"""What "near" means for one model: the metric, its parameters, and each column's scale as learned at fit."""

import warnings
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from ..._data import Schema, Table
from ..._data.column import OpenColumn
from ..._runtime import chunk_ranges, parallel_map
from .distance import squares_from_keys
from .metric import COMPILED_METRICS, MINKOWSKI, Metric
from .row_matrix import CELL_TYPES
from .scaling import fit_scaling

METRICS_FOR_CATEGORIES = ("gower", "hamming")
METRICS_FOR_MISSING = ("gower", "nan_euclidean")
_DENSE_ONLY = (*METRICS_FOR_MISSING, "haversine", "correlation")
_BY_ANGLE = ("cosine", "correlation")
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_NAME_OF_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_PARAMETERS = {"minkowski": {"p", "w"}, "seuclidean": {"V"}}
_MAX_PRODUCT_CELL = 1e140  # No sum of products of such cells overflows.
_MIN_PRODUCT_RANGE = 1e-140  # Products of such numbers are still far from underflow.
_SAMPLE_ROWS = 16
_CELLS_PER_THREAD = 1 << 19
_CELLS_IN_CACHE = 1 << 17  # So many are copied at a time, and checked before they leave the cache.


def resolve_metric(metric: Any, p: Any, metric_params: Any) -> tuple[Any, dict[str, Any]]:
    """The metric's usual name, or the user's own object, and its parameters."""
    if not isinstance(metric_params, dict | None):
        raise ValueError(f"metric_params={metric_params!r} is not valid. Use a dict or None.")
    params = {name: value for name, value in (metric_params or {}).items() if value is not None}
    if not isinstance(metric, str):
        if not (callable(metric) or hasattr(metric, "pairwise")):
            raise ValueError(
                f"metric={metric!r} is not valid. Use the name of a metric, or a function of two rows."
            )
        return metric, params
    name = _ALIASES.get(metric, metric)
    if name != "minkowski":
        return name, params
    if "p" in params and p is not None and p != params["p"]:
        message = (
            "Parameter p is found in metric_params. The corresponding parameter from __init__ is ignored."
        )
        warnings.warn(message, SyntaxWarning, stacklevel=4)
    p = params.pop("p", p)
    if not (isinstance(p, Real) and float(p) > 0):
        raise ValueError(f"p={p!r} is not valid for the Minkowski metric. Use a number above 0.")
    if p in _NAME_OF_POWER and not params:
        return _NAME_OF_POWER[float(p)], params
    return name, params | {"p": float(p)}


def has_negative_distances(metric: Any) -> bool:
    return isinstance(metric, str) and metric == "inner_product"


def refuse_negative_distances(metric: Any, user: str) -> None:
    """`user` names something that needs distances of zero or more."""
    if has_negative_distances(metric):
        raise ValueError(
            f'{user} needs distances of zero or more, but those of metric="inner_product" are negated dot '
            'products. Use metric="cosine" or "euclidean" with it.'
        )


def _widest_range(matrix: Any) -> float:
    return float(fit_scaling(matrix, "range")[1].max())


def _for_each_piece(action: Callable[[slice], None], shape: tuple[int, ...], threads: int) -> None:
    """Call `action` on ranges of rows that are small enough to stay in the cache."""
    n_rows, n_columns = shape
    pieces = [slice(*span) for span in chunk_ranges(n_rows, _CELLS_IN_CACHE // n_columns)]
    parallel_map(action, pieces, min(threads, n_rows * n_columns // _CELLS_PER_THREAD + 1))


class MetricSpace:
    """Checks tables, and turns them into the matrices that an index holds and is asked about.

    `scaling` is None, or each column's (shift, spread). Most metrics apply it to differences, which needs no
    copy of the rows; the others have `scales_cells`. `metric` is None if the distances are not compiled.
    """

    def __init__(self, name: Any, params: dict[str, Any], schema: Schema, scaling: Any = None) -> None:
        self.name, self.params, self.schema, self.scaling = name, params, schema, scaling
        self.is_category = np.array([column.kind == "category" for column in schema.columns])
        if self.is_category.any() and name not in METRICS_FOR_CATEGORIES:
            raise ValueError(
                f"Column {self._label(self.is_category.argmax())} holds text or categories, which "
                f'metric={name!r} cannot compare. Use metric="gower", or encode the column as numbers.'
            )
        if name == "haversine" and (len(schema.columns) != 2 or scaling is not None):
            raise ValueError(
                'metric="haversine" needs two columns, latitude and longitude in radians, and scale=None.'
            )
        if name == "precomputed" and scaling is not None:
            raise ValueError("Precomputed distances have no columns to scale. Use scale=None.")
        if name == "inner_product" and scaling is not None:
            raise ValueError('metric="inner_product" takes the cells as they are. Use scale=None.')
        self.query_schema = schema
        if name == "gower":  # It skips a missing cell, but an unseen category differs from every other.
            self.query_schema = Schema(OpenColumn(**column.__getstate__()) for column in schema.columns)
        self.may_overflow = name in ("sqeuclidean", "minkowski")  # On cells far below the limit of float64.
        self.has_order_keys = name == "sqeuclidean"
        self.metric = self._compiled_metric()
        self.scales_cells = scaling is not None and (self.metric is None or name in _BY_ANGLE)

    def __reduce__(self) -> tuple[Any, ...]:
        return MetricSpace, (self.name, self.params, self.schema, self.scaling)

    def _label(self, column: Any) -> str:
        return repr(self.schema.names[column] if self.schema.names else int(column))

    def _compiled_metric(self) -> Metric | None:
        if not (isinstance(self.name, str) and self.name in COMPILED_METRICS):
            return None
        if unknown := self.params.keys() - _PARAMETERS.get(self.name, set()):
            if self.name == "hamming" and unknown == {"w"} and not self.is_category.any():
                return None  # SciPy has a weighted Hamming distance.
            raise ValueError(
                f"metric={self.name!r} has no parameter {min(unknown)!r}. Remove it from metric_params."
            )
        p = float(self.params.get("p", 2))
        if not p >= 1:
            return None
        name = _NAME_OF_POWER.get(p, self.name) if self.name == "minkowski" else self.name
        formula, term = COMPILED_METRICS[name]
        factors = self._column_factors(p)
        caps = np.full(len(factors), np.inf)
        caps[np.flatnonzero(self.is_category)] = 1
        return Metric(
            formula=formula, term=term, p=p if formula == MINKOWSKI else 2.0, factors=factors, caps=caps
        )

    def _column_factors(self, p: float) -> np.ndarray:
        """What each column's difference is multiplied by."""
        if self.name == "haversine":
            return np.ones(3)
        if self.name in (*_BY_ANGLE, "hamming"):
            return np.ones(len(self.is_category))
        factors = self._inverse_spreads()
        if self.name == "seuclidean":
            variances = self._column_parameter("V")
            if not variances.all():
                raise ValueError("metric_params['V'] holds a variance of 0. Leave that column out.")
            factors /= np.sqrt(variances)
        elif "w" in self.params:
            weights = self._column_parameter("w")
            factors *= np.where(weights > 0, weights ** (1 / p), 0)
        return factors

    def _inverse_spreads(self) -> np.ndarray:
        spreads = np.ones(len(self.is_category)) if self.scaling is None else self.scaling[1]
        for_constant_column = 0.0 if self.name == "gower" else 1.0
        inverses = np.where(spreads > 0, 1 / np.maximum(spreads, 1e-308), for_constant_column)
        return np.where(self.is_category, 1.0, inverses)

    def _column_parameter(self, key: str) -> np.ndarray:
        values = np.asarray(self.params.get(key, np.nan), np.float64)
        if values.shape != self.is_category.shape or not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError(
                f"metric_params[{key!r}] must hold {len(self.is_category)} numbers, one for each column, "
                "that are finite and not negative."
            )
        return values

    def check(self, matrix: Any) -> None:
        """Refuse cells that the metric has no meaning for."""
        self.check_values(matrix)
        if self.name == "haversine" and isinstance(matrix, np.ndarray):
            self._check_radians(matrix)
        elif self.name == "inner_product" and matrix.dtype == np.float64:
            self._check_products(matrix if isinstance(matrix, np.ndarray) else matrix.data)

    def _check_products(self, values: np.ndarray) -> None:
        if (largest := np.abs(values).max(initial=0)) > _MAX_PRODUCT_CELL:
            raise ValueError(
                f'Input X holds a number of size {largest:g}, and metric="inner_product" takes none above '
                f"{_MAX_PRODUCT_CELL:g}, as products could overflow. Divide X by a constant."
            )

    def refuse_underflow(self, matrix: Any) -> None:
        """Refuse training rows so close together that their products would all round to the same distance."""
        if self.name not in ("sqeuclidean", "inner_product") or matrix.dtype != np.float64:
            return
        if _widest_range(matrix[:_SAMPLE_ROWS]) >= _MIN_PRODUCT_RANGE:  # This nearly always settles it.
            return
        widest = _widest_range(matrix)
        if 0 < widest < _MIN_PRODUCT_RANGE:
            raise ValueError(
                f"No column of X spans more than {widest:g}, so under metric={self.name!r} products could "
                "underflow, and all rows would seem equally near. Multiply X by a constant."
            )

    def distances_from_keys(self, keys: np.ndarray) -> np.ndarray:
        """Searches order rows by keys, which are the distances unless `has_order_keys`. In place."""
        return squares_from_keys(keys) if self.has_order_keys else keys

    def refuse_overflow(self, distances: np.ndarray) -> None:
        """Rows at an infinite distance tie, so those found are not the nearest but the first."""
        if np.isinf(distances).any():
            way_out = "Use a larger p" if self.params.get("p", 2) < 1 else 'Use metric="euclidean"'
            raise ValueError(
                f"Under metric={self.name!r} the distance to a neighbour is too large for float64, so the "
                f"rows cannot be put in order. {way_out}, or divide X by a constant."
            )

    def _check_radians(self, matrix: np.ndarray) -> None:
        for column, (what, limit) in enumerate([("latitude", np.pi / 2), ("longitude", 2 * np.pi)]):
            largest = np.abs(matrix[:, column], dtype=np.float64).max(initial=0)
            if largest > limit * 1.001:  # Rounding, even to float16, takes a pole no further out.
                raise ValueError(
                    f'metric="haversine" needs latitude and then longitude, in radians, but column '
                    f"{self._label(column)} holds a {what} of size {largest:g}. Convert degrees with "
                    "numpy.radians(X), and check the order of the columns."
                )

    def check_values(self, matrix: Any) -> None:
        """Refuse infinity, and NaN or negative cells where the metric cannot take them."""
        is_dense = isinstance(matrix, np.ndarray)
        values = matrix if is_dense else matrix.data
        if self.name == "precomputed" and values.size and values.min() < 0:
            raise ValueError("Negative values in data passed to precomputed distance matrix.")
        # For one row, counting takes a third of the time of `all`.
        if values.dtype.kind != "f" or np.count_nonzero(np.isfinite(values)) == values.size:
            return
        is_bad = np.isinf(values)
        if not is_bad.any() and self.name not in METRICS_FOR_MISSING:
            is_bad = np.isnan(values) & ~self.is_category if is_dense else np.isnan(values)
        if not is_bad.any():
            return
        at = int(is_bad.argmax())
        column = self._label(at % matrix.shape[1] if is_dense else matrix.indices[at])
        if np.isinf(values.flat[at]):
            raise ValueError(f"Input X contains infinity in column {column}. Distances need finite values.")
        raise ValueError(
            f"Input X contains NaN in column {column}, which metric={self.name!r} cannot compare. Fill "
            'in the missing cells, or use metric="nan_euclidean" or metric="gower".'
        )

    def copy_of(self, table: Table, threads: int) -> Any:
        """A checked copy of the training rows, in their own dtype if kernels read it, and else as floats."""
        if table.is_sparse:
            matrix = table.csr().copy()
            self.check(matrix)
            return matrix
        source = table.matrix
        if source is None or source.dtype not in CELL_TYPES:
            source = matrix = table.dense()  # Converting has made the copy already.
        else:
            matrix = np.empty(source.shape, source.dtype)

        def copy(rows: slice) -> None:
            matrix[rows] = source[rows]
            self.check(matrix[rows])

        _for_each_piece(copy, matrix.shape, threads)
        return matrix

    def queries(self, table: Table, start: int, stop: int, threads: int = 1) -> Any:
        """Some rows of a table, checked, for `Index.nearest` and `Index.within`."""
        if table.is_sparse:
            matrix = table.csr_rows(start, stop)
        else:
            matrix = table.dense(start, stop) if table.matrix is None else table.matrix[start:stop]
        if table.is_sparse or matrix.size <= _CELLS_IN_CACHE:
            self.check(matrix)
        else:
            _for_each_piece(lambda rows: self.check(matrix[rows]), matrix.shape, threads)
        return matrix

    def embed(self, matrix: Any) -> Any:
        """Checked rows as the points that the metric measures. For most metrics they are the same."""
        if not isinstance(matrix, np.ndarray):
            if self.name in _DENSE_ONLY or self.scales_cells:
                setting = f"metric={self.name!r}" + (" and scale" if self.scales_cells else "")
                raise ValueError(f"Sparse input does not work with {setting}. Pass X.toarray().")
            return matrix
        if self.name == "haversine":  # Points on the unit sphere, whose chords give the arcs.
            latitude, longitude = matrix.astype(np.float64).T
            ring = np.cos(latitude)
            return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
        if self.scales_cells:
            matrix = (matrix - self.scaling[0]) * self._inverse_spreads()
        if self.name == "correlation":  # It is the cosine of centred rows.
            matrix = matrix.astype(np.float64) / 4  # Now neither subtraction can overflow.
            matrix -= matrix[:, :1].copy()  # A constant row becomes exactly zero.
            matrix -= (matrix / matrix.shape[1]).sum(axis=1, keepdims=True)
        return matrix
