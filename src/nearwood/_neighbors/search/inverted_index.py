"""Sparse rows, screened through their columns.

Two rows with no column in common are at a distance that follows from their own sums. So only the rows listed
under the query's columns need a correction, and one pass over all rows then shows which could be near.
"""

from typing import Any

import numpy as np

from ..._runtime import chunk_ranges, inline_subkernel, kernel, parallel_map
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.vector import (
    count_trailing_zeros,
    int64,
    iota,
    load,
    load_scalar,
    movemask,
    reinterpret,
    splat,
    stack_array,
    store,
    where,
)
from ..metrics.distance import (
    ABSOLUTE,
    DIFFERENT,
    LARGEST,
    POWER,
    SQUARES,
    UNIT_SQUARES,
    Metric,
    add_term,
    as_length,
)
from ..metrics.row_matrix import LANES, Rows, cell
from ..results.topk import LAST_ROW, STATUS, UNANSWERED, Found, close, consider
from .duplicates import group_copies
from .engine import Engine, Span

_UNTOUCHED = -(2**63)  # The bits of -0.0, which no sum that starts there comes back to.
_FULL = 0.3  # A column with this share of the rows is stored with its zeros, and read by vectors.


_LONGEST_CALL = 1e8  # Nanoseconds of exact distances, after which Ctrl-C must have its chance.


class Postings(Struct):
    order: np.ndarray  # The row at each position. Of equal rows, the index holds only the first.
    row_cost: float  # Nanoseconds for an exact distance.
    is_whole: int  # Whether the rows and the metric give whole sums for a query of whole numbers.
    starts: np.ndarray  # The rows, times their scales, as CSC. A full column has only values.
    rows: np.ndarray
    values: np.ndarray
    own: np.ndarray  # Each row's sum of terms against zeros, a little understated. NaN passes every test.
    rounding: float


@inline_subkernel
def _is_square(metric: Metric) -> bool:
    return metric.term == SQUARES or metric.term == UNIT_SQUARES


@inline_subkernel
def _term(metric: Metric, x: float, y: float, column: int) -> float:
    return add_term(metric.term, 0.0, x, y, load_scalar(metric.factors, column), np.inf, metric.p)


@inline_subkernel
def _own_sum(metric: Metric, rows: Rows, row: int, rounding: float) -> float:
    if metric.term == UNIT_SQUARES:
        return 1 - rounding  # Also for a row of zeros, which is at right angles to everything.
    summed = 0.0
    for at in range(rows.starts[row], rows.starts[row + 1]):
        summed += _term(metric, cell(rows, at), 0.0, int64(rows.columns[at]))
    return summed * (1 - rounding) if summed < 1e300 and metric.term != LARGEST else np.nan


@kernel
def _count(rows: Rows, chosen: np.ndarray, counts: np.ndarray) -> None:
    for row in chosen:
        for at in range(rows.starts[row], rows.starts[row + 1]):
            counts[rows.columns[at]] += 1


@inline_subkernel
def _is_whole(rows: Rows, start: int, stop: int) -> bool:
    """Whether these rows hold only whole numbers."""
    at = rows.starts[start]
    while at < rows.starts[stop] and cell(rows, at) == np.floor(cell(rows, at)):
        at += 1
    return at == rows.starts[stop]


@kernel
def _all_whole(rows: Rows) -> bool:
    return _is_whole(rows, int64(0), rows.count)


@kernel
def _post(metric: Metric, rows: Rows, start: int, stop: int, places: np.ndarray, postings: Postings) -> None:
    """Enter some rows. `places` says where each column goes on, or is negative for a full column."""
    for position in range(start, stop):
        row = int64(postings.order[position])
        postings.own[position] = _own_sum(metric, rows, row, postings.rounding)
        scale = rows.scales[row] if len(rows.scales) else 1.0
        for at in range(rows.starts[row], rows.starts[row + 1]):
            column = int64(load_scalar(rows.columns, at))
            place = int64(load_scalar(places, column))
            if place < 0:
                place = postings.starts[column] + position
            else:
                store(places, column, place + 1)
                store(postings.rows, place, position)
            store(postings.values, place, cell(rows, at) * scale)


@inline_subkernel
def _add_overlaps(postings: Postings, metric: Metric, queries: Rows, query: int, savings: np.ndarray) -> None:
    """Add up by how much each row's sum falls short of its own sum plus the query's."""
    scale = queries.scales[query] if len(queries.scales) else 1.0
    for entry in range(queries.starts[query], queries.starts[query + 1]):
        column, y = int64(queries.columns[entry]), queries.doubles[entry] * scale
        start, stop = postings.starts[column], postings.starts[column + 1]
        factor = metric.factors[column]
        pull = 2 * y * factor
        if _is_square(metric) and stop - start == len(savings) - LANES:
            for row in range(0, stop - start, LANES):  # The last vector spills into the spare lanes.
                products = load(postings.values, start + row, LANES) * factor * pull
                store(savings, row, load(savings, row, LANES) + products)
        elif _is_square(metric):
            for at in range(start, stop):
                row = int64(load_scalar(postings.rows, at))
                store(
                    savings, row, load_scalar(savings, row) + load_scalar(postings.values, at) * factor * pull
                )
        else:
            alone = _term(metric, 0.0, y, column)
            for at in range(start, stop):
                x = postings.values[at]
                savings[postings.rows[at]] += (
                    _term(metric, x, 0.0, column) + alone - _term(metric, x, y, column)
                )


