"""Kernels do not check bounds, so node arrays from outside are checked here first."""

from typing import Any

import numpy as np

from .nodes import ALL_BRANCHES, LEAF, Nodes
from .topology import ranges

DTYPES = (  # Of the fields of `Nodes`, in order.
    *map(np.dtype, ("i4", "f8", "i4", "i4", "i4")),  # the tests and links
    *map(np.dtype, ("i8", "i4", "i4")),  # the routes
    *map(np.dtype, ("i8", "f8", "f8", "f8")),  # the statistics
)


def require(condition: Any, complaint: str) -> None:
    if not np.all(condition):
        raise ValueError(f"Not a valid tree: {complaint}.")


def checked_nodes(
    arrays: Any, n_levels: np.ndarray, n_classes: list[int], has_fractional_rows: bool
) -> Nodes:
    """Turn a dict of arrays into `Nodes`, or raise ValueError unless they keep every rule of that class."""
    require(isinstance(arrays, dict) and set(arrays) == set(Nodes._fields), "it lacks its node arrays")
    for name, dtype in zip(Nodes._fields, DTYPES, strict=True):
        array = arrays[name]
        require(isinstance(array, np.ndarray) and array.dtype == dtype, f"{name} is not an array of {dtype}")
    nodes = Nodes(**arrays)
    count = nodes.feature.size
    n_routes = nodes.route_code.size
    require(count > 0 and nodes.value.ndim == 3 and nodes.value.size > 0, "it has no nodes or no values")
    shapes = {
        "route_offsets": (count + 1,),
        "route_code": (n_routes,),
        "route_branch": (n_routes,),
        "value": (count, len(n_classes) or nodes.value.shape[1], max(n_classes, default=1)),
    }
    for name, array in arrays.items():
        require(array.shape == shapes.get(name, (count,)), f"{name} has the wrong shape")
    _check_links(nodes, len(n_levels), has_fractional_rows)
    _check_routes(nodes, n_levels)
    _check_statistics(nodes, n_classes)
    return nodes


def _check_links(nodes: Nodes, n_features: int, has_fractional_rows: bool) -> None:
    count = len(nodes.feature)
    require((nodes.n_children == 0) | (nodes.n_children > 1), "a node has an impossible number of children")
    require(nodes.n_children.sum(dtype=np.int64) == count - 1, "nodes and children do not add up")
    leaf = nodes.n_children == 0
    inner = np.flatnonzero(nodes.n_children)
    require((nodes.feature[leaf] == LEAF) & (nodes.first_child[leaf] == LEAF), "a leaf has a test")
    require(nodes.missing_branch[leaf] == 0, "a leaf has a branch for missing cells")
    first = nodes.first_child[inner].astype(np.int64)
    n_children = nodes.n_children[inner]
    require((first > inner) & (first + n_children <= count), "a child is out of range or before its parent")
    require(np.bincount(ranges(first, n_children), minlength=count)[1:] == 1, "a node has two parents")
    require((nodes.feature[inner] >= 0) & (nodes.feature[inner] < n_features), "a column is out of range")
    missing = nodes.missing_branch[inner]
    require(
        (missing >= (ALL_BRANCHES if has_fractional_rows else 0)) & (missing < n_children),
        "a branch is out of range",
    )


def _check_routes(nodes: Nodes, n_levels: np.ndarray) -> None:
    offsets = nodes.route_offsets
    require(offsets[0] == 0 and offsets[-1] == len(nodes.route_code), "routes and offsets do not add up")
    require(offsets[1:] >= offsets[:-1], "route offsets decrease")
    n_routes = np.diff(offsets)
    has_threshold = (nodes.n_children > 0) & (n_routes == 0)
    require(np.isnan(nodes.threshold) != has_threshold, "a threshold is absent or out of place")
    require(nodes.n_children[has_threshold] == 2, "a threshold does not have two branches")
    owner = np.repeat(np.arange(len(n_routes)), n_routes)
    code, branch = nodes.route_code, nodes.route_branch
    require((branch >= 0) & (branch < nodes.n_children[owner]), "a category's branch is out of range")
    require((code >= 0) & (code < n_levels[nodes.feature[owner]]), "a category code is out of range")
    require((code[1:] > code[:-1]) | (owner[1:] != owner[:-1]), "category codes are out of order")


def _check_statistics(nodes: Nodes, n_classes: list[int]) -> None:
    require(nodes.n_rows >= 0, "a row count is negative")
    require(np.isfinite(nodes.weight) & (nodes.weight >= 0), "a weight is negative or not finite")
    require(nodes.weight[0] > 0 and nodes.n_rows[0] > 0, "the root is empty")
    require(~np.isnan(nodes.impurity), "an impurity is NaN")
    require(np.isfinite(nodes.value), "a value is not finite")
    if n_classes:
        require((nodes.value >= 0) & (nodes.value < 1.001), "a class share is not between 0 and 1")
        for output, count in enumerate(n_classes):
            require(nodes.value[:, output, count:] == 0, "a class that does not exist has a share")
