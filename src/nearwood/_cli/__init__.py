"""The `nearwood` command."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper

from . import console

_EXTRAS = {"matplotlib": "plot", "onnx": "onnx"} | dict.fromkeys(
    ["dask", "distributed", "pandas", "pyarrow"], "dask"
)


def script() -> int:
    """`main`, for a process of its own."""
    # Imports make a million objects that live to the end. Searching them for garbage, as they arrive and
    # again at exit, would be a sixth of a typical run.
    gc.set_threshold(200_000)
    status = main(sys.argv[1:])
    gc.freeze()
    return status


def main(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. A user's mistake is one line on standard error."""
    from .app import app

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: console.note(f"Warning: {message}")  # type: ignore[misc]
            return app(list(arguments) or ["--help"], prog_name="nearwood", standalone_mode=False) or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
        return 1
    except OSError as error:
        console.error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (ValueError, MemoryError) as error:
        console.error(str(error) or "Out of memory.")
    except ImportError as error:
        package = (getattr(error.__cause__, "name", None) or error.name or "").partition(".")[0]
        if package not in _EXTRAS:
            raise
        console.error(f'This needs {package}: pip install "nearwood[{_EXTRAS[package]}]"')
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer's usage errors have no public base class.
            raise
        console.error(error.format_message())
        return 2
    return 1
