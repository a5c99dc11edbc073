"""A fitted tree with the names that its readers know: columns, classes and predictions."""

from collections.abc import Container, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._data import Column, Schema
from .._data.scalars import to_builtin
from .._data.validation import BOOL, NONE, check, integer, one_of
from .._runtime.lazy import cached_property
from .._tree.ensemble.base import BaseForest
from .._tree.estimators.base import BaseTree
from .._tree.estimators.id3_c45 import MultiwayClassifier
from .._tree.nodes import ALL_BRANCHES, Nodes
from .._tree.topology import parents, sum_over_subtree
from .formatting import Share, printable

OPTIONAL_COUNT = NONE | integer(0)
_SHOW_MISSING = one_of("auto") | BOOL | integer(0, 1)


class LeafValues(NamedTuple):
    table: np.ndarray  # (distinct values, outputs, classes or 1)
    row: np.ndarray  # For each node. Those of inner nodes mean nothing.


class ModelView:
    """What is the same for a tree and a forest. `roots` has the first node of each tree in `nodes`.

    `classes` has each output's labels as plain values, and is empty for regression. `keys` identify the
    columns: the given names, else the table's, else positions.
    """

    is_forest = False
    is_multiway = False
    tie_margin = 0.0
    nodes: Nodes
    roots: np.ndarray
    missing_columns: np.ndarray | None = None  # See the function of that name.
    leaf_values: LeafValues

    def __init__(self, model: Any, schema: Schema, feature_names: Any = None) -> None:
        self.model = model
        self.schema = schema
        self.columns: Sequence[Column] = schema.columns
        self.classes = [list(map(to_builtin, labels)) for labels in model._classes]
        self.n_outputs: int = model.n_outputs_
        self.max_n_classes = max(map(len, self.classes), default=1)
        self.is_named = feature_names is not None or schema.names is not None
        self.keys = column_keys(schema, feature_names)

    @cached_property
    def has_fractional_rows(self) -> bool:
        """Whether a row with a missing cell can take several branches."""
        return bool(self.nodes.missing_branch.min() == ALL_BRANCHES)

    @cached_property
    def tested(self) -> list[int]:
        """The columns that some node tests."""
        return np.flatnonzero(np.bincount(self.nodes.feature + 1)[1:]).tolist()

    def names(self, unnamed: str = "x[{}]") -> dict[int, str]:
        """The tested columns' names as text."""
        keys = self.keys
        return {at: printable(keys[at]) if self.is_named else unnamed.format(at) for at in self.tested}

    def identifiers(self) -> list[str]:
        """Every column's name for use in code: x0, x1, ... if it has none."""
        return [str(key) if self.is_named else f"x{key}" for key in self.keys]

    def routes(self, node: int) -> list[list[int]]:
        """The category codes listed for each branch of a node; nothing at all for a threshold."""
        nodes = self.nodes
        span = slice(*nodes.route_offsets[node : node + 2].tolist())
        if span.start == span.stop:
            return []
        listed: list[list[int]] = [[] for _ in range(nodes.n_children[node])]
        for code, branch in zip(
            nodes.route_code[span].tolist(), nodes.route_branch[span].tolist(), strict=True
        ):
            listed[branch].append(code)
        return listed

    def marks_missing(self, show_missing: bool | str) -> Container[int]:
        """The columns whose tests say where missing cells go."""
        check("show_missing", show_missing, _SHOW_MISSING, "the export")
        if show_missing == "auto" and self.missing_columns is not None:
            return set(self.missing_columns.tolist())
        return range(len(self.columns)) if show_missing else ()

    def class_code(self, label: Any, parameter: str, output: int = 0) -> int:
        if not self.classes:
            raise ValueError(f"{parameter} names a class, but this is a regression tree.")
        try:
            return self.classes[output].index(to_builtin(label))
        except ValueError:
            raise ValueError(
                f"{parameter}={label!r} is not one of the classes {self.classes[output]}."
            ) from None


def column_keys(schema: Schema, feature_names: Any) -> Sequence[Any]:
    """The given names, else the table's, else positions."""
    if feature_names is None:
        return schema.names or range(len(schema.columns))
    return _one_each("feature_names", feature_names, len(schema.columns), "columns")


