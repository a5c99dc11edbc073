"""How CART, ID3 and C4.5 differ. The rest of the grower reads these descriptions, and knows no names."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._data.matrix_view import MatrixView
from ..nodes import Nodes
from ..redaction import MAX_PLAIN_CATEGORIES
from ..settings import Settings
from ..topology import replace_by_heaviest
from .data.column_kinds import MAX_DECLARED_BRANCHES, LevelRules
from .data.weights import Weights, normalise_weights
from .records import UNDECIDED
from .splitting import c45, id3
from .splitting.multiway import MultiwayRules


class Algorithm(NamedTuple):
    """The defaults are CART's."""

    # Where a row goes if it misses a cell that no training row did. It changes the nodes in place.
    route_missing: Callable[[Nodes], None]
    read_weights: Callable[[np.ndarray | None], Weights] = normalise_weights
    levels: LevelRules = LevelRules(MAX_PLAIN_CATEGORIES)
    min_cases: float = 0.0  # As in `Limits`.
    has_fractional_rows: bool = False  # As in `RowState`, if any cell is missing.
    # From each column's levels and the number of rows. None if every split has two branches.
    multiway_rules: Callable[[np.ndarray, int], MultiwayRules] | None = None
    # It is given the nodes, the training cells, the number of rows and the threads.
    move_thresholds: Callable[[Nodes, MatrixView, int, int], None] | None = None


def algorithm_of(settings: Settings) -> Algorithm:
    algorithm = _DESCRIBE[settings.algorithm](settings)
    if settings.guard_many_levels:
        return algorithm
    return algorithm._replace(levels=algorithm.levels._replace(max_plain=math.inf))


def _cart(_: Settings) -> Algorithm:
    return Algorithm(route_missing=partial(_to_heaviest_branch, last_of_equals=True))  # As scikit-learn does.


def _id3(_: Settings) -> Algorithm:
    return Algorithm(
        route_missing=partial(_to_heaviest_branch, last_of_equals=False),
        levels=LevelRules(MAX_PLAIN_CATEGORIES, splits_one_level=True),
        multiway_rules=id3.new_rules,
    )


def _c45(settings: Settings) -> Algorithm:
    return Algorithm(
        route_missing=c45.route_missing,
        read_weights=Weights if settings.weights_are_cases else c45.case_weights,
        levels=LevelRules(MAX_DECLARED_BRANCHES),
        min_cases=float(settings.min_cases),
        has_fractional_rows=True,
        multiway_rules=c45.new_rules,
        move_thresholds=c45.lower_thresholds,
    )


_DESCRIBE = {"cart": _cart, "id3": _id3, "c45": _c45}


def _to_heaviest_branch(nodes: Nodes, last_of_equals: bool) -> None:
    replace_by_heaviest(nodes, UNDECIDED, last_of_equals)
