"""What a node's rows add up to: its statistics, its prediction and its impurity."""

import numpy as np

from ..._runtime import inline_subkernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.memory import prefetch
from .criteria.criterion import POISSON, Criterion
from .criteria.entropy_poisson import poisson_deviance_term
from .criteria.gain import class_impurity
from .criteria.gini_mse import squared_error
from .criteria.statistics import SUMS, WEIGHT, WEIGHT_TOLERANCE
from .data.fixed_point import (
    refine_weight_quantum,
    refine_y_quantum,
    round_weight,
    round_weighted_y,
    y_offset_and_reach,
)
from .data.rows import RowState, row_of, weight_of
from .records import Record, signed, unsigned

_PREFETCH_ROWS = 96  # A node's targets lie scattered. So many rows are added up while one is fetched.


class TargetData(Struct):
    """Targets and weights before they are rounded, by row of the training set."""

    y: np.ndarray  # float64 (outputs, rows). Empty for classes.
    weight: np.ndarray  # Empty unless the weights are fractional.


@inline_subkernel
def _is_root(node: Record) -> bool:
    """Its rows are yet to be rounded, even if it has a quantum from the larger tree that it belongs to."""
    return node.parent < 0


@subkernel
def update_weights(rows: RowState, targets: TargetData, node: Record) -> None:
    """Round a node's fractional weights anew, if a finer quantum is due."""
    heaviest = 0.0
    for i in range(node.start, node.stop):
        heaviest = max(heaviest, targets.weight[rows.sample_index[i]])
    is_finer = refine_weight_quantum(node, heaviest, float(node.stop - node.start), rows.is_classifier)
    if is_finer or _is_root(node):
        node.needs_histogram = 1
        for i in range(node.start, node.stop):
            rows.weight[i] = round_weight(targets.weight[rows.sample_index[i]], node.weight_quantum)
            if rows.single_sum and rows.is_classifier and rows.weighted_y[0, i] > 0:
                rows.weighted_y[0, i] = rows.weight[i]


@subkernel
def class_node_stats(criterion: Criterion, node: Record, total: np.ndarray, values: np.ndarray) -> bool:
    """Set the impurity, and the class shares in `values`. Return whether any output has two classes here."""
    starts, weight = criterion.class_starts, total[WEIGHT]
    n_outputs = 1 if criterion.single_sum else criterion.n_outputs
    max_classes = len(values) // n_outputs
    node.impurity = 0.0
    varies = False
    for output in range(n_outputs):
        shares = values[output * max_classes : (output + 1) * max_classes]
        if criterion.single_sum:
            shares[-1] = total[SUMS]  # There may be only one class, which the next line then sets.
            shares[0] = weight - total[SUMS]
        else:
            class_weights = total[starts[output] : starts[output + 1]]
            for k in range(len(class_weights)):
                shares[k] = class_weights[k]
            for k in range(len(class_weights), max_classes):
                shares[k] = 0.0
        n_dominant = 0
        for k in range(len(shares)):
            n_dominant += weight - shares[k] < WEIGHT_TOLERANCE
        varies |= n_dominant == 0
        node.impurity += class_impurity(criterion.kind, shares, weight) / n_outputs
        for k in range(len(shares)):
            shares[k] /= weight
    return varies


@subkernel
def regression_node_stats(
    kind: int, rows: RowState, targets: TargetData, node: Record, means: np.ndarray, y_offsets: np.ndarray
) -> bool:
    """Set the impurity and the means, and round the targets anew if that is due. Return whether they vary."""
    n_outputs, is_poisson = len(targets.y), kind == POISSON
    node.impurity = reach = weight = 0.0
    if node.stop - node.start == 1:  # As half the nodes of a full tree are.
        for output in range(n_outputs):
            means[output] = targets.y[output, rows.sample_index[node.start]] + 0.0
        return False
    varies, last = False, node.stop - 1
    for output in range(n_outputs):
        y = targets.y[output]
        # Sums around any of its targets keep their digits.
        low = high = shift = y[rows.sample_index[node.start]]
        weight = y_sum = y_square_sum = 0.0
        for i in range(node.start, node.stop):
            prefetch(y, signed(rows.sample_index[unsigned(min(i + _PREFETCH_ROWS, last))]))
            value = y[np.uint32(rows.sample_index[unsigned(i)])]
            row_weight = weight_of(rows, unsigned(i))
            low = min(low, value)
            high = max(high, value)
            weight += row_weight
            y_sum += row_weight * (value - shift)
            y_square_sum += row_weight * (value - shift) * (value - shift)
        mean = means[output] = min(max(shift + y_sum / weight, low), high)
        if is_poisson:
            impurity = _poisson_deviance(rows, y, node, mean, weight) if low < high else 0.0
        else:
            impurity = squared_error(weight, y_sum, y_square_sum)
        node.impurity += max(impurity, 0.0) / n_outputs
        y_offsets[output], its_reach = y_offset_and_reach(low, high, is_poisson)
        reach = max(reach, its_reach)
        varies |= low < high
    if varies and (refine_y_quantum(node, y_offsets[0], reach, weight) or _is_root(node)):
        y_offsets[0] = node.y_offset
        _round_targets(rows, targets, node, y_offsets, is_poisson)
    return varies


@inline_subkernel
def _poisson_deviance(rows: RowState, y: np.ndarray, node: Record, mean: float, weight: float) -> float:
    deviance = 0.0
    for i in range(node.start, node.stop):
        value = y[rows.sample_index[i]]
        if value > 0:
            deviance += poisson_deviance_term(value, mean, weight_of(rows, unsigned(i))) / weight
    return deviance


@inline_subkernel
def _round_targets(
    rows: RowState, targets: TargetData, node: Record, y_offsets: np.ndarray, positive: bool
) -> None:
    node.needs_histogram = 1
    quantum, fractional = node.y_quantum, len(targets.weight) > 0
    for output in range(len(targets.y)):
        for i in range(node.start, node.stop):
            offset_y = targets.y[output, rows.sample_index[i]] - y_offsets[output]
            weight = weight_of(rows, unsigned(i))
            rows.weighted_y[output, i] = round_weighted_y(offset_y, quantum, weight, fractional, positive)


@subkernel
def median_node_stats(
    rows: RowState, targets: TargetData, node: Record, columns: np.ndarray, weight: float, medians: np.ndarray
) -> None:
    """Set the medians and the mean absolute error. The node's last columns hold its rows in order of y."""
    first_row, n_outputs = unsigned(node.start), len(targets.y)
    node.impurity = 0.0
    for output in range(n_outputs):
        y = targets.y[output]
        middle = columns[node.n_columns - n_outputs + output].start
        weight_so_far = weight_of(rows, first_row + row_of(rows, rows.entries[middle]))
        while 2 * weight_so_far < weight:
            middle += 1
            weight_so_far += weight_of(rows, first_row + row_of(rows, rows.entries[middle]))
        upper_middle = middle + 1 if 2 * weight_so_far == weight else middle
        low = y[rows.sample_index[first_row + row_of(rows, rows.entries[middle])]]
        high = y[rows.sample_index[first_row + row_of(rows, rows.entries[upper_middle])]]
        median = medians[output] = low / 2 + high / 2
        for i in range(node.start, node.stop):
            error = abs(y[rows.sample_index[i]] - median)
            node.impurity += weight_of(rows, unsigned(i)) * error / weight / n_outputs
