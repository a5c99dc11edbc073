"""What a branch asks of a cell, how the branches on a path merge, and how that reads."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .formatting import MAX_LISTED, category_text, full_set_text, moment_text, set_text, short_number_text
from .preorder import Preorder
from .view import ModelView, TreeView

_FRACTIONAL_ROWS_NOTE = (
    "A row with a missing cell takes every branch, in proportion to the branch's training weight."
)
_SMOOTHED_NOTE = "Shares and values are smoothed towards those of the nodes above."
_OR_MISSING = " or missing"


class DefaultBranch(NamedTuple):
    """The branch of a split that takes missing cells, and with them every category that is not listed."""

    branch: int
    branch_of_code: dict[int, int]  # for the categories that the split lists

    def takes(self, code: int) -> bool:
        return self.branch_of_code.get(code, self.branch) == self.branch

    def excluded_codes(self) -> set[int]:
        return {code for code, branch in self.branch_of_code.items() if branch != self.branch}


class Condition(NamedTuple):
    """The cells of one column that pass: `low < cell <= high`, and for categories only some codes.

    Without `default_branches`, exactly the categories in `codes` pass. With them, a category passes if each
    of those branches takes it, and `codes` holds only the ones that the split lists by name.
    """

    column: int
    missing: bool  # whether a missing cell passes
    low: float | None = None
    high: float | None = None
    codes: Sequence[int] | None = None
    default_branches: tuple[DefaultBranch, ...] = ()

    @property
    def tests_a_set(self) -> bool:
        return self.codes is not None or bool(self.default_branches)

    def and_then(self, later: "Condition") -> "Condition":
        """What passes this condition and a later one on the same column."""
        low = max((bound for bound in (self.low, later.low) if bound is not None), default=None)
        high = min((bound for bound in (self.high, later.high) if bound is not None), default=None)
        merged = Condition(self.column, self.missing and later.missing, low, high)
        defaults = self.default_branches + later.default_branches
        exact = [part.codes for part in (self, later) if part.codes is not None and not part.default_branches]
        if not exact:
            return merged._replace(default_branches=defaults)
        codes = exact[0] if len(exact) == 1 else sorted(set(exact[0]).intersection(exact[1]))
        for default in defaults:
            codes = list(filter(default.takes, codes))
        return merged._replace(codes=codes)


def branches(view: ModelView, node: int) -> list[Condition]:
    """The condition of each branch of an inner node."""
    nodes = view.nodes
    column = nodes.feature.item(node)
    threshold = nodes.threshold.item(node)
    missing = nodes.missing_branch.item(node)
    if not math.isnan(threshold):
        return [
            Condition(column, missing == 0, high=threshold),
            Condition(column, missing == 1, low=threshold),
        ]
    routes = view.routes(node)
    conditions = [Condition(column, False, codes=codes) for codes in routes]
    if missing >= 0:
        branch_of_code = {code: branch for branch, codes in enumerate(routes) for code in codes}
        default = DefaultBranch(missing, branch_of_code)
        is_the_rest = len(branch_of_code) == 1 and not routes[missing]  # One level stands against all others.
        listed = None if is_the_rest else routes[missing]
        conditions[missing] = Condition(column, True, codes=listed, default_branches=(default,))
    return conditions


def incoming_conditions(view: TreeView, visits: Preorder) -> list[Condition]:
    """The condition that leads to each visit but the first."""
    outgoing = [
        [] if is_end else branches(view, node)
        for node, is_end in zip(visits.node, visits.is_end, strict=True)
    ]
    return [
        outgoing[parent][branch] for parent, branch in zip(visits.parent[1:], visits.branch[1:], strict=True)
    ]


class ConditionFormatter:
    """Conditions as text, for the thresholds of the nodes `shown`.

    A threshold gets more than `decimals` places if it would otherwise read like another on its column.
    """

    def __init__(
        self,
        view: ModelView,
        shown: Sequence[int],
        decimals: int | None,
        show_missing: bool | str = True,
        number_text: Callable[[float, int | None], str] = short_number_text,
        shorten_sets: bool = True,
    ) -> None:
        self.view = view
        self.columns = view.columns
        self.marked = view.marks_missing(show_missing)
        self.set_text = set_text if shorten_sets else full_set_text
        self.number_text = number_text
        self.decimals = decimals
        self.places = {} if decimals is None else _extra_places(view, np.asarray(shown, np.intp), decimals)

    def test(self, condition: Condition) -> str:
        """The condition without its column's name, such as "<= 3.5 or missing". It has one bound at most."""
        column, missing, low, high, _, _ = condition
        if low is None and high == math.inf and not condition.tests_a_set:
            return "is anything" if missing else "is not missing"
        if not self.is_range(condition):
            text = self._membership(condition)
        elif low == math.inf or (low is not None and high is not None and low >= high):
            text = ""
        else:
            text = f"<= {self.bound(column, high)}" if low is None else f"> {self.bound(column, low)}"
        if not text:
            return "is missing" if missing else "in {}"
        return text + _OR_MISSING if missing and column in self.marked else text

    def edges(self, visits: Preorder) -> list[str]:
        """The `test` that leads to each visit but the first."""
        nodes = self.view.nodes
        inner = visits.inner
        is_number = np.array([column.kind == "number" for column in self.columns])
        is_plain = is_number[nodes.feature[inner]] & (nodes.threshold[inner] < math.inf)
        facts = (
            array[inner].tolist()
            for array in (nodes.feature, nodes.threshold, nodes.first_child, nodes.missing_branch)
        )
        texts = [""] * len(nodes.feature)
        for node, plain, column, threshold, first, missing in zip(
            inner, is_plain.tolist(), *facts, strict=True
        ):
            if plain:  # Nearly all of a large tree. Both sides share one number.
                bound = self.bound(column, threshold)
                texts[first] = "<= " + bound
                texts[first + 1] = "> " + bound
                if missing >= 0 and column in self.marked:
                    texts[first + missing] += _OR_MISSING
            else:
                for child, condition in enumerate(branches(self.view, node), first):
                    texts[child] = self.test(condition)
        return list(map(texts.__getitem__, visits.node[1:]))

    def notes(self) -> list[str]:
        """What a reader of the tree must know beyond its tests and figures."""
        notes = [_SMOOTHED_NOTE] if isinstance(self.view, TreeView) and self.view.tree.smoothing else []
        if self.view.has_fractional_rows and any(column in self.marked for column in self.view.tested):
            notes.append(_FRACTIONAL_ROWS_NOTE)
        return notes

    def clause(self, name: str, condition: Condition) -> str:
        """A merged condition with its column's name, such as "2 < x <= 3.5"."""
        column, missing, low, high, _, _ = condition
        if low is not None and high is not None and low < high < math.inf and self.is_range(condition):
            text = f"{self.bound(column, low)} < {name} {self.test(condition._replace(low=None))}"
        else:
            text = f"{name} {self.test(condition)}"
        return f"({text})" if missing and column in self.marked and text.endswith(_OR_MISSING) else text

    def bound(self, column: int, number: float | None) -> str:
        assert number is not None
        if self.columns[column].kind == "number":
            return self.number_text(number, self.places.get((column, number), self.decimals))
        if categories := self.columns[column].categories:
            return category_text(categories[code_range(len(categories), None, number).stop - 1])
        return moment_text(self.columns[column].decode(number))

    def is_range(self, condition: Condition) -> bool:
        """Whether it reads best as bounds: so do names and ids, which are split in their order."""
        column = self.columns[condition.column]
        if column.categories is None:
            return column.kind != "boolean"
        is_long = len(column.categories) > 2 * MAX_LISTED or bool(column.redacted_kinds)
        return is_long and not condition.tests_a_set

    def _membership(self, condition: Condition) -> str:
        column, _, low, high, codes, defaults = condition
        categories = self.columns[column].categories or (False, True)
        within = code_range(len(categories), low, high)
        if codes is not None:
            codes = codes if low is None and high is None else [code for code in codes if code in within]
        elif not defaults:
            codes = within
        else:
            excluded = set().union(*(default.excluded_codes() for default in defaults))
            are_others_many = len(categories) > 2 * len(excluded) or self.columns[column].redacted_kinds
            if len(within) == len(categories) and are_others_many:
                return f"not in {self.set_text(categories, sorted(excluded))}"
            codes = [code for code in within if code not in excluded]
        if len(codes) == 1 and (self.columns[column].kind == "boolean" or self.view.is_multiway):
            return f"= {category_text(categories[codes[0]])}"
        return f"in {self.set_text(categories, codes)}" if codes else ""


