"""The grower's one kernel: take the top node off a stack, record it, and put back its children."""

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..nodes import LEAF
from .buffers import NodeBuffer, NodeStack, has_room, histograms_of
from .criteria.gain import gain_scale
from .criteria.statistics import WEIGHT
from .data.column_kinds import ORDERED
from .data.gathering import index_samples
from .data.rows import sum_rows
from .data.subtree_ranks import rank_subtree
from .limits import Limits, allows_split
from .node_stats import class_node_stats, median_node_stats, regression_node_stats, update_weights
from .partition.apply_gathered import apply_random_split, apply_rank_split, apply_subset_split
from .partition.apply_split import apply_split
from .partition.binary import partition_columns, partition_rows
from .partition.multiway import partition_columns_multiway, partition_rows_multiway
from .partition.small_node import (
    apply_small_subset,
    apply_small_threshold,
    partition_few_rows,
)
from .randomness import node_hash
from .records import UNDECIDED, USED_UP, Record, signed, unsigned
from .splitting.best_split import find_best_splits
from .splitting.column_tiles import assign_lanes
from .splitting.features import (
    any_searched,
    drop_constant_columns,
    list_another_feature,
    list_features_to_gather,
    sample_features,
)
from .splitting.histograms import build_histograms, subtract_histograms
from .splitting.idle_columns import exchange_columns, has_idle_columns, restore_rivals
from .splitting.multiway import choose_feature
from .splitting.small_node import (
    begin_small_node,
    has_subtree_ranks,
    is_small,
    mark_constant_lanes,
    search_small_subsets,
    search_tiles,
)
from .splitting.splitter import begin_column, begin_node, choose_best_feature
from .state import GrowerState

# A node's steps, as bits. Threads can share those that take a range of columns: the 2nd, 4th and 6th.
ROOT_STATS, BUILD_HISTOGRAMS, CHOOSE_FEATURES, SEARCH, SPLIT, PARTITION_COLUMNS = (
    1 << bit for bit in range(6)
)
GROW = BUILD_HISTOGRAMS | CHOOSE_FEATURES | SEARCH | SPLIT | PARTITION_COLUMNS
# Why the kernel returned.
DONE, OUTPUT_FULL, STACK_FULL, ROWS_FULL = range(4)
COLUMN_OVERHEAD = 16  # Searching a column takes as long as this many more of its cells would.
_SMALL_SUBTREE_LEVELS = 8  # Growing a small subtree is about as much work as searching its root so often.


@kernel
def grow_nodes(grower: GrowerState, steps: int, first: int, last: int, keep_going: bool) -> int:
    """Take the top node through these steps, on its columns first:last. If `keep_going`, later nodes too.

    PARTITION_COLUMNS on its own serves the children that SPLIT has made of the stack's only node.
    """
    stack, work = grower.stack, 0
    while stack.size[0] and (work == 0 or (keep_going and work < grower.work_per_call[0])):
        at = 0 if steps == PARTITION_COLUMNS else stack.size[0] - 1
        node = stack.nodes[at]
        if steps & SPLIT:
            if not has_room(grower.output, signed(1), grower.output.max_routes):
                return OUTPUT_FULL
            if (
                grower.is_multiway
                and node.splittable
                and at + max(grower.output.max_routes, 2) > len(stack.nodes)
            ):
                return STACK_FULL
        n_rows = node.stop - node.start
        work += n_rows + 1 + signed(n_rows * node.density + COLUMN_OVERHEAD) * node.n_columns
        if (
            grower.has_small_nodes
            and steps == GROW
            and node.splittable
            and is_small(grower.small, node, stack.totals[at])
        ):
            if not has_room(grower.output, 2 * n_rows, n_rows * n_rows):
                return OUTPUT_FULL
            _grow_small_subtree(grower, at)
            work += _SMALL_SUBTREE_LEVELS * (n_rows + COLUMN_OVERHEAD) * stack.columns.shape[1]
            continue
        if steps & ROOT_STATS:
            _compute_node_stats(grower, at, at)
        lacks_histograms = stack.histograms.shape[1] > 0 and (node.needs_histogram > 0 or grower.is_multiway)
        if steps & BUILD_HISTOGRAMS and node.splittable and lacks_histograms:
            build_histograms(
                grower.histogram_builder, grower.rows, stack, at, first, min(last, node.n_columns)
            )
        if steps & CHOOSE_FEATURES and not node.features_chosen:
            _choose_features(grower, at)
        if steps & SEARCH and node.splittable:
            find_best_splits(grower, at, first, min(last, node.n_columns))
        n_children = _split_node(grower, at) if steps & SPLIT else 2
        if n_children < 0:
            return ROWS_FULL
        if steps & PARTITION_COLUMNS and n_children and node.n_columns and not grower.columns.are_gathered:
            _partition_columns(grower, at, first, min(last, node.n_columns))
    return DONE


