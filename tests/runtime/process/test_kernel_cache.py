"""The kernel cache as deployments meet it. Predicting compiles quickly, so that is the job here."""

import os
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


def test_numbas_jit_may_be_switched_off_for_another_library(python, tmp_path):
    script = PREDICT + "import numba\nprint(numba.config.DISABLE_JIT)"
    settings = {"NUMBA_CACHE_DIR": tmp_path / "cache", "NUMBA_DISABLE_JIT": 1}
    printed = [python.run(script, "float64", **settings).split() for _ in range(2)]
    assert printed == [["compiled", "1"], ["cached", "1"]]


def test_two_versions_in_zip_files_keep_their_kernels_apart(python, tmp_path):
    package = tmp_path / "source" / "nearwood"
    shutil.copytree(Path(nearwood.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    old = shutil.make_archive(tmp_path / "old", "zip", package.parent)
    for file in (package / "_tree").rglob("*.py"):
        file.write_bytes(file.read_bytes() + b"# Edited.\n")
    new = shutil.make_archive(tmp_path / "new", "zip", package.parent)
    cache = tmp_path / "cache"
    printed = [python.run(PREDICT, "float64", NUMBA_CACHE_DIR=cache, PYTHONPATH=at) for at in (old, new, old)]
    assert printed == ["compiled", "compiled", "cached"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_another_thread_compiles_works(python, tmp_path):
    script = """
    import os, pickle, signal, threading
    from llvmlite.binding import ffi

    with open("case.pickle", "rb") as file:
        model, X, y = pickle.load(file)
    busy = threading.Event()
    ffi.register_lock_callback(lambda: busy.is_set() or busy.set(), lambda: None)
    threading.Thread(target=model.predict, args=[X]).start()
    busy.wait()
    if os.fork() == 0:
        signal.alarm(120)
        os._exit(0 if (model.predict(X.astype("float32")) == y).all() else 1)
    print(os.wait()[1])
    """
    assert python.run(script, NUMBA_CACHE_DIR=tmp_path / "cache") == "0"
