"""A tree as indented text, and as the nested dicts of the textbooks."""

import math
from functools import cache
from typing import Any

import numpy as np

from .._data.validation import check, integer
from .conditions import Condition, ConditionFormatter, code_range, incoming_conditions
from .formatting import Share, answer_text, class_facts, count_text, number_text
from .preorder import Preorder, preorder
from .view import OPTIONAL_COUNT, TreeView


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = 2,
    show_weights: bool = False,
    show_missing: bool | str = "auto",
) -> str:
    """The tree as indented text, with each leaf's rows and class shares.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree
    feature_names, class_names : list of str, default=None
        In place of the table's column names and of `classes_`.
    max_depth : int or None, default=10
        The depth of the deepest test shown; the root's is 0. None shows all.
    spacing : int, default=3
        The width of one level's indentation.
    decimals : int or None, default=2
        Decimal places. Small or close thresholds get more. None prints numbers exactly.
    show_weights : bool, default=False
        Also show each class's training weight.
    show_missing : "auto" or bool, default="auto"
        Mark the branch that missing cells take. "auto" does so for the columns that had any in training.
    """
    view = TreeView(decision_tree, feature_names, class_names)
    check("max_depth", max_depth, OPTIONAL_COUNT, "export_text")
    check("spacing", spacing, integer(1), "export_text")
    check("decimals", decimals, OPTIONAL_COUNT, "export_text")
    visits = preorder(view.nodes, None if max_depth is None else max_depth + 1)
    formatter = ConditionFormatter(view, visits.inner, decimals, show_missing, number_text)
    names = view.names("feature_{}")
    outcomes = iter(_outcomes(view, visits, decimals, show_weights))
    indent = "|" + " " * spacing
    marker = "|" + "-" * spacing + " "

    margins = [indent * depth + marker for depth in range(max(visits.depth) + 1)]
    columns = view.nodes.feature[visits.node][visits.parent[1:]].tolist()
    # Margins are most of a deep tree's text, so they are copied only once, by the final join.
    parts = [f"{marker}{next(outcomes)}\n"] if visits.is_end[0] else []
    for column, test, depth, is_end in zip(
        columns, formatter.edges(visits), visits.depth[1:], visits.is_end[1:], strict=True
    ):
        aligned = ">  " + test[2:] if test[0] == ">" else test
        parts += margins[depth - 1], f"{names[column]} {aligned}\n"
        if is_end:
            parts += margins[depth], next(outcomes), "\n"
    parts += [f"{note}\n" for note in formatter.notes()]
    return "".join(parts)


def _outcomes(view: TreeView, visits: Preorder, decimals: int | None, show_weights: bool) -> list[str]:
    """The line for each leaf, and for each subtree that is cut off."""

    def numbers(values: list[float]) -> str:
        return "[" + ", ".join([number_text(value, decimals) for value in values]) + "]"

    @cache  # Most leaves of a large tree are pure and small, and so alike.
    def class_line(
        n_rows: int, prediction: Any, shares: tuple[tuple[Share, ...], ...], node: int | None
    ) -> str:
        facts = [count_text(n_rows, "row")]
        if n_rows:
            facts += class_facts(shares, view.is_weighted, None if node is None else view.true_counts(node))
        return f"class: {answer_text(prediction, False)} ({'; '.join(facts)})"

    ends = np.array(visits.ends)
    nodes = view.nodes
    n_rows = nodes.n_rows[ends].tolist()
    if not view.classes:
        values = nodes.value[ends, :, 0].tolist()
        mark = "; value is weighted" if view.is_weighted else ""
        lines = [
            f"value: {numbers(value)} ({count_text(n, 'row')}{mark})"
            for value, n in zip(values, n_rows, strict=True)
        ]
    else:
        weighted_ends = visits.ends if view.is_weighted else [None] * len(ends)
        lines = list(map(class_line, n_rows, view.predictions(ends), view.shares(ends), weighted_ends))
        if show_weights:
            own_shares = view.tree.training_value[ends].reshape(len(ends), -1)
            weights = (own_shares * nodes.weight[ends, None]).tolist()
            lines = [f"weights: {numbers(each)} {line}" for each, line in zip(weights, lines, strict=True)]
    for at in np.flatnonzero(nodes.n_children[ends]).tolist():
        levels, leaves = visits.cut[ends[at]]
        lines[at] = f"truncated branch of depth {levels + 1} with {leaves:,} leaves, {lines[at]}"
    return lines


def export_dict(decision_tree: Any, *, feature_names: Any = None, class_names: Any = None) -> Any:
    """The tree as `{column: {value: subtree or prediction}}`; a tree that is one leaf is its prediction.

    A column is its name, or else its position. A branch of ID3 or C4.5 on a category is that category, a
    set of categories is a tuple, and the sides of a threshold are text such as "<= 2.5" and "> 2.5". So are
    those of a column of names or ids, which is split in its order.
    """
    view = TreeView(decision_tree, feature_names, class_names)
    visits = preorder(view.nodes)
    formatter = ConditionFormatter(view, (), None, show_missing=False)

    def key(condition: Condition) -> Any:
        categories = view.columns[condition.column].categories
        codes = condition.codes
        is_about_missing = math.inf in (condition.low, condition.high) or codes == []
        is_the_rest = codes is None and condition.tests_a_set
        if categories is None or is_about_missing or is_the_rest or formatter.is_range(condition):
            return formatter.test(condition)
        if codes is not None and len(codes) == 1 and view.is_multiway:
            return categories[codes[0]]
        return tuple(
            categories[code] for code in codes or code_range(len(categories), condition.low, condition.high)
        )

    predictions = iter(view.predictions(visits.ends))
    children: list[Any] = [None if is_end else {} for is_end in visits.is_end]
    subtrees = [
        next(predictions) if by_key is None else {view.keys[view.nodes.feature.item(node)]: by_key}
        for node, by_key in zip(visits.node, children, strict=True)
    ]
    for parent, condition, subtree in zip(
        visits.parent[1:], incoming_conditions(view, visits), subtrees[1:], strict=True
    ):
        children[parent][key(condition)] = subtree
    return subtrees[0]
