"""The best split of a small node: gather its columns' ranks, bound all their cuts, and score the few best.

A set of the node's rows is a word with a bit for each. As in rank_search.py, a cut's place is the highest
rank on its left.
"""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.shuffle import popcount
from ...._runtime.simd.vector import count_trailing_zeros, load, movemask, splat, store
from ..criteria.criterion import Criterion, clear_stats
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..data.gathering import gather_block, rank_by_pairs
from ..data.ranks import RankedColumns
from ..data.rows import RowState, add_row, weight_of
from ..data.subtree_ranks import MAX_SMALL_ROWS, SubtreeRanks, new_subtree_ranks, slot_index
from ..records import Record, signed, unshared_zeros, unsigned
from .all_pairs import (
    CUTS_AT_ONCE,
    LANES,
    MAX_CELLS,
    MAX_PASSES,
    AllPairs,
    bound_cuts,
    count_left_sides,
    new_all_pairs,
    round_amounts,
    sum_left_sides,
)
from .categorical import charge_for_levels, search_subsets
from .column_tiles import (
    BELOW_ALL_RANKS,
    TILE_COLUMNS,
    ColumnTiles,
    gather_tile,
    list_cuts,
    new_column_tiles,
    takes_lanes,
    twice,
    widest_span,
)
from .features import is_marked_constant, mark_constant
from .splitter import Splitter, begin_column, evaluate_split, threshold_cut, tie_breaker

MAX_ROW_PASSES = 128  # Rows times passes. With more, sorted columns or histograms are quicker than all pairs.
_MAX_TILE_VECTORS = MAX_SMALL_ROWS // 2
_MIN_HISTOGRAM_ROWS, _MIN_HISTOGRAM_SPAN = 28, 17  # With fewer rows or ranks, all pairs are quicker.
_NO_SIDE = 1  # No side has the bit of the first row.
_NEAR_THE_TOP = 0.97  # The best cut nearly always gains this much of the highest bound.

_WINNER = np.dtype(
    [
        ("position", "i8"),  # Of its column; -1 if there is no split.
        ("gain", "f8"),  # These three are as in SPLIT_INFO.
        ("cut", "i8"),
        ("middle", "f8"),
        ("tie_breaker", "u8"),
        ("side", "i8"),  # The set of rows on the side without the first row, or _NO_SIDE.
    ],
    align=True,
)


class SmallNodes(Struct):
    """One thread's."""

    max_rows: int  # Of a small node; 0 if this fit searches none in this way.
    ranked: RankedColumns  # The whole table's, or those of `subtree`.
    subtree: SubtreeRanks  # For no columns, if the fit has ranks of its own.
    offsets: np.ndarray  # Of each of the node's rows in the ranks. The last is repeated to fill a vector.
    tiles: ColumnTiles
    pairs: AllPairs
    tile_of_vector: np.ndarray  # int32, for each vector of a batch's cuts, counted from its first tile.
    group_of_row: np.ndarray  # int32
    winner: np.ndarray  # One record: the node's best split so far.


