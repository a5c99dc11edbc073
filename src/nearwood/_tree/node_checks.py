"""Kernels do not check bounds, so node arrays from outside are checked here first."""

from typing import Any, NoReturn

import numpy as np

from .compact import IMPURITIES, CompactNodes, expand_tests
from .nodes import ALL_BRANCHES, DTYPES, LEAF, Nodes
from .sparse_shares import SparseShares
from .topology import ranges

_MAX_ROWS = 2**53  # Counts are added up as floats.
_MAX_SHARE = 1.001


def require(condition: Any, complaint: str) -> None:
    # A forest makes thousands of checks, and `np.all` takes several times as long on a short array.
    holds = np.count_nonzero(condition) == condition.size if isinstance(condition, np.ndarray) else condition
    if not holds:
        _refuse(complaint)


def _refuse(complaint: str) -> NoReturn:
    raise ValueError(f"Not a valid tree: {complaint}.")


def check_nodes(nodes: Nodes, n_levels: np.ndarray, n_classes: list[int], has_fractional_rows: bool) -> None:
    """Raise ValueError unless the nodes keep every rule of their class."""
    count = _check_array("feature", nodes.feature, DTYPES.feature)
    n_routes = _check_array("route_code", nodes.route_code, DTYPES.route_code)
    require(count > 0, "it has no nodes")
    lengths = {"route_offsets": count + 1, "route_code": n_routes, "route_branch": n_routes}
    for name, array, dtype in zip(Nodes._fields, nodes, DTYPES, strict=True):
        if name != "value":
            _check_array(name, array, dtype, lengths.get(name, count))
    _check_links(nodes, len(n_levels), has_fractional_rows)
    _check_routes(nodes, n_levels)
    _check_statistics(nodes, count)
    _check_dense_values(nodes.value, count, n_classes)


def check_compact_nodes(
    small: CompactNodes, n_levels: np.ndarray, n_classes: list[int], has_fractional_rows: bool
) -> None:
    """The same for compact nodes, without working out what they leave out."""

    def check(name: str, dtype: np.dtype, *lengths: int) -> int:
        return _check_array(name, getattr(small, name), dtype, *lengths, may_be_narrow=True)

    count = check("n_children", DTYPES.n_children)
    require(count > 0, "it has no nodes")
    n_inner = int(np.count_nonzero(small.n_children))
    check("first_child", DTYPES.first_child, n_inner, 0)
    check("n_routes", np.dtype(np.int32), n_inner, 0)
    for name in "feature", "threshold", "missing_branch":
        check(name, getattr(DTYPES, name), n_inner)
    check("route_branch", DTYPES.route_branch, check("route_code", DTYPES.route_code))
    for name in "n_rows", "weight":
        check(name, getattr(DTYPES, name), count, count - n_inner)
    tests = expand_tests(small)
    _check_links(tests, len(n_levels), has_fractional_rows)
    _check_routes(tests, n_levels)
    if isinstance(small.value, SparseShares):
        _check_sparse_shares(small.value, count, n_classes)
    else:
        _check_dense_values(small.value, count, n_classes)
    if isinstance(small.impurity, str):
        require(
            small.impurity in IMPURITIES and isinstance(small.value, SparseShares), "it has no impurities"
        )
    else:
        _check_array("impurity", small.impurity, DTYPES.impurity, count)
    _check_statistics(small, count)


def _check_array(name: str, array: Any, dtype: np.dtype, *lengths: int, may_be_narrow: bool = False) -> int:
    """Returns the length, which must be one of `lengths` if any are given."""
    is_array = isinstance(array, np.ndarray)
    is_narrow = is_array and may_be_narrow and array.dtype.kind in "iu" and np.can_cast(array.dtype, dtype)
    if not (is_narrow or (is_array and array.dtype == dtype)):
        _refuse(f"{name} is not an array of {dtype}")  # Only now, as a dtype is slow to spell.
    require(array.ndim == 1 and (not lengths or len(array) in lengths), f"{name} has the wrong shape")
    return len(array)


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


def _check_statistics(nodes: Nodes | CompactNodes, count: int) -> None:
    def at_root(amounts: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(amounts[0] if len(amounts) == count else amounts.sum(dtype=np.float64))

    require(nodes.n_rows >= 0, "a row count is negative")
    require(np.isfinite(nodes.weight) & (nodes.weight >= 0), "a weight is negative or not finite")
    n_rows, weight = at_root(nodes.n_rows), at_root(nodes.weight)
    require(weight > 0 and n_rows > 0, "the root is empty")
    require(weight < np.inf and n_rows < _MAX_ROWS, "the root has more rows or weight than can be counted")
    require(isinstance(nodes.impurity, str) or ~np.isnan(nodes.impurity), "an impurity is NaN")


def _check_dense_values(value: Any, count: int, n_classes: list[int]) -> None:
    require(isinstance(value, np.ndarray) and value.dtype == DTYPES.value, "value is not an array of float64")
    require(value.ndim == 3 and value.size > 0, "it has no values")
    shape = count, len(n_classes) or value.shape[1], max(n_classes, default=1)
    require(value.shape == shape, "value has the wrong shape")
    require(np.isfinite(value), "a value is not finite")
    if n_classes:
        require((value >= 0) & (value < _MAX_SHARE), "a class share is not between 0 and 1")
        for output, n_own in enumerate(n_classes):
            require(value[:, output, n_own:] == 0, "a class that does not exist has a share")


def _check_sparse_shares(shares: SparseShares, count: int, n_classes: list[int]) -> None:
    row, offsets, position, share = shares[:4]
    _check_array("row", row, np.dtype(np.int32), count, may_be_narrow=True)
    n_entries = _check_array("position", position, np.dtype(np.int32))
    _check_array("share", share, DTYPES.value, n_entries)
    require(_check_array("offsets", offsets, np.dtype(np.int64)) > 1, "it has no values")
    require(offsets[0] == 0 and offsets[-1] == n_entries, "shares and offsets do not add up")
    require(offsets[1:] >= offsets[:-1], "the offsets of the shares decrease")
    require((row >= 0) & (row < shares.n_table_rows), "a leaf's shares are out of range")
    require((share >= 0) & (share < _MAX_SHARE), "a class share is not between 0 and 1")
    output, code = np.divmod(position, shares.max_classes)
    require((output >= 0) & (output < len(n_classes)), "an output that does not exist has a share")
    require(code < np.array(n_classes)[output], "a class that does not exist has a share")
    owner = np.arange(shares.n_table_rows).repeat(np.diff(offsets))
    require((position[1:] > position[:-1]) | (owner[1:] != owner[:-1]), "a leaf's classes are out of order")
