"""One pool of Python threads for all kernels.

The calling thread always takes part, so a busy pool delays nobody and nested use cannot deadlock. Kernels do
a fraction of a second's work per call, and Ctrl-C takes effect between calls.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from numbers import Integral
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 512


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process id has its own pool."""
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="nearwood")


@functools.cache
def _cores(process: int) -> int:
    from joblib import cpu_count  # It knows about affinity masks and container quotas.

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """The threads that `n_jobs` asks for: None is every core allowed, -1 every core, -2 all but one."""
    if n_jobs is None:
        caps = (
            os.environ.get(name, "").partition(",")[0] for name in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
        )
        return min([_cores(os.getpid()), *(int(cap) for cap in caps if cap.isdecimal() and int(cap))])
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs={n_jobs!r} is not a number of threads. Use None, -1 or a positive integer.")
    return min(int(n_jobs), _MAX_THREADS) if n_jobs > 0 else max(1, _cores(os.getpid()) + 1 + int(n_jobs))


class _Stop(threading.Event):
    """The signal of one `run_workers`. It also counts as set if that of an enclosing one is."""

    def __init__(self, outer: "_Stop | None") -> None:
        super().__init__()
        self._outer = outer

    def is_set(self) -> bool:
        return super().is_set() or (self._outer is not None and self._outer.is_set())


class _Stopped(BaseException):
    """Ends nested work that was cut short. The `run_workers` around it has the real error to raise."""


class _ThisThread(threading.local):
    stop: _Stop | None = None  # Of the innermost `run_workers` that it works for.


_this_thread = _ThisThread()


def _end_if_stopped() -> None:
    if _this_thread.stop is not None and _this_thread.stop.is_set():
        raise _Stopped


def run_workers(body: Callable[[int, threading.Event], None], threads: int) -> None:
    """Call `body(worker, stop)` on up to `threads` threads; the caller is worker 0.

    Bodies draw from a shared supply of work, as the other workers may never start. `stop` is set when one of
    them fails or is interrupted; all have returned before the error is raised here. That stops the work
    nested in them too, such as the trees of a forest.
    """
    stop = _Stop(_this_thread.stop)

    def guarded(worker: int) -> None:
        outer = _this_thread.stop
        try:
            _this_thread.stop = stop
            body(worker, stop)
        except _Stopped:
            pass
        except BaseException:
            stop.set()
            raise
        finally:
            _this_thread.stop = outer

    helpers: list[Future[None]] = []
    try:
        with contextlib.suppress(RuntimeError):  # No thread can start, as at interpreter exit.
            helpers.extend(_pool(os.getpid()).submit(guarded, worker) for worker in range(1, threads))
        guarded(0)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        stop.set()
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    _end_if_stopped()


def for_each(action: Callable[[int, Item], object], items: Sequence[Item], threads: int) -> None:
    """Call `action(worker, item)`, with each item going to the next free one of `threads` workers."""
    supply = iter(items)

    def body(worker: int, stop: object = None) -> None:
        for item in supply:
            _end_if_stopped()
            action(worker, item)

    if threads == 1 or len(items) < 2:
        body(0)
    else:
        run_workers(body, min(threads, len(items)))


def parallel_map(task: Callable[[Item], Result], items: Iterable[Item], threads: int) -> list[Result]:
    """`[task(item) for item in items]`, with each item going to the next free thread."""
    items = list(items)
    if len(items) < 2:
        return [task(item) for item in items]
    results: list[Any] = [None] * len(items)

    def run(worker: int, index: int) -> None:
        results[index] = task(items[index])

    for_each(run, range(len(items)), threads)
    return results


def chunk_ranges(total: int, size: int) -> list[tuple[int, int]]:
    """Cover range(total) with (start, stop) pairs of at most `size` items, though at least one."""
    size = max(size, 1)
    return [(start, min(start + size, total)) for start in range(0, total, size)]
