"""The top of the tree: the nodes too large for one worker, split by passes over all partitions.

A node's first pass counts coarse bins of every column, and later ones cut up the unresolved bins.
Each pass takes every waiting node one step further.
"""

import logging
from dataclasses import dataclass, field

import numpy as np

from ..._runtime import Progress
from ..._tree.growing.criteria.statistics import COUNT, SUMS, WEIGHT
from ..._tree.growing.data.column_kinds import ORDERED
from ..._tree.growing.fit import decide_missing_branches, restore_scales
from ..._tree.growing.fit_state import GlobalStats
from ..._tree.growing.records import NODE_RECORD, UNDECIDED, root_node
from ..._tree.nodes import LEAF, Nodes
from ..._tree.settings import Settings
from .bin_edges import MAX_PIECES, closed, quantiles, refined, thinned
from .histograms import (
    GRID,
    N_EXTRA,
    TARGETS,
    HistogramRequest,
    Histograms,
    Scales,
    build_histograms,
    merge_histograms,
)
from .rows import PartitionedRows
from .split_search import Bins, HistogramSplitter, Split, SplitResult

_MIN_BINS, _MAX_BINS = 1 << 16, 1 << 19  # In one pass.
_MIN_PIECES = 16
_log = logging.getLogger("nearwood.dask")


@dataclass
class Node:
    number: int
    pending: np.ndarray  # One of the grower's PENDING_NODE, without rows.
    n_rows: int
    value: np.ndarray
    mean: float = 0.0  # An estimate, fixed for as long as the grid is.
    used: frozenset[int] = frozenset()  # The columns on which ID3 has a branch for each value above.
    weight: float = 1.0  # A stand-in until a pass has seen it: the predictor wants one.
    split: Split | None = None
    first_child: int = LEAF
    bins: dict[int, Bins] = field(default_factory=dict)
    result: SplitResult | None = None

    @property
    def grid(self) -> tuple[float, ...]:
        return (*self.pending[["weight_quantum", "y_quantum", "y_offset"]][0].tolist(), self.mean)


