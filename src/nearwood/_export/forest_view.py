"""A forest as the exports that write code see it: all its trees in one set of node arrays."""

from typing import Any

import numpy as np

from .._tree.ensemble.base import BaseForest
from .._tree.ensemble.members import with_attributes
from .._tree.estimators.base import BaseTree
from .._tree.nodes import LEAF, Nodes
from .._tree.topology import offsets_of
from .view import LeafValues, ModelView, TreeView, distinct_rows


class ForestView(ModelView):
    """Tree `i` has the nodes from `roots[i]` on, in their own order. Only `leaf_values` has their values."""

    is_forest = True

    def __init__(self, forest: BaseForest, feature_names: Any = None) -> None:
        schema, self.members = forest._redacted()
        super().__init__(forest, schema, feature_names)
        parts = []
        values = []
        for member in self.members:  # One at a time, as the values of all nodes would take far more memory.
            view = member_view(member)
            parts.append(view.nodes._replace(value=np.empty(0)))
            values.append(view.leaf_values)
        self.roots = offsets_of(np.array([len(nodes.feature) for nodes in parts]))[:-1]
        self.nodes = _join_nodes(parts, self.roots)
        self.leaf_values = _join_values(values)


def member_view(member: BaseTree) -> TreeView:
    """A view of one of `ForestView.members` that leaves the member as compact as it is."""
    expanded = with_attributes(type(member), vars(member) | {"tree_": member.tree_.expanded()})
    return TreeView(expanded, redact=False)


def view_of(model: Any, feature_names: Any = None) -> TreeView | ForestView:
    return (
        ForestView(model, feature_names) if isinstance(model, BaseForest) else TreeView(model, feature_names)
    )


def _join_nodes(parts: list[Nodes], roots: np.ndarray) -> Nodes:
    joined = Nodes(*map(np.concatenate, zip(*parts, strict=True)))
    own_root = np.repeat(roots, [len(nodes.feature) for nodes in parts])
    return joined._replace(
        first_child=np.where(joined.n_children, joined.first_child + own_root, LEAF),
        route_offsets=offsets_of(np.concatenate([np.diff(nodes.route_offsets) for nodes in parts])),
    )


def _join_values(parts: list[LeafValues]) -> LeafValues:
    table, new_row = distinct_rows(np.concatenate([part.table for part in parts]))
    starts = offsets_of(np.array([len(part.table) for part in parts]))
    rows = [part.row + start for part, start in zip(parts, starts[:-1], strict=True)]
    return LeafValues(table, new_row[np.concatenate(rows)])
