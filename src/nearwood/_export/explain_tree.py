"""The tests that one row passes on its way down a tree."""

import math
from typing import Any, NamedTuple

from .conditions import ConditionFormatter, branches
from .formatting import (
    answer_text,
    category_text,
    count_text,
    moment_text,
    percent_text,
    printable,
    shares_text,
    short_number_text,
)
from .view import TreeView


class Step(NamedTuple):
    """A test that the row passed."""

    column: Any  # its name, or else its position
    value: Any  # the row's cell as the model read it; None if it is missing or an unseen category
    test: str  # such as "<= 2.45"
    node: int  # the node that this leads to
    part: float  # how much of the row goes there: 1, unless C4.5 has spread it
    depth: int


def tree_steps(view: TreeView, cells: list[float]) -> tuple[list[Step], list[str]]:
    nodes = view.nodes
    steps = []
    lines = []
    pending: list[tuple[Step, int]] = [(Step(None, None, "", 0, 1.0, 0), 0)]
    while pending:
        step, indent = pending.pop()
        node = step.node
        if node:
            steps.append(step)
            lines.append("  " * indent + _line(view, step))
        if not nodes.n_children[node]:
            continue
        column = nodes.feature.item(node)
        first = nodes.first_child.item(node)
        cell = cells[column]
        conditions = branches(view, node)
        taken = [
            at
            for at, (_, _, low, high, codes, _) in enumerate(conditions)
            if (cell in codes if codes is not None else cell > low if low is not None else cell <= high)  # type: ignore[operator]
        ]
        formatter = ConditionFormatter(
            view, (), _places_to_tell_apart(cell, nodes.threshold.item(node)), show_missing=not taken
        )
        weights = nodes.weight[first : first + len(conditions)]
        if taken or nodes.missing_branch[node] >= 0 or not weights.any():
            parts = {taken[0] if taken else max(nodes.missing_branch.item(node), 0): 1.0}
        else:
            parts = {at: share for at, share in enumerate((weights / weights.sum()).tolist()) if share}
        for at, share in reversed(parts.items()):
            value = view.columns[column].decode(cell)
            test = formatter.test(conditions[at])
            onward = Step(view.keys[column], value, test, first + at, step.part * share, step.depth + 1)
            pending.append((onward, indent + (len(parts) > 1 or 0 < step.part < 1)))
    return steps, lines


def _places_to_tell_apart(cell: float, threshold: float) -> int | None:
    """Enough decimals that the cell is on the same side of the printed threshold as of the real one."""
    gap = abs(cell - threshold)
    if not math.isfinite(gap):
        return 4
    return max(4, 1 - math.floor(math.log10(gap))) if gap else None


def _line(view: TreeView, step: Step) -> str:
    name = printable(step.column) if view.is_named else f"x[{step.column}]"
    if step.value is None:
        value = "missing or unseen" if view.columns[view.keys.index(step.column)].categories else "missing"
    elif isinstance(step.value, float):
        value = short_number_text(step.value, None)
    else:
        value = category_text(step.value) if isinstance(step.value, str) else moment_text(step.value)
    node = step.node
    facts = count_text(view.nodes.n_rows.item(node), "row")
    if len(view.classes) == 1 and view.nodes.n_rows[node]:
        facts += "; " + shares_text(zip(view.classes[0], view.nodes.value[node, 0].tolist(), strict=True))
    elif not view.classes:
        facts += "; value " + answer_text(view.predictions([node])[0], True)
    part = f"{percent_text(step.part)} of the row: " if step.part < 1 else ""
    return f"{part}{name} {step.test}; it is {value} ({facts})"
