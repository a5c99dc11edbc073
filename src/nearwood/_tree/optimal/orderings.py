"""The table as the search reads it: its rows in the order of each column.

An ordering is an ascending array of 63-bit entries, one for each row:

    bits 62..39   the rank of the cell; equal cells have equal ranks, and form a group
    bits 38..25   the row's class
    bit  24       set unless the group may be swept together with its neighbours (see `subproblem.py`)
    bits 23..0    the row

Missing cells come last. A column that has any gets a second ordering, in which they come first and always go
left. So every test sends left a prefix of an ordering, or one group of it and the missing cells before that.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..growing.data.entries import KEY_SHIFT, MISSING_KEY, PAYLOAD_MASK, ZERO_KEY
from ..growing.data.presort import SortedColumns

RANK_SHIFT, CLASS_SHIFT = 39, 25
MAX_CLASSES = 1 << (RANK_SHIFT - CLASS_SHIFT)
RANK_MASK = -1 << RANK_SHIFT
CLASS_MASK = (MAX_CLASSES - 1) << CLASS_SHIFT
STANDS_ALONE = 1 << 24
ROW_MASK = STANDS_ALONE - 1
MAX_ROWS = 16_000_000  # A little under 2^24, as ranks go up to two more than the rows.
MISSING_FIRST_RANK = 0

BY_CLASS = 0  # The first ordering belongs to no column. It is one group, which lists the rows by class.
ORDERING = np.dtype([("feature", "i8"), ("by_level", "?"), ("missing_first", "?")], align=True)

_TASK_CELLS = 2**16  # Enough to be worth a thread.


class Orderings(NamedTuple):
    info: np.ndarray  # An ORDERING for each.
    entries: np.ndarray  # int64 (orderings, rows)


def make_orderings(columns: SortedColumns, n_levels: np.ndarray, y: np.ndarray, threads: int) -> Orderings:
    """`columns` holds all columns of the table, in order, with plain row numbers."""
    has_missing = np.zeros(len(n_levels), bool)
    has_entries = columns.stops > columns.starts
    has_missing[has_entries] = columns.entries[columns.stops[has_entries] - 1] >> KEY_SHIFT == MISSING_KEY
    features = np.concatenate([[0], columns.features, np.flatnonzero(has_missing)])
    info = np.zeros(len(features), ORDERING)
    info["feature"] = features
    info["by_level"][1:] = n_levels[features[1:]] > 2  # Thresholds can part two levels in every way.
    info["missing_first"][1 + len(n_levels) :] = True

    entries = np.empty((len(info), len(y)), np.int64)
    entries[:] = (y.astype(np.int64) << CLASS_SHIFT) | np.arange(len(y))

    def fill(group: tuple[int, int]) -> None:
        _add_ranks(columns, info, entries, *group)
        entries[slice(*group)].sort()
        _mark_groups(info, entries, *group)

    parallel_map(fill, chunk_ranges(len(info), _TASK_CELLS // len(y)), threads)
    return Orderings(info, entries)


@inline_subkernel
def rank_of(entry: int) -> int:
    return entry >> RANK_SHIFT


@inline_subkernel
def class_of(entry: int) -> int:
    return (entry & CLASS_MASK) >> CLASS_SHIFT


@inline_subkernel
def row_of(entry: int) -> int:
    return entry & ROW_MASK


@kernel
def _add_ranks(columns: SortedColumns, info: np.ndarray, entries: np.ndarray, first: int, last: int) -> None:
    """The entries are still in the order of the rows. A sorted column may leave out its zeros."""
    for ordering in range(max(first, BY_CLASS + 1), last):
        feature = info[ordering].feature
        column = columns.entries[columns.starts[feature] : columns.stops[feature]]
        out = entries[ordering]
        zero_rank = 1
        for entry in column:
            zero_rank += (entry >> KEY_SHIFT) < ZERO_KEY
        for row in range(len(out)):
            out[row] |= zero_rank << RANK_SHIFT
        group_start = 0
        for i in range(len(column)):
            key = column[i] >> KEY_SHIFT
            if key != column[group_start] >> KEY_SHIFT:
                group_start = i
            rank = 1 + group_start + (key > ZERO_KEY)
            if key == MISSING_KEY and info[ordering].missing_first:
                rank = MISSING_FIRST_RANK
            out[column[i] & PAYLOAD_MASK] ^= (zero_rank ^ rank) << RANK_SHIFT


@kernel
def _mark_groups(info: np.ndarray, entries: np.ndarray, first: int, last: int) -> None:
    """A group stands alone if it is a level, or holds several classes."""
    for ordering in range(first, last):
        column = entries[ordering]
        start = 0
        for stop in range(1, len(column) + 1):
            if stop == len(column) or rank_of(column[stop]) != rank_of(column[start]):
                if info[ordering].by_level or class_of(column[start]) != class_of(column[stop - 1]):
                    for i in range(start, stop):
                        column[i] |= STANDS_ALONE
                start = stop
