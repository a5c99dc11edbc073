"""The same on worker processes, which talk over loopback."""

import logging
import os
import pickle

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, get_task_stream
from distributed.protocol import deserialize, serialize
from numpy.testing import assert_array_equal
from partition_helpers import assert_same_tree, check_fit, cut

import nearwood.dask
from nearwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    KNeighborsClassifier,
    RandomForestClassifier,
)
from nearwood.dask import spill
from nearwood.dask.cluster import Cluster


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workers")


@pytest.fixture(scope="module")
def client(folder):
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with (
        dask.config.set({"temporary-directory": str(folder)}),
        Client(n_workers=2, threads_per_worker=1, **options) as client,
    ):
        yield client


@pytest.fixture
def data(rng):
    X = rng.normal(size=(2000, 4))
    return X, X[:, 0] + X[:, 1] ** 2 + rng.normal(0, 0.3, len(X)) > 1


def test_a_tree_and_its_predictions(client, folder, data):
    model = check_fit(DecisionTreeClassifier(), *data)
    assert not list(folder.glob("nearwood-*"))
    for rows in cut(data[0]), cut(pd.DataFrame(data[0])):
        with get_task_stream() as stream:
            assert_array_equal(nearwood.dask.predict(model, rows).compute(), data[1])
        # The model is one task for all partitions.
        assert sum("Opaque" in str(task["key"]) for task in stream.data) == 1


def test_workers_on_different_machines_send_each_other_the_rows(client, data, monkeypatch):
    monkeypatch.setattr(Cluster, "is_local_processes", False)
    check_fit(DecisionTreeClassifier(max_depth=4), *data)


def test_workers_on_one_machine_send_each_other_links(client):
    def send_and_receive():
        rows = np.arange(100_000.0)
        file = spill.spill("links", rows.dtype, [rows])
        sent = pickle.dumps(file)
        arrived = pickle.loads(sent)
        file.file.unlink()  # As when the sender exits.
        return len(sent), spill.read_all([arrived])

    cluster = Cluster(None)
    spill.share_by_links(cluster, "links")
    results = cluster.on_workers(send_and_receive)
    cluster.everywhere(spill.clear, "links")
    assert len(results) == 2
    for n_bytes, rows in results:
        assert n_bytes < 2000
        assert_array_equal(rows, np.arange(100_000.0))


def test_a_workers_share_may_exceed_its_memory(client):
    def set_limit(limit, dask_scheduler):
        for worker in dask_scheduler.workers.values():
            worker.memory_limit = limit

    X = da.random.default_rng(0).normal(size=(600_000, 4), chunks=(30_000, 4))
    y = X[:, 0] * X[:, 1] + X[:, 2] > 0
    usual = min(worker["memory_limit"] for worker in client.scheduler_info()["workers"].values())
    client.run_on_scheduler(set_limit, X.nbytes // 2)
    try:
        found = nearwood.dask.fit(DecisionTreeClassifier(max_depth=3), X, y)
    finally:
        client.run_on_scheduler(set_limit, usual)
    assert_same_tree(found, DecisionTreeClassifier(max_depth=3).fit(*dask.compute(X, y)))


def test_neighbours_stay_on_the_workers(client, data):
    X, y = data
    spread = nearwood.dask.fit(KNeighborsClassifier(), cut(X), cut(y))
    expected = KNeighborsClassifier().fit(X, y).predict_proba(-X)
    assert_array_equal(nearwood.dask.predict_proba(spread, cut(-X)).compute(), expected)
    table = cut(pd.DataFrame(-X))
    assert_array_equal(
        table.assign(p=nearwood.dask.predict_proba(spread, table).iloc[:, 1])["p"].compute(), expected[:, 1]
    )


@pytest.mark.parametrize("after_setting_aside", [False, True])
def test_a_worker_that_dies_in_the_middle_changes_nothing(after_setting_aside, client, data, caplog):
    client.wait_for_workers(2)
    X, _ = data
    y = 3.0 ** np.floor(4 * X[:, 0]) + X[:, 1] ** 2 / 1e9  # Each split takes a slice off the end.
    killed = []

    def kill_a_worker(record):
        number, n_rows = record.args[:2]
        if not killed and (n_rows < len(X) if after_setting_aside else number == 3):
            killed.append(max(client.has_what().items(), key=lambda item: len(item[1]))[0])
            client.run(os._exit, 1, workers=killed, on_error="ignore")

    logger = logging.getLogger("nearwood.dask")
    logger.addFilter(kill_a_worker)
    try:
        with caplog.at_level(logging.DEBUG, logger.name):
            check_fit(DecisionTreeRegressor(max_depth=8), X, y, memory_limit="300kB")
    finally:
        logger.removeFilter(kill_a_worker)
    assert killed[0] not in client.has_what()


def test_a_spill_file_carries_its_rows_to_other_machines_but_not_to_the_spill_folder(rng):
    rows = rng.random(100_000)
    part = (
        spill.spill("trip", rows.dtype, [rows]).split_into_extents(np.full(4, 25_000)).select_extents([1], 2)
    )
    spilled, sent, pickled = serialize(part), serialize(part, context={"recipient": {}}), pickle.dumps(part)
    assert sum(map(len, spilled[1])) < 2000
    assert deserialize(*spilled).file == part.file
    spill.clear("trip")
    for arrived in deserialize(*sent), pickle.loads(pickled):
        assert_array_equal(arrived.select_extents([1], 2).read_into(np.empty(25_000)), rows[75_000:])
    spill.clear("trip")


@pytest.mark.parametrize("memory_limit", [None, "150kB"])
def test_each_worker_grows_some_trees_of_a_forest(client, data, memory_limit):
    X, y = data
    client.wait_for_workers(2)  # An earlier test makes one restart.
    forest = RandomForestClassifier(5, max_samples=100, random_state=0)
    with get_task_stream() as stream:
        nearwood.dask.fit(forest, cut(X), cut(y), memory_limit=memory_limit)
    assert len({task["worker"] for task in stream.data if "_grow_from" in str(task["key"])}) == 2
    found = nearwood.dask.predict_proba(forest, cut(X)).compute()
    assert_array_equal(found, forest.fit(X, y).predict_proba(X))
