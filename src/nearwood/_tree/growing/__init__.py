"""One grower for CART, ID3 and C4.5. Start at fit.py; docs/architecture.md leads through the rest."""

from .data.prepared import PreparedData
from .fit import grow, grow_subtree, score_columns

__all__ = ["PreparedData", "grow", "grow_subtree", "score_columns"]
