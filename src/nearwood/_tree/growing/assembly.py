"""From the workers' ledgers to one tree, numbered level by level whichever thread grew what."""

import itertools

import numpy as np

from ..._runtime import kernel, run
from ..nodes import LEAF, Nodes
from .state import RECORD, Ledger

_FEWEST_THREADED = 2**14  # nodes


@kernel
def _number(
    records: np.ndarray, offsets: np.ndarray, slots: np.ndarray, new_id: np.ndarray, order: np.ndarray,
    first_child: np.ndarray,
) -> None:  # fmt: skip
    """Fill `order` with the records' positions, breadth first, and `new_id` with its inverse."""
    children = new_id  # Until the end it lists each record's children, from its place in `slots` on.
    for i in range(len(records)):
        parent = records[i].parent
        if parent < 0:
            order[0] = i
        else:
            children[slots[offsets[parent >> 32] + (parent & 0xFFFFFFFF)] + records[i].branch] = i
    n = 1
    for node in range(len(order)):
        start, stop = slots[order[node]], slots[order[node] + 1]
        first_child[node] = n if start < stop else LEAF
        for slot in range(start, stop):
            order[n] = children[slot]
            n += 1
    for node in range(len(order)):
        new_id[order[node]] = node


def _starts(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def assemble(ledgers: list[Ledger], value_shape: tuple[int, int], threads: int) -> Nodes:
    """Empties the list, so that the ledgers' memory is freed as soon as it has been copied."""
    offsets = _starts(np.array([ledger.used[0] for ledger in ledgers]))
    n_nodes, threads = offsets[-1], threads if offsets[-1] >= _FEWEST_THREADED else 1
    routes = np.concatenate([ledger.routes[: ledger.used[1]] for ledger in ledgers])
    records, parts = np.empty(n_nodes, RECORD), [ledger.values for ledger in ledgers]
    places = [slice(*ends) for ends in itertools.pairwise(offsets.tolist())]

    def copy_records(k: int) -> None:  # As bytes: NumPy copies records field by field, far more slowly.
        records[places[k]].view(np.uint8)[:] = ledgers[k].records[: ledgers[k].used[0]].view(np.uint8)

    run(copy_records, range(len(ledgers)), threads)
    del ledgers[:]
    order, new_id = np.empty((2, n_nodes), np.int64)
    first_child = np.empty(n_nodes, np.int32)
    _number(records, offsets, _starts(records["n_children"]), new_id, order, first_child)
    value = np.empty((n_nodes, parts[0].shape[1]))

    def place_values(k: int) -> None:
        value[new_id[places[k]]] = parts[k][: offsets[k + 1] - offsets[k]]
        parts[k] = value[:0]

    run(place_values, range(len(parts)), threads)
    names = "feature", "threshold", "n_children", "missing_branch", "n_rows", "weight", "impurity", "n_routes"
    fields = dict(zip(names, run(lambda name: records[name][order], names, threads), strict=True))
    n_routes, route_offsets = fields.pop("n_routes"), np.zeros(n_nodes + 1, np.int64)
    if len(routes):
        n_routes.cumsum(out=route_offsets[1:])
        shifts = _starts(records["n_routes"])[order] - route_offsets[:-1]
        routes = routes.take(np.repeat(shifts, n_routes) + np.arange(len(routes)), axis=0)
    if len(empty := np.flatnonzero(fields["n_rows"] == 0)):
        value[empty] = value[np.repeat(np.arange(n_nodes), fields["n_children"])[empty - 1]]
    return Nodes(
        first_child=first_child,
        route_offsets=route_offsets,
        route_code=routes[:, 0].copy(),
        route_branch=routes[:, 1].copy(),
        value=value.reshape(n_nodes, *value_shape),
        **fields,
    )
