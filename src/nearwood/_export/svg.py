"""A tree as an SVG picture, with no other program needed. Notebooks show this one."""

import unicodedata
from functools import lru_cache
from html import escape
from typing import Any

from .geometry import LINE, Label, Rectangle, draw
from .node_labels import PictureOptions, describe

_FONT = 12  # pixels


def export_svg(
    decision_tree: Any,
    *,
    max_depth: int | str | None = "auto",
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = True,
    impurity: bool = False,
    node_ids: bool = False,
    proportion: bool = False,
    precision: int | None = 3,
    fill_colors: Any = None,
    show_missing: bool | str = "auto",
) -> str:
    """The tree as the text of an SVG file. The parameters are those of `plot_tree`."""
    picture = describe(decision_tree, PictureOptions.from_arguments(locals()))
    drawing = draw(picture, _line_width)
    width = _px(drawing.width)
    height = _px(drawing.height)
    cut = picture.visits.cut
    path = " ".join("M" + " L".join(f"{_px(x)},{_px(y)}" for x, y in points) for points in drawing.paths)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" style="max-width:none" font-family="Helvetica, Arial, sans-serif" '
        f'font-size="{_FONT}" text-anchor="middle" fill="#000">',
        _rectangle(Rectangle(0, 0, drawing.width, drawing.height, "#fff")),
        f'<path d="{path}" fill="none" stroke="#777"/>',
    ]
    for node, box, content, lines in zip(
        picture.visits.node, drawing.boxes, drawing.contents, picture.lines, strict=True
    ):
        parts.append(
            _rectangle(box, ' rx="4" stroke="#555"' + (' stroke-dasharray="4 3"' if node in cut else ""))
        )
        parts.append(_text(content, bold_lines=lines[0].count("\n") + 1))
    return "\n".join([*parts, *map(_rectangle, drawing.bars), *map(_text, drawing.captions), "</svg>\n"])


@lru_cache(4096)
def _line_width(line: str) -> float:
    """A generous guess, since the reader's font is unknown."""
    return sum(map(_letter_width, line))


def _letter_width(letter: str) -> float:
    if letter in "mwMW%@" or unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    return 0.36 if letter in " .,:;()[]ijlI" else 0.78 if letter.isupper() else 0.63


def _px(length: float) -> str:
    return f"{length * _FONT:.1f}"


def _rectangle(box: Rectangle, extras: str = "") -> str:
    left, top, width, height = map(_px, box[:4])
    return f'<rect x="{left}" y="{top}" width="{width}" height="{height}" fill="{box.fill}"{extras}/>'


def _text(label: Label, bold_lines: int = 0) -> str:
    x = _px(label.x)
    parts = []
    for at, line in enumerate(label.text.split("\n")):
        weight = ' font-weight="bold"' if at < bold_lines else ""
        parts.append(f'<text x="{x}" y="{_px(label.top + LINE * at + 1)}"{weight}>{escape(line)}</text>')
    return "".join(parts)
