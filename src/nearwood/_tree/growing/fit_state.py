"""From prepared data, targets and settings to the state of one fit."""

from typing import NamedTuple

import numpy as np

from ..._data.matrix_view import matrix_view
from ..settings import Settings, Targets
from .algorithms import algorithm_of
from .criteria.criterion import layout_for
from .criteria.statistics import Layout
from .data.binning import NOTHING_BINNED, max_bins_for
from .data.code_bits import NO_CODE_BITS, pack_codes
from .data.column_kinds import ORDERED, TARGET, kinds_among_rows
from .data.columns import ColumnData
from .data.entries import ENTRY_LANES, KEY_SHIFT, MAX_ROWS, MISSING_KEY, entry_payloads
from .data.fixed_point import scale_for_squares
from .data.gathering import SharedColumns
from .data.prepared import ColumnRequest, PreparedColumns, PreparedData, has_repeats
from .data.ranks import NOTHING_RANKED
from .data.rows import RowState, new_rows
from .data.weights import Weights, scaled_weights, training_rows
from .limits import Limits, new_limits
from .node_stats import TargetData
from .records import COLUMN_RANGE, NOT_BINNED, root_node
from .splitting.idle_columns import NO_IDLE_COLUMNS, IdleIndex, new_idle_index
from .splitting.multiway import MultiwayRules
from .strategy import Variant, max_small_rows, pays_to_gather, pays_to_idle, variant_for

_MIN_THREADED_CELLS = 2**16  # A smaller tree is grown before other threads would be of use.
_NO_FLOATS, _NO_TARGETS = np.empty(0), np.empty((0, 0))


class GlobalStats(NamedTuple):
    """What a fit on some of the training rows must know of them all, to grow what it would among them."""

    kinds: np.ndarray
    weighted: bool  # Whether the weights differ.
    weight_scale: float
    fractional: bool
    total_weight: float  # In units of `weight_scale`.
    target_scale: float

    def weights(self, weight: np.ndarray | None) -> Weights:
        return scaled_weights(weight if self.weighted else None, self.weight_scale, self.fractional)


class FitState(NamedTuple):
    settings: Settings
    layout: Layout
    variant: Variant
    limits: Limits
    rules: MultiwayRules | None
    targets: TargetData
    columns: ColumnData
    gathered: SharedColumns | None  # None if the columns are sorted or binned.
    code_bits: np.ndarray  # As in `HistogramBuilder`.
    idle_index: IdleIndex
    rows: RowState
    root: np.ndarray  # One PENDING_NODE,
    root_columns: np.ndarray  # and its COLUMN_RANGEs.
    max_groups: int  # Of a column of categories, with its missing cells; 0 without such a column.
    max_small_rows: int  # As in `SmallNodes`.
    weight_scale: float  # The user's weights are the grower's times this,
    target_scale: float  # and so for the targets.
    threads: int
    every_column: bool = False  # As in `Splitter`.

    @property
    def n_rows(self) -> int:
        return len(self.rows.sample_index)


