"""Checking the estimators' parameters, and turning them into the grower's `Settings`."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._data import Schema
from ..._data.validation import (
    ARRAY_LIKE,
    BOOL,
    NONE,
    Constraint,
    instance,
    integer,
    interval,
    is_integer,
    one_of,
)
from ..._runtime import thread_count
from ..settings import Settings

_HUGE = 2**31 - 1  # No count or depth reaches it, so larger limits mean the same.

CONSTRAINTS = {
    "splitter": one_of("best", "random"),
    "max_depth": NONE | integer(1),
    "min_samples_split": integer(2) | interval("(0, 1]", ints=False),
    "min_samples_leaf": integer(1) | interval("(0, 1)", ints=False),
    "min_weight_fraction_leaf": interval("[0, 0.5]"),
    "max_features": NONE | integer(1) | interval("(0, 1]", ints=False) | one_of("sqrt", "log2"),
    "random_state": NONE
    | integer(0, 2**32 - 1)
    | instance("a RandomState or Generator", np.random.RandomState, np.random.Generator),
    "max_leaf_nodes": NONE | integer(2),
    "min_impurity_decrease": interval("[0, inf)"),
    "class_weight": NONE | one_of("balanced") | instance("a dict or a list of dicts", dict, list),
    "ccp_alpha": interval("[0, inf)"),
    "smoothing": interval("[0, inf)"),
    "monotonic_cst": NONE | ARRAY_LIKE,
    "categorical_features": NONE | one_of("auto", "from_dtype") | ARRAY_LIKE,
    "guard_many_levels": BOOL,
    "min_cases": interval("(0, inf)"),
    "confidence": interval("(0, 0.5]"),
    "subtree_raising": BOOL,
    "validation_fraction": interval("(0, 1)"),
    "cv": integer(2)
    | Constraint("a splitter", lambda value: hasattr(value, "get_n_splits"))
    | Constraint("a list of (train, test) rows", ARRAY_LIKE.allows),
    "n_jobs": NONE | Constraint("an int other than 0", lambda value: is_integer(value) and value != 0),
    "verbose": BOOL | integer(0),
}
_OF_EVERY_TREE = (
    "max_depth max_leaf_nodes ccp_alpha categorical_features validation_fraction cv random_state "
    "n_jobs verbose"
)


def constraints_for(names: str) -> dict[str, Constraint]:
    """The constraints on the parameters that every tree has, and on those named."""
    return {name: CONSTRAINTS[name] for name in [*_OF_EVERY_TREE.split(), *names.split()]}


class Seeds(NamedTuple):
    ties: int  # Picks among equally good columns.
    draws: int  # For what is random on purpose.


def make_seeds(random_state: Any, has_draws: bool) -> Seeds:
    """With None, ties break the same way every time. NumPy's global generator is used only if it must be."""
    if random_state is None:
        return Seeds(0, int(np.random.randint(_HUGE)) if has_draws else 0)
    if isinstance(random_state, np.random.Generator):
        random_state = random_state.integers(_HUGE)
    elif isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(_HUGE)
    return Seeds(int(random_state), int(random_state) + 2**32)  # No other `random_state` gives either seed.


def feature_count(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if is_integer(max_features):
        return int(max_features)
    if isinstance(max_features, str):
        return max(1, math.isqrt(n_features) if max_features == "sqrt" else int(math.log2(n_features)))
    return max(1, int(max_features * n_features))


def size_limits(model: Any, n_rows: int) -> dict[str, Any]:
    """The settings that CART and ID3 share, with shares of the rows turned into counts."""

    def as_count(limit: Any) -> int:
        return min(int(limit), _HUGE) if is_integer(limit) else math.ceil(limit * n_rows)

    min_leaf = as_count(model.min_samples_leaf)
    return {
        "min_samples_split": max(as_count(model.min_samples_split), min(2 * min_leaf, _HUGE)),
        "min_samples_leaf": min_leaf,
        "min_weight_fraction_leaf": float(model.min_weight_fraction_leaf),
        "min_impurity_decrease": float(model.min_impurity_decrease),
    }


def common_settings(model: Any, seeds: Seeds, **particular: Any) -> Settings:
    return Settings(
        max_depth=limit_or_none(model.max_depth),
        tie_seed=seeds.ties,
        draw_seed=seeds.draws,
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
