"""A worker's side of a pass: what its rows add up to, in each node and each bin that it is asked about.

A *bin* is a row of floats: the grower's statistics, then the three fields below. Weights and targets are in
their node's fixed point, so the statistics are the same however the rows are partitioned.
"""

from typing import NamedTuple

import numpy as np

from ..._data import Table
from ..._runtime import inline_subkernel, kernel
from ..._runtime.jit.struct import Struct
from ..growing.criteria.statistics import COUNT, SUMS, WEIGHT
from ..growing.data.fixed_point import round_weight, round_weighted_y
from ..growing.fit_state import GlobalStats
from ..nodes import Nodes
from ..predicting import Predictor

# From the end of a bin: the squared deviations of its targets from the node's mean, and its extreme cells.
SQUARES, LOW, HIGH = -3, -2, -1
N_EXTRA_FIELDS = 3
# Each node has two more bins, of all its rows. Their "cells" are the targets, and the weights as given.
# Of the second only the extremes count, and in WEIGHT and SQUARES the sums of (y - mean) and its square.
TARGETS, WEIGHTS = 0, 1
_N_SUMMARIES = 2
_TILE_ROWS = 256  # Rounded once and then added for every column, while they are still in the L1 cache.

# As in the grower's PENDING_NODE. `mean` is near the node's mean target: sums around it lose no digits.
FIXED_POINT = np.dtype([(name, np.float64) for name in ("weight_quantum", "y_quantum", "y_offset", "mean")])


class HistogramRequest(NamedTuple):
    """Asks for one histogram for each of some columns of each of some nodes."""

    top: Nodes  # The tree so far.
    leaves: np.ndarray  # The nodes that this is about.
    fixed_points: np.ndarray  # Of each of them.
    histogram_offsets: np.ndarray  # Where each one's histograms start, and where the last end.
    columns: np.ndarray  # Of each histogram.
    bin_offsets: np.ndarray  # Where each histogram's bins start, and where the last end.
    edges: np.ndarray  # Each bin's largest possible cell. A histogram's ascend to infinity, then NaN.
    known: GlobalStats
    n_stats: int
    is_classifier: bool


class Histograms(NamedTuple):
    summaries: np.ndarray  # (nodes, _N_SUMMARIES, fields)
    bins: np.ndarray  # (bins, fields)


def merge_histograms(*parts: Histograms) -> Histograms:
    merged = Histograms(*(bins.copy() for bins in parts[0]))
    for part in parts[1:]:
        for total, more in zip(merged, part, strict=True):
            total[..., :LOW] += more[..., :LOW]
            np.minimum(total[..., LOW], more[..., LOW], out=total[..., LOW])
            np.maximum(total[..., HIGH], more[..., HIGH], out=total[..., HIGH])
    return merged


