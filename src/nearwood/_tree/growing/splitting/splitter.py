"""What all searches share: the node and column in hand, and the choice between their splits.

A search proposes each split to `evaluate_split`, as the statistics of its left side and a number that names
it, its *cut*. Of two equal gains the lower cut wins. For an ordered column the cut is twice the number of
entries or bins before the threshold, plus 1 if the missing cells go left. For categories, see categorical.py.

Nothing here needs rows, so Dask runs the same search on histograms that its workers have built.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ...settings import Settings
from ..criteria.bounds import cut_upper_bound, deviation_sq_per_gain
from ..criteria.criterion import (
    Criterion,
    active_stat,
    is_entropy_or_poisson,
    n_active_stats,
    new_criterion,
    set_total,
)
from ..criteria.gain import split_gain
from ..criteria.statistics import COUNT, SUMS, WEIGHT, Layout
from ..limits import Limits
from ..randomness import node_hash
from ..records import Record, signed, unshared_zeros

MAX_BLOCKS = 64  # Blocks of a sorted column that wait at a time. More would be bounded against a stale best.
_SPARE_BLOCKS = 3  # Four may be listed at once.
_SPARE_GROUPS = 18  # Two for the ends of the lists, and a cache line.

SEARCH_STATE = np.dtype(
    [
        # The node. Some of these are copies from its PENDING_NODE.
        ("first_row", "u8"),
        ("n_rows", "i8"),
        ("weight", "f8"),
        ("path", "u8"),
        ("impurity", "f8"),
        ("weight_quantum", "f8"),
        ("y_quantum", "f8"),
        ("y_offset", "f8"),
        ("lower", "f8"),
        ("upper", "f8"),
        ("min_leaf_weight", "f8"),  # In the node's fixed point.
        ("deviation_sq_per_gain", "f8"),
        ("max_row_weight", "f8"),  # These two are for sparse columns (see short_columns.py).
        ("max_row_gain", "f8"),
        ("best_score", "f8"),  # Of the columns so far, unless each column's own best is wanted.
        # The column.
        ("feature", "i8"),
        ("min_side_weight", "f8"),
        ("gain_to_beat", "f8"),  # A split that gains less cannot matter.
        ("tie_margin", "f8"),  # If positive, a later cut must beat an earlier one by so much.
        ("penalty", "f8"),
        ("hit_size_limit", "i8"),  # Whether a split was refused for the size of a side.
        ("has_missing_group", "i8"),  # Whether the last of `Splitter.groups` is the missing cells.
        # Its best split so far. Most of these go into its SPLIT_INFO.
        ("gain", "f8"),
        ("cut", "i8"),
        ("left_weight", "f8"),
        ("threshold", "f8"),
        ("middle", "f8"),
        ("split_info", "f8"),
    ],
    align=True,
)
# A block of a sorted column that may hold the best cut.
_BLOCK = np.dtype(
    [("start", "i8"), ("stop", "i8"), ("upper_bound", "f8"), ("visit_priority", "f8")], align=True
)


class Splitter(Struct):
    """One thread's settings and working space for searching. The flags are those of `Layout`."""

    is_classifier: bool
    single_sum: bool
    is_general: bool
    criterion: Criterion
    limits: Limits
    by_gain_ratio: int
    every_column: int  # Each column's best split is wanted, not only the winner's.
    random_splits: int
    tie_seed: int
    draw_seed: int
    state: np.ndarray  # One SEARCH_STATE.
    # Statistics.
    left: np.ndarray  # Of the left side of the split that is proposed.
    missing: np.ndarray  # Of the rows that miss the cell.
    before: np.ndarray  # Of the rows that precede a scan's position.
    part: np.ndarray  # Of any other rows, briefly.
    # For sorted columns.
    class_terms: np.ndarray
    blocks: np.ndarray
    before_block: np.ndarray  # The statistics of the rows that precede each of `blocks`.
    # For categories. A *group* is the node's rows of one category, or those that miss the cell.
    groups: np.ndarray  # Each one's statistics.
    group_start: np.ndarray  # Its bin, or its first entry.
    group_order: np.ndarray
    group_key: np.ndarray  # What `group_order` ascends by.
    group_code: np.ndarray  # Its category. This and the next are filled only for the split that is made.
    group_branch: np.ndarray


def new_splitter(
    layout: Layout, limits: Limits, settings: Settings, max_groups: int, every_column: bool = False
) -> Splitter:
    by_gain_ratio = settings.criterion == "gain_ratio"
    left, missing, before, part, class_terms = unshared_zeros(5 * layout.n_stats).reshape(5, -1)
    group_start, group_order, group_code, group_branch = np.empty((4, max_groups + _SPARE_GROUPS), np.int64)
    return Splitter(
        is_classifier=layout.is_classifier,
        single_sum=layout.single_sum,
        is_general=layout.is_general,
        criterion=new_criterion(settings.criterion, layout),
        limits=limits,
        by_gain_ratio=int(by_gain_ratio),
        every_column=int(every_column or by_gain_ratio),
        random_splits=int(settings.random_splits),
        tie_seed=settings.tie_seed,
        draw_seed=settings.draw_seed,
        state=unshared_zeros(1, SEARCH_STATE),
        left=left,
        missing=missing,
        before=before,
        part=part,
        class_terms=class_terms,
        blocks=np.empty(MAX_BLOCKS + _SPARE_BLOCKS, _BLOCK),
        before_block=np.empty((MAX_BLOCKS + _SPARE_BLOCKS, layout.n_stats)),
        groups=np.zeros((max_groups + 2, layout.n_stats)),
        group_start=group_start,
        group_order=group_order,
        group_key=np.empty(max_groups + _SPARE_GROUPS),
        group_code=group_code,
        group_branch=group_branch,
    )


