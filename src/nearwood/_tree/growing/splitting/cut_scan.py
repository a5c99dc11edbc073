"""Try each cut in a run of a sorted column: the textbook's loop, which moves one row left at a time.

Scoring a cut takes a step for each class, and perhaps logarithms. So each loop here keeps up a bound on the
gain that one row changes in constant time, and scores only the cuts whose bound reaches the gain to beat.
"""

import math

from ...._runtime import inline_subkernel, subkernel
from ..criteria.bounds import BOUND_MARGIN
from ..criteria.criterion import ENTROPY, active_stat, n_active_stats
from ..criteria.entropy_poisson import TINY
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.rows import RowState, add_row, row_of, weight_of
from ..records import Record, signed, unsigned
from .counted_cuts import can_count_cuts, try_counted_cuts
from .sorted_column import class_slot_of, keys_differ
from .splitter import Splitter, evaluate_split, threshold_cut

_MAX_CLASSES_FOR_CHI_SQUARED = 6  # Among more, it bounds entropy's gain too loosely to pay.
_SQUARES_MARGIN = 1 + 1e-12  # For the rounding of an expanded sum of squares, whose terms nearly cancel.
_LOG_TERM_ROUNDING = 1e-13  # Ten times what a term or an addition rounds by, relative to the whole weight.


@inline_subkernel
def try_cuts(splitter: Splitter, rows: RowState, start: int, stop: int, cut_offset: int) -> None:
    """Try the cut after each of entries start:stop. `splitter.left` holds what precedes them.

    `cut_offset` is what the left-out zeros and the missing cells add to a cut, if they are on the left.
    """
    criterion = splitter.criterion
    if splitter.is_classifier and not splitter.is_general and can_count_cuts(criterion, rows):
        try_counted_cuts(splitter, rows, start, stop, cut_offset)
    elif splitter.single_sum:
        _try_single_sum_cuts(splitter, rows, start, stop, cut_offset)
    elif splitter.is_general:
        first_row = splitter.state[0].first_row
        for i in range(start, stop):
            add_row(rows, splitter.left, first_row + row_of(rows, rows.entries[unsigned(i)]))
            if keys_differ(rows, i, i + 1):
                evaluate_split(splitter, threshold_cut(i + 1, cut_offset))
    elif criterion.kind == ENTROPY and n_active_stats(criterion) > SUMS + _MAX_CLASSES_FOR_CHI_SQUARED:
        _try_entropy_cuts(splitter, rows, start, stop, cut_offset)
    else:
        _try_class_cuts(splitter, rows, start, stop, cut_offset)


@inline_subkernel
def min_deviation_sq(search: Record) -> float:
    """With a single sum, a cut can matter only if deviation^2 >= this * left weight * right weight."""
    return max(search.gain_to_beat, 0.0) * search.deviation_sq_per_gain


@subkernel
def _try_single_sum_cuts(splitter: Splitter, rows: RowState, start: int, stop: int, cut_offset: int) -> None:
    criterion, search, left = splitter.criterion, splitter.state[0], splitter.left
    first_row, min_leaf = search.first_row, splitter.limits.min_leaf
    total_weight, mean, rounding = criterion.total[WEIGHT], criterion.mean[SUMS], criterion.state[0].rounding
    count_offset = (
        signed(left[COUNT]) - start
    )  # The cut after entry i has count_offset + i + 1 rows left of it.
    first_allowed = min_leaf - 1 - count_offset
    stop = min(stop, search.n_rows - min_leaf - count_offset)
    weight, y_sum = left[WEIGHT], left[SUMS]
    needed = min_deviation_sq(search)
    for i in range(start, stop):
        row = first_row + row_of(rows, rows.entries[unsigned(i)])
        weight += weight_of(rows, row)
        y_sum += rows.weighted_y[0, row]
        deviation = abs(y_sum - mean * weight) + rounding
        if deviation * deviation < needed * (weight * (total_weight - weight)):
            continue  # Nearly always. Whether keys differ is harder to predict, so that comes second.
        if i >= first_allowed and keys_differ(rows, i, i + 1):
            left[COUNT], left[WEIGHT], left[SUMS] = count_offset + i + 1, weight, y_sum
            evaluate_split(splitter, threshold_cut(i + 1, cut_offset))
            needed = min_deviation_sq(search)


