"""Replacing a file so that a reader finds the old one or the new one, whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty draft beside `path`. On success it is flushed to disk and renamed; otherwise deleted.

    A file that is replaced keeps its owner, group, mode and extended attributes, access lists among them.
    """
    target = path.resolve()  # Write through a symbolic link instead of replacing it.
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot write to {str(path)!r}: it is not a regular file.")
    old = target.stat() if target.exists() else None
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        # What replaces a private file is never readable by others, even for a moment.
        draft.touch(0o666 if old is None else 0o600, exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # The user never named the draft.
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
            if old is not None:
                _keep_owner(file.fileno(), old, path)
        if old is not None:
            shutil.copystat(target, draft)
            os.utime(draft)  # copystat has also copied the old file's time.
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _keep_owner(draft: int, old: os.stat_result, path: Path) -> None:
    new = os.fstat(draft)
    if (new.st_uid, new.st_gid) == (old.st_uid, old.st_gid):  # Always so on Windows, which has no fchown.
        return
    try:
        os.fchown(draft, old.st_uid, old.st_gid)
    except OSError:
        reason = "Replacing this file would change its owner or group. Delete it first, or use another name"
        raise PermissionError(errno.EPERM, reason, str(path)) from None
