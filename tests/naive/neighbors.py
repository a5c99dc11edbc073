"""Distances by their formulas, and neighbours by sorting them all."""

import numpy as np


def euclidean(X, queries):
    """By `hypot`, which neither overflows nor underflows."""
    return np.array([np.hypot.reduce(np.abs(X.astype(float) - query), axis=1) for query in queries])


def textbook_distances(X, queries, metric, p=2):
    """Every distance by its formula, as (query, row)."""
    x, y = X.astype(np.longdouble)[None], queries.astype(np.longdouble)[:, None]
    differences = np.abs(x - y)
    known = (differences == differences).sum(axis=2)
    differences = np.nan_to_num(differences)

    def norm(vectors, p):
        largest = np.abs(vectors).max(axis=2, keepdims=True)  # Dividing by it keeps the powers in range.
        shares = np.abs(vectors / np.where(largest, largest, 1)).astype(float)
        return largest[..., 0] * (shares**p).sum(axis=2) ** (1 / p)

    def direction(vectors):
        return np.nan_to_num(vectors / norm(vectors, 2)[..., None])

    def gower():
        ranges = np.fmax.reduce(x, axis=1) - np.fmin.reduce(x, axis=1)
        return np.where(known, np.where(ranges > 0, differences / ranges, 0).sum(axis=2) / known, 1)

    formulas = {
        "euclidean": lambda: norm(differences, 2),
        "sqeuclidean": lambda: (differences**2).sum(axis=2),
        "manhattan": lambda: differences.sum(axis=2),
        "chebyshev": lambda: differences.max(axis=2),
        "minkowski": lambda: norm(differences, p),
        "cosine": lambda: 1 - (direction(x) * direction(y)).sum(axis=2),
        "inner_product": lambda: -(x * y).sum(axis=2),
        "hamming": lambda: (x != y).mean(axis=2),
        "nan_euclidean": lambda: np.where(known, norm(differences, 2) * np.sqrt(X.shape[1] / known), np.inf),
        "gower": gower,
    }
    return formulas[metric]().astype(float)


def full_sort(distances, k):
    rows = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, rows, axis=1), rows
