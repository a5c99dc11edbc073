"""Choosing the rows to validate on. Rows of weight zero take no part."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..._data import group_codes
from ..settings import Targets

Fold = tuple[np.ndarray, np.ndarray]  # the rows to train on, and the rows to validate on


class _Shuffled(NamedTuple):
    """A *unit* is what stays together: a group, or else a single row."""

    rows: np.ndarray  # Those of positive weight.
    unit_of_row: np.ndarray
    units: np.ndarray  # Sorted by stratum, and shuffled within each.
    stratum: np.ndarray  # Of each of `units`: its class, or 0 for groups and for regression.

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """From a value for each of `units` to one for each of `rows`."""
        by_unit = np.zeros(self.unit_of_row.max() + 1, values.dtype)
        by_unit[self.units] = values
        return by_unit[self.unit_of_row]

    def fold(self, is_held: np.ndarray) -> Fold:
        """`is_held` marks some of `rows`. On a random mask, `compress` is quicker than a subscript."""
        return self.rows.compress(~is_held), self.rows.compress(is_held)


def hold_out(targets: Targets, groups: Any, fraction: float, seed: int) -> Fold:
    """Set aside this fraction of each class, or of the groups. Every class keeps a row to train on."""
    shuffled = _shuffle(targets, groups, seed)
    # A unit is set aside whenever the rounded share of the units so far goes up.
    n_held_so_far = np.floor(np.arange(len(shuffled.units) + 1) * fraction + 0.5)
    is_held = np.diff(n_held_so_far) > 0
    stratum_starts = np.flatnonzero(np.diff(shuffled.stratum, prepend=-1))
    is_all_held = np.logical_and.reduceat(is_held, stratum_starts)
    is_held[stratum_starts[is_all_held]] = False
    if not is_held.any():
        raise ValueError(
            f"validation_fraction={fraction} leaves nothing to validate on, with "
            f"n_samples={len(shuffled.rows)}. Raise it, or pass X_val and y_val."
        )
    return shuffled.fold(shuffled.by_row(is_held))


def cross_validation_folds(cv: Any, X: Any, targets: Targets, groups: Any, seed: int) -> list[Fold]:
    """A number means that many shuffled folds, stratified by class or keeping each group together."""
    if not isinstance(cv, Integral):
        return _given_folds(cv, X, targets, groups)
    n_folds = int(cv)
    shuffled = _shuffle(targets, groups, seed)
    n_units = len(shuffled.units)
    if n_units < n_folds:
        found = f"n_samples={n_units}" if groups is None else f"{n_units} groups"
        raise ValueError(f"cv={cv} needs at least that many, but there are {found}. Use fewer folds.")
    fold_of_row = shuffled.by_row((np.arange(n_units) % n_folds).astype(np.min_scalar_type(n_folds)))
    return [shuffled.fold(fold_of_row == fold) for fold in range(n_folds)]


def _shuffle(targets: Targets, groups: Any, seed: int) -> _Shuffled:
    rows = np.arange(len(targets.y)) if targets.weight is None else np.flatnonzero(targets.weight)
    rng = np.random.default_rng(seed)
    if groups is not None:
        group, _ = group_codes(groups)
        if len(group) != len(targets.y) or group.min() < 0:
            raise ValueError(f"groups must name a group for each of the {len(targets.y)} rows of X.")
        units = rng.permutation(np.flatnonzero(np.bincount(group[rows])))
        return _Shuffled(rows, group[rows], units, np.zeros(len(units), np.intp))
    units = rng.permutation(len(rows))
    if not targets.n_classes:
        return _Shuffled(rows, np.arange(len(rows)), units, np.zeros(len(units), np.intp))
    small_integer = np.min_scalar_type(-targets.n_classes[0])  # NumPy sorts these by radix.
    label = targets.y[rows, 0].astype(small_integer)[units]
    by_label = np.argsort(label, kind="stable")
    return _Shuffled(rows, np.arange(len(rows)), units[by_label], label[by_label])


def _given_folds(cv: Any, X: Any, targets: Targets, groups: Any) -> list[Fold]:
    """The folds of a splitter, or of a list of pairs."""
    y = targets.y[:, 0] if targets.y.shape[1] == 1 else targets.y
    if not (hasattr(X, "shape") and hasattr(X, "__getitem__")):
        X = np.empty((len(y), 0))  # A splitter could not count the rows of a dict of columns.
    pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    folds = [(_usable_rows(train, targets), _usable_rows(test, targets)) for train, test in pairs]
    if not folds:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list.")
    return folds


def _usable_rows(chosen: Any, targets: Targets) -> np.ndarray:
    try:
        rows = np.arange(len(targets.y))[np.asarray(chosen)]
    except IndexError as error:
        raise ValueError(f"cv must give pairs of arrays of row positions: {error}") from None
    rows = rows if targets.weight is None else rows[targets.weight[rows] > 0]
    if not rows.size:
        raise ValueError("cv gave a fold without a row of positive weight.")
    return rows
