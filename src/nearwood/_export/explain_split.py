"""Why a tree made the split that it made at a node."""

import copy
import math
import unicodedata
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._data import Column, Schema, Table, fit_schema, read_weights
from .._data.validation import check, integer
from .._tree.estimators.parameters import Seeds
from .._tree.measures import entropy, gini
from .._tree.nodes import ALL_BRANCHES, Nodes
from .._tree.settings import Settings, Targets
from .._tree.split_candidates import (
    Measures,
    best_stumps,
    branches_taken,
    column_cells,
    measure,
    settings_at,
    stump_at,
    weights_at,
    with_column_kinds,
)
from .conditions import ConditionFormatter, branches
from .formatting import (
    MAX_CLASSES,
    MAX_LISTED,
    answer_text,
    count_text,
    printable,
    short_number_text,
)
from .view import TreeView

_DECIMALS = 3
_TOLERANCE = 1e-6  # Relative. Figures this close are the same but for rounding.
_NO_SEEDS = Seeds(0, 0)  # A search of one whole column draws nothing.
_TITLES = {"gain": "gain", "gain_ratio": "gain ratio", "gini_index": "Gini index", "score": "score"}


class Branch(NamedTuple):
    """Some of a node's rows. With several outputs, `outcome` is a tuple with an entry for each."""

    test: str  # such as "<= 2.45"
    weight: float  # the number of rows, if they have no weights
    outcome: Any  # {class: weight}, or for regression the mean; None if there are no rows


class Candidate(NamedTuple):
    """A column's best test at a node. Several outputs are averaged."""

    column: Any  # its name, or else its position
    is_winner: bool  # whether the tree makes this test
    gain: float  # information gain in bits; for regression, the fall in variance
    gain_ratio: float | None  # None for regression
    gini_index: float | None  # likewise; lower is better
    score: float | None  # by the model's criterion, less its penalties; None if it could not make the test
    branches: tuple[Branch, ...]  # none if the column cannot split these rows


@dataclass(frozen=True, repr=False)
class SplitExplanation:
    """Prints as a table. `candidates` has one entry for each column, in order."""

    node: int
    candidates: list[Candidate]
    text: str

    @property
    def winner(self) -> Candidate | None:
        """None at a leaf."""
        return next((candidate for candidate in self.candidates if candidate.is_winner), None)

    def __repr__(self) -> str:
        return self.text


def explain_split(
    model: Any, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None, feature_names: Any = None
) -> SplitExplanation:
    """For the rows at a node, each column's best test with its gain, gain ratio and Gini index.

    Parameters
    ----------
    model : a fitted nearwood tree
    X, y, sample_weight
        As they were given to `fit`.
    node : int, default=0
        As `apply` and `node_ids=True` number them. The root is 0.
    feature_names : list of str, default=None
        In place of the table's column names.
    """
    if hasattr(model, "estimators_"):
        raise TypeError(
            "explain_split takes one tree. Pass forest.estimators_[i], with "
            "sample_weight=numpy.bincount(forest.estimators_samples_[i], minlength=len(X))."
        )
    view = TreeView(model, feature_names, redact=False)
    nodes = view.tree.nodes
    check("node", node, integer(0, view.tree.node_count - 1), "explain_split")
    table = _by_column(view.schema.read(X, model))
    targets = _read_targets(view, y, sample_weight, table.n_rows)
    assert targets.weight is not None
    arrived = weights_at(nodes, node, table, targets.weight)
    rows = np.flatnonzero(arrived)
    if not len(rows):
        raise ValueError(f"No row of X reaches node {node}, so there is nothing to split.")
    here = Targets(targets.y[rows], targets.n_classes, arrived[rows])
    n_counted = int(np.count_nonzero(targets.weight))
    settings = Settings()
    if _is_greedy(model):
        settings = model._settings(view.schema, n_counted, here.n_classes, view.tree.n_outputs, _NO_SEEDS)
    weight_share = arrived.sum() / targets.weight.sum()
    search = settings_at(settings, weight_share)
    # C4.5's limits count cases. A weight of 1 is one case, unless the mean weight is less: then that is.
    weight_per_case = min(1.0, targets.weight.sum() / n_counted)
    as_cases = here._replace(weight=arrived[rows] / weight_per_case)
    full_schema, full_table = _with_every_category(view, X, table, targets.weight)
    search = with_column_kinds(search, full_table, full_schema.n_levels, targets.weight)
    stumps = best_stumps(_by_column(full_table.take(rows)), full_schema.n_levels, as_cases, search)

    candidates = []
    for index, (cells, stump, score) in enumerate(stumps):
        column = full_schema.columns[index]
        is_winner = bool(index == nodes.feature[node])
        if is_winner:  # It may differ from the best: by a tie, by chance, or because the rows are others.
            column, cells = view.columns[index], column_cells(table, index)[rows]
            stump = stump_at(nodes, node)
            score = score if _is_greedy(model) and not settings.random_splits else None
        taken = np.zeros(len(rows), np.intp) if stump is None else branches_taken(stump, cells)
        listed = () if stump is None else _branches(view, column, stump, cells, taken, here)
        candidates.append(Candidate(view.keys[index], is_winner, *measure(taken, here), score, listed))

    node_gini = _mean_impurity(gini, here) if settings.criterion == "gini" and here.n_classes else 0.0
    shows_score = _is_greedy(model) and any(
        _score_differs(candidate, node_gini, settings) for candidate in candidates
    )
    lines = [
        _heading(view, node, here),
        *_table_lines(view, candidates, shows_score),
        *_notes(view, node, settings, shows_score),
        *_mismatch_notes(view, node, here, weight_share, settings),
    ]
    return SplitExplanation(int(node), candidates, "\n".join(lines))


