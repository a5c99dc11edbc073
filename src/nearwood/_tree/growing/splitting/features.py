"""Which columns a node searches: those that vary in it, or a random `max_features` of them."""

import numpy as np

from ...._runtime import inline_subkernel, subkernel
from ...._runtime.jit.struct import Struct
from ..criteria.statistics import COUNT
from ..data.column_kinds import TARGET, TEXTBOOK_NOMINAL
from ..data.entries import MISSING_KEY, key_of
from ..randomness import FEATURE_STREAM, node_uniform
from ..records import (
    NOT_BINNED,
    SEARCHED,
    SKIPPED,
    USED_UP,
    Record,
    copy_column,
    signed,
    unshared_zeros,
    unsigned,
)

_DRAW_STATE = np.dtype(
    [
        ("round", "i8"),
        ("n_draws", "i8"),  # With those that were repeats,
        ("n_drawn", "i8"),  # and without.
        ("start", "i8"),  # The rows of the round's node, if its columns are gathered.
        ("stop", "i8"),
    ],
    align=True,
)


class FeatureSampler(Struct):
    """One thread's. Each node is a new round, so that nothing has to be cleared between nodes."""

    max_features: int
    seed: int
    drawn_in: np.ndarray  # For each feature, the last round that drew it. Empty if all are searched.
    state: np.ndarray


def new_feature_sampler(max_features: int | None, n_features: int, seed: int) -> FeatureSampler:
    max_features = min(max_features or n_features, n_features)
    drawn_in = np.zeros(n_features if max_features < n_features else 0, np.int64)
    return FeatureSampler(
        max_features=max_features, seed=seed, drawn_in=drawn_in, state=unshared_zeros(1, _DRAW_STATE)
    )


@inline_subkernel
def sorted_column_can_split(entries: np.ndarray, column: Record, n_rows: int) -> bool:
    even_if_constant = column.kind == TEXTBOOK_NOMINAL
    if column.stop - column.start < n_rows:  # It has zeros, which are left out.
        return column.stop > column.start or even_if_constant
    first_key = key_of(entries[unsigned(column.start)])
    last_key = key_of(entries[unsigned(column.stop - 1)])
    return first_key != last_key or (even_if_constant and first_key != MISSING_KEY)


@inline_subkernel
def _histogram_can_split(bins: np.ndarray, column: Record, n_rows: int) -> bool:
    b = column.start
    while bins[unsigned(b), COUNT] == 0:
        b += 1
    if bins[unsigned(b), COUNT] < n_rows:
        return True
    return column.kind == TEXTBOOK_NOMINAL and b < column.stop - column.n_missing_bins


@subkernel
def drop_constant_columns(entries: np.ndarray, bins: np.ndarray, node: Record, columns: np.ndarray) -> None:
    """Take the columns that cannot split the node out of its list, and so out of its whole subtree."""
    n_rows, n_kept = node.stop - node.start, 0
    for position in range(node.n_columns):
        column = columns[position]
        if column.kind == TARGET:
            is_kept = True
        elif column.status == USED_UP:
            is_kept = False
        elif column.bin_column == NOT_BINNED:
            is_kept = sorted_column_can_split(entries, column, n_rows)
        else:
            is_kept = _histogram_can_split(bins, column, n_rows)
        if is_kept:
            kept = columns[unsigned(n_kept)]
            copy_column(kept, column)
            kept.status = SKIPPED if column.kind == TARGET else SEARCHED
            n_kept += 1
    node.n_columns = n_kept


@inline_subkernel
def _begin_round(sampler: FeatureSampler) -> None:
    sampler.state[0].round += 1
    sampler.state[0].n_draws = sampler.state[0].n_drawn = 0


@inline_subkernel
def _draw_feature(sampler: FeatureSampler, path: np.uint64) -> int:
    """Any feature that this round has not drawn yet."""
    state, drawn_in = sampler.state[0], sampler.drawn_in
    while True:
        state.n_draws += 1
        feature = signed(node_uniform(path, FEATURE_STREAM, state.n_draws, sampler.seed) * len(drawn_in))
        if drawn_in[feature] != state.round:
            drawn_in[feature] = state.round
            state.n_drawn += 1
            return feature


@subkernel
def sample_features(sampler: FeatureSampler, path: np.uint64, columns: np.ndarray, n_columns: int) -> None:
    """Mark the drawn ones among a node's columns as SEARCHED, and the others as SKIPPED.

    As in scikit-learn, constant features count towards `max_features`, but the draw goes on until one is not.
    """
    _begin_round(sampler)
    for _ in range(sampler.max_features):
        _draw_feature(sampler, path)
    this_round = sampler.state[0].round
    found = n_columns == 0
    while True:
        for position in range(n_columns):
            is_drawn = sampler.drawn_in[columns[position].feature] == this_round
            columns[position].status = SEARCHED if is_drawn else SKIPPED
            found |= is_drawn
        if found:
            return
        _draw_feature(sampler, path)


@inline_subkernel
def mark_constant(constants: np.ndarray, feature: int, is_constant: bool) -> None:
    """Threads that share a node may undo each other's marks. That costs only a needless look later."""
    constants[unsigned(feature >> 6)] |= signed(is_constant) << (feature & 63)


@inline_subkernel
def is_marked_constant(constants: np.ndarray, feature: int) -> int:
    return (constants[unsigned(feature >> 6)] >> (feature & 63)) & 1


@subkernel
def list_features_to_gather(
    sampler: FeatureSampler, kinds: np.ndarray, constants: np.ndarray, node: Record, columns: np.ndarray
) -> None:
    """Make the same draw for a tree that keeps no columns. The node's list has room for `max_features`.

    It skips the features that are marked constant. The search will find if any others are.
    """
    _begin_round(sampler)
    for position in range(sampler.max_features):
        feature = _draw_feature(sampler, node.path) if len(sampler.drawn_in) else position
        column = columns[position]
        column.feature, column.kind, column.bin_column = feature, kinds[unsigned(feature)], NOT_BINNED
        column.status = SKIPPED if is_marked_constant(constants, feature) else SEARCHED
    state = sampler.state[0]
    state.start, state.stop = node.start, node.stop


@inline_subkernel
def any_searched(columns: np.ndarray) -> bool:
    for position in range(len(columns)):  # noqa: SIM110  (Numba has no generators.)
        if columns[position].status == SEARCHED:
            return True
    return False


@subkernel
def list_another_feature(
    sampler: FeatureSampler, kinds: np.ndarray, constants: np.ndarray, node: Record, columns: np.ndarray
) -> bool:
    """Make the next draw the node's first column, as all so far were constant. Say if there is one."""
    state = sampler.state[0]
    if state.start != node.start or state.stop != node.stop:  # Another thread began the draw.
        _begin_round(sampler)
        state.start, state.stop = node.start, node.stop
    while state.n_drawn < len(sampler.drawn_in):
        feature = _draw_feature(sampler, node.path)
        if not is_marked_constant(constants, feature):
            columns[0].feature, columns[0].kind, columns[0].status = feature, kinds[feature], SEARCHED
            return True
    return False
