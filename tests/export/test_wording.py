"""What readers see of missing cells and of long sets."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import nearwood as nw

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [0, np.nan], [1, np.nan]] * 3)
y = np.array([0, 1, 2, 3, 1, 3] * 3)


def marked_columns(model, **options):
    lines = nw.export_text(model, feature_names=["a", "b"], **options).splitlines()
    return {re.search("[ab] ", line)[0][0] for line in lines if line.endswith("or missing")}


@pytest.mark.parametrize(
    "form", [np.array, sparse.csr_array, sparse.lil_array, lambda X: {"a": X[:, 0], "b": X[:, 1].tolist()}]
)
def test_only_columns_that_had_missing_cells_are_marked(form, tmp_path):
    model = nw.DecisionTreeClassifier().fit(form(X), y)
    nw.save(model, tmp_path / "model")
    for each in model, nw.load(tmp_path / "model"), model.prune(ccp_alpha=0.0):
        assert marked_columns(each) == {"b"}
    assert marked_columns(model, show_missing=True) == {"a", "b"}
    assert marked_columns(model, show_missing=False) == set()
    without = nw.DecisionTreeClassifier().fit(form(X), y, ~np.isnan(X[:, 1]))
    assert marked_columns(without) == set()


@pytest.mark.parametrize("export", [nw.export_text, nw.export_rules, nw.export_svg, nw.export_graphviz])
def test_a_complete_table_needs_no_word_of_missing_cells(export):
    for estimator in nw.DecisionTreeClassifier, nw.C45Classifier:
        model = estimator().fit(np.nan_to_num(X, nan=1), y)
        assert "missing" not in str(export(model))
    assert "every branch" in nw.export_text(model, show_missing=True)
    with pytest.raises(ValueError, match="show_missing"):
        export(model, show_missing="no")


def test_rules_can_list_long_sets_in_full():
    towns = [f"town {number:02}" for number in range(30)]
    model = nw.DecisionTreeClassifier().fit(pd.DataFrame({"town": towns * 20}), np.arange(600) % 2)
    assert "more}" in nw.export_rules(model)[0].conditions[0]
    for rule in nw.export_rules(model, shorten_sets=False):
        assert rule.conditions == ("town in {" + ", ".join(towns[rule.prediction :: 2]) + "}",)
