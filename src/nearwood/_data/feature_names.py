"""Checking that a table has the columns of the one at fit, with scikit-learn's errors and warnings."""

import warnings
from collections import Counter

from .containers import Name, RawInput

_CALLER = 5  # frames up to the user's code, from a tree's `predict`


def check_features(names: tuple[Name, ...] | None, n_columns: int, source: RawInput, owner: str) -> None:
    """`names` and `n_columns` are those at fit, and `owner` is the estimator's name."""
    if names is not None and source.names is not None:
        if source.names != names:
            raise ValueError(_name_mismatch(names, source.names))
    elif are_text(names):
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, stacklevel=_CALLER)
    elif are_text(source.names):
        message = f"X has feature names, but {owner} was fitted without feature names"
        warnings.warn(message, stacklevel=_CALLER)
    if source.shape[1] != n_columns:
        raise ValueError(
            f"X has {source.shape[1]} features, but {owner} is expecting {n_columns} features as input."
        )


def repeated_names(names: tuple[Name, ...]) -> list[Name]:
    return [name for name, count in Counter(names).items() if count > 1]


def are_text(names: tuple[Name, ...] | None) -> bool:
    return names is not None and set(map(type, names)) == {str}


def _name_mismatch(fitted: tuple[Name, ...], given: tuple[Name, ...]) -> str:
    """scikit-learn's wording, which callers match."""
    message = "The feature names should match those that were passed during fit.\n"
    groups = {
        "Feature names unseen at fit time": set(given) - set(fitted),
        "Feature names seen at fit time, yet now missing": set(fitted) - set(given),
    }
    for title, names in groups.items():
        if names:
            listed = sorted(map(str, names))
            shown = listed if len(listed) <= 5 else [*listed[:5], "..."]
            message += f"{title}:\n" + "".join(f"- {name}\n" for name in shown)
    if any(groups.values()):
        return message
    if len(given) != len(fitted):
        return message + f"These are repeated: {repeated_names(given)}."
    at = next(index for index, name in enumerate(given) if name != fitted[index])
    return (
        f"{message}Feature names must be in the same order as they were in fit.\n"
        f"Position {at} holds {given[at]!r}, but held {fitted[at]!r} at fit."
    )
