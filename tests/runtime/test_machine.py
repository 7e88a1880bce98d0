import numpy as np
import pytest

import netdsl


def test_any_view_of_the_parameters_stays_live(engine):
    model = netdsl.Model(netdsl.parse("network n = 1-1: output=linear"), engine=engine)
    weight = model.parameters[:1].reshape(1, 1).T
    for value in 2, 3:
        weight[0, 0] = value
        assert model.predict([1.0]) == model.predict([[1.0]]) == value
    weight[0, 0] = 4
    del weight
    assert model.predict([1.0]) == 4
    model.parameters[0] = 5
    assert model.predict([1.0]) == 5


def test_masked_pairs_add_nothing_to_a_distance(engine):
    spec = "network n {\n input x[2]\n output y[2]: linear\n x -> y: distance, weights=1, mask=[[1, 0], [1, 1]]\n}"
    assert netdsl.Model(netdsl.parse(spec), engine=engine).predict([3, 5]).tolist() == [4, 20]


def test_the_loss_follows_new_examples_of_the_same_size(engine):
    model = netdsl.Model(netdsl.parse("network n = 1-1: output=linear"), engine=engine)
    model.parameters = [1, 0]
    for x in 2.0, 4.0:
        loss, gradient = model.gradient(np.full((3, 1), x), np.zeros((3, 1)))
        assert [loss, *gradient] == pytest.approx([x * x / 2, x * x, x])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("action", "name"), [("save", "m.safetensors"), ("export", "m.c"), ("export", "m.net"), ("draw", "m.svg")]
)
def test_a_weight_that_is_not_finite_never_replaces_a_file(tmp_path, action, name, value):
    model, path = netdsl.load("2-2-1"), tmp_path / name
    getattr(model, action)(path)
    before = path.read_bytes()
    model.parameters[0] = value
    with pytest.raises(netdsl.Error, match="not a finite number"):
        getattr(model, action)(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("shape", ["3-4-2", "784-300-2"])
def test_batches_of_every_size_get_answers_of_their_own(shape, engine):
    model = netdsl.Model(netdsl.parse(f"network n = {shape}: hidden=tanh, output=linear"), engine=engine)
    X = np.random.default_rng(0).normal(size=(200, model.weights("x", "h1").shape[1]))
    for _ in range(2):
        hidden = np.tanh(X @ model.weights("x", "h1").T + model.bias("h1"))
        expected = hidden @ model.weights("h1", "y").T + model.bias("y")
        answers = {count: model.predict(X[::-1][:count]) for count in (200, 65, 64, 41, 9, 3, 2, 1, 0)}
        for count, answer in answers.items():
            np.testing.assert_allclose(answer, expected[::-1][:count], atol=2e-5)
        model.parameters = model.parameters * 0.5


@pytest.mark.parametrize(("value", "fault"), [(np.nan, "NaN"), (np.inf, "infinite"), (1e39, "too large")])
def test_a_bad_input_among_a_few_rows_is_named(value, fault):
    with pytest.raises(netdsl.Error, match=f"{fault}.* at row 1, column 0"):
        netdsl.load("2-2-1").predict(np.array([[0, 1], [value, 0]]))
