"""Shortcuts that change only the time taken, so that no test of results would notice if one were lost."""

import numpy as np
import pytest

import netdsl
from netdsl.runtime import Machine
from netdsl.training import plans, trainer

X = np.random.default_rng(0).normal(size=(30, 2))
Y = np.random.default_rng(1).random((30, 1))


@pytest.fixture
def spy(monkeypatch):
    """Gives a list that gathers the arguments of each call of a function."""

    def on(owner, name):
        calls, function = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **named: calls.append(args) or function(*args, **named))
        return calls

    return on


def test_many_epochs_run_in_one_call_of_the_kernel(spy):
    calls = spy(trainer, "run_interruptibly")
    netdsl.load("2-2-1").fit(X, Y, "sgd", epochs=2000)
    assert 0 < len(calls) < 100


def test_one_program_serves_every_restart_decay_and_fold(spy):
    programs = spy(Machine, "load")
    netdsl.load("2-2-1").fit(X, Y, "adam", epochs=2, restarts=2, weight_decay=[0.1, 1], cross_validate=3)
    assert len(programs) == 1


def test_a_search_does_not_measure_its_best_weights_again_in_each_epoch():
    calls = []
    netdsl.load("2-1").fit(method="reinforce", loss=lambda model: calls.append(1) or 1.0, epochs=20)
    assert len(calls) == 21


def test_least_squares_solves_once_for_outputs_that_share_their_inputs(spy):
    solved = spy(np.linalg, "lstsq")
    netdsl.Model(netdsl.parse("network n = 2-5: output=linear")).fit(X, Y.repeat(5, 1), "least_squares")
    assert [(left.shape[1], right.shape[1]) for left, right, _ in solved] == [(3, 5)]


@pytest.mark.parametrize("precision", ["float32", "float64"])
@pytest.mark.parametrize("is_singular", [False, True])
def test_least_squares_takes_the_normal_equations_only_where_they_are_well_conditioned(spy, precision, is_singular):
    inputs, targets = np.hsplit(np.random.default_rng(2).normal(size=(1500, 152)).astype("float32"), [150])
    if is_singular:
        inputs[:, 1] = inputs[:, 0]
    decay = 0 if is_singular else 0.01
    rows = np.block([[inputs, np.ones((1500, 1))], [np.sqrt(1500 * decay) * np.eye(150, 151)]])
    expected = np.linalg.lstsq(rows, np.pad(targets, [(0, 150), (0, 0)]))[0][:150].T
    solved, model = (
        spy(np.linalg, "lstsq"),
        netdsl.Model(netdsl.parse("network n = 150-2: output=linear"), 0, precision),
    )
    model.fit(inputs, targets, "least_squares", weight_decay=decay)
    assert len(solved) == is_singular
    np.testing.assert_allclose(model.weights("x", "y"), expected, atol=1e-6 if precision == "float32" else 1e-12)


def test_a_growing_layer_changes_its_room_only_when_its_size_doubles(spy):
    jobs = spy(plans, "Stopping")
    netdsl.load("2-1-1").fit(X, Y, "grow", using="sgd", epochs=1, limit=7, tolerance=1e-9)
    assert len(jobs) == 7 and len({tuple(job.weights[tensor].shape for tensor in job.tensors) for job, _ in jobs}) == 2


def test_a_cascade_compiles_its_phases_once_for_all_of_its_units(spy):
    programs = spy(Machine, "load")
    netdsl.load("2-1").fit(X, Y, "cascade", epochs=2, candidate_epochs=2, limit=4, tolerance=1e-9)
    assert len(programs) == 1


def test_a_memory_stores_all_of_its_patterns_in_one_batch():
    memory = netdsl.Model(netdsl.parse("visible v[4]: sign\nv <-> v: rule=store"))
    assert memory.fit([[1, -1, 1, -1], [1, 1, -1, -1]]).options["batch"] == "all"
