"""Weighted figures say so, beside the true counts, wherever a model is shown."""

import numpy as np
import pandas as pd
import pytest

import nearwood as nw

X = pd.DataFrame({"x": np.repeat([0.0, 1.0], [60, 40])})
Y = np.repeat(["ok", "late", "ok", "late"], [55, 5, 25, 15])


def every_text(model):
    yield nw.export_text(model)
    yield str(nw.export_rules(model))
    yield nw.export_graphviz(model)
    yield nw.export_svg(model)
    yield str(nw.explain(model, [1.0]))


@pytest.mark.parametrize("estimator", [nw.DecisionTreeClassifier, nw.ID3Classifier, nw.C45Classifier])
@pytest.mark.parametrize("class_weight", ["balanced", {"late": 4e9, "ok": 1e9}])
def test_class_weights_show_beside_the_true_counts(estimator, class_weight, tmp_path):
    model = estimator(class_weight=class_weight).fit(X, Y)
    nw.save(model, tmp_path / "model")
    for twin in (model, nw.load(tmp_path / "model"), model.prune(max_leaves=2)):
        for text in every_text(twin):
            assert "40 rows" in text and "late: 15 (37.5%)" in text and "weighted late: " in text
        rule = nw.export_rules(twin, rank_by="late")[0]
        assert rule.is_weighted and rule.counts == {"late": 15, "ok": 25}
        assert "weighted confidence 70.6%" in str(rule)


@pytest.mark.parametrize("estimator", [nw.DecisionTreeClassifier, nw.DecisionTreeRegressor])
def test_sample_weights_that_sum_to_the_rows_still_say_so(estimator):
    model = estimator().fit(X, Y == "late", sample_weight=[0.5, 1.5] * 50)
    for text in every_text(model):
        assert "40 rows" in text and "weighted" in text


@pytest.mark.parametrize("pruning", [None, "reduced_error", "cross_validated"])
def test_true_counts_under_weights_that_vary_within_a_class(pruning, rng, tmp_path):
    X = rng.normal(size=(400, 3))
    y = (X.sum(axis=1) + rng.normal(size=400)).round().clip(-1, 1).astype(int)
    weight = rng.integers(4, size=400) * rng.random(400)
    model = nw.DecisionTreeClassifier(pruning=pruning, random_state=0).fit(X, y, weight)
    nw.save(model, tmp_path / "model")
    for twin in (model, nw.load(tmp_path / "model").prune(max_leaves=5)):
        reached = twin.decision_path(X).toarray().astype(bool)
        for rule in [*nw.export_rules(twin), *nw.export_rules(twin, max_depth=1)]:
            assert sum(rule.counts.values()) == rule.rows
            if pruning != "reduced_error":  # That sets rows aside.
                assert (
                    rule.counts == pd.Series(y[reached[:, rule.node] & (weight > 0)]).value_counts().to_dict()
                )


@pytest.mark.parametrize("weight", [None, np.ones(100), np.arange(100) > 0])
def test_plain_counts_are_not_called_weighted(weight):
    model = nw.DecisionTreeClassifier().fit(X, Y, sample_weight=weight)
    assert not any("weighted" in text for text in every_text(model))


def test_weighted_votes_say_so():
    assert "weighted" not in str(nw.explain(nw.KNeighborsClassifier().fit(X, Y), [1.0]))
    model = nw.KNeighborsClassifier().fit(X, Y, sample_weight=np.arange(1, 101))
    assert "weighted" in str(nw.explain(model, [1.0]))


def test_flights(shared):
    flights = pd.read_parquet(shared / "data/flights.parquet")[::10]
    y = flights.pop(flights.columns[-1]).to_numpy()
    model = nw.DecisionTreeClassifier(class_weight="balanced", max_depth=4).fit(flights, y)
    leaves = model.apply(flights)
    for rule in nw.export_rules(model):
        assert rule.counts == pd.Series(y[leaves == rule.node]).value_counts().to_dict()
