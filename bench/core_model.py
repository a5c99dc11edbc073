"""A model of a job's time on more cores than this machine has, from CPU clocks alone. It needs Linux.

The job runs once, cut up as for that many threads, and each of its phases is timed:

- What the calling thread does between phases is serial. So is waking a phase's threads.
- A list of items, such as columns or trees, goes in order to the next free core. So 100 equal trees take
  7 rounds on 16 cores, and one column keeps one core busy.
- Threads that hand work to each other as they run dry, as on the subtrees of a tree, share it evenly.
- Within a phase, threads queue for the GIL. The share of time for which they hold it is sampled.

Every core is taken to be as fast as this one. Memory bandwidth, shared caches and the time that a woken
thread takes to start are left out, so a real machine will gain less.
"""

import contextlib
import ctypes
import heapq
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from unittest.mock import patch

import numba.extending
import numpy as np

from nearwood._runtime import threads as pool

_SAMPLE_SECONDS = 0.001  # Of CPU time. The operating system may round it up to its tick.
_MAX_KINDS = 256


@numba.extending.intrinsic
def _pointer_to(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return numba.types.voidptr(address), generate


@dataclass
class Span:
    """What one thread does, and the phases that it waits for."""

    seconds: float = 0.0
    phases: list["Phase"] = field(default_factory=list)


@dataclass
class Phase:
    name: str
    kind: int  # Phases that run the same code have their samples of the GIL in common.
    threads: int
    items: list[Span]


class Prediction(NamedTuple):
    """All in seconds."""

    elapsed: float
    work: float  # Of all threads together.
    serial: float  # Outside any phase.
    holding_gil: float  # Within phases.


def gil_slowdown(threads: int, share: float) -> float:
    """By mean value analysis, for threads that each need one lock for this share of their time."""
    queue = 0.0
    for n in range(1, threads + 1):
        at_lock = share * (1 + queue)
        cycle = at_lock + 1 - share
        queue = n * at_lock / cycle
    return cycle


def _sampler(kind_now: np.ndarray, samples: np.ndarray) -> Any:
    """A signal handler that counts whether its thread holds the GIL. One in Python would itself take it."""
    holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
    kind_address, samples_address = kind_now.ctypes.data, samples.ctypes.data

    @numba.cfunc("void(int32)")
    def sample(_: int) -> None:
        kind = numba.carray(_pointer_to(kind_address), 1, np.int64)[0]
        numba.carray(_pointer_to(samples_address), (_MAX_KINDS, 2), np.int64)[kind, holds_gil()] += 1

    return sample


def _caller_outside_the_pool() -> str:
    """The function and line that start a phase."""
    frame = sys._getframe()
    while frame.f_code.co_filename in (__file__, contextlib.__file__, pool.__file__):
        frame = frame.f_back
    return f"{frame.f_code.co_qualname}:{frame.f_lineno}"


class CoreModel:
    """Times the phases of jobs, and predicts from them. The more jobs, the more samples of the GIL."""

    def __init__(self) -> None:
        self._kinds: dict[Any, int] = {}
        self._kind_now = np.zeros(1, np.int64)  # 0 outside any phase.
        self._samples = np.zeros((_MAX_KINDS, 2), np.int64)  # By kind: without the GIL, and with it.
        self._span = Span()
        self._run_workers, self._for_each = pool.run_workers, pool.for_each
        self._caller = threading.get_ident()
        self._handler = _sampler(self._kind_now, self._samples)

    def record(self, job: Callable[[], object]) -> Span:
        """The job must have run before, so that all its modules and kernels are loaded."""
        with self._sampling(), self._in_place_of_the_pool():
            return self._timed(job)

    def predict(self, span: Span, cores: int) -> Prediction:
        return Prediction(*np.sum(list(self.by_phase(span, cores).values()), axis=0))

    def by_phase(self, span: Span, cores: int) -> dict[str, Prediction]:
        """The totals of the phases that start at each place in the code."""
        totals: dict[str, Any] = {"serial": np.array([span.seconds, span.seconds, span.seconds, 0.0])}
        for phase in span.phases:
            totals[phase.name] = np.add(totals.get(phase.name, 0.0), self._predict_phase(phase, cores))
        return {name: Prediction(*total) for name, total in totals.items()}

    def _predict_phase(self, phase: Phase, cores: int) -> Prediction:
        free_at = [0.0] * cores
        work = holding_gil = 0.0
        share = self._samples[phase.kind, 1] / max(self._samples[phase.kind].sum(), 1)
        slowdown = gil_slowdown(min(phase.threads, len(phase.items)), share)
        for item in phase.items:
            predicted = self.predict(item, cores)
            width = min(max((inner.threads for inner in item.phases), default=1), cores)
            start = max(heapq.heappop(free_at) for _ in range(width))
            for _ in range(width):
                heapq.heappush(free_at, start + predicted.elapsed * slowdown)
            work += predicted.work
            holding_gil += predicted.holding_gil + share * item.seconds
        return Prediction(max(free_at), work, 0.0, holding_gil)

    def _timed(self, job: Callable[[], object]) -> Span:
        """By the thread's clock: while it is sampled, that of the process moves only in ticks."""
        outer, span = self._span, Span()
        self._span = span
        began = time.thread_time()
        job()
        span.seconds += time.thread_time() - began
        self._span = outer
        return span

    @contextlib.contextmanager
    def _phase(self, threads: int) -> Iterator[list[Span]]:
        self._run_workers(lambda worker, stop: None, threads)  # The cost of waking them.
        outer_kind, name = self._kind_now[0], _caller_outside_the_pool()
        phase = Phase(name, self._kinds.setdefault(name, len(self._kinds) + 1), threads, [])
        self._kind_now[0] = phase.kind
        began = time.thread_time()
        yield phase.items
        self._span.seconds -= time.thread_time() - began
        self._span.phases.append(phase)
        self._kind_now[0] = outer_kind

    def _timed_for_each(self, action: Any, items: Sequence[Any], threads: int) -> None:
        threads = min(threads, len(items))
        if threads < 2 or threading.get_ident() != self._caller:
            return self._for_each(action, items, 1)
        with self._phase(threads) as spans:
            for number, item in enumerate(items):
                spans.append(self._timed(lambda: action(number % threads, item)))  # noqa: B023

    def _timed_run_workers(self, body: Any, threads: int) -> None:
        if threads < 2 or threading.get_ident() != self._caller:
            return self._run_workers(body, threads)
        seconds = []

        def timed(worker: int, stop: threading.Event) -> None:
            began = time.thread_time()
            body(worker, stop)
            seconds.append(time.thread_time() - began)

        with self._phase(threads) as spans:
            self._run_workers(timed, threads)
            spans += [Span(sum(seconds) / threads)] * threads

    @contextlib.contextmanager
    def _in_place_of_the_pool(self) -> Iterator[None]:
        modules = [module for name, module in sys.modules.items() if name.startswith("nearwood.")]
        with contextlib.ExitStack() as stack:
            for name, timed in ("for_each", self._timed_for_each), ("run_workers", self._timed_run_workers):
                for module in modules:
                    if name in vars(module):
                        stack.enter_context(patch.object(module, name, timed))
            yield

    @contextlib.contextmanager
    def _sampling(self) -> Iterator[None]:
        ctypes.CDLL(None).signal(signal.SIGPROF, ctypes.c_void_p(self._handler.address))
        signal.setitimer(signal.ITIMER_PROF, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.signal(signal.SIGPROF, signal.SIG_IGN)
