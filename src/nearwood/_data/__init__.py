"""Users' tables, labels and weights, as checked numeric arrays.

A table passes through these modules:

    containers  X as a matrix or a list of columns (`sparse_input` checks sparse ones)
    readers     one column of any library as numbers, or as codes into its distinct values
    inference   at fit, the kind of column that those make; `fitting` does it for a table
    column      cells as numbers, by the rules in `scalars`, `spelling` and `categories`
    schema      at predict, a table read against the columns of fit
    table       the result, in which every cell is a number
"""

from .column import Column
from .containers import RawInput, open_input
from .fitting import fit_schema
from .schema import Schema, record_features
from .scoring import accuracy, r_squared
from .table import Table
from .targets import (
    encode_labels,
    fit_labels,
    group_codes,
    is_flat,
    read_numbers,
    refuse_regression_target,
    spelt_like,
    warn_if_column_vector,
)
from .weights import apply_class_weight, read_weights

__all__ = [
    "Column",
    "RawInput",
    "Schema",
    "Table",
    "accuracy",
    "apply_class_weight",
    "encode_labels",
    "fit_labels",
    "fit_schema",
    "group_codes",
    "is_flat",
    "open_input",
    "r_squared",
    "read_numbers",
    "read_weights",
    "record_features",
    "refuse_regression_target",
    "spelt_like",
    "warn_if_column_vector",
]
