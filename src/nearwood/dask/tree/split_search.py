"""The client's side of a pass: the grower's own search, run on a node's bins in place of its rows.

Every cut between two bins is a real cut with its exact gain. A bin of several values may hide a better one,
and is *live* until its ceiling shows that it does not.
"""

from typing import NamedTuple

import numpy as np

from ..._data import Table
from ..._runtime import inline_subkernel, kernel, subkernel
from ..._tree.growing.buffers import Crew, Task, Worker
from ..._tree.growing.criteria.gain import (
    CAUTION,
    LN2,
    add,
    aim,
    assign,
    ceiling_term,
    class_impurity,
    gain_scale,
    live,
    n_live,
)
from ..._tree.growing.fit_state import Job, Whole, prepare
from ..._tree.growing.grower import SEARCH, SETTLE
from ..._tree.growing.node_stats import REGRID, describe_classes, grid_step, set_open
from ..._tree.growing.partition.apply_split import mark_nominal, mark_ordered
from ..._tree.growing.splitting.best_split import pick
from ..._tree.growing.splitting.categorical import spread_gain
from ..._tree.growing.state import COUNT, ORDERED, SUMS, WEIGHT, Grower, luck
from ..._tree.settings import Settings, Targets
from .histograms import HIGH, LOW, SQUARES, TARGETS, WEIGHTS


class Bins(NamedTuple):
    """Those bins of a node's column that hold rows."""

    sums: np.ndarray
    unresolved: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray, earlier: "Bins | None") -> "Bins":
        """What was ruled out stays so, though its bins are now merged and have a higher ceiling."""
        sums = sums[sums[:, COUNT] > 0]
        unresolved = sums[:, LOW] < sums[:, HIGH]
        return cls(
            sums,
            unresolved & earlier.unresolved[earlier.sums[:, HIGH].searchsorted(sums[:, LOW])]
            if earlier
            else unresolved,
        )


class Split(NamedTuple):
    record: np.void  # The grower's RECORD, with only its test filled in.
    routes: np.ndarray
    totals: np.ndarray  # The statistics of each child.
    paths: np.ndarray


class SplitResult(NamedTuple):
    """If no bin is live, `split` is final; None then makes the node a leaf."""

    upper_bounds: dict[
        int, np.ndarray
    ]  # For the columns with live bins; minus infinity for their other bins.
    best_cuts: dict[int, int]  # For those columns: how many bins lie left of their best cut so far.
    split: Split | None


