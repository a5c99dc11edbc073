"""Keeping Ctrl-C away from the compiler.

Python raises KeyboardInterrupt in the main thread, at any instruction. Between a call to LLVM and the release
of its lock, that would leave the lock held and hang every later compilation. So the main thread never
compiles: it waits for another, which gives up at a safe point if the wait is interrupted.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

_this_thread = threading.local()


def compile_off_main_thread(compile_for: Callable[..., Any], *arguments: Any) -> Any:
    """`compile_for(*arguments)`, on a thread that signals do not reach."""
    if threading.current_thread() is not threading.main_thread():
        return compile_for(*arguments)
    abandoned = threading.Event()
    helper = ThreadPoolExecutor(1, "nearwood-compiler", setattr, (_this_thread, "abandoned", abandoned))
    try:
        try:
            job = helper.submit(compile_for, *arguments)
        except RuntimeError:  # No thread can start, as at interpreter exit.
            return compile_for(*arguments)
        while not job.done():
            wait([job], 0.1)  # On Windows, only a wait that times out lets Ctrl-C through.
        return job.result()
    finally:
        abandoned.set()
        helper.shutdown(wait=False)


def stop_if_abandoned() -> None:
    """The compiler calls this where it can safely stop, so that an interrupted program can exit."""
    if hasattr(_this_thread, "abandoned") and _this_thread.abandoned.is_set():
        raise KeyboardInterrupt
