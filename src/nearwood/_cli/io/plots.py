"""The files that --plot writes."""

import io
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from .output import check_output, write_output


def check_plot(plot: Path | None, inputs: Sequence[str | Path | None]) -> None:
    """Refuse, before any work, a picture that could not be written."""
    if plot:
        if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ValueError(f"--plot writes .png, .svg or .pdf, not {plot.name}.")
        check_output(plot, inputs)
        import_module("matplotlib")


def write_plot(plot: Path, figure: Any) -> None:
    picture = io.BytesIO()
    figure.savefig(picture, format=plot.suffix[1:].lower(), dpi=150)
    write_output(plot, [picture.getvalue()])