def _is_greedy(model: Any) -> bool:
    return not hasattr(model, "optimality_gap_")


def _by_column(table: Table) -> Table:
    return Table(table.csc()) if table.is_sparse else table


def _read_targets(view: TreeView, y: Any, sample_weight: Any, n_rows: int) -> Targets:
    """With a weight for every row, the class's included."""
    model = view.model
    y, n_classes, weight = model._read_targets(y, read_weights(sample_weight, n_rows), n_rows, model._classes)
    if y.shape[1] != view.tree.n_outputs:
        raise ValueError(f"y has {y.shape[1]} outputs, but the model has {view.tree.n_outputs}.")
    if n_classes and y.min() < 0:
        row = y.min(axis=1).argmin()
        raise ValueError(f"Row {row} of y holds a class that the model does not know. Pass the y of fit.")
    return Targets(y, n_classes, np.ones(n_rows) if weight is None else weight)


def _with_every_category(view: TreeView, X: Any, table: Table, weight: np.ndarray) -> tuple[Schema, Table]:
    """A saved model lacks the categories that it does not use, but the tests that lost need them."""
    if not any(column.redacted_kinds for column in view.columns):
        return view.schema, table
    schema, table = fit_schema(X, view.model.is_categorical_, weight=weight)
    return schema, _by_column(table)


def _branches(
    view: TreeView, column: Column, stump: Nodes, cells: np.ndarray, taken: np.ndarray, targets: Targets
) -> tuple[Branch, ...]:
    """Last come any rows that C4.5 sends down every branch."""
    of_stump = copy.copy(view)
    of_stump.nodes = stump
    of_stump.columns = [column]
    formatter = ConditionFormatter(of_stump, [0], 4, show_missing=bool(np.isnan(cells).any()))
    tests = dict(enumerate(map(formatter.test, branches(of_stump, 0))))
    if taken.min() == ALL_BRANCHES:
        tests[ALL_BRANCHES] = "is missing"
    narrow = taken.astype(np.min_scalar_type(-len(tests) - 1))  # NumPy sorts up to 16 bits by radix.
    order = np.argsort(narrow, kind="stable")
    in_order = taken[order]
    starts, stops = (np.searchsorted(in_order, list(tests), side) for side in ("left", "right"))
    return tuple(
        _branch(view, test, targets.take(order[start:stop]))
        for test, start, stop in zip(tests.values(), starts, stops, strict=True)
    )


def _branch(view: TreeView, test: str, targets: Targets) -> Branch:
    y, _, weight = targets
    assert weight is not None
    if not len(y):
        return Branch(test, 0.0, None)
    outcomes: list[Any] = [] if view.classes else np.average(y, axis=0, weights=weight).tolist()
    for output, labels in enumerate(view.classes):
        totals = np.bincount(y[:, output], weight)
        outcomes.append({labels[code]: totals.item(code) for code in np.flatnonzero(totals).tolist()})
    return Branch(test, float(weight.sum()), outcomes[0] if len(outcomes) == 1 else tuple(outcomes))


def _mean_impurity(impurity: Any, targets: Targets) -> float:
    return float(np.mean([impurity(labels, targets.weight) for labels in targets.y.T]))


def _score_differs(candidate: Candidate, node_gini: float, settings: Settings) -> bool:
    """Whether the textbook's measure would mislead about how the model rated this test."""
    if not candidate.branches:
        return False
    if candidate.score is None:
        return not settings.random_splits and candidate.gain > 1e-9
    textbook = candidate.gain
    if settings.criterion == "gain_ratio":
        textbook = candidate.gain_ratio or 0.0
    elif settings.criterion == "gini":
        textbook = node_gini - (candidate.gini_index or 0.0)
    return not math.isclose(candidate.score, textbook, rel_tol=_TOLERANCE, abs_tol=1e-9)


