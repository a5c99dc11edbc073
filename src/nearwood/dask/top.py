"""The top of the tree: the nodes too large for one worker, split by passes over all partitions.

A node's first pass counts coarse bins of every column, and later ones cut up the bins that are still live.
Each pass takes every waiting node one step further.
"""

import logging
from dataclasses import dataclass, field

import numpy as np

from .._runtime import Progress
from .._tree.growing import restore_scales
from .._tree.growing.job import Whole
from .._tree.growing.marking import UNDECIDED
from .._tree.growing.state import COUNT, ORDERED, RECORD, SUMS, WEIGHT
from .._tree.nodes import LEAF, Nodes
from .._tree.settings import Settings
from .edges import MOST_PIECES, closed, quantiles, refined, thinned
from .judge import Bins, Judge, Split, Verdict
from .rows import Rows
from .tally import GRID, N_EXTRA, TARGETS, Request, Scales, Tally, merge_tallies, tally

_FEWEST_BINS, _MOST_BINS = 1 << 16, 1 << 19  # In one pass.
_FEWEST_PIECES = 16
_log = logging.getLogger("nearwood.dask")


@dataclass
class Node:
    number: int
    frame: np.ndarray  # One of the grower's FRAME, without rows.
    n_rows: int
    value: np.ndarray
    mean: float = 0.0  # An estimate, fixed for as long as the grid is.
    used: frozenset[int] = frozenset()  # The columns on which ID3 has a branch for each value above.
    weight: float = 1.0  # A stand-in until a pass has seen it: the predictor wants one.
    split: Split | None = None
    first_child: int = LEAF
    bins: dict[int, Bins] = field(default_factory=dict)
    verdict: Verdict | None = None

    @property
    def grid(self) -> tuple[float, ...]:
        return (*self.frame[["unit", "step", "centre"]][0].tolist(), self.mean)


