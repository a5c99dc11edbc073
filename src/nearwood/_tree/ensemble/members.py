"""The trees of a forest: from seeds to nodes, and from nodes to fitted estimators."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._data import Schema, apply_class_weight
from ..._runtime import Progress, thread_count
from ..estimators.base import BaseTree
from ..estimators.class_row_weights import class_counts, class_row_weights
from ..estimators.parameters import make_seeds
from ..estimators.persistence import Fitted
from ..nodes import Nodes
from ..settings import LabelledRows, Settings, Targets
from ..sparse_shares import MAX_DENSE_CLASSES
from ..tree import Tree
from .bootstrap import Bootstrap


class MemberConfig(NamedTuple):
    """All that decides a member, but for its seed and the cells."""

    template: Any  # An unfitted tree, with the members' parameters. Its limits on rows are counts.
    schema: Schema
    n_classes: tuple[int, ...]
    bootstrap: Bootstrap
    balances_samples: bool  # class_weight="balanced_subsample"

    def targets_of(self, targets: Targets, counts: np.ndarray) -> Targets:
        """The forest's targets, with the weights of a member that drew each row so many times."""
        weight: np.ndarray | None = counts
        if self.balances_samples:
            classes = [np.arange(count) for count in targets.n_classes]
            weight = apply_class_weight("balanced", classes, targets.y, weight)
        return targets._replace(weight=weight)

    @property
    def has_user_weights(self) -> bool:
        """Whether rows are weighted by more than the luck of the draw."""
        return self.bootstrap.n_draws is None or self.bootstrap.weight is not None or self.balances_samples


class Grown(NamedTuple):
    """What differs from one member to the next. The last two are as in `Fitted`."""

    tree: Tree
    class_row_weights: np.ndarray | None
    class_counts: np.ndarray | None


def grow_members(
    config: MemberConfig,
    rows: LabelledRows,
    seeds: Sequence[int],
    counts_of: Callable[[int], np.ndarray],
    progress: Progress,
) -> list[Grown]:
    """For each seed, what the template grows with that `random_state` from the draws in `counts_of`."""
    from .growing import grow_trees  # Loading a model to predict needs none of it.

    template, schema = config.template, config.schema
    y, n_classes, _ = rows.targets
    has_draws = config.bootstrap.n_draws is not None
    is_constrained = template.monotonic_cst is not None  # Then inner values do not follow from the leaves.
    weights_differ = np.full(n_classes[0] if n_classes else 1, np.nan)
    counts_classes = config.has_user_weights and 0 < sum(n_classes) <= MAX_DENSE_CLASSES

    def plan(seed: int) -> tuple[Targets, Settings]:
        targets = config.targets_of(rows.targets, counts_of(seed)) if has_draws else rows.targets
        settings = template._settings(schema, len(y), n_classes, y.shape[1], make_seeds(seed, True))
        return targets, settings

    def finish(targets: Targets, nodes: Nodes) -> Grown:
        tree = template._apply_size_limits(template._new_tree(nodes, schema, n_classes))
        row_weights = weights_differ if has_draws else class_row_weights(targets)
        counts = None
        # Counting takes a pass over the rows. Pure leaves need none, as they tell their own counts.
        if counts_classes and row_weights is not None and _has_mixed_leaves(tree):
            counts = class_counts(tree.nodes, rows._replace(targets=targets), None, row_weights, 1)
        progress.advance(1)
        return Grown(tree.compacted(keep_inner=is_constrained), row_weights, counts)

    return grow_trees(rows.table, schema.n_levels, seeds, plan, finish, thread_count(template.n_jobs))


def _has_mixed_leaves(tree: Tree) -> bool:
    return bool(tree.impurity[tree.n_children == 0].any())


def new_members(
    config: MemberConfig,
    classes: list[np.ndarray],
    seeds: list[int],
    grown: list[Grown],
    survives_float32: bool | str | None,
    missing_columns: np.ndarray | None,
) -> list[BaseTree]:
    """Fitted estimators. They copy what they share from one another, which is far quicker than cloning."""
    fitted = Fitted(config.schema, classes, grown[0].tree.held_nodes)
    fitted = fitted._replace(survives_float32=survives_float32, missing_columns=missing_columns)
    kind = type(config.template)
    shared = copy.copy(config.template)._set_fitted(fitted).__dict__
    members = [with_attributes(kind, shared) for _ in seeds]
    for member, seed, own in zip(members, seeds, grown, strict=True):
        member.random_state = seed
        member.tree_, member._class_row_weights, member._class_counts = own
    return members


def with_attributes(kind: type[BaseTree], attributes: dict[str, Any]) -> BaseTree:
    member = object.__new__(kind)
    member.__dict__.update(attributes)
    return member
