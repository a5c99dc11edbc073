"""Compiled kernels on disk: those that the wheel ships, and the cache of any others. Each is one file.

Numba's own cache misses edits to a callee in another file, ignores a folder that it cannot write to, raises
on a truncated file, and lets two writers cross its index. Here a file's name says everything that its content
depends on, it appears by an atomic rename, and whatever cannot be read is a miss.
"""

import contextlib
import hashlib
import os
import uuid
from importlib import resources
from pathlib import Path

import numba
from numba.misc.appdirs import user_cache_dir

SHIPPED = resources.files(__name__.partition(".")[0]) / "_kernels"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folders() -> list[Path]:
    """Where kernels that are not shipped are looked for, and written to the first that allows it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR) / "nearwood"]
    return [Path(user_cache_dir("nearwood")), Path(__file__).parents[2] / "__pycache__" / "kernels"]


def read(symbol: str) -> bytes | None:
    """The object file that was shipped or kept under this name, if it is whole."""
    for folder in [SHIPPED, *cache_folders()]:
        with contextlib.suppress(OSError):
            content = (folder / f"{symbol}.bin").read_bytes()
            checksum, object_file = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(object_file).digest() == checksum:
                return object_file
    return None


def write(symbol: str, object_file: bytes) -> bool:
    """Keep an object file, and tell whether any folder allowed it. Failing only costs a later compilation."""
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            write_to(folder, symbol, object_file)
            return True
    return False


def write_to(folder: Path, symbol: str, object_file: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"{uuid.uuid4().hex}.tmp"
    try:
        draft.write_bytes(hashlib.sha256(object_file).digest() + object_file)
        os.replace(draft, folder / f"{symbol}.bin")
    finally:
        draft.unlink(missing_ok=True)
