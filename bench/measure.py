"""One library on one workload. This runs in the library's own process."""

import ctypes
import gc
import math
import platform
import re
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from joblib.externals.loky import get_reusable_executor

from .libraries import RunConfig
from .tasks import Trial
from .workloads import WORKLOADS

WARM_UP_ROWS = 2_000
MIN_TRY_SECONDS = 0.05  # A try repeats a quicker call for this long, and counts its best time.


def watch_memory() -> Callable[[], int | None]:
    """A function that tells by how many bytes the peak has risen since now. Only Linux can reset a peak."""
    if platform.libc_ver()[0] != "glibc":
        return lambda: None

    def peak() -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak()
    return lambda: peak() - before


def timed(trial: Trial) -> tuple[float, Any]:
    began = time.perf_counter()
    answer = trial.run()
    seconds = time.perf_counter() - began
    return trial.clock(answer) if trial.clock else seconds, answer


def best_within(trial: Trial, seconds: float) -> float:
    """The best time of the calls that start within so many seconds."""
    best, deadline = math.inf, time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        best = min(best, timed(trial)[0])
    return best


def measure(name: str, library: str, threads: int, n_tries: int, slow_seconds: float) -> dict[str, Any]:
    """The time of each try, for an answer that has passed its check. A slow first try is the only one."""
    warnings.simplefilter("ignore")
    workload = WORKLOADS[name]
    config = RunConfig(workload.model, workload.params, threads, workload.data())
    task = workload.task if library.startswith("nearwood") else workload.peer_task or workload.task
    if workload.warm_up:
        few = config.data.head(WARM_UP_ROWS if config.data.X.shape[1] < 500 else 50)
        with task(library, config._replace(data=few)) as trial:
            trial.run()
    with task(library, config) as trial:
        gc.collect()
        risen = watch_memory()
        first, answer = timed(trial)
        memory = risen()
        score = trial.check(answer)
        del answer
        tries = [min(first, best_within(trial, MIN_TRY_SECONDS - first))]
        if tries[0] <= slow_seconds:
            tries += [best_within(trial, MIN_TRY_SECONDS) for _ in range(n_tries - 1)]
    if workload.model == "bagging":  # joblib's idle workers would keep this process alive for five minutes.
        get_reusable_executor().shutdown()
    return {"tries": tries, "score": score, "memory": memory if workload.warm_up else None}
