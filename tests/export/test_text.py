import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from export.models import KINDS, cart, case
from sklearn.datasets import load_iris

import nearwood as nw


@pytest.mark.parametrize(
    "options", [{}, {"max_depth": 1, "spacing": 2}, {"show_weights": True, "decimals": 3}]
)
def test_text_starts_each_line_as_scikit_learn_does(options):
    model = nw.DecisionTreeClassifier(max_depth=3).fit(*load_iris(return_X_y=True))
    theirs = sklearn.tree.export_text(nw.to_sklearn(model), **options).splitlines()
    for ours, line in zip(nw.export_text(model, **options).splitlines(), theirs, strict=True):
        assert ours.startswith(line)


def test_text_shows_rows_shares_and_missing_cells():
    model = cart([1, 1, 1, 1, 2, np.nan], list("aaabbb"))
    assert nw.export_text(model) == (
        "|--- x <= 1.50\n"
        "|   |--- class: a (4 rows; a: 75%, b: 25%)\n"
        "|--- x >  1.50 or missing\n"
        "|   |--- class: b (2 rows; b: 100%)\n"
    )
    assert "missing" not in nw.export_text(model, show_missing=False)


def test_a_rare_class_is_not_rounded_away():
    text = nw.export_text(cart(np.zeros(10_000), np.arange(10_000) == 0))
    assert text == "|--- class: False (10,000 rows; False: >99.9%, True: 0.01%)\n"


def test_fish():
    X, y = [[1, 1], [1, 1], [1, 0], [0, 1], [0, 1]], ["yes", "yes", "no", "no", "no"]
    names = ["no surfacing", "flippers"]
    expected = {"no surfacing": {0: "no", 1: {"flippers": {0: "no", 1: "yes"}}}}
    assert repr(nw.export_dict(nw.ID3Classifier().fit(pd.DataFrame(X, columns=names), y))) == repr(expected)
    model = nw.ID3Classifier().fit(X, y)
    assert nw.export_dict(model, feature_names=names) == expected
    assert nw.export_dict(model) == {0: {0: "no", 1: {1: {0: "no", 1: "yes"}}}}


@pytest.mark.parametrize("kind", KINDS)
def test_every_leaf_is_shown_and_no_name_breaks_a_line(kind):
    model, _ = case(kind)
    lines = nw.export_text(model, max_depth=None, show_missing=False).splitlines()
    lines = [line for line in lines if not line.startswith("Shares and values are smoothed")]
    assert len(lines) == model.tree_.node_count - 1 + model.get_n_leaves()
    assert all(line.startswith("|") and line.isprintable() for line in lines)
    rules = nw.export_rules(model)
    assert len(str(rules).splitlines()) == model.get_n_leaves()
    assert sum(rule.support for rule in rules) == pytest.approx(1)
    pending, leaves = [nw.export_dict(model)], 0
    while pending:
        subtree = pending.pop()
        leaves += not isinstance(subtree, dict)
        pending += next(iter(subtree.values())).values() if isinstance(subtree, dict) else []
    assert leaves == model.get_n_leaves()


def test_a_cut_tree_says_so():
    model = case("deep")[0]
    assert "truncated branch of depth 1189 with 1,189 leaves" in nw.export_text(model)
    assert "Cut at depth 2 of 1199" in nw.export_graphviz(model, max_depth=2)
    assert [rule.is_leaf for rule in nw.export_rules(model, max_depth=1)].count(False) == 1
