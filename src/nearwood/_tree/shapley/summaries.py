"""Shapley values boiled down: the largest of each row, and each column's mean size.

Both go through a table a block at a time, so all its values are never held at once.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._data import Table, encode_labels
from ..._runtime import chunk_ranges
from .api import trees_of
from .explainer import Explainer, explainer_of

_BLOCK_VALUES = 1 << 22
_MIN_BLOCK_ROWS = 16
_ROUNDING = 1e-14  # Of the sizes of a row's values and base value together: some 50 units in the last place.


def _blocks(
    explainer: Explainer, table: Table, n_jobs: int | None
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """The rows of each block, with their values and base values."""
    block_rows = max(_BLOCK_VALUES // (table.n_columns * explainer.n_slots), _MIN_BLOCK_ROWS)
    for start, stop in chunk_ranges(table.n_rows, block_rows):
        rows = slice(start, stop)
        yield rows, *explainer.explain(table.take(rows), n_jobs, False)


def total_absolute_values(model: Any, table: Table) -> np.ndarray:
    """Each column's absolute Shapley values, summed over the rows and averaged over classes or outputs."""
    totals = np.zeros(table.n_columns)
    for _, values, _ in _blocks(explainer_of(trees_of(model)), table, model.n_jobs):
        totals += np.abs(values, out=values).sum(axis=0).mean(axis=1)
    return totals


def predicted_slots(model: Any, predicted: np.ndarray) -> np.ndarray:
    """(rows, outputs): where on the last axis of the Shapley values each prediction is explained."""
    predicted = predicted.reshape(len(predicted), -1)
    if not model._classes:
        return np.broadcast_to(np.arange(predicted.shape[1]), predicted.shape)
    first_slots = np.cumsum([0, *map(len, model._classes[:-1])])
    return first_slots + encode_labels(predicted, model._classes, len(predicted))


def without_rounding(effects: np.ndarray, base_values: np.ndarray | float) -> np.ndarray:
    """Terms that cancel can leave 1e-17 where the exact value is 0. That must not be given as a reason."""
    sizes = np.abs(effects)
    noise = (_ROUNDING * sizes).sum(axis=-1) + _ROUNDING * np.abs(base_values)
    return np.where(sizes <= noise[..., None], 0.0, effects)


def largest_first(effects: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` largest in size along the last axis; of equals, the first."""
    return np.argsort(-np.abs(effects), axis=-1, kind="stable")[..., :count]


def top_reasons(model: Any, table: Table, slots: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns that moved each row's value in its slot most, and their Shapley values: (rows, count)."""
    count = min(count, table.n_columns)
    columns = np.empty((table.n_rows, count), np.intp)
    effects = np.empty((table.n_rows, count))
    of_all_slots = explainer_of(trees_of(model))
    for slot in np.unique(slots).tolist():
        explainer, place = of_all_slots.for_slot(slot)
        rows = np.flatnonzero(slots == slot)
        for block, values, base_values in _blocks(explainer, table.take(rows), model.n_jobs):
            in_slot = without_rounding(values[:, :, place], base_values[:, place])
            largest = largest_first(in_slot, count)
            columns[rows[block]] = largest
            effects[rows[block]] = np.take_along_axis(in_slot, largest, axis=1)
    return columns, effects
