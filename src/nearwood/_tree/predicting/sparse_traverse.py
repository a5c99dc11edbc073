"""Finding the leaves of sparse rows without visiting the nodes at which they hold a zero.

A *chain* is the path that a row of zeros takes from some node, its head, to a leaf. Every node lies on one
chain. Only a stored cell can take a row off a chain, and only to the head of another. So each stored cell
tries the nodes that test its column, each chain remembers its first exit, and the row hops from exit to exit.
"""

from typing import Any

import numpy as np

from ..._runtime import kernel
from ..._runtime.jit.struct import Struct
from ..nodes import Nodes
from .packed_tree import Router, mean_depth, next_node

_SAMPLED_CELLS = 2_000


class Chains(Struct):
    testers: np.ndarray  # uint32: the inner nodes, by column
    starts: np.ndarray  # where each column's testers start, up to one column that has none, and their end
    at_zero: np.ndarray  # for each node: where a zero goes from it
    head: np.ndarray  # of its chain
    leaf: np.ndarray  # that ends its chain
    mean_depth: float


class SparseRows(Struct):
    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def link_chains(nodes: Nodes, router: Router) -> Chains:
    inner = np.flatnonzero(nodes.n_children)
    columns, count = nodes.feature[inner], len(nodes.feature)
    chains = Chains(
        testers=inner[np.argsort(columns, kind="stable")].astype(np.uint32),
        starts=np.cumsum(np.bincount(columns + 1, minlength=columns.max() + 3)).astype(np.uint32),
        at_zero=np.empty(count, np.uint32),
        head=np.arange(count, dtype=np.uint32),
        leaf=np.arange(count, dtype=np.uint32),
        mean_depth=mean_depth(nodes),
    )
    _link(router, chains)
    return chains


def hopping_pays(chains: Chains, csr: Any) -> bool:
    """Whether the stored cells have fewer nodes to try than a plain descent has steps."""
    sample = csr.indices[:: csr.nnz // _SAMPLED_CELLS + 1].clip(max=len(chains.starts) - 2)
    tries = float((chains.starts[sample + 1] - chains.starts[sample]).sum()) / max(len(sample), 1)
    return (tries - 1) * csr.nnz < chains.mean_depth * csr.shape[0]


def hop(router: Router, chains: Chains, csr: Any, start: int, stop: int) -> np.ndarray:
    """The leaves of these rows of a canonical CSR matrix, in a tree where no row spreads."""
    offsets, columns, values = map(np.ascontiguousarray, (csr.indptr, csr.indices, csr.data))
    rows = SparseRows(offsets=offsets[start : stop + 1], columns=columns, values=values)
    leaves = np.empty(stop - start, np.intp)
    _hop(router, chains, rows, np.zeros(len(chains.head), np.int64), leaves)
    return leaves


@kernel
def _link(router: Router, chains: Chains) -> None:
    for node in range(len(chains.head)):
        child = chains.at_zero[node] = next_node(router, np.uint32(node), 0.0)
        chains.head[child] = chains.head[node]
    for node in range(len(chains.head) - 1, -1, -1):
        chains.leaf[node] = chains.leaf[chains.at_zero[node]]


@kernel
def _hop(router: Router, chains: Chains, rows: SparseRows, exits: np.ndarray, leaves: np.ndarray) -> None:
    """An exit is `stamp + node`. The least is the latest row's, and of those the first on the chain."""
    untested = np.uint64(len(chains.starts) - 2)
    for row in range(len(leaves)):
        stamp = -(row + 1) << 32
        for entry in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
            column = min(np.uint64(rows.columns[entry]), untested)
            for at in range(chains.starts[column], chains.starts[column + np.uint64(1)]):
                node = chains.testers[at]
                child, head = next_node(router, node, rows.values[entry]), chains.head[node]
                exits[head] = min(exits[head], 0 if child == chains.at_zero[node] else stamp + child)
        head = 0
        while exits[head] - stamp < 1 << 32:
            head = exits[head] - stamp
        leaves[row] = chains.leaf[head]
