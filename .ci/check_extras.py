"""One use of each extra, for the environment with the lowest versions that we declare."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import nearwood
import nearwood.dask

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=2_000), "colour": rng.choice(["red", "green", "blue"], 2_000)})
    y = (X["size"] > 0) & (X["colour"] == "red")
    model = nearwood.DecisionTreeClassifier().fit(X, y)
    assert nearwood.plot_tree(model)
    assert nearwood.export_onnx(model).graph.node

    with Client(processes=False, dashboard_address=None):
        parts, labels = dd.from_pandas(X, 4), dd.from_pandas(y, 4)
        for estimator in nearwood.DecisionTreeClassifier(), nearwood.KNeighborsClassifier(1, metric="gower"):
            fitted = nearwood.dask.fit(estimator, parts, labels)
            assert (np.asarray(nearwood.dask.predict(fitted, parts).compute()) == y).all()

    holed = X[["size"]].mask(X["colour"] == "blue").astype("float32")
    median = nearwood.DecisionTreeRegressor(criterion="absolute_error", max_depth=3).fit(holed, X["size"])
    assert np.array_equal(nearwood.to_sklearn(median).predict(holed), median.predict(holed))
