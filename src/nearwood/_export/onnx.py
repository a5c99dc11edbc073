"""A tree or a forest as an ONNX graph. `TreeEnsemble` finds leaves in doubles, and tables give answers."""

from typing import Any

import numpy as np

import nearwood

from .._tree.values import first_best
from .codegen_common import (
    BinaryTree,
    category_numbers,
    distinct_texts,
    number_codes,
    single_branch_for_missing,
    text_codes,
    to_binary_tree,
)
from .forest_view import view_of
from .view import ModelView

_OPSET = 21
_ML_OPSET = 5
_IR_VERSION = 10
_AT_MOST, _MEMBER = 0, 6  # TreeEnsemble's modes
# onnxruntime loads a tree by recursion, with nearly 1 KB of stack for each level, and threads may have as
# little as 128 KB. So a deeper tree is cut into parts of this depth.
_MAX_DEPTH = 100
_MAX_NODES = 70_000_000  # Each takes nearly 30 bytes.


def export_onnx(decision_tree: Any, *, feature_names: Any = None, missing: str = "exact") -> Any:
    """An `onnx.ModelProto`. Write it with `onnx.save`, or hand `.SerializeToString()` to onnxruntime.

    The input is `X`, doubles of shape (rows, columns). If any column holds text, each column is instead an
    input of shape (rows,) under its own name. The outputs are `label`, `probabilities` and `leaf`, or for
    regression `value` and `leaf`. With several outputs, all but `leaf` are numbered: `label_0`, `label_1`.
    For a forest, `leaf` has a column for each tree.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree or forest
    feature_names : list of str, default=None
        In place of the table's column names.
    missing : {"exact", "heaviest"}, default="exact"
        "heaviest" lets a C4.5 tree through, with each missing cell taking the heaviest branch.
    """
    view = view_of(decision_tree, feature_names)
    missing_branch = single_branch_for_missing(view, missing, "ONNX's TreeEnsemble")
    if len(view.nodes.feature) > _MAX_NODES:
        raise ValueError(
            f"An ONNX file holds 2 GB, or about {_MAX_NODES:,} nodes, and this model has "
            f"{len(view.nodes.feature):,}. Limit max_depth or min_samples_leaf, or use export_c."
        )
    graph = _Graph()
    cells, position = _read_cells(graph, view)
    leaves = _find_leaves(graph, view, missing_branch, cells, position)
    value_rows = graph.add("Gather", [view.leaf_values.row.astype(np.int32), leaves], axis=0)
    row_in_tree = [graph.add("Gather", [value_rows, np.array(at)], axis=1) for at in range(len(view.roots))]
    for output in range(view.n_outputs):
        _add_answers(graph, view, output, row_in_tree)
    if view.is_forest:
        graph.output("leaf", graph.add("Sub", [leaves, view.roots]), np.dtype(np.int64), len(view.roots))
    else:
        graph.output("leaf", graph.add("Reshape", [leaves, np.array([-1])]), np.dtype(np.int64))
    return graph.model()


