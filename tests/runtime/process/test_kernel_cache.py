"""The kernel cache as deployments meet it. Predicting compiles quickly, so that is the job here."""

import pickle
import shutil
from pathlib import Path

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


def test_a_cache_is_filled_by_four_processes_then_only_read_then_damaged(python, tmp_path):
    cache = tmp_path / "cache"
    racers = [python.start(PREDICT, dtype, NUMBA_CACHE_DIR=cache) for dtype in ["float32", "float64"] * 2]
    assert "compiled" in [python.finish(racer) for racer in racers]
    assert {file.suffix for file in cache.rglob("*.*")} == {".bin"}

    def stamps():
        return {path: path.stat().st_mtime_ns for path in cache.rglob("*")}

    filled = stamps()
    for path in filled:
        path.chmod(0o555)
    try:
        assert python.run(PREDICT, "float64", "float32", NUMBA_CACHE_DIR=cache) == "cached"
        assert stamps() == filled
    finally:
        for path in filled:
            path.chmod(0o755)

    for file in cache.rglob("*.bin"):
        file.write_bytes(file.read_bytes()[:1000])
    assert [python.run(PREDICT, "float64", NUMBA_CACHE_DIR=cache) for _ in range(2)] == ["compiled", "cached"]


def test_another_type_of_cpu_takes_our_pickle_but_not_our_machine_code(python, tmp_path):
    cache = tmp_path / "cache"
    for cpu in None, "generic":
        assert python.run(PREDICT, "float64", NUMBA_CACHE_DIR=cache, NUMBA_CPU_NAME=cpu) == "compiled"


def test_ctrl_c_while_llvm_is_locked_does_not_hang_later_compilations(python, tmp_path):
    script = """
    import pickle, signal, threading
    from llvmlite.binding import ffi

    with open("case.pickle", "rb") as file:
        model, X, y = pickle.load(file)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    presses = [signal.SIGINT]
    ffi.register_lock_callback(lambda: presses and signal.raise_signal(presses.pop()), lambda: None)
    try:
        model.predict(X)
    except KeyboardInterrupt:
        other = threading.Thread(target=lambda: print((model.predict(X) == y).all()), daemon=True)
        other.start()
        other.join(120)
    """
    assert python.run(script, NUMBA_CACHE_DIR=tmp_path / "cache") == "True"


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