@inline_subkernel
def _largest_sum(metric: Metric, limit: float, width: int, rounding: float) -> float:
    length = as_length(metric, limit) * (1 + rounding)
    if _is_square(metric):
        return length * length + 1e-290
    if metric.term == POWER:
        return length**metric.p + 1e-290
    return length * width if metric.term == DIFFERENT else length


@inline_subkernel
def _likeliest(postings: Postings, savings: np.ndarray, n_rows: int) -> Any:
    """In each lane, the row of the least sum among those that clearly overlap the query; or -1."""
    least, chosen = splat(np.inf, LANES), splat(np.int32(-1), LANES)
    for first in range(0, n_rows & -LANES, LANES):
        saved = load(savings, first, LANES)
        sums = load(postings.own, first, LANES) - saved
        better = (sums < least) & (saved > 1e-6)
        least, chosen = where(better, sums, least), where(better, iota(LANES) + first, chosen)
    return chosen


@kernel
def _search(
    postings: Postings, metric: Metric, rows: Rows, queries: Rows, found: Found, savings: np.ndarray
) -> None:
    early = stack_array(np.int32, LANES)
    count, measured = len(postings.order), 0
    for query in range(queries.count):
        if measured * postings.row_cost > _LONGEST_CALL:
            found.counters[query, STATUS] = UNANSWERED
            continue
        is_whole = postings.is_whole != 0 and _is_whole(queries, query, query + 1)
        _add_overlaps(postings, metric, queries, query, savings)
        # Measuring likely rows first sets a limit that few others pass.
        store(early, 0, _likeliest(postings, savings, count if 0 < found.k <= LANES else 0))
        for lane in range(LANES):
            if early[lane] >= 0:
                consider(metric, rows, int64(postings.order[early[lane]]), queries, query, found, found.k)
        own = _own_sum(metric, queries, query, postings.rounding)
        most = _largest_sum(metric, found.limits[query], rows.width, postings.rounding) - own
        for first in range(0, count, LANES):
            saved = load(savings, first, LANES)
            store(savings, first, splat(-0.0, LANES))
            mask = (
                ~movemask(load(postings.own, first, LANES) - saved > most)
                & (1 << min(count - first, LANES)) - 1
            )
            if not mask:
                continue
            mask &= movemask(load(early, 0, LANES) != iota(LANES) + first)
            loses_ties = postings.order[first] > found.counters[query, LAST_ROW]
            if metric.term == UNIT_SQUARES and loses_ties and found.limits[query] <= 1:
                mask &= movemask(
                    reinterpret(saved, np.int64) != _UNTOUCHED
                )  # The others are at 1, and too late.
            while mask:
                row = int64(postings.order[first + count_trailing_zeros(mask)])
                consider(metric, rows, row, queries, query, found, found.k)
                mask &= mask - 1
                measured += 1
            most = _largest_sum(metric, found.limits[query], rows.width, postings.rounding) - own
            if is_whole and postings.order[first] > found.counters[query, LAST_ROW]:
                most -= 0.5  # Later rows lose a tie, so they need a sum that is smaller by a whole 1.
        close(found, query)


class SparseSearch(Engine):
    span_step = 0
    most_queries = 256

    def __init__(self, metric: Metric, rows: Rows, threads: int) -> None:
        rows, order = group_copies(rows, threads)
        self.metric, self.rows, self.count = metric, rows, len(order)
        n_parts = max(1, min(threads, len(rows.columns) // (2**15 + 4 * rows.width)))
        parts = list(enumerate(chunk_ranges(self.count, -(-self.count // n_parts))))
        counts = np.zeros((len(parts), rows.width), np.int64)
        parallel_map(lambda part: _count(rows, order[slice(*part[1])], counts[part[0]]), parts, threads)
        shares = (lengths := counts.sum(axis=0)) / self.count
        is_full = (shares > _FULL) & (metric.term in (SQUARES, UNIT_SQUARES))
        starts = np.concatenate([[0], np.cumsum(np.where(is_full, self.count, lengths))])
        places = np.where(is_full, -1, starts[:-1] + np.cumsum(counts, axis=0) - counts)
        self.postings = Postings(
            starts=starts,
            rows=np.empty(starts[-1], np.int32),
            values=np.zeros(starts[-1] + LANES),
            own=np.zeros(self.count + LANES),
            order=order,
            row_cost=30 + 8 * float(shares.sum()),
            is_whole=int(
                metric.term in (SQUARES, ABSOLUTE, DIFFERENT)
                and (metric.factors == 1).all()
                and _all_whole(rows)
            ),
            rounding=(rows.width + 64) * 2.0**-50,
        )
        parallel_map(
            lambda part: _post(metric, rows, *part[1], places[part[0]], self.postings), parts, threads
        )
        self.pair_cost = 0.3 + float(6 * shares.sum() if metric.term == LARGEST else np.square(shares).sum())

    def scan(self, queries: Rows, found: Found, span: Span) -> None:
        _search(self.postings, self.metric, self.rows, queries, found, np.full(self.count + LANES, -0.0))
