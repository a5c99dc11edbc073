"""The fitted tree behind an estimator's `tree_`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .._data import Table, fit_schema
from .impurity import Decreases, impurity_decreases, times_power_of_two
from .node_checks import DTYPES
from .nodes import Nodes
from .predicting import LeafWeights, Predictor, path_matrix
from .smoothing import smoothed_values
from .topology import parents, sum_over_path

_UNDEFINED = -2  # scikit-learn's feature and threshold of a leaf


def first_best(shares: np.ndarray, margin: float) -> np.ndarray:
    """The position of the largest share on the last axis; a later one must lead by more than `margin`."""
    best = shares.argmax(axis=-1)
    if not margin:
        return best
    is_close = np.count_nonzero(shares >= shares.max(axis=-1, keepdims=True) - margin, axis=-1) > 1
    if is_close.any():  # Go through the classes in order, as J48 does.
        close = shares[is_close]
        best_share = np.zeros(len(close))
        best_position = np.zeros(len(close), np.intp)
        for position, share in enumerate(close.T):
            leads = share - best_share > margin
            best_share[leads] = share[leads]
            best_position[leads] = position
        best[is_close] = best_position
    return best


def _frozen(array: Any, dtype: Any = None) -> np.ndarray:
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


class Tree:
    """A fitted tree: `nodes`, and the same facts under scikit-learn's names. All arrays are read-only.

    Node 0 is the root, and the children of node `i` are `first_child[i] + range(n_children[i])`.
    `n_classes` has one count an output (1 for regression). Class shares within `tie_margin` count as tied.
    `impurity_is_variance` says that the criterion was squared error.

    `value` is what the nodes predict. With `smoothing` it differs from `nodes.value`, the training rows' own.
    """

    def __init__(
        self,
        nodes: Nodes,
        n_features: int,
        n_classes: Any,
        tie_margin: float = 0.0,
        impurity_is_variance: bool = False,
        smoothing: float = 0.0,
    ) -> None:
        self.nodes = Nodes(*map(_frozen, nodes, DTYPES))
        self.n_features = n_features
        self.n_classes = _frozen(n_classes, np.intp)
        self.tie_margin = tie_margin
        self.impurity_is_variance = impurity_is_variance
        self.smoothing = smoothing
        self.node_count, self.n_outputs, self.max_n_classes = self.nodes.value.shape
        self.capacity = self.node_count
        self.first_child = self.nodes.first_child
        self.n_children = self.nodes.n_children
        self.n_node_samples = self.nodes.n_rows
        self.weighted_n_node_samples = self.nodes.weight
        self.impurity = self.nodes.impurity

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.nodes, *self._options())

    def _options(self) -> tuple[Any, ...]:
        return self.n_features, self.n_classes, self.tie_margin, self.impurity_is_variance, self.smoothing

    def with_nodes(self, nodes: Nodes) -> "Tree":
        if nodes is self.nodes:
            return self
        return Tree(nodes, *self._options())

    @cached_property
    def value(self) -> np.ndarray:
        return _frozen(smoothed_values(self.nodes, self.smoothing)) if self.smoothing else self.nodes.value

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.nodes)

    @cached_property
    def majority(self) -> np.ndarray:
        """(nodes, outputs): the position in `classes_` of the class that each node predicts."""
        return _frozen(first_best(self.value, self.tie_margin))

    @cached_property
    def n_leaves(self) -> int:
        return self.node_count - int(np.count_nonzero(self.n_children))

    @cached_property
    def max_depth(self) -> int:
        return int(self.compute_node_depths().max()) - 1

    @cached_property
    def feature(self) -> np.ndarray:
        return _frozen(np.where(self.n_children > 0, self.nodes.feature, _UNDEFINED), np.intp)

    @cached_property
    def threshold(self) -> np.ndarray:
        """NaN at a node that tests for a set of categories."""
        return _frozen(np.where(self.n_children > 0, self.nodes.threshold, _UNDEFINED))

    @cached_property
    def missing_go_to_left(self) -> np.ndarray:
        return _frozen((self.n_children > 0) & (self.nodes.missing_branch == 0), np.uint8)

    @cached_property
    def children_left(self) -> np.ndarray:
        if not np.isin(self.n_children, (0, 2)).all():
            raise AttributeError(
                "This tree is multiway, so it has no left and right children. Use first_child and n_children."
            )
        return _frozen(self.first_child, np.intp)

    @cached_property
    def children_right(self) -> np.ndarray:
        return _frozen(self.children_left + (self.n_children > 0))

    def compute_node_depths(self) -> np.ndarray:
        """The number of nodes from the root to each node, both included."""
        return sum_over_path(parents(self.nodes), np.ones(self.node_count)).astype(np.int64)

    def compute_impurity_decreases(self) -> Decreases:
        return impurity_decreases(self.nodes, self.impurity_is_variance)

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """The impurity that the splits on each column remove."""
        decrease, exponent = self.compute_impurity_decreases()
        total = np.bincount(np.maximum(self.nodes.feature, 0), decrease, minlength=self.n_features)
        return total / total.sum() if normalize and total.sum() > 0 else times_power_of_two(total, exponent)

    def apply(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """The leaf of each row of a numeric matrix, in which categories are codes."""
        return self.predictor.leaves(self._table(X), n_jobs)

    def predict(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """The `value` for each row, without the axis of outputs if there is only one."""
        values = self.values(self._table(X), n_jobs)
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any, n_jobs: int | None = None) -> sparse.csr_matrix:
        """A (rows, nodes) matrix with a 1 for each node that a row, or part of it, passes through."""
        depth = self.compute_node_depths()
        return path_matrix(self.predictor, self._table(X), parents(self.nodes), depth, n_jobs)

    def values(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """(rows, outputs, classes): the class shares or predicted numbers."""
        result = np.empty((table.n_rows, self.n_outputs, self.max_n_classes))

        def visitor(rows: slice, end_nodes: np.ndarray, batches: Iterator[LeafWeights]) -> None:
            self.value.take(end_nodes, axis=0, out=result[rows], mode="clip")  # "raise" would use a buffer.
            for fractional_rows, values in map(self._blend, batches):
                result[rows][fractional_rows] = values

        self.predictor.visit(table, n_jobs, visitor)
        return result

    def labels(self, table: Table, classes: list[np.ndarray], n_jobs: int | None) -> list[np.ndarray]:
        """For each output, the predicted one of its `classes` for each row."""
        results = [np.empty(table.n_rows, labels.dtype) for labels in classes]
        majority = self.majority

        def visitor(rows: slice, end_nodes: np.ndarray, batches: Iterator[LeafWeights]) -> None:
            codes = majority.take(end_nodes, axis=0)
            for fractional_rows, values in map(self._blend, batches):
                codes[fractional_rows] = first_best(values, self.tie_margin)
            for output, labels in enumerate(classes):
                labels.take(codes[:, output], out=results[output][rows], mode="clip")

        self.predictor.visit(table, n_jobs, visitor)
        return results

    def _blend(self, batch: LeafWeights) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a batch, and for each the sum of share times value, added up in the batch's order."""
        starts_row = np.ones(len(batch.row), bool)
        starts_row[1:] = batch.row[1:] != batch.row[:-1]
        row_number = np.cumsum(starts_row) - 1
        n_values = self.n_outputs * self.max_n_classes
        places = row_number[:, None] * n_values + np.arange(n_values)
        terms = self.value.take(batch.leaf, axis=0) * batch.share[:, None, None]
        sums = np.bincount(places.ravel(), terms.ravel())
        return batch.row[starts_row], sums.reshape(-1, self.n_outputs, self.max_n_classes)

    def _table(self, X: Any) -> Table:
        table = X if isinstance(X, Table) else fit_schema(X, None)[1]
        if table.n_columns != self.n_features:
            raise ValueError(f"X has {table.n_columns} features, but this tree expects {self.n_features}.")
        return table
