"""A tree as one rule a leaf."""

from typing import Any, NamedTuple

import numpy as np

from .._data.validation import check
from .conditions import Condition, ConditionFormatter, incoming_conditions
from .formatting import answer_text, count_text, counts_text, percent_text, shares_text
from .preorder import Preorder, preorder
from .view import OPTIONAL_COUNT, TreeView


class Rule(NamedTuple):
    """If all `conditions` hold, the tree answers `prediction`. With several outputs, tuples hold one each."""

    conditions: tuple[str, ...]  # one for each column on the path
    prediction: Any
    rows: int
    support: float  # the share of the training weight that arrives here
    confidence: Any  # the predicted class's share of that weight; None for regression
    shares: Any  # {class: share} for the classes that have one; None for regression
    node: int  # as `apply` numbers it
    is_leaf: bool  # False where `max_depth` cut the tree
    is_weighted: bool  # whether `support`, `confidence`, `shares` or a predicted number rest on weights
    counts: dict[Any, int] | None  # {class: training rows} for a tree fitted with weights

    def __str__(self) -> str:
        weighted = "weighted " if self.is_weighted else ""
        facts = count_text(self.rows, "row")
        facts += f"; {counts_text(self.counts)}; " if self.counts else ", "
        facts += f"{weighted}support {percent_text(self.support)}"
        if isinstance(self.shares, dict):
            facts += f", {weighted}confidence {percent_text(self.confidence)}"
            if len(self.shares) > 1:
                facts += f"; {weighted}{shares_text(self.shares.items())}"
        elif self.shares is not None:
            facts += f", {weighted}confidence " + " and ".join(map(percent_text, self.confidence))
        elif self.is_weighted:
            facts += "; value is weighted"
        premise = f"if {' and '.join(self.conditions)} then" if self.conditions else "always"
        cut = "" if self.is_leaf else " [deeper tests cut off]"
        return f"{premise} {answer_text(self.prediction, self.shares is None)} ({facts}){cut}"


class Rules(list[Rule]):
    """A list that prints as one rule a line."""

    def __str__(self) -> str:
        return "\n".join(map(str, self))

    __repr__ = __str__

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Rules(found) if isinstance(index, slice) else found


def export_rules(
    decision_tree: Any,
    *,
    rank_by: Any = None,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = None,
    decimals: int | None = 4,
    show_missing: bool | str = "auto",
    shorten_sets: bool = True,
) -> Rules:
    """One `Rule` for each leaf, with the tests on each column merged into one condition.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree
    rank_by : a class, default=None
        Put the rules with the largest share of this class first; among equals, those with most support.
        None keeps the tree's order.
    feature_names, class_names : list of str, default=None
        In place of the table's column names and of `classes_`.
    max_depth : int, default=None
        The most tests in a rule.
    decimals : int or None, default=4
        Decimal places of thresholds. Small or close ones get more. None prints them exactly.
    show_missing : "auto" or bool, default="auto"
        Say which conditions a missing cell passes. "auto" does so for the columns that had any in training.
    shorten_sets : bool, default=True
        Cut long sets of categories short. False lists every category that a condition names.
    """
    view = TreeView(decision_tree, feature_names, class_names)
    check("max_depth", max_depth, OPTIONAL_COUNT, "export_rules")
    check("decimals", decimals, OPTIONAL_COUNT, "export_rules")
    visits = preorder(view.nodes, max_depth)
    ends = visits.ends
    nodes = view.nodes
    formatter = ConditionFormatter(view, visits.inner, decimals, show_missing, shorten_sets=shorten_sets)
    rules = Rules(
        map(
            Rule,
            _premises(view, visits, formatter),
            view.predictions(ends),
            nodes.n_rows[ends].tolist(),
            (nodes.weight[ends] / nodes.weight[0]).tolist(),
            *_confidence_and_shares(view, ends),
            ends,
            [node not in visits.cut for node in ends],
            [view.is_weighted] * len(ends),
            map(view.true_counts, ends),
        )
    )
    if rank_by is not None:
        if len(view.classes) > 1:
            raise ValueError("rank_by needs a tree with one output. Sort the rules by their shares instead.")
        naming = view if view.classes and rank_by in view.classes[0] else TreeView(decision_tree)
        share = nodes.value[:, 0, naming.class_code(rank_by, "rank_by")].tolist()
        # An empty leaf only borrows its parent's shares.
        rules.sort(key=lambda rule: (rule.support > 0, share[rule.node], rule.support), reverse=True)
    return rules


def _premises(view: TreeView, visits: Preorder, formatter: ConditionFormatter) -> list[tuple[str, ...]]:
    names = view.names()
    merged: dict[int, Condition] = {}  # by column, for the path to the current visit
    clauses: dict[int, str] = {}
    undo: list[tuple[int, Condition | None, str]] = []
    premises: list[tuple[str, ...]] = [()] if visits.is_end[0] else []
    for condition, depth, is_end in zip(
        incoming_conditions(view, visits), visits.depth[1:], visits.is_end[1:], strict=True
    ):
        while len(undo) >= depth:
            column, earlier, clause = undo.pop()
            if earlier is None:
                del merged[column], clauses[column]
            else:
                merged[column] = earlier
                clauses[column] = clause
        column = condition.column
        earlier = merged.get(condition.column)
        undo.append((column, earlier, clauses.get(column, "")))
        if earlier is not None:
            condition = earlier.and_then(condition)
        elif condition.default_branches:
            condition = condition._replace(codes=None)  # A rule also covers the unlisted categories.
        merged[column] = condition
        clauses[column] = formatter.clause(names[column], condition)
        if is_end:
            premises.append(tuple(clauses.values()))
    return premises


def _confidence_and_shares(view: TreeView, ends: list[int]) -> tuple[list[Any], list[Any]]:
    if not view.classes:
        return [None] * len(ends), [None] * len(ends)
    outputs = np.arange(len(view.classes))
    confidence = view.nodes.value[np.array(ends)[:, None], outputs, view.tree.majority[ends]]
    if len(outputs) == 1:
        return confidence[:, 0].tolist(), [dict(only) for (only,) in view.shares(ends)]
    return list(map(tuple, confidence.tolist())), [tuple(map(dict, each)) for each in view.shares(ends)]