@subkernel
def _grow_small_subtree(grower: GrowerState, root: int) -> None:
    """Grow all that lies below the top node, which is small. The kernel does not return in between."""
    stack, rows, small, splitter = grower.stack, grower.rows, grower.small, grower.splitter
    winner, columns = small.winner[0], stack.columns[root, : stack.nodes[root].n_columns]
    if has_subtree_ranks(small):
        rank_subtree(small.subtree, grower.columns, rows, stack.nodes[root], columns)
        assign_lanes(small.tiles, small.ranked, columns)
        stack.constants[root] = 0
    while stack.size[0] > root:
        at = stack.size[0] - 1
        node = stack.nodes[at]
        node.needs_histogram = 0
        record = _record_leaf(grower.output, stack, grower.limits, at)
        if node.splittable:
            begin_node(splitter, node, stack.totals[at])
            begin_small_node(small, splitter, rows, node)
            _search_small_node(grower, node, columns, stack.constants[at])
            if winner.position >= 0 and _gains_enough(grower, node, winner.gain, record):
                column = columns[unsigned(winner.position)]
                record.feature = column.feature
                if grower.has_categories and column.kind != ORDERED:
                    routes = grower.output.routes[grower.output.used[0].n_routes :]
                    right = apply_small_subset(small, splitter, rows, column, winner.cut, record, routes)
                else:
                    right = apply_small_threshold(
                        small, rows.sample_index[node.start : node.stop], winner.cut, record
                    )
                partition_few_rows(rows, small.subtree.slots, stack.nodes, at, right)
                _hand_down_constants(stack, at)
                _init_children(grower, at, record, winner.middle)
        _finish_record(grower.output, stack, at, record)


@inline_subkernel
def _search_small_node(grower: GrowerState, node: Record, columns: np.ndarray, constants: np.ndarray) -> None:
    small, splitter, sampler = grower.small, grower.splitter, grower.sampler
    if grower.can_gather and grower.columns.are_gathered:
        list_features_to_gather(sampler, grower.rank_bins.gatherer.shared.kinds, constants, node, columns)
    while True:
        if grower.can_gather and grower.columns.are_gathered:
            assign_lanes(small.tiles, small.ranked, columns)
        search_tiles(small, splitter, grower.rows, columns)
        any_varies = False
        if grower.has_categories and grower.output.max_routes:
            any_varies = search_small_subsets(small, splitter, grower.rows, columns, constants)
        if grower.can_gather and grower.columns.are_gathered:
            any_varies |= mark_constant_lanes(small.tiles, columns, constants)
            kinds = grower.rank_bins.gatherer.shared.kinds
            if not any_varies and list_another_feature(sampler, kinds, constants, node, columns):
                columns = columns[:1]
                continue
        return


@subkernel
def _compute_node_stats(grower: GrowerState, at: int, sibling: int) -> None:
    """Unless `sibling` is the node itself, it has its statistics, and the node still has their parent's."""
    stack, rows, criterion = grower.stack, grower.rows, grower.splitter.criterion
    node, total, value = stack.nodes[at], stack.totals[at], stack.values[at]
    if len(grower.targets.weight):
        update_weights(rows, grower.targets, node)
    if not grower.is_classifier:  # This comes before the sums, as it may round the targets anew.
        varies = regression_node_stats(
            criterion.kind, rows, grower.targets, node, value, grower.scratch.y_offsets
        )
    if sibling != at and not (node.needs_histogram or stack.nodes[sibling].needs_histogram):
        for k in range(len(total)):
            total[k] -= stack.totals[sibling, k]
    else:
        sum_rows(rows, total, node.start, node.stop)
    if grower.is_classifier:
        varies = class_node_stats(criterion, node, total, value)
    node.splittable = varies and allows_split(grower.limits, node, total)
    node.features_chosen = 0


@subkernel
def _choose_features(grower: GrowerState, at: int) -> None:
    """Settle which columns the node searches. This is the first step at which it has its columns."""
    stack = grower.stack
    node, columns = stack.nodes[at], stack.columns[at]
    node.features_chosen = 1
    node.needs_histogram = 0
    n_targets = 0
    if grower.is_absolute_error:
        median_node_stats(
            grower.rows, grower.targets, node, columns, stack.totals[at, WEIGHT], stack.values[at]
        )
        n_targets = len(grower.targets.y)
    if not node.splittable:
        node.n_columns = 0
    elif grower.can_gather and grower.columns.are_gathered:
        kinds = grower.rank_bins.gatherer.shared.kinds
        list_features_to_gather(grower.sampler, kinds, stack.constants[at], node, columns)
    else:
        drop_constant_columns(grower.rows.entries, histograms_of(stack, at), node, columns)
        if len(grower.sampler.drawn_in):
            sample_features(grower.sampler, node.path, columns, node.n_columns - n_targets)


