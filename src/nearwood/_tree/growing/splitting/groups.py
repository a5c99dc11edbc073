"""A column of categories as `Splitter.groups`: one for each category at the node, then missing cells."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.simd.vector import splat, store
from ..criteria.criterion import add_stats, clear_stats, set_stats
from ..criteria.statistics import COUNT
from ..data.entries import MISSING_KEY, ZERO_KEY, key_of
from ..data.rows import RowState, add_row, fits_in_vector, row_of
from ..records import NOT_BINNED, Record, signed, unsigned
from .sorted_column import entry_vector
from .splitter import Splitter


@inline_subkernel
def collect_groups(
    splitter: Splitter, rows: RowState, bins: np.ndarray, column: Record, n_levels: int
) -> int:
    """Return the number of groups."""
    if column.bin_column == NOT_BINNED:
        return groups_from_entries(splitter, rows, column, n_levels)
    return groups_from_histogram(splitter, bins, column)


@subkernel
def groups_from_histogram(splitter: Splitter, bins: np.ndarray, column: Record) -> int:
    """Return the number of groups. Group j is bin `group_start[j]`."""
    n_groups = 0
    for b in range(column.start, column.stop):
        if bins[b, COUNT]:
            set_stats(splitter.criterion, splitter.groups[n_groups], bins[b], 1.0)
            splitter.group_start[n_groups] = b
            n_groups += 1
    splitter.state[0].has_missing_group = column.n_missing_bins > 0 and bins[column.stop - 1, COUNT] > 0
    return n_groups


@subkernel
def groups_from_entries(splitter: Splitter, rows: RowState, column: Record, n_levels: int) -> int:
    """Return the number of groups. Group j is entries `group_start[j]:group_start[j + 1]`.

    If category 0 was left out of the entries, it is group 0, and its range is empty.
    """
    criterion, search = splitter.criterion, splitter.state[0]
    groups, group_start, first_row = splitter.groups, splitter.group_start, search.first_row
    n_entries = column.stop - column.start
    for j in range(min(n_entries, n_levels) + 1):
        clear_stats(criterion, groups[unsigned(j)])
    has_zeros = n_entries < search.n_rows
    n_groups = signed(has_zeros)
    previous_key = unsigned(0)  # No category has this key.
    group_start[0] = group_start[1] = column.start
    stats = splat(0.0, 4)
    for i in range(column.start, column.stop):
        entry = rows.entries[unsigned(i)]
        is_new = key_of(entry) != previous_key
        n_groups += is_new
        previous_key = key_of(entry)
        group_start[unsigned(n_groups)] = i + 1
        if rows.single_sum or (not rows.is_general and fits_in_vector(groups.shape[1])):
            stats = (splat(0.0, 4) if is_new else stats) + entry_vector(rows, first_row, entry)
            store(groups, groups.shape[1] * (n_groups - 1), stats)  # A spare lane lands in the next group.
        else:
            add_row(rows, groups[unsigned(n_groups - 1)], first_row + row_of(rows, entry))
    if has_zeros:
        set_stats(criterion, groups[0], criterion.total, 1.0)
        for j in range(1, n_groups):
            add_stats(criterion, groups[0], groups[j], -1.0)
    search.has_missing_group = previous_key == MISSING_KEY
    return n_groups


@subkernel
def read_codes_from_bins(splitter: Splitter, bin_value: np.ndarray, n_groups: int) -> None:
    """Fill `group_code`, after `groups_from_histogram`."""
    for j in range(n_groups - splitter.state[0].has_missing_group):
        splitter.group_code[j] = signed(bin_value[splitter.group_start[j]])


@subkernel
def read_codes_from_entries(splitter: Splitter, entries: np.ndarray, n_groups: int) -> None:
    """Fill `group_code`, after `groups_from_entries`. A code's key is its float32, with the sign flipped."""
    for j in range(n_groups - splitter.state[0].has_missing_group):
        start = splitter.group_start[j]
        key = key_of(entries[start]) if start < splitter.group_start[j + 1] else ZERO_KEY
        splitter.group_code[j] = signed(np.uint32(key ^ ZERO_KEY).view(np.float32))
