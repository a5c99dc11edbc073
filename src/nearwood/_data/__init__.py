"""Users' tables, labels and weights, as checked numeric arrays."""

from .column import Column
from .containers import RawInput, open_input
from .schema import Schema, fit_schema, record_features
from .table import Table
from .targets import (
    accuracy,
    apply_class_weight,
    encode_labels,
    fit_labels,
    group_codes,
    is_flat,
    read_numbers,
    read_weights,
    refuse_regression_target,
    warn_if_column_vector,
)

__all__ = [
    "Column",
    "RawInput",
    "Schema",
    "Table",
    "accuracy",
    "apply_class_weight",
    "encode_labels",
    "group_codes",
    "is_flat",
    "fit_labels",
    "fit_schema",
    "open_input",
    "read_numbers",
    "read_weights",
    "record_features",
    "refuse_regression_target",
    "warn_if_column_vector",
]
