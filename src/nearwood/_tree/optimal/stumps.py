"""The last level of a tree: the best stump, which is one test and two leaves.

Nearly all the search's time is spent here. One sweep of an ordering finds its best stump on both sides of all
the candidates of a batch. A vector has a lane for each side of each: first the left sides, then the right.
"""

from typing import Any

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..._runtime.aligned import aligned_zeros
from ..._runtime.jit.struct import Struct
from ..._runtime.simd.shuffle import concatenate, mask_of_bits
from ..._runtime.simd.vector import (
    convert,
    load,
    load_scalar,
    maximum,
    minimum,
    splat,
    stack_array,
    store,
    where,
)
from ..growing.records import signed
from .intervals import choose_candidates, record_results
from .orderings import BY_CLASS, MISSING_FIRST_RANK, class_of, rank_of, row_of
from .subproblem import ALL_ROWS, LANES, Problem, Subproblem, has_tests, position_of, sweeps_two_classes

Vector = Any
_SIDES = 2 * LANES
_BLOCK_ROWS = 128  # Their running sums stay in the first-level cache.
_BLOCK_SUMS = _BLOCK_ROWS * LANES
_MAX_INT16, _MAX_INT32 = 2**15 - 1, 2**31 - 1


class _Counts(Struct):
    """Weights in one type of number, and room for a vector of sums for each class."""

    weight: np.ndarray
    signed_weight: np.ndarray  # Negative for the first class.
    total: np.ndarray  # Of all rows.
    seen: np.ndarray  # Of the rows swept so far.
    kept: np.ndarray  # See `_sweep_classes` for thresholds, and `_end_level` for levels.
    limit: np.ndarray  # Zero, and the largest number.


class StumpBuffers(Struct):
    """One thread's. A node uses the narrowest numbers that hold its weight, as more fit in a register."""

    int16: _Counts
    int32: _Counts
    float64: _Counts


def new_scratch(problem: Problem) -> StumpBuffers:
    def counts(dtype: type, largest: float) -> _Counts:
        # A node with a heavier row than `largest` uses a wider type, so no clipped weight is read.
        weight = np.minimum(problem.weight, largest).astype(dtype)
        return _Counts(
            weight=weight,
            signed_weight=weight * signs,
            limit=np.array([0, largest], dtype),
            **_class_sums(problem.n_classes * _SIDES, weight.dtype),
        )

    signs = np.where(problem.y == 0, np.int8(-1), np.int8(1))
    return StumpBuffers(
        int16=counts(np.int16, _MAX_INT16),
        int32=counts(np.int32, _MAX_INT32),
        float64=counts(np.float64, np.inf),
    )


def scratch_like(scratch: StumpBuffers) -> StumpBuffers:
    """For another thread. The weights are shared."""

    def like(counts: _Counts) -> _Counts:
        return counts.replace(**_class_sums(len(counts.total), counts.total.dtype))

    return StumpBuffers(int16=like(scratch.int16), int32=like(scratch.int32), float64=like(scratch.float64))


def _class_sums(size: int, dtype: np.dtype) -> dict[str, np.ndarray]:
    total, seen, kept = aligned_zeros((3, size), dtype)
    return {"total": total, "seen": seen, "kept": kept}


@kernel
def search_two_levels(node: Subproblem, scratch: StumpBuffers, max_batches: int) -> bool:
    """Go on with the search for a tree of depth 2, and say whether it has ended."""
    for _ in range(max_batches):
        if choose_candidates(node, True) == 0:
            return True
        sweep(node, scratch, signed(0), len(node.info), node.costs)
        store(node.bounds, 0, load(node.costs, 0, _SIDES))
        record_results(node)
    return False


