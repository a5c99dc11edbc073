"""What every kernel needs: compilation, its cache, and threads."""

from .jit.decorators import (
    inline_subkernel,
    kernel,
    per_level_kernel,
    subkernel,
    view_subkernel,
)
from .progress import Progress, announce_compiling, work_clock
from .threads import chunk_ranges, for_each, parallel_map, run_workers, thread_count

__all__ = [
    "Progress",
    "announce_compiling",
    "chunk_ranges",
    "for_each",
    "inline_subkernel",
    "kernel",
    "parallel_map",
    "per_level_kernel",
    "run_workers",
    "subkernel",
    "thread_count",
    "view_subkernel",
    "work_clock",
]
