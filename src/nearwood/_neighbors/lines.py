"""Moving the lines of a matrix. Where they are short, this is several times as fast as indexing by NumPy."""

import numpy as np

from .._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from .._runtime.simd.memory import prefetch
from .._runtime.simd.vector import int64, load, load_scalar, store

_AHEAD = 16  # Lines between asking for one and needing it.
_CACHED_WORDS = 1 << 18
_CELLS_PER_TASK = 1 << 18
_PAGE_BYTES = 4096


@inline_subkernel
def _copy_words(source: np.ndarray, start: int, target: np.ndarray, place: int, count: int) -> None:
    """In pieces of 8, 4, 2 and 1. The loop that LLVM would make takes longer to start than a short line."""
    done = 0
    while done + 8 <= count:
        store(target, place + done, load(source, start + done, 8))
        done += 8
    if count & 4:
        store(target, place + done, load(source, start + done, 4))
        done += 4
    if count & 2:
        store(target, place + done, load(source, start + done, 2))
        done += 2
    if count & 1:
        store(target, place + done, load_scalar(source, start + done))


@kernel
def _move_lines(packed: np.ndarray, spread: np.ndarray, numbers: np.ndarray, is_gathering: bool) -> None:
    """Copy between `packed[i]` and `spread[numbers[i]]`."""
    width = packed.shape[1]
    for line in range(len(numbers)):
        if spread.size > _CACHED_WORDS:
            ahead = int64(load_scalar(numbers, min(line + _AHEAD, len(numbers) - 1))) * width
            prefetch(spread, ahead)
            prefetch(spread, ahead + width - 1)
        packed_at, spread_at = line * width, int64(load_scalar(numbers, line)) * width
        if is_gathering:
            _copy_words(spread, spread_at, packed, packed_at, width)
        else:
            _copy_words(packed, packed_at, spread, spread_at, width)


def _is_words(matrix: np.ndarray) -> bool:
    """Whether the kernel's one signature fits it."""
    return matrix.itemsize % 4 == 0 and matrix.flags.carray


def gather_lines(matrix: np.ndarray, numbers: np.ndarray, padding: int = 0) -> np.ndarray:
    """`matrix[numbers]`, and then `padding` lines of zeros. The numbers are int32."""
    out = np.empty((len(numbers) + padding, matrix.shape[1]), matrix.dtype)
    out[len(numbers) :] = 0
    if _is_words(matrix):
        _move_lines(out.view(np.int32), matrix.view(np.int32), numbers, True)
    else:
        out[: len(numbers)] = matrix.take(numbers, axis=0)
    return out


def scatter_lines(matrix: np.ndarray, numbers: np.ndarray, lines: np.ndarray) -> None:
    """`matrix[numbers] = lines`, for C-ordered arrays of one dtype of four or eight bytes."""
    _move_lines(lines.view(np.int32), matrix.view(np.int32), numbers, False)


def copy_lines(target: np.ndarray, source: np.ndarray, threads: int) -> None:
    """Fill the first lines of `target`. Fresh memory is slow to fill, so threads share that."""
    spans = [slice(*span) for span in chunk_ranges(len(source), _CELLS_PER_TASK // source.shape[1])]
    parallel_map(lambda span: np.copyto(target[span], source[span]), spans, threads)


def empty_lines(n_lines: int, width: int, dtype: type, threads: int) -> np.ndarray:
    """`np.empty`, for `scatter_lines`. Each thread would else wait for the system to clear the same pages."""
    out: np.ndarray = np.empty((n_lines, width), dtype)
    if threads > 1 and out.size >= 4 * _CELLS_PER_TASK:
        cells = out.reshape(-1)
        spans = [
            slice(*span, _PAGE_BYTES // out.itemsize) for span in chunk_ranges(out.size, _CELLS_PER_TASK)
        ]
        parallel_map(lambda span: np.copyto(cells[span], 0), spans, threads)
    return out
