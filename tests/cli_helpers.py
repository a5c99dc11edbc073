"""Looking at a file as the command does."""

from pathlib import Path

from nearwood._cli.io.datasets import read_training
from nearwood._cli.options import ColumnOptions, FileOptions
from nearwood._data import fit_schema


def write(name, text):
    Path(name).write_bytes(text.encode())


def read(content, target="last", name="data.csv", columns=None, **options):
    """The table that the command sees, as names and rows of Python values."""
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    dataset = read_training(name, ColumnOptions(target, **columns or {}), FileOptions(**options))
    schema, table = fit_schema(dataset.X)
    rows = [
        [column.decode(cell) for column, cell in zip(schema.columns, row, strict=True)]
        for row in table.dense()
    ]
    labels = dataset.target.labels().tolist()
    return [*schema.names, dataset.settings.target], [[*row, y] for row, y in zip(rows, labels, strict=True)]
