"""A stable partition of marked rows into any number of children, by a counting sort.

It works in place, unless there are *fractional* rows, which miss the cell and go down every branch with a
share of their weight. Then the children are built in the free space above their parent, each with its own
rows first and the fractional ones after.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ..buffers import BranchPlan, NodeStack, Scratch
from ..criteria.statistics import WEIGHT_TOLERANCE
from ..data.rows import RowState, row_of, weight_of
from ..records import NOT_BINNED, Record, copy_column, copy_node, unsigned


@subkernel
def partition_rows_multiway(
    rows: RowState, scratch: Scratch, stack: NodeStack, at: int, n_branches: int
) -> bool:
    """Replace the node at this place by its children, the largest first. Return whether they fit."""
    plan, node = stack.plan, stack.nodes[at]
    _plan_branches(plan, rows, node, n_branches)
    parent = plan.parent[0]
    first_row = node.free_row if parent.n_fractional else node.start
    if not _place_entries(rows, scratch, stack, at):
        return False
    _push_children(plan, stack.nodes, at, first_row)

    for i in range(parent.n_rows):
        row = unsigned(parent.start + i)
        scratch.new_place[i] = plan.first_row[rows.destination[row]] + rows.branch_rank[row]
    _scatter(plan, rows, scratch.new_place, rows.sample_index, scratch.spare, False)
    _scatter(plan, rows, scratch.new_place, rows.class_slot[0], scratch.spare, False)
    if rows.weight_mask:
        _scatter(plan, rows, scratch.new_place, rows.weight, scratch.spare_floats, True)
    return True


@subkernel
def partition_columns_multiway(
    rows: RowState, scratch: Scratch, stack: NodeStack, at: int, first: int, last: int
) -> None:
    """Share out columns first:last among the children that `partition_rows_multiway` has made."""
    plan, cursors = stack.plan, scratch.cursors
    for position in range(first, last):
        column = stack.columns[at, position]
        start, stop, is_sorted = column.start, column.stop, column.bin_column == NOT_BINNED
        if is_sorted:
            _count_entries(plan, rows, cursors, start, stop)
        entry_start = plan.entry_start[position]
        for branch in range(plan.parent[0].n_branches):
            in_child = stack.columns[plan.stack_place[branch], position]
            copy_column(in_child, column)
            if is_sorted:
                in_child.start = entry_start
                in_child.stop = entry_start + cursors[branch]
                cursors[branch] = entry_start
                entry_start = in_child.stop
        if is_sorted:
            _scatter_entries(plan, rows, scratch, start, stop)


@subkernel
def _plan_branches(plan: BranchPlan, rows: RowState, node: Record, n_branches: int) -> None:
    """Count and weigh each branch's own rows, rank each row in its branch, and list the recipients."""
    n_own, share = plan.n_own, plan.share
    for branch in range(n_branches + 1):  # The fractional rows count as one more.
        n_own[branch] = 0
        share[branch] = 0.0
    for i in range(node.start, node.stop):
        branch = rows.destination[unsigned(i)]
        rows.branch_rank[unsigned(i)] = n_own[branch]
        n_own[branch] += 1
        share[branch] += weight_of(rows, unsigned(i))
    parent = plan.parent[0]
    parent.start = node.start
    parent.n_rows = node.stop - node.start
    parent.n_branches = n_branches
    parent.n_fractional = n_own[n_branches]
    parent.n_recipients = 0
    known_weight = 0.0
    for branch in range(n_branches):
        known_weight += share[branch]
    for branch in range(n_branches):
        share[branch] /= known_weight
        if parent.n_fractional and share[branch] > WEIGHT_TOLERANCE:
            plan.recipients[parent.n_recipients] = branch
            parent.n_recipients += 1


@inline_subkernel
def _place_entries(rows: RowState, scratch: Scratch, stack: NodeStack, at: int) -> bool:
    """Say where each column's entries go, and reserve any room that the children need. Return if there is."""
    plan, node = stack.plan, stack.nodes[at]
    parent, free_entry = plan.parent[0], node.free_entry
    for position in range(node.n_columns):
        column = stack.columns[at, position]
        plan.entry_start[position] = free_entry if parent.n_fractional else column.start
        if parent.n_fractional and column.bin_column == NOT_BINNED:
            free_entry += _count_entries(plan, rows, scratch.cursors, column.start, column.stop)
    if parent.n_fractional:
        free_row = node.free_row + parent.n_rows + parent.n_fractional * (parent.n_recipients - 1)
        if free_row > len(rows.sample_index) or free_entry > len(rows.entries):
            return False
        node.free_row, node.free_entry = free_row, free_entry
    return True


