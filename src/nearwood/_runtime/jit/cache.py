"""The disk cache of compiled kernels: one file for each kernel, signature and CPU.

Numba's own cache misses edits to a callee in another file, ignores a folder that it cannot write to, raises
on a truncated file, and lets two writers cross its index. Here a file's name says everything that its content
depends on, it appears by an atomic rename, and whatever cannot be read is a miss.
"""

import contextlib
import hashlib
import os
import uuid
from pathlib import Path

import numba
from numba.misc.appdirs import user_cache_dir

_PACKAGE = Path(__file__).parents[2]
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folders() -> list[Path]:
    """Where kernels are looked for, and written to the first that allows it."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR) / "nearwood"]
    return [_PACKAGE / "__pycache__" / "kernels", Path(user_cache_dir("nearwood"))]


def read(symbol: str) -> bytes | None:
    """The object file that was kept under this name, if it is whole."""
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            content = (folder / f"{symbol}.bin").read_bytes()
            checksum, object_file = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(object_file).digest() == checksum:
                return object_file
    return None


def write(symbol: str, object_file: bytes) -> None:
    """Keep an object file if any folder allows it. A failure only costs a later compilation."""
    for folder in cache_folders():
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(object_file).digest() + object_file)
            os.replace(draft, folder / f"{symbol}.bin")
            return
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
