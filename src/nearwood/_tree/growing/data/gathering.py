"""Gathered columns: a node fetches the cells of just the columns that it searches, in the order of its rows.

No column is kept in order, so a split moves only the rows. The tree is the one that sorted columns give.

A *list* of cells is a range of `Gatherer.ranks`. The one that starts at SELECTED holds some of the node's
rows, which `Gatherer.selected` names. Any other has a cell for each row of the node.
"""

from typing import Any

import numpy as np

from ...._data import Table
from ...._data.matrix_view import MatrixView, matrix_view, read_rows, stored_cell
from ...._runtime import inline_subkernel, subkernel
from ...._runtime.aligned import CACHE_LINE
from ...._runtime.jit.struct import Struct
from ...._runtime.simd.memory import prefetch, prefetch_at
from ...._runtime.simd.shuffle import concatenate, vec4
from ...._runtime.simd.vector import (
    count_trailing_zeros,
    load,
    maximum,
    minimum,
    movemask,
    reduce_max,
    reduce_min,
    splat,
    store,
    where,
)
from ..criteria.statistics import COUNT, SUMS, WEIGHT
from ..records import signed, unshared_zeros, unsigned
from .entries import MAX_ROWS
from .ranks import NOTHING_RANKED, RankedColumns, word_at
from .rows import RowState, add_row, weight_of

SELECTED = 0
ABOVE_ALL_RANKS = MAX_ROWS + 1
SLACK = 32  # Vector loads and stores may reach this far beyond a list.
MAX_LISTS = 32
_BLOCK_ROWS = 128  # Few enough that their ranks stay in the first-level cache.
_MIN_PREFETCHED_ROWS = 2048  # Fewer are still in the second-level cache from their parent.
_PREFETCHED_LINES, _INDICES_A_LINE = 3, 16
_LOOKUP_COST = 32  # A binary search for a sparse cell takes as long as reading so many stored values.
_LIST = np.dtype(
    [("position", "i8"), ("feature", "i8"), ("start", "i8"), ("low", "i8"), ("high", "i8")], align=True
)


class SharedColumns(Struct):
    """What the threads of one fit gather from. Its samples are the rows of the whole table."""

    matrix: MatrixView
    ranked: RankedColumns  # Nothing is ranked for random splits, which read values.
    kinds: np.ndarray  # By feature,
    n_levels: np.ndarray  # and so is this.
    row_of_sample: np.ndarray  # int32: the inverse of `sample_index`, or -1. Empty if X is dense.


NOTHING_SHARED = SharedColumns(
    matrix=matrix_view(Table(np.empty((0, 0)))),
    ranked=NOTHING_RANKED,
    kinds=np.empty(0, np.int64),
    n_levels=np.empty(0, np.int64),
    row_of_sample=np.empty(0, np.int32),
)


class Gatherer(Struct):
    """One thread's."""

    shared: SharedColumns
    ranks: np.ndarray  # int32
    lists: np.ndarray  # Those that are gathered together.
    offsets: np.ndarray  # Of a block of rows in the ranks.
    first_list: int  # Where the room for lists other than SELECTED starts.
    selected: np.ndarray  # int32: rows, counted from the first of the node.
    values: np.ndarray  # As `ranks`, but the cells themselves: for random splits and categories.
    has_level: np.ndarray  # uint8 for each category, and then for missing cells. All zero between uses.
    group_of_level: np.ndarray


def new_gatherer(shared: SharedColumns, n_rows: int, n_listed: int, max_groups: int) -> Gatherer:
    """With room for other lists of `n_listed` cells in all."""
    first_list = n_rows + SLACK
    n_values = first_list if max_groups else 0
    if len(shared.ranked.columns) == 0:
        n_values = first_list + n_listed + SLACK
    return Gatherer(
        shared=shared,
        ranks=np.empty(first_list + n_listed + SLACK, np.int32),
        lists=unshared_zeros(MAX_LISTS, _LIST),
        offsets=unshared_zeros(_BLOCK_ROWS + 8, np.int64),
        first_list=first_list,
        selected=np.empty(n_rows + 1, np.int32),
        values=np.empty(n_values),
        has_level=np.zeros(max_groups + SLACK, np.uint8),
        group_of_level=np.empty(max_groups, np.uint32),
    )