@subkernel
def _try_class_cuts(splitter: Splitter, rows: RowState, start: int, stop: int, cut_offset: int) -> None:
    """The sum of (left_k - share_k W)^2 is expanded to squares - 2 W cross + W^2 constant."""
    criterion, search, left = splitter.criterion, splitter.state[0], splitter.left
    first_row, total_weight, share = search.first_row, criterion.total[WEIGHT], criterion.mean
    count_offset, weight = left[COUNT] - start, left[WEIGHT]
    factors = splitter.class_terms
    squares = cross = constant = 0.0
    for j in range(SUMS, n_active_stats(criterion)):
        k = active_stat(criterion, j)
        # Gini's gain sums squared deviations. Entropy's is at most chi-squared, which divides them by shares.
        factor = factors[k] = 1 / share[k] if criterion.kind == ENTROPY else 1.0
        squares += factor * left[k] * left[k]
        cross += factor * share[k] * left[k]
        constant += factor * share[k] * share[k]
    for i in range(start, stop):
        entry = rows.entries[unsigned(i)]
        k = class_slot_of(rows, first_row, entry)
        row_weight = weight_of(rows, first_row + row_of(rows, entry))
        factor = factors[k] * row_weight
        squares += factor * (2 * left[k] + row_weight)
        cross += factor * share[k]
        weight += row_weight
        left[k] += row_weight
        deviations_sq = (squares + weight * weight * constant) * _SQUARES_MARGIN - 2 * weight * cross
        needed = search.gain_to_beat * (weight * (total_weight - weight))
        if deviations_sq * (total_weight * BOUND_MARGIN) < needed:
            continue
        if keys_differ(rows, i, i + 1):
            left[COUNT], left[WEIGHT] = count_offset + i + 1, weight
            evaluate_split(splitter, threshold_cut(i + 1, cut_offset))


@inline_subkernel
def _log_term(left: float, total: float) -> float:
    """x log(x), summed over the two sides."""
    right = total - left
    return left * math.log(max(left, TINY)) + right * math.log(max(right, TINY))


@subkernel
def _try_entropy_cuts(splitter: Splitter, rows: RowState, start: int, stop: int, cut_offset: int) -> None:
    """The gain is the classes' log terms less that of the weights, less the same for the unsplit node."""
    criterion, search, left = splitter.criterion, splitter.state[0], splitter.left
    first_row, total, terms = search.first_row, criterion.total, splitter.class_terms
    count_offset, weight, total_weight = left[COUNT] - start, left[WEIGHT], total[WEIGHT]
    n_roundings = stop - start + n_active_stats(criterion)
    term_sum = _log_term(0.0, total_weight) + _LOG_TERM_ROUNDING * total_weight * n_roundings
    for j in range(SUMS, n_active_stats(criterion)):
        k = active_stat(criterion, j)
        terms[k] = _log_term(left[k], total[k])
        term_sum += terms[k] - _log_term(0.0, total[k])
    for i in range(start, stop):
        entry = rows.entries[unsigned(i)]
        k = class_slot_of(rows, first_row, entry)
        row_weight = weight_of(rows, first_row + row_of(rows, entry))
        weight += row_weight
        left[k] += row_weight
        term = _log_term(left[k], total[k])
        term_sum += term - terms[k]
        terms[k] = term
        if keys_differ(rows, i, i + 1) and term_sum - _log_term(weight, total_weight) >= search.gain_to_beat:
            left[COUNT], left[WEIGHT] = count_offset + i + 1, weight
            evaluate_split(splitter, threshold_cut(i + 1, cut_offset))
