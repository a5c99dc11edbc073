"""Counting the draws of `RandomState(seed).randint(n, size=...)`, without listing them or holding the GIL.

That generator is MT19937 (Matsumoto and Nishimura, 1998). `randint` keeps as many low bits of each word as
n - 1 has, and draws again if they make n or more. NumPy has frozen both.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, kernel

_N_WORDS, _MIDDLE = 624, 397
_MAX_CALL_DRAWS = 2**24  # Few enough that Ctrl-C is not kept waiting.
u32: Any = np.uint32  # Numba widens every result. Narrowing it again keeps eight words to a vector.


def count_draws(seed: int, n: int, n_draws: int) -> np.ndarray:
    """How often each of range(n) is drawn, as float64."""
    counts = np.zeros(n + 1)  # The last is for the words that are refused.
    state, picks = np.empty(_N_WORDS + 1, np.uint32), np.empty(_N_WORDS, np.uint32)
    mask, n_counted = (1 << (int(n) - 1).bit_length()) - 1, 0
    state[0] = seed
    while n_counted < n_draws:
        n_counted = _count_draws(state, picks, mask, counts, n_counted, int(n_draws))
    return counts[:n]


@kernel
def _count_draws(
    state: np.ndarray, picks: np.ndarray, mask: int, counts: np.ndarray, n_counted: int, n_draws: int
) -> int:
    """Count some more draws, and return how many that makes. At first, `state` holds only the seed."""
    if n_counted == 0:
        for i in range(1, _N_WORDS):
            state[i] = 1812433253 * (state[i - 1] ^ (state[i - 1] >> 30)) + i
    n, enough = len(counts) - 1, min(n_counted + _MAX_CALL_DRAWS, n_draws)
    while n_counted < enough:
        _twist(state)
        for i in range(_N_WORDS):
            picks[i] = min(u32(_temper(state[i]) & mask), u32(n))
        for i in range(_N_WORDS):
            counts[picks[i]] += 1.0
            n_counted += picks[i] < n
            if n_counted == n_draws:
                break
    return n_counted


@inline_subkernel
def _twist(state: np.ndarray) -> None:
    """The words form a ring, so the first is repeated after the last."""
    for i in range(_N_WORDS - _MIDDLE):
        state[i] = _next_word(state[i], state[i + 1], state[i + _MIDDLE])
    state[_N_WORDS] = state[0]
    for i in range(_N_WORDS - _MIDDLE, _N_WORDS):
        state[i] = _next_word(state[i], state[i + 1], state[i + _MIDDLE - _N_WORDS])


@inline_subkernel
def _next_word(word: int, following: int, middle: int) -> int:
    joined = u32((word & 0x80000000) | (following & 0x7FFFFFFF))
    return u32(middle ^ (joined >> 1) ^ (0x9908B0DF * (joined & 1)))


@inline_subkernel
def _temper(word: int) -> int:
    word = u32(word ^ (word >> 11))
    word = u32(word ^ ((word << 7) & 0x9D2C5680))
    word = u32(word ^ ((word << 15) & 0xEFC60000))
    return u32(word ^ (word >> 18))
