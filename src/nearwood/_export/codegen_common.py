"""What the exports that run elsewhere share: missing cells, categories as plain input, and two-way tests."""

import contextlib
import math
import re
from collections.abc import Iterator
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from .._data import Column
from .._data.categories import NARROW_FLOATS, category_key
from .._data.scalars import MAX_EXACT_INT, as_written, is_zoned, seconds_of
from .._data.spelling import Text, as_text, parse_text
from .._tree.nodes import ALL_BRANCHES, Nodes
from .._tree.topology import parents, replace_by_heaviest, sum_of_children
from .view import ModelView

_WHOLE_BIN_EDGE = re.compile(r"(?<![\d.])\d+(?=[,)\]])")


def heaviest_for_missing(nodes: Nodes) -> np.ndarray:
    """`missing_branch`, with the first of the heaviest branches where a row would take all, as in `apply`."""
    nodes = nodes._replace(missing_branch=nodes.missing_branch.copy())
    replace_by_heaviest(nodes, ALL_BRANCHES)
    return nodes.missing_branch


def single_branch_for_missing(view: ModelView, missing: str, target: str) -> np.ndarray:
    """`missing_branch` for a target in which a row reaches exactly one leaf."""
    if missing not in ("exact", "heaviest"):
        raise ValueError(f'missing must be "exact" or "heaviest", not {missing!r}.')
    if view.has_fractional_rows and missing == "exact":
        raise ValueError(
            f"C4.5 answers a row with a missing cell or an unseen category by blending several leaves, which "
            f'{target} cannot do. Pass missing="heaviest" to send such rows down the heaviest branch, which '
            "leaves all other rows exact, or use export_c or export_python."
        )
    return heaviest_for_missing(view.nodes)


def branch_shares(nodes: Nodes) -> np.ndarray:
    """The fraction of a row with a missing cell that each node takes from its parent, in C4.5."""
    parent = parents(nodes)
    total = sum_of_children(parent, nodes.weight)[parent]
    is_first = nodes.first_child[parent] == np.arange(len(parent))
    return np.divide(nodes.weight, total, out=is_first.astype(float), where=total > 0)


def category_numbers(column: Column) -> list[float] | None:
    """A column's categories as doubles, with times in seconds; None unless that tells them all apart."""
    categories = column.categories or ()
    kinds = column.value_kinds
    if kinds <= {"number", "boolean"}:
        fit = all(isinstance(value, float) or abs(value) < MAX_EXACT_INT for value in categories)
        return list(map(float, categories)) if fit else None
    return list(map(seconds_of, categories)) if kinds in ({"datetime"}, {"duration"}) else None


def holds_text(column: Column) -> bool:
    """Whether an export takes this column's cells as text, not as doubles."""
    return column.categories is not None and category_numbers(column) is None


def is_zoned_column(column: Column) -> bool:
    """Whether the column's dates, or the dates among its categories, have a time zone."""
    return column.zoned or any(map(is_zoned, (column.categories or ())[:1]))


def number_codes(column: Column) -> dict[float, int]:
    """The code of every double that the model takes for one of the column's categories.

    Those are the categories that are numbers or times, the numbers that text such as "02134" spells, and the
    same fractions in another precision: the float32 nearest to 0.1 is the category 0.1.
    """
    numbers = category_numbers(column)
    codes = {} if numbers is None else {number: code for code, number in enumerate(numbers)}
    for category in column.categories or ():
        number = parse_text(category) if isinstance(category, Text) else category
        if not isinstance(number, int | float) or not abs(number) < MAX_EXACT_INT:
            continue
        written = [float(number), *(as_written(float(number), width) for width in NARROW_FLOATS)]
        with np.errstate(over="ignore"):
            rounded = [float(width(each)) for each in written for width in NARROW_FLOATS]
        for spelling in dict.fromkeys([*written, *rounded]):
            with contextlib.suppress(ValueError):  # Two texts may spell one number, which then is neither.
                if not math.isnan(code := column.encode_cell(spelling)):
                    codes.setdefault(spelling, int(code))
    return codes


def category_texts(view: ModelView, at: int, target: str) -> list[str]:
    """A column's categories as text, where `category_numbers` cannot serve."""
    return distinct_texts(
        view.columns[at].categories or (), f"the categories of column {view.keys[at]!r}", target
    )