class Top:
    def __init__(self, rows: Rows, settings: Settings, whole: Whole, sample: np.ndarray) -> None:
        schema, classes, _ = rows.common
        self.rows, self.settings = rows, settings
        self.judge = Judge(schema.n_levels, tuple(map(len, classes)), settings, whole)
        self.job = self.judge.job
        self.scales = Scales(whole, self.job.width, bool(classes))
        self.first_edges = [
            quantiles(sample[:, column]) if kind == ORDERED else np.arange(schema.n_levels[column] - 1.0)
            for column, kind in enumerate(whole.kinds)
        ]
        self.all = [Node(0, self.job.root.copy(), rows.n_rows, np.zeros(self.job.value_shape[1]))]
        self.small: list[Node] = []  # Each is left to one worker.

    def grow(self, most_rows: int, memory: float) -> None:
        """Split the nodes of more than `most_rows` rows. A thread's bins take a fraction of its `memory`."""
        room = int(
            np.clip(memory / 8 / (8 * (self.job.width + N_EXTRA)), _FEWEST_BINS // self.job.width, _MOST_BINS)
        )
        waiting, n_passes = list(self.all), 0
        with Progress("Splitting the large nodes", self.rows.n_rows, self.settings.verbose) as progress:
            while waiting:
                questions = self._questions(waiting, room)
                asked, later = waiting[: len(questions)], waiting[len(questions) :]
                request = self._request(asked, questions)
                answer: Tally = self.rows.sweep(tally, request, merge_tallies)
                n_passes += 1
                _log.debug(
                    "pass %d: %d nodes to depth %d, %d bytes to each worker, %d back from each task",
                    n_passes, len(asked), max(node.frame["depth"][0] for node in asked), request.edges.nbytes,
                    answer.bins.nbytes + answer.summaries.nbytes,
                )  # fmt: skip
                found = iter(np.split(answer.bins, request.first_bin[1:-1]))
                still: list[Node] = []
                for node, summary, columns in zip(asked, answer.summaries, questions, strict=True):
                    for successor in self._advance(
                        node, summary, {column: next(found) for column in columns}
                    ):
                        # A leaf's rows need not move: the next pass tells all that there is to know.
                        stays = successor.n_rows > most_rows or self._is_leaf(successor)
                        (still if stays else self.small).append(successor)
                progress.advance(sum(node.n_rows for node in asked) - sum(node.n_rows for node in still))
                waiting = still + later

    def _is_leaf(self, node: Node) -> bool:
        return bool(node.frame["depth"][0] >= self.job.rules.max_depth)

    def _questions(self, waiting: list[Node], room: int) -> list[dict[int, np.ndarray]]:
        """The edges of each column to ask about, for as many of the first nodes as there is room for."""
        questions, share = [], room // len(waiting)
        for node in waiting:
            edges = (
                self._finer_edges(node, node.verdict, share)
                if node.verdict
                else self._coarse_edges(node, share)
            )
            questions.append({column: closed(own) for column, own in edges.items()})
            if (room := room - sum(map(len, edges.values()))) <= 0:
                break
        return questions

    def _coarse_edges(self, node: Node, room: int) -> dict[int, np.ndarray]:
        if np.isinf(node.grid[:2]).any() or self._is_leaf(node):  # Without a grid, sums mean nothing yet.
            return {}
        most = max(room // len(self.first_edges), _FEWEST_PIECES)
        return {
            column: thinned(edges, most) if self.scales.whole.kinds[column] == ORDERED else edges
            for column, edges in enumerate(self.first_edges)
            if column not in node.used
        }

    def _finer_edges(self, node: Node, verdict: Verdict, room: int) -> dict[int, np.ndarray]:
        """If the live bins are too many to cut them all, those of the highest ceilings go first."""
        ceilings = np.concatenate(list(verdict.ceilings.values()))
        n_live = np.count_nonzero(ceilings > -np.inf)
        pieces = int(np.clip(room // n_live, _FEWEST_PIECES, 4 * MOST_PIECES))
        chosen = np.zeros(len(ceilings), bool)
        chosen[np.argsort(-ceilings)[: min(n_live, max(room // pieces, _FEWEST_PIECES))]] = True
        parts = np.split(chosen, np.cumsum([len(own) for own in verdict.ceilings.values()])[:-1])
        return {
            column: refined(*node.bins[column], part, verdict.best_cuts[column], pieces)
            for column, part in zip(verdict.ceilings, parts, strict=True)
            if part.any()
        }

    def _request(self, asked: list[Node], questions: list[dict[int, np.ndarray]]) -> Request:
        edges = [own for question in questions for own in question.values()]
        return Request(
            top=self.nodes(),
            asked=np.array([node.number for node in asked]),
            grids=np.array([node.grid for node in asked], GRID),
            first_query=np.cumsum([0, *map(len, questions)]),
            columns=np.array([column for question in questions for column in question], np.int64),
            first_bin=np.cumsum([0, *map(len, edges)]),
            edges=np.concatenate([np.empty(0), *edges]),
            scales=self.scales,
        )

    def _advance(self, node: Node, summary: np.ndarray, bins: dict[int, np.ndarray]) -> list[Node]:
        """Take in what a pass found. Return what needs more work: the node, its children, or nothing."""
        if summary[TARGETS, COUNT] != node.n_rows:
            raise RuntimeError(
                "The rows changed during the fit: Dask computed a lost partition anew, differently."
            )
        node.value, holds = self.judge.describe(node.frame, node.mean, summary)
        if not holds:
            node.mean = node.value[0]
            return [node]
        node.weight = summary[TARGETS, WEIGHT] * node.frame["unit"][0]
        if not node.frame["open"][0] or len(node.used) == len(self.first_edges):
            return []
        node.bins |= {column: Bins.of(sums, node.bins.get(column)) for column, sums in bins.items()}
        node.verdict = self.judge.weigh(node.frame, node.mean, summary[TARGETS], node.bins)
        for column, own in node.bins.items():
            own.live[:] = node.verdict.ceilings.get(column, -np.inf) > -np.inf
        if node.verdict.ceilings:
            return [node]
        node.split, node.verdict, node.bins = node.verdict.split, None, {}
        return self._children(node, node.split) if node.split else []

    def _children(self, node: Node, split: Split) -> list[Node]:
        node.first_child = len(self.all)
        spent = self.job.flags["multiway"] and len(split.routes) > 0
        used = node.used | {int(split.record["feature"])} if spent else node.used
        for totals, path in zip(split.totals, split.paths, strict=False):
            frame, mean = node.frame.copy(), 0.0
            frame["depth"], frame["path"], frame["impurity"] = frame["depth"] + 1, path, 0.0
            if not self.scales.classify:
                mean = frame["centre"][0] + frame["step"][0] * (totals[SUMS] / totals[WEIGHT])
            self.all.append(
                Node(len(self.all), frame, int(totals[COUNT]), node.value, mean, used, totals[WEIGHT])
            )
        return [child for child in self.all[node.first_child :] if child.n_rows]

    def nodes(self) -> Nodes:
        """The tree so far. Where no row misses the cell, `decide_missing` has yet to choose a branch."""
        tests = np.zeros(len(self.all), RECORD)
        tests["feature"], tests["threshold"] = LEAF, np.nan
        splits = {node.number: node.split for node in self.all if node.split}
        for number, split in splits.items():
            tests[number] = split.record
        routes = np.concatenate([np.empty((0, 2), np.int32), *(split.routes for split in splits.values())])
        nodes = Nodes(
            feature=tests["feature"].copy(),
            threshold=tests["threshold"].copy(),
            first_child=np.array([node.first_child for node in self.all], np.int32),
            n_children=tests["n_children"].copy(),
            missing_branch=tests["missing_branch"].clip(min=0),
            route_offsets=np.append(0, tests["n_routes"].cumsum(dtype=np.int64)),
            route_code=routes[:, 0].copy(),
            route_branch=routes[:, 1].copy(),
            n_rows=np.array([node.n_rows for node in self.all], np.int64),
            weight=np.array([node.weight for node in self.all]),
            impurity=np.array([node.frame["impurity"][0] for node in self.all]),
            value=np.array([node.value for node in self.all])[:, None],
        )
        restore_scales(nodes, self.job, self.settings)
        return nodes

    def decide_missing(self, nodes: Nodes, numbers: np.ndarray) -> Nodes:
        """The grower's rule: the heaviest branch; of equals the last in CART and the first in ID3."""
        for node in self.all:
            if node.split and node.split.record["missing_branch"] == UNDECIDED:
                at = numbers[node.number]
                weights = nodes.weight[nodes.first_child[at] :][: nodes.n_children[at]]
                heaviest = np.flatnonzero(weights == weights.max())
                nodes.missing_branch[at] = heaviest[0 if self.job.flags["multiway"] else -1]
        return nodes
