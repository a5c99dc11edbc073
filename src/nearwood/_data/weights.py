"""Sample weights and class weights."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from .readers import read_column
from .scalars import to_builtin
from .targets import as_numbers, is_flat, label_positions


def read_weights(sample_weight: Any, n_rows: int, *, allow_all_zero: bool = False) -> np.ndarray | None:
    """Weights as a new float64 array: finite, not negative and, by default, not all zero."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    if not is_flat(sample_weight):
        raise ValueError("Sample weights must be 1D array or scalar.")
    weight = np.array(as_numbers(read_column(sample_weight), "sample_weight"), np.float64)
    if len(weight) != n_rows:
        raise ValueError(f"sample_weight.shape == {weight.shape}, expected {(n_rows,)}: one weight a row.")
    return weight if allow_all_zero and not weight.any() else _checked(weight, "sample_weight")


def _checked(weight: np.ndarray, name: str) -> np.ndarray:
    low, high = weight.min(), weight.max()
    if low < 0:
        raise ValueError(f"Negative values in data passed to {name}: {low}. Weights must be zero or more.")
    if not np.isfinite(high):
        raise ValueError(f"Input {name} contains NaN or infinity. Weights must be finite.")
    if high > 1e308 / len(weight):
        raise ValueError(
            f"{name} reaches {high}, so sums of weights would overflow. Divide them all by that."
        )
    if high == 0:
        raise ValueError(f"With this {name} every row's weight is zero. At least one must be positive.")
    return weight


def apply_class_weight(
    class_weight: Any, classes: Sequence[np.ndarray], codes: np.ndarray, weight: np.ndarray | None
) -> np.ndarray | None:
    """Row weights times class weights. "balanced" counts a row of weight 9 as nine rows."""
    if class_weight is None:
        return weight
    if isinstance(class_weight, list | tuple):
        rules = class_weight
    else:
        rules = [class_weight] * (1 if isinstance(class_weight, Mapping) else len(classes))
    if len(rules) != len(classes):
        raise ValueError(f"class_weight needs a list with one dict for each of the {len(classes)} outputs.")
    result = np.ones(len(codes)) if weight is None else weight.copy()
    for rule, labels, column in zip(rules, classes, codes.T, strict=True):
        result *= class_factors(rule, labels, column, weight)[column]
    return _checked(result, "class_weight")


def class_factors(rule: Any, classes: np.ndarray, codes: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    if isinstance(rule, str) and rule == "balanced":
        totals = np.bincount(codes, weight, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0)
    if not isinstance(rule, Mapping):
        raise ValueError(f'class_weight={rule!r} is not valid. Use None, "balanced" or {{label: weight}}.')
    positions = label_positions(rule, classes, "class_weight").tolist()
    given = dict(zip(positions, rule.values(), strict=True))
    spare = [to_builtin(label) for label, position in zip(rule, positions, strict=True) if position < 0]
    unweighted = [to_builtin(label) for code, label in enumerate(classes) if code not in given]
    # A fold may lack a class, so a spare key is a mistake only beside a class that has no weight.
    if spare and unweighted:
        raise ValueError(f"The classes, {unweighted}, are not in class_weight, which names {spare}.")
    return np.array([given.get(code, 1.0) for code in range(len(classes))], np.float64)
