"""How far the trees of a forest agree about one row."""

from typing import Any

import numpy as np

from .._data import Table
from .._tree.shapley.api import trees_of
from .formatting import answer_text, count_text, printable


def agreement_lines(model: Any, table: Table) -> list[str]:
    """A line for each output. Its paths, one a tree, are too many to read."""
    trees = trees_of(model)
    values = np.concatenate([tree.values(table, 1) for tree in trees])  # (trees, outputs, classes)
    lines = []
    for output, answers in enumerate(values.transpose(1, 0, 2)):
        where = f" in output {output}" if values.shape[1] > 1 else ""
        if model._classes:
            code = np.argmax(sum(answers) / len(trees))  # In the forest's own order of summation.
            n_agreeing = np.count_nonzero(answers.argmax(axis=1) == code)
            label = printable(model._classes[output][code])
            lines.append(f"Trees that predict {label}{where}: {n_agreeing:,} of {len(trees):,}")
        else:
            low, high = (answer_text(number.item(), True) for number in (answers.min(), answers.max()))
            lines.append(f"Predictions of the {count_text(len(trees), 'tree')}{where}: from {low} to {high}")
    return lines


def has_weighted_rows(model: Any) -> bool:
    """Whether the user gave weights. A bootstrap sample's counts are none."""
    if any(bootstrap.n_draws is None for bootstrap in model._bootstraps.values()):
        return any(member._class_row_weights is not None for member in model.estimators_)
    has_class_weight = getattr(model, "class_weight", None) is not None
    return has_class_weight or any(bootstrap.weight is not None for bootstrap in model._bootstraps.values())
