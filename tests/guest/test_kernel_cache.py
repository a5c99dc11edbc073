"""The kernel cache as deployments meet it. Predicting compiles quickly, so that is the job here."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import nearwood

PREDICT = """
import pickle, sys
import numpy as np
from numba.core import event

with open("case.pickle", "rb") as file:
    model, X, y = pickle.load(file)
with event.install_recorder("numba:compile") as compilations:
    for dtype in sys.argv[1:]:
        assert np.array_equal(model.predict(X.astype(dtype)), y)
print("compiled" if compilations.buffer else "cached")
"""


@pytest.fixture(autouse=True)
def case(tmp_path, rng):
    X, y = rng.integers(1000, size=(200, 5)).astype(float), rng.integers(2, size=200)
    (tmp_path / "case.pickle").write_bytes(pickle.dumps((nearwood.DecisionTreeClassifier().fit(X, y), X, y)))


def test_four_processes_fill_one_cold_cache(python, tmp_path):
    cache = tmp_path / "cache"
    racers = [python.start(PREDICT, dtype, NUMBA_CACHE_DIR=cache) for dtype in ["float32", "float64"] * 2]
    assert "compiled" in [python.finish(racer) for racer in racers]
    assert python.run(PREDICT, "float64", "float32", NUMBA_CACHE_DIR=cache) == "cached"
    assert {file.suffix for file in cache.rglob("*.*")} == {".bin"}


def test_a_truncated_file_is_compiled_again(python, tmp_path):
    cache = tmp_path / "cache"
    python.run(PREDICT, "float64", NUMBA_CACHE_DIR=cache)
    for file in cache.rglob("*.bin"):
        file.write_bytes(file.read_bytes()[:1000])
    assert [python.run(PREDICT, "float64", NUMBA_CACHE_DIR=cache) for _ in range(2)] == ["compiled", "cached"]


def test_a_read_only_install_with_no_home_works(python, tmp_path):
    """Permissions do not stop root, so files stand where the folders would have to be."""
    package = tmp_path / "nearwood"  # Beside the script, so it comes first on the path.
    shutil.copytree(Path(nearwood.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in [
        tmp_path / "home",
        *(file.parent / "__pycache__" for file in package.rglob("__init__.py")),
    ]:
        blocked.touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], tmp_path / "home")
    assert python.run(PREDICT, "float64", NUMBA_CACHE_DIR=None, **homes) == "compiled"
    assert not [*tmp_path.rglob("*.bin"), *tmp_path.rglob("*.tmp")]


def test_a_filled_cache_is_only_read(python, tmp_path):
    cache = tmp_path / "cache"
    python.run(PREDICT, "float64", NUMBA_CACHE_DIR=cache)
    paths = sorted([cache, *cache.rglob("*")])
    for path in paths:
        path.chmod(0o555)
    stamps = np.array([path.stat().st_mtime_ns for path in paths])
    try:
        assert python.run(PREDICT, "float64", NUMBA_CACHE_DIR=cache) == "cached"
        assert (stamps == [path.stat().st_mtime_ns for path in paths]).all()
    finally:
        for path in paths:
            path.chmod(0o755)
