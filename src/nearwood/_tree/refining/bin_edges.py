"""Where bins end. The choice only decides how many passes a node takes, never its split."""

import math

import numpy as np

from ..growing.criteria.statistics import COUNT
from .histograms import HIGH, LOW
from .split_search import Bins, SplitResult

_N_QUANTILES = 256  # The bins of a column in a node's first pass.
# An unresolved bin is divided into this many. With few, a node needs many passes; with many, a pass is large.
_MIN_PIECES, _MAX_PIECES = 16, 1024
_MAX_PIECES_PER_ROW = 32  # That nearly always leaves each value in a bin of its own.
_LARGEST = np.finfo(np.float64).max


def with_last_bins(edges: np.ndarray) -> np.ndarray:
    """Ascending edges, completed by a bin for all larger cells and one for the missing ones."""
    return np.append(edges[edges < np.inf], [np.inf, np.nan])


def quantile_edges(sample: np.ndarray) -> np.ndarray:
    """Each distinct value of a column's sample if they are few; otherwise evenly spaced ones."""
    known = np.sort(sample[~np.isnan(sample)]).astype(np.float64)
    distinct = np.unique(known)
    if len(distinct) < _N_QUANTILES:
        return distinct
    return np.unique(known[np.arange(1, _N_QUANTILES) * len(known) // _N_QUANTILES])


def fewer_edges(edges: np.ndarray, max_bins: int) -> np.ndarray:
    stride = max(1, math.ceil(len(edges) / max(max_bins, _MIN_PIECES)))
    return edges[stride // 2 :: stride]


def finer_edges(bins: dict[int, Bins], result: SplitResult, max_bins: int) -> dict[int, np.ndarray]:
    """New edges for a node's columns with unresolved bins, about `max_bins` in all.

    If the unresolved bins are too many to divide them all, those of the highest upper bounds go first.
    """
    upper_bounds = np.concatenate(list(result.upper_bounds.values()))
    n_unresolved = np.count_nonzero(upper_bounds > -np.inf)
    n_pieces = int(np.clip(max_bins // n_unresolved, _MIN_PIECES, _MAX_PIECES))
    n_chosen = min(n_unresolved, max(max_bins // n_pieces, _MIN_PIECES))
    is_chosen = np.zeros(len(upper_bounds), bool)
    is_chosen[np.argsort(-upper_bounds)[:n_chosen]] = True

    edges = {}
    start = 0
    for column, own_bounds in result.upper_bounds.items():
        chosen = is_chosen[start : start + len(own_bounds)]
        start += len(own_bounds)
        if chosen.any():
            kept = _edges_to_keep(bins[column], result.best_cuts[column])
            edges[column] = np.union1d(kept, _edges_within(bins[column].sums[chosen], n_pieces))
    return edges


def _edges_to_keep(bins: Bins, best_cut: int) -> np.ndarray:
    """Both ends of each unresolved bin, and the best cut so far. All the other bins merge."""
    keep = bins.unresolved | np.append(bins.unresolved[1:], False)
    if 0 < best_cut <= len(keep):
        keep[best_cut - 1] = True
    return bins.sums[keep, HIGH]


def _edges_within(bins: np.ndarray, n_pieces: int) -> np.ndarray:
    """Edges that divide each of these bins. Its least value gets a bin of its own, so every pass gains."""
    low, high = bins[:, LOW, None], bins[:, HIGH, None]
    n_pieces = int(min(n_pieces, _MAX_PIECES_PER_ROW * bins[:, COUNT].max()))
    shares = np.arange(1, n_pieces) / n_pieces
    # Even steps in the bit patterns are nearly geometric: from 1 to 16, four steps end at 2, 4, 8 and 16.
    # They cope with any tail, but would crowd around a zero.
    low_bits, high_bits = low.view(np.int64), high.view(np.int64)
    with np.errstate(invalid="ignore", over="ignore"):
        by_bits = (low_bits + ((high_bits - low_bits) * shares).astype(np.int64)).view(np.float64)
        by_value = low.clip(min=-_LARGEST) * (1 - shares) + high.clip(max=_LARGEST) * shares
    has_one_sign = (low > 0) | (high < 0)
    return np.append(low, np.where(has_one_sign, by_bits, by_value))
