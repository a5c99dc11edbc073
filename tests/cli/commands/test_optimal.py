"""`--model optimal`."""

import json

import pandas as pd

import nearwood as nw


def test_fit_reports_its_time_limit_and_its_proof(nearwood):
    out, err = nearwood("fit penguins.csv --target target --model optimal --max-depth 2 -o m")
    assert "depth 2 for at most 60 s" in err
    assert "proven best" in out
    X = pd.read_csv("penguins.csv")
    y = X.pop("target")
    assert nw.load("m").score(X, y) == nw.OptimalTreeClassifier(2).fit(X, y).score(X, y)
    assert "Gentoo" in nearwood("show m").out


def test_fit_says_when_the_time_ran_out(nearwood):
    out, err = nearwood("fit penguins.csv --target target --model optimal --time-limit 0 -o m --json")
    assert "The time ran out" in err
    assert json.loads(out)["optimality_gap"] == nw.load("m").optimality_gap_ > 0


def test_it_is_compared_on_request(nearwood):
    out, _ = nearwood("compare penguins.csv --target target --models optimal --max-depth 2 --json")
    assert json.loads(out)["models"][0]["scores"]["accuracy"] > 0.9