@inline_subkernel
def is_sparse(gatherer: Gatherer) -> bool:
    return len(gatherer.shared.row_of_sample) > 0


@inline_subkernel
def index_samples(gatherer: Gatherer, rows: RowState, start: int, stop: int) -> None:
    """Note where rows start:stop have moved to. A sparse column names its cells by sample."""
    if is_sparse(gatherer):
        for i in range(start, stop):
            gatherer.shared.row_of_sample[np.uint32(rows.sample_index[unsigned(i)])] = i


@subkernel
def select_stored(gatherer: Gatherer, feature: int, samples: np.ndarray, first_row: int) -> int:
    """Select the node's rows that a sparse column stores, and return how many.

    For now, their list holds the index of each among the column's stored values.
    """
    matrix, indices, selected = gatherer.shared.matrix, gatherer.ranks, gatherer.selected
    stored = matrix.indices[matrix.indptr[feature] : matrix.indptr[feature + 1]]
    n_selected = unsigned(0)
    if len(stored) > _LOOKUP_COST * len(samples):
        for row in range(len(samples)):
            index, length = 0, len(stored)
            while length > 1:  # A binary search without branches.
                half = length >> 1
                index += half * (stored[unsigned(index + half)] <= samples[row])
                length -= half
            indices[n_selected], selected[n_selected] = index, row
            n_selected += unsigned(stored[unsigned(index)] == samples[row])
    else:
        row_of_sample = gatherer.shared.row_of_sample
        for at in range(0, len(stored), 64):
            bits = 0  # Loads wait for the addresses of earlier stores, so 64 are tested before any is kept.
            for index in range(at, min(at + 64, len(stored))):
                row = row_of_sample[np.uint32(stored[unsigned(index)])] - first_row
                bits |= signed(unsigned(row) < unsigned(len(samples))) << (index - at)
            while bits:
                index = at + count_trailing_zeros(bits)
                bits &= bits - 1
                row = row_of_sample[np.uint32(stored[unsigned(index)])] - first_row
                indices[n_selected], selected[n_selected] = index, row
                n_selected += unsigned(1)
    return signed(n_selected)


@inline_subkernel
def prefetch_sparse(shared: SharedColumns, soon: int, later: int) -> None:
    """Ask for the cells of the feature that is searched soon, and for where those of a later one lie."""
    matrix, ranked = shared.matrix, shared.ranked
    prefetch(matrix.indptr, later)
    for line in range(_PREFETCHED_LINES):
        prefetch(matrix.indices, matrix.indptr[soon] + line * _INDICES_A_LINE)
    if len(ranked.columns):
        prefetch(ranked.columns, later)
        prefetch(ranked.data, ranked.columns[soon].offset)


@inline_subkernel
def _four_words(ranked: RankedColumns, start: int, offsets: np.ndarray, at: int) -> Any:
    return vec4(
        word_at(ranked, start + offsets[unsigned(at)]),
        word_at(ranked, start + offsets[unsigned(at + 1)]),
        word_at(ranked, start + offsets[unsigned(at + 2)]),
        word_at(ranked, start + offsets[unsigned(at + 3)]),
    )


@inline_subkernel
def gather_block(
    ranked: RankedColumns, feature: int, offsets: np.ndarray, n_cells: int, out: np.ndarray, start: int
) -> tuple[int, int]:
    """List a column's ranks at these offsets, from `out[start]` on. Return the lowest and the highest.

    The last offset must be repeated up to a multiple of eight, and so is the last rank.
    """
    column = ranked.columns[unsigned(feature)]
    first, shift, mask = column.offset, column.shift, column.mask
    lows, highs = splat(np.int32(ABOVE_ALL_RANKS), 8), splat(np.int32(0), 8)
    for at in range(0, n_cells, 8):
        words = concatenate(
            _four_words(ranked, first, offsets, at), _four_words(ranked, first, offsets, at + 4)
        )
        ranks = (words >> shift) & mask
        store(out, start + at, ranks)
        lows, highs = minimum(lows, ranks), maximum(highs, ranks)
    return signed(reduce_min(lows)), signed(reduce_max(highs))