class TopLevelGrower:
    def __init__(
        self, rows: PartitionedRows, settings: Settings, known: GlobalStats, sample: np.ndarray
    ) -> None:
        schema, classes = rows.merged.schema, rows.merged.classes
        self.rows, self.settings = rows, settings
        self.splitter = HistogramSplitter(schema.n_levels, tuple(map(len, classes)), settings, known)
        layout = self.splitter.layout
        self.scales = Scales(known, layout.n_stats, bool(classes))
        self.first_edges = [
            quantiles(sample[:, column]) if kind == ORDERED else np.arange(schema.n_levels[column] - 1.0)
            for column, kind in enumerate(known.kinds)
        ]
        self.all = [
            Node(
                0, root_node(0, bool(classes), known.fractional), rows.n_rows, np.zeros(layout.value_shape[1])
            )
        ]
        self.small: list[Node] = []  # Each is left to one worker.

    def grow(self, max_rows: int, memory: float) -> None:
        """Split the nodes of more than `max_rows` rows. A thread's bins take a fraction of its `memory`."""
        room = int(
            np.clip(
                memory / 8 / (8 * (self.scales.width + N_EXTRA)), _MIN_BINS // self.scales.width, _MAX_BINS
            )
        )
        waiting, n_passes = list(self.all), 0
        with Progress("Splitting the large nodes", self.rows.n_rows, self.settings.verbose) as progress:
            while waiting:
                requested = self._bin_requests(waiting, room)
                asked, later = waiting[: len(requested)], waiting[len(requested) :]
                request = self._request(asked, requested)
                answer: Histograms = self.rows.map_reduce(build_histograms, request, merge_histograms)
                n_passes += 1
                _log.debug(
                    "pass %d: %d nodes to depth %d, %d bytes to each worker, %d back from each task",
                    n_passes, len(asked), max(node.pending["depth"][0] for node in asked),
                    request.edges.nbytes, answer.bins.nbytes + answer.summaries.nbytes,
                )  # fmt: skip
                found = iter(np.split(answer.bins, request.first_bin[1:-1]))
                still: list[Node] = []
                for node, summary, columns in zip(asked, answer.summaries, requested, strict=True):
                    for successor in self._advance(
                        node, summary, {column: next(found) for column in columns}
                    ):
                        # A leaf's rows need not move: the next pass tells all that there is to know.
                        stays = successor.n_rows > max_rows or self._is_leaf(successor)
                        (still if stays else self.small).append(successor)
                progress.advance(sum(node.n_rows for node in asked) - sum(node.n_rows for node in still))
                waiting = still + later

    def _is_leaf(self, node: Node) -> bool:
        return bool(node.pending["depth"][0] >= self.splitter.limits.max_depth)

    def _bin_requests(self, waiting: list[Node], room: int) -> list[dict[int, np.ndarray]]:
        """The edges of each column to ask about, for as many of the first nodes as there is room for."""
        requested, share = [], room // len(waiting)
        for node in waiting:
            edges = (
                self._finer_edges(node, node.result, share)
                if node.result
                else self._coarse_edges(node, share)
            )
            requested.append({column: closed(own) for column, own in edges.items()})
            if (room := room - sum(map(len, edges.values()))) <= 0:
                break
        return requested

    def _coarse_edges(self, node: Node, room: int) -> dict[int, np.ndarray]:
        if np.isinf(node.grid[:2]).any() or self._is_leaf(node):  # Without a grid, sums mean nothing yet.
            return {}
        most = max(room // len(self.first_edges), _MIN_PIECES)
        return {
            column: thinned(edges, most) if self.scales.known.kinds[column] == ORDERED else edges
            for column, edges in enumerate(self.first_edges)
            if column not in node.used
        }

    def _finer_edges(self, node: Node, result: SplitResult, room: int) -> dict[int, np.ndarray]:
        """If the unresolved bins are too many to cut them all, those of the highest upper bounds go first."""
        upper_bounds = np.concatenate(list(result.upper_bounds.values()))
        n_unresolved = np.count_nonzero(upper_bounds > -np.inf)
        pieces = int(np.clip(room // n_unresolved, _MIN_PIECES, 4 * MAX_PIECES))
        chosen = np.zeros(len(upper_bounds), bool)
        chosen[np.argsort(-upper_bounds)[: min(n_unresolved, max(room // pieces, _MIN_PIECES))]] = True
        parts = np.split(chosen, np.cumsum([len(own) for own in result.upper_bounds.values()])[:-1])
        return {
            column: refined(*node.bins[column], part, result.best_cuts[column], pieces)
            for column, part in zip(result.upper_bounds, parts, strict=True)
            if part.any()
        }

    def _request(self, asked: list[Node], requested: list[dict[int, np.ndarray]]) -> HistogramRequest:
        edges = [own for node_edges in requested for own in node_edges.values()]
        return HistogramRequest(
            top=self.nodes(),
            asked=np.array([node.number for node in asked]),
            grids=np.array([node.grid for node in asked], GRID),
            first_query=np.cumsum([0, *map(len, requested)]),
            columns=np.array([column for node_edges in requested for column in node_edges], np.int64),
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
        node.value, holds = self.splitter.node_stats(node.pending, node.mean, summary)
        if not holds:
            node.mean = node.value[0]
            return [node]
        node.weight = summary[TARGETS, WEIGHT] * node.pending["weight_quantum"][0]
        if not node.pending["splittable"][0] or len(node.used) == len(self.first_edges):
            return []
        node.bins |= {column: Bins.of(sums, node.bins.get(column)) for column, sums in bins.items()}
        node.result = self.splitter.find_split(node.pending, node.mean, summary[TARGETS], node.bins)
        for column, own in node.bins.items():
            own.unresolved[:] = node.result.upper_bounds.get(column, -np.inf) > -np.inf
        if node.result.upper_bounds:
            return [node]
        node.split, node.result, node.bins = node.result.split, None, {}
        return self._children(node, node.split) if node.split else []

    def _children(self, node: Node, split: Split) -> list[Node]:
        node.first_child = len(self.all)
        spent = self.splitter.is_multiway and len(split.routes) > 0
        used = node.used | {int(split.record["feature"])} if spent else node.used
        for totals, path in zip(split.totals, split.paths, strict=False):
            pending, mean = node.pending.copy(), 0.0
            pending["depth"], pending["path"], pending["impurity"] = pending["depth"] + 1, path, 0.0
            if not self.scales.classify:
                mean = pending["y_offset"][0] + pending["y_quantum"][0] * (totals[SUMS] / totals[WEIGHT])
            self.all.append(
                Node(len(self.all), pending, int(totals[COUNT]), node.value, mean, used, totals[WEIGHT])
            )
        return [child for child in self.all[node.first_child :] if child.n_rows]

    def nodes(self) -> Nodes:
        """The tree so far. Where no row misses the cell, `decide_missing` has yet to choose a branch."""
        tests = np.zeros(len(self.all), NODE_RECORD)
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
            impurity=np.array([node.pending["impurity"][0] for node in self.all]),
            value=np.array([node.value for node in self.all])[:, None],
        )
        restore_scales(nodes, self.settings, self.scales.known.weight_scale, self.scales.known.target_scale)
        return nodes

    def decide_missing(self, nodes: Nodes, numbers: np.ndarray) -> Nodes:
        """Finish the tests of the top, now that its nodes have their weights and these numbers in `nodes`."""
        for node in self.all:
            if node.split and node.split.record["missing_branch"] == UNDECIDED:
                nodes.missing_branch[numbers[node.number]] = UNDECIDED
        decide_missing_branches(nodes, self.settings)
        return nodes
