"""A worker's side of a pass: what its rows add up to, in each node and each bin that it is asked about.

A *bin* is a row of floats: the grower's statistics, then the three fields below. Weights and targets are
whole numbers on their node's grid, so the statistics are the same however the rows are partitioned.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._data import Table
from ..._runtime import inline_subkernel, kernel
from ..._runtime.jit.struct import Struct
from ..._tree.growing.criteria.statistics import COUNT, SUMS, WEIGHT
from ..._tree.growing.data.fixed_point import round_weight, round_weighted_y
from ..._tree.growing.fit_state import GlobalStats
from ..._tree.nodes import Nodes
from ..._tree.predicting.predictor import Predictor
from ..spill import SpillFile, block_rows, blocks
from .rows import cells_in, weights_in

# From the end of a bin: the squared deviations of its targets from the node's mean, and its extreme cells.
SQUARES, LOW, HIGH, N_EXTRA = -3, -2, -1, 3
# Each node has two more bins, of all its rows. Their "cells" are the targets, and the weights as given.
# Of the second only the extremes count, and in WEIGHT and SQUARES the sums of (y - mean) and its square.
TARGETS, WEIGHTS, N_SUMMARIES = 0, 1, 2
_TILE = 256

# As in the grower's PENDING_NODE. `mean` is near the node's mean target: sums around it lose no digits.
GRID = np.dtype([(name, np.float64) for name in ("weight_quantum", "y_quantum", "y_offset", "mean")])


class Scales(NamedTuple):
    known: GlobalStats
    width: int  # of the statistics
    classify: bool


class HistogramRequest(NamedTuple):
    top: Nodes
    asked: np.ndarray  # The leaves of `top` that this is about.
    grids: np.ndarray
    first_query: np.ndarray  # For each of them, and the end.
    columns: np.ndarray  # For each query.
    first_bin: np.ndarray  # For each query, and the end.
    edges: np.ndarray  # Each bin's largest possible cell. A query's ascend to infinity, then NaN.
    scales: Scales


class Histograms(NamedTuple):
    summaries: np.ndarray  # (nodes, N_SUMMARIES, fields)
    bins: np.ndarray


class QuantizedTargets(Struct):
    """Rows in the grower's units, and room for what some of them add to a bin."""

    y: np.ndarray
    given_weight: np.ndarray  # Empty if all are equal.
    classify: int
    fractional: int
    one_sum: int
    weight: np.ndarray
    slot: np.ndarray
    amount: np.ndarray
    square: np.ndarray


def quantized_targets(
    y: np.ndarray, weight: np.ndarray | None, scales: Scales, room: int
) -> QuantizedTargets:
    """`y` is already divided by the targets' scale."""
    weight = scales.known.weights(weight).values
    return QuantizedTargets(
        y=y,
        given_weight=np.empty(0) if weight is None else weight,
        classify=int(scales.classify),
        fractional=int(scales.known.fractional),
        one_sum=int(scales.width == SUMS + 1),
        weight=np.empty(room),
        slot=np.empty(room, np.uint32),
        amount=np.empty(room),
        square=np.empty(room),
    )


@inline_subkernel
def _given_weight(quantized: QuantizedTargets, row: np.uint64) -> float:
    return quantized.given_weight[row] if len(quantized.given_weight) else 1.0


@inline_subkernel
def _round(quantized: QuantizedTargets, grid: np.void, row: np.uint64, at: np.uint64) -> None:
    """Put a row onto the grid, as the grower does."""
    y, weight, per_step = quantized.y[row], _given_weight(quantized, row), 1 / grid["y_quantum"]
    weight = round_weight(weight, grid["weight_quantum"]) if quantized.fractional else weight
    if quantized.classify:
        amount, square = weight * (y if quantized.one_sum else 1.0), 0.0
    else:
        amount = round_weighted_y(
            y - grid["y_offset"], grid["y_quantum"], weight, quantized.fractional > 0, False
        )
        gap = amount - (grid["mean"] - grid["y_offset"]) * per_step * weight
        square = gap * gap / weight
    quantized.weight[at], quantized.amount[at], quantized.square[at] = weight, amount, square
    quantized.slot[at] = SUMS + (0 if quantized.one_sum else int(y))


class HistogramBuffers(Struct):
    """A request's arrays, its answer, and scratch space for a tile of rows."""

    grids: np.ndarray
    first_query: np.ndarray
    columns: np.ndarray
    first_bin: np.ndarray
    edges: np.ndarray
    summaries: np.ndarray
    bins: np.ndarray
    values: np.ndarray
    places: np.ndarray


@inline_subkernel
def _widen_range(into: np.ndarray, value: float) -> None:
    low, high = np.uint64(len(into) + LOW), np.uint64(len(into) + HIGH)
    into[low] = into[low] if into[low] < value else value  # A missing cell leaves NaN in both.
    into[high] = into[high] if into[high] > value else value


@inline_subkernel
def _add(into: np.ndarray, quantized: QuantizedTargets, row: np.uint64, value: float) -> None:
    into[COUNT] += 1.0
    into[WEIGHT] += quantized.weight[row]
    into[quantized.slot[row]] += quantized.amount[row]
    if not quantized.classify:
        into[np.uint64(len(into) + SQUARES)] += quantized.square[row]
    _widen_range(into, value)


