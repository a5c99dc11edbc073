"""From the workers' pages to one tree, numbered level by level whichever thread grew what."""

import numpy as np

from ..._runtime import kernel, parallel_map
from ..nodes import LEAF, Nodes

# Some finished nodes: these fields of their records, their "value" and their "routes".
Page = dict[str, np.ndarray]
_AS_THEY_ARE = "feature", "threshold", "n_children", "missing_branch", "n_rows", "weight", "impurity"
PAGE_FIELDS = "parent", "branch", "n_routes", *_AS_THEY_ARE
_FEWEST_THREADED = 2**14  # nodes
_MOST_DENSE_VALUES = 64  # a node


def pack_values(values: np.ndarray) -> Page:
    """Of many classes a node holds few, so a page keeps only those, and where they lie."""
    if values.shape[1] <= _MOST_DENSE_VALUES:
        return {"value": values.copy()}
    places = np.flatnonzero(values != 0)
    return {"value": values.take(places), "value_place": places}


def _unpack_values(pages: list[Page], offsets: np.ndarray, order: np.ndarray, n_values: int) -> np.ndarray:
    values, number = np.zeros((len(order), n_values)), np.empty_like(order)
    number[order] = np.arange(len(order))
    for page, offset in zip(pages, offsets.tolist(), strict=False):
        node, place = np.divmod(page.pop("value_place"), n_values)
        values[number[offset + node], place] = page.pop("value")
    return values


@kernel
def _number(
    parents: np.ndarray, branches: np.ndarray, offsets: np.ndarray, slots: np.ndarray, children: np.ndarray,
    order: np.ndarray,
) -> None:  # fmt: skip
    """Fill `order` with the nodes' positions, breadth first. `slots` places each one's `children`."""
    for i in range(len(parents)):
        if parents[i] < 0:
            order[0] = i
        else:
            children[slots[offsets[parents[i] >> 32] + (parents[i] & 0xFFFFFFFF)] + branches[i]] = i
    n = 1
    for node in range(len(order)):
        for slot in range(slots[order[node]], slots[order[node] + 1]):
            order[n] = children[slot]
            n += 1


def _starts(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int64)
    counts.cumsum(out=starts[1:])
    return starts


def assemble(pages: list[Page], value_shape: tuple[int, int], threads: int) -> Nodes:
    """Empties the pages as it goes, so that little more than one tree's memory is held."""

    def join(name: str) -> np.ndarray:
        parts = [page.pop(name) for page in pages]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    offsets = _starts(np.array([len(page["parent"]) for page in pages]))
    n_nodes = int(offsets[-1])
    slots = _starts(np.concatenate([page["n_children"] for page in pages]))
    order = np.empty(n_nodes, np.int64)
    _number(join("parent"), join("branch"), offsets, slots, np.empty(n_nodes, np.int32), order)
    del slots

    routes, n_routes, route_offsets = join("routes"), join("n_routes"), np.zeros(n_nodes + 1, np.int64)
    if len(routes):
        old_starts, n_routes = _starts(n_routes)[order], n_routes[order]
        n_routes.cumsum(out=route_offsets[1:])
        routes = routes.take(np.repeat(old_starts - route_offsets[:-1], n_routes) + np.arange(len(routes)), 0)
    names, threads = ("value", *_AS_THEY_ARE), min(threads, 4) if n_nodes >= _FEWEST_THREADED else 1

    def in_order(name: str) -> np.ndarray:
        if name == "value" and "value_place" in pages[0]:
            return _unpack_values(pages, offsets, order, value_shape[0] * value_shape[1])
        return join(name).take(order, 0)

    fields = dict(zip(names, parallel_map(in_order, names, threads), strict=True))
    value, n_children = fields.pop("value"), fields["n_children"]
    if not fields["n_rows"].all():
        empty = np.flatnonzero(fields["n_rows"] == 0)
        value[empty] = value[np.repeat(np.arange(n_nodes), n_children)[empty - 1]]
    return Nodes(
        first_child=np.where(n_children, n_children.cumsum(dtype=np.int32) - n_children + 1, LEAF),
        route_offsets=route_offsets,
        route_code=routes[:, 0].copy(),
        route_branch=routes[:, 1].copy(),
        value=value.reshape(n_nodes, *value_shape),
        **fields,
    )