@subkernel
def _split_node(grower: GrowerState, at: int) -> int:
    """Record the node and replace it by its children. Return how many, or -1 if their rows do not fit."""
    stack, node = grower.stack, grower.stack.nodes[at]
    position = _choose_split(grower, at) if node.splittable else -1
    if grower.can_gather and grower.columns.are_gathered and node.splittable and position < 0:
        position = _search_further_features(grower, at)
    if grower.can_idle and has_idle_columns(grower.idle_index) and node.splittable:
        position = _search_idle_columns(grower, at, position)
    record = _record_leaf(grower.output, stack, grower.limits, at)
    if position >= 0 and _gains_enough(grower, node, stack.splits[position].gain, record):
        record.feature = stack.columns[at, position].feature
        if not _partition_rows(grower, at, position, record):
            return -1
        _init_children(grower, at, record, stack.splits[position].middle)
        if grower.can_idle and has_idle_columns(grower.idle_index) and node.n_columns:
            exchange_columns(
                grower.idle_index, grower.splitter, grower.rows, stack, at, stack.splits[position].score
            )
        if grower.has_small_nodes and node.stop - node.start <= grower.small.max_rows:
            node.needs_histogram = stack.nodes[at + 1].needs_histogram = 1  # They will hardly need any.
    _finish_record(grower.output, stack, at, record)
    return record.n_children


@inline_subkernel
def _gains_enough(grower: GrowerState, node: Record, gain: float, record: Record) -> bool:
    """Whether a split of this gain is to be made. If so, note its priority."""
    gain *= gain_scale(grower.splitter.criterion, node.weight_quantum, node.y_quantum)
    priority = min(gain, node.priority)
    if not (gain >= grower.limits.min_gain and priority >= grower.min_priority[0]):
        return False
    node.priority = record.priority = priority
    return True


@inline_subkernel
def _choose_split(grower: GrowerState, at: int) -> int:
    """The position of the winner in `stack.splits`, or -1 if the node is to be a leaf."""
    stack, splitter = grower.stack, grower.splitter
    node, columns = stack.nodes[at], stack.columns[at]
    if grower.is_multiway:
        splits = stack.splits[: node.n_columns]
        return choose_feature(splitter, grower.rules, splits, columns, stack.totals[at, WEIGHT])
    return choose_best_feature(stack.splits, columns, node, splitter.tie_seed)


@subkernel
def _search_further_features(grower: GrowerState, at: int) -> int:
    """Only gathering a column shows that it is constant. If all were, the draw goes on until one is not."""
    stack, kinds = grower.stack, grower.rank_bins.gatherer.shared.kinds
    node, columns = stack.nodes[at], stack.columns[at]
    while not any_searched(columns) and list_another_feature(
        grower.sampler, kinds, stack.constants[at], node, columns
    ):
        find_best_splits(grower, at, 0, 1)
    return _choose_split(grower, at)


@inline_subkernel
def _search_idle_columns(grower: GrowerState, at: int, position: int) -> int:
    """Let the idle columns challenge the winner among the listed ones, if there is one. Return the winner."""
    stack, node = grower.stack, grower.stack.nodes[at]
    n_searched = node.n_columns
    best_gain = max(stack.splits[position].score, 0.0) if position >= 0 else 0.0
    begin_node(grower.splitter, node, stack.totals[at])  # Other threads may have done the search.
    restore_rivals(grower.idle_index, grower.splitter.criterion, grower.rows, stack, at, best_gain)
    find_best_splits(grower, at, n_searched, node.n_columns)
    return _choose_split(grower, at)


@inline_subkernel
def _record_leaf(output: NodeBuffer, stack: NodeStack, limits: Limits, at: int) -> Record:
    node, position = stack.nodes[at], output.used[0].n_records
    record = output.records[position]
    record.parent = node.parent
    record.branch = node.branch
    record.n_rows = node.stop - node.start
    record.weight = stack.totals[at, WEIGHT] * node.weight_quantum
    record.impurity = node.impurity
    record.feature = LEAF
    record.threshold = np.nan
    record.priority = -1.0
    record.n_children = record.missing_branch = record.n_routes = 0
    for k in range(output.values.shape[1]):
        output.values[position, k] = stack.values[at, k]
    if len(limits.monotonic):
        _clip_prediction(output.values[position], node)
    return record


@inline_subkernel
def _finish_record(output: NodeBuffer, stack: NodeStack, at: int, record: Record) -> None:
    """Keep the record, and leave the node's children in its place."""
    output.used[0].n_records += 1
    output.used[0].n_routes += record.n_routes
    stack.size[0] = at + record.n_children


