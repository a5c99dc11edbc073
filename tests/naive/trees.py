"""Slow, plain versions of prediction and pruning, written from the definitions."""

from statistics import NormalDist

import numpy as np


def children(nodes, node):
    return list(range(nodes.first_child[node], nodes.first_child[node] + nodes.n_children[node]))


def branch_of(nodes, node, row):
    """The branch that a row takes, or -1 if it takes them all."""
    cell = float(row[nodes.feature[node]])
    span = slice(*nodes.route_offsets[node : node + 2])
    routes = dict(zip(nodes.route_code[span].tolist(), nodes.route_branch[span].tolist(), strict=True))
    if routes or np.isnan(cell):
        return routes.get(cell, nodes.missing_branch[node])
    return 0 if cell <= nodes.threshold[node] else 1


def visits(nodes, row, cut=(), node=0, share=1.0):
    """(node, share, is it a leaf) for every node that the row reaches, with the nodes in `cut` as leaves."""
    below = [] if node in cut else children(nodes, node)
    yield node, share, not below
    if below:
        branch, total = branch_of(nodes, node, row), sum(nodes.weight[below])
        for index, child in enumerate(below):
            if index == branch:
                yield from visits(nodes, row, cut, child, share)
            elif branch == -1 and nodes.weight[child] > 0:
                yield from visits(nodes, row, cut, child, share * (nodes.weight[child] / total))


def value(nodes, row):
    return sum(share * nodes.value[node] for node, share, is_leaf in visits(nodes, row) if is_leaf)


def leaf(nodes, row, node=0):
    while below := children(nodes, node):
        branch = branch_of(nodes, node, row)
        node = below[branch if branch >= 0 else nodes.weight[below].argmax()]
    return node


def outline(nodes, cut=(), node=0):
    """The tests of a tree as nested tuples, whatever the order of its nodes."""
    below = [] if node in cut else children(nodes, node)
    if not below:
        return ()
    return (int(nodes.feature[node]), str(nodes.threshold[node]), *(outline(nodes, cut, c) for c in below))


def validation_cuts(nodes, method, score):
    """The nodes that become leaves, found by calling `score(cut)` on the whole tree for every decision."""
    cut = set()

    def top_down(node):
        if below := children(nodes, node):
            if score(cut | set(below)) > score(cut | {node}) + 1e-10:
                for child in below:
                    top_down(child)
            else:
                cut.add(node)

    def bottom_up(node):
        if below := children(nodes, node):
            for child in below:
                bottom_up(child)
            if score(cut | {node}) > score(cut) + (1e-10 if method == "post" else -1e-10):
                cut.add(node)

    (top_down if method == "pre" else bottom_up)(0)
    return cut


def cheapest_pruning(nodes, alpha, node=0):
    """The least risk + alpha * leaves, and the cuts that give it."""
    as_leaf = nodes.weight[node] * nodes.impurity[node] / nodes.weight[0] + alpha
    below = [cheapest_pruning(nodes, alpha, child) for child in children(nodes, node)]
    cost = sum(cost for cost, _ in below)
    return (cost, set().union(*(cut for _, cut in below))) if below and cost < as_leaf else (as_leaf, {node})


def pessimistic_errors(W, E, confidence):
    if W < 1e-6:
        return 0.0
    if E < 1:
        return (1 - E) * W * (1 - confidence ** (1 / W)) + E * max(pessimistic_errors(W, 1, confidence), 1)
    if E + 0.5 >= W:
        return W
    z, f = NormalDist().inv_cdf(1 - confidence), (E + 0.5) / W
    return W * (f + z * z / (2 * W) + z * np.sqrt(f * (1 - f) / W + z * z / (4 * W * W))) / (1 + z * z / W)


def prune_like_c45(nodes, X, y, weight, confidence, raising):
    """The pruned tree's outline and each leaf's weight. A tree is (a node of `nodes`, its subtrees)."""

    def split(tree, rows):
        taken = [branch_of(nodes, tree[0], X[row]) for row, _ in rows]
        parts = [[pair for pair, at in zip(rows, taken, strict=True) if at == b] for b in range(len(tree[1]))]
        missing = [pair for pair, at in zip(rows, taken, strict=True) if at == -1]
        known = np.array([total(part) for part in parts])
        shares = known / known.sum() if known.sum() >= 1e-6 else np.full(len(parts), 1 / len(parts))
        return [
            part + [(row, w * share) for row, w in missing if share > 1e-6]
            for part, share in zip(parts, shares, strict=True)
        ]

    def total(rows):
        return sum(w for _, w in rows)

    def at_leaves(tree, rows):
        if not tree[1]:
            return [rows]
        return [part for pair in zip(tree[1], split(tree, rows), strict=True) for part in at_leaves(*pair)]

    def errors(tree, rows):
        result = 0.0
        for part in at_leaves(tree, rows):
            majority = max(total([pair for pair in part if y[pair[0]] == label]) for label in set(y))
            result += pessimistic_errors(total(part), total(part) - majority, confidence)
        return result

    def prune(tree, rows):
        if not tree[1]:
            return tree
        parts = split(tree, rows)
        tree = tree[0], [prune(*pair) for pair in zip(tree[1], parts, strict=True)]
        heaviest = 0
        for index, part in enumerate(parts):
            heaviest = index if total(parts[heaviest]) - total(part) < 1e-6 else heaviest
        as_leaf, kept = errors((None, []), rows), errors(tree, rows)
        raised = errors(tree[1][heaviest], rows) if raising else np.inf
        if as_leaf - min(kept, raised) - 0.1 < 1e-6:
            return None, []
        return prune(tree[1][heaviest], rows) if raised - kept - 0.1 < 1e-6 else tree

    def nest(node):
        return node, [nest(child) for child in children(nodes, node)]

    def tests(tree):
        node, below = tree
        return (int(nodes.feature[node]), str(nodes.threshold[node]), *map(tests, below)) if below else ()

    rows = list(enumerate(weight))
    pruned = prune(nest(0), rows)
    return tests(pruned), [total(part) for part in at_leaves(pruned, rows)]


def leaves_in_order(nodes, node=0):
    return [at for child in children(nodes, node) for at in leaves_in_order(nodes, child)] or [node]
