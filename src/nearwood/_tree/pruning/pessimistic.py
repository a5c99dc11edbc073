"""C4.5's collapse and error-based pruning (Quinlan, 1993), with the constants of Weka's J48."""

import math
from statistics import NormalDist

import numpy as np

from ..._runtime import kernel, subkernel
from ..nodes import Nodes
from ..topology import parents, sum_of_children, sum_over_subtree, weight_per_case
from ..values import reduce_values
from .collapse import keep_splits, prune_bottom_up
from .scoring import ROUNDING

EPSILON = 1e-6  # Weights closer than this are equal.
# In cases. With huge weights, rounding is larger than either of these and takes their place.
MARGIN = 0.1 + EPSILON  # The larger tree must promise this many errors fewer.
_MIN_ERRORS_SAVED = 1e-3


def confidence_terms(confidence: float) -> tuple[float, float]:
    """The confidence as J48 holds it, in a positive float32, and its normal quantile z."""
    confidence = max(float(np.float32(confidence)), 1e-38)
    return confidence, -NormalDist().inv_cdf(confidence)


def collapse_useless_subtrees(nodes: Nodes) -> Nodes:
    """Remove each subtree that makes no fewer training errors than its root alone."""
    parent = parents(nodes)
    cases, errors = _cases_and_errors(nodes)
    saved = sum_over_subtree(parent, _saved_by_split(nodes, parent, errors))
    return keep_splits(nodes, saved > np.maximum(_MIN_ERRORS_SAVED, ROUNDING * cases))


def prune_pessimistically(nodes: Nodes, confidence: float) -> Nodes:
    """Replace by a leaf each subtree whose estimated errors are not clearly fewer."""
    parent = parents(nodes)
    cases, errors = _cases_and_errors(nodes)
    _replace_by_estimates(cases, errors, *confidence_terms(confidence))
    saved = _saved_by_split(nodes, parent, errors)
    return prune_bottom_up(nodes, parent, saved, np.maximum(MARGIN, ROUNDING * cases))


def _cases_and_errors(nodes: Nodes) -> tuple[np.ndarray, np.ndarray]:
    """Each node's training cases, and for each output those that it would get wrong as a leaf."""
    cases = nodes.weight / weight_per_case(nodes)
    error_rate = (1 - reduce_values(nodes, _largest_share)).clip(min=0)
    return cases, cases[:, None] * error_rate


def _largest_share(shares: np.ndarray) -> np.ndarray:
    """Along the last axis. NumPy is ten times quicker along the first, if the classes are few."""
    return np.moveaxis(shares, 2, 0).copy().max(axis=0)


def _saved_by_split(nodes: Nodes, parent: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Each inner node's errors less its children's. Outputs are averaged."""
    mean_errors = errors.mean(axis=1)
    return np.where(nodes.n_children > 0, mean_errors - sum_of_children(parent, mean_errors), 0.0)


@kernel
def _replace_by_estimates(cases: np.ndarray, errors: np.ndarray, confidence: float, z: float) -> None:
    for node in range(len(cases)):
        for output in range(errors.shape[1]):
            errors[node, output] = estimated_errors(cases[node], errors[node, output], confidence, z)


@subkernel
def estimated_errors(cases: float, errors: float, confidence: float, z: float) -> float:
    """The upper confidence limit on the errors of a leaf that got `errors` of its `cases` wrong."""
    if cases < EPSILON:
        return 0.0
    # The upper end of Wilson's score interval, with a continuity correction of half an error.
    corrected = (errors if errors > 1.0 else 1.0) + 0.5
    limit = cases
    if corrected < cases:
        rate = corrected / cases
        z_sq_per_case = z * z / cases
        half_width = z * math.sqrt((rate * (1 - rate) + z_sq_per_case / 4) / cases)
        limit = cases * (rate + z_sq_per_case / 2 + half_width) / (1 + z_sq_per_case)
    if errors >= 1.0:
        return limit
    # That approximation fails below one error. So interpolate between the exact limit for none, and that for
    # one.
    rate_if_none = 1 - confidence ** (1 / cases)
    return (1 - errors) * cases * rate_if_none + errors * (limit if limit > 1.0 else 1.0)
