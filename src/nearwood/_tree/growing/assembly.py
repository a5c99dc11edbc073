"""From the workers' chunks of nodes to one tree, numbered level by level whichever thread grew what.

A node's *id* is as in `NodeBuffer`, and its *index* counts through all the chunks in turn.
"""

import itertools
import math
from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.memory import prefetch
from ..._runtime.simd.struct_list import addresses_of, struct_at
from ..._runtime.simd.vector import int64, load, load_scalar, store
from ..nodes import DTYPES, LEAF, Nodes
from ..sparse_shares import MAX_DENSE_CLASSES, SparseShares, concatenate, deduplicate, from_dense
from ..topology import parents
from ..values import copy_shares
from .buffers import NodeBuffer
from .records import unsigned

_MIN_TASK_NODES = 2**14  # Fewer are copied in the time that a thread takes to wake.
_PREFETCH_NODES = 24  # Asking so far ahead gathers 100,000 nodes in a third of the time.
_POSITION_MASK = 0xFFFFFFFF  # Takes the position out of an id.
_NO_VALUES = np.empty((0, 0))

# What the tree needs of a NODE_RECORD. All the nodes are held in this form until the last is grown.
_STORED_NODE = np.dtype(
    [
        ("parent", "i8"),
        ("threshold", "f8"),
        ("weight", "f8"),
        ("impurity", "f8"),
        ("n_rows", "i4"),
        ("branch", "i4"),
        ("feature", "i4"),
        ("n_children", "i4"),
        ("missing_branch", "i4"),
        ("routes_stop", "i4"),  # Its routes begin where those of the node before it stop.
    ],
    align=True,
)


class NodeChunk(Struct):
    """The contents of one `NodeBuffer`. With many classes, its attribute `shares` replaces `values`."""

    records: np.ndarray  # _STORED_NODE
    values: np.ndarray
    routes: np.ndarray


class _Chunks(Struct):
    prototype: NodeChunk
    addresses: np.ndarray
    starts: np.ndarray  # The index of each chunk's first node.


class _Tree(Struct):
    """The fields of `Nodes`, but for the routes, and the id of each node."""

    ids: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    first_child: np.ndarray
    n_children: np.ndarray
    missing_branch: np.ndarray
    route_offsets: np.ndarray
    n_rows: np.ndarray
    weight: np.ndarray
    impurity: np.ndarray
    value: np.ndarray  # (nodes, values)


def copy_chunk(output: NodeBuffer, value_shape: tuple[int, int]) -> NodeChunk:
    n_records, n_routes, _ = output.used.item(0)
    records, routes = np.empty(n_records, _STORED_NODE), output.routes[:n_routes].copy()
    is_dense = value_shape[1] <= MAX_DENSE_CLASSES
    values = np.empty((n_records, math.prod(value_shape))) if is_dense else _NO_VALUES
    _store_nodes(output, records, values)
    shares = None
    if not is_dense:
        leaves = np.flatnonzero((records["n_children"] == 0) & (records["n_rows"] > 0))
        shares = from_dense(output.values[leaves].reshape(-1, *value_shape), leaves, n_records)
    return NodeChunk(records=records, values=values, routes=routes, shares=shares)


