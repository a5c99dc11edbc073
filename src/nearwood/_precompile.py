"""Filling the kernel cache ahead of time, where the installation does not ship its kernels."""

import contextlib
import tempfile
from typing import Any

from ._runtime.jit import cache, signatures
from ._runtime.jit.build import compile_lines
from ._runtime.jit.levels import host_level

_FAMILIES = {"nearwood._tree", "nearwood._neighbors"}


def precompile(*estimators: Any) -> None:
    """Compile now, on every core, each kernel that later processes would compile at first use.

    An installed wheel ships its kernels, and then there is nothing to do. Given estimators, fitted or not,
    only their family is covered: the trees or the neighbours. Raises OSError if there is a kernel to compile
    and no folder that the cache can be written to.
    """
    unwanted = _FAMILIES - {_family(estimator) for estimator in estimators} if estimators else set()
    prefixes = tuple(f"kernel {family}." for family in unwanted)
    lines = [
        line for line in signatures.kernel_lines() if not line.startswith(prefixes) and _is_missing(line)
    ]
    if lines:
        _check_writable()
        for symbol, object_file in compile_lines({host_level(): lines}):
            cache.write(symbol, object_file)


def _family(estimator: Any) -> str:
    for cls in type(estimator).__mro__:
        for family in _FAMILIES:
            if cls.__module__.startswith(f"{family}."):
                return family
    raise TypeError(f"Expected nearwood's estimators, such as DecisionTreeClassifier(), not {estimator!r}.")


def _is_missing(line: str) -> bool:
    try:
        kernel, signature = signatures.parse(line)
    except signatures.Unavailable:
        return False
    return cache.read(kernel.symbol(signature)) is None


def _check_writable() -> None:
    for folder in cache.cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            return tempfile.TemporaryFile(dir=folder).close()
    places = " or ".join(map(str, cache.cache_folders()))
    raise OSError(
        f"Compiled code cannot be kept in {places}. Set NUMBA_CACHE_DIR to a folder that is writable."
    )
