"""Replacing a file so that a reader finds the old one or the new one, whole."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty draft beside `path`. On success it is flushed to disk and renamed; otherwise deleted."""
    target = path.resolve()  # Write through a symbolic link instead of replacing it.
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot write to {str(path)!r}: it is not a regular file.")
    old_mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        # What replaces a private file is never readable by others, even for a moment.
        draft.touch(0o666 if old_mode is None else old_mode | 0o600, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # The user never named the draft.
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if old_mode is not None:
            draft.chmod(old_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
