"""Setting aside the rows that passes are done with.

Each worker sorts its own rows by node into new files. A small node's rows wait there for its subtree, and a
leaf's are dropped. Later passes read only the rows of the nodes that are still to be split.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed, delayed

from ..._tree.nodes import Nodes
from ..._tree.refining.histograms import RowSorter
from ..cluster import broadcast, on_worker
from ..spill import SpillFile, block_rows, blocks, spill
from .rows import PartitionedRows, cells_in, partitioned_rows

_SORTED_SHARE = 0.1  # Of a worker's memory, for one file: should Dask move a file, all of it is in memory.


class SortedFiles(NamedTuple):
    """Each block of a file has an extent for each small node, and a last one for all the waiting nodes."""

    files: list[Delayed]
    locations: list[str]
    n_small: int

    def select(self, positions: np.ndarray) -> list[Delayed]:
        """The rows of the small nodes at these positions, so that a task fetches only those that it needs."""
        parts = []
        for file, location in zip(self.files, self.locations, strict=True):
            with on_worker(location):
                parts.append(delayed(SpillFile.select_extents)(file, positions, self.n_small + 1))
        return parts


def sort_by_node(rows: PartitionedRows, top: Nodes, small: list[int], waiting: list[int]) -> SortedFiles:
    """`small` and `waiting` are leaves of `top`."""
    leaves = broadcast((top, small, waiting))
    tasks = [delayed(_sort_batch)(leaves, *batch) for batch in rows.batches(_SORTED_SHARE)]
    files = rows.cluster.persist(tasks)
    return SortedFiles(files, rows.cluster.locations(files), len(small))


def waiting_rows(rows: PartitionedRows, files: SortedFiles) -> PartitionedRows:
    """Those of the rows that `sort_by_node` found in waiting nodes."""
    return partitioned_rows(rows.cluster, files.select(np.array([files.n_small])), rows.merged, rows.dtype)


def _sort_batch(leaves: tuple[Nodes, list[int], list[int]], *batch: SpillFile) -> SpillFile:
    top, small, waiting = leaves
    sorter = RowSorter(top, np.array(small + waiting), block_rows(batch))
    as_bytes = np.dtype((np.void, batch[0].dtype.itemsize))  # NumPy copies these faster than records.
    buffer = np.empty(block_rows(batch), as_bytes)
    counts = []

    def sorted_blocks() -> Iterator[np.ndarray]:
        for records in blocks(batch):
            rows, offsets = sorter.sort(cells_in(records))
            counts.append(np.diff(offsets[: len(small) + 1], append=len(rows)))
            yield records.view(as_bytes).take(rows, out=buffer[: len(rows)], mode="clip")

    file = spill(batch[0].fit_id, batch[0].dtype, sorted_blocks())
    return file.split_into_extents(np.concatenate(counts))
