import inspect
import re
from datetime import date

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from export.models import KINDS, case
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

import nearwood as nw

TREE_EXPORTS = ["export_text", "export_dict", "export_rules", "export_graphviz", "export_svg", "plot_tree"]
TREE_EXPORTS += ["export_sql", "export_c", "export_python", "export_onnx", "to_sklearn"]


def cart(x, y, **options):
    return nw.DecisionTreeClassifier(**options).fit(pd.DataFrame({"x": x}), y)


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "plot_tree"])
def test_scikit_learns_parameters_are_accepted(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (nw, sklearn.tree))
    for key, parameter in theirs.items():
        assert ours[key].kind == parameter.kind
        assert ours[key].default == parameter.default or (name, key) == ("plot_tree", "max_depth")


@pytest.mark.parametrize("name", TREE_EXPORTS)
def test_only_fitted_trees(name):
    with pytest.raises(NotFittedError):
        getattr(nw, name)(nw.ID3Classifier())
    with pytest.raises(TypeError, match="takes a nearwood tree"):
        getattr(nw, name)(nw.KNeighborsClassifier())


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


def test_a_split_on_missing_alone_says_so():
    model = cart([1, 2, np.nan, np.nan], [0, 0, 1, 1])
    assert nw.export_dict(model) == {"x": {"is not missing": 0, "is missing": 1}}
    assert [rule.conditions for rule in nw.export_rules(model)] == [("x is not missing",), ("x is missing",)]
    for export in (nw.export_text, nw.export_graphviz, nw.export_svg):
        assert "is missing" in export(model) and "inf" not in export(model)
    text = nw.export_text(cart(["a", "b", None, None], [0, 0, 1, 1]))
    assert "x is missing" in text and "x in {a, b}\n" in text


def test_sets_of_categories():
    model = cart(list("abc"), [0, 1, 0])
    assert nw.export_dict(model) == {"x": {("a", "c"): 0, ("b",): 1}}
    assert "x in {a, c}" in nw.export_text(model) and "x in {b}" in nw.export_text(model)
    many = cart([f"c{code:02}" for code in range(40)] * 9, [0, 1] * 180)
    assert "x in {c00, c02, c04, c06, ... 16 more}" in nw.export_text(many)


def test_names_are_split_in_their_order():
    model = cart([f"n{code:02}" for code in range(30)], [0] * 5 + [1] * 15 + [0] * 10)
    rules = nw.export_rules(model, show_missing=False)
    assert [rule.conditions for rule in rules] == [("x <= n04",), ("n04 < x <= n19",), ("x > n19",)]
    assert nw.export_dict(model) == {"x": {"<= n19": {"x": {"<= n04": 0, "> n04": 1}}, "> n19": 0}}


@pytest.mark.parametrize(
    ("x", "test"),
    [
        ([date(2020, 1, 1), date(2020, 1, 3)], "x <= 2020-01-02"),
        ([date(2020, 1, 1), date(2020, 1, 2)], "x <= 2020-01-01 12:00"),
        (pd.to_timedelta([1, 3], "h"), "x <= 2:00:00"),
        ([False, True], "x = False"),
        ([2e-9, 4e-9], "x <= 3.0e-09"),
        ([0.002, 0.005], "x <= 0.0035"),
        ([1.7e9, 1.7e9 + 10], "x <= 1700000005.00"),
    ],
)
def test_thresholds_read_as_the_columns_values(x, test):
    assert nw.export_text(cart(x, [0, 1]), show_missing=False).startswith(f"|--- {test}\n")


def test_close_thresholds_get_the_digits_that_tell_them_apart():
    text = nw.export_text(cart([37.7710, 37.7712, 37.7716], [0, 1, 0]))
    assert set(re.findall(r"<= (\S+)", text)) == {"37.7711", "37.7714"}


@pytest.mark.parametrize("kind", KINDS)
def test_every_leaf_is_shown_and_no_name_breaks_a_line(kind):
    model, _ = case(kind)
    lines = nw.export_text(model, max_depth=None, show_missing=False).splitlines()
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


def holds(clause, row):
    """Read one condition of a rule, as a person would."""
    if clause.startswith("("):
        clause = clause[1:].removesuffix(" or missing)")
        return pd.isna(row[re.search("[xyc]", clause)[0]]) or holds(clause, row)
    if " is " in clause:
        return pd.isna(row[clause[0]]) != ("not" in clause)
    if " not in " in clause:
        return row["c"] not in re.findall("[A-Z]", clause)
    return row["c"] in re.findall("[A-Z]", clause) if clause[0] == "c" else eval(clause, {}, row)


@pytest.mark.parametrize("estimator", [nw.DecisionTreeClassifier, nw.ID3Classifier])
def test_each_row_fits_the_rule_of_its_leaf_and_no_other(estimator, rng):
    def rows(count):
        X = pd.DataFrame(
            {"x": rng.random(count), "y": rng.random(count), "c": rng.choice(list("ABCDEF"), count)}
        )
        return X.mask(rng.random(X.shape) < 0.15)

    model, X = estimator().fit(rows(120), rng.integers(3, size=120)), rows(150)
    rules = nw.export_rules(model, decimals=None)
    assert max(len(rule.conditions) for rule in rules) == 3 < model.get_depth()
    for row, leaf, label in zip(X.to_dict("records"), model.apply(X), model.predict(X), strict=True):
        fitting = [rule for rule in rules if all(holds(clause, row) for clause in rule.conditions)]
        assert [(rule.node, rule.prediction) for rule in fitting] == [(leaf, label)]


def test_rules_ranked_by_a_class_that_never_wins():
    model = cart(np.repeat([1, 2, 3], 10), [0] * 9 + [1] + [0] * 6 + [1] * 4 + [0] * 10)
    rules = nw.export_rules(model, rank_by=1, show_missing=False)
    assert [rule.shares.get(1, 0) for rule in rules] == [0.4, 0.1, 0]
    assert (
        str(rules[:1]) == "if 1.5 < x <= 2.5 then 0 (10 rows, support 33.3%, confidence 60%; 0: 60%, 1: 40%)"
    )
    assert nw.export_rules(model, rank_by="bad", class_names=["good", "bad"])[0].node == rules[0].node
    with pytest.raises(ValueError, match="not one of the classes"):
        nw.export_rules(model, rank_by=7)


@pytest.mark.parametrize(
    "options", [{"feature_names": ["a", "b"]}, {"class_names": ["a"]}, {"max_depth": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        nw.export_text(cart([1, 2], [0, 1]), **options)
