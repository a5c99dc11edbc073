"""From the workers' chunks of nodes to one tree, numbered level by level whichever thread grew what."""

from typing import Any

import numpy as np

from ..._runtime import kernel
from ..nodes import Nodes
from ..sparse_shares import MAX_DENSE_CLASSES, SparseShares, concatenate, deduplicate, from_dense
from ..topology import PER_NODE_FIELDS, offsets_of, parents, take_nodes
from ..values import copy_shares
from .buffers import NodeBuffer

NodeChunk = dict[str, Any]  # The contents of one `NodeBuffer`, field by field.
_FROM_RECORDS = ["parent", "branch", "n_routes", *(name for name in PER_NODE_FIELDS if name != "value")]
_MIN_THREADED_NODES = 2**14  # Fewer are copied in the time that threads take to wake.
_MAX_THREADS = 4  # Copying is bound by memory, and each thread holds one more field twice.


def copy_chunk(output: NodeBuffer, value_shape: tuple[int, int]) -> NodeChunk:
    n_records, n_routes = output.used[0].tolist()
    records = output.records[:n_records]
    values = output.values[:n_records].reshape(n_records, *value_shape)
    chunk: NodeChunk = {name: records[name].copy() for name in _FROM_RECORDS}
    chunk["route_code"], chunk["route_branch"] = output.routes[:n_routes].T.copy()
    if value_shape[1] <= MAX_DENSE_CLASSES:
        chunk["value"] = values.copy()
    else:
        leaves = np.flatnonzero((chunk["n_children"] == 0) & (chunk["n_rows"] > 0))
        chunk["value"] = from_dense(values[leaves], leaves, n_records)
    return chunk


def assemble(chunks: list[NodeChunk], threads: int) -> Nodes:
    """Empties the chunks as it goes, so that little more than one tree's memory is held."""

    def join(name: str) -> Any:
        parts = [chunk.pop(name) for chunk in chunks]
        if isinstance(parts[0], SparseShares):
            return concatenate(parts)
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    chunk_offsets = offsets_of(np.array([len(chunk["parent"]) for chunk in chunks]))
    n_nodes = int(chunk_offsets[-1])
    fields = {"n_children": join("n_children")}
    order = np.empty(n_nodes, np.int64)
    child_offsets, children = offsets_of(fields["n_children"]), np.empty(n_nodes, np.int32)
    _order_breadth_first(join("parent"), join("branch"), chunk_offsets, child_offsets, children, order)
    del child_offsets, children

    fields |= {name: join(name) for name in list(chunks[0])}
    threads = min(threads, _MAX_THREADS) if n_nodes >= _MIN_THREADED_NODES else 1
    nodes = take_nodes(fields, order, threads=threads)
    empty = np.flatnonzero(nodes.n_rows == 0)  # A branch that no row took predicts as its parent.
    empty_parents = parents(nodes)[empty] if len(empty) else empty
    if not isinstance(nodes.value, SparseShares):
        nodes.value[empty] = nodes.value[empty_parents]
        return nodes
    shares = copy_shares(nodes, empty_parents, empty) if len(empty) else nodes.value
    return nodes._replace(value=deduplicate(shares, np.flatnonzero(nodes.n_children == 0)))


@kernel
def _order_breadth_first(
    parent_ids: np.ndarray,
    branches: np.ndarray,
    chunk_offsets: np.ndarray,
    child_offsets: np.ndarray,
    children: np.ndarray,
    order: np.ndarray,
) -> None:
    """Fill `order` with the nodes' positions. `children` is room to list each node's, at `child_offsets`."""
    for node in range(len(parent_ids)):
        if parent_ids[node] < 0:
            order[0] = node
        else:
            chunk, position = parent_ids[node] >> 32, parent_ids[node] & 0xFFFFFFFF
            parent = chunk_offsets[chunk] + position
            children[child_offsets[parent] + branches[node]] = node
    n_ordered = 1
    for number in range(len(order)):
        node = order[number]
        for place in range(child_offsets[node], child_offsets[node + 1]):
            order[n_ordered] = children[place]
            n_ordered += 1
