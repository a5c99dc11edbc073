"""C4.5 against the trees and probabilities that Weka's J48 gave."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from naive import trees as naive
from numpy.testing import assert_allclose

from nearwood import C45Classifier

TABLES = [
    "contact-lenses",
    "credit-g",
    "hypothyroid",
    "iris",
    "segment",
    "soybean",
    "vote",
    "weather-nominal",
    "weather-numeric",
]
LINE = re.compile(r"((?:\|   )*)(.+?) (=|<=|>) (.+?)(?:: (.+) \(([\d.]+)(?:/[\d.]+)?\))?")


def lines_of(model, classes, node=0, depth=0):
    """What J48 prints for each branch: depth, column, comparison, value, and a leaf's class and weight."""
    nodes = model.tree_.nodes
    column = model.schema_.columns[nodes.feature[node]]
    for branch, child in enumerate(naive.children(nodes, node)):
        if column.categories:
            test = "=", column.categories[branch]
        else:
            test = ("<=", ">")[branch], pytest.approx(nodes.threshold[node], abs=1e-6)
        label = classes[model.classes_[model.tree_.majority[child, 0]]]
        leaf = (
            (None, None)
            if nodes.n_children[child]
            else (label, pytest.approx(nodes.weight[child], abs=0.0051))
        )
        yield depth, column.name, *test, *leaf
        yield from lines_of(model, classes, child, depth + 1)


def parse(line):
    indent, name, sign, value, label, weight = LINE.fullmatch(line).groups()
    return (
        len(indent) // 4,
        name,
        sign,
        value if sign == "=" else float(value),
        label,
        weight and float(weight),
    )


@pytest.mark.parametrize("kind, pruning", [("unpruned", None), ("pruned", "pessimistic")])
@pytest.mark.parametrize("name", TABLES)
def test_the_tree_and_its_predictions_are_j48s(name, kind, pruning, shared):
    about = json.loads((shared / "c45" / f"{name}.json").read_text())
    declared = {name: pd.CategoricalDtype(levels) for name, levels in about["nominal"].items()}
    text = dict.fromkeys([*declared, "target"], str)
    X = pd.read_csv(shared / "c45" / f"{name}.csv", dtype=text, keep_default_na=False, na_values=[""])
    y = X.pop("target").map(about["classes"].index).astype(int)
    X, expected = X.astype(declared), about[kind]

    model = C45Classifier(pruning=pruning).fit(X, y)

    assert (model.get_n_leaves(), model.tree_.node_count) == (expected["n_leaves"], expected["n_nodes"])
    assert list(map(parse, expected["tree"].splitlines())) == list(lines_of(model, about["classes"]))
    assert_allclose(model.predict_proba(X), np.array(expected["probabilities"])[:, model.classes_], atol=1e-9)
    assert [about["classes"][code] for code in model.predict(X)] == expected["predicted"]
