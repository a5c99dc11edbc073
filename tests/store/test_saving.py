import copy
import json
import os
import pickle
import pickletools
import signal
import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from store.naive_format import unpack
from store.samples import SAMPLES, SAVED_FILES, answers, file_id, fitted

import nearwood as nw

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.nearwood"


def reloaded(model, path, **options):
    nw.save(model, path, **options)
    return nw.load(str(path))


def test_there_is_a_sample_of_every_estimator():
    public = [getattr(nw, name) for name in nw.__all__ if name[0].isupper()]
    assert {kind.__name__ for kind in public if issubclass(kind, BaseEstimator)} == {
        s[0] for s in SAMPLES.values()
    }


@pytest.mark.parametrize("name", SAMPLES)
def test_every_way_of_copying_gives_the_same_model(name, path):
    model = fitted(name)
    expected = answers(name, model)
    joblib.dump(model, dumped := path.with_suffix(".joblib"))
    loaded = reloaded(model, path)
    for twin in (loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model), joblib.load(dumped, "r")):
        assert type(twin) is type(model) and repr(twin.get_params()) == repr(model.get_params())
        assert answers(name, twin) == expected
        assert {key for key in vars(twin) if key.endswith("_")} == {
            key for key in vars(model) if key.endswith("_")
        }
    assert repr(clone(loaded)) == repr(model) and not hasattr(clone(loaded), "schema_")
    nw.save(loaded, again := path.with_suffix(".again"))
    assert again.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_pickle_holds_nothing_made_for_this_cpu(name):
    """Searching builds codes and machine code for the CPU. None of it may travel."""
    model = fitted(name)
    if "algorithm" in model.get_params():
        model = clone(model).set_params(algorithm="brute").fit(SAMPLES[name][2](40), SAMPLES[name][3])
    before = len(pickle.dumps(model))
    answers(name, model)
    assert len(data := pickle.dumps(model)) < before + 64  # A column may have noted its kinds of category.
    assert not any("numba" in str(argument) for _, argument, _ in pickletools.genops(data))


@pytest.mark.parametrize("saved", SAVED_FILES, ids=file_id)
@pytest.mark.parametrize("saved_again", [False, True])
def test_files_of_every_version_still_open_and_answer_the_same(saved, saved_again, path):
    model = nw.load(saved)
    found = answers(saved.stem, reloaded(model, path) if saved_again else model)
    for method, expected in json.loads(saved.with_suffix(".json").read_text()).items():
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(found[method], expected, rtol=1e-12)  # `pow` differs between machines.
        else:
            assert found[method] == expected


@pytest.mark.parametrize("name", ["cart", "cart_pruned", "cart_regressor", "id3", "c45"])
def test_a_tree_of_version_1_keeps_every_array_through_version_2(name, path):
    old = Path(__file__).parent / "version1" / f"{name}.nearwood"
    header, arrays = unpack(old.read_bytes())
    for model in nw.load(old), reloaded(nw.load(old), path):
        for field, stored in header["state"]["nodes"].items():
            assert_array_equal(getattr(model.tree_.nodes, field), arrays[stored["$array"]], strict=True)


@pytest.mark.parametrize("estimator", [nw.DecisionTreeClassifier, lambda: nw.KNeighborsClassifier(1)])
@pytest.mark.parametrize(
    "labels",
    [
        np.array([1, 2], np.uint8),
        np.array([1, 2], np.float32),
        np.array([True, False]),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[ns]"),
        np.array([1, "1"], object),
        np.array([2**70, 1], object),
        np.array(["a\0", "\ud800"], object),
        [date(2020, 1, 1), date(2021, 1, 1)],
        [datetime(2020, 1, 1, tzinfo=UTC), datetime(2021, 1, 1, tzinfo=UTC)],
    ],
)
def test_labels_keep_their_types(estimator, labels, path):
    model = estimator().fit([[0], [1]], labels)
    ours, theirs = reloaded(model, path).predict([[0], [1]]), model.predict([[0], [1]])
    assert ours.dtype == theirs.dtype and list(map(type, ours)) == list(map(type, theirs))
    assert_array_equal(ours, theirs)


def test_parameters_keep_their_types(path):
    parameters = {
        "class_weight": {0: 1.5, 1: 2},
        "categorical_features": ("$x",),
        "max_depth": np.int16(3),
        "monotonic_cst": np.array([0], ">i2"),
        "cv": StratifiedKFold(2, shuffle=True, random_state=4),
    }
    model = nw.DecisionTreeClassifier(**parameters).fit(pd.DataFrame({"$x": [0, 1]}), [0, 1])
    found = reloaded(model, path).get_params()
    parameters["monotonic_cst"] = np.array([0], np.int16)
    assert repr({name: found[name] for name in parameters}) == repr(parameters)
    for random_state in (np.random.RandomState(1), np.random.default_rng(1)):
        assert (
            reloaded(model.set_params(random_state=random_state), path).random_state.random()
            == random_state.random()
        )


