"""What every kernel needs: compilation, its cache, and threads."""

from .jit.decorators import cold_subkernel, inline_subkernel, kernel, subkernel, view_subkernel
from .progress import Progress
from .threads import chunk_ranges, parallel_map, run_workers, thread_count

__all__ = [
    "Progress",
    "cold_subkernel",
    "run_workers",
    "inline_subkernel",
    "kernel",
    "subkernel",
    "parallel_map",
    "chunk_ranges",
    "thread_count",
    "view_subkernel",
]
