"""One schema and one list of classes for all partitions: those that the rows would give in one table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._data import Column, Schema, apply_class_weight, encode_labels, fit_labels
from .._data.inference import fit_column
from .._data.readers import DictionaryColumn, NumericColumn
from .._data.weights import class_factors
from .._tree.estimators.class_row_weights import class_row_weights
from .._tree.settings import Targets
from .partition_schema import Partition, PartitionSchema, ReadOptions, has_text

_MAX_FLOAT32_CODE = 2**24


class MergedSchema(NamedTuple):
    """What the partitions hold together."""

    schema: Schema
    classes: list[np.ndarray]  # One array, or none for regression.
    class_factors: np.ndarray | None  # What `class_weight` multiplies each class's rows by.
    class_row_weights: np.ndarray | None  # See the function of that name.
    n_rows: int  # Those of weight zero too.
    missing_columns: np.ndarray  # See the function of that name.

    @property
    def n_classes(self) -> tuple[int, ...]:
        return tuple(map(len, self.classes))

    @property
    def fits_float32(self) -> bool:
        """Whether float32 holds whatever is recoded: category codes, and numbers that were text."""
        from_text = any(column.from_text for column in self.schema.columns)
        return not from_text and int(self.schema.n_levels.max()) <= _MAX_FLOAT32_CODE


def merge_schemas(parts: Sequence[PartitionSchema], options: ReadOptions) -> MergedSchema:
    if not parts:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    first = parts[0].schema
    for part in parts:
        if part.schema.names != first.names or len(part.schema.columns) != len(first.columns):
            raise ValueError(f"Partitions have different columns: {first.names} and {part.schema.names}.")
    is_all_text = all(part.is_all_text for part in parts)
    schema = Schema(_merge_column(index, parts, options, is_all_text) for index in range(len(first.columns)))

    # From here on, each class of each partition stands for all its rows.
    totals = np.concatenate([part.class_totals for part in parts])
    weight_ranges = np.concatenate([part.weight_ranges for part in parts], axis=1)
    classes: list[np.ndarray] = []
    codes = np.zeros((len(totals), 1), np.int32)
    factors = None
    if options.is_classifier:
        labels = [part.classes for part in parts]
        is_mixed = len({own.dtype.kind in "iuf" for own in labels}) > 1  # NumPy would turn numbers into text.
        classes, codes = fit_labels(np.concatenate(labels, dtype=object if is_mixed else None), None)
    if options.class_weight is not None:
        apply_class_weight(
            options.class_weight, classes, codes, totals
        )  # It refuses what it would in memory.
        factors = class_factors(options.class_weight_rule, classes[0], codes[:, 0], totals)
        weight_ranges = weight_ranges * factors[codes[:, 0]]
    extremes = Targets(np.concatenate([codes, codes]), tuple(map(len, classes)), weight_ranges.ravel())
    n_rows = sum(part.n_rows for part in parts)
    missing = _missing_columns(parts, schema)
    return MergedSchema(schema, classes, factors, class_row_weights(extremes), n_rows, missing)


def _missing_columns(parts: Sequence[PartitionSchema], schema: Schema) -> np.ndarray:
    """Beside a partition's own, those with text such as "NA" that became a missing number or date."""
    found = {index for part in parts for index in part.missing_columns.tolist()}
    for index, column in enumerate(schema.columns):
        if column.from_text and column.categories is None:
            texts = {text for part in parts for text in part.schema.columns[index].categories or ()}
            if np.isnan(list(map(column.encode_cell, texts))).any():
                found.add(index)
    return np.array(sorted(found), np.int64)


def _merge_column(
    index: int, parts: Sequence[PartitionSchema], options: ReadOptions, is_all_text: bool
) -> Column:
    # A partition in which the column is empty cannot tell what it holds.
    parts = [part for part in parts if part.has_cells[index] or index in part.declared] or parts[:1]
    columns = [part.schema.columns[index] for part in parts]
    first = columns[0]
    subject = f"Column {index if first.name is None else first.name!r}"
    kinds = {(column.kind, column.zoned) for column in columns}

    if kinds == {("category", False)}:
        levels = [level for column in columns for level in column.categories or ()]
        is_declared = all(index in part.declared for part in parts)
        cells = DictionaryColumn(np.arange(len(levels)), levels, is_declared)
        is_categorical = None if options.infers_categories and has_text(levels) else True
        try:
            return fit_column(first.name, cells, is_categorical, options.whole_number_levels, is_all_text)[0]
        except ValueError as error:
            raise ValueError(f"{subject} {error}") from None

    if len(kinds) > 1 and {kind for kind, _ in kinds} != {"number", "boolean"}:
        found = sorted(f"{kind} with a time zone" if zoned else kind for kind, zoned in kinds)
        raise ValueError(f"{subject} differs between partitions: {found}. Give it one type with astype.")
    kind = first.kind if len(kinds) == 1 else "number"
    if all(index in part.few_values for part in parts):
        values = NumericColumn(np.concatenate([part.few_values[index] for part in parts]), kind)
        return fit_column(first.name, values, None, options.whole_number_levels)[0]
    return Column(first.name, kind, zoned=first.zoned, from_text=any(column.from_text for column in columns))


def recode_partition(part: Partition, merged: MergedSchema) -> Partition:
    """The partition in the merged codes, with the class weights in its weights."""
    cells, y, weight, contents = part
    for index, (own, column) in enumerate(zip(contents.schema.columns, merged.schema.columns, strict=True)):
        if own != column and (own.categories is not None or column.categories is not None):
            if cells is part.cells:  # Copy before the first change.
                cells = cells.astype(cells.dtype if merged.fits_float32 else np.float64)
            cells[:, index] = _recode_column(cells[:, index], own, column)
    if merged.classes:
        y = encode_labels(contents.classes, merged.classes)[y.astype(np.intp), 0]
    if merged.class_factors is not None:
        weight = merged.class_factors[y] * (1.0 if weight is None else weight)
    return Partition(cells, y, weight, contents)


def _recode_column(cells: np.ndarray, own: Column, merged: Column) -> np.ndarray:
    if own.categories is None:
        return merged.encode(NumericColumn(cells, own.kind, own.zoned), strict=False)
    codes = np.nan_to_num(cells, nan=-1).astype(np.intp)
    return merged.encode(DictionaryColumn(codes, list(own.categories)), strict=False)
