"""The search that looks at every row, through a tile that screens most of them out."""

import math
from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.int_dot import DOTS, Instruction, instruction
from ..._runtime.simd.vector import count_trailing_zeros, int64, load_scalar, stack_array
from ..metrics.distance import ABSOLUTE, CAPPED, DIFFERENT, KNOWN_SQUARES, LARGEST, POWER, SQUARES, Metric
from ..metrics.lower_bounds import Lens, allowances, as_sum, projected, reach, spread_over
from ..metrics.row_matrix import Rows, prefetch_row
from ..results.topk import BLURRED, DONE, FAR, STATUS, TIE, TIED, Found, close, consider
from .engine import QUERY_BYTES, Engine, Span
from .exhaustive import abreast_share
from .quantize import encode, set_terms, typical_row
from .tiles import POINTS, QUERIES, code_tile, gap_tile


def screen_cost(width: int, term: int, tile: str | None) -> float:
    """Nanoseconds for one pair in a tile."""
    return 0.2 + width * (0.029 / DOTS[tile].columns if tile else 0.2 if term == POWER else 0.032)


class Panels(Struct):
    coded: bool
    dot: Instruction
    lens: Lens
    points: Any  # Codes, or coordinates as (panel, column, point).
    order: np.ndarray  # The row at each position.
    typical: float


class Block(Struct):
    """Queries on their way through the panels."""

    points: Any  # As those of the panels, in groups of `QUERIES`.
    allowances: np.ndarray
    tests: np.ndarray  # What the tile needs to know of each query's limit.
    hits: np.ndarray  # (query, mask) pairs for the last two panels.
    margin: float  # For `_likely_most`, in standard deviations. With 0 nothing is guessed.
    patience: float
    tie_patience: float  # The share of all pairs that may tie with the limit before it pays to measure all.


@inline_subkernel
def set_test(panels: Panels, block: Block, metric: Metric, query: int, limit: float) -> None:
    if panels.coded:
        length = reach(metric, limit, panels.lens.unit * panels.lens.growth, 0.0)
        set_terms(block.points, query, length, panels.typical, block.tests[query])
    else:
        length = reach(metric, limit, block.allowances[query, 0], block.allowances[query, 1])
        block.tests[query, 0] = as_sum(panels.lens, length)


@inline_subkernel
def _tile(panels: Panels, panel: int, block: Block, group: int, masks: np.ndarray) -> bool:
    if panels.coded:
        return code_tile(panels.dot, panels.points, panel, block.points, group, block.tests, masks)
    lens, points, queries, tests = panels.lens, panels.points, block.points, block.tests
    # Constants give each term a loop of its own.
    if lens.term == SQUARES:
        return gap_tile(SQUARES, lens, points, panel, queries, group, tests, masks)
    if lens.term == KNOWN_SQUARES:
        return gap_tile(KNOWN_SQUARES, lens, points, panel, queries, group, tests, masks)
    if lens.term == ABSOLUTE:
        return gap_tile(ABSOLUTE, lens, points, panel, queries, group, tests, masks)
    if lens.term == LARGEST:
        return gap_tile(LARGEST, lens, points, panel, queries, group, tests, masks)
    if lens.term == DIFFERENT:
        return gap_tile(DIFFERENT, lens, points, panel, queries, group, tests, masks)
    if lens.term == CAPPED:
        return gap_tile(CAPPED, lens, points, panel, queries, group, tests, masks)
    return gap_tile(POWER, lens, points, panel, queries, group, tests, masks)


@inline_subkernel
def _likely_most(k: int, share: float, margin: float) -> int:
    """How many of the k nearest lie in this share of the shuffled rows, at most, for nearly every query.

    Keeping only so many tightens the limit early. Where the guess was wrong, a query ends with fewer than k.
    """
    return min(k, int(k * share + margin * np.sqrt(k * share * (1 - share)) + 2.4))


