"""What "near" means for one model: the metric, and the scale of each column as learned at fit."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from ..._data import Schema, Table
from ..._runtime import chunk_ranges, parallel_map
from . import distance
from .distance import Metric

_CODES = {
    "euclidean": distance.EUCLIDEAN,
    "seuclidean": distance.EUCLIDEAN,
    "sqeuclidean": distance.SQEUCLIDEAN,
    "haversine": distance.HAVERSINE,
    "cosine": distance.COSINE,
    "correlation": distance.COSINE,
    "manhattan": distance.MANHATTAN,
    "chebyshev": distance.CHEBYSHEV,
    "minkowski": distance.MINKOWSKI,
    "hamming": distance.HAMMING,
    "nan_euclidean": distance.NAN_EUCLIDEAN,
    "gower": distance.GOWER,
}
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_BY_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_PARAMETERS = {"minkowski": {"p", "w"}, "seuclidean": {"V"}}
_BLOCK_CELLS = 1 << 18
MIXED_METRICS, MISSING_METRICS = ("gower", "hamming"), ("gower", "nan_euclidean")


def resolve_metric(metric: Any, p: Any, given: Any) -> tuple[Any, dict[str, Any]]:
    """The metric's usual name, or the user's own object, and its parameters."""
    if not isinstance(given, dict | None):
        raise ValueError(f"metric_params={given!r} is not valid. Use a dict or None.")
    params = {name: value for name, value in (given or {}).items() if value is not None}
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
    return (
        (_BY_POWER[float(p)], params) if p in _BY_POWER and not params else (name, params | {"p": float(p)})
    )


def fit_scaling(matrix: Any, scale: str) -> tuple[np.ndarray, np.ndarray]:
    """Each column's (minimum, range) or (mean, standard deviation), over its known cells."""
    is_sparse = sparse.issparse(matrix)
    if is_sparse:
        low, high = (end.toarray().ravel() for end in (matrix.min(axis=0), matrix.max(axis=0)))
    else:
        low, high = np.fmin.reduce(matrix, axis=0), np.fmax.reduce(matrix, axis=0)
    low, high = (np.nan_to_num(end.astype(np.float64)) for end in (low, high))
    with np.errstate(over="ignore"):
        extent = np.minimum(high - low, np.finfo(float).max)
    if scale == "range":
        return low, extent
    unit, (n_rows, width) = np.where(extent > 0, extent, 1), matrix.shape  # In this unit no square overflows.

    def mean_power(centre: np.ndarray, power: int) -> np.ndarray:
        if is_sparse:
            at = matrix.indices
            stored = np.bincount(at, ((matrix.data - centre[at]) / unit[at]) ** power, width)
            return (stored + (n_rows - np.bincount(at, minlength=width)) * (-centre / unit) ** power) / n_rows
        sums, known = np.zeros(width), np.zeros(width)
        for start, stop in chunk_ranges(n_rows, _BLOCK_CELLS // width):
            terms = ((matrix[start:stop] - centre) / unit) ** power
            is_known = terms == terms
            sums, known = sums + terms.sum(axis=0, where=is_known), known + is_known.sum(axis=0)
        return sums / np.maximum(known, 1)

    mean = low + mean_power(low, 1) * unit
    return mean, np.sqrt(mean_power(mean, 2)) * unit


class MetricSpace:
    """Turns tables into the matrices that an index holds and is asked about.

    `scaling` is None, or each column's (shift, spread). Most metrics apply it to gaps, not to cells.
    `metric` is None if the distances are not compiled, but scikit-learn's or the user's.
    """

    def __init__(self, name: Any, params: dict[str, Any], schema: Schema, scaling: Any = None) -> None:
        self.name, self.params, self.schema, self.scaling = name, params, schema, scaling
        self.is_category = np.array([column.kind == "category" for column in schema.columns])
        if self.is_category.any() and name not in MIXED_METRICS:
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
        self.metric = self._compiled()
        self.moves_cells = scaling is not None and (self.metric is None or name in ("cosine", "correlation"))

    def __reduce__(self) -> tuple[Any, ...]:
        return MetricSpace, (self.name, self.params, self.schema, self.scaling)

    def _label(self, column: Any) -> str:
        return repr(self.schema.names[column] if self.schema.names else int(column))

    def _factors(self) -> np.ndarray:
        spread = np.ones(len(self.is_category)) if self.scaling is None else self.scaling[1]
        constant = 0.0 if self.name == "gower" else 1.0
        factors = np.where(spread > 0, 1 / np.maximum(spread, 1e-308), constant)
        return np.where(self.is_category, 1.0, factors)

    def _per_column(self, key: str) -> np.ndarray:
        values = np.asarray(self.params.get(key, np.nan), np.float64)
        if values.shape != self.is_category.shape or not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError(
                f"metric_params[{key!r}] must hold {len(self.is_category)} numbers, one for each column, "
                "that are finite and not negative."
            )
        return values

    def _compiled(self) -> Metric | None:
        if not (isinstance(self.name, str) and self.name in _CODES):
            return None
        if unknown := self.params.keys() - _PARAMETERS.get(self.name, set()):
            if self.name == "hamming" and unknown == {"w"} and not self.is_category.any():
                return None
            raise ValueError(
                f"metric={self.name!r} has no parameter {min(unknown)!r}. Remove it from metric_params."
            )
        p = float(self.params.get("p", 2))
        if not p >= 1:
            return None
        code = _CODES[_BY_POWER.get(p, self.name) if self.name == "minkowski" else self.name]
        factors = self._factors()
        if self.name in ("cosine", "correlation", "hamming", "haversine"):
            factors = np.ones(3 if self.name == "haversine" else len(factors))
        elif self.name == "seuclidean":
            if not self._per_column("V").all():
                raise ValueError("metric_params['V'] holds a variance of 0. Leave that column out.")
            factors /= np.sqrt(self._per_column("V"))
        elif "w" in self.params:
            factors *= np.where(self._per_column("w") > 0, self._per_column("w") ** (1 / p), 0)
        caps = (
            np.where(self.is_category, 1, np.inf)
            if self.name in MIXED_METRICS
            else np.full(len(factors), np.inf)
        )
        p = p if code == distance.MINKOWSKI else 2.0
        return Metric(code=code, term=distance.TERMS[code], p=p, factors=factors, caps=caps)

    def check(self, matrix: Any) -> None:
        """Refuse cells that the metric has no meaning for."""
        self.check_values(matrix)
        if self.name == "haversine" and isinstance(matrix, np.ndarray):
            self._check_radians(matrix)

    def _check_radians(self, matrix: np.ndarray) -> None:
        largest = np.abs(matrix, dtype=np.float64).max(axis=0, initial=0)
        for column, (what, limit) in enumerate([("latitude", np.pi / 2), ("longitude", 2 * np.pi)]):
            if largest[column] > limit * 1.001:  # Rounding, even to float16, may take a pole this far out.
                raise ValueError(
                    f'metric="haversine" needs latitude and then longitude, in radians, but column '
                    f"{self._label(column)} holds a {what} of size {largest[column]:g}. Convert degrees with "
                    "numpy.radians(X), and check the order of the columns."
                )

    def check_values(self, matrix: Any) -> None:
        """Refuse infinity, and NaN or negative cells where the metric cannot take them."""
        is_dense = isinstance(matrix, np.ndarray)
        values = matrix if is_dense else matrix.data
        if self.name == "precomputed" and values.size and values.min() < 0:
            raise ValueError("Negative values in data passed to precomputed distance matrix.")
        if values.dtype.kind != "f" or np.isfinite(values).all():
            return
        bad = np.isinf(values)
        if not bad.any() and self.name not in MISSING_METRICS:
            bad = np.isnan(values) & ~self.is_category if is_dense else np.isnan(values)
        if bad.any():
            at = int(bad.argmax())
            column = self._label(at % matrix.shape[1] if is_dense else matrix.indices[at])
            if np.isinf(values.flat[at]):
                raise ValueError(
                    f"Input X contains infinity in column {column}. Distances need finite values."
                )
            raise ValueError(
                f"Input X contains NaN in column {column}, which metric={self.name!r} cannot compare. Fill "
                'in the missing cells, or use metric="nan_euclidean" or metric="gower".'
            )

    def copy_of(self, table: Table, threads: int) -> Any:
        """A checked copy of the training rows, as uint8, float32 or float64, whichever they need."""
        if table.is_sparse:
            self.check(matrix := table.csr().copy())
            return matrix
        source = table.matrix
        if source is None or source.dtype not in (np.float64, np.float32, np.uint8):
            source = matrix = table.dense()
        else:
            matrix = np.empty(source.shape, source.dtype)

        def copy(span: tuple[int, int]) -> None:
            for start, stop in chunk_ranges(span[1] - span[0], _BLOCK_CELLS // 4 // table.n_columns):
                part = slice(span[0] + start, span[0] + stop)
                matrix[part] = source[part]
                self.check(matrix[part])

        parallel_map(copy, chunk_ranges(table.n_rows, 8 * _BLOCK_CELLS // table.n_columns), threads)
        return matrix

    def placed(self, matrix: Any) -> Any:
        """Checked rows, moved to where the metric measures them."""
        if not isinstance(matrix, np.ndarray):
            if self.name in (*MISSING_METRICS, "haversine", "correlation") or self.moves_cells:
                setting = f"metric={self.name!r}{' and scale' * self.moves_cells}"
                raise ValueError(f"Sparse input does not work with {setting}. Pass X.toarray().")
            return matrix
        if self.name == "haversine":  # Points on the unit sphere, whose chords give the arcs.
            latitude, longitude = matrix.astype(np.float64).T
            ring = np.cos(latitude)
            return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
        if self.moves_cells:
            matrix = (matrix - self.scaling[0]) * self._factors()
        if self.name == "correlation":  # The cosine of centred rows. A constant row becomes exactly zero.
            matrix = matrix.astype(np.float64) / 4
            matrix -= matrix[:, :1].copy()
            matrix -= (matrix / matrix.shape[1]).sum(axis=1, keepdims=True)
        return matrix

    def queries(self, table: Table, start: int, stop: int) -> Any:
        """Some rows of a table, checked, for `Index.nearest` and `Index.within`."""
        if table.is_sparse:
            matrix = table.csr_rows(start, stop)
        else:
            matrix = table.dense(start, stop) if table.matrix is None else table.matrix[start:stop]
        self.check(matrix)
        return matrix
