"""A tree or a forest as one SQL expression."""

from typing import Any

import numpy as np

from .._tree.values import first_best
from .codegen_common import single_branch_for_missing
from .forest_view import view_of
from .sql_case import CaseWriter
from .sql_dialects import DIALECTS, Dialect
from .sql_operands import Operands
from .view import ModelView

# A sum of n terms is n deep. SQLite allows a depth of 1,000, and counts it again in each enclosing subquery.
_MAX_TREES = 300
_MAX_CLASSES = 100  # Each is compared with all later ones.
# Over all the sums of a forest. SQLite's time to plan grows as the square: 0.6 s at 10,000, 6 s at 31,000.
# DuckDB is slower still.
_MAX_LEAVES = 30_000


def export_sql(
    decision_tree: Any,
    *,
    output: str = "label",
    of_class: Any = None,
    target: int | None = None,
    dialect: str | None = None,
    table: str | None = None,
    feature_names: Any = None,
    missing: str = "exact",
) -> str:
    """An expression for `SELECT ... FROM` a table with the model's columns.

    Parameters
    ----------
    decision_tree : a fitted nearwood tree or forest
    output : {"label", "proba", "leaf"}, default="label"
        What `predict`, `predict_proba` or `apply` would return. A forest has no "leaf".
    of_class : a class, default=None
        Whose probability. With two classes, None means the second.
    target : int, default=None
        Which output, if the tree has several.
    dialect : {"sqlite", "duckdb", "postgresql"}, default=None
        None suits both SQLite and DuckDB, but cannot test dates or durations.
    table : str, default=None
        The table's name or alias, to put before each column.
    feature_names : list of str, default=None
        The columns' names. A tree fitted on an array otherwise reads x0, x1, ...
    missing : {"exact", "heaviest"}, default="exact"
        "heaviest" lets a C4.5 tree through, with each missing cell taking the heaviest branch.
    """
    view = view_of(decision_tree, feature_names)
    if dialect not in DIALECTS:
        raise ValueError(f'dialect must be None, "sqlite", "duckdb" or "postgresql", not {dialect!r}.')
    sql = DIALECTS[dialect]
    target = _checked_target(view, output, of_class, target)
    missing_branch = single_branch_for_missing(
        view, "heaviest" if output == "leaf" else missing, "a CASE expression"
    ).tolist()
    gives_class = output == "label" and bool(view.classes)
    labels = _labels(view, sql, target) if gives_class else []
    position = _class_position(view, of_class, target) if output == "proba" else 0
    if view.is_forest:
        _check_size(view, len(labels) or 1)
    operands = Operands(view, sql, table)

    def mean(answers: list[str]) -> str:
        """Over the trees, of the answer at the row's leaf."""
        terms = list(map(CaseWriter(view, operands, missing_branch, answers).expression, view.roots.tolist()))
        return _mean(terms, f"{operands.alias}_tree", sql) if view.is_forest else terms[0]

    if output == "leaf":
        expression = mean(list(map(str, range(len(missing_branch)))))
    elif not gives_class:
        expression = mean(_numbers(view, sql, target, position))
    elif view.is_forest:
        shares = [mean(_numbers(view, sql, target, code)) for code in range(len(labels))]
        expression = _most_probable(labels, shares, f"{operands.alias}_share", sql)
    else:
        codes = first_best(view.leaf_values.table[:, target], view.tie_margin)[view.leaf_values.row]
        expression = mean(np.array(labels, object)[codes].tolist())
    expression = operands.in_scope(expression)
    gives_floats = isinstance(view.classes[target][0], float) if gives_class else output != "leaf"
    return sql.double_result(expression) if gives_floats else expression


