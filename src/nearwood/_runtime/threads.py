"""One pool of Python threads for all kernels.

The calling thread always takes part, so a busy pool delays nobody and nested use cannot deadlock. Kernels do
a fraction of a second's work per call, and Ctrl-C takes effect between calls.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 512
_POLL_SECONDS = 0.1  # On Windows, only a wait that times out lets Ctrl-C through.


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


class _Job:
    """One call of `run_workers`. Helpers may join it until the caller has done its own part."""

    def __init__(self, body: Callable[[int, threading.Event], None]) -> None:
        self.stop = _Stop(_this_thread.stop)
        self.errors: list[BaseException] = []  # Of the helpers.
        self._body: Any = body  # None once it is closed.
        self._n_joined = self._n_running = 0
        self._lock, self._helpers_done = threading.Lock(), threading.Lock()
        self._helpers_done.acquire()

    def work(self, body: Callable[[int, threading.Event], None], worker: int) -> None:
        outer = _this_thread.stop
        try:
            _this_thread.stop = self.stop
            body(worker, self.stop)
        except _Stopped:
            pass
        finally:
            _this_thread.stop = outer

    def help(self) -> None:
        with self._lock:
            if (body := self._body) is None:
                return
            self._n_running += 1
            worker = self._n_joined = self._n_joined + 1
        try:
            self.work(body, worker)
        except BaseException as error:
            self.errors.append(error)
            self.stop.set()
        del body  # The caller may count on its arrays being freed when it goes on.
        with self._lock:
            self._n_running -= 1
            if self._body is None and not self._n_running:
                self._helpers_done.release()

    def close(self) -> None:
        """Let no more helpers join, and wait for those that have."""
        with self._lock:
            self._body = None
        while self._n_running:
            self._helpers_done.acquire(timeout=_POLL_SECONDS)


class _Pool:
    """As many threads as jobs have ever asked for at once.

    A fit on 16 threads starts dozens of jobs. With `ThreadPoolExecutor`, a future for each helper of each
    job took a twentieth of its time.
    """

    def __init__(self) -> None:
        self._invitations: SimpleQueue[_Job] = SimpleQueue()
        self._n_threads = self._n_wanted = 0
        self._lock = threading.Lock()

    def invite(self, job: _Job, n_helpers: int) -> None:
        with self._lock, contextlib.suppress(RuntimeError):  # No thread can start, as at interpreter exit.
            self._n_wanted += n_helpers
            while self._n_threads < min(self._n_wanted, _MAX_THREADS):
                threading.Thread(target=self._serve, name=f"nearwood_{self._n_threads}", daemon=True).start()
                self._n_threads += 1
        for _ in range(min(n_helpers, self._n_threads)):
            self._invitations.put(job)

    def release(self, n_helpers: int) -> None:
        with self._lock:
            self._n_wanted = max(self._n_wanted - n_helpers, 0)

    def _serve(self) -> None:
        while True:
            self._invitations.get().help()


@functools.cache
def _pool(process: int) -> _Pool:
    """Threads do not survive a fork, so each process id has its own pool."""
    return _Pool()


def run_workers(body: Callable[[int, threading.Event], None], threads: int) -> None:
    """Call `body(worker, stop)` on up to `threads` threads; the caller is worker 0.

    Bodies draw from a shared supply of work, as the other workers may never start. `stop` is set when one of
    them fails or is interrupted; all have returned before the error is raised here. That stops the work
    nested in them too, such as the trees of a forest.
    """
    if threads <= 1:
        body(0, _Stop(_this_thread.stop))
        _end_if_stopped()
        return
    job, pool = _Job(body), _pool(os.getpid())
    try:
        pool.invite(job, threads - 1)
        job.work(body, 0)
        job.close()
    except BaseException:
        job.stop.set()
        job.close()
        raise
    finally:
        pool.release(threads - 1)
    if job.errors:
        raise job.errors.pop(0)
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
