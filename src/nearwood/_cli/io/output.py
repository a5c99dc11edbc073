"""Writing results: whole or not at all, and never over an input."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from ..._store.atomic import replacing
from .parquet import parquet_files

_MAX_BYTES_HELD = 1 << 24  # of output for a stream; more waits in a file that has no name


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
            if _is_open_as(output, sys.stdin) if source == "-" else file.exists() and file.samefile(output):
                raise ValueError(f"{output} is an input of this command. Write to another file.")


def _is_open_as(path: Path, stream: IO[str]) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(os.fstat(stream.fileno()), path.stat())
    return False


def is_stream(output: Path) -> bool:
    """Whether this names something that is written to, like /dev/stdout, and must not be replaced."""
    if str(output) == "-" or re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", str(output)):
        return True
    return _is_open_as(output, sys.stdout) or (output.exists() and not output.is_file())


@contextlib.contextmanager
def writing(output: Path | None) -> Iterator[IO[bytes]]:
    """A file whose content reaches `output`, or standard output, only if all goes well."""
    if output is not None and not is_stream(output):
        with replacing(output) as draft, draft.open("wb") as file:
            yield file
        return
    with tempfile.SpooledTemporaryFile(_MAX_BYTES_HELD) as held:
        yield held
        held.seek(0)
        if output is None or str(output) == "-" or _is_open_as(output, sys.stdout):
            sys.stdout.flush()
            shutil.copyfileobj(held, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            with output.open("ab") as stream:
                shutil.copyfileobj(held, stream)


def write_output(output: Path | None, parts: Iterable[bytes]) -> None:
    with writing(output) as file:
        file.writelines(parts)
