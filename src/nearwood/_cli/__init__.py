"""The `nearwood` command."""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper

from . import console

_EXTRAS = {"matplotlib": "plot", "onnx": "onnx", "python_calamine": "excel"}
_EXTRAS |= dict.fromkeys(["dask", "distributed", "pandas"], "dask")
_INTERRUPTED = 128 + signal.SIGINT  # the exit status


def script() -> int:
    """`main`, for a process of its own."""
    # Imports make a million objects that live to the end. Searching them for garbage, as they arrive and
    # again at exit, would be a sixth of a typical run.
    gc.set_threshold(200_000)
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt  # Unlike dying of the signal, it removes unfinished output.

    for name in "SIGINT", "SIGTERM", "SIGHUP":
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    try:
        status = main(sys.argv[1:])
    except BaseException:
        if not received:  # An import or a compiler may turn an interrupt into any error.
            raise
        status = _interrupted()
    gc.freeze()
    return 128 + received[0] if received else status


def _interrupted() -> int:
    console.error("Interrupted.")
    return _INTERRUPTED


def main(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status. A user's mistake is one line on standard error."""
    from .app import app

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: console.note(f"Warning: {message}")  # type: ignore[misc]
            status = app(list(arguments) or ["--help"], prog_name="nearwood", standalone_mode=False) or 0
        return _interrupted() if status == _INTERRUPTED else status  # typer catches KeyboardInterrupt.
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
