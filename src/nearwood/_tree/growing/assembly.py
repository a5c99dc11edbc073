"""From the workers' chunks of nodes to one tree, numbered level by level whichever thread grew what."""

import math

import numpy as np

from ..._runtime import kernel
from ..nodes import Nodes
from ..topology import PER_NODE_FIELDS, offsets_of, parents, take_nodes
from .buffers import NodeBuffer

NodeChunk = dict[str, np.ndarray]  # The contents of one `NodeBuffer`, field by field.
_FROM_RECORDS = ["parent", "branch", "n_routes", *(name for name in PER_NODE_FIELDS if name != "value")]
_MAX_DENSE_VALUES = 64  # With more classes, most of a node's shares are zero, and only the others are kept.
_MIN_THREADED_NODES = 2**14  # Fewer are copied in the time that threads take to wake.
_MAX_THREADS = 4  # Copying is bound by memory, and each thread holds one more field twice.


def copy_chunk(output: NodeBuffer) -> NodeChunk:
    n_records, n_routes = output.used[0].tolist()
    records, values = output.records[:n_records], output.values[:n_records]
    chunk = {name: records[name].copy() for name in _FROM_RECORDS}
    chunk["route_code"], chunk["route_branch"] = output.routes[:n_routes].T.copy()
    if values.shape[1] <= _MAX_DENSE_VALUES:
        chunk["value"] = values.copy()
    else:
        chunk["value"] = np.empty((n_records, 0))
        chunk["sparse_place"] = np.flatnonzero(values != 0)
        chunk["sparse_value"] = values.take(chunk["sparse_place"])
    return chunk


def assemble(chunks: list[NodeChunk], value_shape: tuple[int, int], threads: int) -> Nodes:
    """Empties the chunks as it goes, so that little more than one tree's memory is held."""

    def join(name: str) -> np.ndarray:
        parts = [chunk.pop(name) for chunk in chunks]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    chunk_offsets = offsets_of(np.array([len(chunk["parent"]) for chunk in chunks]))
    n_nodes = int(chunk_offsets[-1])
    fields = {"n_children": join("n_children")}
    order = np.empty(n_nodes, np.int64)
    child_offsets, children = offsets_of(fields["n_children"]), np.empty(n_nodes, np.int32)
    _order_breadth_first(join("parent"), join("branch"), chunk_offsets, child_offsets, children, order)
    del child_offsets, children

    fields |= {name: join(name) for name in list(chunks[0]) if not name.startswith("sparse")}
    threads = min(threads, _MAX_THREADS) if n_nodes >= _MIN_THREADED_NODES else 1
    nodes = take_nodes(fields, order, threads=threads)
    value = nodes.value
    if "sparse_value" in chunks[0]:
        value = _dense_values(chunks, chunk_offsets, order, math.prod(value_shape))
    if not nodes.n_rows.all():  # A branch that no row took predicts as its parent.
        empty = np.flatnonzero(nodes.n_rows == 0)
        value[empty] = value[parents(nodes)[empty]]
    return nodes._replace(value=value.reshape(n_nodes, *value_shape))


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


def _dense_values(
    chunks: list[NodeChunk], chunk_offsets: np.ndarray, order: np.ndarray, n_values: int
) -> np.ndarray:
    values = np.zeros((len(order), n_values))
    new_number = np.empty_like(order)
    new_number[order] = np.arange(len(order))
    for chunk, offset in zip(chunks, chunk_offsets.tolist(), strict=False):
        position, k = np.divmod(chunk.pop("sparse_place"), n_values)
        values[new_number[offset + position], k] = chunk.pop("sparse_value")
    return values
