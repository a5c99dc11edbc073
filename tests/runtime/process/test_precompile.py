"""`precompile` and the wheel's build, on a list of two small kernels."""

import numba
import numpy as np
import pytest

import nearwood
from nearwood._runtime.jit import cache, signatures
from nearwood._runtime.jit.build import build_shipped_kernels
from nearwood._runtime.jit.levels import host_level, shipped_levels


@pytest.fixture
def short_list(tmp_path, monkeypatch):
    lines = signatures.kernel_lines()
    chosen = [
        next(line for line in lines if part in line) for part in ("_tree.topology", "_neighbors.voting")
    ]
    monkeypatch.setattr(signatures, "kernel_lines", lambda: chosen)
    monkeypatch.setattr(cache, "SHIPPED", tmp_path / "shipped")
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return [signatures.parse(line) for line in chosen]


def found(calls):
    return [cache.read(kernel.symbol(signature)) is not None for kernel, signature in calls]


def test_every_listed_line_reads_back_as_itself():
    for line in signatures.kernel_lines():
        try:
            assert line in signatures.describe([signatures.parse(line)])
        except signatures.Unavailable:
            assert "dot_of" in line


def test_an_estimator_stands_for_its_family(short_list):
    nearwood.precompile(nearwood.C45Classifier())
    assert found(short_list) == [True, False]
    nearwood.precompile()
    assert found(short_list) == [True, True]


@pytest.mark.skipif(numba.config.BOUNDSCHECK, reason="one build is enough")
def test_shipped_kernels_need_no_folder_to_write_to(short_list, tmp_path):
    if host_level() not in shipped_levels():
        pytest.skip("this CPU's level is not shipped")
    (tmp_path / "cache").touch()
    with pytest.raises(OSError, match="NUMBA_CACHE_DIR"):
        nearwood.precompile()
    build_shipped_kernels(tmp_path / "shipped")
    assert found(short_list) == [True, True]
    nearwood.precompile()


def test_only_our_estimators_are_taken():
    with pytest.raises(TypeError, match="DecisionTreeClassifier"):
        nearwood.precompile(np.zeros(3))