@kernel
def sweep(node: Subproblem, scratch: StumpBuffers, first: int, last: int, costs: np.ndarray) -> None:
    """For each side of each candidate: the least cost of a leaf, or of a stump on orderings `first:last`."""
    if node.state[0].weight <= _MAX_INT16:
        _sweep(node, scratch.int16, first, last, costs)
    elif node.state[0].weight <= _MAX_INT32:
        _sweep(node, scratch.int32, first, last, costs)
    else:
        _sweep(node, scratch.float64, first, last, costs)


@subkernel
def _sweep(node: Subproblem, counts: _Counts, first: int, last: int, costs: np.ndarray) -> None:
    correct_at_leaf = correct_at_stump = _sweep_classes(node, counts, signed(BY_CLASS))
    weight = splat(counts.limit[0], _SIDES)
    for at in range(0, len(counts.total), _SIDES):
        of_class = load(counts.seen, at, _SIDES)
        store(counts.total, at, of_class)
        weight += of_class
    for ordering in range(first, last):
        if not has_tests(node, ordering):
            continue
        if sweeps_two_classes(node, ordering):
            correct_at_stump = maximum(correct_at_stump, _sweep_two_classes(node, counts, ordering))
        else:
            correct_at_stump = maximum(correct_at_stump, _sweep_classes(node, counts, ordering))
    leaf_cost = convert(weight - correct_at_leaf, costs)
    stump_cost = convert(weight - correct_at_stump, costs) + node.price
    store(costs, 0, minimum(leaf_cost, stump_cost))


@inline_subkernel
def _add_rows(
    entries: np.ndarray, goes_left: np.ndarray, weight: np.ndarray, on_left: Vector, sums: np.ndarray
) -> Vector:
    """Add each row's weight in the lanes where it goes left, and keep the running sums."""
    for i in range(len(entries)):
        row = row_of(load_scalar(entries, i))
        on_left += where(mask_of_bits(load_scalar(goes_left, row)), load_scalar(weight, row), 0)
        store(sums, i * LANES, on_left)
    return on_left


@inline_subkernel
def _both_sides(sums: np.ndarray, i: int) -> Vector:
    left = load(sums, i * LANES, LANES)
    return concatenate(left, load_scalar(sums, i * LANES + ALL_ROWS) - left)


@subkernel
def _sweep_two_classes(node: Subproblem, counts: _Counts, ordering: int) -> Vector:
    """The most weight that a threshold gets right, of two classes.

    Predicting the second class below a cut, in place of the first, gains the second's lead among those rows.
    """
    entries, runs, n_rows = node.entries[ordering], node.runs[ordering], node.state[0].n_rows
    highest = lowest = splat(counts.limit[0], _SIDES)
    on_left = splat(counts.limit[0], LANES)
    sums = stack_array(counts.weight, _BLOCK_SUMS)
    n_runs = 0
    for start in range(0, n_rows, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, n_rows)
        on_left = _add_rows(entries[start:stop], node.goes_left, counts.signed_weight, on_left, sums)
        while position_of(load_scalar(runs, n_runs)) < stop:
            lead = _both_sides(sums, position_of(load_scalar(runs, n_runs)) - start)
            highest = maximum(highest, lead)
            lowest = minimum(lowest, lead)
            n_runs += 1
    return maximum(load(counts.total, 0, _SIDES) + highest, load(counts.total, _SIDES, _SIDES) - lowest)


