"""What a tree remembers of its training weights, so that its readers can tell weights from row counts."""

import numpy as np

from ..settings import Targets


def class_row_weights(targets: Targets) -> np.ndarray | None:
    """For each class of the first output, the weight that all its rows have. None if no row was weighted.

    It is NaN throughout if some class has rows of different weights. Regression counts as one class.
    """
    y, n_classes, weight = targets
    if weight is None:
        return None
    codes = y[:, 0] if n_classes else np.zeros(len(y), np.intp)
    if not weight.all():  # A row of weight zero counts as absent.
        codes = codes[weight > 0]
        weight = weight[weight > 0]
    by_class = np.ones(n_classes[0] if n_classes else 1)
    by_class[codes] = weight
    if not np.array_equal(by_class[codes], weight):
        return np.full(len(by_class), np.nan)
    return None if (by_class == 1).all() else by_class
