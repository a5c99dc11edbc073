"""The fitted tree behind an estimator's `tree_`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._data import Table, fit_schema
from .._runtime.lazy import cached_property
from .compact import (
    CompactNodes,
    PackedNodes,
    compact,
    compact_exactly,
    expand,
    expand_tests,
    outline,
    outline_with_impurity,
)
from .impurity import Decreases, impurity_decreases, times_power_of_two
from .nodes import DTYPES, Nodes
from .predicting import Descents, LeafWeights, Predictor, pack, path_matrix
from .predicting.leaf_values import add_leaf_value
from .predicting.packed_tree import PackedTree
from .smoothing import smoothed_values
from .sparse_shares import SparseShares
from .topology import parents, path_lengths
from .values import dense_values, first_best, reduce_leaf_values, reduce_values

_UNDEFINED = -2  # scikit-learn's feature and threshold of a leaf
_MAX_DENSE_TABLE = 2**14  # Shares: 128 KB.


def _frozen(array: Any, dtype: Any = None) -> Any:
    if isinstance(array, SparseShares):
        return array
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view


class Tree:
    """A fitted tree: `nodes`, and the same facts under scikit-learn's names. All arrays are read-only.

    Node 0 is the root, and the children of node `i` are `first_child[i] + range(n_children[i])`.
    `n_classes` has one count an output (1 for regression). Class shares within `tie_margin` count as tied.
    `impurity_is_variance` says that the criterion was squared error.

    `value` is what the nodes predict, always dense. With `smoothing` it differs from `nodes.value`, the
    training rows' own.

    A tree made of `CompactNodes` works out `nodes` and the other arrays when they are first read, and then
    keeps them. Its methods leave it compact.
    """

    def __init__(
        self,
        nodes: Nodes | CompactNodes,
        n_features: int,
        n_classes: Any,
        tie_margin: float = 0.0,
        impurity_is_variance: bool = False,
        smoothing: float = 0.0,
    ) -> None:
        self._held = Nodes(*map(_frozen, nodes, DTYPES)) if isinstance(nodes, Nodes) else nodes
        self.n_features = n_features
        self.n_classes = _frozen(n_classes, np.intp)
        self.tie_margin = tie_margin
        self.impurity_is_variance = impurity_is_variance
        self.smoothing = smoothing
        self.node_count, self.n_outputs, self.max_n_classes = nodes.value.shape
        self.capacity = self.node_count

    _held: Nodes | CompactNodes | PackedNodes

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.compact_nodes, *self._options())

    def _options(self) -> tuple[Any, ...]:
        return self.n_features, self.n_classes, self.tie_margin, self.impurity_is_variance, self.smoothing

    # The forms of the nodes.

    @property
    def held_nodes(self) -> Nodes | CompactNodes:
        """Whichever form is at hand. A new tree can be made of either."""
        held = self._held
        return held.unpack() if isinstance(held, PackedNodes) else held

    @cached_property
    def nodes(self) -> Nodes:
        held = self.held_nodes
        return held if isinstance(held, Nodes) else Nodes(*map(_frozen, expand(held), DTYPES))

    @property
    def compact_nodes(self) -> CompactNodes:
        """The smallest form from which `nodes` come back to the bit."""
        held = self.held_nodes
        return compact_exactly(held) if isinstance(held, Nodes) else held

    def with_nodes(self, nodes: Nodes | CompactNodes) -> "Tree":
        if nodes is self._held or nodes is vars(self).get("nodes"):
            return self
        return Tree(nodes, *self._options())

    def compacted(self, keep_inner: bool = False) -> "Tree":
        """The same tree in a fraction of the memory. See `compact` for when it takes `keep_inner`."""
        held = self.held_nodes
        if not isinstance(held, Nodes):
            return self
        return Tree(compact_exactly(held) if keep_inner else compact(held), *self._options())

    def expanded(self) -> "Tree":
        """The same tree, for reading its arrays without making this one any larger."""
        if isinstance(self._held, Nodes) or "nodes" in vars(self):
            return self
        return Tree(self.held_nodes, *self._options())

    def _outline(self) -> Nodes:
        held = self.held_nodes
        return held if isinstance(held, Nodes) else outline(held)

    def _nodes_for_impurity(self) -> Nodes:
        held = vars(self).get("nodes") or self.held_nodes
        return held if isinstance(held, Nodes) else outline_with_impurity(held)

    @cached_property
    def packed(self) -> PackedTree:
        if self.smoothing:
            return pack(self.nodes, self.value)
        held = self._held
        if isinstance(held, Nodes):
            return pack(held, held.value)
        if isinstance(held, CompactNodes):
            held = self._held = PackedNodes.of(pack(outline(held), held.value), held)
        return held.packed

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor([self.packed])

    # The arrays.

    @cached_property
    def value(self) -> np.ndarray:
        return _frozen(smoothed_values(self.nodes, self.smoothing) if self.smoothing else self.training_value)

    @cached_property
    def training_value(self) -> np.ndarray:
        """`value` before any smoothing."""
        return _frozen(dense_values(self.nodes))

    @cached_property
    def majority(self) -> np.ndarray:
        """(nodes, outputs): the position in `classes_` of the class that each node predicts."""
        nodes = self.nodes._replace(value=self.value) if self.smoothing else self.nodes
        return _frozen(reduce_values(nodes, partial(first_best, margin=self.tie_margin)))

    @cached_property
    def leaf_majority(self) -> np.ndarray:
        """As `majority`, but quicker to find, and right only at the leaves."""
        return _frozen(reduce_leaf_values(self._leaf_values, partial(first_best, margin=self.tie_margin)))

    @cached_property
    def _leaf_values(self) -> np.ndarray | SparseShares:
        return self.value if self.smoothing else self.held_nodes.value

    @cached_property
    def _dense_table(self) -> np.ndarray | None:
        """The distinct rows of sparse shares, if they are few. A slice of them is quicker than a kernel."""
        shares: Any = self._leaf_values
        n_values = shares.n_table_rows * self.n_outputs * self.max_n_classes
        return shares.dense_rows(0, shares.n_table_rows) if n_values <= _MAX_DENSE_TABLE else None

    @cached_property
    def n_leaves(self) -> int:
        return self.node_count - int(np.count_nonzero(self.held_nodes.n_children))

    @cached_property
    def max_depth(self) -> int:
        return int(self.compute_node_depths().max()) - 1

    @cached_property
    def first_child(self) -> np.ndarray:
        return self.nodes.first_child

    @cached_property
    def n_children(self) -> np.ndarray:
        return self.nodes.n_children

    @cached_property
    def n_node_samples(self) -> np.ndarray:
        return self.nodes.n_rows

    @cached_property
    def weighted_n_node_samples(self) -> np.ndarray:
        return self.nodes.weight

    @cached_property
    def impurity(self) -> np.ndarray:
        return self.nodes.impurity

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

    def compute_parents(self) -> np.ndarray:
        held = self.held_nodes
        return parents(held if isinstance(held, Nodes) else expand_tests(held))

    def compute_node_depths(self) -> np.ndarray:
        """The number of nodes from the root to each node, both included."""
        return path_lengths(self.compute_parents())

    def compute_impurity_decreases(self) -> Decreases:
        return impurity_decreases(self._nodes_for_impurity(), self.impurity_is_variance)

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """The impurity that the splits on each column remove."""
        nodes = self._nodes_for_impurity()
        decrease, exponent = impurity_decreases(nodes, self.impurity_is_variance)
        total = np.bincount(np.maximum(nodes.feature, 0), decrease, minlength=self.n_features)
        return total / total.sum() if normalize and total.sum() > 0 else times_power_of_two(total, exponent)

    # Predicting.

    def apply(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """The leaf of each row of a numeric matrix, in which categories are codes."""
        return self.predictor.leaves(self._table(X), n_jobs)

    def predict(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """The `value` for each row, without the axis of outputs if there is only one."""
        values = self.values(self._table(X), n_jobs)
        return values[:, 0] if self.n_outputs == 1 else values

    def decision_path(self, X: Any, n_jobs: int | None = None) -> sparse.csr_matrix:
        """A (rows, nodes) matrix with a 1 for each node that a row, or part of it, passes through."""
        return path_matrix(self.predictor, self._table(X), self.compute_parents(), n_jobs)

    def values(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """(rows, outputs, classes): the class shares or predicted numbers."""
        result = np.empty((table.n_rows, self.n_outputs, self.max_n_classes))

        def visitor(rows: slice, end_nodes: np.ndarray, batches: Iterator[LeafWeights]) -> None:
            self._write_values(end_nodes, result[rows])
            for fractional_rows, values in map(self._blend, batches):
                result[rows][fractional_rows] = values

        self.predictor.visit(table, n_jobs, visitor)
        return result

    def leaf_value(self, leaf: int) -> np.ndarray:
        """`values` for one row that ends in this leaf."""
        value = self._leaf_values
        if isinstance(value, np.ndarray):
            return value[leaf : leaf + 1].copy()
        if self._dense_table is not None:
            row = value.row.item(leaf)
            return self._dense_table[row : row + 1].copy()
        result = np.zeros((1, self.n_outputs, self.max_n_classes))
        add_leaf_value(self.packed, leaf, result.ravel())
        return result

    def labels(self, table: Table, classes: list[np.ndarray], n_jobs: int | None) -> list[np.ndarray]:
        """For each output, the predicted one of its `classes` for each row."""
        results = [np.empty(table.n_rows, labels.dtype) for labels in classes]
        majority = self.leaf_majority

        def visitor(rows: slice, end_nodes: np.ndarray, batches: Iterator[LeafWeights]) -> None:
            codes = majority.take(end_nodes, axis=0)
            for fractional_rows, values in map(self._blend, batches):
                codes[fractional_rows] = first_best(values, self.tie_margin)
            for output, labels in enumerate(classes):
                labels.take(codes[:, output], out=results[output][rows], mode="clip")

        self.predictor.visit(table, n_jobs, visitor)
        return results

    def _write_values(self, leaves: np.ndarray, out: np.ndarray) -> None:
        if isinstance(self._leaf_values, np.ndarray):
            self._leaf_values.take(leaves, axis=0, out=out, mode="clip")  # "raise" would use a buffer.
        else:
            out.fill(0.0)
            self.predictor.add_values(Descents(0, leaves[None]), out)

    def _blend(self, batch: LeafWeights) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a batch, and for each the sum of share times value, added up in the batch's order."""
        starts_row = np.ones(len(batch.row), bool)
        starts_row[1:] = batch.row[1:] != batch.row[:-1]
        row_number = np.cumsum(starts_row) - 1
        n_values = self.n_outputs * self.max_n_classes
        places = row_number[:, None] * n_values + np.arange(n_values)
        terms = np.empty((len(batch.leaf), self.n_outputs, self.max_n_classes))
        self._write_values(batch.leaf, terms)
        terms *= batch.share[:, None, None]
        sums = np.bincount(places.ravel(), terms.ravel())
        return batch.row[starts_row], sums.reshape(-1, self.n_outputs, self.max_n_classes)

    def _table(self, X: Any) -> Table:
        table = X if isinstance(X, Table) else fit_schema(X, None)[1]
        if table.n_columns != self.n_features:
            raise ValueError(f"X has {table.n_columns} features, but this tree expects {self.n_features}.")
        return table