@subkernel
def _sweep_classes(node: Subproblem, counts: _Counts, ordering: int) -> Vector:
    """The most weight that a stump on this ordering gets right.

    For thresholds, `kept` holds for each class the most that is right so far if the second leaf predicts it.
    That leaf either goes on, or starts at the latest cut. So a run costs the same for any number of classes.
    """
    entries, runs, by_level = node.entries[ordering], node.runs[ordering], node.info[ordering].by_level
    n_rows, goes_left, weight = node.state[0].n_rows, node.goes_left, counts.weight
    zero = splat(counts.limit[0], _SIDES)
    for at in range(0, len(counts.seen), _SIDES):
        store(counts.seen, at, zero)
        store(counts.kept, at, zero)
    most_correct = majority = majority_at_cut = before_run = zero
    sums = stack_array(weight, _BLOCK_SUMS)
    on_left = splat(counts.limit[0], LANES)
    n_runs = 0
    run = runs[0]
    for start in range(0, n_rows, _BLOCK_ROWS):
        stop = min(start + _BLOCK_ROWS, n_rows)
        on_left = _add_rows(entries[start:stop], goes_left, weight, on_left, sums)
        while position_of(run) < stop:
            after_run = _both_sides(sums, position_of(run) - start)
            in_run = after_run - before_run
            before_run = after_run
            n_runs += 1
            next_run = load_scalar(runs, n_runs)
            ends_group = rank_of(next_run) != rank_of(run)

            at = class_of(run) * _SIDES
            seen = load(counts.seen, at, _SIDES) + in_run
            store(counts.seen, at, seen)
            if not by_level:
                store(counts.kept, at, maximum(load(counts.kept, at, _SIDES), majority_at_cut) + in_run)
                majority = maximum(majority, seen)
                limit = load_scalar(counts.limit, signed(ends_group))  # A branch here would be unpredictable.
                majority_at_cut = maximum(majority_at_cut, minimum(majority, limit))
            elif ends_group:
                most_correct = maximum(most_correct, _end_level(counts, rank_of(run) == MISSING_FIRST_RANK))
            run = next_run
    for at in range(0, len(counts.kept), _SIDES):
        most_correct = maximum(most_correct, load(counts.kept, at, _SIDES))
    return most_correct


@inline_subkernel
def _end_level(counts: _Counts, is_missing: bool) -> Vector:
    """What is right if the rows seen go left. Then forget them, but for missing cells, which are `kept`."""
    inside = outside = splat(counts.limit[0], _SIDES)
    for at in range(0, len(counts.seen), _SIDES):
        seen = load(counts.seen, at, _SIDES)
        inside = maximum(inside, seen)
        outside = maximum(outside, load(counts.total, at, _SIDES) - seen)
        if is_missing:
            store(counts.kept, at, seen)
        store(counts.seen, at, load(counts.kept, at, _SIDES))
    return inside + outside


@kernel
def find_stump(node: Subproblem, first: int, last: int, class_sums: np.ndarray) -> None:
    """Improve on the node's best tree with a stump on orderings `first:last`. A sweep gives only its cost.

    `class_sums` is (3, classes). It keeps the totals from the first call, which must begin at BY_CLASS.
    """
    state = node.state[0]
    total, seen, missing = class_sums[0], class_sums[1], class_sums[2]
    for ordering in range(first, last):
        for label in range(len(seen)):
            seen[label] = missing[label] = 0.0
        entries, by_level = node.entries[ordering], node.info[ordering].by_level
        excess = 0.0  # The cut must pass this much weight before it can cost less than the best.
        for i in range(state.n_rows):
            entry = load_scalar(entries, i)
            weight = load_scalar(node.weight, row_of(entry))
            seen[class_of(entry)] += weight
            excess -= weight
            if excess >= 0 or (
                i + 1 < state.n_rows and rank_of(load_scalar(entries, i + 1)) == rank_of(entry)
            ):
                continue
            inside = outside = 0.0
            for label in range(len(seen)):
                if ordering == BY_CLASS:
                    total[label] = seen[label]
                inside = max(inside, seen[label])
                outside = max(outside, total[label] - seen[label])
                if rank_of(entry) == MISSING_FIRST_RANK:
                    missing[label] = seen[label]
                if by_level:
                    seen[label] = missing[label]
            cost = state.weight - inside - outside + node.price
            if cost < state.upper_bound:
                state.upper_bound = cost
                state.best_ordering = ordering
                state.best_row = row_of(entry)
            excess = 0.0 if by_level else cost - state.upper_bound
