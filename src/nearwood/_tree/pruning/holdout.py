"""Pruning by the score on validation rows: pre-pruning, post-pruning and reduced-error pruning."""

import numpy as np

from ..nodes import Nodes
from ..settings import LabelledRows
from ..topology import parents
from ..tree import Tree
from .collapse import keep_splits, prune_bottom_up
from .scoring import score_splits, target_exponent

HOLDOUT_METHODS = ("pre", "post", "reduced_error")


def prune_by_validation(
    tree: Tree, rows: LabelledRows, method: str, scoring: str | None, n_jobs: int | None
) -> Nodes:
    _, gain, rounding = score_splits(tree, rows, scoring, n_jobs, target_exponent(rows.targets, tree))
    if method == "pre":  # Splits are chosen on training rows, so cutting from the top equals stopping early.
        return keep_splits(tree.nodes, gain > rounding)
    # A subtree that gains nothing stays under "post", and goes under "reduced_error".
    min_gain = -rounding if method == "post" else np.nextafter(rounding, np.inf)
    return prune_bottom_up(tree.nodes, parents(tree.nodes), gain, min_gain)
