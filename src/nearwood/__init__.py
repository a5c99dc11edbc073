"""Exact decision trees and exact k-nearest neighbours."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Public name -> the module that defines it. Loading on first use keeps `import nearwood` instant.
_HOMES: dict[str, str] = {
    # Trees
    "DecisionTreeClassifier": "._tree.estimators.cart",
    "DecisionTreeRegressor": "._tree.estimators.cart",
    "ID3Classifier": "._tree.estimators.id3_c45",
    "C45Classifier": "._tree.estimators.id3_c45",
    "ExtraTreeClassifier": "._tree.estimators.extra_tree",
    "ExtraTreeRegressor": "._tree.estimators.extra_tree",
    "OptimalTreeClassifier": "._tree.estimators.optimal",
    # Forests
    "RandomForestClassifier": "._tree.ensemble.forests",
    "RandomForestRegressor": "._tree.ensemble.forests",
    "ExtraTreesClassifier": "._tree.ensemble.forests",
    "ExtraTreesRegressor": "._tree.ensemble.forests",
    "oob_importances": "._tree.ensemble.importances",
    # Measures
    "entropy": "._tree.measures",
    "gini": "._tree.measures",
    "information_gain": "._tree.measures",
    "gain_ratio": "._tree.measures",
    "gini_index": "._tree.measures",
    "score_features": "._tree.measures",
    # Explanations
    "explain_split": "._export.explain_split",
    "shap_values": "._tree.shapley.api",
    # Neighbours
    "NearestNeighbors": "._neighbors.estimators.unsupervised",
    "KNeighborsTransformer": "._neighbors.estimators.unsupervised",
    "KNeighborsClassifier": "._neighbors.estimators.kneighbors",
    "KNeighborsRegressor": "._neighbors.estimators.kneighbors",
    "RadiusNeighborsClassifier": "._neighbors.estimators.radius",
    "RadiusNeighborsRegressor": "._neighbors.estimators.radius",
    "RadiusNeighborsTransformer": "._neighbors.estimators.graphs",
    "kneighbors_graph": "._neighbors.estimators.graphs",
    "radius_neighbors_graph": "._neighbors.estimators.graphs",
    "LocalOutlierFactor": "._neighbors.estimators.outliers",
    "KNNImputer": "._neighbors.estimators.imputing.imputer",
    "KDTree": "._neighbors.estimators.search_trees",
    "BallTree": "._neighbors.estimators.search_trees",
    # Exports
    "export_text": "._export.text",
    "export_dict": "._export.text",
    "export_rules": "._export.rules",
    "export_graphviz": "._export.graphviz",
    "export_svg": "._export.svg",
    "plot_tree": "._export.plot",
    "explain": "._export.explain",
    "export_sql": "._export.sql",
    "export_c": "._export.c",
    "export_python": "._export.python",
    "export_onnx": "._export.onnx",
    "to_sklearn": "._export.sklearn",
    # Deployment
    "save": "._store.api",
    "load": "._store.api",
    "precompile": "._precompile",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nearwood' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
