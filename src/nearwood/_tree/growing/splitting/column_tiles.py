"""A small node's ordered columns in *tiles*: four columns side by side, a vector lane each.

A column that has missing cells takes two lanes. In the second they rank below all others, and so go left.
"""

from typing import Any

import numpy as np

from ...._runtime import inline_subkernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.shuffle import concatenate, vec4
from ...._runtime.simd.vector import iota, load, maximum, minimum, reduce_max, splat, store, where
from ..data.column_kinds import ORDERED
from ..data.gathering import ABOVE_ALL_RANKS
from ..data.ranks import RankedColumns, word_at
from ..records import SEARCHED, signed, unshared_zeros, unsigned

TILE_COLUMNS = 4
BELOW_ALL_RANKS = -1


class ColumnTiles(Struct):
    """One thread's. The arrays go by lane, so that a tile's four values are one vector."""

    n_lanes: np.ndarray  # One int.
    position: np.ndarray  # Of the lane's column among the node's.
    offset: np.ndarray  # These three are those of its RANKED_COLUMN.
    shift: np.ndarray
    mask: np.ndarray
    goes_left: np.ndarray  # The rank of its missing cells, if they go left; or else BELOW_ALL_RANKS.
    low: np.ndarray  # The extremes of its ranks in the node, but for missing cells that go left.
    high: np.ndarray


def new_column_tiles(n_columns: int) -> ColumnTiles:
    capacity = 2 * n_columns + 2 * TILE_COLUMNS
    position, shift, mask, goes_left, low, high = unshared_zeros(6 * capacity, np.int32).reshape(6, -1)
    return ColumnTiles(
        n_lanes=unshared_zeros(1, np.int64),
        position=position,
        offset=unshared_zeros(capacity, np.int64),
        shift=shift,
        mask=mask,
        goes_left=goes_left,
        low=low,
        high=high,
    )


@inline_subkernel
def assign_lanes(tiles: ColumnTiles, ranked: RankedColumns, columns: np.ndarray) -> None:
    """Give a lane to each ordered column that is searched. The spare lanes of the last tile are constant."""
    lane = unsigned(0)
    for position in range(len(columns)):
        column = columns[position]
        source = ranked.columns[unsigned(column.feature)]
        goes_left = np.int32(BELOW_ALL_RANKS)
        for _ in range(1 + source.has_missing):
            tiles.position[lane], tiles.goes_left[lane] = position, goes_left
            tiles.offset[lane], tiles.shift[lane], tiles.mask[lane] = source.offset, source.shift, source.mask
            lane += unsigned((column.status == SEARCHED) & (column.kind == ORDERED))
            goes_left = source.missing_rank
    tiles.n_lanes[0] = lane
    for spare in range(TILE_COLUMNS - 1):  # Their offsets are old ones, and so within the ranks.
        tiles.mask[lane + unsigned(spare)] = 0


@inline_subkernel
def twice(values: np.ndarray, start: int) -> Any:
    """A tile's four values, in both halves of a vector."""
    four = load(values, start, TILE_COLUMNS)
    return concatenate(four, four)


@inline_subkernel
def _words_of_row(ranked: RankedColumns, starts: tuple[int, int, int, int], offset: int) -> Any:
    first, second = word_at(ranked, starts[0] + offset), word_at(ranked, starts[1] + offset)
    return vec4(first, second, word_at(ranked, starts[2] + offset), word_at(ranked, starts[3] + offset))


@inline_subkernel
def gather_tile(
    tiles: ColumnTiles, ranked: RankedColumns, lane: int, offsets: np.ndarray, n_rows: int, out: np.ndarray,
    start: int,
) -> None:  # fmt: skip
    """Write the tile that begins at this lane to `out[start:]`, row by row, and note its extremes."""
    own = tiles.offset[lane:]
    starts = own[0], own[1], own[2], own[3]
    shift, mask, goes_left = twice(tiles.shift, lane), twice(tiles.mask, lane), twice(tiles.goes_left, lane)
    lows, highs = splat(np.int32(ABOVE_ALL_RANKS), 8), splat(np.int32(BELOW_ALL_RANKS), 8)
    for i in range(0, n_rows, 2):
        first = _words_of_row(ranked, starts, offsets[unsigned(i)])
        ranks = (concatenate(first, _words_of_row(ranked, starts, offsets[unsigned(i + 1)])) >> shift) & mask
        lows = minimum(lows, ranks)
        ranks = where(ranks == goes_left, BELOW_ALL_RANKS, ranks)
        highs = maximum(highs, ranks)
        store(out, start + i * TILE_COLUMNS, ranks)
    store(tiles.low, lane, lows)  # Of the even rows, and then of the odd ones.
    store(tiles.high, lane, highs)
    store(tiles.low, lane, minimum(load(tiles.low, lane, 4), load(tiles.low, lane + 4, 4)))
    store(tiles.high, lane, maximum(load(tiles.high, lane, 4), load(tiles.high, lane + 4, 4)))


@inline_subkernel
def list_cuts(
    tiles: ColumnTiles, lane: int, cells: np.ndarray, start: int, n_rows: int, out: np.ndarray, first: int
) -> int:
    """Write a gathered tile's cuts to `out[first:]`, two for each column in a vector. Return their end.

    A cut is the highest rank that goes left. They are all ranks in a column's range or, if some column has
    more of those than cells, the cells' own. One that divides nothing becomes BELOW_ALL_RANKS.
    """
    spans = load(tiles.high, lane, TILE_COLUMNS) - load(tiles.low, lane, TILE_COLUMNS)
    n_cuts = min(signed(reduce_max(spans)), n_rows)
    highs, in_range = twice(tiles.high, lane), twice(tiles.low, lane) + (iota(8) >> 2)
    for i in range(0, n_cuts, 2):
        cuts = in_range + i if n_cuts < n_rows else load(cells, start + i * TILE_COLUMNS, 8)
        store(out, first, where(cuts < highs, cuts, BELOW_ALL_RANKS))
        first += 8
    return first
