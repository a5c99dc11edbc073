"""The disk cache of compiled kernels: one file per kernel, signature and CPU.

Numba's own cache misses edits to a callee in another file, ignores a folder that it cannot write to, raises
on a truncated file, and lets two writers cross its index. Here a file's name says everything that its content
depends on, it appears by an atomic rename, and whatever cannot be read is a miss.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).parents[2]
# The folders whose compiled code each part of the package may call, besides its own and the runtime's.
_CALLS = {"dask": ["_tree", "_neighbors"]}


def source_digest(module: str) -> str:
    """Identify the source of every subkernel that a kernel of this module could call."""
    package, _, rest = module.partition(".")
    if package != _PACKAGE.name:
        return _digest_of_part("_runtime") + _digest([Path(sys.modules[module].__file__ or "")])
    return _digest_of_part("_tree/growing" if rest.startswith("_tree.growing") else rest.partition(".")[0])


@functools.cache
def _digest_of_part(part: str) -> str:
    folders = sorted({part, "_runtime", *_CALLS.get(part, [])})
    return _digest([file for folder in folders for file in sorted((_PACKAGE / folder).rglob("*.py"))])


def _digest(files: list[Path]) -> str:
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()[:12]


def cache_folders() -> list[Path]:
    """Where kernels are looked for, and written to the first that allows it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR) / "nearwood"]
    return [_PACKAGE / "__pycache__" / "kernels", Path(user_cache_dir("nearwood"))]


class KernelCache(NullCache):
    """Stands in for the cache of a Numba dispatcher. Any failure only costs a compilation."""

    def __init__(self, func: Callable[..., Any]) -> None:
        self._name = f"{func.__module__}.{func.__qualname__}"

    def _file_name(self, signature: Any, context: Any) -> str:
        versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
        settings = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        key = repr([str(signature), context.codegen().magic_tuple(), versions, settings])
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:20]}.bin"

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in cache_folders():
            with contextlib.suppress(Exception):
                content = (folder / self._file_name(signature, context)).read_bytes()
                checksum, payload = content[:32], content[32:]
                if hashlib.sha256(payload).digest() == checksum:
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        for folder in cache_folders():
            draft = folder / f"{uuid.uuid4().hex}.tmp"
            try:
                if result.library.has_dynamic_globals:  # It holds addresses of this process.
                    return
                payload = dumps(result._reduce())
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(payload).digest() + payload)
                os.replace(draft, folder / self._file_name(signature, result.target_context))
                return
            except Exception:
                with contextlib.suppress(OSError):
                    draft.unlink()
