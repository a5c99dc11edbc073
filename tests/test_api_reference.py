"""docs/api.md names everything public, with the parameters and defaults that the code has."""

import inspect
import re
from pathlib import Path

import pytest

import nearwood
import nearwood.dask

PAGE = (Path(__file__).resolve().parent.parent / "docs/api.md").read_text("utf-8")
CALLS = [" ".join(span.split()) for span in re.findall(r"`([\w.]+\([^`]*\))`", PAGE)]
PUBLIC = {name: getattr(nearwood, name) for name in nearwood.__all__} | {
    f"nearwood.dask.{name}": getattr(nearwood.dask, name) for name in nearwood.dask.__all__
}
ESTIMATORS = [name for name, thing in PUBLIC.items() if hasattr(thing, "fit") and "." not in name]


def call_of(name, function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return name + str(inspect.Signature(bare)).replace("'", '"')


@pytest.mark.parametrize("name", PUBLIC)
def test_every_name_is_listed_with_its_signature(name):
    if name == "nearwood.dask.PartitionedNeighbors":  # Only `fit` makes one.
        assert f"`{name}`" in PAGE
    else:
        assert call_of(name, PUBLIC[name]) in CALLS


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_method_and_fitted_attribute_is_listed(name):
    model = PUBLIC[name]().fit({"x": [0.5, 1, 2, 3, 4, 5, 6]}, [0, 0, 0, 1, 1, 1, 1])
    for member in (member for member in dir(model) if not member.startswith("_")):
        found = getattr(type(model), member, None)
        if inspect.isfunction(found) and found.__module__.startswith("nearwood"):
            assert call_of(member, found) in CALLS
        elif member.endswith("_"):
            assert f"`{member}`" in PAGE


def test_nothing_is_listed_that_does_not_exist():
    methods = {member for name in [*ESTIMATORS, "KDTree"] for member in dir(PUBLIC[name])}
    assert {call.partition("(")[0] for call in CALLS} <= {*PUBLIC, *methods}
