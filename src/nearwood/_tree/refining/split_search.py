"""The client's side of a pass: the grower's own search, run on a node's bins in place of its rows.

Every cut between two bins is a real cut with its exact gain. A bin of several values may hide a better one,
and is *unresolved* until its upper bound shows that it does not.
"""

from typing import NamedTuple

import numpy as np

from ..._runtime import kernel
from ..._runtime.jit.struct import Struct
from ..growing.algorithms import algorithm_of
from ..growing.criteria.criterion import Criterion, layout_for, set_total
from ..growing.criteria.gain import gain_scale
from ..growing.criteria.gini_mse import squared_error
from ..growing.criteria.statistics import COUNT, WEIGHT
from ..growing.data.column_kinds import ORDERED
from ..growing.data.fixed_point import refine_weight_quantum, refine_y_quantum, y_offset_and_reach
from ..growing.fit_state import GlobalStats
from ..growing.limits import Limits, allows_split, new_limits
from ..growing.node_stats import class_node_stats
from ..growing.partition.routing import set_histogram_test, set_multiway_test, set_subset_test
from ..growing.randomness import node_hash
from ..growing.records import COLUMN_RANGE, NODE_RECORD, SPLIT_INFO
from ..growing.splitting import id3
from ..growing.splitting.categorical import charge_for_levels, search_subsets
from ..growing.splitting.groups import groups_from_histogram, read_codes_from_bins
from ..growing.splitting.histograms import search_histogram
from ..growing.splitting.multiway import MultiwayRules, choose_feature, set_threshold_split_info
from ..growing.splitting.splitter import (
    Splitter,
    begin_column,
    begin_node,
    choose_best_feature,
    end_column,
    new_splitter,
)
from ..settings import Settings
from .bin_bounds import bound_bins
from .histograms import HIGH, LOW, SQUARES, TARGETS, WEIGHTS

_ID3_TIE = 1e-10  # Of a node's weight. ID3 counts nearly equal gains as a tie, which an earlier column wins.


class Bins(NamedTuple):
    """Those bins of a node's column that hold rows."""

    sums: np.ndarray
    unresolved: np.ndarray

    @classmethod
    def of(cls, sums: np.ndarray, earlier: "Bins | None") -> "Bins":
        """What was ruled out stays so, though its bins are now merged and have a higher bound."""
        sums = sums[sums[:, COUNT] > 0]
        unresolved = sums[:, LOW] < sums[:, HIGH]
        if earlier:
            unresolved &= earlier.unresolved[earlier.sums[:, HIGH].searchsorted(sums[:, LOW])]
        return cls(sums, unresolved)


class ChosenSplit(NamedTuple):
    record: np.void  # A NODE_RECORD, with only its test filled in.
    routes: np.ndarray
    totals: np.ndarray  # The statistics of each child.
    paths: np.ndarray


class SplitResult(NamedTuple):
    """If no bin is unresolved, `split` is final; None then makes the node a leaf."""

    upper_bounds: dict[int, np.ndarray]  # For the columns with unresolved bins; -inf for their other bins.
    best_cuts: dict[int, int]  # For those columns: how many bins lie left of their best cut so far.
    split: ChosenSplit | None


class _NodeBins(Struct):
    """A node with the bins of all its columns, one column after another."""

    is_multiway: bool
    rules: MultiwayRules  # ID3's, which is the only multiway algorithm on Dask.
    node: np.ndarray  # One PENDING_NODE.
    total: np.ndarray
    columns: np.ndarray  # COLUMN_RANGE
    n_levels: np.ndarray  # By feature.
    bins: np.ndarray
    lowest: np.ndarray  # Each bin's extreme cells.
    highest: np.ndarray
    splits: np.ndarray  # Each column's SPLIT_INFO.


