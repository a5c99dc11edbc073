"""The top of the tree: the nodes too large for one worker, split by passes over all partitions.

A node's first pass counts coarse bins of every column, and later ones divide the unresolved bins.
Each pass takes every waiting node one step further. Whenever half the rows that passes read are finished,
those are set aside.
"""

import logging
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..._runtime import Progress
from ..._tree.growing.algorithms import algorithm_of
from ..._tree.growing.criteria.statistics import COUNT, SUMS, WEIGHT
from ..._tree.growing.data.column_kinds import ORDERED
from ..._tree.growing.fit import restore_scales
from ..._tree.growing.fit_state import GlobalStats
from ..._tree.growing.records import NODE_RECORD, UNDECIDED, root_node
from ..._tree.nodes import LEAF, Nodes
from ..._tree.refining.bin_edges import fewer_edges, finer_edges, quantile_edges, with_last_bins
from ..._tree.refining.histograms import (
    FIXED_POINT,
    N_EXTRA_FIELDS,
    TARGETS,
    HistogramAccumulator,
    HistogramRequest,
    Histograms,
    merge_histograms,
)
from ..._tree.refining.split_search import Bins, ChosenSplit, HistogramSplitter, SplitResult
from ..._tree.settings import Settings
from ..._tree.topology import graft, offsets_of, take_nodes
from ..spill import SpillFile, block_rows, blocks
from .rows import PartitionedRows, cells_in, weights_in
from .set_aside import SortedFiles, sort_by_node, waiting_rows

# The size of one pass. Too few bins would waste reading the rows, and too many would take long to merge.
_MIN_STATS = 1 << 16
_MAX_BINS = 1 << 19
_BINS_SHARE = 1 / 8  # Of a thread's memory, as a merge holds the bins of several tasks.
# Of the rows that passes read. Writing a row costs several reads, so copying more would not pay.
_MAX_WAITING_SHARE = 1 / 2
_log = logging.getLogger("nearwood.dask")

Edges = dict[int, np.ndarray]  # The edges of the bins of some of a node's columns.


@dataclass
class TopNode:
    number: int
    pending: np.ndarray  # One of the grower's PENDING_NODE, without rows.
    n_rows: int
    value: np.ndarray
    mean: float = 0.0  # An estimate, which stays the same for as long as the fixed point does.
    used_up: frozenset[int] = frozenset()  # The columns on which ID3 has a branch for each value above.
    weight: float = 1.0  # A stand-in until a pass has seen it: the predictor wants one.
    split: ChosenSplit | None = None
    first_child: int = LEAF
    # While its split is being sought:
    bins: dict[int, Bins] = field(default_factory=dict)
    search: SplitResult | None = None

    @property
    def depth(self) -> int:
        return int(self.pending["depth"][0])

    @property
    def fixed_point(self) -> tuple[float, float, float, float]:
        """The fields of FIXED_POINT."""
        node = self.pending[0]
        return node["weight_quantum"], node["y_quantum"], node["y_offset"], self.mean


class SetAsideNodes(NamedTuple):
    """Nodes that one worker can finish, the largest first, and their rows."""

    nodes: list[TopNode]
    files: SortedFiles


