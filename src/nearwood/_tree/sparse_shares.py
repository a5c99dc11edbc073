"""The class shares of a tree's leaves, without the zeros. Most leaves of a full tree hold one class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime import inline_subkernel, kernel
from .._runtime.jit.struct import Struct
from .._runtime.simd.vector import int64

MAX_DENSE_CLASSES = 16  # Up to here, a share of every class at every node is at most 128 bytes an output.
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which spreads neighbouring keys apart.
_ALL_BUT_SIGN = np.uint64(2**63 - 1)
_NO_INTS, _NO_OFFSETS = np.empty(0, np.int32), np.empty(0, np.int64)


class SparseShares(NamedTuple):
    """A table of shares in CSR form, and each leaf's row in it. Leaves that are alike may share a row.

    It stands for a dense `Nodes.value`, and has its `shape` and `take`. What an inner node holds follows from
    the leaves below it: see values.py.
    """

    row: np.ndarray  # Integers, one for each node. That of an inner node is in range, but means nothing.
    offsets: np.ndarray  # int64: row r has the entries offsets[r]:offsets[r + 1]
    position: np.ndarray  # int32, by entry: output * max_classes + class; ascending within a row
    share: np.ndarray  # float64, by entry
    n_outputs: int
    max_classes: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.row), self.n_outputs, self.max_classes

    @property
    def n_table_rows(self) -> int:
        return len(self.offsets) - 1

    def take(self, nodes: np.ndarray, axis: int = 0) -> "SparseShares":
        return self._replace(row=self.row.take(nodes, axis))

    def dense_rows(self, start: int, stop: int) -> np.ndarray:
        """(rows, outputs, classes): these rows of the table."""
        offsets = self.offsets[start : stop + 1]
        entries = slice(offsets[0], offsets[-1])
        dense = np.zeros((stop - start, self.n_outputs * self.max_classes))
        dense[np.arange(stop - start).repeat(np.diff(offsets)), self.position[entries]] = self.share[entries]
        return dense.reshape(-1, self.n_outputs, self.max_classes)


def from_dense(shares: np.ndarray, owners: np.ndarray, n_nodes: int) -> SparseShares:
    """`shares` is (owners, outputs, classes): those of some of the nodes."""
    n_owners, n_outputs, max_classes = shares.shape
    n_values = n_outputs * max_classes
    places = np.flatnonzero(shares != 0)
    owner_of_entry = places // n_values
    offsets = np.zeros(n_owners + 1, np.int64)
    np.bincount(owner_of_entry, minlength=n_owners).cumsum(out=offsets[1:])
    row = np.zeros(n_nodes, np.int32)
    row[owners] = np.arange(n_owners, dtype=np.int32)
    position = (places - owner_of_entry * n_values).astype(np.int32)
    return SparseShares(row, offsets, position, shares.take(places), n_outputs, max_classes)


def of_leaves(value: np.ndarray | SparseShares, n_children: np.ndarray) -> SparseShares:
    """A classifier's `Nodes.value` in sparse form, if it is not yet."""
    if isinstance(value, SparseShares):
        return value
    leaves = np.flatnonzero(n_children == 0)
    return from_dense(value.take(leaves, axis=0), leaves, len(value))


def concatenate(parts: Sequence[SparseShares]) -> SparseShares:
    """The nodes of all the parts, one part after another."""
    rows, offsets = [], [np.zeros(1, np.int64)]
    n_rows = n_entries = 0
    for part in parts:
        rows.append(part.row.astype(np.int32) + (n_rows if part.n_table_rows else 0))
        offsets.append(part.offsets[1:] + n_entries)
        n_rows += part.n_table_rows
        n_entries += len(part.share)
    return parts[0]._replace(
        row=np.concatenate(rows),
        offsets=np.concatenate(offsets),
        position=np.concatenate([part.position for part in parts]),
        share=np.concatenate([part.share for part in parts]),
    )


class _Table(Struct):
    """The arrays of `SparseShares`. Dense shares have only `share_bits`."""

    row: np.ndarray
    offsets: np.ndarray
    position: np.ndarray
    share_bits: np.ndarray


