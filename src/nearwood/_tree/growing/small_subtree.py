"""The grower's loop for nodes of a few rows, which keep no columns in order and build no histograms."""

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from .buffers import free_routes
from .data.column_kinds import ORDERED
from .data.subtree_ranks import rank_subtree
from .node_steps import (
    finish_record,
    gains_enough,
    hand_down_constants,
    init_children,
    record_leaf,
)
from .partition.small_node import (
    apply_small_subset,
    apply_small_threshold,
    partition_few_rows,
)
from .records import Record, unsigned
from .splitting.column_tiles import assign_lanes
from .splitting.features import (
    list_another_feature,
    list_features_to_gather,
)
from .splitting.small_node import (
    begin_small_node,
    has_subtree_ranks,
    mark_constant_lanes,
    search_small_subsets,
    search_tiles,
)
from .splitting.splitter import begin_node
from .state import GrowerState


@subkernel
def grow_small_subtree(grower: GrowerState, root: int) -> None:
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
        record = record_leaf(grower.output, stack, grower.limits, at)
        if node.splittable:
            begin_node(splitter, node, stack.totals[at])
            begin_small_node(small, splitter, rows, node)
            _search_small_node(grower, node, columns, stack.constants[at])
            if winner.position >= 0 and gains_enough(grower, node, winner.gain, record):
                column = columns[unsigned(winner.position)]
                record.feature = column.feature
                if grower.has_categories and column.kind != ORDERED:
                    routes = free_routes(grower.output)
                    right = apply_small_subset(small, splitter, rows, column, winner.cut, record, routes)
                else:
                    right = apply_small_threshold(small, rows, node, winner.cut, record)
                partition_few_rows(rows, small.subtree.slots, stack.nodes, at, right)
                hand_down_constants(stack, at)
                init_children(grower, at, record, winner.middle)
        finish_record(grower.output, stack, at, record)


@inline_subkernel
def _search_small_node(grower: GrowerState, node: Record, columns: np.ndarray, constants: np.ndarray) -> None:
    """Find `small.winner`. Gathered columns are drawn here, and only then get their lanes."""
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