def _heading(view: TreeView, node: int, targets: Targets) -> str:
    whole = _branch(view, "", targets)
    text = f"Node {node}: {count_text(len(targets.y), 'row')}"
    if whole.weight != len(targets.y):
        text += f" of weight {_amount(whole.weight)}"
    if not view.classes:
        with np.errstate(over="ignore"):
            variance = np.average((targets.y - whole.outcome) ** 2, axis=0, weights=targets.weight).mean()
        return f"{text}; mean {answer_text(whole.outcome, True)}, variance {_figure(variance.item())}"
    impurities = (
        f"entropy {_figure(_mean_impurity(entropy, targets))}, Gini {_figure(_mean_impurity(gini, targets))}"
    )
    if view.tree.n_outputs == 1 and len(whole.outcome) <= MAX_CLASSES:
        text += f" ({_outcome_text(view, whole)})"
    return f"{text}; {impurities}"


def _table_lines(view: TreeView, candidates: list[Candidate], shows_score: bool) -> list[str]:
    """A line for each column, and one more for each further branch."""
    fields = [*(Measures._fields if view.classes else ["gain"]), *["score"] * shows_score]
    rows = [["  column", *(_TITLES[field] for field in fields), "branches"]]
    for candidate in candidates:
        name = printable(candidate.column) if view.is_named else f"x[{candidate.column}]"
        texts = [f"{each.test} ({_outcome_text(view, each)})" for each in candidate.branches[:MAX_LISTED]]
        if len(candidate.branches) > MAX_LISTED:
            texts.append(f"... {len(candidate.branches) - MAX_LISTED:,} more")
        figures = [_figure(getattr(candidate, field)) for field in fields]
        rows.append(
            [("* " if candidate.is_winner else "  ") + name, *figures, texts[0] if texts else "no split"]
        )
        rows += [["", *[""] * len(fields), text] for text in texts[1:]]
    widths = [max(map(_width, cells)) for cells in zip(*rows, strict=True)]
    return [
        "  ".join([name + " " * (widths[0] - _width(name)), *map(str.rjust, figures, widths[1:]), last])
        for name, *figures, last in rows
    ]


def _notes(view: TreeView, node: int, settings: Settings, shows_score: bool) -> list[str]:
    is_leaf = not view.nodes.n_children[node]
    notes = ["This node is a leaf." if is_leaf else "* The tree's test."]
    if shows_score:
        notes.append(
            f"The score is what the model compares: its {settings.criterion} criterion, after any penalty "
            "for a choice among many thresholds or categories."
        )
    if settings.algorithm == "c45":
        notes.append("C4.5 takes the best gain ratio among the tests of at least average gain.")
    if not _is_greedy(view.model):
        notes.append("An optimal tree chooses its tests together. The others listed are CART's.")
    if settings.random_splits or settings.max_features:
        notes.append("The model chose among tests that it drew at random, so a better one may be listed.")
    return notes


def _mismatch_notes(
    view: TreeView, node: int, here: Targets, weight_share: float, settings: Settings
) -> list[str]:
    """A line if the rows, weights or targets are not those that grew the node."""
    nodes = view.nodes
    if len(here.y) != nodes.n_rows[node]:
        grown_with = count_text(nodes.n_rows.item(node), "row")
    else:
        has_its_weight = math.isclose(weight_share, nodes.weight[node] / nodes.weight[0], rel_tol=_TOLERANCE)
        if has_its_weight and _gives_node_value(view, node, here, settings):
            return []
        grown_with = "other weights or targets"
    return [f"The tree was grown with {grown_with} here, so it saw other figures."]


def _gives_node_value(view: TreeView, node: int, here: Targets, settings: Settings) -> bool:
    """Whether these rows have the node's class shares, or its mean."""
    y, n_classes, weight = here
    assert weight is not None
    if settings.monotonic is not None or settings.criterion == "absolute_error":
        return True  # The node's value is clipped, or a median.
    recorded = view.tree.training_value[node, 0]  # The first output will do.
    if n_classes:
        shares = np.bincount(y[:, 0], weight / weight.sum(), len(recorded))
        return np.allclose(shares, recorded, rtol=0, atol=_TOLERANCE)
    return abs(np.average(y[:, 0], weights=weight) - recorded[0]) <= _TOLERANCE * np.abs(y[:, 0]).max()


def _outcome_text(view: TreeView, branch: Branch) -> str:
    if branch.outcome is None:
        return "no rows"
    size = f"weight {_amount(branch.weight)}" if view.is_weighted else count_text(round(branch.weight), "row")
    if isinstance(branch.outcome, float):
        return f"{size}, mean {answer_text(branch.outcome, True)}"
    if isinstance(branch.outcome, tuple) or len(branch.outcome) > MAX_CLASSES:
        return size
    return ", ".join(f"{printable(label)}: {_amount(weight)}" for label, weight in branch.outcome.items())


def _amount(weight: float) -> str:
    return short_number_text(weight, 2)


def _figure(number: float | None) -> str:
    if number is None:
        return "-"
    return f"{number:.{_DECIMALS}f}" if number == 0 or 0.001 <= abs(number) < 1e16 else f"{number:.1e}"


def _width(text: str) -> int:
    """In a terminal, where Chinese, Japanese and Korean letters take two places."""
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
