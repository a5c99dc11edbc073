"""The tree of least cost at a given depth. Start at fit.py; docs/architecture.md leads through the rest."""

from .fit import Goal, find_optimal_tree

__all__ = ["Goal", "find_optimal_tree"]
