"""What ID3 and C4.5 share: a branch for each category, the gain ratio, and ties won by the first column."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ..criteria.criterion import ENTROPY, n_active_stats, set_total
from ..criteria.entropy_poisson import LN2, gain_ratio, split_info_term
from ..criteria.statistics import SUMS, WEIGHT
from ..data.column_kinds import MANY_LEVELS
from ..records import Record
from .categorical import cardinality_penalty
from .splitter import Splitter

ID3_SEARCH, C45_SEARCH = range(2)


class MultiwayRules(Struct):
    """How an algorithm searches a column, and how it chooses among the columns' best splits."""

    search: int  # ID3_SEARCH or C45_SEARCH.
    in_average: np.ndarray  # By feature: whether its gain counts towards the average gain.
    average_slack: float  # The winner's gain may lie so many bits below that average.
    min_merit: float  # Its gain, or its gain ratio, must exceed this,
    tie_margin: float  # and that of every earlier column, by so much.


@subkernel
def leave_out_missing(splitter: Splitter, missing: np.ndarray) -> None:
    """Rows that miss the cell add nothing to the gain: take their statistics out of the criterion's total."""
    total, known = splitter.criterion.total, splitter.part
    for k in range(len(total)):
        known[k] = total[k] - missing[k] if total[k] > 0 else 0.0
    set_total(splitter.criterion, known)


@subkernel
def begin_categories(splitter: Splitter, column: Record, n_groups: int, penalty_factor: float) -> int:
    """Set the penalty and the split information, and leave out the missing cells. Return the groups left."""
    search = splitter.state[0]
    if column.kind == MANY_LEVELS:
        n_classes = n_active_stats(splitter.criterion) - SUMS
        search.penalty = cardinality_penalty(splitter, n_groups, n_classes - 1, penalty_factor)
    search.split_info = 0.0
    for group in range(n_groups):
        search.split_info += split_info_term(splitter.groups[group, WEIGHT], search.weight)
    if search.has_missing_group:
        leave_out_missing(splitter, splitter.groups[n_groups - 1])
    return n_groups - search.has_missing_group


@subkernel
def set_threshold_split_info(splitter: Splitter) -> None:
    """For the best threshold, if there is one. Rows that were left out count as a third branch."""
    search, known = splitter.state[0], splitter.criterion.total[WEIGHT]
    if search.gain > -np.inf:
        search.split_info = (
            split_info_term(search.left_weight, search.weight)
            + split_info_term(known - search.left_weight, search.weight)
            + split_info_term(search.weight - known, search.weight)
        )


@inline_subkernel
def gain_or_gain_ratio(splitter: Splitter, split: Record, node_weight: float) -> float:
    """What columns compete by: the gain ratio, or the fall in impurity."""
    if splitter.by_gain_ratio:
        return gain_ratio(split.score, split.split_info)
    return split.score / node_weight / (LN2 if splitter.criterion.kind == ENTROPY else 1.0)


@subkernel
def choose_feature(
    splitter: Splitter, rules: MultiwayRules, splits: np.ndarray, columns: np.ndarray, node_weight: float
) -> int:
    """The position of the first clearly best split among those of enough gain, or -1."""
    score_sum, n_scores = 0.0, 0
    for position in range(len(splits)):
        if splits[position].gain > -np.inf and rules.in_average[columns[position].feature]:
            score_sum += max(splits[position].score, 0.0)
            n_scores += 1
    if n_scores == 0:
        return -1
    min_score = score_sum / n_scores - rules.average_slack * LN2 * node_weight
    winner, to_beat = -1, rules.min_merit
    for position in range(len(splits)):
        split = splits[position]
        if split.gain > -np.inf and split.score >= min_score:
            merit = gain_or_gain_ratio(splitter, split, node_weight)
            if merit - to_beat > rules.tie_margin:
                winner, to_beat = position, merit
    return winner
