"""The `nearwood` command."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from . import report


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A user's mistake is one line on standard error."""
    from .app import app

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: report.note(f"Warning: {message}")  # type: ignore[misc]
            return app(arguments or ["--help"], prog_name="nearwood", standalone_mode=False) or 0
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again at exit.
        return 1
    except OSError as error:
        report.error(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except (ValueError, MemoryError) as error:
        report.error(str(error) or "Out of memory.")
    except ModuleNotFoundError as error:
        extra = {
            "matplotlib": "plot",
            "onnx": "onnx",
            "dask": "dask",
            "distributed": "dask",
            "pandas": "dask",
        }
        if (package := (error.name or "").partition(".")[0]) not in extra:
            raise
        report.error(f"This needs {package}: pip install 'nearwood[{extra[package]}]'")
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer's usage errors have no public base class.
            raise
        report.error(error.format_message())
        return 2
    return 1
