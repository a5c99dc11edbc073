"""What a picture of a tree shows, whichever program draws it."""

import colorsys
import re
import textwrap
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._data.validation import check, one_of
from .._tree.topology import ranges
from .conditions import ConditionFormatter
from .formatting import (
    Share,
    answer_text,
    count_text,
    leading_classes,
    percent_text,
    printable,
    short_number_text,
)
from .preorder import Preorder, preorder
from .view import OPTIONAL_COUNT, TreeView

MAX_ENDS = 40  # boxes side by side when max_depth is "auto"
_MAX_AUTO_DEPTH = 10
_LINE_LENGTH = 20
_WEIGHTED_NOTE = "Predictions, impurities, bars and colours are weighted. Numbers of rows are not."
_MORE = re.compile(r"\.\.\. ([\d,]+) more}")
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_PALETTE = ("#e69f00", "#0072b2", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#f0e442")


class PictureOptions(NamedTuple):
    """The parameters that scikit-learn's pictures share, and `show_missing`."""

    max_depth: int | str | None
    feature_names: Any
    class_names: Any
    label: str
    filled: bool
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int | None
    fill_colors: Any
    show_missing: bool | str

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> "PictureOptions":
        return cls(*(arguments[name] for name in cls._fields))


class Picture(NamedTuple):
    """The lists have one entry for each visit of `visits`."""

    visits: Preorder
    edges: list[str]  # the test that leads to a box, perhaps on several lines; empty at the root
    lines: list[list[str]]  # The first is the title: the column tested, or at a leaf the prediction.
    fills: list[str]
    shares: np.ndarray | None  # (visits, classes), for a classifier with one output
    colours: list[str]  # one for each class
    notes: list[str]


def describe(model: Any, options: PictureOptions) -> Picture:
    view = TreeView(model, options.feature_names, options.class_names)
    check("label", options.label, one_of("all", "root", "none"), "the picture")
    check("precision", options.precision, OPTIONAL_COUNT, "the picture")
    check("max_depth", options.max_depth, OPTIONAL_COUNT | one_of("auto"), "the picture")
    max_depth: Any = _legible_depth(view) if options.max_depth == "auto" else options.max_depth
    visits = preorder(view.nodes, max_depth)
    formatter = ConditionFormatter(view, visits.inner, options.precision, options.show_missing)
    edges = ["", *map(_edge_text, formatter.edges(visits))]

    notes = formatter.notes()
    if view.is_weighted:
        notes.append(_WEIGHTED_NOTE)
    if visits.cut:
        notes.insert(
            0,
            f"Cut at depth {max_depth} of {view.tree.max_depth}; the tree has {view.tree.n_leaves:,} leaves.",
        )
    shares = view.nodes.value[visits.node, 0] if len(view.classes) == 1 else None
    rgb = _colours(1 if shares is None else shares.shape[1], options.fill_colors)
    fills = _hex(_fills(view, visits, shares, rgb)) if options.filled else ["#ffffff"] * len(edges)
    return Picture(visits, edges, _lines(view, visits, options), fills, shares, _hex(rgb), notes)


def _legible_depth(view: TreeView) -> int:
    """A depth that shows a small tree whole, and a larger one down to MAX_ENDS boxes side by side."""
    if view.tree.n_leaves <= MAX_ENDS:
        return MAX_ENDS
    nodes = view.nodes
    level = np.zeros(1, np.intp)
    n_ends = 1
    for depth in range(_MAX_AUTO_DEPTH):
        n_children = nodes.n_children[level]
        n_ends += n_children.sum() - np.count_nonzero(n_children)
        if n_ends > MAX_ENDS * (
            1 if depth else 5
        ):  # A root alone says little, so its branches get more room.
            return depth
        level = ranges(nodes.first_child[level], n_children)
    return _MAX_AUTO_DEPTH


def _edge_text(test: str) -> str:
    if test.endswith(" or missing"):
        return _wrapped(test.removesuffix(" or missing")) + "\nor missing"
    return _wrapped(test)


def _wrapped(text: str) -> str:
    if len(text) <= _LINE_LENGTH:
        return text
    # Long words stay whole, up to a length that no real name has. So does the "... 3 more" of a set.
    text = _MORE.sub("...\0\\1\0more}", _shortened(text, 200))
    lines = textwrap.wrap(text, _LINE_LENGTH, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines).replace("\0", " ")


def _shortened(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 3] + "..."


def _lines(view: TreeView, visits: Preorder, options: PictureOptions) -> list[list[str]]:
    nodes = view.nodes
    shown = visits.node
    precision = options.precision
    names = {column: _wrapped(name) for column, name in view.names().items()}
    weighted = "weighted " if view.is_weighted else ""
    criterion = getattr(view.model, "criterion", "entropy")
    criterion = "entropy" if criterion == "gain_ratio" else criterion
    total_rows = nodes.n_rows.item(0)
    class_lines = cache(_class_lines)  # Most boxes of a large tree are pure and small, and so alike.

    boxes = []
    columns = (array[shown].tolist() for array in (nodes.feature, nodes.n_rows, nodes.weight, nodes.impurity))
    facts = zip(shown, view.predictions(shown), view.shares(shown), *columns, strict=True)
    for node, prediction, shares, column, n_rows, weight, impurity in facts:
        labelled = options.label == "all" or (options.label == "root" and node == 0)
        answer = answer_text(prediction, not view.classes, precision)
        if labelled:
            answer = f"class = {answer}" if view.classes else f"{weighted}value = {answer}"
        lines = [names[column] if column >= 0 else _wrapped(answer)]
        if options.node_ids:
            lines.append(f"node #{node}" if labelled else f"#{node}")
        if options.impurity:
            number = short_number_text(impurity, precision)
            lines.append(f"{weighted}{criterion} = {number}" if labelled else number)
        if options.proportion:
            lines.append(percent_text(n_rows / total_rows) + (" of rows" if labelled else ""))
        else:
            lines.append(count_text(n_rows, "row") if labelled else f"{n_rows:,}")
        if not view.classes and column >= 0:
            lines.append(answer)
        if counts := view.true_counts(node):
            true_shares = tuple((label, count / n_rows) for label, count in counts.items())
            lines += class_lines(true_shares, None if options.proportion else n_rows)
        for output in range(len(view.classes) if n_rows else 0):
            prefix = weighted if len(view.classes) == 1 else f"{weighted}y{output} = "
            found = class_lines(shares[output], None if options.proportion or view.tree.smoothing else weight)
            lines += [prefix + line for line in found]
        if node in visits.cut:
            lines.append(f"... {visits.cut[node][1]:,} leaves")
        boxes.append(lines)
    return boxes


def _class_lines(shares: tuple[Share, ...], total: float | None) -> list[str]:
    """A line for each leading class, with its share, and its part of `total` if that is given."""
    leading, more = leading_classes(shares)
    lines = []
    for label, share in leading:
        figures = percent_text(share)
        if total is not None:
            amount = share * total
            figures = f"{f'{amount:,.0f}' if amount >= 100 else short_number_text(amount, 1)} ({figures})"
        lines.append(f"{_shortened(printable(label), 40)}: {figures}")
    return [*lines, f"... {more} more"] if more else lines


def _colours(count: int, given: Any) -> np.ndarray:
    """(count, 3) red, green and blue from 0 to 1."""
    if given is not None:
        from matplotlib.colors import to_rgb

        if len(given) != count:
            raise ValueError(f"fill_colors has {len(given)} elements but tree has {count} classes.")
        return np.array(list(map(to_rgb, given)))
    if count <= len(_PALETTE):
        return np.array([list(bytes.fromhex(colour[1:])) for colour in _PALETTE[:count]]) / 255
    return np.array([colorsys.hsv_to_rgb(code / count, 0.7, 0.9) for code in range(count)])


def _fills(view: TreeView, visits: Preorder, shares: np.ndarray | None, rgb: np.ndarray) -> np.ndarray:
    """Tints light enough to read on: the classes' colours mixed by share, else darker for higher or purer."""
    if shares is not None:
        colour = shares @ rgb
        strength = shares.max(axis=1)
    else:
        nodes = view.nodes
        level = (nodes.value[:, 0, 0] if view.tree.n_outputs == 1 else -nodes.impurity)[visits.node]
        level = np.nan_to_num(level) / 2  # The range of the halves cannot overflow.
        colour = rgb
        strength = (level - level.min()) / (np.ptp(level) or 1.0)
    return 1 - (1 - colour) * (0.05 + 0.4 * strength[:, None])


def _hex(rgb: np.ndarray) -> list[str]:
    packed = np.rint(rgb.clip(0, 1) * 255).astype(np.int64) @ [65536, 256, 1]
    return [f"#{colour:06x}" for colour in packed.tolist()]
