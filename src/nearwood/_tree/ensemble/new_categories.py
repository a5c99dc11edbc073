"""Adding the categories of a warm start's rows to a forest, without changing any answer of its trees.

They may be new to the forest, or ones that its file or pickle left out because no tree had used them yet.
"""

import dataclasses
from typing import Any

import numpy as np

from ..._data import Column, Schema, fit_schema
from ..._data.scalars import in_order
from ..redaction import renumber_tree
from ..tree import Tree


def add_categories(
    schema: Schema, trees: list[Tree], X: Any, weight: np.ndarray | None
) -> tuple[Schema, list[Tree]]:
    """The schema with the categories of X, and the trees in its codes. The same ones if nothing is new."""
    is_categorical = [column.categories is not None for column in schema.columns]
    if not any(is_categorical):
        return schema, trees
    found, _ = fit_schema(X, is_categorical, weight=weight)
    columns = list(schema.columns)
    new_codes = {}
    for index in np.flatnonzero(is_categorical).tolist():
        column = columns[index]
        categories, is_old = _merged(column, list(found.columns[index].categories or ()))
        if is_old.all():
            continue
        lowest, highest = _codes_that_go_as_missing(trees, index)
        position = np.cumsum(is_old) - 0.5  # A new category lies between two old codes.
        stays = is_old | ((lowest < position) & (position < highest))
        if (stays != is_old).any():
            kept = tuple(categories[code] for code in np.flatnonzero(stays))
            columns[index] = dataclasses.replace(column, categories=kept)
            new_codes[index] = np.flatnonzero(is_old[stays])
    if not new_codes:
        return schema, trees
    return Schema(columns), [renumber_tree(tree, new_codes) for tree in trees]


def _merged(column: Column, found: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The column's categories in their order, with the others of `found`; and which are the column's."""
    old = list(column.categories or ())
    new = [category for category in found if np.isnan(column.encode_cell(category))]
    is_new = set(new).__contains__
    if [category for category in found if not is_new(category)] == old:
        merged = found  # Its order may be one that the user declared.
    elif old == list(in_order(old)):
        merged = list(in_order(old + new))
    else:
        merged = old + new
    return merged, np.array([not is_new(category) for category in merged], bool)


def _codes_that_go_as_missing(trees: list[Tree], index: int) -> tuple[float, float]:
    """The open interval in which a new category takes the branch of a missing cell at every split.

    That is so anywhere for a split that lists categories. But a column of names is cut at a threshold.
    """
    lowest, highest = -np.inf, np.inf
    for tree in trees:
        nodes = tree.compact_nodes
        is_cut = (nodes.feature == index) & ~np.isnan(nodes.threshold)
        last_left = np.floor(nodes.threshold[is_cut])
        missing_goes_left = nodes.missing_branch[is_cut] == 0
        lowest = last_left[~missing_goes_left].max(initial=lowest)
        highest = last_left[missing_goes_left].min(initial=highest)
    return lowest, highest
