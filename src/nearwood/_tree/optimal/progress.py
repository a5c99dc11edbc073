"""What `verbose=True` prints during the search."""

import math
import sys

from ..._runtime import Progress, work_clock


class SearchProgress(Progress):
    """Shows the best cost so far and its gap, in place of a share done."""

    def __init__(self, total_weight: float, ccp_alpha: float, enabled: bool) -> None:
        super().__init__("Best tree", total_weight, enabled)
        self.cost = self.bound = 0.0  # In the search's units, which put no price on the first leaf.
        self._ccp_alpha = ccp_alpha
        self._shown = -math.inf  # CART's tree is shown at once.

    def _show(self, share: float, end: str) -> None:
        self._shown = work_clock()
        cost = self.cost / self._total + self._ccp_alpha
        gap = (self.cost - self.bound) / self._total
        line = f"{self._label}: {'cost' if self._ccp_alpha else 'error'} {cost:.6f}, optimality gap {gap:.6f}"
        print(f"{line}, after {self._shown - self._began:.1f} s", end=end, file=sys.stderr, flush=True)
