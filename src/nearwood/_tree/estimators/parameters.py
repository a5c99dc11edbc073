"""Checking the estimators' parameters, and turning them into the grower's `Settings`."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ..._data import Schema
from ..._runtime import thread_count
from ..settings import Settings

_HUGE = 2**31 - 1  # No count or depth reaches it, so larger limits mean the same.


class Rule(NamedTuple):
    wanted: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.wanted} or {other.wanted}", lambda value: self.allows(value) or other.allows(value)
        )


def one_of(*names: str) -> Rule:
    return Rule(
        f"one of {', '.join(map(repr, names))}", lambda value: isinstance(value, str) and value in names
    )


def _is_whole(value: Any) -> bool:
    return type(value) is int or isinstance(value, Integral)


def whole(least: int, most: float = math.inf) -> Rule:
    wanted = f"an int of at least {least}" if most == math.inf else f"an int from {least} to {most}"
    return Rule(wanted, lambda value: _is_whole(value) and least <= value <= most)


def real(interval: str, ints: bool = True) -> Rule:
    """A number in an interval written as "(0, 1]"."""
    low, high = map(float, interval[1:-1].split(","))
    ends = [end for end, bracket in ((low, interval[0]), (high, interval[-1])) if bracket in "[]"]

    def allows(value: Any) -> bool:
        is_number = type(value) is float or (isinstance(value, Real) and (ints or not _is_whole(value)))
        return is_number and (low < value < high or value in ends)

    return Rule(f"a float in {interval}", allows)


def instance(wanted: str, *types: Any) -> Rule:
    return Rule(wanted, lambda value: isinstance(value, types))


NONE = Rule("None", lambda value: value is None)
_BOOL = instance("a bool", bool, np.bool_)
_LIST = Rule("an array-like", lambda value: isinstance(value, Iterable) and not isinstance(value, str | dict))

RULES = {
    "splitter": one_of("best", "random"),
    "max_depth": NONE | whole(1),
    "min_samples_split": whole(2) | real("(0, 1]", ints=False),
    "min_samples_leaf": whole(1) | real("(0, 1)", ints=False),
    "min_weight_fraction_leaf": real("[0, 0.5]"),
    "max_features": NONE | whole(1) | real("(0, 1]", ints=False) | one_of("sqrt", "log2"),
    "random_state": NONE
    | whole(0, 2**32 - 1)
    | instance("a RandomState or Generator", np.random.RandomState, np.random.Generator),
    "max_leaf_nodes": NONE | whole(2),
    "min_impurity_decrease": real("[0, inf)"),
    "class_weight": NONE | one_of("balanced") | instance("a dict or a list of dicts", dict, list),
    "ccp_alpha": real("[0, inf)"),
    "monotonic_cst": NONE | _LIST,
    "categorical_features": NONE | one_of("auto", "from_dtype") | _LIST,
    "guard_many_levels": _BOOL,
    "min_cases": real("(0, inf)"),
    "confidence": real("(0, 0.5]"),
    "subtree_raising": _BOOL,
    "validation_fraction": real("(0, 1)"),
    "cv": whole(2)
    | Rule("a splitter", lambda value: hasattr(value, "get_n_splits"))
    | Rule("a list of (train, test) rows", _LIST.allows),
    "n_jobs": NONE | Rule("an int other than 0", lambda value: _is_whole(value) and value != 0),
    "verbose": _BOOL | whole(0),
}


def check(name: str, value: Any, rule: Rule, owner: str) -> None:
    if not rule.allows(value):
        raise ValueError(f"The {name!r} parameter of {owner} must be {rule.wanted}. Got {value!r} instead.")


def seeds(random_state: Any, draws: bool) -> tuple[int, int]:
    """One seed for ties and one for random draws. None fixes the first, and takes the second from NumPy."""
    if random_state is None:
        return 0, int(np.random.randint(_HUGE)) if draws else 0
    if isinstance(random_state, np.random.Generator):
        random_state = random_state.integers(_HUGE)
    elif isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(_HUGE)
    return int(random_state), int(random_state) + 2**32


def feature_count(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if _is_whole(max_features):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, math.isqrt(n_features) if max_features == "sqrt" else int(math.log2(n_features)))
    return max(1, int(max_features * n_features))


def row_limits(min_samples_split: Any, min_samples_leaf: Any, n_rows: int) -> dict[str, Any]:
    split, leaf = (
        min(int(limit), _HUGE) if _is_whole(limit) else math.ceil(limit * n_rows)
        for limit in (min_samples_split, min_samples_leaf)
    )
    return {"min_samples_split": max(split, min(2 * leaf, _HUGE)), "min_samples_leaf": leaf}


def common_settings(model: Any, tie_seed: int, draw_seed: int, **particular: Any) -> Settings:
    return Settings(
        max_depth=limit_or_none(model.max_depth),
        tie_seed=tie_seed,
        draw_seed=draw_seed,
        threads=thread_count(model.n_jobs),
        verbose=bool(model.verbose),
        **particular,
    )


def limit_or_none(limit: Any) -> int | None:
    return None if limit is None or limit >= _HUGE else int(limit)


def monotonic_signs(monotonic_cst: Any, schema: Schema, n_classes: tuple[int, ...], n_outputs: int) -> Any:
    """The constraints as int8, or None if there are none."""
    if monotonic_cst is None:
        return None
    if n_outputs > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    signs = np.asarray(monotonic_cst)
    if signs.shape != schema.n_levels.shape:
        raise ValueError(
            f"monotonic_cst has shape {signs.shape[0] if signs.ndim == 1 else signs.shape} but the input "
            f"data X has {len(schema.columns)} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {signs}.")
    if n_classes and n_classes[0] > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass classification.")
    if schema.n_levels[signs != 0].any():
        raise ValueError("Categorical features cannot have monotonic constraints. Give them a 0.")
    return signs.astype(np.int8) if signs.any() else None


def rules_for(names: str) -> dict[str, Rule]:
    """The rules of the parameters that every tree has, and of those named."""
    every_tree = "max_depth max_leaf_nodes ccp_alpha categorical_features validation_fraction cv random_state"
    return {name: RULES[name] for name in f"{every_tree} n_jobs verbose {names}".split()}
