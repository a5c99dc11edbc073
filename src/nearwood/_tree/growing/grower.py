"""The grower's one kernel: take the top node off a stack, record it, and put back its children."""

from ..._runtime import inline_subkernel, kernel, subkernel
from .buffers import free_routes, has_room, histograms_of
from .criteria.statistics import WEIGHT
from .data.column_kinds import ORDERED
from .data.gathering import index_samples
from .node_stats import median_node_stats
from .node_steps import (
    compute_node_stats,
    finish_record,
    gains_enough,
    hand_down_constants,
    init_children,
    record_leaf,
)
from .partition.apply_gathered import apply_random_split, apply_rank_split, apply_subset_split
from .partition.apply_split import apply_split
from .partition.binary import partition_columns, partition_rows
from .partition.multiway import partition_columns_multiway, partition_rows_multiway
from .records import UNDECIDED, USED_UP, Record, signed
from .small_subtree import grow_small_subtree
from .splitting.best_split import find_best_splits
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
    is_small,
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
            grow_small_subtree(grower, at)
            work += _SMALL_SUBTREE_LEVELS * (n_rows + COLUMN_OVERHEAD) * stack.columns.shape[1]
            continue
        if steps & ROOT_STATS:
            compute_node_stats(grower, at, at)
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
    record = record_leaf(grower.output, stack, grower.limits, at)
    if position >= 0 and gains_enough(grower, node, stack.splits[position].gain, record):
        record.feature = stack.columns[at, position].feature
        if not _partition_rows(grower, at, position, record):
            return -1
        init_children(grower, at, record, stack.splits[position].middle)
        if grower.can_idle and has_idle_columns(grower.idle_index) and node.n_columns:
            exchange_columns(
                grower.idle_index, grower.splitter, grower.rows, stack, at, stack.splits[position].score
            )
        if grower.has_small_nodes and node.stop - node.start <= grower.small.max_rows:
            node.needs_histogram = stack.nodes[at + 1].needs_histogram = 1  # They will hardly need any.
    finish_record(grower.output, stack, at, record)
    return record.n_children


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
        routes = free_routes(grower.output)
        apply_subset_split(
            splitter, grower.rank_bins, rows, node, position, column, split.cut, record, routes
        )
    elif splitter.random_splits:
        apply_random_split(grower.rank_bins, rows, node, position, column, split, record)
    else:
        apply_rank_split(grower.rank_bins, rows, node, position, column, split.cut, record)
    partition_rows(rows, grower.scratch, stack.nodes, at)
    index_samples(gatherer, rows, node.start, stack.nodes[at + 1].stop)
    hand_down_constants(stack, at)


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
