"""Choosing the rows to validate on. Rows of weight zero take no part."""

from numbers import Integral
from typing import Any

import numpy as np

from ..._data import group_codes
from ..settings import Targets

Fold = tuple[np.ndarray, np.ndarray]  # the rows to train on, and the rows to validate on


def hold_out(targets: Targets, groups: Any, fraction: float, seed: int) -> Fold:
    """Set aside this fraction of each class, or of the groups. Every class keeps a row to train on."""
    rows, unit, order, stratum = _shuffle(targets, groups, seed)
    held = np.diff(np.floor(np.arange(len(order) + 1) * fraction + 0.5)) > 0
    starts = np.flatnonzero(np.diff(stratum, prepend=-1))
    held[starts[np.logical_and.reduceat(held, starts)]] = False
    if not held.any():
        raise ValueError(
            f"validation_fraction={fraction} leaves nothing to validate on, with n_samples={len(rows)}. "
            "Raise it, or pass X_val and y_val."
        )
    is_held = np.zeros(unit.max() + 1, bool)
    is_held[order] = held
    return rows[~is_held[unit]], rows[is_held[unit]]


def cross_validation_folds(cv: Any, X: Any, targets: Targets, groups: Any, seed: int) -> list[Fold]:
    """A number means that many shuffled folds, stratified by class or keeping each group together."""
    if not isinstance(cv, Integral):
        y = targets.y[:, 0] if targets.y.shape[1] == 1 else targets.y
        if not (hasattr(X, "shape") and hasattr(X, "__getitem__")):
            X = np.empty((len(y), 0))  # A splitter could not count the rows of a dict of columns.
        given = cv.split(X, y, groups) if hasattr(cv, "split") else cv
        folds = [(_usable(train, targets), _usable(test, targets)) for train, test in given]
        if not folds:
            raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list.")
        return folds
    rows, unit, order, _ = _shuffle(targets, groups, seed)
    if len(order) < int(cv):
        found = f"n_samples={len(order)}" if groups is None else f"{len(order)} groups"
        raise ValueError(f"cv={cv} needs at least that many, but there are {found}. Use fewer folds.")
    fold_of_unit = np.zeros(unit.max() + 1, np.intp)
    fold_of_unit[order] = np.arange(len(order)) % int(cv)
    fold = fold_of_unit[unit]
    return [(rows[fold != index], rows[fold == index]) for index in range(int(cv))]


def _shuffle(targets: Targets, groups: Any, seed: int) -> tuple[np.ndarray, ...]:
    """The rows that count and each one's unit (itself, or its group); the units, shuffled within strata."""
    rows = np.arange(len(targets.y)) if targets.weight is None else np.flatnonzero(targets.weight)
    rng = np.random.default_rng(seed)
    if groups is not None:
        codes, _ = group_codes(groups)
        if len(codes) != len(targets.y) or codes.min() < 0:
            raise ValueError(f"groups must name a group for each of the {len(targets.y)} rows of X.")
        order = rng.permutation(np.flatnonzero(np.bincount(codes[rows])))
        return rows, codes[rows], order, np.zeros(len(order), np.intp)
    order = rng.permutation(len(rows))
    if not targets.n_classes:
        return rows, np.arange(len(rows)), order, np.zeros(len(order), np.intp)
    label = targets.y[rows[order], 0].astype(np.min_scalar_type(-targets.n_classes[0]))  # For a radix sort.
    by_label = np.argsort(label, kind="stable")
    return rows, np.arange(len(rows)), order[by_label], label[by_label]


def _usable(chosen: Any, targets: Targets) -> np.ndarray:
    try:
        rows = np.arange(len(targets.y))[np.asarray(chosen)]
    except IndexError as error:
        raise ValueError(f"cv must give pairs of arrays of row positions: {error}") from None
    rows = rows if targets.weight is None else rows[targets.weight[rows] > 0]
    if not rows.size:
        raise ValueError("cv gave a fold without a row of positive weight.")
    return rows
