"""Where boxes go: subtrees packed as closely as their outlines allow (Reingold and Tilford, 1981)."""

from typing import NamedTuple

from .preorder import Preorder


class Outline(NamedTuple):
    """The left and right edge of a subtree at each level, deepest first, less a shift that all levels share.

    Adding a parent appends a level, and a move changes only the shift, so packing takes linear time.
    """

    left: list[float]
    right: list[float]
    shift: float


def centres(visits: Preorder, widths: list[float], gap: float) -> list[float]:
    """The horizontal centre of each visit's box. The leftmost edge is 0; boxes are at least `gap` apart."""
    below: list[list[int]] = [[] for _ in widths]
    for visit, parent in enumerate(visits.parent[1:], 1):
        below[parent].append(visit)

    x = [0.0] * len(widths)  # from the parent's centre, at first
    outlines: dict[int, Outline] = {}
    for visit in reversed(range(len(widths))):
        packed = Outline([], [], 0.0)
        middle = 0.0
        if below[visit]:
            first, *others = below[visit]
            packed = outlines.pop(first)
            for child in others:
                x[child], packed = _place_beside(packed, outlines.pop(child), gap)
            middle = x[below[visit][-1]] / 2
            for child in below[visit]:
                x[child] -= middle
        shift = packed.shift - middle
        packed.left.append(-widths[visit] / 2 - shift)
        packed.right.append(widths[visit] / 2 - shift)
        outlines[visit] = packed._replace(shift=shift)

    x[0] = -min(outlines[0].left) - outlines[0].shift
    for visit, parent in enumerate(visits.parent[1:], 1):
        x[visit] += x[parent]
    return x


def _place_beside(old: Outline, new: Outline, gap: float) -> tuple[float, Outline]:
    """How far right `new` must move to clear `old`, and their joint outline, in the deeper one's lists."""
    shared = range(-min(len(old.left), len(new.left)), 0)
    new_shift = max(old.right[level] - new.left[level] for level in shared) + old.shift + gap
    move = new_shift - new.shift
    if len(old.left) >= len(new.left):
        for level in shared:
            old.right[level] = new.right[level] + new_shift - old.shift
        return move, old
    for level in shared:
        new.left[level] = old.left[level] + old.shift - new_shift
    return move, new._replace(shift=new_shift)
