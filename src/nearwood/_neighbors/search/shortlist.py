"""The k-d tree's shortlist: the positions with the smallest lower bounds so far, sorted without branches.

An entry is a float64 sum whose lowest 31 bits are replaced by a position, so `minimum` and `maximum` move
both at once. The sum 1.5 is 0x3FF8_0000_0000_0000, and with position 7 it becomes 0x3FF8_0000_0000_0007. That
leaves the sum 21 bits of precision, which `ENTRY_ERROR` allows for.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.simd.vector import (
    last_lane,
    load,
    maximum,
    minimum,
    reinterpret,
    shift_in,
    splat,
    store,
)
from ..bits import round_up

ENTRY_ERROR = 1 + 2.0**-20
_RUN = 16  # Entries that are sorted in registers. LLVM takes other lengths apart in a loop.
MAX_SHORTLIST = 15 * _RUN  # An insertion touches every entry, so for a larger k a heap is cheaper.
_POSITION_BITS = 2**31 - 1
_MIN_SUM = 1e-300  # A sum of 0 with a position would be a subnormal number, which is slow on some CPUs.


def shortlist_length(k: int) -> int:
    """With room for more than k, so that its last entry can show that no good row was pushed out."""
    return round_up(k + 1, _RUN)


@inline_subkernel
def clear_shortlist(shortlist: np.ndarray) -> None:
    for start in range(0, len(shortlist), _RUN):
        store(shortlist, start, splat(np.inf, _RUN))


@inline_subkernel
def position_of(entry: float) -> int:
    return reinterpret(entry, np.int64) & _POSITION_BITS


@inline_subkernel
def _with_entry(run: Any, entry: float) -> Any:
    """A sorted vector with one more entry and without its last.

    To put 4 into (1, 3, 5, 7): shifting gives (0, 1, 3, 5), its maximum with 4 is (4, 4, 4, 5), and the
    minimum of that with the old vector is (1, 3, 4, 5).
    """
    return minimum(maximum(shift_in(0.0, run), entry), run)


@inline_subkernel
def add_to_shortlist(shortlists: np.ndarray, slot: int, total: float, position: int) -> None:
    """Insert a position by its sum. What falls off the end of one run goes into the next."""
    sum_bits = reinterpret(maximum(total, _MIN_SUM), np.int64) & ~_POSITION_BITS
    entry = reinterpret(sum_bits | position, np.float64)
    start = slot * shortlists.shape[1]
    stop = start + shortlists.shape[1]
    while True:
        run = load(shortlists, start, _RUN)
        store(shortlists, start, _with_entry(run, entry))
        start += _RUN
        if start == stop:
            break
        entry = maximum(entry, last_lane(run))
