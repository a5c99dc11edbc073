"""Leaving out of a tree the names and ids that it does not need, before it is saved or exported.

A schema lists every category of the training table, which for a column of e-mail addresses is personal data.
A category that is left out counts as unseen, and so as missing. That changes no answer as long as every
split sends it where it sends missing cells.
"""

import dataclasses
from collections.abc import Iterable

import numpy as np

from .._data import Column, Schema
from .._data.scalars import kind_of
from .compact import expand_tests, narrowed
from .nodes import Nodes
from .tree import Tree

MAX_PLAIN_CATEGORIES = 10  # A column with more may hold names or ids. The grower draws the same line.


class Redaction:
    """`schema` lacks those categories of its long columns that none of the trees uses.

    If there is nothing to leave out, it is the schema that was given, and `renumber` changes nothing.
    """

    def __init__(self, schema: Schema, trees: Iterable[Nodes]) -> None:
        long_columns = np.flatnonzero(schema.n_levels > MAX_PLAIN_CATEGORIES).tolist()
        # For each column that has something to leave out, which of its categories stay.
        self._needed = {index: np.zeros(schema.n_levels[index], bool) for index in long_columns}
        for nodes in trees if long_columns else ():
            for index, is_needed in self._needed.items():
                is_needed |= _needed_categories(schema.columns[index], index, nodes)
            self._needed = {index: each for index, each in self._needed.items() if not each.all()}
            if not self._needed:
                break
        self.new_codes = {index: np.cumsum(is_needed) - 1 for index, is_needed in self._needed.items()}
        self.schema = schema
        if self._needed:
            columns = list(schema.columns)
            for index, is_needed in self._needed.items():
                columns[index] = _keep_categories(columns[index], is_needed)
            self.schema = Schema(columns)

    def renumber(self, nodes: Nodes) -> Nodes:
        """One of the trees, in the codes of `schema`."""
        return _renumber(nodes, self.new_codes) if self.new_codes else nodes


def _renumber(nodes: Nodes, new_codes: dict[int, np.ndarray]) -> Nodes:
    """For some columns, `new_codes` has the code that replaces each old one. They are in the same order."""
    threshold = nodes.threshold.copy()
    route_code = nodes.route_code.copy()
    route_column = _route_columns(nodes)
    for index, new_code in new_codes.items():
        routes = route_column == index
        route_code[routes] = new_code[route_code[routes]]
        cuts = (nodes.feature == index) & np.isfinite(threshold)
        last_left = _last_code_on_left(threshold[cuts], len(new_code))
        threshold[cuts] += new_code[last_left] - last_left
    return nodes._replace(threshold=threshold, route_code=route_code)


def renumber_tree(tree: Tree, new_codes: dict[int, np.ndarray]) -> Tree:
    """`_renumber` for a tree of a forest, which stays compact."""
    small = tree.compact_nodes
    nodes = _renumber(expand_tests(small), new_codes)
    threshold = nodes.threshold[nodes.n_children > 0]
    return tree.with_nodes(small._replace(threshold=threshold, route_code=narrowed(nodes.route_code)))


def redact(schema: Schema, nodes: Nodes) -> tuple[Schema, Nodes]:
    """The `Redaction` of a single tree."""
    redaction = Redaction(schema, [nodes])
    return redaction.schema, redaction.renumber(nodes)


def redact_all(schema: Schema, trees: list[Tree]) -> tuple[Schema, list[Tree]]:
    """The `Redaction` of a forest, whose trees stay compact."""
    redaction = Redaction(schema, (expand_tests(tree.compact_nodes) for tree in trees))
    if redaction.schema is schema:
        return schema, trees
    return redaction.schema, [renumber_tree(tree, redaction.new_codes) for tree in trees]


def _needed_categories(column: Column, index: int, nodes: Nodes) -> np.ndarray:
    """For each category, whether some split names it, or sends it elsewhere than a missing cell."""
    categories = column.categories or ()
    is_needed = np.zeros(len(categories), bool)
    is_needed[nodes.route_code[_route_columns(nodes) == index]] = True

    # A column of names is split in its order, at a threshold between two codes.
    cuts = (nodes.feature == index) & ~np.isnan(nodes.threshold)
    last_left = _last_code_on_left(nodes.threshold[cuts], len(categories))
    missing_branch = nodes.missing_branch[cuts]
    is_needed[last_left] = True  # The test reads "name <= this one".
    is_needed[: last_left[missing_branch != 0].max(initial=-1) + 1] = True
    is_needed[last_left[missing_branch != 1].min(initial=len(categories)) :] = True

    # A sparse column stays sparse only while zero is its first category.
    is_needed[0] |= categories[0] == 0
    return is_needed


def _last_code_on_left(thresholds: np.ndarray, n_categories: int) -> np.ndarray:
    return thresholds.clip(0, n_categories - 1).astype(np.intp)


def _route_columns(nodes: Nodes) -> np.ndarray:
    """The column that each route belongs to."""
    return np.repeat(nodes.feature, np.diff(nodes.route_offsets))


def _keep_categories(column: Column, is_needed: np.ndarray) -> Column:
    kept = []
    redacted_kinds = set(column.redacted_kinds)
    for category, needed in zip(column.categories or (), is_needed.tolist(), strict=True):
        if needed:
            kept.append(category)
        else:
            redacted_kinds.add(kind_of(category))
    return dataclasses.replace(column, categories=tuple(kept), redacted_kinds=tuple(sorted(redacted_kinds)))
