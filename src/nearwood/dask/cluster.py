"""Where tasks run: on the current client's workers, or without a client on this machine's threads."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
from dask.delayed import Delayed, delayed
from dask.utils import parse_bytes
from distributed import futures_of, get_client, wait
from distributed.comm import get_address_host
from distributed.system import MEMORY_LIMIT

from .._runtime import thread_count

WORKING_SHARE = 0.35  # Of a worker's memory, for growing. The rest is for Python, Dask and rows in transit.
_LOOPBACK = ("127.0.0.1", "::1")
_FAN_IN = 4  # Results merged by one task. More would make fewer rounds, but each would hold more at once.


def broadcast(value: Any) -> Delayed:
    """A value as a task of its own, which each worker fetches one time however many tasks use it."""
    return delayed(_Opaque(value), traverse=False)()


class _Opaque:
    """Keeps Dask from searching a value for tasks, and from copying it into the tasks that use it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def on_worker(location: str) -> AbstractContextManager[None]:
    """Tasks made within prefer this worker. Dask would scatter many tasks that share few inputs."""
    return dask.annotate(workers=[location], allow_other_workers=True) if location else nullcontext()


def reduce(merge: Callable[..., Any], parts: list[Delayed]) -> Delayed:
    """Merge a few at a time, so that no one process has to hold all the parts."""
    while len(parts) > 1:
        parts = [delayed(merge)(*parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return parts[0]


class Cluster:
    """`workers` processes, each with at least `threads` threads and `memory` bytes."""

    client: Any
    addresses: list[str]  # Of the workers; one empty text without a client.
    workers: int
    threads: int
    memory: int
    _options: dict[str, Any]

    def __init__(self, n_jobs: int | None, memory_limit: Any = None) -> None:
        try:
            self.client = get_client()
        except ValueError:
            self.client = None
        if self.client is None:
            self.addresses = [""]
            self.threads = thread_count(n_jobs)
            self.memory = MEMORY_LIMIT
            self._options = {"scheduler": "threads", "num_workers": self.threads}
        else:
            self.client.wait_for_workers(1)
            by_address = self.client.scheduler_info(n_workers=-1)["workers"]
            self.addresses = list(by_address)
            workers = by_address.values()
            self.threads = min(worker["nthreads"] for worker in workers)
            self.memory = min(worker["memory_limit"] or MEMORY_LIMIT // len(workers) for worker in workers)
            self._options = {"scheduler": self.client}
        self.workers = len(self.addresses)
        if memory_limit is not None:
            self.memory = _bytes(memory_limit)

    def compute(self, tasks: list[Delayed]) -> list[Any]:
        return list(dask.compute(*tasks, **self._options))

    def persist(self, tasks: list[Delayed]) -> list[Delayed]:
        return list(dask.persist(*tasks, **self._options))

    def keep(self, tasks: list[Delayed]) -> list[Delayed]:
        """Persist on workers, which can spill. Without any, the tasks run again whenever they are needed."""
        return self.persist(tasks) if self.client else tasks

    def locations(self, parts: list[Delayed]) -> list[str]:
        """The worker that holds each persisted part, once it is done; empty without a client."""
        if self.client is None:
            return [""] * len(parts)
        futures = futures_of(parts)
        wait(futures)
        holders = self.client.who_has(futures)
        return [min(holders.get(part.key, ()), default="") for part in parts]

    def batches(self, parts: list[Delayed], sizes: list[int], share: float) -> list[list[Delayed]]:
        """Divide each worker's parts into lists, each for one task. `sizes` are in bytes.

        Every thread of a worker gets equally many lists. On a cluster none is much over this share of memory.
        """
        held = defaultdict(list)
        for location, part, size in zip(self.locations(parts), parts, sizes, strict=True):
            held[location].append((part, size))
        batches = []
        for own in held.values():
            bytes_per_thread = sum(size for _, size in own) / self.threads
            per_thread = math.ceil(bytes_per_thread / (share * self.memory)) if self.client else 1
            n_batches = self.threads * per_thread
            batches += [[part for part, _ in own[at::n_batches]] for at in range(min(n_batches, len(own)))]
        return batches

    @property
    def is_local_processes(self) -> bool:
        """Whether there are several workers, which only this machine can reach."""
        return self.workers > 1 and all(get_address_host(address) in _LOOPBACK for address in self.addresses)

    def on_workers(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """What the function returns on each worker, or the exception that it raises."""
        return list(self.client.run(function, *arguments, on_error="return").values())

    def everywhere(self, function: Callable[[str], None], argument: str) -> None:
        """Call the function on every worker that still answers, and in this process."""
        if self.client is not None and self.client.status == "running":
            self.client.run(function, argument, on_error="ignore")
        function(argument)


def _bytes(limit: Any) -> int:
    try:
        if (size := parse_bytes(limit)) > 1:
            return size
    except (ValueError, OverflowError, AttributeError):
        pass
    raise ValueError(f"memory_limit={limit!r} is not a size. Use a number of bytes, or text such as '4GB'.")
