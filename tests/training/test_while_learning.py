"""What acts only while a network learns: dropout, `training`, surrogate gradients and penalties."""

import numpy as np
import pytest
from scipy.special import expit

import netdsl

ONES = np.ones((4000, 1))


def model_of(spec, engine="numpy", **options):
    return netdsl.Model(netdsl.parse(spec), engine=engine, **options)


@pytest.mark.parametrize(
    "layers",
    [
        "input x: dropout=0.2\nhidden h = x",
        "input x\nhidden h = x: dropout=0.2",
        "input x\nhidden h: linear, dropout=0.2\nx -> h: weights=1",
    ],
)
def test_dropout_acts_only_while_learning_and_keeps_the_mean(layers, engine):
    model = model_of(layers + "\noutput y: linear\nh -> y: weights=1", engine)
    np.testing.assert_equal(model.predict(ONES), 1)
    assert model.evaluate(ONES, ONES)["loss"] == 0 and model.stream().step([1.0]) == 1
    # A unit is 0 with a chance of 0.2, and otherwise 1.25: a mean of 1, and a variance of 0.25.
    assert model.gradient(ONES, ONES, loss="post")[0] == pytest.approx(1, abs=0.03)
    assert model.gradient(ONES, ONES, loss="mse")[0] == pytest.approx(0.25, abs=0.03)


def test_dropout_is_drawn_afresh_in_each_epoch_and_spares_the_validation_loss():
    model = model_of("input x: dropout=0.5\noutput y: linear\nx -> y: weights=1")
    history = model.fit(ONES[:50], ONES[:50], "sgd", rate=0, epochs=5, loss="post", validation=(ONES[:9], ONES[:9]))
    assert len(set(history.loss)) > 2
    np.testing.assert_allclose(history.validation, 1)


@pytest.mark.parametrize("layer", ["output y: dropout=0.2", "hidden h: dropout=1\noutput y"])
def test_dropout_that_makes_no_sense_is_refused(layer):
    with pytest.raises(netdsl.SpecError, match="dropout"):
        netdsl.parse(f"input x\n{layer}\nx -> y")


def test_training_is_1_only_while_learning(engine, tmp_path):
    model = model_of("input x\nhidden h: linear\noutput y = h + training * (2 + normal())\nx -> h: weights=1", engine)
    np.testing.assert_equal(model.predict(ONES), 1)
    moments = [model.gradient(ONES, 3 * ONES, loss=f"(post - target)^{power}")[0] for power in (1, 2, 3, 4)]
    assert moments == pytest.approx([0, 1, 0, 3], abs=0.25)
    model.export(tmp_path / "m.onnx")  # which refuses a network that draws


def test_a_surrogate_has_one_value_and_anothers_gradient(engine):
    spec = "input x\noutput y: surrogate(net > 1, sigmoid(4 * (net - 1))), bias=none\nx -> y: weights=0.7"
    model = model_of(spec, engine)
    assert model.predict([[1.0], [2.0]]).tolist() == [[0], [1]]
    loss, gradient = model.gradient([[1.0]], [[1.0]], loss="sse")
    assert loss == 0.5 and gradient == pytest.approx([-4 * expit(-1.2) * expit(1.2)], rel=1e-5)


def test_stop_gradient_leaves_what_is_behind_it_alone(engine):
    spec = (
        "input x\nhidden a, b: linear, bias=none\noutput y = a * stop_gradient(b)\nx -> a: weights=2\nx -> b: weights=3"
    )
    assert model_of(spec, engine).gradient([[1.0]], [[0.0]], loss="post")[1].tolist() == [3, 0]


PENALISED = """input x
hidden h[2]: linear, bias=none
output y = sum(h)
x -> h: weights=[1, 3]
penalty 0.5 * mean(h^2)
penalty abs(h)
"""


def test_a_penalty_adds_to_the_training_loss_alone(engine):
    model = model_of(PENALISED, engine)
    loss, gradient = model.gradient([[1.0]], [[4.0]])
    assert loss == 2.5 + 4 and gradient.tolist() == [1.5, 2.5]
    assert model.evaluate([[1.0]], [[4.0]])["loss"] == 0
    assert "penalty 0.5 * mean(h^2)" in model.network.to_spec()
    assert netdsl.parse(model.network.to_spec()) == model.network


@pytest.mark.parametrize("method", ["adam", "lbfgs", "evolve"])
def test_every_kind_of_method_minimises_the_penalty_too(method):
    model = model_of("input x\noutput y: linear, bias=none\nx -> y: weights=0\npenalty 0.5 * y^2", "native")
    model.fit([[1.0]], [[2.0]], method, epochs=500, **({"rate": 0.05} if method == "adam" else {}))
    assert model.predict([1.0]) == pytest.approx(1, abs=0.03)