def new_fit_state(
    data: PreparedData,
    targets: Targets,
    settings: Settings,
    rows: np.ndarray | None = None,
    known: GlobalStats | None = None,
) -> FitState:
    """For these rows of the data and the targets, or all. Rows of weight zero are left out."""
    rows, y, weight = training_rows(targets, rows)
    n_rows, n_outputs = y.shape
    layout, table = layout_for(targets.n_classes, n_outputs, settings), data.table
    gathers = pays_to_gather(data, settings, layout) and not (table.is_sparse and has_repeats(rows))
    matrix = data.matrix if gathers or rows is None else matrix_view(table, rows)
    n_cells = n_rows * table.n_columns
    if table.is_sparse:
        n_cells = len(matrix.indices) * n_rows // table.n_rows if gathers else len(matrix.indices)
    threads = _thread_count(settings, n_cells)
    algorithm = algorithm_of(settings)

    if known:
        weights, kinds = known.weights(weight), known.kinds
        total_weight, target_scale = known.total_weight, known.target_scale
    else:
        weights = algorithm.read_weights(weight)
        if settings.column_kinds is not None:
            kinds = settings.column_kinds
        else:
            kinds = kinds_among_rows(table, rows, data.n_levels, algorithm.levels, threads)
        total_weight = float(n_rows if weights.values is None else weights.values.sum())
        target_scale = (
            1.0 if layout.is_classifier else scale_for_squares(max(float(y.max()), -float(y.min())))
        )
    target_data = TargetData(
        y=_NO_TARGETS if layout.is_classifier else _by_output(y, target_scale),
        weight=weights.values if weights.fractional else _NO_FLOATS,
    )
    if gathers and rows is not None:
        target_data = _by_table_row(target_data, rows, table.n_rows)
    n_levels = np.multiply(data.n_levels, kinds != ORDERED, dtype=np.int64)
    max_levels = int(n_levels.max())
    density = n_cells / (n_rows * table.n_columns)
    idles = not gathers and pays_to_idle(settings, layout, table.n_columns, density)
    variant = variant_for(layout, settings, max_levels > 0 or gathers or idles)

    if gathers:  # Each node lists its own columns.
        binned, entries, row_mask = NOTHING_BINNED, np.empty(0, np.uint64), MAX_ROWS
        root_columns = np.zeros(min(settings.max_features or table.n_columns, table.n_columns), COLUMN_RANGE)
        samples = np.arange(n_rows, dtype=np.int32) if rows is None else rows.astype(np.int32)
        gathered = SharedColumns(
            matrix=matrix,
            ranked=NOTHING_RANKED if settings.random_splits else data.ranked_columns(threads),
            kinds=kinds.astype(np.int64, copy=False),
            n_levels=n_levels,
            row_of_sample=_inverse(samples, table.n_rows if table.is_sparse else 0),
        )
    else:
        payloads = entry_payloads(layout, y)
        samples, gathered, row_mask = np.arange(n_rows, dtype=np.int32), None, payloads.row_mask
        sorted_targets = target_data.y if variant.is_absolute_error else _NO_TARGETS
        needs_order = variant.is_absolute_error or settings.random_splits
        max_bins = 0 if needs_order else max_bins_for(layout.n_stats)
        prepared = data.columns_for_fit(
            matrix, rows, ColumnRequest(max_bins, payloads, sorted_targets.size + ENTRY_LANES, threads)
        )
        binned, entries = prepared.binned, prepared.sorted.entries
        root_columns = _root_columns(prepared, kinds, sorted_targets)

    has_fractional_rows = algorithm.has_fractional_rows and _has_missing_cells(root_columns, entries)
    if has_fractional_rows and weights.values is None:
        weights = Weights(np.ones(n_rows))
    only_counts = layout.is_classifier and not layout.is_general and weights.values is None
    root = root_node(n_rows, layout.is_classifier, weights.fractional)
    root["n_columns"], root["free_entry"] = len(root_columns), len(entries)
    root["density"] = density
    columns = ColumnData(
        matrix=matrix,
        codes=binned.codes,
        bin_value=binned.bin_value,
        n_levels=n_levels,
        are_gathered=int(gathers),
        density=density,
    )
    return FitState(
        settings=settings,
        layout=layout,
        variant=variant,
        limits=new_limits(settings, algorithm.min_cases, total_weight, target_scale),
        rules=algorithm.multiway_rules(n_levels, n_rows) if algorithm.multiway_rules else None,
        targets=target_data,
        columns=columns,
        gathered=gathered,
        code_bits=pack_codes(binned, threads) if only_counts else NO_CODE_BITS,
        idle_index=new_idle_index(matrix, n_rows) if idles else NO_IDLE_COLUMNS,
        rows=new_rows(
            layout,
            y,
            weights,
            variant.is_multiway,
            sample_index=samples,
            entries=entries,
            row_mask=row_mask,
            has_fractional_rows=int(has_fractional_rows),
        ),
        root=root,
        root_columns=root_columns,
        max_groups=max_levels + 1 if max_levels else 0,
        max_small_rows=max_small_rows(settings, columns, max_levels) if variant.has_small_nodes else 0,
        weight_scale=weights.scale,
        target_scale=target_scale,
        threads=threads,
    )


def _by_table_row(targets: TargetData, rows: np.ndarray, n_table_rows: int) -> TargetData:
    def spread(values: np.ndarray) -> np.ndarray:
        if values.size == 0:
            return values
        result = np.empty((*values.shape[:-1], n_table_rows))
        result[..., rows] = values
        return result

    return TargetData(y=spread(targets.y), weight=spread(targets.weight))


def _inverse(samples: np.ndarray, length: int) -> np.ndarray:
    row_of_sample = np.full(length, -1, np.int32)
    if length:
        row_of_sample[samples] = np.arange(len(samples))
    return row_of_sample


def _thread_count(settings: Settings, n_cells: int) -> int:
    return settings.threads if n_cells >= _MIN_THREADED_CELLS else 1


def _by_output(y: np.ndarray, scale: float) -> np.ndarray:
    return np.ascontiguousarray(y.T if scale == 1 else y.T / scale)


def _root_columns(prepared: PreparedColumns, kinds: np.ndarray, sorted_targets: np.ndarray) -> np.ndarray:
    """Each feature in turn. Then each output of `sorted_targets`, which is sorted into the spare entries."""
    binned, presorted = prepared
    columns = np.zeros(len(kinds) + len(sorted_targets), COLUMN_RANGE)
    start, stop = columns["start"], columns["stop"]
    columns["feature"] = np.arange(len(columns))
    columns["bin_column"] = NOT_BINNED
    columns["kind"][: len(kinds)] = kinds
    start[presorted.features] = presorted.starts
    stop[presorted.features] = presorted.stops
    if len(binned.features):
        stops = binned.n_bins.cumsum()
        start[binned.features] = stops - binned.n_bins
        stop[binned.features] = stops
        columns["bin_column"][binned.features] = binned.bin_columns
        columns["n_missing_bins"][binned.features] = np.isnan(binned.bin_value[stops - 1])
    for position, y in enumerate(sorted_targets, len(kinds)):
        columns["kind"][position] = TARGET
        start[position] = len(presorted.entries) - (len(columns) - position) * len(y)
        stop[position] = start[position] + len(y)
        presorted.entries[start[position] : stop[position]] = y.argsort()
    return columns


def _has_missing_cells(columns: np.ndarray, entries: np.ndarray) -> bool:
    has_entries = (columns["bin_column"] == NOT_BINNED) & (columns["stop"] > columns["start"])
    last_keys = entries[columns["stop"][has_entries] - 1] >> KEY_SHIFT
    return bool(columns["n_missing_bins"].any() or (last_keys == MISSING_KEY).any())
