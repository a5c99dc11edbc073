"""A tree drawn with matplotlib."""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import Any

from .geometry import LINE, Drawing, Label, draw
from .node_labels import Picture, PictureOptions, describe

_FONT = 9.0  # points, where nothing else decides
_MAX_FONT = 16.0
_MAX_SIDE = 120.0  # inches
# Fonts with Chinese, Japanese and Korean letters. matplotlib's own has none.
_WIDE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Arial Unicode MS",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "SimHei",
    "Malgun Gothic",
)


def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | str | None = "auto",
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int | None = 3,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Any = None,
    show_missing: bool | str = "auto",
) -> list[Any]:
    """Draw the tree with matplotlib, and return the annotation of each box.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree
    max_depth : int, None or "auto", default="auto"
        The depth of the deepest boxes; the root's is 0. None draws all, and "auto" at most 40 ends.
    feature_names, class_names : list of str, default=None
        In place of the table's column names and of `classes_`.
    label : {"all", "root", "none"}, default="all"
        The boxes in which figures come with words.
    filled : bool, default=False
        Tint the boxes by class shares, by predicted number, or for several outputs by purity.
    impurity, node_ids : bool, default=True, False
        Show each node's impurity, and its number.
    proportion : bool, default=False
        Show shares only, in place of counts.
    rounded : bool, default=False
        Round the boxes' corners.
    precision : int or None, default=3
        Decimal places. Small or close thresholds get more. None prints numbers exactly.
    ax : matplotlib Axes, default=None
        Cleared, then filled. None means the current axes, or if no figure is open one of the size needed.
    fontsize : float, default=None
        In points. None fits the text to the axes.
    fill_colors : list of matplotlib colours, default=None
        One for each class.
    show_missing : "auto" or bool, default="auto"
        Mark the branch that missing cells take. "auto" does so for the columns that had any in training.
    """
    try:
        from matplotlib.font_manager import FontProperties
        from matplotlib.textpath import text_to_path
    except ImportError as error:
        raise ImportError(
            'plot_tree needs matplotlib: pip install "nearwood[plot]". export_svg does not.'
        ) from error
    picture = describe(decision_tree, PictureOptions.from_arguments(locals()))
    family = font_family(chain(picture.edges, *picture.lines))
    probe = FontProperties(family=family, size=100)

    @cache
    def letter_width(letter: str) -> float:
        # Between two bars, a letter takes up its full advance. Hinting widens small text a little.
        bars, both = (
            text_to_path.get_text_width_height_descent(s, probe, False)[0] for s in ("||", f"|{letter}|")
        )
        return 1.05 * (both - bars) / 100

    drawing = draw(picture, lambda line: sum(map(letter_width, line)))
    ax, size = _prepare_axes(ax, drawing, fontsize)
    _add_shapes(ax, picture, drawing, rounded, size)

    # Users' text is never mathtext or TeX.
    style = {
        "family": family,
        "size": size,
        "ha": "center",
        "va": "center",
        "parse_math": False,
        "usetex": False,
    }

    def middle(text: Label) -> tuple[float, float]:
        return text.x, text.top + LINE * (text.text.count("\n") + 1) / 2

    for caption in drawing.captions:
        ax.text(*middle(caption), caption.text, **style)
    return [
        ax.annotate(content.text, middle(content), color="black", **style) for content in drawing.contents
    ]


def font_family(texts: Iterable[str]) -> list[str]:
    """matplotlib's own fonts, and installed ones that have the other letters of these texts."""
    from matplotlib import font_manager, rcParams

    family = list(rcParams["font.family"])
    if all(text.isascii() for text in texts):
        return family
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return family + [name for name in _WIDE_FONTS if name in installed][:2]


def _prepare_axes(ax: Any, drawing: Drawing, fontsize: float | None) -> tuple[Any, float]:
    """Cleared axes whose coordinates are the drawing's, and the size of font to use."""
    if ax is None:
        from matplotlib import pyplot

        if not pyplot.get_fignums():
            inches = min((fontsize or _FONT) / 72, _MAX_SIDE / max(drawing.width, drawing.height))
            pyplot.figure(figsize=(drawing.width * inches, drawing.height * inches)).add_axes((0, 0, 1, 1))
        ax = pyplot.gca()
    ax.clear()
    ax.set_axis_off()
    width, height = ax.bbox.size * 72 / ax.figure.dpi
    scale = min(width / drawing.width, height / drawing.height, fontsize or _MAX_FONT)
    ax.set_xlim((drawing.width - width / scale) / 2, (drawing.width + width / scale) / 2)
    ax.set_ylim((drawing.height + height / scale) / 2, (drawing.height - height / scale) / 2)
    return ax, fontsize or max(scale, 1.0)  # matplotlib draws nothing smaller.


def _add_shapes(ax: Any, picture: Picture, drawing: Drawing, rounded: bool, font_size: float) -> None:
    from matplotlib.collections import LineCollection, PathCollection, PolyCollection
    from matplotlib.patches import BoxStyle

    stroke = font_size / 12
    shape: Any = BoxStyle("Round", pad=0, rounding_size=0.4) if rounded else BoxStyle("Square", pad=0)
    boxes = PathCollection(
        [shape(*box[:4], 1.0) for box in drawing.boxes],
        facecolors=picture.fills,
        edgecolors="#555555",
        linewidths=stroke,
        linestyles=["--" if node in picture.visits.cut else "-" for node in picture.visits.node],
    )
    bars = PolyCollection(
        [[(x, y), (x + w, y), (x + w, y + h), (x, y + h)] for x, y, w, h, _ in drawing.bars],
        facecolors=[bar.fill for bar in drawing.bars],
        linewidths=0,
    )
    for collection in (LineCollection(drawing.paths, colors="#777777", linewidths=stroke), boxes, bars):
        ax.add_collection(collection, autolim=False)
