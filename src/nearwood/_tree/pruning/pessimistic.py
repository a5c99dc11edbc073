"""C4.5's collapse and error-based pruning (Quinlan, 1993), with the constants of Weka's J48."""

import math
from statistics import NormalDist

import numpy as np

from ..._runtime import kernel, subkernel
from ..nodes import Nodes
from ..topology import parents, sum_of_children, sum_over_subtree
from .bottom_up import prune_bottom_up
from .collapse import keep_splits

EPSILON = 1e-6  # Weights closer than this are equal.
MARGIN = 0.1 + EPSILON  # The larger tree must promise this many errors fewer.
ROUNDING = 1e-11  # A smaller share of a node's cases may be rounding. This matters only with huge weights.


def weight_per_case(nodes: Nodes) -> float:
    """Weights count as cases, after weights with a mean below 1 are scaled up to it."""
    return min(1.0, float(nodes.weight[0] / nodes.n_rows[0]))


def confidence_terms(confidence: float) -> tuple[float, float]:
    """The confidence as J48 holds it, and its normal quantile."""
    confidence = max(float(np.float32(confidence)), 1e-38)
    return confidence, -NormalDist().inv_cdf(confidence)


def collapse(nodes: Nodes) -> Nodes:
    """Remove each subtree that makes no fewer training errors than its root alone."""
    parent = parents(nodes)
    cases, errors = _cases_and_errors(nodes)
    errors = errors.mean(axis=1)
    saved = np.where(nodes.n_children > 0, errors - sum_of_children(parent, errors), 0.0)
    return keep_splits(nodes, sum_over_subtree(parent, saved) > np.maximum(1e-3, ROUNDING * cases))


def prune_pessimistically(nodes: Nodes, confidence: float) -> Nodes:
    """Replace by a leaf each subtree whose estimated errors are not clearly fewer. Outputs are averaged."""
    parent = parents(nodes)
    cases, errors = _cases_and_errors(nodes)
    _estimate_each(cases, errors, *confidence_terms(confidence))
    estimate = errors.mean(axis=1)
    gain = np.where(nodes.n_children > 0, estimate - sum_of_children(parent, estimate), 0.0)
    return prune_bottom_up(nodes, parent, gain, np.maximum(MARGIN, ROUNDING * cases))


def _cases_and_errors(nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    cases = nodes.weight / weight_per_case(nodes)
    return cases, cases[:, None] * (1 - nodes.value.max(axis=2)).clip(min=0)


@kernel
def _estimate_each(cases: np.ndarray, errors: np.ndarray, confidence: float, z: float) -> None:
    for node in range(len(cases)):
        for output in range(errors.shape[1]):
            errors[node, output] = estimated_errors(cases[node], errors[node, output], confidence, z)


@subkernel
def estimated_errors(cases: float, errors: float, confidence: float, z: float) -> float:
    """The upper confidence limit on the errors of a leaf that got `errors` of its `cases` wrong."""
    if cases < EPSILON:
        return 0.0
    corrected = (errors if errors > 1.0 else 1.0) + 0.5
    limit = cases
    if corrected < cases:
        rate, spread = corrected / cases, z * z / cases
        deviation = z * math.sqrt((rate * (1 - rate) + spread / 4) / cases)
        limit = cases * (rate + spread / 2 + deviation) / (1 + spread)
    if errors >= 1.0:
        return limit
    # The normal approximation fails below one error: interpolate from the exact limit for none.
    return (1 - errors) * cases * (1 - confidence ** (1 / cases)) + errors * (limit if limit > 1.0 else 1.0)
