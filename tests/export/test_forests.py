"""What is particular to forests. Their C, Python, ONNX and SQL are run with the trees'."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from export.models import FORESTS, answers, case
from numpy.testing import assert_array_equal, assert_equal
from sklearn import ensemble
from sklearn.datasets import load_iris

import nearwood as nw


@pytest.mark.parametrize("kind", FORESTS)
def test_the_encoded_pipeline_has_the_same_answers(kind):
    model, X = case(kind)
    pipeline = nw.to_sklearn(model, encode=True)
    assert type(pipeline[-1]) is getattr(ensemble, type(model).__name__)
    assert_equal(answers(pipeline[-1], pipeline[0].transform(X)), answers(model, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_that_a_tree_did_not_draw_keep_their_leaves(dtype, tmp_path):
    """Many of them lie exactly on a threshold."""
    X, y = load_iris(return_X_y=True, as_frame=True)
    X = X.astype(dtype)
    nw.save(nw.RandomForestClassifier(30, random_state=0).fit(X, y), tmp_path / "forest")
    forest = nw.load(tmp_path / "forest")
    assert_equal(answers(nw.to_sklearn(forest), X), answers(forest, X))
    assert_array_equal(nw.to_sklearn(forest[0]).apply(X), forest[0].apply(X))


def test_numbers_too_fine_for_float32_are_refused():
    X = 1.7e9 + np.arange(200.0)[:, None]
    forest = nw.RandomForestRegressor(3, random_state=0).fit(X, np.arange(200))
    with pytest.raises(ValueError, match="encode=True"):
        nw.to_sklearn(forest)
    with pytest.raises(ValueError, match="rows of X to another leaf"):
        nw.to_sklearn(forest, X=X)
    assert_array_equal(nw.to_sklearn(forest, X=X * 2).predict(X * 2), forest.predict(X * 2))


@pytest.mark.parametrize(
    "export",
    [nw.export_text, nw.export_dict, nw.export_rules, nw.export_graphviz, nw.export_svg, nw.plot_tree],
)
def test_what_takes_a_single_tree_says_where_to_find_one(export):
    with pytest.raises(TypeError, match=r"estimators_\[0\]"):
        export(case("forest")[0])


@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced", "max_depth": 2}], ids=str)
def test_a_members_rules_give_the_true_counts_of_its_rows(options, rng):
    X, y = rng.normal(size=(200, 2)), rng.random(200) < 0.2
    forest = nw.RandomForestClassifier(1, random_state=0, **options).fit(X, y)
    found = Counter()
    for rule in nw.export_rules(forest[0]):
        found.update(rule.counts)
    assert found == Counter(y[np.unique(forest.estimators_samples_[0])].tolist())


@pytest.mark.parametrize("export", [nw.export_c, nw.export_python, nw.export_sql, nw.export_onnx])
def test_unused_names_stay_out_of_code(export):
    X = pd.DataFrame({"x": np.arange(100.0), "address": [f"{n * 37 % 100}@example.org" for n in range(100)]})
    forest = nw.RandomForestRegressor(3, max_depth=1, random_state=0).fit(X, X["x"])
    assert "example.org" not in str(export(forest))
