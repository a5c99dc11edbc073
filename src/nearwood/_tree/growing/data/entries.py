"""The format of a sorted column: 64-bit entries in ascending order, one for each row.

    bits 63..32   a key that orders as the cell's value does
    bits 31..0    the payload: a spare bit, the row's class if there is room, and the row

The row is its position within the node. Two classes take bit 30, and up to 32 classes take bits 26 to 30; a
scan then looks up no labels. Missing cells come last. Zeros are left out where they are most of the column.
"""

from typing import NamedTuple

import numpy as np

from ...._runtime import inline_subkernel
from ..criteria.statistics import SUMS, Layout
from ..records import signed

KEY_SHIFT, PAYLOAD_MASK = np.uint64(32), np.uint64(0xFFFFFFFF)
MISSING_KEY, ZERO_KEY = np.uint64(0xFFFFFFFF), np.uint64(0x80000000)
ROW_BITS, ROW_BITS_BESIDE_CLASS = 30, 26
MAX_ROWS = (1 << ROW_BITS) - 1
CLASS_MASK = 31
SHORT_ROW_MASK = 0xFFFF  # It serves a node of no more rows. Masking by this constant is part of the load.
STREAM_ENTRIES = 256  # A pass over a column prefetches this far ahead.
ENTRY_LANES = 32  # A scan reads this many entries at once, so a fit's entries end with as many spare ones.


class Payloads(NamedTuple):
    values: np.ndarray  # uint32 a row.
    row_mask: int  # Takes the row out of an entry.


def row_payloads(n_rows: int) -> Payloads:
    return Payloads(np.arange(n_rows, dtype=np.uint32), MAX_ROWS)


def entry_payloads(layout: Layout, y: np.ndarray) -> Payloads:
    """Each row's number, with its class where that fits."""
    payloads = row_payloads(len(y))
    if not layout.is_classifier or layout.is_general:
        return payloads
    row_bits = ROW_BITS if layout.single_sum else ROW_BITS_BESIDE_CLASS
    if layout.n_stats - SUMS > CLASS_MASK + 1 or len(y) > 1 << row_bits:
        return payloads
    payloads.values[:] |= np.left_shift(y[:, 0], row_bits, dtype=np.uint32, casting="unsafe")
    return payloads._replace(row_mask=(1 << row_bits) - 1)


@inline_subkernel
def key_of(entry: np.uint64) -> np.uint64:
    return entry >> KEY_SHIFT


@inline_subkernel
def level_of_key(key: np.uint64) -> int:
    """A category's key is the float32 of its level, with the sign flipped."""
    return signed(np.uint32(key ^ ZERO_KEY).view(np.float32))


@inline_subkernel
def with_key(entry: np.uint64, key: np.uint64) -> np.uint64:
    return (key << KEY_SHIFT) | (entry & PAYLOAD_MASK)


@inline_subkernel
def next_rank(rank: np.uint64, key: np.uint64) -> np.uint64:
    """Where ranks replace keys, the one after `rank`. Positive values jump to ZERO_KEY, to stay above it."""
    return max(rank + np.uint64(1), key & ZERO_KEY)
