"""The options that methods share, and how a run ends."""

import os
import signal
import threading

import numpy as np
import pytest

import netdsl
from netdsl.training import selection

LINE = "input x\noutput y: linear, bias=none\nx -> y: weights=1"
MLP = "network n = 2-8-1: hidden=tanh, output=linear"


def model(text, engine="native", seed=0):
    return netdsl.Model(netdsl.parse(text), seed=seed, precision="float64", engine=engine)


def noisy(rows=20, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 2))
    return X, X[:, :1] * X[:, 1:] + random.normal(0, 0.5, (rows, 1))


@pytest.mark.parametrize(("rate", "rates"), [("decay(0.4, 0.1)", [0.4, 0.2, 0.1]), ("ramp(0.1, 0.5)", [0.1, 0.3, 0.5])])
def test_a_schedule_moves_once_an_epoch(rate, rates, engine):
    net = model(LINE, engine)
    net.fit([[1.0], [1.0]], [[0.0], [0.0]], "sgd", rate=rate, epochs=3)
    assert net.parameters.item() == pytest.approx(np.prod(1 - np.array(rates)) ** 2)


def test_decay_spares_biases_and_rates_are_per_link(engine):
    net = model("input a, b\noutput y: linear, bias=1\na -> y: weights=2\nb -> y: weights=2, rate=0.5", engine)
    net.fit([[0.0, 0.0]], [[1.0]], "sgd", rate=1, weight_decay=0.1, epochs=1)
    assert net.parameters == pytest.approx([1.8, 1.9, 1])


def test_the_average_of_the_weights_is_what_is_kept():
    net, mean = model(LINE), 1.0
    net.fit([[1.0]], [[0.0]], "sgd", rate=0.2, average=0.5, epochs=6)
    for epoch in range(6):
        past = min(0.5, epoch / (epoch + 3))
        mean = past * mean + (1 - past) * 0.8 ** (epoch + 1)
    assert net.parameters.item() == pytest.approx(mean)


@pytest.mark.parametrize("method", ["adam", "lbfgs", "reinforce"])
def test_only_moves_one_layer(method):
    net = model(MLP)
    before = net.weights("x", "h1"), net.weights("h1", "y")
    net.fit(*noisy(), method, only="h1", epochs=30)
    assert (net.weights("x", "h1") != before[0]).all() and (net.weights("h1", "y") == before[1]).all()


def test_flat_spot_moves_a_saturated_unit():
    net = model("input x\noutput y: sigmoid, bias=none\nx -> y: weights=-800")
    net.fit([[1.0]], [[1.0]], "sgd", rate=1, flat_spot=0.1, epochs=1)
    assert net.parameters.item() == pytest.approx(-799.9)


@pytest.mark.parametrize("method", ["lbfgs", "levenberg_marquardt"])
def test_class_weights_shift_the_answer(method):
    net = model("input x\noutput y: sigmoid\nx -> y")
    net.fit(np.zeros((4, 1)), [[0.0], [0], [0], [1]], method, class_weights=[1, 9])
    assert net.predict([0.0]) == pytest.approx(0.75, abs=1e-5)


def test_class_weights_outlast_stopping_by_validation():
    net, data = model("input x\noutput y: sigmoid\nx -> y"), (np.zeros((4, 1)), [[0.0], [0], [0], [1]])
    net.fit(*data, "rprop", class_weights=[1, 9], validation=data, patience=20)
    assert net.predict([0.0]) == pytest.approx(0.75, abs=1e-3)


def test_truncation_cuts_the_gradient_but_not_the_state(engine):
    text = "input x\noutput y: linear, bias=none\nx -> y: weights=1\ny -> y: delay=1, weights=0.5"
    moves = []
    for options in {}, {"truncate": 2}:
        net = model(text, engine)
        net.fit(np.c_[[1.0, 0, 0, 0]], np.c_[[np.nan] * 3 + [0]], "sgd", rate=1, epochs=1, **options)
        moves.append([1, 0.5] - net.parameters)
    assert np.array(moves) / 0.125 == pytest.approx(np.array([[0.125, 0.75], [0, 0.5]]))


def test_no_state_leaks_between_sequences_or_into_validation():
    net = model("input x[2]\nhidden h[3]: tanh\noutput y: linear\nx -> h -> y\nh -> h: delay=1")
    X, Y = noisy(30)
    parts = [slice(0, 4), slice(4, 13), slice(13, 20)]
    alone = np.average([net.evaluate(X[p], Y[p])["loss"] for p in parts], weights=[4, 9, 7])
    history = net.fit(
        [X[p] for p in parts], [Y[p] for p in parts], "sgd", rate=0, epochs=2, validation=(X[20:], Y[20:])
    )
    assert history.loss == pytest.approx([alone] * 2)
    assert history.validation == pytest.approx([net.evaluate(X[20:], Y[20:])["loss"]] * 2)


