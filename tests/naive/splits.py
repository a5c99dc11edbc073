"""The best split by trying every one, straight from the definitions."""

from itertools import combinations

import numpy as np


def loss(y, w, criterion):
    """Weight times impurity, averaged over the outputs."""
    total = 0.0
    for column in y.T:
        if criterion in ("gini", "entropy"):
            shares = np.bincount(column, w) / w.sum()
            shares = shares[shares > 0]
            total += w.sum() * (1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares))
        elif criterion == "absolute_error":
            total += (abs(column[:, None] - column) @ w).min()
        elif criterion == "poisson":
            mean, positive = np.average(column, weights=w), column > 0
            total += w[positive] @ (column[positive] * np.log(column[positive] / mean)) if mean else np.inf
        else:
            total += w @ (column - np.average(column, weights=w)) ** 2
    return total / y.shape[1]


def left_sides(x, nominal):
    """Every way to send rows left, as masks."""
    missing, values = np.isnan(x), np.unique(x[~np.isnan(x)])
    if nominal:
        sides = [np.isin(x, chosen) for n in range(1, len(values) + 1) for chosen in combinations(values, n)]
    else:
        sides = [x <= value for value in values]
    return sides + [side | missing for side in sides if missing.any()]


def gain(y, w, left, criterion):
    return loss(y, w, criterion) - loss(y[left], w[left], criterion) - loss(y[~left], w[~left], criterion)


def best_gain(X, y, w, nominal, criterion, min_leaf=1, min_weight=0.0):
    best = -np.inf
    for x, is_nominal in zip(X.T, nominal, strict=True):
        for left in left_sides(x, is_nominal):
            if (
                min(left.sum(), (~left).sum()) >= min_leaf
                and min(w[left].sum(), w[~left].sum()) >= min_weight
            ):
                best = max(best, gain(y, w, left, criterion))
    return best


def branches(nodes, node, x):
    """The branch that each cell takes at a node."""
    routes = slice(*nodes.route_offsets[node : node + 2])
    if routes.start < routes.stop:
        known = dict(zip(nodes.route_code[routes].tolist(), nodes.route_branch[routes].tolist(), strict=True))
        return np.array([known.get(value, nodes.missing_branch[node]) for value in x.tolist()])
    return np.where(np.isnan(x), nodes.missing_branch[node], x > nodes.threshold[node])


def walk(nodes, X, rows):
    """Yield each node with the rows that reach it."""
    waiting = [(0, rows)]
    while waiting:
        node, rows = waiting.pop()
        yield node, rows
        if nodes.n_children[node]:
            taken = branches(nodes, node, X[rows, nodes.feature[node]])
            waiting += [
                (nodes.first_child[node] + b, rows[taken == b]) for b in range(nodes.n_children[node])
            ]
