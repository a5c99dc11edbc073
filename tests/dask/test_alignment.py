"""Lazy predictions land on their own rows, though files written without an index all start theirs at 0."""

import traceback

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.neighbors import KNeighborsClassifier as TheirClassifier

import nearwood.dask
from nearwood import DecisionTreeClassifier, KNeighborsClassifier, NearestNeighbors

COLUMNS = ["a", "b"]
N_ROWS = 400


@pytest.fixture(params=["fsspec", "arrow"])
def table(request, rng, tmp_path):
    rows = pd.DataFrame(rng.normal(size=(N_ROWS, 8)), columns=list("abcdefgh"))
    rows = rows.assign(label=rng.integers(2, size=N_ROWS), row=np.arange(N_ROWS))
    (tmp_path / "table").mkdir()
    for number in range(8):
        rows.iloc[50 * number :][:50].to_parquet(tmp_path / "table" / f"{number}.parquet", index=False)
    return dd.read_parquet(str(tmp_path / "table"), filesystem=request.param)


@pytest.fixture(params=["tree", "partitioned neighbours", "another library's"])
def model(request, table):
    """Each knows every training row's label."""
    if request.param == "another library's":
        rows = table.compute()
        return TheirClassifier(1).fit(rows[COLUMNS], rows["label"])
    estimator = DecisionTreeClassifier() if request.param == "tree" else KNeighborsClassifier(1)
    return nearwood.dask.fit(estimator, table[COLUMNS], table["label"])


def by_setting(table, predict, _):
    table = table.copy()
    table["p"] = predict(table)
    return table


def after(step):
    return lambda table, predict, _: step(table).assign(p=predict(step(table)))


WAYS = {
    "assign": lambda table, predict, _: table.assign(p=predict(table)),
    "assign a function": lambda table, predict, _: table.assign(p=predict),
    "set": by_setting,
    "other columns": lambda table, predict, _: table[["label"]].assign(p=predict(table)),
    "then select": lambda table, predict, _: table.assign(p=predict(table))[["label", "p"]],
    "compare": lambda table, predict, _: table[predict(table) == table["label"]].assign(
        p=lambda t: t["label"]
    ),
    "concat": lambda table, predict, _: dd.concat([table["label"], predict(table).rename("p")], axis=1),
    "probabilities": lambda table, _, predict_proba: table.assign(p=predict_proba(table)[1]),
    "filtered": after(lambda table: table[table["row"] >= 0]),
    "shuffled": after(lambda table: table.shuffle("c")),
    "repartitioned": after(lambda table: table.repartition(npartitions=3)),
}


@pytest.mark.filterwarnings("ignore:Concatenating with unknown divisions")
def test_every_way_of_assigning_gives_each_row_its_own_label(table, model):
    def predict(rows):
        return nearwood.dask.predict(model, rows[COLUMNS])

    def predict_proba(rows):
        return nearwood.dask.predict_proba(model, rows[COLUMNS])

    for name, assign in WAYS.items():
        result = assign(table, predict, predict_proba).compute()
        assert len(result) == N_ROWS, name
        assert_array_equal(result["p"], result["label"], err_msg=name)


def test_part_of_the_predictions(table, model):
    result = table.assign(p=nearwood.dask.predict(model, table[COLUMNS]))
    for part in result.head(7), result.tail(7), result.partitions[[5, 2]].compute():
        assert_array_equal(part["p"], part["label"])


def test_arrays_of_neighbours_land_on_their_own_rows_or_are_refused(table):
    model = nearwood.dask.fit(NearestNeighbors(n_neighbors=1), table[COLUMNS])
    fitted_rows = table["row"].compute().to_numpy()

    def with_nearest(table):
        _, rows = nearwood.dask.kneighbors(model, table[COLUMNS])
        result = table[["row", "c", "d", "e"]].assign(nearest=rows[:, 0])
        found = result.compute()
        assert_array_equal(fitted_rows[found["nearest"]], found["row"])

    with dask.config.set({"optimization.tune.active": False}):
        with_nearest(table)
    try:
        with_nearest(table)
    except (
        AssertionError
    ) as error:  # Dask regroups the table's files, and says that the array no longer fits.
        assert "divisions" in traceback.extract_tb(error.__traceback__)[-1].name
