"""Everything that the command prints. Results go to standard output; notes and errors to standard error."""

import contextlib
import difflib
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .._export.formatting import printable


def note(message: str) -> None:
    print(printable(message), file=sys.stderr)


def error(message: str) -> None:
    note("Error: " + " ".join(line.strip() for line in message.splitlines()))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def listing(names: Iterable[object], limit: int = 8) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit:,} more" if len(shown) > limit else "")


def suggestion(word: str, choices: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose first column is names and whose others are figures."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        grid.add_column(Text(printable(heading)), justify="right" if index else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(_figure(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(grid)


def _figure(cell: object) -> object:
    if isinstance(cell, float):
        return (
            "-"
            if math.isnan(cell)
            else f"{cell:.4f}"
            if 1e-3 <= abs(cell) < 1e6 or not cell
            else f"{cell:.4g}"
        )
    return "-" if cell is None else f"{cell:,}" if type(cell) is int else cell


def as_json(result: Any) -> None:
    print(json.dumps(_strict(result), indent=2, default=str))


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextlib.contextmanager
def working(label: str, wanted: bool = True) -> Iterator[None]:
    """Show what is going on, and for how long, if a person is watching."""
    if not (wanted and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        progress.add_task(printable(label), total=None)
        yield
