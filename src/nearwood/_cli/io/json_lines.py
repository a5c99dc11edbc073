"""JSON lines: one object for each row."""

from typing import IO

import pyarrow as pa
import pyarrow.json

from ..options import FileOptions
from .readers import InMemoryReader
from .sniffing import MAX_LINE_LENGTH


class JsonLinesReader(InMemoryReader):
    typed = False  # JSON has no dates, so they come as text.

    def __init__(self, label: str, options: FileOptions, text: IO[str]) -> None:
        data = pa.py_buffer(text.read().encode())
        blocks = pyarrow.json.ReadOptions(block_size=MAX_LINE_LENGTH)
        table = pyarrow.json.read_json(data, blocks)
        # Arrow turns text that looks like a date into one, and drops its time zone.
        if dates := [
            (field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)
        ]:
            as_text = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dates))
            table = pyarrow.json.read_json(data, blocks, as_text).select(table.column_names)
        if len(table) == 1 and all(map(pa.types.is_nested, table.schema.types)):
            raise ValueError(f"{label} is one JSON document. Save it as JSON lines: an object for each row.")
        super().__init__(label, options, table)
        self.remarks.append("JSON lines")