@inline_subkernel
def _push_children(plan: BranchPlan, nodes: np.ndarray, at: int, first_row: int) -> None:
    """The largest child takes its parent's place, so that it is grown last and the stack stays short."""
    parent, largest = plan.parent[0], 0
    for branch in range(parent.n_branches):
        if plan.n_own[branch] > plan.n_own[largest]:
            largest = branch
    next_recipient = 0
    for branch in range(parent.n_branches):
        n_rows = plan.n_own[branch]
        if next_recipient < parent.n_recipients and plan.recipients[next_recipient] == branch:
            n_rows += parent.n_fractional
            next_recipient += 1
        place = at if branch == largest else at + branch + (branch < largest)
        plan.stack_place[branch] = place
        plan.first_row[branch] = first_row
        copy_node(nodes, place, at)
        child = nodes[place]
        child.branch = branch
        child.start = first_row
        child.stop = first_row + n_rows
        first_row += n_rows
    plan.first_row[parent.n_branches] = 0  # Fractional rows have no one place.


@subkernel
def _scatter(
    plan: BranchPlan,
    rows: RowState,
    new_place: np.ndarray,
    values: np.ndarray,
    spare: np.ndarray,
    is_weight: bool,
) -> None:
    """Send one of the rows' arrays down the branches."""
    parent = plan.parent[0]
    start, n_rows = parent.start, parent.n_rows
    if parent.n_fractional == 0:
        for i in range(n_rows):
            spare[new_place[i] - np.uint32(start)] = values[unsigned(start + i)]
        for i in range(n_rows):
            values[unsigned(start + i)] = spare[i]
        return
    for i in range(n_rows):
        row = unsigned(start + i)
        if rows.destination[row] < parent.n_branches:
            values[new_place[i]] = values[row]
        else:
            for j in range(parent.n_recipients):
                branch = plan.recipients[j]
                place = plan.first_row[branch] + plan.n_own[branch] + rows.branch_rank[row]
                values[place] = values[row] * (plan.share[branch] if is_weight else 1.0)


@subkernel
def _count_entries(plan: BranchPlan, rows: RowState, counts: np.ndarray, start: int, stop: int) -> int:
    """Count how many of entries start:stop each branch gets. Return the sum."""
    parent = plan.parent[0]
    has_zeros = stop - start < parent.n_rows
    for branch in range(parent.n_branches + 1):
        counts[branch] = 0 if has_zeros else plan.n_own[branch]
    if has_zeros:
        first_row = unsigned(parent.start)
        for i in range(start, stop):
            counts[rows.destination[first_row + row_of(rows, rows.entries[unsigned(i)])]] += 1
    n_fractional = counts[parent.n_branches]
    for j in range(parent.n_recipients):
        counts[plan.recipients[j]] += n_fractional
    return stop - start + n_fractional * (parent.n_recipients - 1)


@inline_subkernel
def _scatter_entries(plan: BranchPlan, rows: RowState, scratch: Scratch, start: int, stop: int) -> None:
    """`scratch.cursors` says where each branch's entries begin."""
    parent, entries, cursors = plan.parent[0], rows.entries, scratch.cursors
    first_row, n_branches = unsigned(parent.start), parent.n_branches
    renumbered, branches = scratch.spare, scratch.new_place
    for i in range(stop - start):  # Apart from the writing, whose addresses would hold these reads up.
        entry = entries[unsigned(start + i)]
        row = row_of(rows, entry)
        renumbered[i] = (entry ^ row) | unsigned(rows.branch_rank[first_row + row])
        branches[i] = rows.destination[first_row + row]
    for i in range(stop - start):
        branch = branches[i]
        if branch < n_branches:
            place = cursors[branch]
            cursors[branch] = place + 1
            entries[unsigned(place)] = renumbered[i]
        else:
            for j in range(parent.n_recipients):
                recipient = plan.recipients[j]
                entries[cursors[recipient]] = renumbered[i] + unsigned(plan.n_own[recipient])
                cursors[recipient] += 1
