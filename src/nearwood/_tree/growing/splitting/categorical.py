"""The best way to divide a column's groups of categories in two.

A cut names the groups that go left, in one of three forms. Sum k gives an order: the groups by its mean.

    (k << 32) | n                   the first n groups in that order
    ZEROS_AND_ONE | (k << 32) | n   the groups whose sum k is zero, and the one at place n in that order
    SUBSET | bits                   the groups whose bits are set
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import count_trailing_zeros
from ..criteria.bounds import grouping_upper_bound
from ..criteria.criterion import (
    ENTROPY,
    LAST_WITH_BOUNDS,
    POISSON,
    Criterion,
    active_stat,
    add_stats,
    clear_stats,
    n_active_stats,
)
from ..criteria.gain import gain_scale
from ..criteria.statistics import SUMS, WEIGHT
from ..data.column_kinds import MANY_LEVELS
from ..randomness import CATEGORY_STREAMS, THRESHOLD_STREAM, node_uniform
from ..records import Record, signed, unsigned
from .splitter import Splitter, evaluate_split

SUBSET, ZEROS_AND_ONE = 1 << 62, 1 << 61
MAX_EXHAUSTIVE_GROUPS = 11  # Ten levels and the missing cells, which is 1,023 subsets.
_MAX_ORDERS = 16  # Each class's order costs a sort, and rare classes seldom give the best one.
_MIN_GROUPS_TO_BOUND = 5  # Fewer are searched as quickly as they are bounded.
_PENALTY_ROUNDING = 1e-12  # Relative. A column whose score would tie must not be skipped.
_MIN_GROUPS_FOR_GAPS = 12  # Shell sort's last pass, plain insertion, is quickest for fewer.


@inline_subkernel
def prefix_cut(k: int, n_left: int) -> int:
    return (k << 32) | n_left


@subkernel
def cardinality_penalty(splitter: Splitter, n_groups: int, degrees_of_freedom: int, factor: float) -> float:
    """About twice what a column of names gains by chance, beyond what any column of two values does."""
    criterion, search = splitter.criterion, splitter.state[0]
    scale = gain_scale(criterion, search.weight_quantum, search.y_quantum)
    by_chance = search.impurity * search.weight_quantum / scale  # For each level, if rows weigh 1.
    if criterion.kind == ENTROPY:  # Half a nat a degree of freedom, however rare a class is.
        by_chance = max(by_chance, 0.5 * degrees_of_freedom)
    by_chance *= factor
    if not by_chance < np.inf:  # The impurity has left the range of float64.
        return 0.0
    n_levels = n_groups - search.has_missing_group
    return 2 * max(n_levels - 2, 0) * by_chance * search.weight / search.n_rows


@inline_subkernel
def charge_for_levels(splitter: Splitter, column: Record, n_groups: int) -> None:
    """Set a column's penalty for a split in two. It then has to gain that much more to matter."""
    if column.kind == MANY_LEVELS:
        search = splitter.state[0]
        penalty = search.penalty = cardinality_penalty(splitter, n_groups, 1, 1.0)
        search.gain_to_beat += penalty - _PENALTY_ROUNDING * (penalty + abs(search.gain_to_beat))


@subkernel
def search_subsets(splitter: Splitter, n_groups: int) -> None:
    """With one sum, the best subset is a prefix by mean (Fisher 1958), unless a size limit forbids that one.

    Otherwise all subsets of a few groups are tried; of many, the prefixes by each heavy class's share.
    """
    criterion, search = splitter.criterion, splitter.state[0]
    can_bound = n_groups >= _MIN_GROUPS_TO_BOUND and criterion.kind <= LAST_WITH_BOUNDS
    if can_bound and grouping_upper_bound(criterion, splitter.groups, n_groups) < search.gain_to_beat:
        return
    n_orders = n_active_stats(criterion) - SUMS
    has_two_classes = splitter.is_classifier and criterion.n_outputs == 1 and n_orders == 2
    if splitter.random_splits or has_two_classes:
        n_orders = 1
    search.hit_size_limit = 0
    if n_orders == 1 or n_groups > MAX_EXHAUSTIVE_GROUPS:
        k = -1
        for _ in range(min(n_orders, _MAX_ORDERS)):
            k = _next_heaviest_sum(criterion, k)
            sort_categories(splitter, n_groups, k)
            _try_prefixes(splitter, n_groups, k)
            if not splitter.is_classifier and criterion.kind == POISSON and not splitter.random_splits:
                _try_zeros_and_one(splitter, n_groups, k)
    if (
        n_groups <= MAX_EXHAUSTIVE_GROUPS
        and (n_orders > 1 or search.hit_size_limit)
        and not splitter.random_splits
    ):
        _try_all_subsets(splitter, n_groups)