class RowSorter:
    """Sorts block after block of rows by the leaf that they reach, and leaves out those of other leaves.

    Each result overwrites the last. Dask's workers hand freed memory back to the system at once, so mapping
    new arrays for each block would take as long as the pass.
    """

    def __init__(self, top: Nodes, leaves: np.ndarray, max_rows: int) -> None:
        self._predictor = Predictor.of(top)
        self._n_groups = len(leaves)
        self._group_of_leaf = np.full(len(top.feature), len(leaves))  # The other leaves share a last group.
        self._group_of_leaf[leaves] = np.arange(len(leaves))
        self._offsets = np.empty(len(leaves) + 3, np.int64)
        self._rows = np.empty(max_rows, np.int64)

    def sort(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the rows, leaf after leaf; and where each leaf's start, and where the last end."""
        leaves = self._predictor.leaves(Table(cells), 1)
        _counting_sort(leaves, self._group_of_leaf, self._offsets, self._rows)
        offsets = self._offsets[: self._n_groups + 1]
        return self._rows[: offsets[-1]], offsets


@kernel
def _counting_sort(
    leaves: np.ndarray, group_of_leaf: np.ndarray, offsets: np.ndarray, rows: np.ndarray
) -> None:
    """Group g is counted in `offsets[g + 2]`. So `offsets[g + 1]` is its start, and moves on to its end."""
    for group in range(len(offsets)):
        offsets[group] = 0
    for leaf in leaves:
        offsets[group_of_leaf[leaf] + 2] += 1
    for group in range(1, len(offsets)):
        offsets[group] += offsets[group - 1]
    for row in range(len(leaves)):
        cursor = group_of_leaf[leaves[row]] + 1
        rows[offsets[cursor]] = row
        offsets[cursor] += 1


class _Buffers(Struct):
    """A request's arrays, its answer, and what each row of one tile adds to a bin."""

    fixed_points: np.ndarray
    histogram_offsets: np.ndarray
    columns: np.ndarray
    bin_offsets: np.ndarray
    edges: np.ndarray
    is_classifier: int
    has_fractional_weights: int
    single_sum: int  # Regression, or two classes of which only the second is summed.
    summaries: np.ndarray
    bins: np.ndarray
    weight: np.ndarray
    stat: np.ndarray  # Which of the statistics the row adds to,
    amount: np.ndarray  # and how much.
    square: np.ndarray
    cell: np.ndarray  # In the column being added,
    bin: np.ndarray  # and the bin of that.


class _Block(Struct):
    cells: np.ndarray
    y: np.ndarray  # In the grower's units, but not yet rounded.
    weight: np.ndarray  # The same. Empty if all are equal.
    rows: np.ndarray  # These two are from `RowSorter.sort`.
    offsets: np.ndarray


class HistogramAccumulator:
    """Adds block after block of rows to `result`."""

    def __init__(self, request: HistogramRequest, max_rows: int) -> None:
        n_fields = request.n_stats + N_EXTRA_FIELDS
        self.result = Histograms(
            summaries=_empty_bins(len(request.leaves), _N_SUMMARIES, n_fields),
            bins=_empty_bins(len(request.edges), n_fields),
        )
        self._known = request.known
        self._sorter = RowSorter(request.top, request.leaves, max_rows)
        self._y = np.empty(max_rows)
        # A search for a missing cell starts at its histogram's last bin and stays there, but looks beyond it.
        padding = np.zeros(np.diff(request.bin_offsets).max(initial=0))
        self._buffers = _Buffers(
            fixed_points=request.fixed_points.copy(),  # What arrives from another process may be read-only.
            histogram_offsets=request.histogram_offsets,
            columns=request.columns,
            bin_offsets=request.bin_offsets,
            edges=np.append(request.edges, padding),
            is_classifier=int(request.is_classifier),
            has_fractional_weights=int(request.known.fractional),
            single_sum=int(request.n_stats == SUMS + 1),
            summaries=self.result.summaries,
            bins=self.result.bins,
            weight=np.empty(_TILE_ROWS),
            stat=np.empty(_TILE_ROWS, np.uint32),
            amount=np.empty(_TILE_ROWS),
            square=np.empty(_TILE_ROWS),
            cell=np.empty(_TILE_ROWS),
            bin=np.empty(_TILE_ROWS, np.uint64),
        )

    def add(self, cells: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> None:
        """`cells` is a C-contiguous matrix of floats. `y` and `weight` are in the user's units."""
        rows, offsets = self._sorter.sort(cells)
        y = np.divide(y, self._known.target_scale, out=self._y[: len(y)])
        weight = self._known.weights(weight).values
        weight = np.empty(0) if weight is None else weight
        _add_block(self._buffers, _Block(cells=cells, y=y, weight=weight, rows=rows, offsets=offsets))


def _empty_bins(*shape: int) -> np.ndarray:
    bins = np.zeros(shape)
    bins[..., LOW] = np.inf
    bins[..., HIGH] = -np.inf
    return bins


@kernel
def _add_block(buffers: _Buffers, block: _Block) -> None:
    for node in range(len(buffers.fixed_points)):
        for start in range(block.offsets[node], block.offsets[node + 1], _TILE_ROWS):
            size = min(_TILE_ROWS, block.offsets[node + 1] - start)
            _round_and_summarise(buffers, block, node, start, size)
            for histogram in range(buffers.histogram_offsets[node], buffers.histogram_offsets[node + 1]):
                column = np.uint64(buffers.columns[histogram])
                for i in range(size):
                    row = np.uint64(block.rows[np.uint64(start + i)])
                    buffers.cell[i] = block.cells[row, column] + 0.0  # -0.0 becomes 0.0.
                _find_bins(buffers, histogram, size)
                for i in range(size):
                    _add_row(buffers.bins[buffers.bin[i]], buffers, np.uint64(i), buffers.cell[i])


@inline_subkernel
def _round_and_summarise(buffers: _Buffers, block: _Block, node: int, start: int, size: int) -> None:
    """Put a tile of a node's rows into its fixed point, and add them to its two summaries."""
    fixed_point = buffers.fixed_points[node]
    targets, weights = buffers.summaries[node, TARGETS], buffers.summaries[node, WEIGHTS]
    deviations = squares = 0.0
    for i in range(size):
        at = np.uint64(i)
        row = np.uint64(block.rows[np.uint64(start + i)])
        y = block.y[row]
        given_weight = block.weight[row] if len(block.weight) else 1.0
        _round_row(buffers, at, fixed_point, y, given_weight)
        _add_row(targets, buffers, at, y)
        _widen_range(weights, given_weight)
        deviation = y - fixed_point.mean
        deviations += buffers.weight[at] * deviation
        squares += buffers.weight[at] * deviation * deviation
    weights[WEIGHT] += deviations
    weights[SQUARES] += squares


@inline_subkernel
def _round_row(buffers: _Buffers, at: np.uint64, fixed_point: np.void, y: float, weight: float) -> None:
    is_fractional = buffers.has_fractional_weights > 0
    if is_fractional:
        weight = round_weight(weight, fixed_point["weight_quantum"])
    if buffers.is_classifier:
        amount = weight * (y if buffers.single_sum else 1.0)
        square = 0.0
    else:
        offset, quantum = fixed_point["y_offset"], fixed_point["y_quantum"]
        amount = round_weighted_y(y - offset, quantum, weight, is_fractional, False)
        deviation = amount - (fixed_point["mean"] - offset) * (1 / quantum) * weight
        square = deviation * deviation / weight
    buffers.weight[at] = weight
    buffers.stat[at] = SUMS + (0 if buffers.single_sum else int(y))
    buffers.amount[at] = amount
    buffers.square[at] = square


@inline_subkernel
def _find_bins(buffers: _Buffers, histogram: int, size: int) -> None:
    """A binary search for each cell of the tile, all in step and without branches."""
    cells, bins = buffers.cell, buffers.bin
    first = buffers.bin_offsets[histogram]
    missing = buffers.bin_offsets[histogram + 1] - 1
    for i in range(size):
        bins[i] = first if cells[i] == cells[i] else missing
    n_candidates = missing - first
    while n_candidates > 1:
        half = np.uint64(n_candidates >> 1)
        for i in range(size):
            is_beyond = buffers.edges[bins[i] + half - np.uint64(1)] < cells[i]
            bins[i] += half & -np.uint64(is_beyond)  # -1 has every bit set, so this adds `half` or 0.
        n_candidates -= n_candidates >> 1


@inline_subkernel
def _add_row(into: np.ndarray, buffers: _Buffers, at: np.uint64, cell: float) -> None:
    into[COUNT] += 1.0
    into[WEIGHT] += buffers.weight[at]
    into[buffers.stat[at]] += buffers.amount[at]
    if not buffers.is_classifier:
        into[np.uint64(len(into) + SQUARES)] += buffers.square[at]
    _widen_range(into, cell)


@inline_subkernel
def _widen_range(into: np.ndarray, cell: float) -> None:
    low, high = np.uint64(len(into) + LOW), np.uint64(len(into) + HIGH)
    into[low] = into[low] if into[low] < cell else cell  # A missing cell leaves NaN in both.
    into[high] = into[high] if into[high] > cell else cell
