"""Users' tables, labels and weights, as checked numeric arrays."""

from .column import Column
from .schema import Schema, learn_table, record_features
from .table import Table
from .targets import (
    apply_class_weight,
    encode_labels,
    group_codes,
    is_flat,
    learn_labels,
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
    "learn_labels",
    "learn_table",
    "read_numbers",
    "read_weights",
    "record_features",
    "warn_if_column_vector",
]
