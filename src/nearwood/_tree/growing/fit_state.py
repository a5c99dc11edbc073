"""From a table, targets and settings to the grower's starting state."""

import itertools
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._data import Table
from ..settings import Settings, Targets
from .data.binning import NOTHING_CODED, Coded, code_columns
from .data.cells import open_source
from .data.column_kinds import column_kinds, count_levels
from .data.presort import sort_columns
from .data.weights import Weights, normalise_weights, scaled_weights
from .state import (
    FEWER_ROW_BITS,
    FRAME,
    HALF,
    MISSING_KEY,
    MOST_ROWS,
    ORDERED,
    ROW_BITS,
    SPAN,
    SUMS,
    TARGET,
    Columns,
    Rows,
    Rules,
    Source,
)

MOST_FETCHED = 1 / 16  # of the columns
_SMALLEST_THREADED = 2**16  # cells
_NO_FLOATS, _ONE_WEIGHT = np.empty(0), np.ones(1)


class Whole(NamedTuple):
    """What a job on some of the training rows must know of them all, to grow what it would among them."""

    kinds: np.ndarray
    weighted: bool  # whether the weights differ
    weight_scale: float
    fractional: bool
    total_weight: float  # in units of `weight_scale`
    target_scale: float

    def weights(self, weight: np.ndarray | None) -> Weights:
        return scaled_weights(weight if self.weighted else None, self.weight_scale, self.fractional)


class Job(NamedTuple):
    flags: dict[str, bool]  # those of Grower
    rules: Rules
    columns: Columns
    rows: Rows
    root: np.ndarray  # one FRAME
    spans: np.ndarray
    width: int  # of the statistics
    value_shape: tuple[int, int]
    weight_scale: float
    target_scale: float
    spreads: bool  # whether some rows may go down several branches
    threads: int
    cells: Any  # owns the memory that `columns.source` points to


def _rules(
    settings: Settings,
    y: np.ndarray,
    class_starts: np.ndarray,
    weights: Weights,
    total_weight: float,
    gain_unit: float,
) -> dict[str, Any]:
    depth_limits = (settings.max_depth, settings.max_leaf_nodes and settings.max_leaf_nodes - 1, MOST_ROWS)
    constrained = settings.monotonic is not None and settings.monotonic.any()
    return dict(
        y=y,
        weight=weights.values if weights.fractional else _NO_FLOATS,
        class_starts=class_starts,
        logarithmic=int(settings.criterion in ("entropy", "gain_ratio", "poisson")),
        weight_mask=0 if weights.values is None else -1,
        max_depth=min(limit for limit in depth_limits if limit is not None),
        min_split=min(settings.min_samples_split, MOST_ROWS),
        min_leaf=min(settings.min_samples_leaf, MOST_ROWS),
        min_weight=float(settings.min_weight_fraction_leaf * total_weight),
        min_gain=float(settings.min_impurity_decrease / gain_unit / gain_unit * total_weight * (1 - 1e-12)),
        max_features=min(settings.max_features or MOST_ROWS, MOST_ROWS),
        random=int(settings.random_splits),
        monotonic=np.ascontiguousarray(settings.monotonic if constrained else (), np.int8),
        tie_seed=settings.tie_seed,
        draw_seed=settings.draw_seed,
        c45=int(settings.algorithm == "c45"),
        ratio=int(settings.criterion == "gain_ratio" or settings.algorithm == "c45"),
        every_column=int(settings.criterion == "gain_ratio" or settings.algorithm == "c45"),
        min_cases=float(settings.min_cases),
        turn=np.ones(1, np.int64),
        bar=np.zeros(1),
    )


def scale_of_targets(largest: float) -> float:
    """The power of two to take out of targets of this size, if their squares would leave float64's range.

    Huge targets come down only to 1e100, so that small ones beside them do not vanish.
    """
    if largest == 0 or 1e-100 < largest < 1e100:
        return 1.0
    return math.ldexp(0.5, math.frexp(largest / 1e100 if largest > 1 else largest)[1])


def _thread_count(settings: Settings, n_cells: int) -> int:
    return settings.threads if n_cells >= _SMALLEST_THREADED else 1


def _scale_targets(y: np.ndarray, whole: Whole | None) -> tuple[np.ndarray, float]:
    """Outputs by rows, and the scale that was taken out."""
    scale = whole.target_scale if whole else scale_of_targets(max(float(y.max()), -float(y.min())))
    return np.ascontiguousarray(y.T if scale == 1 else y.T / scale), scale


