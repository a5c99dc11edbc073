"""What `verbose=True` prints, and a clock that leaves out the time spent compiling."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Self

_COMPILING_NOTICE = "Compiling kernels that this installation does not ship. They are cached if possible."
_listeners: list[object] = []  # One item for each caller that now wants the notice.
_notice_shown = False
_seconds_compiling = 0.0


def work_clock() -> float:
    """Seconds from some fixed moment, less those that this process spent compiling."""
    return time.perf_counter() - _seconds_compiling


@contextlib.contextmanager
def announce_compiling() -> Iterator[None]:
    """If a kernel must be compiled in this context, say so on standard error, once for the process."""
    _listeners.append(None)
    try:
        yield
    finally:
        _listeners.pop()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """The context in which a kernel is compiled, by one thread at a time."""
    global _notice_shown, _seconds_compiling
    if _listeners and not _notice_shown:
        _notice_shown = True
        print(_COMPILING_NOTICE, file=sys.stderr, flush=True)
    began = time.perf_counter()
    try:
        yield
    finally:
        _seconds_compiling += time.perf_counter() - began


class Progress:
    """A context that reports the share done on standard error. Any thread may call `advance`."""

    def __init__(self, label: str, total: float, enabled: bool) -> None:
        self._label, self._total, self._enabled = label, total, enabled
        self._done = 0.0
        self._began = self._shown = work_clock()
        self._lock = threading.Lock()
        self._notice = announce_compiling() if enabled else contextlib.nullcontext()

    def advance(self, amount: float) -> None:
        if self._enabled:
            with self._lock:
                self._done += amount
                if work_clock() - self._shown > (0.2 if sys.stderr.isatty() else 2.0):
                    self._show(self._done / max(self._total, 1), "\r" if sys.stderr.isatty() else "\n")

    def _show(self, share: float, end: str) -> None:
        self._shown = work_clock()
        line = f"{self._label}: {min(share, 1):4.0%} in {self._shown - self._began:.1f} s"
        print(line, end=end, file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        self._notice.__enter__()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._notice.__exit__(None, None, None)
        if self._enabled and error is None:
            self._show(1.0, "\n")
