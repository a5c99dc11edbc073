"""A tree as one SQL expression."""

import math
from typing import Any

import numpy as np

from .codegen_common import single_branch_for_missing
from .sql_dialects import DIALECTS, Dialect
from .sql_operands import Operands
from .view import TreeView

# SQLite before 3.46 has a parser stack of 100, and each nested CASE takes 6. This leaves room for the query.
MAX_NESTED = 8


def export_sql(
    decision_tree: Any,
    *,
    output: str = "label",
    of_class: Any = None,
    target: int | None = None,
    dialect: str | None = None,
    table: str | None = None,
    feature_names: Any = None,
    missing: str = "exact",
) -> str:
    """An expression for `SELECT ... FROM` a table with the model's columns.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree
    output : {"label", "proba", "leaf"}, default="label"
        What `predict`, `predict_proba` or `apply` would return.
    of_class : a class, default=None
        Whose probability. With two classes, None means the second.
    target : int, default=None
        Which output, if the tree has several.
    dialect : {"sqlite", "duckdb", "postgresql"}, default=None
        None suits both SQLite and DuckDB, but cannot test dates or durations.
    table : str, default=None
        The table's name or alias, to put before each column.
    feature_names : list of str, default=None
        The columns' names. A tree fitted on an array otherwise reads x0, x1, ...
    missing : {"exact", "heaviest"}, default="exact"
        "heaviest" lets a C4.5 tree through, with each missing cell taking the heaviest branch.
    """
    view = TreeView(decision_tree, feature_names)
    if dialect not in DIALECTS:
        raise ValueError(f'dialect must be None, "sqlite", "duckdb" or "postgresql", not {dialect!r}.')
    sql = DIALECTS[dialect]
    answers = _answers(view, sql, output, of_class, target)
    missing_branch = single_branch_for_missing(
        view, "heaviest" if output == "leaf" else missing, "a CASE expression"
    )
    if view.tree.node_count == 1:
        expression = answers[0]
    else:
        operands = Operands(view, sql, table)
        writer = _CaseWriter(view, operands, missing_branch.tolist(), answers)
        writer.case(0, 0)
        expression = operands.in_scope("".join(writer.parts))
    gives_labels = output == "label" and view.classes and not isinstance(view.classes[target or 0][0], float)
    gives_floats = output != "leaf" and not gives_labels
    return sql.double_result(expression) if gives_floats else expression


def _answers(view: TreeView, sql: Dialect, output: str, of_class: Any, target: int | None) -> list[str]:
    """The literal that each leaf gives."""
    if output not in ("label", "proba", "leaf"):
        raise ValueError(f'output must be "label", "proba" or "leaf", not {output!r}.')
    if of_class is not None and output != "proba":
        raise ValueError('of_class goes only with output="proba".')
    if output == "leaf":
        return list(map(str, range(view.tree.node_count)))
    n_outputs = view.tree.n_outputs
    target = 0 if target is None and n_outputs == 1 else target
    if target is None or target not in range(n_outputs):
        raise ValueError(
            f"An expression gives one output. Pass target=0 to target={n_outputs - 1}, not {target}."
        )
    if output == "label" and view.classes:
        if len({isinstance(label, str) for label in view.classes[target]}) > 1:
            raise ValueError("An SQL expression has one type, but the classes mix text with other values.")
        labels = list(map(sql.literal, view.classes[target]))
        return [labels[code] for code in view.tree.majority[:, target].tolist()]
    if output == "proba" and not view.classes:
        raise ValueError('A regression tree has no probabilities. output="label" gives its prediction.')
    if output == "proba" and of_class is None and len(view.classes[target]) != 2:
        raise ValueError(
            f"An expression gives one probability. Pass of_class=, one of {view.classes[target]}."
        )
    if output == "label":
        code = 0  # A regression tree's only value.
    else:
        code = 1 if of_class is None else view.class_code(of_class, "of_class", target)
    leaf_values = np.where(view.nodes.n_children, 0, view.nodes.value[:, target, code])
    distinct, which = np.unique(leaf_values, return_inverse=True)
    return np.array(list(map(sql.literal, distinct.tolist())), object)[which].tolist()


class _CaseWriter:
    """One CASE follows a whole path: the branch that needs most nesting carries on, and the others are arms.

    Nesting then grows with the logarithm of the leaves at worst, whatever the depth, and so does the
    recursion here. An arm that would still nest too deeply is spliced in, with its test joined on by AND.
    """

    def __init__(
        self, view: TreeView, operands: Operands, missing_branch: list[int], answers: list[str]
    ) -> None:
        self.view = view
        self.operands = operands
        self.missing_branch = missing_branch
        self.answers = answers
        self.first_child = view.nodes.first_child.tolist()
        self.n_children = view.nodes.n_children.tolist()
        self.parts: list[str] = []
        self.nesting = [0] * len(answers)  # how many CASEs would nest inside each node's own
        self.continuing = [0] * len(answers)  # the branch of each node that stays in the same CASE
        for node in reversed(np.flatnonzero(view.nodes.n_children).tolist()):
            first = self.first_child[node]
            missing = missing_branch[node]
            needs = self.nesting[first : first + self.n_children[node]]
            deepest = max(needs)
            self.continuing[node] = missing if needs[missing] == deepest else needs.index(deepest)
            self.nesting[node] = deepest + (needs.count(deepest) > 1)

    def case(self, node: int, level: int) -> None:
        self.parts.append("CASE")
        last = self._arms(node, level + 1, "")
        self.parts.append(f"\n{'  ' * (level + 1)}ELSE {self.answers[last]} END")

    def _arms(self, node: int, level: int, guard: str) -> int:
        """Write an arm for each branch that leaves the path from `node`. Return the leaf at its end."""
        when = f"\n{'  ' * level}WHEN "
        while self.n_children[node]:
            first = self.first_child[node]
            continuing = self.continuing[node]
            for branch, test in self._tests(node, continuing):
                child = first + branch
                if level + self.nesting[child] > MAX_NESTED:
                    child = self._arms(child, level, f"{guard}{test} AND ")
                if self.n_children[child]:
                    self.parts.append(f"{when}{guard}{test} THEN ")
                    self.case(child, level)
                else:
                    self.parts.append(f"{when}{guard}{test} THEN {self.answers[child]}")
            node = first + continuing
        return node

    def _tests(self, node: int, continuing: int) -> list[tuple[int, str]]:
        """Each branch but `continuing`, with a test that is true for exactly its rows."""
        nodes = self.view.nodes
        missing = self.missing_branch[node]
        column = nodes.feature.item(node)
        threshold = nodes.threshold.item(node)
        if math.isnan(threshold):
            routes = dict(enumerate(self.view.routes(node)))
            del routes[missing]
            tests = [
                (at, self.operands.among(column, codes)) for at, codes in routes.items() if at != continuing
            ]
            if continuing == missing:
                return tests
            not_missing = self.operands.among(column, [code for codes in routes.values() for code in codes])
        else:
            tests = []
            not_missing = self.operands.compare(column, threshold, above=missing == 0)
            if continuing == missing:
                return [(1 - missing, not_missing)]
        return [*tests, (missing, f"({self.operands.cell[column]} IS NULL OR NOT {not_missing})")]
