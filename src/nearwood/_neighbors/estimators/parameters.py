"""What each parameter of the neighbour estimators may be. `metrics/metric_space.py` checks the metric's."""

from typing import Any

import numpy as np

from ..._data.validation import CALLABLE, NONE, Constraint, check, integer, one_of
from ..metrics.metric_space import has_negative_distances, refuse_negative_distances


def _are_radii(value: Any, least: float = 0) -> bool:
    radii = np.asarray(value)
    return radii.dtype.kind in "iuf" and radii.ndim <= 1 and bool((radii >= least).all())


_COUNT = integer(1, bools=False)
_SIGNED_RADIUS = Constraint("a number", lambda value: _are_radii(value, -np.inf))
CONSTRAINTS = {
    "n_neighbors": _COUNT,
    "max_neighbors": _COUNT,
    "leaf_size": _COUNT,
    "radius": Constraint("a number of at least 0", _are_radii),
    "algorithm": one_of("auto", "brute", "kd_tree", "ball_tree"),
    "scale": one_of("standard", "range") | NONE,
    "weights": one_of("uniform", "distance") | CALLABLE | NONE,
    "tie_break": one_of("first", "nearest"),
    "mode": one_of("connectivity", "distance"),
}


def check_parameter(estimator: Any, name: str, value: Any) -> None:
    """For a value that was given to the estimator, or to one of its methods."""
    is_signed = name == "radius" and has_negative_distances(estimator.metric)
    check(name, value, _SIGNED_RADIUS if is_signed else CONSTRAINTS[name], type(estimator).__name__)
    if name == "weights" and value == "distance":
        refuse_negative_distances(estimator.metric, 'weights="distance"')


def read_row_mask(rows: Any, n_numbers: int, name: str) -> np.ndarray:
    """A new array with a bool for each row number, from such a mask or from the numbers to mark."""
    given = np.array(list(rows) if isinstance(rows, set | frozenset) else rows, ndmin=1)
    if given.ndim > 1 or (given.size and given.dtype.kind not in "biu") or np.ma.is_masked(rows):
        raise ValueError(
            f"{name} must be a list of row numbers, or a boolean mask with no value missing, but has "
            f"dtype {given.dtype} and shape {given.shape}."
        )
    if given.dtype == bool:
        if len(given) != n_numbers:
            raise ValueError(
                f"{name} has {len(given)} booleans, but needs one for each of the {n_numbers} rows that were "
                "fitted or added, removed ones included. Or give the row numbers."
            )
        return given
    mask = np.zeros(n_numbers, bool)
    if given.size:
        lowest, highest = given.min(), given.max()
        if lowest < 0 or highest >= n_numbers:
            raise ValueError(
                f"{name} holds {lowest if lowest < 0 else highest}, but rows are numbered from 0 to "
                f"{n_numbers - 1}."
            )
        if highest <= 1 and len(given) > 2:
            raise ValueError(
                f"{name} holds only zeros and ones. If it is a mask, convert it with astype(bool)."
            )
        mask[given] = True
    return mask
