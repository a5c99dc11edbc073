"""Where bins end. The choice only decides how many passes a node takes, never its split."""

import numpy as np

from ..._tree.growing.criteria.statistics import COUNT
from .histograms import HIGH, LOW

MAX_PIECES = 256  # That a column is cut into at first, and a live bin after that.
_LARGEST = np.finfo(np.float64).max


def closed(edges: np.ndarray) -> np.ndarray:
    """Ascending edges, completed by a bin for all larger cells and one for the missing ones."""
    return np.append(edges[edges < np.inf], [np.inf, np.nan])


def quantiles(sample: np.ndarray) -> np.ndarray:
    """Each distinct value of a column's sample if they are few; otherwise evenly spaced ones."""
    known = np.sort(sample[~np.isnan(sample)]).astype(np.float64)
    distinct = np.unique(known)
    if len(distinct) < MAX_PIECES:
        return distinct
    return np.unique(known[np.arange(1, MAX_PIECES) * len(known) // MAX_PIECES])


def thinned(edges: np.ndarray, most: int) -> np.ndarray:
    stride = max(1, -(-len(edges) // most))
    return edges[stride // 2 :: stride]


def refined(
    bins: np.ndarray, unresolved: np.ndarray, chosen: np.ndarray, best_cut: int, pieces: int
) -> np.ndarray:
    """Cut up the chosen bins, keep the other live ones and the best cut, and merge all the rest."""
    keep = unresolved | np.append(unresolved[1:], False)
    if 0 < best_cut <= len(bins):
        keep[best_cut - 1] = True
    low, high = bins[chosen, LOW, None], bins[chosen, HIGH, None]
    pieces = int(min(pieces, 32 * bins[chosen, COUNT].max(initial=1)))
    shares = np.arange(1, pieces) / pieces
    # Even steps in the bit patterns cope with any tail, but would crowd around a zero.
    with np.errstate(invalid="ignore", over="ignore"):
        by_bits = (
            low.view(np.int64) + ((high.view(np.int64) - low.view(np.int64)) * shares).astype(np.int64)
        ).view(float)
        by_value = low.clip(min=-_LARGEST) * (1 - shares) + high.clip(max=_LARGEST) * shares
    inner = np.where((low > 0) | (high < 0), by_bits, by_value)
    return np.unique(np.concatenate([bins[keep, HIGH], low.ravel(), inner.ravel()]))
