"""The cache leans on Numba's internals: these tests are the first to fail when those change."""

import importlib.util
import sys

import numba
import pytest
from numba.core import event

from nearwood._runtime.jit import cache

SOURCE = """
from nearwood._runtime import kernel, subkernel
from nearwood._tree.nodes import LEAF

@subkernel
def step():
    return {step} + LEAF + 1

@kernel
def bump(value):
    return value + step()
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """A function that imports the kernel anew, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(step=1):
        file = tmp_path / "bumping.py"
        file.write_text(SOURCE.format(step=step))
        spec = importlib.util.spec_from_file_location("bumping", file)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "bumping", module)
        spec.loader.exec_module(module)
        return module.bump

    return load


def entries(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def compiles(call):
    with event.install_recorder("numba:compile") as compilations:
        call()
    return bool(compilations.buffer)


def test_each_signature_is_one_file_and_is_found_again(fresh, tmp_path):
    first = fresh()
    assert compiles(lambda: first(1)) and compiles(lambda: first(0.5))
    assert len(entries(tmp_path)) == 2
    second = fresh()
    assert not compiles(lambda: (second(0.5), second(1)))
    assert (second(0.5), second(1)) == (1.5, 2)


def test_an_edit_to_a_callee_is_noticed(fresh):
    assert fresh(step=1)(1) == 2
    assert fresh(step=5)(1) == 6


def test_a_new_value_of_another_modules_constant_is_noticed(fresh, monkeypatch):
    assert fresh()(1) == 2
    monkeypatch.setattr("nearwood._tree.nodes.LEAF", 9)
    assert fresh()(1) == 12


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:-100],
        lambda content: content[:900] + b"xx" + content[902:],
    ],
    ids=["empty", "truncated", "altered"],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(fresh, tmp_path, damage):
    fresh()(1)
    (entry,) = entries(tmp_path)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [compiles(lambda: fresh()(1)) for _ in range(2)] == [True, False]
    assert fresh()(1) == 2


def test_code_with_and_without_bounds_checks_is_kept_apart(fresh, monkeypatch):
    fresh()(1)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert compiles(lambda: fresh()(1))


def test_an_unwritable_folder_is_passed_over(fresh, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "cache_folders", lambda: [tmp_path / "file" / "below", tmp_path / "cache"])
    assert [compiles(lambda: fresh()(1)) for _ in range(2)] == [True, False]


def test_nowhere_to_write_only_costs_a_compilation(fresh, tmp_path):
    (tmp_path / "cache").touch()
    assert [fresh()(1), fresh()(1)] == [2, 2]
