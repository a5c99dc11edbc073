"""The tests of one tree as nested CASE expressions."""

import math

import numpy as np

from .sql_operands import Operands
from .view import ModelView

# SQLite before 3.46 has a parser stack of 100, and each nested CASE takes 6. This leaves room for the query.
MAX_NESTED = 8


class CaseWriter:
    """One CASE follows a whole path: the branch that needs most nesting carries on, and the others are arms.

    Nesting then grows with the logarithm of the leaves at worst, whatever the depth, and so does the
    recursion here. An arm that would still nest too deeply is spliced in, with its test joined on by AND.
    """

    def __init__(
        self, view: ModelView, operands: Operands, missing_branch: list[int], answers: list[str]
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
            if view.is_forest and self._has_equal_leaves(first):  # Most of a tree gives one class no share.
                self.n_children[node] = 0
                answers[node] = answers[first]
                continue
            missing = missing_branch[node]
            needs = self.nesting[first : first + self.n_children[node]]
            deepest = max(needs)
            self.continuing[node] = missing if needs[missing] == deepest else needs.index(deepest)
            self.nesting[node] = deepest + (needs.count(deepest) > 1)

    def _has_equal_leaves(self, left: int) -> bool:
        right = left + 1
        are_leaves = not self.n_children[left] and not self.n_children[right]
        return are_leaves and self.answers[left] == self.answers[right]

    def expression(self, root: int) -> str:
        if not self.n_children[root]:
            return self.answers[root]
        self.parts = []
        self._case(root, 0)
        return "".join(self.parts)

    def _case(self, node: int, level: int) -> None:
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
                    self._case(child, level)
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
