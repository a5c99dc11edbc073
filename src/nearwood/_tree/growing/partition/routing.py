"""Turn a winning cut into the test in a node's record. This needs no rows, so Dask does it the same way."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ..criteria.statistics import COUNT, WEIGHT
from ..data.column_kinds import MAX_DECLARED_BRANCHES
from ..records import UNDECIDED, Record
from ..splitting.categorical import assign_sides
from ..splitting.splitter import Splitter


@inline_subkernel
def midpoint(low: float, high: float) -> float:
    middle = low / 2 + high / 2  # Halve first: the sum can overflow.
    return middle if low <= middle < high else low  # Adjacent floats can round up to `high`.


@inline_subkernel
def set_threshold_test(record: Record, threshold: float, cut: int, has_missing: bool) -> None:
    record.threshold = threshold
    record.n_children = 2
    missing_go_left = cut & 1
    record.missing_branch = 1 - missing_go_left if has_missing else UNDECIDED


@subkernel
def set_histogram_test(
    record: Record, cut: int, bins: np.ndarray, column: Record, lowest: np.ndarray, highest: np.ndarray
) -> None:
    """`lowest` and `highest` are each bin's extreme values. An infinite threshold splits off the missing."""
    place, known_stop = cut >> 1, column.stop - column.n_missing_bins
    threshold = np.inf
    for b in range(place, known_stop):
        if bins[b, COUNT]:
            threshold = midpoint(highest[place - 1], lowest[b])
            break
    set_threshold_test(record, threshold, cut, known_stop < column.stop and bins[known_stop, COUNT] > 0)


@subkernel
def set_subset_test(splitter: Splitter, record: Record, routes: np.ndarray, n_groups: int, cut: int) -> None:
    """Fill `splitter.group_branch`, and write the (category, branch) routes. `group_code` must be filled."""
    assign_sides(splitter, n_groups, cut)
    record.n_children = 2
    _write_routes(splitter, record, routes, n_groups)


@subkernel
def set_multiway_test(
    splitter: Splitter, record: Record, routes: np.ndarray, n_groups: int, n_levels: int
) -> None:
    """As `set_subset_test`, with a branch for each category. Missing cells join the first heaviest group."""
    groups, branch = splitter.groups, splitter.group_branch
    n_known = n_groups - splitter.state[0].has_missing_group
    all_levels_branch = n_levels <= MAX_DECLARED_BRANCHES
    heaviest = 0
    for group in range(n_known):
        branch[group] = splitter.group_code[group] if all_levels_branch else group
        if groups[group, WEIGHT] > groups[heaviest, WEIGHT]:
            heaviest = group
    branch[n_known] = branch[heaviest]
    record.n_children = n_levels if all_levels_branch else n_known
    _write_routes(splitter, record, routes, n_groups)
    if all_levels_branch:  # Empty branches have routes too.
        record.n_routes = n_levels
        for code in range(n_levels):
            routes[code, 0] = routes[code, 1] = code


@inline_subkernel
def _write_routes(splitter: Splitter, record: Record, routes: np.ndarray, n_groups: int) -> None:
    n_known = n_groups - splitter.state[0].has_missing_group
    for group in range(n_known):
        routes[group, 0] = splitter.group_code[group]
        routes[group, 1] = splitter.group_branch[group]
    record.n_routes = n_known
    record.missing_branch = splitter.group_branch[n_known] if n_known < n_groups else UNDECIDED