def deduplicate(value: np.ndarray | SparseShares, leaves: np.ndarray) -> SparseShares:
    """The leaves' shares in a table that has each distinct row once, in the order that they use them."""
    n_nodes, n_outputs, max_classes = value.shape
    n_values = n_outputs * max_classes
    if isinstance(value, SparseShares):
        max_rows, max_entries = min(len(leaves), value.n_table_rows), len(value.share) + n_values
        row, offsets, position, share = value.row.astype(np.int32), value.offsets, value.position, value.share
    else:
        max_rows, max_entries = len(leaves), len(leaves) * n_values
        row, offsets, position, share = _NO_INTS, _NO_OFFSETS, _NO_INTS, value.ravel()
    old = _Table(row=row, offsets=offsets, position=position, share_bits=share.view(np.uint64))
    new = _Table(
        row=np.zeros(n_nodes, np.int32),
        offsets=np.empty(max_rows + 1, np.int64),
        position=np.empty(max_entries, np.int32),
        share_bits=np.empty(max_entries, np.uint64),
    )
    slots = np.zeros(2 << max_rows.bit_length(), np.int32)
    n_rows = _copy_distinct_rows(old, new, leaves, n_values, slots)
    n_entries = new.offsets[n_rows]
    return SparseShares(
        row=new.row,
        offsets=new.offsets[: n_rows + 1].copy(),
        position=new.position[:n_entries].copy(),
        share=new.share_bits[:n_entries].view(np.float64).copy(),
        n_outputs=n_outputs,
        max_classes=max_classes,
    )


@kernel
def _copy_distinct_rows(
    old: _Table, new: _Table, leaves: np.ndarray, n_values: int, slots: np.ndarray
) -> int:
    """`slots` is a hash table of new rows plus 1, with linear probing. Returns the number of new rows."""
    n_rows = start = new.offsets[0] = int64(0)
    last_slot = len(slots) - 1
    for leaf in leaves:
        # Its shares go to the end of the table, where the next leaf's replace them unless they are new.
        stop = _append_entries(old, leaf, n_values, new, start)
        key = np.uint64(0)
        for entry in range(np.uint64(start), np.uint64(stop)):
            key = (key + np.uint64(new.position[entry])) * np.uint64(_HASH_MULTIPLIER)
            key = (key + new.share_bits[entry]) * np.uint64(_HASH_MULTIPLIER)
        slot = np.int64(key >> np.uint64(32)) & last_slot
        while slots[slot] and not _is_same_row(new, start, stop, slots[slot] - 1):
            slot = (slot + 1) & last_slot
        if not slots[slot]:
            n_rows += 1
            new.offsets[n_rows] = start = stop
            slots[slot] = n_rows
        new.row[np.uint64(leaf)] = slots[slot] - 1
    return n_rows


@inline_subkernel
def _append_entries(old: _Table, leaf: int, n_values: int, new: _Table, at: int) -> int:
    """Return where they end."""
    if len(old.offsets):
        for entry in range(old.offsets[old.row[leaf]], old.offsets[old.row[leaf] + 1]):
            new.position[at] = old.position[entry]
            new.share_bits[at] = old.share_bits[entry]
            at += 1
    else:
        for position in range(n_values):
            bits = old.share_bits[np.uint64(leaf * n_values + position)]
            new.position[np.uint64(at)] = position
            new.share_bits[np.uint64(at)] = bits
            at += (bits & _ALL_BUT_SIGN) != np.uint64(0)
    return at


@inline_subkernel
def _is_same_row(table: _Table, start: int, stop: int, row: int) -> bool:
    """Whether the entries start:stop equal those of the row."""
    other = table.offsets[np.uint64(row)]
    if table.offsets[np.uint64(row + 1)] - other != stop - start:
        return False
    for step in range(stop - start):
        entry, its = np.uint64(start + step), np.uint64(other + step)
        if table.position[entry] != table.position[its] or table.share_bits[entry] != table.share_bits[its]:
            return False
    return True