@inline_subkernel
def _clip_prediction(value: np.ndarray, node: Record) -> None:
    """Keep a number, or the share of class 1, within what monotonic constraints allow."""
    value[-1] = min(max(value[-1], node.lower), node.upper)
    if len(value) == 2:
        value[0] = 1 - value[1]


@inline_subkernel
def _partition_rows(grower: GrowerState, at: int, position: int, record: Record) -> bool:
    """Make the split of the column at this position. Return False if the children's rows do not fit."""
    stack, rows = grower.stack, grower.rows
    column, split = stack.columns[at, position], stack.splits[position]
    if grower.can_gather and grower.columns.are_gathered:
        _partition_gathered(grower, at, position, record)
        return True
    apply_split(grower, at, column, split, record)
    if grower.is_multiway:
        stack.nodes[at].needs_histogram = 1
        stack.plan.parent[0].n_branches = 0
        has_fractional_rows = rows.has_fractional_rows and record.missing_branch != UNDECIDED
        if column.kind != ORDERED or has_fractional_rows:
            fits = partition_rows_multiway(rows, grower.scratch, stack, at, signed(record.n_children))
            if fits and column.kind != ORDERED:
                column.status = USED_UP
            return fits
    partition_rows(rows, grower.scratch, stack.nodes, at)
    return True


@inline_subkernel
def _partition_gathered(grower: GrowerState, at: int, position: int, record: Record) -> None:
    """The children need no columns from their parent, only what it knows to be constant."""
    stack, rows, splitter, gatherer = grower.stack, grower.rows, grower.splitter, grower.rank_bins.gatherer
    node, column, split = stack.nodes[at], stack.columns[at, position], stack.splits[position]
    if column.kind != ORDERED:
        begin_node(splitter, node, stack.totals[at])
        begin_column(splitter.state[0], column)
        routes = grower.output.routes[grower.output.used[0].n_routes :]
        apply_subset_split(
            splitter, grower.rank_bins, rows, node, position, column, split.cut, record, routes
        )
    elif splitter.random_splits:
        apply_random_split(grower.rank_bins, rows, node, position, column, split, record)
    else:
        apply_rank_split(grower.rank_bins, rows, node, position, column, split.cut, record)
    partition_rows(rows, grower.scratch, stack.nodes, at)
    index_samples(gatherer, rows, node.start, stack.nodes[at + 1].stop)
    _hand_down_constants(stack, at)


@inline_subkernel
def _hand_down_constants(stack: NodeStack, at: int) -> None:
    for word in range(stack.constants.shape[1]):
        stack.constants[at + 1, word] = stack.constants[at, word]


@subkernel
def _init_children(grower: GrowerState, at: int, record: Record, middle: float) -> None:
    """Complete the children of the node just recorded, which are still mostly copies of it."""
    nodes, monotonic = grower.stack.nodes, grower.limits.monotonic
    parent_id = (grower.output.chunk << 32) | grower.output.used[0].n_records
    direction = monotonic[record.feature] if len(monotonic) else 0
    last = at + record.n_children - 1
    need_columns = grower.stack.leaves_need_columns
    for place in range(last, at - 1, -1):
        child = nodes[place]
        child.depth += 1
        child.parent = parent_id
        child.path = node_hash(child.path, child.branch, 0)
        if direction:  # Each side's predictions stay on its side of the middle.
            bound = child.y_offset + child.y_quantum * middle
            if (direction > 0) == (child.branch == 0):
                child.upper = bound
            else:
                child.lower = bound
        _compute_node_stats(grower, place, last)
        need_columns |= child.splittable
    if not need_columns:  # Then none are handed down, so the children must not list any.
        for place in range(at, last + 1):
            nodes[place].n_columns = 0
    # One sibling's histograms come from the other's, so both are built anew if either has been rounded anew.
    nodes[at].needs_histogram |= nodes[last].needs_histogram
    nodes[last].needs_histogram = nodes[at].needs_histogram


@inline_subkernel
def _partition_columns(grower: GrowerState, at: int, first: int, last: int) -> None:
    """Hand columns first:last down to the children: sorted ones by partition, binned ones as histograms."""
    stack = grower.stack
    if grower.is_multiway and stack.plan.parent[0].n_branches:
        partition_columns_multiway(grower.rows, grower.scratch, stack, at, first, last)
        return
    partition_columns(grower.rows, grower.scratch, stack, at, first, last)
    if not grower.is_multiway and stack.histograms.shape[1] and not stack.nodes[at].needs_histogram:
        build_histograms(grower.histogram_builder, grower.rows, stack, at + 1, first, last)
        subtract_histograms(stack, at, first, last)