class _Graph:
    """Collects operators. Arrays among their inputs and attributes become tensors."""

    def __init__(self) -> None:
        try:
            from onnx import helper, numpy_helper
        except ImportError as error:
            raise ImportError('export_onnx needs onnx: pip install "nearwood[onnx]".') from error
        self.helper = helper
        self.tensor = numpy_helper.from_array
        self.type_of = helper.np_dtype_to_tensor_dtype
        self.steps: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.constants: list[Any] = []
        self.names: set[str] = set()

    def input(self, name: str, dtype: np.dtype, *width: int) -> str:
        name = self._unique(name)
        self.inputs.append(self.helper.make_tensor_value_info(name, self.type_of(dtype), ["rows", *width]))
        return name

    def output(self, name: str, source: str, dtype: np.dtype, *width: int) -> None:
        name = self.add("Identity", [source], name)
        self.outputs.append(self.helper.make_tensor_value_info(name, self.type_of(dtype), ["rows", *width]))

    def add(self, operator: str, inputs: list[Any], name: str = "", /, **attributes: Any) -> str:
        sources = [source if isinstance(source, str) else self.constant(source) for source in inputs]
        name = self._unique(name or f"{operator}{len(self.steps)}")
        tensors = {
            key: self.tensor(value) for key, value in attributes.items() if isinstance(value, np.ndarray)
        }
        lists = {key: attributes.pop(key) for key in list(attributes) if isinstance(attributes[key], list)}
        step = self.helper.make_node(operator, sources, [name], **attributes | tensors)
        for key, numbers in lists.items():  # `make_node` would check the type of each of them.
            step.attribute.add(name=key, type="INTS", ints=numbers)
        self.steps.append(step)
        return name

    def model(self) -> Any:
        helper = self.helper
        return helper.make_model(
            helper.make_graph(self.steps, "tree", self.inputs, self.outputs, self.constants),
            opset_imports=[helper.make_opsetid("", _OPSET), helper.make_opsetid("ai.onnx.ml", _ML_OPSET)],
            ir_version=_IR_VERSION,
            producer_name="nearwood",
            producer_version=nearwood.__version__,
        )

    def constant(self, array: np.ndarray) -> str:
        self.constants.append(self.tensor(array, self._unique(f"constant{len(self.constants)}")))
        return self.constants[-1].name

    def _unique(self, name: str) -> str:
        while not name or name in self.names:
            name += "_"
        self.names.add(name)
        return name


def _add_answers(graph: _Graph, view: ModelView, output: int, row_in_tree: list[str]) -> None:
    """Declare what the model says of one output. `row_in_tree` has each tree's rows of `leaf_values`."""
    suffix = f"_{output}" if view.n_outputs > 1 else ""
    table = view.leaf_values.table[:, output]
    values = graph.constant(table[:, : len(view.classes[output])] if view.classes else table[:, 0])
    mean = graph.add("Gather", [values, row_in_tree[0]], axis=0)
    if view.is_forest:
        for row in row_in_tree[1:]:  # ReduceSum would add in an order of its own.
            mean = graph.add("Add", [mean, graph.add("Gather", [values, row], axis=0)])
        mean = graph.add("Div", [mean, np.array(float(len(row_in_tree)))])
    if not view.classes:
        graph.output("value" + suffix, mean, table.dtype)
        return
    labels = view.model._classes[output]
    if labels.dtype.kind not in "biuf":
        labels = np.array(distinct_texts(view.classes[output], "the classes", "ONNX"), object)
    if view.is_forest:
        code = graph.add("ArgMax", [mean], axis=1, keepdims=0)
    else:
        code = graph.add("Gather", [first_best(table, view.tie_margin), row_in_tree[0]], axis=0)
    graph.output("label" + suffix, graph.add("Gather", [labels, code], axis=0), labels.dtype)
    graph.output("probabilities" + suffix, mean, table.dtype, len(labels))


def _read_cells(graph: _Graph, view: ModelView) -> tuple[str, np.ndarray]:
    """Declare the inputs. Return the matrix that the tree tests, and each column's position in it."""
    columns = view.columns
    double = np.dtype(np.float64)
    numbers = {
        at: category_numbers(column) for at, column in enumerate(columns) if column.categories is not None
    }
    used = view.tested or [0]
    if None in numbers.values():
        names = distinct_texts(view.identifiers(), "the names", "ONNX")
        inputs = [
            graph.input(name, np.dtype(object) if numbers.get(at, []) is None else double)
            for at, name in enumerate(names)
        ]
        vectors = [inputs[at] for at in used]
    else:
        matrix = graph.input("X", double, len(columns))
        if numbers.keys().isdisjoint(used):
            return matrix, np.arange(len(columns))
        vectors = [graph.add("Gather", [matrix, np.array(at)], axis=1) for at in used]
    parts = []
    for at, vector in zip(used, vectors, strict=True):
        if columns[at].categories:
            if numbers[at] is None:
                by_text = text_codes(view, at, "ONNX")
                keys = np.array(list(by_text), object)
                codes = np.array(list(by_text.values()), double)
            else:
                keys, codes = np.array(list(number_codes(columns[at]).items()), double).T
            vector = graph.add(
                "LabelEncoder",
                [vector],
                domain="ai.onnx.ml",
                keys_tensor=keys,
                values_tensor=codes,
                default_tensor=np.array([np.nan]),
            )
        parts.append(graph.add("Unsqueeze", [vector, np.array([1])]))
    return graph.add("Concat", parts, axis=1), np.searchsorted(used, np.arange(len(columns)))


