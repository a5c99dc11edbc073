"""One schema and one list of classes for all partitions: those that the rows would give in one table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data import (
    Column,
    Schema,
    apply_class_weight,
    encode_labels,
    fit_labels,
    fit_schema,
    read_numbers,
    read_weights,
)
from .._data.containers import open_input
from .._data.inference import fit_column, has_few_whole_values
from .._data.readers import DictionaryColumn, NumericColumn, distinct, read_column
from .._data.spelling import Text
from .._data.weights import class_factors


class Reading(NamedTuple):
    """How to read a partition."""

    categorical_features: Any
    whole_number_levels: int
    classify: bool
    class_weight: Any


class Survey(NamedTuple):
    """What one partition holds, in its own codes."""

    schema: Schema
    known: np.ndarray  # For each column, whether any cell is not missing.
    declared: frozenset[int]  # The columns whose type lists their categories.
    few_values: dict[int, np.ndarray]  # Of the numeric columns that could become categories.
    classes: np.ndarray  # Empty for regression.
    class_weights: np.ndarray  # The total of each class.
    n_rows: int
    is_narrow: bool  # Whether float32 holds its cells.
    all_text: bool  # Whether it is an array of nothing but text.


class Common(NamedTuple):
    """What the partitions hold together."""

    schema: Schema
    classes: list[np.ndarray]  # One array, or none for regression.
    class_factors: np.ndarray | None

    @property
    def is_narrow(self) -> bool:
        """Whether float32 holds whatever is recoded: category codes, and numbers that were text."""
        from_text = any(column.from_text for column in self.schema.columns)
        return not from_text and int(self.schema.n_levels.max()) <= 2**24


class Partition(NamedTuple):
    cells: np.ndarray  # (rows, columns), of floats.
    y: np.ndarray  # Class codes or numbers.
    weight: np.ndarray | None
    survey: Survey


def read_partition(X: Any, y: Any, weight: Any, reading: Reading) -> Partition | None:
    """Encode a partition as if it were the only one. None if it is empty."""
    if sparse.issparse(X):
        raise ValueError("Sparse partitions are not supported. Make them dense, or fit in memory.")
    if len(y) != len(X):
        raise ValueError(
            f"A partition has {len(X)} rows of X but {len(y)} of y. Take both from one collection, or "
            "partition them alike."
        )
    if len(X) == 0:
        return None
    classes, targets = fit_labels(y, len(X)) if reading.classify else ([np.empty(0)], read_numbers(y, len(X)))
    if targets.shape[1] > 1:
        raise ValueError(f"y has {targets.shape[1]} columns, but several outputs are not supported on Dask.")
    if weight is not None:  # Only all partitions together need a positive weight.
        weight = read_weights(weight, len(X)) if np.any(weight) else np.zeros(len(X))
    source = open_input(X)
    counts = _rows_that_count(weight, classes[0], targets[:, 0], reading)
    # Whether text holds numbers or categories depends on the other partitions too.
    schema, table = fit_schema(source, reading.categorical_features, weight=counts, keep_text=True, n_jobs=1)
    counted = table if counts is None else table.take(counts)
    sources = source.columns if schema.n_levels.any() else ()
    declared = [j for j, cells in enumerate(sources) if schema.n_levels[j] and _is_declared(cells)]
    texts = [column.categories is not None and _has_text(column.categories) for column in schema.columns]
    may_count = reading.whole_number_levels if str(reading.categorical_features) == "auto" else 0
    few_values = {
        j: distinct(cells)[0]
        for j, cells in enumerate(counted.columns)
        if schema.columns[j].kind in ("number", "boolean") and has_few_whole_values(cells, may_count)
    }
    known = np.array([not (np.isnan(cells[:1]).all() and np.isnan(cells).all()) for cells in counted.columns])
    totals = np.bincount(targets[:, 0], weight).astype(float) if reading.classify else np.empty(0)
    cells = table.dense(order="F" if table.matrix is not None and table.matrix.flags.f_contiguous else "C")
    is_narrow = cells.itemsize == 4
    all_text = not source.typed and bool((np.array(texts) | ~known).all())
    survey = Survey(
        schema, known, frozenset(declared), few_values, classes[0], totals, len(X), is_narrow, all_text
    )
    return Partition(cells, targets[:, 0], weight, survey)


def _rows_that_count(
    weight: np.ndarray | None, classes: np.ndarray, codes: np.ndarray, reading: Reading
) -> np.ndarray | None:
    """A mask of the rows that neither their own weight nor their class's makes absent. None for all."""
    counts = None if weight is None else weight > 0
    rule = reading.class_weight[0] if isinstance(reading.class_weight, list) else reading.class_weight
    if isinstance(rule, Mapping) and (absent := [label for label, factor in rule.items() if factor == 0]):
        is_present = encode_labels(classes, [np.array(absent, object)])[codes, 0] < 0
        counts = is_present if counts is None else counts & is_present
    return None if counts is None or counts.all() else counts


