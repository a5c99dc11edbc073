"""Guessing a query's limit from the first of the shuffled rows.

Without a guess, the limit starts at infinity and falls slowly, and most rows that are measured are pushed out
again. A guess cannot make an answer wrong. Where it was too low, a query ends with fewer than k rows, and is
searched again without guessing.
"""

import math
from typing import Any

import numpy as np

from ..._runtime import inline_subkernel
from ..._runtime.simd.int_dot import Instruction
from ..._runtime.simd.vector import (
    count_trailing_zeros,
    int64,
    load_scalar,
    maximum,
    movemask,
    reduce_max,
    reinterpret,
    splat,
    store,
)
from .quantize import QuantizedRows
from .tiles import POINTS, Six, dot_products, similarity

# The first guess is the farthest of the best rows of a few samples. It is too low only if each holds one of
# the k nearest. If each does so with a chance of one in ten, that happens to one query in a thousand.
_N_SAMPLES, _SAMPLES_IN_ONE_HIT = 3, 10
_MAX_SAMPLE_PANELS = 1024 // POINTS  # A power of two.
_MIN_SAMPLE_PANELS = 64 // POINTS
_MAX_SURE_SHARE = 8  # Of all panels, one in so many may be sampled for a sure limit.
NO_SAMPLES = np.empty((0, 0), np.int32)


def _as_samples(panels: np.ndarray, n_samples: int, size: int) -> np.ndarray:
    """Deal the first panels out in turn. None may hold padding."""
    size = min(size, _MAX_SAMPLE_PANELS, len(panels) // n_samples)
    if size < _MIN_SAMPLE_PANELS:
        return NO_SAMPLES
    return panels[: n_samples * size].reshape(size, n_samples).T.copy()


def samples_for_guess(panels: np.ndarray, n_panels: int, k: int) -> np.ndarray:
    """From these panels of shuffled rows, for a search of `n_panels` in all."""
    return _as_samples(panels[:-1], _N_SAMPLES, n_panels // (_SAMPLES_IN_ONE_HIT * k))


def samples_for_sure_limit(panels: np.ndarray, k: int) -> np.ndarray:
    """From panels in any order. With k samples, k rows are within the limit."""
    without_padding = panels[panels != panels.max()]
    return _as_samples(without_padding, k, len(panels) // (_MAX_SURE_SHARE * k))


@inline_subkernel
def _keep_best(best: Any, scores: Any, place: int) -> Any:
    """A score's lowest bits are replaced by its panel's place in the sample, so `maximum` keeps both."""
    marked = (reinterpret(scores, np.int32) & -_MAX_SAMPLE_PANELS) | place
    return maximum(reinterpret(marked, np.float32), best)


@inline_subkernel
def _position_of_best(best: Any, panels: np.ndarray) -> int:
    highest = reduce_max(best)
    place = reinterpret(highest, np.int32) & (_MAX_SAMPLE_PANELS - 1)
    return int64(load_scalar(panels, place)) * POINTS + count_trailing_zeros(movemask(best == highest))


@inline_subkernel
def find_likeliest(
    dot: Instruction,
    points: QuantizedRows,
    panels: np.ndarray,
    queries: QuantizedRows,
    six: Six,
    thresholds: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write, for each of six queries, the position in these panels that seems nearest."""
    a = b = c = d = e = f = splat(np.float32(-np.inf), POINTS)
    for place in range(len(panels)):
        panel = int64(load_scalar(panels, place))
        dots = dot_products(dot, points, panel, queries, six)
        a = _keep_best(a, similarity(dots[0], points, panel, thresholds, six[0]), place)
        b = _keep_best(b, similarity(dots[1], points, panel, thresholds, six[1]), place)
        c = _keep_best(c, similarity(dots[2], points, panel, thresholds, six[2]), place)
        d = _keep_best(d, similarity(dots[3], points, panel, thresholds, six[3]), place)
        e = _keep_best(e, similarity(dots[4], points, panel, thresholds, six[4]), place)
        f = _keep_best(f, similarity(dots[5], points, panel, thresholds, six[5]), place)
    for member, best in enumerate((a, b, c, d, e, f)):
        store(out, member, _position_of_best(best, panels))


def guess_margin(k: int) -> float:
    """For `guess_capacity`. A larger k has more moments at which to guess wrong."""
    return 2.6 + 0.15 * math.log(k + 1)


def guess_capacity(k: int, share: float, margin: float) -> int:
    """How many of the k nearest lie in this share of the shuffled rows, at most, for nearly every query.

    Their number is binomial, and this is its mean plus `margin` standard deviations, plus a little for the
    skew at small means. Keeping only so many tightens the limit early.
    """
    return min(k, int(k * share + margin * np.sqrt(k * share * (1 - share)) + 2.4))


compiled_guess_capacity = inline_subkernel(guess_capacity)
