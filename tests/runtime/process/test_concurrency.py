"""Threads, child processes and Ctrl-C. A crash or a deadlock must not take the test run with it."""

import multiprocessing

import pytest

MODELS = """
import numpy as np
from nearwood import DecisionTreeClassifier, KNeighborsClassifier

rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 12))
y = X[:, 0] * X[:, 1] > rng.normal(0, 0.1, len(X))

def fit(rows=len(X)):
    return [kind(n_jobs=2).fit(X[:rows], y[:rows]) for kind in (DecisionTreeClassifier, KNeighborsClassifier)]

def answers(models):
    tree, vote = models
    return [tree.predict(-X).tolist(), vote.predict(-X[:500]).tolist(), tree.predict(-X[:1]).tolist()]
"""


def test_eight_threads_predict_on_one_model_and_fit_others(python):
    script = """
from concurrent.futures import ThreadPoolExecutor

shared = fit()  # It has never predicted, so the threads also race to build whatever it keeps.

def work(thread):
    return [answers(shared), answers(fit(10_000 + thread)), answers(shared)]

with ThreadPoolExecutor(8) as pool:
    together = list(pool.map(work, range(8)))
shared = fit()
print(together == [work(thread) for thread in range(8)])
"""
    assert python.run(MODELS + script) == "True"


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_a_child_started_after_use_predicts_and_fits(python, method):
    script = """
import multiprocessing, sys
from concurrent.futures import ProcessPoolExecutor

def in_child(models):
    return answers(models), answers(fit())

if __name__ == "__main__":
    models = fit()
    expected = answers(models)
    with ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as pool:
        print(pool.submit(in_child, models).result() == (expected, expected), answers(fit()) == expected)
"""
    assert python.run(MODELS + script, method) == "True True"


def test_ctrl_c_ends_a_long_call_and_leaves_the_library_usable(python):
    """The delay is counted in processor time, which a busy machine does not stretch."""
    script = """
import signal, threading, time

def interrupt(call, after):
    began, sent = time.process_time(), []

    def press():
        while time.process_time() < began + after:
            time.sleep(0.01)
        sent.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=press).start()
    try:
        while True:
            call()
    except KeyboardInterrupt:
        return (time.process_time() - sent[0]) / 2

signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background jobs inherit "ignore".
tree, vote = models = fit()
expected = answers(models)
noise, labels = rng.normal(size=(2_000_000, 12)), rng.random(2_000_000) < 0.5
large = KNeighborsClassifier(n_jobs=2).fit(noise[:500_000], labels[:500_000])
large.predict(noise[:2_000])
calls = [lambda: tree.fit(noise, labels), lambda: large.predict(noise)]
print(max(interrupt(call, after) for call in calls for after in (0.1, 2.5)))
print(answers(models) == answers(fit()) == expected)
"""
    delay, unharmed = python.run(MODELS + script).split()
    assert float(delay) < 1
    assert unharmed == "True"


def test_nothing_global_changes(python):
    script = """
import logging, os, signal, sys, threading, warnings
import nearwood
print(not {"numba", "numpy", "sklearn"} & set(sys.modules), threading.active_count() == 1)

import numba.np.arraymath, numpy as np, scipy.sparse, sklearn.base, sklearn.neighbors

def state():
    return repr([os.environ, np.geterr(), np.random.get_state(), signal.getsignal(signal.SIGINT),
                 logging.root.handlers, sys.getrecursionlimit(), sklearn.get_config()])

before = state()
"""
    assert python.run(f"{script}{MODELS}\nanswers(fit())\nprint(state() == before)").split() == ["True"] * 3
