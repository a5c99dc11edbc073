"""Compiling the listed kernels ahead of their use, on every core.

Most of the time goes to Numba's front end, which is Python, so the work is divided among processes.
"""

import contextlib
import gc
from collections.abc import Iterator
from concurrent.futures import as_completed
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor

from ..threads import thread_count
from . import cache, signatures
from .levels import Level, assume_level, shipped_levels, target_level

_MAX_PROCESSES = 16  # Beyond this, the slowest kernel alone sets the time. Each takes about 1 GB.
# Compiling makes millions of objects. At Python's default of 700, collecting them takes 14% of the time.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def build_shipped_kernels(folder: str) -> None:
    """Fill a folder with the kernels of every shipped level of this architecture."""
    lines = signatures.kernel_lines()
    per_level = [line for line in lines if signatures.kernel_of(line).per_level]
    work = {level: lines if level.baseline == level.name else per_level for level in shipped_levels()}
    for symbol, object_file in compile_lines(work):
        cache.write_to(Path(folder), symbol, object_file)


def compile_lines(lines_by_level: dict[Level, list[str]]) -> Iterator[tuple[str, bytes]]:
    """The symbol and the object file for each line of the list of signatures, at each level."""
    max_lines = max(map(len, lines_by_level.values()))
    level_names = {level.name for level in lines_by_level}
    with contextlib.ExitStack() as stack:
        jobs = []
        for level, lines in lines_by_level.items():
            # A kernel's constants depend on the level, so each level has processes of its own.
            share = min(thread_count(None), _MAX_PROCESSES) * len(lines) // max_lines
            pool = ProcessPoolExecutor(max(1, share), initializer=_start_process, initargs=[level])
            stack.callback(pool.shutdown, kill_workers=True)
            jobs += [pool.submit(_compile_line, line, level_names) for line in lines]
        for job in as_completed(jobs):
            yield from job.result()


def _start_process(level: Level) -> None:
    assume_level(level)
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def _compile_line(line: str, level_names: set[str]) -> list[tuple[str, bytes]]:
    """Nothing, if the level lacks an instruction, or the processes of another level make the same code."""
    try:
        kernel, signature = signatures.parse(line)
    except signatures.Unavailable:
        return []
    if kernel.level(signature).name in level_names - {target_level().name}:
        return []
    return [(kernel.symbol(signature), kernel.object_file(signature))]
