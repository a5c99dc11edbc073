"""Finding each cell's bin by a guide table, with a binary search for the few cells that need one.

The range of a histogram's edges is cut into equal *slots*, and the guide has the first bin that each slot
overlaps. A slot seldom holds two edges, so one comparison finishes the search. With edges 1, 2, 8 and slots
[1, 3), [3, 5), [5, 7), ..., the guide is 0, 2, 2, ...: a cell of 6 starts at bin 2, whose edge is 8.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import maximum, minimum
from ..topology import offsets_of

# The middle quantiles of a bell curve are 2.1 times as dense as the average, so a slot then has at most one.
_SLOTS_PER_BIN = 4
_MAX_SLOTS = 4096  # 16 KB, which stay in the L1 cache.

_GRID = np.dtype(
    [
        ("low", np.float64),  # Where the first slot begins. It also takes all smaller cells.
        ("slots_per_unit", np.float64),
        ("last_slot", np.float64),  # It lies beyond the finite edges. One more is for the missing cells.
        ("n_steps", np.int64),  # Of a binary search in the most crowded slot.
    ]
)


class BinLookup(Struct):
    edges: np.ndarray  # These two are as in `HistogramRequest`.
    bin_offsets: np.ndarray
    grids: np.ndarray  # A _GRID for each histogram.
    guide: np.ndarray
    guide_offsets: np.ndarray
    unfinished: np.ndarray  # Scratch space: the positions of the cells that need the binary search.


def new_bin_lookup(edges: np.ndarray, bin_offsets: np.ndarray, max_cells: int) -> BinLookup:
    """For up to `max_cells` at a time."""
    guide_offsets = offsets_of(np.minimum(_SLOTS_PER_BIN * np.diff(bin_offsets), _MAX_SLOTS))
    lookup = BinLookup(
        edges=edges,
        bin_offsets=bin_offsets,
        grids=np.zeros(len(bin_offsets) - 1, _GRID),
        guide=np.empty(guide_offsets[-1], np.uint32),
        guide_offsets=guide_offsets,
        unfinished=np.empty(max_cells, np.uint32),
    )
    _fill_guides(lookup)
    return lookup


@kernel
def _fill_guides(lookup: BinLookup) -> None:
    for histogram in range(len(lookup.grids)):
        first, missing = lookup.bin_offsets[histogram], lookup.bin_offsets[histogram + 1] - 1
        guide = lookup.guide[lookup.guide_offsets[histogram] : lookup.guide_offsets[histogram + 1]]
        grid = lookup.grids[histogram]
        _set_grid(grid, lookup.edges[first : missing - 1], len(guide) - 2)
        b = first
        for slot in range(len(guide) - 1):
            guide[slot] = b
            while (
                b < missing and _slot(lookup.edges[b], grid.low, grid.slots_per_unit, grid.last_slot) <= slot
            ):
                b += 1
            while b - guide[slot] >= 1 << grid.n_steps:
                grid.n_steps += 1
        guide[len(guide) - 1] = missing


@inline_subkernel
def _set_grid(grid: Any, edges: np.ndarray, last_slot: int) -> None:
    """Any finite `low` and positive `slots_per_unit` give the right bins. These give them soonest."""
    grid.slots_per_unit = 1.0
    grid.last_slot = last_slot
    finite = edges[1:] if len(edges) and edges[0] == -np.inf else edges
    if len(finite):
        grid.low = finite[0]
        width = finite[len(finite) - 1] - finite[0]
        if width > 0 and 0 < (last_slot - 1) / width < np.inf:
            grid.slots_per_unit = (last_slot - 1) / width


@inline_subkernel
def _slot(cell: float, low: float, slots_per_unit: float, last_slot: float) -> Any:
    """It never falls as the cell rises, however it rounds. So edges in earlier slots are below the cell."""
    position = minimum(maximum((cell - low) * slots_per_unit, 0.0), last_slot)
    return np.int32(position if cell == cell else last_slot + 1)


@subkernel
def find_bins(lookup: BinLookup, histogram: int, cells: np.ndarray, bins: np.ndarray) -> None:
    """For each cell, the first of the histogram's bins whose edge it does not exceed. No step is a jump."""
    grid, edges, unfinished = lookup.grids[histogram], lookup.edges, lookup.unfinished
    guide = lookup.guide[lookup.guide_offsets[histogram] :]
    low, slots_per_unit, last_slot = grid.low, grid.slots_per_unit, grid.last_slot
    for i in range(len(cells)):
        bins[i] = _slot(cells[i], low, slots_per_unit, last_slot)
    for i in range(len(cells)):
        first = guide[bins[i]]
        bins[i] = first + np.uint32(edges[first] < cells[i])
    if grid.n_steps == 1:
        return

    n_unfinished = np.uint64(0)
    for i in range(len(cells)):
        unfinished[n_unfinished] = i  # The next overwrites it, unless it has further to go.
        n_unfinished += np.uint64(edges[bins[i]] < cells[i])
    last = lookup.bin_offsets[histogram + 1] - 2  # Its edge is infinite.
    for step in range(grid.n_steps - 1, -1, -1):  # Each cell moves on by 2**step bins, or stays.
        for j in range(n_unfinished):
            at = unfinished[j]
            passed = np.uint64(min(bins[at] + (1 << step) - 1, last))
            bins[at] += np.int64(edges[passed] < cells[at]) << step
