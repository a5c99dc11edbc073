"""The least cost of any tree, by trying every one. A set of rows is an integer with a bit for each."""

import functools
from fractions import Fraction

import numpy as np


def _as_set(mask):
    return sum(1 << int(row) for row in np.flatnonzero(mask))


def every_test(X, categorical):
    tests = set()
    for feature, cells in enumerate(X.T):
        missing = _as_set(np.isnan(cells))
        for value in np.unique(cells[~np.isnan(cells)]):
            left = _as_set(cells == value if feature in categorical else cells <= value)
            tests |= {left, left | missing, missing}
    return tests


def least_cost(X, y, weight, depth, ccp_alpha=0.0, categorical=()):
    """As a share of all weight: the errors, and `ccp_alpha` for each leaf."""
    fractions = [Fraction(float(each)) for each in weight]
    scale = max(each.denominator for each in fractions) * Fraction(ccp_alpha).denominator
    whole = [int(each * scale) for each in fractions]
    price = int(Fraction(ccp_alpha) * sum(whole))
    tests = every_test(X, categorical)

    @functools.cache
    def best(rows, depth):
        if depth == 0:
            by_class = {}
            for row, label in enumerate(y.tolist()):
                by_class[label] = by_class.get(label, 0) + whole[row] * (rows >> row & 1)
            return sum(by_class.values()) - max(by_class.values()) + price
        lefts = {rows & test for test in tests} - {0, rows}
        return min([best(rows, 0), *(best(left, depth - 1) + best(rows ^ left, depth - 1) for left in lefts)])

    return best((1 << len(y)) - 1, depth) / sum(whole)
