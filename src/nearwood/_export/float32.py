"""scikit-learn rounds its input to float32 before it compares. This finds, or undoes, the harm of that."""

from typing import NamedTuple

import numpy as np

from .._tree.nodes import Nodes
from .._tree.topology import parents

_MAX = float(np.finfo(np.float32).max)
_MIN_NORMAL = float(np.finfo(np.float32).smallest_normal)
# A threshold of at most this many digits comes from data with a fixed number of decimals, not from chance.
_MAX_GRID_DIGITS = 12
# A large threshold with so few significant bits, such as 25,000,000, lies between round numbers.
_ROUND_NUMBER_BITS = 20


def to_float32(values: np.ndarray) -> np.ndarray:
    """The nearest finite float32; NaN stays."""
    return np.clip(values, -_MAX, _MAX).astype(np.float32)


def floor_to_float32(values: np.ndarray) -> np.ndarray:
    nearest = to_float32(values)
    is_above = (nearest > values) & (nearest > -_MAX)
    return np.nextafter(nearest, np.float32(-np.inf), out=nearest, where=is_above)


class SafeRounding(NamedTuple):
    """Rounds a column to float32 so that each cell stays on its side of every threshold.

    A cell moves by a step or so where plain rounding would cross a threshold. Thresholds with no float32
    between them are first moved apart, and the converted tree must test `new_thresholds`.
    """

    thresholds: np.ndarray  # ascending, distinct and below infinity
    new_thresholds: np.ndarray

    @classmethod
    def around(cls, thresholds: np.ndarray) -> "SafeRounding":
        thresholds = np.unique(thresholds)
        # Each threshold needs a float32 of its own at or below it, and the last one another above it.
        # Ranks increase strictly when rank - position never falls.
        floors = _rank(floor_to_float32(thresholds))
        position = np.arange(len(floors))
        max_start = _rank(np.array([_MAX], np.float32))[0] - len(floors)
        ranks = np.maximum.accumulate(floors - position).clip(max=max_start) + position
        stays = (ranks == floors) & (np.abs(thresholds) < _MAX)
        return cls(thresholds, np.where(stays, thresholds, _from_rank(ranks)))

    def translate(self, thresholds: np.ndarray) -> np.ndarray:
        """The new threshold for each of these."""
        return self.new_thresholds[np.searchsorted(self.thresholds, thresholds)]

    def round(self, cells: np.ndarray) -> np.ndarray:
        last_left = floor_to_float32(self.new_thresholds)
        first_right = np.nextafter(last_left, np.float32(np.inf))
        interval = np.searchsorted(self.thresholds, cells)
        low = np.insert(first_right, 0, -_MAX)[interval]
        high = np.append(last_left, np.float32(_MAX))[interval]
        return np.clip(to_float32(cells), low, high)


def _rank(values: np.ndarray) -> np.ndarray:
    """Number the float32 values in order: 0 for zero, 1 for the next one up, -1 for the next one down."""
    magnitude = np.abs(values).view(np.int32).astype(np.int64)
    return np.where(values < 0, -magnitude, magnitude)


def _from_rank(ranks: np.ndarray) -> np.ndarray:
    magnitude = np.abs(ranks).astype(np.int32).view(np.float32)
    return np.where(ranks < 0, -magnitude, magnitude)


def column_finer_than_float32(nodes: Nodes) -> int | None:
    """A column whose thresholds show that its training values lay closer together than float32 resolves."""
    cuts = np.flatnonzero(np.isfinite(nodes.threshold))
    cuts = cuts[np.argsort(nodes.feature[cuts], kind="stable")]
    columns, starts = np.unique(nodes.feature[cuts], return_index=True)
    parent = parents(nodes)
    for column, group in zip(columns.tolist(), np.split(cuts, starts[1:]), strict=False):
        thresholds = nodes.threshold[group]
        if _has_finer_grid(thresholds) or _encloses_no_float32(group, thresholds, parent):
            return column
    return None


def _has_finer_grid(thresholds: np.ndarray) -> bool:
    """Whether float32 steps over the whole numbers, or the decimals, that the thresholds lie between."""
    size = np.abs(thresholds)
    is_extreme = (size > _MAX) | ((size < _MIN_NORMAL) & (size > 0))
    skips_whole_numbers = (size >= 2**24) & ~_fits_in_bits(size, _ROUND_NUMBER_BITS)
    if (is_extreme | skips_whole_numbers).any():
        return True
    # The midpoint of two neighbouring float32 values has 25 significant bits, and proves nothing.
    size = size[~_fits_in_bits(size, 25)]
    for threshold in size.tolist():
        if abs(float(f"{threshold:.{_MAX_GRID_DIGITS}g}") - threshold) > 2 * np.spacing(threshold):
            return False  # The column has no fixed number of decimals.
    return any(_grid_step(threshold) <= np.spacing(np.float32(threshold)) for threshold in size.tolist())


def _fits_in_bits(values: np.ndarray, n_bits: int) -> np.ndarray:
    mantissa, _ = np.frexp(values)
    return mantissa * 2**n_bits % 1 == 0


def _grid_step(threshold: float) -> float:
    """The least distance between two values with this midpoint and no more decimals: 0.1 for 2.45."""
    digits, exponent = f"{threshold:.{_MAX_GRID_DIGITS - 1}e}".split("e")
    decimals = digits[2:].rstrip("0")
    last_place = 10.0 ** (int(exponent) - len(decimals))
    return last_place * (10 if decimals.endswith("5") else 2)


def _encloses_no_float32(group: np.ndarray, thresholds: np.ndarray, parent: np.ndarray) -> bool:
    """Whether two tests on one path have training rows between their thresholds, but no float32."""
    floors = floor_to_float32(thresholds)
    _, which, counts = np.unique(floors, return_inverse=True, return_counts=True)
    is_shared = counts[which] > 1
    floor_of = dict(zip(group[is_shared].tolist(), floors[is_shared].tolist(), strict=True))
    for node, floor in floor_of.items():
        while (node := parent.item(node)) >= 0:
            if floor_of.get(node) == floor:
                return True
    return False