class TopLevelGrower:
    def __init__(
        self, rows: PartitionedRows, settings: Settings, known: GlobalStats, sample: np.ndarray
    ) -> None:
        """`sample` holds the cells of some rows, from which the first bins are chosen."""
        self.rows = rows  # Those that passes read.
        self.settings = settings
        self.known = known
        n_levels = rows.merged.schema.n_levels
        self._splitter = HistogramSplitter(n_levels, rows.merged.n_classes, settings, known)
        self._layout = self._splitter.layout
        self._first_edges = [
            quantile_edges(sample[:, column]) if kind == ORDERED else np.arange(n_levels[column] - 1.0)
            for column, kind in enumerate(known.kinds)
        ]
        root = root_node(0, self._layout.is_classifier, known.fractional)
        self._nodes = [TopNode(0, root, rows.n_rows, np.zeros(self._layout.value_shape[1]))]
        self._n_passes = 0

    def grow(self, max_rows: int, memory: float) -> list[SetAsideNodes]:
        """Split the nodes of more than `max_rows` rows, and return the small nodes that this leaves.

        `memory` is that of one thread, in bytes.
        """
        n_stats = self._layout.n_stats
        bytes_per_bin = 8 * (n_stats + N_EXTRA_FIELDS)
        max_bins = int(np.clip(_BINS_SHARE * memory / bytes_per_bin, _MIN_STATS // n_stats, _MAX_BINS))
        waiting = list(self._nodes)
        small: list[TopNode] = []
        set_aside = []
        with Progress("Splitting the large nodes", self.rows.n_rows, self.settings.verbose) as progress:
            while waiting:
                edges = self._choose_edges(waiting, max_bins)
                counted, postponed = waiting[: len(edges)], waiting[len(edges) :]
                unfinished: list[TopNode] = []
                for node in self._run_pass(counted, edges):
                    # A leaf's rows need not move: the next pass tells all that there is to know.
                    stays = node.n_rows > max_rows or self._is_at_max_depth(node)
                    (unfinished if stays else small).append(node)
                progress.advance(
                    sum(node.n_rows for node in counted) - sum(node.n_rows for node in unfinished)
                )
                waiting = unfinished + postponed
                waiting_share = sum(node.n_rows for node in waiting) / self.rows.n_rows
                if waiting_share <= _MAX_WAITING_SHARE and (small or waiting):
                    set_aside.append(self._set_aside(small, waiting))
                    small = []
        return set_aside

    def _set_aside(self, small: list[TopNode], waiting: list[TopNode]) -> SetAsideNodes:
        """From now on, passes read only the rows of the waiting nodes."""
        small = sorted(small, key=lambda node: -node.n_rows)
        numbers = [node.number for node in small], [node.number for node in waiting]
        files = sort_by_node(self.rows, self.nodes(), *numbers)
        if waiting:
            self.rows = waiting_rows(self.rows, files)
        return SetAsideNodes(small, files)

    def _is_at_max_depth(self, node: TopNode) -> bool:
        return bool(node.depth >= self._splitter.limits.max_depth)

    def _choose_edges(self, waiting: list[TopNode], max_bins: int) -> list[Edges]:
        """The bins to count next, for as many of the first nodes as `max_bins` allows."""
        bins_per_node = max_bins // len(waiting)
        chosen = []
        n_bins = 0
        for node in waiting:
            if node.search:
                edges = finer_edges(node.bins, node.search, bins_per_node)
            else:
                edges = self._coarse_edges(node, bins_per_node)
            chosen.append({column: with_last_bins(own) for column, own in edges.items()})
            n_bins += sum(map(len, edges.values()))
            if n_bins >= max_bins:
                break
        return chosen

    def _coarse_edges(self, node: TopNode, max_bins: int) -> Edges:
        weight_quantum, y_quantum, _, _ = node.fixed_point
        if np.isinf(weight_quantum) or np.isinf(y_quantum) or self._is_at_max_depth(node):
            return {}  # This pass only finds the node's fixed point, or its prediction.
        bins_per_column = max_bins // len(self._first_edges)
        return {
            column: fewer_edges(edges, bins_per_column) if self.known.kinds[column] == ORDERED else edges
            for column, edges in enumerate(self._first_edges)
            if column not in node.used_up
        }

    def _run_pass(self, nodes: list[TopNode], edges: list[Edges]) -> list[TopNode]:
        """Count these bins. Return the nodes that need more work, and the new children."""
        request = self._request(nodes, edges)
        result: Histograms = self.rows.map_reduce(_build_histograms, request, merge_histograms)
        self._n_passes += 1
        _log.debug(
            "pass %d: %d rows, %d nodes to depth %d, %d bytes to each worker, %d back from each task",
            self._n_passes,
            self.rows.n_rows,
            len(nodes),
            max(node.depth for node in nodes),
            request.edges.nbytes,
            result.bins.nbytes + result.summaries.nbytes,
        )
        histograms = iter(np.split(result.bins, request.bin_offsets[1:-1]))
        successors = []
        for node, summary, columns in zip(nodes, result.summaries, edges, strict=True):
            successors += self._advance(node, summary, {column: next(histograms) for column in columns})
        return successors

    def _request(self, nodes: list[TopNode], edges: list[Edges]) -> HistogramRequest:
        histograms = [own for of_node in edges for own in of_node.values()]
        return HistogramRequest(
            top=self.nodes(),
            leaves=np.array([node.number for node in nodes]),
            fixed_points=np.array([node.fixed_point for node in nodes], FIXED_POINT),
            histogram_offsets=offsets_of(np.array([len(of_node) for of_node in edges], np.int64)),
            columns=np.array([column for of_node in edges for column in of_node], np.int64),
            bin_offsets=offsets_of(np.array([len(own) for own in histograms], np.int64)),
            edges=np.concatenate([np.empty(0), *histograms]),
            known=self.known,
            n_stats=self._layout.n_stats,
            is_classifier=self._layout.is_classifier,
        )

    def _advance(
        self, node: TopNode, summary: np.ndarray, histograms: dict[int, np.ndarray]
    ) -> list[TopNode]:
        """Take in what a pass found. Return what needs more work: the node, its children, or nothing."""
        total = summary[TARGETS]
        if total[COUNT] != node.n_rows:
            raise RuntimeError(
                "The rows changed during the fit: Dask computed a lost partition anew, differently."
            )
        node.value, keeps_fixed_point = self._splitter.node_stats(node.pending, node.mean, summary)
        if not keeps_fixed_point:
            node.mean = node.value[0]
            return [node]
        node.weight = total[WEIGHT] * node.pending["weight_quantum"][0]
        if not node.pending["splittable"][0] or len(node.used_up) == len(self._first_edges):
            return []

        node.bins |= {column: Bins.of(sums, node.bins.get(column)) for column, sums in histograms.items()}
        search = self._splitter.find_split(node.pending, node.mean, total, node.bins)
        if search.upper_bounds:
            for column, own in node.bins.items():
                own.unresolved[:] = search.upper_bounds.get(column, -np.inf) > -np.inf
            node.search = search
            return [node]
        node.search = None
        node.bins = {}
        return self._add_children(node, search.split) if search.split else []

    def _add_children(self, node: TopNode, split: ChosenSplit) -> list[TopNode]:
        """Split the node, and return those of its children that have rows."""
        node.split = split
        node.first_child = len(self._nodes)
        used_up = node.used_up
        if self._splitter.is_multiway and len(split.routes):
            used_up |= {int(split.record["feature"])}
        _, y_quantum, y_offset, _ = node.fixed_point
        for total, path in zip(split.totals, split.paths, strict=False):
            pending = node.pending.copy()
            pending["depth"] += 1
            pending["path"] = path
            pending["impurity"] = 0.0
            mean = 0.0 if self._layout.is_classifier else y_offset + y_quantum * (total[SUMS] / total[WEIGHT])
            child = TopNode(
                len(self._nodes), pending, int(total[COUNT]), node.value, mean, used_up, total[WEIGHT]
            )
            self._nodes.append(child)
        return [child for child in self._nodes[node.first_child :] if child.n_rows]

    def nodes(self) -> Nodes:
        """The tree so far. Where no row misses the tested cell, `finish` has yet to choose a branch."""
        tests = np.zeros(len(self._nodes), NODE_RECORD)
        routes = [np.empty((0, 2), np.int32)]
        for node in self._nodes:
            if node.split:
                tests[node.number] = node.split.record
                routes.append(node.split.routes)
        fields = {name: tests[name] for name in ("feature", "threshold", "n_children", "n_routes")}
        fields["missing_branch"] = tests["missing_branch"].clip(min=0)
        fields["route_code"], fields["route_branch"] = np.concatenate(routes).T
        fields["n_rows"] = np.array([node.n_rows for node in self._nodes], np.int64)
        fields["weight"] = np.array([node.weight for node in self._nodes])
        fields["impurity"] = np.array([node.pending["impurity"][0] for node in self._nodes])
        fields["value"] = np.array([node.value for node in self._nodes])[:, None]
        first_child = np.array([node.first_child for node in self._nodes], np.int32)
        nodes = take_nodes(fields, np.arange(len(self._nodes)), first_child)
        restore_scales(nodes, self.settings, self.known.weight_scale, self.known.target_scale)
        return nodes

    def finish(self, subtrees: dict[int, Nodes]) -> Nodes:
        """The whole tree, given the subtree of each small node by its number."""
        nodes, new_number = graft(self.nodes(), subtrees)
        # Only now are the weights of the small nodes known, and so the heaviest branches above them.
        for node in self._nodes:
            if node.split and node.split.record["missing_branch"] == UNDECIDED:
                nodes.missing_branch[new_number[node.number]] = UNDECIDED
        algorithm_of(self.settings).route_missing(nodes)
        return nodes


def _build_histograms(request: HistogramRequest, *batch: SpillFile) -> Histograms:
    """A worker's task in a pass."""
    builder = HistogramAccumulator(request, block_rows(batch))
    for records in blocks(batch):
        builder.add(cells_in(records), records["y"], weights_in(records))
    return builder.result