def new_small_nodes(max_rows: int, ranked: RankedColumns | None, n_columns: int, n_stats: int) -> SmallNodes:
    """For nodes that search up to `n_columns` columns."""
    subtree = new_subtree_ranks(n_columns if max_rows and not ranked else 0)
    return SmallNodes(
        max_rows=max_rows,
        ranked=ranked or subtree.ranked,
        subtree=subtree,
        offsets=unshared_zeros(MAX_SMALL_ROWS + LANES, np.int64),
        tiles=new_column_tiles(n_columns if max_rows else 0),
        pairs=new_all_pairs(n_stats),
        tile_of_vector=np.empty(MAX_CELLS // LANES + _MAX_TILE_VECTORS, np.uint8),
        group_of_row=unshared_zeros(MAX_SMALL_ROWS, np.int32),
        winner=unshared_zeros(1, _WINNER),
    )


@inline_subkernel
def has_subtree_ranks(small: SmallNodes) -> bool:
    return len(small.subtree.cells) > 0


@inline_subkernel
def is_small(small: SmallNodes, node: Record, total: np.ndarray) -> bool:
    """If a node is, then so are all below it."""
    n_rows = node.stop - node.start
    if n_rows > small.max_rows:
        return False
    n_sums = 0
    for k in range(SUMS, len(total)):
        n_sums += total[k] != 0
    n_passes = (n_sums + 1) // 2
    return n_passes <= MAX_PASSES and n_rows * n_passes <= MAX_ROW_PASSES


@inline_subkernel
def all_rows(n_rows: int) -> int:
    return signed(~unsigned(0) >> unsigned(MAX_SMALL_ROWS - n_rows))


@inline_subkernel
def begin_small_node(small: SmallNodes, splitter: Splitter, rows: RowState, node: Record) -> None:
    """This follows `begin_node`."""
    n_rows, stride, offset = node.stop - node.start, small.ranked.columns[0].stride, 0
    for i in range(n_rows):
        row = node.start + i
        if has_subtree_ranks(small):
            offset = small.subtree.slots[slot_index(row)] * stride
        else:
            offset = rows.sample_index[unsigned(row)] * stride
        small.offsets[i] = offset
    store(small.offsets, n_rows, splat(offset, LANES))
    round_amounts(small.pairs, splitter.criterion, rows, node.start, n_rows)
    small.winner[0].position, small.winner[0].side = -1, _NO_SIDE


@inline_subkernel
def list_ranks(small: SmallNodes, feature: int, n_rows: int) -> tuple[int, int]:
    """Gather one column to the front of `AllPairs.cells`. Return its lowest and its highest rank."""
    return gather_block(small.ranked, feature, small.offsets, n_rows, small.pairs.cells, signed(0))


@inline_subkernel
def _keep_if_best(winner: Record, splitter: Splitter, position: int, side: int) -> None:
    """Take the split of the column in hand, if `choose_best_feature` would prefer it to those so far."""
    search = splitter.state[0]
    score = search.gain - search.penalty
    if score >= search.best_score and score > -np.inf:
        its_tie_breaker = tie_breaker(search.path, search.feature, splitter.tie_seed)
        wins_tie = (
            search.cut < winner.cut if position == winner.position else its_tie_breaker > winner.tie_breaker
        )
        if score > search.best_score or wins_tie:
            search.best_score = score
            winner.position, winner.tie_breaker, winner.side = position, its_tie_breaker, side
            winner.gain, winner.cut, winner.middle = search.gain, search.cut, search.middle


@subkernel
def search_tiles(small: SmallNodes, splitter: Splitter, rows: RowState, columns: np.ndarray) -> None:
    """Try the columns that have lanes. Of a column of categories, that gives the gain but not the cut."""
    tiles, pairs, search = small.tiles, small.pairs, splitter.state[0]
    n_rows, lane = search.n_rows, signed(0)
    tile_size = (n_rows + (n_rows & 1)) * TILE_COLUMNS
    while lane < tiles.n_lanes[0]:
        first_lane, start, n_cuts = lane, signed(0), signed(0)
        while lane < tiles.n_lanes[0] and max(start, n_cuts) + tile_size <= MAX_CELLS:
            tile = np.uint8((lane - first_lane) // TILE_COLUMNS)
            store(small.tile_of_vector, n_cuts // LANES, splat(tile, _MAX_TILE_VECTORS))
            n_cuts = _add_tile(small, splitter.criterion, lane, start, n_rows, n_cuts)
            lane += TILE_COLUMNS
            start += tile_size
        top = bound_cuts(pairs, splitter.criterion, search.min_leaf_weight, n_cuts)
        # The highest bounds go first. That raises the gain to beat, and the others seldom reach it.
        low, high = _NEAR_THE_TOP * top, np.inf
        while high > max(search.best_score, 0.0) and top >= max(search.best_score, 0.0):
            for at in range(0, n_cuts, CUTS_AT_ONCE):
                bounds = load(pairs.bounds, at, CUTS_AT_ONCE)
                chosen = movemask((bounds >= low) & (bounds <= high))
                while chosen:
                    _try_cut(small, splitter, rows, columns, first_lane, at + count_trailing_zeros(chosen))
                    chosen &= chosen - 1
            low, high = 0.0, low


@inline_subkernel
def _add_tile(small: SmallNodes, criterion: Criterion, lane: int, start: int, n_rows: int, first: int) -> int:
    """Gather a tile to `cells[start]`, list its cuts from `first` on, and add them up. Return their end."""
    tiles, pairs = small.tiles, small.pairs
    gather_tile(tiles, small.ranked, lane, small.offsets, n_rows, pairs.cells, start)
    span = widest_span(tiles, lane)
    by_histogram = n_rows >= _MIN_HISTOGRAM_ROWS and _MIN_HISTOGRAM_SPAN <= span <= MAX_SMALL_ROWS
    all_ranks = by_histogram or span < n_rows
    last = list_cuts(
        tiles, lane, pairs.cells, start, span if all_ranks else n_rows, all_ranks, pairs.cuts, first
    )
    if by_histogram:
        count_left_sides(pairs, criterion, twice(tiles.low, lane), start, n_rows, first, last)
    else:
        sum_left_sides(pairs, criterion, start, n_rows, first, last)
    return last


@inline_subkernel
def _try_cut(
    small: SmallNodes, splitter: Splitter, rows: RowState, columns: np.ndarray, first_lane: int, number: int
) -> None:
    """Score this cut of the batch. Many columns divide a few rows alike, and one score serves them all."""
    pairs, search, winner = small.pairs, splitter.state[0], small.winner[0]
    n_rows, rank = search.n_rows, pairs.cuts[unsigned(number)]
    tile, in_tile = signed(small.tile_of_vector[unsigned(number // LANES)]), number % TILE_COLUMNS
    lane = unsigned(first_lane + tile * TILE_COLUMNS + in_tile)
    position = signed(small.tiles.position[lane])
    cut = threshold_cut(signed(rank), signed(small.tiles.moved[lane] != BELOW_ALL_RANKS))
    if pairs.bounds[unsigned(number)] < search.best_score or (
        position == winner.position and cut == winner.cut
    ):
        return
    start, left = tile * (n_rows + (n_rows & 1)) * TILE_COLUMNS + in_tile, 0
    for i in range(n_rows):
        left |= signed(pairs.cells[unsigned(start + i * TILE_COLUMNS)] <= rank) << i
    side = left ^ (all_rows(n_rows) * (left & 1))
    begin_column(search, columns[unsigned(position)])
    if side == winner.side and len(splitter.limits.monotonic) == 0:
        search.gain, search.cut = winner.gain, cut
    else:
        sum_set_of_rows(splitter, rows, left)
        evaluate_split(splitter, cut)
    _keep_if_best(winner, splitter, position, side)


@inline_subkernel
def sum_set_of_rows(splitter: Splitter, rows: RowState, chosen: int) -> None:
    """Make `splitter.left` their statistics."""
    first_row, left = splitter.state[0].first_row, splitter.left
    clear_stats(splitter.criterion, left)
    left[COUNT] = popcount(chosen)
    weight = y_sum = 0.0
    while chosen:
        row = first_row + unsigned(count_trailing_zeros(chosen))
        chosen &= chosen - 1
        weight += weight_of(rows, row)
        if rows.single_sum:
            y_sum += rows.weighted_y[0, row]
        else:
            left[np.uint32(rows.class_slot[0, row])] += weight_of(rows, row)
    left[WEIGHT] = weight
    if rows.single_sum:
        left[SUMS] = y_sum


@inline_subkernel
def mark_constant_lanes(tiles: ColumnTiles, columns: np.ndarray, constants: np.ndarray) -> bool:
    """After a search, mark the lanes' columns that were constant. Return whether any was not."""
    any_varies = False
    for lane in range(tiles.n_lanes[0]):
        if tiles.moved[lane] == BELOW_ALL_RANKS:
            varies = tiles.low[lane] < tiles.high[lane]
            mark_constant(constants, signed(columns[np.uint32(tiles.position[lane])].feature), not varies)
            any_varies |= varies
    return any_varies


@subkernel
def search_small_subsets(
    small: SmallNodes, splitter: Splitter, rows: RowState, columns: np.ndarray, constants: np.ndarray
) -> bool:
    """Try the columns without lanes, and mark those that turn out constant. Return whether any varies."""
    any_varies = False
    for position in range(len(columns)):
        column = columns[position]
        if takes_lanes(small.ranked, column) or is_marked_constant(constants, signed(column.feature)):
            continue
        begin_column(splitter.state[0], column)
        n_groups = small_groups(small, splitter, rows)
        if n_groups == 1:
            mark_constant(constants, signed(column.feature), True)
            continue
        any_varies = True
        charge_for_levels(splitter, column, n_groups)
        search_subsets(splitter, n_groups)
        _keep_if_best(small.winner[0], splitter, position, _NO_SIDE)
    return any_varies


@subkernel
def small_groups(small: SmallNodes, splitter: Splitter, rows: RowState) -> int:
    """Fill `splitter.groups`, `group_code` and `group_of_row` for the column in hand. Return how many."""
    search, cells, keys = splitter.state[0], small.pairs.cells, 0
    low, high = list_ranks(small, search.feature, search.n_rows)
    if low == high:
        return 1
    search.has_missing_group = high == small.ranked.columns[search.feature].missing_rank
    if high - low >= MAX_SMALL_ROWS:
        keys, low = MAX_SMALL_ROWS, 0
        rank_by_pairs(cells, signed(0), search.n_rows, keys)
    present = 0  # A bit for each key. A key's group is the number of bits below its own.
    for i in range(search.n_rows):
        present |= 1 << (cells[unsigned(keys + i)] - low)
    for group in range(popcount(present)):
        clear_stats(splitter.criterion, splitter.groups[group])
    for i in range(search.n_rows):
        group = small.group_of_row[i] = popcount(present & ((1 << (cells[unsigned(keys + i)] - low)) - 1))
        splitter.group_code[unsigned(group)] = cells[i]
        add_row(rows, splitter.groups[unsigned(group)], search.first_row + unsigned(i))
    return popcount(present)
