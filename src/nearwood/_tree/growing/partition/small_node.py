"""Make the split of a small node. Its branches are sets of rows, and only the rows move."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.shuffle import popcount
from ...._runtime.simd.vector import load, minimum, movemask, reduce_min, splat, stack_array, where
from ..data.gathering import ABOVE_ALL_RANKS, find_rank
from ..data.rows import RowState
from ..data.subtree_ranks import MAX_SMALL_ROWS, slot_index
from ..records import Record, signed, unsigned
from ..splitting.all_pairs import LANES
from ..splitting.categorical import search_subsets
from ..splitting.column_tiles import takes_lanes
from ..splitting.small_node import SmallNodes, all_rows, list_ranks, small_groups
from ..splitting.splitter import Splitter, begin_column
from .binary import make_two_children
from .routing import set_subset_test, set_threshold_test


@inline_subkernel
def apply_small_threshold(small: SmallNodes, rows: RowState, node: Record, cut: int, record: Record) -> int:
    """Record the test, and return the set of rows that go right."""
    samples = rows.sample_index[node.start : node.stop]
    cells, n_rows, below = small.pairs.cells, len(samples), cut >> 1
    missing_rank = signed(small.ranked.columns[record.feature].missing_rank)
    goes_left = missing_rank if cut & 1 else below
    _, highest = list_ranks(small, signed(record.feature), n_rows)
    aboves, left = splat(np.int32(ABOVE_ALL_RANKS), LANES), 0
    for at in range(0, n_rows, LANES):
        ranks = load(cells, at, LANES)
        left |= movemask((ranks <= below) | (ranks == goes_left)) << at
        aboves = minimum(aboves, where(ranks > below, ranks, ABOVE_ALL_RANKS))
    above = signed(reduce_min(aboves))
    record.sample_below = samples[unsigned(find_rank(cells, signed(0), below))]
    record.sample_above = samples[unsigned(find_rank(cells, signed(0), above))]
    set_threshold_test(record, np.nan if above < missing_rank else np.inf, cut, highest == missing_rank)
    return all_rows(n_rows) & ~left


@subkernel
def apply_small_subset(
    small: SmallNodes, splitter: Splitter, rows: RowState, column: Record, cut: int, record: Record,
    routes: np.ndarray,
) -> int:  # fmt: skip
    """The same for a column of categories."""
    search = splitter.state[0]
    begin_column(search, column)
    n_groups = small_groups(small, splitter, rows)
    if takes_lanes(small.ranked, column):  # Its best subset is yet to be named.
        search.gain_to_beat = -np.inf
        search_subsets(splitter, n_groups)
        cut = search.cut
    set_subset_test(splitter, record, routes, n_groups, cut)
    right = 0
    for i in range(splitter.state[0].n_rows):
        right |= splitter.group_branch[np.uint32(small.group_of_row[i])] << i
    return right


@inline_subkernel
def partition_few_rows(rows: RowState, slots: np.ndarray, nodes: np.ndarray, at: int, right: int) -> None:
    """As `partition_rows`, but all that a row has moves in one pass."""
    start, n_rows = nodes[at].start, nodes[at].stop - nodes[at].start
    larger_branch = signed(2 * popcount(right) > n_rows)
    leaving = right ^ (all_rows(n_rows) * larger_branch)
    n_leaving = popcount(leaving)
    make_two_children(nodes, at, larger_branch, n_leaving)

    samples, old_slots = stack_array(np.int32, MAX_SMALL_ROWS), stack_array(np.int32, MAX_SMALL_ROWS)
    weights, targets = stack_array(np.float64, MAX_SMALL_ROWS), stack_array(np.float64, MAX_SMALL_ROWS)
    classes = stack_array(np.int32, MAX_SMALL_ROWS)
    staying_end, leaving_end = 0, n_rows - n_leaving
    for i in range(n_rows):
        leaves, old = (leaving >> i) & 1, unsigned(start + i)
        new = unsigned(staying_end + leaves * (leaving_end - staying_end))
        staying_end += 1 - leaves
        leaving_end += leaves
        samples[new], old_slots[new] = rows.sample_index[old], slots[slot_index(start + i)]
        weights[new] = rows.weight[old & unsigned(rows.weight_mask)]
        if rows.single_sum:
            targets[new] = rows.weighted_y[0, old]
        else:
            classes[new] = rows.class_slot[0, old]
    for i in range(n_rows):
        new = unsigned(start + i)
        rows.sample_index[new], slots[slot_index(start + i)] = samples[i], old_slots[i]
        if rows.weight_mask:
            rows.weight[new] = weights[i]
        if rows.single_sum:
            rows.weighted_y[0, new] = targets[i]
        else:
            rows.class_slot[0, new] = classes[i]
