"""Every library behind scikit-learn's interface, set up to do the same job as fast as it can.

Imports are inside the functions: each library has a process to itself, where no other's thread pool runs.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .datasets import Data

FORESTS = {
    "forest": "RandomForestClassifier",
    "regression-forest": "RandomForestRegressor",
    "extra-trees": "ExtraTreesClassifier",
}
ESTIMATORS = FORESTS | {
    "classifier": "DecisionTreeClassifier",
    "regressor": "DecisionTreeRegressor",
    "id3": "ID3Classifier",
    "c45": "C45Classifier",
    "optimal": "OptimalTreeClassifier",
    "neighbors": "NearestNeighbors",
    "vote": "KNeighborsClassifier",
    "mean": "KNeighborsRegressor",
    "radius": "RadiusNeighborsClassifier",
}


class RunConfig(NamedTuple):
    """What a library is asked to build."""

    model: str  # A key of ESTIMATORS, or "bagging".
    params: dict[str, Any]
    threads: int
    data: Data


def bag(tree: Any, config: RunConfig) -> Any:
    from sklearn.ensemble import BaggingClassifier

    return BaggingClassifier(tree, **config.params, n_jobs=config.threads, random_state=0)


def forest_of(module: Any, config: RunConfig) -> Any:
    return getattr(module, FORESTS[config.model])(**config.params, n_jobs=config.threads, random_state=0)


def with_text_as_codes(model: Any, config: RunConfig) -> Any:
    from sklearn import compose, pipeline, preprocessing

    columns = getattr(config.data.X, "columns", ())
    if text := [name for name in columns if np.asarray(config.data.X[name][:1]).dtype.kind in "OUT"]:
        encoder = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        codes = compose.make_column_transformer((encoder, text), remainder="passthrough")
        return pipeline.make_pipeline(codes, model)
    return model


def nearwood(config: RunConfig, **extra: Any) -> Any:
    import nearwood

    if config.model == "bagging":
        return bag(nearwood.DecisionTreeClassifier(), config)
    if config.model in FORESTS:
        return forest_of(nearwood, config)
    return getattr(nearwood, ESTIMATORS[config.model])(**config.params, **extra, n_jobs=config.threads)


def scikit_learn(config: RunConfig) -> Any:
    from sklearn import ensemble, model_selection, neighbors, tree

    if config.model in FORESTS:
        return with_text_as_codes(forest_of(ensemble, config), config)
    if config.model == "bagging":
        return bag(tree.DecisionTreeClassifier(), config)
    if config.params.get("n_neighbors") == "auto":
        grid = {"n_neighbors": range(1, config.params["max_neighbors"] + 1)}
        return model_selection.GridSearchCV(neighbors.KNeighborsClassifier(), grid)
    if hasattr(neighbors, ESTIMATORS[config.model]):
        return getattr(neighbors, ESTIMATORS[config.model])(**config.params, n_jobs=config.threads)
    if config.model in ("id3", "c45"):
        config = config._replace(model="classifier", params={"criterion": "entropy"})
    model = getattr(tree, ESTIMATORS[config.model])(**config.params, random_state=0)
    return with_text_as_codes(model, config)


def onedal(config: RunConfig, bins: int | None = None) -> Any:
    """Its tree is a forest of one. With a bin for every row it is exact."""
    from sklearnex import ensemble, neighbors

    if config.model in FORESTS:  # Its default is 256 bins.
        return with_text_as_codes(forest_of(ensemble, config), config)
    if config.model not in ("classifier", "regressor"):
        return getattr(neighbors, ESTIMATORS[config.model])(**config.params, n_jobs=config.threads)
    forest = (
        ensemble.RandomForestClassifier if config.model == "classifier" else ensemble.RandomForestRegressor
    )
    one_tree = {"bootstrap": False, "max_features": None, "max_bins": bins or len(config.data.y)}
    model = forest(1, **one_tree | config.params, n_jobs=config.threads, random_state=0)
    return with_text_as_codes(model, config)


class Rounded:
    """A regression tree on labels 0 and 1: its squared error is half the Gini impurity."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Any, y: Any, **weights: Any) -> "Rounded":
        self.model.fit(X, y, **weights)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return (self.model.predict(X) > 0.5).astype(int)


def one_round(booster: Any, config: RunConfig, **params: Any) -> Any:
    model = booster(n_estimators=1, learning_rate=1, reg_lambda=0, n_jobs=config.threads, **params)
    return Rounded(model) if config.model == "classifier" else model


def xgboost(config: RunConfig, method: str) -> Any:
    from xgboost import XGBRegressor

    depth, leaf = config.params.get("max_depth", 100), config.params.get("min_samples_leaf", 1)
    return one_round(XGBRegressor, config, tree_method=method, max_depth=depth, min_child_weight=leaf)


def lightgbm(config: RunConfig) -> Any:
    from lightgbm import LGBMRegressor

    depth, leaf = config.params.get("max_depth", -1), config.params.get("min_samples_leaf", 1)
    leaves = config.params.get("max_leaf_nodes", 2 ** (depth if 0 < depth < 17 else 17))
    options = {"max_depth": depth, "num_leaves": leaves, "min_child_samples": leaf, "force_col_wise": True}
    return one_round(LGBMRegressor, config, **options, verbose=-1)


