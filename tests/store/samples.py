"""One small model of each kind. `python tests/store/samples.py` saves those that have no file yet.

The saved files stand for what users have on disk, so they are never written again.
"""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.model_selection import KFold

import nearwood as nw

FOLDER = Path(__file__).parent / "version2"  # The version that `save` writes.
SAVED_FILES = sorted(FOLDER.parent.glob("version*/*.nearwood"))


def mixed(n_rows, start=0):
    """Rows as dicts, with every kind of column and some missing cells."""
    return [
        {
            "size": None if i % 11 == 0 else i * 37 % 23 / 4,
            "colour": None if i % 13 == 5 else ["red", "绿", 'b"lue', "grey"][i * i % 7 % 4],
            "day": date(2020, 1, 1) + timedelta(i * 5 % 31),
            "wait": timedelta(minutes=i * 3 % 17),
            "flag": i % 3 == 0,
        }
        for i in range(start, start + n_rows)
    ]


def numeric(n_rows, start=0):
    return np.arange(start, start + n_rows)[:, None] * [3, 5, 7] % [11, 13, 17] / 2


def thin(n_rows, start=0):
    return sparse.csr_matrix(numeric(n_rows, start) // 3)


ROWS = 40
NUMBERS = np.arange(ROWS) * 37 % 23 / 8
CODES = (NUMBERS + (np.arange(ROWS) % 3 == 0)).astype(int) % 3
WORDS = np.array(["no", "yes", "也许"])[CODES]
FEW_TREES = {"n_estimators": 3, "random_state": 0}

# name -> (estimator, parameters, table, target)
SAMPLES = {
    "cart": ("DecisionTreeClassifier", {"class_weight": {"no": 2.0}}, mixed, WORDS),
    "cart_pruned": (
        "DecisionTreeClassifier",
        {"pruning": "cross_validated", "cv": KFold(2), "random_state": 0},
        mixed,
        CODES > 0,
    ),
    "cart_many_classes": ("DecisionTreeClassifier", {"max_depth": 4}, numeric, np.arange(ROWS) % 18),
    "cart_smoothed": ("DecisionTreeClassifier", {"criterion": "entropy", "smoothing": 3.0}, mixed, WORDS),
    "cart_regressor": ("DecisionTreeRegressor", {"max_depth": 4}, numeric, np.c_[NUMBERS, CODES]),
    "id3": ("ID3Classifier", {}, mixed, WORDS.astype(object)),
    "c45": ("C45Classifier", {"pruning": None}, mixed, CODES),
    "optimal": ("OptimalTreeClassifier", {"max_depth": 2}, mixed, WORDS),
    "extra_tree": ("ExtraTreeClassifier", {"random_state": 0}, mixed, WORDS),
    "extra_tree_regressor": ("ExtraTreeRegressor", {"random_state": 0}, numeric, NUMBERS),
    "forest": ("RandomForestClassifier", FEW_TREES | {"class_weight": "balanced"}, mixed, WORDS),
    "forest_regressor": ("RandomForestRegressor", FEW_TREES, numeric, np.c_[NUMBERS, CODES]),
    "extra_trees": ("ExtraTreesClassifier", FEW_TREES, thin, CODES),
    "extra_trees_regressor": ("ExtraTreesRegressor", FEW_TREES, mixed, NUMBERS),
    "nearest": ("NearestNeighbors", {"n_neighbors": 2, "metric": "manhattan"}, thin, None),
    "transformer": ("KNeighborsTransformer", {"p": 3, "metric_params": {"w": [1, 2, 3]}}, numeric, None),
    "knn": ("KNeighborsClassifier", {"metric": "gower", "weights": "distance"}, mixed, WORDS),
    "knn_changed": ("KNeighborsClassifier", {"n_neighbors": 3}, numeric, CODES),
    "knn_regressor": ("KNeighborsRegressor", {"n_neighbors": "auto", "scale": "standard"}, numeric, NUMBERS),
    "radius": (
        "RadiusNeighborsClassifier",
        {"radius": 2.1, "outlier_label": "most_frequent"},
        numeric,
        CODES,
    ),
    "radius_regressor": ("RadiusNeighborsRegressor", {"radius": 6.1}, numeric, NUMBERS),
    "radius_transformer": ("RadiusNeighborsTransformer", {"radius": 3.1}, numeric, None),
    "outliers": ("LocalOutlierFactor", {"n_neighbors": 4, "metric": "gower", "novelty": True}, mixed, None),
    "imputer": ("KNNImputer", {"metric": "gower", "add_indicator": True}, mixed, None),
}


def fitted(name):
    estimator, parameters, table, y = SAMPLES[name]
    weighted = {"sample_weight": np.arange(ROWS) % 4} if name == "radius_regressor" else {}
    model = getattr(nw, estimator)(**parameters).fit(table(ROWS), y, **weighted)
    if name == "knn_changed":
        model.partial_fit(table(5, ROWS), y[:5]).remove([1, 37, 41])
    return model


def answers(name, model):
    """What the model says about rows that it has seen and rows that it has not."""
    X = SAMPLES[name][2](12, ROWS - 4)
    methods = ("predict", "predict_proba", "apply", "kneighbors", "score_samples")
    if isinstance(model, nw.KNNImputer):
        return {"transform": model.transform(X).astype(str).tolist()}
    if isinstance(model, nw.RadiusNeighborsTransformer):
        return {"transform": model.transform(X).toarray().tolist()}
    return {
        method: np.asarray(getattr(model, method)(X)).tolist() for method in methods if hasattr(model, method)
    }


def file_id(path):
    return f"{path.parent.name}-{path.stem}"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in SAMPLES:
        if not (path := FOLDER / f"{name}.nearwood").exists():
            nw.save(model := fitted(name), path)
            path.with_suffix(".json").write_text(json.dumps(answers(name, model)) + "\n")
