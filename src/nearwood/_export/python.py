"""A tree or a forest as one Python module of tables and a loop. Python refuses 100 levels of nested `if`."""

import contextlib
from datetime import date, timedelta
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from .._data import Column
from .._data.categories import category_key
from .._data.spelling import MISSING_WORDS, Text, parse_text
from .codegen_common import branch_shares, heaviest_for_missing, is_zoned_column, number_codes
from .forest_view import view_of


def export_python(decision_tree: Any, *, feature_names: Any = None) -> str:
    """The text of a module with `predict(row)`, `predict_proba(row)` and `leaf(row)`, and no dependencies.

    `feature_names` replace the table's column names as the keys of a row.
    """
    view = view_of(decision_tree, feature_names)
    nodes = view.nodes
    kinds = {at: view.columns[at].kind for at in view.tested}
    codes = {at: _category_codes(view.columns[at]) for at in view.tested if kinds[at] == "category"}
    offsets = nodes.route_offsets
    pairs = np.stack([nodes.route_code, nodes.route_branch], axis=1).tolist()
    shares = branch_shares(nodes).tolist() if view.has_fractional_rows else []
    fractional = np.flatnonzero(nodes.missing_branch < 0).tolist()
    tables = {
        "COLUMNS": _sequence(view.keys),
        "CLASSES": f"[{', '.join(map(_sequence, view.classes))}]  # one list for each output",
        "_N_OUTPUTS, _WIDTH, _TIE_MARGIN": (view.n_outputs, view.max_n_classes, view.tie_margin),
        "_IS_FOREST": view.is_forest,
        "_ROOTS": view.roots.tolist(),
        "_KINDS": {at: "number" if kind == "boolean" else kind for at, kind in kinds.items()},
        "_ZONED": {at: is_zoned_column(view.columns[at]) for at in view.tested},
        "_MISSING_WORDS": sorted(MISSING_WORDS),
        "_CODES": ascii({at: own for at, (own, _) in codes.items()}),
        "_CODES_OF_SPELT": ascii({at: spelt for at, (_, spelt) in codes.items()}),
        "_FEATURE": nodes.feature.tolist(),
        "_THRESHOLD": np.where(np.isnan(nodes.threshold), 0, nodes.threshold).tolist(),
        "_FIRST_CHILD": nodes.first_child.tolist(),
        "_MISSING_BRANCH": heaviest_for_missing(nodes).tolist(),
        "_ROUTES": {
            node: dict(pairs[offsets[node] : offsets[node + 1]])
            for node in np.flatnonzero(np.diff(offsets)).tolist()
        },
        "_BRANCH_SHARES": {
            node: shares[nodes.first_child[node] : nodes.first_child[node] + nodes.n_children[node]]
            for node in fractional
        },
        "_VALUE_ROW": view.leaf_values.row.tolist(),
        "_VALUE": view.leaf_values.table.ravel().tolist(),
    }
    template = Template(files(__package__).joinpath("templates/model.py.in").read_text("ascii"))
    kind = "forest" if view.is_forest else "decision tree"
    return template.substitute(
        kind=kind, tables="\n".join(f"{name} = {table}" for name, table in tables.items())
    )


def _category_codes(column: Column) -> tuple[dict[Any, int], dict[Any, int]]:
    """Codes by the key of each category, and by the key of whatever a text category spells."""
    categories = column.categories or ()
    own = {category_key(category): code for code, category in enumerate(categories)}
    own |= {category: code for code, category in enumerate(categories) if isinstance(category, Text)}
    spelt = {}
    for category in categories:
        if isinstance(category, Text) and not isinstance(value := parse_text(category), Text | None):
            with contextlib.suppress(ValueError):  # Two texts may spell one value, which then is neither.
                spelt[category_key(value)] = int(column.encode_cell(value))
    for number, code in number_codes(column).items():
        if not isinstance(categories[code], Text):
            own.setdefault(number, code)
        else:
            spelt.setdefault(number, code)
    return own, spelt


def _sequence(values: Any) -> str:
    return f"[{', '.join(map(_literal, values))}]"


def _literal(value: Any) -> str:
    """Source in ASCII, so that the file means the same in every encoding."""
    if type(value) in (str, bytes, bool, int, float, timedelta):
        return ascii(value)
    if isinstance(value, date) and type(value).__module__ == "datetime":
        return f"datetime.{type(value).__name__}.fromisoformat({value.isoformat()!r})"
    raise ValueError(f"Plain Python has no way to write {value!r}. Use text or numbers in its place.")
