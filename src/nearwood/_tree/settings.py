"""What the estimators hand to the grower and the pruners."""

from typing import Literal, NamedTuple

import numpy as np

from .._data import Table


class Settings(NamedTuple):
    """Validated parameters, with fractions already turned into counts."""

    algorithm: Literal["cart", "id3", "c45"] = "cart"
    criterion: str = "gini"  # or entropy, gain_ratio (ID3, C4.5), squared_error, poisson, absolute_error
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_features: int | None = None  # columns drawn at each node
    max_leaf_nodes: int | None = None
    random_splits: bool = False
    monotonic: np.ndarray | None = None  # int8 a column: how the prediction, or class 1's share, may move
    min_cases: float = 2.0  # C4.5's M
    weights_are_cases: bool = False  # C4.5 takes weights of a mean below 1 as they are: as parts of rows
    guard_many_levels: bool = True  # the rules that keep columns of names and ids from taking over
    column_kinds: np.ndarray | None = None  # those of a whole table, if the rows are only some of it
    tie_seed: int = 0  # picks among equally good columns; below 2**63
    draw_seed: int = 0  # for max_features and random splits; below 2**63
    threads: int = 1
    verbose: bool = False

    @property
    def is_multiway(self) -> bool:
        """Whether a column of categories is split with a branch for each, and not in two."""
        return self.algorithm != "cart"


class Targets(NamedTuple):
    """What to predict. No row is NaN; weights are finite, not negative and not all zero."""

    y: np.ndarray  # (rows, outputs), C order: int32 class codes, or float64 numbers
    n_classes: tuple[int, ...]  # one count an output; empty for regression
    weight: np.ndarray | None = None  # float64 (rows,); rows of weight zero are left out of the tree

    def take(self, rows: np.ndarray) -> "Targets":
        """The rows at these positions."""
        weight = None if self.weight is None else self.weight.take(rows)
        return Targets(self.y.take(rows, axis=0), self.n_classes, weight)


class LabelledRows(NamedTuple):
    table: Table
    targets: Targets

    def take(self, rows: np.ndarray) -> "LabelledRows":
        return LabelledRows(self.table.take(rows), self.targets.take(rows))


def bytes_to_grow(n_rows: int, n_cells: int) -> int:
    """About what the grower needs at its peak, beside the table and the nodes."""
    return 10 * n_cells + 100 * n_rows
