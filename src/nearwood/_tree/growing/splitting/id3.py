"""What is particular to ID3 (Quinlan 1986). Its thresholds are searched as CART's are."""

import math

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ..criteria.gain import multiway_gain
from ..criteria.statistics import COUNT, WEIGHT
from ..data.column_kinds import MAX_DECLARED_BRANCHES, TEXTBOOK_NOMINAL
from ..records import Record
from .multiway import begin_categories, first_clearly_best
from .splitter import Splitter

_TIE_MARGIN = 1e-12  # Gains that are equal on paper differ by less.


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


@inline_subkernel
def choose_feature(splitter: Splitter, splits: np.ndarray, node_weight: float) -> int:
    """The position of the first of the best splits, even if it gains nothing; or -1."""
    return first_clearly_best(splitter, splits, node_weight, -np.inf, -np.inf, _TIE_MARGIN)