@inline_subkernel
def _next_heaviest_sum(criterion: Criterion, previous: int) -> int:
    """The sum that follows `previous` in descending order of total, or the first if that is -1."""
    if criterion.single_sum:
        return SUMS
    total, best = criterion.total, -1
    for j in range(SUMS, n_active_stats(criterion)):
        k = signed(active_stat(criterion, j))
        follows = previous < 0 or total[k] < total[previous] or (total[k] == total[previous] and k > previous)
        if follows and (best < 0 or total[k] > total[best]):
            best = k
    return best


@subkernel
def sort_categories(splitter: Splitter, n_groups: int, k: int) -> None:
    """Put `group_order` in order of the mean of sum k, or in the node's random order, by a Shell sort."""
    search, groups, order, keys = splitter.state[0], splitter.groups, splitter.group_order, splitter.group_key
    for j in range(n_groups):
        order[j] = j
        if splitter.random_splits:
            keys[j] = node_uniform(search.path, CATEGORY_STREAMS + j, search.feature, splitter.draw_seed)
        else:
            keys[j] = groups[j, k] / groups[j, WEIGHT]
    gap = n_groups
    while gap > 1:
        gap = 1 if gap < _MIN_GROUPS_FOR_GAPS else (gap * 5 // 12) | 1  # Odd, and 2.4 times less each pass.
        for j in range(gap, n_groups):
            group, key, place = order[j], keys[j], j
            while place >= gap and keys[unsigned(place - gap)] > key:
                order[unsigned(place)] = order[unsigned(place - gap)]
                keys[unsigned(place)] = keys[unsigned(place - gap)]
                place -= gap
            order[place], keys[place] = group, key


@inline_subkernel
def random_prefix(splitter: Splitter, n_groups: int) -> int:
    """How many groups go left in a random split."""
    search = splitter.state[0]
    uniform = node_uniform(search.path, THRESHOLD_STREAM, search.feature, splitter.draw_seed)
    return 1 + signed((n_groups - 1) * uniform)


@inline_subkernel
def _try_prefixes(splitter: Splitter, n_groups: int, k: int) -> None:
    only = random_prefix(splitter, n_groups) if splitter.random_splits else 0
    clear_stats(splitter.criterion, splitter.left)
    for n_left in range(1, n_groups):
        add_stats(splitter.criterion, splitter.left, splitter.groups[splitter.group_order[n_left - 1]], 1.0)
        if only == 0 or only == n_left:
            evaluate_split(splitter, prefix_cut(k, n_left))


@subkernel
def _try_zeros_and_one(splitter: Splitter, n_groups: int, k: int) -> None:
    """Poisson cannot give the groups of zeros a side of their own. Any one other group may join them best."""
    if splitter.group_key[0] != 0:
        return
    clear_stats(splitter.criterion, splitter.left)
    for place in range(n_groups):
        group = splitter.groups[splitter.group_order[place]]
        add_stats(splitter.criterion, splitter.left, group, 1.0)
        if group[k] > 0:
            evaluate_split(splitter, ZEROS_AND_ONE | prefix_cut(k, place))
            add_stats(splitter.criterion, splitter.left, group, -1.0)


@inline_subkernel
def _try_all_subsets(splitter: Splitter, n_groups: int) -> None:
    """In Gray code, one group changes sides at each step: 001, 011, 010, 110, ... The last stays right."""
    clear_stats(splitter.criterion, splitter.left)
    for step in range(1, 1 << (n_groups - 1)):
        subset = step ^ (step >> 1)
        group = count_trailing_zeros(step)
        goes_left = (subset >> group) & 1
        add_stats(splitter.criterion, splitter.left, splitter.groups[group], 1.0 if goes_left else -1.0)
        evaluate_split(splitter, SUBSET | subset)


@subkernel
def assign_sides(splitter: Splitter, n_groups: int, cut: int) -> None:
    """Fill `group_branch` with the side, 0 or 1, that a cut gives each group."""
    if cut & SUBSET:
        for group in range(n_groups):
            splitter.group_branch[group] = 1 - ((cut >> group) & 1)
        return
    k, n = (cut & ~ZEROS_AND_ONE) >> 32, cut & 0xFFFFFFFF
    sort_categories(splitter, n_groups, k)
    for place in range(n_groups):
        goes_right = (splitter.group_key[place] > 0 and place != n) if cut & ZEROS_AND_ONE else place >= n
        splitter.group_branch[splitter.group_order[place]] = goes_right
