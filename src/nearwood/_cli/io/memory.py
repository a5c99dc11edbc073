"""Saying how much memory a table needs, when there is too little."""

import contextlib
import os
from collections.abc import Iterator

from ..._tree.settings import bytes_to_grow


@contextlib.contextmanager
def held_in_memory(n_rows: int, n_columns: int) -> Iterator[None]:
    """Explain a lack of memory, before the system kills the process if it is certain."""
    needed = 8 * n_rows * n_columns + bytes_to_grow(n_rows, n_rows * n_columns)  # the table and a tree's copy
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else None
    try:
        if installed and needed > 3 * installed:  # Narrow types need a third.
            raise MemoryError
        yield
    except MemoryError:
        size = f": about {n_rows:,} rows of {n_columns:,} columns need at least {needed / 1e9:.2g} GB"
        raise MemoryError(
            f"Not enough memory{size * bool(n_rows)}. From Parquet files, nearwood fit --memory-limit SIZE "
            "grows the tree in less, and --scheduler ADDRESS on a Dask cluster."
        ) from None
