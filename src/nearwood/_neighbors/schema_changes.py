"""Keeping a model's schema what a fresh fit would make it, as rows come and go.

A new category needs a code, or its rows would not match each other. One that has lost its last row must go,
or the model's file would give it away. Under Gower's distance, a column's first values decide its kind,
and one that starts to vary needs a range, or it would never count.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from .._data import Column, RawInput, Schema, Table, fit_schema
from .metrics.metric_space import MetricSpace
from .metrics.scaling import fit_scaling
from .search.index import Index


def extended_schema(schema: Schema, source: RawInput, table: Table, weights: np.ndarray | None) -> Schema:
    """The schema itself, or a wider one if `source` needs that. `table` is `source` as the schema reads it.

    New categories come last, so that the stored codes keep their meaning.
    """
    if all(column.kind == "boolean" for column in schema.columns):
        if np.isin(table.csr().data, (0, 1)).all():
            return schema
        return Schema(replace(column, kind="number") for column in schema.columns)
    if weights is not None and not weights.any():  # Such rows bring no categories.
        return schema
    categorical = [at for at, column in enumerate(schema.columns) if column.categories is not None]
    if not any(np.isnan(table.columns[at]).any() for at in categorical):
        return schema

    places = _places_in(source, schema, categorical)
    learnt, _ = fit_schema(source, places, weight=weights)
    columns = list(schema.columns)
    for at, place in zip(categorical, places, strict=True):
        columns[at] = _with_categories(columns[at], learnt.columns[place])
    return Schema(columns)


def _places_in(source: RawInput, schema: Schema, columns: list[int]) -> list[int]:
    """Where `source` has these columns of the schema. A dict may list its keys in any order."""
    if source.names and schema.names and set(schema.names) <= set(source.names):
        return [source.names.index(schema.names[at]) for at in columns]
    return columns


def _with_categories(column: Column, other: Column) -> Column:
    unseen = (category for category in other.categories or () if np.isnan(column.encode_cell(category)))
    return replace(column, categories=(*(column.categories or ()), *unseen))


def with_missing_kinds(index: Index, source: RawInput, rule: str, weights: np.ndarray | None) -> Index:
    """A Gower index whose empty columns have the kind that `rule`, such as "auto", finds in `source`.

    An empty column's kind was a guess: `None` passes for a category, and NaN for a number.
    """
    space = index.space
    if sparse.issparse(source.matrix) or (weights is not None and not weights.any()):
        return index
    shifts, spreads = space.scaling
    columns, is_changed = list(space.schema.columns), np.zeros(index.n_columns, bool)
    empty = [at for at, column in enumerate(columns) if _is_empty(index, at, column)]
    for at, place in zip(empty, _places_in(source, space.schema, empty), strict=True):
        if place >= source.shape[1]:  # Reading the table will say what is wrong.
            return index
        alone = RawInput((len(source), 1), columns=[source.dense_columns()[place]])
        learnt, table = fit_schema(alone, rule, weight=weights)
        if learnt.columns[0].kind != columns[at].kind and not np.isnan(table.dense()).all():
            columns[at], is_changed[at] = replace(learnt.columns[0], name=columns[at].name), True
    if not is_changed.any():
        return index
    scaling = np.where(is_changed, 0.0, shifts), np.where(is_changed, 0.0, spreads)
    return _rebuilt(index, MetricSpace(space.name, space.params, Schema(columns), scaling), index.matrix)


def _is_empty(index: Index, at: int, column: Column) -> bool:
    if column.categories or column.kind not in ("category", "number"):
        return False
    if column.kind == "number" and index.space.scaling[1][at] > 0:
        return False
    parts = (segment.matrix[:, at] for segment in index.segments)
    return all(np.isnan(cells[0]) and np.isnan(cells).all() for cells in parts)


def _rebuilt(index: Index, space: MetricSpace, matrix: np.ndarray) -> Index:
    """The same rows under the same numbers, in another space."""
    return Index(space, matrix, index.algorithm, index.active_rows, index.numbers, index.n_numbers)


def with_missing_ranges(index: Index, added: np.ndarray, scale: str) -> Index:
    """A Gower index with a scale for the columns that had none, and in which the `added` rows differ."""
    space = index.space
    shifts, spreads = space.scaling
    constant = np.flatnonzero((spreads == 0) & ~space.is_category)  # Their shift is their only value.
    cells = added[:, constant]
    changed = constant[((cells != shifts[constant]) & ~np.isnan(cells)).any(axis=0)]
    if not len(changed):
        return index
    stored = [segment.marked_rows(segment.is_active)[:, changed] for segment in index.segments]
    shifts, spreads = shifts.copy(), spreads.copy()
    shifts[changed], spreads[changed] = fit_scaling(np.concatenate([*stored, added[:, changed]]), scale)
    space = MetricSpace(space.name, space.params, space.schema, (shifts, spreads))
    return _rebuilt(index, space, index.matrix)


def without_lost_categories(before: Index, after: Index) -> Index:
    """`after`, without the categories that only the rows removed since `before` had."""
    space = after.space
    if after.is_sparse or not space.is_category.any():
        return after
    lost = {}
    for at in np.flatnonzero(space.is_category).tolist():
        if len(codes := np.setdiff1d(_codes_in_use(before, at), _codes_in_use(after, at))):
            lost[at] = codes
    if not lost:
        return after

    matrix, columns = after.matrix.copy(), list(space.schema.columns)
    for at, codes in lost.items():
        cells = matrix[:, at]
        cells[np.isin(cells, codes)] = np.nan  # In rows of weight zero.
        cells -= np.searchsorted(codes, cells)
        gone = set(codes.tolist())
        kept = (category for code, category in enumerate(columns[at].categories or ()) if code not in gone)
        columns[at] = replace(columns[at], categories=tuple(kept))
    space = MetricSpace(space.name, space.params, Schema(columns), space.scaling)
    return _rebuilt(after, space, matrix)


def _codes_in_use(index: Index, column: int) -> np.ndarray:
    n_categories = index.space.schema.n_levels[column]
    is_used = np.zeros(n_categories, bool)
    for segment in index.segments:
        cells = segment.matrix[:, column]
        cells = cells if segment.is_active is None else cells[segment.is_active]
        is_used[cells[(cells >= 0) & (cells < n_categories)].astype(np.intp)] = True
    return np.flatnonzero(is_used)