def _has_text(categories: Sequence[Any]) -> bool:
    return any(isinstance(category, Text) for category in categories)


def _is_declared(column: Any) -> bool:
    cells = read_column(column[:1])
    return isinstance(cells, DictionaryColumn) and cells.declared


def merge_surveys(surveys: Sequence[Survey], reading: Reading) -> Common:
    if not surveys:
        raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
    first = surveys[0].schema
    for survey in surveys:
        if (survey.schema.names, len(survey.schema.columns)) != (first.names, len(first.columns)):
            raise ValueError(f"Partitions have different columns: {first.names} and {survey.schema.names}.")
    all_text = all(survey.all_text for survey in surveys)
    schema = Schema(_merge_column(j, surveys, reading, all_text) for j in range(len(first.columns)))
    if not reading.classify:
        return Common(schema, [], None)
    labels = [survey.classes for survey in surveys]
    mixed = len({found.dtype.kind in "iuf" for found in labels}) > 1  # NumPy would turn numbers into text.
    classes, codes = fit_labels(np.concatenate(labels, dtype=object if mixed else None), None)
    if reading.class_weight is None:
        return Common(schema, classes, None)
    totals = np.concatenate([survey.class_weights for survey in surveys])
    apply_class_weight(reading.class_weight, classes, codes, totals)  # It refuses what it would in memory.
    rule = reading.class_weight[0] if isinstance(reading.class_weight, list) else reading.class_weight
    return Common(schema, classes, class_factors(rule, classes[0], codes[:, 0], totals))


def _merge_column(j: int, surveys: Sequence[Survey], reading: Reading, all_text: bool) -> Column:
    surveys = [survey for survey in surveys if survey.known[j] or j in survey.declared] or surveys[:1]
    columns = [survey.schema.columns[j] for survey in surveys]
    first, kinds = columns[0], {(column.kind, column.zoned) for column in columns}
    if kinds == {("category", False)}:
        levels = [level for column in columns for level in column.categories or ()]
        declared = all(j in survey.declared for survey in surveys)
        cells = DictionaryColumn(np.arange(len(levels)), levels, declared)
        categorical = None if str(reading.categorical_features) == "auto" and _has_text(levels) else True
        try:
            return fit_column(first.name, cells, categorical, reading.whole_number_levels, all_text)[0]
        except ValueError as error:
            raise ValueError(f"Column {j if first.name is None else first.name!r} {error}") from None
    if len(kinds) > 1 and {kind for kind, _ in kinds} != {"number", "boolean"}:
        raise ValueError(
            f"Column {j if first.name is None else first.name!r} differs between partitions: "
            f"{sorted(kind + ' with a time zone' * zoned for kind, zoned in kinds)}. "
            "Give it one type with astype."
        )
    kind = first.kind if len(kinds) == 1 else "number"
    from_text = any(column.from_text for column in columns)
    if all(j in survey.few_values for survey in surveys):
        values = NumericColumn(np.concatenate([survey.few_values[j] for survey in surveys]), kind)
        return fit_column(first.name, values, None, reading.whole_number_levels)[0]
    return Column(first.name, kind, zoned=first.zoned, from_text=from_text)


def conform(part: Partition, common: Common) -> Partition:
    """The partition in the common codes, with the class weights in its weights."""
    cells, y, weight, survey = part
    for j, (own, column) in enumerate(zip(survey.schema.columns, common.schema.columns, strict=True)):
        if own != column and (own.categories is not None or column.categories is not None):
            if cells is part.cells:
                cells = cells.astype(cells.dtype if common.is_narrow else np.float64)
            cells[:, j] = _recode(cells[:, j], own, column)
    if common.classes:
        y = encode_labels(survey.classes, common.classes)[y.astype(np.intp), 0]
    if common.class_factors is not None:
        weight = common.class_factors[y] * (1.0 if weight is None else weight)
    return Partition(cells, y, weight, survey)


def _recode(cells: np.ndarray, own: Column, common: Column) -> np.ndarray:
    if own.categories is None:
        return common.encode(NumericColumn(cells, own.kind, own.zoned), strict=False)
    return common.encode(
        DictionaryColumn(np.nan_to_num(cells, nan=-1).astype(np.intp), list(own.categories)), strict=False
    )