def text_codes(view: ModelView, at: int, target: str) -> dict[str, int]:
    """The code of each category's text, and of the other usual spellings that the model takes for it.

    Beside words, the category 2 is also "2.0" and True is also "1". The bin "(0, 5]" is also "(0.0, 5.0]".
    """
    column = view.columns[at]
    codes = {text: code for code, text in enumerate(category_texts(view, at, target))}
    for category in column.categories or ():
        for text in _other_spellings(category):
            with contextlib.suppress(ValueError):
                if not math.isnan(code := column.encode_cell(text)):
                    codes.setdefault(text, int(code))
    return codes


def _other_spellings(category: Any) -> list[str]:
    if isinstance(category, date):
        return [category.isoformat(), f"{category:%Y-%m-%d}", f"{category:%Y-%m-%d} 00:00:00"]
    if isinstance(category, str) and category.startswith(("(", "[")):
        plain = category_key(category)
        return [plain, _WHOLE_BIN_EDGE.sub(r"\g<0>.0", plain)]
    if not isinstance(category, int | float) or category % 1 != 0:
        return []
    texts = [f"{int(category)}", f"{int(category)}.0"]
    if category in (0, 1):
        word = str(bool(category))
        texts += [word, word.lower(), word.upper()]
    return texts


def distinct_texts(values: Any, what: str, target: str) -> list[str]:
    texts = [as_text(value) if isinstance(value, Text) else str(value) for value in values]
    if len(set(texts)) < len(texts):
        raise ValueError(
            f"{target} needs {what} as text, but some of them, like 1 and '1', are the same text."
        )
    check_text("".join(texts), what, target)
    return texts


def check_text(text: str, what: str, target: str) -> None:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise ValueError(f"{target} cannot hold {what}: there is a NUL, or text that is not valid Unicode.")


class BinaryTree(NamedTuple):
    """The tree with two branches at every test. Our nodes keep their numbers; multiway ones add more."""

    left: np.ndarray  # -1 at leaves
    right: np.ndarray
    source: np.ndarray  # our node that this one is, or is part of
    missing_left: np.ndarray
    members: dict[int, list[int]]  # for a test of categories: the codes that do not go where missing cells go
    added: list[range]  # for each added node, our nodes that it leads to
    roots: np.ndarray  # one, unless these are the trees of a forest

    def levels(self) -> Iterator[np.ndarray]:
        """The nodes at each depth, from the roots down."""
        level = self.roots
        while len(level):
            yield level
            inner = level[self.left[level] >= 0]
            level = np.concatenate([self.left[inner], self.right[inner]])

    def depth(self) -> int:
        return sum(1 for _ in self.levels()) - 1


def to_binary_tree(view: ModelView, missing_branch: np.ndarray) -> BinaryTree:
    """Halve each multiway test until two branches are left, which adds only log2(branches) levels."""
    nodes = view.nodes
    n_nodes = len(nodes.feature)
    size = 2 * int(np.count_nonzero(nodes.n_children == 0)) - len(view.roots)
    tree = BinaryTree(
        left=np.empty(size, np.intp),
        right=np.empty(size, np.intp),
        source=np.arange(size),
        missing_left=np.empty(size, bool),
        members={},
        added=[],
        roots=view.roots,
    )
    is_inner = nodes.n_children > 0
    tree.left[:n_nodes] = nodes.first_child
    tree.right[:n_nodes] = nodes.first_child + is_inner
    tree.missing_left[:n_nodes] = (missing_branch == 0) & is_inner

    for node in np.flatnonzero(np.diff(nodes.route_offsets)).tolist():
        routes = view.routes(node)
        first_child = nodes.first_child.item(node)
        pending = [(node, range(len(routes)))]  # A node of the binary tree, and the branches below it.
        while pending:
            at, group = pending.pop()
            middle = len(group) // 2
            left_half, right_half = group[:middle], group[middle:]
            missing_left = missing_branch.item(node) in left_half
            other_half = right_half if missing_left else left_half
            tree.source[at] = node
            tree.missing_left[at] = missing_left
            tree.members[at] = [code for branch in other_half for code in routes[branch]]
            for side, half in ((tree.left, left_half), (tree.right, right_half)):
                if len(half) == 1:
                    side[at] = first_child + half[0]
                else:
                    new_node = n_nodes + len(tree.added)
                    side[at] = new_node
                    pending.append((new_node, half))
                    tree.added.append(range(first_child + half.start, first_child + half.stop))
    return tree
