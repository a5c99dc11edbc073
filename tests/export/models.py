"""Awkward tables, trees of every kind on them, and rows that probe every test."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import nearwood as nw

ODD_NAME = "a \"b\" 'c' \\n `d` */ /* -- ??/ $x$ &amp; R&D<5 {0} %s\n名"
ODD_VALUES = [
    "it's",
    'say "hi"',
    "back\\slash\\",
    "two\nlines",
    "*/ -- ;",
    "??/",
    "",
    " ",
    "'''",
    "色泽",
    "$name",
]


def table(n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    start = np.datetime64("2021-03-04T05:06:07", "us")
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows) * 10.0 ** rng.integers(-3, 4, n_rows),
            "narrow": rng.random(n_rows).astype(np.float32),
            ODD_NAME: rng.choice(ODD_VALUES, n_rows),
            "id": [f"n{number:04}" for number in rng.permutation(n_rows)],
            "grade": pd.Categorical(rng.choice([7, 0, -3, 2, 40], n_rows), [40, 7, 2, 0, -3, 99]),
            "flag": rng.random(n_rows) < 0.5,
            "label": rng.choice([-np.inf, -1e300, -0.0, 1e-300, 0.1, 1e300, np.inf], n_rows),
            "when": start + rng.integers(-(10**15) * 3, 10**14, n_rows).astype("m8[us]"),
        }
    )
    signal = (
        X["narrow"] + X["flag"] / 2 + X[ODD_NAME].str.len() / 9 + (X["size"] > 0) + (X["when"].dt.year < 1970)
    )
    signal += X["grade"].astype(int) % 3 / 2 + (X["label"] > 0) / 2 + (X["id"] > "n0100") / 2
    for name in ["size", ODD_NAME, "grade", "when", "id"]:
        X[name] = X[name].mask(rng.random(n_rows) < 0.1)
    return X, signal.to_numpy() + rng.normal(size=n_rows) / 3


def _fit(kind):
    X, score = table()
    labels = np.array(ODD_VALUES[:4])[(score * 1.5).astype(int) % 4]
    if kind == "deep_forest":
        X = pd.DataFrame({"x": np.arange(300.0)})
        return nw.RandomForestClassifier(2, bootstrap=False, random_state=0).fit(X, np.arange(300) % 2), X
    if kind == "deep":
        X = pd.DataFrame({"x": np.arange(1200.0)})
        return nw.DecisionTreeClassifier().fit(X, np.arange(1200) % 2), X
    if kind == "numeric":
        X = X[["size", "narrow", "flag"]]
    model, y = {
        "cart": (nw.DecisionTreeClassifier(min_samples_leaf=2), labels),
        "numeric": (nw.DecisionTreeClassifier(min_samples_leaf=2), score > 3),
        "regressor": (nw.DecisionTreeRegressor(min_samples_leaf=2), score),
        "two_labels": (nw.DecisionTreeClassifier(max_depth=6), np.c_[score > 3, score.astype(int)]),
        "two_numbers": (nw.DecisionTreeRegressor(max_depth=6), np.c_[score, -(score**2)]),
        "id3": (nw.ID3Classifier(), labels),
        "c45": (nw.C45Classifier(pruning=None), score.astype(int)),
        "optimal": (
            nw.OptimalTreeClassifier(),
            (X.get("grade") == 2) ^ (X.get(ODD_NAME) == ODD_VALUES[1]) ^ (score > 3),
        ),
        "smoothed": (nw.DecisionTreeClassifier(max_depth=6, smoothing=20), labels),
        "one_leaf": (nw.DecisionTreeClassifier(min_samples_split=1000), labels),
        "forest": (nw.RandomForestClassifier(6, max_depth=6, random_state=0), labels),
        "extra_trees": (nw.ExtraTreesRegressor(3, max_depth=5, random_state=0), np.c_[score, -score]),
        # Some of these trees are a single leaf.
        "stumps": (nw.RandomForestClassifier(7, max_samples=3, random_state=0), np.c_[score > 3, score > 0]),
    }[kind]
    return model.fit(X, y), X


KINDS = [
    "cart",
    "numeric",
    "regressor",
    "two_labels",
    "two_numbers",
    "id3",
    "c45",
    "optimal",
    "smoothed",
    "one_leaf",
    "deep",
]

FORESTS = ["forest", "extra_trees", "stumps", "deep_forest"]

every_model = pytest.mark.parametrize("kind", KINDS + FORESTS)
every_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def case(kind):
    """A model, and its training rows with more at and beside each threshold, missing, and unseen."""
    model, X = _fit(kind)
    last = model[-1] if kind in FORESTS else model
    rng, tree = np.random.default_rng(1), last.tree_
    reached = last.decision_path(X).tocsc()
    X = X.astype({"grade": float} if "grade" in X else {})
    probes = [X]
    for column, name in enumerate(X):
        nodes = np.flatnonzero((tree.feature == column) & np.isfinite(tree.threshold))
        rows, cuts = X.iloc[reached.indices[reached.indptr[nodes]]], tree.threshold[nodes]
        if name == "when":
            ticks = np.rint(cuts * 1e6).astype("M8[us]")
            probes += [rows.assign(when=ticks + np.timedelta64(step, "us")) for step in (-1, 0, 1)]
        elif X[name].dtype.kind == "f" and name != "grade":
            cuts = cuts.astype(X[name].dtype)
            near = (np.nextafter(cuts, -np.inf), cuts, np.nextafter(cuts, np.inf))
            probes += [rows.assign(**{name: values}) for values in near]
    holed = X.sample(min(len(X), 200), random_state=0).reset_index(drop=True)
    for name in holed.columns.drop("flag", errors="ignore"):
        holed[name] = holed[name].mask(rng.random(len(holed)) < 0.25)
    probes.append(holed)
    if "id" in X:
        probes += [X[:40].assign(**{name: unseen}) for name, unseen in [("id", "n0100x"), (ODD_NAME, "new")]]
        probes += [X[:40].assign(grade=unseen) for unseen in (2.5, 99.0, 1.0, -0.0)]
    return model, pd.concat(probes, ignore_index=True).astype(X.dtypes.to_dict())


def answers(model, X):
    """The leaves, and for each output the predictions and the probabilities (None for regression)."""
    predicted = model.predict(X).reshape(len(X), -1).T
    shares = model.predict_proba(X) if hasattr(model, "classes_") else [None] * len(predicted)
    return model.apply(X), list(zip(predicted, shares if isinstance(shares, list) else [shares], strict=True))


def whole_rows(model, X):
    """The rows that reach one leaf only."""
    leaves = model.decision_path(X)[:, model.tree_.n_children == 0]
    return X[np.asarray(leaves.sum(axis=1)).ravel() == 1]


def cart(x, y, **options):
    """A tree on one column, named x."""
    return nw.DecisionTreeClassifier(**options).fit(pd.DataFrame({"x": x}), y)


def is_text(cells):
    return pd.api.types.is_string_dtype(cells.dtype)


def as_doubles(series):
    """Numbers as they are, and times in seconds, rounded as the sum of whole seconds and a fraction."""
    if series.dtype.kind not in "Mm":
        return series.to_numpy(float, na_value=np.nan)
    ticks = series.dt.as_unit("us").values.astype(np.int64)
    return np.where(series.isna(), np.nan, np.sign(ticks) * (abs(ticks) // 10**6 + abs(ticks) % 10**6 / 1e6))


def full_tree(depth):
    """A perfectly balanced tree on one column, in which leaf i holds the number i."""
    X = np.arange(2.0**depth)[:, None]
    return nw.DecisionTreeRegressor().fit(X, X[:, 0]), X
