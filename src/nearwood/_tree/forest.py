"""Several fitted trees, whose answer is the mean of theirs.

Each row's values are added up in the order of the trees and then divided, by one thread. So neither the
threads nor the size of a batch can change a bit of the answer.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy import sparse

from .._data import Table
from .._runtime import parallel_map, thread_count
from .._runtime.lazy import cached_property
from .predicting import Descents, Predictor, paths_to
from .tree import Tree

_MAX_SUMS = 1 << 20  # At a time, by one thread: 8 MB.


class Forest:
    """The trees have the same columns and classes, and send each row down one branch only."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees = list(trees)
        self._value_shape = self.trees[0].n_outputs, self.trees[0].max_n_classes
        for tree in self.trees:  # Kernels rely on this, and users can put any tree in `estimators_`.
            if (tree.n_outputs, tree.max_n_classes) != self._value_shape:
                raise ValueError("The trees of a forest must all have the same outputs and classes.")
        self._n_features = max(tree.n_features for tree in self.trees)
        self._importances: np.ndarray | None = None

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor([tree.packed for tree in self.trees])

    @cached_property
    def _scale(self) -> float:
        """1, unless the sum could overflow. Then the values are first divided by a power of two."""
        largest = max(max(tree.values.max(), -tree.values.min()) for tree in self._predictor.trees)
        could_overflow = largest > np.finfo(np.float64).max / len(self.trees)
        return 2.0 ** -len(self.trees).bit_length() if could_overflow else 1.0

    def values(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """(rows, outputs, classes): the mean class shares or predicted numbers."""
        result = np.empty((table.n_rows, *self._value_shape))
        self._for_each_mean(table, n_jobs, result.__setitem__)
        return result

    def labels(self, table: Table, classes: list[np.ndarray], n_jobs: int | None) -> list[np.ndarray]:
        """For each output, the most probable of its `classes` for each row; of equals, the first."""
        results = [np.empty(table.n_rows, labels.dtype) for labels in classes]

        def choose(rows: slice, means: np.ndarray) -> None:
            codes = means.argmax(axis=2)
            for output, labels in enumerate(classes):
                results[output][rows] = labels[codes[:, output]]

        self._for_each_mean(table, n_jobs, choose)
        return results

    def leaves(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """(rows, trees): each row's leaf in each tree."""
        by_tree = np.empty((len(self.trees), table.n_rows), np.intp)

        def copy(rows: slice, descents: Iterator[Descents]) -> None:
            for first, end_nodes, _ in descents:
                by_tree[first : first + len(end_nodes), rows] = end_nodes

        self._check_width(table)
        self._predictor.traverse(table, n_jobs, copy)
        return by_tree.T

    def decision_path(self, table: Table, n_jobs: int | None) -> sparse.csr_matrix:
        """(rows, nodes of all the trees): 1 where a row arrives."""
        parents = [tree.compute_parents() for tree in self.trees]
        return paths_to(self.leaves(table, n_jobs).T, parents, thread_count(n_jobs))

    def feature_importances(self, n_jobs: int | None) -> np.ndarray:
        """The mean over the trees that split. It is kept, as compact trees must work out their impurities."""
        if self._importances is None:
            by_tree = parallel_map(Tree.compute_feature_importances, self.trees, thread_count(n_jobs))
            total = np.sum(by_tree, axis=0)
            self._importances = total / total.sum() if total.any() else total
        return self._importances.copy()

    def _for_each_mean(
        self, table: Table, n_jobs: int | None, use: Callable[[slice, np.ndarray], None]
    ) -> None:
        """Show `use` some rows at a time, and their mean values."""
        self._check_width(table)
        predictor, scale = self._predictor, self._scale

        def average(rows: slice, descents: Iterator[Descents]) -> None:
            sums = np.zeros((rows.stop - rows.start, *self._value_shape))
            for some in descents:
                predictor.add_values(some, sums, scale)
            sums /= len(self.trees) * scale
            use(rows, sums)

        if table.n_rows == 1 and not table.is_sparse:
            average(slice(0, 1), iter([predictor.descend_row(table)]))
        else:
            n_outputs, max_classes = self._value_shape
            predictor.traverse(table, n_jobs, average, _MAX_SUMS // (n_outputs * max_classes) + 1)

    def _check_width(self, table: Table) -> None:
        if table.n_columns < self._n_features:
            raise ValueError(f"X has {table.n_columns} features, but the trees expect {self._n_features}.")
