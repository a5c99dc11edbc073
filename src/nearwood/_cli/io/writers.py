"""Tables of results as Parquet, or as CSV that is safe to open in a spreadsheet."""

import gzip
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .output import writing
from .parquet import has_parquet_name
from .readers import with_simple_type

_FORMULA = r"^ *[=+\-@\t\r]"
_HARMLESS = r"^([+-]+|=|[+-]([\d.,]+([eE][+-]?\d+)?%?|inf))$"
_NOT_WRITTEN = r"\.(xlsx?|ods|json|jsonl|ndjson|feather|arrow|arff|libsvm|zip|bz2|xz|zst)(\.gz)?$"
_MIN_PLAIN_FLOAT, _MAX_PLAIN_FLOAT = 1e-4, 1e10  # Beyond these, NumPy or Arrow writes an exponent.


def check_format(output: Path | None) -> None:
    if output and re.search(_NOT_WRITTEN, output.name, re.I):
        raise ValueError(f"Cannot write {output.name}. Use .parquet, or .csv or .tsv with or without .gz.")


def write_tables(output: Path | None, tables: Iterator[pa.Table]) -> None:
    """Write one or more tables with the same columns as one, in the format that the name says."""
    name, first = output.name.lower() if output else "", next(tables)
    tables = itertools.chain([first], tables)
    with writing(output) as file:
        if has_parquet_name(name):
            with pq.ParquetWriter(file, first.schema) as writer:
                for table in tables:
                    writer.write_table(table)
            return
        separator = "\t" if name.removesuffix(".gz").endswith(".tsv") else ","
        header = pa.table([[name] for name in first.column_names], first.column_names)
        for table in itertools.chain([header], tables):
            lines = _lines(table, separator)
            file.write(
                gzip.compress(lines, 6) if name.endswith(".gz") else lines
            )  # Gzip files can be joined.


def _lines(table: pa.Table, separator: str) -> bytes:
    """Arrow's own writer would put all text in quotes."""
    needs_quotes = f'["\r\n{separator}]' + "|^$" * (table.num_columns == 1)
    fields = [_fields(*named, needs_quotes) for named in zip(table.columns, table.column_names, strict=True)]
    rows = pc.binary_join_element_wise(*fields, separator, null_handling="replace")
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")
    return bytes(text[0].as_buffer()) + b"\n"


def _fields(column: pa.ChunkedArray, name: str, needs_quotes: str) -> pa.Array:
    column = with_simple_type(column, name).combine_chunks()
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return column.cast(pa.string())
    encoded = column.dictionary_encode()
    values = encoded.dictionary
    if kind != pa.string():
        return _spelt(values).take(encoded.indices)
    # An apostrophe keeps a spreadsheet from running text as a formula.
    is_formula = pc.and_not(*(pc.match_substring_regex(values, p) for p in (_FORMULA, _HARMLESS)))
    values = pc.if_else(is_formula, pc.binary_join_element_wise("'", values, ""), values)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(values, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(values, needs_quotes), quoted, values).take(encoded.indices)


def _spelt(values: pa.Array) -> pa.Array:
    """Floats, booleans and times, with every digit that they have."""
    if pa.types.is_floating(values.type):
        return _spelt_floats(values)
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, "True", "False")
    if pa.types.is_duration(values.type):
        return pa.array(
            list(map(_clock, values.cast(pa.duration("ns")).cast(pa.int64()).to_pylist())), pa.string()
        )
    return pc.replace_substring_regex(values.cast(pa.string()), r"\.0+($|[Z+-])", r"\1")


def _spelt_floats(values: pa.Array) -> pa.Array:
    """As NumPy writes them. Arrow is far quicker, and agrees on a float64 with a fraction and no exponent."""
    numbers = values.to_numpy()
    if values.type != pa.float64():
        return pa.array(numbers.astype(str))
    sizes = np.abs(numbers)
    differs = ~((sizes >= _MIN_PLAIN_FLOAT) & (sizes < _MAX_PLAIN_FLOAT) & (sizes != np.floor(sizes)))
    return pc.replace_with_mask(
        values.cast(pa.string()), differs, pa.array(numbers[differs].astype(str), pa.string())
    )


def _clock(nanoseconds: int) -> str:
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:09}"
    return "-" * (nanoseconds < 0) + clock.rstrip("0").removesuffix(".")
