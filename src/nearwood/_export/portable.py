"""What the exports that run elsewhere share: missing cells, categories as plain input, and two-way tests."""

from typing import Any, NamedTuple

import numpy as np

from .._data import Column
from .._data.scalars import kind_of, seconds_of
from .._tree.nodes import ALL_BRANCHES, Nodes
from .._tree.topology import parents, sum_of_children
from .view import TreeView


def heaviest_for_missing(nodes: Nodes) -> np.ndarray:
    """`missing_branch`, with the first of the heaviest branches where a row would spread, as in `apply`."""
    branch = nodes.missing_branch.copy()
    for node in np.flatnonzero(branch == ALL_BRANCHES).tolist():
        first = nodes.first_child[node]
        branch[node] = nodes.weight[first : first + nodes.n_children[node]].argmax()
    return branch


def one_way_for_missing(view: TreeView, missing: str, target: str) -> np.ndarray:
    """`missing_branch` for a target in which a row reaches exactly one leaf."""
    if missing not in ("exact", "heaviest"):
        raise ValueError(f'missing must be "exact" or "heaviest", not {missing!r}.')
    if view.spreads and missing == "exact":
        raise ValueError(
            f"C4.5 answers a row with a missing cell or an unseen category by blending several leaves, which "
            f'{target} cannot do. Pass missing="heaviest" to send such rows down the heaviest branch, which '
            "leaves all other rows exact, or use export_c or export_python."
        )
    return heaviest_for_missing(view.nodes)


def spread_shares(nodes: Nodes) -> np.ndarray:
    """The part of a spreading row that each node takes from its parent."""
    parent = parents(nodes)
    total = sum_of_children(parent, nodes.weight)[parent]
    is_first = nodes.first_child[parent] == np.arange(len(parent))
    return np.divide(nodes.weight, total, out=is_first.astype(float), where=total > 0)


def category_numbers(column: Column) -> list[float] | None:
    """A column's categories as doubles, with times in seconds; None unless that tells them all apart."""
    categories = column.categories or ()
    kinds = set(map(kind_of, categories))
    if kinds <= {"number", "boolean"}:
        fit = all(isinstance(value, float) or abs(value) < 2**53 for value in categories)
        return list(map(float, categories)) if fit else None
    return list(map(seconds_of, categories)) if kinds in ({"datetime"}, {"duration"}) else None


def category_texts(view: TreeView, at: int, target: str) -> list[str]:
    """A column's categories as text, where `category_numbers` cannot serve."""
    return distinct_texts(
        view.columns[at].categories or (), f"the categories of column {view.keys[at]!r}", target
    )


def distinct_texts(values: Any, what: str, target: str) -> list[str]:
    texts = [
        value.decode(errors="surrogateescape") if isinstance(value, bytes) else str(value) for value in values
    ]
    if len(set(texts)) < len(texts):
        raise ValueError(
            f"{target} needs {what} as text, but some of them, like 1 and '1', are the same text."
        )
    check_text("".join(texts), what, target)
    return texts


def check_text(text: str, what: str, target: str) -> None:
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise ValueError(f"{target} cannot hold {what}: there is a NUL, or text that is not valid Unicode.")


class Binary(NamedTuple):
    """The tree with two branches at every test. Our nodes keep their numbers; multiway ones add more."""

    left: np.ndarray  # -1 at leaves
    right: np.ndarray
    source: np.ndarray  # our node that this one is, or is part of
    missing_left: np.ndarray
    members: dict[int, list[int]]  # for a test of categories: the codes that do not go where missing cells go
    added: list[range]  # for each added node, our nodes that it leads to

    def depth(self) -> int:
        level, depth = np.zeros(1, np.intp), 0
        while len(level := level[self.left[level] >= 0]):
            level, depth = np.concatenate([self.left[level], self.right[level]]), depth + 1
        return depth


def binary(view: TreeView, missing_branch: np.ndarray) -> Binary:
    """Halve each multiway test until two branches are left, which adds only log2(branches) levels."""
    nodes, count = view.nodes, view.tree.node_count
    size = 2 * view.tree.n_leaves - 1
    left = np.empty(size, np.intp)
    right = np.empty(size, np.intp)
    source = np.arange(size)
    missing_left = np.empty(size, bool)
    left[:count], right[:count] = nodes.first_child, nodes.first_child + (nodes.n_children > 0)
    missing_left[:count] = (missing_branch == 0) & (nodes.n_children > 0)
    members: dict[int, list[int]] = {}
    added: list[range] = []
    for node in np.flatnonzero(np.diff(nodes.route_offsets)).tolist():
        routes, first, missing = view.routes(node), nodes.first_child.item(node), missing_branch.item(node)
        pending = [(node, range(len(routes)))]
        while pending:
            at, group = pending.pop()
            halves = group[: len(group) // 2], group[len(group) // 2 :]
            source[at], missing_left[at] = node, missing in halves[0]
            members[at] = [code for branch in halves[missing in halves[0]] for code in routes[branch]]
            for side, half in zip((left, right), halves, strict=True):
                side[at] = first + half[0] if len(half) == 1 else count + len(added)
                if len(half) > 1:
                    pending.append((count + len(added), half))
                    added.append(range(first + half.start, first + half.stop))
    return Binary(left, right, source, missing_left, members, added)
