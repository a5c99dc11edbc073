"""A small node's columns in *tiles*: four columns side by side, a vector lane each.

A column takes a second lane if some of its splits are not thresholds on its ranks. In that lane one rank is
moved: missing cells go below all others, and so left, or the middle one of three categories goes above the
other two. Columns of more categories get no lane.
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
from ..records import SEARCHED, Record, signed, unshared_zeros, unsigned

TILE_COLUMNS = 4
BELOW_ALL_RANKS = -1
_MAX_GROUPS = 3  # Of a column of categories, with its missing cells.


class ColumnTiles(Struct):
    """One thread's. The arrays go by lane, so that a tile's four values are one vector."""

    n_lanes: np.ndarray  # One int.
    position: np.ndarray  # Of the lane's column among the node's.
    offset: np.ndarray  # These three are those of its RANKED_COLUMN.
    shift: np.ndarray
    mask: np.ndarray
    moved: np.ndarray  # The rank that is moved; BELOW_ALL_RANKS in a column's first lane.
    moved_to: np.ndarray
    low: np.ndarray  # The extremes of its ranks in the node, the low one before the move.
    high: np.ndarray


def new_column_tiles(n_columns: int) -> ColumnTiles:
    capacity = 2 * n_columns + 2 * TILE_COLUMNS
    position, shift, mask, moved, moved_to, low, high = unshared_zeros(7 * capacity, np.int32).reshape(7, -1)
    return ColumnTiles(
        n_lanes=unshared_zeros(1, np.int64),
        position=position,
        offset=unshared_zeros(capacity, np.int64),
        shift=shift,
        mask=mask,
        moved=moved,
        moved_to=moved_to,
        low=low,
        high=high,
    )


@inline_subkernel
def takes_lanes(ranked: RankedColumns, column: Record) -> bool:
    source = ranked.columns[unsigned(column.feature)]
    return (column.kind == ORDERED) | (source.missing_rank + source.has_missing <= _MAX_GROUPS)


@inline_subkernel
def assign_lanes(tiles: ColumnTiles, ranked: RankedColumns, columns: np.ndarray) -> None:
    """Give lanes to the columns that are searched. The spare lanes of the last tile are constant."""
    lane = unsigned(0)
    for position in range(len(columns)):
        column = columns[position]
        source, is_ordered = ranked.columns[unsigned(column.feature)], column.kind == ORDERED
        has_second = (
            source.has_missing if is_ordered else source.missing_rank + source.has_missing == _MAX_GROUPS
        )
        moved = moved_to = BELOW_ALL_RANKS
        for _ in range(1 + has_second):
            tiles.position[lane], tiles.moved[lane], tiles.moved_to[lane] = position, moved, moved_to
            tiles.offset[lane], tiles.shift[lane], tiles.mask[lane] = source.offset, source.shift, source.mask
            lane += unsigned((column.status == SEARCHED) & takes_lanes(ranked, column))
            moved, moved_to = (
                (signed(source.missing_rank), BELOW_ALL_RANKS) if is_ordered else (1, _MAX_GROUPS)
            )
    tiles.n_lanes[0] = lane
    for spare in range(signed(lane), signed(lane) + TILE_COLUMNS - 1):
        tiles.offset[spare], tiles.mask[spare], tiles.moved[spare] = 0, 0, BELOW_ALL_RANKS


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
    shift, mask = twice(tiles.shift, lane), twice(tiles.mask, lane)
    moved, moved_to = twice(tiles.moved, lane), twice(tiles.moved_to, lane)
    lows, highs = splat(np.int32(ABOVE_ALL_RANKS), 8), splat(np.int32(BELOW_ALL_RANKS), 8)
    for i in range(0, n_rows, 2):
        first = _words_of_row(ranked, starts, offsets[unsigned(i)])
        ranks = (concatenate(first, _words_of_row(ranked, starts, offsets[unsigned(i + 1)])) >> shift) & mask
        lows = minimum(lows, ranks)
        ranks = where(ranks == moved, moved_to, ranks)
        highs = maximum(highs, ranks)
        store(out, start + i * TILE_COLUMNS, ranks)
    store(tiles.low, lane, lows)  # Of the even rows, and then of the odd ones.
    store(tiles.high, lane, highs)
    store(tiles.low, lane, minimum(load(tiles.low, lane, 4), load(tiles.low, lane + 4, 4)))
    store(tiles.high, lane, maximum(load(tiles.high, lane, 4), load(tiles.high, lane + 4, 4)))


@inline_subkernel
def widest_span(tiles: ColumnTiles, lane: int) -> int:
    """Of a gathered tile's columns: the highest rank less the lowest."""
    return signed(reduce_max(load(tiles.high, lane, TILE_COLUMNS) - load(tiles.low, lane, TILE_COLUMNS)))


@inline_subkernel
def list_cuts(
    tiles: ColumnTiles, lane: int, cells: np.ndarray, start: int, n_cuts: int, all_ranks: bool,
    out: np.ndarray, first: int,
) -> int:  # fmt: skip
    """Write a gathered tile's cuts to `out[first:]`, two for each column in a vector. Return their end.

    A cut is the highest rank that goes left. A column has `n_cuts`: `all_ranks` from its lowest on, or else
    those of its cells. One that divides nothing becomes BELOW_ALL_RANKS.
    """
    highs, in_range = twice(tiles.high, lane), twice(tiles.low, lane) + (iota(8) >> 2)
    for i in range(0, n_cuts, 2):
        cuts = in_range + i if all_ranks else load(cells, start + i * TILE_COLUMNS, 8)
        store(out, first, where(cuts < highs, cuts, BELOW_ALL_RANKS))
        first += 8
    return first