def test_a_penalty_counts_at_steps_that_have_no_target():
    model = model_of("input x\nhidden h = x + h@1\noutput y: linear\nh -> y: weights=0\npenalty h")
    assert model.gradient([[1.0], [1.0], [1.0]], [[np.nan], [np.nan], [0.0]])[0] == 1 + 2 + 3


@pytest.mark.parametrize("method", ["levenberg_marquardt", "least_squares"])
def test_methods_for_squared_error_refuse_a_penalty(method):
    with pytest.raises(netdsl.TrainingError, match="penalty"):
        model_of("input x\noutput y: linear\nx -> y\npenalty y^4").fit([[1.0]], [[2.0]], method)


def test_a_layer_may_be_called_penalty():
    assert model_of("input penalty\noutput y: linear\npenalty -> y: weights=2").predict([1.0]) == 2


def test_each_gradient_has_its_own_dropout():
    model = model_of("input x: dropout=0.5\noutput y: linear\nx -> y: weights=1")
    assert len({model.gradient(ONES, ONES, loss="post")[0] for _ in range(4)}) > 1


@pytest.mark.parametrize("method", ["adaptive", "lbfgs", "levenberg_marquardt", "reinforce", "alopex"])
@pytest.mark.parametrize("noise", ["x: dropout=0.3", "x + training * normal()"])
def test_a_method_that_compares_losses_does_not_hold_on_to_a_lucky_draw(method, noise):
    model = model_of(f"input x\nhidden h = {noise}\noutput y: linear, bias=none\nh -> y: weights=1")
    history = model.fit(ONES[:20], ONES[:20], method, epochs=30, **({"rate": 0} if method == "adaptive" else {}))
    assert history.epochs == 30 and (np.diff(history.loss) > 0).sum() > 5


@pytest.mark.parametrize("options", [{"method": "adam", "patience": 50}, {"method": "lbfgs", "patience": 5}])
def test_the_best_weights_are_those_with_the_least_penalised_loss(options):
    model = model_of("input x\noutput y: linear, bias=none\nx -> y: weights=2\npenalty 0.5 * y^2", "native")
    model.fit([[1.0]], [[2.0]], **options)
    assert model.predict([1.0]) == pytest.approx(1, abs=0.05)


def test_a_penalty_does_not_count_against_the_baseline():
    model = model_of("input x\noutput y: linear\nx -> y: weights=1\npenalty 100")
    assert not model.fit([[1.0], [2.0]], [[1.0], [2.0]], "sgd", epochs=2).notes


def test_saliency_is_that_of_the_network_as_it_predicts():
    model = model_of(
        "input a: dropout=0.99\ninput b\noutput y: linear\na -> y: weights=2\nb -> y: weights=1\npenalty 9 * y"
    )
    model.fit([[1.0, 1.0]], [[3.0]], "prune", by="saliency", limit=1, epochs=0)
    assert (model.weights("a", "y"), model.weights("b", "y")) == (2, 0)


@pytest.mark.parametrize("method", ["least_squares", "exhaustive", "cascade"])
def test_a_method_that_would_learn_one_draw_or_none_refuses_dropout(method):
    with pytest.raises(netdsl.TrainingError, match="dropout"):
        model_of("input x: dropout=0.5\noutput y: linear\nx -> y").fit(ONES[:9], ONES[:9], method)


@pytest.mark.parametrize(
    ("options", "size"), [({"method": "grow", "limit": 4}, 4), ({"method": "prune", "grow": "h1", "limit": 2}, 2)]
)
def test_a_layer_that_a_penalty_reads_can_be_resized(options, size):
    model = model_of("network n = 1-3-1\npenalty 0.01 * mean(h1^2)")
    model.fit([[0.0], [1.0]], [[0.0], [1.0]], epochs=1, **options)
    assert model.layer("h1").size == size and "penalty 0.01" in model.network.to_spec()


def test_a_rule_says_that_it_does_not_follow_a_penalty():
    model = model_of("input x\noutput y: linear\nx -> y: rule=widrow_hoff\npenalty y^2")
    assert "`penalty` had no effect" in model.fit(ONES[:2], ONES[:2], "rules", epochs=1).notes[-1]
    assert not any("penalty" in note for note in model.fit(ONES[:2], ONES[:2], "sgd", epochs=1).notes)
