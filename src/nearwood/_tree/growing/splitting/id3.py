"""What is particular to ID3 (Quinlan 1986). Its thresholds are searched as CART's are."""

import math

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ..criteria.gain import multiway_gain
from ..criteria.statistics import COUNT, WEIGHT
from ..data.column_kinds import MAX_DECLARED_BRANCHES, ORDERED, TEXTBOOK_NOMINAL
from ..data.rows import RowState
from ..records import Record
from .groups import collect_groups
from .multiway import ID3_SEARCH, MultiwayRules, begin_categories, set_threshold_split_info
from .sorted_scan import search_thresholds
from .splitter import Splitter

_TIE_MARGIN = 1e-12  # Gains that are equal on paper differ by less.


def new_rules(n_levels: np.ndarray, _n_rows: int = 0) -> MultiwayRules:
    """The first of the best splits wins, even if it gains nothing."""
    return MultiwayRules(
        search=ID3_SEARCH,
        in_average=np.ones(len(n_levels), bool),
        average_slack=math.inf,
        min_merit=-math.inf,
        tie_margin=_TIE_MARGIN,
    )


@inline_subkernel
def search_column(
    splitter: Splitter, rows: RowState, bins: np.ndarray, column: Record, n_levels: int
) -> None:
    if column.kind == ORDERED:
        search_thresholds(splitter, rows, bins, column, 2)
        set_threshold_split_info(splitter)
    else:
        score_categories(splitter, column, collect_groups(splitter, rows, bins, column, n_levels), n_levels)


@subkernel
def score_categories(splitter: Splitter, column: Record, n_groups: int, n_levels: int) -> None:
    """Score the split with a branch for each of `splitter.groups`."""
    search, groups = splitter.state[0], splitter.groups
    penalty_factor = 1.0
    if n_levels > MAX_DECLARED_BRANCHES:
        # So many branches starve every later split: charge the price of Schwarz's BIC.
        penalty_factor = max(math.log(search.n_rows) / 4, 1.0)
    n_branches = begin_categories(splitter, column, n_groups, penalty_factor)
    if n_branches < (1 if column.kind == TEXTBOOK_NOMINAL else 2):
        return
    for group in range(n_branches):
        if groups[group, COUNT] < splitter.limits.min_leaf or groups[group, WEIGHT] < search.min_side_weight:
            return
    search.gain = max(multiway_gain(splitter.criterion, groups, n_branches, True), 0.0)
