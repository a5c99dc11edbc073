"""A criterion, set to the statistics that are being divided, and arithmetic on such statistics."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ...settings import Settings
from ..records import unshared_zeros, unsigned
from .statistics import SUMS, WEIGHT, Layout, new_layout

GINI, ENTROPY, SQUARED_ERROR, POISSON, ABSOLUTE_ERROR = range(5)
KINDS = {
    "gini": GINI,
    "entropy": ENTROPY,
    "gain_ratio": ENTROPY,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON,
    "absolute_error": ABSOLUTE_ERROR,
}
LAST_WITH_BOUNDS = POISSON  # bounds.py knows the criteria up to this one. Any later one scores every cut.

_RELATIVE_ROUNDING = 1e-14  # Some 45 units in the last place: more than the few steps of a deviation lose.
_MAX_TARGET_SUM = 2.0**52  # In fixed point.
_STATE = np.dtype([("n_active", "i8"), ("rounding", "f8")], align=True)


class Criterion(Struct):
    """One thread's. Call `set_total` before asking for a gain or a bound."""

    is_classifier: bool
    single_sum: bool
    kind: int
    n_outputs: int
    class_starts: np.ndarray  # As in `Layout`.
    total: np.ndarray  # The statistics that are being divided.
    mean: np.ndarray  # Each of them over the total weight: a class's share, or a mean target.
    active: np.ndarray  # The indices of those that matter. A class that is absent adds nothing to any gain.
    state: np.ndarray  # One record: how many are active, and the most that rounding changes a deviation by.


def layout_for(n_classes: tuple[int, ...], n_outputs: int, settings: Settings) -> Layout:
    has_bounds = KINDS[settings.criterion] <= LAST_WITH_BOUNDS
    return new_layout(n_classes, n_outputs, has_bounds, settings.is_multiway)


def new_criterion(name: str, layout: Layout) -> Criterion:
    total, mean, active = unshared_zeros(3 * layout.n_stats).reshape(3, -1)
    return Criterion(
        is_classifier=layout.is_classifier,
        single_sum=layout.single_sum,
        kind=KINDS[name],
        n_outputs=layout.value_shape[0],
        class_starts=layout.class_starts,
        total=total,
        mean=mean,
        active=active.view(np.uint64),
        state=unshared_zeros(1, _STATE),
    )


@inline_subkernel
def is_entropy_or_poisson(criterion: Criterion) -> bool:
    """These two share their formulas, as Gini impurity and squared error share theirs."""
    if criterion.is_classifier:
        return criterion.kind == ENTROPY
    return criterion.kind == POISSON


@subkernel
def set_total(criterion: Criterion, total: np.ndarray) -> None:
    """Make these the statistics that the next splits divide."""
    zero_matters = not (criterion.is_classifier or criterion.kind == POISSON)  # Targets can cancel out.
    weight, n_active = total[WEIGHT], 0
    for k in range(len(total)):
        criterion.total[k] = total[k]
        criterion.mean[k] = total[k] / weight
    for k in range(0 if criterion.single_sum else len(total)):
        criterion.active[unsigned(n_active)] = k
        n_active += (total[k] > 0) | zero_matters
    state = criterion.state[0]
    state.n_active = n_active
    state.rounding = _RELATIVE_ROUNDING * (total[WEIGHT] if criterion.is_classifier else _MAX_TARGET_SUM)


@inline_subkernel
def n_active_stats(criterion: Criterion) -> int:
    if criterion.single_sum:
        return SUMS + 1
    return criterion.state[0].n_active


@inline_subkernel
def active_stat(criterion: Criterion, j: int) -> np.uint64:
    """The index of the j-th active statistic. The count and the weight come first, then the sums."""
    if criterion.single_sum:
        return unsigned(j)
    return criterion.active[unsigned(j)]


@inline_subkernel
def clear_stats(criterion: Criterion, out: np.ndarray) -> None:
    for j in range(n_active_stats(criterion)):
        out[active_stat(criterion, j)] = 0.0


@inline_subkernel
def set_stats(criterion: Criterion, out: np.ndarray, stats: np.ndarray, factor: float) -> None:
    """`out = factor * stats`, in the active statistics only."""
    for j in range(n_active_stats(criterion)):
        k = active_stat(criterion, j)
        out[k] = factor * stats[k]


@inline_subkernel
def add_stats(criterion: Criterion, out: np.ndarray, stats: np.ndarray, factor: float) -> None:
    """`out += factor * stats`, in the active statistics only."""
    for j in range(n_active_stats(criterion)):
        k = active_stat(criterion, j)
        out[k] += factor * stats[k]
