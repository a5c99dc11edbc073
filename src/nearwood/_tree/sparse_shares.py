"""The class shares of a tree's leaves, without the zeros. Most leaves of a full tree hold one class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime import inline_subkernel, kernel
from .._runtime.jit.struct import Struct

MAX_DENSE_CLASSES = 16  # Up to here, a share of every class at every node is at most 128 bytes an output.
_HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, which spreads neighbouring keys apart.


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
    row: np.ndarray
    offsets: np.ndarray
    position: np.ndarray
    share_bits: np.ndarray


def deduplicate(shares: SparseShares, leaves: np.ndarray) -> SparseShares:
    """The same shares in a table that has each distinct row once, in the order that the leaves use them."""
    row, offsets, position, share = shares[:4]
    old = _Table(
        row=row.astype(np.int32), offsets=offsets, position=position, share_bits=share.view(np.uint64)
    )
    new = _Table(
        row=np.zeros(len(row), np.int32),
        offsets=np.zeros(len(offsets), np.int64),
        position=np.empty_like(position),
        share_bits=np.empty(len(share), np.uint64),
    )
    slots = np.zeros(2 << min(len(leaves), shares.n_table_rows).bit_length(), np.int32)
    n_rows = _copy_distinct_rows(old, new, leaves, slots)
    n_entries = new.offsets[n_rows]
    return shares._replace(
        row=new.row,
        offsets=new.offsets[: n_rows + 1].copy(),
        position=new.position[:n_entries].copy(),
        share=new.share_bits[:n_entries].view(np.float64).copy(),
    )


@kernel
def _copy_distinct_rows(old: _Table, new: _Table, leaves: np.ndarray, slots: np.ndarray) -> int:
    """`slots` is a hash table of new rows plus 1, with linear probing. Returns the number of new rows."""
    n_rows = 0
    last_slot = len(slots) - 1
    for leaf in leaves:
        start = old.offsets[old.row[leaf]]
        stop = old.offsets[old.row[leaf] + 1]
        key = np.uint64(0)
        for entry in range(start, stop):
            key = (key + np.uint64(old.position[entry])) * np.uint64(_HASH_MULTIPLIER)
            key = (key + old.share_bits[entry]) * np.uint64(_HASH_MULTIPLIER)
        slot = np.int64(key >> np.uint64(32)) & last_slot
        while slots[slot] and not _is_same_row(old, start, stop, new, slots[slot] - 1):
            slot = (slot + 1) & last_slot
        if not slots[slot]:
            at = new.offsets[n_rows]
            for entry in range(start, stop):
                new.position[at] = old.position[entry]
                new.share_bits[at] = old.share_bits[entry]
                at += 1
            n_rows += 1
            new.offsets[n_rows] = at
            slots[slot] = n_rows
        new.row[leaf] = slots[slot] - 1
    return n_rows


@inline_subkernel
def _is_same_row(old: _Table, start: int, stop: int, new: _Table, new_row: int) -> bool:
    at = new.offsets[new_row]
    if new.offsets[new_row + 1] - at != stop - start:
        return False
    for entry in range(start, stop):
        if old.position[entry] != new.position[at] or old.share_bits[entry] != new.share_bits[at]:
            return False
        at += 1
    return True
