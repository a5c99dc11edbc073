"""One library on one workload. This runs in the library's own process."""

import ctypes
import gc
import platform
import re
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from joblib.externals.loky import get_reusable_executor

from .libraries import Order
from .tasks import Trial
from .workloads import WORKLOADS

REHEARSAL_ROWS = 2_000
ENOUGH_SECONDS = 0.7  # A call is repeated until this much time is spent on it,
MOST_CALLS = 2_000  # or this often.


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


def lap(name: str, library: str, threads: int, repeat: bool) -> dict[str, Any]:
    """The best time of an answer that has passed its check. A slow call is made only once."""
    warnings.simplefilter("ignore")
    workload = WORKLOADS[name]
    order = Order(workload.model, workload.params, threads, workload.data())
    task = workload.task if library.startswith("nearwood") else workload.peer_task or workload.task
    if workload.rehearse:
        few = order.data.head(REHEARSAL_ROWS if order.data.X.shape[1] < 500 else 50)
        with task(library, order._replace(data=few)) as trial:
            trial.run()
    with task(library, order) as trial:
        gc.collect()
        risen = watch_memory()
        began = time.perf_counter()
        best, answer = timed(trial)
        spent, memory = time.perf_counter() - began, risen()
        score = trial.judge(answer)
        del answer
        deadline = time.perf_counter() + ENOUGH_SECONDS
        may_have_compiled = library.startswith("nearwood") and workload.rehearse
        for _ in range(MOST_CALLS if repeat and (spent < 2 * ENOUGH_SECONDS or may_have_compiled) else 0):
            best = min(best, timed(trial)[0])
            if time.perf_counter() + best > deadline:
                break
    if workload.model == "bagging":  # joblib's idle workers would keep this process alive for five minutes.
        get_reusable_executor().shutdown()
    return {"seconds": best, "score": score, "memory": memory if workload.rehearse else None}