def test_a_list_of_tolerances_is_met_in_turn_and_changes_nothing():
    staged, direct = model(LINE), model(LINE)
    history = staged.fit([[1.0]], [[0.0]], "sgd", rate=0.5, tolerance=[0.3, 0.26, 0.01])
    assert direct.fit([[1.0]], [[0.0]], "sgd", rate=0.5, tolerance=0.01).epochs == history.epochs == 7
    assert [note.split()[-2] for note in history.notes] == ["2", "2", "7"] and staged.parameters == direct.parameters
    unmet = model(LINE).fit([[1.0]], [[0.0]], "sgd", tolerance=0.01, epochs=2)
    assert (history.reason, unmet.reason, unmet.met) == ("tolerance", "epochs", False)


def test_patience_restores_the_best_weights():
    net = model(MLP)
    history = net.fit(*noisy(), "rprop", validation=noisy(seed=1), patience=7)
    assert history.epochs == history.validation.argmin() + 1 + 7 and history.reason == "patience"
    assert net.evaluate(*noisy(seed=1))["loss"] == pytest.approx(history.validation.min())


@pytest.mark.parametrize("rule", ["generalisation_loss", "min_progress"])
def test_prechelts_rules_stop_where_the_curves_say(rule):
    whole = model(MLP).fit(*noisy(), "rprop", validation=noisy(seed=1), epochs=1000)
    strips, checked = whole.loss.reshape(-1, 5), np.r_[whole.validation[0], whole.validation[4::5]]
    stops = {
        "generalisation_loss": 100 * (checked / np.minimum.accumulate(checked) - 1)[1:] > 20,
        "min_progress": 1000 * (strips.mean(axis=1) / strips.min(axis=1) - 1) < 20,
    }
    net, strip = model(MLP), stops[rule].tolist().index(True) + 1
    assert net.fit(*noisy(), "rprop", validation=noisy(seed=1), check_every=5, **{rule: 20}).epochs == 5 * strip
    assert net.evaluate(*noisy(seed=1))["loss"] == pytest.approx(checked[: strip + 1].min())


def test_restarts_keep_the_lowest_validation_loss():
    runs = [model(MLP).fit(*noisy(), "rprop", validation=noisy(seed=1), epochs=9, restarts=n) for n in range(1, 7)]
    losses = [run.validation[-1] for run in runs]
    assert losses == sorted(losses, reverse=True) and losses[-1] < losses[0] and runs[-1].restarts == 6


def test_divergence_is_named_and_the_last_finite_weights_stay(engine):
    net = model(LINE, engine)
    with pytest.raises(netdsl.Error, match="diverged in epoch 27"):
        net.fit([[1.0]], [[0.0]], "sgd", rate=1e6 + 1)
    assert net.parameters.item() == pytest.approx(1e6**26)


@pytest.mark.parametrize("method", ["adam", "lbfgs", "levenberg_marquardt"])
def test_an_exploding_loop_is_divergence(method):
    net = model("input x\noutput y: linear\nx -> y: weights=1\ny -> y: delay=1, weights=2")
    with pytest.raises(netdsl.Error, match="diverged in epoch 1:"):
        net.fit(np.ones((1100, 1)), np.ones((1100, 1)), method)
    assert net.parameters.tolist() == [1, 2, 0]


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_saturated_outputs_train_with_finite_numbers(output):
    net = netdsl.Model(netdsl.parse(f"input x\noutput y[2]: {output}\nx -> y: weights=[1e4, -1e4]"))
    history = net.fit([[1.0], [-1.0]], [[0.0, 1], [1, 0]], "lbfgs", loss="cross_entropy")
    assert history.loss[0] == pytest.approx(2e4) and history.loss[-1] < 1e-3


@pytest.mark.skipif(os.name == "nt", reason="a process cannot send itself Ctrl-C here")
def test_ctrl_c_leaves_a_whole_epoch_from_which_training_goes_on():
    net, twin = model(MLP), model(MLP)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        net.fit(*noisy(), "adam", epochs=10**9, watch=lambda *_: timer.ident or timer.start())
    assert net.histories[0].reason == "interrupted"
    net.fit(*noisy(), "adam", epochs=5)
    twin.fit(*noisy(), "adam", epochs=net.histories[0].epochs + 5)
    assert net.parameters.tolist() == twin.parameters.tolist()


@pytest.mark.parametrize("method", ["adam", "lbfgs"])
def test_a_checkpoint_goes_on_exactly_through_restarts(method, tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "CHECKPOINT_EVERY", 0)
    options = {"epochs": 60, "restarts": 3, "patience": 50, "validation": noisy(seed=1), "noise": "normal(0.1)"}

    def kill(history, _):
        if history.restarts == 2 and history.epochs > 1:
            raise SystemExit

    with pytest.raises(SystemExit):
        model(MLP).fit(*noisy(), method, watch=kill, checkpoint=tmp_path / "run", **options)
    resumed, whole, seen = model(MLP), model(MLP), []
    history = resumed.fit(*noisy(), method, watch=lambda h, _: seen.append(h), checkpoint=tmp_path / "run", **options)
    assert history.loss.tolist() == whole.fit(*noisy(), method, **options).loss.tolist()
    assert resumed.parameters.tolist() == whole.parameters.tolist() and seen[0].restarts == 2
