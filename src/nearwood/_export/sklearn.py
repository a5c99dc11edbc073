"""`to_sklearn`. The two modules that it calls are the only ones that rely on scikit-learn's internals."""

from typing import Any

from .._tree.ensemble.base import BaseForest
from .sklearn_forest import convert_forest
from .sklearn_tree import convert_tree


def to_sklearn(decision_tree: Any, *, encode: bool = False, missing: str = "exact", X: Any = None) -> Any:
    """A fitted scikit-learn tree or forest with the same answers and leaf numbers, for tools such as shap.

    scikit-learn rounds its input to float32. If that sends a training row to another leaf, the model is
    refused, unless `encode` is True.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree or forest
    encode : bool, default=False
        True returns a `Pipeline` that is exact for any table. Its first step rounds numbers without crossing
        a threshold, and turns each test of a category or a time into a column of 0 and 1. Its last step is
        the model on those columns.
    missing : {"exact", "heaviest"}, default="exact"
        "heaviest" lets a C4.5 tree through, with each missing cell taking the heaviest branch.
    X : table, default=None
        Check the rounding on these rows instead of on the training rows.
    """
    if isinstance(decision_tree, BaseForest):
        return convert_forest(decision_tree, encode, X)
    return convert_tree(decision_tree, encode, missing, X)