class Ydf:
    """Its defaults are a depth of 16 and five rows a leaf; a forest votes, and scores itself out of bag."""

    def __init__(self, config: RunConfig) -> None:
        import ydf

        self.classifies = config.model in ("classifier", "forest")
        options = {
            "label": "y",
            "task": ydf.Task.CLASSIFICATION if self.classifies else ydf.Task.REGRESSION,
            "max_depth": config.params.get("max_depth", 999) + 1,
            "min_examples": config.params.get("min_samples_leaf", 1),
            "num_threads": config.threads,
        }
        if config.model not in FORESTS:
            self.learner = ydf.CartLearner(**options, validation_ratio=0.0)
            return
        n_columns = config.data.X.shape[1]
        self.learner = ydf.RandomForestLearner(
            **options,
            num_trees=config.params["n_estimators"],
            num_candidate_attributes=math.isqrt(n_columns) if self.classifies else n_columns,
            winner_take_all=False,
            compute_oob_performances=False,
        )

    @staticmethod
    def columns(X: Any) -> dict[str, np.ndarray]:
        """It reads a frame's text as categories."""
        if isinstance(X, np.ndarray):
            return {"x": X}
        return {f"x{at}": X[name].to_numpy() for at, name in enumerate(X)}

    def fit(self, X: Any, y: np.ndarray) -> "Ydf":
        self.model = self.learner.train(self.columns(X) | {"y": y}, verbose=0)
        return self

    def predict(self, X: Any) -> np.ndarray:
        if self.classifies:
            return self.model.predict_class(self.columns(X)).astype(int)
        return self.model.predict(self.columns(X))


def contree(config: RunConfig) -> Any:
    from pycontree import ConTree

    return ConTree(**config.params)


class Index:
    """A search structure of another interface. Subclasses say how to build and to ask it."""

    def __init__(self, config: RunConfig) -> None:
        self.k, self.threads = config.params["n_neighbors"], config.threads
        self.metric = config.params.get("metric", "euclidean")

    def fit(self, X: np.ndarray, y: Any = None) -> "Index":
        self.index = self.build(X)
        return self


class Faiss(Index):
    def prepare(self, X: np.ndarray) -> np.ndarray:
        import faiss

        if self.metric == "cosine":
            faiss.normalize_L2(X := X.copy())
        return X

    def build(self, X: np.ndarray) -> Any:
        import faiss

        metrics = {"euclidean": "L2", "cosine": "INNER_PRODUCT", "manhattan": "L1", "chebyshev": "Linf"}
        metrics["inner_product"] = "INNER_PRODUCT"
        index = faiss.IndexFlat(X.shape[1], getattr(faiss, f"METRIC_{metrics[self.metric]}"))
        index.add(self.prepare(X))
        return index

    def kneighbors(self, X: np.ndarray) -> Any:
        return self.index.search(self.prepare(X), self.k)


class SciPy(Index):
    def build(self, X: np.ndarray) -> Any:
        from scipy.spatial import KDTree

        return KDTree(X, balanced_tree=False)

    def kneighbors(self, X: np.ndarray) -> Any:
        return self.index.query(X, self.k, workers=self.threads)


class PyKdTree(Index):
    def build(self, X: np.ndarray) -> Any:
        from pykdtree.kdtree import KDTree

        return KDTree(X)

    def kneighbors(self, X: np.ndarray) -> Any:
        return self.index.query(X, self.k)


class Nanoflann(Index):
    def build(self, X: np.ndarray) -> Any:
        from napf import KDT

        return KDT(X, nthread=self.threads)

    def kneighbors(self, X: np.ndarray) -> Any:
        return self.index.knn_search(X, self.k, self.threads)


class Library(NamedTuple):
    title: str
    module: str  # What must be importable; empty for a program.
    make: Callable[[RunConfig], Any] | None


LIBRARIES = {
    "nearwood": Library("nearwood", "nearwood", nearwood),
    "nearwood-1": Library("nearwood, one thread", "nearwood", nearwood),
    "nearwood-brute": Library("brute", "nearwood", lambda config: nearwood(config, algorithm="brute")),
    "nearwood-kd": Library("kd_tree", "nearwood", lambda config: nearwood(config, algorithm="kd_tree")),
    "sklearn": Library("scikit-learn", "sklearn", scikit_learn),
    "onedal": Library("oneDAL", "sklearnex", onedal),
    "onedal-binned": Library("oneDAL, binned", "sklearnex", lambda config: onedal(config, 256)),
    "xgboost": Library("XGBoost", "xgboost", lambda config: xgboost(config, "exact")),
    "xgboost-binned": Library("XGBoost, binned", "xgboost", lambda config: xgboost(config, "hist")),
    "lightgbm": Library("LightGBM, binned", "lightgbm", lightgbm),
    "ydf": Library("YDF", "ydf", Ydf),
    "contree": Library("ConTree", "pycontree", contree),
    "faiss": Library("faiss", "faiss", Faiss),
    "scipy": Library("SciPy", "scipy", SciPy),
    "pykdtree": Library("pykdtree", "pykdtree", PyKdTree),
    "nanoflann": Library("nanoflann", "napf", Nanoflann),
    "shap": Library("shap", "shap", None),
    "weka": Library("Weka J48", "", None),
    "spark": Library("Spark MLlib, binned", "pyspark", None),
}
