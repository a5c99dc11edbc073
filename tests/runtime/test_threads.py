import threading

import joblib
import pytest

from nearwood._runtime import Progress, chunk_ranges, parallel_map, run_workers, thread_count


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_results_keep_the_order_of_the_items(threads):
    assert parallel_map(lambda item: item * item, range(100), threads) == [item * item for item in range(100)]


def test_threads_work_at_the_same_time():
    meeting = threading.Barrier(3, timeout=30)
    assert sorted(parallel_map(lambda _: meeting.wait(), range(3), 3)) == [0, 1, 2]


def test_one_item_stays_on_the_calling_thread():
    assert parallel_map(lambda _: threading.get_ident(), [0], 8) == [threading.get_ident()]


def test_nested_use_does_not_deadlock():
    assert parallel_map(
        lambda outer: sum(parallel_map(lambda inner: outer * inner, range(4), 4)), range(8), 4
    ) == [6 * outer for outer in range(8)]


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failure_stops_the_others_before_it_is_raised(failing, error):
    meeting, stopped = threading.Barrier(2, timeout=30), []

    def body(worker, stop):
        meeting.wait()
        if worker == failing:
            raise error
        stopped.append(stop.wait(30))

    with pytest.raises(error):
        run_workers(body, 2)
    assert stopped == [True]


@pytest.mark.parametrize("failing", [0, 1])
@pytest.mark.parametrize("inner_threads", [1, 2])
def test_a_failure_ends_nested_work_which_returns_no_partial_result(failing, inner_threads):
    meeting, begun, returned = threading.Barrier(2, timeout=30), [], []

    def body(worker, stop):
        meeting.wait()
        if worker == failing:
            raise KeyboardInterrupt
        returned.append(parallel_map(lambda item: begun.append(stop.wait(30)), range(50), inner_threads))

    with pytest.raises(KeyboardInterrupt):
        run_workers(body, 2)
    assert len(begun) <= inner_threads
    assert not returned
    assert parallel_map(abs, [-1, -2], 2) == [1, 2]


def test_slices_cover_the_range():
    assert chunk_ranges(7, 3) == [(0, 3), (3, 6), (6, 7)]
    assert chunk_ranges(0, 3) == []


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_the_environment_caps_only_the_default(variable, monkeypatch):
    monkeypatch.setenv(variable, "1")
    assert [thread_count(n_jobs) for n_jobs in (None, 3, -1, -10_000)] == [1, 3, joblib.cpu_count(), 1]


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2"])
def test_bad_thread_counts_are_named(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        thread_count(n_jobs)


@pytest.mark.parametrize("enabled", [False, True])
def test_progress_goes_to_standard_error_when_asked_for(enabled, capsys):
    with Progress("growing", 10, enabled) as progress:
        progress.advance(10)
    printed = capsys.readouterr()
    assert printed.out == ""
    assert ("growing: 100%" in printed.err) == enabled
