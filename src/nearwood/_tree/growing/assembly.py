"""From the workers' ledgers to one tree, numbered level by level whichever thread grew what."""

import numpy as np

from ..._runtime import kernel
from ..nodes import LEAF, Nodes
from .state import Ledger


@kernel
def _number(
    records: np.ndarray, offsets: np.ndarray, slots: np.ndarray, children: np.ndarray, order: np.ndarray
) -> None:
    """Fill `order` with the records' positions, breadth first. `slots` places each one's `children`."""
    for i in range(len(records)):
        parent = records[i].parent
        if parent < 0:
            order[0] = i
        else:
            children[slots[offsets[parent >> 32] + (parent & 0xFFFFFFFF)] + records[i].branch] = i
    n = 1
    for node in range(len(order)):
        for branch in range(records[order[node]].n_children):
            order[n] = children[slots[order[node]] + branch]
            n += 1


def _starts(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def assemble(ledgers: list[Ledger], value_shape: tuple[int, int]) -> Nodes:
    """Empties the list, so that each ledger's memory is freed once it has been copied."""
    offsets = _starts(np.array([ledger.used[0] for ledger in ledgers]))
    kind, n_nodes = ledgers[0].records.dtype, offsets[-1]
    as_bytes = [ledger.records[: ledger.used[0]].view(np.uint8) for ledger in ledgers]
    records = np.concatenate(as_bytes).view(kind)  # NumPy copies records field by field, far more slowly.
    routes = np.concatenate([ledger.routes[: ledger.used[1]] for ledger in ledgers])
    parts = [ledger.values[: ledger.used[0]] for ledger in ledgers]
    del ledgers[:], as_bytes
    order, new_id = np.empty((2, n_nodes), np.int64)
    _number(records, offsets, _starts(records["n_children"]), new_id, order)
    new_id[order] = np.arange(n_nodes)
    value = np.empty((n_nodes, parts[0].shape[1]))
    while parts:
        value[new_id[offsets[len(parts) - 1] : offsets[len(parts)]]] = parts[-1]
        parts.pop()

    old_starts = _starts(records["n_routes"])[order] if len(routes) else 0
    records = records.take(order)
    route_offsets = _starts(records["n_routes"])
    if len(routes):
        routes = routes.take(
            np.repeat(old_starts - route_offsets[:-1], records["n_routes"]) + np.arange(len(routes)), axis=0
        )
    n_children = records["n_children"].copy()
    if len(empty := np.flatnonzero(records["n_rows"] == 0)):
        value[empty] = value[np.repeat(np.arange(n_nodes), n_children)[empty - 1]]
    return Nodes(
        feature=records["feature"].copy(),
        threshold=records["threshold"].copy(),
        first_child=np.where(n_children, _starts(n_children)[:-1] + 1, LEAF).astype(np.int32),
        n_children=n_children,
        missing_branch=records["missing_branch"].copy(),
        route_offsets=route_offsets,
        route_code=routes[:, 0].copy(),
        route_branch=routes[:, 1].copy(),
        n_rows=records["n_rows"].astype(np.int64),
        weight=records["weight"].copy(),
        impurity=records["impurity"].copy(),
        value=value.reshape(n_nodes, *value_shape),
    )
