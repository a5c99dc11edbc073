"""Doing one thing to each column of a table, so that an error names its column."""

from collections.abc import Callable
from typing import TypeVar

from scipy import sparse

from .._runtime import parallel_map, thread_count
from .containers import Name, RawInput

Result = TypeVar("Result")

CELL_ERRORS = (ValueError, TypeError, OverflowError)
_MIN_ROWS_FOR_THREADS = 10_000


def map_columns(task: Callable[[int], Result], source: RawInput, n_jobs: int | None) -> list[Result]:
    def named(index: int) -> Result:
        try:
            return task(index)
        except CELL_ERRORS as error:
            raise column_error(error, source.names, index) from None

    worth_threads = source.shape[0] >= _MIN_ROWS_FOR_THREADS and not sparse.issparse(source.matrix)
    return parallel_map(named, range(source.shape[1]), thread_count(n_jobs) if worth_threads else 1)


def column_error(error: Exception, names: tuple[Name, ...] | None, index: int) -> Exception:
    """Messages about a column's cells either continue the words "Column x" or are whole sentences."""
    label = f"Column {index if names is None else names[index]!r}"
    text = str(error)
    if isinstance(error, OverflowError):
        text = "holds a whole number too large for float64. Scale it down, or make the column categorical."
    message = f"{label} {text}" if text[:1].islower() else f"{label}: {text}"
    return TypeError(message) if isinstance(error, TypeError) else ValueError(message)
