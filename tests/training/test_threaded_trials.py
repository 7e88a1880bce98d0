"""Folds, restarts and listed settings run on several threads, and end as they do on one."""

import threading

import numpy as np
import pytest

import netdsl
from netdsl.training import threaded_trials, trainer

X = np.random.default_rng(0).normal(size=(60, 3))
Y = np.tanh(X[:, :1] * X[:, 1:2])


@pytest.fixture(autouse=True)
def threads_that_ran(monkeypatch):
    seen, run = set(), trainer.run_interruptibly
    monkeypatch.setattr(threaded_trials, "LEAST_SECONDS", 0)
    monkeypatch.setattr(trainer, "run_interruptibly", lambda *args: seen.add(threading.current_thread()) or run(*args))
    monkeypatch.setenv("NETDSL_THREADS", "3")
    return seen


def new_model():
    return netdsl.Model(netdsl.parse("network n = 3-5-1: output=linear"))


@pytest.mark.filterwarnings("ignore::netdsl.Warning")
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("adam", {"cross_validate": 3, "weight_decay": [0, 0.01, 0.1], "restarts": 2, "patience": 3}),
        ("lbfgs", {"cross_validate": 4}),
        ("sgd", {"rate": 300, "restarts": 5, "backoff": 0.1}),  # the first runs diverge
        ("rprop", {"restarts": 30, "tolerance": 0.3}),  # a later run meets it, and those after it are abandoned
    ],
)
def test_results_do_not_depend_on_the_number_of_threads(monkeypatch, threads_that_ran, method, options):
    results = []
    for threads in "13":
        monkeypatch.setenv("NETDSL_THREADS", threads)
        model = new_model()
        history = model.fit(X, Y, method, epochs=60, **options)
        memory = {key: value.tolist() for key, value in model.state.machine.memory.items()}
        results.append((model.parameters.tolist(), history.loss.tolist(), history.stopped, history.notes, memory))
        assert (len(threads_that_ran) > 1) == (threads == "3") and history.restarts > 1 - (method == "lbfgs")
    assert results[0] == results[1]


def test_an_interrupt_ends_every_thread_and_keeps_what_was_learnt():
    model, before = new_model(), threading.active_count()
    start = model.evaluate(X, Y)["loss"]

    def watch(history, epochs):
        if history.epochs > 50:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, "adam", epochs=10**9, cross_validate=3, watch=watch)
    assert threading.active_count() == before and model.evaluate(X, Y)["loss"] < start
