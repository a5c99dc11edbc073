"""Feather, which is Arrow's own file format."""

from collections.abc import Iterator, Sequence
from typing import IO

import pyarrow as pa

from ..options import FileOptions
from .parquet import column_names
from .readers import TableReader, batch_rows

MAGIC = b"ARROW1\0\0"
STREAM_MAGIC = b"\xff\xff\xff\xff"


class FeatherReader(TableReader):
    def __init__(self, label: str, options: FileOptions, file: IO[bytes], is_stream: bool) -> None:
        if is_stream:
            source = self._batches = pa.ipc.open_stream(file)
        else:
            source = pa.ipc.open_file(file if file.seekable() else file.read())
            self._batches = map(source.get_batch, range(source.num_record_batches))
        super().__init__(label, options, column_names(source.schema))

    def _tables(self, names: Sequence[str]) -> Iterator[pa.Table]:
        size = batch_rows(len(names))
        for batch in self._batches:
            for start in range(0, len(batch), size):
                yield pa.table(batch.slice(start, size))