class HistogramSplitter:
    """Holds the grower's state for a node without rows."""

    def __init__(
        self, n_levels: np.ndarray, n_classes: tuple[int, ...], settings: Settings, whole: Whole
    ) -> None:
        one_row = Targets(
            np.zeros((1, 1), np.int32 if n_classes else float), n_classes, np.full(1, whole.weight_scale)
        )
        self.job = prepare(Table(np.zeros((1, len(n_levels)))), n_levels, one_row, settings, whole)
        self.job.root["stop"] = 0

    def _set_up(self, job: Job, frame: np.ndarray, totals: np.ndarray) -> tuple[Worker, Task]:
        worker, task = Worker(Crew.gather(job)), Task.root(job)
        task.stack.frames[:1], task.stack.totals[0] = frame, totals[: job.width]
        return worker, task

    def node_stats(self, frame: np.ndarray, mean: float, summary: np.ndarray) -> tuple[np.ndarray, bool]:
        """Complete the frame. Return its prediction, and False if it took a finer grid and needs new sums."""
        worker, task = self._set_up(self.job, frame, summary[TARGETS])
        holds = _describe(worker.grower(task), np.array(summary), mean)
        frame[:] = task.stack.frames[:1]
        return task.stack.values[0].copy(), holds

    def find_split(
        self, frame: np.ndarray, mean: float, totals: np.ndarray, bins: dict[int, Bins]
    ) -> SplitResult:
        """`bins` has each column that the node may use, with squares that are deviations from `mean`."""
        columns, sizes = sorted(bins), np.array([len(bins[column].unresolved) for column in sorted(bins)])
        spans = self.job.spans[columns]
        spans["slot"], spans["start"], spans["stop"] = 0, sizes.cumsum() - sizes, sizes.cumsum()
        every = np.concatenate([bins[column].sums for column in columns])
        job = self.job._replace(
            columns=self.job.columns.replace(bin_value=every[:, HIGH].copy()), spans=spans
        )
        frame["n_spans"], frame["settled"] = len(spans), 0
        worker, task = self._set_up(job, frame, totals)
        worker.scratch = worker.scratch.replace(
            order=np.empty(len(worker.scratch.order) + sizes.max(), np.int64),
            groups=np.zeros((max(len(worker.scratch.groups), 3), job.width)),
        )
        task.stack.bins[0], task.stack.values[0] = every[:, : job.width], mean
        worker.advance(task, SETTLE | SEARCH)

        n_searched = task.stack.frames[0]["n_spans"]
        searched, offers = task.stack.spans[0, :n_searched]["column"], task.stack.offers[:n_searched]
        scores, cuts = np.full(len(self.job.spans), -np.inf), np.zeros(len(self.job.spans), int)
        scores[searched], cuts[searched] = (
            offers["score"],
            np.where(offers["score"] > -np.inf, offers["cut"] >> 1, 0),
        )
        # ID3 counts nearly equal gains as a tie, which an earlier column wins.
        gains_to_beat = (scores if job.rules.every_column else np.full_like(scores, scores.max())) - (
            1e-10 * totals[WEIGHT] * job.flags["multiway"]
        )
        upper_bounds = np.full(len(every), -np.inf)
        was_unresolved = np.concatenate([bins[column].unresolved for column in columns])
        _find_unresolved_bins(worker.grower(task), spans, every, was_unresolved, gains_to_beat, upper_bounds)
        unsure = [span for span in spans if upper_bounds[span["start"] : span["stop"]].max() > -np.inf]
        return SplitResult(
            {span["column"]: upper_bounds[span["start"] : span["stop"]] for span in unsure},
            {span["column"]: cuts[span["column"]] - span["start"] for span in unsure},
            None if unsure else _split(worker, task, every),
        )


def _split(worker: Worker, task: Task, every: np.ndarray) -> Split | None:
    paths = np.empty(worker.ledger.most_routes + 2, np.uint64)
    position = _choose(worker.grower(task), every, paths)
    if position < 0:
        return None
    record, span = worker.ledger.records[0].copy(), task.stack.spans[0, position]
    totals, own = np.zeros((record["n_children"], task.job.width)), every[span["start"] : span["stop"]]
    np.add.at(totals, worker.scratch.order[: len(own)], own[:, : task.job.width])
    return Split(record, worker.ledger.routes[: record["n_routes"]].copy(), totals, paths)


@kernel
def _describe(g: Grower, summary: np.ndarray, shift: float) -> bool:
    """The grower's `summarise`, from the sums of a pass."""
    frame, targets, weights = g.stack.frames[0], summary[TARGETS], summary[WEIGHTS]
    unit = grid_step(weights[HIGH] * targets[COUNT])
    if len(g.rules.weight) and frame.unit >= unit * REGRID:
        frame.unit, frame.step, g.stack.values[0, 0] = unit, 1.0 if g.classify else np.inf, shift
        return False
    if g.classify:
        varies = describe_classes(g, 0)
    else:
        low, high, gap = targets[LOW], targets[HIGH], weights[WEIGHT] / targets[WEIGHT]
        varies, centre = low < high, low / 2 + high / 2
        g.stack.values[0, 0] = min(max(shift + gap, low), high)
        frame.impurity = max(weights[SQUARES] / targets[WEIGHT] - gap * gap, 0.0) if varies else 0.0
        step = grid_step(max(high - centre, centre - low) * targets[WEIGHT])
        if varies and frame.step >= step * REGRID:
            frame.step, frame.centre = step, centre
            return False
    set_open(g, 0, int(targets[COUNT]), varies)
    return True


@inline_subkernel
def _scatter(g: Grower, inside: np.ndarray) -> float:
    """A bin's weight times its impurity: the most that any division of its own rows can gain."""
    frame, weight, sums = g.stack.frames[0], inside[WEIGHT], g.scratch.beyond
    if not g.classify:
        off = inside[SUMS] - (g.stack.values[0, 0] - frame.centre) * (1 / frame.step) * weight
        return inside[SQUARES] * (1 + 1e-5) - off * off / weight + 4 * weight
    if g.scalar:
        sums[0], sums[1] = inside[SUMS], weight - inside[SUMS]
    impurity = class_impurity(sums[:2] if g.scalar else inside[SUMS:SQUARES], weight, g.rules.logarithmic)
    return weight * impurity * (LN2 if g.rules.logarithmic else 1.0)


