"""What each parameter of the neighbour estimators may be. `metrics/metric_space.py` checks the metric's."""

from typing import Any

import numpy as np

from ..._data.validation import CALLABLE, NONE, Constraint, check, integer, one_of


def _are_radii(value: Any) -> bool:
    radii = np.asarray(value)
    return radii.dtype.kind in "iuf" and radii.ndim <= 1 and bool((radii >= 0).all())


_COUNT = integer(1, bools=False)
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
    check(name, value, CONSTRAINTS[name], type(estimator).__name__)