@inline_subkernel
def _find_bins(buffers: HistogramBuffers, query: int, size: int) -> None:
    """A binary search for each value of the tile, all in step and without branches."""
    first, missing = buffers.first_bin[query], buffers.first_bin[query + 1] - 1
    values, places, remaining = buffers.values, buffers.places, missing - first
    for i in range(size):
        places[i] = first if values[i] == values[i] else missing
    while remaining > 1:
        half = np.uint64(remaining >> 1)
        for i in range(size):
            below = buffers.edges[places[i] + half - np.uint64(1)] < values[i]
            places[i] += half & -np.uint64(below)
        remaining -= remaining >> 1


@kernel
def _add_rows(
    buffers: HistogramBuffers,
    cells: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    quantized: QuantizedTargets,
) -> None:
    for node in range(len(buffers.grids)):
        targets, weights = buffers.summaries[node, TARGETS], buffers.summaries[node, WEIGHTS]
        for tile in range(starts[node], starts[node + 1], _TILE):
            size, first, second = min(_TILE, starts[node + 1] - tile), 0.0, 0.0
            for i in range(size):
                at, row = np.uint64(i), np.uint64(rows[np.uint64(tile + i)])
                _round(quantized, buffers.grids[node], row, at)
                _add(targets, quantized, at, quantized.y[row])
                _widen_range(weights, _given_weight(quantized, row))
                gap = quantized.y[row] - buffers.grids[node].mean
                first, second = first + quantized.weight[at] * gap, second + quantized.weight[at] * gap * gap
            weights[WEIGHT] += first
            weights[SQUARES] += second
            for query in range(buffers.first_query[node], buffers.first_query[node + 1]):
                column = np.uint64(buffers.columns[query])
                for i in range(size):
                    buffers.values[i] = cells[np.uint64(rows[np.uint64(tile + i)]), column] + 0.0
                _find_bins(buffers, query, size)
                for i in range(size):
                    _add(buffers.bins[buffers.places[i]], quantized, np.uint64(i), buffers.values[i])


@kernel
def _sort_rows(leaves: np.ndarray, position: np.ndarray, ends: np.ndarray, rows: np.ndarray) -> None:
    """A counting sort by each leaf's `position`. `ends[p + 1]` becomes the end of the rows at position p."""
    for group in range(len(ends)):
        ends[group] = 0
    for leaf in leaves:
        ends[position[leaf] + 2] += 1
    for group in range(1, len(ends)):
        ends[group] += ends[group - 1]
    for row in range(len(leaves)):
        group = position[leaves[row]] + 1
        rows[ends[group]] = row
        ends[group] += 1


def by_node(
    batch: list[SpillFile], top: Nodes, asked: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each block, its rows that end in the asked leaves sorted by leaf, and where each leaf's start.

    The next block overwrites all three. Dask's workers hand freed memory back to the system at once, and
    mapping new arrays for each block would take as long as the pass.
    """
    predictor, position = Predictor(top), np.full(len(top.feature), len(asked))
    position[asked] = np.arange(len(asked))
    starts, rows = np.empty(len(asked) + 3, np.int64), np.empty(block_rows(batch), np.int64)
    for records in blocks(batch):
        _sort_rows(predictor.leaves(Table(cells_in(records)), 1), position, starts, rows)
        yield records, rows[: starts[len(asked)]], starts[: len(asked) + 1]


def _empty_bins(*shape: int) -> np.ndarray:
    bins = np.zeros(shape)
    bins[..., LOW], bins[..., HIGH] = np.inf, -np.inf
    return bins


def build_histograms(batch: list[SpillFile], request: HistogramRequest) -> Histograms:
    n_fields = request.scales.width + N_EXTRA
    answer = Histograms(
        _empty_bins(len(request.asked), N_SUMMARIES, n_fields), _empty_bins(len(request.edges), n_fields)
    )
    # A search for a missing cell starts at its query's last bin and stays there, but looks beyond it.
    edges = np.append(request.edges, np.zeros(np.diff(request.first_bin).max(initial=0)))
    scratch = {"values": np.empty(_TILE), "places": np.empty(_TILE, np.uint64), "edges": edges}
    scratch["grids"] = request.grids.copy()  # What arrives from another process may be read-only.
    buffers = HistogramBuffers(**request._asdict() | answer._asdict() | scratch)
    targets = np.empty(block_rows(batch))
    for records, rows, starts in by_node(batch, request.top, request.asked):
        y = np.divide(records["y"], request.scales.known.target_scale, out=targets[: len(records)])
        quantized = quantized_targets(y, weights_in(records), request.scales, _TILE)
        _add_rows(buffers, cells_in(records), rows, starts, quantized)
    return answer


def merge_histograms(*parts: Histograms) -> Histograms:
    merged = Histograms(*(bins.copy() for bins in parts[0]))
    for part in parts[1:]:
        for total, more in zip(merged, part, strict=True):
            total[..., :LOW] += more[..., :LOW]
            np.minimum(total[..., LOW], more[..., LOW], out=total[..., LOW])
            np.maximum(total[..., HIGH], more[..., HIGH], out=total[..., HIGH])
    return merged
