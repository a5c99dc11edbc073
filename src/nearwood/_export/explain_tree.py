"""The tests that one row passes on its way down a tree."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._data import Table
from .._data.scalars import to_builtin
from .codegen_common import branch_shares
from .conditions import ConditionFormatter, branches
from .formatting import (
    answer_text,
    cell_text,
    class_facts,
    count_text,
    percent_text,
    printable,
)
from .view import TreeView


class Step(NamedTuple):
    """A test that the row passed."""

    column: Any  # its name, or else its position
    value: Any  # the row's cell as the model read it; None if it is missing or an unseen category
    test: str  # such as "<= 2.45"
    node: int  # the node that this leads to
    part: float  # how much of the row goes there: 1, unless C4.5 has sent it down several branches
    depth: int


def tree_steps(view: TreeView, table: Table, given: np.ndarray) -> tuple[list[Step], list[str]]:
    """The steps of a table's only row, in preorder, and a line of text for each.

    `given` holds the row's cells as the user wrote them, with the categories that the model does not know.
    """
    cells = table.dense()[0].tolist()
    reached = set(view.tree.decision_path(table).indices.tolist())
    shares = branch_shares(view.nodes) if view.has_fractional_rows else None
    steps = []
    lines = []
    pending: list[tuple[Step, str, int]] = [(Step(None, None, "", 0, 1.0, 0), "", 0)]
    while pending:
        step, shown, indent = pending.pop()
        node = step.node
        if node:
            steps.append(step)
            lines.append("  " * indent + _line(view, step, shown))
        if not view.nodes.n_children[node]:
            continue
        column = view.nodes.feature.item(node)
        cell = cells[column]
        children = enumerate(branches(view, node), view.nodes.first_child.item(node))
        taken = {child: condition for child, condition in children if child in reached}
        decimals = _places_to_tell_apart(cell, view.nodes.threshold.item(node))
        for child, condition in reversed(taken.items()):
            counts_as_missing = math.isnan(cell) or (
                condition.codes is not None and cell not in condition.codes
            )
            test = ConditionFormatter(view, (), decimals, show_missing=counts_as_missing).test(condition)
            part = step.part * shares.item(child) if shares is not None and len(taken) > 1 else step.part
            value = view.columns[column].decode(cell)
            next_step = Step(view.keys[column], value, test, child, part, step.depth + 1)
            shown = _missing_text(to_builtin(given[column])) if counts_as_missing else cell_text(value)
            pending.append((next_step, shown, indent + (len(taken) > 1 or step.part < 1)))
    return steps, lines


def _places_to_tell_apart(cell: float, threshold: float) -> int | None:
    """Enough decimals that the cell is on the same side of the printed threshold as of the real one."""
    gap = abs(cell - threshold)
    if not math.isfinite(gap):
        return 4
    return max(4, 1 - math.floor(math.log10(gap))) if gap else None


def _missing_text(given: Any) -> str:
    return "missing" if given is None else f"{cell_text(given)}, which counts as missing here"


def _line(view: TreeView, step: Step, value: str) -> str:
    name = printable(step.column) if view.is_named else f"x[{step.column}]"
    node = step.node
    facts = [count_text(view.nodes.n_rows.item(node), "row")]
    if len(view.classes) == 1 and view.nodes.n_rows[node]:
        facts += class_facts(view.shares([node])[0], view.is_weighted, view.true_counts(node))
    elif not view.classes:
        weighted = "weighted " if view.is_weighted else ""
        facts.append(f"{weighted}value {answer_text(view.predictions([node])[0], True)}")
    part = f"{percent_text(step.part)} of the row: " if step.part < 1 else ""
    return f"{part}{name} {step.test}; it is {value} ({'; '.join(facts)})"