class HistogramSplitter:
    """Describes and splits nodes, each given as an array of one PENDING_NODE, from sums of their rows."""

    def __init__(
        self, n_levels: np.ndarray, n_classes: tuple[int, ...], settings: Settings, known: GlobalStats
    ) -> None:
        self.layout = layout_for(n_classes, 1, settings)
        self.limits = new_limits(
            settings, algorithm_of(settings).min_cases, known.total_weight, known.target_scale
        )
        self.is_multiway = settings.is_multiway
        self._known = known
        self._n_levels = np.where(known.kinds == ORDERED, 0, n_levels).astype(np.int64)
        self._max_groups = int(self._n_levels.max()) + 1
        self._splitter = new_splitter(self.layout, self.limits, settings, self._max_groups)

    def node_stats(self, node: np.ndarray, mean: float, summary: np.ndarray) -> tuple[np.ndarray, bool]:
        """Complete the node. Return its prediction, and False if it needs new sums, at a finer quantum."""
        value = np.full(self.layout.value_shape[1], mean, float)
        criterion, fractional = self._splitter.criterion, bool(self._known.fractional)
        return value, _node_stats(criterion, self.limits, node, np.array(summary), value, fractional)

    def find_split(
        self, node: np.ndarray, mean: float, total: np.ndarray, bins: dict[int, Bins]
    ) -> SplitResult:
        """`bins` has each column that the node may use, with squares that are deviations from `mean`."""
        binned = self._join(node, total, bins)
        _search_columns(self._splitter, binned)
        scores = binned.splits["score"].copy()
        gains_to_beat = scores if self._splitter.every_column else np.full_like(scores, scores.max())
        if self.is_multiway:
            gains_to_beat = gains_to_beat - _ID3_TIE * total[WEIGHT]
        unresolved = np.concatenate([bins[feature].unresolved for feature in sorted(bins)])
        bounds = bound_bins(self._splitter, binned.columns, binned.bins, unresolved, gains_to_beat, mean)

        upper_bounds, best_cuts = {}, {}
        for column, split in zip(binned.columns, binned.splits, strict=True):
            feature, own = int(column["feature"]), bounds[column["start"] : column["stop"]]
            if own.max() > -np.inf:
                upper_bounds[feature] = own
                place = split["cut"] >> 1 if split["score"] > -np.inf else 0
                best_cuts[feature] = place - column["start"]
        return SplitResult(upper_bounds, best_cuts, None if upper_bounds else self._best_split(binned))

    def _join(self, node: np.ndarray, total: np.ndarray, bins: dict[int, Bins]) -> _NodeBins:
        features = sorted(bins)
        sums = np.concatenate([bins[feature].sums for feature in features])
        n_bins = np.array([len(bins[feature].sums) for feature in features])
        columns = np.zeros(len(features), COLUMN_RANGE)
        columns["feature"] = features
        columns["kind"] = self._known.kinds[features]
        columns["stop"] = n_bins.cumsum()
        columns["start"] = columns["stop"] - n_bins
        columns["n_missing_bins"] = np.isnan(sums[columns["stop"] - 1, HIGH])
        node["n_columns"] = len(columns)
        return _NodeBins(
            is_multiway=self.is_multiway,
            rules=id3.new_rules(self._n_levels),
            node=node,
            total=np.array(total[: self.layout.n_stats]),
            columns=columns,
            n_levels=self._n_levels,
            bins=sums,
            lowest=sums[:, LOW].copy(),
            highest=sums[:, HIGH].copy(),
            splits=np.zeros(len(columns), SPLIT_INFO),
        )

    def _best_split(self, binned: _NodeBins) -> ChosenSplit | None:
        records, routes = np.zeros(1, NODE_RECORD), np.empty((self._max_groups, 2), np.int32)
        paths = np.empty(self._max_groups + 2, np.uint64)
        position = _choose(self._splitter, binned, records, routes, paths)
        if position < 0:
            return None
        record, column = records[0], binned.columns[position]
        bins = np.arange(column["start"], column["stop"])
        if column["kind"] == ORDERED:
            branches = (bins >= binned.splits[position]["cut"] >> 1).astype(np.intp)
            if column["n_missing_bins"]:
                branches[-1] = record["missing_branch"]
        else:
            branches = self._splitter.group_branch[: len(bins)]
        totals = np.zeros((record["n_children"], self.layout.n_stats))
        np.add.at(totals, branches, binned.bins[bins, : self.layout.n_stats])
        return ChosenSplit(record, routes[: record["n_routes"]], totals, paths)


