"""Which searches a fit uses, and so which variant of the kernel. The choice never changes the tree."""

import math
from typing import NamedTuple

from ..settings import Settings
from .criteria.criterion import KINDS, LAST_WITH_BOUNDS
from .criteria.drift import DRIFT_KINDS
from .criteria.statistics import Layout
from .data.columns import ColumnData
from .data.prepared import PreparedData
from .data.subtree_ranks import MAX_LEVELS, MAX_SMALL_ROWS

# Gathering is the quicker way while a node searches at most this share of the columns.
_MAX_SHARE, _MAX_SPARSE_SHARE = 1 / 2, 1 / 8
_STATS_AT_NO_COST = 16  # A histogram of more statistics than this takes longer in proportion.
_MAX_GATHERED_LEVELS = 2**16  # Each node looks through a byte for every level of a column of categories.
_MAX_IDLE_DENSITY = 1 / 8  # In a denser table, a split touches nearly every column.
_MIN_IDLE_DEPTH = 4  # A shallower tree is grown before idle columns have paid for their index.
_MIN_SMALL_DENSITY = 1 / 4  # A sparser column has too few entries in a small node to be worth ranking.


class Variant(NamedTuple):
    """The flags of `GrowerState`."""

    is_classifier: bool
    has_categories: bool
    has_sampling: bool
    can_gather: bool
    can_idle: bool
    has_small_nodes: bool
    is_absolute_error: bool
    is_multiway: bool


def _can_gather(settings: Settings) -> bool:
    return not settings.is_multiway and KINDS[settings.criterion] <= LAST_WITH_BOUNDS


def pays_to_gather(data: PreparedData, settings: Settings, layout: Layout) -> bool:
    """Whether to gather columns at each node (see data/gathering.py), rather than keep them all in order."""
    if not _can_gather(settings) or data.n_levels.max() > _MAX_GATHERED_LEVELS:
        return False
    drawn_share = min((settings.max_features or math.inf) / data.table.n_columns, 1.0)
    if data.table.is_sparse:  # Each node reads the whole of a column, however few of its rows it has.
        return drawn_share <= _MAX_SPARSE_SHARE
    for_statistics = 1.0 if settings.random_splits else max(layout.n_stats / _STATS_AT_NO_COST, 1.0)
    return drawn_share * for_statistics <= _MAX_SHARE


def pays_to_idle(settings: Settings, layout: Layout, n_columns: int, density: float) -> bool:
    """Whether a sparse table's columns may be idle. Each node must try every split, and bound its gain."""
    tries_all = (settings.max_features or n_columns) >= n_columns and not settings.random_splits
    is_constrained = settings.monotonic is not None and settings.monotonic.any()
    has_bounds = _can_gather(settings) and KINDS[settings.criterion] in DRIFT_KINDS and not layout.is_general
    return (
        density < _MAX_IDLE_DENSITY
        and tries_all
        and has_bounds
        and not is_constrained
        and (settings.max_depth or math.inf) >= _MIN_IDLE_DEPTH
    )


def max_small_rows(settings: Settings, columns: ColumnData, max_levels: int) -> int:
    """How many rows a node may have to be searched by all pairs (see splitting/small_node.py)."""
    if settings.random_splits:
        return 0
    if columns.are_gathered:
        is_suited = len(columns.matrix.indptr) == 0
    else:
        searches_all = (settings.max_features or math.inf) >= len(columns.n_levels)
        is_suited = searches_all and columns.density >= _MIN_SMALL_DENSITY and max_levels <= MAX_LEVELS
    return MAX_SMALL_ROWS if is_suited else 0


def variant_for(layout: Layout, settings: Settings, has_options: bool) -> Variant:
    """Ten in all. A multiway tree has one, and so has each of the general layouts and absolute error.

    The three other layouts have two each: one for plain numeric columns, and one with every option.
    """
    is_multiway = settings.is_multiway
    has_options = bool(has_options or settings.random_splits or layout.is_general)
    return Variant(
        is_classifier=layout.is_classifier,
        has_categories=has_options or is_multiway,
        has_sampling=has_options and not is_multiway,
        can_gather=has_options and _can_gather(settings),
        can_idle=has_options and _can_gather(settings) and not layout.is_general,
        has_small_nodes=_can_gather(settings) and not layout.is_general,
        is_absolute_error=settings.criterion == "absolute_error",
        is_multiway=is_multiway,
    )
