"""A digest of everything in the source that a kernel's machine code depends on."""

import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_CONSTANT_TYPES = (bool, int, float, str, tuple, type, np.generic, np.dtype)


def source_digest(kernel: Callable[..., Any]) -> str:
    """Cover the compiler, the file of each function that `kernel` reaches, and each constant that they read.

    Constants count by value, so it does not matter which module defines them, or how.
    """
    facts = {_compiler_digest()}
    seen = {kernel}
    pending = [kernel]
    while pending:
        own_facts, callees = _read_function(pending.pop())
        facts |= own_facts
        pending += callees - seen
        seen |= callees
    return _digest("\n".join(sorted(facts)).encode())


@functools.cache
def _read_function(function: FunctionType) -> tuple[set[str], set[FunctionType]]:
    """What one function compiles in, as lines of text, and the functions that it calls."""
    facts = {_module_digest(sys.modules[function.__module__])}
    callees = set()
    for name, value in _outer_values(function):
        if hasattr(value, "py_func"):
            callees.add(value.py_func)
        elif isinstance(value, np.ndarray):
            facts.add(f"{function.__module__}.{name} = {value.dtype}{value.shape} {_digest(value.tobytes())}")
        elif isinstance(value, _CONSTANT_TYPES):
            facts.add(f"{function.__module__}.{name} = {value!r}")
    return facts, callees


def _outer_values(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals that a function may read, directly or as attributes of our modules, and its closure."""
    names = set(_names(function.__code__))
    for name in names & function.__globals__.keys():
        value = function.__globals__[name]
        yield name, value
        if isinstance(value, ModuleType) and value.__name__.startswith(f"{_PACKAGE}."):
            yield from ((f"{name}.{inner}", vars(value)[inner]) for inner in names & vars(value).keys())
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield name, cell.cell_contents
    yield f"{function.__name__}.defaults", function.__defaults__


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@functools.cache
def _module_digest(module: Any) -> str:
    return _digest(module.__loader__.get_data(module.__file__))  # The loader can read inside a zip, too.


@functools.cache
def _compiler_digest() -> str:
    runtime: Traversable = resources.files(_PACKAGE) / "_runtime"
    files = [file for folder in ("jit", "simd") for file in (runtime / folder).iterdir() if file.is_file()]
    sources = sorted(file.read_bytes() for file in files if file.name.endswith((".py", ".pyc")))
    return _digest(b"\0".join(sources))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
