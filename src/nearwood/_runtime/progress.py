"""The progress line of `verbose=True`."""

import sys
import threading
import time
from typing import Self


class Progress:
    """A context that reports the share done on standard error. Any thread may call `advance`."""

    def __init__(self, label: str, total: float, enabled: bool) -> None:
        self._label, self._total, self._enabled = label, total, enabled
        self._done = 0.0
        self._began = self._shown = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, amount: float) -> None:
        if self._enabled:
            with self._lock:
                self._done += amount
                if time.monotonic() - self._shown > (0.2 if sys.stderr.isatty() else 2.0):
                    self._show(self._done / max(self._total, 1), "\r" if sys.stderr.isatty() else "\n")

    def _show(self, share: float, end: str) -> None:
        self._shown = time.monotonic()
        line = f"{self._label}: {min(share, 1):4.0%} in {self._shown - self._began:.1f} s"
        print(line, end=end, file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._enabled and error is None:
            self._show(1.0, "\n")
