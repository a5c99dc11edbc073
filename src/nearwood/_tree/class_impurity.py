"""The impurity of a node's classes. The grower works it out, and a compact tree does so again, to the bit."""

import math

import numpy as np

from .._runtime import subkernel


@subkernel
def gini_impurity(class_weights: np.ndarray, total: float) -> float:
    """The sum of p (1 - p). Unlike 1 - sum(p^2), it keeps its digits in a nearly pure node."""
    impurity = 0.0
    for k in range(len(class_weights)):
        weight = class_weights[k]
        if weight > 0:
            impurity += weight / total * ((total - weight) / total)
    return impurity


@subkernel
def entropy(class_weights: np.ndarray, total: float) -> float:
    """The sum of -p log2(p)."""
    bits = 0.0
    for k in range(len(class_weights)):
        if class_weights[k] > 0:
            share = class_weights[k] / total
            bits -= share * math.log2(share)
    return bits
