"""Random choices that depend on a node's place in the tree, not on when or by which thread it is reached."""

import numpy as np

from ..._runtime import inline_subkernel
from .records import signed, unsigned

# Each purpose draws from a stream of its own. Categories take one each, from the last of these on.
FEATURE_STREAM, THRESHOLD_STREAM, MISSING_SIDE_STREAM, CATEGORY_STREAMS = 1, 2, 3, 4


@inline_subkernel
def node_hash(path: np.uint64, number: int, seed: int) -> np.uint64:
    """Output `number` of the generator SplitMix64, started from the node's path and the seed."""
    bits = (path ^ unsigned(seed)) + unsigned(number + 1) * unsigned(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return bits ^ (bits >> unsigned(31))


@inline_subkernel
def node_uniform(path: np.uint64, stream: int, index: int, seed: int) -> float:
    """A number in [0, 1), from the top 53 bits of a hash."""
    bits = node_hash(path, (stream << 32) | index, seed)
    return signed(bits >> unsigned(11)) * 2.0**-53


@inline_subkernel
def random_threshold(uniform: float, low: float, high: float) -> float:
    """Spread a uniform number over [low, high]. Unlike `high - low`, this cannot overflow."""
    return max(low * (1 - uniform) + high * uniform, low)
