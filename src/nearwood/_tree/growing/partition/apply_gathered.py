"""As apply_split.py, for a column that is gathered."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import iota, load, maximum, minimum, reduce_max, reduce_min, splat, store, where
from ..data.gathering import (
    ABOVE_ALL_RANKS,
    find_rank,
    gather_ranks,
    gather_values,
    is_sparse,
    list_sparse_ranks,
)
from ..data.rows import RowState
from ..records import Record, signed, unsigned
from ..splitting.gathered_groups import groups_of_list, list_levels
from ..splitting.rank_bins import RankBins
from ..splitting.splitter import Splitter
from .routing import set_subset_test, set_threshold_test


@inline_subkernel
def _take_listed(histograms: RankBins, node: Record, position: int) -> bool:
    """Whether this thread's search has left the column's list in place. The split then outdates all lists."""
    batch = histograms.batch[0]
    is_listed = batch.start == node.start and batch.stop == node.stop and batch.first <= position < batch.last
    batch.stop = 0
    return is_listed


@subkernel
def apply_rank_split(
    histograms: RankBins,
    rows: RowState,
    node: Record,
    position: int,
    column: Record,
    cut: int,
    record: Record,
) -> None:
    gatherer, feature = histograms.gatherer, signed(column.feature)
    samples, start = rows.sample_index[node.start : node.stop], gatherer.first_list
    if is_sparse(gatherer):
        list_sparse_ranks(gatherer, feature, samples, node.start)
    elif _take_listed(histograms, node, position):
        start = column.start
    else:
        gather_ranks(gatherer, feature, samples, start)
    missing_rank = gatherer.shared.ranked.columns[feature].missing_rank
    last_right = missing_rank - (cut & 1)
    branches = rows.destination[node.start : node.stop]
    below, above, highest = _mark_by_rank(gatherer.ranks, start, branches, cut >> 1, last_right)
    threshold = np.inf
    if above < missing_rank:
        threshold = np.nan
        record.sample_below = samples[find_rank(gatherer.ranks, start, below)]
        record.sample_above = samples[find_rank(gatherer.ranks, start, above)]
    set_threshold_test(record, threshold, cut, highest == missing_rank)


@inline_subkernel
def _mark_by_rank(
    ranks: np.ndarray, start: int, branches: np.ndarray, last_left: int, last_right: int
) -> tuple[int, int, int]:
    """Ranks above `last_left`, up to `last_right`, go right. Return those beside the cut, and the top."""
    below = highest = splat(np.int32(0), 8)
    above = splat(np.int32(ABOVE_ALL_RANKS), 8)
    for at in range(0, len(branches), 8):
        block = where(iota(8) < len(branches) - at, load(ranks, start + at, 8), ranks[start])
        is_above = block > last_left
        below = maximum(below, where(is_above, np.int32(0), block))
        above = minimum(above, where(is_above, block, ABOVE_ALL_RANKS))
        highest = maximum(highest, block)
        if at + 8 <= len(branches):
            store(branches, at, where(is_above & (block <= last_right), np.uint32(1), 0))
    for i in range(len(branches) // 8 * 8, len(branches)):
        branches[i] = (ranks[start + i] > last_left) & (ranks[start + i] <= last_right)
    return signed(reduce_max(below)), signed(reduce_min(above)), signed(reduce_max(highest))


@subkernel
def apply_random_split(
    histograms: RankBins,
    rows: RowState,
    node: Record,
    position: int,
    column: Record,
    split: Record,
    record: Record,
) -> None:
    gatherer, branches, start = histograms.gatherer, rows.destination[node.start : node.stop], column.start
    if not _take_listed(histograms, node, position):
        gather_values(gatherer, signed(record.feature), rows.sample_index[node.start : node.stop], node.start)
        start = 0
    values = gatherer.values[start:]
    threshold, missing_go_right = split.threshold, (split.cut & 1) == 0
    has_missing = False
    for i in range(len(branches)):
        is_missing = np.isnan(values[i])
        branches[i] = (values[i] > threshold) | (is_missing & missing_go_right)
        has_missing |= is_missing
    set_threshold_test(record, threshold, split.cut, has_missing)


@subkernel
def apply_subset_split(
    splitter: Splitter, histograms: RankBins, rows: RowState, node: Record, position: int, column: Record,
    cut: int, record: Record, routes: np.ndarray,
) -> None:  # fmt: skip
    """The splitter must have begun the node and the column."""
    gatherer, start = histograms.gatherer, column.start
    if not _take_listed(histograms, node, position):
        start = list_levels(gatherer, splitter.state[0], rows.sample_index[node.start : node.stop])
    set_subset_test(splitter, record, routes, groups_of_list(splitter, rows, histograms, start), cut)
    branches = rows.destination[node.start : node.stop]
    for i in range(len(branches)):
        level = np.uint32(gatherer.ranks[unsigned(start + i)])
        branches[i] = splitter.group_branch[gatherer.group_of_level[level]]