@kernel
def _node_stats(
    criterion: Criterion,
    limits: Limits,
    nodes: np.ndarray,
    summary: np.ndarray,
    value: np.ndarray,
    fractional: bool,
) -> bool:
    """What the grower finds from a node's rows, from the sums of a pass. `value` holds the estimated mean."""
    node, total, weights = nodes[0], summary[TARGETS], summary[WEIGHTS]
    if fractional and refine_weight_quantum(node, weights[HIGH], total[COUNT], criterion.is_classifier):
        return False
    if criterion.is_classifier:
        varies = class_node_stats(criterion, node, total, value)
    else:
        low, high = total[LOW], total[HIGH]
        varies = low < high
        value[0] = min(max(value[0] + weights[WEIGHT] / total[WEIGHT], low), high)
        node.impurity = (
            max(squared_error(total[WEIGHT], weights[WEIGHT], weights[SQUARES]), 0.0) if varies else 0.0
        )
        offset, reach = y_offset_and_reach(low, high, False)
        if varies and refine_y_quantum(node, offset, reach, total[WEIGHT]):
            return False
    node.splittable = varies and allows_split(limits, node, total)
    return True


@kernel
def _search_columns(splitter: Splitter, binned: _NodeBins) -> None:
    begin_node(splitter, binned.node[0], binned.total)
    for position in range(len(binned.columns)):
        column = binned.columns[position]
        begin_column(splitter.state[0], column)
        if column.kind == ORDERED:
            search_histogram(splitter, binned.bins, column, 2)
            if binned.is_multiway:
                set_threshold_split_info(splitter)
        else:
            n_groups = groups_from_histogram(splitter, binned.bins, column)
            if binned.is_multiway:
                id3.score_categories(splitter, column, n_groups, binned.n_levels[column.feature])
                set_total(splitter.criterion, binned.total)  # That left out the missing cells.
            else:
                charge_for_levels(splitter, column, n_groups)
                search_subsets(splitter, n_groups)
        end_column(splitter, binned.splits[position])


@kernel
def _choose(
    splitter: Splitter, binned: _NodeBins, records: np.ndarray, routes: np.ndarray, paths: np.ndarray
) -> int:
    """Record the winning test and its children's paths. Return its column's position, or -1."""
    node, record = binned.node[0], records[0]
    if binned.is_multiway:
        position = choose_feature(splitter, binned.rules, binned.splits, binned.columns, binned.total[WEIGHT])
    else:
        position = choose_best_feature(binned.splits, binned.columns, node, splitter.tie_seed)
    if position < 0:
        return -1
    column, split = binned.columns[position], binned.splits[position]
    if (
        split.gain * gain_scale(splitter.criterion, node.weight_quantum, node.y_quantum)
        < splitter.limits.min_gain
    ):
        return -1
    record.feature, record.threshold = column.feature, np.nan
    if column.kind == ORDERED:
        set_histogram_test(record, split.cut, binned.bins, column, binned.lowest, binned.highest)
    else:
        n_groups = groups_from_histogram(splitter, binned.bins, column)
        read_codes_from_bins(splitter, binned.highest, n_groups)
        if binned.is_multiway:
            set_multiway_test(splitter, record, routes, n_groups, binned.n_levels[column.feature])
        else:
            set_subset_test(splitter, record, routes, n_groups, split.cut)
    for branch in range(record.n_children):
        paths[branch] = node_hash(node.path, branch, 0)
    return position
