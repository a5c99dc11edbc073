"""A stable partition of marked rows into two children, in place and without branching.

This is the fast path of multiway.py for two branches and whole rows. The larger child *stays* at the front of
its parent's ranges. The smaller child *leaves*: its values are stacked downwards from the end of a spare
array, and then copied back behind the others.
"""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.memory import prefetch
from ...._runtime.simd.shuffle import HAS_PARTITION, partition, popcount, vec4
from ...._runtime.simd.vector import convert, iota, load, movemask, reinterpret, store, where
from ..buffers import NodeStack, Scratch
from ..data.entries import SHORT_ROW_MASK, STREAM_ENTRIES
from ..data.rows import RowState
from ..records import NOT_BINNED, copy_column, copy_node, signed, unsigned

_LEAVES = 1 << 31  # The bit of a row's `change` that says so. It lands in an entry's spare bit.
_MAX_STAYING = _LEAVES - 1
_MAX_CACHED_ROWS = 2**20  # The changes of more rows than this, 4 MB, are prefetched.
_PREFETCH_ENTRIES = 48
_REVERSED = 0b1111  # `partition` reverses the lanes whose bits are set.


@subkernel
def partition_rows(rows: RowState, scratch: Scratch, nodes: np.ndarray, at: int) -> None:
    """Replace nodes[at] by its larger child, and put the smaller next. `destination` then holds changes."""
    start, stop = nodes[at].start, nodes[at].stop
    changes = rows.destination[start:stop]
    n_right = 0
    for i in range(len(changes)):
        n_right += changes[i]
    if n_right == 0 or n_right == len(changes):  # Growing would never end.
        raise RuntimeError("A split left one side empty. Was X changed by another thread during fit?")
    larger_branch = signed(2 * n_right > len(changes))
    n_leaving = branches_to_changes(changes, larger_branch)

    stable_partition(rows.sample_index[start:stop], changes, scratch.spare)
    if rows.weight_mask:
        stable_partition(rows.weight[start:stop], changes, scratch.spare_floats)
    for output in range(len(rows.class_slot)):
        stable_partition(rows.class_slot[output][start:stop], changes, scratch.spare)
    for output in range(len(rows.weighted_y)):
        stable_partition(rows.weighted_y[output][start:stop], changes, scratch.spare_floats)

    make_two_children(nodes, at, larger_branch, n_leaving)


@inline_subkernel
def make_two_children(nodes: np.ndarray, at: int, larger_branch: int, n_leaving: int) -> None:
    larger, smaller = nodes[at], nodes[at + 1]
    copy_node(nodes, at + 1, at)
    larger.stop = smaller.start = larger.stop - n_leaving
    larger.branch = larger_branch
    smaller.branch = 1 - larger_branch


@subkernel
def partition_columns(
    rows: RowState, scratch: Scratch, stack: NodeStack, at: int, first: int, last: int
) -> None:
    """Share out columns first:last between the children that `partition_rows` has made."""
    larger, smaller = stack.nodes[at], stack.nodes[at + 1]
    changes = rows.destination[larger.start : smaller.stop]
    for position in range(first, last):
        in_larger, in_smaller = stack.columns[at, position], stack.columns[at + 1, position]
        copy_column(in_smaller, in_larger)
        if in_larger.bin_column == NOT_BINNED:
            entries = rows.entries[in_larger.start : in_larger.stop]
            n_staying = _partition_entries(entries, changes, scratch.spare, unsigned(rows.row_mask))
            if smaller.splittable or stack.leaves_need_columns:
                _copy_back(entries, scratch.spare, n_staying)
            in_larger.stop = in_smaller.start = in_larger.start + n_staying


@inline_subkernel
def branches_to_changes(marks: np.ndarray, staying_branch: int) -> int:
    """Replace each row's branch by its *change*, old position XOR new, plus _LEAVES. Return how many leave.

    Rows 0..3 that go (stay, leave, stay, leave) have the new positions 0, 0, 1, 1 within their children. An
    entry holds its row's old position, so XOR with the change renumbers it without a mask.
    """
    n_leaving = done = 0
    while done + 8 <= len(marks):
        leaves = load(marks, done, 8) ^ staying_branch
        # With a byte for each row, one multiplication adds each byte to all later ones:
        # (1, 0, 1, 1, ...) becomes (0, 1, 1, 2, 3, ...), the number of earlier rows that leave.
        counts = reinterpret(convert(leaves, np.uint8), np.uint64) * 0x0101010101010100
        earlier = convert(reinterpret(counts, np.uint8), np.uint32) + n_leaving
        old = convert(iota(8), np.uint32) + done
        store(marks, done, where(leaves > 0, (earlier ^ old) | _LEAVES, (old - earlier) ^ old))
        n_leaving += popcount(movemask(leaves > 0))
        done += 8
    for i in range(done, len(marks)):
        leaving = signed(marks[unsigned(i)]) ^ staying_branch
        new = n_leaving if leaving else i - n_leaving
        marks[unsigned(i)] = (leaving * _LEAVES) | (new ^ i)
        n_leaving += leaving
    return n_leaving


