"""Dictionary-encoding an Arrow text column, faster than Arrow's own `dictionary_encode`.

Category names are short and few. Padded with zeros, each fits one vector, so hashing and comparing it take no
branch that depends on its length. The hash table uses linear probing.
"""

from typing import Any

import numpy as np

from .._runtime import kernel
from .._runtime.jit.struct import Struct
from .._runtime.simd.vector import int64, load, load_scalar, movemask, reduce_add, reinterpret, store

_WIDTH = 32  # bytes in the longest name
_WORDS = _WIDTH // 4
_MAX_LEVELS = 1 << 14
_SLOT_BITS = 16  # The table is at most a quarter full, and a uint16 slot number wraps round by itself.
_MAX_PROBES = 64  # Past this the names collide badly, and Arrow takes over.
# 32 bytes of 255, then 32 of 0. A load at 32 - 3 gives 255, 255, 255, 0, ...: the mask for a name of 3 bytes.
_MASKS = np.repeat(np.array([255, 0], np.uint8), _WIDTH)
# A polynomial hash of the words, then Fibonacci hashing. Both multipliers come from the golden ratio.
_FACTORS = np.cumprod(np.full(_WORDS, 0x9E3779B1, np.uint32), dtype=np.uint32)
_FIBONACCI = 0x9E3779B97F4A7C15


class TextTable(Struct):
    offsets: np.ndarray  # Row i is data[offsets[i]:offsets[i + 1]].
    data: np.ndarray
    present: np.ndarray  # uint8 a row; empty if no row is missing
    masks: np.ndarray
    factors: np.ndarray
    slots: np.ndarray  # the hash table: 1 + a level, or 0
    names: np.ndarray  # (levels + 1, _WIDTH): each level, padded. The last is scratch.
    lengths: np.ndarray
    codes: np.ndarray


def factorize_text(array: Any) -> tuple[np.ndarray, list[str]] | None:
    """Each row's code, -1 for null, and the levels. None if they are too long or too many for this."""
    import pyarrow as pa

    array = array.cast(pa.large_string())
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    _, offsets, data = array.buffers()
    present = array.is_valid().to_numpy(zero_copy_only=False) if array.null_count else np.empty(0, bool)
    text = TextTable(
        offsets=np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset),
        data=np.frombuffer(data or b"", np.uint8),
        present=present.view(np.uint8),
        masks=_MASKS,
        factors=_FACTORS,
        slots=np.zeros(1 << _SLOT_BITS, np.uint16),
        names=np.empty((_MAX_LEVELS + 1, _WIDTH), np.uint8),
        lengths=np.empty(_MAX_LEVELS, np.int64),
        codes=np.empty(len(array), np.intp),
    )
    if (n_levels := _factorize_rows(text)) < 0:
        return None
    padded = text.names[:n_levels].tobytes()
    spans = zip(range(0, len(padded), _WIDTH), text.lengths[:n_levels].tolist(), strict=True)
    return text.codes, [padded[at : at + length].decode() for at, length in spans]


@kernel
def _factorize_rows(text: TextTable) -> int:
    """Fill `codes`. Return how many levels there are, or -1 to give up."""
    factors = load(text.factors, int64(0), _WORDS)
    n_levels = 0
    for row in range(len(text.codes)):
        start = load_scalar(text.offsets, row)
        length = load_scalar(text.offsets, row + 1) - start
        if len(text.present) and not load_scalar(text.present, row):
            text.codes[row] = -1
            continue
        if not 0 <= length <= _WIDTH:
            return -1
        if start + _WIDTH <= len(text.data):
            name = load(text.data, start, _WIDTH)
        else:  # A whole vector would reach past the end of the buffer.
            for at in range(length):
                text.names[_MAX_LEVELS, at] = text.data[start + at]
            name = load(text.names, int64(_MAX_LEVELS * _WIDTH), _WIDTH)
        name &= load(text.masks, _WIDTH - length, _WIDTH)
        hashed = np.uint64(reduce_add(reinterpret(name, np.uint32) * factors)) * np.uint64(_FIBONACCI)
        slot = np.uint16(hashed >> np.uint64(64 - _SLOT_BITS))
        probes = 0
        while True:
            level = int64(text.slots[slot]) - 1
            if level < 0 and n_levels < _MAX_LEVELS:
                level = n_levels
                n_levels += 1
                text.slots[slot] = level + 1
                text.lengths[level] = length
                store(text.names, level * _WIDTH, name)
                break
            if level < 0 or probes == _MAX_PROBES:
                return -1
            same = movemask(load(text.names, level * _WIDTH, _WIDTH) != name) == 0
            if same and load_scalar(text.lengths, level) == length:
                break
            slot = np.uint16(slot + 1)
            probes += 1
        store(text.codes, row, level)
    return n_levels
