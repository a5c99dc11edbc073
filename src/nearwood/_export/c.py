"""A tree or a forest as one C99 file of tables and a loop. Nested `if`s would take compilers minutes."""

import re
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from .._data.spelling import MISSING_WORDS
from .._tree.topology import parents, sum_over_path
from .codegen_common import (
    branch_shares,
    category_numbers,
    distinct_texts,
    heaviest_for_missing,
    holds_text,
    number_codes,
    text_codes,
)
from .forest_view import view_of
from .view import ModelView

_BYTES = [
    chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in range(256)
]
_PER_LINE = 16


def export_c(decision_tree: Any, *, name: str = "model", feature_names: Any = None) -> str:
    """The text of a C99 file that needs only the standard library. Its first lines declare what it offers.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree or forest
    name : str, default="model"
        The start of every name in the file, so that several models fit in one program.
    feature_names : list of str, default=None
        In place of the table's column names.
    """
    view = view_of(decision_tree, feature_names)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(f"name must be a C identifier that starts with a letter, not {name!r}.")
    nodes = view.nodes
    columns = distinct_texts(view.identifiers(), "the column names", "C")
    tables = {
        "int32_t feature": _numbers(nodes.feature),
        "double threshold": _numbers(np.where(np.isnan(nodes.threshold), 0, nodes.threshold)),
        "int32_t first_child": _numbers(nodes.first_child),
        "int32_t missing_branch": _numbers(heaviest_for_missing(nodes)),
        "int32_t route_start": _numbers(nodes.route_offsets),
        "int32_t route_code": _numbers(nodes.route_code),
        "int32_t route_branch": _numbers(nodes.route_branch),
        "int32_t value_row": _numbers(view.leaf_values.row),
        "double value": _numbers(view.leaf_values.table),
        **_category_tables(view),
        "char holds_text": [str(int(holds_text(column))) for column in view.columns],
    }
    if view.is_forest:
        tables["int32_t root"] = _numbers(view.roots)
    max_pending = 0
    if view.has_fractional_rows:
        tables["int32_t n_children"] = _numbers(nodes.n_children)
        tables["char is_fractional"] = _numbers((nodes.missing_branch < 0).astype(int))
        tables["double share"] = _numbers(branch_shares(nodes))
        # While the C code follows one child, its siblings wait on a stack.
        n_siblings = np.maximum(nodes.n_children - 1, 0)
        max_pending = int(sum_over_path(parents(nodes), n_siblings).max()) + 1
    definitions = [_array(f"const char *const {name}_columns", map(_string, columns))]
    if view.classes:
        labels = []
        for classes in view.classes:
            labels += distinct_texts(classes, "the classes", "C")
            labels += [""] * (view.max_n_classes - len(classes))
        definitions.append(_array(f"const char *const {name}_classes", map(_string, labels)))
    for declaration, items in tables.items():
        kind, _, table = declaration.rpartition(" ")
        definitions.append(_array(f"static const {kind} {name}_{table}", items))

    several = view.n_outputs > 1
    return _fill(
        files(__package__).joinpath("templates/model.c.in").read_text("ascii"),
        sections={
            "classifier": bool(view.classes),
            "fractional_rows": view.has_fractional_rows,
            "whole_rows": not view.is_forest and not view.has_fractional_rows,
            "forest": view.is_forest,
        },
        name=name,
        NAME=name.upper(),
        kind="forest" if view.is_forest else "decision tree",
        n_trees=len(view.roots),
        n_columns=len(columns),
        missing_words=", ".join(map(_string, sorted(MISSING_WORDS))),
        n_outputs=view.n_outputs,
        n_classes=view.max_n_classes,
        tie_margin=repr(view.tie_margin),
        max_pending=max_pending,
        output_parameter=", int output" if several else "",
        output_argument=", output" if several else "",
        output="output" if several else "0",
        tables="\n".join(definitions),
    )


def _category_tables(view: ModelView) -> dict[str, list[str]]:
    """Each column's categories and their codes, sorted for binary search, with numbers apart from text."""
    numbers: list[list[Any]] = [[] for _ in view.columns]
    texts: list[list[Any]] = [[] for _ in view.columns]
    for at in view.tested:
        if view.columns[at].categories is None:
            continue
        if category_numbers(view.columns[at]) is not None:
            numbers[at] = sorted(number_codes(view.columns[at]).items())
        else:  # UTF-8 sorts as code points do, so this is the order of strcmp.
            texts[at] = sorted(text_codes(view, at, "C").items())
    tables = {}
    for kind, c_type, pairs in (("number", "double", numbers), ("text", "char *const", texts)):
        known = [key for column in pairs for key, _ in column]
        tables[f"{c_type} {kind}s"] = (
            _numbers(np.array(known)) if kind == "number" else list(map(_string, known))
        )
        tables[f"int32_t {kind}_code"] = [str(code) for column in pairs for _, code in column]
        tables[f"int32_t {kind}_start"] = _numbers(np.cumsum([0, *map(len, pairs)]))
    return tables


def _numbers(array: np.ndarray) -> list[str]:
    texts = list(map(repr, array.ravel().tolist()))
    for at in np.flatnonzero(np.isinf(array)).tolist():
        texts[at] = texts[at].replace("inf", "INFINITY")
    return texts


def _string(text: str) -> str:
    """A literal in ASCII. Octal escapes end after three digits, and "?" is one because of trigraphs."""
    return '"' + "".join(map(_BYTES.__getitem__, text.encode())) + '"'


def _array(declaration: str, values: Iterable[str]) -> str:
    items = list(values) or ['""' if "*" in declaration else "0"]  # C has no empty arrays.
    lines = [", ".join(items[at : at + _PER_LINE]) for at in range(0, len(items), _PER_LINE)]
    return declaration + "[] = {\n    " + ",\n    ".join(lines) + "\n};"


def _fill(template: str, sections: dict[str, bool], **values: Any) -> str:
    """Keep or drop the lines between "@if [not] section" and "@end", then substitute `$names`."""

    def choose(match: re.Match[str]) -> str:
        return match[3] if sections[match[2]] != bool(match[1]) else ""

    return Template(re.sub(r"(?ms)^@if (not )?(\w+)\n(.*?)^@end\n", choose, template)).substitute(values)
