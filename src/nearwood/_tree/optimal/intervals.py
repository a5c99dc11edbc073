"""Branch and bound over the test at one node, after ConTree (Briţa, van der Linden and Demirović, 2025).

More rows never make the best subtree cheaper. So a cut between two tried ones costs at least the left subtree
of the lower one plus the right subtree of the higher one. An interval of cuts is divided until that bound
reaches the target. A round is `choose_candidates`, solving both sides of each, and `record_results`.
"""

import numpy as np

from ..._runtime import inline_subkernel, kernel, subkernel
from ..._runtime.simd.vector import load_scalar, store
from ..growing.records import Record, signed, unsigned
from .orderings import BY_CLASS, MISSING_FIRST_RANK, rank_of, row_of
from .subproblem import ALL_ROWS, LEFT, RIGHT, Subproblem, has_tests, weight_of_rows

# A subtree that is too costly to matter need not be solved exactly. Its bound is raised only this share of
# the way from what the caller needs to the best cost found. Higher bounds rule out more of the caller's cuts.
# At depths 3 and 4, this swept up to a sixth fewer rows than 1, and up to half as many as 0.2.
_BOUND_EFFORT = 0.75


@kernel
def start_search(node: Subproblem, cutoff: float) -> None:
    state = node.state[0]
    state.cutoff = cutoff
    state.closed_bound = np.inf
    state.shallower_bound = 0.0
    state.head = state.tail = 0
    for ordering in range(len(node.info)):
        if has_tests(node, ordering):
            _push(node, ordering, 0, state.n_rows, 0.0, 0.0)


@kernel
def target_cost(node: Subproblem) -> float:
    """Tests that cannot cost less than this are dropped."""
    state = node.state[0]
    if state.upper_bound <= state.cutoff:
        return state.upper_bound
    return state.cutoff + _BOUND_EFFORT * (state.upper_bound - state.cutoff)


@kernel
def lower_bound(node: Subproblem) -> float:
    """Between rounds: a cost that no tree for these rows can beat."""
    state = node.state[0]
    bound = min(state.closed_bound, state.upper_bound)
    for number in range(state.head, state.tail):
        interval = _interval(node, number)
        bound = min(bound, interval.left_bound + interval.right_bound + node.price)
    return bound


@inline_subkernel
def _interval(node: Subproblem, number: int) -> Record:
    return node.queue[unsigned(number) % unsigned(len(node.queue))]


@subkernel
def _is_ruled_out(node: Subproblem, bound: float) -> bool:
    """If so, the bound is counted in the node's own."""
    if bound < target_cost(node):
        return False
    node.state[0].closed_bound = min(node.state[0].closed_bound, bound)
    return True


@subkernel
def _push(node: Subproblem, ordering: int, start: int, stop: int, left: float, right: float) -> None:
    entries = node.entries[ordering]
    is_one_group = rank_of(entries[start]) == rank_of(entries[stop - 1])
    if (is_one_group and not node.info[ordering].by_level) or _is_ruled_out(node, left + right + node.price):
        return
    interval = _interval(node, node.state[0].tail)
    interval.ordering = ordering
    interval.start = start
    interval.stop = stop
    interval.left_bound = left
    interval.right_bound = right
    node.state[0].tail += 1