@subkernel
def _upper_bound(g: Grower, before: np.ndarray, inside: np.ndarray, least: float) -> float:
    """The most that a cut within a bin can gain: the lower of two bounds."""
    total, groups, scatter = g.scratch.total, g.scratch.groups, max(_scatter(g, inside), 0.0)
    most_left, most_right = before[WEIGHT] + inside[WEIGHT], total[WEIGHT] - before[WEIGHT]
    if (
        min(before[COUNT] + inside[COUNT], total[COUNT] - before[COUNT]) <= g.rules.min_leaf
        or min(most_left, most_right) < least
    ):
        return -np.inf
    # Gain is convex, so it is at most that of the corners of the box which the surpluses stay in.
    left, right, boxed = max(before[WEIGHT], least), max(total[WEIGHT] - most_left, least), 0.0
    for j in range(SUMS, n_live(g)):
        k = live(g, j)
        share = g.scratch.share[k]
        down, up = share * (inside[WEIGHT] - inside[k]), (1 - share) * inside[k]
        if not g.classify:  # By Cauchy-Schwarz, a prefix strays this far from the straight line at most.
            drift, stray = inside[k] - share * inside[WEIGHT], np.sqrt(scatter * inside[WEIGHT]) / 2
            down, up = max(-drift, 0.0) + stray, max(drift, 0.0) + stray
        surplus = before[k] - share * before[WEIGHT]
        boxed += ceiling_term(g, share, surplus - down, surplus + up, left, right, True)
    # Nor does a cut beat one branch for the rows before, one for those after, and one for each row between.
    assign(g, groups[0], inside, 1.0)
    assign(g, groups[1], total, 1.0)
    add(g, groups[1], inside, -1.0)
    add(g, groups[1], before, -1.0)
    n_groups = 1 + (groups[1, COUNT] > 0)
    assign(g, groups[n_groups], before, 1.0)
    spread = spread_gain(g, n_groups + (before[COUNT] > 0), False)
    return min(boxed, (spread + scatter) * CAUTION + g.scratch.goal[0].slack * g.classify)


@kernel
def _find_unresolved_bins(
    g: Grower,
    spans: np.ndarray,
    bins: np.ndarray,
    was_unresolved: np.ndarray,
    gains_to_beat: np.ndarray,
    upper_bounds: np.ndarray,
) -> None:
    before = g.scratch.seen
    least = max(float(g.rules.min_leaf), g.rules.min_weight / g.stack.frames[0].unit)
    aim(g, g.stack.totals[0])
    for span in spans:
        last = bins[span.stop - 1]
        for side in range(1 + np.isnan(last[HIGH])):  # The missing cells go right, or left.
            assign(g, before, last, float(side))
            for b in range(span.start, span.stop):
                if was_unresolved[b]:
                    bound = _upper_bound(g, before, bins[b], least)
                    if bound >= gains_to_beat[span.column]:
                        upper_bounds[b] = max(upper_bounds[b], bound)
                add(g, before, bins[b], 1.0)


@kernel
def _choose(g: Grower, bins: np.ndarray, paths: np.ndarray) -> int:
    """Record the winning test, leave each bin's branch in `scratch.order`, and return its position, or -1."""
    position, record = pick(g, 0), g.ledger.records[0]
    if position < 0 or g.stack.offers[position].gain * gain_scale(g, 0) < g.rules.min_gain:
        return -1
    span, place = g.stack.spans[0, position], g.stack.offers[position].cut >> 1
    record.feature, record.threshold, record.n_routes = span.column, np.nan, 0
    if span.kind == ORDERED:
        g.columns.bin_value[place] = bins[place, LOW]  # The threshold lies midway to the next value.
        mark_ordered(g, 0, position, record)
    elif g.extras:
        mark_nominal(g, 0, position, record)
    for branch in range(record.n_children):
        paths[branch] = luck(g.stack.frames[0].path, branch, 0)
    return position