@inline_subkernel
def _set_offsets(offsets: np.ndarray, indices: np.ndarray, stride: int) -> None:
    for i in range(len(indices)):
        offsets[i] = indices[i] * stride
    store(offsets, len(indices), splat(indices[-1] * stride, 8))


@inline_subkernel
def _prefetch_rows(ranked: RankedColumns, indices: np.ndarray, stride: int) -> None:
    if stride <= 2 * CACHE_LINE:
        for i in range(len(indices)):
            prefetch(ranked.data, indices[i] * stride)
            prefetch(ranked.data, indices[i] * stride + stride - 1)


@subkernel
def gather_lists(gatherer: Gatherer, n_lists: int, indices: np.ndarray) -> None:
    """Fill the first `lists` with their columns' ranks at these indices, and note their extremes.

    A block of rows gives its cells to all the lists while it is in the cache.
    """
    ranked, lists = gatherer.shared.ranked, gatherer.lists
    stride = ranked.columns[lists[0].feature].stride
    for j in range(n_lists):
        lists[j].low, lists[j].high = ABOVE_ALL_RANKS, 0
    for at in range(0, len(indices), _BLOCK_ROWS):
        block = indices[at : at + _BLOCK_ROWS]
        _set_offsets(gatherer.offsets, block, stride)
        if len(indices) >= _MIN_PREFETCHED_ROWS:
            _prefetch_rows(ranked, indices[at + _BLOCK_ROWS : at + 2 * _BLOCK_ROWS], stride)
        for j in range(n_lists):
            listed = lists[j]
            low, high = gather_block(
                ranked, listed.feature, gatherer.offsets, len(block), gatherer.ranks, listed.start + at
            )
            listed.low, listed.high = min(listed.low, low), max(listed.high, high)


@inline_subkernel
def gather_ranks(gatherer: Gatherer, feature: int, indices: np.ndarray, start: int) -> tuple[int, int]:
    """`gather_lists` for one column, with the first of `lists`. Return its lowest and its highest rank."""
    listed = gatherer.lists[0]
    listed.feature, listed.start = feature, start
    gather_lists(gatherer, signed(1), indices)
    return listed.low, listed.high


@subkernel
def rank_by_pairs(ranks: np.ndarray, start: int, n_cells: int, out: int) -> None:
    """Rank a short list anew: a cell's new rank is the number of cells below it. A lane counts for a cell."""
    for at in range(0, n_cells, 16):
        own = load(ranks, start + at, 16)
        n_below = splat(np.int32(0), 16)
        for other in range(start, start + n_cells):
            n_below += where(own > ranks[unsigned(other)], np.int32(1), 0)
        store(ranks, out + at, n_below)


@subkernel
def select_ranks(gatherer: Gatherer, start: int, n_cells: int, low: int, high: int) -> tuple[int, int, int]:
    """Select the cells of a list that rank from `low` to `high`. Return how many, and their own extremes.

    If the list is SELECTED itself, they are swapped to its front, so it keeps all its cells.
    """
    ranks, selected = gatherer.ranks, gatherer.selected
    n_selected, lowest, highest = unsigned(0), ABOVE_ALL_RANKS, -1
    for at in range(0, n_cells, SLACK):
        block = load(ranks, start + at, SLACK)
        bits = movemask((block >= low) & (block <= high)) & ((1 << min(n_cells - at, SLACK)) - 1)
        while bits:
            i = unsigned(at + count_trailing_zeros(bits))
            bits &= bits - 1
            rank, row = ranks[unsigned(start) + i], np.int32(i)
            if start == SELECTED:
                row = selected[i]
                ranks[i], selected[i] = ranks[n_selected], selected[n_selected]
            ranks[n_selected], selected[n_selected] = rank, row
            n_selected += unsigned(1)
            lowest, highest = min(lowest, rank), max(highest, rank)
    return signed(n_selected), lowest, highest


