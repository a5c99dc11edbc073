"""A picture as shapes in the plane, for the writers that draw by themselves. The unit is the font's size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .layout import centres
from .node_labels import Picture

LINE = 1.3  # from one line of text to the next
PAD = 0.5  # inside a box
_BAR = 0.45  # the height of the bar of class shares
_GAP = 0.7  # between boxes side by side
_FORK = 1.6  # between levels, where the edges branch
_MARGIN = 0.6  # around the picture


class Rectangle(NamedTuple):
    left: float
    top: float
    width: float
    height: float
    fill: str


class Label(NamedTuple):
    """Centred lines of text."""

    x: float
    top: float
    text: str


class Drawing(NamedTuple):
    """y grows downwards. `boxes` and `contents` have one entry for each visit."""

    width: float
    height: float
    boxes: list[Rectangle]
    contents: list[Label]
    bars: list[Rectangle]  # the class shares, along the foot of each box
    paths: list[list[tuple[float, float]]]  # the edges
    captions: list[Label]  # the edges' tests, and notes


def draw(picture: Picture, line_width: Callable[[str], float]) -> Drawing:
    """Each test stands right above its box and inside its column, so nothing can overlap."""
    visits = picture.visits
    depth = visits.depth

    def size(text: str) -> tuple[float, float]:
        lines = text.split("\n") if text else []
        return max(map(line_width, lines), default=0.0), LINE * len(lines)

    texts = ["\n".join(lines) for lines in picture.lines]
    bar = 0.0 if picture.shares is None else _BAR
    box_size = np.array(list(map(size, texts))) + (2 * PAD, 1.5 * PAD + bar)
    edge_size = np.array(list(map(size, picture.edges)))
    widths = np.maximum(box_size[:, 0], edge_size[:, 0])
    x = np.array(centres(visits, widths.tolist(), _GAP))
    notes = "\n".join(picture.notes)
    notes_width, notes_height = size(notes)
    tree_width = float((x + widths / 2).max())
    width = max(tree_width, notes_width) + 2 * _MARGIN
    x += (width - tree_width) / 2

    box_height, edge_height = np.zeros((2, max(depth) + 1))  # the tallest of each level
    np.maximum.at(box_height, depth, box_size[:, 1])
    np.maximum.at(edge_height, depth, edge_size[:, 1])
    bottoms = np.cumsum(box_height + edge_height + _FORK) - _FORK + _MARGIN
    tops = (bottoms - box_height).tolist()
    forks = (bottoms + _FORK / 2).tolist()
    height = float(bottoms[-1]) + _MARGIN + (notes_height + _MARGIN if notes else 0)

    drawing = Drawing(width, height, [], [], [], [], [])
    for visit, (centre, (w, h), edge) in enumerate(
        zip(x.tolist(), box_size.tolist(), picture.edges, strict=True)
    ):
        left = centre - w / 2
        top = tops[depth[visit]]
        parent = visits.parent[visit]
        drawing.boxes.append(Rectangle(left, top, w, h, picture.fills[visit]))
        drawing.contents.append(Label(centre, top + PAD / 2, texts[visit]))
        if parent >= 0:
            start = drawing.boxes[parent]
            fork = forks[depth[parent]]
            above = drawing.contents[parent].x
            label_top = top - LINE * (edge.count("\n") + 1) - 0.15
            corners = [(above, start.top + start.height), (above, fork), (centre, fork), (centre, label_top)]
            drawing.paths.append(corners)
            drawing.captions.append(Label(centre, label_top, edge))
        if picture.shares is not None:
            drawing.bars.extend(
                _share_bars(drawing.boxes[-1], picture.shares[visit].tolist(), picture.colours)
            )
    if notes:
        drawing.captions.append(Label(width / 2, height - notes_height - _MARGIN, notes))
    return drawing


def _share_bars(box: Rectangle, shares: list[float], colours: list[str]) -> list[Rectangle]:
    """Rectangles side by side along the foot of a box, each as wide as its class's share."""
    left = box.left + PAD
    top = box.top + box.height - _BAR - 0.75 * PAD
    full_width = box.width - 2 * PAD
    bars = []
    for share, colour in zip(shares, colours, strict=True):
        if share > 0:
            bars.append(Rectangle(left, top, share * full_width, _BAR, colour))
            left += share * full_width
    return bars