class TreeView(ModelView):
    """With `redact`, `schema` and `nodes` lack the names and ids that no split uses, and so are recoded.

    `nodes.value` is what the nodes predict, and `tree.training_value` the same before any smoothing.
    """

    def __init__(
        self, model: Any, feature_names: Any = None, class_names: Any = None, redact: bool = True
    ) -> None:
        if not isinstance(model, BaseTree):
            kind = type(model)
            hint = " Pass the tree inside it, such as pipeline[-1]." if hasattr(model, "steps") else ""
            if isinstance(model, BaseForest):
                hint = " Pass one of the forest's trees, such as forest.estimators_[0]."
            raise TypeError(
                f"This export takes a nearwood tree, not {kind.__module__}.{kind.__name__}.{hint}"
            )
        self.is_multiway = isinstance(model, MultiwayClassifier)
        self.tree = model._fitted_tree()
        schema = model.schema_
        if redact:
            schema, self.tree = model._redacted()
        super().__init__(model, schema, feature_names)
        self.nodes = self.tree.nodes._replace(value=self.tree.value)
        self.roots = np.zeros(1, np.intp)
        self.missing_columns = model._missing_columns
        self.tie_margin = self.tree.tie_margin
        if class_names is True:
            self.classes = [[f"y[{code}]" for code in range(len(labels))] for labels in self.classes]
        elif class_names is not None and class_names is not False and len(self.classes) == 1:
            self.classes = [_one_each("class_names", class_names, len(self.classes[0]), "classes")]

    @cached_property
    def leaf_values(self) -> LeafValues:  # type: ignore[override]
        is_leaf = self.nodes.n_children == 0
        row = np.zeros(len(is_leaf), np.intp)
        table, row[is_leaf] = distinct_rows(self.nodes.value[is_leaf])
        return LeafValues(table, row)

    @cached_property
    def is_weighted(self) -> bool:
        """Whether shares and values rest on anything but plain counts of rows, C4.5's fractions included."""
        if self.model._class_row_weights is not None:
            return True
        # Models from older files, and from Dask, have only their parameters and nodes to go by.
        has_class_weight = getattr(self.model, "class_weight", None) is not None
        return has_class_weight or not np.allclose(self.nodes.weight, self.nodes.n_rows, rtol=1e-9, atol=0)

    def true_counts(self, node: int) -> dict[Any, int] | None:
        """For a tree fitted with weights, the training rows of each class at a node; otherwise None.

        They are not known where rows arrived in part, or for several outputs.
        """
        row_weights = self.model._class_row_weights
        if len(self.classes) != 1 or row_weights is None:
            return None
        if self.model._class_counts is not None:
            counts = self.model._class_counts[node]
        elif np.isnan(row_weights[0]):
            counts = self._counts_from_pure_leaves[node]
        else:
            counts = self.tree.training_value[node, 0] * self.nodes.weight[node] / row_weights
        whole = np.rint(counts)
        if whole.sum() != self.nodes.n_rows[node] or np.abs(counts - whole).max() > 0.01:
            return None
        return {self.classes[0][code]: int(whole[code]) for code in np.flatnonzero(whole).tolist()}

    @cached_property
    def _counts_from_pure_leaves(self) -> np.ndarray:
        """For a forest's tree, which keeps no counts. Those above a mixed leaf fall short of the rows."""
        is_pure_leaf = (self.nodes.n_children == 0) & (self.nodes.value[:, 0].max(axis=1) == 1)
        at_leaves = self.nodes.value[:, 0] * (self.nodes.n_rows * is_pure_leaf)[:, None]
        return sum_over_subtree(parents(self.nodes), at_leaves)

    def predictions(self, nodes: Any) -> list[Any]:
        """What each of these nodes predicts: a label or a number, or a tuple of them for several outputs."""
        if self.classes:
            codes = self.tree.majority[nodes].T.tolist()
            outputs = [
                list(map(labels.__getitem__, at)) for labels, at in zip(self.classes, codes, strict=True)
            ]
        else:
            outputs = self.nodes.value[nodes, :, 0].T.tolist()
        return outputs[0] if len(outputs) == 1 else list(zip(*outputs, strict=True))

    def shares(self, nodes: Any) -> list[tuple[tuple[Share, ...], ...]]:
        """For each of these nodes and each output, the classes that have a share. Few of many classes do."""
        outputs = []
        for output, labels in enumerate(self.classes):
            value = self.nodes.value[nodes, output]
            present = np.flatnonzero(value != 0)
            positions, codes = np.divmod(present, value.shape[1])
            pairs = tuple(
                zip(map(labels.__getitem__, codes.tolist()), value.take(present).tolist(), strict=True)
            )
            edges = np.searchsorted(positions, np.arange(len(value) + 1)).tolist()
            outputs.append([pairs[start:stop] for start, stop in pairwise(edges)])
        return list(zip(*outputs, strict=True)) if outputs else [()] * len(nodes)


def distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct entries along the first axis, and the position among them of each."""
    flat = np.ascontiguousarray(values).reshape(len(values), -1)
    as_bytes = flat.view((np.void, flat[0].nbytes)).ravel()  # These sort much faster than rows.
    _, first, position = np.unique(as_bytes, return_index=True, return_inverse=True)
    return values[first], position


def _one_each(parameter: str, given: Any, count: int, things: str) -> list[Any]:
    if isinstance(given, str):
        raise ValueError(f"{parameter} must be a list of names, not the text {given!r}.")
    names = [name.item() if isinstance(name, np.generic) else name for name in given]
    if len(names) != count:
        raise ValueError(
            f"{parameter} must contain {count} elements, as there are {count} {things}, got {len(names)}."
        )
    return names