def assemble(parts: list[NodeChunk], value_shape: tuple[int, int], threads: int) -> Nodes:
    *starts, n_nodes = itertools.accumulate((len(part.records) for part in parts), initial=0)
    n_routes = sum(len(part.routes) for part in parts)
    chunks = _Chunks(prototype=parts[0], addresses=addresses_of(parts), starts=np.array(starts, np.int64))
    ids, first_child = np.empty(n_nodes + 2, np.int64), np.empty(n_nodes, DTYPES.first_child)
    _order_breadth_first(chunks, np.empty(n_nodes + 1, np.int32), np.empty_like(ids), ids, first_child)

    names = "feature", "threshold", "n_children", "missing_branch", "n_rows", "weight", "impurity"
    fields: dict[str, Any] = {name: np.empty(n_nodes, getattr(DTYPES, name)) for name in names}
    fields |= {"first_child": first_child, "route_offsets": np.zeros(n_nodes + 1, DTYPES.route_offsets)}
    tree = _Tree(ids=ids, value=np.empty((n_nodes, parts[0].values.shape[1])), **fields)
    if threads == 1 or n_nodes < 2 * _MIN_TASK_NODES:
        n_empty = _gather_nodes(chunks, tree, 0, n_nodes)
    else:
        bands = chunk_ranges(n_nodes, max(n_nodes // threads + 1, _MIN_TASK_NODES))
        n_empty = sum(parallel_map(lambda band: _gather_nodes(chunks, tree, *band), bands, threads))
    route_code, route_branch = np.empty(n_routes, np.int32), np.empty(n_routes, np.int32)
    if n_routes:
        _gather_routes(chunks, tree, route_code, route_branch)

    value: Any
    if value_shape[1] <= MAX_DENSE_CLASSES:
        value = tree.value.reshape(n_nodes, *value_shape)
    else:
        indices = chunks.starts[ids[:n_nodes] >> 32] + (ids[:n_nodes] & _POSITION_MASK)
        value = concatenate([vars(part)["shares"] for part in parts]).take(indices)
    nodes = Nodes(route_code=route_code, route_branch=route_branch, value=value, **fields)
    if n_empty:
        nodes = _fill_empty_leaves(nodes)
    if isinstance(nodes.value, SparseShares):
        return nodes._replace(value=deduplicate(nodes.value, np.flatnonzero(nodes.n_children == 0)))
    return nodes


def _fill_empty_leaves(nodes: Nodes) -> Nodes:
    """A branch that no row took predicts as its parent."""
    empty = np.flatnonzero(nodes.n_rows == 0)
    empty_parents = parents(nodes)[empty]
    if isinstance(nodes.value, SparseShares):
        return nodes._replace(value=copy_shares(nodes, empty_parents, empty))
    nodes.value[empty] = nodes.value[empty_parents]
    return nodes


@kernel
def _store_nodes(output: NodeBuffer, stored: np.ndarray, values: np.ndarray) -> None:
    routes_stop = 0
    for position in range(len(stored)):
        record, node = output.records[position], stored[position]
        routes_stop += record.n_routes
        node.parent = record.parent
        node.threshold = record.threshold
        node.weight = record.weight
        node.impurity = record.impurity
        node.n_rows = record.n_rows
        node.branch = record.branch
        node.feature = record.feature
        node.n_children = record.n_children
        node.missing_branch = record.missing_branch
        node.routes_stop = routes_stop
    for at in range(values.size):
        store(values, at, load_scalar(output.values, at))


@inline_subkernel
def _chunk_at(chunks: _Chunks, number: int) -> NodeChunk:
    return struct_at(chunks.prototype, chunks.addresses[unsigned(number)])


@inline_subkernel
def _index_of(chunks: _Chunks, node_id: int) -> np.uint64:
    return unsigned(chunks.starts[unsigned(node_id >> 32)] + (node_id & _POSITION_MASK))


@kernel
def _order_breadth_first(
    chunks: _Chunks, child_offsets: np.ndarray, children: np.ndarray, ids: np.ndarray, first_child: np.ndarray
) -> None:
    """Fill the last two. `children` is room to list each node's, from its one of `child_offsets` on."""
    index = n_listed = child_offsets[0] = 0
    for number in range(len(chunks.addresses)):
        records = _chunk_at(chunks, number).records
        for position in range(len(records)):
            index += 1
            n_listed += records[position].n_children
            child_offsets[unsigned(index)] = n_listed
    for number in range(len(chunks.addresses)):
        records = _chunk_at(chunks, number).records
        for position in range(len(records)):
            record, node_id = records[position], (number << 32) | position
            if record.parent < 0:
                ids[0] = node_id
            else:
                children[unsigned(child_offsets[_index_of(chunks, record.parent)] + record.branch)] = node_id
    n_ordered = 1
    for node in range(len(first_child)):
        at = _index_of(chunks, ids[node])
        start = child_offsets[at]
        n_children = child_offsets[at + unsigned(1)] - start
        # Whether a node is a leaf cannot be predicted, so two children are copied in any case.
        store(ids, n_ordered, load(children, int64(start), 2))
        for branch in range(2, n_children):
            ids[n_ordered + branch] = children[start + branch]
        first_child[node] = n_ordered if n_children else LEAF
        n_ordered += n_children


@inline_subkernel
def _prefetch_node(chunks: _Chunks, node_id: int) -> None:
    chunk, position = _chunk_at(chunks, node_id >> 32), node_id & _POSITION_MASK
    prefetch(chunk.records, position)
    prefetch(chunk.records, position + 1)  # Most records end in the cache line where the next begins.
    prefetch(chunk.values, position * chunk.values.shape[1])


@kernel
def _gather_nodes(chunks: _Chunks, tree: _Tree, start: int, stop: int) -> int:
    """Fill in the nodes start:stop, and return how many of them have no rows."""
    n_empty, n_values = 0, tree.value.shape[1]
    for node in range(unsigned(start), unsigned(stop)):
        _prefetch_node(chunks, tree.ids[min(int64(node) + _PREFETCH_NODES, stop - 1)])
        chunk, position = _chunk_at(chunks, tree.ids[node] >> 32), unsigned(tree.ids[node] & _POSITION_MASK)
        record = chunk.records[position]
        tree.feature[node] = record.feature
        tree.threshold[node] = record.threshold
        tree.n_children[node] = record.n_children
        tree.missing_branch[node] = record.missing_branch
        tree.n_rows[node] = record.n_rows
        tree.weight[node] = record.weight
        tree.impurity[node] = record.impurity
        n_empty += record.n_rows == 0
        for k in range(n_values):
            tree.value[node, k] = chunk.values[position, k]
    return n_empty


@kernel
def _gather_routes(chunks: _Chunks, tree: _Tree, codes: np.ndarray, branches: np.ndarray) -> None:
    n_routes = 0
    for node in range(len(tree.feature)):
        chunk, position = _chunk_at(chunks, tree.ids[node] >> 32), tree.ids[node] & _POSITION_MASK
        start = chunk.records[position - 1].routes_stop if position else 0
        for route in range(start, chunk.records[position].routes_stop):
            codes[unsigned(n_routes)] = chunk.routes[unsigned(route), 0]
            branches[unsigned(n_routes)] = chunk.routes[unsigned(route), 1]
            n_routes += 1
        tree.route_offsets[node + 1] = n_routes