def test_a_wide_sparse_table_costs_a_few_bytes_a_column(path):
    X = sparse.eye_array(2, 100_000, format="csr")
    assert reloaded(nw.KNeighborsClassifier(1).fit(X, [0, 1]), path).n_features_in_ == 100_000
    assert path.stat().st_size < 6 * 100_000


def test_neighbours_keep_their_weights(path):
    model = nw.KNeighborsClassifier(2).fit([[0], [1], [2]], [0, 1, 2], sample_weight=[3e9, 0, 1e9])
    assert reloaded(model, path).predict_proba([[1]]).tolist() == [[0.75, 0, 0.25]]


def test_metadata(path):
    notes = {"target": "y", "$array": [0, (np.inf, b"")], "nested": {"seen": date(2020, 1, 2), 3: None}}
    loaded = reloaded(fitted("cart"), path, metadata=notes)
    assert loaded.metadata_ == reloaded(loaded, path).metadata_ == notes
    assert not hasattr(reloaded(fitted("cart"), path), "metadata_")


def test_what_cannot_be_stored_is_refused_before_anything_is_written(path):
    class Mine(nw.DecisionTreeClassifier):
        pass

    for model, error, message in [
        (fitted("knn").set_params(weights=np.exp), ValueError, "parameter weights: it holds a callable"),
        (fitted("cart").set_params(max_depth=-3), ValueError, "max_depth"),
        (fitted("knn").set_params(n_neighbors="auto"), ValueError, "fit again"),
        (nw.NearestNeighbors(metric=np.dot).fit([[0]]).set_params(metric="l1"), ValueError, "fit again"),
        (nw.ID3Classifier(), NotFittedError, "not fitted"),
        (make_pipeline(fitted("cart")), TypeError, "pickle"),
        (Mine().fit([[0]], [0]), TypeError, "subclass"),
    ]:
        with pytest.raises(error, match=message):
            nw.save(model, path)
    assert list(path.parent.iterdir()) == []


@posix
@pytest.mark.parametrize("ending", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "killed"])
def test_a_write_that_stops_half_way_leaves_the_old_file(ending, path):
    nw.save(fitted("cart"), path)
    old = path.read_bytes()
    script = f"""if True:
        import resource, signal, sys, nearwood
        model, save = nearwood.load(sys.argv[1]), nearwood.save
        signal.signal(signal.SIGXFSZ, signal.{ending})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        save(model, sys.argv[1], metadata={{"new": True}})
    """
    done = subprocess.run([sys.executable, "-B", "-c", script, path], capture_output=True, text=True)
    assert path.read_bytes() == old
    if ending == "SIG_IGN":
        assert "File too large" in done.stderr and list(path.parent.iterdir()) == [path]
    else:
        assert done.returncode == -signal.SIGXFSZ


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    "value",
    [
        np.zeros((1,) * 9),
        np.zeros((0, 2**50)),
        np.array([2], np.uint8).view(bool),
        np.ma.masked_array([1, 2], [True, False]),
        {range(2): 1},
        nested(5000),
    ],
    ids=["9 dimensions", "long and empty", "no boolean", "masked", "key", "nested"],
)
def test_metadata_that_would_not_come_back_is_refused(value, path):
    with pytest.raises(ValueError, match="Cannot save metadata"):
        nw.save(fitted("cart"), path, metadata={"value": value})
    assert not path.exists()


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_file_keeps_its_owner_group_and_mode(path):
    path.touch(0o640)
    os.chown(path, 1234, 5678)
    os.utime(path, (0, 0))
    nw.save(fitted("cart"), path)
    found = path.stat()
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (1234, 5678, 0o640)
    assert found.st_size and found.st_mtime > 0


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_whose_owner_cannot_be_kept_is_not_replaced(path, monkeypatch):
    def not_permitted(*_):
        raise PermissionError

    path.write_text("old")
    os.chown(path, 1234, 5678)
    monkeypatch.setattr(os, "fchown", not_permitted)
    with pytest.raises(PermissionError, match="would change its owner"):
        nw.save(fitted("cart"), path)
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


@posix
def test_permissions_links_and_pipes(path):
    model = fitted("cart")
    path.touch(0o600)
    (link := path.with_name("link")).symlink_to(path)
    nw.save(model, link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600 and path.stat().st_size
    os.mkfifo(pipe := path.with_name("pipe"))
    for act in (nw.load, lambda target: nw.save(model, target)):
        with pytest.raises(ValueError, match="not a regular file"):
            act(pipe)
    with pytest.raises(FileNotFoundError, match="model.nearwood'"):
        nw.save(model, path.parent / "absent" / path.name)