def _find_leaves(
    graph: _Graph, view: ModelView, missing_branch: np.ndarray, cells: str, position: np.ndarray
) -> str:
    """Add the operators that give each row's leaves, as (rows, trees).

    Each part of a tree is one tree of the ensemble, with an output of its own. Its answer is the number of
    a leaf, or of the root of the part that comes next, whose answer is then looked up in turn.
    """
    tree = to_binary_tree(view, missing_branch)
    part_of = np.zeros(len(tree.left), np.int64)
    roots = view.roots.tolist()
    part_of[roots] = np.arange(len(roots))
    n_stages = 1
    for depth, level in enumerate(tree.levels()):
        inner = level[tree.left[level] >= 0]
        if depth and depth % _MAX_DEPTH == 0 and len(inner):
            part_of[inner] = len(roots) + np.arange(len(inner))
            roots += inner.tolist()
            n_stages += 1
        part_of[tree.left[inner]] = part_of[inner]
        part_of[tree.right[inner]] = part_of[inner]

    attributes = _ensemble(view, tree, np.array(roots), part_of, position)
    answers = graph.add("TreeEnsemble", [cells], domain="ai.onnx.ml", **attributes)
    node = answers = graph.add("Cast", [answers], to=graph.type_of(np.dtype(np.int64)))
    if n_stages > 1:
        node = graph.add("Gather", [answers, np.arange(len(view.roots))], axis=1)
        for _ in range(n_stages - 1):  # A row that is already at its leaf finds that leaf again.
            node = graph.add("GatherElements", [answers, graph.add("Gather", [part_of, node])], axis=1)
    return node


def _ensemble(
    view: ModelView, tree: BinaryTree, roots: np.ndarray, part_of: np.ndarray, position: np.ndarray
) -> dict[str, Any]:
    """TreeEnsemble's attributes. It numbers its tests apart from its leaves, which here are called ends."""
    is_leaf = tree.left < 0
    is_end = is_leaf.copy()
    is_end[roots[len(view.roots) :]] = True
    ends = np.flatnonzero(is_end)
    is_test = ~is_leaf
    is_test[roots] = True  # A lone leaf is a test that leads to it.
    tests = np.flatnonzero(is_test)
    end_number = np.cumsum(is_end) - 1
    test_number = np.searchsorted(tests, np.arange(len(is_leaf)))
    left = np.where(is_leaf[tests], tests, tree.left[tests])
    right = np.where(is_leaf[tests], tests, tree.right[tests])
    output_of = part_of.copy()  # A part's root is an end of the part above it.
    output_of[left] = part_of[tests]
    output_of[right] = part_of[tests]

    threshold = view.nodes.threshold[tree.source[tests]]
    is_set = np.isin(tests, list(tree.members))
    # A set's members take the true branch, and all else follows the missing cells down the false one.
    swap = is_set & tree.missing_left[tests]
    attributes = {
        "n_targets": len(roots),
        "tree_roots": test_number[roots].tolist(),
        "nodes_featureids": position[view.nodes.feature[tree.source[tests]].clip(0)].tolist(),
        "nodes_modes": np.where(is_set, _MEMBER, _AT_MOST).astype(np.uint8),
        "nodes_splits": np.where(np.isnan(threshold), 0, threshold),
        "nodes_missing_value_tracks_true": (tree.missing_left[tests] & ~is_set).astype(int).tolist(),
        "leaf_targetids": output_of[ends].tolist(),
        "leaf_weights": ends.astype(np.float64),
    }
    for side, child in (("true", np.where(swap, right, left)), ("false", np.where(swap, left, right))):
        attributes[f"nodes_{side}nodeids"] = np.where(is_end, end_number, test_number)[child].tolist()
        attributes[f"nodes_{side}leafs"] = is_end[child].astype(int).tolist()
    if tree.members:
        sets = [tree.members[node] or [-1] for node in tests[is_set].tolist()]
        attributes["membership_values"] = np.array([code for codes in sets for code in (*codes, np.nan)])
    return attributes