@inline_subkernel
def _append_four(
    values: np.ndarray, spare: np.ndarray, four: Any, leaving_bits: int, ends: tuple[int, int]
) -> tuple[int, int]:
    """Write four values to both sides, and move each side's end past those that belong there."""
    staying_end, spare_start = ends
    parted = partition(four, leaving_bits)
    store(values, staying_end, parted)
    store(spare, spare_start - 4, parted)
    n_leaving = popcount(leaving_bits)
    return staying_end + 4 - n_leaving, spare_start - n_leaving


@subkernel
def _copy_back(values: np.ndarray, spare: np.ndarray, n_staying: int) -> None:
    end, spare_stop = n_staying, len(spare)
    if HAS_PARTITION:
        while end + 4 <= len(values):
            store(values, end, partition(load(spare, spare_stop - 4, 4), _REVERSED))
            end += 4
            spare_stop -= 4
    for i in range(len(values) - end):
        values[unsigned(end + i)] = spare[unsigned(spare_stop - 1 - i)]


@subkernel
def stable_partition(values: np.ndarray, changes: np.ndarray, spare: np.ndarray) -> None:
    """Move the values of the rows that leave behind the others, keeping both in order."""
    ends, done = (signed(0), len(spare)), signed(0)
    if HAS_PARTITION:
        while done + 4 <= len(values):
            leaving_bits = movemask(load(changes, done, 4) > _MAX_STAYING)
            ends = _append_four(values, spare, convert(load(values, done, 4), spare), leaving_bits, ends)
            done += 4
    staying_end, spare_start = ends
    for i in range(done, len(values)):
        values[unsigned(staying_end)] = spare[unsigned(spare_start - 1)] = values[unsigned(i)]
        leaving = signed(changes[unsigned(i)] > _MAX_STAYING)
        staying_end += 1 - leaving
        spare_start -= leaving
    _copy_back(values, spare, staying_end)


@inline_subkernel
def _renumber_four(entries: np.ndarray, changes: np.ndarray, row_mask: np.uint64, i: int) -> tuple[Any, int]:
    """Four entries with their rows' new positions, and a bit for each that leaves."""
    four_changes = vec4(
        changes[entries[unsigned(i)] & row_mask],
        changes[entries[unsigned(i + 1)] & row_mask],
        changes[entries[unsigned(i + 2)] & row_mask],
        changes[entries[unsigned(i + 3)] & row_mask],
    )
    return load(entries, i, 4) ^ convert(four_changes, np.uint64), movemask(four_changes > _MAX_STAYING)


@inline_subkernel
def _partition_by_sixteen(
    entries: np.ndarray, changes: np.ndarray, spare: np.ndarray, row_mask: np.uint64
) -> tuple[tuple[int, int], int]:
    """Loads wait for the addresses of earlier stores, so sixteen entries are read before any is written."""
    ends, done = (signed(0), len(spare)), signed(0)
    while done + 16 <= len(entries):
        prefetch(entries, done + STREAM_ENTRIES)
        prefetch(entries, done + STREAM_ENTRIES + 8)
        ahead = done + _PREFETCH_ENTRIES
        if len(changes) > _MAX_CACHED_ROWS and ahead + 16 <= len(entries):
            for i in range(ahead, ahead + 16):
                prefetch(changes, signed(entries[unsigned(i)] & row_mask))
        first, first_bits = _renumber_four(entries, changes, row_mask, done)
        second, second_bits = _renumber_four(entries, changes, row_mask, done + 4)
        third, third_bits = _renumber_four(entries, changes, row_mask, done + 8)
        fourth, fourth_bits = _renumber_four(entries, changes, row_mask, done + 12)
        ends = _append_four(entries, spare, first, first_bits, ends)
        ends = _append_four(entries, spare, second, second_bits, ends)
        ends = _append_four(entries, spare, third, third_bits, ends)
        ends = _append_four(entries, spare, fourth, fourth_bits, ends)
        done += 16
    return ends, done


@inline_subkernel
def _partition_entries(
    entries: np.ndarray, changes: np.ndarray, spare: np.ndarray, row_mask: np.uint64
) -> int:
    """As `stable_partition`, but it renumbers the rows, and copies none back. Return how many stay."""
    ends, done = (signed(0), len(spare)), signed(0)
    if HAS_PARTITION:
        if len(changes) <= SHORT_ROW_MASK:
            ends, done = _partition_by_sixteen(entries, changes, spare, unsigned(SHORT_ROW_MASK))
        else:
            ends, done = _partition_by_sixteen(entries, changes, spare, row_mask)
        while done + 4 <= len(entries):
            four, leaving_bits = _renumber_four(entries, changes, row_mask, done)
            ends = _append_four(entries, spare, four, leaving_bits, ends)
            done += 4
    staying_end, spare_start = ends
    for i in range(done, len(entries)):
        entry = entries[unsigned(i)]
        change = unsigned(changes[entry & row_mask])
        entries[unsigned(staying_end)] = spare[unsigned(spare_start - 1)] = entry ^ change
        leaving = signed(change > _MAX_STAYING)
        staying_end += 1 - leaving
        spare_start -= leaving
    return staying_end
