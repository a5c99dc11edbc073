"""Shapley values from their definition: a sum over all subsets of the columns."""

from itertools import combinations
from math import factorial

import numpy as np

from .trees import branch_of, children


def expected_value(nodes, value, row, known, node=0):
    """The prediction if the row follows the tests on `known` columns, and training weight elsewhere."""
    below = children(nodes, node)
    if not below:
        return value[node]
    branch = branch_of(nodes, node, row) if nodes.feature[node] in known else -1
    if branch >= 0:
        return expected_value(nodes, value, row, known, below[branch])
    parts = [nodes.weight[child] * expected_value(nodes, value, row, known, child) for child in below]
    return sum(parts) / nodes.weight[below].sum()


def shapley_values(nodes, value, row):
    """(columns, outputs, classes)."""
    n = len(row)
    subsets = [frozenset(some) for size in range(n + 1) for some in combinations(range(n), size)]
    worth = {subset: expected_value(nodes, value, row, subset) for subset in subsets}
    result = np.zeros((n, *value.shape[1:]))
    for subset in subsets:
        for column in set(range(n)) - subset:
            chance = factorial(len(subset)) * factorial(n - len(subset) - 1) / factorial(n)
            result[column] += chance * (worth[subset | {column}] - worth[subset])
    return result
