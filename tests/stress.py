"""Conditions under which a read of memory that nobody wrote fails every time, not now and then."""

import functools
import itertools
import sys

import numpy as np
from joblib import cpu_count

from nearwood._tree.growing import fit_state, scheduler

MORE_THREADS_THAN_CORES = cpu_count() + 2
# Random bytes; bytes that read as NaN and as -1; bytes that read as huge positive numbers.
_JUNK = [
    np.random.default_rng(0).integers(256, size=4099, dtype=np.uint8),
    np.full(4099, 0xFF, np.uint8),
    np.full(4099, 0x7F, np.uint8),
]


def fill_fresh_arrays_with_junk(monkeypatch):
    """What nearwood gets from `np.empty` and `np.empty_like` is never zero by luck."""
    patterns = itertools.cycle(_JUNK)

    def with_junk(allocate):
        @functools.wraps(allocate)
        def allocate_junk(*arguments, **options):
            array = allocate(*arguments, **options)
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if caller.startswith("nearwood") and not array.dtype.hasobject and array.nbytes:
                raw, junk = array.ravel("K").view(np.uint8), next(patterns)
                whole = len(raw) - len(raw) % len(junk)
                raw[:whole].reshape(-1, len(junk))[:] = junk
                raw[whole:] = junk[: len(raw) - whole]
            return array

        return allocate_junk

    for name in "empty", "empty_like":
        monkeypatch.setattr(np, name, with_junk(getattr(np, name)))


def share_small_fits(monkeypatch):
    """A fit that may use threads gets more than there are cores, and they share even its small nodes."""
    monkeypatch.setattr(
        fit_state, "_thread_count", lambda settings, _: MORE_THREADS_THAN_CORES if settings.threads > 1 else 1
    )
    for name, cells in ("MIN_SHARED_WORK", 500), ("MIN_HANDED_OVER_WORK", 50), ("_SHORT_CALL_WORK", 300):
        monkeypatch.setattr(scheduler, name, cells)
