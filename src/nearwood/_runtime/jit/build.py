"""Compiling the listed kernels ahead of their use, on every core.

Most of the time goes to Numba's front end, which is Python, so the work is divided among processes.
"""

import contextlib
from collections.abc import Iterator
from concurrent.futures import as_completed
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor

from ..threads import thread_count
from . import cache, signatures
from .levels import Level, assume_level, shipped_levels

_MAX_PROCESSES = 16  # Beyond this, the slowest kernel alone sets the time. Each takes about 400 MB.


def compile_lines(lines_by_level: dict[Level, list[str]]) -> Iterator[tuple[str, bytes]]:
    """The symbol and the object file for each line of the list of signatures, at each level."""
    most_lines = max(map(len, lines_by_level.values()))
    with contextlib.ExitStack() as stack:
        jobs = []
        for level, lines in lines_by_level.items():
            # A kernel's constants depend on the level, so each level has processes of its own.
            share = min(thread_count(None), _MAX_PROCESSES) * len(lines) // most_lines
            pool = ProcessPoolExecutor(max(1, share), initializer=assume_level, initargs=[level])
            stack.callback(pool.shutdown, kill_workers=True)
            jobs += [pool.submit(_compile_line, line) for line in lines]
        for job in as_completed(jobs):
            yield from job.result()


def _compile_line(line: str) -> list[tuple[str, bytes]]:
    try:
        kernel, signature = signatures.parse(line)
    except signatures.Unavailable:
        return []
    return [(kernel.symbol(signature), kernel.object_file(signature))]


def build_shipped_kernels(folder: str) -> None:
    """Fill a folder with the kernels of every shipped level of this architecture."""
    lines = signatures.kernel_lines()
    per_level = [line for line in lines if signatures.kernel_of(line).per_level]
    work = {level: lines if level.baseline == level.name else per_level for level in shipped_levels()}
    for symbol, object_file in compile_lines(work):
        cache.write_to(Path(folder), symbol, object_file)
