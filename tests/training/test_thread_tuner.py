"""The number of threads follows whatever is quickest. The times here are made up, so nothing depends on the clock."""

import numpy as np
import pytest

import netdsl
from netdsl.backends.native import NativeKernel
from netdsl.training import thread_tuner
from netdsl.training.thread_tuner import ThreadTuner


def slowdown(tuner, paces, seconds=10):
    """Train for some seconds in runs of a tenth. Gives the time taken over that of the best count."""
    taken = done = 0
    while taken < seconds:
        epochs = tuner.begin(100, max(paces))
        tuner.end(epochs, spent := epochs * paces[tuner.current] / 1000)
        taken, done = taken + spent, done + epochs
    return taken / (done * min(paces.values()) / 1000)


@pytest.mark.parametrize(
    "paces", [{1: 1}, {1: 2, 2: 1}, {1: 1, 2: 2.5}, {1: 3, 2: 1.6, 4: 1, 8: 1.4, 16: 2}, {1: 2, 2: 1, 3: 1.3}]
)
def test_it_comes_close_to_the_best_count(paces):
    assert slowdown(ThreadTuner(), paces) < 1.1


def test_it_follows_a_machine_that_becomes_busy_and_then_free():
    tuner = ThreadTuner()
    for paces in {1: 2, 2: 1}, {1: 1, 2: 3}, {1: 2, 2: 1}:
        assert slowdown(tuner, paces) < 1.1


def test_a_run_that_changes_its_threads_gives_the_same_weights(monkeypatch):
    inputs, targets = np.random.default_rng(0).normal(size=(2, 512, 150))
    counts, run = set(), NativeKernel.run
    monkeypatch.setattr(NativeKernel, "run", lambda kernel: counts.add(kernel.threads) or run(kernel))
    monkeypatch.setattr(thread_tuner, "TRIAL_SHARE", 1e9)

    def trained(threads):
        monkeypatch.setenv("NETDSL_THREADS", threads)
        model = netdsl.load("150-200-150")
        history = model.fit(inputs, targets, "adam", epochs=8, batch=128)
        return model.parameters.tolist(), history.loss.tolist()

    changing = trained("2")
    assert {1, 2} <= counts
    assert changing == trained("1")
