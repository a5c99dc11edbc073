"""What every kernel needs: compilation, its cache, and threads."""

from .compile import brief, inline, kernel, routine, view
from .pool import each_worker, run, slices, thread_count
from .progress import Progress

__all__ = [
    "Progress",
    "brief",
    "each_worker",
    "inline",
    "kernel",
    "routine",
    "run",
    "slices",
    "thread_count",
    "view",
]
