"""Checking parameters. A constraint says what is wanted in words, so that errors can quote it."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Constraint(NamedTuple):
    """The values that a parameter may take. `a | b` allows what either allows."""

    wanted: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Constraint") -> "Constraint":
        return Constraint(
            f"{self.wanted} or {other.wanted}", lambda value: self.allows(value) or other.allows(value)
        )


def check(name: str, value: Any, constraint: Constraint, owner: str) -> None:
    """Raise scikit-learn's ValueError unless the value is allowed. `owner` names the class or function."""
    if not constraint.allows(value):
        raise ValueError(
            f"The {name!r} parameter of {owner} must be {constraint.wanted}. Got {value!r} instead."
        )


def is_integer(value: Any) -> bool:
    return type(value) is int or isinstance(value, Integral)  # The first test is ten times quicker.


def integer(low: int, high: float = math.inf, bools: bool = True) -> Constraint:
    """An int from `low` to `high`, both included. `bools` lets True and False stand for 1 and 0."""
    wanted = f"an int of at least {low}" if high == math.inf else f"an int from {low} to {high}"

    def allows(value: Any) -> bool:
        return is_integer(value) and (bools or type(value) is not bool) and low <= value <= high

    return Constraint(wanted, allows)


def interval(bounds: str, ints: bool = True) -> Constraint:
    """A number in an interval written as "(0, 1]". Without `ints`, 1.0 is in it and 1 is not."""
    low, high = map(float, bounds[1:-1].split(","))
    closed_ends = [end for end, bracket in ((low, bounds[0]), (high, bounds[-1])) if bracket in "[]"]

    def allows(value: Any) -> bool:
        is_number = type(value) is float or (isinstance(value, Real) and (ints or not is_integer(value)))
        return is_number and (low < value < high or value in closed_ends)

    return Constraint(f"a float in {bounds}", allows)


def one_of(*names: str) -> Constraint:
    return Constraint(
        f"one of {', '.join(map(repr, names))}", lambda value: isinstance(value, str) and value in names
    )


def instance(wanted: str, *types: Any) -> Constraint:
    return Constraint(wanted, lambda value: isinstance(value, types))


NONE = Constraint("None", lambda value: value is None)
BOOL = instance("a bool", bool, np.bool_)
CALLABLE = Constraint("a function", callable)
ARRAY_LIKE = Constraint(
    "an array-like", lambda value: isinstance(value, Iterable) and not isinstance(value, str | dict)
)
