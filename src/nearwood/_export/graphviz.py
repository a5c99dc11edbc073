"""A tree in Graphviz's DOT language."""

import os
import re
from pathlib import Path
from typing import Any

from .formatting import printable
from .node_labels import PictureOptions, describe

_ENTITY = re.compile(r"&(?=#?\w*;)")  # Graphviz reads "&lt;" as "<" even in plain labels.


def export_graphviz(
    decision_tree: Any,
    out_file: Any = None,
    *,
    max_depth: int | str | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int | None = 3,
    fontname: str = "helvetica",
    fill_colors: Any = None,
    show_missing: bool | str = "auto",
) -> str | None:
    """The tree as DOT text, which `dot -Tpng tree.dot -o tree.png` draws.

    Parameters
    ----------
    out_file : path or open text file, default=None
        Where to write. If None, the text is returned.
    leaves_parallel : bool, default=False
        Put all leaves on one level.
    rotate : bool, default=False
        Grow from left to right.
    special_characters : bool, default=False
        Write "≤" for "<=".
    fontname : str, default="helvetica"

    The other parameters are those of `plot_tree`, except that the whole tree is shown by default.
    """
    picture = describe(decision_tree, PictureOptions.from_arguments(locals()))
    visits = picture.visits
    font = f"fontname={_quoted(printable(fontname))}"
    style = "filled,rounded" if rounded else "filled"
    lines = [
        "digraph Tree {",
        f"graph [ordering=out, rankdir={'LR' if rotate else 'TB'}, {font}] ;",
        f'node [shape=box, style="{style}", fillcolor="#ffffff", {font}] ;',
        f"edge [{font}] ;",
    ]
    if picture.notes:
        lines.append("label={} ;".format(_quoted("\n".join(picture.notes))))
    for node, parent, edge, box, fill in zip(
        visits.node, visits.parent, picture.edges, picture.lines, picture.fills, strict=True
    ):
        text = _quoted("\n".join(box))
        extras = (f', fillcolor="{fill}"' if filled else "") + (
            f', style="{style},dashed"' if node in visits.cut else ""
        )
        lines.append(f"{node} [label={text}{extras}] ;")
        if parent >= 0:
            edge = "≤" + edge[2:] if special_characters and edge.startswith("<=") else edge
            spaced = _quoted(" " + edge.replace("\n", " \n ") + " ")  # Keep it off the arrows.
            lines.append(f"{visits.node[parent]} -> {node} [label={spaced}] ;")
    if leaves_parallel:
        lines.append("{rank=same; " + "; ".join(map(str, visits.ends)) + "} ;")
    dot = "\n".join([*lines, "}\n"])

    if out_file is None:
        return dot
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(dot, encoding="utf-8")
    else:
        out_file.write(dot)
    return None


def _quoted(text: str) -> str:
    text = _ENTITY.sub("&amp;", text) if "&" in text else text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
