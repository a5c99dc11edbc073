"""What happens to every node, however it is searched: its statistics, its record and its children."""

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from ..nodes import LEAF
from .buffers import NodeBuffer, NodeStack
from .criteria.gain import gain_scale
from .criteria.statistics import WEIGHT
from .data.rows import sum_rows
from .limits import Limits, allows_split
from .node_stats import class_node_stats, regression_node_stats, update_weights
from .randomness import node_hash
from .records import Record
from .state import GrowerState


@subkernel
def compute_node_stats(grower: GrowerState, at: int, sibling: int) -> None:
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


@inline_subkernel
def record_leaf(output: NodeBuffer, stack: NodeStack, limits: Limits, at: int) -> Record:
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
def _clip_prediction(value: np.ndarray, node: Record) -> None:
    """Keep a number, or the share of class 1, within what monotonic constraints allow."""
    value[-1] = min(max(value[-1], node.lower), node.upper)
    if len(value) == 2:
        value[0] = 1 - value[1]


@inline_subkernel
def gains_enough(grower: GrowerState, node: Record, gain: float, record: Record) -> bool:
    """Whether a split of this gain is to be made. If so, note its priority."""
    gain *= gain_scale(grower.splitter.criterion, node.weight_quantum, node.y_quantum)
    priority = min(gain, node.priority)
    if not (gain >= grower.limits.min_gain and priority >= grower.min_priority[0]):
        return False
    node.priority = record.priority = priority
    return True


@subkernel
def init_children(grower: GrowerState, at: int, record: Record, middle: float) -> None:
    """Complete the children of the node just recorded, which are still mostly copies of it."""
    nodes, monotonic = grower.stack.nodes, grower.limits.monotonic
    parent_id = (grower.output.used[0].chunk << 32) | grower.output.used[0].n_records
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
        compute_node_stats(grower, place, last)
        need_columns |= child.splittable
    if not need_columns:  # Then none are handed down, so the children must not list any.
        for place in range(at, last + 1):
            nodes[place].n_columns = 0
    # One sibling's histograms come from the other's, so both are built anew if either has been rounded anew.
    nodes[at].needs_histogram |= nodes[last].needs_histogram
    nodes[last].needs_histogram = nodes[at].needs_histogram


@inline_subkernel
def hand_down_constants(stack: NodeStack, at: int) -> None:
    for word in range(stack.constants.shape[1]):
        stack.constants[at + 1, word] = stack.constants[at, word]


@inline_subkernel
def finish_record(output: NodeBuffer, stack: NodeStack, at: int, record: Record) -> None:
    """Keep the record, and leave the node's children in its place."""
    output.used[0].n_records += 1
    output.used[0].n_routes += record.n_routes
    stack.size[0] = at + record.n_children
