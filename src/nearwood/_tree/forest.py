"""Several fitted trees, whose answer is the mean of theirs."""

from collections.abc import Sequence

import numpy as np

from .._data import Table
from .tree import Tree


class Forest:
    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees = list(trees)

    def values(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """(rows, outputs, classes): the trees' values, added up in their order and then divided."""
        total = np.zeros((table.n_rows, self.trees[0].n_outputs, self.trees[0].max_n_classes))
        for tree in self.trees:
            total += tree.values(table, n_jobs)
        return total / len(self.trees)

    def labels(self, table: Table, classes: list[np.ndarray], n_jobs: int | None) -> list[np.ndarray]:
        """For each output, the most probable of its `classes` for each row; of equals, the first."""
        codes = self.values(table, n_jobs).argmax(axis=2)
        return [labels[codes[:, output]] for output, labels in enumerate(classes)]

    def leaves(self, table: Table, n_jobs: int | None) -> np.ndarray:
        """(rows, trees): each row's leaf in each tree."""
        return np.stack([tree.apply(table, n_jobs) for tree in self.trees], axis=1)
