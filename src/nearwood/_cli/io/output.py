"""Writing results: whole or not at all, never over an input, and safe to open in a spreadsheet."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from ..._store.atomic import replacing
from .files import parquet_files

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_HARMLESS = re.compile(r"[+-]+|=|[+-]([\d.,]+([eE][+-]?\d+)?%?|inf)")


def check_output(output: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Refuse, before any work, a place that cannot or must not be written."""
    if output is None or str(output) == "-":
        return
    if output.is_dir() or not output.absolute().parent.is_dir():
        raise ValueError(
            f"Cannot write {output}: " + ("it is a folder." if output.is_dir() else "no such folder.")
        )
    if not output.is_file():
        return
    for source in filter(None, inputs):
        for file in parquet_files(str(source)) or [Path(source)]:
            if _is_standard_input(output) if source == "-" else file.exists() and file.samefile(output):
                raise ValueError(f"{output} is an input of this command. Write to another file.")


def _is_standard_input(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    return False


def write_output(output: Path | None, parts: Iterable[bytes]) -> None:
    if output is None or str(output) == "-":
        sys.stdout.flush()
        sys.stdout.buffer.writelines(parts)
        sys.stdout.buffer.flush()
    elif output.exists() and not output.is_file():  # A pipe or device must not be replaced by a file.
        with output.open("wb") as stream:
            stream.writelines(parts)
    else:
        with replacing(output) as draft, draft.open("wb") as stream:
            stream.writelines(parts)


def inert(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would run it as a formula."""
    return (
        "'" + text if text.lstrip(" ").startswith(_FORMULA_START) and not _HARMLESS.fullmatch(text) else text
    )
