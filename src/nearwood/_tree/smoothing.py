"""Hierarchical shrinkage (Agarwal et al., 2022): each node's value, drawn towards its ancestors'."""

import numpy as np

from .nodes import Nodes
from .topology import parents, sum_over_path, weight_per_case
from .values import dense_values


def smoothed_values(nodes: Nodes, strength: float) -> np.ndarray:
    """The root's value plus each step on the way down, where a step from n cases counts n / (n + strength).

    That is a weighted mean of the values on the path: a node has the weight of the step into it, less that of
    the step out of it. Summed in this form, no share can round to below zero. It depends on nothing beneath
    the node, so pruning leaves it as it is.
    """
    parent = parents(nodes)
    value = dense_values(nodes)
    cases = nodes.weight / weight_per_case(nodes)
    step_out = cases / (cases + strength)
    step_in = step_out[parent]
    step_in[0] = 1.0
    as_ancestor = np.maximum(step_in - step_out, 0.0)[:, None, None] * value
    from_ancestors = sum_over_path(parent, as_ancestor)[parent]
    from_ancestors[0] = 0.0
    return from_ancestors + step_in[:, None, None] * value
