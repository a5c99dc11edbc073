"""A worker's side of a pass: what its rows add up to, in each node and each bin that it is asked about.

A *bin* is a row of floats: the grower's statistics, then the three fields below. Weights and targets are in
their node's fixed point, so the statistics are the same however the rows are partitioned.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._data import Table
from ..._runtime import inline_subkernel, kernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import load, maximum, minimum, store
from ..counting_sort import counting_sort
from ..growing.criteria.statistics import COUNT, SUMS, WEIGHT
from ..growing.data.fixed_point import round_weight, round_weighted_y
from ..growing.fit_state import GlobalStats
from ..nodes import Nodes
from ..predicting import Predictor
from .bin_lookup import BinLookup, find_bins, new_bin_lookup

# From the end of a bin: the squared deviations of its targets from the node's mean, and its extreme cells.
SQUARES, LOW, HIGH = -3, -2, -1
N_EXTRA_FIELDS = 3
# Each node has two more bins, of all its rows. Their "cells" are the targets, and the weights as given.
# Of the second only the extremes count, and in WEIGHT and SQUARES the sums of (y - mean) and its square.
TARGETS, WEIGHTS = 0, 1
_N_SUMMARIES = 2
# What a row adds to a bin: its COUNT, its WEIGHT, and these. A bin with a single sum begins in just that way.
_AMOUNT, _SQUARE = SUMS, SUMS + 1
_ADDEND_FIELDS = 4
# Rounded once and then added for every column. With 256, refetching the bins costs a fifth more time.
_TILE_ROWS = 1024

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
        self._group_of_leaf = np.full(len(top.feature), len(leaves), np.uint32)  # The others share the last.
        self._group_of_leaf[leaves] = np.arange(len(leaves))
        self._offsets = np.empty(len(leaves) + 2, np.int64)
        self._groups, self._rows = np.empty((2, max_rows), np.uint32)

    def sort(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the rows, leaf after leaf; and where each leaf's start, and where the last end."""
        groups = self._groups[: len(cells)]

        def visitor(rows: slice, leaves: np.ndarray, _: object) -> None:
            self._group_of_leaf.take(leaves, out=groups[rows], mode="clip")

        self._predictor.visit(Table(cells), 1, visitor)
        _sort_groups(groups, self._offsets, self._rows)
        return self._rows[: self._offsets[-2]], self._offsets[:-1]


@kernel
def _sort_groups(groups: np.ndarray, offsets: np.ndarray, rows: np.ndarray) -> None:
    counting_sort(groups, offsets, rows)


class _Buffers(Struct):
    """A request's arrays, its answer, and what each row of one tile adds to a bin."""

    fixed_points: np.ndarray
    histogram_offsets: np.ndarray
    columns: np.ndarray
    lookup: BinLookup
    is_classifier: int
    has_fractional_weights: int
    single_sum: int  # Regression, or two classes of which only the second is summed.
    summaries: np.ndarray
    bins: np.ndarray
    addends: np.ndarray  # (rows, _ADDEND_FIELDS)
    stat: np.ndarray  # Which of the statistics the row's amount is added to.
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
        self._buffers = _Buffers(
            fixed_points=request.fixed_points.copy(),  # What arrives from another process may be read-only.
            histogram_offsets=request.histogram_offsets,
            columns=request.columns,
            lookup=new_bin_lookup(request.edges, request.bin_offsets, _TILE_ROWS),
            is_classifier=int(request.is_classifier),
            has_fractional_weights=int(request.known.fractional),
            single_sum=int(request.n_stats == SUMS + 1),
            summaries=self.result.summaries,
            bins=self.result.bins,
            addends=np.ones((_TILE_ROWS, _ADDEND_FIELDS)),
            stat=np.empty(_TILE_ROWS, np.uint32),
            cell=np.empty(_TILE_ROWS),
            bin=np.empty(_TILE_ROWS, np.uint32),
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
                find_bins(buffers.lookup, histogram, buffers.cell[:size], buffers.bin)
                for i in range(size):
                    _add_row(buffers.bins[buffers.bin[i]], buffers, np.uint64(i), buffers.cell[i])


@inline_subkernel
def _round_and_summarise(buffers: _Buffers, block: _Block, node: int, start: int, size: int) -> None:
    """Put a tile of a node's rows into its fixed point, and add them to its two summaries."""
    fixed_point = buffers.fixed_points[node]
    targets, weights = buffers.summaries[node, TARGETS], buffers.summaries[node, WEIGHTS]
    deviations = squares = 0.0
    lightest, heaviest = weights[LOW], weights[HIGH]
    for at in range(np.uint64(size)):
        row = block.rows[np.uint64(start) + at]
        y = buffers.cell[at] = block.y[row]
        given_weight = block.weight[row] if len(block.weight) else 1.0
        _round_row(buffers, at, fixed_point, y, given_weight)
        lightest, heaviest = minimum(lightest, given_weight), maximum(heaviest, given_weight)
        deviation = y - fixed_point.mean
        deviations += buffers.addends[at, WEIGHT] * deviation
        squares += buffers.addends[at, WEIGHT] * deviation * deviation
    weights[LOW], weights[HIGH] = lightest, heaviest
    weights[WEIGHT] += deviations
    weights[SQUARES] += squares
    for at in range(np.uint64(size)):  # Apart, as a vector is slow to load just after its lanes were stored.
        _add_row(targets, buffers, at, buffers.cell[at])


@inline_subkernel
def _round_row(buffers: _Buffers, at: Any, fixed_point: np.void, y: float, weight: float) -> None:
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
    buffers.addends[at, WEIGHT] = weight
    buffers.stat[at] = SUMS + (0 if buffers.single_sum else int(y))
    buffers.addends[at, _AMOUNT] = amount
    buffers.addends[at, _SQUARE] = square


@inline_subkernel
def _add_row(into: np.ndarray, buffers: _Buffers, at: Any, cell: float) -> None:
    addend = buffers.addends[at]
    if buffers.single_sum:
        store(into, 0, load(into, 0, _ADDEND_FIELDS) + load(addend, 0, _ADDEND_FIELDS))
    else:  # Three classes or more, which need no squares.
        into[COUNT] += 1.0
        into[WEIGHT] += addend[WEIGHT]
        into[buffers.stat[at]] += addend[_AMOUNT]
    low, high = np.uint64(len(into) + LOW), np.uint64(len(into) + HIGH)
    into[low] = into[low] if into[low] < cell else cell  # A missing cell leaves NaN in both.
    into[high] = into[high] if into[high] > cell else cell
