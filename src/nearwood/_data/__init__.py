"""Users' tables, labels and weights, as checked numeric arrays."""

from .column import Column
from .schema import Schema, fit_schema, record_features
from .table import Table
from .targets import (
    apply_class_weight,
    encode_labels,
    fit_labels,
    group_codes,
    is_flat,
    read_numbers,
    read_weights,
    warn_if_column_vector,
)

__all__ = [
    "Column",
    "Schema",
    "Table",
    "apply_class_weight",
    "encode_labels",
    "group_codes",
    "is_flat",
    "fit_labels",
    "fit_schema",
    "read_numbers",
    "read_weights",
    "record_features",
    "warn_if_column_vector",
]
