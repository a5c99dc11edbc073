"""Moving the lines of a matrix by their numbers, several times as fast as NumPy where they are short."""

import numpy as np

from .._runtime import kernel
from .._runtime.simd.memory import prefetch
from .._runtime.simd.vector import int64, load_scalar, store

_AHEAD = 16  # Lines between asking for one and needing it.


@kernel
def _move_lines(packed: np.ndarray, spread: np.ndarray, numbers: np.ndarray, is_gathering: bool) -> None:
    """Copy between `packed[i]` and `spread[numbers[i]]`."""
    width = packed.shape[1]
    for line in range(len(numbers)):
        ahead = int64(load_scalar(numbers, min(line + _AHEAD, len(numbers) - 1))) * width
        prefetch(spread, ahead)
        prefetch(spread, ahead + width - 1)
        packed_at, spread_at = line * width, int64(load_scalar(numbers, line)) * width
        if is_gathering:
            for word in range(width):
                store(packed, packed_at + word, load_scalar(spread, spread_at + word))
        else:
            for word in range(width):
                store(spread, spread_at + word, load_scalar(packed, packed_at + word))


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
