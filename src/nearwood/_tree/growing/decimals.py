"""Thresholds that are float32 training values, made to hold for the decimals that those stand for."""

import numpy as np


def cover_decimals(thresholds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Raise the float32 0.699999988 to 0.7, so that a cell of 0.7 goes left in either precision.

    Each threshold is one of the sorted training `values`, and stays below the next larger one.
    """
    if (thresholds == np.floor(thresholds)).all():
        return thresholds
    decimals = np.array([float(f"{each:.7g}") for each in thresholds.tolist()])  # Float32 holds 7 digits.
    with np.errstate(over="ignore"):
        is_rounded = (decimals.astype(np.float32) == thresholds) & (thresholds != np.floor(thresholds))
    following = values.take(np.searchsorted(values, thresholds, "right"), mode="clip")
    return np.where(is_rounded & (thresholds < decimals) & (decimals < following), decimals, thresholds)
