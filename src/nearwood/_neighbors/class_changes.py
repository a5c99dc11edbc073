"""Keeping a classifier's sorted classes what a fresh fit would make them, as rows come and go."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from .._data import fit_labels
from .._data.targets import label_positions


def joined_classes(classes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The classes with the new ones among `labels`, and the code there of each old class and each label."""
    codes = label_positions(labels, classes, "y")
    is_new = codes < 0
    if not is_new.any():
        return classes, np.arange(len(classes), dtype=np.int32), codes
    dtype = None if classes.dtype.kind == labels.dtype.kind else object
    (joined,), joined_codes = fit_labels(np.concatenate([classes, labels[is_new]], dtype=dtype), None)
    old_codes, new_codes = np.split(joined_codes[:, 0], [len(classes)])
    codes = old_codes[codes]
    codes[is_new] = new_codes
    return joined, old_codes, codes


def surviving_classes(
    classes: np.ndarray, removed_codes: np.ndarray, remaining_codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The classes without those that have lost their last row, and the code there of each that is left."""
    is_kept = np.ones(len(classes), bool)
    is_kept[removed_codes] = False
    is_kept[remaining_codes] = True
    return classes[is_kept], np.cumsum(is_kept, dtype=np.int32) - 1


def for_known_classes(class_weight: Any, classes: list[np.ndarray]) -> Any:
    """`class_weight` without the labels that are yet to come, or have gone, which would pass for slips."""

    def known_part(rule: Any, labels: np.ndarray) -> Any:
        if not isinstance(rule, Mapping):
            return rule
        return dict(compress(rule.items(), label_positions(rule, labels, "class_weight") >= 0))

    if isinstance(class_weight, list | tuple):
        return list(map(known_part, class_weight, classes))
    return known_part(class_weight, classes[0])
