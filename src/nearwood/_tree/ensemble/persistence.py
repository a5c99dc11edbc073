"""A forest as the plain data of a model file. The schema and the classes stand once, for all its trees."""

from typing import Any

import numpy as np

from ..._data import Schema
from ..estimators import persistence as of_tree
from ..estimators.base import BaseTree
from ..estimators.parameters import CONSTRAINTS
from ..node_checks import require
from .bootstrap import MAX_DRAWS, Bootstrap

_BOOTSTRAP_FIELDS = ("n_rows", "n_draws", "weight", "checksum")


def to_state(template: BaseTree, members: list[BaseTree], bootstraps: dict[int, Bootstrap]) -> dict[str, Any]:
    """A member's "parameters" are those in which it differs from `template`: usually only its seed."""
    numbers: dict[Bootstrap, int] = {}
    entries = []
    for member in members:
        own = {name: getattr(member, name) for name in template._constraints}
        entry = of_tree.tree_state(member._fitted())
        entry["parameters"] = {
            name: own[name] for name in own if _differs(own[name], getattr(template, name))
        }
        if bootstrap := bootstraps.get(member.random_state):
            entry["bootstrap"] = numbers.setdefault(bootstrap, len(numbers))
        entries.append(entry)
    return {
        "schema": members[0].schema_.to_json(),
        "classes": members[0]._classes,
        "members": entries,
        "bootstraps": [{name: getattr(each, name) for name in _BOOTSTRAP_FIELDS} for each in numbers],
    }


def _differs(value: Any, other: Any) -> bool:
    if isinstance(value, str | int | float):
        return type(value) is not type(other) or value != other
    return value is not other


def from_state(template: BaseTree, state: Any) -> tuple[list[BaseTree], dict[int, Bootstrap]]:
    """The state comes from a file, so anything in it may be wrong. That raises ValueError."""
    parts = {"schema", "classes", "members", "bootstraps"}
    require(isinstance(state, dict) and parts <= set(state), "parts of its forest are absent")
    require(isinstance(state["members"], list) and len(state["members"]) > 0, "its forest has no trees")
    schema = Schema.from_json(state["schema"])
    classes = of_tree.checked_classes(state["classes"], hasattr(template, "predict_proba"))
    stored = [_checked_bootstrap(**fields) for fields in state["bootstraps"]]
    shared = template.get_params(deep=False)
    members = []
    bootstraps = {}
    for entry in state["members"]:
        member = type(template)(**shared | entry["parameters"])
        member._check_parameters()
        members.append(member._set_fitted(of_tree.from_tree_state(entry, schema, classes, False)))
        require(member.tree_.n_outputs == members[0].tree_.n_outputs, "its trees differ in their outputs")
        if "bootstrap" in entry:
            seed = member.random_state
            require(seed is not None and CONSTRAINTS["random_state"].allows(seed), "a tree has no seed")
            require(entry["bootstrap"] in range(len(stored)), "a tree's rows are absent")
            bootstraps[seed] = stored[entry["bootstrap"]]
    return members, bootstraps


def _checked_bootstrap(n_rows: Any, n_draws: Any, weight: Any, checksum: Any) -> Bootstrap:
    counts = [n_rows] if n_draws is None else [n_rows, n_draws]
    require(all(type(count) is int and count > 0 for count in counts), "a count of rows is not positive")
    require((n_draws or 0) <= MAX_DRAWS and type(checksum) is int, "its draws are out of range")
    if weight is not None:
        is_list = isinstance(weight, np.ndarray) and weight.shape == (n_rows,) and weight.dtype == np.float64
        require(is_list, "its rows' weights are no list")
        require(weight.min() >= 0 and 0 < weight.sum() < np.inf, "a row's weight is out of range")
    return Bootstrap(n_rows, n_draws, weight, checksum)