@inline_subkernel
def find_rank(ranks: np.ndarray, start: int, rank: int) -> int:
    """The first place of this rank in a list that holds it."""
    at = 0
    while True:
        bits = movemask(load(ranks, start + at, SLACK) == rank)
        if bits:
            return at + count_trailing_zeros(bits)
        at += SLACK


@subkernel
def list_sparse_ranks(gatherer: Gatherer, feature: int, samples: np.ndarray, first_row: int) -> None:
    """Make a sparse column the first list, with its zeros."""
    n_stored = select_stored(gatherer, feature, samples, first_row)
    if n_stored:
        gather_ranks(gatherer, feature, gatherer.ranks[:n_stored], SELECTED)
    zeros = splat(gatherer.shared.ranked.columns[feature].zero_rank, SLACK)
    for at in range(0, len(samples), SLACK):
        store(gatherer.ranks, gatherer.first_list + at, zeros)
    for i in range(n_stored):
        gatherer.ranks[gatherer.first_list + gatherer.selected[i]] = gatherer.ranks[i]


@subkernel
def gather_value_lists(gatherer: Gatherer, n_lists: int, samples: np.ndarray) -> None:
    """As `gather_lists`, but the lists are of a dense table's `values`."""
    matrix, lists = gatherer.shared.matrix, gatherer.lists
    for at in range(0, len(samples), _BLOCK_ROWS):
        block, following = samples[at : at + _BLOCK_ROWS], samples[at + _BLOCK_ROWS : at + 2 * _BLOCK_ROWS]
        for j in range(n_lists):
            feature = unsigned(lists[j].feature)
            if len(samples) >= _MIN_PREFETCHED_ROWS:
                for i in range(len(following)):
                    prefetch_at(matrix.address[feature] + following[i] * matrix.stride[feature])
            read_rows(matrix, lists[j].feature, block, gatherer.values[lists[j].start + at :])


@subkernel
def gather_stored_values(gatherer: Gatherer, feature: int, samples: np.ndarray, first_row: int) -> int:
    """Fill `values` with a dense column's cells, or a sparse column's selected ones. Return how many."""
    if is_sparse(gatherer):
        samples = gatherer.ranks[: select_stored(gatherer, feature, samples, first_row)]
    read_rows(gatherer.shared.matrix, feature, samples, gatherer.values)
    return len(samples)


@subkernel
def gather_values(gatherer: Gatherer, feature: int, samples: np.ndarray, first_row: int) -> None:
    """Fill `values` with a cell for each row."""
    if not is_sparse(gatherer):
        gather_stored_values(gatherer, feature, samples, first_row)
        return
    for at in range(0, len(samples), 4):
        store(gatherer.values, at, splat(0.0, 4))
    for i in range(select_stored(gatherer, feature, samples, first_row)):
        value = stored_cell(gatherer.shared.matrix, feature, signed(gatherer.ranks[i]))
        gatherer.values[gatherer.selected[i]] = value


@subkernel
def sum_selected(
    gatherer: Gatherer, rows: RowState, first_row: np.uint64, n_selected: int, out: np.ndarray
) -> None:
    """Set `out` to the statistics of the selected rows."""
    weight = y_sum = 0.0
    if not rows.single_sum:
        for k in range(len(out)):
            out[k] = 0.0
    for i in range(n_selected):
        row = first_row + np.uint32(gatherer.selected[i])
        weight += weight_of(rows, row)
        if rows.single_sum:
            y_sum += rows.weighted_y[0, row]
        elif rows.is_general:
            add_row(rows, out, row)
        else:
            out[np.uint32(rows.class_slot[0, row])] += weight_of(rows, row)
    out[COUNT], out[WEIGHT] = n_selected, weight
    if rows.single_sum:
        out[SUMS] = y_sum
