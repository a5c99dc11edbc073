"""The *narrow* binned columns, those of very few bins, packed into a bit for each bin but their first.

A node's rows lie scattered in the codes, so counting them is bound by memory. 44 binary columns take 8 bytes
a row here, in place of 44. A row has a word for each 32 columns and each code from 1 up, in that order.
"""

import numpy as np

from ...._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ...._runtime.simd.vector import load, movemask
from ..records import unsigned
from .binning import CODE_LANES, BinnedColumns

WORD_BITS = 32
_MAX_NARROW_BINS = 4  # Up to here, a bit for each bin is counted more quickly than a code for each cell.
_MIN_NARROW_COLUMNS = 4  # Fewer are counted as quickly one at a time.
_TASK_CELLS = 2**22  # About a millisecond's worth.
NO_CODE_BITS = np.empty((0, 0, 0), np.uint32)


def pack_codes(binned: BinnedColumns, threads: int) -> np.ndarray:
    """uint32 (rows, groups of columns, codes - 1). The bits of other columns mean nothing."""
    narrow_bins = binned.n_bins[(binned.n_bins > 1) & (binned.n_bins <= _MAX_NARROW_BINS)]
    if len(narrow_bins) < _MIN_NARROW_COLUMNS:
        return NO_CODE_BITS
    n_rows, n_columns = len(binned.codes) - CODE_LANES, binned.codes.shape[1]
    bits = np.empty((n_rows, -(-n_columns // WORD_BITS), narrow_bins.max() - 1), np.uint32)
    ranges = chunk_ranges(n_rows, _TASK_CELLS // n_columns + 1)
    parallel_map(lambda rows: _pack_rows(binned.codes, bits, *rows), ranges, threads)
    return bits


@kernel
def _pack_rows(codes: np.ndarray, bits: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        for group in range(bits.shape[1]):
            cells = load(codes, row * codes.shape[1] + group * WORD_BITS, WORD_BITS)
            for j in range(bits.shape[2]):
                bits[unsigned(row), group, j] = movemask(cells == j + 1)


@inline_subkernel
def is_narrow(bits: np.ndarray, n_bins: int) -> bool:
    return 1 < n_bins <= bits.shape[2] + 1


@inline_subkernel
def bit_of(bits: np.ndarray, bin_column: int, code: int) -> int:
    """Where a row has the bit for this code, counted through all its words."""
    word = (bin_column // WORD_BITS) * bits.shape[2] + code - 1
    return word * WORD_BITS + bin_column % WORD_BITS