@subkernel
def _first_above(entries: np.ndarray, start: int, stop: int, rank: int) -> int:
    """The first position of `start:stop` with a higher rank, or `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        is_above = rank_of(load_scalar(entries, middle)) > rank
        start = start if is_above else middle + 1
        stop = middle if is_above else stop
    return start


@kernel
def choose_candidates(node: Subproblem, fills_lanes: bool) -> int:
    """Take the next batch from the queue, and return its size. With `fills_lanes`, extra tests are free."""
    state = node.state[0]
    state.n_candidates = 0
    while state.head < state.tail and state.n_candidates < ALL_ROWS:
        number = state.head
        interval = _interval(node, number)
        free_lanes = ALL_ROWS - state.n_candidates
        share = max(free_lanes // (state.tail - number), 1)
        state.head += 1
        if _is_ruled_out(node, interval.left_bound + interval.right_bound + node.price):
            continue
        if node.info[interval.ordering].by_level:
            _choose_levels(node, number, share)
        else:
            _choose_cuts(node, number, share if fills_lanes else 1)
    if state.n_candidates:
        _mark_rows(node)
    return state.n_candidates


@subkernel
def _add_candidate(node: Subproblem, number: int, start: int, stop: int) -> None:
    interval = _interval(node, number)
    lane = node.state[0].n_candidates
    candidate = node.candidates[lane]
    candidate.interval = number
    candidate.ordering = interval.ordering
    candidate.start = start
    candidate.stop = stop
    node.bounds[LEFT, lane] = interval.left_bound
    node.bounds[RIGHT, lane] = interval.right_bound
    node.state[0].n_candidates += 1


@subkernel
def _choose_cuts(node: Subproblem, number: int, count: int) -> None:
    """Spread up to `count` cuts evenly over an interval. Each moves to the nearer end of its group."""
    interval = _interval(node, number)
    entries = node.entries[interval.ordering]
    start, stop = signed(interval.start), signed(interval.stop)
    for n_parts in range(count + 1, 1, -1):
        if rank_of(entries[start]) == rank_of(entries[stop - 1]):
            break
        cut = start + max((stop - start) // n_parts, 1)
        rank = rank_of(entries[cut])
        if rank == rank_of(entries[cut - 1]):
            before = _first_above(entries, start, cut, rank - 1)
            after = _first_above(entries, cut, stop, rank)
            cut = before if after == stop or (before > start and cut - before < after - cut) else after
        _add_candidate(node, number, 0, cut)
        start = cut


@subkernel
def _choose_levels(node: Subproblem, number: int, count: int) -> None:
    """Take an interval's next levels. Setting one apart saves at most its weight, so rare ones drop out."""
    interval, state = _interval(node, number), node.state[0]
    entries = node.entries[interval.ordering]
    n_missing = _first_above(entries, 0, state.n_rows, MISSING_FIRST_RANK)
    missing_weight = weight_of_rows(node, interval.ordering, 0, n_missing)
    start = max(signed(interval.start), n_missing)
    last_lane = state.n_candidates + count
    while start < state.n_rows and state.n_candidates < last_lane:
        stop = _first_above(entries, start, state.n_rows, rank_of(entries[start]))
        weight = missing_weight + weight_of_rows(node, interval.ordering, start, stop)
        if weight < state.weight and not _is_ruled_out(node, state.shallower_bound - weight + node.price):
            _add_candidate(node, number, start, stop)
        start = stop
    if start < state.n_rows:
        _push(node, interval.ordering, start, state.n_rows, 0.0, 0.0)


@subkernel
def _mark_rows(node: Subproblem) -> None:
    """Fill `goes_left`. Ascending cuts of one ordering share a walk: what one sends left, the next does."""
    state, candidates = node.state[0], node.candidates
    for entry in node.entries[BY_CLASS, : state.n_rows]:
        store(node.goes_left, row_of(entry), 1 << ALL_ROWS)
    bits = 0
    for lane in range(state.n_candidates - 1, -1, -1):
        candidate, previous = candidates[lane], candidates[max(lane - 1, 0)]
        entries = node.entries[candidate.ordering]
        bits |= 1 << lane
        if node.info[candidate.ordering].by_level:
            _set_bits(node, entries[: _first_above(entries, 0, state.n_rows, MISSING_FIRST_RANK)], bits)
        elif previous.ordering == candidate.ordering and previous.stop < candidate.stop:
            _set_bits(node, entries[previous.stop : candidate.stop], bits)
            continue
        _set_bits(node, entries[candidate.start : candidate.stop], bits)
        bits = 0


@subkernel
def _set_bits(node: Subproblem, entries: np.ndarray, bits: int) -> None:
    for i in range(len(entries)):
        row = row_of(load_scalar(entries, i))
        store(node.goes_left, row, load_scalar(node.goes_left, row) | bits)


@kernel
def record_results(node: Subproblem) -> int:
    """Learn from the batch's `bounds` and `costs`. Return the lane of a new best tree, or -1."""
    state, candidates, bounds = node.state[0], node.candidates, node.bounds
    best_lane = -1
    for lane in range(state.n_candidates):
        candidate = candidates[lane]
        cost = node.costs[LEFT, lane] + node.costs[RIGHT, lane] + node.price
        if cost < state.upper_bound:
            best_lane = lane
            state.upper_bound = cost
            state.best_ordering = candidate.ordering
            state.best_row = row_of(node.entries[candidate.ordering, candidate.stop - 1])
        state.closed_bound = min(state.closed_bound, bounds[LEFT, lane] + bounds[RIGHT, lane] + node.price)
        state.shallower_bound = max(state.shallower_bound, max(bounds[LEFT, lane], bounds[RIGHT, lane]))

    for lane in range(state.n_candidates):
        candidate = candidates[lane]
        if node.info[candidate.ordering].by_level:
            continue
        interval = _interval(node, candidate.interval)
        ordering, cut = candidate.ordering, candidate.stop
        _push(node, ordering, signed(interval.start), cut, interval.left_bound, bounds[RIGHT, lane])
        interval.start = cut  # What is left of the interval lies above this cut.
        interval.left_bound = bounds[LEFT, lane]
        if lane + 1 == state.n_candidates or candidates[lane + 1].interval != candidate.interval:
            _push(node, ordering, cut, signed(interval.stop), interval.left_bound, interval.right_bound)
    return best_lane