def code_range(count: int, low: float | None, high: float | None) -> range:
    """The codes below `count` for which `low < code <= high`."""

    def above(bound: float) -> int:
        return math.floor(min(max(bound, -1), count - 1)) + 1

    return range(0 if low is None else above(low), count if high is None else above(high))


def _extra_places(view: ModelView, shown: np.ndarray, decimals: int) -> dict[tuple[int, float], int]:
    """The decimal places for each (column, threshold) that `decimals` would not tell from its neighbours."""
    shown = shown[np.isfinite(view.nodes.threshold[shown])]
    column = view.nodes.feature[shown]
    threshold = view.nodes.threshold[shown]
    order = np.lexsort((threshold, column))
    column = column[order]
    threshold = threshold[order]
    with np.errstate(over="ignore"):
        steps = np.diff(threshold)
    # Midpoints of different pairs of float32 values differ by rounding alone; those are one threshold.
    noise = np.minimum(np.abs(threshold[1:]) * 2.0**-22, 1e-3 * 10.0**-decimals)
    is_new = (column[1:] != column[:-1]) | (steps > noise)
    gaps = np.where(column[1:] == column[:-1], steps, np.inf)[is_new]
    gaps = np.concatenate([[np.inf], gaps, [np.inf]])  # Distinct threshold i lies between gaps i and i + 1.
    distinct_index = np.cumsum(np.append(False, is_new))[: len(threshold)]
    nearest = np.minimum(gaps[:-1], gaps[1:])[distinct_index]
    close = nearest < 0.999 * 10.0**-decimals
    places = np.ceil(-np.log10(nearest[close]) - 1e-3).astype(int)
    # `number_text` counts from a small number's first digit.
    size = np.abs(threshold[close])
    leading_zeros = np.ceil(-np.log10(np.where((size > 0) & (size < 0.1), size, 0.5))).astype(int) - 1
    keys = zip(column[close].tolist(), threshold[close].tolist(), strict=True)
    return dict(zip(keys, np.maximum(places - leading_zeros, decimals).tolist(), strict=True))
