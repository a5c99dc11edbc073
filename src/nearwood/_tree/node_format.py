"""A tree's nodes as the plain arrays of a model file. See docs/model-format.md."""

from typing import Any

import numpy as np

from .compact import CompactNodes
from .node_checks import check_compact_nodes, check_nodes, require
from .nodes import Nodes
from .sparse_shares import SparseShares

_SHARE_ARRAYS = ("row", "offsets", "position", "share")


def nodes_to_state(nodes: CompactNodes) -> dict[str, Any]:
    state = nodes._asdict()
    if isinstance(nodes.value, SparseShares):
        state["value"] = {name: getattr(nodes.value, name) for name in _SHARE_ARRAYS}
    return state


def nodes_from_state(
    state: Any, n_levels: np.ndarray, n_classes: list[int], has_fractional_rows: bool
) -> Nodes | CompactNodes:
    """The state comes from a file, so anything in it may be wrong. That raises ValueError."""
    require(isinstance(state, dict), "it lacks its node arrays")
    if set(state) == set(Nodes._fields):  # Version 1 has every array in full.
        nodes = Nodes(**state)
        check_nodes(nodes, n_levels, n_classes, has_fractional_rows)
        return nodes
    require(set(state) == set(CompactNodes._fields), "it lacks its node arrays")
    small = CompactNodes(**state)
    if isinstance(small.value, dict):
        require(bool(n_classes) and set(small.value) == set(_SHARE_ARRAYS), "its class shares are no table")
        shares = SparseShares(**small.value, n_outputs=len(n_classes), max_classes=max(n_classes))
        small = small._replace(value=shares)
    check_compact_nodes(small, n_levels, n_classes, has_fractional_rows)
    return small
