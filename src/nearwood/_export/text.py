"""A tree as indented text, and as the nested dicts of the textbooks."""

import math
from functools import cache
from typing import Any

import numpy as np

from .conditions import SPREAD_NOTE, Condition, Phrases, arrivals, code_range
from .view import TreeView
from .walk import Walk, check_count, walk
from .wording import Share, answer_text, count_text, number_text, shares_text


def export_text(
    decision_tree: Any,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = 2,
    show_weights: bool = False,
    show_missing: bool = True,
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
    show_missing : bool, default=True
        Mark the branch that missing cells take.
    """
    view = TreeView(decision_tree, feature_names, class_names)
    check_count("max_depth", max_depth)
    check_count("spacing", spacing, 1)
    check_count("decimals", decimals)
    visits = walk(view.nodes, None if max_depth is None else max_depth + 1)
    phrases = Phrases(view, visits.inner, decimals, show_missing, number_text)
    names, outcomes = view.names("feature_{}"), iter(_outcomes(view, visits, decimals, show_weights))
    indent, marker = "|" + " " * spacing, "|" + "-" * spacing + " "

    margins = [indent * depth + marker for depth in range(max(visits.depth) + 1)]
    columns = view.nodes.feature[visits.node][visits.parent[1:]].tolist()
    # Margins are most of a deep tree's text, so they are copied only once, by the final join.
    parts = [f"{marker}{next(outcomes)}\n"] if visits.is_end[0] else []
    for column, test, depth, is_end in zip(
        columns, phrases.edges(visits), visits.depth[1:], visits.is_end[1:], strict=True
    ):
        aligned = ">  " + test[2:] if test[0] == ">" else test
        parts += margins[depth - 1], f"{names[column]} {aligned}\n"
        if is_end:
            parts += margins[depth], next(outcomes), "\n"
    if view.spreads and show_missing:
        parts += SPREAD_NOTE, "\n"
    return "".join(parts)


def _outcomes(view: TreeView, visits: Walk, decimals: int | None, show_weights: bool) -> list[str]:
    """The line for each leaf, and for each subtree that is cut off."""

    def numbers(values: list[float]) -> str:
        return "[" + ", ".join([number_text(value, decimals) for value in values]) + "]"

    @cache  # Most leaves of a large tree are pure and small, and so alike.
    def class_line(n_rows: int, prediction: Any, shares: tuple[tuple[Share, ...], ...]) -> str:
        facts = [count_text(n_rows, "row"), *map(shares_text, shares if n_rows else ())]
        return f"class: {answer_text(prediction, False)} ({'; '.join(facts)})"

    ends, nodes = np.array(visits.ends), view.nodes
    n_rows = nodes.n_rows[ends].tolist()
    if not view.classes:
        values = nodes.value[ends, :, 0].tolist()
        lines = [
            f"value: {numbers(value)} ({count_text(n, 'row')})"
            for value, n in zip(values, n_rows, strict=True)
        ]
    else:
        lines = list(map(class_line, n_rows, view.predictions(ends), view.shares(ends)))
        if show_weights:
            weights = (nodes.value[ends].reshape(len(ends), -1) * nodes.weight[ends, None]).tolist()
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
    visits = walk(view.nodes)
    phrases = Phrases(view, (), None, show_missing=False)

    def key(condition: Condition) -> Any:
        categories, codes = view.columns[condition.column].categories, condition.codes
        is_about_missing = math.inf in (condition.low, condition.high) or codes == []
        if categories is None or is_about_missing or phrases.is_range(condition):
            return phrases.test(condition)
        if codes is not None and len(codes) == 1 and view.is_multiway:
            return categories[codes[0]]
        return tuple(
            categories[code] for code in codes or code_range(len(categories), condition.low, condition.high)
        )

    predictions = iter(view.predictions(visits.ends))
    forks: list[Any] = [None if is_end else {} for is_end in visits.is_end]
    subtrees = [
        next(predictions) if fork is None else {view.keys[view.nodes.feature.item(node)]: fork}
        for node, fork in zip(visits.node, forks, strict=True)
    ]
    for parent, condition, subtree in zip(
        visits.parent[1:], arrivals(view, visits), subtrees[1:], strict=True
    ):
        forks[parent][key(condition)] = subtree
    return subtrees[0]