def _fetches(table: Table, settings: Settings, kinds: np.ndarray) -> bool:
    """Whether so few columns are searched at a node that it pays to sort them there."""
    share = 1 / 3 if settings.random_splits else 1 / 8 if table.is_sparse else MOST_FETCHED
    plain = settings.criterion != "absolute_error" and not kinds.any()
    return plain and settings.max_features is not None and settings.max_features <= share * table.n_columns


def _flags(targets: Targets, settings: Settings, kinds: np.ndarray, fetches: bool) -> dict[str, bool]:
    """Rare features share a flag, so that there are few variants to compile."""
    multiway, absolute = settings.algorithm != "cart", settings.criterion == "absolute_error"
    several = targets.y.shape[1] > 1 or absolute
    drawing = several or settings.random_splits or fetches
    return dict(
        classify=bool(targets.n_classes),
        scalar=not (several or multiway) and targets.n_classes in ((), (1,), (2,)),
        several=several,
        extras=bool(drawing or multiway or kinds.any()),
        drawing=bool(drawing),
        absolute=absolute,
        multiway=multiway,
    )


def _tags(flags: dict[str, bool], labels: np.ndarray, width: int) -> tuple[np.ndarray, int]:
    """The low half of each row's entries, and the mask that takes the row out of it."""
    tags, shift = np.arange(len(labels), dtype=np.uint32), ROW_BITS
    if flags["classify"] and not flags["several"]:
        if not flags["scalar"] and width <= SUMS + 32 and len(labels) <= 1 << FEWER_ROW_BITS:
            shift = FEWER_ROW_BITS
        if flags["scalar"] or shift < ROW_BITS:
            tags |= np.left_shift(labels[:, 0], shift, dtype=np.uint32, casting="unsafe")
    return tags, (1 << shift) - 1