@kernel
def _screen(
    panels: Panels,
    start: int,
    stop: int,
    block: Block,
    metric: Metric,
    rows: Rows,
    queries: Rows,
    found: Found,
) -> int:
    """Pass all queries over a span of positions. Return DONE, or why the tile let too much through."""
    for query in range(queries.count):
        if not panels.coded:
            at = query // QUERIES * QUERIES * rows.width + query % QUERIES
            stretch, slack = allowances(panels.lens, block.points, at, int64(QUERIES))
            block.allowances[query, 0], block.allowances[query, 1] = stretch, slack
        set_test(panels, block, metric, query, found.limits[query])
    masks = stack_array(np.int64, QUERIES)
    waiting = wasted = ties = 0
    for panel in range(start // POINTS, (stop - 1) // POINTS + 2):
        # Rows that pass are fetched now and measured after the next panel, by when they have arrived.
        first, hits, n_hits = panel * POINTS, block.hits[panel & 1], 0
        real, fetched = (1 << max(min(stop - first, POINTS), 0)) - 1, 0
        for group in range(len(block.tests) // QUERIES if real else 0):
            if _tile(panels, panel, block, group, masks):
                wanted = 0
                for member in range(min(QUERIES, queries.count - group * QUERIES)):
                    mask = load_scalar(masks, member) & real
                    hits[n_hits, 0], hits[n_hits, 1] = group * QUERIES + member, mask
                    n_hits, wanted = n_hits + (mask != 0), wanted | mask
                wanted, fetched = wanted & ~fetched, fetched | wanted
                while wanted:
                    prefetch_row(rows, int64(load_scalar(panels.order, first + count_trailing_zeros(wanted))))
                    wanted &= wanted - 1
        if waiting:
            seen = min((first - start) / (stop - start), 1.0)
            room = _likely_most(found.k, seen, block.margin) if block.margin else found.k
            hits = block.hits[~panel & 1]
            for hit in range(waiting):
                query, mask = hits[hit, 0], hits[hit, 1]
                while mask:
                    row = int64(load_scalar(panels.order, first - POINTS + count_trailing_zeros(mask)))
                    outcome = consider(metric, rows, row, queries, query, found, room)
                    wasted, ties = wasted + (outcome == FAR), ties + (outcome == TIE)
                    mask &= mask - 1
                set_test(panels, block, metric, query, found.limits[query])
            if wasted > queries.count * (block.patience * (first - start) + 300 + 3 * room):
                return BLURRED
            if ties > queries.count * (block.tie_patience * (first - start) + 300 + 3 * room):
                return TIED
        waiting = n_hits
    for query in range(queries.count):
        close(found, query)
    return DONE


def build_panels(lens: Lens, rows: Rows, held: np.ndarray, tile: str | None, threads: int) -> Panels:
    """Codes for the instruction `tile`, or without one, coordinates in the lens's precision.

    The rows are shuffled: in sorted data every row would be the best so far.
    """
    order = held[spread_over(len(held), len(held))]
    points: Any
    if tile is None:
        points, typical = projected(lens, rows, order, POINTS, threads), 0.0
    else:
        typical, share = typical_row(lens, rows, order[:33], tile)
        points = encode(lens, rows, order, tile, POINTS, False, share, threads)
    return Panels(
        coded=bool(tile), dot=instruction(tile), lens=lens, points=points, order=order, typical=typical
    )


class Screen(Engine):
    """`patience` is the share of all pairs that may be measured in vain before it gives a block up."""

    def __init__(
        self, metric: Metric, rows: Rows, panels: Panels, tile: str | None, guess: bool, patience: float
    ) -> None:
        self.metric, self.rows, self.panels, self.tile = metric, rows, panels, tile
        self.count, self.span_step, self.block_step = len(panels.order), POINTS, QUERIES
        self.pair_cost = screen_cost(rows.width, panels.lens.term, tile)
        row_bytes = 4 * rows.width // (DOTS[tile].columns if tile else 1)
        self.most_queries, self.patience = min(max(QUERY_BYTES // row_bytes, 132), 384), patience
        self.guess = guess and not len(rows.next_copy)  # Copies come all at once, not spread evenly.

    def _block(self, queries: Rows, k: int) -> Block:
        lens, everyone = self.panels.lens, np.arange(queries.count, dtype=np.int32)
        padded = len(chunk_ranges(queries.count, QUERIES)) * QUERIES
        points: Any
        if self.tile:
            points = encode(lens, queries, everyone, self.tile, QUERIES, True, self.panels.points.share, 1)
            tests = np.full((padded, 3), np.nan, np.float32)
        else:
            points = projected(lens, queries, everyone, QUERIES, 1)
            tests = np.full((padded, 1), -1, points.dtype)
        return Block(
            points=points,
            allowances=np.empty((queries.count, 2)),
            tests=tests,
            hits=np.empty((2, padded + 1, 2), np.int64),
            margin=2.6 + 0.15 * math.log(k + 1) if self.guess else 0.0,
            patience=self.patience,
            tie_patience=abreast_share(self.metric, queries.width, queries.count)
            * self.rows.count
            / self.count,
        )

    def scan(self, queries: Rows, found: Found, span: Span) -> None:
        block = self._block(queries, found.k)
        if status := _screen(self.panels, *span, block, self.metric, self.rows, queries, found):
            found.counters[:, STATUS] = status
