"""One pass for what the grower would learn from all the rows before it starts."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..._tree.growing.algorithms import algorithm_of
from ..._tree.growing.data.column_kinds import column_kinds
from ..._tree.growing.data.fixed_point import scale_for_squares
from ..._tree.growing.data.weights import scale_of_weights, whole_total
from ..._tree.growing.fit_state import GlobalStats
from ..._tree.settings import Settings
from ..spill import SpillFile, blocks
from .rows import PartitionedRows, weights_in

# The sample places the first 256 bins of each column, so it has 64 rows for each, unless the table is wide.
_MAX_SAMPLE_ROWS = 1 << 14
_MAX_SAMPLE_CELLS = 1 << 22


class _DatasetStats(NamedTuple):
    sample: np.ndarray  # Some rows' cells. They only steer the search, and never show in the tree.
    y_range: tuple[float, float]
    weight_range: tuple[float, float]
    total_weight: float
    level_counts: dict[int, np.ndarray]  # The rows of each level, in the columns that have many.


def compute_dataset_stats(rows: PartitionedRows, settings: Settings) -> tuple[GlobalStats, np.ndarray]:
    """Also returns the cells of a sample of the rows."""
    n_levels = rows.merged.schema.n_levels
    level_rules = algorithm_of(settings).levels
    many_levels = {column: n for column, n in enumerate(n_levels.tolist()) if n > level_rules.max_plain}
    sample_rows = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS / len(n_levels))
    sample_share = min(1.0, sample_rows / rows.n_rows)
    stats: _DatasetStats = rows.map_reduce(_stats_of_batch, (sample_share, many_levels), _merge)

    lowest, highest = stats.y_range
    lightest, heaviest = stats.weight_range
    total_at = partial(rows.map_reduce, _whole_total, merge=lambda *totals: sum(totals))  # Another pass.
    scale, fractional = scale_of_weights(lightest, heaviest, rows.n_rows, total_at)
    total_weight = stats.total_weight / scale
    known = GlobalStats(
        kinds=column_kinds(n_levels, level_rules, stats.level_counts.__getitem__, 1),
        weighted=lightest < heaviest,
        weight_scale=scale,
        fractional=fractional,
        total_weight=total_weight if fractional else float(round(total_weight)),
        target_scale=1.0 if rows.merged.classes else scale_for_squares(max(highest, -lowest)),
    )
    return known, stats.sample


def _stats_of_batch(wanted: tuple[float, dict[int, int]], *batch: SpillFile) -> _DatasetStats:
    sample_share, many_levels = wanted
    rng = np.random.default_rng(0)
    so_far: list[_DatasetStats] = []  # Empty, or one.
    for records in blocks(batch):
        cells, y, weight = records["x"], records["y"].copy(), weights_in(records)
        weight = np.ones(len(y)) if weight is None else weight
        stats = _DatasetStats(
            sample=cells[rng.integers(len(y), size=int(sample_share * len(y)) + 1)],
            y_range=(float(y.min()), float(y.max())),
            weight_range=(float(weight.min()), float(weight.max())),
            total_weight=float(weight.sum()),
            level_counts={column: _count_levels(cells[:, column], n) for column, n in many_levels.items()},
        )
        so_far = [_merge(*so_far, stats)]
    return so_far[0]


def _count_levels(codes: np.ndarray, n_levels: int) -> np.ndarray:
    return np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=n_levels)


def _merge(*parts: _DatasetStats) -> _DatasetStats:
    targets = [end for part in parts for end in part.y_range]
    weights = [end for part in parts for end in part.weight_range]
    return _DatasetStats(
        sample=np.concatenate([part.sample for part in parts]),
        y_range=(min(targets), max(targets)),
        weight_range=(min(weights), max(weights)),
        total_weight=sum(part.total_weight for part in parts),
        level_counts={
            column: np.sum([part.level_counts[column] for part in parts], axis=0)
            for column in parts[0].level_counts
        },
    )


def _whole_total(scale: float, *batch: SpillFile) -> float:
    return sum(whole_total(records["w"], scale) for records in blocks(batch))
