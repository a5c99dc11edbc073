import re

import numpy as np
import pandas as pd
import pytest
from export.models import cart

import nearwood as nw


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
