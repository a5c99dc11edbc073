"""scikit-learn rounds its input to float32 before it compares. This undoes the harm of that."""

from typing import NamedTuple

import numpy as np

from .._tree.rounding import MAX_FLOAT32, floor_to_float32, to_float32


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
        max_start = _rank(np.array([MAX_FLOAT32], np.float32))[0] - len(floors)
        ranks = np.maximum.accumulate(floors - position).clip(max=max_start) + position
        stays = (ranks == floors) & (np.abs(thresholds) < MAX_FLOAT32)
        return cls(thresholds, np.where(stays, thresholds, _from_rank(ranks)))

    def translate(self, thresholds: np.ndarray) -> np.ndarray:
        """The new threshold for each of these."""
        return self.new_thresholds[np.searchsorted(self.thresholds, thresholds)]

    def round(self, cells: np.ndarray) -> np.ndarray:
        last_left = floor_to_float32(self.new_thresholds)
        first_right = np.nextafter(last_left, np.float32(np.inf))
        interval = np.searchsorted(self.thresholds, cells)
        low = np.insert(first_right, 0, -MAX_FLOAT32)[interval]
        high = np.append(last_left, np.float32(MAX_FLOAT32))[interval]
        return np.clip(to_float32(cells), low, high)


def _rank(values: np.ndarray) -> np.ndarray:
    """Number the float32 values in order: 0 for zero, 1 for the next one up, -1 for the next one down."""
    magnitude = np.abs(values).view(np.int32).astype(np.int64)
    return np.where(values < 0, -magnitude, magnitude)


def _from_rank(ranks: np.ndarray) -> np.ndarray:
    magnitude = np.abs(ranks).astype(np.int32).view(np.float32)
    return np.where(ranks < 0, -magnitude, magnitude)