def _lay_out(
    source: Source,
    kinds: np.ndarray,
    coded: Coded,
    tags: np.ndarray,
    row_mask: int,
    riders: np.ndarray,
    threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The root's spans and entries. Each row of `riders` becomes a TARGET column after the others."""
    spans = np.zeros(len(kinds) + len(riders), SPAN)
    spans["column"], spans["slot"], spans["kind"] = np.arange(len(spans)), -1, TARGET
    spans["kind"][: len(kinds)] = kinds
    if len(coded.columns):
        spans["slot"][coded.columns], spans["stop"][coded.columns] = coded.slots, coded.n_bins.cumsum()
        spans["start"][coded.columns] = spans["stop"][coded.columns] - coded.n_bins
    to_sort = np.flatnonzero(spans["slot"][: len(kinds)] < 0)
    entries, spans["start"][to_sort], spans["stop"][to_sort] = sort_columns(
        source, to_sort, tags, row_mask, threads, riders.size
    )
    if len(riders):
        edges = np.arange(len(entries) - riders.size, len(entries) + 1, len(tags))
        entries[edges[0] :] = riders.argsort(axis=1).ravel()
        spans["start"][len(kinds) :], spans["stop"][len(kinds) :] = edges[:-1], edges[1:]
    return spans, entries


def _has_missing(coded: Coded, spans: np.ndarray, entries: np.ndarray) -> bool:
    ends = spans["stop"][(spans["slot"] < 0) & (spans["stop"] > spans["start"])]
    return bool(np.isnan(coded.bin_value).any() or (entries[ends - 1] >> HALF == MISSING_KEY).any())


def _rows(
    flags: dict[str, bool],
    labels: np.ndarray,
    class_starts: np.ndarray,
    weights: Weights,
    entries: np.ndarray,
) -> Rows:
    """Fractional weights and numeric targets are only put on their grid by the root's first summary."""
    n_rows, n_outputs = labels.shape
    row_weights = _ONE_WEIGHT if weights.values is None else weights.values.copy()
    slots, amounts = np.empty((0, n_rows), np.int32), np.empty((0, n_rows))
    if not flags["classify"]:
        amounts = np.zeros((n_outputs, n_rows))
    elif flags["scalar"]:
        amounts = np.multiply(labels.T, 1.0 if weights.fractional else row_weights, order="C")
    else:
        slots = np.add(labels.T, class_starts[:-1, None], dtype=np.int32, order="C")
    return Rows(
        origin=np.arange(n_rows, dtype=np.int32),
        weights=row_weights,
        slots=slots,
        amounts=amounts,
        moved=np.empty(n_rows, np.uint32),
        ordinal=np.empty(n_rows * flags["multiway"], np.uint32),
        entries=entries,
    )


def _columns(source: Source, coded: Coded, n_levels: np.ndarray, n_rows: int) -> Columns:
    many_valued = (n_levels > 0) & (n_levels > 0.3 * n_rows - 1e-6)
    many_valued &= not many_valued.all()
    return Columns(
        source=source,
        codes=coded.codes,
        bin_value=coded.bin_value,
        n_levels=n_levels,
        many_valued=many_valued,
    )


def _root(rows: Rows, n_spans: int, fractional: bool, classify: bool) -> np.ndarray:
    root = np.zeros(1, FRAME)
    frame = root[0]
    frame["stop"] = frame["row_top"] = len(rows.origin)
    frame["parent"], frame["n_spans"], frame["entry_top"], frame["fresh"] = -1, n_spans, len(rows.entries), 1
    frame["unit"], frame["step"] = np.inf if fractional else 1.0, 1.0 if classify else np.inf
    frame["lower"], frame["upper"], frame["priority"] = -np.inf, np.inf, np.inf
    return root


def prepare(
    table: Table, n_levels: np.ndarray, targets: Targets, settings: Settings, whole: Whole | None = None
) -> Job:
    if table.n_rows > MOST_ROWS:
        raise ValueError(f"X has {table.n_rows:,} rows; one fit takes {MOST_ROWS:,}. Use nearwood.dask.fit.")
    labels, weight, kept = targets.y, targets.weight, None
    if weight is not None and not weight.all():
        kept = np.flatnonzero(weight)
        labels, weight = labels[kept], weight[kept]
    n_rows, n_outputs = labels.shape
    source, cells = open_source(table, kept)
    n_cells = len(source.indices) if table.is_sparse else n_rows * table.n_columns
    threads = _thread_count(settings, n_cells)
    if whole:
        weights, kinds, total_weight = whole.weights(weight), whole.kinds, whole.total_weight
    else:
        weights = normalise_weights(weight, settings.algorithm == "c45")
        kinds = column_kinds(n_levels, settings, partial(count_levels, source, n_rows), threads)
        total_weight = float(n_rows if weights.values is None else weights.values.sum())

    fetches = _fetches(table, settings, kinds)
    flags = _flags(targets, settings, kinds, fetches)
    classify, scalar, absolute = flags["classify"], flags["scalar"], flags["absolute"]
    class_starts = np.array([*itertools.accumulate((SUMS, *targets.n_classes))])
    width = SUMS + 1 if scalar else int(class_starts[-1]) if classify else SUMS + n_outputs
    y, target_scale = (np.empty((0, 0)), 1.0) if classify else _scale_targets(labels, whole)
    can_count = not (table.is_sparse or absolute or settings.random_splits or fetches)
    coded = code_columns(source, n_rows, width, threads) if can_count else NOTHING_CODED
    tags, row_mask = _tags(flags, labels, width)
    if fetches:
        spans, entries = np.zeros(settings.max_features or 0, SPAN), np.empty(0, np.uint64)
    else:
        spans, entries = _lay_out(source, kinds, coded, tags, row_mask, y if absolute else y[:0], threads)

    spreads = settings.algorithm == "c45" and _has_missing(coded, spans, entries)
    if spreads and weights.values is None:
        weights = Weights(np.ones(n_rows))
    rows = _rows(flags, labels, class_starts, weights, entries)
    if fetches and table.is_sparse:
        rows = rows.replace(ordinal=np.empty(n_rows, np.uint32))
    layout = {"row_mask": row_mask, "fetches": int(fetches), "density": n_cells / (n_rows * table.n_columns)}
    gain_unit = target_scale if settings.criterion == "squared_error" else math.sqrt(target_scale)
    return Job(
        flags=flags,
        rules=Rules(**layout, **_rules(settings, y, class_starts, weights, total_weight, gain_unit)),
        columns=_columns(source, coded, np.where(kinds == ORDERED, 0, n_levels).astype(np.int64), n_rows),
        rows=rows,
        root=_root(rows, len(spans), weights.fractional, classify),
        spans=spans,
        width=width,
        value_shape=(n_outputs, max(targets.n_classes, default=1)),
        weight_scale=weights.scale,
        target_scale=target_scale,
        spreads=spreads,
        threads=threads,
        cells=cells,
    )