def _checked_target(view: ModelView, output: str, of_class: Any, target: int | None) -> int:
    if output not in ("label", "proba", "leaf"):
        raise ValueError(f'output must be "label", "proba" or "leaf", not {output!r}.')
    if of_class is not None and output != "proba":
        raise ValueError('of_class goes only with output="proba".')
    if output == "leaf" and view.is_forest:
        raise ValueError('output="leaf" takes a single tree. Pass one of the forest\'s estimators_.')
    if output == "leaf" or (target is None and view.n_outputs == 1):
        return 0
    if target is None or target not in range(view.n_outputs):
        raise ValueError(
            f"An expression gives one output. Pass target=0 to target={view.n_outputs - 1}, not {target}."
        )
    return target


def _check_size(view: ModelView, n_sums: int) -> None:
    if len(view.roots) > _MAX_TREES:
        raise ValueError(
            f"Databases limit the depth of an expression, so it can add up {_MAX_TREES} trees, and the "
            f"forest has {len(view.roots):,}. Fit fewer, or use export_onnx or export_c."
        )
    if n_sums > _MAX_CLASSES:
        raise ValueError(
            f"An expression can choose among {_MAX_CLASSES} classes of a forest, and this has {n_sums:,}. "
            'Pass output="proba" for one of them, or use export_onnx or export_c.'
        )
    n_leaves = int(np.count_nonzero(view.nodes.n_children == 0))
    if n_leaves * n_sums > _MAX_LEAVES:
        for_each = f", for each of {n_sums:,} classes" if n_sums > 1 else ""
        raise ValueError(
            f"The forest is too large for a database to plan: {n_leaves:,} leaves{for_each}, and the limit "
            f"is {_MAX_LEAVES:,} in all. Limit max_depth or max_leaf_nodes, or use export_onnx or export_c."
        )


def _labels(view: ModelView, sql: Dialect, target: int) -> list[str]:
    if len({isinstance(label, str) for label in view.classes[target]}) > 1:
        raise ValueError("An SQL expression has one type, but the classes mix text with other values.")
    return list(map(sql.literal, view.classes[target]))


def _class_position(view: ModelView, of_class: Any, target: int) -> int:
    if not view.classes:
        raise ValueError('A regression tree has no probabilities. output="label" gives its prediction.')
    if of_class is None and len(view.classes[target]) != 2:
        raise ValueError(
            f"An expression gives one probability. Pass of_class=, one of {view.classes[target]}."
        )
    return 1 if of_class is None else view.class_code(of_class, "of_class", target)


def _numbers(view: ModelView, sql: Dialect, target: int, position: int) -> list[str]:
    """For each leaf among the nodes, the literal of one of its values."""
    distinct, which = np.unique(view.leaf_values.table[:, target, position], return_inverse=True)
    return np.array(list(map(sql.literal, distinct.tolist())), object)[which[view.leaf_values.row]].tolist()


def _mean(terms: list[str], alias: str, sql: Dialect) -> str:
    """The terms are columns of a subquery, because DuckDB is very slow to plan a long sum of large terms."""
    names = [f"{alias}{position}" for position in range(len(terms))]
    mean = f"({' + '.join(names)}) / {sql.literal(float(len(terms)))}"
    return _select(mean, dict(zip(names, map(sql.double_result, terms), strict=True)), alias, sql)


def _select(expression: str, named: dict[str, str], alias: str, sql: Dialect) -> str:
    """The value of an expression in which these names stand for values that are worked out once."""
    columns = ",\n".join(f"{value} AS {name}" for name, value in named.items())
    return f"(SELECT {expression}\nFROM (SELECT\n{columns}{sql.subquery_suffix}) AS {alias})"


def _most_probable(labels: list[str], shares: list[str], alias: str, sql: Dialect) -> str:
    """The first label whose share no later one exceeds."""
    if len(labels) == 1:
        return labels[0]
    names = [f"{alias}{code}" for code in range(len(labels))]
    arms = [
        f"WHEN {' AND '.join(f'{name} >= {later}' for later in names[code + 1 :])} THEN {labels[code]}"
        for code, name in enumerate(names[:-1])
    ]
    choice = "CASE " + "\n  ".join(arms) + f"\n  ELSE {labels[-1]} END"
    return _select(choice, dict(zip(names, shares, strict=True)), alias, sql)
