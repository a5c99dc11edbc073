import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import nearwood.dask


def cut(values, shares=(0, 0.01, 0.3, 0.3, 0.8, 1)):
    """Uneven partitions, one of them empty."""
    if values is None:
        return None
    edges = (np.array(shares) * len(values)).astype(int).tolist()
    if isinstance(values, pd.DataFrame | pd.Series):
        parts = [delayed(values.iloc[start:stop]) for start, stop in zip(edges, edges[1:], strict=False)]
        return dd.from_delayed(parts, values.iloc[:0], verify_meta=False)
    return da.from_array(values, (tuple(np.diff(edges).tolist()), *values.shape[1:]))


def assert_same_tree(found, expected):
    assert found.schema_ == expected.schema_
    assert_array_equal(getattr(found, "classes_", ()), getattr(expected, "classes_", ()), strict=True)
    assert found._missing_columns.tolist() == expected._missing_columns.tolist()
    assert found.tree_.smoothing == expected.tree_.smoothing
    assert (found._class_row_weights is None) == (expected._class_row_weights is None)
    if expected._class_row_weights is not None:
        assert_allclose(found._class_row_weights, expected._class_row_weights)
    for name, wanted in expected.tree_.nodes._replace(value=expected.tree_.value)._asdict().items():
        got = getattr(found.tree_ if name == "value" else found.tree_.nodes, name)
        if name in ("value", "impurity", "weight"):
            assert_allclose(got, wanted, 1e-9, 1e-12 * (name == "impurity"), err_msg=name, strict=True)
        else:
            assert_array_equal(got, wanted, err_msg=name, strict=True)


def check_fit(estimator, X, y, weight=None, memory_limit="1MB"):
    """At this limit a worker takes a few hundred rows, so that passes make the first several levels."""
    found = nearwood.dask.fit(clone(estimator), cut(X), cut(y), cut(weight), memory_limit=memory_limit)
    assert_same_tree(found, clone(estimator).fit(X, y, weight))
    return found
