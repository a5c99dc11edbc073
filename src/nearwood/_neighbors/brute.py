"""Searches that look at every row: through a tile that screens most of them out, or directly."""

from typing import Any

import numpy as np

from .._runtime import inline, kernel, slices
from .._runtime.bundle import Bundle
from .._runtime.simd import int64, item, local, lowest_bit
from .._runtime.simd_dot import Instruction, instruction
from .codes import encode, set_terms, typical_row
from .distance import ABSOLUTE, CAPPED, DIFFERENT, KNOWN_SQUARES, LARGEST, POWER, SQUARES, Metric
from .engine import Engine, Span
from .found import STATUS, UNANSWERED, Found, close, consider
from .lens import Lens, allowances, as_sum, projected, reach, spread_over
from .rows import Rows, prefetch_row
from .tiles import POINTS, QUERIES, code_tile, gap_tile

_QUERY_BYTES = 200_000  # A block of queries stays in the second-level cache while the panels stream past.


@kernel
def _scan_directly(metric: Metric, rows: Rows, start: int, stop: int, queries: Rows, found: Found) -> None:
    for query in range(queries.count):
        for row in range(start, stop):
            consider(metric, rows, row, queries, query, found, found.k)
        close(found, query)


class Direct(Engine):
    """Measures every pair. There is nothing to build, which suits small tables and a handful of queries."""

    def __init__(self, metric: Metric, rows: Rows) -> None:
        self.metric, self.rows, self.count = metric, rows, rows.count
        self.pair_cost = direct_cost(rows.width)

    def scan(self, queries: Rows, found: Found, span: Span) -> None:
        _scan_directly(self.metric, self.rows, *span, queries, found)


def direct_cost(width: int) -> float:
    """Nanoseconds for one exact distance."""
    return 8 + 0.15 * width


def screen_cost(width: int, term: int, coded: bool) -> float:
    """Nanoseconds for one pair in a tile."""
    return 0.2 + width * (0.0072 if coded else 0.2 if term == POWER else 0.027)


class Panels(Bundle):
    coded: bool
    dot: Instruction
    lens: Lens
    points: Any  # Codes, or coordinates as (panel, column, point).
    order: np.ndarray  # The row at each position.
    typical: float


class Block(Bundle):
    """Queries on their way through the panels."""

    points: Any  # As those of the panels, in groups of `QUERIES`.
    allowances: np.ndarray
    tests: np.ndarray  # What the tile needs to know of each query's limit.
    hits: np.ndarray  # (query, mask) pairs for the last two panels.
    guess: int
    patience: float  # The share of all pairs that may be measured in vain.


@inline
def _set_test(panels: Panels, block: Block, metric: Metric, query: int, limit: float) -> None:
    if panels.coded:
        length = reach(metric, limit, panels.lens.unit * panels.lens.growth, 0.0)
        set_terms(block.points, query, length, panels.typical, block.tests[query])
    else:
        length = reach(metric, limit, block.allowances[query, 0], block.allowances[query, 1])
        block.tests[query, 0] = as_sum(panels.lens, length)


@inline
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


@inline
def _likely_most(k: int, share: float) -> int:
    """How many of the k nearest lie in this share of the shuffled rows, at most, for nearly every query.

    Keeping only so many tightens the limit early. Where the guess was wrong, a query ends with fewer than k.
    """
    return min(k, int(k * share + 3 * np.sqrt(k * share * (1 - share)) + 2.4))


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
) -> bool:
    """Pass all queries over a span of positions. False if the tile let too much through to go on."""
    for query in range(queries.count):
        if not panels.coded:
            at = query // QUERIES * QUERIES * rows.width + query % QUERIES
            stretch, slack = allowances(panels.lens, block.points, at, int64(QUERIES))
            block.allowances[query, 0], block.allowances[query, 1] = stretch, slack
        _set_test(panels, block, metric, query, found.limits[query])
    masks = local(np.int64, QUERIES)
    waiting = wasted = 0
    for panel in range(start // POINTS, (stop - 1) // POINTS + 2):
        # Rows that pass are fetched now and measured after the next panel, by when they have arrived.
        first, hits, n_hits = panel * POINTS, block.hits[panel & 1], 0
        real, fetched = (1 << max(min(stop - first, POINTS), 0)) - 1, 0
        for group in range(len(block.tests) // QUERIES if real else 0):
            if _tile(panels, panel, block, group, masks):
                wanted = 0
                for member in range(min(QUERIES, queries.count - group * QUERIES)):
                    mask = item(masks, member) & real
                    hits[n_hits, 0], hits[n_hits, 1] = group * QUERIES + member, mask
                    n_hits, wanted = n_hits + (mask != 0), wanted | mask
                wanted, fetched = wanted & ~fetched, fetched | wanted
                while wanted:
                    prefetch_row(rows, int64(item(panels.order, first + lowest_bit(wanted))))
                    wanted &= wanted - 1
        if waiting:
            room = (
                _likely_most(found.k, min((first - start) / (stop - start), 1.0)) if block.guess else found.k
            )
            hits = block.hits[~panel & 1]
            for hit in range(waiting):
                query, mask = hits[hit, 0], hits[hit, 1]
                while mask:
                    row = int64(item(panels.order, first - POINTS + lowest_bit(mask)))
                    wasted += not consider(metric, rows, row, queries, query, found, room)
                    mask &= mask - 1
                _set_test(panels, block, metric, query, found.limits[query])
            if wasted > queries.count * (block.patience * (first - start) + 300 + 3 * room):
                return False
        waiting = n_hits
    for query in range(queries.count):
        close(found, query)
    return True


def build_panels(lens: Lens, rows: Rows, held: np.ndarray, tile: str | None, threads: int) -> Panels:
    """Codes for the byte instruction `tile`, or without one, coordinates in the lens's precision.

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
    def __init__(
        self, metric: Metric, rows: Rows, panels: Panels, tile: str | None, guess: bool, last: bool
    ) -> None:
        self.metric, self.rows, self.panels, self.tile = metric, rows, panels, tile
        self.count, self.span_step, self.block_step = len(panels.order), POINTS, QUERIES
        self.pair_cost = screen_cost(rows.width, panels.lens.term, panels.coded)
        self.most_queries = int(np.clip(_QUERY_BYTES // (rows.width * (1 if tile else 4)), 24, 384))
        self.guess = int(guess and not len(rows.next_copy))  # Copies come all at once, not spread evenly.
        self.patience = np.inf if last else screen_cost(rows.width, SQUARES, False) / direct_cost(rows.width)

    def scan(self, queries: Rows, found: Found, span: Span) -> None:
        lens, everyone = self.panels.lens, np.arange(queries.count, dtype=np.int32)
        padded = len(slices(queries.count, QUERIES)) * QUERIES
        points: Any
        if self.tile:
            points = encode(lens, queries, everyone, self.tile, QUERIES, True, self.panels.points.share, 1)
            tests = np.full((padded, 3), np.nan, np.float32)
        else:
            points = projected(lens, queries, everyone, QUERIES, 1)
            tests = np.full((padded, 1), np.nan, points.dtype)
        block = Block(
            points=points,
            allowances=np.empty((queries.count, 2)),
            tests=tests,
            hits=np.empty((2, padded + 1, 2), np.int64),
            guess=self.guess,
            patience=self.patience,
        )
        if not _screen(self.panels, *span, block, self.metric, self.rows, queries, found):
            found.counters[:, STATUS] = UNANSWERED