@subkernel
def begin_node(splitter: Splitter, node: Record, total: np.ndarray) -> None:
    search, limits = splitter.state[0], splitter.limits
    search.first_row = node.start
    search.n_rows = signed(total[COUNT])
    search.weight = total[WEIGHT]
    search.path = node.path
    search.impurity = node.impurity
    search.weight_quantum, search.y_quantum, search.y_offset = (
        node.weight_quantum,
        node.y_quantum,
        node.y_offset,
    )
    search.lower, search.upper = node.lower, node.upper
    # Each row weighs at least 1, so `min_leaf` limits the weight too. That tightens the bounds.
    search.min_leaf_weight = max(float(limits.min_leaf), limits.min_leaf_weight / node.weight_quantum)
    search.best_score = -np.inf
    set_total(splitter.criterion, total)
    if splitter.single_sum:
        search.deviation_sq_per_gain = deviation_sq_per_gain(splitter.criterion)


@inline_subkernel
def begin_column(search: Record, column: Record) -> None:
    search.feature = column.feature
    search.min_side_weight = search.min_leaf_weight
    search.gain_to_beat = search.best_score
    search.tie_margin = search.penalty = 0.0
    search.gain = -np.inf
    search.threshold = np.nan


@inline_subkernel
def end_column(splitter: Splitter, best: Record) -> None:
    """Fill in the column's SPLIT_INFO. A column that cannot beat an earlier one may have found no split."""
    search = splitter.state[0]
    best.gain = search.gain
    best.score = search.gain - search.penalty
    best.cut = search.cut
    best.threshold = search.threshold
    best.middle = search.middle
    best.split_info = search.split_info
    if not splitter.every_column:
        search.best_score = max(search.best_score, best.score)


@inline_subkernel
def threshold_cut(place: int, missing_go_left: int) -> int:
    return 2 * place + missing_go_left


@inline_subkernel
def violates_min_leaf(splitter: Splitter, left_count: float, left_weight: float) -> bool:
    total = splitter.criterion.total
    return (
        min(left_count, total[COUNT] - left_count) < splitter.limits.min_leaf
        or min(left_weight, total[WEIGHT] - left_weight) < splitter.state[0].min_side_weight
    )


@inline_subkernel
def violates_monotonic(splitter: Splitter, left: float, right: float) -> bool:
    """Whether the sides' predictions, in fixed point, break the column's constraint or the node's range."""
    search = splitter.state[0]
    direction = splitter.limits.monotonic[search.feature]
    low = search.y_offset + search.y_quantum * min(left, right)
    high = search.y_offset + search.y_quantum * max(left, right)
    return direction != 0 and ((left - right) * direction > 0 or low < search.lower or high > search.upper)


@inline_subkernel
def _has_side_of_zeros(criterion: Criterion, left: np.ndarray) -> bool:
    found = False
    for j in range(SUMS, n_active_stats(criterion)):
        k = active_stat(criterion, j)
        found |= (left[k] <= 0) | (left[k] >= criterion.total[k])
    return found


@inline_subkernel
def update_best_split(search: Record, gain: float, cut: int, left_weight: float, middle: float) -> None:
    """Keep an allowed split if it is the column's best so far."""
    if gain > search.gain or (gain == search.gain and cut < search.cut):
        search.gain = gain
        search.cut = cut
        search.left_weight = left_weight
        search.middle = middle
        search.gain_to_beat = max(search.gain_to_beat, gain) + search.tie_margin


@subkernel
def evaluate_split(splitter: Splitter, cut: int) -> None:
    """Score the split whose left side has the statistics `splitter.left`, if the limits allow it."""
    criterion, search, left = splitter.criterion, splitter.state[0], splitter.left
    if violates_min_leaf(splitter, left[COUNT], left[WEIGHT]):
        search.hit_size_limit = 1
        return
    if is_entropy_or_poisson(criterion):
        if not splitter.is_classifier and _has_side_of_zeros(criterion, left):  # Poisson cannot predict 0.
            return
        if cut_upper_bound(criterion, left) < search.gain_to_beat:  # That saves the logarithms.
            return
    gain = split_gain(criterion, left)
    if gain < search.gain_to_beat:
        return
    middle = 0.0
    if splitter.single_sum and len(splitter.limits.monotonic):
        left_mean = left[SUMS] / left[WEIGHT]
        right_mean = (criterion.total[SUMS] - left[SUMS]) / (criterion.total[WEIGHT] - left[WEIGHT])
        if violates_monotonic(splitter, left_mean, right_mean):
            return
        middle = (left_mean + right_mean) / 2
    update_best_split(search, gain, cut, left[WEIGHT], middle)


@inline_subkernel
def tie_breaker(path: np.uint64, feature: int, tie_seed: int) -> np.uint64:
    """Of columns with equal scores the highest wins. It is a hash, to favour no column."""
    return node_hash(
        path, feature + 2, tie_seed
    )  # The numbers 0 and 1 make the paths of the node's children.


@subkernel
def choose_best_feature(splits: np.ndarray, columns: np.ndarray, node: Record, tie_seed: int) -> int:
    """CART's choice: the position of the best score, or -1."""
    winner, best_score, best_hash = -1, -np.inf, np.uint64(0)
    for position in range(node.n_columns):
        score = splits[position].score
        if score >= best_score and score > -np.inf:
            its_hash = tie_breaker(node.path, signed(columns[position].feature), tie_seed)
            if score > best_score or its_hash > best_hash:
                winner, best_score, best_hash = position, score, its_hash
    return winner
