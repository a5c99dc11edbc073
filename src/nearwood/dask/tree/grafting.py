"""One tree from a top and its subtrees, numbered level by level as the grower numbers its own."""

import numpy as np

from ..._tree.nodes import LEAF, Nodes
from ..._tree.topology import ranges


def graft(top: Nodes, subtrees: dict[int, Nodes]) -> tuple[Nodes, np.ndarray]:
    """Put each subtree in the place of a leaf of `top`. Also return the new number of each node of `top`."""
    trees = [top, *subtrees.values()]
    sizes = np.array([len(tree.feature) for tree in trees])
    starts = sizes.cumsum() - sizes
    joined = Nodes(*map(np.concatenate, zip(*trees, strict=True)))
    first_child = joined.first_child + np.repeat(starts, sizes)
    stands_for = np.arange(sizes.sum())
    stands_for[list(subtrees)] = starts[1:]

    levels = [stands_for[:1]]
    while len(level := levels[-1]):
        levels.append(stands_for[ranges(first_child[level], joined.n_children[level])])
    order = np.concatenate(levels)
    number = np.empty_like(stands_for)
    number[order] = np.arange(len(order))

    n_routes = np.concatenate([np.diff(tree.route_offsets) for tree in trees])
    routes = ranges((n_routes.cumsum() - n_routes)[order], n_routes[order])
    by_node = {
        name: array[order] for name, array in joined._asdict().items() if not name.startswith("route_")
    }
    n_children = by_node["n_children"]
    by_node["first_child"] = np.where(n_children, n_children.cumsum() - n_children + 1, LEAF).astype(np.int32)
    nodes = Nodes(
        route_offsets=np.concatenate([[0], n_routes[order].cumsum()]),
        route_code=joined.route_code[routes],
        route_branch=joined.route_branch[routes],
        **by_node,
    )
    return nodes, number[stands_for[: sizes[0]]]
