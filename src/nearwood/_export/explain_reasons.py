"""The columns that moved one row's answer most, by their Shapley values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._data.scalars import to_builtin
from .._tree.shapley.api import shap_values
from .._tree.shapley.summaries import largest_first, predicted_slots, without_rounding
from .formatting import cell_text, count_text, percent_text, printable, short_number_text


class Reason(NamedTuple):
    """How far one cell moved the predicted number, or the probability of the predicted class."""

    column: Any  # its name, or else its position
    value: Any  # the row's cell; None if it is missing
    effect: float
    output: int  # 0, unless the model has several


def shapley_reasons(
    model: Any, X: Any, cells: np.ndarray, keys: Sequence[Any], count: int
) -> tuple[list[Reason], list[str]]:
    """Up to `count` reasons for each output of the only row of X, and lines that add up to its prediction."""
    if count == 0:
        return [], []
    found = shap_values(model, X, verbose=False)
    values = found.values.reshape(len(keys), -1)
    predicted = model.predict(X)
    is_classifier = bool(model._classes)
    slots = predicted_slots(model, predicted)[0].tolist()

    def effect_text(effect: float) -> str:
        size = f"{100 * abs(effect):.3g} points" if is_classifier else short_number_text(abs(effect), 4)
        return ("-" if effect < 0 else "+") + size

    reasons = []
    lines = []
    for output, slot in enumerate(slots):
        base = found.base_values.item(slot)
        effects = without_rounding(values[:, slot], base)
        where = f" in output {output}" if len(slots) > 1 else ""
        if is_classifier:
            label = printable(predicted.ravel()[output])
            lines.append(f"Average probability of {label}{where}: {percent_text(base)}")
        else:
            lines.append(f"Average prediction{where}: {short_number_text(base, 4)}")
        for column in largest_first(effects, min(count, int(np.count_nonzero(effects)))).tolist():
            value = to_builtin(cells[column])
            if value is not None and model.schema_.columns[column].kind == "boolean":
                value = model.schema_.columns[column].decode(value)
            reasons.append(Reason(keys[column], value, effects.item(column), output))
            name = f"x[{column}]" if isinstance(keys, range) else printable(keys[column])
            cell = "is missing" if value is None else f"= {cell_text(value)}"
            lines.append(f"  {effect_text(effects.item(column))}: {name} {cell}")
            effects[column] = 0.0
        if n_others := int(np.count_nonzero(effects)):
            lines.append(f"  {effect_text(effects.sum().item())}: {count_text(n_others, 'other column')}")
    return reasons, lines
